//! Machine operations written as expressions, for scalars and vectors alike.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Not, Shl, Shr, Sub};

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Opcode, Type, Value, types};

use super::Code;

/// A register, with the code that operations on it are appended to.
#[derive(Clone, Copy)]
pub struct Reg<'a, 'c> {
    pub value: Value,
    code: &'a RefCell<&'c mut Code>,
}

/// A register, or a number that takes the other operand's type.
pub trait Operand {
    fn beside(self, other: Reg) -> Value;
}

impl Operand for Reg<'_, '_> {
    fn beside(self, _: Reg) -> Value {
        self.value
    }
}

impl Operand for f32 {
    fn beside(self, other: Reg) -> Value {
        let is_wide = other.ty().lane_bits() == 64;
        (if is_wide { f64::from(self).to_bits() } else { self.to_bits().into() }).beside(other)
    }
}

impl Operand for u64 {
    fn beside(self, other: Reg) -> Value {
        let ty = other.ty();
        other.code.borrow_mut().literal(ty, self)
    }
}

impl Code {
    /// Appends what `write` computes from the operands. Those that are missing repeat the first.
    pub(super) fn formula(
        &mut self,
        operands: &[Value],
        write: impl for<'a, 'c> FnOnce([Reg<'a, 'c>; 3]) -> Reg<'a, 'c>,
    ) -> Value {
        let code = RefCell::new(self);
        write([0, 1, 2].map(|i| Reg { value: *operands.get(i).unwrap_or(&operands[0]), code: &code })).value
    }
}

impl Reg<'_, '_> {
    pub fn ty(self) -> Type {
        self.code.borrow().type_of(self.value)
    }

    fn is_float(self) -> bool {
        self.ty().lane_type().is_float()
    }

    /// The result of any further code.
    pub fn with(self, write: impl FnOnce(&mut Code, Value) -> Value) -> Self {
        Reg { value: write(&mut self.code.borrow_mut(), self.value), code: self.code }
    }

    /// A number of this register's type.
    pub fn like(self, number: impl Operand) -> Self {
        Reg { value: number.beside(self), code: self.code }
    }

    pub fn unary(self, opcode: Opcode) -> Self {
        self.convert(opcode, self.ty())
    }

    pub fn convert(self, opcode: Opcode, ty: Type) -> Self {
        self.with(|code, a| {
            let (inst, dfg) = code.ins().Unary(opcode, ty, a);
            dfg.first_result(inst)
        })
    }

    pub fn binary(self, opcode: Opcode, other: impl Operand) -> Self {
        let (ty, b) = (self.ty(), other.beside(self));
        self.with(|code, a| {
            let (inst, dfg) = code.ins().Binary(opcode, ty, a, b);
            dfg.first_result(inst)
        })
    }

    pub fn cast(self, ty: Type) -> Self {
        self.with(|code, a| code.bitcast(a, ty))
    }

    /// The bits of floats as integers.
    pub fn bits(self) -> Self {
        self.cast(self.ty().as_int())
    }

    /// The `f32` vector of these bits.
    pub fn floats(self) -> Self {
        self.cast(types::F32X4)
    }

    /// `self * b + c`, rounded once.
    pub fn fma(self, b: impl Operand, c: impl Operand) -> Self {
        let (b, c) = (b.beside(self), c.beside(self));
        self.with(|code, a| code.ins().fma(a, b, c))
    }

    /// The polynomial with these coefficients, highest first.
    pub fn polynomial(self, coefficients: &[f32]) -> Self {
        coefficients[1..].iter().fold(self.like(coefficients[0]), |sum, &next| sum.fma(self, next))
    }

    pub fn compare(self, condition: IntCC, other: impl Operand) -> Self {
        let b = other.beside(self);
        self.with(|code, a| code.ins().icmp(condition, a, b))
    }

    pub fn compare_floats(self, condition: FloatCC, other: impl Operand) -> Self {
        let b = other.beside(self);
        self.with(|code, a| code.ins().fcmp(condition, a, b))
    }

    pub fn less(self, other: impl Operand) -> Self {
        if self.is_float() {
            self.compare_floats(FloatCC::LessThan, other)
        } else {
            self.compare(IntCC::SignedLessThan, other)
        }
    }

    pub fn is_nan(self) -> Self {
        self.compare_floats(FloatCC::Unordered, self)
    }

    /// `yes` where this condition holds, and else `no`.
    pub fn choose(self, yes: Self, no: impl Operand) -> Self {
        let no = yes.like(no);
        if !yes.ty().is_vector() {
            return self.with(|code, condition| code.ins().select(condition, yes.value, no.value));
        }
        let (mask, a, b) = (self.cast(yes.ty().as_int()), yes.bits().value, no.bits().value);
        let blend = |code: &mut Code, mask| match code.has_blend {
            true => code.ins().blendv(mask, a, b),
            false => code.ins().bitselect(mask, a, b),
        };
        mask.with(blend).cast(yes.ty())
    }

    /// Of float vectors: `limit` if that is less, and else this, a NaN too. It is one instruction on x86.
    pub fn at_most(self, limit: impl Operand) -> Self {
        let limit = self.like(limit);
        limit.less(self).cast(self.ty()).with(|code, mask| code.ins().bitselect(mask, limit.value, self.value))
    }

    /// Of float vectors: `limit` if that is greater, and else this, a NaN too.
    pub fn at_least(self, limit: impl Operand) -> Self {
        let limit = self.like(limit);
        self.less(limit).cast(self.ty()).with(|code, mask| code.ins().bitselect(mask, limit.value, self.value))
    }

    pub fn shift(self, opcode: Opcode, count: u32) -> Self {
        if count == 0 { self } else { self.binary(opcode, self.with(|code, _| code.literal(types::I32, count.into()))) }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $int:ident $float:ident,)*) => {$(
        impl<T: Operand> $name<T> for Reg<'_, '_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(if self.is_float() { Opcode::$float } else { Opcode::$int }, other)
            }
        }
    )*};
}

operators! {
    Add add Iadd Fadd, Sub sub Isub Fsub, Mul mul Imul Fmul, Div div Udiv Fdiv,
    BitAnd bitand Band Band, BitOr bitor Bor Bor, BitXor bitxor Bxor Bxor,
}

impl Shl<u32> for Reg<'_, '_> {
    type Output = Self;

    fn shl(self, count: u32) -> Self {
        self.shift(Opcode::Ishl, count)
    }
}

/// Zeros come in at the top.
impl Shr<u32> for Reg<'_, '_> {
    type Output = Self;

    fn shr(self, count: u32) -> Self {
        self.shift(Opcode::Ushr, count)
    }
}

impl Not for Reg<'_, '_> {
    type Output = Self;

    fn not(self) -> Self {
        self.with(|code, a| code.operand_of(a, Opcode::Bnot).unwrap_or_else(|| code.ins().bnot(a)))
    }
}
