//! The checker's part in [`crate::reproducible`].

use std::sync::Arc;

use kern_grammar::{Span, ast};
use kern_ir::{MathFn, Scalar};

use super::items::instance::{InstanceKey, Slot};
use super::{Body, Checker, Def};
use crate::reproducible::Definitions;
use crate::types::{GenericArg, Type};

impl Checker {
    /// The definitions, while reproducible code is being checked.
    pub(crate) fn definitions(&self) -> Option<Definitions> {
        self.is_reproducible.then(|| self.definitions.clone())
    }

    /// Checks something as reproducible code, or as other code.
    pub(crate) fn in_mode<T>(&mut self, is_reproducible: bool, check: impl FnOnce(&mut Checker) -> T) -> T {
        let before = std::mem::replace(&mut self.is_reproducible, is_reproducible);
        let checked = check(self);
        self.is_reproducible = before;
        checked
    }
}

impl Def {
    /// Whether it has the attribute, or is a factory that declares such a kernel, to which its locals are constants.
    pub fn is_reproducible(&self) -> bool {
        let has_it = |item: &ast::Item| item.attribute("reproducible").is_some();
        let declares = |stmt: &ast::Stmt| matches!(&stmt.kind, ast::StmtKind::Item(item) if has_it(item));
        has_it(self) || (self.is_factory() && self.function().is_some_and(|it| it.body.stmts.iter().any(declares)))
    }
}

impl Body<'_> {
    /// Checks the definition of a function that the library applies to `ty`, if the program may need it.
    pub(crate) fn define_math(&mut self, function: MathFn, ty: &Type, span: Span) -> Option<()> {
        let (module, ty) = (self.checker.modules.reproducible()?, ty.scalar()?);
        let ty = if ty == Scalar::F64 { ty } else { Scalar::F32 };
        let def = self.checker.values_named(module, function.name()).next()?.clone();
        let generics = vec![GenericArg::Type(ty.into()); def.generics().len()];
        let slots = vec![Slot::Given(None); def.function()?.params.len()];
        let instance = self.instance(InstanceKey { def: def.clone(), generics, slots }, span)?;
        self.inherit(&instance.findings, &def, &[], span);
        Arc::make_mut(&mut self.checker.definitions.0).insert((function, ty), instance.typed_fn.clone());
        Some(())
    }
}
