//! The types of registers, and the instruction sets that have them.

use kern_ir::Scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    /// What an operation without a result gives.
    Nothing,
    /// A scalar 0 or 1.
    Bool,
    I32,
    I64,
    F32,
    F64,
    /// The conditions of a vector with items of this size.
    Mask32,
    Mask64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub item: Item,
    pub count: usize,
}

/// The vectors that a function is written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// The 128 bits that Cranelift has, on any processor.
    Narrow,
    Avx2,
    Avx512,
}

impl Type {
    pub const NOTHING: Type = Type::scalar(Item::Nothing);
    pub const BOOL: Type = Type::scalar(Item::Bool);
    pub const I32: Type = Type::scalar(Item::I32);
    pub const I64: Type = Type::scalar(Item::I64);

    pub const fn scalar(item: Item) -> Type {
        Type { item, count: 1 }
    }

    /// The scalar register of a type. Narrow integers are extended by their sign, and the half types are their bits.
    pub fn of(ty: Scalar) -> Type {
        Type::scalar(match ty {
            Scalar::Bool => Item::Bool,
            Scalar::F32 => Item::F32,
            Scalar::F64 => Item::F64,
            Scalar::I64 | Scalar::U64 => Item::I64,
            _ => Item::I32,
        })
    }

    pub fn is_vector(self) -> bool {
        self.count > 1
    }

    pub fn is_float(self) -> bool {
        matches!(self.item, Item::F32 | Item::F64)
    }

    pub fn is_mask(self) -> bool {
        matches!(self.item, Item::Mask32 | Item::Mask64)
    }

    pub fn item_bits(self) -> u32 {
        match self.item {
            Item::Nothing | Item::Bool => 8,
            Item::I32 | Item::F32 | Item::Mask32 => 32,
            Item::I64 | Item::F64 | Item::Mask64 => 64,
        }
    }

    pub fn bytes(self) -> usize {
        self.count * self.item_bits() as usize / 8
    }

    /// A scalar, or a vector of the same size, with other items.
    pub fn with(self, item: Item) -> Type {
        let one = Type::scalar(item);
        if self.is_vector() { Type { item, count: self.bytes() / one.bytes() } } else { one }
    }

    /// The same for the register of a type.
    pub fn holding(self, ty: Scalar) -> Type {
        self.with(if ty == Scalar::Bool && self.is_vector() { Item::Mask32 } else { Type::of(ty).item })
    }

    pub fn as_int(self) -> Type {
        self.with(if self.item_bits() == 64 { Item::I64 } else { Item::I32 })
    }

    pub fn as_float(self) -> Type {
        self.with(if self.item_bits() == 64 { Item::F64 } else { Item::F32 })
    }

    /// The type of a comparison of these.
    pub fn condition(self) -> Type {
        match self.item_bits() {
            _ if !self.is_vector() => Type::BOOL,
            64 => self.with(Item::Mask64),
            _ => self.with(Item::Mask32),
        }
    }

    /// What memory holds when it holds this register as it is.
    pub fn stored(self) -> Scalar {
        match self.item {
            Item::Nothing | Item::Bool => Scalar::Bool,
            Item::F32 => Scalar::F32,
            Item::F64 => Scalar::F64,
            Item::I32 | Item::Mask32 => Scalar::U32,
            Item::I64 | Item::Mask64 => Scalar::U64,
        }
    }
}

impl Isa {
    pub fn bytes(self) -> usize {
        match self {
            Isa::Narrow => 16,
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
        }
    }

    pub fn is_wide(self) -> bool {
        self != Isa::Narrow
    }

    /// The vector register of a type.
    pub fn vector(self, ty: Scalar) -> Type {
        Type { item: Item::I32, count: self.bytes() / 4 }.holding(ty)
    }

    pub fn per_vector(self, ty: Scalar) -> usize {
        self.vector(ty).count
    }

    /// Whether it has masked loads and stores of these scalars.
    pub fn masks(self, ty: Scalar) -> bool {
        self == Isa::Avx512 || self.gathers(ty)
    }

    pub fn gathers(self, ty: Scalar) -> bool {
        self.is_wide() && ty.bytes() >= 4
    }

    pub fn scatters(self, ty: Scalar) -> bool {
        self == Isa::Avx512 && self.gathers(ty)
    }
}
