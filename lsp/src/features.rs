//! One module for each family of requests.

pub mod completion;
pub mod diagnostics;
pub mod formatting;
pub mod hints;
pub mod hover;
mod imports;
pub mod navigation;
pub mod outline;
pub mod rename;
pub mod tests;

use lsp_types::{MarkupContent, MarkupKind};

fn markdown(value: impl Into<String>) -> MarkupContent {
    MarkupContent { kind: MarkupKind::Markdown, value: value.into() }
}
