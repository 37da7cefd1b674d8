//! The kernel: its parameters, its launch form and its body.

use kern_ir::Scalar;

use super::{Generator, Readable, Together, Type};
use crate::marked::optional;

const BLOCKS: [[usize; 3]; 16] = [
    [256, 1, 1],
    [512, 1, 1],
    [32, 1, 1],
    [32, 1, 1],
    [64, 1, 1],
    [64, 1, 1],
    [96, 1, 1],
    [128, 1, 1],
    [8, 4, 1],
    [16, 4, 1],
    [32, 2, 1],
    [4, 4, 2],
    [1, 1, 1],
    [5, 3, 1],
    [33, 1, 1],
    [48, 1, 1],
];

impl Generator {
    pub(super) fn kernel(mut self) -> String {
        let (form, mut start) = if self.random.percent(62) { self.flat() } else { self.blocks() };
        let known = |g: &Generator, dim: &str| {
            let index = g.axes.iter().find(|(extent, _)| extent.split(' ').next() == Some(dim));
            (dim.to_owned(), index.map(|(_, index)| index.clone()))
        };
        let mut inputs = String::new();
        for (name, dims) in [("long", &["k"][..]), ("x", &["n"]), ("rows", &["m", "n"]), ("cube", &["l", "m", "n"])] {
            let scalar = self.number_type();
            let mut array = Readable::new(name, scalar, dims.iter().map(|dim| known(&self, dim)).collect());
            let has_members = name != "long" && self.random.percent(if name == "x" { 30 } else { 10 });
            let element = if has_members { self.element(&mut array) } else { scalar.to_string() };
            let leading = if name == "rows" && self.random.percent(20) { ".." } else { "" };
            inputs += &format!("    {name}: {element}[{leading}{}],\n", dims.join(", "));
            self.scope.readable.push(array);
        }
        self.scope.readable.push(self.scope.readable[0].clone());
        for name in ["s", "t"] {
            let ty = self.any_type();
            let ty = if let Type::Array(..) | Type::Pair(..) = ty { ty } else { Type::Scalar(self.scalar_type()) };
            inputs += &optional(&format!("    {name}: {ty},\n"));
            self.declare(name, ty).uniform = true;
        }
        let remarks = self.further_inputs(&mut start);
        // One kernel in four comes from a generic factory.
        let captured = self.random.percent(25).then(|| self.scalar_type());
        if let Some(ty) = captured {
            start += "let captured: T = CAPTURED[N % 2];\n";
            self.declare("captured", Type::Scalar(ty)).uniform = true;
        }
        self.declare("c", Type::Scalar(Scalar::I32)).uniform = true;
        for (name, natural) in [("l", true), ("b", false), ("m", true), ("n", true), ("a", true)] {
            self.declare_index(name, natural, true);
        }
        // The thread's indices come last, to be chosen most often.
        let own = self.scope.variables.iter().position(|variable| variable.name == "s").unwrap_or(0);
        self.scope.variables.rotate_left(own);
        for _ in 0..self.random.pick(&[0, 0, 1, 1, 2]) {
            let view = self.random.percent(30).then(|| self.scope.readable[0].scalar);
            self.function(view);
        }
        let (count, depth) = self.random.pick(&[(2, 0), (3, 0), (5, 0), (2, 2), (3, 1), (4, 2), (5, 2), (3, 3)]);
        // Only a kernel that does little else shares out a loop among blocks, or runs to its end without checks.
        let (body, unchecked) = match self.random.below(50) {
            0 => (self.updates_in_a_loop(), 6),
            1 => (self.own_row(), 50),
            _ => (self.usual_body(count, depth), 6),
        };
        let (items, params, total) =
            (self.items.iter().fold(remarks, |all, item| all + item), self.params.concat(), self.total());
        let bits = self.digest_bits;
        let attribute = optional(if self.random.percent(unchecked) { "#[unchecked]\n" } else { "" });
        let (name, generics) = if captured.is_some() { ("made", "<const N: i64>") } else { ("generated", "") };
        let kernel = format!(
            "{attribute}kernel {name}{generics}(\n{inputs}    a: i64, b: i64, c: i32, zero: i32,\n    digests: mut u{bits}[{total}],\n{params}) \
             {form} {{\n{start}let mut h = 0u64;\n{body}{}}}\n",
            optional(&(self.store_digest() + "\n")),
        );
        let Some(ty) = captured else { return items + &kernel };
        let (table, number) = (self.list(2, |g| g.literal(ty)), self.random.below(9));
        format!(
            "{items}fn make<T: {ty}>(CAPTURED: [T; 2]) -> kernel {{\n{kernel}made::<{number}>\n}}\nkernel generated = make([{table}]);\n"
        )
    }

    fn usual_body(&mut self, count: usize, depth: usize) -> String {
        let mut body = self.statements(count, depth);
        if self.random.percent(40) {
            body += &optional(&self.compare_with_constant().unwrap_or_default());
        }
        // Nothing waits for a thread after this, so it may leave early.
        (self.scope.together, self.scope.may_return) = (Together::None, true);
        body + &self.statements(1, depth) + &optional(&self.store())
    }

    /// The digest's width decides how many threads the GPU may join.
    pub(super) fn store_digest(&self) -> String {
        format!("digests[id] = (h * 0x9e3779b97f4a7c15 >> {}) as u{};", 64 - self.digest_bits, self.digest_bits)
    }

    fn flat(&mut self) -> (String, String) {
        let rank = self.random.pick(&[1, 1, 1, 2, 2, 3]);
        let last = self.random.pick(&["n", "n", "n", "n", "n - 1", "n / 2"]);
        let axes = &[("l", "z"), ("m", "j"), (last, "i")][3 - rank..];
        self.axes = axes.iter().map(|&(extent, index)| (extent.to_owned(), index.to_owned())).collect();
        let (extents, indices): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
        let id = axes[1..]
            .iter()
            .fold(indices[0].to_owned(), |id, (extent, index)| format!("({id}) * ({extent}) + {index}"));
        ["id"].iter().chain(&indices).for_each(|name| self.declare_index(name, true, false));
        self.scope.may_return = true;
        let pattern = if rank == 1 { "i".to_owned() } else { format!("({})", indices.join(", ")) };
        (format!("threads({})", extents.join(", ")), format!("let {pattern} = tid();\nlet id = {id};\n"))
    }

    fn blocks(&mut self) -> (String, String) {
        let [x, y, z] = self.random.pick(&BLOCKS);
        let size = x * y * z;
        let across = format!("div_ceil(n, {})", if size > 128 { 1024 } else { size.max(24) });
        let down = self.random.pick(&["1", "1", "l"]);
        self.axes = vec![(format!("{across} * {down} * {size}"), "id".to_owned())];
        (self.block, self.scope.together) = (size, Together::Block);
        for (name, uniform) in [("grid_dim.x", true), ("block_idx.x", true), ("thread_idx.y", false)] {
            self.declare_index(name, true, uniform);
        }
        ["id", "rank", "thread_idx.x"].iter().for_each(|name| self.declare_index(name, true, false));
        let start = format!(
            "let rank = {};\nlet id = (block_idx.y * grid_dim.x + block_idx.x) * {size} + rank;\n",
            if size == x { "thread_idx.x" } else { "coop::this_block().rank()" }
        );
        if size != x {
            self.items.insert("use coop;\n".to_owned());
        }
        (format!("grid({across}, {down}) block({x}, {y}, {z})"), start)
    }
}
