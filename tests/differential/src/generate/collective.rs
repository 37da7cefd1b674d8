//! Shared memory, barriers and the collectives of `coop`.

use kern_ir::Scalar;

use crate::marked::optional;

use super::{Generator, Readable, Together, Type};

pub const COLLECTIVES: [&str; 28] = [
    "load",
    "store",
    "reduce",
    "sum",
    "min",
    "max",
    "inclusive_scan",
    "exclusive_scan",
    "inclusive_sum",
    "exclusive_sum",
    "broadcast",
    "any",
    "all",
    "ballot",
    "shuffle",
    "shuffle_xor",
    "shuffle_up",
    "shuffle_down",
    "exchange",
    "scatter",
    "sort",
    "merge_sort",
    "adjacent_difference",
    "flag_heads",
    "flag_tails",
    "histogram",
    "sync",
    "rank",
];

impl Generator {
    pub(super) fn collective(&mut self) -> String {
        let whole = self.scope.together == Together::Block;
        if whole && self.random.percent(25) {
            return self.shared();
        }
        self.items.insert("use coop;\n".to_owned());
        let function = self.random.pick(&COLLECTIVES);
        let needs_warp = function == "ballot" || function.starts_with("shuffle");
        let is_warp = self.block.is_multiple_of(32) && (needs_warp || !whole || self.random.percent(40));
        if (needs_warp && !is_warp) || (function == "histogram" && is_warp) {
            return self.store();
        }
        let (group, size) = match self.random.pick(&[32, 32, 32, 16, 8, 4, 2, 1]) {
            _ if !is_warp => ("coop::this_block()".to_owned(), self.block),
            32 => ("coop::this_warp()".to_owned(), 32),
            width => (format!("coop::this_warp().group_by({width})"), width),
        };
        self.call_collective(function, &group, size, is_warp)
    }

    fn call_collective(&mut self, function: &str, group: &str, size: usize, is_warp: bool) -> String {
        let (name, mut ty) = (self.name("v"), self.number_type());
        let count = self.random.pick(&[1, 2, 2, 3, 4][..if function.ends_with("sort") { 3 } else { 5 }]);
        let valid = match self.uniformly(|g| g.natural(1)) {
            valid if self.random.percent(35) => format!(", valid_items = max({valid}, 1)"),
            _ => String::new(),
        };
        let call = |arguments: String| format!("coop::{function}({group}{arguments})");
        let (one, many) = (Type::Scalar(ty), Type::Array(ty, count));
        let either = self.random.pick(&[one, many]);
        // Each is associative, and the last two do not commute.
        let operator = self.random.pick(&["|p, q| max(p, q)", "|p, q| min(p, q)", "|p, q| p", "|p, q| q"]);
        let (result, arguments) = match function {
            "sync" => return call(String::new()) + ";\n",
            "rank" => (Type::Scalar(Scalar::I64), String::new()),
            "sum" | "min" | "max" => (one, format!(", {}{valid}", self.value(either, 2))),
            "reduce" => (one, format!(", {}, {operator}{valid}", self.value(either, 2))),
            "inclusive_sum" | "exclusive_sum" => (either, format!(", {}{valid}", self.value(either, 2))),
            "inclusive_scan" => (either, format!(", {}, {operator}{valid}", self.value(either, 2))),
            "exclusive_scan" => {
                (either, format!(", {}, {operator}, {}{valid}", self.value(either, 2), self.literal(ty)))
            }
            "any" | "all" => (Type::Scalar(Scalar::Bool), format!(", {}", self.condition(1))),
            "ballot" => (Type::Scalar(Scalar::U32), format!(", {}", self.condition(1))),
            "adjacent_difference" => (many, format!(", {}", self.value(many, 1))),
            "flag_heads" | "flag_tails" => (Type::Array(Scalar::Bool, count), format!(", {}", self.value(many, 1))),
            "broadcast" => {
                let (any, from) = (self.any_type(), self.uniformly(|g| g.index_into(&size.to_string(), 1)));
                (any, format!(", {}, from = {{ let from = {from}; from }}", self.value(any, 1)))
            }
            "histogram" => {
                let bins = self.name("bins");
                self.parameter(&bins, "mut u32[7]");
                return call(format!(", [{}], {bins}{valid}", self.list(count, |g| g.index_into("7", 1)))) + ";\n";
            }
            "store" => {
                let (target, tile) = (self.name("tiles"), self.block * count);
                self.parameter(&target, &format!("mut {ty}[{} * {count}]", self.total()));
                let (items, algorithm) = (self.value(many, 1), self.algorithm(is_warp));
                let offset = format!("(block_idx.y * grid_dim.x + block_idx.x) * {tile}");
                return call(format!(", {target}, {items}, {algorithm}, offset = {offset}{valid}")) + ";\n";
            }
            _ if function.starts_with("shuffle") => {
                let (any, by) = (self.any_type(), self.random.below(size + 1));
                let lane = if self.random.percent(50) { by.to_string() } else { format!("{} & 63", self.index(1)) };
                (any, format!(", {}, {lane}", self.value(any, 1)))
            }
            _ => {
                let arguments = match function {
                    "load" => {
                        ty = self.scope.readable[0].scalar;
                        let (algorithm, offset) = (self.algorithm(is_warp), self.uniformly(|g| g.natural(1)));
                        format!(", long, {name}, {algorithm}, offset = {offset}{valid}")
                    }
                    "exchange" => {
                        format!(", {name}, {:?}", self.random.pick(&["striped_to_blocked", "blocked_to_striped"]))
                    }
                    "scatter" => {
                        let ranks: Vec<_> =
                            (0..count).map(|item| format!("{} - {group}.rank()", size * (item + 1) - 1)).collect();
                        format!(", {name}, [{}]", ranks.join(", "))
                    }
                    "sort" => format!(", {name}, descending = {}{valid}", self.random.percent(50)),
                    _ => {
                        ty = self.type_where(Scalar::is_int);
                        format!(", {name}, |p, q| p / 4 < q / 4{valid}")
                    }
                };
                let items = self.value(Type::Array(ty, count), 1);
                self.declare(&name, Type::Array(ty, count));
                return format!("let mut {name} = {items};\n{};\n", call(arguments));
            }
        };
        self.declare(&name, result);
        format!("let {name} = {};\n", call(arguments))
    }

