//! The instructions of each operation, on scalar or on vector registers. They give the bits of `kern_ir::arith`.

use kern_ir::{BinaryOp, Constant, Scalar, UnaryOp};

use super::apply::{Calc, Operation};
use super::formula::Reg;
use super::{Code, convert, math};
use crate::vir::Sign::{Signed, Unsigned};
use crate::vir::{Binary, Compare, Isa, Item, Op, Sign, Type, Value};

impl Operation {
    /// Whether vectors can do it, given whether the second operand is the same in all lanes, and which constant.
    pub(super) fn has_vector_form(self, isa: Isa, is_second_uniform: bool, second: Option<Constant>) -> bool {
        use UnaryOp::*;
        let Operation { calc, from, to } = self;
        let is_long = from.is_int() && from.bits() == 64;
        match calc {
            Calc::Unary(CountOnes | LeadingZeros | TrailingZeros | ReverseBits) => false,
            Calc::Binary(BinaryOp::Shl | BinaryOp::Shr) => is_second_uniform || isa.is_wide(),
            Calc::Binary(BinaryOp::MulHi) => !is_long,
            Calc::Binary(BinaryOp::Div | BinaryOp::Rem) => {
                !is_long || second.is_some_and(|divisor| divisor.as_int().unsigned_abs().is_power_of_two())
            }
            Calc::Cast if isa == Isa::Avx512 => true,
            Calc::Cast if from.is_float() && to.is_int() => {
                to.bits() <= 32 && (from != Scalar::F64 || (isa.is_wide() && to != Scalar::U32))
            }
            Calc::Cast => !(is_long && to.is_float()),
            _ => true,
        }
    }

    /// How far apart the results lie in their vector: a narrow integer stays where the long one was.
    pub(super) fn result_stride(self) -> u8 {
        let Operation { calc, from, to } = self;
        if calc == Calc::Cast && from.is_int() && to.is_int() && from.bits() == 64 && to.bits() < 64 { 2 } else { 1 }
    }

    /// Whether only vectors can do it, so that a scalar goes through one.
    fn needs_vectors(self, isa: Isa) -> bool {
        match self.calc {
            Calc::Math(_) => true,
            Calc::Binary(BinaryOp::Min | BinaryOp::Max) => self.from.is_float() && !isa.is_wide(),
            Calc::Cast => self.from.is_half() || self.to.is_half(),
            _ => false,
        }
    }
}

impl Code {
    /// A vector whose first item is this scalar.
    fn first_item(&mut self, vector: Type, value: Value) -> Value {
        let source = self.operand_of(value, Op::Extract(0)).filter(|&source| self.type_of(source) == vector);
        source.unwrap_or_else(|| self.op(Op::Splat, vector, &[value]))
    }

    /// `second` is the second operand, if that is a constant.
    pub(super) fn machine(&mut self, operation: Operation, operands: &[Value], second: Option<Constant>) -> Value {
        let Operation { calc, from, to } = operation;
        let is_vector = self.type_of(operands[0]).is_vector();
        if !is_vector && operation.needs_vectors(self.isa) {
            let vector = Isa::Narrow.vector(from);
            let operands: Vec<_> = operands.iter().map(|&value| self.first_item(vector, value)).collect();
            let result = self.machine(operation, &operands, second);
            return self.op(Op::Extract(0), Type::of(to), &[result]);
        }
        let fits = self.casts_fit && (from, to) == (Scalar::F32, Scalar::I32);
        let result_type = self.type_of(operands[0]).holding(to);
        self.formula(operands, |[a, b, c]| match calc {
            Calc::Unary(op) => unary(op, from, a),
            Calc::Binary(op) if from == Scalar::Bool && is_vector && op.is_comparison() => compare_masks(op, a, b),
            Calc::Binary(op) if from.is_float() => float_binary(op, a, b, second),
            Calc::Binary(op) => int_binary(op, from, a, b, second),
            Calc::Fma => a.fma(b, c),
            Calc::Math(function) => math::polynomial(function, a),
            Calc::Cast if fits => a.convert(Signed, Item::I32),
            Calc::Cast => convert::cast(from, to, a).cast(result_type),
            Calc::Bitcast => wrap(to, a.cast(result_type)),
            Calc::Select => a.choose(b, c),
        })
    }
}

