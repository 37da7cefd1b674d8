//! Comments, layout and unrelated items change no hash, C header or advice, in any of the project's programs.

use std::path::{Path, PathBuf};

use kern::frontend::{Diagnostic, Fix};
use kern::{Build, Compiler, ListingKind, Module};
use kern_grammar::{FileId, Span, Token, lex, parse_module};

use crate::support::{ROOT, Random};

/// Mistakes whose advice could be guessed from the text around them, and dimensions that a comment could reorder.
const PROGRAMS: [&str; 10] = [
    "kernel k(x: f32[m, n], y: out f32[m]) threads(m) { y[tid()] = x[tid(), 0]; }",
    "kernel k(x: [f32; 2][l, m, n], y: mut f32[p, m]) threads(m) { y[0, tid()] = x[0, tid(), 0].x; }",
    "kernel k(x: f32[rows], y: mut f32[row]) threads(rows) { y[tid()] = x[tid()]; }",
    "kernel k(x: f32[n], a: f32) threads(n) { let v = a; v = 1.0; x[0] = v; a = 2.0; }",
    "fn f(v: i64, x: f32[n]) { v = 1; x[0] = 1.0; let (p, q) = (v, v); p = q; for i in 0..2 { i = p; } }",
    "fn f(a: i32, b: f32) -> f32 { let mut s = a; s += b; a + b }",
    "fn f(a: i32, b: i32) -> f32 { if a < b { return -a; } a + b }",
    "fn f(a: i64) { --a; a == 1; f; }",
    "fn f(a: i64, b: i64) -> i64 { let mut c = 1; if false { return 0; } c }",
    "fn f(a: i64) -> i64 { if a > 0 { 1 } }",
];

const UNRELATED: [&str; 4] = [
    "const _UNRELATED_TABLE = [[1.0f32, 2.0], [3.0, 4.0]];",
    "struct _UnrelatedRecord { field: f32 }",
    "fn _unrelated_function(count: i64) -> i64 { let mut sum = 0; for i in 0..count { sum += i; } sum }",
    "kernel unrelated_kernel(q: mut i64[n, m]) threads(m) { q[0, tid()] = [1, 2, 3][tid() % 3]; }",
];

fn tokens(text: &str) -> Vec<Token> {
    lex(FileId::default(), text).tokens
}

fn text_of(text: &str, span: Span) -> &str {
    &text[span.start as usize..span.end as usize]
}

/// The same tokens and doc comments, with other things between them. Each new comment's words are in `«»`.
fn restyled(text: &str, random: &mut Random) -> String {
    let tokens = tokens(text);
    let mut words: Vec<_> =
        tokens.iter().filter(|token| token.kind.is_name()).map(|token| text_of(text, token.span)).collect();
    words.extend(["=", "[", "]", "(", ";", ": ", "let ", "mut ", "--", "é", "\""]);
    let (mut new, mut end) = (String::new(), 0);
    for Token { span, .. } in tokens {
        let gap = &text[end..span.start as usize];
        let said = [0; 4].map(|_| random.pick(&words)).join(" ");
        new += &match random.below(8) {
            _ if gap.contains("///") => gap.to_owned(),
            // `>>`, `>=`, `#[` and a mistaken `--` are each two tokens that must touch.
            _ if gap.is_empty() && new.ends_with(['>', '#', '-']) => String::new(),
            0 | 1 => format!(" /*«{said}»*/ "),
            2 => format!(" //«{said}»\n"),
            3 => random.pick(&["  ", "\n", "\r\n\t", "\n\n      "]).to_owned(),
            _ => " ".repeat(gap.len().min(1)),
        };
        new += text_of(text, span);
        end = span.end as usize;
    }
    new
}

/// A message without the layout and the comments of the source that it quotes.
fn bare(message: &str) -> String {
    let mut pieces: Vec<_> = message.split(['«', '»']).step_by(2).collect();
    for at in 1..pieces.len() {
        pieces[at - 1] = &pieces[at - 1][..pieces[at - 1].len() - "/*".len()];
        pieces[at] = pieces[at].trim_start_matches("*/");
    }
    pieces.concat().split_whitespace().collect()
}

/// A checked program, between unrelated items.
struct Checked {
    module: Module,
    text: String,
    own: std::ops::Range<u32>,
}

impl Checked {
    fn new(path: &Path, [before, own, after]: [&str; 3]) -> Checked {
        let text = [before, own, after].join("\n");
        let own = before.len() as u32 + 1..(before.len() + own.len()) as u32 + 2;
        Checked { module: Compiler::new().check(path, &text), text, own }
    }

