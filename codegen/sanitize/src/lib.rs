//! Kern's reference interpreter and race detector.
