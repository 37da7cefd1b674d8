//! Loads, views, stores and atomics.

use kern_ir::Scalar;

use super::{Generator, Readable, Type};
use crate::marked::optional;

/// An array in which each thread has `width` neighbouring elements of its own.
#[derive(Clone)]
pub struct Output {
    name: String,
    scalar: Scalar,
    /// The indices of the first.
    first: String,
    width: usize,
}

const ATOMIC: [Scalar; 6] = [Scalar::I32, Scalar::U32, Scalar::I64, Scalar::U64, Scalar::F32, Scalar::F64];

impl Generator {
    pub(super) fn readable(&mut self, suits: impl Fn(&Readable) -> bool) -> Option<Readable> {
        let found: Vec<_> = self.scope.readable.iter().filter(|array| suits(array)).cloned().collect();
        (!found.is_empty() && !self.scope.uniform).then(|| self.random.pick(&found))
    }

    fn index_along(&mut self, (len, known): &(String, Option<String>), depth: usize) -> String {
        match known {
            Some(known) if self.dares() => format!("{known} + {}", {
                let near = ["1".to_owned(), "-1".to_owned(), self.index(0)];
                self.random.pick(&near)
            }),
            Some(known) if self.random.percent(70) => known.clone(),
            // The long array usually holds a natural index, and launches seek the length at which it just does.
            _ if len == "k" && self.random.percent(75) => self.natural(depth + 1),
            _ => self.index_into(len, depth),
        }
    }

    pub(super) fn load(&mut self, ty: Scalar, depth: usize) -> Option<String> {
        let Readable { name, scalar, dims, members, .. } = self.readable(|_| true)?;
        let item = if members.is_empty() { String::new() } else { self.random.pick(&members) };
        let mut indices: Vec<_> = dims.iter().map(|dim| self.index_along(dim, depth)).collect();
        let text = match self.random.below(10) {
            0..3 => {
                let axis = self.random.below(dims.len());
                let at = match &dims[axis].1 {
                    Some(known) if self.random.percent(50) => format!("{known} + {}", self.random.between(-2, 2)),
                    _ => self.index(depth + 1),
                };
                indices[axis] = "at".to_owned();
                let (inside, other) = (self.inside("at", &dims[axis].0), self.literal(scalar));
                format!(
                    "({{ let at = {at}; if {inside} {{ {name}[{}]{item} }} else {{ {other} }} }})",
                    indices.join(", ")
                )
            }
            3 => {
                let through = self.random.pick(&["i32", "u32", "u64"]);
                let indices: String = indices.iter().map(|index| format!("[({index}) as {through}]")).collect();
                format!("{name}{indices}{item}")
            }
            _ => format!("{name}[{}]{item}", indices.join(", ")),
        };
        Some(Self::convert(text, scalar, ty))
    }

    /// A load at a multiple of the variable that was declared last, such as a loop's counter.
    pub(super) fn load_by_latest(&mut self) -> Option<String> {
        let latest = self.scope.variables.last().filter(|latest| latest.natural)?.name.clone();
        let array =
            self.readable(|array| array.dims.len() == 1 && array.members.is_empty() && array.dims[0].0 == "k")?;
        let (stride, offset) = (self.random.pick(&[1, 1, 1, 2, 4]), self.natural(1));
        Some(format!("h = h * 31 + {}[{latest} * {stride} + {offset}] as u64;\n", array.name))
    }

    /// Two loads, of which the first one's check may imply the second one's.
    pub(super) fn related_loads(&mut self) -> Option<String> {
        let array = self.readable(|array| array.dims.len() == 1 && array.members.is_empty())?;
        let (at, first, second, name) = (self.name("v"), self.name("v"), self.name("v"), &array.name);
        let index = if array.dims[0].0 == "k" { self.natural(2) } else { self.index_into(&array.dims[0].0, 1) };
        let shift = if self.dares() { self.index(1) } else { "0".to_owned() };
        let near: &[_] = if self.dares() { &["^ 1", "- 1", "+ 1"] } else { &["/ 2", ">> 2", "& !1", "% 3"] };
        let near = self.random.pick(near);
        self.declare_index(&at, true, false);
        [&first, &second].iter().for_each(|name| _ = self.declare(name, Type::Scalar(array.scalar)));
        Some(format!(
            "let {at} = {index} + {shift};\nlet {first} = {name}[{at}];\nlet {second} = {name}[{at} {near}];\n"
        ))
    }

