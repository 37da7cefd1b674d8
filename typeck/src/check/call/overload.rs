//! Choosing among the functions or kernels of one name.

use std::sync::Arc;

use kern_frontend::names::suggest;
use kern_frontend::{Code, Diagnostic, Modules, nearest};
use kern_grammar::{Span, ast};

use super::infer::{Inference, Literals, Solution, Variance};
use crate::check::expr::place::with_dims;
use crate::check::items::header::{ParamPattern, Signature};
use crate::check::wording::{count, describe, quoted};
use crate::check::{Body, Def};
use crate::types::{Bound, GenericArg, Len, Rank, Type};
use crate::value::Value;

/// One argument, as far as the choice depends on it.
#[derive(Clone)]
pub struct Argument {
    pub name: Option<ast::Name>,
    pub span: Span,
    pub kind: ArgumentKind,
}

#[derive(Clone)]
pub enum ArgumentKind {
    Value(Type),
    /// A closure or a function's name, with what is known of its type.
    Function(Option<Type>),
    /// A `?` parameter that was left out.
    Absent,
}

/// A candidate that accepts a call.
pub struct Candidate {
    pub signature: Arc<Signature>,
    /// The parameter that each argument goes to.
    pub positions: Vec<usize>,
    pub inference: Inference,
    pub solution: Solution,
    ranks: Vec<Rank>,
    /// Which arguments have a type of their own.
    typed: Vec<bool>,
}

/// Why a candidate does not accept a call. The numbers count arguments, but that of `Missing` counts parameters.
pub enum Mismatch {
    TooMany,
    UnknownName(usize),
    Twice(usize),
    Missing(usize),
    Absent(usize),
    /// The generics that were spelt out do not suit it.
    Spelt(Box<Diagnostic>),
    Bound {
        argument: Option<usize>,
        inference: Inference,
        solution: Solution,
        same_shape: bool,
    },
    Type {
        argument: usize,
        wanted: Type,
        same_shape: bool,
    },
}

impl Mismatch {
    /// How near it came: the right count and names, and then also the right shapes.
    pub fn nearness(&self) -> u8 {
        match self {
            Mismatch::Bound { same_shape, .. } | Mismatch::Type { same_shape, .. } => 1 + u8::from(*same_shape),
            Mismatch::Absent(_) => 2,
            _ => 0,
        }
    }
}

/// The type of a view once all its axes but the last `kept` are seen as one.
pub fn flattened(ty: &Type, kept: usize) -> Type {
    let Some((memory, joined)) = ty.memory().and_then(|it| Some((it, it.dims.len().checked_sub(kept)?))) else {
        return ty.clone();
    };
    let len = memory.dims[..joined].iter().try_fold(1i64, |product, dim| product.checked_mul(dim.known()?));
    with_dims(memory, [&[len.map_or(Len::Dynamic, Len::Known)], &memory.dims[joined..]].concat())
}

fn positions(signature: &Signature, summaries: &[Argument]) -> Result<Vec<usize>, Mismatch> {
    let params = &signature.params;
    let mut positions = Vec::with_capacity(summaries.len());
    let mut inputs = (0..params.len()).filter(|at| !params[*at].is_out);
    for (at, summary) in summaries.iter().enumerate() {
        let position = match &summary.name {
            Some(name) => {
                params.iter().position(|param| param.name.text == name.text).ok_or(Mismatch::UnknownName(at))?
            }
            None => inputs.next().ok_or(Mismatch::TooMany)?,
        };
        if summary.name.is_some() && positions.contains(&position) {
            return Err(Mismatch::Twice(at));
        }
        positions.push(position);
    }
    let missing = (0..params.len())
        .find(|at| !params[*at].may_be_left_out() && positions.get(*at) != Some(at) && !positions.contains(at));
    missing.map_or(Ok(positions), |at| Err(Mismatch::Missing(at)))
}

