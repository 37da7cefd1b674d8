//! `docs/library.md` is made from the standard modules' signatures and doc comments. `KERN_BLESS=1` rewrites it.

use std::io;
use std::path::Path;

use kern::frontend::{Files, Imported, Modules};
use kern_grammar::FileId;
use kern_grammar::ast::{Item, ItemKind};

const PUBLIC: [&str; 3] = ["coop", "fast", "random"];

struct NoFiles;

impl Files for NoFiles {
    fn read(&self, _: &Path) -> io::Result<String> {
        Err(io::ErrorKind::NotFound.into())
    }
}

/// A public function's or constant's name, and its declaration without the body.
fn declaration<'a>(modules: &Modules, item: &'a Item) -> Option<(&'a str, String)> {
    let (name, end) = match &item.kind {
        ItemKind::Function(function) if item.public => (&function.name, function.body.span.start),
        ItemKind::Const { name, .. } | ItemKind::Alias { name, .. } if item.public => (name, item.span.end),
        _ => return None,
    };
    let text = &modules.sources.file(item.span.file).text;
    let start = text[..name.span.start as usize].rfind("pub ")? + "pub ".len();
    Some((&name.text, text[start..end as usize].trim_end().to_owned()))
}

/// The comment with which a file begins, as prose.
fn introduction(modules: &Modules, file: FileId) -> String {
    let lines = modules.sources.file(file).text.lines().map_while(|line| line.strip_prefix("//"));
    lines.map(|line| format!("{}\n", line.trim_start_matches(['!', ' ']))).collect()
}

fn section(modules: &Modules, title: &str, file: FileId) -> String {
    let module = |file: FileId| &modules.modules[file.0 as usize];
    let mut files = vec![(file, None)];
    for (_, imported) in &module(file).imports {
        if let Imported::Item(inner, name) = imported {
            files.push((*inner, Some(&*name.text)));
        }
    }
    // Each name's overloads and their comments, in the order of the source.
    let mut entries: Vec<(&str, String, String)> = Vec::new();
    let mut inner_files: Vec<_> = files.iter().map(|(file, _)| *file).collect();
    inner_files.dedup();
    for (inner, item) in
        inner_files.into_iter().flat_map(|it| module(it).syntax.items.iter().map(move |item| (it, item)))
    {
        let Some((name, signature)) = declaration(modules, item) else { continue };
        if inner != file && !files.contains(&(inner, Some(name))) {
            continue;
        }
        let index = entries.iter().position(|entry| entry.0 == name).unwrap_or_else(|| {
            entries.push((name, String::new(), String::new()));
            entries.len() - 1
        });
        entries[index].1 += &format!("{signature}\n");
        if !item.doc.trim().is_empty() {
            entries[index].2 += &format!("\n{}\n", item.doc.trim());
        }
    }
    let entries =
        entries.iter().map(|(name, signatures, doc)| format!("\n### `{name}`\n\n```text\n{signatures}```\n{doc}"));
    format!("\n## {title}\n\n{}{}", introduction(modules, file), entries.collect::<String>())
}

#[test]
fn the_reference_is_current() {
    let root = PUBLIC.map(|name| format!("use {name};")).concat();
    let modules = Modules::load(Path::new("root.kern"), &root, &[], &NoFiles);
    let mut page = "# The standard library\n\nThis page is made from the doc comments in [`stdlib`](../stdlib), by \
                    `KERN_BLESS=1 cargo test --test coop reference`.\n"
        .to_owned();
    page += &section(&modules, "Prelude", Modules::PRELUDE);
    for (name, imported) in &modules.modules[Modules::ROOT.0 as usize].imports {
        let Imported::Module(file) = imported else { panic!("`{}` is missing", name.text) };
        page += &section(&modules, &format!("`{}`", name.text), *file);
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/library.md");
    if std::env::var_os("KERN_BLESS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).is_ok_and(|old| old == page), "run this test with KERN_BLESS=1");
}
