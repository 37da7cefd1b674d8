//! Merges loads and stores of neighbouring scalars into aligned words: load and store vectorisation.
//!
//! Accesses merge within one run of a block in which nothing else may touch their memory. A word is loaded where
//! the first of its scalars was, and stored where the last of the group was. Atomics whose old values are unused move
//! as stores do: those on one scalar become one, and those on a word stand together, for the back end to join.
//! Neighbouring words of a parameter are one store, which the back end may spread over a warp. Those of a thread's
//! own stretch are one load too, up to a line.
//!
//! ```text
//! v1 = load x[2 * i]              v1, v2 = load x[2 * i] align 8
//! v2 = load x[2 * i + 1]     =>   (and the guard gains `address(x) & 7 == 0`)
//! ```

use std::collections::BTreeMap;

use kern_ir::{Access, AtomicOp, Block, BufferId, Kernel, Loc, Op, Stmt, Storage, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Stretches;
use super::updates::{self, Updates};
use super::warp::LINE_BYTES;
use crate::ranges::Narrowed;
use crate::writer::substitute;
use crate::{Gpu, Tier};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Load,
    Store,
    Update(AtomicOp),
}

/// Accesses that differ only in their offset.
struct Candidates {
    access: Access,
    kind: Kind,
    /// Their places in the block.
    members: Vec<usize>,
    /// The offsets from their index whose stores may come after the first of them.
    stored: FxHashSet<i64>,
}

impl Candidates {
    /// Their offsets then tell whether two accesses overlap.
    fn shares_index(&self, access: &Access) -> bool {
        (access.buffer, access.index) == (self.access.buffer, self.access.index)
    }

    fn has_stored(&self, load: &Stmt) -> bool {
        scalars(load).any(|(offset, _)| self.stored.contains(&offset))
    }

    fn note_stores(&mut self, stmt: &Stmt) {
        walk(std::slice::from_ref(stmt), &mut |stmt| {
            if matches!(stmt, Stmt::Store { access, .. } if self.shares_index(access)) {
                self.stored.extend(scalars(stmt).map(|(offset, _)| offset));
            }
        });
    }
}

struct Merger<'a> {
    narrowed: &'a mut Narrowed,
    word_bytes: u32,
    stretches: &'a Stretches,
    /// Whether the guard may ask for alignment.
    may_speculate: bool,
    /// What takes the place of each result of a load that is gone.
    renamed: FxHashMap<Value, Value>,
    updates: Updates,
    misaligned: Vec<BufferId>,
}

/// It gives the buffers whose neighbouring scalars are in no aligned word.
pub fn merge_accesses(narrowed: &mut Narrowed, gpu: &Gpu, tier: Tier, stretches: &Stretches) -> Vec<BufferId> {
    let updates = Updates::of(&narrowed.kernel);
    let mut body = std::mem::take(&mut narrowed.kernel.body);
    let mut merger = Merger {
        narrowed,
        word_bytes: gpu.word_bytes,
        stretches,
        may_speculate: tier.is_aligned(),
        renamed: FxHashMap::default(),
        updates,
        misaligned: Vec::new(),
    };
    merger.block(&mut body);
    substitute(&mut body, &merger.renamed);
    merger.narrowed.kernel.body = body;
    merger.misaligned
}

fn may_overlap(kernel: &Kernel, a: BufferId, b: BufferId) -> bool {
    a == b || [a, b].iter().all(|id| matches!(kernel.buffer(*id).storage, Storage::Shared { scratch: true, .. }))
}

