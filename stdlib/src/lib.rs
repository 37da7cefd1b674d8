//! Kern's standard library, as Kern source.
