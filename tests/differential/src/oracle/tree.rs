//! The generator's own syntax tree, and its source text.

use std::fmt::{self, Display, Formatter};

use super::number::{Number, Scalar};

#[derive(Clone, PartialEq)]
pub enum Type {
    Scalar(Scalar),
    Array(Box<Type>, usize),
    Tuple(Box<[Type; 2]>),
    /// The struct `Pair<A, B>`.
    Pair(Box<[Type; 2]>),
}

impl Type {
    pub fn array(item: Type, len: usize) -> Type {
        Type::Array(Box::new(item), len)
    }

    pub fn members(&self) -> Vec<&Type> {
        match self {
            Type::Scalar(_) => Vec::new(),
            Type::Array(item, len) => vec![item; *len],
            Type::Tuple(members) | Type::Pair(members) => members.iter().collect(),
        }
    }

    /// The name of a member, unless it takes an index.
    pub fn field(&self, at: usize) -> Option<&'static str> {
        match self {
            Type::Tuple(_) => Some(["0", "1"][at]),
            Type::Pair(_) => Some(["first", "second"][at]),
            _ => None,
        }
    }

    /// The scalar that operators work on, if they apply.
    pub fn leaf(&self) -> Option<Scalar> {
        match self {
            Type::Scalar(scalar) => Some(*scalar),
            Type::Array(item, _) => item.leaf(),
            _ => None,
        }
    }

    pub fn with_leaf(&self, leaf: Scalar) -> Type {
        if let Type::Array(item, len) = self { Type::array(item.with_leaf(leaf), *len) } else { Type::Scalar(leaf) }
    }
}

/// An expression or a statement. Each name is declared once in a program.
#[derive(Clone)]
pub enum Expr {
    Literal(Number),
    Name(String),
    Field(Box<Expr>, usize, &'static str),
    Index(Box<[Expr; 2]>),
    /// Each member with its position, in the order of the text.
    Aggregate(Type, Vec<(usize, Expr)>),
    Repeat(Box<Expr>, usize),
    Unary(&'static str, Box<Expr>),
    /// An operator, `min` or `max`.
    Binary(&'static str, Box<[Expr; 2]>),
    Cast(Box<Expr>, Type),
    /// A conversion that the text does not show: a widening, or an untyped value that takes its context's type.
    Implicit(Box<Expr>, Scalar),
    Len(Box<Expr>),
    /// The bits of an `f64`, or 1 for a NaN.
    FloatBits(Box<Expr>),
    /// Each argument with its position, in the order of the text.
    Call(Signature, Notation, Vec<(usize, Expr)>),
    If(Box<[Expr; 3]>),
    Block(Vec<Expr>, Option<Box<Expr>>),
    /// The keywords, such as `let mut` or `const`, and then the name.
    Declare(&'static str, String, Option<Type>, Box<Expr>),
    Function(Signature, Box<Expr>),
    /// The operator before the `=` may be empty.
    Assign(&'static str, Box<[Expr; 2]>),
    For(String, Box<[Expr; 2]>),
    Range(Box<[Expr; 2]>),
    While(Box<[Expr; 2]>),
    Break,
    Continue,
    Return(Box<Expr>),
}

#[derive(Clone)]
pub struct Signature {
    pub name: String,
    pub params: Vec<Variable>,
    pub result: Type,
    pub is_closure: bool,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub mutable: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Notation {
    Positional,
    Method,
    Named,
}

impl Expr {
    pub fn binary(self, op: &'static str, right: Expr) -> Expr {
        Expr::Binary(op, Box::new([self, right]))
    }

    pub fn cast(self, to: Scalar) -> Expr {
        Expr::Cast(Box::new(self), Type::Scalar(to))
    }

    pub fn implicit(self, to: Scalar) -> Expr {
        Expr::Implicit(Box::new(self), to)
    }

    /// A literal without a suffix, in a context of that type.
    pub fn integer(value: i128, ty: Scalar) -> Expr {
        Expr::Literal(Number::untyped(value)).implicit(ty)
    }

    pub fn index(self, index: Expr) -> Expr {
        Expr::Index(Box::new([self, index]))
    }

    /// The member at a constant position of this value, whose type is `ty`.
    pub fn member(self, ty: &Type, at: usize) -> Expr {
        match ty.field(at) {
            Some(name) => Expr::Field(Box::new(self), at, name),
            None => self.index(Expr::integer(at as i128, Scalar::Signed(64))),
        }
    }

    /// The variable that this is, or is a member of.
    pub fn root(&self) -> Option<&str> {
        match self {
            Expr::Name(name) => Some(name),
            Expr::Field(whole, ..) => whole.root(),
            Expr::Index(parts) => parts[0].root(),
            _ => None,
        }
    }
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Type::Scalar(scalar) => write!(f, "{scalar}"),
            Type::Array(item, len) => write!(f, "[{item}; {len}]"),
            Type::Tuple(_) => write!(f, "({})", list(self.members())),
            Type::Pair(_) => write!(f, "Pair<{}>", list(self.members())),
        }
    }
}

impl Display for Variable {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}: {}{}", self.name, if self.mutable { "mut " } else { "" }, self.ty)
    }
}

/// Statements or items, one on each line.
pub struct Lines<'a>(pub &'a [Expr]);

impl Display for Lines<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|line| match line {
            Expr::Block(statements, None) if statements.is_empty() => Ok(()),
            Expr::Function(Signature { is_closure: false, .. }, _) | Expr::For(..) => writeln!(f, "{line}"),
            _ => writeln!(f, "{line};"),
        })
    }
}

