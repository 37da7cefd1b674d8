//! Spreads a tile kernel over the threads of a GPU's block. What comes out is an ordinary block-form kernel, in which
//! each thread holds its items of a tile as scalars.
//!
//! ```text
//! t = load::<1, 512>(x, i)           v0, v1, v2, v3 = load x[i + 4 * rank]
//! s = t.sum()                  =>    four partial sums, shared memory between the warps, shuffles within them
//! ```
//!
//! `plan` chooses the threads and each tile's `layout`. Then one walk writes each operation: `map` (with `mask`),
//! `reduce`, `memory`, and `product` (with `pipeline`). `items` converts between layouts, and `order` adds the syncs.

mod blocks;
mod facts;
pub mod instruction;
mod items;
mod layout;
mod map;
mod mask;
mod memory;
mod order;
mod pipeline;
mod plan;
mod product;
mod reduce;
mod shared;
mod tree;

use kern_ir::tile::{Tile, TileOp};
use kern_ir::{BufferId, Builder, Form, Group, Input, Kernel, Loc, Op, Scalar, ShuffleMode, Stmt, Term, Value, Var};
use rustc_hash::{FxHashMap, FxHashSet};

use self::instruction::{Instruction, SLOT_BYTES};
use self::items::Items;
use self::layout::WARP;
use self::plan::{Plan, Staging};
use self::tree::{Node, operations};
use crate::{Gpu, Tier};

/// Without a hint, a ring has as many slots as fit, up to this.
const MOST_STAGES: u32 = 4;
/// The registers of a multiprocessor, and about how many a thread needs beside its sums.
const REGISTERS: u32 = 1 << 16;
const OTHER_REGISTERS: u32 = 30;

/// How a tile kernel was spread.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Spread {
    pub warps: u32,
    /// The slots of each ring, if any load runs ahead.
    pub stages: Option<u32>,
    /// How many blocks a multiprocessor should have at once, if the stages were chosen for that.
    pub blocks: Option<u32>,
    /// How each load, store and product is made.
    pub notes: Vec<(Loc, String)>,
    /// The bytes of shared memory that the largest tile takes, and its place.
    pub largest: Option<(u32, Loc)>,
}

struct Spreader<'a> {
    b: Builder,
    plan: &'a Plan<'a>,
    stages: u32,
    /// The place of the operation that is being written.
    loc: Loc,
    /// The thread's rank, and its warp's number in a form that the assembler knows to be uniform.
    rank: Value,
    warp: Value,
    /// The source's `block_idx` and `thread_idx`.
    blamed: Vec<Value>,
    /// The scalars that anything reads.
    used: &'a FxHashSet<Value>,
    clauses: Vec<Term>,
    notes: Vec<(Loc, String)>,
    loop_depth: u32,
    /// The accesses since the last sync.
    pending: Vec<order::Touch>,
    shared: shared::Allocator,
    registers: FxHashMap<BufferId, Items>,
    variables: FxHashMap<BufferId, Vec<Var>>,
    staged: FxHashMap<Staging, product::Staged>,
    unstaged: Vec<Staging>,
    queues: FxHashMap<BufferId, pipeline::Queue>,
    running_ahead: FxHashMap<BufferId, pipeline::Prefetch>,
    /// The loads whose next turn a product will ask for, each with the depth of its block.
    to_refill: FxHashMap<BufferId, usize>,
    /// The copies that nobody has waited for, with their turns.
    in_flight: Vec<(Tile, Value)>,
    /// The turn that each load is in.
    turns: FxHashMap<BufferId, Value>,
    /// The variables that count turns.
    counters: Vec<Var>,
    /// How many slots all rings have so far.
    slots: u32,
}

