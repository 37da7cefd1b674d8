//! Keeps a row of known length in registers, where several loops read it, as a softmax's or a norm's do. In a
//! flat kernel, the row is one thread's own.
//!
//! It only asks those loops to unroll. Their loads are then the same loads, and each is made once.
//!
//! ```text
//! for j in t..512 step 256 { sum += x[j] }             a = x[t]; b = x[t + 256]; sum += a; sum += b
//! for j in t..512 step 256 { y[j] = x[j] / sum }  =>   y[t] = a / sum; y[t + 256] = b / sum
//! ```

use kern_ir::{BufferId, For, Form, Kernel, Op, Stmt, Storage, Unroll, Value, walk, walk_mut};
use rustc_hash::{FxHashMap, FxHashSet};

use super::strides::Strides;
use crate::WARP;
use crate::writer::definitions;

/// The scalars that a GPU thread should hold, and that one of the kernel's threads may.
const WANTED: u32 = 32;
const MOST: u32 = 64;
/// With more in a block, a multiprocessor has no registers for a second one to load while the first computes.
const MOST_IN_BLOCK: u32 = 16 << 10;

/// How many scalars each of the kernel's threads holds.
#[derive(Clone, Copy)]
pub struct Held(u32);

impl Held {
    /// How many of a block's `threads` one GPU thread has the registers for. Fewer warps have less to exchange.
    pub fn joined(self, threads: u32) -> u32 {
        (WANTED / self.0).max((MOST / self.0).min(threads / (2 * WARP)))
    }
}

pub fn hold(kernel: &mut Kernel) -> Option<Held> {
    let (definitions, along) = (definitions(kernel), Strides::between_threads(kernel));
    let is_flat = matches!(kernel.signature.form, Form::Flat(_));
    let constant = |value: Value| match definitions[value.index()] {
        Some(Op::Const(constant)) => u32::try_from(constant.as_int()).ok(),
        _ => None,
    };
    let iterations = |counted: &For| {
        let (end, step) = (constant(counted.end)?, constant(counted.step).filter(|step| *step > 0)?);
        let is_whole = if is_flat { constant(counted.start).is_some() } else { along.of(counted.start) == Some(1) };
        (is_whole && counted.unroll != Unroll::By(1)).then(|| end.div_ceil(step))
    };
    // The loops that have met each array, and the scalars of those that a later one reads.
    let (mut met, mut held) = (FxHashMap::<BufferId, FxHashSet<Value>>::default(), FxHashMap::default());
    walk(&kernel.body, &mut |stmt| {
        let Stmt::For(counted) = stmt else { return };
        let Some(iterations) = iterations(counted) else { return };
        for stmt in &counted.body {
            let Some(access) = stmt.access().filter(|access| along.of(access.index).is_some_and(|step| step > 0))
            else {
                continue;
            };
            let loops = met.entry(access.buffer).or_default();
            loops.insert(counted.counter);
            if let (Stmt::Load { results, .. }, Storage::Param(_)) = (stmt, &kernel.buffer(access.buffer).storage)
                && loops.len() > 1
            {
                held.insert(access.buffer, iterations.saturating_mul(results.len() as u32));
            }
        }
    });
    let scalars = held.values().copied().fold(0, u32::saturating_add);
    if !(1..=MOST).contains(&scalars) || scalars * kernel.signature.form.block_size() > MOST_IN_BLOCK {
        return None;
    }
    let loops: FxHashSet<_> = held.keys().flat_map(|buffer| &met[buffer]).collect();
    walk_mut(&mut kernel.body, &mut |stmt| match stmt {
        Stmt::For(counted) if loops.contains(&counted.counter) => counted.unroll = Unroll::Fully,
        _ => {}
    });
    Some(Held(scalars))
}
