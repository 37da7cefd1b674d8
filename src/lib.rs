//! Kern.
