//! Scalar operations as C expressions that mean exactly what `kern_ir::arith` says.
//!
//! Integers wrap through unsigned arithmetic. Floats use the `_rn` intrinsics, which no compiler flag contracts.

use kern_ir::Scalar::{self, BF16, Bool, F16, F32, F64, I32, I64, U32, U64};
use kern_ir::{BinaryOp, Constant, Input, MathFn, Op, UnaryOp, Value};

use super::text::{Expr, stored};
use super::{Emitter, names};

impl Emitter<'_> {
    /// The expression of a pure operation, or of reading a variable.
    pub(super) fn expression(&self, ty: Scalar, op: &Op) -> Expr {
        match *op {
            Op::Const(constant) => Expr::literal(constant),
            Op::Input(input) => self.input(ty, input),
            Op::Get(var) => Expr::tight(ty, names::var(var)),
            Op::Unary(op, a) if ty.is_float() => float_unary(op, self.get(a)),
            Op::Unary(op, a) => self.int_unary(op, a),
            Op::Binary(op, a, b) if self.kernel.type_of(a).is_float() => float_binary(op, self.get(a), self.get(b)),
            Op::Binary(op, a, b) => self.int_binary(op, a, b),
            Op::Fma(a, b, c) => {
                Expr::call(ty, if ty == F32 { "__fmaf_rn" } else { "__fma_rn" }, [a, b, c].map(|value| self.get(value)))
            }
            // The two differ only in that one takes three more instructions for subnormal numbers.
            Op::Math(MathFn::Rsqrt, ref arguments) if ty == F32 && self.is_never_subnormal(arguments[0]) => {
                math(ty, MathFn::FastRsqrt, vec![self.get(arguments[0])])
            }
            Op::Math(function, ref arguments) => math(ty, function, arguments.iter().map(|&v| self.get(v)).collect()),
            Op::Cast(a) if ty.is_int() && self.kernel.type_of(a).is_int() => self.get_as(a, ty),
            Op::Cast(a) => convert(self.get(a), ty),
            Op::Bitcast(a) => self.held(a).bitcast(ty),
            Op::Select(condition, a, b) => {
                Expr::compound(ty, format!("{} ? {} : {}", self.get(condition), self.get(a), self.get(b)))
            }
            Op::AssumeUniform(_, a) => self.get(a),
            Op::Check(_) | Op::Atomic { .. } | Op::Shuffle { .. } | Op::Ballot { .. } => {
                unreachable!("an effect is a statement")
            }
        }
    }

    /// Whether an `f32` is a sum with a constant so large that what is left after cancelling is 0 or normal.
    fn is_never_subnormal(&self, value: Value) -> bool {
        let is_large = |term: &Value| self.constant(*term).is_some_and(|it| it.as_float().abs() >= 1e-20);
        match self.usage.op(value) {
            Some(Op::Binary(BinaryOp::Add, a, b)) => is_large(a) || is_large(b),
            Some(Op::Fma(_, _, addend)) => is_large(addend),
            _ => false,
        }
    }

    fn input(&self, ty: Scalar, input: Input) -> Expr {
        let signature = &self.kernel.signature;
        let axis = |name: &str, axis: u32| Expr::tight(U32, format!("{name}.{}", ["x", "y", "z"][axis as usize]));
        match input {
            Input::Scalar { param, item } => {
                let (name, param) = (names::param(signature, param as usize), &signature.params[param as usize]);
                let item = if param.element.shape.is_empty() { String::new() } else { format!(".at[{item}]") };
                Expr::tight(stored(param.element.scalar), name + &item).to(ty)
            }
            Input::Dim(dim) => Expr::tight(I64, names::dim(signature, dim as usize)).to(ty),
            Input::ThreadIdx(index) if signature.form.block()[index as usize] == 1 => Expr::int(ty, 0),
            Input::ThreadIdx(index) => axis("threadIdx", index).to(ty.unsigned()),
            Input::BlockIdx(index) => axis("blockIdx", index).to(ty.unsigned()),
            Input::Tid(_) => unreachable!("an entry for the GPU is in block form"),
        }
    }

    fn int_unary(&self, op: UnaryOp, a: Value) -> Expr {
        let ty = self.kernel.type_of(a);
        let (word, suffix) = if ty.bytes() == 8 { (U64, "ll") } else { (U32, "") };
        let spare = word.bits() - ty.bits();
        let bits = || self.get_as(a, ty.unsigned()).to(word);
        let leading_zeros = |bits: Expr| Expr::call(I32, &format!("__clz{suffix}"), [bits.to(signed(word))]);
        let reversed = |bits| Expr::call(word, &format!("__brev{suffix}"), [bits]);
        let adjusted = |value: Expr, operator, by: u64| match spare {
            0 => value,
            _ => Expr::infix(value.ty, value.clone(), operator, Expr::int(value.ty, by)),
        };
        let result = match op {
            UnaryOp::Not if ty == Bool => return Expr::tight(Bool, format!("!{}", self.get(a))),
            UnaryOp::Not => Expr::tight(word, format!("~{}", bits())),
            UnaryOp::Neg => Expr::infix(word, Expr::int(word, 0), "-", bits()),
            UnaryOp::Abs if ty.is_signed() => {
                Expr::call(signed(word), &format!("wrapping_abs<{}, {word}>", signed(word)), [self.get(a)])
            }
            UnaryOp::CountOnes => Expr::call(I32, &format!("__popc{suffix}"), [bits()]),
            UnaryOp::LeadingZeros => adjusted(leading_zeros(bits()), "-", spare.into()),
            UnaryOp::TrailingZeros => leading_zeros(reversed(adjusted(bits(), "|", 1 << (ty.bits() % 32)))),
            UnaryOp::ReverseBits => adjusted(reversed(bits()), ">>", spare.into()),
            UnaryOp::Abs => self.get(a),
            UnaryOp::Sqrt | UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc | UnaryOp::RoundEven => {
                unreachable!("an integer has no {op:?}")
            }
        };
        sized(result, ty)
    }

    fn int_binary(&self, op: BinaryOp, a: Value, b: Value) -> Expr {
        use BinaryOp::*;
        let ty = self.kernel.type_of(a);
        let word = if ty.bytes() == 8 { U64 } else { U32 };
        // C promotes the narrow types anyway.
        let promoted = if ty.bytes() < 4 { I32 } else { ty };
        let constant = self.constant(b).map(Constant::as_int);
        let infix = |ty, result, operator| Expr::infix(result, self.get_as(a, ty), operator, self.get_as(b, ty));
        let call = |function: &str| Expr::call(ty, function, [self.get(a), self.get(b)]);
        let count = || match constant {
            Some(count) => Expr::int(I32, count.rem_euclid(ty.bits().into())),
            None => Expr::infix(U32, self.get_as(b, U32), "&", Expr::int(U32, ty.bits() - 1)),
        };
        let may_overflow = matches!(ty, I32 | I64) && constant.is_none_or(|divisor| divisor == -1);
        let result = match (op, constant) {
            (Eq | Ne | Lt | Le, _) => return infix(ty, Bool, op.symbol()),
            (Below, _) => return infix(ty.unsigned(), Bool, "<"),
            (Xor, _) if ty == Bool => return infix(ty, Bool, "!="),
            (And | Or, _) if ty == Bool => return infix(ty, Bool, op.symbol()),
            (Add, Some(addend @ ..0)) => Expr::infix(word, self.get_as(a, word), "-", Expr::int(word, -addend)),
            (Add | Sub | Mul | And | Or | Xor, _) => infix(word, word, op.symbol()),
            (Div | Rem, Some(0)) => Expr::int(ty, 0),
            (Div, _) if may_overflow => call(&format!("wrapping_div<{ty}, {word}>")),
            (Rem, _) if may_overflow => call(&format!("wrapping_rem<{ty}>")),
            (Div | Rem, _) => infix(ty, promoted, op.symbol()),
            (Shl, _) => Expr::infix(word, self.get_as(a, word), "<<", count()),
            (Shr, _) => Expr::infix(promoted, self.get(a), ">>", count()),
            (Min, _) => call(&format!("least<{ty}>")),
            (Max, _) => call(&format!("greatest<{ty}>")),
            (MulHi, _) => match ty {
                I32 => call("__mulhi"),
                U32 => call("__umulhi"),
                I64 => call("__mul64hi"),
                U64 => call("__umul64hi"),
                _ => Expr::infix(U32, infix(U32, U32, "*"), ">>", Expr::int(I32, ty.bits())),
            },
        };
        sized(result, ty)
    }
}

