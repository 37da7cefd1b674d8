//! Inferring generics from the types of arguments.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_ir::{Constant, Scalar};

use crate::check::Body;
use crate::check::items::header::{GenericKind, Signature};
use crate::types::{Bound, FunctionType, GenericArg, Len, Memory, Type};
use crate::value::Value;

/// The value of each generic, where one was found.
pub type Solution = Vec<Option<GenericArg>>;

/// Whether an argument's type may still widen on its way to its parameter.
#[derive(Clone, Copy, PartialEq)]
pub enum Variance {
    Exact,
    MayWiden,
}

/// What becomes of a generic that only literals decide.
#[derive(Clone, Copy, PartialEq)]
pub enum Literals {
    Default,
    LeaveOpen,
}

#[derive(Clone, Default)]
pub struct Inference {
    signature: Option<Arc<Signature>>,
    /// What was spelt out, or stood where nothing converts.
    exact: Solution,
    /// Where the other arguments meet.
    seen: Vec<Option<Type>>,
    /// What the expected type suggests.
    hinted: Solution,
}

impl Inference {
    pub fn new(signature: &Arc<Signature>, mut exact: Solution) -> Inference {
        let count = signature.generics.len();
        exact.resize(count, None);
        Inference { signature: Some(signature.clone()), exact, seen: vec![None; count], hinted: vec![None; count] }
    }

    fn generics(&self) -> &[GenericKind] {
        self.signature.as_ref().map_or(&[], |signature| &signature.generics)
    }

    /// Learns from an argument of type `ty` for a parameter of type `pattern`.
    pub fn learn(&mut self, pattern: &Type, ty: &Type, variance: Variance) {
        match (pattern, ty) {
            (_, Type::Unknown(_) | Type::Never | Type::Param(_)) => {}
            (Type::Param(at), _) if variance == Variance::Exact && !ty.is_untyped() => {
                _ = self.exact[*at].get_or_insert_with(|| GenericArg::Type(ty.clone()))
            }
            (Type::Param(at), _) => {
                let seen = self.seen[*at].get_or_insert_with(|| ty.clone());
                // If the two do not meet, the typed one stays, and the other is then found not to fit.
                *seen = seen
                    .meet(ty)
                    .unwrap_or_else(|| if seen.is_untyped() && !ty.is_untyped() { ty.clone() } else { seen.clone() });
            }
            (Type::Array(pattern, wanted), Type::Array(item, len)) => {
                self.learn(pattern, item, Variance::Exact);
                self.learn_len(*wanted, *len);
            }
            (Type::Tile(pattern, wanted), Type::Tile(item, shape)) => {
                self.learn(pattern, item, variance);
                wanted.iter().zip(shape).for_each(|(wanted, len)| self.learn_len(*wanted, *len));
            }
            (Type::Tuple(patterns), Type::Tuple(items)) => {
                patterns.iter().zip(items.iter()).for_each(|(p, t)| self.learn(p, t, Variance::Exact))
            }
            (Type::Memory(pattern), Type::Memory(memory)) => {
                self.learn(&pattern.element, &memory.element, Variance::Exact);
                pattern.dims.iter().zip(&memory.dims).for_each(|(wanted, len)| self.learn_len(*wanted, *len));
            }
            (Type::Function(pattern), Type::Function(function)) => {
                pattern.params.iter().zip(&function.params).for_each(|(p, t)| self.learn(p, t, Variance::Exact));
                self.learn(&pattern.result, &function.result, Variance::Exact);
            }
            (Type::Struct(pattern), Type::Struct(record)) if pattern.name.span == record.name.span => {
                for pair in pattern.arguments.iter().zip(&record.arguments) {
                    match pair {
                        (GenericArg::Type(pattern), GenericArg::Type(ty)) => self.learn(pattern, ty, Variance::Exact),
                        (GenericArg::Const(Value::Param(at)), given) if !given.is_unknown() => {
                            _ = self.exact[*at].get_or_insert_with(|| given.clone())
                        }
                        _ => {}
                    }
                }
            }
            (Type::Warp(wanted), Type::Warp(width)) => self.learn_len(*wanted, *width),
            _ => {}
        }
    }

    fn learn_len(&mut self, pattern: Len, len: Len) {
        if let (Len::Param(at), Len::Known(len)) = (pattern, len)
            && let GenericKind::Const(Type::Scalar(ty)) = self.generics()[at]
        {
            self.exact[at].get_or_insert(GenericArg::Const(Constant::from_int(ty, len.into()).into()));
        }
    }

    /// Learns from the type that the context wants of a result of type `pattern`.
    pub fn expect(&mut self, pattern: &Type, hint: &Type) {
        if let Some(signature) = self.signature.as_ref().filter(|_| !hint.suppresses_errors() && !self.exact.is_empty())
        {
            let mut from_hint = Inference::new(signature, Vec::new());
            from_hint.learn(pattern, hint, Variance::Exact);
            // Beside a value array or a tile, a scalar is wanted in the type of its items.
            if let (Type::Param(at), Type::Array(..) | Type::Tile(..)) = (pattern, hint) {
                from_hint.seen[*at] = Some(hint.leaf().clone());
            }
            // In a generic body the wanted tile may have a size that each instance will know.
            if let (Type::Tile(_, wanted), Type::Tile(_, shape)) = (pattern, hint) {
                for (wanted, len) in wanted.iter().zip(shape) {
                    if let (Len::Param(at), Len::Unknown) = (wanted, len) {
                        from_hint.exact[*at] = Some(GenericArg::Const(Value::Unknown));
                    }
                }
            }
            let admitted = |(at, generic): (usize, &GenericKind)| {
                let mut options =
                    from_hint.exact[at].clone().into_iter().chain(from_hint.seen[at].clone().map(GenericArg::Type));
                options.find(|option| admits(generic, option))
            };
            self.hinted = signature.generics.iter().enumerate().map(admitted).collect();
        }
    }

