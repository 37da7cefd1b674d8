//! Reads messages. `lsp-server`'s own reader stops at the first malformed one, and this one finds the next.

use std::io::{BufRead, Read};
use std::sync::mpsc::{self, Receiver};

use lsp_server::Message;

/// A message, or why some input was none. The channel closes at the end of the input.
pub type Inbox = Receiver<Result<Message, String>>;

pub fn listen(mut input: impl BufRead + Send + 'static) -> Inbox {
    let (sender, inbox) = mpsc::channel();
    std::thread::spawn(move || while read_body(&mut input).is_some_and(|body| sender.send(decode(&body)).is_ok()) {});
    inbox
}

fn read_body(input: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut length = None;
    loop {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line).ok().filter(|&count| count > 0)?;
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        // The remains of a message whose length was wrong may stand before the header.
        if let Some((_, digits)) = line.rsplit_once("content-length:") {
            length = digits.trim().parse::<u32>().ok();
        } else if let Some(length) = length.filter(|_| line.trim().is_empty()) {
            let mut body = Vec::new();
            input.take(length.into()).read_to_end(&mut body).ok()?;
            return Some(body);
        }
    }
}

fn decode(body: &[u8]) -> Result<Message, String> {
    let text = String::from_utf8_lossy(body);
    let message = serde_json::from_str(&text).or_else(|_| serde_json::from_str(&without_lone_surrogates(&text)));
    message.map_err(|error| format!("malformed message: {error}"))
}

/// An editor may send half of an emoji. It becomes U+FFFD, which is as long in UTF-16, so no position moves.
fn without_lone_surrogates(mut json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::new();
    while let Some(escape) = json.find('\\') {
        let (plain, rest) = json.split_at(escape);
        let (text, length) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (&rest[..12], 12),
            (Some(0xd800..0xe000), _) => ("\\ufffd", 6),
            _ if rest.starts_with("\\\\") => ("\\\\", 2),
            _ => ("\\", 1),
        };
        mended.extend([plain, text]);
        json = &rest[length..];
    }
    mended + json
}
