//! Gives one GPU thread several neighbouring threads of a block: thread coarsening.
//!
//! A kernel in which each thread moves one narrow element at a time then moves whole words, though every logical thread
//! computes what it did before: sums keep their order, and so their bits.
//!
//! ```text
//! block(256), t = thread_idx.x          block(128), t = 2 * thread_idx.x
//! sum += x[t]                      =>   sum0 += x[t]; sum1 += x[t + 1]       (one load, once they merge)
//! sum += shuffle_xor(sum, 1)            (sum0, sum1) = (sum0 + sum1, sum1 + sum0)
//! sum += shuffle_xor(sum, 2)            sum0 += shuffle_xor(sum0, 1); sum1 += shuffle_xor(sum1, 1)
//! ```

use kern_ir::{BinaryOp, Buffer, Form, Input, Kernel, Loc, Node, Op, ShuffleMode, Stmt, Storage, size, walk};

use super::agreement::Agreement;
use super::grid::{joined_blocks, own_indices};
use super::jam::jam;
use super::rows::Held;
use super::strides::Strides;
use super::tile::STATEMENTS;
use super::traffic::masked_width;
use crate::launch::Blocks;
use crate::writer::{Writer, definitions, has_loops};
use crate::{Gpu, WARP};

/// The narrowest access that keeps up with the memory.
const NARROWEST_WORD: u32 = 4;
/// Where rows fill its shared memory, a multiprocessor does best with about so many threads, each with deep loads.
const STAGING_THREADS: u32 = 768;
/// The fewest threads of a block that will share a warp with others.
const SMALLEST_PACKED: u32 = 8;
/// The most threads of a block that is made of several. Larger ones leave much of a multiprocessor's registers unused.
const LARGEST_JOINED: u32 = 256;

/// Whether a block's threads share anything, and so must stay a block of their own.
pub fn cooperates(kernel: &Kernel) -> bool {
    let mut shares = |stmt: &Stmt| {
        stmt.is_collective()
            || matches!(stmt, Stmt::Let(_, Op::AssumeUniform(..)))
            || stmt.access().is_some_and(|it| matches!(kernel.buffer(it.buffer).storage, Storage::Shared { .. }))
    };
    kernel.body.iter().any(|stmt| stmt.any(&mut shares))
}

/// Whether it has a `shared` array of the user's, who has laid that out for the blocks as they are.
pub fn declares_shared(kernel: &Kernel) -> bool {
    kernel.buffers.iter().any(is_declared)
}

fn is_declared(buffer: &Buffer) -> bool {
    matches!(buffer.storage, Storage::Shared { scratch: false, .. })
}

fn accesses_declared(kernel: &Kernel, stmt: &Stmt) -> bool {
    stmt.access().is_some_and(|access| is_declared(kernel.buffer(access.buffer)))
}

/// The bytes of each scalar that neighbouring threads move side by side, if joining suits all of the kernel's accesses.
fn scalar_sizes(kernel: &Kernel, along: &Strides) -> Option<Vec<u32>> {
    let (mut sizes, mut suits, loops) = (Vec::new(), kernel.signature.form.block()[2] == 1, has_loops(kernel));
    walk(&kernel.body, &mut |stmt| match (stmt, stmt.access().map(|access| (access, kernel.buffer(access.buffer)))) {
        (Stmt::Loop { .. } | Stmt::Print { .. }, _) => suits = false,
        // The user has laid out a shared array for the threads as they are. That matters little if it only joins what
        // their loops have found.
        (Stmt::For(_), _) => suits &= !stmt.any(&mut |stmt| accesses_declared(kernel, stmt)),
        (_, Some((access, _))) if accesses_declared(kernel, stmt) => {
            suits &= loops && matches!(along.of(access.index), Some(0 | 1))
        }
        (Stmt::Load { results: values, .. } | Stmt::Store { values, .. }, Some((access, buffer)))
            if matches!(buffer.storage, Storage::Param(_)) =>
        {
            match (along.of(access.index), values.len()) {
                (Some(1), 1) => sizes.push(buffer.scalar.bytes()),
                (Some(0) | None, 1) => {}
                _ => suits = false,
            }
        }
        _ => {}
    });
    suits.then_some(sizes)
}

/// The constant lengths of rows that threads stride over. Joined threads gain nothing where rows start within a word.
fn long_rows(kernel: &Kernel, threads: u32) -> impl Iterator<Item = u64> {
    let lengths = kernel.signature.shapes().filter_map(move |(_, shape)| match shape {
        [_, .., last] => match kernel.signature.formulas.node(*last) {
            Node::Const(length) => Some(length.bits),
            _ => None,
        },
        _ => None,
    });
    lengths.filter(move |length| *length > threads.into())
}