/// Whether a group's later members must not move across `stmt`, nor its earlier ones.
fn separates(kernel: &Kernel, updates: &Updates, stmt: &Stmt, group: &Candidates) -> bool {
    let mut separates = false;
    walk(std::slice::from_ref(stmt), &mut |stmt| {
        separates |= match (stmt, stmt.access()) {
            (Stmt::Exit { .. } | Stmt::Loop { .. }, _) => true,
            _ if updates.op(stmt).is_some_and(|op| group.kind == Kind::Update(op)) => false,
            _ if kernel.is_read_only(group.access.buffer) => matches!(stmt, Stmt::Sync { .. }),
            (Stmt::Sync { .. } | Stmt::Fence | Stmt::Let(_, Op::Atomic { .. }), _) => true,
            (Stmt::Store { .. }, Some(access)) if group.kind == Kind::Load && group.shares_index(access) => false,
            (Stmt::Load { .. }, Some(access)) if group.kind == Kind::Store && group.shares_index(access) => {
                group.has_stored(stmt)
            }
            (_, Some(access)) => {
                may_overlap(kernel, access.buffer, group.access.buffer)
                    && (group.kind != Kind::Load || matches!(stmt, Stmt::Store { .. }))
            }
            _ => false,
        }
    });
    separates
}

/// The scalars that an access moves, by their offsets.
fn scalars(stmt: &Stmt) -> impl Iterator<Item = (i64, Value)> {
    let (values, offset): (&[Value], _) = match stmt {
        Stmt::Load { results: values, access } | Stmt::Store { values, access } => (values, access.offset),
        Stmt::Let(_, Op::Atomic { operands, access, .. }) => (operands, access.offset),
        _ => (&[], 0),
    };
    (i64::from(offset)..).zip(values.iter().copied())
}

