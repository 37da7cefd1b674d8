//! The generic arguments that a program spells out, and those that it leaves to their defaults.

use std::sync::Arc;

use kern_frontend::names::{NameKind, suggest};
use kern_frontend::{Code, Diagnostic, nearest};
use kern_grammar::{Span, ast};

use super::infer::{Inference, Solution};
use crate::check::items::header::{GenericKind, Signature};
use crate::check::wording::count;
use crate::check::{Body, Checker, Def};
use crate::tree::Expr;
use crate::types::{GenericArg, Type};
use crate::value::Value;

/// A generic argument as it was written, before it meets its parameter.
#[derive(Clone)]
pub enum Explicit {
    Type(Type, Span),
    Const(Expr),
    Named(ast::Name, Expr),
}

impl Checker {
    /// Gives each open constant its default, which may use the generics before it.
    pub fn fill_defaults(&mut self, def: &Def, solution: &mut Solution) {
        solution.resize(def.generics().len(), None);
        for (at, generic) in def.generics().iter().enumerate().filter(|(_, generic)| generic.default.is_some()) {
            if let (None, Some(earlier)) = (&solution[at], solution[..at].iter().cloned().collect::<Option<Vec<_>>>()) {
                let mut body = self.body_of(def, &earlier);
                solution[at] = body.generic_default(generic).map(GenericArg::Const);
                body.publish();
            }
        }
    }
}

impl Body<'_> {
    pub fn generic_default(&mut self, generic: &ast::Generic) -> Option<Value> {
        let (ast::GenericKind::Const(ty), Some(default)) = (&generic.kind, &generic.default) else { return None };
        let ty = self.resolve_type(ty);
        let default = self.expect(default, &ty);
        Some(self.require_constant(&default, "the default of a generic"))
    }

    /// The generics that `name::<..>` spells out.
    pub fn spelt_generics(
        &mut self,
        signature: &Arc<Signature>,
        explicit: &[Explicit],
        span: Span,
    ) -> Result<Solution, Box<Diagnostic>> {
        let def = &signature.def;
        let error = |span, message: String| Diagnostic::new(Code::Arguments, span, message);
        let mut spelt = vec![None; signature.generics.len()];
        for (position, given) in explicit.iter().enumerate() {
            let at = match given {
                Explicit::Named(name, _) => self.generic_named(def, name, &spelt)?,
                _ if position > 0 && matches!(explicit[position - 1], Explicit::Named(..)) => {
                    return Err(error(span, "a positional generic argument cannot follow a named one".into()).into());
                }
                _ if position < spelt.len() => position,
                _ => {
                    let wanted = count(spelt.len(), "generic argument");
                    let message = format!("`{}` takes {wanted}, not {}", def.name(), explicit.len());
                    return Err(error(span, message).label(def.span(), "declared here").into());
                }
            };
            let declared = &def.generics()[at].name;
            let wrong_kind = |span, kind| {
                let message = format!("`{}` of `{}` is a {kind}", declared.text, def.name());
                Box::new(error(span, message).label(declared.span, "declared here"))
            };
            spelt[at] = Some(match (given, &signature.generics[at]) {
                (Explicit::Type(Type::Unknown(_), _), GenericKind::Const(_)) => GenericArg::Const(Value::Unknown),
                (Explicit::Type(_, span), GenericKind::Const(_)) => {
                    return Err(wrong_kind(*span, "constant, not a type"));
                }
                (Explicit::Type(ty, _), _) => GenericArg::Type(ty.clone()),
                (Explicit::Const(value) | Explicit::Named(_, value), GenericKind::Const(ty)) => {
                    let ty = self.substitute(ty, &spelt, span);
                    if value.ty.rank(&ty).is_none() {
                        return Err(self.mismatch(value, &ty).into());
                    }
                    let value = self.coerce(value.clone(), &ty);
                    GenericArg::Const(self.require_constant(&value, "a generic argument"))
                }
                (Explicit::Const(value) | Explicit::Named(_, value), _) => {
                    return Err(wrong_kind(value.span, "type, not a constant"));
                }
            });
        }
        let inference = Inference::new(signature, Vec::new());
        match inference.outside_bound(&spelt).and_then(|_| inference.problem(&spelt, span)) {
            Some(error) => Err(error.into()),
            None => Ok(spelt),
        }
    }

    fn generic_named(&mut self, def: &Def, name: &ast::Name, spelt: &Solution) -> Result<usize, Box<Diagnostic>> {
        let error = |message: String| Diagnostic::new(Code::Arguments, name.span, message);
        let known = def.generics().iter().map(|generic| &*generic.name.text);
        match known.clone().position(|known| known == &*name.text) {
            Some(at) if spelt[at].is_some() => Err(error(format!("`{}` is given twice", name.text)).into()),
            Some(at) => {
                self.note(name.span, Some(def.generics()[at].name.span), NameKind::Constant, None);
                Ok(at)
            }
            None => {
                let error = error(format!("`{}` has no generic `{}`", def.name(), name.text));
                Err(suggest(error.label(def.span(), "declared here"), name, nearest(&name.text, known)).into())
            }
        }
    }
}
