//! Merges loads and stores of neighbouring scalars into aligned words: load and store vectorisation.
//!
//! Accesses merge within one run of a block in which nothing else may touch their memory. A word is loaded where
//! the first of its scalars was, and stored where the last of the group was.
//!
//! ```text
//! v1 = load x[2 * i]              v1, v2 = load x[2 * i] align 8
//! v2 = load x[2 * i + 1]     =>   (and the guard gains `address(x) & 7 == 0`)
//! ```

use std::collections::BTreeMap;

use kern_ir::{Access, Block, BufferId, Kernel, Stmt, Storage, Value, walk};
use rustc_hash::FxHashMap;

use crate::ranges::Narrowed;
use crate::writer::substitute;
use crate::{Gpu, Tier};

/// Loads, or stores, that differ only in their offset.
struct Candidates {
    access: Access,
    is_store: bool,
    /// Their places in the block.
    members: Vec<usize>,
}

struct Merger<'a> {
    narrowed: &'a mut Narrowed,
    word_bytes: u32,
    /// Whether the guard may ask for alignment.
    may_speculate: bool,
    /// What takes the place of each result of a load that is gone.
    renamed: FxHashMap<Value, Value>,
}

pub fn merge_accesses(narrowed: &mut Narrowed, gpu: &Gpu, tier: Tier) {
    let mut body = std::mem::take(&mut narrowed.kernel.body);
    let mut merger = Merger {
        narrowed,
        word_bytes: gpu.word_bytes,
        may_speculate: tier == Tier::Fast,
        renamed: FxHashMap::default(),
    };
    merger.block(&mut body);
    substitute(&mut body, &merger.renamed);
    narrowed.kernel.body = body;
}

fn may_overlap(kernel: &Kernel, a: BufferId, b: BufferId) -> bool {
    a == b || [a, b].iter().all(|id| matches!(kernel.buffer(*id).storage, Storage::Shared { scratch: true, .. }))
}

/// Whether a group's later members must not move across `stmt`, nor its earlier ones.
fn separates(kernel: &Kernel, stmt: &Stmt, group: &Candidates) -> bool {
    let mut separates = false;
    walk(std::slice::from_ref(stmt), &mut |stmt| {
        separates |= match (stmt, stmt.access()) {
            (Stmt::Exit { .. } | Stmt::Loop { .. }, _) => true,
            _ if kernel.is_read_only(group.access.buffer) => matches!(stmt, Stmt::Sync { .. }),
            (Stmt::Sync { .. } | Stmt::Fence | Stmt::Let(_, kern_ir::Op::Atomic { .. }), _) => true,
            (_, Some(access)) => {
                may_overlap(kernel, access.buffer, group.access.buffer)
                    && (group.is_store || matches!(stmt, Stmt::Store { .. }))
            }
            _ => false,
        }
    });
    separates
}

/// The scalars that a load or store moves, by their offsets.
fn scalars(stmt: &Stmt) -> impl Iterator<Item = (i64, Value)> {
    let (values, offset): (&[Value], _) = match stmt {
        Stmt::Load { results: values, access } | Stmt::Store { values, access } => (values, access.offset),
        _ => (&[], 0),
    };
    (i64::from(offset)..).zip(values.iter().copied())
}

impl Merger<'_> {
    fn block(&mut self, block: &mut Block) {
        const MOST_OPEN: usize = 64;
        block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|nested| self.block(nested));
        let (mut open, mut groups) = (Vec::<Candidates>::new(), Vec::new());
        for (at, stmt) in block.iter().enumerate().filter(|(_, stmt)| !matches!(stmt, Stmt::Let(_, op) if op.is_pure()))
        {
            let (kernel, is_store) = (&self.narrowed.kernel, matches!(stmt, Stmt::Store { .. }));
            let access = stmt.access().filter(|access| {
                !matches!(stmt, Stmt::Let(..))
                    && matches!(kernel.buffer(access.buffer).storage, Storage::Param(_) | Storage::Shared { .. })
            });
            let key = |access: &Access| (access.buffer, access.index, access.allowed);
            let is_own = |group: &Candidates| {
                group.is_store == is_store && access.is_some_and(|access| key(access) == key(&group.access))
            };
            groups.extend(open.extract_if(.., |group| !is_own(group) && separates(kernel, stmt, group)));
            match (open.iter_mut().find(|group| is_own(group)), access) {
                (Some(group), _) => group.members.push(at),
                (None, Some(access)) => open.push(Candidates { access: *access, is_store, members: vec![at] }),
                (None, None) => {}
            }
            groups.extend(open.drain(..open.len().saturating_sub(MOST_OPEN)));
        }
        let mut replacements: FxHashMap<_, _> =
            groups.iter().chain(&open).flat_map(|group| self.merge(group, block)).collect();
        *block = std::mem::take(block)
            .into_iter()
            .enumerate()
            .flat_map(|(at, stmt)| replacements.remove(&at).unwrap_or_else(|| vec![stmt]))
            .collect();
    }

    /// What to put in the place of each member of a group, if it has a word to gain.
    fn merge(&mut self, group: &Candidates, block: &[Stmt]) -> Vec<(usize, Vec<Stmt>)> {
        // For each offset, the member that loads it first or stores it last, and the value.
        let mut moved = BTreeMap::new();
        for (member, (offset, value)) in
            group.members.iter().flat_map(|at| scalars(&block[*at]).map(move |scalar| (*at, scalar)))
        {
            if group.is_store || !moved.contains_key(&offset) {
                moved.insert(offset, (member, value));
            }
        }
        let bytes = self.narrowed.kernel.buffer(group.access.buffer).scalar.bytes();
        let has_word = |start: i64, count: i64| {
            start.rem_euclid(count) == 0 && moved.range(start..start + count).count() as i64 == count
        };
        let mut counts = (1..=(self.word_bytes / bytes).ilog2()).rev().map(|power| 1u32 << power);
        let widest = counts.find(|count| {
            moved.keys().any(|start| has_word(*start, (*count).into()))
                && self.narrowed.aligns(group.access.buffer, group.access.index, *count, self.may_speculate)
        });
        let is_scalar = |at: &usize| scalars(&block[*at]).count() == 1;
        let Some(widest) =
            widest.or(Some(1).filter(|_| moved.len() < group.members.len() && group.members.iter().all(is_scalar)))
        else {
            return Vec::new();
        };
        let mut replacements: BTreeMap<_, _> = group.members.iter().map(|at| (*at, Vec::new())).collect();
        let mut next = i64::MIN;
        for &start in moved.keys() {
            if start < next {
                continue;
            }
            let count =
                (0..=widest.ilog2()).rev().map(|power| 1 << power).find(|count| has_word(start, *count)).unwrap_or(1);
            next = start + count;
            let (members, values): (Vec<_>, Vec<_>) = moved.range(start..next).map(|(_, moved)| *moved).unzip();
            let first = members.iter().copied().min().unwrap_or(group.members[0]);
            let loc = block[first].access().map_or(group.access.loc, |access| access.loc);
            let access = Access { offset: start as i32, align: count as u32 * bytes, loc, ..group.access };
            let (at, stmt) = match group.members.last().filter(|_| group.is_store) {
                Some(last) => (*last, Stmt::Store { values, access }),
                None => (first, Stmt::Load { results: values, access }),
            };
            replacements.entry(at).or_default().push(stmt);
        }
        for (offset, result) in group.members.iter().flat_map(|at| scalars(&block[*at])).filter(|_| !group.is_store) {
            self.renamed.insert(result, moved[&offset].1);
        }
        replacements.into_iter().collect()
    }
}
