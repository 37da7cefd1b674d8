//! A gradient needs no zeros first if each block is sure to store its own rows of it whole, as a norm's does.

use kern_ir::tile::{TileOp, Window};
use kern_ir::{ArrayMode, BinaryOp, Input, Node, Op, ParamKind, Stmt, Storage, Symbol, Value};

use crate::constant;
use crate::reverse::Reverse;
use crate::reverse::memory::{Array, Sink};

impl Reverse<'_> {
    pub(in crate::reverse) fn drop_needless_fills(&mut self, main: &[Stmt]) {
        let store = |unit: &Stmt| {
            let Stmt::Scope { body, .. } = unit else { return None };
            let op = self.b.kernel.tile_op(&self.b.kernel.named(body)?)?;
            let TileOp::Store { from, window, adds: false } = op else { return None };
            let is_once = |array: &Array| matches!(array.gradient, Some(Sink::Once(own)) if own == window.array);
            let Storage::Param(param) = self.b.kernel.buffer(window.array).storage else { return None };
            (self.arrays.iter().any(is_once) && self.covers(param, &window, from.shape)).then_some(param)
        };
        for param in main.iter().filter_map(store).collect::<Vec<_>>() {
            if let ParamKind::Array { mode: ArrayMode::Out { fill }, .. } =
                &mut self.b.kernel.signature.params[param as usize].kind
            {
                *fill = None;
            }
        }
    }

    /// Whether the blocks' tiles of this shape are all of a dense matrix, one below another.
    fn covers(&self, param: u32, window: &Window, [rows, columns]: [u32; 2]) -> bool {
        let (signature, b) = (&self.b.kernel.signature, &self.b);
        let (declared, formulas) = (&signature.params[param as usize], &signature.formulas);
        let ParamKind::Array { shape, .. } = &declared.kind else { return false };
        let (&[height, width], blocks) = (shape.terms(), signature.form.extents()[0]) else { return false };
        let Node::Symbol(Symbol::Dim(dim)) = formulas.node(height) else { return false };
        let is = |value: Value, number: u32| b.as_constant(value).is_some_and(|it| it.as_int() == number.into());
        let is_block = |value: Value| b.definition(value) == Some(&Op::Input(Input::BlockIdx(0)));
        let is_in_turn = match (formulas.node(blocks), b.definition(window.origin[0])) {
            (Node::DivCeil(all, each), Some(&Op::Binary(BinaryOp::Mul, block, step))) => {
                (all, constant(formulas, each)) == (height, Some(rows.into())) && is_block(block) && is(step, rows)
            }
            _ => blocks == height && is_block(window.origin[0]),
        };
        let Window { start, strides, dims, origin, .. } = *window;
        is_in_turn
            && signature.form.extents()[1..].iter().all(|extent| constant(formulas, *extent) == Some(1))
            && (declared.element.count(), constant(formulas, width)) == (1, Some(columns.into()))
            && b.definition(dims[0]) == Some(&Op::Input(Input::Dim(dim)))
            && [(start, 0), (origin[1], 0), (strides[1], 1), (strides[0], columns), (dims[1], columns)]
                .into_iter()
                .all(|(value, number)| is(value, number))
    }
}
