//! The generics and parameters of a function or kernel.

use std::sync::Arc;

use kern_frontend::Code;
use kern_frontend::names::duplicate;
use kern_grammar::{Span, ast};

use super::instance::Slot;
use crate::check::{Body, Def};
use crate::types::{Bound, GenericArg, Type};
use crate::value::{Shared, Value};

/// An item's header as calls are matched against it: its generics stand in it as [`Type::Param`] and its kin.
#[derive(Clone)]
pub struct Signature {
    pub def: Shared<Def>,
    pub generics: Vec<GenericKind>,
    pub params: Vec<ParamPattern>,
    pub result: Type,
}

#[derive(Clone)]
pub enum GenericKind {
    /// With the bound as it was written.
    Type(Bound, String),
    Const(Type),
    Error,
}

#[derive(Clone)]
pub struct ParamPattern {
    pub name: ast::Name,
    pub ty: Type,
    pub is_const: bool,
    pub optional: bool,
    pub has_default: bool,
    /// A `mut` value parameter.
    pub written_back: bool,
    pub is_out: bool,
    /// For `T[..n, ..]`, how many axes follow those that are seen as one.
    pub any_rank: Option<usize>,
}

impl ParamPattern {
    pub fn may_be_left_out(&self) -> bool {
        self.optional || self.has_default || self.is_out
    }
}

impl Signature {
    pub fn bound_of(&self, generic: usize) -> Bound {
        if let GenericKind::Type(bound, _) = self.generics[generic] { bound } else { Bound::ANY }
    }

    /// The generics, each standing for itself.
    pub fn placeholders(&self) -> Vec<GenericArg> {
        let placeholder = |(at, generic): (usize, &GenericKind)| match generic {
            GenericKind::Const(_) => GenericArg::Const(Value::Param(at)),
            _ => GenericArg::Type(Type::Param(at)),
        };
        self.generics.iter().enumerate().map(placeholder).collect()
    }

    /// One slot for each parameter, for when the item is checked where it is defined.
    pub fn unknown_slots(&self) -> Vec<Slot> {
        self.params
            .iter()
            .map(|param| if param.is_const || param.optional { Slot::Unknown } else { Slot::Given(None) })
            .collect()
    }
}

pub fn any_rank(param: &ast::Param) -> Option<usize> {
    if let [ast::Dim::AnyRank(_), kept @ ..] = param.dims()? { Some(kept.len()) } else { None }
}

impl Body<'_> {
    pub fn signature(&mut self, def: &Shared<Def>, span: Span) -> Option<Arc<Signature>> {
        if let Some(derived) = &def.derived {
            return self.gradient_signature(def, derived, span);
        }
        match self.checker.signatures.get(def).cloned() {
            Some(Some(signature)) => return Some(signature),
            Some(None) => {
                self.error(Code::Cycle, span, format!("`{}` is needed for its own signature", def.name()));
                return None;
            }
            None if !self.may_descend(span) => return None,
            None => self.checker.signatures.insert(def.clone(), None),
        };
        let mut body = self.checker.body_of(def, &[]);
        let mut signature =
            Signature { def: def.clone(), generics: Vec::new(), params: Vec::new(), result: Type::unit() };
        for (at, generic) in def.generics().iter().enumerate() {
            if let Some(first) = def.generics()[..at].iter().find(|first| first.name.text == generic.name.text) {
                body.report(duplicate(&generic.name, first.name.span));
            }
            signature.generics.push(body.generic_kind(generic));
            body.tentative |= at > 0;
            body.generic_default(generic);
            body.declare_generic(generic, &signature.placeholders()[at]);
        }
        // What is wrong with the rest is reported from its instances, which know their types.
        let findings = body.take_findings();
        (body.tentative, body.indexes) = (true, false);
        if let Some(function) = def.function() {
            let header = body.declare_params(function.into(), &vec![Slot::Unknown; function.params.len()]);
            for (param, declared) in function.params.iter().zip(&header.params) {
                let ty = body.locals[declared.local.0].ty.clone();
                signature.params.push(ParamPattern {
                    name: param.name.clone(),
                    is_const: param.is_const || def.is_factory() || ty == Type::Str && !declared.written_back,
                    ty,
                    optional: param.optional,
                    has_default: param.default.is_some(),
                    written_back: declared.written_back,
                    is_out: function.launch.is_some() && matches!(param.mode, ast::Mode::Out(_)),
                    any_rank: any_rank(param),
                });
            }
            signature.result = body.result_type(function);
        }
        drop(body);
        self.checker.publish(findings);
        let signature = Arc::new(signature);
        self.checker.signatures.insert(def.clone(), Some(signature.clone()));
        Some(signature)
    }

    pub fn result_type(&mut self, function: &ast::Function) -> Type {
        function.result.as_ref().map_or_else(Type::unit, |result| self.value_type(result))
    }
}
