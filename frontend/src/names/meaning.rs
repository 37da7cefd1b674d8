//! What a name means in code that the checker never reaches, where no types are known.

use kern_grammar::{FileId, Span, ast};

use super::{Entry, NameKind, Names, Namespace, Reference, Role};
use crate::Modules;

impl Reference {
    /// Where it is looked up, the likelier first.
    pub fn namespaces(&self) -> &'static [Namespace] {
        match self.role {
            Role::Value | Role::Callee | Role::Method => &[Namespace::Values],
            Role::Type | Role::Qualifier => &[Namespace::Types],
            Role::Any => &Namespace::BOTH,
            Role::Declares(..) | Role::Field | Role::Label(_) => &[],
        }
    }
}

impl Names {
    /// The import of the module that the name at `span` means, and that module unless the import failed.
    pub fn module(&self, span: Span) -> Option<(Option<FileId>, Span)> {
        let reference = self.at(span).filter(|it| it.qualifier.is_none() && it.innermost[1].is_none())?;
        self.scopes.get(span.file.0 as usize)?.modules.get(&reference.name.text).copied()
    }

    /// The top-level items that a name may mean. A method may come from any module.
    pub fn items(&self, reference: &Reference) -> Vec<&Entry> {
        let (name, mut found) = (&reference.name, Vec::new());
        let file = if (name.span.file.0 as usize) < self.scopes.len() { name.span.file } else { Modules::ROOT };
        let sources: Vec<_> = match (reference.qualifier, reference.role) {
            (Some(qualifier), _) => self.module(qualifier).and_then(|(module, _)| module).into_iter().collect(),
            (None, Role::Method) => (0..self.scopes.len() as u32).map(FileId).collect(),
            (None, _) => Vec::new(),
        };
        for &namespace in reference.namespaces() {
            found.extend(self.visible(file, &name.text, namespace).filter(|_| reference.qualifier.is_none()));
            found.extend(sources.iter().flat_map(|module| self.exports(*module, &name.text, namespace)));
        }
        found
    }

    /// The functions that a call of the name at `span` may mean, the nearest first.
    pub fn functions(&self, span: Span) -> impl Iterator<Item = &ast::Item> {
        let nested = self.locals(span, Namespace::Values).filter_map(|local| local.item.as_deref());
        let top_level = self.at(span).into_iter().flat_map(|it| self.items(it)).filter_map(Entry::item);
        nested.chain(top_level).filter(|item| item.is_function())
    }

    /// The likeliest declaration of a name, and its kind. A module's is the empty span at its start.
    pub fn meaning(&self, modules: &Modules, reference: &Reference) -> Option<(Span, NameKind)> {
        let name = &reference.name;
        let of_item = |item: &ast::Item| (item.name_span(), NameKind::of(item));
        match reference.role {
            Role::Declares(definition, kind) => return Some((definition, kind)),
            Role::Field => return sole_field(modules, &name.text).map(|field| (field, NameKind::Field)),
            Role::Label(callee) => {
                let mut params = self.functions(callee).filter_map(ast::Item::function).flat_map(|it| &it.params);
                let param = params.find(|it| it.name.text == name.text).map(|it| (it.name.span, NameKind::Parameter));
                let mut generics =
                    self.items(self.at(callee)?).into_iter().filter_map(Entry::item).flat_map(ast::Item::generics);
                let generic =
                    generics.find(|it| it.name.text == name.text).map(|it| (it.name.span, NameKind::Constant));
                return param.or(generic);
            }
            // A variable does not hide a function from a call.
            Role::Callee | Role::Method if let Some(item) = self.functions(name.span).next() => {
                return Some(of_item(item));
            }
            Role::Qualifier if let Some((module, _)) = self.module(name.span) => {
                return module.map(|file| (Span { file, start: 0, end: 0 }, NameKind::Module));
            }
            _ => {}
        }
        let local = reference.namespaces().iter().find_map(|namespace| self.locals(name.span, *namespace).next());
        let item = || self.items(reference).into_iter().find_map(Entry::item).map(of_item);
        local.map(|local| (local.name.span, local.kind)).or_else(item)
    }
}

/// The field of this name, if only one struct of the program has one.
fn sole_field(modules: &Modules, name: &str) -> Option<Span> {
    let items = modules.modules.iter().flat_map(|module| &module.syntax.items);
    let mut fields = items.flat_map(|item| item.fields()).filter(|field| &*field.name.text == name);
    fields.next().filter(|_| fields.next().is_none()).map(|field| field.name.span)
}
