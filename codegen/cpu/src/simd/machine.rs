//! The instructions of each operation, on scalar or on vector registers. They give the bits of `kern_ir::arith`.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Opcode, Value, types};
use kern_ir::{BinaryOp, Constant, Scalar, UnaryOp};

use super::apply::{Calc, Operation};
use super::formula::Reg;
use super::lanes::{register, vector};
use super::{Code, convert, math};

impl Operation {
    /// Whether vectors can do it, given whether the second operand is the same in all lanes, and which constant.
    pub(super) fn has_vector_form(self, is_second_uniform: bool, second: Option<Constant>) -> bool {
        use UnaryOp::*;
        let is_long = self.from.is_int() && self.from.bits() == 64;
        match self.calc {
            Calc::Unary(CountOnes | LeadingZeros | TrailingZeros | ReverseBits) => false,
            Calc::Binary(BinaryOp::Shl | BinaryOp::Shr) => is_second_uniform,
            Calc::Binary(BinaryOp::MulHi) => !is_long,
            Calc::Binary(BinaryOp::Div | BinaryOp::Rem) => {
                !is_long || second.is_some_and(|divisor| divisor.as_int().unsigned_abs().is_power_of_two())
            }
            Calc::Cast if self.from.is_float() && self.to.is_int() => self.from.bits().max(self.to.bits()) <= 32,
            Calc::Cast => !(is_long && self.to.is_float()),
            _ => true,
        }
    }

    /// How far apart the results lie in their vector: a narrow result of wide operands stays where its operand was.
    pub(super) fn result_stride(self) -> u8 {
        if self.from.bits() == 64 && self.to.bits() < 64 && !self.to.is_float() { 2 } else { 1 }
    }

    /// Whether only vectors can do it, so that a scalar goes through one.
    fn needs_vectors(self) -> bool {
        match self.calc {
            Calc::Math(_) => true,
            Calc::Binary(BinaryOp::Min | BinaryOp::Max) => self.from.is_float(),
            Calc::Cast => self.from.is_half() || self.to.is_half(),
            _ => false,
        }
    }
}

impl Code {
    /// `second` is the second operand, if that is a constant.
    pub(super) fn machine(&mut self, operation: Operation, operands: &[Value], second: Option<Constant>) -> Value {
        let Operation { calc, from, to } = operation;
        let is_vector = self.type_of(operands[0]).is_vector();
        if !is_vector && operation.needs_vectors() {
            let operands: Vec<_> = operands.iter().map(|&value| self.ins().splat(vector(from), value)).collect();
            let result = self.machine(operation, &operands, second);
            return self.ins().extractlane(result, 0);
        }
        let result_type = if is_vector { vector(to) } else { register(to) };
        self.formula(operands, |[a, b, c]| {
            let result = match calc {
                Calc::Unary(op) => unary(op, from, a),
                Calc::Binary(op) if from.is_float() => float_binary(op, a, b, second),
                Calc::Binary(op) => int_binary(op, from, a, b, second),
                Calc::Fma => a.fma(b, c),
                Calc::Math(function) => math::polynomial(function, a),
                Calc::Cast => convert::cast(from, to, a),
                Calc::Bitcast => wrap(to, a.cast(result_type)),
                Calc::Select => a.choose(b, c),
            };
            result.cast(result_type)
        })
    }
}

/// Extends the low bits of a narrow type over its register again.
pub fn wrap<'a, 'c>(ty: Scalar, a: Reg<'a, 'c>) -> Reg<'a, 'c> {
    match 32u32.saturating_sub(ty.bits()) {
        0 => a,
        spare if ty.is_signed() => (a << spare).shift(Opcode::Sshr, spare),
        spare => a & u64::from(u32::MAX >> spare),
    }
}

