//! How many items of a flat kernel one GPU thread takes.

use kern_ir::{BinaryOp, Input, Kernel, Op, Stmt, Storage, UnaryOp, Value, walk};

use super::agreement::Agreement;
use crate::Tier;
use crate::writer::{definitions, size};

/// The bytes of the widest load or store, which is also what a thread should have in flight for each array.
pub const WORD: i64 = 16;
/// The most statements that a thread's items may have together.
pub const STATEMENTS: usize = 2400;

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

    pub fn of(&self, value: Value) -> Option<i64> {
        self.0[value.index()]
    }

    fn of_op(&self, op: &Op, axis: Input, constant: impl Fn(Value) -> Option<i64>) -> Option<i64> {
        match *op {
            Op::Cast(a) => self.of(a),
            Op::Unary(UnaryOp::Neg | UnaryOp::Not, a) => self.of(a)?.checked_neg(),
            Op::Binary(BinaryOp::Add, a, b) => self.of(a)?.checked_add(self.of(b)?),
            Op::Binary(BinaryOp::Sub, a, b) => self.of(a)?.checked_sub(self.of(b)?),
            Op::Binary(BinaryOp::Mul, a, b) => self.of(a)?.checked_mul(constant(b)?),
            // Neighbouring threads are mostly in one warp.
            Op::Binary(op @ (BinaryOp::Div | BinaryOp::Rem), a, b)
                if axis == Input::ThreadIdx(0) && self.of(a) == Some(1) && constant(b)? % WORD == 0 =>
            {
                Some(i64::from(op == BinaryOp::Rem))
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

impl Tile {
    pub const ONE: Tile = Tile { rows: 1, width: 1 };

    pub fn choose(kernel: &Kernel, tier: Tier) -> Tile {
        let rank = kernel.signature.form.extents().len();
        // Items that take their own number of turns cannot share a loop, and would only make fewer threads.
        let agreement = Agreement::of(kernel, 1);
        let is_even = agreement.on_every_loop(kernel);
        let has_even_rows = is_even || agreement.within_a_row(kernel).on_every_loop(kernel);
        if tier == Tier::General || !has_even_rows || tier == Tier::Unaligned && has_loops(kernel) {
            return Tile::ONE;
        }
        let [along, across] = [1, 2].map(|back| Strides::along(kernel, Input::Tid(rank.saturating_sub(back) as u32)));
        // The bytes from one item to the next, in each access that walks along the last axis or down the rows.
        let (mut steps, mut transposed, mut loads, mut scattered) = (Vec::new(), Vec::new(), Vec::new(), false);
        let mut loaded = 0;
        walk(&kernel.body, &mut |stmt| {
            let Some(access) =
                stmt.access().filter(|access| matches!(kernel.buffer(access.buffer).storage, Storage::Param(_)))
            else {
                return;
            };
            let bytes = |strides: &Strides| {
                Some(strides.of(access.index)?.abs())
                    .filter(|stride| (1..=8).contains(stride))
                    .map(|stride| stride * i64::from(kernel.buffer(access.buffer).scalar.bytes()))
            };
            loaded += bytes(&along).filter(|_| matches!(stmt, Stmt::Load { .. })).unwrap_or(0);
            match (bytes(&along), bytes(&across)) {
                (Some(step), _) => steps.push(step),
                (None, Some(step)) if along.of(access.index) != Some(0) => transposed.push(step),
                _ => scattered |= along.of(access.index) != Some(0) && matches!(stmt, Stmt::Store { .. }),
            }
            loads.extend(matches!(stmt, Stmt::Load { .. }).then_some(access.buffer));
        });
        let fills_word = |step: &i64| WORD / (1 << step.trailing_zeros()).min(WORD);
        let width = if tier == Tier::Fast && !scattered { steps.iter().map(fills_word).min().unwrap_or(1) } else { 1 };
        let least = steps.iter().copied().min().unwrap_or(4) * width;
        // Rows that read each other's elements, or are written as a column, gain from being taken together.
        let shares_rows = rank > 1
            && (!transposed.is_empty()
                || loads.iter().enumerate().any(|(at, buffer)| loads[..at].contains(buffer))
                || has_loops(kernel));
        let fewest = match shares_rows {
            true if !transposed.is_empty() || tier == Tier::Unaligned => 8,
            true => 4,
            false => rank.min(2) as i64,
        };
        let enough = (2 * WORD).checked_div(loaded * width).unwrap_or(WORD);
        let rows = (WORD / least.min(WORD)).min(enough).min(8).max(fewest);
        let mut tile = Tile { rows: if is_even { 1 << rows.ilog2() } else { 1 }, width };
        while tile != Tile::ONE && (tile.rows * tile.width) as usize * size(&kernel.body) > STATEMENTS {
            *(if tile.rows > 1 { &mut tile.rows } else { &mut tile.width }) /= 2;
        }
        tile
    }
}