impl Merger<'_> {
    fn block(&mut self, block: &mut Block) {
        const MOST_OPEN: usize = 64;
        for stmt in block.iter_mut() {
            let has_edge = matches!(stmt, Stmt::If { loc: Loc::KERNEL, .. });
            for (at, nested) in stmt.blocks_mut().enumerate() {
                let before = self.misaligned.len();
                self.block(nested);
                // Few threads take the ragged edge, and none of them in words.
                if has_edge && at > 0 {
                    self.misaligned.truncate(before);
                }
            }
        }
        let (mut open, mut groups) = (Vec::<Candidates>::new(), Vec::new());
        for (at, stmt) in block.iter().enumerate().filter(|(_, stmt)| !matches!(stmt, Stmt::Let(_, op) if op.is_pure()))
        {
            let kernel = &self.narrowed.kernel;
            let kind = match stmt {
                Stmt::Load { .. } => Some(Kind::Load),
                Stmt::Store { .. } => Some(Kind::Store),
                _ => self.updates.op(stmt).map(Kind::Update),
            };
            let access = kind.zip(stmt.access()).filter(|(_, access)| {
                matches!(kernel.buffer(access.buffer).storage, Storage::Param(_) | Storage::Shared { .. })
            });
            let key = |access: &Access| (access.buffer, access.index, access.allowed);
            let is_own = |group: &Candidates| {
                access.is_some_and(|(kind, access)| kind == group.kind && key(access) == key(&group.access))
            };
            groups.extend(open.extract_if(.., |group| match is_own(group) {
                true => group.kind == Kind::Load && group.has_stored(stmt),
                false => separates(kernel, &self.updates, stmt, group),
            }));
            match (open.iter_mut().find(|group| is_own(group)), access) {
                (Some(group), _) => group.members.push(at),
                (None, Some((kind, &access))) => {
                    // The stores of an open group may yet move past this access.
                    let alike = open.iter().filter(|group| group.kind == Kind::Store && group.shares_index(&access));
                    let stored = alike.flat_map(|group| &group.stored).copied().collect();
                    open.push(Candidates { access, kind, members: vec![at], stored })
                }
                (None, None) => {}
            }
            open.iter_mut().for_each(|group| group.note_stores(stmt));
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

    /// What to put in the place of each member of a group, if it has anything to gain.
    fn merge(&mut self, group: &Candidates, block: &[Stmt]) -> Vec<(usize, Vec<Stmt>)> {
        let ty = self.narrowed.kernel.buffer(group.access.buffer).scalar;
        let accessed = || group.members.iter().flat_map(|at| scalars(&block[*at]).map(move |scalar| (*at, scalar)));
        // For each offset, the member that loads it first or writes it last, and the value.
        let (mut moved, mut joins) = (Moved::new(), Vec::new());
        for (member, (offset, mut value)) in accessed() {
            match (group.kind, moved.get(&offset)) {
                (Kind::Load, Some(_)) => continue,
                (Kind::Update(op), Some(&(_, earlier))) => {
                    let Some(join) = updates::joining(op, ty) else { return Vec::new() };
                    let both = Op::Binary(join, earlier, value);
                    value = self.narrowed.kernel.new_value(ty);
                    joins.push(Stmt::Let(value, both));
                }
                _ => {}
            }
            moved.insert(offset, (member, value));
        }
        let is_scalar = |at: &usize| scalars(&block[*at]).count() == 1;
        let repeats = moved.len() < group.members.len() && group.members.iter().all(is_scalar);
        let Some(widest) = self.widest(group, &moved).or(repeats.then_some(1)) else { return Vec::new() };

        let last = group.members[group.members.len() - 1];
        let mut replacements: BTreeMap<_, _> = group.members.iter().map(|at| (*at, Vec::new())).collect();
        replacements.insert(last, joins);
        let (mut next, most_words) = (i64::MIN, self.most_words(group));
        for &start in moved.keys() {
            if start < next {
                continue;
            }
            let count = counts(widest).find(|count| has_word(&moved, start, *count)).unwrap_or(1);
            let starts = (start + i64::from(count)..).step_by(count as usize).take(most_words - 1);
            let is_widest = count * ty.bytes() == self.word_bytes;
            let further = starts.take_while(|start| is_widest && has_word(&moved, *start, count)).count();
            next = start + i64::from(count) * (1 + further as i64);
            let (members, values): (Vec<_>, Vec<_>) = moved.range(start..next).map(|(_, moved)| *moved).unzip();
            let first = members.iter().copied().min().unwrap_or(group.members[0]);
            let loc = block[first].access().map_or(group.access.loc, |access| access.loc);
            let access = Access { offset: start as i32, align: count * ty.bytes(), loc, ..group.access };
            let (at, word) = match group.kind {
                Kind::Load => (first, vec![Stmt::Load { results: values, access }]),
                Kind::Store => (last, vec![Stmt::Store { values, access }]),
                Kind::Update(op) => (last, updates::word(&mut self.narrowed.kernel, op, access, &values)),
            };
            replacements.entry(at).or_default().extend(word);
        }
        if group.kind == Kind::Load {
            self.renamed.extend(accessed().map(|(_, (offset, result))| (result, moved[&offset].1)));
        }
        replacements.into_iter().collect()
    }

    /// How many neighbouring words one access may have.
    fn most_words(&self, Candidates { access, kind, .. }: &Candidates) -> usize {
        match kind {
            Kind::Store if matches!(self.narrowed.kernel.buffer(access.buffer).storage, Storage::Param(_)) => {
                usize::MAX
            }
            Kind::Load if self.stretches.has(access.loc) => (LINE_BYTES / self.word_bytes) as usize,
            _ => 1,
        }
    }

    /// How many scalars the widest word has that a group fills and that is aligned.
    fn widest(&mut self, group: &Candidates, moved: &Moved) -> Option<u32> {
        let Access { buffer, index, .. } = group.access;
        let kern_ir::Buffer { scalar, storage, .. } = self.narrowed.kernel.buffer(buffer);
        if let Kind::Update(op) = group.kind
            && !(matches!(storage, Storage::Param(_)) && updates::has_words(op, *scalar))
        {
            return None;
        }
        let is_filled = |count: &u32| moved.keys().any(|start| has_word(moved, *start, *count));
        let filled: Vec<_> = counts(self.word_bytes / scalar.bytes()).filter(is_filled).collect();
        let widest =
            filled.iter().copied().find(|count| self.narrowed.aligns(buffer, index, *count, self.may_speculate));
        self.misaligned.extend((widest.is_none() && !filled.is_empty()).then_some(buffer));
        widest
    }
}

/// A member of a group and its value, by their offset.
type Moved = BTreeMap<i64, (usize, Value)>;

/// The powers of two from `most` down to 2.
fn counts(most: u32) -> impl Iterator<Item = u32> {
    (1..=most.ilog2()).rev().map(|power| 1 << power)
}

fn has_word(moved: &Moved, start: i64, count: u32) -> bool {
    start.rem_euclid(count.into()) == 0 && moved.range(start..start + i64::from(count)).count() == count as usize
}