    /// A place in the root file, as the numbers of the tokens that it covers.
    fn place(&self, span: Span) -> String {
        if self.module.sources().file(span.file).path != self.module.path() {
            return format!("{}..{} of an import", span.start, span.end);
        }
        let tokens = tokens(&self.text);
        let number = |at| tokens.iter().filter(|token| (self.own.start..at).contains(&token.span.start)).count();
        format!("tokens {}..{}", number(span.start), number(span.end))
    }

    /// The tokens that a fix takes away and those that it brings.
    fn change(&self, fix: &Fix) -> String {
        let (mut fixed, mut edits) = (self.text.clone(), fix.edits.clone());
        edits.sort_by_key(|edit| edit.span.start);
        for edit in edits.iter().rev() {
            fixed.replace_range(edit.span.start as usize..edit.span.end as usize, &edit.text);
        }
        let [mut old, mut new] = [&self.text, &fixed]
            .map(|text| tokens(text).iter().map(|token| text_of(text, token.span)).collect::<Vec<_>>());
        for _ in ["the start", "the end"] {
            let same = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
            [old, new] = [old, new].map(|words| words[same..].iter().rev().copied().collect());
        }
        format!("fix {old:?} to {new:?}")
    }

    fn advice(&self, diagnostic: &Diagnostic) -> String {
        let Diagnostic { code, message, primary, labels, help, fixes } = diagnostic;
        let labels = [primary].into_iter().chain(labels);
        let mut parts = vec![code.id().to_owned(), bare(message)];
        parts.extend(labels.map(|label| format!("{} {}", self.place(label.span), bare(&label.message))));
        parts.extend(help.iter().map(|help| bare(help)));
        parts.extend(fixes.iter().map(|fix| self.change(fix)));
        parts.join(" | ")
    }

    /// All that must stay the same, in lines.
    fn facts(&self, with_header: bool) -> Vec<String> {
        let mut facts: Vec<_> = self.module.diagnostics().iter().map(|diagnostic| self.advice(diagnostic)).collect();
        let mut build = None;
        for listing in self.module.listings().into_iter().filter(|listing| listing.name != "unrelated_kernel") {
            let ListingKind::Kernel(instance) = listing.kind else { continue };
            facts.push(format!("{} {}", listing.name, instance.ir().digest()));
            if let Ok(kernel) = self.module.kernel(&listing.name) {
                build = Some(build.unwrap_or_else(|| Build::new(&self.module).backend("cuda")).kernel(&kernel));
            }
        }
        match build.filter(|_| with_header).map(|build| build.generate()) {
            Some(Ok(built)) => facts.extend(String::from_utf8_lossy(&built.files()[0].bytes).lines().map(Into::into)),
            Some(Err(_)) => facts.push("no header".to_owned()),
            None => {}
        }
        facts
    }
}

/// Restyles a program so many times, and describes the first that differs.
fn difference(path: &Path, text: &str, times: usize, random: &mut Random) -> Option<String> {
    // An export is slow to make, and a small program's header has all that a large one's has.
    let with_header = text.len() < 1000;
    let wanted = Checked::new(path, ["", text, ""]).facts(with_header);
    (0..times).find_map(|_| {
        let (before, after) = UNRELATED.split_at(random.below(UNRELATED.len() + 1));
        let new = restyled(text, random);
        let got = Checked::new(path, [&before.join("\n"), &new, &after.join("\n")]).facts(with_header);
        let at = (0..wanted.len().max(got.len())).find(|&at| wanted.get(at) != got.get(at))?;
        let shown = if text.lines().count() == 1 { &new } else { "" };
        Some(format!("{}: {shown:?}\n  was {:?}\n  now {:?}", path.display(), wanted.get(at), got.get(at)))
    })
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let paths = paths.into_iter().flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "kern")).collect()
}

#[test]
fn small_programs_are_the_same_in_any_style() {
    let random = &mut Random(1);
    let differences: Vec<_> =
        PROGRAMS.iter().filter_map(|text| difference(Path::new("k.kern"), text, 24, random)).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn the_conformance_cases_are_the_same_in_another_style() {
    let (random, mut differences, mut tried) = (&mut Random(2), Vec::new(), 0);
    for path in sources(&Path::new(ROOT).join("tests/conformance")) {
        let text = std::fs::read_to_string(&path).unwrap();
        // Recovery from a syntax error goes by lines and indentation, as it should.
        if parse_module(FileId::default(), &text).errors.is_empty() {
            differences.extend(difference(&path, &text, 1, random));
            tried += 1;
        }
    }
    assert!(tried > 100, "only {tried} cases parse");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
