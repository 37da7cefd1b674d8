//! Kern's formatter.
//!
//! It copies the tokens and comments in their order, and chooses only the white space between them and the trailing
//! commas, so it cannot change what a program means. The syntax tree tells what part each token plays (`roles`),
//! `layout` puts the possible line breaks between them, and `print` takes those that the width calls for.

mod layout;
mod print;
mod roles;

use kern_frontend::Diagnostic;
use kern_grammar::{FileId, lex, parse_module};

/// A block that one pass spreads over several lines stays so in the next, which may free room around it. Few texts
/// need a second pass to settle.
const MAX_PASSES: usize = 16;

/// The text in Kern's one style, or its syntax errors, whose spans are in file 0.
pub fn format(text: &str) -> Result<String, Vec<Diagnostic>> {
    let mut current = text.to_owned();
    for _ in 0..MAX_PASSES {
        let next = pass(&current)?;
        if next == current {
            break;
        }
        current = next;
    }
    Ok(current)
}

fn pass(text: &str) -> Result<String, Vec<Diagnostic>> {
    let parsed = parse_module(FileId(0), text);
    if !parsed.errors.is_empty() {
        return Err(parsed.errors.into_iter().map(Diagnostic::from).collect());
    }
    let lexed = lex(FileId(0), text);
    let steps = layout::lay_out(text, &lexed, roles::Roles::of(&parsed.tree, &lexed.tokens));
    let is_crlf = text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    let mark = if text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    Ok(mark.to_owned() + &print::print(&steps, if is_crlf { "\r\n" } else { "\n" }))
}
