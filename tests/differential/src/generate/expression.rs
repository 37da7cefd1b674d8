//! Expressions of every type.

use kern_ir::{Constant, Scalar};

use super::{Generator, Type, literal};
use crate::marked::or_simply;

pub const COMPARISONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];

impl Generator {
    pub(super) fn value(&mut self, ty: Type, depth: usize) -> String {
        let less = depth.saturating_sub(1);
        let is_leaf = |g: &mut Generator| !matches!(ty, Type::Scalar(_)) && g.random.percent(35);
        if is_leaf(self)
            && let Some(variable) = self.variable(|variable| variable.ty == ty)
        {
            return variable.name;
        }
        match (ty, if depth == 0 { 99 } else { self.random.below(10) }) {
            (Type::Scalar(ty), _) => self.scalar(ty, depth),
            (_, 0) => self.choice(ty, less),
            (Type::Array(ty, len), 1) => format!("[{}; {len}]", self.scalar(ty, less)),
            (Type::Array(item, _), 2 | 3) if item != Scalar::Bool => {
                let (left, operator) = (self.value(ty, less), self.random.pick(&["+", "-", "*"]));
                let right = self.random.pick(&[ty, Type::Scalar(item)]);
                format!("({left} {operator} {})", self.value(right, less))
            }
            (Type::Array(item, len), 4) if item != Scalar::Bool => {
                let from = self.scalar_type();
                format!("({} as {ty})", self.value(Type::Array(from, len), less))
            }
            (Type::Array(item, _), 5) if item != Scalar::Bool => {
                format!("{}({}, {})", self.random.pick(&["min", "max"]), self.value(ty, less), self.value(ty, less))
            }
            (Type::Array(ty, len), _) => format!("[{}]", self.list(len, |g| g.scalar(ty, less.min(1)))),
            (Type::Tuple(a, b), _) => format!("({}, {})", self.scalar(a, less), self.scalar(b, less)),
            (Type::Pair(a, b), _) => {
                format!("(Pair {{ first: {}, second: {} }})", self.scalar(a, less), self.scalar(b, less))
            }
        }
    }

    fn choice(&mut self, ty: Type, depth: usize) -> String {
        format!("(if {} {{ {} }} else {{ {} }})", self.condition(depth), self.value(ty, depth), self.value(ty, depth))
    }

    pub(super) fn condition(&mut self, depth: usize) -> String {
        self.scalar(Scalar::Bool, depth + 1)
    }

    pub(super) fn scalar(&mut self, ty: Scalar, depth: usize) -> String {
        let text = match self.random.below(21) {
            _ if depth == 0 => self.leaf(ty),
            0 => self.leaf(ty),
            1 => self.choice(Type::Scalar(ty), depth - 1),
            2..5 => self.load(ty, depth - 1).unwrap_or_else(|| self.leaf(ty)),
            5 => self.item(ty, depth - 1),
            6 | 7 if let Some(call) = self.call(ty, depth - 1) => call,
            20 if let Some(effect) = self.effect(depth - 1) => format!("({{ {effect} {} }})", self.leaf(ty)),
            _ if ty == Scalar::Bool => self.boolean(depth - 1),
            8 | 9 => {
                let from = self.scalar_type();
                format!("({} as {ty})", self.scalar(from, depth - 1))
            }
            10 | 11 => format!("({} as {ty})", self.index(depth)),
            _ if ty.is_int() => self.integer(ty, depth - 1),
            _ => self.float(ty, depth - 1),
        };
        or_simply(&literal(Constant::TRUE.cast(ty)), &text)
    }

    /// `value` of the type `from`, as one of the type `to`.
    pub(super) fn convert(value: String, from: Scalar, to: Scalar) -> String {
        match to {
            _ if from == to => value,
            Scalar::Bool => format!("({value} > 2)"),
            _ => format!("({value} as {to})"),
        }
    }

    fn leaf(&mut self, ty: Scalar) -> String {
        let has_one = |of: Type| of.members().iter().any(|member| member.1 == ty);
        let variable = match self.random.below(10) {
            0..2 => None,
            2 => self.variable(|_| true),
            _ => self.variable(|variable| has_one(variable.ty)).or_else(|| self.variable(|_| true)),
        };
        let Some(variable) = variable else { return self.literal(ty) };
        let mut members = variable.ty.members();
        members.retain(|member| member.1 == ty || !has_one(variable.ty));
        let (member, from) = self.random.pick(&members);
        Self::convert(variable.name + &member, from, ty)
    }

    /// An item of a value array or of a table, at a run-time index.
    fn item(&mut self, ty: Scalar, depth: usize) -> String {
        let (name, from, len) = match self.variable(|variable| matches!(variable.ty, Type::Array(..))) {
            Some(super::Variable { name, ty: Type::Array(from, len), .. }) if self.random.percent(70) => {
                (name, from, len)
            }
            _ => {
                let (name, len) = (self.name("TABLE"), self.random.pick(&[1, 2, 3, 4, 7, 16]));
                let items = self.list(len, |g| g.literal(ty));
                self.items.insert(crate::marked::optional(&format!("const {name} = [{items}];\n")));
                (name, ty, len)
            }
        };
        let at = self.index_into(&len.to_string(), depth);
        Self::convert(format!("({{ let at = {at}; {name}[at] }})"), from, ty)
    }

