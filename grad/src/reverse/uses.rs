//! Where the forward's values, variables and buffers are used.

use kern_ir::tile::TileOp;
use kern_ir::{BufferId, Kernel, Label, Op, Stmt, Storage, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::Node;
use crate::tiles::operation;

/// The longest chain of operations that is computed again, and not kept.
const CHAIN: u32 = 16;

#[derive(Default)]
pub struct Uses<'k> {
    /// The indices, conditions and constants that are cheap to compute again.
    pub recomputed: FxHashMap<Value, &'k Op>,
    chains: FxHashMap<Value, u32>,
    /// How many loops are around each value, and each tile that is no variable.
    pub depth: FxHashMap<Node, usize>,
    /// The shape of each tile variable.
    pub tile_variables: FxHashMap<BufferId, [u32; 2]>,
    /// The first statement that writes each variable and buffer and the last, in the order of the text.
    writes: FxHashMap<Node, [usize; 2]>,
    reads: FxHashMap<Node, [usize; 2]>,
    /// The same for what is in each loop.
    loops: FxHashMap<*const Stmt, [usize; 2]>,
    /// How many loops are around each one's body.
    pub loop_depth: FxHashMap<*const Stmt, usize>,
    /// The labels outside each statement that it may leave for.
    pub exits: FxHashMap<*const Stmt, Vec<Label>>,
    count: usize,
}

/// What a statement itself reads and writes, other than values.
pub fn touched(stmt: &Stmt) -> [Option<Node>; 2] {
    match *stmt {
        Stmt::Let(_, Op::Get(var)) => [Some(var.into()), None],
        Stmt::Set(var, _) => [None, Some(var.into())],
        Stmt::Load { access, .. } => [Some(access.buffer.into()), None],
        _ => [None, stmt.access().map(|access| access.buffer.into())],
    }
}

impl<'k> Uses<'k> {
    pub fn of(kernel: &'k Kernel) -> Uses<'k> {
        let mut uses = Uses::default();
        uses.block(kernel, &kernel.body, 0);
        uses
    }

    fn block(&mut self, kernel: &Kernel, block: &'k [Stmt], depth: usize) -> Vec<Label> {
        let mut all = Vec::new();
        for stmt in block {
            self.count += 1;
            let (at, is_loop) = (self.count, matches!(stmt, Stmt::Loop { .. } | Stmt::For(_)));
            for (spans, node) in [&mut self.reads, &mut self.writes].into_iter().zip(touched(stmt)) {
                node.into_iter().for_each(|node| spans.entry(node).or_insert([at; 2])[1] = at);
            }
            self.depth.extend(stmt.results().iter().map(|value| (Node::Value(*value), depth)));
            self.loop_depth.extend(is_loop.then_some((std::ptr::from_ref(stmt), depth + 1)));
            let mut exits: Vec<_> =
                stmt.blocks().flat_map(|it| self.block(kernel, it, depth + usize::from(is_loop))).collect();
            match operation(kernel, stmt) {
                Some(TileOp::Set { variable, .. }) => _ = self.tile_variables.insert(variable.buffer, variable.shape),
                Some(TileOp::Item { result, .. }) => _ = self.depth.insert(result.into(), depth),
                op => self.depth.extend(op.and_then(|op| op.result()).map(|tile| (tile.buffer.into(), depth))),
            }
            match stmt {
                Stmt::Let(value, op) => self.define(kernel, *value, op),
                Stmt::Exit { label, .. } => exits.push(*label),
                Stmt::Scope { label, .. } => exits.retain(|exit| exit != label),
                _ if is_loop => _ = self.loops.insert(stmt, [at, self.count]),
                _ => {}
            }
            exits.sort_unstable();
            exits.dedup();
            if !exits.is_empty() {
                all.extend(&exits);
                self.exits.insert(stmt, exits);
            }
        }
        all
    }

    fn define(&mut self, kernel: &Kernel, value: Value, op: &'k Op) {
        let (mut chain, mut has_floats) = (0, false);
        op.operands(|operand| {
            chain = chain.max(self.chains.get(operand).map_or(1, |chain| chain + 1));
            has_floats |= kernel.type_of(*operand).is_float() || kernel.type_of(value).is_float();
        });
        if (op.is_pure() || matches!(op, Op::Check(_))) && !has_floats && chain <= CHAIN {
            self.chains.insert(value, chain);
            self.recomputed.insert(value, op);
        }
    }

    fn is_outside(&self, spans: &FxHashMap<Node, [usize; 2]>, node: Node, the_loop: &Stmt) -> bool {
        let [start, end] = self.loops[&std::ptr::from_ref(the_loop)];
        spans.get(&node).is_some_and(|[first, last]| *first < start || *last > end)
    }

    pub fn is_written_outside(&self, node: Node, the_loop: &Stmt) -> bool {
        self.is_outside(&self.writes, node, the_loop)
    }

    pub fn is_read_outside(&self, node: Node, the_loop: &Stmt) -> bool {
        self.is_outside(&self.reads, node, the_loop)
    }

    /// Whether it is written in the loop or after it.
    pub fn changes_from(&self, node: Node, the_loop: &Stmt) -> bool {
        self.writes.get(&node).is_some_and(|[_, last]| *last > self.loops[&std::ptr::from_ref(the_loop)][0])
    }
}

/// The values that a block reads and does not define, in order.
pub fn free_values(block: &[Stmt]) -> Vec<Value> {
    let (mut free, mut seen) = (Vec::new(), FxHashSet::default());
    walk(block, &mut |stmt| {
        stmt.operands(|operand| free.extend(seen.insert(*operand).then_some(*operand)));
        seen.extend(stmt.results());
    });
    free
}

/// What a block writes, in order.
pub fn written(block: &[Stmt]) -> Vec<Node> {
    let (mut all, mut seen) = (Vec::new(), FxHashSet::default());
    walk(block, &mut |stmt| all.extend(touched(stmt)[1].filter(|node| seen.insert(*node))));
    all
}

/// What a block may read before it has written all of it, in order.
pub fn exposed(kernel: &Kernel, block: &[Stmt]) -> Vec<Node> {
    kern_ir::exposed(block, |stmt| {
        let is_whole = match stmt {
            Stmt::Store { values, access } => {
                kernel.buffer(access.buffer).storage == Storage::Local { len: values.len() as u32 }
            }
            _ => matches!(stmt, Stmt::Set(..)),
        };
        let [read, written] = touched(stmt);
        [read, written.filter(|_| is_whole)]
    })
}