    /// A loop whose bounds come from memory, and which may read at the places that it reads.
    pub(super) fn sparse_row(&mut self) -> Option<String> {
        let array = self.readable(|array| array.dims.len() == 1 && array.dims[0].0 == "k")?;
        let (from, count, own) = (self.load(Scalar::I64, 0)?, self.load(Scalar::I64, 0)?, self.name("v"));
        let (name, ty, step) = (&array.name, array.scalar, self.random.pick(&[1, 1, 2, 8]));
        let mask = if self.dares() { 8191 } else { 1023 };
        let at = if self.random.percent(60) { format!("{name}[at] as i64 & {mask}") } else { "at".to_owned() };
        self.declare(&own, Type::Scalar(ty));
        Some(format!(
            "let mut {own} = 0{ty};\n{{ let from = ({from}) as i32 % 1024 & {mask}; let to = from + ({count}) as i32 % 40;\n\
             for at in from as i64..to as i64 step {step} {{ {own} = {name}[{at}] - {own}; }} }}\n"
        ))
    }

    /// A loop over the places near an index, as far as the array has them.
    pub(super) fn window(&mut self) -> Option<String> {
        let array = self.readable(|array| array.dims.len() == 1 && array.members.is_empty())?;
        let (centre, own, name, ty) = (self.index(1), self.name("v"), &array.name, array.scalar);
        let (before, after) = (self.random.between(0, 3), self.random.between(0, 9));
        let end = match self.random.percent(50) {
            true => format!("min(centre + {after}, len({name}))"),
            false => format!("=min(len({name}) - 1, centre + {after})"),
        };
        self.declare(&own, Type::Scalar(ty));
        Some(format!(
            "let mut {own} = 1{ty};\n{{ let centre = {centre};\n\
             for at in max(centre - {before}, 0)..{end} {{ {own} = {name}[at] - {own}; }} }}\n"
        ))
    }

    /// A binary search, or a loop that is nearly one and may leave the array.
    pub(super) fn search(&mut self) -> Option<String> {
        let array = self.readable(|array| array.dims.len() == 1 && array.dims[0].0 == "k")?;
        let (name, sought, low) = (&array.name, self.scalar(array.scalar, 0), self.name("v"));
        let wrong = if self.dares() { self.random.between(1, 3) } else { 0 };
        let (test, fall) =
            [("<", "middle"), ("<=", "middle - 1"), ("<", "middle + 2"), ("<", "high + 1")][wrong as usize];
        self.declare_index(&low, true, false);
        Some(format!(
            "let mut {low} = 0;\n{{ let mut high = len({name});\nfor _ in 0..30 {{ if {low} {test} high {{\n\
             let middle = ({low} + high) / 2;\n\
             if {name}[middle] < {sought} {{ {low} = middle + 1; }} else {{ high = {fall}; }} }} }} }}\n"
        ))
    }

    /// Binds a row, a slice or another shape of an array.
    pub(super) fn view(&mut self) -> Option<String> {
        let (array, name) = (self.readable(|_| true)?, self.name("view"));
        let (source, len) = (&array.name, &array.dims[0].0);
        let own = (format!("len({name})"), None);
        if array.dims.len() > 1 && self.random.percent(50) {
            return Some(self.view_of_last_axis(array, &name));
        }
        let (text, dims) = match self.random.below(6) {
            0 if !array.has_gaps => (format!("flat({source})"), vec![own]),
            1 | 2 if array.dims.len() > 1 => {
                (format!("{source}[{}]", self.index_along(&array.dims[0], 1)), array.dims[1..].to_vec())
            }
            1 if !array.has_gaps && self.dares() => {
                (format!("reshape({source}, {len} / 2, 2)"), vec![own, ("2".to_owned(), None)])
            }
            choice => {
                let from = self.index_along(&array.dims[0], 1);
                let range = match choice {
                    3 => format!("{from}.."),
                    4 => format!("..{from} + 1"),
                    _ if len == "k" || self.dares() => format!("{from}..{from} + {}", self.random.between(1, 8)),
                    _ => format!("{from}..min({from} + {}, {len})", self.random.between(1, 8)),
                };
                (format!("{source}[{range}]"), [own].into_iter().chain(array.dims[1..].iter().cloned()).collect())
            }
        };
        self.scope.readable.push(Readable { name: name.clone(), dims, ..array });
        Some(format!("let {name} = {text};\n"))
    }