/// How many threads to join, if that gains anything.
fn factor(
    kernel: &Kernel,
    block: [u32; 3],
    gpu: &Gpu,
    held: Option<Held>,
    is_staged: bool,
    blocks: Blocks,
) -> Option<u32> {
    let along = Strides::along(kernel, Input::ThreadIdx(0));
    let sizes = scalar_sizes(kernel, &along)?;
    let (narrowest, widest) = (*sizes.iter().min()?, *sizes.iter().max()?);
    let (least, whole) = ((NARROWEST_WORD / narrowest).max(1), gpu.word_bytes / widest);
    let threads: u32 = block.iter().product();
    let is_team = cooperates(kernel);
    let will_pack = blocks == Blocks::Many && threads >= WARP && threads == block[0] && threads.is_power_of_two();
    let smallest_team = if will_pack { SMALLEST_PACKED } else { WARP };
    let (most, fewest_threads) = match held {
        // Where few blocks run at once, they need all their threads to keep the memory busy.
        _ if is_team && blocks == Blocks::Few => (least, WARP),
        _ if is_team && is_staged => {
            let resident = threads * gpu.resident_blocks(kernel.shared_bytes());
            (resident.div_ceil(STAGING_THREADS).next_power_of_two().clamp(least.min(whole), whole), 2 * WARP)
        }
        Some(held) => (held.joined(threads).clamp(least.min(whole), whole), if is_team { smallest_team } else { 1 }),
        None if !is_team => (whole, 1),
        // Where a thread moves a word or less in all, only joining puts enough bytes in flight.
        None if !has_loops(kernel) && sizes.iter().sum::<u32>() <= gpu.word_bytes => (whole, smallest_team),
        // With fewer threads a block, more blocks run at once, and their rows leave the cache between two passes. Only
        // narrow elements gain more than that loses.
        None if widest >= NARROWEST_WORD => return None,
        None if threads < gpu.fewest_threads * least => (least, 2 * WARP),
        None => (whole, gpu.fewest_threads),
    };
    let fits = |count: &u32| {
        block[0].is_multiple_of(*count)
            && threads.is_multiple_of(fewest_threads * count)
            && long_rows(kernel, block[0]).all(|length| length.is_multiple_of((*count).into()))
            && *count as usize * size(&kernel.body) <= STATEMENTS
    };
    let most = most.min(masked_width(kernel).unwrap_or(most));
    (1..=most.ilog2()).rev().map(|power| 1 << power).find(fits).filter(|count| can_join(kernel, &along, *count))
}

/// Whether the joined threads can take every loop and every collective together.
fn can_join(kernel: &Kernel, along: &Strides, count: u32) -> bool {
    let (agreement, definitions, mut can) = (Agreement::of(kernel, count), definitions(kernel), true);
    walk(&kernel.body, &mut |stmt| {
        can &= match stmt {
            Stmt::Let(_, Op::Shuffle { mode, lane, .. }) => {
                *mode == ShuffleMode::Xor && matches!(definitions[lane.index()], Some(Op::Const(_)))
            }
            Stmt::Let(_, Op::Ballot { .. }) => false,
            Stmt::Let(..) | Stmt::Sync { .. } => true,
            _ if agreement.on_control(stmt) => true,
            _ if stmt.any(&mut |stmt| stmt.is_collective()) => false,
            Stmt::For(counted) => agreement.staggers(counted, along),
            Stmt::Scope { .. } => !stmt.any(&mut |stmt| matches!(stmt, Stmt::For(_))),
            _ => true,
        }
    });
    can
}

/// Threads that never cooperate need not keep their blocks apart, so a GPU block then takes several.
pub fn coarsen(kernel: &Kernel, gpu: &Gpu, held: Option<Held>, is_staged: bool, blocks: Blocks) -> Option<Kernel> {
    let Form::Blocks { grid, block } = kernel.signature.form else { return None };
    let count = factor(kernel, block, gpu, held, is_staged, blocks)?;
    let mut b = Writer::new(kernel).b;
    let mut place = own_indices(&mut b);
    let (factor, mut is_inside) = (b.constant(i64::from(count)), b.constant(true));
    let fitting = (LARGEST_JOINED * count / kernel.signature.form.block_size()).clamp(1, count);
    let joined = if cooperates(kernel) { 1 } else { fitting };
    b.kernel.signature.form = Form::Blocks { grid, block: [block[0] / count * joined, block[1], block[2]] };
    if joined > 1 {
        let (share, [first, blocks]) = (b.constant(i64::from(block[0] / count)), joined_blocks(&mut b, joined));
        let own = b.binary(BinaryOp::Div, place[3], share);
        (place[0], place[3]) = (b.binary(BinaryOp::Add, first, own), b.binary(BinaryOp::Rem, place[3], share));
        is_inside = b.binary(BinaryOp::Lt, place[0], blocks);
    }
    let first = b.binary(BinaryOp::Mul, place[3], factor);
    let item = |offset: u32| {
        let offset = b.constant(i64::from(offset));
        place[3] = b.binary(BinaryOp::Add, first, offset);
        place.clone()
    };
    let places: Vec<_> = (0..count).map(item).collect();
    b.open();
    jam(&mut b, kernel, &places, count as usize);
    let then = b.close();
    b.push(Stmt::If { condition: is_inside, then, otherwise: Vec::new(), loc: Loc::KERNEL });
    Some(b.finish())
}
