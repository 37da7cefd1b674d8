//! `intrinsic::name(..)`: what only the standard modules may call.

use kern_frontend::{Code, Diagnostic, nearest};
use kern_grammar::Span;
use kern_ir::{BinaryOp, MathFn, Scalar, ShuffleMode, UnaryOp};

use super::{Arg, Call, State};
use crate::check::call::generics::Explicit;
use crate::check::items::instance::Obligation;
use crate::check::{Body, Finding};
use crate::tree::{Builtin, Expr, ExprKind, LocalId, Operation, TileBuiltin};
use crate::types::{Type, commas};
use crate::value::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Intrinsic {
    Apply(Operation),
    Bitcast,
    /// The library's check of bounds.
    Check,
    Require(Requirement),
    Ask(Question),
    IsShared,
    StaticLen,
    Unchecked,
    Fence,
    AssumeUniform,
    /// `named(name, group, operands, expansion)`: the value of `expansion`, as a named operation of the IR.
    Named,
    Block,
    Warp,
    Sync {
        scratch_only: bool,
    },
    Shuffle(ShuffleMode),
    Ballot,
    /// Its type is the generic argument.
    Tile(TileBuiltin),
}

/// What the library asks of its caller's arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Requirement {
    Holds,
    OneOf,
    Uniform,
    Of(Obligation),
}

/// What it may ask about a type.
#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    Zero,
    IsFloat,
    IsInt,
    IsSigned,
    /// The size of its numbers, without padding.
    Bytes,
}

impl Intrinsic {
    pub fn named(name: &str) -> Option<Intrinsic> {
        use Intrinsic::*;
        let (unary, binary) = (|op| Apply(Operation::Unary(op)), |op| Apply(Operation::Binary(op)));
        Some(match name {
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
            "min" => binary(BinaryOp::Min),
            "max" => binary(BinaryOp::Max),
            "mul_hi" => binary(BinaryOp::MulHi),
            "div_ceil" => Apply(Operation::DivCeil),
            "fma" => Apply(Operation::Fused { product_first: true, subtract: false }),
            "bitcast" => Bitcast,
            "check" => Check,
            "require" => Require(Requirement::Holds),
            "require_one_of" => Require(Requirement::OneOf),
            "require_uniform" => Require(Requirement::Uniform),
            "require_not_negative" => Require(Requirement::Of(Obligation::NotNegative)),
            "warn_if_vector" => Require(Requirement::Of(Obligation::NotVector)),
            "zero" => Ask(Question::Zero),
            "is_float" => Ask(Question::IsFloat),
            "is_int" => Ask(Question::IsInt),
            "is_signed" => Ask(Question::IsSigned),
            "bytes" => Ask(Question::Bytes),
            "is_shared" => IsShared,
            "static_len" => StaticLen,
            "unchecked" => Unchecked,
            "fence" => Fence,
            "assume_uniform" => AssumeUniform,
            "named" => Named,
            "block" => Block,
            "warp" => Warp,
            "sync" => Sync { scratch_only: false },
            "sync_scratch" => Sync { scratch_only: true },
            "shuffle" => Shuffle(ShuffleMode::Index),
            "shuffle_xor" => Shuffle(ShuffleMode::Xor),
            "shuffle_up" => Shuffle(ShuffleMode::Up),
            "shuffle_down" => Shuffle(ShuffleMode::Down),
            "ballot" => Ballot,
            "tile_map" => Tile(TileBuiltin::Map),
            "tile_for_each" => Tile(TileBuiltin::ForEach),
            "tile_load" => Tile(TileBuiltin::Load),
            "tile_store" => Tile(TileBuiltin::Store { adds: false }),
            "tile_add" => Tile(TileBuiltin::Store { adds: true }),
            "tile_transpose" => Tile(TileBuiltin::Transpose),
            "tile_part" => Tile(TileBuiltin::Part),
            "tile_reduce_columns" => Tile(TileBuiltin::Reduce { axis: 0 }),
            "tile_reduce_rows" => Tile(TileBuiltin::Reduce { axis: 1 }),
            "tile_item" => Tile(TileBuiltin::Item),
            _ => Apply(Operation::Math(*MathFn::ALL.iter().find(|function| function.name() == name)?)),
        })
    }

    fn needs_block(self) -> bool {
        use Intrinsic::*;
        matches!(self, Block | Warp | Sync { .. } | Shuffle(_) | Ballot)
    }
}

