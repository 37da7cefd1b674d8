//! Which thread holds which item of a tile.
//!
//! A position along an axis is a number of mixed radix. Each of its digits is either a part of the thread's rank, or
//! counts that thread's registers. A row of 1024 in words of 4, over 128 threads, is
//!
//! ```text
//! column = register % 4  +  4 * rank  +  512 * (register / 4)
//! ```
//!
//! Threads that differ only in a part of their rank that no digit uses hold copies of the same items.

pub use crate::WARP;

/// The threads that one instruction of the tensor cores spans, and the rows that it gives.
pub const WARPGROUP: u32 = 128;
pub const WARPGROUP_ROWS: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Digit {
    Registers(u32),
    /// `rank / stride % size`. It lies either within a warp or across whole ones.
    Threads {
        stride: u32,
        size: u32,
    },
}

/// A digit of the rank, and what it counts for in a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub weight: u32,
    pub stride: u32,
    pub size: u32,
}

/// The digits of the row and of the column, least significant first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout([Vec<Digit>; 2]);

pub fn power_of_two_below(number: u32) -> u32 {
    1 << number.max(1).ilog2()
}

/// The greatest power of two that divides all of these.
pub fn common_power_of_two(numbers: impl IntoIterator<Item = u32>) -> u32 {
    1 << numbers.into_iter().fold(0, |bits, number| bits | number).trailing_zeros()
}

impl Digit {
    fn size(self) -> u32 {
        let (Digit::Registers(size) | Digit::Threads { size, .. }) = self;
        size
    }
}

impl Layout {
    fn registers(mut self, axis: usize, size: u32) -> Layout {
        self.0[axis].extend((size > 1).then_some(Digit::Registers(size)));
        self
    }

    fn threads(mut self, axis: usize, stride: u32, size: u32) -> Layout {
        let lanes = size.min(WARP / stride).max(1);
        let digits =
            [Digit::Threads { stride, size: lanes }, Digit::Threads { stride: stride * lanes, size: size / lanes }];
        self.0[axis].extend(digits.into_iter().filter(|digit| digit.size() > 1));
        self
    }

    /// Repeats the whole in further registers, until it has `len` positions.
    fn covering(self, axis: usize, len: u32) -> Layout {
        let repeats = len.div_ceil(self.span(axis));
        self.registers(axis, repeats)
    }

    /// Words of `word` items in row order, with at most `across` threads side by side.
    pub fn rows([rows, columns]: [u32; 2], threads: u32, word: u32, across: u32) -> Layout {
        let (threads, word) = (power_of_two_below(threads), word.min(columns.next_power_of_two()));
        let words = columns.div_ceil(word);
        let mut across = across.min(threads).min(words.next_power_of_two());
        // Fewer that divide the row leave none idle, if the others find rows of their own.
        let dividing = common_power_of_two([words]);
        if dividing >= 8 && dividing < across && rows * dividing >= threads {
            across = dividing;
        }
        let down = (threads / across).min(rows.next_power_of_two());
        let row = Layout::default().registers(1, word).threads(1, 1, across).covering(1, columns);
        row.threads(0, across, down).covering(0, rows)
    }

    /// What the tensor cores give: each warp has 16 rows, and four lanes have two neighbours each of 8 columns.
    pub fn accumulator(shape: [u32; 2], threads: u32) -> Layout {
        let ([down, across], width) = warpgroups(shape, threads);
        let rows = Layout::default().threads(0, 4, 8).registers(0, 2).threads(0, WARP, 4 * down).covering(0, shape[0]);
        rows.registers(1, 2).threads(1, 1, 4).covering(1, width).threads(1, WARPGROUP * down, across)
    }

    pub fn transposed(&self) -> Layout {
        Layout([self.0[1].clone(), self.0[0].clone()])
    }

    /// For a tile whose axes of 1 are repeated against one with this layout.
    pub fn sliced(&self, shape: [u32; 2]) -> Layout {
        Layout([0, 1].map(|axis| if shape[axis] == 1 { Vec::new() } else { self.0[axis].clone() }))
    }

    /// How many positions it has along an axis. Those past the tile's end hold nothing of use.
    pub fn span(&self, axis: usize) -> u32 {
        self.0[axis].iter().map(|digit| digit.size()).product()
    }

    fn weighted(&self, axis: usize) -> impl Iterator<Item = (u32, Digit)> {
        self.0[axis].iter().scan(1, |weight, digit| Some((std::mem::replace(weight, *weight * digit.size()), *digit)))
    }

    /// What the registers add to a thread's first position, in rising order, as far as any thread has an item there.
    pub fn offsets(&self, axis: usize, len: u32) -> Vec<u32> {
        let mut offsets = vec![0];
        for (weight, digit) in self.weighted(axis) {
            if let Digit::Registers(size) = digit {
                offsets = (0..size).flat_map(|at| offsets.iter().map(move |lower| at * weight + lower)).collect();
            }
        }
        offsets.retain(|offset| *offset < len);
        offsets
    }

    pub fn shares(&self, axis: usize) -> Vec<Share> {
        let share = |(weight, digit)| match digit {
            Digit::Threads { stride, size } => Some(Share { weight, stride, size }),
            Digit::Registers(_) => None,
        };
        self.weighted(axis).filter_map(share).collect()
    }

    /// The greatest first position that a thread has.
    pub fn reach(&self, axis: usize) -> u32 {
        self.shares(axis).iter().map(|share| share.weight * (share.size - 1)).sum()
    }

    /// How many neighbours along an axis one thread holds.
    pub fn run(&self, axis: usize) -> u32 {
        if let Some(Digit::Registers(size)) = self.0[axis].first() { *size } else { 1 }
    }

    /// How many neighbours in a row neighbouring lanes hold together.
    pub fn coalesced(&self) -> u32 {
        self.shares(1).first().filter(|share| share.stride == 1).map_or(self.run(1), |share| share.weight * share.size)
    }

    /// Whether each bit of a position belongs to one digit.
    pub fn is_binary(&self, axis: usize) -> bool {
        self.weighted(axis).all(|(weight, _)| weight.is_power_of_two())
    }
}

/// How many warpgroups stand down and across a product, and the columns that each takes.
pub fn warpgroups([rows, columns]: [u32; 2], threads: u32) -> ([u32; 2], u32) {
    // A warpgroup's columns start at a panel of its operand.
    const PANEL: u32 = 64;
    let groups = threads / WARPGROUP;
    let most = |wanted: u32, of: u32| (1..=of.min(wanted)).rfind(|count| of.is_multiple_of(*count)).unwrap_or(1);
    let down = most(rows.div_ceil(WARPGROUP_ROWS), groups);
    let across = most(columns.div_ceil(PANEL), groups / down);
    ([down, across], columns.div_ceil(across).next_multiple_of(if across > 1 { PANEL } else { 16 }))
}