    fn boolean(&mut self, depth: usize) -> String {
        match self.random.below(12) {
            0..5 => self.index_condition(depth),
            5 | 6 if depth > 0 => {
                let operator = self.random.pick(&["&&", "&&", "||", "||", "&", "|", "^", "==", "!="]);
                format!("({} {operator} {})", self.scalar(Scalar::Bool, depth), self.scalar(Scalar::Bool, depth))
            }
            7 => format!("(!{})", self.scalar(Scalar::Bool, depth)),
            8 => {
                let (ty, operator) = (self.any_type(), self.random.pick(&["==", "!="]));
                format!("({} {operator} {})", self.value(ty, depth), self.value(ty, depth))
            }
            9 if self.random.percent(40) => {
                let ty = self.type_where(Scalar::is_float);
                format!("{}({})", self.random.pick(&["is_nan", "is_finite"]), self.scalar(ty, depth))
            }
            _ => {
                let (ty, operator) = (self.number_type(), self.random.pick(&COMPARISONS));
                format!("({} {operator} {})", self.scalar(ty, depth), self.scalar(ty, depth))
            }
        }
    }

    fn apply(&mut self, functions: &[&str], arity: usize, ty: Scalar, depth: usize) -> String {
        format!("{}({})", self.random.pick(functions), self.list(arity, |g| g.scalar(ty, depth)))
    }

    fn infix(&mut self, operators: &[&str], ty: Scalar, depth: usize) -> String {
        format!("({} {} {})", self.scalar(ty, depth), self.random.pick(operators), self.scalar(ty, depth))
    }

    fn divisor(&mut self, ty: Scalar, depth: usize) -> String {
        match self.random.scalar(ty) {
            _ if self.dares() => format!("({{ let by = {}; by }})", self.scalar(ty, depth)),
            constant if constant.bits != 0 && self.random.percent(60) => literal(constant),
            _ => format!("({{ let by = {}; if by == 0 {{ 1{ty} }} else {{ by }} }})", self.scalar(ty, depth)),
        }
    }

    fn integer(&mut self, ty: Scalar, depth: usize) -> String {
        const COUNTS: [&str; 6] = ["abs", "sign", "count_ones", "leading_zeros", "trailing_zeros", "reverse_bits"];
        match self.random.below(20) {
            0..6 => self.infix(&["+", "+", "-", "*", "&", "|", "^"], ty, depth),
            6..9 => {
                format!("({} {} {})", self.scalar(ty, depth), self.random.pick(&["/", "%"]), self.divisor(ty, depth))
            }
            9..12 => {
                let (value, operator) = (self.scalar(ty, depth), self.random.pick(&["<<", ">>"]));
                if self.random.percent(60) {
                    return format!("({value} {operator} {})", self.random.below(ty.bits() as usize));
                }
                let count = self.type_where(Scalar::is_int);
                format!("({value} {operator} ({{ let by = {}; by }}))", self.scalar(count, depth))
            }
            12 => format!(
                "({}{})",
                if ty.is_signed() { self.random.pick(&["-", "!"]) } else { "!" },
                self.scalar(ty, depth)
            ),
            13 | 14 => self.apply(&COUNTS, 1, ty, depth),
            15 | 16 => self.apply(&["min", "max", "min", "max", "mul_hi", "rotate_left", "rotate_right"], 2, ty, depth),
            17 => self.apply(&["clamp"], 3, ty, depth),
            18 => {
                let function = self.random.pick(&["div_ceil", "div_euclid", "rem_euclid"]);
                format!("{function}({}, {})", self.scalar(ty, depth), self.divisor(ty, depth))
            }
            _ => {
                let narrow = self.type_where(|narrow| narrow == ty || narrow.widens_to(ty));
                format!("({} + {})", self.scalar(ty, depth), self.scalar(narrow, depth))
            }
        }
    }

    fn float(&mut self, ty: Scalar, depth: usize) -> String {
        const UNARY: [&str; 8] = ["abs", "sign", "sqrt", "floor", "ceil", "trunc", "round", "round_even"];
        match self.random.below(20) {
            0..8 => self.infix(&["+", "+", "-", "-", "*", "*", "*", "/", "/", "%"], ty, depth),
            8 => format!("(-{})", self.scalar(ty, depth)),
            9..13 => self.apply(&UNARY, 1, ty, depth),
            13 | 14 => self.apply(&["min", "max", "min", "max", "div_euclid", "rem_euclid"], 2, ty, depth),
            15 | 16 => self.apply(&["fma", "fma", "clamp", "lerp"], 3, ty, depth),
            17 => format!("copysign({}, max({}, -1))", self.scalar(ty, depth), self.scalar(ty, depth)),
            18 => {
                // Such bits may be a signalling NaN, which `min` and `max` must ignore as they do a quiet one.
                let from = self.type_where(|from| from.is_int() && from.bits() == ty.bits());
                format!("bitcast::<{ty}>({})", self.scalar(from, depth))
            }
            _ => {
                let vector = Type::Array(ty, 3);
                let (a, b) = (self.value(vector, depth), self.value(vector, depth));
                self.random.pick(&[format!("dot({a}, {b})"), format!("cross({a}, {b}).y"), format!("length({a})")])
            }
        }
    }
}
