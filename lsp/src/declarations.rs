//! The items that a module can see, and how they are shown.

use std::sync::LazyLock;

use kern_frontend::names::{Entry, NameKind, Namespace};
use kern_frontend::{Imported, Modules};
use kern_grammar::ast::{self, Function, Item, ItemKind};
use kern_grammar::visit::{Node, walk};
use kern_grammar::{FileId, Span, parse_module};

use crate::analysis::Analysis;

const INDICES: [(&str, &str); 4] = [
    ("thread_idx", "This thread's place in its block"),
    ("block_idx", "This block's place in the grid"),
    ("block_dim", "The block's constant shape"),
    ("grid_dim", "The grid's shape"),
];

/// What the compiler itself provides, written as items so that it can be shown like the rest. It is never checked.
static BUILTINS_TEXT: LazyLock<String> = LazyLock::new(|| {
    let functions = kern_typeck::BUILTINS.iter().map(|builtin| {
        // No Kern function takes any number of arguments, so the nearest spelling is an optional one.
        let signature = builtin.signature.replace("..)", "?: Any)");
        format!("/// {}\n{signature} {{}}\n", builtin.doc)
    });
    let indices = INDICES.map(|(name, doc)| format!("/// {doc}, as `x`, `y` and `z`.\nconst {name}: Dim3 = ();\n"));
    functions.chain(indices).collect()
});
static BUILTINS: LazyLock<ast::Module> = LazyLock::new(|| parse_module(FileId(0), &BUILTINS_TEXT).tree);

/// The most characters of a constant's or a binding's source that are shown.
const SHOWN_CHARACTERS: usize = 200;

#[derive(Clone, Copy)]
pub struct Declaration<'a> {
    /// The name under which it is seen, which an import may have changed.
    pub name: &'a str,
    pub item: &'a Item,
    pub is_builtin: bool,
    /// All of its file.
    text: &'a str,
}

pub fn builtins<'a>() -> impl Iterator<Item = Declaration<'a>> {
    let declare =
        |item: &'a Item| Some(Declaration { name: &item.name()?.text, item, is_builtin: true, text: &BUILTINS_TEXT });
    BUILTINS.items.iter().filter_map(move |item| declare(item))
}

impl<'a> Declaration<'a> {
    pub fn kind(&self) -> NameKind {
        NameKind::of(self.item)
    }

    pub fn function(&self) -> Option<&'a Function> {
        self.item.function()
    }

    pub fn fields(&self) -> &'a [ast::Field] {
        self.item.fields()
    }

    /// Its name, where that is in a file.
    pub fn definition(&self) -> Option<Span> {
        self.item.name().filter(|_| !self.is_builtin).map(|name| name.span)
    }

    /// The source of one of its parts, on one line.
    pub fn source(&self, span: Span) -> String {
        self.text.get(span.range()).unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// A function's signature in three parts: up to its parameters, each of those, and the rest.
    pub fn signature_parts(&self) -> Option<(String, Vec<String>, String)> {
        let function = self.function()?;
        let generics: Vec<_> = function.generics.iter().map(|generic| self.generic(generic)).collect();
        let generics = if generics.is_empty() { String::new() } else { format!("<{}>", generics.join(", ")) };
        let (keyword, rest) = match (&function.launch, &function.result) {
            (Some(ast::Launch { form: ast::Form::Single, .. }), _) => ("fn", ")".into()),
            (Some(ast::Launch { form: ast::Form::Host, requires: None, .. }), _) => ("host fn", ")".into()),
            (Some(launch), _) if self.item.is_host_function() => ("host fn", format!(") {}", self.source(launch.span))),
            (Some(launch), _) => ("kernel", format!(") {}", self.source(launch.span))),
            (_, Some(result)) => ("fn", format!(") -> {}", self.source(result.span))),
            _ => ("fn", ")".into()),
        };
        let params = function.params.iter().map(|param| self.source(param.span)).collect();
        Some((format!("{keyword} {}{generics}(", function.name.text), params, rest))
    }

    pub fn generic(&self, ast::Generic { name, kind, default }: &ast::Generic) -> String {
        match kind {
            ast::GenericKind::Const(ty) => format!(
                "const {}: {}",
                name.text,
                self.source(default.as_ref().map_or(ty.span, |it| ty.span.to(it.span)))
            ),
            ast::GenericKind::Type(bound) => match (bound.first(), bound.last()) {
                (Some(first), Some(last)) => format!("{}: {}", name.text, self.source(first.span.to(last.span))),
                _ => name.text.to_string(),
            },
        }
    }

    /// The item without its body, on one line.
    pub fn signature(&self) -> String {
        if let Some((head, params, rest)) = self.signature_parts() {
            return format!("{head}{}{rest}", params.join(", "));
        }
        let Some(name) = self.item.name() else { return String::new() };
        let rest = self.source(name.span.to(self.item.span));
        let rest = rest.trim_end_matches(';');
        match &self.item.kind {
            ItemKind::Const { .. } if self.is_builtin => rest.trim_end_matches(" = ()").into(),
            ItemKind::Const { .. } => shortened(&format!("const {rest}")),
            ItemKind::Binding { .. } => shortened(&format!("kernel {rest}")),
            ItemKind::Alias { .. } => format!("type {rest}"),
            ItemKind::Struct { generics, fields, .. } => {
                let generics: Vec<_> = generics.iter().map(|generic| self.generic(generic)).collect();
                let generics = if generics.is_empty() { String::new() } else { format!("<{}>", generics.join(", ")) };
                let fields: Vec<_> =
                    fields.iter().map(|field| self.source(field.name.span.to(field.ty.span))).collect();
                format!("struct {}{generics} {{ {} }}", name.text, fields.join(", "))
            }
            _ => name.text.to_string(),
        }
    }
}

