//! `kern fmt` for a buffer.

use lsp_types::{DocumentFormattingParams, TextEdit};

use crate::lines::Lines;
use crate::workspace::Workspace;

/// Nothing, for a text with syntax errors. The lines that stay at either end are left out of the edit.
pub fn format(workspace: &Workspace, params: DocumentFormattingParams) -> Option<Vec<TextEdit>> {
    let old = workspace.text(&workspace.path(&params.text_document.uri)).ok()?;
    let new = kern_fmt::format(&old).ok()?;
    if new == old {
        return Some(Vec::new());
    }
    let same = |(old, new): (&str, &str)| (old == new).then_some(old.len());
    let start: usize = old.split_inclusive('\n').zip(new.split_inclusive('\n')).map_while(same).sum();
    let (old_rest, new_rest) = (old[start..].split_inclusive('\n'), new[start..].split_inclusive('\n'));
    let kept: usize = old_rest.rev().zip(new_rest.rev()).map_while(same).sum();
    let range = Lines::new(old.as_str().into(), workspace.encoding).range(start as u32, (old.len() - kept) as u32);
    Some(vec![TextEdit::new(range, new[start..new.len() - kept].into())])
}
