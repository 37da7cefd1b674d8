//! Kern's formatter.
//!
//! It copies the tokens and comments in their order, and chooses only the white space between them and the trailing
//! commas, so it cannot change what a program means. The syntax tree tells what part each token plays (`roles`),
//! `layout` puts the possible line breaks between them, and `print` takes those that the width calls for.

mod layout;
mod print;
mod roles;

use kern_frontend::Diagnostic;
use kern_grammar::{FileId, Kind, lex, parse_module};

/// The text in Kern's one style, or its syntax errors, whose spans are in file 0.
pub fn format(text: &str) -> Result<String, Vec<Diagnostic>> {
    let parsed = parse_module(FileId(0), text);
    if !parsed.errors.is_empty() {
        return Err(parsed.errors.into_iter().map(Diagnostic::from).collect());
    }
    let text = &without_empty_statements(text);
    let lexed = lex(FileId(0), text);
    let steps = layout::lay_out(text, &lexed, roles::Roles::of(&parsed.tree, &lexed.tokens));
    let is_crlf = text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    let mark = if text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    Ok(mark.to_owned() + &print::print(&steps, if is_crlf { "\r\n" } else { "\n" }))
}

/// The text with a space for each `;` that ends nothing, so that all else keeps its span.
fn without_empty_statements(text: &str) -> String {
    let (mut blanked, mut previous) = (text.to_owned(), Kind::Semicolon);
    for token in lex(FileId(0), text).tokens {
        if token.kind == Kind::Semicolon && matches!(previous, Kind::Semicolon | Kind::OpenBrace) {
            blanked.replace_range(token.span.range(), " ");
        }
        previous = token.kind;
    }
    blanked
}