/// An expression, in brackets if it may need them.
struct Operand<'a>(&'a Expr);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.0 {
            Expr::Implicit(inner, _) => Operand(inner).fmt(f),
            Expr::Literal(number) if number.real().is_sign_positive() => self.0.fmt(f),
            Expr::Name(_) | Expr::Field(..) | Expr::Index(_) | Expr::Call(..) | Expr::Len(_) => self.0.fmt(f),
            other => write!(f, "({other})"),
        }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let values = |members: &[(usize, Expr)]| list(members.iter().map(|(_, value)| value));
        match self {
            Expr::Literal(number) => number.fmt(f),
            Expr::Name(name) => f.write_str(name),
            Expr::Field(whole, _, name) => write!(f, "{}.{name}", Operand(whole)),
            Expr::Index(parts) => write!(f, "{}[{}]", Operand(&parts[0]), parts[1]),
            Expr::Aggregate(Type::Tuple(_), members) => write!(f, "({})", values(members)),
            Expr::Aggregate(ty @ Type::Pair(_), members) => {
                let fields = members.iter().map(|(at, value)| format!("{}: {value}", ty.field(*at).unwrap_or("")));
                write!(f, "Pair {{ {} }}", list(fields))
            }
            Expr::Aggregate(_, members) => write!(f, "[{}]", values(members)),
            Expr::Repeat(item, len) => write!(f, "[{item}; {len}]"),
            Expr::Unary(op, operand) => write!(f, "{op}{}", Operand(operand)),
            Expr::Binary(name @ ("min" | "max"), operands) => write!(f, "{name}({})", list(&operands[..])),
            Expr::Binary(op, operands) => write!(f, "{} {op} {}", Operand(&operands[0]), Operand(&operands[1])),
            Expr::Cast(value, ty) => write!(f, "{} as {ty}", Operand(value)),
            Expr::Implicit(value, _) => value.fmt(f),
            Expr::Len(array) => write!(f, "len({array})"),
            Expr::FloatBits(value) => write!(f, "float_bits({value})"),
            Expr::Call(Signature { name, params, .. }, notation, arguments) => match notation {
                Notation::Positional => write!(f, "{name}({})", values(arguments)),
                Notation::Method => write!(f, "{}.{name}({})", Operand(&arguments[0].1), values(&arguments[1..])),
                Notation::Named => {
                    let named = arguments.iter().map(|(at, value)| format!("{} = {value}", params[*at].name));
                    write!(f, "{name}({})", list(named))
                }
            },
            Expr::If(parts) => write!(f, "if {} {} else {}", Operand(&parts[0]), parts[1], parts[2]),
            Expr::Block(statements, value) => {
                let value = value.as_ref().map(ToString::to_string).unwrap_or_default();
                write!(f, "{{ {}{value} }}", Lines(statements).to_string().replace('\n', " "))
            }
            Expr::Declare(keywords, name, Some(ty), value) => write!(f, "{keywords} {name}: {ty} = {value}"),
            Expr::Declare(keywords, name, None, value) => write!(f, "{keywords} {name} = {value}"),
            Expr::Function(Signature { name, params, result, is_closure }, body) => match is_closure {
                true => write!(f, "let {name} = |{}| {body}", list(params)),
                false => write!(f, "fn {name}({}) -> {result} {body}", list(params)),
            },
            Expr::Assign(op, sides) => write!(f, "{} {op}= {}", sides[0], sides[1]),
            Expr::For(name, parts) => match &parts[0] {
                range @ Expr::Range(_) => write!(f, "for {name} in {range} {}", parts[1]),
                array => write!(f, "for {name} in {} {}", Operand(array), parts[1]),
            },
            Expr::Range(ends) => write!(f, "{}..{}", Operand(&ends[0]), Operand(&ends[1])),
            Expr::While(parts) => write!(f, "while {} {}", Operand(&parts[0]), parts[1]),
            Expr::Break => f.write_str("break"),
            Expr::Continue => f.write_str("continue"),
            Expr::Return(value) => write!(f, "return {value}"),
        }
    }
}