    /// The block's threads stride over a row, write one of their own, and may then add up what they saw.
    pub(super) fn sweep(&mut self) -> String {
        let (sum, at, target, size) = (self.name("v"), self.name("c"), self.name("swept"), self.block);
        let (ty, written) = (self.number_type(), self.number_type());
        self.parameter(&target, &format!("mut {written}[{} / {size}, n]", self.total()));
        let start = self.random.pick(&["rank", "rank", "rank + 1", "rank + (b & 7)"]);
        let end = self.random.pick(&["n", "n", "n - 1", "min(n, a * 70)", "min(n, n + b)"]);
        let body = self.nested(|g| {
            (g.scope.together, g.scope.loops, g.scope.may_return, g.scope.may_break) =
                (Together::None, 2, false, false);
            g.declare_index(&at, true, false);
            g.scope.readable.retain(|array| array.dims.iter().any(|dim| dim.0 == "n"));
            let dims = g.scope.readable.iter_mut().flat_map(|array| &mut array.dims);
            dims.filter(|dim| dim.0 == "n").for_each(|dim| dim.1 = Some(at.clone()));
            let (seen, kept) = (g.load(ty, 0).unwrap_or_else(|| g.literal(ty)), g.scalar(written, 1));
            let store = format!("{target}[block_idx.y * grid_dim.x + block_idx.x, {at}] = {kept};\n");
            optional(&format!("{sum} += {seen};\n")) + &optional(&store)
        });
        self.declare(&sum, Type::Scalar(ty)).mutable = true;
        let mut text = format!("let mut {sum} = 0{ty};\nfor {at} in {start}..{end} step {size} {{\n{body}}}\n");
        if self.scope.together == Together::Block && self.random.percent(60) {
            self.items.insert("use coop;\n".to_owned());
            text += &optional(&format!(
                "{sum} = coop::{}(coop::this_block(), {sum});\n",
                self.random.pick(&["sum", "max"])
            ));
        }
        text
    }

