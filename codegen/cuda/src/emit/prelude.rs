//! The parts of `device.cuh` and `tiles.cuh` that some code needs.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

/// In those files, this and a name stand on a line before each helper. A helper may use those before it.
const HEADING: &str = "\n//: ";

const PRAGMA: &str = "// A Kern program may compare an unsigned number with 0, or hold code that is out of reach or of no use.\n\
                      #pragma nv_diag_suppress 111, 128, 177, 186, 514";

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The types that all code needs, and each helper's name and text.
fn sections() -> (&'static str, Vec<(&'static str, &'static str)>) {
    // A checkout on Windows may have other line ends.
    static TEXT: LazyLock<String> =
        LazyLock::new(|| concat!(include_str!("device.cuh"), include_str!("tiles.cuh")).replace('\r', ""));
    let mut sections = TEXT.split(HEADING).map(str::trim_end);
    (sections.next().unwrap_or_default(), sections.filter_map(|section| section.split_once('\n')).collect())
}

/// The types, and those helpers that `code` needs.
pub fn prelude(code: &str) -> String {
    let (types, helpers) = sections();
    let (mut needed, mut texts): (FxHashSet<_>, _) = (words(code).collect(), Vec::new());
    for (name, text) in helpers.into_iter().rev() {
        if needed.contains(name) {
            needed.extend(words(text));
            texts.push(text);
        }
    }
    [PRAGMA, types].into_iter().chain(texts.into_iter().rev()).flat_map(|text| [text, "\n\n"]).collect()
}

#[test]
fn each_helper_has_its_own_heading() {
    for (name, text) in sections().1 {
        assert!(text.contains(&format!(" {name}(")) || text.contains(&format!(" {name} {{")), "{name}");
        assert_eq!(text.matches("__device__").count() + text.matches("struct ").count(), 1, "{name}");
    }
}
