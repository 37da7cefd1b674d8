//! URIs as editors spell them. Some leave `[`, `|` or a space unescaped, which RFC 3986, and so `Uri`, refuses.

use std::collections::HashMap;

use lsp_types::Uri;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

/// What no path of a URI may hold, besides all that is not ASCII.
const FORBIDDEN: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// The editor's own spelling of each URI that had to be escaped.
#[derive(Default)]
pub struct Spellings(HashMap<String, String>);

impl Spellings {
    /// Makes every URI in a message from the editor valid.
    pub fn escape(&mut self, message: &mut Value) {
        each_uri(message, &mut |uri| {
            if uri.parse::<Uri>().is_err() {
                let valid = escaped(uri);
                self.0.insert(valid.clone(), std::mem::replace(uri, valid));
            }
        });
    }

    /// Gives the editor its own spellings back, since it may compare URIs as text.
    pub fn restore(&self, message: &mut Value) {
        if !self.0.is_empty() {
            each_uri(message, &mut |uri| self.0.get(uri).into_iter().for_each(|own| uri.clone_from(own)));
        }
    }
}

fn escaped(uri: &str) -> String {
    let text = utf8_percent_encode(uri, FORBIDDEN).to_string();
    let mut parts = text.split('%');
    let head = parts.next().unwrap_or_default().to_owned();
    let is_escape =
        |part: &str| part.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    parts.fold(head, |text, part| text + if is_escape(part) { "%" } else { "%25" } + part)
}

/// The protocol has URIs in fields that are named for them, and as the keys of an edit's `changes`.
fn each_uri(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_uri(item, visit)),
        Value::Object(fields) => {
            for (name, field) in fields {
                match (name.as_str(), field) {
                    ("uri" | "rootUri", Value::String(uri)) => visit(uri),
                    ("changes", Value::Object(edits)) => {
                        for (mut uri, edit) in std::mem::take(edits) {
                            visit(&mut uri);
                            edits.insert(uri, edit);
                        }
                    }
                    (_, field) => each_uri(field, visit),
                }
            }
        }
        _ => {}
    }
}
