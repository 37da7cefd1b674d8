//! How many items of a flat kernel one GPU thread takes.

use kern_ir::{BinaryOp, Buffer, BufferId, Form, Input, Kernel, Op, Stmt, Storage, UnaryOp, Value, size, walk};
use rustc_hash::FxHashSet;

use super::agreement::Agreement;
use super::jam::from_data;
use super::updates;
use crate::writer::definitions;
use crate::{Gpu, Tier};

/// A rank divided by a multiple of this is mostly the same as its neighbour's.
const HALF_WARP: i64 = 16;
/// The same for a `tid()`, whose neighbours in a word go to one thread.
const SHORTEST_WORD: i64 = 4;
/// An access walks along an axis if each item's is at most this many scalars past its neighbour's.
const LONGEST_STEP: i64 = 8;
const MOST_ROWS: i64 = 8;
/// The most statements that a thread's items may have together.
pub const STATEMENTS: usize = 2400;
const WINDOW_STATEMENTS: usize = 8000;

/// The items of one thread: `width` neighbours along the last axis, in each of `rows` rows. With one axis, a row is
/// as long as the block's share of it.
#[derive(Clone, Copy, PartialEq)]
pub struct Tile {
    pub rows: i64,
    pub width: i64,
}

/// How much each value grows when one axis of `tid()` or `thread_idx` grows by 1, where that is mostly one constant. It
/// only guides choices, and proves nothing.
pub struct Strides(Vec<Option<i64>>);

impl Strides {
    pub fn along(kernel: &Kernel, axis: Input) -> Strides {
        let (definitions, mut strides) = (definitions(kernel), Strides(vec![Some(0); kernel.values.len()]));
        let constant = |value: Value| {
            if let Some(Op::Const(constant)) = definitions[value.index()] {
                i64::try_from(constant.as_int()).ok()
            } else {
                None
            }
        };
        walk(&kernel.body, &mut |stmt| {
            let mut is_fixed = !matches!(stmt, Stmt::Let(_, Op::Get(_) | Op::Atomic { .. }));
            stmt.operands(|operand| is_fixed &= strides.of(*operand) == Some(0));
            let stride = match stmt {
                Stmt::Let(_, Op::Input(own)) => Some(i64::from(*own == axis)),
                _ if is_fixed => Some(0),
                Stmt::Let(_, op) => strides.of_op(op, axis, constant),
                Stmt::For(counted) => strides.of(counted.start),
                _ => None,
            };
            stmt.results().iter().for_each(|result| strides.0[result.index()] = stride);
        });
        strides
    }

    /// Along the axis in which a warp's threads differ.
    pub fn between_threads(kernel: &Kernel) -> Strides {
        match &kernel.signature.form {
            Form::Flat(extents) => Strides::along(kernel, Input::Tid(extents.len() as u32 - 1)),
            Form::Blocks { .. } => Strides::along(kernel, Input::ThreadIdx(0)),
        }
    }

    pub fn of(&self, value: Value) -> Option<i64> {
        self.0[value.index()]
    }

    /// The scalars from one thread's index to the next's, if it walks along the axis.
    fn step(&self, index: Value) -> Option<i64> {
        self.of(index)?.checked_abs().filter(|scalars| (1..=LONGEST_STEP).contains(scalars))
    }

    fn of_op(&self, op: &Op, axis: Input, constant: impl Fn(Value) -> Option<i64>) -> Option<i64> {
        match *op {
            Op::Cast(a) => self.of(a),
            Op::Unary(UnaryOp::Neg | UnaryOp::Not, a) => self.of(a)?.checked_neg(),
            Op::Binary(BinaryOp::Add, a, b) => self.of(a)?.checked_add(self.of(b)?),
            Op::Binary(BinaryOp::Sub, a, b) => self.of(a)?.checked_sub(self.of(b)?),
            Op::Binary(BinaryOp::Mul, a, b) => self.of(a)?.checked_mul(constant(b)?),
            Op::Binary(op @ (BinaryOp::Div | BinaryOp::Rem), a, b) if self.of(a) == Some(1) => {
                let run = match axis {
                    Input::ThreadIdx(0) => HALF_WARP,
                    Input::Tid(_) => SHORTEST_WORD,
                    _ => return None,
                };
                (constant(b)? % run == 0).then_some(i64::from(op == BinaryOp::Rem))
            }
            Op::Binary(BinaryOp::Min | BinaryOp::Max, a, b) | Op::Select(_, a, b) => {
                Some(self.of(a)?).filter(|a| *a != 0).or(self.of(b))
            }
            _ => None,
        }
    }
}

pub fn has_loops(kernel: &Kernel) -> bool {
    kernel.body.iter().any(|stmt| stmt.any(&mut |stmt| matches!(stmt, Stmt::For(_) | Stmt::Loop { .. })))
}

