//! Types, and the implicit conversions between them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use kern_grammar::{Span, ast};
use kern_ir::{Group, Scalar};

use crate::check::Def;
use crate::value::{Shared, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// After an error, or where an unknown constant decides. It fits everything.
    Unknown,
    /// Of an expression that does not finish.
    Never,
    /// Of an untyped integer, until its context gives it a type.
    Int,
    /// Of an untyped float.
    Float,
    Scalar(Scalar),
    Array(Arc<Type>, Len),
    Tuple(Arc<[Type]>),
    Struct(Arc<Struct>),
    Memory(Arc<Memory>),
    Str,
    Function(Arc<FunctionType>),
    Kernel,
    Block,
    Warp(Len),
    /// A generic parameter of a signature that is being matched against a call.
    Param(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Len {
    Known(i64),
    /// An unknown constant, or a memory array's run-time dimension.
    Unknown,
    Param(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Memory {
    pub element: Type,
    pub dims: Vec<Len>,
    pub writable: bool,
    /// Whether it is `shared`; a parameter does not know until it is called.
    pub shared: Option<bool>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FunctionType {
    pub params: Vec<Type>,
    pub result: Type,
}

#[derive(Debug)]
pub struct Struct {
    pub name: ast::Name,
    /// `None` for the stand-in of an unbounded `T`, and for the type of `thread_idx`.
    pub def: Option<Shared<Def>>,
    pub arguments: Vec<Argument>,
    pub fields: Vec<Field>,
    size: u64,
    parts: Parts,
}

#[derive(Debug)]
pub struct Field {
    pub name: ast::Name,
    pub ty: Type,
    pub spelling: VectorSpelling,
}

/// How many indices lead from a declared type to one that was spelt `vecN`, if any do.
pub type VectorSpelling = Option<usize>;

/// The value of a generic parameter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Type(Type),
    Const(Value),
}

/// What occurs anywhere within a type.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parts {
    pub unknown: bool,
    pub untyped: bool,
    /// A `str`, a function or a kernel.
    pub compile_time: bool,
}

/// How well an argument fits its parameter; less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Exact,
    Literal,
    /// To an integer of this many bits; an integer literal to any float counts as 0.
    Converted(u32),
}

impl Struct {
    pub fn new(name: ast::Name, def: Option<Shared<Def>>, arguments: Vec<Argument>, fields: Vec<Field>) -> Struct {
        let all = Type::Tuple(fields.iter().map(|field| field.ty.clone()).collect());
        Struct { name, def, arguments, fields, size: all.size(), parts: all.parts() }
    }

    fn identity(&self) -> (Span, &[Argument]) {
        (self.name.span, &self.arguments)
    }
}

impl PartialEq for Struct {
    fn eq(&self, other: &Struct) -> bool {
        self.identity() == other.identity() && self.def == other.def
    }
}

impl Eq for Struct {}

impl Hash for Struct {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Len {
    pub fn known(self) -> Option<i64> {
        if let Len::Known(len) = self { Some(len) } else { None }
    }

    /// Whether the two may be equal.
    pub fn fits(self, other: Len) -> bool {
        self == other || self == Len::Unknown || other == Len::Unknown
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Type {
        Type::Scalar(scalar)
    }
}

impl Type {
    pub const BOOL: Type = Type::Scalar(Scalar::Bool);
    pub const I64: Type = Type::Scalar(Scalar::I64);

    pub fn unit() -> Type {
        Type::Tuple(Arc::default())
    }

    pub fn array(item: Type, len: Len) -> Type {
        Type::Array(Arc::new(item), len)
    }

    /// What an unbounded `T` is where its item is defined: a type of which nothing is known but its name.
    pub fn stand_in(name: &ast::Name) -> Type {
        Type::Struct(Arc::new(Struct::new(name.clone(), None, Vec::new(), Vec::new())))
    }

    pub fn is_stand_in(&self) -> bool {
        matches!(self, Type::Struct(record) if record.def.is_none() && record.fields.is_empty())
    }

    /// The type of `thread_idx` and its kin.
    pub fn dim3() -> Type {
        let name = |text: &str| ast::Name { text: text.into(), span: Span::default() };
        let fields = ["x", "y", "z"].map(|field| Field { name: name(field), ty: Type::I64, spelling: None });
        Type::Struct(Arc::new(Struct::new(name("Dim3"), None, Vec::new(), fields.into())))
    }

    /// What may follow a `.` on a value of this type, other than a method.
    pub fn field_names(&self) -> Vec<String> {
        match self {
            Type::Struct(record) => record.fields.iter().map(|field| field.name.text.to_string()).collect(),
            Type::Tuple(items) => (0..items.len()).map(|at| at.to_string()).collect(),
            Type::Array(_, len) => {
                ["x", "y", "z", "w"].into_iter().take(len.known().unwrap_or(4) as usize).map(String::from).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Type::Unknown)
    }

    pub fn is_unit(&self) -> bool {
        matches!(self, Type::Tuple(items) if items.is_empty())
    }

    /// Whether nothing more should be said about a value of this type.
    pub fn is_silent(&self) -> bool {
        matches!(self, Type::Unknown | Type::Never)
    }

    pub fn scalar(&self) -> Option<Scalar> {
        if let Type::Scalar(scalar) = self { Some(*scalar) } else { None }
    }

    pub fn memory(&self) -> Option<&Memory> {
        if let Type::Memory(memory) = self { Some(memory) } else { None }
    }

    pub fn is_int(&self) -> bool {
        *self == Type::Int || self.scalar().is_some_and(Scalar::is_int)
    }

    pub fn is_float(&self) -> bool {
        *self == Type::Float || self.scalar().is_some_and(Scalar::is_float)
    }

    pub fn is_group(&self) -> bool {
        matches!(self, Type::Block | Type::Warp(_))
    }

    pub fn group(&self) -> Option<Group> {
        match self {
            Type::Block => Some(Group::Block),
            Type::Warp(Len::Known(width @ (1 | 2 | 4 | 8 | 16 | 32))) => Some(Group::Warp(*width as u32)),
            _ => None,
        }
    }

    /// The innermost item type of a value array; any other type as it is.
    pub fn leaf(&self) -> &Type {
        if let Type::Array(item, _) = self { item.leaf() } else { self }
    }

    /// The same nest of value arrays around another leaf.
    pub fn with_leaf(&self, leaf: Type) -> Type {
        if let Type::Array(item, len) = self { Type::array(item.with_leaf(leaf), *len) } else { leaf }
    }

    /// The types of a tuple's or struct's fields.
    pub fn fields(&self) -> Vec<&Type> {
        match self {
            Type::Tuple(items) => items.iter().collect(),
            Type::Struct(record) => record.fields.iter().map(|field| &field.ty).collect(),
            _ => Vec::new(),
        }
    }

    /// How many scalars a value has, with 1 for each part that has none.
    pub fn size(&self) -> u64 {
        match self {
            Type::Array(item, len) => item.size().saturating_mul(len.known().unwrap_or(1) as u64).max(1),
            Type::Tuple(items) => items.iter().map(Type::size).fold(0, u64::saturating_add).max(1),
            Type::Struct(record) => record.size,
            _ => 1,
        }
    }

    pub fn parts(&self) -> Parts {
        let none = Parts::default();
        match self {
            Type::Unknown | Type::Warp(Len::Unknown) => Parts { unknown: true, ..none },
            Type::Int | Type::Float => Parts { untyped: true, ..none },
            Type::Str | Type::Function(_) | Type::Kernel => Parts { compile_time: true, ..none },
            Type::Array(item, Len::Unknown) => Parts { unknown: true, ..item.parts() },
            Type::Array(item, _) => item.parts(),
            Type::Memory(memory) => memory.element.parts(),
            Type::Struct(record) => record.parts,
            Type::Tuple(items) => items.iter().map(Type::parts).fold(none, |a, b| Parts {
                unknown: a.unknown || b.unknown,
                untyped: a.untyped || b.untyped,
                compile_time: a.compile_time || b.compile_time,
            }),
            _ => none,
        }
    }

    pub fn is_untyped(&self) -> bool {
        self.parts().untyped
    }

    /// The type that this becomes with no context.
    pub fn defaulted(&self) -> Type {
        match self {
            Type::Int => Type::I64,
            Type::Float => Scalar::F32.into(),
            Type::Array(item, len) if item.is_untyped() => Type::array(item.defaulted(), *len),
            Type::Tuple(items) if self.is_untyped() => Type::Tuple(items.iter().map(Type::defaulted).collect()),
            _ => self.clone(),
        }
    }

    /// How well a value of this type converts to `to`, if it does so implicitly.
    pub fn rank(&self, to: &Type) -> Option<Rank> {
        match (self, to) {
            (Type::Scalar(from), Type::Scalar(to)) if from.widens_to(*to) => Some(Rank::Converted(to.bits())),
            _ => self.rank_without_widening(to),
        }
    }

    pub fn rank_without_widening(&self, to: &Type) -> Option<Rank> {
        match (self, to) {
            (Type::Unknown | Type::Never, _) | (_, Type::Unknown) => Some(Rank::Exact),
            (Type::Int, Type::Scalar(Scalar::I64)) | (Type::Float, Type::Scalar(Scalar::F32)) => Some(Rank::Exact),
            (Type::Int, Type::Scalar(_)) if to.is_int() => Some(Rank::Literal),
            (Type::Float, Type::Scalar(_)) if to.is_float() => Some(Rank::Literal),
            (Type::Int, _) if to.is_float() => Some(Rank::Converted(0)),
            (Type::Array(a, m), Type::Array(b, n)) if m.fits(*n) => a.rank_without_widening(b),
            (Type::Tuple(a), Type::Tuple(b)) if a.len() == b.len() => a
                .iter()
                .zip(b.iter())
                .try_fold(Rank::Exact, |worst, (a, b)| Some(worst.max(a.rank_without_widening(b)?))),
            (Type::Memory(a), Type::Memory(b)) if a.dims.len() == b.dims.len() && a.writable >= b.writable => a
                .element
                .rank_without_widening(&b.element)
                .filter(|_| a.dims.iter().zip(&b.dims).all(|(m, n)| m.fits(*n))),
            (Type::Function(a), Type::Function(b)) => {
                let same = a.params.len() == b.params.len() && a.params.iter().zip(&b.params).all(|(a, b)| a.fits(b));
                (same && a.result.fits(&b.result)).then_some(Rank::Exact)
            }
            (Type::Struct(a), Type::Struct(b)) => {
                let same = a.name.span == b.name.span && a.arguments.iter().zip(&b.arguments).all(|(a, b)| a.fits(b));
                same.then_some(Rank::Exact)
            }
            (Type::Warp(a), Type::Warp(b)) => a.fits(*b).then_some(Rank::Exact),
            _ => (self == to).then_some(Rank::Exact),
        }
    }

    /// Whether a value of this type is a value of `to`, once its literals have types.
    pub fn fits(&self, to: &Type) -> bool {
        self.rank_without_widening(to).is_some()
    }

    /// The type that two operands share, if they do: the integer that holds the other, or the typed one of the two.
    pub fn meet(&self, other: &Type) -> Option<Type> {
        match (self, other) {
            (Type::Scalar(a), Type::Scalar(b)) if a.widens_to(*b) => Some(other.clone()),
            (Type::Scalar(a), Type::Scalar(b)) if b.widens_to(*a) => Some(self.clone()),
            _ => self.meet_without_widening(other),
        }
    }

    pub fn meet_without_widening(&self, other: &Type) -> Option<Type> {
        match (self, other) {
            (Type::Never, any) | (any, Type::Never) => Some(any.clone()),
            (Type::Unknown, _) | (_, Type::Unknown) => Some(Type::Unknown),
            (Type::Array(a, m), Type::Array(b, n)) if m.fits(*n) => {
                Some(Type::array(a.meet_without_widening(b)?, if *m == Len::Unknown { *n } else { *m }))
            }
            (Type::Tuple(a), Type::Tuple(b)) if a.len() == b.len() => {
                a.iter().zip(b.iter()).map(|(a, b)| a.meet_without_widening(b)).collect::<Option<_>>().map(Type::Tuple)
            }
            _ if self.fits(other) => Some(other.clone()),
            _ => other.fits(self).then(|| self.clone()),
        }
    }
}

impl Argument {
    fn fits(&self, other: &Argument) -> bool {
        match (self, other) {
            (Argument::Type(a), Argument::Type(b)) => a.fits(b),
            (Argument::Const(a), Argument::Const(b)) => a == b || a.is_unknown() || b.is_unknown(),
            _ => false,
        }
    }

    pub fn is_unknown(&self) -> bool {
        match self {
            Argument::Type(ty) => ty.parts().unknown,
            Argument::Const(value) => value.is_unknown(),
        }
    }
}

/// Items with commas between them.
pub fn commas<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Len {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.known().map_or(Ok(()), |len| write!(f, "{len}"))?;
        if self.known().is_none() { f.write_str("_") } else { Ok(()) }
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Argument::Type(ty) => ty.fmt(f),
            Argument::Const(value) => value.fmt(f),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Unknown | Type::Param(_) => f.write_str("_"),
            Type::Never => f.write_str("!"),
            Type::Int => f.write_str("{integer}"),
            Type::Float => f.write_str("{float}"),
            Type::Scalar(scalar) => scalar.fmt(f),
            Type::Array(item, len) => write!(f, "[{item}; {len}]"),
            Type::Tuple(items) if items.len() == 1 => write!(f, "({},)", items[0]),
            Type::Tuple(items) => write!(f, "({})", commas(items.iter())),
            Type::Struct(record) if record.arguments.is_empty() => f.write_str(&record.name.text),
            Type::Struct(record) => write!(f, "{}<{}>", record.name.text, commas(&record.arguments)),
            Type::Memory(memory) => {
                write!(f, "{}{}[{}]", if memory.writable { "mut " } else { "" }, memory.element, commas(&memory.dims))
            }
            Type::Str => f.write_str("str"),
            Type::Function(function) if function.result.is_unit() => write!(f, "fn({})", commas(&function.params)),
            Type::Function(function) => write!(f, "fn({}) -> {}", commas(&function.params), function.result),
            Type::Kernel => f.write_str("kernel"),
            Type::Block => f.write_str("Block"),
            Type::Warp(width) => write!(f, "Warp<{width}>"),
        }
    }
}

/// The types that a generic parameter admits, as a set: one bit for each scalar, one for groups, one for the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bound(u16);

impl Bound {
    pub const NOTHING: Bound = Bound(0);
    pub const GROUP: Bound = Bound(1 << 13);
    pub const ANY: Bound = Bound((1 << 15) - 1);
    pub const NAMES: [&str; 6] = ["Float", "Signed", "Unsigned", "Int", "Num", "Scalar"];

    pub fn of(test: impl Fn(Scalar) -> bool) -> Bound {
        Bound(Scalar::ALL.into_iter().filter(|&scalar| test(scalar)).map(|scalar| 1 << scalar as u16).sum())
    }

    pub fn named(name: &str) -> Option<Bound> {
        Some(match name {
            "Float" => Bound::of(Scalar::is_float),
            "Signed" => Bound::of(Scalar::is_signed),
            "Unsigned" => Bound::of(Scalar::is_unsigned),
            "Int" => Bound::of(Scalar::is_int),
            "Num" => Bound::of(|scalar| scalar != Scalar::Bool),
            "Scalar" => Bound::of(|_| true),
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
            Type::Unknown | Type::Never => true,
            Type::Scalar(scalar) => self.0 >> *scalar as u16 & 1 == 1,
            Type::Block | Type::Warp(_) => self.includes(Bound::GROUP),
            Type::Memory(_) => false,
            _ => self == Bound::ANY,
        }
    }

    /// One type for each member of a closed set.
    pub fn members(self) -> Vec<Type> {
        let all = Scalar::ALL.into_iter().map(Type::from).chain([Type::Block, Type::Warp(Len::Unknown)]);
        all.filter(|ty| self.admits(ty)).collect()
    }

    /// The member that literals of type `ty` become when nothing else decides.
    pub fn default_for(self, ty: &Type) -> Type {
        use Scalar::*;
        let preferred = [I64, U64, I32, U32, I16, U16, I8, U8, F32, F64, F16, BF16].map(Type::from);
        preferred.into_iter().find(|member| self.admits(member) && ty.fits(member)).unwrap_or_else(|| ty.defaulted())
    }
}
