//! Loading a tile into registers, and storing one from there.

use kern_ir::tile::{Tile, Window};
use kern_ir::{AtomicOp, BinaryOp, Op, Value};

use super::Spreader;
use super::items::{Items, Spot};
use super::layout::Layout;
use crate::gpu::warp::SECTOR_BYTES;

impl Spreader<'_> {
    /// The tile's own layout, unless its lanes then have fewer than `bytes` of a row side by side.
    fn coalescing(&self, tile: Tile, bytes: u32) -> Layout {
        let (own, rows) = (&self.plan.layouts[&tile.buffer], self.plan.in_rows(tile.shape));
        let wanted = (bytes / self.plan.bytes(tile)).min(rows.coalesced());
        if own.coalesced() >= wanted || tile.shape.contains(&1) { own.clone() } else { rows }
    }

    /// How many items move at once. The guard sees to their alignment.
    fn width(&mut self, tile: Tile, window: &Window, items: &Items) -> u32 {
        let words = self.plan.words(tile, window, &mut self.b.kernel.signature.formulas);
        let run = items.run(words.width);
        self.clauses.extend(words.clauses.into_iter().filter(|_| run > 1));
        run
    }

    /// The index of the element under a spot, and whether there is one.
    fn element(&mut self, window: &Window, spot: &Spot) -> (Value, Value) {
        let (mut index, mut inside) = (window.start, self.and(window.allowed, spot.exists));
        for axis in 0..2 {
            let at = self.b.binary(BinaryOp::Add, window.origin[axis], spot.position[axis]);
            let (distance, is_below) = (
                self.b.binary(BinaryOp::Mul, at, window.strides[axis]),
                self.b.binary(BinaryOp::Below, at, window.dims[axis]),
            );
            (index, inside) = (self.b.binary(BinaryOp::Add, index, distance), self.and(inside, is_below));
        }
        (index, inside)
    }

    pub(super) fn load(&mut self, to: Tile, window: &Window, fill: Option<Value>) -> Items {
        let mut items = Items::new(&self.coalescing(to, SECTOR_BYTES / 4), to.shape);
        let run = self.width(to, window, &items);
        for spot in self.spots(&items, run) {
            let (index, inside) = self.element(window, &spot);
            for loaded in self.load_word(window.array, index, inside, run) {
                items.values.push(fill.map_or(loaded, |fill| self.b.select(inside, loaded, fill)));
            }
        }
        let why = self
            .plan
            .not_copied
            .get(&to.buffer)
            .map_or(String::new(), |why| format!(", and not ahead of time, since {why}"));
        self.note(format!("load into registers, {} bytes at a time{why}", run * self.plan.bytes(to)));
        items
    }

    pub(super) fn store(&mut self, from: Tile, window: &Window, adds: bool) {
        // Lanes that write fewer bytes side by side leave a part of each sector to be written again.
        let layout = self.coalescing(from, SECTOR_BYTES);
        let (items, is_owner) = (self.items(from, &layout), self.owner(&layout).1);
        let run = if adds { 1 } else { self.width(from, window, &items) };
        for spot in self.spots(&items, run) {
            let ((index, inside), values) = (self.element(window, &spot), &items.values[spot.at..][..run as usize]);
            let allowed = self.and(inside, is_owner);
            if adds {
                let access = self.word(window.array, index, allowed, 1);
                self.b.define(
                    self.b.type_of(values[0]),
                    Op::Atomic { op: AtomicOp::Add, access, operands: values.to_vec() },
                );
            } else {
                self.store_word(window.array, index, allowed, values);
            }
        }
        let way = if layout == self.plan.layouts[&from.buffer] { "" } else { ", through shared memory" };
        self.note(format!(
            "{}, {} bytes at a time{way}",
            if adds { "atomic add" } else { "store" },
            run * self.plan.bytes(from)
        ));
    }
}