/// Extends the low bits of a narrow type over its register again.
pub fn wrap<'a, 'c>(ty: Scalar, a: Reg<'a, 'c>) -> Reg<'a, 'c> {
    match 32u32.saturating_sub(ty.bits()) {
        0 => a,
        spare if ty.is_signed() => (a << spare).shift_signed(spare),
        spare => a & u64::from(u32::MAX >> spare),
    }
}

fn unary<'a, 'c>(op: UnaryOp, ty: Scalar, a: Reg<'a, 'c>) -> Reg<'a, 'c> {
    let spare = 32u32.saturating_sub(ty.bits());
    match op {
        _ if ty.is_float() => a.unary(op),
        UnaryOp::Not if ty == Scalar::Bool && !a.ty().is_vector() => a ^ 1,
        UnaryOp::Not if ty == Scalar::Bool => !a,
        UnaryOp::Not => wrap(ty, !a),
        UnaryOp::Abs if !ty.is_signed() => a,
        UnaryOp::CountOnes => wrap(ty.unsigned(), a).unary(op),
        UnaryOp::LeadingZeros => wrap(ty.unsigned(), a).unary(op) - u64::from(spare),
        UnaryOp::TrailingZeros if spare > 0 => (a | (1u64 << ty.bits())).unary(op),
        UnaryOp::TrailingZeros => a.unary(op),
        UnaryOp::ReverseBits => wrap(ty, a.unary(op) >> spare),
        _ => wrap(ty, a.unary(op)),
    }
}

fn compare_masks<'a, 'c>(op: BinaryOp, a: Reg<'a, 'c>, b: Reg<'a, 'c>) -> Reg<'a, 'c> {
    match op {
        BinaryOp::Eq => !(a ^ b),
        BinaryOp::Ne => a ^ b,
        BinaryOp::Le => !a | b,
        _ => !a & b,
    }
}

/// The same number, or a quiet NaN for any NaN.
fn quiet<'a, 'c>(a: Reg<'a, 'c>) -> Reg<'a, 'c> {
    use Binary::*;
    a.with(|code, a| match code.func[a].op {
        Op::Binary(MinNumber | MaxNumber) => a,
        _ => code.arith(MinNumber, a, a),
    })
}

