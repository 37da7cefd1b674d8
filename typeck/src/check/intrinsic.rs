//! `intrinsic::name(..)`: what only the standard modules may call.

use kern_frontend::{Code, Diagnostic, nearest};
use kern_grammar::Span;
use kern_ir::{BinaryOp, MathFn, Scalar, ShuffleMode, UnaryOp};

use super::call::{Arg, Call, State};
use super::instance::Duty;
use super::names::last_name;
use super::type_expr::Explicit;
use super::{Body, Finding};
use crate::tree::{Builtin, Expr, ExprKind, LocalId, Operation};
use crate::types::{Type, commas};
use crate::value::Value;

fn operation(name: &str) -> Option<Operation> {
    let unary = |op| Some(Operation::Unary(op));
    match name {
        "abs" => unary(UnaryOp::Abs),
        "sqrt" => unary(UnaryOp::Sqrt),
        "floor" => unary(UnaryOp::Floor),
        "ceil" => unary(UnaryOp::Ceil),
        "trunc" => unary(UnaryOp::Trunc),
        "round_even" => unary(UnaryOp::RoundEven),
        "count_ones" => unary(UnaryOp::CountOnes),
        "leading_zeros" => unary(UnaryOp::LeadingZeros),
        "trailing_zeros" => unary(UnaryOp::TrailingZeros),
        "reverse_bits" => unary(UnaryOp::ReverseBits),
        "min" => Some(Operation::Binary(BinaryOp::Min)),
        "max" => Some(Operation::Binary(BinaryOp::Max)),
        "mul_hi" => Some(Operation::Binary(BinaryOp::MulHi)),
        "div_ceil" => Some(Operation::DivCeil),
        "fma" => Some(Operation::Fused { product_first: true, subtract: false }),
        _ => MathFn::ALL.iter().find(|function| function.name() == name).map(|function| Operation::Math(*function)),
    }
}

fn shuffle_mode(name: &str) -> Option<ShuffleMode> {
    let modes = [
        ("shuffle", ShuffleMode::Index),
        ("shuffle_xor", ShuffleMode::Xor),
        ("shuffle_up", ShuffleMode::Up),
        ("shuffle_down", ShuffleMode::Down),
    ];
    modes.into_iter().find(|(known, _)| *known == name).map(|(_, mode)| mode)
}

