//! Statements and control flow.

use kern_ir::Scalar;

use super::{Generator, Together, Type, Variable, digest};
use crate::marked::optional;

impl Generator {
    /// Some statements, and then the folding of their variables into the digest.
    pub(super) fn statements(&mut self, count: usize, depth: usize) -> String {
        let before = self.scope.variables.len();
        let mut text: String = (0..count).map(|_| optional(&self.statement(depth))).collect();
        for Variable { name, ty, .. } in &self.scope.variables[before..] {
            text += &optional(&format!("h = h * 31 + {};\n", digest(name, *ty)));
        }
        text
    }

    fn body(&mut self, depth: usize) -> String {
        let count = 1 + self.random.below(3);
        self.nested(|g| g.statements(count, depth - 1))
    }

    fn statement(&mut self, depth: usize) -> String {
        let in_kernel = self.scope.result.is_none();
        if self.scope.together > Together::None && self.random.percent(35) {
            return self.collective();
        }
        if self.scope.together > Together::None && self.scope.loops == 0 && self.random.percent(15) {
            return match self.random.below(16) {
                0..5 => self.sweep(),
                12..14 => self.folded_sweep(),
                14.. if self.scope.together == Together::Block => self.sweep_with_tree(),
                5..8 => self.two_sweeps(),
                8..10 => self.sweeps_in_place(),
                _ => self.rolled_sweeps(),
            };
        }
        let written = match self.random.below(60) {
            0..4 => None,
            4..8 => Some(self.index_variable()),
            8..12 => self.assignment(2),
            12..16 if depth > 0 => Some(self.branch(depth)),
            16..20 if depth > 0 && self.scope.loops < 2 => Some(self.repeat(depth)),
            20..23 => self.exit(),
            23..28 if in_kernel => Some(self.store()),
            28 if in_kernel => Some(self.atomic()),
            41 if in_kernel => Some(self.updates()),
            29 if in_kernel => Some(self.inexact()),
            30 | 31 => self.view(),
            32 => self.read(),
            42 | 43 => self.related_loads(),
            44 => Some(self.quotients()),
            45 if in_kernel && self.block > 0 => Some(self.twiddles()),
            46 if in_kernel && self.block > 0 => Some(self.row_update()),
            47 if in_kernel && self.scope.loops == 0 => Some(self.updates_in_a_loop()),
            48 if self.scope.loops == 0 => self.search(),
            49 if in_kernel => Some(self.extreme_of_halves()),
            50 | 51 if in_kernel => Some(self.stores_in_arms()),
            52 if in_kernel => Some(self.total_update()),
            53 if in_kernel => Some(self.masked()),
            54 | 55 if in_kernel && self.scope.loops == 0 => Some(self.own_row()),
            56 if in_kernel => Some(self.append()),
            57 if self.scope.loops == 0 => self.window(),
            58 if in_kernel && self.scope.loops == 0 => Some(self.accumulate()),
            59 if in_kernel && self.scope.loops == 0 => Some(self.look_up()),
            33 => Some(self.closure()),
            39 => Some(self.overloaded_call()),
            40 if self.scope.loops == 0 => self.sparse_row(),
            34 | 35 => self.call_statement(),
            36 if in_kernel => self.compare_with_constant(),
            37 if self.dares() => Some(format!("assert({}, \"at {{}}\", {});\n", self.condition(1), self.index(1))),
            38 if in_kernel && self.scope.loops == 0 && self.random.percent(40) => {
                let ty = self.scalar_type();
                Some(format!("if id < 3 {{ print(\"{{}}: {{}}\", id, {}); }}\n", self.scalar(ty, 1)))
            }
            _ => self.load(Scalar::I64, 2).map(|load| format!("h += {load} as u64;\n")),
        };
        written.unwrap_or_else(|| self.binding())
    }

    fn binding(&mut self) -> String {
        let (name, ty, mutable) = (self.name("v"), self.any_type(), self.random.percent(60));
        let value = self.value(ty, 2 + usize::from(matches!(ty, Type::Scalar(_))));
        if let Type::Tuple(a, b) = ty
            && !mutable
        {
            let other = self.name("v");
            self.declare(&name, Type::Scalar(a));
            self.declare(&other, Type::Scalar(b));
            return format!("let ({name}, {other}) = {value};\n");
        }
        self.declare(&name, ty).mutable = mutable;
        format!("let {}{name}: {ty} = {value};\n", if mutable { "mut " } else { "" })
    }

