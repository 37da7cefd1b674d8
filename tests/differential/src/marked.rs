//! Source text that knows how it may shrink.
//!
//! `«simpler¦text»` stands for `text`, and `simpler` may take its place. Parts with the same `simpler` are of one kind,
//! so a part may also give way to one of its kind inside it.

use std::time::Instant;

/// Marks text that may be replaced.
pub fn or_simply(simpler: &str, text: &str) -> String {
    format!("«{simpler}¦{text}»")
}

/// Marks text that may be left out.
pub fn optional(text: &str) -> String {
    or_simply("", text)
}

struct Part<'a> {
    whole: std::ops::Range<usize>,
    simpler: &'a str,
}

/// Each part, before those inside it.
fn parts(text: &str) -> Vec<Part<'_>> {
    let (mut parts, mut open) = (Vec::new(), Vec::new());
    for (at, mark) in text.match_indices(['«', '»']) {
        let after = at + mark.len();
        if mark == "«" {
            open.push(parts.len());
            parts.push(Part { whole: at..at, simpler: text[after..].split('¦').next().unwrap_or("") });
        } else if let Some(part) = open.pop() {
            parts[part].whole.end = after;
        }
    }
    parts
}

/// The text without its marks.
pub fn plain(text: &str) -> String {
    text.split('«')
        .map(|piece| piece.split_once('¦').map_or(piece, |(_, rest)| rest))
        .collect::<String>()
        .replace('»', "")
}

/// The smallest text found by the deadline of which `still_fails` holds.
pub fn shrink(mut text: String, deadline: Instant, still_fails: impl Fn(&str) -> bool) -> String {
    // Whole statements go first, and the last first, since it may be all that uses an earlier one.
    for statements_only in [true, false, true, false] {
        let mut done = 0;
        while Instant::now() < deadline {
            let parts = parts(&text);
            let mut order: Vec<_> = parts.iter().filter(|part| part.simpler.is_empty() == statements_only).collect();
            if statements_only {
                order.sort_by_key(|part| std::cmp::Reverse(part.whole.end));
            }
            let Some(Part { whole, simpler }) = order.get(done) else { break };
            let is_inside = |part: &&Part| whole.start < part.whole.start && part.whole.end < whole.end;
            let inner = parts.iter().filter(is_inside).filter(|part| part.simpler == *simpler).take(3);
            let replacements = [*simpler].into_iter().chain(inner.map(|part| &text[part.whole.clone()]));
            let candidates = replacements.map(|new| format!("{}{new}{}", &text[..whole.start], &text[whole.end..]));
            let found = { candidates }.find(|candidate| still_fails(&plain(candidate)));
            match found {
                Some(smaller) => text = smaller,
                None => done += 1,
            }
        }
    }
    plain(&text)
}

#[test]
fn shrinking_keeps_only_what_fails() {
    let text = "«¦a;»«¦if «1¦x» {«¦b;»«¦bad(«1¦(«1¦y» + «1¦z»)»);»}»«¦c;»";
    let deadline = Instant::now() + std::time::Duration::from_secs(60);
    assert_eq!(shrink(text.to_owned(), deadline, |text| text.contains("bad") && text.contains('z')), "bad(z);");
}
