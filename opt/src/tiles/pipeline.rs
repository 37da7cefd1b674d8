//! Loads that go straight to shared memory, and run ahead of their loop: software pipelining through rings.
//!
//! ```text
//! for p in .. {                      fill(0); fill(1)
//!     a = load(x, p)           =>    for p in .. {
//!     sum += a @ b                       wait(turn); start(slot(turn) @ b); fill(turn + 2); finish; release(turn)
//! ```
//!
//! A load runs ahead if its place follows from the counter, read-only memory and what the loop leaves alone. Its
//! checks run ahead only as conditions, and fault in their own turn.

use kern_ir::tile::{Tile, TileOp, Window};
use kern_ir::{BinaryOp, Block, BufferId, For, Group, Loc, Op, Scalar, Stmt, Value, Var};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Spreader;
use super::instruction::{Instruction, Ring};
use super::product::{Staged, staged_len};
use super::shared::Region;
use super::tree::Node;

/// The ring of one load.
#[derive(Clone, Copy)]
pub struct Queue {
    ring: Ring,
    region: Region,
    /// How many turns have been used, and how many asked for. They run on from one pass of the loop to the next.
    used: Var,
    filled: Var,
}

/// A load that runs ahead.
#[derive(Clone)]
pub struct Prefetch {
    tile: Tile,
    window: Window,
    loc: Loc,
    /// Its loop, without the body.
    counted: For,
    /// What computes its window from the counter.
    slice: Block,
    /// The counter of the next turn to fill, and whether there is one.
    next: Var,
    more: Var,
    /// Whether a product in the same block reads it, which then asks for the next turn while it runs.
    has_product: bool,
}

/// The statements at the top of a loop's body that some values depend on, if they can all run early.
fn slice(spreader: &Spreader, body: &[Node], mut wanted: FxHashSet<Value>) -> Option<Block> {
    let (mut assigned, mut slice) = (FxHashSet::default(), Block::new());
    body.iter().for_each(|node| {
        node.statements(&mut |stmt| assigned.extend(if let Stmt::Set(var, _) = stmt { Some(*var) } else { None }))
    });
    for node in body.iter().rev() {
        let stmt = match node {
            Node::Tile(TileOp::Item { result, .. }, _) if wanted.contains(result) => return None,
            Node::Scalar(stmt, _) if stmt.results().iter().any(|result| wanted.contains(result)) => match stmt {
                Stmt::Let(result, Op::Check(check)) => {
                    Stmt::Let(*result, Op::Binary(BinaryOp::And, check.condition, check.condition))
                }
                Stmt::Let(_, Op::Get(var)) if !assigned.contains(var) => stmt.clone(),
                Stmt::Let(_, op) if op.is_pure() => stmt.clone(),
                Stmt::Load { access, .. } if spreader.plan.kernel.is_read_only(access.buffer) => stmt.clone(),
                _ => return None,
            },
            _ => continue,
        };
        stmt.operands(|operand| _ = wanted.insert(*operand));
        slice.push(stmt);
    }
    slice.reverse();
    Some(slice)
}