impl Body<'_> {
    pub(super) fn intrinsic(&mut self, call: Call) -> Expr {
        let Call { path, explicit, args, span, .. } = call;
        let name = &*last_name(path).text;
        let types =
            explicit.iter().map(|generic| if let Explicit::Type(ty, _) = generic { ty } else { &Type::Unknown });
        let checked = match name {
            "check" if !args.is_empty() => Some(self.assertion(args, true, span)),
            "require" | "require_one_of" | "require_not_negative" | "require_uniform" | "warn_if_vector" => {
                self.requirement(name, args, span)
            }
            _ if args.is_empty() && !explicit.is_empty() => type_question(name, &types.collect::<Vec<_>>(), span),
            _ => {
                let values = args.into_iter().map(|arg| self.typed_argument(arg)).collect();
                self.plain_intrinsic(name, &types.collect::<Vec<_>>(), values, span)
            }
        };
        checked.unwrap_or_else(|| {
            self.error(Code::Arguments, span, format!("no intrinsic `{name}` takes these arguments"))
        })
    }

    /// The constant width of a warp. It is 1 while it is unknown.
    fn width(&mut self, width: &Expr) -> u32 {
        let width = self.require_constant(width, "a warp's width").as_int();
        width.and_then(|width| u32::try_from(width).ok()).unwrap_or(1)
    }

    fn plain_intrinsic(&mut self, name: &str, types: &[&Type], mut values: Vec<Expr>, span: Span) -> Option<Expr> {
        let first = values.first().map_or(Type::unit(), |value| value.ty.clone());
        if let Some(operation) = operation(name) {
            return Some(Expr::new(ExprKind::Apply(operation, values), first, span));
        }
        let needs_block =
            shuffle_mode(name).is_some() || matches!(name, "block" | "warp" | "ballot" | "sync" | "sync_scratch");
        if needs_block && let Err(error) = self.needs_block(name, span) {
            return Some(error);
        }
        let memory = first.memory();
        let (builtin, ty) = match (name, values.as_slice()) {
            ("bitcast", [_]) => {
                let to = types.first()?.scalar()?;
                return Some(Expr::new(ExprKind::Apply(Operation::Bitcast(to), values), to.into(), span));
            }
            ("block", []) => return Some(Expr::known(Value::unit(), Type::Block, span)),
            ("warp", [width]) => {
                return Some(Expr::known(
                    Value::unit(),
                    Type::Warp(self.require_constant(width, "a warp's width").as_len()),
                    span,
                ));
            }
            ("is_shared", [_]) => return Some(Expr::bool(memory?.shared, span)),
            ("static_len", [_]) => {
                let len = memory?.dims[0].known().or(memory?.shared.filter(|_| !self.tentative).map(|_| -1));
                return Some(Expr::known(len.map_or(Value::Unknown, Value::from), Type::I64, span));
            }
            ("unchecked", [_]) => (Builtin::Unchecked, first.clone()),
            ("fence", []) => (Builtin::Fence, Type::unit()),
            ("sync" | "sync_scratch", [_]) => (Builtin::Sync { scratch_only: name == "sync_scratch" }, Type::unit()),
            ("assume_uniform", [_, value]) => (Builtin::AssumeUniform, value.ty.clone()),
            ("ballot", [_, _]) => (Builtin::Ballot(self.width(&values.pop()?)), Scalar::U32.into()),
            (_, [_, _, _]) => (Builtin::Shuffle(shuffle_mode(name)?, self.width(&values.pop()?)), first.clone()),
            _ => return None,
        };
        Some(Expr::builtin(builtin, values, ty, span))
    }

    /// Reports an error that the library has put in words, at the argument of `param`.
    fn refuse(&mut self, diagnostic: Diagnostic, param: Option<&Arg>) {
        self.report(Finding { param: param.and_then(Arg::param), required: true, ..diagnostic.into() });
    }

    fn constant_argument(&mut self, arg: Arg) -> Value {
        let value = self.typed_argument(arg);
        self.require_constant(&value, "this")
    }

    fn requirement(&mut self, name: &str, mut args: Vec<Arg>, span: Span) -> Option<Expr> {
        match (name, args.len()) {
            ("require", 3 | 4) => {
                let at = args.split_off(3).pop();
                let values: Vec<_> = args.into_iter().map(|arg| self.constant_argument(arg)).collect();
                if let (Some(false), Some(message), false) = (values[0].as_bool(), values[2].as_str(), self.undecided) {
                    self.refuse(Diagnostic::new(Code::from_id(values[1].as_str()?)?, span, message), at.as_ref());
                }
            }
            ("require_one_of", 2..) => {
                let names: Vec<_> = args.split_off(1).into_iter().map(|arg| self.constant_argument(arg)).collect();
                let State::Checked(selector) = &args[0].state else { return Some(Expr::unit(span)) };
                if let Some(Value::Str(given)) = selector.value().filter(|given| !names.contains(given)) {
                    let what = self.text(args[0].syntax.span);
                    let mut error =
                        Diagnostic::new(Code::Selector, span, format!("{given:?} is not a choice for `{what}`"))
                            .help(format!("the choices are {}", commas(&names)));
                    if let Some(near) = nearest(given, names.iter().filter_map(Value::as_str)) {
                        error = error.fix(format!("did you mean {near:?}?"), span, format!("{near:?}"));
                    }
                    self.refuse(error, args.first());
                }
            }
            ("require_not_negative", 1) => self.duties.push((args[0].param()?, Duty::NotNegative)),
            ("warn_if_vector", 1) => self.duties.push((args[0].param()?, Duty::NotVector)),
            ("require_uniform", 1 | 2) => {
                let control = args.split_off(1).pop().filter(|control| !matches!(control.state, State::Absent));
                let named = control.as_ref().map(|control| {
                    (LocalId(control.param().unwrap_or(usize::MAX)), self.text(control.syntax.span).into())
                });
                let values = args.into_iter().chain(control).map(|arg| self.typed_argument(arg)).collect();
                return Some(Expr::builtin(Builtin::RequireUniform(named), values, Type::unit(), span));
            }
            _ => return None,
        }
        Some(Expr::unit(span))
    }
}

/// The intrinsics that ask about types.
fn type_question(name: &str, types: &[&Type], span: Span) -> Option<Expr> {
    let known = |answer: bool| Expr::bool(types.iter().all(|ty| !ty.leaf().is_silent()).then_some(answer), span);
    Some(match (name, types) {
        ("zero", [ty]) => Expr::known(Value::zero(ty), Type::clone(ty), span),
        ("is_float", [ty]) => known(ty.is_float()),
        ("is_int", [ty]) => known(ty.is_int()),
        ("is_signed", [ty]) => known(ty.scalar().is_some_and(Scalar::is_signed)),
        ("is_scalar", [ty]) => known(ty.scalar().is_some()),
        ("same_type", [a, b]) => known(a.fits(b)),
        ("scalars", [ty]) if ty.parts().unknown => Expr::known(Value::Unknown, Type::I64, span),
        ("scalars", [ty]) => Expr::int(Value::zero(ty).scalars().len() as i64, span),
        _ => return None,
    })
}
