//! A thread's part of a tile, where its items lie, and passing them to threads of another layout.

use kern_ir::tile::Tile;
use kern_ir::{Access, BinaryOp, BufferId, Constant, Scalar, Stmt, Value};

use super::Spreader;
use super::layout::{Layout, common_power_of_two};

/// The most shared memory that a conversion takes at once. A larger tile goes in bands.
const BAND_BYTES: u32 = 68 << 10;

#[derive(Clone)]
pub struct Items {
    pub layout: Layout,
    pub shape: [u32; 2],
    /// Those of the layout, for each axis.
    pub offsets: [Vec<u32>; 2],
    /// One for each pair of offsets, in row order.
    pub values: Vec<Value>,
}

/// One item of a thread, or the first of a run along a row.
#[derive(Clone, Copy)]
pub struct Spot {
    /// Its place among the values.
    pub at: usize,
    pub offsets: [u32; 2],
    /// Its row and column.
    pub position: [Value; 2],
    /// Whether that is inside the tile.
    pub exists: Value,
}

impl Items {
    /// It has no values yet.
    pub fn new(layout: &Layout, shape: [u32; 2]) -> Items {
        let offsets = [0, 1].map(|axis| layout.offsets(axis, shape[axis]));
        Items { layout: layout.clone(), shape, offsets, values: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.offsets[0].len() * self.offsets[1].len()
    }

    pub fn pairs(&self) -> impl Iterator<Item = [u32; 2]> {
        self.offsets[0].iter().flat_map(|row| self.offsets[1].iter().map(|column| [*row, *column]))
    }

    /// An axis of 1 is repeated.
    pub fn get(&self, offsets: [u32; 2]) -> Option<Value> {
        let place = |axis: usize| {
            if self.shape[axis] == 1 { Some(0) } else { self.offsets[axis].binary_search(&offsets[axis]).ok() }
        };
        Some(self.values[place(0)? * self.offsets[1].len() + place(1)?])
    }

    /// As [`Items::get`], with no axis repeated.
    pub fn exact(&self, offsets: [u32; 2]) -> Option<Value> {
        self.get(offsets).filter(|_| (0..2).all(|axis| offsets[axis] < self.shape[axis]))
    }

    pub fn transposed(&self) -> Items {
        let mut flipped = Items::new(&self.layout.transposed(), [self.shape[1], self.shape[0]]);
        flipped.values = flipped.pairs().filter_map(|[row, column]| self.get([column, row])).collect();
        flipped
    }

    /// The most neighbours in a row that move as one word of at most `most`, none of which crosses the tile's edge.
    pub fn run(&self, most: u32) -> u32 {
        common_power_of_two([self.layout.run(1), self.shape[1], most])
    }
}

impl Spreader<'_> {
    /// `rank / stride % size`.
    pub(super) fn digit(&mut self, stride: u32, size: u32) -> Value {
        let above = if stride == 1 { self.rank } else { self.b.with(BinaryOp::Div, self.rank, stride.into()) };
        if stride * size >= self.plan.threads { above } else { self.b.with(BinaryOp::Rem, above, size.into()) }
    }

    /// The sum of the rank's digits, given as stride, size and what each counts for.
    pub(super) fn weigh(&mut self, digits: impl IntoIterator<Item = [u32; 3]>) -> Value {
        digits.into_iter().fold(self.int(0), |sum, [stride, size, weight]| {
            let digit = self.digit(stride, size);
            let part = self.b.with(BinaryOp::Mul, digit, weight.into());
            self.b.binary(BinaryOp::Add, sum, part)
        })
    }

    /// This thread's first position along an axis.
    pub(super) fn base(&mut self, layout: &Layout, axis: usize) -> Value {
        self.weigh(layout.shares(axis).iter().map(|share| [share.stride, share.size, share.weight]))
    }

    /// The rank of the first thread that holds the same items as this one, and whether that is this one.
    pub(super) fn owner(&mut self, layout: &Layout) -> (Value, Value) {
        let shares = [layout.shares(0), layout.shares(1)].concat();
        if shares.iter().map(|share| share.size).product::<u32>() == self.plan.threads {
            return (self.rank, self.b.constant(true));
        }
        let first = self.weigh(shares.iter().map(|share| [share.stride, share.size, share.stride]));
        (first, self.b.binary(BinaryOp::Eq, first, self.rank))
    }

    pub(super) fn and(&mut self, a: Value, b: Value) -> Value {
        self.b.binary(BinaryOp::And, a, b)
    }

    /// Whether a position is below `len`, given the greatest that any thread has there.
    pub(super) fn is_below(&mut self, position: Value, greatest: u32, len: u32) -> Value {
        if greatest < len { self.b.constant(true) } else { self.b.with(BinaryOp::Lt, position, len.into()) }
    }