fn float_binary<'a, 'c>(op: BinaryOp, a: Reg<'a, 'c>, b: Reg<'a, 'c>, second: Option<Constant>) -> Reg<'a, 'c> {
    // Against such a constant, the processor's own rule for NaN and for equal zeros is Kern's.
    let is_plain = second
        .map(Constant::as_float)
        .is_some_and(|limit| !limit.is_nan() && (limit != 0.0 || limit.is_sign_negative() == (op == BinaryOp::Min)));
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Min if is_plain => b.at_most(a),
        BinaryOp::Max if is_plain => b.at_least(a),
        BinaryOp::Min if !a.ty().is_vector() => a.binary(Binary::MinNumber, b),
        BinaryOp::Max if !a.ty().is_vector() => a.binary(Binary::MaxNumber, b),
        BinaryOp::Min if a.isa() == Isa::Avx512 => quiet(a).binary(Binary::MinNumber, quiet(b)),
        BinaryOp::Max if a.isa() == Isa::Avx512 => quiet(a).binary(Binary::MaxNumber, quiet(b)),
        BinaryOp::Min => {
            let a = a.is_nan().choose(b, a);
            (a.at_most(b).bits() | (a.compare(Compare::Eq, b).bits() & b.bits())).floats()
        }
        BinaryOp::Max => {
            let a = a.is_nan().choose(b, a);
            (a.at_least(b).bits() & (a.compare(Compare::Ne, b).bits() | b.bits())).floats()
        }
        BinaryOp::Eq => a.compare(Compare::Eq, b),
        BinaryOp::Ne => a.compare(Compare::Ne, b),
        BinaryOp::Lt => a.less(b),
        BinaryOp::Le => a.compare(Compare::Le(Signed), b),
        BinaryOp::Div => a / b,
        BinaryOp::Rem => unreachable!("a remainder is a call"),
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

fn int_binary<'a, 'c>(
    op: BinaryOp,
    ty: Scalar,
    a: Reg<'a, 'c>,
    b: Reg<'a, 'c>,
    second: Option<Constant>,
) -> Reg<'a, 'c> {
    let sign = Sign::of(ty);
    let shift = |op| match second {
        Some(count) => a.shift(op, (count.bits % u64::from(ty.bits())) as u32),
        None if ty.bits() < 32 => a.binary(op, b & u64::from(ty.bits() - 1)),
        None => a.binary(op, b),
    };
    match op {
        BinaryOp::Add => wrap(ty, a + b),
        BinaryOp::Sub => wrap(ty, a - b),
        BinaryOp::Mul => wrap(ty, multiply(a, b, second)),
        BinaryOp::MulHi if ty.bits() < 32 => (a * b).shift(Binary::Shr(sign), ty.bits()),
        BinaryOp::MulHi => a.binary(Binary::MulHi(sign), b),
        BinaryOp::Div => wrap(ty, divide(ty, a, b, second)),
        BinaryOp::Rem => a - multiply(divide(ty, a, b, second), b, second),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => wrap(ty, shift(Binary::Shl)),
        BinaryOp::Shr => shift(Binary::Shr(sign)),
        BinaryOp::Min => a.binary(Binary::Min(sign), b),
        BinaryOp::Max => a.binary(Binary::Max(sign), b),
        BinaryOp::Eq => a.compare(Compare::Eq, b),
        BinaryOp::Ne => a.compare(Compare::Ne, b),
        BinaryOp::Lt => a.compare(Compare::Lt(sign), b),
        BinaryOp::Le => a.compare(Compare::Le(sign), b),
        BinaryOp::Below => a.compare(Compare::Lt(Unsigned), b),
    }
}

fn multiply<'a, 'c>(a: Reg<'a, 'c>, b: Reg<'a, 'c>, second: Option<Constant>) -> Reg<'a, 'c> {
    match second.filter(|factor| factor.as_int() > 0 && factor.bits.is_power_of_two()) {
        Some(factor) => a << factor.bits.ilog2(),
        None => a * b,
    }
}

/// Divides magnitudes, which cannot overflow. It never traps, since an idle lane's divisor may be 0.
fn divide<'a, 'c>(ty: Scalar, a: Reg<'a, 'c>, b: Reg<'a, 'c>, second: Option<Constant>) -> Reg<'a, 'c> {
    let size = second.map(|divisor| divisor.as_int().unsigned_abs().max(1));
    if !ty.is_signed() {
        return divide_unsigned(a, b, size);
    }
    let sign = (a ^ b).shift_signed(a.ty().item_bits() - 1);
    (divide_unsigned(a.unary(UnaryOp::Abs), b.unary(UnaryOp::Abs), size) ^ sign) - sign
}

fn divide_unsigned<'a, 'c>(a: Reg<'a, 'c>, b: Reg<'a, 'c>, constant: Option<u128>) -> Reg<'a, 'c> {
    match constant {
        Some(divisor) if divisor.is_power_of_two() => a >> divisor.ilog2(),
        // Granlund and Montgomery's multiplier, which has one bit more than the register.
        Some(divisor) => {
            let log = divisor.ilog2() + 1;
            let multiplier = (((1 << log) - divisor) << a.ty().item_bits()) / divisor + 1;
            let high = a.binary(Binary::MulHi(Unsigned), multiplier as u64);
            (((a - high) >> 1) + high) >> (log - 1)
        }
        // An `f64` quotient of 32-bit numbers never rounds up to a whole number. Adding 2^52 leaves it in the low bits.
        None if a.ty().is_vector() => {
            let count = a.ty().count;
            let [low, high] = [0, count / 2].map(|first| {
                let [a, b] = [a, b].map(|all| convert::unsigned_to_f64(all.shuffle(all, |i| (first + i) % count)));
                ((a / b).unary(UnaryOp::Floor) + 2f32.powi(52)).cast(a.ty().with(Item::I32))
            });
            low.shuffle(high, |i| 2 * i)
        }
        None => a / b.binary(Binary::Max(Unsigned), 1),
    }
}
