//! Named operations: statements that a back end may replace with something better, since it knows what they do.
//!
//! ```text
//! begin warp_sum(v1) in Warp(32)
//!   ...                              five shuffles and five additions: the expansion
//! end(v11)                           CUDA may write `v11 = __reduce_add_sync(~0u, v1)`
//! ```
//!
//! The expansion is the meaning. It stands in the tree between two markers, which are [`Stmt::RequireUniform`] of one
//! thread and so do nothing. Whoever knows no names just runs it, and dropping both markers is always sound.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Block, BufferId, Builder, Group, Kernel, Loc, Stmt, Value};

/// What an expansion does, apart from the values that it takes and gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operation {
    /// A word. It decides what the other fields, the operands and the results stand for.
    pub name: String,
    /// Sizes and modes.
    pub constants: Vec<i64>,
    /// The memory that it reads or writes: arrays, and tiles as [`Storage::Local`](crate::Storage::Local).
    pub buffers: Vec<BufferId>,
    /// The threads that do it together.
    pub group: Group,
}

impl Operation {
    /// An operation of one thread on values alone.
    pub fn new(name: &str) -> Operation {
        Operation { name: name.to_owned(), constants: Vec::new(), buffers: Vec::new(), group: Group::Warp(1) }
    }
}

/// One use of an operation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Named<'k> {
    pub operation: &'k Operation,
    pub operands: &'k [Value],
    /// The values that whoever takes the name must define. `None` stands for a result that is known without it, such as
    /// one that the optimiser found to equal an operand.
    pub results: Vec<Option<Value>>,
    /// No exit leaves it, and of its values and variables only the results are seen after it.
    pub expansion: &'k [Stmt],
}

/// A piece of a block, to whoever takes names.
#[derive(Clone, Debug)]
pub enum Part<'k> {
    Stmt(&'k Stmt),
    Named(Named<'k>),
}

#[derive(Clone, Debug)]
pub(crate) enum Marker {
    /// Its statement lists the operands.
    Begin(Operation),
    /// Its statement lists the results.
    End,
}

/// The markers by their statements' places, which every pass keeps when it copies a statement.
pub(crate) type Markers = Arc<FxHashMap<Loc, Marker>>;

impl Kernel {
    pub(crate) fn marker<'k>(&'k self, stmt: &'k Stmt) -> Option<(&'k Marker, &'k [Value])> {
        let Stmt::RequireUniform { values, loc, .. } = stmt else { return None };
        Some((self.signature.formulas.markers.get(loc)?, values))
    }

    pub(crate) fn new_marker(&mut self, marker: Marker, values: Vec<Value>, loc: Loc) -> Stmt {
        Arc::make_mut(&mut self.signature.formulas.markers).insert(loc, marker);
        Stmt::RequireUniform { group: Group::Warp(1), values, loc }
    }

    /// Whether a statement begins or ends a named operation.
    pub fn is_marker(&self, stmt: &Stmt) -> bool {
        self.marker(stmt).is_some()
    }

    /// The operation that a statement begins.
    pub fn operation<'k>(&'k self, stmt: &'k Stmt) -> Option<&'k Operation> {
        match self.marker(stmt)? {
            (Marker::Begin(operation), _) => Some(operation),
            (Marker::End, _) => None,
        }
    }

    /// The named operation that the first of these statements begins.
    pub fn named<'k>(&'k self, statements: &'k [Stmt]) -> Option<Named<'k>> {
        let (first, after) = statements.split_first()?;
        let (Marker::Begin(operation), operands) = self.marker(first)? else { return None };
        let mut depth = 0usize;
        let (len, results) = after.iter().enumerate().find_map(|(at, stmt)| {
            match self.marker(stmt)? {
                (Marker::Begin(_), _) => depth += 1,
                (Marker::End, results) if depth == 0 => return Some((at, results)),
                (Marker::End, _) => depth -= 1,
            }
            None
        })?;
        let expansion = &after[..len];
        let mut defined: FxHashSet<_> = expansion.iter().flat_map(Stmt::results).collect();
        let results = results.iter().map(|result| defined.take(result).copied()).collect();
        Some(Named { operation, operands, results, expansion })
    }

    /// A block's statements, with each named operation as one part.
    pub fn parts<'k>(&'k self, mut block: &'k [Stmt]) -> impl Iterator<Item = Part<'k>> {
        std::iter::from_fn(move || {
            let (len, part) = match self.named(block) {
                Some(named) => (named.expansion.len() + 2, Part::Named(named)),
                None => (1, Part::Stmt(block.first()?)),
            };
            block = &block[len..];
            Some(part)
        })
    }

    /// Gives each buffer that the body uses another number. Its place in the table is the caller's to change.
    pub fn renumber_buffers(&mut self, new: impl Fn(BufferId) -> BufferId) {
        let (old, mut markers) = (&self.signature.formulas.markers, FxHashMap::default());
        crate::walk_mut(&mut self.body, &mut |stmt| {
            stmt.access_mut().into_iter().for_each(|access| access.buffer = new(access.buffer));
            if let Stmt::RequireUniform { loc, .. } = stmt
                && let Some(mut marker) = old.get(loc).cloned()
            {
                if let Marker::Begin(operation) = &mut marker {
                    operation.buffers.iter_mut().for_each(|buffer| *buffer = new(*buffer));
                }
                markers.insert(*loc, marker);
            }
        });
        self.signature.formulas.markers = Arc::new(markers);
    }

    /// Drops each name that `keeps` refuses, and leaves its expansion. It says whether any was dropped.
    pub fn retain_names(&mut self, mut keeps: impl FnMut(&Kernel, &Named) -> bool) -> bool {
        let mut body = std::mem::take(&mut self.body);
        let dropped = !self.signature.formulas.markers.is_empty() && self.retain_names_in(&mut body, &mut keeps);
        self.body = body;
        dropped
    }

    fn retain_names_in(&self, block: &mut Block, keeps: &mut impl FnMut(&Kernel, &Named) -> bool) -> bool {
        let mut stays = vec![true; block.len()];
        for at in 0..block.len() {
            if let Some(named) = self.named(&block[at..]).filter(|named| !keeps(self, named)) {
                (stays[at], stays[at + 1 + named.expansion.len()]) = (false, false);
            }
        }
        let mut dropped = stays.contains(&false);
        let mut stays = stays.into_iter();
        block.retain(|_| stays.next() == Some(true));
        for nested in block.iter_mut().flat_map(Stmt::blocks_mut) {
            dropped |= self.retain_names_in(nested, keeps);
        }
        dropped
    }
}

impl Builder {
    /// Appends a closed block as the expansion of a named operation. No other statement may have either of the `locs`.
    pub fn named(
        &mut self,
        operation: Operation,
        operands: &[Value],
        expansion: Block,
        results: &[Value],
        locs: [Loc; 2],
    ) {
        let begin = self.kernel.new_marker(Marker::Begin(operation), operands.to_vec(), locs[0]);
        let end = self.kernel.new_marker(Marker::End, results.to_vec(), locs[1]);
        self.extend([begin].into_iter().chain(expansion).chain([end]).collect());
    }
}
