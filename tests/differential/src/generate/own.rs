//! Memory that a thread has to itself: a row that it walks along or looks in, an accumulator, or a run that it reserves.

use kern_ir::Scalar;

use super::{Generator, Type, digest};
use crate::marked::optional;

impl Generator {
    /// A loop along the thread's row, which may leave early, or change the row as it goes.
    pub(super) fn own_row(&mut self) -> String {
        let (name, own, ty) = (self.name("row"), self.name("v"), self.number_type());
        let width = self.random.pick(&[32, 36, 40, 56, 64, 75, 136]);
        let is_written = self.random.percent(40);
        self.parameter(&name, &format!("{}{ty}[{}, {width}]", if is_written { "mut " } else { "" }, self.total()));
        let ends = [format!("{width} - 2"), format!("min(n, {width} - 2)"), format!("{width} + 40")];
        let end = self.random.below(ends.len());
        let item =
            if is_written && self.random.percent(25) { format!("at as {ty}") } else { format!("{name}[id, at]") };
        let mut body = format!("{own} = {item} - {own};\n");
        if is_written {
            let store =
                format!("{name}[id, {}] = {own};\n", self.random.pick(&["at", "at", "at + 1", "at + 2", "at / 2"]));
            body += &optional(&if self.random.percent(30) { format!("if {own} != 0 {{ {store} }}\n") } else { store });
        }
        if self.random.percent(50) {
            let test =
                if self.random.percent(50) { "at >= a".to_owned() } else { format!("{own} > {}", self.literal(ty)) };
            let exit = optional(&format!("if {test} {{ break; }}\n"));
            body = if self.random.percent(50) { exit + &body } else { body + &exit };
        }
        // Only an exit keeps the longest loop inside its row.
        if end == 2 && !self.dares() {
            body.insert_str(0, &format!("if at + (a & 1) >= {width} - 2 {{ break; }}\n"));
        }
        self.declare(&own, Type::Scalar(ty));
        let digest = digest(&own, Type::Scalar(ty));
        format!(
            "let mut {own} = 1{ty};\nfor at in 0..{} {{\n{body}}}\n{}",
            ends[end],
            optional(&format!("h += {digest};\n"))
        )
    }

    /// A loop that looks in the thread's row, and maybe in another, where its last result says.
    pub(super) fn look_up(&mut self) -> String {
        let (name, own, width) = (self.name("table"), self.name("v"), self.random.pick(&[3, 8, 20]));
        let ty = self.type_where(Scalar::is_int);
        self.parameter(&name, &format!("{ty}[{}, {width}]", self.total()));
        let mut body = String::new();
        for _ in 0..self.random.between(1, 2) {
            let row = self.random.pick(&["id", "id", "id / 2", "id + 1"][..if self.daring > 0 { 4 } else { 3 }]);
            let places = if self.dares() { width + 1 } else { width };
            body += &format!("{own} += {name}[{row}, rem_euclid({own} as i64 + at, {places})];\n");
        }
        self.declare(&own, Type::Scalar(ty));
        let end = self.random.pick(&["24", "min(b, 24)"]);
        format!(
            "let mut {own} = 1{ty};\nfor at in 0..{end} {{\n{body}}}\n{}",
            optional(&format!("h += {own} as u64;\n"))
        )
    }

    /// A loop that gathers its result in the thread's own places, and may look at them on the way.
    pub(super) fn accumulate(&mut self) -> String {
        let (name, ty) = (self.name("gathered"), self.number_type());
        self.parameter(&name, &format!("mut {ty}[{}, 2]", self.total()));
        let place = |g: &mut Generator| {
            let others = ["0", "0", "0", "0", "0", "1", "a & 1", "at & 1"];
            format!("{name}[id, {}]", if g.dares() { "b" } else { g.random.pick(&others) })
        };
        let step = |g: &mut Generator| {
            let store = format!("{} = {} - {} + at as {ty};\n", place(g), g.scalar(ty, 1), place(g));
            optional(&if g.random.percent(10) { format!("if at % 3 == 1 {{ {store} }}\n") } else { store })
        };
        let body = step(self) + &if self.random.percent(40) { step(self) } else { String::new() };
        format!("for at in 0..{}(b, 20) {{\n{body}}}\n", self.random.pick(&["min", "=min"]))
    }

    /// Some threads take runs from one counter. Whichever gets which, the runs cover the same places.
    pub(super) fn append(&mut self) -> String {
        let (count, covered) = (self.name("count"), self.name("covered"));
        let ty = self.random.pick(&[Scalar::I32, Scalar::U32, Scalar::I64]);
        self.parameter(&count, &format!("out {ty}[1] = 0"));
        self.parameter(&covered, &format!("out {ty}[7] = 0"));
        let length = if self.random.percent(50) { "1".to_owned() } else { format!("(id + {}) & 3", self.index(1)) };
        let run = format!(
            "let length = ({length}) as {ty};\nlet start = atomic_add({count}[0], length);\n\
             for at in 0..3{ty} {{ if at < length {{ atomic_add({covered}[(start + at) % 7], start + at); }} }}\n"
        );
        let some = if self.random.percent(50) { "id % 3 == 1".to_owned() } else { self.condition(1) };
        if self.random.percent(70) {
            format!("if {some} {{\n{run}}}\n")
        } else {
            format!("if {some} {{}} else {{\n{run}}}\n")
        }
    }
}
