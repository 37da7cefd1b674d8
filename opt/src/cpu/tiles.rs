//! Operations on tiles as loops over their items, which the back end spreads over the lanes of vectors.
//!
//! A tile that only one item-by-item operation reads is computed in that operation's loop, and never stored:
//!
//! ```text
//! t = load x; u = map f(t); store u to y   =>   for i { items j { y[i, j] = f(x[i, j]) } }
//! ```
//!
//! So each operation waits until something needs its result, or is about to change what it reads.

mod loops;
mod product;
mod reduce;
mod tensor;

use kern_ir::tile::{Function, Tile, TileOp};
use kern_ir::{Block, BufferId, Builder, Kernel, Loc, Op, Part, Stmt, walk};
pub use loops::{ITEMS, Items};
use loops::{Loops, Recipes};
use rustc_hash::FxHashMap;

use crate::writer::head;

struct Fuser<'k> {
    kernel: &'k Kernel,
    loops: Loops,
    /// How often each tile is still to be read.
    uses: FxHashMap<BufferId, usize>,
    /// The operations that wait, in order.
    pending: Vec<(TileOp, Loc)>,
}

pub fn as_loops(kernel: &Kernel) -> Kernel {
    let b = Builder::new(Kernel { body: Block::new(), ..kernel.clone() });
    let mut uses = FxHashMap::default();
    each_operation(kernel, &kernel.body, &mut |op| {
        op.sources().iter().for_each(|source| *uses.entry(source.buffer).or_default() += 1)
    });
    let mut fuser = Fuser { kernel, loops: Loops::new(b), uses, pending: Vec::new() };
    fuser.block(&kernel.body);
    fuser.loops.b.finish()
}

fn each_operation(kernel: &Kernel, block: &[Stmt], visit: &mut impl FnMut(TileOp)) {
    for part in kernel.parts(block) {
        match part {
            Part::Named(named) => match kernel.tile_op(&named) {
                Some(op) => visit(op),
                None => each_operation(kernel, named.expansion, visit),
            },
            Part::Stmt(stmt) => stmt.blocks().for_each(|nested| each_operation(kernel, nested, visit)),
        }
    }
}

fn has(function: Option<&Function>, mut is_it: impl FnMut(&Stmt) -> bool) -> bool {
    function.is_some_and(|function| function.body.iter().any(|stmt| stmt.any(&mut is_it)))
}

/// Whether anything can tell when it runs, other than by what it reads.
fn shows(op: &TileOp) -> bool {
    has(op.function(), |stmt| {
        matches!(
            stmt,
            Stmt::Print { .. } | Stmt::Fence | Stmt::Loop { .. } | Stmt::Let(_, Op::Check(_) | Op::Atomic { .. })
        )
    })
}

