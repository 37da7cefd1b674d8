//! Joining a thread's loads, and its stores, of neighbouring scalars.
//!
//! Each alone would pick every third or fourth scalar of an array. Together they cover it, with whole vectors.
//!
//! ```text
//! v1 = load x[3 * i]
//! v2 = load x[3 * i + 1]     =>   v1, v2, v3 = load x[3 * i]
//! v3 = load x[3 * i + 2]
//! ```

use kern_ir::{Block, BufferId, Op, Stmt, Value};
use rustc_hash::FxHashMap;

/// The most scalars of one thread in one access.
const LONGEST: usize = 16;

pub fn join(block: &mut Block) {
    block.iter_mut().flat_map(Stmt::blocks_mut).for_each(join);
    let mut slots: Vec<_> = std::mem::take(block).into_iter().map(Some).collect();
    // The accesses that a later one may still join, by their buffer, their index, and the offset after their end.
    let mut open: FxHashMap<BufferId, FxHashMap<(Value, i64), usize>> = FxHashMap::default();
    let mut is_storing: FxHashMap<BufferId, bool> = FxHashMap::default();
    for here in 0..slots.len() {
        let (access, count, is_store) = match &slots[here] {
            Some(Stmt::Load { access, results }) => (*access, results.len(), false),
            Some(Stmt::Store { access, values }) => (*access, values.len(), true),
            Some(Stmt::Let(_, op)) if op.is_pure() || matches!(op, Op::Get(_)) => continue,
            Some(Stmt::Set(..)) => continue,
            _ => {
                open.clear();
                continue;
            }
        };
        let (runs, start) = (open.entry(access.buffer).or_default(), i64::from(access.offset));
        let earlier = runs.remove(&(access.index, start));
        let was_storing = is_storing.insert(access.buffer, is_store);
        // A store passes no other access of its buffer, and a load no store.
        if is_store || was_storing == Some(true) {
            runs.clear();
        }
        let earlier = earlier.filter(|_| was_storing == Some(is_store));
        let home = earlier.and_then(|earlier| join_two(&mut slots, earlier, here)).unwrap_or(here);
        runs.insert((access.index, start + count as i64), home);
    }
    *block = slots.into_iter().flatten().collect();
}

/// Joins two loads where the first was, or two stores where the second was, and gives that place.
fn join_two(slots: &mut [Option<Stmt>], first: usize, second: usize) -> Option<usize> {
    match slots.get_disjoint_mut([first, second]).ok()? {
        [Some(Stmt::Load { results, .. }), Some(Stmt::Load { results: more, .. })]
            if results.len() + more.len() <= LONGEST =>
        {
            results.append(more);
            slots[second] = None;
            Some(first)
        }
        [Some(Stmt::Store { values, .. }), Some(Stmt::Store { values: more, .. })]
            if values.len() + more.len() <= LONGEST =>
        {
            values.append(more);
            slots[second] = slots[first].take();
            Some(second)
        }
        _ => None,
    }
}
