//! The bounds of generic parameters.

use kern_ir::{Float8, Scalar};

use super::{Len, Type};

/// The types that a generic parameter admits, as a set: one bit for each scalar and 8-bit float, one for groups, and
/// others for the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bound(u32);

impl Bound {
    pub const NOTHING: Bound = Bound(0);
    pub const GROUP: Bound = Bound(1 << 13);
    pub const ANY: Bound = Bound(u32::MAX);
    pub const NAMES: [&str; 7] = ["Float", "Signed", "Unsigned", "Int", "Num", "Scalar", "Float8"];

    pub fn of(test: impl Fn(Scalar) -> bool) -> Bound {
        Bound(Scalar::ALL.into_iter().filter(|&scalar| test(scalar)).map(|scalar| 1 << scalar as u32).sum())
    }

    pub fn float8(format: Float8) -> Bound {
        Bound(1 << (14 + format as u32))
    }

    pub fn named(name: &str) -> Option<Bound> {
        Some(match name {
            "Float" => Bound::of(Scalar::is_float),
            "Signed" => Bound::of(Scalar::is_signed),
            "Unsigned" => Bound::of(Scalar::is_unsigned),
            "Int" => Bound::of(Scalar::is_int),
            "Num" => Bound::of(|scalar| scalar != Scalar::Bool),
            "Scalar" => Bound::of(|_| true),
            "Float8" => Float8::ALL.into_iter().map(Bound::float8).fold(Bound::NOTHING, Bound::union),
            _ => return None,
        })
    }

    pub fn union(self, other: Bound) -> Bound {
        Bound(self.0 | other.0)
    }

    pub fn includes(self, other: Bound) -> bool {
        self.union(other) == self
    }

    pub fn admits(self, ty: &Type) -> bool {
        match ty {
            Type::Unknown(_) | Type::Never => true,
            Type::Scalar(scalar) => self.0 >> *scalar as u32 & 1 == 1,
            Type::Block | Type::Warp(_) => self.includes(Bound::GROUP),
            Type::Float8(format) => self.includes(Bound::float8(*format)),
            _ if ty.is_view() => false,
            _ => self == Bound::ANY,
        }
    }

    /// One type for each member of a closed set.
    pub fn members(self) -> Vec<Type> {
        let all = Scalar::ALL.into_iter().map(Type::from).chain([Type::Block, Type::Warp(Len::Unknown)]);
        let all = all.chain(Float8::ALL.map(Type::Float8));
        all.filter(|ty| self.admits(ty)).collect()
    }

    /// The member that literals of type `ty` become when nothing else decides.
    pub fn default_for(self, ty: &Type) -> Type {
        use Scalar::*;
        let preferred = [I64, U64, I32, U32, I16, U16, I8, U8, F32, F64, F16, BF16].map(Type::from);
        preferred.into_iter().find(|member| self.admits(member) && ty.fits(member)).unwrap_or_else(|| ty.defaulted())
    }
}