/// The buffers in which neighbouring threads access nearby scalars.
pub fn walked(kernel: &Kernel) -> FxHashSet<BufferId> {
    let (along, mut buffers) = (Strides::between_threads(kernel), FxHashSet::default());
    walk(&kernel.body, &mut |stmt| {
        buffers.extend(stmt.access().filter(|access| along.step(access.index).is_some()).map(|access| access.buffer))
    });
    buffers
}

/// How a flat kernel's accesses of its parameters move from one item to the next.
#[derive(Default)]
struct Traffic {
    /// The bytes from one item to the next, for each access that walks along the last axis.
    steps: Vec<i64>,
    /// The sum of those that are loads.
    loaded: i64,
    /// Whether an access walks down the rows instead.
    is_transposed: bool,
    /// Whether a store does neither, or an atomic that walks has no wide form.
    is_scattered: bool,
    /// Whether an array is loaded in several places.
    rereads: bool,
    /// Whether each item reads a stretch of its own, far from its neighbour's.
    has_stretches: bool,
    stores: usize,
}

impl Traffic {
    fn of(kernel: &Kernel) -> Traffic {
        let rank = kernel.signature.form.extents().len();
        let [along, across] = [1, 2].map(|back| Strides::along(kernel, Input::Tid(rank.saturating_sub(back) as u32)));
        let (is_gather, loops) = (from_data(kernel), has_loops(kernel));
        let (mut traffic, mut read) = (Traffic::default(), FxHashSet::default());
        walk(&kernel.body, &mut |stmt| {
            let Some(access) = stmt.access() else { return };
            let Buffer { storage: Storage::Param(_), scalar, .. } = kernel.buffer(access.buffer) else { return };
            let step = |strides: &Strides| Some(strides.step(access.index)? * i64::from(scalar.bytes()));
            let (is_load, moves) = (matches!(stmt, Stmt::Load { .. }), along.of(access.index) != Some(0));
            if let Some(step) = step(&along) {
                traffic.steps.push(step);
                traffic.loaded += if is_load { step } else { 0 };
                traffic.is_scattered |=
                    matches!(stmt, Stmt::Let(_, Op::Atomic { op, .. }) if !updates::has_words(*op, *scalar));
            } else if moves && step(&across).is_some() {
                traffic.is_transposed = true;
            } else {
                traffic.is_scattered |= moves && matches!(stmt, Stmt::Store { .. });
            }
            let is_far = along
                .of(access.index)
                .map_or(loops && !is_gather[access.index.index()], |it| it.saturating_abs() > LONGEST_STEP);
            traffic.has_stretches |= is_load && is_far;
            traffic.stores += usize::from(!is_load);
            traffic.rereads |= is_load && !read.insert(access.buffer);
        });
        traffic
    }

    /// The fewest neighbours with which some access fills whole words.
    fn width(&self, word: i64) -> i64 {
        let fills_word = |step: &i64| word / (1 << step.trailing_zeros()).min(word);
        if self.is_scattered { 1 } else { self.steps.iter().map(fills_word).min().unwrap_or(1) }
    }

    /// How many rows of this width put a word of each array in flight, but no more than two words of loads.
    fn rows(&self, word: i64, width: i64) -> i64 {
        let narrowest = self.steps.iter().copied().min().unwrap_or(4) * width;
        let enough = (2 * word).checked_div(self.loaded * width).unwrap_or(word);
        (word / narrowest.min(word)).min(enough).min(MOST_ROWS)
    }
}

/// Whether a kernel is flat with one axis, and each item reads a stretch of its own.
pub fn reads_stretches(kernel: &Kernel) -> bool {
    matches!(&kernel.signature.form, Form::Flat(extents) if extents.len() == 1) && Traffic::of(kernel).has_stretches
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
        // More stretches at once would only push each other out of the cache.
        if reads_stretches(kernel) {
            return Tile::ONE;
        }
        let (traffic, word) = (Traffic::of(kernel), i64::from(gpu.word_bytes));
        let width = if tier.is_aligned() { traffic.width(word) } else { 1 };
        // Rows that read each other's elements, or are written as a column, gain from being taken together.
        let fewest_rows = match kernel.signature.form.extents().len() {
            1 => 1,
            _ if !(traffic.is_transposed || traffic.rereads || has_loops(kernel)) => 2,
            _ if traffic.is_transposed || tier == Tier::Unaligned => MOST_ROWS,
            _ => MOST_ROWS / 2,
        };
        let rows = traffic.rows(word, width).max(fewest_rows);
        let mut tile = Tile { rows: if is_even { 1 << rows.ilog2() } else { 1 }, width };
        // A window's loads are mostly those of its neighbours too, and it needs few registers.
        let statements = if traffic.rereads && traffic.stores == 1 { WINDOW_STATEMENTS } else { STATEMENTS };
        while tile != Tile::ONE && (tile.rows * tile.width) as usize * size(&kernel.body) > statements {
            *(if tile.rows > 1 { &mut tile.rows } else { &mut tile.width }) /= 2;
        }
        tile
    }
}
