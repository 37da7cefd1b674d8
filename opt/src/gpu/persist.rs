//! Lets a few GPU blocks run all of the kernel's in turn, where each updates the same row: persistent blocks.
//!
//! A norm's gradient does so for its weights. The updates can then be gathered in registers, by [`super::sink`].
//!
//! ```text
//! grid(n)                                    grid(min(n, few))
//! atomic_add(sums[t], x[block_idx.x])   =>   for block in block_idx.x..n step few { atomic_add(sums[t], x[block]) }
//! ```

use kern_ir::uniformity::Uniformity;
use kern_ir::{BinaryOp, Builder, Form, Group, Input, Kernel, Loc, Op, Scalar, Stmt, walk_mut};

use super::agreement::Agreement;
use super::coarsen::declares_shared;
use super::grid::own_indices;
use super::updates::{self, Updates};
use crate::Gpu;
use crate::writer::has_loops;

/// Each takes a register for the whole kernel.
const MOST_UPDATES: usize = 64;
/// A row this long takes so many registers that few blocks run at once. For a shorter one, up to the next times more do.
const LONG_ROW: usize = 8192;
const MOST_FACTOR: usize = 8;

/// How many scalars of the row a block updates, if that can wait.
fn row_len(kernel: &Kernel) -> Option<usize> {
    let updates = Updates::of(kernel);
    let place = |stmt: &Stmt| {
        let access = stmt.access()?;
        updates::joining(updates.op(stmt)?, kernel.buffer(access.buffer).scalar).map(|_| (access.index, access.allowed))
    };
    let places: Vec<_> = kernel.body.iter().filter_map(place).collect();
    if places.is_empty() || declares_shared(kernel) || !updates.may_wait(kernel, &kernel.body) {
        return None;
    }
    let (across, within) = (Agreement::across_blocks(kernel), Uniformity::of(kernel));
    let is_row = |(index, allowed): &&_| {
        // The total of a block, which one thread adds, holds up only a block that has little else to do.
        let is_total = within.value(*allowed) < Group::Block && !has_loops(kernel);
        across.on(*index) && across.on(*allowed) && (within.value(*index) < Group::Block || is_total)
    };
    let count = places.iter().filter(is_row).count();
    (1..=MOST_UPDATES).contains(&count).then(|| count * kernel.signature.form.block_size() as usize)
}

/// The kernel is mapped and narrowed.
pub fn persist(mut kernel: Kernel, gpu: &Gpu) -> Kernel {
    let Form::Blocks { mut grid, block } = kernel.signature.form else { return kernel };
    let Some(len) = row_len(&kernel) else { return kernel };
    let few = gpu.full_blocks / 2 * (LONG_ROW / len).clamp(1, MOST_FACTOR) as i64;
    let (blocks, few) = (grid[0], kernel.signature.formulas.constant(few.max(1)));
    grid[0] = kernel.signature.formulas.binary(BinaryOp::Min, blocks, few);
    kernel.signature.form = Form::Blocks { grid, block };

    let mut body = std::mem::take(&mut kernel.body);
    let mut b = Builder::new(kernel);
    let mut indices = own_indices(&mut b);
    let bounds = [indices[0], b.term(blocks), b.term(few)];
    indices[0] = b.kernel.new_value(Scalar::I64);
    walk_mut(&mut body, &mut |stmt| match stmt {
        Stmt::Let(_, Op::Check(check)) if check.thread.is_empty() => check.thread.clone_from(&indices),
        // Narrowing may have changed its type.
        Stmt::Let(_, op @ Op::Input(Input::BlockIdx(0))) => *op = Op::Cast(indices[0]),
        _ => {}
    });
    b.open();
    b.extend(body);
    b.push(Stmt::Sync { group: Group::Block, scratch_only: true, loc: Loc::KERNEL });
    b.close_for(indices[0], bounds, Loc::KERNEL);
    b.finish()
}
