//! The gradients of tiles that are loaded and stored, and scratch that holds a tile for each block.

use kern_ir::tile::{Tile, TileOp, Window};
use kern_ir::{Access, AtomicOp, BinaryOp, BufferId, Loc, Scalar, Stmt, Value};

use crate::code::Code;
use crate::reverse::Reverse;
use crate::reverse::memory::Sink;
use crate::stages::Start;
use crate::tiles::Tiles;

impl Reverse<'_> {
    /// The forward's window, on another array.
    pub(super) fn window(&mut self, old: &Window, array: BufferId) -> Window {
        let [strides, dims, origin] =
            [old.strides, old.dims, old.origin].map(|pair| pair.map(|value| self.value(value)));
        Window { array, start: self.value(old.start), strides, dims, origin, allowed: self.value(old.allowed) }
    }

    /// This block's part of new scratch, which holds so many tiles one below another.
    pub(in crate::reverse) fn slots_for(&mut self, scalar: Scalar, [rows, columns]: [u32; 2], count: u32) -> Window {
        let (signature, each) = (&mut self.b.kernel.signature, i64::from(rows * columns) * i64::from(count));
        let (len, extents) = (signature.formulas.constant(each), signature.form.extents().to_vec());
        let len = extents.into_iter().fold(len, |all, extent| signature.formulas.binary(BinaryOp::Mul, all, extent));
        let (array, rank) = (self.new_scratch("tiles", scalar, len, Start::Unwritten, None), self.rank());
        let [strides, dims, origin] =
            [[columns, 1], [rows * count, columns], [0, 0]].map(|pair| pair.map(|it| self.index(it)));
        Window {
            array,
            start: self.with(BinaryOp::Mul, rank, each),
            strides,
            dims,
            origin,
            allowed: self.b.constant(true),
        }
    }

    pub(in crate::reverse) fn load_tile(&mut self, window: Window, shape: [u32; 2], fill: Option<Value>) -> Tile {
        self.make(self.b.kernel.buffer(window.array).scalar, shape, |to| TileOp::Load { to, window, fill })
    }

    pub(in crate::reverse) fn store_tile(&mut self, window: Window, tile: Tile, adds: bool) {
        let from = self.converted(tile, self.b.kernel.buffer(window.array).scalar);
        self.write_op(TileOp::Store { from, window, adds }, Loc::KERNEL);
    }

    /// An item's row and column in the matrix, and whether it has those.
    fn under(&mut self, window: &Window, item: [Value; 2]) -> ([Value; 2], Value) {
        let at = [0, 1].map(|axis| self.add(window.origin[axis], item[axis]));
        let inside = [0, 1].map(|axis| self.b.binary(BinaryOp::Below, at[axis], window.dims[axis]));
        (at, self.both(inside[0], inside[1]))
    }

    /// Does something with the element under an item, if there is one.
    pub(super) fn at_item(&mut self, window: &Window, item: [Value; 2], body: impl FnOnce(&mut Self, Access)) {
        let (at, is_inside) = self.under(window, item);
        self.when(is_inside, |this| {
            let distances = [0, 1].map(|axis| this.mul(at[axis], window.strides[axis]));
            let index = distances.into_iter().fold(window.start, |index, distance| this.add(index, distance));
            let access = Access { allowed: window.allowed, ..this.at(window.array, index) };
            body(this, access);
        });
    }

    fn for_each(&mut self, shape: [u32; 2], from: &[Tile], body: impl FnOnce(&mut Self, &[Value])) {
        let types = self.item_types(from);
        let function = self.function(&types, |this, params| {
            body(this, params);
            None
        });
        self.write_op(TileOp::ForEach { shape, from: from.to_vec(), function }, Loc::KERNEL);
    }

    /// A tile of zeros with another in it.
    pub(super) fn padded(&mut self, part: Tile, shape: [u32; 2], origin: [u32; 2]) -> Tile {
        let scalar = self.item_type(part);
        let (window, zero) = (self.slots_for(scalar, part.shape, 1), self.zero(scalar));
        self.store_tile(window, part, false);
        let origin = origin.map(|at| self.index(-i64::from(at)));
        self.load_tile(Window { origin, ..window }, shape, Some(zero))
    }

    pub(super) fn back_store(&mut self, from: Tile, old: &Window, adds: bool) {
        let Some(sink) = self.arrays[old.array.index()].gradient else { return };
        let (window, scalar) = (self.window(old, sink.buffer()), self.b.kernel.buffer(sink.buffer()).scalar);
        let g = if let (Sink::Atomic(_), false) = (sink, adds) {
            let slot = self.slots_for(scalar, from.shape, 1);
            self.for_each(from.shape, &[], |this, at| {
                let zero = this.zero(scalar);
                let claimed = this.var_of(zero);
                this.at_item(&window, [at[0], at[1]], |this, access| {
                    let g = this.atomic(AtomicOp::Exchange, access, &[zero]);
                    this.set(claimed, g);
                });
                let g = this.b.get(claimed);
                this.at_item(&slot, [at[0], at[1]], |this, access| this.store_all(access, &[g]));
            });
            self.load_tile(slot, from.shape, None)
        } else {
            self.load_tile(window, from.shape, None)
        };
        if let (Sink::Plain(_), false) = (sink, adds) {
            let zeros = self.map(from.shape, &[], |this, _| this.zero(scalar));
            self.store_tile(window, zeros, false);
        }
        self.give_tile(from, g);
    }

    /// Reverses a load.
    pub(super) fn back_window(&mut self, old: &Window, fill: Option<Value>, g: Tile) {
        let sink = self.arrays[old.array.index()].gradient;
        let window = self.window(old, sink.map_or(old.array, Sink::buffer));
        if let Some(fill) = fill.filter(|fill| self.activity.is_active(*fill)) {
            let outside = self.map(g.shape, &[g], |this, at| {
                let (is_inside, zero) = (this.under(&window, [at[0], at[1]]).1, this.zero(this.b.type_of(at[2])));
                this.b.select(is_inside, zero, at[2])
            });
            self.give_total(fill, outside);
        }
        let Some(sink) = sink else { return };
        let whole = |this: &mut Self| {
            let sum = if let Sink::Plain(_) = sink {
                let before = this.load_tile(window, g.shape, None);
                let scalar = this.item_type(g);
                let before = this.converted(before, scalar);
                this.plus_tile(before, g)
            } else {
                g
            };
            this.store_tile(window, sum, matches!(sink, Sink::Atomic(_)));
        };
        if fill.is_none() {
            return whole(self);
        }
        // A load with a fill may start anywhere, and a store may not.
        let starts = [0, 1].map(|axis| self.b.binary(BinaryOp::Below, window.origin[axis], window.dims[axis]));
        let (condition, then) = (self.both(starts[0], starts[1]), self.nested(whole));
        let otherwise = self.nested(|this| {
            this.for_each(g.shape, &[g], |this, at| {
                this.at_item(&window, [at[0], at[1]], |this, access| this.deposit(sink, access, &[Some(at[2])]));
            });
        });
        self.b.push(Stmt::If { condition, then, otherwise, loc: Loc::KERNEL });
    }
}