/// `clauses` gets what the launch must meet.
pub fn spread(mut kernel: Kernel, gpu: &Gpu, tier: Tier, clauses: &mut Vec<Term>) -> (Kernel, Spread) {
    let mut tables = Builder::new(Kernel { body: Vec::new(), ..kernel.clone() });
    let nodes = tree::read(&kernel, &mut tables);
    let (mut tables, ops) = (tables.finish(), operations(&nodes).into_iter().map(|(op, _)| op).collect::<Vec<_>>());
    kernel.buffers.clone_from(&tables.buffers);
    // The copies that feed a product count rows in 32 bits.
    let has_product = ops.iter().any(|op| matches!(op, TileOp::Product { .. }));
    let may_speculate = tier == Tier::Fast || tier == Tier::Large && !has_product;
    let plan = Plan::new(&kernel, &ops, *gpu, may_speculate, &mut tables.signature.formulas);
    let mut used = FxHashSet::default();
    kern_ir::walk(&kernel.body, &mut |stmt| stmt.operands(|operand| _ = used.insert(*operand)));
    // Where the registers allow it, a second block keeps the tensor cores busy while the first waits.
    let products = ops.iter().filter(|op| plan.factors(op).is_some()).filter_map(|op| op.result());
    // However few its rows, an instruction has a sum in each thread for every two columns.
    let fits = |it: Tile| (it.shape[1] / 2 + OTHER_REGISTERS) * plan.threads <= REGISTERS / 2;
    // Without the tensor cores, a product keeps its factors in registers too.
    let on_tensor_cores = ops.iter().filter_map(|op| plan.factors(op)).all(|it| plan.uses_tensor_cores(it));
    let halves_suffice = on_tensor_cores && products.clone().all(fits);
    let registers = products.map(Tile::items).sum::<u32>() + OTHER_REGISTERS * plan.threads;
    let halves =
        (2..=MOST_STAGES).rev().filter(|_| registers <= REGISTERS / 2).map(|stages| (stages, gpu.shared_bytes_each(2)));
    let mut tries: Vec<_> = match kernel.tile_hints().and_then(|hints| hints.stages) {
        Some(stages) => vec![(stages, 0)],
        None => halves.chain((1..=MOST_STAGES).rev().map(|stages| (stages, gpu.shared_bytes))).collect(),
    };
    loop {
        let (stages, room) = tries.remove(0);
        let mut spreader = Spreader::new(tables.clone(), &plan, &used, stages);
        spreader.body(&nodes, tier);
        if spreader.shared.end <= room || tries.is_empty() || spreader.running_ahead.is_empty() {
            let Spreader { b, notes, shared, running_ahead, .. } = spreader;
            clauses.extend(spreader.clauses);
            let stages = (!running_ahead.is_empty()).then_some(stages);
            let blocks = (stages.is_some() && (1..gpu.shared_bytes).contains(&room) && halves_suffice).then_some(2);
            return (b.finish(), Spread { warps: plan.threads / WARP, stages, blocks, notes, largest: shared.largest });
        }
    }
}

