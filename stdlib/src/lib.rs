//! Kern's standard library, as Kern source.

/// Each module's path without `.kern`, such as `fast` or `coop/sort`, and its text.
pub const MODULES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/modules.rs"));

pub const PRELUDE: &str = "prelude";

/// The definitions that `#[reproducible]` code calls.
pub const REPRODUCIBLE: &str = "reproducible/all";

pub fn source(name: &str) -> Option<&'static str> {
    MODULES.iter().find(|(other, _)| *other == name).map(|&(_, text)| text)
}

/// The modules that any program may import. The others are for the standard library alone.
pub fn public_modules() -> impl Iterator<Item = &'static str> {
    MODULES.iter().map(|&(name, _)| name).filter(|name| *name != PRELUDE && !name.contains('/'))
}
