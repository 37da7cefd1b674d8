//! Kern's CUDA back end.