fn signed(word: Scalar) -> Scalar {
    if word == U64 { I64 } else { I32 }
}

/// An integer result in `ty`, or in its twin of the other sign.
fn sized(result: Expr, ty: Scalar) -> Expr {
    if result.ty.bytes() == ty.bytes() { result } else { result.to(ty) }
}

/// A function of C's maths library.
fn library(ty: Scalar, name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::call(ty, &format!("{name}{}", if ty == F32 { "f" } else { "" }), arguments)
}

/// A correctly rounded intrinsic.
fn rounded(ty: Scalar, name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::call(ty, &format!("__{}{name}_rn", if ty == F32 { "f" } else { "d" }), arguments)
}

fn float_unary(op: UnaryOp, a: Expr) -> Expr {
    let ty = a.ty;
    match op {
        UnaryOp::Neg => Expr::compound(ty, format!("-{a}")),
        UnaryOp::Sqrt => rounded(ty, "sqrt", [a]),
        UnaryOp::Abs => library(ty, "fabs", [a]),
        UnaryOp::Floor => library(ty, "floor", [a]),
        UnaryOp::Ceil => library(ty, "ceil", [a]),
        UnaryOp::Trunc => library(ty, "trunc", [a]),
        UnaryOp::RoundEven => library(ty, "rint", [a]),
        UnaryOp::Not | UnaryOp::CountOnes | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros | UnaryOp::ReverseBits => {
            unreachable!("a float has no {op:?}")
        }
    }
}

