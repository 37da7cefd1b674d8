//! Predicting results that stay scalar unless an edge falls inside the gang.
//!
//! `max(j - 1, 0)` is `j - 1` in all but the first gang of a row, and `i < n` is the same for all lanes of all but
//! one gang. Loads, stores and branches test the prediction, and leave the vectors to their cold paths.

use kern_ir::{BinaryOp, Scalar};

use super::apply::{Calc, Operation, Task, tasks};
use super::lanes::{Likely, has_items, intern, is_affine, scalar_limit};
use super::{Code, Lane, Lanes};

/// The lanes that differ only in one operand's offset: from `low` to `high`, while the other is `fixed`.
#[derive(Clone, Copy)]
struct Run {
    low: Lane,
    high: Lane,
    span: i64,
    fixed: Lane,
    /// Which operand moves.
    side: usize,
}

/// The result in a run's lowest lane, whether the others count up from it, and the condition for both.
struct Guess {
    first: Lane,
    counts: bool,
    when: Lane,
}

impl Code {
    pub(super) fn predict(&mut self, operation: Operation, operands: &[&Lanes]) -> Option<Likely> {
        let forms: Vec<_> = operands.iter().map(|operand| operand.scalars()).collect::<Option<_>>()?;
        let tasks = tasks(&forms.iter().map(|(_, lanes)| lanes).collect::<Vec<_>>());
        let Likely { when, each } = match self.in_scalars(operation, &tasks) {
            Some(each) => Likely { when: Lane::TRUE, each },
            None => self.predict_halving(operation, &forms).or_else(|| self.predict_runs(operation, &tasks))?,
        };
        let when = forms.iter().fold(when, |when, &(more, _)| self.both(when, more));
        (when != Lane::FALSE && !has_items(&each)).then_some(Likely { when, each })
    }

    /// A signed division by a power of two is a shift unless the number is negative.
    fn predict_halving(&mut self, operation: Operation, forms: &[(Lane, Lanes)]) -> Option<Likely> {
        let (Calc::Binary(op @ (BinaryOp::Div | BinaryOp::Rem)), [(_, a), (_, b)]) = (operation.calc, forms) else {
            return None;
        };
        let power = b.constant().filter(|b| is_affine(b.ty) && b.as_int() > 0 && b.bits.is_power_of_two())?;
        let is_non_negative = self.binary(BinaryOp::Le, &Lanes::repeat(a.ty, Lane::Const(0), a.width()), a);
        let result = match op {
            BinaryOp::Div => self.binary_with(BinaryOp::Shr, a, power.bits.ilog2().into()),
            _ => self.binary_with(BinaryOp::And, a, power.as_int() - 1),
        };
        (!has_items(&result.each)).then(|| Likely { when: self.surely_all(&is_non_negative), each: result.each })
    }

    fn predict_runs(&mut self, operation: Operation, tasks: &[Task]) -> Option<Likely> {
        let ty = operation.from;
        if !is_affine(ty) || !matches!(operation.calc, Calc::Binary(_) | Calc::Cast) {
            return None;
        }
        let (side, keys, places) = [0, 1].into_iter().take(operation.arity()).find_map(|side| {
            let mut keys = Vec::new();
            let is_live = |task: &Task| !task[..operation.arity()].contains(&Lane::Dead);
            let place =
                |task: &Task| is_live(task).then(|| intern(&mut keys, (task[side].split(ty).0, task[1 - side])));
            let places: Vec<_> = tasks.iter().map(place).collect();
            (keys.len() <= scalar_limit(ty, tasks.len())).then_some((side, keys, places))
        })?;
        let offset = |i: usize| tasks[i][side].split(ty).1;
        let (mut when, mut each) = (Lane::TRUE, vec![Lane::Dead; tasks.len()]);
        for (key, &(base, fixed)) in keys.iter().enumerate() {
            let members = (0..tasks.len()).filter(|&i| places[i] == Some(key));
            let (least, greatest) = (members.clone().map(offset).min()?, members.clone().map(offset).max()?);
            let span = greatest.checked_sub(least).filter(|&span| span < 1 << 30)?;
            let run = Run { low: base.plus(ty, least), high: base.plus(ty, greatest), span, fixed, side };
            let guess = self.guess(operation, run)?;
            when = self.both(when, guess.when);
            members.for_each(|i| {
                each[i] = guess.first.plus(operation.to, if guess.counts { offset(i) - least } else { 0 })
            });
        }
        Some(Likely { when, each: each.into() })
    }

    fn guess(&mut self, operation: Operation, run: Run) -> Option<Guess> {
        use BinaryOp::*;
        let (ty, Run { low, high, span, fixed, side }) = (operation.from, run);
        let at = |code: &mut Code, op, lane| match side {
            0 => code.binary_lane(op, ty, lane, fixed),
            _ => code.binary_lane(op, ty, fixed, lane),
        };
        let (first, counts, when) = match operation.calc {
            Calc::Cast if is_affine(operation.to) => {
                (self.cast(&Lanes::one(ty, low), operation.to).each[0], true, Lane::TRUE)
            }
            Calc::Binary(op @ (Eq | Ne)) => {
                let distance = self.binary_lane(Sub, ty, fixed, low);
                let when = self.binary_lane(Below, ty, Lane::int(ty, span.into()), distance);
                return Some(Guess { first: Lane::Const((op == Ne).into()), counts: false, when });
            }
            Calc::Binary(Below) if side == 0 => {
                let (ends, starts) = (at(self, Below, high), self.binary_lane(Below, ty, low, high.plus(ty, 1)));
                return Some(Guess { first: Lane::TRUE, counts: false, when: self.both(starts, ends) });
            }
            Calc::Binary(op @ (Lt | Le)) => {
                let (first, last) = (at(self, op, low), at(self, op, high));
                (first, false, self.binary_lane(Eq, Scalar::Bool, first, last))
            }
            Calc::Binary(Min) => (low, true, self.binary_lane(Le, ty, high, fixed)),
            Calc::Binary(Max) => (low, true, self.binary_lane(Le, ty, fixed, low)),
            Calc::Binary(op @ (Div | Rem)) if side == 0 && self.range(ty, fixed).greatest > 2 * i128::from(span) => {
                let rest = at(self, Rem, low);
                let (is_non_negative, stays) =
                    (self.binary_lane(Le, ty, Lane::Const(0), low), at(self, Lt, rest.plus(ty, span)));
                (if op == Div { at(self, Div, low) } else { rest }, op == Rem, self.both(is_non_negative, stays))
            }
            _ => return None,
        };
        let is_in_order = self.binary_lane(Le, ty, low, high);
        Some(Guess { first, counts, when: self.both(is_in_order, when) })
    }
}