impl Spreader<'_> {
    /// Appends an instruction, and gives its results.
    pub(super) fn instruction(
        &mut self,
        instruction: Instruction,
        operands: &[Value],
        results: &[Scalar],
    ) -> Vec<Value> {
        let mut operation = instruction.operation();
        operation.group = Group::Block;
        let scalar = results.first().copied().unwrap_or(Scalar::U32);
        let all = self.shared_buffer(scalar, 0, 1);
        self.b.open();
        let (zero, always) = (self.int(0), self.b.constant(true));
        let loaded: Vec<_> = (0..results.len().max(1)).map(|_| self.b.kernel.new_value(scalar)).collect();
        let access = self.b.access(all, zero, self.loc);
        self.b.push(Stmt::Load { results: loaded.clone(), access });
        self.store_word(all, zero, always, &loaded[..1]);
        self.sync_scratch();
        let (expansion, results) = (self.b.close(), &loaded[..results.len()]);
        let places = std::sync::Arc::make_mut(&mut self.b.kernel.places);
        let markers = [(); 2].map(|()| {
            places.push(places[self.loc.index()].clone());
            Loc(places.len() as u32 - 1)
        });
        operation.buffers.push(all);
        self.b.named(operation, operands, expansion, results, markers);
        results.to_vec()
    }

    fn open_queue(&mut self, tile: Tile, slots: u32) {
        let scalar = self.b.kernel.buffer(tile.buffer).scalar;
        let (region, needs_sync) = self.panels(scalar, slots * staged_len(tile.shape, scalar.bytes()));
        if needs_sync {
            self.instruction(Instruction::Publish, &[], &[]);
            self.sync_scratch();
        }
        let [used, filled] = [(); 2].map(|()| self.b.kernel.new_var(Scalar::U32));
        self.counters.extend([used, filled]);
        self.queues.insert(tile.buffer, Queue { ring: Ring { first: self.slots, slots }, region, used, filled });
        self.slots += slots;
        self.clauses.extend(&self.plan.copies[&tile.buffer].1);
        self.note(match slots {
            1 => "copy to shared memory".to_owned(),
            _ => format!("copy to shared memory, {} turns ahead", slots - 1),
        });
    }

    /// The value of a counter, which then goes up by one.
    fn advance(&mut self, counter: Var) -> Value {
        let turn = self.b.get(counter);
        let next = self.b.plus(turn, 1);
        self.b.push(Stmt::Set(counter, next));
        turn
    }

    /// The first scalar of a turn's slot.
    fn slot(&mut self, tile: Tile, turn: Value) -> Value {
        let slot = self.b.with(BinaryOp::Rem, turn, self.queues[&tile.buffer].ring.slots.into());
        self.b.with(BinaryOp::Mul, slot, staged_len(tile.shape, self.plan.bytes(tile)).into())
    }

    fn fill(&mut self, tile: Tile, window: &Window) {
        let queue = self.queues[&tile.buffer];
        let (turn, zero) = (self.advance(queue.filled), self.int(0));
        let slot = self.slot(tile, turn);
        let slot = self.b.with(BinaryOp::Mul, slot, self.plan.bytes(tile).into());
        let mut operands =
            vec![turn, self.b.cast(self.warp, Scalar::U32), self.b.plus(slot, queue.region.offset.into())];
        // After a failed check the matrix has no rows, and the copy gives zeros.
        let [start, rows, row, column] = [window.start, window.dims[0], window.origin[0], window.origin[1]]
            .map(|value| self.b.select(window.allowed, value, zero));
        operands.extend([start, window.strides[0], rows, window.dims[1], row, column]);
        self.instruction(Instruction::Fill(queue.ring, self.plan.copies[&tile.buffer].0), &operands, &[]);
    }

    /// The load itself. The wait is put off until something needs it.
    pub(super) fn copy_tile(&mut self, tile: Tile, window: &Window) {
        match self.running_ahead.get(&tile.buffer) {
            Some(prefetch) if prefetch.has_product => _ = self.to_refill.insert(tile.buffer, self.b.depth()),
            Some(_) => self.fill_next(tile.buffer),
            None => {
                self.open_queue(tile, 1);
                self.fill(tile, window);
            }
        }
        let queue = self.queues[&tile.buffer];
        let turn = self.advance(queue.used);
        let start = self.slot(tile, turn);
        let staged = Staged { region: queue.region, start: self.b.cast(start, Scalar::I64), shape: tile.shape };
        self.staged.insert((tile.buffer, false), staged);
        self.in_flight.push((tile, turn));
        self.turns.insert(tile.buffer, turn);
    }

    pub(super) fn await_copies(&mut self) {
        for (tile, turn) in std::mem::take(&mut self.in_flight) {
            let ring = self.queues[&tile.buffer].ring;
            self.instruction(Instruction::Wait(ring), &[turn], &[]);
            // A load that does not run ahead syncs before it fills, and an exit could skip a later release.
            if !self.running_ahead.contains_key(&tile.buffer) {
                self.instruction(Instruction::Release(ring), &[turn], &[]);
            }
        }
    }

    /// Comes after the last product that reads a tile from shared memory.
    pub(super) fn retire(&mut self, staging: super::plan::Staging) {
        let Some(staged) = self.staged.remove(&staging) else { return };
        match self.running_ahead.contains_key(&staging.0) {
            true => {
                _ = self.instruction(Instruction::Release(self.queues[&staging.0].ring), &[self.turns[&staging.0]], &[])
            }
            false => self.shared.free(staged.region.offset),
        }
    }

    /// Comes before a loop. It gives the loads that run ahead, with all their slots but one filled.
    pub(super) fn start_pipeline(&mut self, looping: &Node, counted: &For, body: &[Node]) -> Vec<BufferId> {
        let mut loads = Vec::new();
        for node in body.iter().filter(|_| !looping.may_leave()) {
            let &Node::Tile(TileOp::Load { to: tile, window, .. }, loc) = node else { continue };
            let slice = slice(self, body, window.operands().into_iter().collect());
            let Some(slice) = slice.filter(|_| self.plan.copies.contains_key(&tile.buffer)) else { continue };
            self.loc = loc;
            self.open_queue(tile, self.stages);
            let [next, more] = [Scalar::I64, Scalar::Bool].map(|ty| self.b.kernel.new_var(ty));
            let has_turns = self.b.binary(before(counted), counted.start, counted.end);
            self.b.push(Stmt::Set(next, counted.start));
            self.b.push(Stmt::Set(more, has_turns));
            let reads = |op| (0..2).any(|side| self.plan.staging(op, side) == Some((tile.buffer, false)));
            let has_product = self.stages > 1 && body.iter().any(|node| matches!(node, Node::Tile(op, _) if reads(op)));
            let counted = counted.clone();
            self.running_ahead
                .insert(tile.buffer, Prefetch { tile, window, loc, counted, slice, next, more, has_product });
            loads.push(tile.buffer);
        }
        if !loads.is_empty() {
            let counter = self.b.kernel.new_value(Scalar::I64);
            let range = [0, self.stages - 1, 1].map(|number| self.int(number));
            self.b.open();
            loads.iter().for_each(|load| self.fill_next(*load));
            self.b.close_for(counter, range, counted.loc);
        }
        loads
    }

    /// Fills the slots that the last turn freed, for the operands of this product. That waits for the slowest warp,
    /// so it is best done while the tensor cores have work.
    pub(super) fn refill(&mut self, product: &TileOp) {
        for (load, _) in (0..2).filter_map(|side| self.plan.staging(product, side)) {
            if self.to_refill.get(&load) == Some(&self.b.depth()) {
                self.to_refill.remove(&load);
                self.fill_next(load);
            }
        }
    }

    fn fill_next(&mut self, load: BufferId) {
        let Prefetch { tile, window, loc, counted, slice, next, more, .. } = self.running_ahead[&load].clone();
        let (has_turn, outer) = (self.b.get(more), std::mem::replace(&mut self.loc, loc));
        self.b.open();
        let counter = self.b.get(next);
        let mut renamed = FxHashMap::from_iter([(counted.counter, counter)]);
        self.copy(&slice, &mut renamed);
        let early = |value: Value| *renamed.get(&value).unwrap_or(&value);
        let (start, allowed) = (early(window.start), early(window.allowed));
        let [strides, dims, origin] = [window.strides, window.dims, window.origin].map(|pair| pair.map(early));
        self.fill(tile, &Window { array: window.array, start, strides, dims, origin, allowed });
        let left = self.b.binary(BinaryOp::Sub, counted.end, counter);
        let [step, left] = [counted.step, left].map(|value| self.b.cast(value, Scalar::U64));
        let (again, after) =
            (self.b.binary(before(&counted), step, left), self.b.binary(BinaryOp::Add, counter, counted.step));
        self.b.push(Stmt::Set(more, again));
        self.b.push(Stmt::Set(next, after));
        self.b.close_if(has_turn, loc);
        self.loc = outer;
    }

    pub(super) fn end_pipeline(&mut self, loads: &[BufferId]) {
        loads.iter().for_each(|load| self.shared.free(self.queues[load].region.offset));
    }
}

/// How a loop compares its counter with its end.
fn before(counted: &For) -> BinaryOp {
    if counted.inclusive { BinaryOp::Le } else { BinaryOp::Lt }
}