    fn index_variable(&mut self) -> String {
        let (name, natural, mutable) = (self.name("v"), self.random.percent(50), self.random.percent(50));
        let value = if natural { self.natural(2) } else { self.index(3) };
        let variable = self.declare(&name, Type::Scalar(Scalar::I64));
        (variable.natural, variable.mutable) = (natural, mutable);
        format!("let {}{name}: i64 = {value};\n", if mutable { "mut " } else { "" })
    }

    /// What an operand may do on the way to its value, which shows the order of evaluation.
    pub(super) fn effect(&mut self, depth: usize) -> Option<String> {
        match self.scope.result {
            Some(result) if self.scope.may_return && self.random.percent(25) => {
                Some(format!("if {} {{ return {}; }}", self.index_condition(0), self.value(result, 0)))
            }
            _ => self.assignment(depth),
        }
    }

    fn assignment(&mut self, depth: usize) -> Option<String> {
        let Variable { name, ty, natural, .. } = self.variable(|variable| variable.mutable)?;
        let (place, scalar) = match ty {
            _ if natural => {
                let (other, by) = (self.natural(1), self.random.between(1, 4));
                let changes = [format!("+= {by}"), format!("+= {other}"), format!("= {other}"), "/= 2".to_owned()];
                let change = if self.dares() { format!("-= {by}") } else { self.random.pick(&changes) };
                return Some(format!("{name} {change};\n"));
            }
            _ if self.random.percent(25) => return Some(format!("{name} = {};\n", self.value(ty, depth))),
            Type::Array(scalar, len) if self.random.percent(60) => {
                (format!("{name}[{{ let at = {}; at }}]", self.index_into(&len.to_string(), depth.min(1))), scalar)
            }
            _ => {
                let (member, scalar) = self.random.pick(&ty.members());
                (name + &member, scalar)
            }
        };
        let operators: &[_] = match scalar {
            Scalar::Bool => &["", "&", "|", "^"],
            _ if scalar.is_int() => &["", "+", "+", "-", "*", "&", "|", "^"],
            _ => &["", "+", "-", "*", "/"],
        };
        Some(format!("{place} {}= {};\n", self.random.pick(operators), self.scalar(scalar, depth)))
    }

    fn branch(&mut self, depth: usize) -> String {
        self.nested(|g| {
            let mut before = String::new();
            let condition = match g.random.below(10) {
                0..3 if g.scope.together > Together::None => g.uniformly(|g| g.condition(1)),
                3 | 4 if g.scope.together > Together::None && g.block.is_multiple_of(32) => {
                    g.scope.together = Together::Warp;
                    g.random.pick(&["rank / 32 == 0", "rank >= 32", "(rank >> 5) % 2 == 1"]).to_owned()
                }
                choice => {
                    g.scope.together = Together::None;
                    match g.readable(|array| array.dims.len() == 1) {
                        Some(mut array) if choice >= 7 => {
                            let at = g.name("v");
                            before = format!("let {at} = {};\n", g.index(2));
                            let (inside, otherwise) = (g.inside(&at, &array.dims[0].0), g.body(depth));
                            g.declare_index(&at, true, false);
                            array.dims[0].1 = Some(at);
                            g.scope.readable.extend([array.clone(), array.clone(), array]);
                            let then = g.body(depth);
                            return format!("{before}if {inside} {{\n{then}}} else {{\n{otherwise}}}\n");
                        }
                        _ => g.condition(1),
                    }
                }
            };
            let otherwise = if g.random.percent(45) { format!(" else {{\n{}}}", g.body(depth)) } else { String::new() };
            format!("{before}if {condition} {{\n{}}}{}\n", g.body(depth), optional(&otherwise))
        })
    }