/// Whether an argument is the kind of thing that its parameter takes: a number, an array, a group, and so on.
fn same_shape(signature: &Signature, pattern: &Type, ty: &Type) -> bool {
    let is_scalar = |ty: &Type| matches!(ty, Type::Scalar(_) | Type::Float8(_) | Type::Int | Type::Float);
    match (pattern, ty) {
        (Type::Unknown(_), _) | (_, Type::Unknown(_) | Type::Never) => true,
        (Type::Param(at), _) => {
            signature.bound_of(*at).admits(ty) || is_scalar(ty) && signature.bound_of(*at) != Bound::GROUP
        }
        (Type::Array(pattern, _), Type::Array(item, _)) => same_shape(signature, pattern, item),
        (Type::Memory(pattern), Type::Memory(memory)) => pattern.dims.len() == memory.dims.len(),
        _ => std::mem::discriminant(pattern) == std::mem::discriminant(ty) || is_scalar(pattern) && is_scalar(ty),
    }
}

/// Matches one signature's patterns against another's, whose generics stand for all that they admit.
struct Subsumption<'s> {
    wide: &'s Signature,
    narrow: &'s Signature,
    bound: Solution,
}

impl Subsumption<'_> {
    fn bind(&mut self, generic: usize, to: GenericArg) -> bool {
        *self.bound[generic].get_or_insert_with(|| to.clone()) == to
    }

    fn len(&mut self, wide: Len, narrow: Len) -> bool {
        match (wide, narrow) {
            (Len::Param(at), Len::Param(own)) => self.bind(at, GenericArg::Const(Value::Param(own))),
            (Len::Param(at), Len::Known(len)) => self.bind(at, GenericArg::Const(len.into())),
            _ => wide == narrow || wide.is_open(),
        }
    }

    fn all(&mut self, wide: &[Type], narrow: &[Type]) -> bool {
        wide.len() == narrow.len() && wide.iter().zip(narrow).all(|(wide, narrow)| self.ty(wide, narrow))
    }

    fn ty(&mut self, wide: &Type, narrow: &Type) -> bool {
        match (wide, narrow) {
            (Type::Param(at), _) => {
                let bound = self.wide.bound_of(*at);
                let admitted = if let Type::Param(own) = narrow {
                    bound.includes(self.narrow.bound_of(*own))
                } else {
                    bound.admits(narrow)
                };
                admitted && self.bind(*at, GenericArg::Type(narrow.clone()))
            }
            (Type::Array(a, m), Type::Array(b, n)) => self.len(*m, *n) && self.ty(a, b),
            (Type::Tile(a, m), Type::Tile(b, n)) => self.len(m[0], n[0]) && self.len(m[1], n[1]) && self.ty(a, b),
            (Type::Tuple(a), Type::Tuple(b)) => self.all(a, b),
            (Type::Memory(a), Type::Memory(b)) => {
                a.writable <= b.writable
                    && a.dims.iter().zip(&b.dims).all(|(m, n)| self.len(*m, *n))
                    && self.ty(&a.element, &b.element)
            }
            (Type::Function(a), Type::Function(b)) => self.all(&a.params, &b.params) && self.ty(&a.result, &b.result),
            (Type::Struct(a), Type::Struct(b)) if a.name.span == b.name.span => {
                a.arguments.iter().zip(&b.arguments).all(|pair| match pair {
                    (GenericArg::Type(a), GenericArg::Type(b)) => self.ty(a, b),
                    (GenericArg::Const(Value::Param(at)), given) => self.bind(*at, given.clone()),
                    (a, b) => a == b,
                })
            }
            (Type::Warp(a), Type::Warp(b)) => self.len(*a, *b),
            _ => wide == narrow,
        }
    }
}

