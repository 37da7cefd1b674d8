//! The two sweeps over operations on tiles. A tile is treated as a value is, and a tile variable as a variable.

mod fills;
mod functions;
mod windows;

use std::collections::BTreeMap;

use kern_ir::tile::{Tile, TileOp};
use kern_ir::{BinaryOp, BufferId, Loc, Scalar, Stmt};
use rustc_hash::FxHashMap;

use super::sweep::Sweep;
use super::{Cleared, Reverse};
use crate::code::{Code, gradient_type};
use crate::tiles::{Tiles, operation};

#[derive(Default)]
pub struct TileState {
    /// For each open block: what stands for the forward's tiles, and what it has given to their gradients.
    pub open: Vec<(FxHashMap<BufferId, Tile>, BTreeMap<BufferId, Tile>)>,
    /// The variables that hold the tiles of nested blocks.
    kept: FxHashMap<BufferId, Tile>,
    /// Those that hold gradients between blocks.
    adjoints: FxHashMap<BufferId, Tile>,
}

fn place_of(unit: &Stmt) -> Loc {
    if let Some([Stmt::RequireUniform { loc, .. }, ..]) = crate::tiles::unit(unit) { *loc } else { Loc::KERNEL }
}

impl<'k> Reverse<'k> {
    pub(super) fn get_tile(&mut self, variable: Tile) -> Tile {
        let scalar = self.item_type(variable);
        self.make(scalar, variable.shape, |to| TileOp::Get { to, variable })
    }

    pub(super) fn set_tile(&mut self, variable: Tile, from: Tile) {
        self.write_op(TileOp::Set { variable, from }, Loc::KERNEL);
    }

    /// A new variable that holds this tile.
    pub(super) fn keep_tile(&mut self, tile: Tile) -> Tile {
        let scalar = self.item_type(tile);
        let variable = self.b.new_tile(scalar, tile.shape);
        self.set_tile(variable, tile);
        variable
    }

    pub(super) fn clear_tile(&mut self, variable: Tile) {
        let scalar = self.item_type(variable);
        let zeros = self.map(variable.shape, &[], |this, _| this.zero(scalar));
        self.set_tile(variable, zeros);
    }

    fn variable(&self, old: Tile) -> Tile {
        Tile { buffer: self.buffers[old.buffer.index()].expect("a variable has a place"), ..old }
    }

    fn bind_tile(&mut self, old: Tile, new: Tile) {
        self.tiles.open.last_mut().into_iter().for_each(|(known, _)| _ = known.insert(old.buffer, new));
    }

    fn tile(&mut self, old: Tile) -> Tile {
        if let Some(new) = self.tiles.open.iter().rev().find_map(|(known, _)| known.get(&old.buffer)) {
            return *new;
        }
        let new = self.get_tile(self.tiles.kept[&old.buffer]);
        self.bind_tile(old, new);
        new
    }

    /// Repeats a unit, but for its writes to memory, which nothing reads back.
    pub(super) fn sweep_tiles(&mut self, unit: &'k Stmt, sweep: Sweep) {
        let Some(mut op) = operation(self.old, unit) else { return };
        self.bring_into_scope(unit);
        let (sources, result) = (op.sources(), op.result());
        let to = result.map(|old| self.b.new_tile(self.old.buffer(old.buffer).scalar, old.shape));
        match &mut op {
            TileOp::Kernel(_) | TileOp::Store { .. } => return,
            TileOp::Set { variable, from } => {
                let from = self.tile(*from);
                return self.set_tile(self.variable(*variable), from);
            }
            TileOp::Get { variable, .. } => *variable = self.variable(*variable),
            TileOp::Map { from, function, .. } | TileOp::ForEach { from, function, .. } => {
                (*from, *function) = self.copy_function(unit, &sources);
            }
            TileOp::Reduce { from, function, .. } => {
                (*from, *function) = (self.tile(*from), self.copy_function(unit, &[]).1)
            }
            TileOp::Load { window, fill, .. } => {
                *window = self
                    .window(window, self.buffers[window.array.index()].expect("an array that is loaded has a place"));
                *fill = fill.map(|fill| self.value(fill));
            }
            TileOp::Transpose { from, .. } | TileOp::Part { from, .. } => *from = self.tile(*from),
            TileOp::Product { a, b, start, .. } => {
                [a, b].into_iter().chain(start).for_each(|tile| *tile = self.tile(*tile))
            }
            TileOp::Item { result, from } => {
                let new = self.b.kernel.new_value(self.old.type_of(*result));
                let (old, from) = (*result, self.tile(*from));
                self.write_op(TileOp::Item { result: new, from }, place_of(unit));
                self.bind(old, new);
                return (sweep == Sweep::Nested)
                    .then(|| self.keep(new))
                    .into_iter()
                    .for_each(|var| _ = self.kept.insert(old, var));
            }
        }
        if let (Some(new), Some(own)) = (to, op.result_mut()) {
            *own = new;
        }
        self.write_op(op, place_of(unit));
        if let Some((old, new)) = result.zip(to) {
            self.bind_tile(old, new);
            if sweep == Sweep::Nested {
                let variable = self.keep_tile(new);
                self.tiles.kept.insert(old.buffer, variable);
            }
        }
    }

