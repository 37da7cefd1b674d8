//! The parser on right and wrong text.

mod limits;
mod recovery;
mod trees;

use std::fs;
use std::path::{Path, PathBuf};

use kern_grammar::ast::Module;
use kern_grammar::{FileId, Parsed, parse_module};

fn parse(text: &str) -> Parsed<Module> {
    parse_module(FileId(0), text)
}

/// The whole programs among the conformance cases, without their directives.
fn programs() -> Vec<(PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/conformance/programs");
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let code = |path: &Path| fs::read_to_string(path).unwrap().split("//!").next().unwrap().to_owned();
    paths.into_iter().map(|path| (path.clone(), code(&path))).collect()
}