fn unary<'a, 'c>(op: UnaryOp, ty: Scalar, a: Reg<'a, 'c>) -> Reg<'a, 'c> {
    let spare = 32u32.saturating_sub(ty.bits());
    match op {
        UnaryOp::Neg if ty.is_float() => a.unary(Opcode::Fneg),
        UnaryOp::Neg => wrap(ty, a.unary(Opcode::Ineg)),
        UnaryOp::Not if ty == Scalar::Bool && !a.ty().is_vector() => a ^ 1,
        UnaryOp::Not if ty == Scalar::Bool => !a,
        UnaryOp::Not => wrap(ty, !a),
        UnaryOp::Abs if ty.is_float() => a.unary(Opcode::Fabs),
        UnaryOp::Abs if ty.is_signed() => wrap(ty, a.unary(Opcode::Iabs)),
        UnaryOp::Abs => a,
        UnaryOp::Sqrt => a.unary(Opcode::Sqrt),
        UnaryOp::Floor => a.unary(Opcode::Floor),
        UnaryOp::Ceil => a.unary(Opcode::Ceil),
        UnaryOp::Trunc => a.unary(Opcode::Trunc),
        UnaryOp::RoundEven => a.unary(Opcode::Nearest),
        UnaryOp::CountOnes => wrap(ty.unsigned(), a).unary(Opcode::Popcnt),
        UnaryOp::LeadingZeros => wrap(ty.unsigned(), a).unary(Opcode::Clz) - u64::from(spare),
        UnaryOp::TrailingZeros if spare > 0 => (a | (1u64 << ty.bits())).unary(Opcode::Ctz),
        UnaryOp::TrailingZeros => a.unary(Opcode::Ctz),
        UnaryOp::ReverseBits => wrap(ty, a.unary(Opcode::Bitrev) >> spare),
    }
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
        BinaryOp::Min => {
            let a = a.is_nan().choose(b, a);
            a.at_most(b).bits() | (a.compare_floats(FloatCC::Equal, b) & b.bits())
        }
        BinaryOp::Max => {
            let a = a.is_nan().choose(b, a);
            a.at_least(b).bits() & (a.compare_floats(FloatCC::NotEqual, b) | b.bits())
        }
        BinaryOp::Eq => a.compare_floats(FloatCC::Equal, b),
        BinaryOp::Ne => a.compare_floats(FloatCC::NotEqual, b),
        BinaryOp::Lt => a.less(b),
        BinaryOp::Le => a.compare_floats(FloatCC::LessThanOrEqual, b),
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
    let by_sign = |signed, unsigned| if ty.is_signed() { signed } else { unsigned };
    let order = |signed: IntCC| if ty.is_signed() { signed } else { signed.unsigned() };
    let shift = |opcode| match second {
        Some(count) => a.shift(opcode, (count.bits % u64::from(ty.bits())) as u32),
        None if ty.bits() < 32 => a.binary(opcode, b & u64::from(ty.bits() - 1)),
        None => a.binary(opcode, b),
    };
    match op {
        BinaryOp::Add => wrap(ty, a + b),
        BinaryOp::Sub => wrap(ty, a - b),
        BinaryOp::Mul => wrap(ty, multiply(a, b, second)),
        BinaryOp::MulHi if ty.bits() < 32 => (a * b).shift(by_sign(Opcode::Sshr, Opcode::Ushr), ty.bits()),
        BinaryOp::MulHi => multiply_high(ty.is_signed(), a, b),
        BinaryOp::Div => wrap(ty, divide(ty, a, b, second)),
        BinaryOp::Rem => a - multiply(divide(ty, a, b, second), b, second),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => wrap(ty, shift(Opcode::Ishl)),
        BinaryOp::Shr => shift(by_sign(Opcode::Sshr, Opcode::Ushr)),
        BinaryOp::Min => a.binary(by_sign(Opcode::Smin, Opcode::Umin), b),
        BinaryOp::Max => a.binary(by_sign(Opcode::Smax, Opcode::Umax), b),
        BinaryOp::Eq => a.compare(IntCC::Equal, b),
        BinaryOp::Ne => a.compare(IntCC::NotEqual, b),
        BinaryOp::Lt => a.compare(order(IntCC::SignedLessThan), b),
        BinaryOp::Le => a.compare(order(IntCC::SignedLessThanOrEqual), b),
        BinaryOp::Below => a.compare(IntCC::UnsignedLessThan, b),
    }
}

fn multiply<'a, 'c>(a: Reg<'a, 'c>, b: Reg<'a, 'c>, second: Option<Constant>) -> Reg<'a, 'c> {
    match second.filter(|factor| factor.as_int() > 0 && factor.bits.is_power_of_two()) {
        Some(factor) => a << factor.bits.ilog2(),
        None => a * b,
    }
}

fn multiply_high<'a, 'c>(is_signed: bool, a: Reg<'a, 'c>, b: Reg<'a, 'c>) -> Reg<'a, 'c> {
    if !a.ty().is_vector() {
        return a.binary(if is_signed { Opcode::Smulhi } else { Opcode::Umulhi }, b);
    }
    let halves =
        if is_signed { [Opcode::SwidenLow, Opcode::SwidenHigh] } else { [Opcode::UwidenLow, Opcode::UwidenHigh] };
    let [low, high] = halves.map(|widen| (a.unary(widen) * b.unary(widen)).cast(types::I32X4));
    low.with(|code, low| code.shuffle(low, high.value, 4, &[1, 3, 5, 7]))
}

/// Divides magnitudes, which cannot overflow. It never traps, since an idle lane's divisor may be 0.
fn divide<'a, 'c>(ty: Scalar, a: Reg<'a, 'c>, b: Reg<'a, 'c>, second: Option<Constant>) -> Reg<'a, 'c> {
    let size = second.map(|divisor| divisor.as_int().unsigned_abs().max(1));
    if !ty.is_signed() {
        return divide_unsigned(a, b, size);
    }
    let sign = (a ^ b).shift(Opcode::Sshr, a.ty().lane_bits() - 1);
    (divide_unsigned(a.unary(Opcode::Iabs), b.unary(Opcode::Iabs), size) ^ sign) - sign
}

fn divide_unsigned<'a, 'c>(a: Reg<'a, 'c>, b: Reg<'a, 'c>, constant: Option<u128>) -> Reg<'a, 'c> {
    match constant {
        Some(divisor) if divisor.is_power_of_two() => a >> divisor.ilog2(),
        // Granlund and Montgomery's multiplier, which has one bit more than the register.
        Some(divisor) => {
            let log = divisor.ilog2() + 1;
            let multiplier = (((1 << log) - divisor) << a.ty().lane_bits()) / divisor + 1;
            let high = multiply_high(false, a, a.like(multiplier as u64));
            (((a - high) >> 1) + high) >> (log - 1)
        }
        // An `f64` quotient of 32-bit numbers never rounds up to a whole number. Adding 2^52 leaves it in the low bits.
        None if a.ty().is_vector() => {
            let [low, high] = [[0, 1], [2, 3]].map(|half| {
                let [a, b] = [a, b].map(|both| {
                    let half = both.with(|code, both| code.shuffle(both, both, 4, &half));
                    half.unary(Opcode::UwidenLow).convert(Opcode::FcvtFromUint, types::F64X2)
                });
                ((a / b).unary(Opcode::Floor) + 2f32.powi(52)).cast(types::I32X4)
            });
            low.with(|code, low| code.shuffle(low, high.value, 4, &[0, 2, 4, 6]))
        }
        None => a / b.binary(Opcode::Umax, 1),
    }
}
