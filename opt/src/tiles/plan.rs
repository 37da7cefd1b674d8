//! The choices that span a whole kernel: its threads, each tile's layout, and how each operand of a product arrives.
//!
//! Layouts spread from the products, which dictate theirs, along every operation that works item by item. What is left
//! starts from its largest tile, in row order. Where two layouts meet, the tile is converted.

use kern_ir::tile::{Factors, Hints, Tile, TileOp, Window};
use kern_ir::{BinaryOp, BufferId, Formulas, Kernel, Storage, Term};
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::{Facts, aligned};
use super::instruction::{MOST_BOX_ROWS, TensorMap, panel_columns};
use super::layout::{Layout, WARP, WARPGROUP, WARPGROUP_ROWS, common_power_of_two, power_of_two_below, warpgroups};
use crate::Gpu;

/// Past this many items in a thread a kernel only gets slower to compile, so it gets more threads than it asks for.
const MOST_REGISTERS: u32 = 256;

/// A tile in shared memory: one that is no transpose, and whether it is stored as its transpose.
pub type Staging = (BufferId, bool);

/// How a window's rows are moved.
#[derive(Clone)]
pub struct Words {
    /// The items in each.
    pub width: u32,
    /// What the launch must meet for that.
    pub clauses: Vec<Term>,
}

pub struct Plan<'k> {
    pub kernel: &'k Kernel,
    pub facts: Facts<'k>,
    pub gpu: Gpu,
    /// Whether the guard may ask for alignment.
    may_speculate: bool,
    pub threads: u32,
    pub layouts: FxHashMap<BufferId, Layout>,
    /// The tile that each transpose was first made from, and whether it differs from that.
    roots: FxHashMap<BufferId, (Tile, bool)>,
    pub stagings: FxHashSet<Staging>,
    /// The loads that go straight to shared memory, and what the launch must meet for that.
    pub copies: FxHashMap<BufferId, (TensorMap, Vec<Term>)>,
    /// Why each other load of a product's operand does not.
    pub not_copied: FxHashMap<BufferId, &'static str>,
    /// For each length of a row, the widest word in which one is moved.
    widest: FxHashMap<u32, u32>,
}

