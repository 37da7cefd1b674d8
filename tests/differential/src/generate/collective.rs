//! Shared memory, barriers and the collectives of `coop`.

use kern_ir::Scalar;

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

    fn algorithm(&mut self, is_warp: bool) -> String {
        let all = ["direct", "striped", "vectorize", "transpose", "warp_transpose", "warp_transpose_timesliced"];
        let usable = if is_warp || !self.block.is_multiple_of(32) { 4 } else { 6 };
        format!("algorithm = {:?}", self.random.pick(&all[..usable]))
    }

    /// Fills a shared array between two barriers, after which it is only read.
    fn shared(&mut self) -> String {
        let (name, scalar, size) = (self.name("tile"), self.scalar_type(), self.block);
        // With 12 or 16 columns, a warp's threads meet in a few banks.
        let columns = self.random.pick(&[1, 2, 3, 4, 12, 16][..if size <= 128 { 6 } else { 4 }]);
        let value = self.scalar(scalar, 2);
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