    fn repeat(&mut self, depth: usize) -> String {
        // A counter that the loop carries, and that outlives it.
        let (carried, start) = (self.name("v"), self.natural(1));
        let variable = self.declare(&carried, Type::Scalar(Scalar::I64));
        (variable.natural, variable.mutable) = (true, true);
        let text = self.nested(|g| {
            let together = g.scope.together > Together::None && g.random.percent(55);
            g.scope.may_break = !together;
            g.scope.may_return &= !together;
            if !together {
                g.scope.together = Together::None;
            }
            g.scope.uniform = together;
            let (header, first) = g.loop_header(together);
            let leave = match g.random.pick(&["break", "continue", "", ""]) {
                exit if together && !exit.is_empty() => format!("if {} {{ {exit}; }}\n", g.condition(0)),
                _ => String::new(),
            };
            (g.scope.uniform, g.scope.loops) = (false, g.scope.loops + 1);
            let advance = optional(&format!("{carried} += {};\n", g.random.between(1, 3)));
            let load = optional(&g.load_by_latest().unwrap_or_default());
            format!("{header} {{\n{first}{}{load}{}{advance}}}\n", optional(&leave), g.body(depth))
        });
        format!("let mut {carried} = {start};\n{text}")
    }

    /// What comes before a loop's body, and what must come first in it.
    fn loop_header(&mut self, together: bool) -> (String, String) {
        let counter = self.name("c");
        match self.random.below(12) {
            0 | 1 => {
                let (start, end, by) = (self.natural(1), self.natural(1), self.random.between(1, 5));
                self.declare_index(&counter, true, together);
                let declare = format!("let mut {counter} = {start} & 15;\n");
                match self.random.below(3) {
                    0 => {
                        let (test, most) = (
                            self.random.pick(&["<", "<="]),
                            self.random.pick(&["17", if self.scope.result.is_none() { "l" } else { "9" }]),
                        );
                        (format!("{declare}while {counter} {test} min({end}, {most})"), format!("{counter} += {by};\n"))
                    }
                    1 => (
                        format!("{declare}while {counter} > 0"),
                        format!("{counter} {};\n", self.random.pick(&[">>= 1", "-= 1", "/= 3"])),
                    ),
                    _ => (
                        format!("{declare}loop"),
                        format!("{counter} += {by};\nif {counter} > ({end} & 15) {{ break; }}\n"),
                    ),
                }
            }
            5 => {
                let (ty, by) = (self.type_where(Scalar::is_int), self.random.between(1, 3));
                let (start, test) = (self.natural(1), self.random.pick(&["<", "<="]));
                let end = self.random.pick(&["9".to_owned(), format!("{ty}::MAX - 3")]);
                self.declare(&counter, Type::Scalar(ty));
                let declare = format!("let mut {counter}: {ty} = {end} - ({start} & 7) as {ty};\n");
                (format!("{declare}while {counter} {test} {end}"), format!("{counter} += {by};\n"))
            }
            2 if let Some(Variable { name, ty: Type::Array(item, _), .. }) =
                self.variable(|variable| matches!(variable.ty, Type::Array(..))) =>
            {
                self.declare(&counter, Type::Scalar(item));
                (format!("for {counter} in {name}"), String::new())
            }
            3 if let Some(array) = self.readable(|array| array.dims.len() == 1 && array.members.is_empty()) => {
                self.declare(&counter, Type::Scalar(array.scalar));
                (format!("for {counter} in {0}[..min(len({0}), 5)]", array.name), String::new())
            }
            4 => {
                let ty = self.type_where(Scalar::is_int);
                let (near, dots, by) =
                    (self.scalar(ty, 1), self.random.pick(&["..", "..="]), self.random.between(1, 3));
                self.declare(&counter, Type::Scalar(ty));
                let range = match self.random.percent(50) {
                    true => format!("{ty}::MAX - ({near} & 7){dots}{ty}::MAX step {by}"),
                    false => format!("{ty}::MIN + ({near} & 7){dots}{ty}::MIN step -{by}"),
                };
                (format!("for {counter} in {range}"), format!("h = h * 31 + {counter} as u64;\n"))
            }
            _ => {
                let ((range, natural), unroll) =
                    (self.range(), self.random.pick(&["", "", "", "#[unroll(2)]\n", "#[unroll]\n"]));
                self.declare_index(&counter, natural, together);
                (
                    format!("{}for {counter} in {range}", optional(unroll)),
                    optional(&format!("h = h * 31 + {counter} as u64;\n")),
                )
            }
        }
    }

    fn exit(&mut self) -> Option<String> {
        let exit = match self.scope.result {
            _ if self.scope.may_break && self.random.percent(75) => self.random.pick(&["break", "continue"]).to_owned(),
            _ if !self.scope.may_return => return None,
            Some(result) => format!("return {}", self.value(result, 1)),
            None => format!("{} return", self.store_digest()),
        };
        Some(format!("if {} {{ {exit}; }}\n", self.condition(1)))
    }
}
