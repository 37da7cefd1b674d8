//! How many items of a flat kernel one GPU thread takes.

use kern_ir::{Kernel, Op, Stmt, Storage, size, walk};
use rustc_hash::FxHashSet;

use super::agreement::Agreement;
use super::jam::from_data;
use super::traffic::{Traffic, masked_width};
use crate::simplify::math_weight;
use crate::writer::has_loops;
use crate::{Gpu, Tier};

const MOST_ROWS: i64 = 8;
/// With so many for each addition, a counter keeps up with the memory.
const RESERVING_ITEMS: i64 = 16;
/// The most statements that a thread's items may have together.
pub const STATEMENTS: usize = 2400;
const WINDOW_STATEMENTS: usize = 8000;
/// The most values that they may hold at once.
const LIVE_VALUES: usize = 128;

/// The items of one thread: `width` neighbours along the last axis, in each of `rows` rows. With one axis, a row is
/// as long as the block's share of it.
#[derive(Clone, Copy, PartialEq)]
pub struct Tile {
    pub rows: i64,
    pub width: i64,
}

impl Tile {
    pub const ONE: Tile = Tile { rows: 1, width: 1 };

    pub fn choose(kernel: &Kernel, gpu: &Gpu, tier: Tier) -> Tile {
        // Items that take their own number of iterations cannot share a loop, and would only make fewer threads.
        let agreement = Agreement::of(kernel, 1);
        let [has_even_rows, is_even] =
            [1, 2].map(|axes| agreement.clone().apart_in(kernel, axes).on_every_loop(kernel));
        if tier == Tier::General || !has_even_rows || tier == Tier::Unaligned && has_loops(kernel) {
            return Tile::ONE;
        }
        let (traffic, word) = (Traffic::of(kernel), i64::from(gpu.word_bytes));
        // More stretches or value arrays at once would only push each other out of the cache.
        if traffic.has_stretches || has_value_arrays(kernel) {
            return Tile::ONE;
        }
        let masked = masked_width(kernel);
        let width = if tier.is_aligned() { traffic.width(word).min(masked.map_or(word, i64::from)) } else { 1 };
        // Rows that read each other's elements, or are written as a column, gain from being taken together.
        let fewest_rows = match kernel.signature.form.extents().len() {
            _ if traffic.reserves && !has_loops(kernel) => RESERVING_ITEMS / width,
            _ if masked.is_some() => MOST_ROWS / 2,
            1 => 1,
            _ if !(traffic.is_transposed || traffic.rereads || has_loops(kernel)) => 2,
            _ if traffic.is_transposed || tier == Tier::Unaligned => MOST_ROWS,
            _ => MOST_ROWS / 2,
        };
        let rows = rows_in_flight(&traffic, word, width).max(fewest_rows);
        let mut tile = Tile { rows: if is_even { 1 << rows.ilog2() } else { 1 }, width };
        // A window's loads are mostly those of its neighbours too, and it needs few registers.
        let is_window = traffic.rereads && traffic.stores == 1;
        let (size, statements) = (size(&kernel.body), if is_window { WINDOW_STATEMENTS } else { STATEMENTS });
        let most = (statements / size.max(1)).min(if is_window { usize::MAX } else { LIVE_VALUES / most_live(kernel) });
        // Costly functions hide the wait for the memory without further rows.
        let most_in_rows = most.min(statements / (size + math_size(kernel)).max(1));
        while tile != Tile::ONE && (tile.rows * tile.width) as usize > if tile.rows > 1 { most_in_rows } else { most } {
            *(if tile.rows > 1 { &mut tile.rows } else { &mut tile.width }) /= 2;
        }
        tile
    }
}

/// How many rows of this width put a word of each array in flight, but no more than two words of loads. Where
/// only loads walk, as in a reduction, they are all that keeps the memory busy, and get four.
fn rows_in_flight(traffic: &Traffic, word: i64, width: i64) -> i64 {
    if traffic.has_total && traffic.loaded > 0 && traffic.loaded == traffic.steps.iter().sum() {
        return (4 * word / (traffic.loaded * width)).min(MOST_ROWS / 2);
    }
    let narrowest = traffic.steps.iter().copied().min().unwrap_or(4) * width;
    let enough = (2 * word).checked_div(traffic.loaded * width).unwrap_or(word);
    (word / narrowest.min(word)).min(enough).min(MOST_ROWS)
}

/// Whether any is left in memory.
fn has_value_arrays(kernel: &Kernel) -> bool {
    let mut is_local =
        |stmt: &Stmt| stmt.access().is_some_and(|it| matches!(kernel.buffer(it.buffer).storage, Storage::Local { .. }));
    kernel.body.iter().any(|stmt| stmt.any(&mut is_local))
}

/// About how many statements the library's functions add.
fn math_size(kernel: &Kernel) -> usize {
    let mut total = 0;
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Let(_, Op::Math(function, _)) = stmt {
            total += math_weight(*function) as usize;
        }
    });
    total
}

/// About how many values from memory an item holds at once, and at least 1.
fn most_live(kernel: &Kernel) -> usize {
    let (is_from_data, mut statements) = (from_data(kernel), Vec::new());
    walk(&kernel.body, &mut |stmt| statements.push(stmt));
    let (mut live, mut most) = (FxHashSet::default(), 1);
    for stmt in statements.into_iter().rev() {
        stmt.results().iter().for_each(|result| _ = live.remove(result));
        stmt.operands(|operand| live.extend(is_from_data[operand.index()].then_some(*operand)));
        most = most.max(live.len());
    }
    most
}
