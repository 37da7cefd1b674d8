//! Writes well-typed, race-free programs, as [marked](crate::marked) text.
//!
//! A thread writes only elements that are its own, and folds what it computes into the digest `h`. Every loop is
//! short whatever the arguments are. No NaN's bits are ever looked at.

mod boundary;
mod collective;
mod common;
mod expression;
mod function;
mod index;
mod kernel;
mod memory;
mod own;
mod statement;
mod sweep;

use std::collections::BTreeSet;
use std::fmt;

use kern_ir::{Constant, Scalar};

pub use collective::COLLECTIVES;
pub use function::CONSTANTS_DIFFER;

use crate::random::Random;

/// The program of this seed, whose kernel is `generated`.
pub fn program(seed: u64) -> String {
    let mut random = Random(seed);
    let types = (0..3).map(|_| random.pick(&Scalar::ALL[1..])).chain([Scalar::I64, Scalar::I32, Scalar::F32]);
    let (types, daring) = (types.collect(), random.pick(&[0, 0, 0, 5, 10, 30]));
    Generator { types, daring, ..Generator::new(random) }.kernel()
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Scalar(Scalar),
    Array(Scalar, usize),
    Tuple(Scalar, Scalar),
    Pair(Scalar, Scalar),
}

impl Type {
    /// What follows a value's name to reach each of its scalars.
    fn members(self) -> Vec<(String, Scalar)> {
        match self {
            Type::Scalar(ty) => vec![(String::new(), ty)],
            Type::Array(ty, len) => (0..len).map(|item| (format!("[{item}]"), ty)).collect(),
            Type::Tuple(a, b) => vec![(".0".to_owned(), a), (".1".to_owned(), b)],
            Type::Pair(a, b) => vec![(".first".to_owned(), a), (".second".to_owned(), b)],
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Scalar(ty) => write!(f, "{ty}"),
            Type::Array(ty, len) => write!(f, "[{ty}; {len}]"),
            Type::Tuple(a, b) => write!(f, "({a}, {b})"),
            Type::Pair(a, b) => write!(f, "Pair<{a}, {b}>"),
        }
    }
}

#[derive(Clone)]
struct Variable {
    name: String,
    ty: Type,
    mutable: bool,
    /// Whether the whole block agrees on it.
    uniform: bool,
    /// Whether it is an `i64` that is seldom negative or large.
    natural: bool,
}

/// A memory array that no thread writes while it is in scope.
#[derive(Clone)]
struct Readable {
    name: String,
    scalar: Scalar,
    /// Each dimension, and an index that is known to be inside it, if there is one.
    dims: Vec<(String, Option<String>)>,
    /// What may follow an element to reach a `scalar`, unless it is one.
    members: Vec<String>,
    /// Whether it has gaps that the language knows of, so that it cannot be seen as one row.
    has_gaps: bool,
}

impl Readable {
    fn new(name: &str, scalar: Scalar, dims: Vec<(String, Option<String>)>) -> Readable {
        Readable { name: name.to_owned(), scalar, dims, members: Vec::new(), has_gaps: false }
    }
}

#[derive(Clone)]
struct Function {
    name: String,
    /// Each type, and whether it is `mut`.
    params: Vec<(Type, bool)>,
    result: Type,
    /// The scalar of the memory array that it takes first, if it does.
    view: Option<Scalar>,
}

/// Which threads are known to run the code together.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Together {
    #[default]
    None,
    Warp,
    Block,
}

/// What the code that is being written may use.
#[derive(Clone, Default)]
struct Scope {
    variables: Vec<Variable>,
    readable: Vec<Readable>,
    functions: Vec<Function>,
    together: Together,
    /// Whether expressions must be the same throughout the block.
    uniform: bool,
    may_break: bool,
    may_return: bool,
    /// The result of the function, if this is not the kernel's own body.
    result: Option<Type>,
    loops: usize,
}

struct Generator {
    random: Random,
    /// The types that this program prefers, so that its values meet.
    types: Vec<Scalar>,
    /// The chance in a hundred that an operation which can fault is left unguarded.
    daring: usize,
    names: usize,
    scope: Scope,
    /// The items before the kernel.
    items: BTreeSet<String>,
    /// The kernel's parameters after the fixed ones.
    params: Vec<String>,
    /// Each array that threads write, with its scalar and the places in it that are this thread's own.
    outputs: Vec<memory::Output>,
    /// The formulas of the launch's extents and the thread's index in each; for blocks, the one of all threads.
    axes: Vec<(String, String)>,
    /// The threads in a block; 0 in a flat kernel.
    block: usize,
    digest_bits: usize,
}

