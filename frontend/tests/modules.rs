//! Finding modules, and showing diagnostics.

use std::io;
use std::path::{Path, PathBuf};

use kern_frontend::{Files, Imported, Modules};
use serde_json::json;

struct Memory<'a>(&'a [(&'a str, &'a str)]);

impl Files for Memory<'_> {
    fn read(&self, path: &Path) -> io::Result<String> {
        match self.0.iter().find(|(name, _)| Path::new(name) == path) {
            Some((_, "locked")) => Err(io::ErrorKind::PermissionDenied.into()),
            Some((_, text)) => Ok(text.to_string()),
            None => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

fn load(root: &str, files: &[(&str, &str)]) -> Modules {
    Modules::load(Path::new("src/main.kern"), root, &[PathBuf::from("lib")], &Memory(files))
}

fn imports(modules: &Modules) -> Vec<String> {
    let path = |id| modules.sources.file(id).path.display();
    let shown = modules.modules[Modules::ROOT.0 as usize].imports.iter().map(|(name, imported)| match imported {
        Imported::Module(id) => format!("{} = {}", name.text, path(*id)),
        Imported::Item(id, item) => format!("{} = {} in {}", name.text, item.text, path(*id)),
        Imported::Error => format!("{} = ?", name.text),
    });
    shown.collect()
}

fn messages(modules: &Modules) -> Vec<&str> {
    modules.diagnostics.iter().map(|diagnostic| diagnostic.message.as_str()).collect()
}

#[test]
fn a_module_is_standard_or_else_beside_or_else_on_the_path() {
    let files = [("src/fast.kern", ""), ("src/a.kern", ""), ("lib/a.kern", ""), ("lib/b.kern", "")];
    let modules = load("use fast; use a; use b as c;", &files);
    assert_eq!(imports(&modules), ["fast = <kern>/fast.kern", "a = src/a.kern", "c = lib/b.kern"]);
}

#[test]
fn an_item_comes_before_a_file_of_its_name() {
    let files = [("src/a.kern", "pub fn b() {}"), ("src/a/b.kern", ""), ("src/a/c.kern", ""), ("src/d/e.kern", "")];
    let modules = load("use a::{b, c}; use d::e::f;", &files);
    assert_eq!(imports(&modules), ["b = b in src/a.kern", "c = src/a/c.kern", "f = f in src/d/e.kern"]);
    assert_eq!(modules.sources.files().last().unwrap().portable_path, "d/e.kern");
}

#[test]
fn a_module_is_loaded_once() {
    let modules = load("use a; use b;", &[("src/a.kern", "use b;"), ("src/b.kern", "fn")]);
    assert_eq!(messages(&modules), ["expected a name, found the end of the text"]);
}

#[test]
fn each_failed_import_is_one_error() {
    let files = [("src/a.kern", "use main;"), ("src/shut.kern", "locked")];
    let modules = load("use a; use gone::{x, y}; use shut; use prelude;", &files);
    assert_eq!(
        messages(&modules),
        [
            "import cycle: `main.kern` imports `a.kern`, which imports `main.kern`",
            "cannot find the module `gone`",
            "cannot read `src/shut.kern`: permission denied",
            "cannot find the module `prelude`",
        ]
    );
    assert!(modules.diagnostics.iter().all(|diagnostic| diagnostic.primary.span.file == Modules::ROOT));
}

#[test]
fn columns_count_characters_after_the_byte_order_mark() {
    let modules = load("\u{feff}/* é😀 */ const A = 1.0f;\r\n", &[]);
    let place = json!({ "file": "src/main.kern", "line": 1, "column": 20, "end_line": 1, "end_column": 24 });
    let object = modules.diagnostics[0].to_json(&modules.sources);
    for (key, value) in place.as_object().unwrap() {
        assert_eq!((&object[key], &object["fixes"][0]["edits"][0][key]), (value, value));
    }
    let [plain, coloured] = [false, true].map(|colour| modules.diagnostics[0].render(&modules.sources, colour));
    assert!(plain.contains("src/main.kern:1:20") && plain.contains("help: write `1.0`"), "{plain}");
    assert!(!plain.contains('\u{1b}') && coloured.contains('\u{1b}'));
}

#[test]
fn a_kernel_expression_is_a_file_of_its_own() {
    let mut modules = load("", &[]);
    let expr = modules.parse_expression("make(2.5)").unwrap();
    assert_eq!(modules.sources.text(expr.span), "make(2.5)");
    assert_eq!(modules.parse_expression("softmax::<").unwrap_err().len(), 1);
    assert_eq!(modules.modules.len(), modules.sources.files().len());
}

#[test]
fn a_standard_module_has_the_same_tree_when_its_bodies_are_parsed_late() {
    for (name, text) in kern_stdlib::MODULES {
        let at_once = kern_grammar::parse_module(Modules::ROOT, text);
        assert_eq!(at_once.errors, [], "{name}");
        let late = kern_grammar::parse_library(Modules::ROOT, text);
        assert!(format!("{late:?}") == format!("{:?}", at_once.tree), "{name}");
    }
}