    fn tile_adjoint(&mut self, old: Tile) -> Tile {
        if let Some(variable) = self.tiles.adjoints.get(&old.buffer) {
            return *variable;
        }
        let variable = self.b.new_tile(gradient_type(self.old.buffer(old.buffer).scalar), old.shape);
        self.clear_in(self.uses.depth.get(&old.buffer.into()).copied().unwrap_or(0), Cleared::Tile(variable));
        self.effects.insert(variable.buffer.into());
        self.tiles.adjoints.insert(old.buffer, variable);
        variable
    }

    fn increase_tile(&mut self, old: Tile, g: Tile) {
        let variable = self.tile_adjoint(old);
        let before = self.get_tile(variable);
        let sum = self.plus_tile(before, g);
        self.set_tile(variable, sum);
    }

    /// Ends a block's share of the gradients.
    pub(super) fn settle_tiles(&mut self) {
        for (buffer, g) in self.tiles.open.pop().unwrap_or_default().1 {
            self.increase_tile(Tile { buffer, ..g }, g);
        }
    }

    /// Adds to a tile's gradient. An axis that was repeated is added up.
    fn give_tile(&mut self, old: Tile, g: Tile) {
        if self.activity.is_active(old.buffer) {
            let (wide, top) =
                (self.converted(g, gradient_type(self.old.buffer(old.buffer).scalar)), self.tiles.open.len() - 1);
            let g = self.summed(wide, old.shape);
            let sum = self.tiles.open[top].1.get(&old.buffer).copied().map_or(g, |before| self.plus_tile(before, g));
            self.tiles.open[top].1.insert(old.buffer, sum);
        }
    }

    fn take_tile(&mut self, old: Tile) -> Option<Tile> {
        let pending = self.tiles.open.last_mut()?.1.remove(&old.buffer);
        let settled = self.tiles.adjoints.get(&old.buffer).copied().map(|variable| self.get_tile(variable));
        pending.into_iter().chain(settled).reduce(|a, b| self.plus_tile(a, b))
    }

    /// Adds all of a tile to a scalar's gradient.
    fn give_total(&mut self, old: kern_ir::Value, g: Tile) {
        let from = self.summed(g, [1, 1]);
        let scalar = self.item_type(from);
        let result = self.b.kernel.new_value(scalar);
        self.write_op(TileOp::Item { result, from }, Loc::KERNEL);
        self.give(old, result);
    }

    pub(super) fn back_tiles(&mut self, unit: &'k Stmt) {
        let Some(op) = operation(self.old, unit) else { return };
        self.bring_into_scope(unit);
        let g = op.result().filter(|_| !matches!(op, TileOp::Set { .. })).and_then(|to| self.take_tile(to));
        match (op, g) {
            (TileOp::Set { variable, from }, _) => {
                let adjoint = self.tile_adjoint(variable);
                let g = self.get_tile(adjoint);
                self.clear_tile(adjoint);
                self.give_tile(from, g);
            }
            (TileOp::Item { result, from }, _) => {
                let g = self.take(result).map(|g| self.map(from.shape, &[], |_, _| g));
                g.into_iter().for_each(|g| self.give_tile(from, g));
            }
            (TileOp::Store { from, window, adds }, _) => self.back_store(from, &window, adds),
            (TileOp::ForEach { shape, from, .. }, _) => self.back_function(unit, shape, &from, None),
            (_, None) | (TileOp::Kernel(_), _) => {}
            (TileOp::Get { variable, .. }, Some(g)) => self.increase_tile(variable, g),
            (TileOp::Map { to, from, .. }, g) => self.back_function(unit, to.shape, &from, g),
            (TileOp::Load { window, fill, .. }, Some(g)) => self.back_window(&window, fill, g),
            (TileOp::Transpose { from, .. }, Some(g)) => {
                let g = self.transposed(g);
                self.give_tile(from, g);
            }
            (TileOp::Part { from, origin, .. }, Some(g)) => {
                let g = self.padded(g, from.shape, origin);
                self.give_tile(from, g);
            }
            // Only a sum gets here.
            (TileOp::Reduce { from, .. }, Some(g)) => {
                let g = self.map(from.shape, &[g], |_, at| at[2]);
                self.give_tile(from, g);
            }
            (TileOp::Product { a, b, start, formats, .. }, Some(g)) => {
                start.into_iter().for_each(|start| self.give_tile(start, g));
                self.back_factor(a, (b, formats[1]), g, true);
                self.back_factor(b, (a, formats[0]), g, false);
            }
        }
    }

    /// The gradient is rounded to the other factor's type, so that this product takes the tensor cores too.
    fn back_factor(&mut self, factor: Tile, (other, format): (Tile, Option<kern_ir::Float8>), g: Tile, is_left: bool) {
        if !self.activity.is_active(factor.buffer) {
            return;
        }
        let (mut other, sum) = (self.tile(other), self.item_type(g));
        if let Some(format) = format {
            other = self.map(other.shape, &[other], |this, at| {
                let value = this.decoded(at[2], format);
                this.b.cast(value, Scalar::BF16)
            });
        }
        let scalar = self.item_type(other);
        let (g, other) = (self.converted(g, scalar), self.transposed(other));
        let ([a, b], top) = (if is_left { [g, other] } else { [other, g] }, self.tiles.open.len() - 1);
        let start = self.tiles.open[top].1.remove(&factor.buffer);
        let sum = self.make(sum, factor.shape, |to| TileOp::Product { to, a, b, start, formats: [None; 2] });
        self.give_tile(factor, sum);
    }

    fn both(&mut self, a: kern_ir::Value, b: kern_ir::Value) -> kern_ir::Value {
        self.b.binary(BinaryOp::And, a, b)
    }
}
