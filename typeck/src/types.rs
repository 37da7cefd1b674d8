//! Types, and the implicit conversions between them.

mod bound;
mod boundary;
mod display;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use kern_grammar::{Span, ast};
use kern_ir::{Float8, Group, Scalar};

pub use self::bound::Bound;
pub use self::display::commas;
use crate::check::Def;
use crate::tree::{Expr, LocalId, TypedFn};
use crate::value::{Shared, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// It fits everything.
    Unknown(Reason),
    /// Of an expression that does not finish.
    Never,
    /// Of an untyped integer, until its context gives it a type.
    Int,
    /// Of an untyped float.
    Float,
    Scalar(Scalar),
    Float8(Float8),
    Array(Arc<Type>, Len),
    /// Its items, and its rows and columns.
    Tile(Arc<Type>, [Len; 2]),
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

/// Why a type is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// An error was reported.
    Error,
    /// A constant decides it, and is not known in this instance.
    Dependent,
    /// Nothing has said what it is: a context that gives no hint, or a generic that is not yet inferred.
    Open,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Len {
    Known(i64),
    /// A constant that is not known in this instance.
    Unknown,
    /// A memory array's dimension that is known only at run time.
    Dynamic,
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
    pub arguments: Vec<GenericArg>,
    /// Those that are declared, and then the dimensions of its arrays.
    pub fields: Vec<Field>,
    /// If it has arrays.
    pub constructor: Option<Constructor>,
    size: u64,
    parts: Parts,
}

/// How a struct with arrays is made from its declared fields, which have their positions as their locals.
#[derive(Debug)]
pub struct Constructor {
    /// Works out the dimensions, and checks them.
    pub typed_fn: Arc<TypedFn>,
    /// The local of each dimension.
    pub dims: Vec<LocalId>,
    /// The dimensions of each field.
    pub shapes: Vec<Vec<Expr>>,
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
pub enum GenericArg {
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
    /// A memory array, which makes the whole follow the rules of a view.
    pub view: bool,
    pub float8: bool,
    pub tile: bool,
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
    pub fn new(name: ast::Name, def: Option<Shared<Def>>, arguments: Vec<GenericArg>, fields: Vec<Field>) -> Struct {
        let all = Type::Tuple(fields.iter().map(|field| field.ty.clone()).collect());
        Struct { name, def, arguments, fields, constructor: None, size: all.size(), parts: all.parts() }
    }

    pub fn with_constructor(self, constructor: Constructor) -> Struct {
        Struct { constructor: Some(constructor), ..self }
    }

    /// The fields that a literal gives.
    pub fn declared_fields(&self) -> &[Field] {
        &self.fields[..self.constructor.as_ref().map_or(self.fields.len(), |it| it.typed_fn.params.len())]
    }

    /// The declaration of a field.
    pub fn syntax(&self, field: usize) -> Option<&ast::Field> {
        if let ast::ItemKind::Struct { fields, .. } = &self.def.as_ref()?.item.kind { fields.get(field) } else { None }
    }

    fn identity(&self) -> (Span, &[GenericArg]) {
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

    /// Whether it may turn out to be any length.
    pub fn is_open(self) -> bool {
        matches!(self, Len::Unknown | Len::Dynamic)
    }

    /// Whether the two may be equal.
    pub fn fits(self, other: Len) -> bool {
        self == other || self.is_open() || other.is_open()
    }
}

fn same_shape(a: &[Len; 2], b: &[Len; 2]) -> bool {
    a[0].fits(b[0]) && a[1].fits(b[1])
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Type {
        Type::Scalar(scalar)
    }
}

impl Type {
    pub const ERROR: Type = Type::Unknown(Reason::Error);
    pub const DEPENDENT: Type = Type::Unknown(Reason::Dependent);
    pub const OPEN: Type = Type::Unknown(Reason::Open);
    pub const BOOL: Type = Type::Scalar(Scalar::Bool);
    pub const I64: Type = Type::Scalar(Scalar::I64);

    pub fn unit() -> Type {
        Type::Tuple(Arc::default())
    }

    pub fn array(item: Type, len: Len) -> Type {
        Type::Array(Arc::new(item), len)
    }

    pub fn tile(item: Type, shape: [Len; 2]) -> Type {
        Type::Tile(Arc::new(item), shape)
    }

    pub fn is_tile(&self) -> bool {
        matches!(self, Type::Tile(..))
    }

    /// Whether operators and functions of scalars work on it item by item.
    pub fn has_items(&self) -> bool {
        matches!(self, Type::Array(..) | Type::Tile(..))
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
        matches!(self, Type::Unknown(_))
    }

    pub fn is_unit(&self) -> bool {
        matches!(self, Type::Tuple(items) if items.is_empty())
    }

    /// Whether nothing more should be said about a value of this type.
    pub fn suppresses_errors(&self) -> bool {
        matches!(self, Type::Unknown(_) | Type::Never)
    }

    pub fn scalar(&self) -> Option<Scalar> {
        if let Type::Scalar(scalar) = self { Some(*scalar) } else { None }
    }

    /// The scalar that holds its bits.
    pub fn storage(&self) -> Option<Scalar> {
        if self.is_float8() { Some(Scalar::U8) } else { self.scalar() }
    }

    pub fn is_float8(&self) -> bool {
        matches!(self, Type::Float8(_))
    }

    /// Whether it is, or holds, a memory array.
    pub fn is_view(&self) -> bool {
        self.parts().view
    }

    /// The struct, if an item declares it.
    pub fn declared_struct(&self) -> Option<&Struct> {
        if let Type::Struct(record) = self { record.def.as_ref().map(|_| &**record) } else { None }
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

    /// The innermost item type of a value array or a tile; any other type as it is.
    pub fn leaf(&self) -> &Type {
        if let Type::Array(item, _) | Type::Tile(item, _) = self { item.leaf() } else { self }
    }

    /// The same nest of value arrays, or the same tile, around another leaf.
    pub fn with_leaf(&self, leaf: Type) -> Type {
        match self {
            Type::Array(item, len) => Type::array(item.with_leaf(leaf), *len),
            Type::Tile(_, shape) => Type::tile(leaf, *shape),
            _ => leaf,
        }
    }

    /// The shape in which two operands meet item by item, around either's leaf. A scalar is repeated, and so is a
    /// tile's axis of 1.
    pub fn common_shape(&self, other: &Type) -> Option<Type> {
        let axis = |a: Len, b: Len| match (a, b) {
            (Len::Known(1), other) | (other, Len::Known(1)) | (Len::Unknown, other) => Some(other),
            _ => a.fits(b).then_some(a),
        };
        match (self, other) {
            (Type::Tile(item, a), Type::Tile(_, b)) => {
                Some(Type::Tile(item.clone(), [axis(a[0], b[0])?, axis(a[1], b[1])?]))
            }
            _ if !other.has_items() => Some(self.clone()),
            _ if !self.has_items() => Some(other.clone()),
            _ => self.with_leaf(Type::Str).fits(&other.with_leaf(Type::Str)).then(|| self.clone()),
        }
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

    /// How many numbers a value has. An unknown length counts as 0.
    pub fn numbers(&self) -> u64 {
        match self {
            Type::Array(item, len) => item.numbers() * len.known().unwrap_or(0) as u64,
            _ if self.storage().is_some() => 1,
            _ => self.fields().into_iter().map(Type::numbers).sum(),
        }
    }

    pub fn parts(&self) -> Parts {
        let none = Parts::default();
        match self {
            Type::Unknown(_) | Type::Warp(Len::Unknown) => Parts { unknown: true, ..none },
            Type::Int | Type::Float => Parts { untyped: true, ..none },
            Type::Str | Type::Function(_) | Type::Kernel => Parts { compile_time: true, ..none },
            Type::Array(item, Len::Unknown) => Parts { unknown: true, ..item.parts() },
            Type::Array(item, _) => item.parts(),
            Type::Tile(item, shape) => {
                Parts { tile: true, unknown: item.is_unknown() || shape.contains(&Len::Unknown), ..item.parts() }
            }
            Type::Memory(memory) => Parts { view: true, ..memory.element.parts() },
            Type::Float8(_) => Parts { float8: true, ..none },
            Type::Struct(record) => record.parts,
            Type::Tuple(items) => items.iter().map(Type::parts).fold(none, |a, b| Parts {
                unknown: a.unknown || b.unknown,
                untyped: a.untyped || b.untyped,
                compile_time: a.compile_time || b.compile_time,
                view: a.view || b.view,
                float8: a.float8 || b.float8,
                tile: a.tile || b.tile,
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
            (Type::Tile(a, m), Type::Tile(b, n)) if same_shape(m, n) => a.rank(b),
            _ => self.rank_without_widening(to),
        }
    }

    pub fn rank_without_widening(&self, to: &Type) -> Option<Rank> {
        match (self, to) {
            (Type::Unknown(_) | Type::Never, _) | (_, Type::Unknown(_)) => Some(Rank::Exact),
            (Type::Int, Type::Scalar(Scalar::I64)) | (Type::Float, Type::Scalar(Scalar::F32)) => Some(Rank::Exact),
            (Type::Int, Type::Scalar(_)) if to.is_int() => Some(Rank::Literal),
            (Type::Float, Type::Scalar(_)) if to.is_float() => Some(Rank::Literal),
            (Type::Float, Type::Float8(_)) => Some(Rank::Literal),
            (Type::Int, _) if to.is_float() || to.is_float8() => Some(Rank::Converted(0)),
            (Type::Array(a, m), Type::Array(b, n)) if m.fits(*n) => a.rank_without_widening(b),
            (Type::Tile(a, m), Type::Tile(b, n)) if same_shape(m, n) => a.rank_without_widening(b),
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
            (Type::Tile(a, m), Type::Tile(b, n)) if same_shape(m, n) => Some(self.with_leaf(a.meet(b)?)),
            _ => self.meet_without_widening(other),
        }
    }

    pub fn meet_without_widening(&self, other: &Type) -> Option<Type> {
        match (self, other) {
            (Type::Never, any) | (any, Type::Never) => Some(any.clone()),
            (unknown @ Type::Unknown(_), _) | (_, unknown @ Type::Unknown(_)) => Some(unknown.clone()),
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

impl GenericArg {
    fn fits(&self, other: &GenericArg) -> bool {
        match (self, other) {
            (GenericArg::Type(a), GenericArg::Type(b)) => a.fits(b),
            (GenericArg::Const(a), GenericArg::Const(b)) => a == b || a.is_unknown() || b.is_unknown(),
            _ => false,
        }
    }

    pub fn is_unknown(&self) -> bool {
        match self {
            GenericArg::Type(ty) => ty.parts().unknown,
            GenericArg::Const(value) => value.is_unknown(),
        }
    }
}