    fn view_of_last_axis(&mut self, mut array: Readable, name: &str) -> String {
        let (last, source) = (array.dims.len() - 1, std::mem::replace(&mut array.name, name.to_owned()));
        let (before, at) = (".., ".repeat(last), self.index_along(&array.dims[last], 1));
        let text = match self.random.below(3) {
            0 => {
                array.dims.swap(last - 1, last);
                format!("transpose({source})")
            }
            1 => {
                array.dims.pop();
                format!("{source}[{before}{at}]")
            }
            _ => {
                array.dims[last] = (format!("(({} + 1) / 2)", array.dims[last].0), None);
                format!("{source}[{before}..{}]", array.dims[last].0)
            }
        };
        self.scope.readable.push(Readable { has_gaps: true, ..array });
        format!("let {name} = {text};\n")
    }

    /// Reads neighbouring elements at once.
    pub(super) fn read(&mut self) -> Option<String> {
        let array = self.readable(|array| array.dims[0].0 == "k" && array.dims.len() == 1)?;
        let (name, count) = (self.name("v"), self.random.pick(&[2, 3, 4, 4, 8]));
        let at = format!("{} * {}", self.natural(1), self.random.pick(&[1, 2, count, count]));
        self.declare(&name, Type::Array(array.scalar, count));
        Some(format!("let {name} = read::<{count}>({}, {at});\n", array.name))
    }

    /// How many threads the launch has.
    pub(super) fn total(&self) -> String {
        self.axes.iter().map(|(extent, _)| format!("({extent})")).collect::<Vec<_>>().join(" * ")
    }

    pub(super) fn parameter(&mut self, name: &str, ty: &str) {
        self.params.push(optional(&format!("    {name}: {ty},\n")));
    }

    fn output(&mut self, suits: impl Fn(Scalar) -> bool) -> Output {
        let known: Vec<_> = self.outputs.iter().filter(|output| suits(output.scalar)).cloned().collect();
        if !known.is_empty() && self.random.percent(50) {
            return self.random.pick(&known);
        }
        let (name, scalar, total) = (self.name("y"), self.type_where(suits), self.total());
        let (mut extents, mut indices): (Vec<_>, Vec<_>) = self.axes.iter().cloned().unzip();
        let (shape, first, width) = match self.random.below(10) {
            0..4 => (extents.join(", "), indices.join(", "), 1),
            4 => {
                extents.reverse();
                indices.reverse();
                (extents.join(", "), indices.join(", "), 1)
            }
            5 => (total.clone(), format!("{} - 1 - id", self.total()), 1),
            6 => (format!("{total} + 9"), format!("id + {}", self.random.pick(&["a", "1", "4", "(b & 7)"])), 1),
            _ => {
                let width = self.random.pick(&[2, 3, 4, 8]);
                (format!("{total} * {width}"), format!("id * {width}"), width)
            }
        };
        self.parameter(&name, &format!("mut {scalar}[{shape}]"));
        self.outputs.push_mut(Output { name, scalar, first, width }).clone()
    }

    fn own_place(&mut self, Output { name, first, width, .. }: &Output) -> String {
        match self.random.below(3) {
            _ if *width == 1 => format!("{name}[{first}]"),
            0 => format!("{name}[{first} + rem_euclid({}, {width})]", self.index(1)),
            _ => format!("{name}[{first} + {}]", self.random.below(*width)),
        }
    }

    pub(super) fn store(&mut self) -> String {
        if self.random.percent(6) {
            return self.store_fields();
        }
        let output = self.output(|_| true);
        let (Output { name, scalar, first, width }, place) = (&output, self.own_place(&output));
        match self.random.below(8) {
            0 | 1 if *width > 1 => {
                format!("write({name}, {first}, {});\n", self.value(Type::Array(*scalar, *width), 2))
            }
            2 | 3 if *width > 1 => {
                let value = self.scalar(*scalar, 1);
                format!(
                    "for item in 0..{width} {{ {name}[{first} + item] = if item == 1 {{ {place} }} else {{ {value} }}; }}\n"
                )
            }
            4 if *scalar != Scalar::Bool => {
                format!("{place} {}= {};\n", self.random.pick(&["+", "-", "*"]), self.scalar(*scalar, 2))
            }
            5 => {
                let variable = self.name("v");
                self.declare(&variable, Type::Scalar(*scalar));
                format!("let {variable} = {place};\n")
            }
            _ => format!("{place} = {};\n", self.scalar(*scalar, 3)),
        }
    }