impl Fuser<'_> {
    fn block(&mut self, block: &[Stmt]) {
        self.parts(block);
        self.flush();
    }

    fn parts(&mut self, block: &[Stmt]) {
        let mut at = 0;
        for part in self.kernel.parts(block) {
            match part {
                Part::Named(named) => {
                    let Stmt::RequireUniform { loc, .. } = block[at] else { unreachable!("a marker starts a name") };
                    match self.kernel.tile_op(&named) {
                        Some(op) => self.operation(op, loc),
                        None => self.parts(named.expansion),
                    }
                    at += named.expansion.len() + 1;
                }
                Part::Stmt(stmt) => self.statement(stmt),
            }
            at += 1;
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        if matches!(stmt, Stmt::Let(_, Op::Atomic { .. }))
            || !matches!(stmt, Stmt::Let(..) | Stmt::Set(..) | Stmt::Load { .. })
        {
            self.flush();
        }
        let mut changed = Vec::new();
        for nested in stmt.blocks() {
            each_operation(self.kernel, nested, &mut |op| changed.extend(op.result()));
        }
        changed.into_iter().for_each(|tile| self.keep_readers_of(tile));
        let mut new = head(stmt);
        for (old, new) in stmt.blocks().zip(new.blocks_mut()) {
            self.loops.b.open();
            self.block(old);
            *new = self.loops.b.close();
        }
        self.loops.b.push(new);
    }

    fn operation(&mut self, op: TileOp, loc: Loc) {
        match op {
            TileOp::Kernel(_) => {}
            TileOp::Get { to, variable } => self.loops.aliases.push((to, variable)),
            TileOp::Map { to, .. } | TileOp::Load { to, .. } | TileOp::Product { to, .. }
                if !shows(&op) && self.uses.get(&to.buffer).is_some_and(|&uses| uses <= 2) =>
            {
                self.pending.push((op, loc))
            }
            _ => self.write(op, loc),
        }
    }

    fn flush(&mut self) {
        while let Some((op, loc)) = self.pending.pop() {
            self.write(op, loc);
        }
    }

    /// Copies a variable's tile for those that are still to read it as it is now.
    fn keep_readers_of(&mut self, variable: Tile) {
        let readers: Vec<_> = self.loops.aliases.extract_if(.., |(_, of)| *of == variable).collect();
        for (tile, _) in readers {
            match self.uses.get(&tile.buffer) {
                Some(1..) => self.loops.fill(tile, variable, &Recipes::default()),
                _ => self.loops.aliases.push((tile, variable)),
            }
        }
    }

    /// Whether an operation reads memory that the kernel may write.
    fn reads_mutable(&self, op: &TileOp) -> bool {
        let mut buffers = Vec::from_iter(op.window().map(|window| window.array));
        op.function()
            .inspect(|it| walk(&it.body, &mut |stmt| buffers.extend(stmt.access().map(|access| access.buffer))));
        buffers.into_iter().any(|buffer| !self.kernel.is_read_only(buffer))
    }

    /// Makes what an operation reads: as `recipes` for its own loop where it can, and else in memory.
    fn gather(&mut self, op: &TileOp, writes_memory: bool, recipes: &mut Recipes) {
        let sources = op.sources();
        sources.iter().for_each(|source| *self.uses.entry(source.buffer).or_insert(1) -= 1);
        for &source in &sources {
            let Some(at) = self.pending.iter().position(|(op, _)| op.result() == Some(source)) else { continue };
            let (producer, loc) = self.pending.remove(at);
            let reads_each_once = match op {
                TileOp::Map { to, .. } => to.shape == source.shape,
                TileOp::ForEach { shape, .. } => *shape == source.shape,
                TileOp::Product { .. } => sources.iter().filter(|&&other| other == source).count() == 1,
                _ => matches!(op, TileOp::Set { .. } | TileOp::Store { .. }),
            };
            let is_itemwise = !matches!(producer, TileOp::Product { .. });
            if reads_each_once
                && is_itemwise
                && self.uses[&source.buffer] == 0
                && !(writes_memory && self.reads_mutable(&producer))
            {
                self.gather(&producer, writes_memory, recipes);
                recipes.insert(source.buffer, producer);
            } else {
                self.write(producer, loc);
            }
        }
    }

    fn write(&mut self, mut op: TileOp, loc: Loc) {
        // A product that is only assigned is summed in the variable itself.
        if let TileOp::Set { variable, from } = op
            && self.uses[&from.buffer] == 1
            && let Some(at) =
                self.pending.iter().position(|(op, _)| matches!(op, TileOp::Product { to, .. } if *to == from))
            && let (TileOp::Product { a, b, start, formats, .. }, _) = self.pending.remove(at)
        {
            op = TileOp::Product { to: variable, a, b, start, formats };
        }
        let (writes_memory, mut recipes) =
            (matches!(op, TileOp::Store { .. } | TileOp::ForEach { .. }), Recipes::default());
        self.gather(&op, writes_memory, &mut recipes);
        if writes_memory || shows(&op) {
            self.flush();
        }
        op.result().inspect(|&tile| self.keep_readers_of(tile));
        self.loops.loc = loc;
        self.loops.write(op, recipes);
    }
}
