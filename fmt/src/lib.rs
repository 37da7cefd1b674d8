//! Kern's formatter.
