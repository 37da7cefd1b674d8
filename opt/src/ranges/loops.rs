//! Counted loops: the range of the counter, and the unrolling that only ranges make possible.

use kern_ir::{For, Scalar, Stmt, Storage, Unroll};

use super::linear::Linear;
use super::probes::Trust;
use super::prover::Kind;
use super::{NARROW, Ranges};
use crate::Target;
use crate::writer::size;

/// A loop whose every thread takes the same few turns unrolls, if it then has at most this many statements.
const UNROLLED: usize = 600;
/// A loop that reads global memory takes several turns at once, so that their loads overlap: as many as bring this
/// many bytes, if it then has at most `UNROLLED` statements.
const BYTES_IN_FLIGHT: usize = 32;
const MOST_AT_ONCE: usize = 8;

/// A loop's counter runs from `start`, in steps of `step`, while it is below `end`.
#[derive(Clone)]
struct Turns {
    start: Linear,
    end: Linear,
    step: Linear,
}

impl Ranges<'_> {
    pub(super) fn counted(&mut self, old: &For) {
        let [start, end, step] = [old.start, old.end, old.step].map(|value| self.exact(value));
        let turns = Turns { start, end: end + i128::from(old.inclusive), step };
        let past = turns.end.clone() + &turns.step;
        let fits = |(least, greatest): (i128, i128)| {
            let above = [&turns.start, &turns.end].map(|form| form.clone() + -least);
            let below = [&turns.start, &turns.step, &past].map(|form| -form.clone() + greatest);
            [&below[..], &above[..], &[turns.step.clone() + -1]].concat()
        };
        if !self.prover.proves(&fits(NARROW), Trust::Large) {
            let is_plain = self.prover.proves(&fits(Scalar::I64.range()), Trust::Nothing);
            return self.write_loop(old, &turns, is_plain.then_some(Scalar::I64), 1, old.unroll);
        }
        let step = turns.step.as_constant().filter(|_| {
            !old.body.iter().any(|stmt| stmt.any(&mut |stmt| matches!(stmt, Stmt::For(_) | Stmt::Loop { .. })))
        });
        let Some(step) = step else { return self.write_loop(old, &turns, Some(Scalar::I32), 1, old.unroll) };
        let distance = turns.end.clone() - &turns.start + (step - 1);
        let (least, greatest) = self.prover.range(&distance);
        let count = Some(least / step).filter(|count| {
            least >= 0 && *count == greatest / step && *count as usize <= UNROLLED / size(&old.body).max(1)
        });
        if let Some(count) = count.filter(|count| old.unroll != Unroll::By(1) && *count <= 2 * MOST_AT_ONCE as i128) {
            return self.copies(old, &turns.start, step, count);
        }
        let at_once = self.turns_at_once(old);
        let stride = step * at_once;
        if at_once == 1
            || greatest < stride
            || !self.is_narrow(&(turns.end.clone() + stride))
            || !self.is_narrow(&(turns.end.clone() + -stride))
        {
            return self.write_loop(old, &turns, Some(Scalar::I32), 1, old.unroll);
        }
        let whole = Turns { end: turns.end.clone() + (step - stride), step: stride.into(), ..turns.clone() };
        self.write_loop(old, &whole, Some(Scalar::I32), at_once, Unroll::By(1));
        let distance = self.prover.extreme(kern_ir::BinaryOp::Max, &distance, &0.into());
        let start = self.prover.floor(&distance, stride) * stride + &turns.start;
        self.write_loop(old, &Turns { start, ..turns }, Some(Scalar::I32), 1, Unroll::By(1));
    }

    fn turns_at_once(&self, old: &For) -> i128 {
        let (mut bytes, mut is_plain) = (0, true);
        kern_ir::walk(&old.body, &mut |stmt| match stmt {
            Stmt::Load { results, access } if matches!(self.old.buffer(access.buffer).storage, Storage::Param(_)) => {
                bytes += results.len() * self.old.buffer(access.buffer).scalar.bytes() as usize;
            }
            _ => is_plain &= !stmt.is_collective() && !matches!(stmt, Stmt::Exit { .. } | Stmt::Print { .. }),
        });
        let wanted = match old.unroll {
            _ if self.target == Target::Cpu || !is_plain => 1,
            Unroll::By(turns) => turns as usize,
            _ if bytes == 0 => 1,
            _ => BYTES_IN_FLIGHT.div_ceil(bytes).min(MOST_AT_ONCE),
        };
        1 << wanted.min(UNROLLED / size(&old.body).max(1)).max(1).ilog2()
    }

    /// The body, `count` times over.
    fn copies(&mut self, old: &For, first: &Linear, step: i128, count: i128) {
        for turn in 0..count {
            let (counter, ty) = (first.clone() + turn * step, self.old.type_of(old.counter));
            let narrow = self.compute(&counter, Scalar::I32);
            self.values[old.counter.index()] = Some(self.w.cast(narrow, ty));
            self.forms[old.counter.index()] = Some(counter);
            self.prover.epoch += 1;
            self.block(&old.body);
        }
    }

    /// A loop whose counter has type `plain` and cannot wrap; or, if there is no such type, the loop as it was.
    fn write_loop(&mut self, old: &For, turns: &Turns, plain: Option<Scalar>, at_once: i128, unroll: Unroll) {
        let Turns { start, end, step } = turns;
        let [first, last, stride] = match plain {
            Some(ty) => [start, end, step].map(|form| self.compute(form, ty)),
            None => [old.start, old.end, old.step].map(|value| self.value(value)),
        };
        let (counter, own) = (self.w.b.kernel.new_value(self.w.b.type_of(first)), self.old.type_of(old.counter));
        let (least, greatest) = self.w.b.type_of(counter).range();
        let range = (self.prover.range(start).0.max(least), (self.prover.range(end).1 - 1).min(greatest));
        let body = self.nested(|this| {
            let distance = end.clone() - start + -1;
            // The last turn of a loop with a long step is well before its end.
            let size = step.as_constant().filter(|size| *size > 1 && *size <= NARROW.1 && !distance.varies());
            this.prover.assume(distance.clone());
            let last = size.map(|size| this.prover.floor(&distance, size) * size + start);
            let form = Linear::from(
                this.prover.add(Kind::Counter(counter, start.clone(), step.clone()), (range.0, range.1.max(range.0))),
            );
            for bound in [end.clone() + -1].into_iter().chain(last) {
                this.prover.state(bound - &form);
            }
            this.prover.state(form.clone() - start);
            match step.as_constant().filter(|_| at_once > 1) {
                Some(stride) => this.copies(old, &form, stride / at_once, at_once),
                None => {
                    this.values[old.counter.index()] = Some(this.w.cast(counter, own));
                    this.forms[old.counter.index()] = Some(form);
                    this.block(&old.body);
                }
            }
        });
        let (inclusive, may_wrap) = if plain.is_some() { (false, false) } else { (old.inclusive, old.may_wrap) };
        self.w.b.push(Stmt::For(For {
            counter,
            start: first,
            end: last,
            step: stride,
            inclusive,
            may_wrap,
            unroll,
            body,
            loc: old.loc,
        }));
    }
}
