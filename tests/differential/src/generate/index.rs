//! The `i64` arithmetic that range analysis reasons about.

use kern_ir::Scalar;

use super::expression::COMPARISONS;
use super::{Generator, Type};
use crate::marked::or_simply;

impl Generator {
    fn small(&mut self) -> i64 {
        self.random.pick(&[1, 1, 2, 2, 3, 4, 4, 5, 7, 8, 16, 32, 33])
    }

    /// An index that is seldom negative or large.
    pub(super) fn natural(&mut self, depth: usize) -> String {
        let less = depth.saturating_sub(1);
        let text = match if depth == 0 { 0 } else { self.random.below(20) } {
            0..3 => match self.variable(|variable| variable.natural) {
                Some(variable) if self.random.percent(88) => variable.name,
                _ => self.random.between(0, 9).to_string() + "i64",
            },
            3..6 => format!("({} + {})", self.natural(less), self.natural(less)),
            6..8 => format!("({} + {})", self.natural(less), self.small()),
            8..10 => format!("({} * {} + {})", self.natural(less), self.random.between(2, 4), self.natural(less)),
            10 => format!("({} * {} + {})", self.natural(0), self.natural(0), self.natural(less)),
            11..14 => format!("({} {} {})", self.natural(less), self.random.pick(&["/", "%", "&"]), self.small()),
            14 => format!("({} {} {})", self.natural(less), self.random.pick(&[">>", "<<"]), self.random.below(4)),
            15 => {
                let (operator, by) = (self.random.pick(&["/", "%"]), self.natural(0));
                format!("({} {operator} {})", self.natural(less), self.nonzero(by))
            }
            16 => format!("{}({}, {})", self.random.pick(&["min", "max"]), self.natural(less), self.natural(less)),
            17 => format!("max({} - {}, 0)", self.natural(less), self.natural(less)),
            18 => format!("({} {} {})", self.natural(less), self.random.pick(&["^", "|", "&"]), self.natural(0)),
            _ => format!("div_ceil({}, {})", self.natural(less), self.small()),
        };
        or_simply("1i64", &text)
    }

    fn nonzero(&mut self, value: String) -> String {
        if self.dares() { format!("({{ let by = {value}; by }})") } else { format!("max({value}, 1)") }
    }

    /// Any index.
    pub(super) fn index(&mut self, depth: usize) -> String {
        let less = depth.saturating_sub(1);
        let text = match if depth == 0 { self.random.below(4) } else { self.random.below(28) } {
            0 | 1 if let Some(variable) = self.variable(|it| it.ty == Type::Scalar(Scalar::I64)) => variable.name,
            0..4 => return self.natural(depth),
            4..7 => format!("({} {} {})", self.index(less), self.random.pick(&["+", "-", "-"]), self.index(less)),
            7..9 => format!("({} - {})", self.index(less), self.small()),
            9 => format!("({} * {})", self.index(less), self.random.pick(&[-1, -2, 2, 3, 4, 256, 65536, 1 << 30])),
            10 => format!("({} * {})", self.index(less), self.index(less)),
            11..14 => {
                let by = self.small() * self.random.pick(&[1, 1, 1, -1]);
                format!("({} {} {by})", self.index(less), self.random.pick(&["/", "%", "&", "|", "^"]))
            }
            14 => {
                let count = self.random.pick(&[1, 2, 3, 5, 16, 31, 32, 63]);
                format!("({} {} {count})", self.index(less), self.random.pick(&[">>", ">>", "<<"]))
            }
            15 | 16 => format!("{}({}, {})", self.random.pick(&["min", "max"]), self.index(less), self.index(less)),
            17 => format!("{}({})", self.random.pick(&["abs", "-", "!"]), self.index(less)),
            18 | 19 => {
                let through = self.random.pick(&["i32", "i32", "u32", "u32", "u8", "i8", "u16", "i16", "u64"]);
                let step = self.random.pick(&["", "", " + 1", " - 1", " * 3", " / 3", " >> 1", " % 5", " << 2"]);
                format!("((({} as {through}){step}) as i64)", self.index(less))
            }
            20 => {
                let (a, b) = (self.index(less), self.index(less));
                format!("(if {} {{ {a} }} else {{ {b} }})", self.index_condition(less))
            }
            21 => {
                let (function, by) = (self.random.pick(&["div_ceil", "div_euclid", "rem_euclid"]), self.index(0));
                format!("{function}({}, {})", self.index(less), self.nonzero(by))
            }
            22 => {
                let (operator, by) = (self.random.pick(&["/", "%"]), self.index(less));
                format!("({} {operator} {})", self.index(less), self.nonzero(by))
            }
            23 => format!("({} + ({}))", self.index(less), self.random.extreme()),
            24 if let Some(load) = self.load(Scalar::I64, less) => load,
            25 | 26 => format!("({} as i64)", self.coordinate(depth + 1)),
            _ => {
                let ty = self.type_where(Scalar::is_int);
                format!("({} as i64)", self.scalar(ty, less))
            }
        };
        or_simply("1i64", &text)
    }