fn float_binary(op: BinaryOp, a: Expr, b: Expr) -> Expr {
    let ty = a.ty;
    match op {
        BinaryOp::Add => rounded(ty, "add", [a, b]),
        BinaryOp::Sub => rounded(ty, "sub", [a, b]),
        BinaryOp::Mul => rounded(ty, "mul", [a, b]),
        BinaryOp::Div => rounded(ty, "div", [a, b]),
        BinaryOp::Rem => library(ty, "fmod", [a, b]),
        BinaryOp::Min | BinaryOp::Max => Expr::call(ty, &format!("{}_{ty}", op.symbol()), [a, b]),
        BinaryOp::Eq | BinaryOp::Ne | BinaryOp::Lt | BinaryOp::Le => Expr::infix(Bool, a, op.symbol(), b),
        BinaryOp::MulHi
        | BinaryOp::And
        | BinaryOp::Or
        | BinaryOp::Xor
        | BinaryOp::Shl
        | BinaryOp::Shr
        | BinaryOp::Below => {
            unreachable!("a float has no {op:?}")
        }
    }
}

fn math(ty: Scalar, function: MathFn, arguments: Vec<Expr>) -> Expr {
    match function {
        _ if ty == F32 && function.is_fast() => Expr::call(ty, function.name(), arguments),
        MathFn::FastDiv => rounded(ty, "div", arguments),
        _ => library(ty, function.exact().name(), arguments),
    }
}

/// Kern's `as`.
pub fn convert(a: Expr, to: Scalar) -> Expr {
    let helper = |a: Expr, to| Expr::call(to, &format!("{to}_from_{}", a.ty), [a]);
    match (a.ty, to) {
        (from, to) if from == to => a,
        (F16 | BF16, _) => convert(helper(a, F32), to),
        (F32 | F64, F16 | BF16) | (I64 | U64, BF16) => helper(a, to),
        (I32 | U32, BF16) => helper(a.to(I64), to),
        // An integer that `f32` would round is past the largest `f16` anyway.
        (_, F16 | BF16) => helper(a.to(F32), to),
        (F32, Scalar::I8) => Expr::call(I32, "i8_from_f32", [a]).to(to),
        (F32 | F64, _) if to.is_int() => saturate(a, to),
        _ => a.to(to),
    }
}

fn saturate(a: Expr, to: Scalar) -> Expr {
    let from = a.ty;
    let (word, word_name) = match to {
        I64 => (I64, "ll"),
        U64 => (U64, "ull"),
        _ if to.is_signed() => (I32, "int"),
        _ => (U32, "uint"),
    };
    let a = if from == F64 || word.bytes() == 8 { Expr::call(from, &format!("zero_if_nan<{from}>"), [a]) } else { a };
    let mut whole =
        Expr::call(word, &format!("__{}2{word_name}_rz", if from == F32 { "float" } else { "double" }), [a]);
    let (least, greatest) = to.range();
    if least != word.range().0 {
        whole = Expr::call(word, &format!("greatest<{word}>"), [whole, Expr::int(word, least)]);
    }
    if greatest != word.range().1 {
        whole = Expr::call(word, &format!("least<{word}>"), [whole, Expr::int(word, greatest)]);
    }
    whole.to(to)
}
