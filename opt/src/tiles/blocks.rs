//! The order in which a GPU starts the blocks, which changes only the time that they take.
//!
//! Where some operands depend on `x` alone and others on `y` alone, as a matmul's do, the blocks that run together
//! should make a square and share both in the cache. So they go in bands:
//!
//! ```text
//! 0 1 2 3 4 5        0 1 2 6  7  8
//! 6 7 8 9 ..    =>   3 4 5 9 10 11
//! ```

use kern_ir::tile::TileOp;
use kern_ir::{BinaryOp, Input, Op, Scalar, Stmt, Value};

use super::Spreader;
use super::tree::{Node, operations};

const BAND: i64 = 8;

impl Spreader<'_> {
    /// The source's `block_idx` for this block.
    pub(super) fn block_index(&mut self, nodes: &[Node], may_guard: bool) -> [Value; 3] {
        let mut index = [0, 1, 2].map(|axis| self.b.define(Scalar::I64, Op::Input(Input::BlockIdx(axis))));
        let (facts, mut may_wait, mut grows) = (&self.plan.facts, false, false);
        for node in nodes {
            node.statements(&mut |stmt| {
                may_wait |= matches!(stmt, Stmt::Fence | Stmt::Let(_, Op::Atomic { .. }));
                grows |= matches!(stmt, Stmt::For(counted) if facts.block_axes(counted.end) & !facts.block_axes(counted.start) & 1 != 0);
            });
        }
        let operand_axes = |(op, _): (&TileOp, _)| {
            let window = op
                .window()
                .filter(|_| op.result().is_some_and(|to| self.plan.stagings.contains(&(to.buffer, false))))?;
            Some(
                [window.start, window.origin[0], window.origin[1]]
                    .iter()
                    .fold(0, |axes, it| axes | facts.block_axes(*it))
                    & 3,
            )
        };
        let axes: Vec<_> = operations(nodes).into_iter().filter_map(operand_axes).collect();
        let extents = [0, 1].map(|axis| self.b.kernel.signature.form.extents()[axis]);
        // A block that waits for another relies on those before it having started.
        if may_wait || !may_guard || axes.is_empty() {
            return index;
        }
        if axes.contains(&1) && axes.contains(&2) {
            let formulas = &mut self.b.kernel.signature.formulas;
            let (blocks, limit) =
                (formulas.binary(BinaryOp::Mul, extents[0], extents[1]), formulas.constant(1i64 << 27));
            self.clauses.push(formulas.binary(BinaryOp::Le, blocks, limit));
            let extents = extents.map(|extent| self.b.term(extent));
            [index[0], index[1]] = self.in_bands([index[0], index[1]], extents);
        } else if grows {
            // Under a causal mask later blocks have longer loops, and the longest should not start last.
            let extent = self.b.term(extents[0]);
            let last = self.b.plus(extent, -1);
            index[0] = self.b.binary(BinaryOp::Sub, last, index[0]);
        }
        index
    }

    fn in_bands(&mut self, index: [Value; 2], extents: [Value; 2]) -> [Value; 2] {
        use BinaryOp::*;
        let b = &mut self.b;
        let ([x, y], [width, height]) =
            (index.map(|it| b.cast(it, Scalar::U32)), extents.map(|it| b.cast(it, Scalar::U32)));
        let before = b.binary(Mul, y, width);
        let (place, blocks) = (b.binary(Add, before, x), b.with(Mul, height, BAND));
        let (band, within) = (b.binary(Div, place, blocks), b.binary(Rem, place, blocks));
        let first = b.with(Mul, band, BAND);
        let left = b.binary(Sub, width, first);
        let across = b.with(Min, left, BAND);
        let column = b.binary(Rem, within, across);
        let banded = [b.binary(Add, first, column), b.binary(Div, within, across)];
        // This changes neither, and tells range analysis what it knew of the originals.
        [0, 1].map(|axis| {
            let (wide, last) = (b.cast(banded[axis], Scalar::I64), b.plus(extents[axis], -1));
            b.binary(Min, wide, last)
        })
    }
}
