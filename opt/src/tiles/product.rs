//! Products: putting operands in shared memory, and multiplying them on tensor cores or by `fma`.

use kern_ir::tile::{Factors, Tile, TileOp, dot};
use kern_ir::{BinaryOp, Builder, For, Op, Scalar, Stmt, Unroll, Value};
use rustc_hash::FxHashMap;

use super::instruction::{Instruction, PANEL_BYTES, Panels, panel_columns, panel_rows};
use super::items::Items;
use super::layout::{WARP, WARPGROUP, WARPGROUP_ROWS, common_power_of_two, warpgroups};
use super::plan::Staging;
use super::shared::Region;
use super::{REGISTERS, Spreader};

/// The most columns of one instruction.
const WIDEST: u32 = 256;
/// The assembler refuses an instruction unless a thread has so many registers besides those of its sums.
const SPARE_REGISTERS: u32 = 32;

/// A tile in shared memory, in panels.
#[derive(Clone, Copy)]
pub struct Staged {
    pub region: Region,
    /// Its first scalar in the region, as an `i64`.
    pub start: Value,
    /// Its rows and columns as it is stored.
    pub shape: [u32; 2],
}

/// The scalars that a tile takes there.
pub fn staged_len([rows, columns]: [u32; 2], bytes: u32) -> u32 {
    panel_rows(rows) * columns.next_multiple_of(panel_columns(bytes))
}

impl Staged {
    fn index(&self, b: &mut Builder, [row, column]: [Value; 2]) -> Value {
        let bytes = b.kernel.buffer(self.region.buffer).scalar.bytes();
        let (columns, word) = (i64::from(panel_columns(bytes)), i64::from(16 / bytes));
        // Positions are small, and NVRTC sees through these masks best in 32 bits.
        let [start, row, column] = [self.start, row, column].map(|value| b.cast(value, Scalar::I32));
        let (before, within) = (b.with(BinaryOp::And, column, -columns), b.with(BinaryOp::And, column, columns - 1));
        let turn = b.with(BinaryOp::And, row, 7);
        let turn = b.with(BinaryOp::Mul, turn, word);
        let parts = [
            b.with(BinaryOp::Mul, before, panel_rows(self.shape[0]).into()),
            b.with(BinaryOp::Mul, row, columns),
            b.binary(BinaryOp::Xor, within, turn),
        ];
        let index = parts.into_iter().fold(start, |sum, part| b.binary(BinaryOp::Add, sum, part));
        b.cast(index, Scalar::I64)
    }
}

/// An operand as a product sees it: `k` along one axis, and its *lines* along the other.
#[derive(Clone, Copy)]
struct Operand {
    staged: Staged,
    is_k_down: bool,
}

impl Operand {
    fn index(&self, b: &mut Builder, line: Value, k: Value) -> Value {
        self.staged.index(b, if self.is_k_down { [k, line] } else { [line, k] })
    }

    fn panels(&self) -> Panels {
        Panels { rows: panel_rows(self.staged.shape[0]), is_k_down: self.is_k_down }
    }
}