    /// The block's threads go over its own row twice, as a softmax does.
    pub(super) fn two_sweeps(&mut self) -> String {
        let (size, ty, source) = (self.block, self.number_type(), self.name("twice"));
        self.parameter(&source, &format!("{ty}[{} / {size}, n]", self.total()));
        let (item, mut text) = (format!("{source}[block_idx.y * grid_dim.x + block_idx.x, at]"), String::new());
        let start = self.random.pick(&["rank", "rank", "rank % 3", "rank % 16"]);
        let step = self.random.pick(&[size, size, 3, 4, 16]);
        for _ in 0..2 {
            let own = self.name("v");
            let joined = match self.random.below(8) {
                0..3 => format!("{}({own}, {item})", self.random.pick(&["min", "max"])),
                3..6 => format!("{own} {} {item}", self.random.pick(&["+", "+", "-"])),
                6 => format!("max(min({own}, {item}), at as {ty})"),
                _ => format!("{item} - {own}"),
            };
            text += &format!("let mut {own} = 1{ty};\n");
            text += &optional(&format!("for at in {start}..min(n, {step} * 40) step {step} {{ {own} = {joined}; }}\n"));
            self.declare(&own, Type::Scalar(ty));
        }
        text
    }

    /// The block's threads write its own row and read it again, each other's items too if a barrier comes between.
    pub(super) fn sweeps_in_place(&mut self) -> String {
        let (size, ty, target, own) = (self.block, self.number_type(), self.name("rewritten"), self.name("v"));
        self.parameter(&target, &format!("mut {ty}[{} / {size}, n]", self.total()));
        let item = |at: &str| format!("{target}[block_idx.y * grid_dim.x + block_idx.x, {at}]");
        let sweep = |body: String| optional(&format!("for at in rank..n step {size} {{ {body} }}\n"));
        let mut text = format!("let mut {own} = 1{ty};\n");
        text += &sweep(format!("{0} += {1}; {own} -= {0};", item("at"), self.scalar(ty, 0)));
        match self.random.below(3) {
            _ if self.scope.together != Together::Block => {}
            0 => text += &format!("barrier();\n{}barrier();\n", sweep(format!("{} *= 3;", item("n - 1 - at")))),
            _ => {
                self.items.insert("use coop;\n".to_owned());
                text += &format!("{own} = coop::max(coop::this_block(), {own});\n");
            }
        }
        self.declare(&own, Type::Scalar(ty));
        text + &sweep(format!("{} -= {own};", item("at")))
    }

    fn algorithm(&mut self, is_warp: bool) -> String {
        let all = ["direct", "striped", "vectorize", "transpose", "warp_transpose", "warp_transpose_timesliced"];
        let usable = if is_warp || !self.block.is_multiple_of(32) { 4 } else { 6 };
        format!("algorithm = {:?}", self.random.pick(&all[..usable]))
    }

    /// Fills a shared array between two barriers, after which it is only read.
    fn shared(&mut self) -> String {
        let (name, scalar, size) = (self.name("tile"), self.scalar_type(), self.block);
        let (value, columns) = (self.scalar(scalar, 2), self.random.between(1, 4));
        let own = (size.to_string(), Some(self.random.pick(&["rank".to_owned(), format!("({size} - 1 - rank)")])));
        let (dims, fill) = match self.random.below(3) {
            0 => (vec![own], format!("{name}[rank] = {value};")),
            1 => {
                let len = size as i64 * columns + self.random.between(0, 5);
                (
                    vec![(len.to_string(), own.1)],
                    format!("for place in rank..{len} step {size} {{ {name}[place] = {value}; }}"),
                )
            }
            _ => {
                let fill = format!("for place in 0..{columns} {{ {name}[rank, place] = {value}; }}");
                (vec![own, (columns.to_string(), None)], fill)
            }
        };
        let shape = dims.iter().map(|dim| dim.0.as_str()).collect::<Vec<_>>().join(", ");
        let array = Readable::new(&name, scalar, dims);
        self.scope.readable.extend([array.clone(), array.clone(), array]);
        format!("shared {name}: {scalar}[{shape}];\nbarrier();\n{fill}\nbarrier();\n")
    }
}
