//! Kern's CPU back end, on Cranelift.
