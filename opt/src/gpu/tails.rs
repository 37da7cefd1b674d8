//! Lets a thread whose items are all before the end of an array move them as a word, so that only the tail is slow.
//!
//! It versions the branches that are left of an unrolled loop:
//!
//! ```text
//! if i < n { a = x[i] }                 if i < n && i + 1 < n { a = x[i]; b = x[i + 1] }
//! if i + 1 < n { b = x[i + 1] }    =>   else { (as before) }
//! ```

use kern_ir::{BinaryOp, Block, Builder, Kernel, Loc, Stmt, Storage};

use super::strides::Strides;
use crate::simplify;

/// Unless the launch `is_known`, it leaves out `else` arms: those are mostly a last tile, whose registers all would pay for.
pub fn version_tails(mut kernel: Kernel, is_known: bool) -> Kernel {
    let (along, body) = (Strides::between_threads(&kernel), std::mem::take(&mut kernel.body));
    let mut tails = Tails { b: Builder::new(kernel), along, arms: if is_known { 2 } else { 1 }, has_versioned: false };
    tails.block(body);
    // This gives the values of each second version numbers of their own.
    if tails.has_versioned { simplify::once(&tails.b.finish()) } else { tails.b.finish() }
}

struct Tails {
    b: Builder,
    along: Strides,
    /// How many arms of an `if` are looked into.
    arms: usize,
    has_versioned: bool,
}

impl Tails {
    fn block(&mut self, block: Block) {
        let mut rest = block.into_iter();
        loop {
            if let Some(len) = run_len(&self.b.kernel, rest.as_slice(), &self.along) {
                version_run(&mut self.b, rest.by_ref().take(len).collect());
                self.has_versioned = true;
                continue;
            }
            let Some(mut stmt) = rest.next() else { return };
            for nested in stmt.blocks_mut().take(self.arms) {
                self.b.open();
                self.block(std::mem::take(nested));
                *nested = self.b.close();
            }
            self.b.push(stmt);
        }
    }
}

/// How many scalars apart neighbouring threads are in the array that a plain branch guards.
fn spacing(kernel: &Kernel, stmt: &Stmt, along: &Strides) -> Option<usize> {
    let Stmt::If { then, otherwise, .. } = stmt else { return None };
    let is_plain =
        |stmt: &Stmt| stmt.blocks().next().is_none() && !stmt.is_collective() && !matches!(stmt, Stmt::Exit { .. });
    let mut accesses = then.iter().filter_map(Stmt::access);
    let access = accesses.find(|access| matches!(kernel.buffer(access.buffer).storage, Storage::Param(_)))?;
    let scalars = usize::try_from(along.of(access.index)?).ok()?;
    (otherwise.is_empty() && then.iter().all(is_plain)).then_some(scalars)
}

/// How many statements at the start of a block hold one branch for each of the scalars between two threads.
fn run_len(kernel: &Kernel, block: &[Stmt], along: &Strides) -> Option<usize> {
    let count = spacing(kernel, block.first()?, along).filter(|count| *count > 1)?;
    let impure = (1..).zip(block).filter(|(_, stmt)| !matches!(stmt, Stmt::Let(_, op) if op.is_pure()));
    let mut branches = impure.take_while(|(_, stmt)| spacing(kernel, stmt, along) == Some(count));
    branches.nth(count - 1).map(|(len, _)| len)
}

fn version_run(b: &mut Builder, run: Block) {
    let (otherwise, pure): (Block, Block) = run.into_iter().partition(|stmt| matches!(stmt, Stmt::If { .. }));
    b.extend(pure);
    let (mut all, mut together, mut place) = (b.constant(true), Block::new(), Loc::KERNEL);
    for stmt in &otherwise {
        if let Stmt::If { condition, then, loc, .. } = stmt {
            (all, place) = (b.binary(BinaryOp::And, all, *condition), *loc);
            together.extend(then.iter().cloned());
        }
    }
    b.push(Stmt::If { condition: all, then: together, otherwise, loc: place });
}
