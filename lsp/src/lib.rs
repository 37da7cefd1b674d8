//! Kern's language server.
