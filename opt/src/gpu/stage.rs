//! Keeps a row of known length in shared memory, where several loops read it and it is too long for registers.
//!
//! Each thread reads back only what it has stored itself, so none waits for another. Of a row that is too long
//! for that too, the start is kept.
//!
//! ```text
//! for j in t..9000 step 512 { f(x[i, j]) }          for j in t..9000 step 512 { row[j] = x[i, j]; f(x[i, j]) }
//! for j in t..9000 step 512 { g(x[i, j]) }    =>    for j in t..9000 step 512 { g(row[j]) }
//! ```

use kern_ir::{Access, BinaryOp, Buffer, BufferId, Builder, For, Input, Kernel, Op, Stmt, Storage, Value};
use rustc_hash::FxHashMap;

use super::strides::Strides;
use crate::writer::{definitions, value_numbers};
use crate::{Gpu, simplify};

/// A multiprocessor gets no more blocks than the first, nor fewer of the kernel's threads than the second.
const MOST_BLOCKS: u32 = 6;
const FEWEST_THREADS: u32 = 1024;
/// What one multiprocessor's blocks can count on finding in the cache again.
const CACHED_BYTES: u32 = 170 << 10;
/// What every GPU gives a block.
const PORTABLE_BYTES: u32 = 48 << 10;
/// A row that is more than so many times too long is left to the cache.
const MOST_EXCESS: u32 = 4;

/// An array, the value number of an index into it, the offset, and how far the loop counts.
type Row = (BufferId, Value, i32, u32);

/// For each loop in which the block's threads share out the numbers below a constant, the rows that it reads, by the
/// places of the loop and of the load.
fn readings(kernel: &Kernel) -> Vec<(Row, [usize; 2])> {
    let (definitions, form) = (definitions(kernel), &kernel.signature.form);
    let constant = |value: Value| match definitions[value.index()] {
        Some(Op::Const(constant)) => u32::try_from(constant.as_int()).ok(),
        _ => None,
    };
    let len = |counted: &For| {
        let is_whole =
            !counted.inclusive && !counted.body.iter().any(|stmt| stmt.any(&mut |it| matches!(it, Stmt::Exit { .. })));
        let is_shared_out = definitions[counted.start.index()] == Some(&Op::Input(Input::ThreadIdx(0)))
            && [constant(counted.step), Some(form.block()[0])] == [Some(form.block_size()); 2];
        constant(counted.end).filter(|_| is_whole && is_shared_out)
    };
    let loops = kernel.body.iter().enumerate().filter_map(|(at, stmt)| match stmt {
        Stmt::For(counted) => Some((at, counted, len(counted)?)),
        _ => None,
    });
    let loops: Vec<_> = loops.collect();
    let Some((_, first, _)) = loops.first() else { return Vec::new() };
    let is_theirs = |counted: &For| loops.iter().any(|(_, own, _)| own.counter == counted.counter);
    let numbers = value_numbers(kernel, |counted| if is_theirs(counted) { first.counter } else { counted.counter });
    let (along, across) = (Strides::between_threads(kernel), Strides::along(kernel, Input::BlockIdx(0)));
    let mut readings = Vec::new();
    for &(at, counted, len) in &loops {
        for (within, stmt) in counted.body.iter().enumerate() {
            // What all blocks read stays in the cache anyway.
            if let Stmt::Load { results, access: Access { buffer, index, offset, .. } } = stmt
                && kernel.is_input(*buffer)
                && (results.len(), along.of(*index)) == (1, Some(1))
                && across.of(*index) != Some(0)
            {
                readings.push(((*buffer, numbers[index.index()], *offset, len), [at, within]));
            }
        }
    }
    readings
}

/// Gives the start of a row loops of its own, if the whole has more than `room` bytes.
fn split(kernel: &mut Kernel, row: Row, loops: &[usize], room: u32) {
    let threads = kernel.signature.form.block_size();
    let kept = room / kernel.buffer(row.0).scalar.bytes() / threads * threads;
    if !(kept + 1..=kept * MOST_EXCESS).contains(&row.3) {
        return;
    }
    let body = std::mem::take(&mut kernel.body);
    let mut b = Builder::new(std::mem::take(kernel));
    for (at, mut stmt) in body.into_iter().enumerate() {
        if let Stmt::For(counted) = &mut stmt
            && loops.contains(&at)
        {
            let end = b.constant(i64::from(kept));
            b.push(Stmt::For(For { end, ..counted.clone() }));
            counted.start = b.binary(BinaryOp::Add, counted.start, end);
        }
        b.push(stmt);
    }
    // This gives the values of each second loop numbers of their own.
    *kernel = simplify::once(&b.finish());
}

/// It says whether any row is kept. Only an entry that `is_specialised` is sure to run on this very GPU.
pub fn stage_rows(kernel: &mut Kernel, gpu: &Gpu, is_specialised: bool) -> bool {
    let whole = readings(kernel);
    let loops_of = |row| whole.iter().filter(move |(other, _)| *other == row).map(|(_, [at, _])| *at);
    let Some(&(first, _)) = whole.iter().find(|(row, [at, _])| loops_of(*row).any(|later| later > *at)) else {
        return false;
    };
    // With more blocks, some load while others compute. What is left of their rows must then stay in the cache.
    let bytes = first.3.saturating_mul(kernel.buffer(first.0).scalar.bytes()).max(1);
    let fewest = FEWEST_THREADS.div_ceil(kernel.signature.form.block_size());
    let room = gpu.shared_bytes_each(((gpu.shared_bytes + CACHED_BYTES) / bytes).min(MOST_BLOCKS).max(fewest));
    let room = if is_specialised { room } else { room.min(PORTABLE_BYTES) };
    let (loops, taken): (Vec<_>, _) = (loops_of(first).collect(), kernel.shared_bytes().next_multiple_of(16));
    split(kernel, first, &loops, room.saturating_sub(taken));

    let readings = readings(kernel);
    let (mut staged, mut stores) = (FxHashMap::default(), Vec::new());
    for &(row, [at, within]) in &readings {
        let (offset, Buffer { name, scalar, .. }) =
            (kernel.shared_bytes().next_multiple_of(16), kernel.buffer(row.0).clone());
        let Stmt::For(For { counter, body, .. }) = &mut kernel.body[at] else { continue };
        let Stmt::Load { results, access } = &mut body[within] else { continue };
        let own = |buffer| Access { buffer, index: *counter, offset: 0, align: scalar.bytes(), ..*access };
        if let Some(&(buffer, first)) = staged.get(&row) {
            *access = if first < at { own(buffer) } else { *access };
        } else if readings.iter().any(|(other, [later, _])| *other == row && *later > at)
            && row.3.saturating_mul(scalar.bytes()) <= room.saturating_sub(offset)
        {
            let buffer = BufferId(kernel.buffers.len() as u32);
            stores.push((at, Stmt::Store { values: results.clone(), access: own(buffer) }));
            let storage = Storage::Shared { offset, shape: vec![row.3], scratch: true };
            kernel.buffers.push(Buffer { name, scalar, storage });
            staged.insert(row, (buffer, at));
        }
    }
    for (at, store) in stores {
        kernel.body[at].blocks_mut().for_each(|body| body.push(store.clone()));
    }
    !staged.is_empty()
}