    /// An atomic on the thread's own element, or one whose order among threads makes no difference.
    pub(super) fn atomic(&mut self) -> String {
        if self.random.percent(50) {
            let (ty, name) = (self.random.pick(&ATOMIC), self.name("cells"));
            let operation =
                self.random.pick(&["min", "max", "add", "add", "and", "or", "xor"][..if ty.is_int() { 7 } else { 4 }]);
            let at = self.index_into("5", 1);
            if operation == "add" && ty.is_float() {
                // Small whole numbers add exactly.
                let ty = self.random.pick(&[ty, Scalar::F16, Scalar::BF16]);
                self.parameter(&name, &format!("out {ty}[5] = 0"));
                let few = if self.scope.loops == 0 { 64 } else { 1 };
                return format!("if id < {few} {{ atomic_add({name}[{at}], ({} & 1) as {ty}); }}\n", self.index(1));
            }
            let fill = self.random.pick(&["a", "c", "n"]);
            let array = if self.random.percent(25) { format!("out {ty}[5] = {fill}") } else { format!("mut {ty}[5]") };
            self.parameter(&name, &array);
            return format!("atomic_{operation}({name}[{at}], {});\n", self.scalar(ty, 2));
        }
        let output = self.output(|ty| ATOMIC[..4].contains(&ty));
        let (place, value, name) = (self.own_place(&output), self.scalar(output.scalar, 1), self.name("v"));
        let call = match self.random.pick(&["load", "store", "cas", "exchange", "add", "max", "xor"]) {
            "store" => return format!("atomic_store({place}, {value});\nfence();\n"),
            "load" => format!("atomic_load({place})"),
            "cas" => format!("atomic_cas({place}, {}, {value})", self.random.pick(&[&*place, "1"])),
            operation => format!("atomic_{operation}({place}, {value})"),
        };
        self.declare(&name, Type::Scalar(output.scalar));
        format!("let {name} = {call};\n")
    }

    /// Atomic sums that the optimiser may join: on neighbouring elements, or many on a few. All are exact in any order.
    pub(super) fn updates(&mut self) -> String {
        let (name, (extent, index)) = (self.name("sums"), self.axes[self.axes.len() - 1].clone());
        let (ty, shape, place) = match self.random.below(4) {
            0 => (self.random.pick(&[Scalar::F16, Scalar::BF16, Scalar::F32]), self.total(), "id".to_owned()),
            1 => (Scalar::F32, format!("3, {extent}"), format!("{}, {index}", self.index_into("3", 0))),
            2 => (self.random.pick(&ATOMIC), "2".to_owned(), "1".to_owned()),
            _ => (self.random.pick(&ATOMIC), "n".to_owned(), self.index_into("n", 1)),
        };
        self.parameter(&name, &format!("out {ty}[{shape}] = 0"));
        let update = |g: &mut Generator| format!("atomic_add({name}[{place}], ({} & 3) as {ty});\n", g.index(1));
        update(self) + &if self.random.percent(30) { update(self) } else { String::new() }
    }

    /// A function whose last bits may differ. Its result goes to an array that is compared loosely, and nowhere else.
    pub(super) fn inexact(&mut self) -> String {
        let function = self.random.pick(kern_ir::MathFn::ALL);
        let (name, ty, call) = match function.name().strip_prefix("fast_") {
            Some(fast) => {
                self.items.insert("use fast;\n".to_owned());
                let arguments =
                    self.list(function.arity(), |g| format!("clamp({}, 0.25, 3.0)", g.scalar(Scalar::F32, 1)));
                (self.name("rough"), Scalar::F32, format!("fast::{fast}({arguments})"))
            }
            None => {
                let ty = self.type_where(Scalar::is_float);
                let arguments = self.list(function.arity(), |g| format!("({} * 1 + 0)", g.scalar(ty, 1)));
                (self.name("near"), ty, format!("{}({arguments})", function.name()))
            }
        };
        self.parameter(&name, &format!("mut {ty}[{}]", self.total()));
        format!("{name}[id] = {call};\n")
    }
}
