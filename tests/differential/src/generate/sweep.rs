//! Loops in which a block's threads share out a row.

use kern_ir::Scalar;

use super::{Generator, Together, Type};
use crate::marked::optional;

impl Generator {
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

    /// The block's threads stride over a matrix as if it were one row.
    pub(super) fn folded_sweep(&mut self) -> String {
        let (size, ty, source, own) = (self.block, self.number_type(), self.name("folded"), self.name("v"));
        let (width, shift) = (self.random.pick(&[4, 6, 8, 24, 64]), self.random.pick(&[0, 0, 0, 1, 6]));
        self.parameter(&source, &format!("{ty}[n + 2, {width}]"));
        self.declare(&own, Type::Scalar(ty));
        let item = format!("{source}[(at + {shift}) / {width}, (at + {shift}) % {width}]");
        format!("let mut {own} = 1{ty};\nfor at in rank..n step {size} {{ {own} = {item} - {own}; }}\n")
    }

    /// The block's threads stride over a row, and join what they saw by a tree in a shared array.
    pub(super) fn sweep_with_tree(&mut self) -> String {
        let (size, ty, source, tree) = (self.block, self.number_type(), self.name("narrow"), self.name("tree"));
        let (own, mut len) = (self.name("v"), size);
        self.parameter(&source, &format!("{ty}[{} / {size}, n]", self.total()));
        self.declare(&own, Type::Scalar(ty));
        let mut text = format!(
            "let mut {own} = 1{ty};\nfor at in rank..n step {size} {{ {own} += {source}[block_idx.x, at]; }}\n\
             shared {tree}: {ty}[{size}];\n{tree}[rank] = {own};\nbarrier();\n"
        );
        while len > 1 {
            let (pairs, kept) = (len / 2, len.div_ceil(2));
            text += &optional(&format!("if rank < {pairs} {{ {tree}[rank] -= {tree}[rank + {kept}]; }}\nbarrier();\n"));
            len = kept;
        }
        text + &format!("{own} += {tree}[0];\n")
    }

    /// The block's threads go over its own row twice, as a softmax does.
    pub(super) fn two_sweeps(&mut self) -> String {
        let (size, ty, source) = (self.block, self.number_type(), self.name("twice"));
        self.parameter(&source, &format!("{ty}[{} / {size}, n]", self.total()));
        let ty = if ty.is_half() && self.random.percent(70) { Scalar::F32 } else { ty };
        let (item, mut text) =
            (format!("({source}[block_idx.y * grid_dim.x + block_idx.x, at] as {ty})"), String::new());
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

    /// The block's threads go over one of two rows, and then again, in loops that no registers can hold.
    pub(super) fn rolled_sweeps(&mut self) -> String {
        let (size, ty, source, own) = (self.block, self.number_type(), self.name("again"), self.name("v"));
        self.parameter(&source, &format!("{ty}[2 * ({} / {size}), n]", self.total()));
        let mut text = format!("let mut {own} = 1{ty};\n");
        for _ in 0..self.random.between(2, 3) {
            let row = self.random.pick(&["block_idx.x", "block_idx.x", "2 * block_idx.x + 1"]);
            let body = format!("{own} = {source}[{row}, at] - {own};");
            text += &optional(&format!("#[unroll(1)]\nfor at in rank..n step {size} {{ {body} }}\n"));
        }
        self.declare(&own, Type::Scalar(ty));
        text
    }
}