/// Whether `wide` accepts every call of this form that `narrow` does. A closure takes the type that it is given, so
/// its parameter tells the two apart no more than one that is left out.
fn accepts_all(wide: &Candidate, narrow: &Candidate) -> bool {
    let (wide_params, narrow_params) = (&wide.signature.params, &narrow.signature.params);
    let bound = vec![None; wide.signature.generics.len()];
    let mut subsumption = Subsumption { wide: &wide.signature, narrow: &narrow.signature, bound };
    let pairs = wide.positions.iter().zip(&narrow.positions).map(|(a, b)| (&wide_params[*a], &narrow_params[*b]));
    let mut typed = pairs.zip(&wide.typed).filter(|(_, typed)| **typed);
    let required = |params: &[ParamPattern]| params.iter().filter(|param| !param.may_be_left_out()).count();
    wide_params.len() >= narrow_params.len()
        && required(wide_params) <= required(narrow_params)
        && typed.all(|((wide, narrow), _)| {
            wide.any_rank.is_some() >= narrow.any_rank.is_some() && subsumption.ty(&wide.ty, &narrow.ty)
        })
}

/// The best candidates, by their places in `fits`. If there are several, the call is ambiguous.
pub fn best(fits: &[Candidate]) -> Vec<usize> {
    let beats = |a: &Candidate, b: &Candidate| a.ranks != b.ranks && a.ranks.iter().zip(&b.ranks).all(|(a, b)| a <= b);
    let mut rest: Vec<usize> =
        (0..fits.len()).filter(|&at| !fits.iter().any(|other| beats(other, &fits[at]))).collect();
    if rest.len() > 1 {
        let is_narrowest = |a: &usize| rest.iter().all(|b| a == b || accepts_all(&fits[*b], &fits[*a]));
        let narrowest: Vec<_> = rest.iter().copied().filter(is_narrowest).collect();
        rest = if narrowest.is_empty() { rest } else { narrowest };
    }
    // In a body, a function hides an earlier one that it ties with, as a `let` would.
    let is_nested = |def: &Def| def.is_nested() && def.is_function();
    if rest.iter().all(|at| is_nested(&fits[*at].signature.def)) {
        rest.truncate(1);
    }
    let is_own = |at: &usize| fits[*at].signature.def.module != Modules::PRELUDE;
    if rest.iter().any(is_own) {
        rest.retain(is_own);
    }
    rest
}