impl<'a> Spreader<'a> {
    fn new(mut kernel: Kernel, plan: &'a Plan, used: &'a FxHashSet<Value>, stages: u32) -> Spreader<'a> {
        if let Form::Blocks { block, .. } = &mut kernel.signature.form {
            *block = [plan.threads, 1, 1];
        }
        let mut b = Builder::new(kernel);
        let (rank, lane) = (b.define(Scalar::I64, Op::Input(Input::ThreadIdx(0))), b.int(Scalar::I32, 0));
        let warp = b.with(kern_ir::BinaryOp::Div, rank, WARP.into());
        let (value, loc) = (b.cast(warp, Scalar::U8), Loc::KERNEL);
        let value = b.cast(value, Scalar::U32);
        let warp = b.define(Scalar::U32, Op::Shuffle { mode: ShuffleMode::Index, value, lane, width: WARP, loc });
        let warp = b.define(Scalar::U32, Op::AssumeUniform(Group::Warp(WARP), warp));
        let warp = b.cast(warp, Scalar::I64);
        let (blamed, clauses, notes, pending, shared, registers, variables, staged, unstaged, queues) =
            Default::default();
        let (running_ahead, to_refill, in_flight, turns, counters, loop_depth, slots) = Default::default();
        Spreader {
            b,
            plan,
            stages,
            loc,
            rank,
            warp,
            blamed,
            used,
            clauses,
            notes,
            loop_depth,
            pending,
            shared,
            registers,
            variables,
            staged,
            unstaged,
            queues,
            running_ahead,
            to_refill,
            in_flight,
            turns,
            counters,
            slots,
        }
    }

    fn int(&mut self, number: u32) -> Value {
        self.b.constant(i64::from(number))
    }

    fn note(&mut self, text: String) {
        self.notes.push((self.loc, text));
    }

    fn body(&mut self, nodes: &[Node], tier: Tier) {
        self.blamed = self.block_index(nodes, tier == Tier::Fast).into_iter().chain([self.int(0); 3]).collect();
        if !self.plan.copies.is_empty() {
            self.shared.allocate(self.plan.copies.len() as u32 * self.stages * SLOT_BYTES, 16, self.loc);
        }
        self.b.open();
        self.block(nodes);
        let (body, zero) = (self.b.close(), self.zero(Scalar::U32));
        self.loc = Loc::KERNEL;
        if self.slots > 0 {
            self.counters.iter().for_each(|counter| self.b.push(Stmt::Set(*counter, zero)));
            self.instruction(Instruction::InitSlots(self.slots), &[], &[]);
            self.sync_scratch();
        }
        self.b.extend(body);
        // This makes the kernel's shared memory reach as far as any instruction reads.
        self.shared_buffer(Scalar::U8, 0, self.shared.end);
    }

    fn block(&mut self, nodes: &[Node]) {
        // For each operand in shared memory, the last of these nodes that reads it.
        let mut last_uses: Vec<(Staging, usize)> = Vec::new();
        for (at, node) in nodes.iter().enumerate() {
            for (op, _) in operations(std::slice::from_ref(node)) {
                for staging in (0..2).filter_map(|side| self.plan.staging(op, side)) {
                    last_uses.retain(|(other, _)| *other != staging);
                    last_uses.push((staging, at));
                }
            }
        }
        let is_own = |buffer| {
            nodes
                .iter()
                .any(|node| matches!(node, Node::Tile(op, _) if op.result().is_some_and(|to| to.buffer == buffer)))
        };
        last_uses.retain(|((buffer, _), _)| is_own(*buffer));
        for (at, node) in nodes.iter().enumerate() {
            self.node(node);
            last_uses.iter().filter(|(_, last)| *last == at).for_each(|(staging, _)| self.retire(*staging));
        }
    }

    fn node(&mut self, node: &Node) {
        match node {
            Node::Tile(op, loc) => {
                self.loc = *loc;
                self.order(node);
                if let Some((to, items)) = op.result().zip(self.tile_op(op)) {
                    self.define(to, items);
                }
            }
            Node::Scalar(Stmt::Let(value, Op::Input(Input::BlockIdx(axis))), _) => {
                let (index, zero) = (self.blamed[*axis as usize], self.int(0));
                self.b.push(Stmt::Let(*value, Op::Binary(kern_ir::BinaryOp::Add, index, zero)));
            }
            Node::Scalar(stmt, blocks) if blocks.is_empty() => {
                if node.may_leave() {
                    self.await_copies();
                }
                self.order(node);
                self.scalar(stmt);
            }
            Node::Scalar(stmt, blocks) => self.nested(node, stmt.clone(), blocks),
        }
    }

    fn nested(&mut self, node: &Node, mut stmt: Stmt, blocks: &[Vec<Node>]) {
        let loads =
            if let Stmt::For(counted) = &stmt { self.start_pipeline(node, counted, &blocks[0]) } else { Vec::new() };
        if node.may_leave() || node.any(|node| matches!(node, Node::Tile(TileOp::Product { .. }, _))) {
            self.settle();
        }
        let (is_loop, touches) =
            (matches!(stmt, Stmt::For(_) | Stmt::Loop { .. }), order::touches(self.plan.kernel, node));
        if is_loop {
            self.add_pending(touches.clone());
        }
        let before = self.pending.clone();
        self.loop_depth += u32::from(is_loop);
        for (block, nodes) in stmt.blocks_mut().zip(blocks) {
            self.b.open();
            self.block(nodes);
            (*block, self.pending) = (self.b.close(), before.clone());
        }
        self.loop_depth -= u32::from(is_loop);
        self.add_pending(touches);
        self.b.push(stmt);
        self.end_pipeline(&loads);
    }

    /// Gives the items of its result, if that is held in registers.
    fn tile_op(&mut self, op: &TileOp) -> Option<Items> {
        let planned = |tile: &Tile| Items::new(&self.plan.layouts[&tile.buffer], tile.shape);
        match op {
            TileOp::Kernel(_) => {}
            TileOp::Get { variable, .. } => {
                let mut items = planned(variable);
                items.values = self.variable(*variable).into_iter().map(|var| self.b.get(var)).collect();
                return Some(items);
            }
            TileOp::Set { variable, from } => {
                let items = self.items(*from, &self.plan.layouts[&variable.buffer]);
                self.variable(*variable)
                    .into_iter()
                    .zip(items.values)
                    .for_each(|(var, value)| self.b.push(Stmt::Set(var, value)));
            }
            TileOp::Map { to, from, function } => {
                return Some(self.map(&self.plan.layouts[&to.buffer], to.shape, from, function));
            }
            TileOp::ForEach { shape, from, function } => {
                _ = self.map(&self.plan.layouts[&from[0].buffer], *shape, from, function)
            }
            TileOp::Load { to, window, .. } if self.plan.copies.contains_key(&to.buffer) => self.copy_tile(*to, window),
            TileOp::Load { to, window, fill } => return Some(self.load(*to, window, *fill)),
            TileOp::Store { from, window, adds } => self.store(*from, window, *adds),
            TileOp::Transpose { from, .. } => return self.registers.get(&from.buffer).map(Items::transposed),
            TileOp::Part { to, from, origin } => {
                return Some(self.convert(self.registers[&from.buffer].clone(), *origin, planned(to)));
            }
            TileOp::Reduce { to, from, axis, function } => return Some(self.reduce(*to, *from, *axis, function)),
            TileOp::Item { result, from } => self.agree(*result, self.registers[&from.buffer].values[0]),
            TileOp::Product { .. } => return self.product(op, self.plan.factors(op)?),
        }
        None
    }

    fn variable(&mut self, tile: Tile) -> Vec<Var> {
        let (count, scalar) = (
            Items::new(&self.plan.layouts[&tile.buffer], tile.shape).count(),
            self.b.kernel.buffer(tile.buffer).scalar,
        );
        self.variables
            .entry(tile.buffer)
            .or_insert_with(|| (0..count).map(|_| self.b.kernel.new_var(scalar)).collect())
            .clone()
    }
}