impl Spreader<'_> {
    /// Staging waits until it is needed, so that one pair of syncs serves several tiles whose loads overlap.
    pub(super) fn wants_staging(&mut self, tile: Tile) {
        self.unstaged.extend(
            [false, true]
                .map(|flipped| (tile.buffer, flipped))
                .into_iter()
                .filter(|it| self.plan.stagings.contains(it)),
        );
    }

    /// Makes each operand so far ready in shared memory.
    pub(super) fn settle(&mut self) {
        self.await_copies();
        let (mut tiles, mut needs_sync, start) = (Vec::new(), false, self.int(0));
        for staging @ (buffer, is_flipped) in std::mem::take(&mut self.unstaged) {
            let (items, scalar) = (&self.registers[&buffer], self.b.kernel.buffer(buffer).scalar);
            let items = if is_flipped { items.transposed() } else { items.clone() };
            let (region, was_used) = self.panels(scalar, staged_len(items.shape, scalar.bytes()));
            needs_sync |= was_used;
            self.staged.insert(staging, Staged { region, start, shape: items.shape });
            tiles.push((self.staged[&staging], items));
        }
        if tiles.is_empty() {
            return;
        }
        // The tensor cores read `k` up to a whole group.
        let is_ragged = |staged: &&Staged| self.plan.gpu.tensor_cores && staged.shape.iter().any(|len| len % 32 != 0);
        let ragged: Vec<_> = tiles.iter().map(|(staged, _)| staged).filter(is_ragged).copied().collect();
        if needs_sync {
            self.sync_scratch();
        }
        if ragged.iter().map(|staged| self.clear(staged)).count() > 0 {
            self.sync_scratch();
        }
        tiles.iter().for_each(|(staged, items)| self.stage(staged, items));
        if self.plan.gpu.tensor_cores {
            self.instruction(Instruction::Publish, &[], &[]);
        }
        self.sync_scratch();
    }

    fn clear(&mut self, staged: &Staged) {
        let scalar = self.b.kernel.buffer(staged.region.buffer).scalar;
        let (word, len) = (16 / scalar.bytes(), staged_len(staged.shape, scalar.bytes()));
        let range =
            [self.b.with(BinaryOp::Mul, self.rank, word.into()), self.int(len), self.int(word * self.plan.threads)];
        let (index, zero, always) = (self.b.kernel.new_value(Scalar::I64), self.zero(scalar), self.b.constant(true));
        self.b.open();
        self.store_word(staged.region.buffer, index, always, &vec![zero; word as usize]);
        self.b.close_for(index, range, self.loc);
    }

    fn stage(&mut self, staged: &Staged, items: &Items) {
        let (run, is_owner) = (items.run(16 / self.b.type_of(items.values[0]).bytes()), self.owner(&items.layout).1);
        for spot in self.spots(items, run) {
            let (index, allowed) = (staged.index(&mut self.b, spot.position), self.and(spot.exists, is_owner));
            self.store_word(staged.region.buffer, index, allowed, &items.values[spot.at..][..run as usize]);
        }
    }

    fn operand(&self, op: &TileOp, side: usize) -> Option<Operand> {
        let staging @ (_, is_stored_flipped): Staging = self.plan.staging(op, side)?;
        let is_transposed = self.plan.root(op.sources()[side]).1 != is_stored_flipped;
        Some(Operand { staged: self.staged[&staging], is_k_down: is_transposed != (side == 1) })
    }

    pub(super) fn product(&mut self, op: &TileOp, factors: Factors) -> Option<Items> {
        let &TileOp::Product { to, a, start, .. } = op else { return None };
        self.settle();
        let layout = self.plan.product_layout(to, factors);
        let mut sums = Items::new(&layout, to.shape);
        let start = start.map(|start| {
            let held = self.registers[&start.buffer].clone();
            self.convert(held, [0; 2], sums.clone())
        });
        let (left, right) = (self.operand(op, 0), self.operand(op, 1)?);
        sums.values = if self.plan.uses_tensor_cores(factors) {
            let held = if left.is_some() { "" } else { ", with its left side in registers" };
            self.note(format!("`@` on tensor cores{held}"));
            let running = self.on_tensor_cores(&sums, factors, a, left, right, start.as_ref());
            self.refill(op);
            let (offsets, running): (Vec<_>, Vec<_>) = running.into_iter().unzip();
            let types: Vec<_> = running.iter().map(|sum| self.b.type_of(*sum)).collect();
            let done: FxHashMap<_, _> =
                offsets.into_iter().zip(self.instruction(Instruction::Finish, &running, &types)).collect();
            sums.pairs().map(|at| done[&at]).collect()
        } else {
            self.refill(op);
            self.note(format!("`@` by {}", if factors.group().is_some() { "the exact, slow rule" } else { "`fma`" }));
            let zero = self.zero(self.b.kernel.buffer(to.buffer).scalar);
            sums.values = start.map_or_else(|| vec![zero; sums.count()], |start| start.values);
            match factors.group() {
                Some(_) => self.by_rule(&sums, factors, a.shape[1], [left?, right]),
                None => self.by_fma(&sums, a.shape[1], [left?, right]),
            }
        };
        Some(sums)
    }

    /// The byte at which a warpgroup's `lines` of an operand start, from its `first` line: a multiple of 64 or none.
    fn address(&mut self, operand: &Operand, first: Value, greatest: u32, lines: u32) -> Value {
        let Staged { region, start, shape } = operand.staged;
        let bytes = self.b.kernel.buffer(region.buffer).scalar.bytes();
        let line = if operand.is_k_down { panel_rows(shape[0]) * bytes } else { PANEL_BYTES };
        // An instruction reads whole warpgroups' lines, also past the tile. What it finds there reaches no item.
        let past =
            (greatest + lines).next_multiple_of(WARPGROUP_ROWS).saturating_sub(shape[usize::from(operand.is_k_down)]);
        self.shared.cover(region.offset, past * line);
        let (start, skipped) =
            (self.b.with(BinaryOp::Mul, start, bytes.into()), self.b.with(BinaryOp::Mul, first, line.into()));
        let within = self.b.binary(BinaryOp::Add, start, skipped);
        let address = self.b.plus(within, region.offset.into());
        self.b.cast(address, Scalar::U32)
    }

    /// Starts the instructions, and gives each sum to come with its offsets.
    fn on_tensor_cores(
        &mut self,
        sums: &Items,
        factors: Factors,
        a: Tile,
        left: Option<Operand>,
        right: Operand,
        start: Option<&Items>,
    ) -> Vec<([u32; 2], Value)> {
        let (([down, across], width), k) =
            (warpgroups(sums.shape, self.plan.threads), a.shape[1].next_multiple_of(factors.group().unwrap_or(1)));
        let group = self.b.with(BinaryOp::Div, self.warp, (WARPGROUP / WARP).into());
        let (row, column) =
            (self.b.with(BinaryOp::Rem, group, down.into()), self.b.with(BinaryOp::Div, group, down.into()));
        let column = self.b.with(BinaryOp::Rem, column, across.into());
        let (row, column) =
            (self.b.with(BinaryOp::Mul, row, WARPGROUP_ROWS.into()), self.b.with(BinaryOp::Mul, column, width.into()));
        let ty = if factors.scalar == Scalar::I8 { Scalar::I32 } else { Scalar::F32 };
        let (zero, mut results) = (self.zero(ty), Vec::new());
        // The offsets of a thread's items among `n` columns, in the order of an instruction's registers.
        let fragment = |top: u32, first: u32, n: u32| {
            (0..n / 2).map(move |at| [top + at / 2 % 2 * 8, first + at / 4 * 8 + at % 2])
        };
        let widest = WIDEST.min((REGISTERS / self.plan.threads - SPARE_REGISTERS) / 32 * 64);
        for top in (0..sums.shape[0]).step_by((down * WARPGROUP_ROWS) as usize) {
            for first in (0..width).step_by(widest as usize) {
                let (n, row, column) =
                    (widest.min(width - first), self.b.plus(row, top.into()), self.b.plus(column, first.into()));
                let b_address = self.address(&right, column, first + (across - 1) * width, n);
                let a_address =
                    left.map(|left| self.address(&left, row, top + (down - 1) * WARPGROUP_ROWS, WARPGROUP_ROWS));
                let mut operands = vec![a_address.unwrap_or(b_address), b_address];
                if left.is_none() {
                    operands.extend(self.left_registers(a, fragment(top, 0, k)));
                }
                operands.extend(
                    start.iter().flat_map(|start| fragment(top, first, n).map(|at| start.exact(at).unwrap_or(zero))),
                );
                let multiply =
                    Instruction::Multiply { factors, n, k, a: left.map(|left| left.panels()), b: right.panels() };
                results.extend(fragment(top, first, n).zip(self.instruction(
                    multiply,
                    &operands,
                    &vec![ty; n as usize / 2],
                )));
            }
        }
        results
    }

    /// Those past the end of `k` are zeros.
    fn left_registers(&mut self, a: Tile, offsets: impl Iterator<Item = [u32; 2]>) -> Vec<Value> {
        let items = self.registers[&a.buffer].clone();
        let (zero, base) = (self.zero(self.b.type_of(items.values[0])), self.base(&items.layout, 1));
        let item = |at: [u32; 2]| {
            let column = self.b.plus(base, at[1].into());
            let exists = self.is_below(column, at[1] + items.layout.reach(1), a.shape[1]);
            items.exact(at).map_or(zero, |item| self.b.select(exists, item, zero))
        };
        offsets.map(item).collect()
    }

    /// Without tensor cores, each item goes through the definition.
    fn by_rule(&mut self, sums: &Items, factors: Factors, k: u32, operands: [Operand; 2]) -> Vec<Value> {
        let arguments: Vec<_> = self
            .spots(sums, 1)
            .iter()
            .map(|spot| vec![spot.exists, sums.values[spot.at], spot.position[0], spot.position[1]])
            .collect();
        let loc = self.loc;
        self.for_registers(&arguments, usize::MAX / arguments.len(), |this, all| {
            let pair = |b: &mut Builder, k| {
                [0, 1].map(|side| {
                    let index = operands[side].index(b, all[2 + side], k);
                    let access = b.access(operands[side].staged.region.buffer, index, loc);
                    b.load(access)
                })
            };
            Some(this.only_if(all[0], all[1], |this| dot(&mut this.b, factors, k, all[1], loc, pair)))
        })
    }

    /// Each thread reads its rows and its columns for a few steps of `k`, and makes all their products.
    fn by_fma(&mut self, sums: &Items, k: u32, operands: [Operand; 2]) -> Vec<Value> {
        let ty = self.b.type_of(sums.values[0]);
        let (step, counter) = (common_power_of_two([16 / ty.bytes(), k]), self.b.kernel.new_value(Scalar::I64));
        let vars: Vec<_> = sums.values.iter().map(|_| self.b.kernel.new_var(ty)).collect();
        vars.iter().zip(&sums.values).for_each(|(var, value)| self.b.push(Stmt::Set(*var, *value)));
        let [start, end, stride] = [0, k, step].map(|number| self.int(number));
        self.b.open();
        let [rows, columns] = [0, 1].map(|side| self.read_lines(sums, side, &operands[side], counter, step));
        let mut totals: Vec<_> = vars.iter().map(|var| self.b.get(*var)).collect();
        for at in 0..step as usize {
            let pairs = rows.iter().flat_map(|row| columns.iter().map(move |column| (row[at], column[at])));
            totals.iter_mut().zip(pairs).for_each(|(total, (a, b))| *total = self.b.define(ty, Op::Fma(a, b, *total)));
        }
        vars.iter().zip(totals).for_each(|(var, total)| self.b.push(Stmt::Set(*var, total)));
        // The swizzle repeats after eight words, so unrolled by as many it costs nothing.
        let (body, unroll, loc) = (self.b.close(), Unroll::By(8), self.loc);
        self.b.push(Stmt::For(For {
            counter,
            start,
            end,
            step: stride,
            inclusive: false,
            may_wrap: false,
            unroll,
            body,
            loc,
        }));
        vars.into_iter().map(|var| self.b.get(var)).collect()
    }

    /// For each of this thread's rows or columns, an operand's `step` items from `k` on.
    fn read_lines(&mut self, sums: &Items, axis: usize, operand: &Operand, k: Value, step: u32) -> Vec<Vec<Value>> {
        let (offsets, buffer) = (&sums.offsets[axis], operand.staged.region.buffer);
        let word = 16 / self.b.kernel.buffer(buffer).scalar.bytes();
        let run =
            if operand.is_k_down { common_power_of_two([sums.layout.run(axis), sums.shape[axis], word]) } else { 1 };
        let (base, mut lines) = (self.base(&sums.layout, axis), vec![Vec::new(); offsets.len()]);
        for (lines, offsets) in lines.chunks_mut(run as usize).zip(offsets.chunks(run as usize)) {
            let line = self.b.plus(base, offsets[0].into());
            let exists = self.is_below(line, offsets[0] + sums.layout.reach(axis), sums.shape[axis]);
            for at in 0..if operand.is_k_down { step } else { 1 } {
                let k = self.b.plus(k, at.into());
                let index = operand.index(&mut self.b, line, k);
                let loaded = self.load_word(buffer, index, exists, if operand.is_k_down { run } else { step });
                loaded.into_iter().zip((0..lines.len()).cycle()).for_each(|(value, line)| lines[line].push(value));
            }
        }
        lines
    }
}