    /// Typed arguments decide first, then the expected type, and then the literals.
    pub fn solve(&self, literals: Literals) -> Solution {
        let solve =
            |(at, generic): (usize, &GenericKind)| match (&self.exact[at], &self.seen[at], &self.hinted[at], generic) {
                (Some(exact), ..) => Some(exact.clone()),
                (_, Some(seen), _, _) if !seen.is_untyped() => Some(GenericArg::Type(seen.clone())),
                (_, Some(seen), Some(GenericArg::Type(hint)), _) if seen.fits(hint) && !hint.parts().unknown => {
                    Some(GenericArg::Type(hint.clone()))
                }
                (_, Some(seen), _, GenericKind::Type(bound, _)) if literals == Literals::Default => {
                    Some(GenericArg::Type(bound.default_for(seen)))
                }
                (_, Some(_), ..) => None,
                (_, None, hinted, _) => hinted.clone(),
            };
        self.generics().iter().enumerate().map(solve).collect()
    }

    /// The first generic whose value is outside its bound.
    pub fn outside_bound(&self, solution: &Solution) -> Option<usize> {
        self.generics()
            .iter()
            .zip(solution)
            .position(|(generic, found)| found.as_ref().is_some_and(|found| !admits(generic, found)))
    }

    /// What is wrong with a solution, if anything.
    pub fn problem(&self, solution: &Solution, span: Span) -> Option<Diagnostic> {
        let def = &self.signature.as_ref()?.def;
        if let Some(at) = self.outside_bound(solution) {
            let (name, found) = (&def.generics()[at].name, solution[at].as_ref()?);
            let GenericKind::Type(admitted, bound) = &self.generics()[at] else { return None };
            let wanted = if bound.is_empty() { "a value type".to_owned() } else { format!("in `{bound}`") };
            let message = format!("`{}` needs a `{}` that is {wanted}, and `{found}` is not", def.name(), name.text);
            let error = Diagnostic::new(Code::Bound, span, message).label(name.span, "the bound is here");
            return Some(match found {
                GenericArg::Type(ty) if ty.is_int() && *admitted == Bound::of(Scalar::is_float) => {
                    error.help("convert the argument with `as f32`")
                }
                _ => error,
            });
        }
        let name = &def.generics()[solution.iter().position(Option::is_none)?].name;
        let error =
            Diagnostic::new(Code::CannotInfer, span, format!("cannot infer `{}` of `{}`", name.text, def.name()));
        Some(error.label(name.span, "declared here").help(format!("spell it out: `{}::<..>`", def.name())))
    }
}

fn admits(generic: &GenericKind, argument: &GenericArg) -> bool {
    match (generic, argument) {
        (_, GenericArg::Type(Type::Param(_))) => true,
        (GenericKind::Type(bound, _), GenericArg::Type(ty)) => bound.admits(ty),
        _ => true,
    }
}

impl Body<'_> {
    /// A pattern with the generics' values in it; one that has none becomes unknown.
    pub fn substitute(&mut self, pattern: &Type, solution: &Solution, span: Span) -> Type {
        let constant = |at: usize| {
            if let Some(Some(GenericArg::Const(value))) = solution.get(at) { value.clone() } else { Value::Unknown }
        };
        let len = |len: &Len| if let Len::Param(at) = len { constant(*at).as_len() } else { *len };
        let mut all = |types: &[Type]| types.iter().map(|ty| self.substitute(ty, solution, span)).collect::<Vec<_>>();
        match pattern {
            _ if solution.is_empty() => pattern.clone(),
            Type::Param(at) => {
                if let Some(Some(GenericArg::Type(ty))) = solution.get(*at) {
                    ty.clone()
                } else {
                    Type::OPEN
                }
            }
            Type::Array(item, count) => Type::array(self.substitute(item, solution, span), len(count)),
            Type::Tile(item, shape) => Type::tile(self.substitute(item, solution, span), shape.each_ref().map(len)),
            Type::Tuple(items) => Type::Tuple(all(items).into()),
            Type::Memory(memory) => {
                let element = self.substitute(&memory.element, solution, span);
                Type::Memory(Arc::new(Memory { element, dims: memory.dims.iter().map(len).collect(), ..**memory }))
            }
            Type::Function(function) => {
                let params = all(&function.params);
                Type::Function(Arc::new(FunctionType {
                    params,
                    result: self.substitute(&function.result, solution, span),
                }))
            }
            Type::Struct(record) => {
                let Some(def) = record.def.as_ref().filter(|_| !record.arguments.is_empty()) else {
                    return pattern.clone();
                };
                let arguments = record.arguments.iter().map(|argument| match argument {
                    GenericArg::Type(ty) => GenericArg::Type(self.substitute(ty, solution, span)),
                    GenericArg::Const(Value::Param(at)) => GenericArg::Const(constant(*at)),
                    constant => constant.clone(),
                });
                let arguments = arguments.collect();
                self.apply_type(def, arguments, span)
            }
            Type::Warp(width) => Type::Warp(len(width)),
            _ => pattern.clone(),
        }
    }
}
