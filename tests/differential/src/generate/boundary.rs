//! Parameters beyond numbers and arrays of them: structs, optional ones, rank 0, `2 * d` and 8-bit floats.

use kern_ir::{Float8, Scalar};

use super::{Generator, Readable, Type};
use crate::marked::optional;
use crate::strides;

const RECORD: &str = "struct Record<A, B> { first: A, second: [B; 3], third: A }\n";

impl Generator {
    /// A value array or a struct with the array's scalar in it, which becomes its element.
    pub(super) fn element(&mut self, array: &mut Readable) -> String {
        let (own, other) = (array.scalar, self.number_type());
        let items = |len: usize, before: &str| (0..len).map(|item| format!("{before}[{item}]")).collect();
        let (element, members) = match self.random.pick(&[0, 1, 2, 3, 4, 4]) {
            0 => (format!("Record<{own}, {other}>"), vec![".first".to_owned(), ".third".to_owned()]),
            1 => (format!("Record<{other}, {own}>"), items(3, ".second")),
            len => (Type::Array(own, len).to_string(), items(len, "")),
        };
        self.items.extend(element.starts_with("Record").then(|| RECORD.to_owned()));
        array.members = members;
        element
    }

    /// Adds parameters, and reads them at the `start` of the body. It gives the lines that choose the variant to try.
    pub(super) fn further_inputs(&mut self, start: &mut String) -> String {
        let mut absent = Vec::new();
        for kind in 0..6 {
            if !self.random.percent(12) {
                continue;
            }
            let (ty, name, value) = (self.number_type(), self.name("input"), self.name("v"));
            let (format, other) = (self.random.pick(&Float8::ALL), self.literal(ty));
            let (declared, read) = match kind {
                0 => (format!(": {ty}[]"), format!("{name}[]")),
                1 => (format!(": {ty}[2 * n]"), format!("{name}[2 * (id % n) + 1]")),
                2 => (format!(": {format}[n]"), format!("{name}[id % n] as f32 as {ty}")),
                3 => (format!("?: {ty}[n]"), format!("if given({name}) {{ {name}[id % n] }} else {{ {other} }}")),
                4 => (format!("?: {ty}"), format!("if given({name}) {{ {name} }} else {{ {other} }}")),
                _ => {
                    self.items.insert("struct Held<T> { by: T, items: T[count] }\n".to_owned());
                    self.parameter("held", &format!("Held<{ty}>"));
                    self.scope.readable.push(Readable::new("held.items", ty, vec![("held.count".to_owned(), None)]));
                    (String::new(), "held.by".to_owned())
                }
            };
            self.params.extend((!declared.is_empty()).then(|| optional(&format!("    {name}{declared},\n"))));
            absent.extend((declared.starts_with('?') && self.random.percent(50)).then_some(name));
            *start += &optional(&format!("let {value} = {read};\n"));
            self.declare(&value, Type::Scalar(ty));
        }
        let seed = self.random.percent(35).then(|| format!("{}{}\n", strides::PREFIX, self.random.below(1000)));
        let absent = (!absent.is_empty()).then(|| format!("{}{}\n", strides::ABSENT, absent.join(" ")));
        seed.into_iter().chain(absent).map(|line| optional(&line)).collect()
    }

    /// Writes the thread's own struct of an array. Its fields are integers, since they are compared by their bits.
    pub(super) fn store_fields(&mut self) -> String {
        let ([a, b], name) = ([(); 2].map(|()| self.type_where(Scalar::is_int)), self.name("records"));
        self.items.insert(RECORD.to_owned());
        let array = format!("Record<{a}, {b}>[{}]", self.total());
        let fill = format!("Record {{ first: {}, second: [{}; 3], third: 1 }}", self.literal(a), self.literal(b));
        let declared = if self.random.percent(30) { format!("out {array} = {fill}") } else { format!("mut {array}") };
        self.parameter(&name, &declared);
        match self.random.below(3) {
            0 => format!("{name}[id].third += {};\n", self.scalar(a, 2)),
            1 => format!("{name}[id].second[rem_euclid({}, 3)] = {};\n", self.index(1), self.scalar(b, 2)),
            _ => format!("{name}[id] = Record {{ first: {}, ..{name}[id] }};\n", self.scalar(a, 2)),
        }
    }
}