impl<'k> Plan<'k> {
    /// `kernel` has all the tiles of `ops`.
    pub fn new(
        kernel: &'k Kernel,
        ops: &[&TileOp],
        gpu: Gpu,
        may_speculate: bool,
        formulas: &mut Formulas,
    ) -> Plan<'k> {
        let (layouts, roots, stagings, copies, not_copied, widest) = Default::default();
        let facts = Facts::of(kernel);
        let mut plan = Plan {
            kernel,
            facts,
            gpu,
            may_speculate,
            threads: 0,
            layouts,
            roots,
            stagings,
            copies,
            not_copied,
            widest,
        };
        plan.threads = plan.choose_threads(ops, kernel.tile_hints().unwrap_or_default());
        for op in ops {
            match **op {
                TileOp::Transpose { to, from } => {
                    let (root, is_flipped) = plan.root(from);
                    plan.roots.insert(to.buffer, (root, !is_flipped));
                }
                TileOp::Load { to: tile, window, .. } | TileOp::Store { from: tile, window, .. } => {
                    let width = plan.words(tile, &window, formulas).width;
                    plan.widest.entry(tile.shape[1]).and_modify(|most| *most = width.max(*most)).or_insert(width);
                }
                _ => {}
            }
        }
        plan.choose_layouts(ops);
        plan.choose_operands(ops, formulas);
        plan
    }

    pub fn bytes(&self, tile: Tile) -> u32 {
        self.kernel.buffer(tile.buffer).scalar.bytes()
    }

    pub fn root(&self, tile: Tile) -> (Tile, bool) {
        self.roots.get(&tile.buffer).copied().unwrap_or((tile, false))
    }

    pub fn factors(&self, op: &TileOp) -> Option<Factors> {
        let TileOp::Product { a, formats, .. } = op else { return None };
        Some(Factors { scalar: self.kernel.buffer(a.buffer).scalar, formats: *formats })
    }

    pub fn uses_tensor_cores(&self, factors: Factors) -> bool {
        self.gpu.tensor_cores && factors.group().is_some()
    }

    fn choose_threads(&self, ops: &[&TileOp], hints: Hints) -> u32 {
        let largest = ops.iter().filter_map(|op| op.result()).map(Tile::items).max().unwrap_or(1);
        let products = ops.iter().filter_map(|op| Some((op.result()?, self.uses_tensor_cores(self.factors(op)?))));
        let wanted = |(to, on_tensor_cores): (Tile, bool)| match on_tensor_cores {
            true => to.shape[0].div_ceil(WARPGROUP_ROWS).max(to.items().div_ceil(128 * WARPGROUP)).min(4) * WARPGROUP,
            false => power_of_two_below(to.items() / 32).clamp(WARP, 256),
        };
        // Each further warp makes a reduction dearer, so a larger tile gives a thread more items.
        let plain =
            [(16, 128), (32, 256), (64, 1024)].map(|(items, most)| power_of_two_below(largest / items).min(most));
        let chosen = products.clone().map(wanted).max().or(plain.into_iter().max()).unwrap_or(WARP);
        let threads = hints.warps.map_or(chosen, |warps| warps * WARP).max(largest.div_ceil(MOST_REGISTERS));
        threads.next_multiple_of(if products.clone().any(|(_, on_tensor_cores)| on_tensor_cores) {
            WARPGROUP
        } else {
            WARP
        })
    }

    /// The widest aligned words that lie either wholly inside the matrix or wholly outside.
    pub fn words(&self, tile: Tile, window: &Window, formulas: &mut Formulas) -> Words {
        let widest = common_power_of_two([self.gpu.word_bytes / self.bytes(tile), tile.shape[1]]);
        let mut widths = (1..=widest.ilog2()).rev().map(|power| 1 << power);
        let edges = [window.origin[1], window.dims[1]];
        let words =
            widths.find_map(|width| Some(Words { width, clauses: self.alignment(window, &edges, width, formulas)? }));
        words.unwrap_or(Words { width: 1, clauses: Vec::new() })
    }

    /// The clauses under which each row of a matrix is dense and starts at a word, and `columns` are at words too.
    fn alignment(
        &self,
        window: &Window,
        columns: &[kern_ir::Value],
        width: u32,
        formulas: &mut Formulas,
    ) -> Option<Vec<Term>> {
        let array = self.kernel.buffer(window.array);
        let (Storage::Param(param), true) = (&array.storage, self.may_speculate) else { return None };
        let mut clauses = vec![aligned(*param, width * array.scalar.bytes(), formulas)];
        (self.facts.constant(window.strides[1]) == Some(1)).then_some(())?;
        for value in [window.start, window.strides[0]].iter().chain(columns) {
            clauses.extend(self.facts.multiple(*value, width, formulas)?);
        }
        Some(clauses)
    }

    /// The layout of a tile that nothing else decides.
    pub fn in_rows(&self, shape: [u32; 2]) -> Layout {
        // A reduction starts with neighbours, so a thread has at least two.
        let word = self
            .widest
            .get(&shape[1])
            .map_or(4, |widest| *widest)
            .min(power_of_two_below(shape[0] * shape[1] / self.threads));
        // A row that one warp holds is reduced with no shared memory.
        let across = (power_of_two_below(self.threads) / power_of_two_below(shape[0])).max(WARP);
        Layout::rows(shape, self.threads, word.max(2), across)
    }

    pub fn product_layout(&self, to: Tile, factors: Factors) -> Layout {
        if self.uses_tensor_cores(factors) {
            return Layout::accumulator(to.shape, self.threads);
        }
        // A thread's part is near to square, so that it reads the fewest operands for its products.
        let across = power_of_two_below((self.threads * to.shape[1] / to.shape[0]).isqrt());
        let word = (self.gpu.word_bytes / self.bytes(to)).min(power_of_two_below(to.items() / self.threads));
        Layout::rows(to.shape, self.threads, word, across)
    }

    /// It says whether the tile had none.
    fn assign(&mut self, tile: Tile, layout: &Layout) -> bool {
        !self.layouts.contains_key(&tile.buffer)
            && self.layouts.insert(tile.buffer, layout.sliced(tile.shape)).is_none()
    }

    fn choose_layouts(&mut self, ops: &[&TileOp]) {
        for op in ops {
            if let Some((to, factors)) = op.result().zip(self.factors(op)) {
                self.assign(to, &self.product_layout(to, factors));
            }
        }
        let mut tiles: Vec<_> = ops.iter().filter_map(|op| op.result()).collect();
        tiles.sort_by_key(|tile| std::cmp::Reverse(tile.items()));
        let mut has_changed = true;
        for tile in tiles {
            while std::mem::take(&mut has_changed) {
                // What follows from a tile's sources comes before what its users would like.
                while ops.iter().filter(|op| self.pass_on(op)).count() > 0 {}
                has_changed = ops.iter().rev().filter(|op| self.pass_back(op)).count() > 0;
            }
            has_changed = self.assign(tile, &self.in_rows(tile.shape));
        }
    }

    /// Gives an operation's result the layout that its sources suggest.
    fn pass_on(&mut self, op: &TileOp) -> bool {
        let Some(to) = op.result().filter(|to| !self.layouts.contains_key(&to.buffer)) else { return false };
        let of = |tile: &Tile| self.layouts.get(&tile.buffer).cloned();
        let layout = match op {
            TileOp::Transpose { from, .. } => of(from).map(|layout| layout.transposed()),
            TileOp::Reduce { from, .. } => of(from),
            TileOp::Part { from, origin, .. } => of(from).filter(|layout| {
                (0..2).all(|axis| {
                    layout.offsets(axis, from.shape[axis]).contains(&origin[axis])
                        && layout.reach(axis) < to.shape[axis]
                })
            }),
            _ => op.sources().iter().filter(|from| from.shape == to.shape).find_map(of),
        };
        layout.is_some_and(|layout| self.assign(to, &layout))
    }

    /// Gives an operation's sources the layouts that it would take them in.
    fn pass_back(&mut self, op: &TileOp) -> bool {
        let of = |tile: &Tile| self.layouts.get(&tile.buffer).cloned();
        let (layout, sources) = match op {
            TileOp::Transpose { to, from } => (of(to).map(|layout| layout.transposed()), vec![*from]),
            TileOp::Product { to, start, .. } => (of(to), Vec::from_iter(*start)),
            TileOp::ForEach { from, .. } => (from.iter().find_map(of), from.clone()),
            TileOp::Map { to, .. } | TileOp::Get { to, .. } | TileOp::Set { variable: to, .. } => {
                (of(to), op.sources())
            }
            _ => return false,
        };
        layout.is_some_and(|layout| sources.into_iter().filter(|from| self.assign(*from, &layout)).count() > 0)
    }

    /// Where a product finds its left (0) or right (1) operand. `None` is in registers, as another product left it.
    pub fn staging(&self, op: &TileOp, side: usize) -> Option<Staging> {
        let (TileOp::Product { to, a, b, .. }, Some(factors)) = (op, self.factors(op)) else { return None };
        let (root, is_flipped) = self.root([*a, *b][side]);
        match (self.uses_tensor_cores(factors), factors.scalar.bytes()) {
            // Operands of 8 bits must have `k` along their rows.
            (true, 1) => Some((root.buffer, is_flipped != (side == 1))),
            (true, _) if side == 0 && self.is_left_operand(*a, *to) => None,
            _ => Some((root.buffer, false)),
        }
    }

    fn is_left_operand(&self, a: Tile, to: Tile) -> bool {
        let (own, wanted) = (&self.layouts[&a.buffer], Layout::accumulator([to.shape[0], 16], self.threads));
        let is_alike = (0..2).all(|axis| own.shares(axis) == wanted.shares(axis));
        is_alike && warpgroups(to.shape, self.threads).0[0] == warpgroups([to.shape[0], 16], self.threads).0[0]
    }

    fn choose_operands(&mut self, ops: &[&TileOp], formulas: &mut Formulas) {
        let (mut in_registers, mut is_padded) = (FxHashSet::default(), FxHashSet::default());
        for op in ops.iter().filter(|op| !matches!(op, TileOp::Transpose { .. })) {
            for (side, from) in op.sources().into_iter().enumerate() {
                let Some(staging) = (side < 2).then(|| self.staging(op, side)).flatten() else {
                    in_registers.insert(self.root(from).0.buffer);
                    continue;
                };
                self.stagings.insert(staging);
                let group = self.factors(op).and_then(Factors::group).unwrap_or(1);
                is_padded.extend((!from.shape[1 - side].is_multiple_of(group)).then_some(staging.0));
            }
        }
        for op in ops {
            let &&TileOp::Load { to, window, fill } = op else { continue };
            let obstacles = [
                (!self.gpu.tensor_cores, "this GPU has no asynchronous copies"),
                (in_registers.contains(&to.buffer), "its items are used outside products too"),
                (self.stagings.contains(&(to.buffer, true)), "an operand of 8 bits needs `k` along its rows"),
                (is_padded.contains(&to.buffer), "its length along `k` is no multiple of 32 bytes"),
                (fill.is_some(), "it has a fill"),
                (!self.kernel.is_input(window.array), "the kernel may write this array"),
                (to.shape[0] > MOST_BOX_ROWS, "it has more than 256 rows"),
            ];
            let copy = match obstacles.into_iter().find(|(holds, _)| *holds) {
                _ if ![false, true].iter().any(|flipped| self.stagings.contains(&(to.buffer, *flipped))) => continue,
                Some((_, reason)) => Err(reason),
                None => self.copy(to, &window, formulas),
            };
            match copy {
                Ok(copy) => _ = self.copies.insert(to.buffer, copy),
                Err(reason) => _ = self.not_copied.insert(to.buffer, reason),
            }
        }
    }

    fn copy(&self, to: Tile, window: &Window, formulas: &mut Formulas) -> Result<(TensorMap, Vec<Term>), &'static str> {
        let width = self.gpu.word_bytes / self.bytes(to);
        let clauses = self.alignment(window, &[window.origin[1]], width, formulas);
        let mut clauses = clauses.ok_or("its rows are not known to be dense, and to start at multiples of 16 bytes")?;
        let [pitch, columns] = [window.strides[0], window.dims[1]].map(|value| self.facts.term(value, formulas));
        let (pitch, columns) = pitch.zip(columns).ok_or("the length of its rows is not known at the launch")?;
        let [zero, limit] = [0i64, 1 << 30].map(|number| formulas.constant(number));
        for term in [pitch, columns] {
            clauses.extend([formulas.binary(BinaryOp::Lt, zero, term), formulas.binary(BinaryOp::Lt, term, limit)]);
        }
        let Storage::Param(param) = self.kernel.buffer(window.array).storage else { return Err("it is no parameter") };
        let bytes = self.bytes(to);
        Ok((
            TensorMap {
                param,
                bytes,
                pitch,
                columns,
                rows: to.shape[0],
                panels: to.shape[1].div_ceil(panel_columns(bytes)),
            },
            clauses,
        ))
    }
}