impl Generator {
    fn new(mut random: Random) -> Generator {
        let digest_bits = random.pick(&[8, 16, 32, 64]);
        let (types, params, outputs, axes) = Default::default();
        let (scope, items) = Default::default();
        Generator { random, types, daring: 0, names: 0, scope, items, params, outputs, axes, block: 0, digest_bits }
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn dares(&mut self) -> bool {
        self.random.percent(self.daring)
    }

    fn scalar_type(&mut self) -> Scalar {
        if self.random.percent(80) { self.random.pick(&self.types) } else { self.random.pick(&Scalar::ALL) }
    }

    fn type_where(&mut self, suits: impl Fn(Scalar) -> bool) -> Scalar {
        loop {
            let ty = self.scalar_type();
            if suits(ty) {
                return ty;
            }
        }
    }

    fn number_type(&mut self) -> Scalar {
        self.type_where(|ty| ty != Scalar::Bool)
    }

    fn any_type(&mut self) -> Type {
        match self.random.below(10) {
            0..2 => Type::Array(self.scalar_type(), self.random.pick(&[1, 2, 3, 4, 4, 5, 8])),
            2 => Type::Tuple(self.scalar_type(), self.scalar_type()),
            3 => {
                self.items.insert("struct Pair<A, B> { first: A, second: B }\n".to_owned());
                Type::Pair(self.scalar_type(), self.scalar_type())
            }
            _ => Type::Scalar(self.scalar_type()),
        }
    }

    fn declare(&mut self, name: &str, ty: Type) -> &mut Variable {
        let variable = Variable { name: name.to_owned(), ty, mutable: false, uniform: false, natural: false };
        self.scope.variables.push_mut(variable)
    }

    fn declare_index(&mut self, name: &str, natural: bool, uniform: bool) {
        let variable = self.declare(name, Type::Scalar(Scalar::I64));
        (variable.natural, variable.uniform) = (natural, uniform);
    }

    /// One of the variables that suit, more often a recent one.
    fn variable(&mut self, suits: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let usable = |variable: &&Variable| (variable.uniform || !self.scope.uniform) && suits(variable);
        let found: Vec<_> = self.scope.variables.iter().filter(usable).collect();
        let mut any = || self.random.below(found.len().max(1));
        found.get(any().max(any())).map(|&variable| variable.clone())
    }

    /// Writes code whose declarations and settings end with it.
    fn nested<T>(&mut self, write: impl FnOnce(&mut Generator) -> T) -> T {
        let outer = self.scope.clone();
        let written = write(self);
        self.scope = outer;
        written
    }

    fn uniformly(&mut self, write: impl FnOnce(&mut Generator) -> String) -> String {
        self.nested(|g| {
            g.scope.uniform = true;
            write(g)
        })
    }

    fn literal(&mut self, ty: Scalar) -> String {
        literal(self.random.scalar(ty))
    }

    fn list(&mut self, count: usize, mut write: impl FnMut(&mut Generator) -> String) -> String {
        (0..count).map(|_| write(self)).collect::<Vec<_>>().join(", ")
    }
}

fn literal(value: Constant) -> String {
    let ty = value.ty;
    let text = match value.as_float() {
        _ if ty == Scalar::Bool => value.as_bool().to_string(),
        _ if ty.is_int() => format!("{}{ty}", value.as_int()),
        float if float.is_nan() => format!("{ty}::NAN"),
        float if float.is_infinite() => format!("{}{ty}::INFINITY", if float < 0.0 { "-" } else { "" }),
        float => format!("{float:?}{ty}"),
    };
    if text.starts_with('-') { format!("({text})") } else { text }
}

/// The digest of a named value, as a `u64`, with all NaNs alike.
fn digest(name: &str, ty: Type) -> String {
    let of = |(member, ty): (String, Scalar)| match format!("{name}{member}") {
        place if ty.is_float() => {
            format!("(if is_nan({place}) {{ 7u64 }} else {{ bitcast::<u{}>({place}) as u64 }})", ty.bits())
        }
        place => format!("({place} as u64)"),
    };
    ty.members().into_iter().map(of).reduce(|all, next| format!("({all} * 33 + {next})")).unwrap_or_default()
}