impl Body<'_> {
    pub fn intrinsic(&mut self, call: Call) -> Expr {
        let Call { name, explicit, args, span, .. } = call;
        let ty = if let Some(Explicit::Type(ty, _)) = explicit.first() { Some(ty) } else { None };
        let checked = Intrinsic::named(&name.text).and_then(|intrinsic| match intrinsic {
            Intrinsic::Check => (!args.is_empty()).then(|| self.assertion(args, true, span)),
            Intrinsic::Require(requirement) => self.requirement(requirement, args, span),
            Intrinsic::Ask(question) => Some(answer(question, ty?, span)),
            _ => {
                let values = args.into_iter().map(|arg| self.typed_argument(arg)).collect();
                match intrinsic.needs_block().then(|| self.needs_block(&name.text, span)) {
                    Some(Err(error)) => Some(error),
                    _ => self.plain_intrinsic(intrinsic, ty, values, span),
                }
            }
        });
        checked.unwrap_or_else(|| {
            self.error(Code::Arguments, span, format!("no intrinsic `{}` takes these arguments", name.text))
        })
    }

    /// The constant width of a warp. It is 1 while it is unknown.
    fn width(&mut self, width: &Expr) -> u32 {
        let width = self.require_constant(width, "a warp's width").as_int();
        width.and_then(|width| u32::try_from(width).ok()).unwrap_or(1)
    }

    fn plain_intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        ty: Option<&Type>,
        mut values: Vec<Expr>,
        span: Span,
    ) -> Option<Expr> {
        let first = values.first().map_or(Type::unit(), |value| value.ty.clone());
        let memory = first.memory();
        let (builtin, ty) = match (intrinsic, values.as_slice()) {
            (Intrinsic::Apply(operation), _) => {
                if let Operation::Math(function) = operation {
                    self.define_math(function, &first, span);
                }
                return Some(Expr::new(ExprKind::Apply(operation, values), first, span));
            }
            (Intrinsic::Bitcast, [_]) => {
                let to = ty?.scalar()?;
                return Some(Expr::new(ExprKind::Apply(Operation::Bitcast(to), values), to.into(), span));
            }
            (Intrinsic::Tile(builtin), _) => return Some(self.tile_intrinsic(builtin, ty, values, span)),
            (Intrinsic::Block, []) => return Some(Expr::known(Value::unit(), Type::Block, span)),
            (Intrinsic::Warp, [width]) => {
                return Some(Expr::known(
                    Value::unit(),
                    Type::Warp(self.require_constant(width, "a warp's width").as_len()),
                    span,
                ));
            }
            (Intrinsic::IsShared, [_]) => return Some(Expr::bool(memory?.shared, span)),
            (Intrinsic::StaticLen, [_]) => {
                let len = memory?.dims[0].known().or(memory?.shared.filter(|_| !self.tentative).map(|_| -1));
                return Some(Expr::known(len.map_or(Value::Unknown, Value::from), Type::I64, span));
            }
            (Intrinsic::Unchecked, [_]) => (Builtin::Unchecked, first.clone()),
            (Intrinsic::Fence, []) => (Builtin::Fence, Type::unit()),
            (Intrinsic::Sync { scratch_only }, [_]) => (Builtin::Sync { scratch_only }, Type::unit()),
            (Intrinsic::AssumeUniform, [_, value]) => (Builtin::AssumeUniform, value.ty.clone()),
            (Intrinsic::Named, [name, _, _, expansion]) => {
                let (name, ty) = (self.require_constant(name, "an operation's name"), expansion.ty.clone());
                let Value::Str(name) = name else { return values.pop() };
                values.remove(0);
                (Builtin::Named(name), ty)
            }
            (Intrinsic::Ballot, [_, _]) => (Builtin::Ballot(self.width(&values.pop()?)), Scalar::U32.into()),
            (Intrinsic::Shuffle(mode), [_, _, _]) => {
                (Builtin::Shuffle(mode, self.width(&values.pop()?)), first.clone())
            }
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

    fn requirement(&mut self, requirement: Requirement, mut args: Vec<Arg>, span: Span) -> Option<Expr> {
        match (requirement, args.len()) {
            (Requirement::Holds, 3 | 4) => {
                let at = args.split_off(3).pop();
                let values: Vec<_> = args.into_iter().map(|arg| self.constant_argument(arg)).collect();
                if let (Some(false), Some(message), false) = (values[0].as_bool(), values[2].as_str(), self.undecided) {
                    self.refuse(Diagnostic::new(Code::from_id(values[1].as_str()?)?, span, message), at.as_ref());
                }
            }
            (Requirement::OneOf, 2..) => {
                let names: Vec<_> = args.split_off(1).into_iter().map(|arg| self.constant_argument(arg)).collect();
                let State::Checked(selector) = &args[0].state else { return Some(Expr::unit(span)) };
                if let Some(Value::Str(given)) = selector.value().filter(|given| !names.contains(given)) {
                    let what = self.text(args[0].span);
                    let mut error =
                        Diagnostic::new(Code::Selector, span, format!("{given:?} is not a choice for `{what}`"))
                            .help(format!("the choices are {}", commas(&names)));
                    if let Some(near) = nearest(given, names.iter().filter_map(Value::as_str)) {
                        error = error.fix(format!("did you mean {near:?}?"), span, format!("{near:?}"));
                    }
                    self.refuse(error, args.first());
                }
            }
            (Requirement::Of(obligation), 1) => self.obligations.push((args[0].param()?, obligation)),
            (Requirement::Uniform, 1 | 2) => {
                let control = args.split_off(1).pop().filter(|control| !matches!(control.state, State::Absent));
                let named = control
                    .as_ref()
                    .map(|control| (LocalId(control.param().unwrap_or(usize::MAX)), self.text(control.span).into()));
                let values = args.into_iter().chain(control).map(|arg| self.typed_argument(arg)).collect();
                return Some(Expr::builtin(Builtin::RequireUniform(named), values, Type::unit(), span));
            }
            _ => return None,
        }
        Some(Expr::unit(span))
    }
}

fn answer(question: Question, ty: &Type, span: Span) -> Expr {
    let holds = match question {
        Question::Zero => return Expr::known(Value::zero(ty), ty.clone(), span),
        Question::Bytes => {
            let bytes = Value::zero(ty).scalars().iter().map(|scalar| i64::from(scalar.ty.bytes())).sum::<i64>();
            return Expr::known(if ty.parts().unknown { Value::Unknown } else { bytes.into() }, Type::I64, span);
        }
        Question::IsFloat => ty.is_float(),
        Question::IsInt => ty.is_int(),
        Question::IsSigned => ty.scalar().is_some_and(Scalar::is_signed),
    };
    Expr::bool((!ty.leaf().suppresses_errors()).then_some(holds), span)
}
