//! Declared items, as the checker knows them.

pub mod attributes;
pub mod backward;
pub mod boundary;
pub mod constant;
pub mod definition;
pub mod factory;
pub mod fields;
pub mod formula;
pub mod gradient;
pub mod header;
pub mod host;
pub mod host_function;
pub mod instance;
pub mod kernel;
pub mod params;
pub mod structs;

use std::ops::Deref;
use std::sync::Arc;

use kern_frontend::Modules;
use kern_frontend::names::{Entry, Namespace, Target};
use kern_grammar::{FileId, Span, ast};

use super::Checker;
use super::scope::Scope;
use crate::value::{Sealed, Shared};

/// A declared item. One that is declared in a body has the constants around it as its `environment`.
pub struct Def {
    pub item: Arc<ast::Item>,
    pub module: FileId,
    pub(crate) environment: Scope,
    /// The block that it stands in, if it is not at the top level.
    pub block: Option<Span>,
    /// For a gradient, whose item is its forward's.
    pub(crate) derived: Option<Sealed<gradient::Derived>>,
}

impl Deref for Def {
    type Target = ast::Item;
    fn deref(&self) -> &ast::Item {
        &self.item
    }
}

impl Def {
    pub fn name(&self) -> &str {
        self.item.name().map_or("", |name| &name.text)
    }

    /// The span of its name.
    pub fn span(&self) -> Span {
        self.name_span()
    }

    /// Whether it is a function of the prelude that counts only where nothing else of its name does. Those that came
    /// after the first release are, so that they change the meaning of no program.
    pub fn is_fallback(&self) -> bool {
        self.module == Modules::PRELUDE && self.attribute("fallback").is_some()
    }

    pub fn is_nested(&self) -> bool {
        self.block.is_some()
    }
}

/// For each module, one for each of its items.
pub fn defs(modules: &Modules) -> Vec<Vec<Shared<Def>>> {
    let of_module = |(file, module): (usize, &kern_frontend::Module)| {
        let def =
            |item| Def { item, module: FileId(file as u32), environment: Scope::default(), block: None, derived: None };
        module.syntax.items.iter().cloned().map(def).map(Shared::new).collect()
    };
    modules.modules.iter().enumerate().map(of_module).collect()
}

impl Checker {
    /// The items that a module declares, in order.
    pub(crate) fn declared_in(&self, module: FileId) -> Vec<Shared<Def>> {
        let declares = |def: &&Shared<Def>| !matches!(def.kind, ast::ItemKind::Use(_) | ast::ItemKind::Error(_));
        self.defs[module.0 as usize].iter().filter(declares).cloned().collect()
    }

    pub(crate) fn def(&self, entry: &Entry) -> Option<&Shared<Def>> {
        let Target::Item(item, at) = &entry.target else { return None };
        Some(&self.defs[item.span.file.0 as usize][*at])
    }

    /// The values of this name in a module, private and imported ones too.
    pub(crate) fn values_named(&self, module: FileId, name: &str) -> impl Iterator<Item = &Shared<Def>> {
        self.names.entries(module, name, Namespace::Values).iter().filter_map(|entry| self.def(entry))
    }

    /// The files that are not the standard library's.
    pub(crate) fn user_modules(&self) -> Vec<FileId> {
        (0..self.defs.len() as u32).map(FileId).filter(|file| !self.is_standard(*file)).collect()
    }
}
