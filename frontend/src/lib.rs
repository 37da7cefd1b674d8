//! Kern's source files, modules, names and diagnostics. Nothing here does I/O: a [`Files`] supplies the text.

mod code;
mod diagnostic;
mod explain;
mod loader;
mod modules;
#[doc(hidden)]
pub mod names;
mod render;
mod source;

pub use code::Code;
pub use diagnostic::{Diagnostic, Edit, Fix, Label, Severity, nearest, one_edit_apart};
pub use modules::{Files, Imported, Module, Modules};
pub use source::{File, Sources};
