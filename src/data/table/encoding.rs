//! A table's bytes as text with plain line ends.

use std::io;

use crate::data::invalid;

/// Whether UTF-16 text is big-endian, as its byte-order mark or the zeros beside its ASCII show.
fn utf16_order(bytes: &[u8]) -> Option<bool> {
    match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0, ..] => Some(false),
        [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255, ..] => Some(true),
        _ => None,
    }
}

pub(crate) fn is_utf16(bytes: &[u8]) -> bool {
    utf16_order(bytes).is_some()
}

pub(super) fn decode(bytes: Vec<u8>) -> io::Result<String> {
    let text = match utf16_order(&bytes) {
        Some(_) if bytes.len() % 2 == 1 => return Err(invalid("it is UTF-16, and is cut short")),
        Some(big_endian) => {
            let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
            char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)).map(|c| c.unwrap_or('\u{fffd}')).collect()
        }
        // Numbers are spelt alike in every legacy code page, and Latin-1 has their no-break space.
        None => {
            String::from_utf8(bytes).unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect())
        }
    };
    // DOS ended a text file with Ctrl-Z.
    let body = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    if body.contains('\0') {
        return Err(invalid("it is not text in UTF-8 or UTF-16"));
    }
    Ok(if body.len() < text.len() || body.contains('\r') {
        body.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text
    })
}
