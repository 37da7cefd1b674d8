//! Machine operations written as expressions, for scalars and vectors alike.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Not, Shl, Shr, Sub};

use kern_ir::UnaryOp;

use super::Code;
use crate::vir::Sign::{Signed, Unsigned};
use crate::vir::{Binary, Compare, Isa, Item, Op, Sign, Type, Value};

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
        let is_wide = other.ty().item_bits() == 64;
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

    pub fn isa(self) -> Isa {
        self.code.borrow().isa
    }

    /// The result of any further code.
    pub fn with(self, write: impl FnOnce(&mut Code, Value) -> Value) -> Self {
        Reg { value: write(&mut self.code.borrow_mut(), self.value), code: self.code }
    }

    /// A number of this register's type.
    pub fn like(self, number: impl Operand) -> Self {
        Reg { value: number.beside(self), code: self.code }
    }

    pub fn unary(self, op: UnaryOp) -> Self {
        self.with(|code, a| code.op(Op::Unary(op), code.type_of(a), &[a]))
    }

    pub fn convert(self, sign: Sign, item: Item) -> Self {
        self.with(|code, a| code.op(Op::Convert(sign), code.type_of(a).with(item), &[a]))
    }

    pub fn binary(self, op: Binary, other: impl Operand) -> Self {
        let b = other.beside(self);
        self.with(|code, a| code.arith(op, a, b))
    }

    pub fn cast(self, ty: Type) -> Self {
        self.with(|code, a| code.bitcast(a, ty))
    }

    /// The bits of floats, or of a mask, as integers.
    pub fn bits(self) -> Self {
        self.cast(self.ty().as_int())
    }

    /// The floats of these bits.
    pub fn floats(self) -> Self {
        self.cast(self.ty().as_float())
    }

    /// Item `pick(i)` of this and then `other`, for each `i`.
    pub fn shuffle(self, other: Self, pick: impl Fn(usize) -> usize) -> Self {
        self.with(|code, a| code.shuffle(code.type_of(a), [a, other.value], pick))
    }

    /// `self * b + c`, rounded once.
    pub fn fma(self, b: impl Operand, c: impl Operand) -> Self {
        let (b, c) = (b.beside(self), c.beside(self));
        self.with(|code, a| code.op(Op::Fma, code.type_of(a), &[a, b, c]))
    }

    /// The polynomial with these coefficients, highest first.
    pub fn polynomial(self, coefficients: &[f32]) -> Self {
        coefficients[1..].iter().fold(self.like(coefficients[0]), |sum, &next| sum.fma(self, next))
    }

    pub fn compare(self, op: Compare, other: impl Operand) -> Self {
        let b = other.beside(self);
        self.with(|code, a| code.compare(op, a, b))
    }

    pub fn less(self, other: impl Operand) -> Self {
        self.compare(Compare::Lt(Signed), other)
    }

    pub fn is_nan(self) -> Self {
        self.compare(Compare::Unordered, self)
    }

    /// `yes` where this condition holds, and else `no`.
    pub fn choose(self, yes: Self, no: impl Operand) -> Self {
        let no = no.beside(yes);
        self.with(|code, condition| code.op(Op::Select, code.type_of(no), &[condition, yes.value, no]))
    }

    /// `limit` if that is less, and else this, a NaN too. It is one instruction on x86.
    pub fn at_most(self, limit: impl Operand) -> Self {
        self.binary(Binary::Min(Signed), limit)
    }

    /// `limit` if that is greater, and else this, a NaN too.
    pub fn at_least(self, limit: impl Operand) -> Self {
        self.binary(Binary::Max(Signed), limit)
    }

    pub fn shift(self, op: Binary, count: u32) -> Self {
        if count == 0 { self } else { self.binary(op, self.with(|code, _| code.literal(Type::I32, count.into()))) }
    }

    /// Copies of the sign come in at the top.
    pub fn shift_signed(self, count: u32) -> Self {
        self.shift(Binary::Shr(Signed), count)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident,)*) => {$(
        impl<T: Operand> $name<T> for Reg<'_, '_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}

operators! { Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, }

impl Shl<u32> for Reg<'_, '_> {
    type Output = Self;

    fn shl(self, count: u32) -> Self {
        self.shift(Binary::Shl, count)
    }
}

/// Zeros come in at the top.
impl Shr<u32> for Reg<'_, '_> {
    type Output = Self;

    fn shr(self, count: u32) -> Self {
        self.shift(Binary::Shr(Unsigned), count)
    }
}

impl Not for Reg<'_, '_> {
    type Output = Self;

    fn not(self) -> Self {
        let not = Op::Unary(UnaryOp::Not);
        self.with(|code, a| code.operand_of(a, not.clone()).unwrap_or_else(|| code.op(not, code.type_of(a), &[a])))
    }
}
