//! Work that several operations, iterations or blocks have in common, and which the optimiser may do once.

use kern_ir::Scalar;

use super::{Generator, Type};
use crate::marked::optional;

impl Generator {
    /// Divisions by one number, some of them of an earlier quotient.
    pub(super) fn quotients(&mut self) -> String {
        let divisor = self.name("v");
        let (mut text, mut last) = (format!("let {divisor} = {};\n", self.scalar(Scalar::F32, 1)), divisor.clone());
        for _ in 0..self.random.between(4, 6) {
            let name = self.name("v");
            let dividend = if self.random.percent(25) { format!("{last} + 1") } else { self.scalar(Scalar::F32, 0) };
            text += &format!("let {name} = ({dividend}) / {divisor};\n");
            self.declare(&name, Type::Scalar(Scalar::F32));
            last = name;
        }
        text
    }

    /// Costly functions of the rank alone.
    pub(super) fn twiddles(&mut self) -> String {
        let name = self.name("near");
        self.parameter(&name, &format!("mut f32[{}]", self.total()));
        let sines = (1..9).map(|turn| format!("sin(rank as f32 * 0.001 + 0.{turn})"));
        format!("{name}[id] = {};\n", sines.reduce(|all, next| format!("max({all}, {next})")).unwrap_or_default())
    }

    /// The extreme of a column of halves, whose neighbours may be compared in the words that they are loaded in.
    pub(super) fn extreme_of_halves(&mut self) -> String {
        let (name, own, ty) = (self.name("halves"), self.name("v"), self.random.pick(&[Scalar::F16, Scalar::BF16]));
        self.parameter(&name, &format!("{ty}[3, {}]", self.total()));
        let (op, first) = (self.random.pick(&["min", "max"]), self.scalar(Scalar::F32, 0));
        self.declare(&own, Type::Scalar(Scalar::F32));
        let joined = (0..3).fold(first, |all, row| format!("{op}({all}, {name}[{row}, id] as f32)"));
        format!("let {own}: f32 = {joined};\n")
    }

    /// Every block adds to the same row.
    pub(super) fn row_update(&mut self) -> String {
        let (name, ty) = (self.name("sums"), self.random.pick(&[Scalar::I32, Scalar::I64, Scalar::F32]));
        self.parameter(&name, &format!("out {ty}[{}] = 0", self.block));
        format!("atomic_add({name}[rank], ((id + {}) & 3) as {ty});\n", self.index(1))
    }

    /// Some threads add to one total.
    pub(super) fn total_update(&mut self) -> String {
        let (name, ty) = (self.name("total"), self.random.pick(&[Scalar::I32, Scalar::I64, Scalar::F32]));
        self.parameter(&name, &format!("out {ty}[1] = 0"));
        let some = if self.block > 0 && self.random.percent(60) { "rank == 0".to_owned() } else { self.condition(1) };
        format!("if {some} {{ atomic_add({name}[0], ((id + {}) & 3) as {ty}); }}\n", self.index(1))
    }

    /// The arms of a branch store to the thread's own place in some of two rows.
    pub(super) fn stores_in_arms(&mut self) -> String {
        let (name, ty) = (self.name("chosen"), self.number_type());
        self.parameter(&name, &format!("mut {ty}[2, {}]", self.total()));
        let conditions = [format!("{name}[0, id] > {}", self.literal(ty)), format!("id < {}", self.index(1))];
        let condition = if self.random.percent(30) { self.condition(1) } else { self.random.pick(&conditions) };
        let [then, otherwise] = [(); 2].map(|()| {
            let rows: &[usize] = self.random.pick(&[&[0][..], &[0], &[0], &[1], &[0, 1], &[1, 0], &[]]);
            let store = |row| optional(&format!("{name}[{row}, id] = {};\n", self.scalar(ty, 1)));
            rows.iter().map(store).collect::<String>()
        });
        format!("if {condition} {{\n{then}}} else {{\n{otherwise}}}\n")
    }

    /// A mask chooses between elements of two arrays, of which the second may be too short.
    pub(super) fn masked(&mut self) -> String {
        let ([mask, first, second], own) = (["mask", "first", "second"].map(|it| self.name(it)), self.name("v"));
        let (total, by) = (self.total(), self.random.pick(&["3.0", "n as f32", "id as f32"]));
        let shorter = if self.dares() { "5" } else { &total };
        for (name, len) in [(&mask, &*total), (&first, &total), (&second, shorter)] {
            self.parameter(name, &format!("f32[{len}]"));
        }
        let (start, bound) = (self.scalar(Scalar::F32, 0), self.literal(Scalar::F32));
        self.declare(&own, Type::Scalar(Scalar::F32));
        let then = format!("{own} += {first}[id] / {by};");
        let otherwise = optional(&format!("{own} = {second}[id];"));
        format!("let mut {own}: f32 = {start};\nif {mask}[id] > {bound} {{ {then} }} else {{ {otherwise} }}\n")
    }

    /// A loop that adds to the thread's own place, and to places that all threads have in common.
    pub(super) fn updates_in_a_loop(&mut self) -> String {
        let (own, common, ty) = (self.name("sums"), self.name("sums"), self.random.pick(&[Scalar::I32, Scalar::F32]));
        self.parameter(&own, &format!("out {ty}[{}] = 0", self.total()));
        self.parameter(&common, &format!("out {ty}[n] = 0"));
        let updates = [format!("{own}[id]"), format!("{common}[at]")]
            .map(|place| optional(&format!("atomic_add({place}, ((at + id) & 3) as {ty});\n")));
        let (ask, end) = (self.random.pick(&["", "", "#[unroll(2)] "]), self.random.pick(&["20", "70", "a", "b"]));
        format!("{ask}for at in 0..min(n, {end}) {{\n{}}}\n", updates.concat())
    }
}