impl Body<'_> {
    /// Matches a call against one candidate.
    pub fn fit(
        &mut self,
        signature: &Arc<Signature>,
        spelt: Solution,
        summaries: &[Argument],
        hint: &Type,
        literals: Literals,
    ) -> Result<Candidate, Mismatch> {
        let positions = positions(signature, summaries)?;
        let mut inference = Inference::new(signature, spelt);
        let mut given = Vec::with_capacity(summaries.len());
        for (at, (summary, &position)) in summaries.iter().zip(&positions).enumerate() {
            let param = &signature.params[position];
            let ty = match &summary.kind {
                ArgumentKind::Value(ty) if let Some(kept) = param.any_rank => flattened(ty, kept),
                ArgumentKind::Value(ty) | ArgumentKind::Function(Some(ty)) => ty.clone(),
                ArgumentKind::Function(None)
                    if matches!(param.ty, Type::Function(_) | Type::Kernel | Type::Unknown(_)) =>
                {
                    Type::OPEN
                }
                ArgumentKind::Function(None) => {
                    return Err(Mismatch::Type { argument: at, wanted: param.ty.clone(), same_shape: false });
                }
                ArgumentKind::Absent if param.optional => Type::OPEN,
                ArgumentKind::Absent => return Err(Mismatch::Absent(at)),
            };
            inference.learn(&param.ty, &ty, if param.written_back { Variance::Exact } else { Variance::MayWiden });
            given.push((param, ty));
        }
        inference.expect(&signature.result, hint);
        let solution = inference.solve(literals);
        let all_same_shape = || given.iter().all(|(param, ty)| same_shape(signature, &param.ty, ty));
        if let Some(generic) = inference.outside_bound(&solution) {
            let mentions = |ty: &Type| *ty.memory().map_or(ty, |memory| &memory.element).leaf() == Type::Param(generic);
            let argument = given.iter().position(|(param, _)| mentions(&param.ty));
            return Err(Mismatch::Bound { argument, same_shape: all_same_shape(), inference, solution });
        }
        let mut ranks = Vec::with_capacity(summaries.len());
        for (at, (param, ty)) in given.iter().enumerate() {
            let wanted = self.substitute(&param.ty, &solution, summaries[at].span);
            let rank = if param.written_back { ty.rank_without_widening(&wanted) } else { ty.rank(&wanted) };
            match rank.filter(|_| same_shape(signature, &param.ty, ty)) {
                Some(rank) => ranks.push(rank),
                None => return Err(Mismatch::Type { argument: at, wanted, same_shape: all_same_shape() }),
            }
        }
        let typed = summaries.iter().map(|summary| matches!(summary.kind, ArgumentKind::Value(_))).collect();
        Ok(Candidate { signature: signature.clone(), positions, inference, solution, ranks, typed })
    }

    /// A candidate's header as it was written, on one line.
    pub fn header_text(&self, signature: &Signature) -> String {
        let def = &signature.def;
        if let Some(derived) = &def.derived {
            let names = crate::types::commas(signature.params.iter().map(|param| &param.name.text));
            return format!("{}({names}) = grad({})", def.name(), derived.forward.name().0);
        }
        let span = def.function().map_or(def.span(), |function| Span { end: function.body.span.start, ..def.span() });
        self.spelt(span)
    }

    pub fn explain(&self, mismatch: Mismatch, signature: &Signature, summaries: &[Argument], span: Span) -> Diagnostic {
        let (def, params) = (&signature.def, &signature.params);
        let callee = def.name();
        let named = |at: usize| summaries[at].name.clone().unwrap_or(ast::Name { text: "_".into(), span });
        let arguments = |span, message: String| Diagnostic::new(Code::Arguments, span, message);
        let is_group =
            |ty: &Type| ty.is_group() || matches!(ty, Type::Param(at) if signature.bound_of(*at) == Bound::GROUP);
        let wants_group =
            self.checker.is_standard(def.module) && params.first().is_some_and(|first| is_group(&first.ty));
        let lacks_group = wants_group
            && !matches!(summaries.first(), Some(Argument { kind: ArgumentKind::Value(ty), .. }) if ty.is_group());
        let error = match mismatch {
            Mismatch::TooMany if let Some(output) = params.iter().find(|param| param.is_out) => {
                let (inputs, name) = (params.iter().filter(|param| !param.is_out).count(), &output.name.text);
                arguments(span, format!("`{callee}` takes at most {} by position", count(inputs, "argument")))
                    .help(format!("an `out` array is returned, or is passed by its name: `{name} = ..`"))
            }
            Mismatch::TooMany => {
                let most = if params.iter().any(|param| param.may_be_left_out()) { "at most " } else { "" };
                arguments(
                    span,
                    format!("`{callee}` takes {most}{}, not {}", count(params.len(), "argument"), summaries.len()),
                )
            }
            Mismatch::UnknownName(at) => {
                let (name, known) = (named(at), params.iter().map(|param| &*param.name.text));
                let error = arguments(name.span, format!("`{callee}` has no parameter `{}`", name.text));
                match nearest(&name.text, known.clone()) {
                    None if !params.is_empty() => error.help(format!("it has {}", quoted(known))),
                    near => suggest(error, &name, near),
                }
            }
            Mismatch::Twice(at) => arguments(named(at).span, format!("`{}` is given twice", named(at).text)),
            Mismatch::Missing(_) if lacks_group => arguments(span, format!("`{callee}` takes a group first"))
                .help(format!("call it on one, as in `coop::this_block().{callee}(..)`")),
            Mismatch::Missing(at) => {
                arguments(span, format!("`{callee}` needs an argument for `{}`", params[at].name.text))
            }
            Mismatch::Absent(at) => {
                return crate::check::names::absent(summaries[at].span, self.text(summaries[at].span));
            }
            Mismatch::Spelt(error) => return *error,
            Mismatch::Bound { argument, inference, solution, .. } => {
                let span = argument.map_or(span, |at| summaries[at].span);
                return inference
                    .problem(&solution, span)
                    .unwrap_or_else(|| arguments(span, format!("`{callee}` does not fit")));
            }
            Mismatch::Type { argument, wanted, .. } => {
                let found = if let ArgumentKind::Value(ty) = &summaries[argument].kind {
                    describe(ty)
                } else {
                    "a function".to_owned()
                };
                let position = positions(signature, summaries).map_or(0, |positions| positions[argument]);
                let mut declared = def.function().into_iter().flat_map(|function| &function.params);
                let declared = declared.find(|own| own.name.text == params[position].name.text);
                let declared = declared.map_or_else(|| wanted.to_string(), |own| self.spelt(own.ty.span));
                let wanted = if wanted.parts().unknown { declared } else { wanted.to_string() };
                let message =
                    format!("`{callee}` takes `{wanted}` for `{}`, but is given {found}", params[position].name.text);
                Diagnostic::new(Code::Mismatch, summaries[argument].span, message)
            }
        };
        if self.checker.is_standard(def.module) {
            error.help(format!("the signature is `{}`", self.header_text(signature)))
        } else {
            error.label(def.span(), "declared here")
        }
    }

    /// The error for a call that no candidate accepts.
    pub fn no_overload(
        &self,
        mut mismatches: Vec<(Arc<Signature>, Mismatch)>,
        summaries: &[Argument],
        span: Span,
    ) -> Diagnostic {
        const LISTED: usize = 12;
        let nearest = mismatches.iter().map(|(_, mismatch)| mismatch.nearness()).max();
        let mut near = mismatches.iter().enumerate().filter(|(_, (_, mismatch))| Some(mismatch.nearness()) == nearest);
        let only = near.next().filter(|_| near.next().is_none()).map(|(at, _)| at);
        let name = mismatches.first().map_or("", |(signature, _)| signature.def.name()).to_owned();
        if let Some((signature, mismatch)) = only.map(|at| mismatches.swap_remove(at)) {
            return self.explain(mismatch, &signature, summaries, span);
        }
        mismatches.sort_by_key(|(_, mismatch)| std::cmp::Reverse(mismatch.nearness()));
        let near = mismatches.iter().filter(|(_, mismatch)| Some(mismatch.nearness()) == nearest).count();
        let mut reasons: Vec<_> = mismatches
            .into_iter()
            .take(LISTED)
            .map(|(signature, mismatch)| {
                (self.header_text(&signature), self.explain(mismatch, &signature, summaries, span))
            })
            .collect();
        // Where the nearest all fail for one reason, such as a misspelt name, that reason is the whole story.
        let same = |(_, reason): &(String, Diagnostic)| reason.message == reasons[0].1.message;
        if near > 0 && reasons.iter().take(near).all(same) {
            return reasons.swap_remove(0).1;
        }
        let mut error =
            Diagnostic::new(Code::NoOverload, span, format!("no overload of `{name}` fits these arguments"));
        error.help.extend(reasons.into_iter().map(|(header, reason)| format!("`{header}`: {}", reason.message)));
        error
    }

    pub fn ambiguous(&self, candidates: &[&Signature], span: Span) -> Diagnostic {
        let name = candidates.first().map_or("", |signature| signature.def.name());
        let mut error = Diagnostic::new(Code::Ambiguous, span, format!("`{name}` is ambiguous here"));
        for signature in candidates {
            error = error.help(format!("`{}` fits", self.header_text(signature)));
            if !self.checker.is_standard(signature.def.module) {
                error = error.label(signature.def.span(), "a candidate");
            }
        }
        error.help("convert an argument with `as`, or give a literal a suffix, to choose one")
    }
}