    /// An `f32` whose range is often known.
    fn coordinate(&mut self, depth: usize) -> String {
        let (less, bound) = (depth.saturating_sub(1), self.random.pick(&["0.0", "1.5", "-2.0", "7.0", "3e9"]));
        match self.random.below(if depth == 0 { 3 } else { 9 }) {
            0 | 1 => self.scalar(Scalar::F32, 0),
            2 => format!("({} as f32)", self.natural(0)),
            3 | 4 => format!("{}({}, {bound})", self.random.pick(&["min", "max"]), self.coordinate(less)),
            5 => format!("clamp({}, {bound}, {})", self.coordinate(less), self.coordinate(0)),
            6 => format!("{}({})", self.random.pick(&["abs", "-", "floor", "ceil", "sqrt"]), self.coordinate(less)),
            7 => format!("({} {} {bound})", self.coordinate(less), self.random.pick(&["+", "-", "*"])),
            _ => {
                format!("({} {} {})", self.coordinate(less), self.random.pick(&["+", "-", "*"]), self.coordinate(less))
            }
        }
    }

    pub(super) fn index_condition(&mut self, depth: usize) -> String {
        let operator = self.random.pick(&COMPARISONS);
        match self.random.below(8) {
            0 => format!("({} % {} {operator} {})", self.index(depth), self.small(), self.random.between(-1, 2)),
            1 => format!("(({} as u64) {operator} ({} as u64))", self.index(depth), self.natural(0)),
            2 | 3 => format!("({} {operator} {})", self.index(depth), self.random.between(-2, 40)),
            _ => format!("({} {operator} {})", self.index(depth), self.index(depth)),
        }
    }

    /// An index below `len`, unless this dares to be only nearly right.
    pub(super) fn index_into(&mut self, len: &str, depth: usize) -> String {
        let (index, natural) = (self.index(depth), self.natural(depth));
        let choices = if self.dares() {
            vec![
                natural.clone(),
                format!("{index} % {len}"),
                format!("min({index}, {len} - 1)"),
                format!("clamp({index}, 0, {len})"),
                format!("{len} - 1 - {natural}"),
                format!("{natural} % ({len} + 1)"),
                format!("{index} & {len}"),
                index,
            ]
        } else {
            vec![
                format!("clamp({index}, 0, {len} - 1)"),
                format!("max(min({index}, {len} - 1), 0)"),
                format!("rem_euclid({index}, {len})"),
                format!("{index} & ({len} - 1)"),
                format!("(({index} as u32) % ({len} as u32)) as i64"),
                format!("({index} % {len} + {len}) % {len}"),
                format!("abs({index} % {len})"),
            ]
        };
        or_simply("0i64", &format!("({})", self.random.pick(&choices)))
    }

    /// A condition under which `at` is below `len`, unless this dares to be only nearly right.
    pub(super) fn inside(&mut self, at: &str, len: &str) -> String {
        let choices = if self.dares() {
            vec![
                format!("{at} < {len}"),
                format!("{at} >= 0"),
                format!("{at} >= 0 && {at} <= {len}"),
                format!("{at} >= -1 && {at} < {len}"),
                format!("{at} >= 0 || {at} < {len}"),
                format!("{at} >= 0 && {at} != {len}"),
                format!("({at} as u32) < ({len} as u32)"),
                format!("{at} >= 0 && {at} + 1 <= {len}"),
                format!("{at} >= 0 && {at} / 2 <= {len} / 2"),
            ]
        } else {
            vec![
                format!("{at} >= 0 && {at} < {len}"),
                format!("!({at} < 0 || {at} >= {len})"),
                format!("({at} as u64) < ({len} as u64)"),
                format!("({at} > -1) & ({len} - 1 >= {at})"),
                format!("{at} > 0 && {at} - 1 < {len} - 1"),
            ]
        };
        self.random.pick(&choices)
    }

    /// The header of a loop of few turns, and whether its counter is natural.
    pub(super) fn range(&mut self) -> (String, bool) {
        let (dots, turns) = (self.random.pick(&["..", "..", "..="]), self.random.between(0, 6));
        let (from, to, by) = (self.natural(1), self.natural(1), self.random.pick(&[2, 3, 4, 32]));
        let dim = self.variable(|variable| variable.natural && variable.uniform).map_or("5".to_owned(), |it| it.name);
        match self.random.below(11) {
            0 | 1 => (format!("{}{dots}{turns}", self.random.between(0, 1)), true),
            2 => (format!("{}{dots}{turns}", self.random.between(-3, -1)), false),
            3 => (format!("0{dots}min({to}, {})", turns + 3), true),
            4 if self.scope.result.is_none() => (format!("0{dots}l"), true),
            5 if self.scope.result.is_none() && self.scope.loops == 0 => {
                (format!("max({from}, 0){dots}n step {}", self.random.pick(&["32", "64", "max(n / 4, 1)"])), true)
            }
            6 => (format!("min({to}, {}){dots}0 step -{}", turns + 2, self.random.between(1, 3)), true),
            7 => {
                let step = if self.dares() { format!("({{ let by = {dim}; by }})") } else { format!("max({dim}, 1)") };
                (format!("({from} & 7){dots}({to} & 15) step {step}"), true)
            }
            8 => (format!("i64::MAX - ({from} & 7){dots}i64::MAX step {by}"), false),
            _ => {
                let start = self.variable(|it| it.ty == Type::Scalar(Scalar::I64));
                let (start, natural) = start.map_or(("2".to_owned(), true), |it| (it.name, it.natural));
                let step = if self.random.percent(50) { String::new() } else { format!(" step {by}") };
                (format!("{start}{dots}{start} + {turns}{step}"), natural)
            }
        }
    }
}
