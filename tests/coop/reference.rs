//! `docs/library.md` is made from the standard modules' signatures and doc comments. `UPDATE_EXPECT=1` rewrites it.

use std::io;
use std::path::Path;

use kern::frontend::{Files, Imported, Modules};
use kern_grammar::FileId;
use kern_grammar::ast::{Item, ItemKind};

const PUBLIC: [&str; 7] = ["coop", "device", "fast", "linalg", "random", "testing", "tile"];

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
        ItemKind::Const { name, .. } | ItemKind::Alias { name, .. } | ItemKind::Struct { name, .. } if item.public => {
            (name, item.span.end)
        }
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

/// A name with all its overloads.
#[derive(Default)]
struct Entry {
    name: String,
    signatures: Vec<String>,
    docs: Vec<String>,
}

impl Entry {
    fn as_item(&self) -> String {
        let signatures: Vec<_> = self.signatures.iter().map(|signature| format!("`{signature}`")).collect();
        format!("- {}\\\n  {}\n", signatures.join("\\\n  "), self.docs.join("\n").replace('\n', "\n  "))
    }

    fn as_section(&self) -> String {
        format!("### `{}`\n\n```text\n{}\n```\n\n{}\n", self.name, self.signatures.join("\n"), self.docs.join("\n\n"))
    }
}

/// What a module declares, and then what it passes on from its inner modules.
fn entries(modules: &Modules, file: FileId) -> Vec<Entry> {
    let module = |file: FileId| &modules.modules[file.0 as usize];
    let passed_on = module(file).imports.iter().filter_map(|(_, imported)| match imported {
        Imported::Item(inner, name) => Some((*inner, &*name.text)),
        _ => None,
    });
    let passed_on: Vec<_> = passed_on.collect();
    let mut files: Vec<_> = [file].into_iter().chain(passed_on.iter().map(|(inner, _)| *inner)).collect();
    files.dedup();

    let mut entries: Vec<Entry> = Vec::new();
    for item in files.into_iter().flat_map(|file| &module(file).syntax.items) {
        let Some((name, signature)) = declaration(modules, item) else { continue };
        if item.span.file != file && !passed_on.contains(&(item.span.file, name)) {
            continue;
        }
        let index = entries.iter().position(|entry| entry.name == name).unwrap_or_else(|| {
            entries.push(Entry { name: name.to_owned(), ..Entry::default() });
            entries.len() - 1
        });
        entries[index].signatures.push(signature);
        entries[index].docs.extend(Some(item.doc.trim().to_owned()).filter(|doc| !doc.is_empty()));
    }
    entries
}

fn section(title: &str, introduction: &str, entries: &[Entry]) -> String {
    for entry in entries {
        assert!(!entry.docs.is_empty(), "`{}` has no doc comment", entry.name);
    }
    let is_long = entries.iter().flat_map(|entry| &entry.signatures).any(|signature| signature.contains('\n'));
    let body = match is_long {
        true => entries.iter().map(Entry::as_section).collect::<Vec<_>>().join("\n"),
        false => entries.iter().map(Entry::as_item).collect(),
    };
    format!("\n## {title}\n\n{introduction}\n{body}")
}

#[test]
fn the_reference_is_current() {
    let root = PUBLIC.map(|name| format!("use {name};")).concat();
    let modules = Modules::load(Path::new("root.kern"), &root, &[], &NoFiles);
    let mut page = "# The standard library\n\nThis page is made from the doc comments in [`stdlib`](../stdlib), by \
                    `UPDATE_EXPECT=1 cargo test --test coop reference`.\n"
        .to_owned();
    let builtins = kern_typeck::BUILTINS.iter().map(|builtin| Entry {
        name: builtin.name.to_owned(),
        signatures: vec![builtin.signature.to_owned()],
        docs: vec![builtin.doc.to_owned()],
    });
    page += &section("Built in", "The compiler itself knows these.\n", &builtins.collect::<Vec<_>>());
    let module = |title: &str, file| section(title, &introduction(&modules, file), &entries(&modules, file));
    page += &module("Prelude", Modules::PRELUDE);
    for (name, imported) in &modules.modules[Modules::ROOT.0 as usize].imports {
        let Imported::Module(file) = imported else { panic!("`{}` is missing", name.text) };
        page += &module(&format!("`{}`", name.text), *file);
    }
    expect_test::expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/docs/library.md")].assert_eq(&page);
}
