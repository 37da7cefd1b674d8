//! One access by a warp, and what it asks of the memory.

use std::collections::{BTreeMap, BTreeSet};

use kern_ir::{Access, Stmt};

use crate::{Gpu, WARP};

/// The cache serves one line at a time, and shared memory one word from each of as many banks as a warp has lanes.
pub const LINE_BYTES: u32 = WARP * BANK_BYTES;
pub const BANK_BYTES: u32 = 4;
/// The least that moves between the caches.
pub const SECTOR_BYTES: u32 = 32;

pub struct Request<'k> {
    pub stmt: &'k Stmt,
    pub access: &'k Access,
    /// The bytes of a scalar.
    pub size: u32,
    /// Each active lane, and the address of its first byte.
    pub addresses: Vec<(u32, i128)>,
    /// Whether the index comes from memory.
    pub is_guess: bool,
    /// How many like it the warp makes, with the iterations that were not followed.
    pub weight: f64,
}

/// How many scalars an access moves.
pub fn scalars(stmt: &Stmt) -> u32 {
    match stmt {
        Stmt::Load { results: values, .. } | Stmt::Store { values, .. } => values.len() as u32,
        _ => 1,
    }
}

impl Request<'_> {
    /// What each thread moves. The first atomic of a word stands for all of it.
    pub fn bytes(&self) -> u32 {
        if matches!(self.stmt, Stmt::Let(..)) { self.access.align } else { scalars(self.stmt) * self.size }
    }

    /// How much of that one instruction moves. A run of unknown alignment moves in words where its address allows.
    pub fn width(&self) -> u32 {
        let bytes = self.bytes();
        let width =
            if bytes.is_multiple_of(8) { 1 << bytes.trailing_zeros().min(4) } else { self.access.align.min(bytes) };
        width.clamp(self.size, Gpu::CUDA.word_bytes)
    }

    /// The most lanes that meet at one address.
    pub fn crowd(&self) -> usize {
        most_alike(self.addresses.iter().map(|(_, address)| *address))
    }

    /// How many aligned units of this many bytes an instruction touches, and how few could hold what it moves.
    pub fn spanned(&self, unit: u32) -> [usize; 2] {
        let [units, bytes] = [unit, 1].map(|unit| self.units(&self.addresses, unit).len());
        [units, bytes.div_ceil(unit as usize)]
    }

    /// The same of the rounds of shared memory, which serves wide words to a part of the warp at a time.
    pub fn rounds(&self) -> [usize; 2] {
        let together = WARP / self.width().div_ceil(BANK_BYTES);
        let parts = self.addresses.chunk_by(|a, b| a.0 / together == b.0 / together);
        let ways = |part| most_alike(self.units(part, BANK_BYTES).into_iter().map(|word| word.rem_euclid(WARP.into())));
        [parts.clone().map(ways).sum(), parts.count()]
    }

    fn units(&self, addresses: &[(u32, i128)], unit: u32) -> BTreeSet<i128> {
        let (unit, last) = (i128::from(unit), i128::from(self.width()) - 1);
        addresses.iter().flat_map(|(_, address)| address.div_euclid(unit)..=(address + last).div_euclid(unit)).collect()
    }
}

fn most_alike(items: impl Iterator<Item = i128>) -> usize {
    let mut counts = BTreeMap::<_, usize>::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts.into_values().max().unwrap_or(0)
}