    /// The start of each run of this many items.
    pub(super) fn spots(&mut self, items: &Items, run: u32) -> Vec<Spot> {
        let [rows, columns] = [0, 1].map(|axis| {
            let (base, reach) = (self.base(&items.layout, axis), items.layout.reach(axis));
            let line = |(at, offset): (usize, &u32)| {
                let position = self.b.plus(base, (*offset).into());
                (at, *offset, position, self.is_below(position, offset + reach, items.shape[axis]))
            };
            items.offsets[axis].iter().enumerate().step_by([1, run as usize][axis]).map(line).collect::<Vec<_>>()
        });
        let mut spots = Vec::new();
        for (row, column) in rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column))) {
            spots.push(Spot {
                at: row.0 * items.offsets[1].len() + column.0,
                offsets: [row.1, column.1],
                position: [row.2, column.2],
                exists: self.and(row.3, column.3),
            });
        }
        spots
    }

    pub(super) fn word(&mut self, buffer: BufferId, index: Value, allowed: Value, run: u32) -> Access {
        let access = self.b.access(buffer, index, self.loc);
        Access { allowed, align: access.align * run, ..access }
    }

    /// It gives zeros unless `allowed`.
    pub(super) fn load_word(&mut self, buffer: BufferId, index: Value, allowed: Value, run: u32) -> Vec<Value> {
        let (access, scalar) = (self.word(buffer, index, allowed, run), self.b.kernel.buffer(buffer).scalar);
        let results: Vec<_> = (0..run).map(|_| self.b.kernel.new_value(scalar)).collect();
        self.b.push(Stmt::Load { results: results.clone(), access });
        results
    }

    pub(super) fn store_word(&mut self, buffer: BufferId, index: Value, allowed: Value, values: &[Value]) {
        let access = self.word(buffer, index, allowed, values.len() as u32);
        self.b.push(Stmt::Store { values: values.to_vec(), access });
    }

    pub(super) fn zero(&mut self, scalar: Scalar) -> Value {
        self.b.constant(Constant::zero(scalar))
    }

    /// A tile's items in this layout.
    pub(super) fn items(&mut self, tile: Tile, layout: &Layout) -> Items {
        let held = self.registers[&tile.buffer].clone();
        self.convert(held, [0; 2], Items::new(&layout.sliced(tile.shape), tile.shape))
    }

    pub(super) fn define(&mut self, tile: Tile, items: Items) {
        let items = self.convert(items, [0; 2], Items::new(&self.plan.layouts[&tile.buffer], tile.shape));
        self.registers.insert(tile.buffer, items);
        self.wants_staging(tile);
    }

    /// Fills `to` with the items of `from` at `origin` and after. If no thread lacks one, that costs nothing.
    pub(super) fn convert(&mut self, from: Items, origin: [u32; 2], mut to: Items) -> Items {
        let is_alike = (0..2).all(|axis| from.layout.shares(axis) == to.layout.shares(axis));
        let own = to.pairs().map(|[row, column]| from.get([origin[0] + row, origin[1] + column]));
        to.values = match own.collect::<Option<_>>().filter(|_| is_alike) {
            Some(values) => values,
            None => self.exchange(&from, origin, &to),
        };
        to
    }

    /// Through shared memory, in row order. A word of padding after each row keeps columns in different banks.
    fn exchange(&mut self, from: &Items, origin: [u32; 2], to: &Items) -> Vec<Value> {
        let scalar = self.b.type_of(from.values[0]);
        let (word, most) = (
            self.plan.gpu.word_bytes / scalar.bytes(),
            BAND_BYTES.min(self.plan.gpu.shared_bytes / 3) / scalar.bytes(),
        );
        let padded = |columns: u32| columns.next_multiple_of(word) + word;
        let [rows, columns] = from.shape;
        let (axis, band) = match most / padded(columns) {
            0 => (1, (most / rows - word) / word * word),
            fit => (0, if fit >= rows { rows } else { super::layout::power_of_two_below(fit) }),
        };
        let pitch = padded(if axis == 0 { columns } else { band });
        let region = self.scratch(scalar, if axis == 0 { band } else { rows } * pitch);
        let (runs, is_owner) =
            ([from.run(word), to.run(common_power_of_two([word, origin[1]]))], self.owner(&from.layout).1);
        let [sources, targets] = [(from, runs[0]), (to, runs[1])].map(|(items, run)| self.spots(items, run));
        let mut values = vec![None; to.count()];
        for start in (origin[axis] / band * band..origin[axis] + to.shape[axis]).step_by(band as usize) {
            // The index of a spot in this band, and whether this thread's is there; `None` if no thread's is.
            let place = |this: &mut Self, items: &Items, spot: &Spot, origin: [u32; 2]| {
                let mut shift = origin.map(i64::from);
                shift[axis] -= i64::from(start);
                let least = i64::from(spot.offsets[axis]) + shift[axis];
                let (greatest, band) = (least + i64::from(items.layout.reach(axis)), i64::from(band));
                (greatest >= 0 && least < band).then(|| {
                    let at = [0, 1].map(|axis| this.b.plus(spot.position[axis], shift[axis]));
                    let is_sure = least >= 0 && greatest < band;
                    let is_here =
                        if is_sure { this.b.constant(true) } else { this.b.with(BinaryOp::Below, at[axis], band) };
                    let before = this.b.with(BinaryOp::Mul, at[0], pitch.into());
                    (this.b.binary(BinaryOp::Add, before, at[1]), this.and(is_here, spot.exists))
                })
            };
            if values.iter().any(Option::is_some) {
                self.sync_scratch();
            }
            for spot in &sources {
                let Some((index, is_here)) = place(self, from, spot, [0; 2]) else { continue };
                let allowed = self.and(is_here, is_owner);
                self.store_word(region.buffer, index, allowed, &from.values[spot.at..][..runs[0] as usize]);
            }
            self.sync_scratch();
            for spot in &targets {
                let Some((index, is_here)) = place(self, to, spot, origin) else { continue };
                for (value, loaded) in
                    values[spot.at..].iter_mut().zip(self.load_word(region.buffer, index, is_here, runs[1]))
                {
                    *value = Some(value.map_or(loaded, |earlier| self.b.select(is_here, loaded, earlier)));
                }
            }
        }
        self.shared.free(region.offset);
        values.into_iter().map(|value| value.unwrap_or_else(|| self.zero(scalar))).collect()
    }
}