pub fn shortened(text: &str) -> String {
    text.char_indices().nth(SHOWN_CHARACTERS).map_or(text.to_owned(), |(end, _)| format!("{} ..", &text[..end]))
}

impl Analysis {
    pub fn declaration<'a>(&'a self, item: &'a Item) -> Option<Declaration<'a>> {
        let text = &self.program.sources().file(item.span.file).text;
        Some(Declaration { name: &item.name()?.text, item, is_builtin: false, text })
    }

    /// The innermost item that holds a span of any file.
    pub fn item_around(&self, span: Span) -> Option<Declaration<'_>> {
        let mut found = None;
        walk(self.syntax(span.file), |node| {
            let holds = node.span().contains(span);
            if let (Node::Item(item), true) = (node, holds) {
                found = Some(item);
            }
            holds
        });
        self.declaration(found?)
    }

    /// A module's own items and those that it imports, or only the `pub` ones. With a `name`, only those so called.
    pub fn items_of(&self, file: FileId, only_public: bool, name: Option<&str>) -> Vec<Declaration<'_>> {
        let (names, mut found) = (self.program.names(), Vec::new());
        for (own, entries) in Namespace::BOTH.into_iter().flat_map(|namespace| names.scope(file).entries(namespace)) {
            let wanted = |entry: &&Entry| (entry.public || !only_public) && name.is_none_or(|name| name == own);
            for entry in entries.iter().filter(wanted) {
                let declaration = entry.item().and_then(|item| self.declaration(item));
                found.extend(declaration.map(|declaration| (entry.import, Declaration { name: own, ..declaration })));
            }
        }
        found.sort_by_key(|(import, declaration)| (*import, declaration.item.span));
        found.into_iter().map(|(_, declaration)| declaration).collect()
    }

    /// The items that the root file can name without a path.
    pub fn visible_items(&self, name: Option<&str>) -> Vec<Declaration<'_>> {
        let mut found = self.items_of(Modules::ROOT, false, name);
        found.extend(self.items_of(Modules::PRELUDE, true, name));
        found.extend(builtins().filter(|builtin| name.is_none_or(|name| name == builtin.name)));
        found
    }

    /// The modules that the root file imports, each with its name there.
    pub fn imported_modules(&self) -> impl Iterator<Item = (&str, FileId)> {
        let imports = &self.program.modules().modules[Modules::ROOT.0 as usize].imports;
        imports.iter().filter_map(|(name, imported)| match imported {
            Imported::Module(module) => Some((&*name.text, *module)),
            _ => None,
        })
    }

    pub fn module_named(&self, name: &str) -> Option<FileId> {
        self.imported_modules().find(|(other, _)| *other == name).map(|(_, module)| module)
    }
}

#[test]
fn every_builtin_parses() {
    assert_eq!(parse_module(FileId(0), &BUILTINS_TEXT).errors, []);
}
