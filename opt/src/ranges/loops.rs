//! Counted loops: the range of the counter, and the unrolling that only ranges make possible.
//!
//! That is partial unrolling with a remainder, and loop versioning where the bounds come from data:
//!
//! ```text
//! for k in 0..n { f(k) }    =>   for k in 0..n - 3 step 4 { f(k); f(k + 1); f(k + 2); f(k + 3) }
//!                                k = n / 4 * 4; if k + 1 < n { f(k); f(k + 1) }
//!                                k = n / 2 * 2; if k < n { f(k) }
//! ```

use kern_ir::{BinaryOp, Buffer, For, Op, Scalar, Stmt, Storage, Unroll, Value, size};

use super::guard::LIMIT;
use super::linear::Linear;
use super::probes::Speculation;
use super::prover::Kind;
use super::{NARROW, Ranges, leaves};
use crate::simplify::is_light;
use crate::writer::{is_innermost, varying};

/// A loop whose every thread takes the same few iterations unrolls, if it then has at most this many statements.
const UNROLLED: usize = 600;
/// The same on a GPU for a loop that is asked to, of which some threads may take one iteration more.
const ASKED: usize = 12_000;
/// The most iterations of a loop that unrolls so.
const SHORT: i128 = 16;
/// A load in flight takes a register, however narrow it is.
const REGISTER_BYTES: usize = 4;

/// A loop's counter runs from `start`, in steps of `step`, while it is below `end`.
#[derive(Clone)]
struct Bounds {
    start: Linear,
    end: Linear,
    step: Linear,
}

impl Bounds {
    /// Forms that are at least 0 if the loop rises, and no bound nor the last increment leaves this range.
    fn within(&self, (least, greatest): (i128, i128)) -> Vec<Linear> {
        let above = [&self.start, &self.end].map(|form| form.clone() + -least);
        let below = [&self.start, &self.step, &(self.end.clone() + &self.step)].map(|form| -form.clone() + greatest);
        [&below[..], &above[..], &[self.step.clone() + -1]].concat()
    }
}

impl Ranges<'_> {
    pub(super) fn narrow_for(&mut self, old: &For) {
        let [start, end, step] = [old.start, old.end, old.step].map(|value| self.exact(value));
        let bounds = Bounds { start, end: end + i128::from(old.inclusive), step };
        if self.prover.proves(&bounds.within(NARROW), Speculation::Large) {
            return self.narrow_loop(old, bounds);
        }
        let plain = self.prover.proves(&bounds.within(Scalar::I64.range()), Speculation::Never).then_some(Scalar::I64);
        let has_short_step = bounds.step.as_constant().is_some_and(|step| (1..NARROW.1 - LIMIT).contains(&step));
        let is_collective = old.body.iter().any(|stmt| stmt.any(&mut |stmt| stmt.is_collective()));
        if has_short_step && !is_collective && is_innermost(old) && size(&old.body) <= UNROLLED {
            self.versioned_loop(old, bounds, plain);
        } else {
            self.write_loop(old, &bounds, plain, old.unroll);
        }
    }

    /// A loop whose bounds come from data is tested once. If it stays within 32 bits, and within the arrays that its
    /// counter indexes, a version without those checks runs.
    fn versioned_loop(&mut self, old: &For, bounds: Bounds, plain: Option<Scalar>) {
        let mut limits = vec![Linear::from(LIMIT)];
        for stmt in &old.body {
            if let Stmt::Let(_, Op::Check(check)) = stmt
                && let Some(&Op::Binary(BinaryOp::Below, index, len)) = self.definitions[check.condition.index()]
                && self.before_casts(index) == old.counter
                && let Some(len) = self.forms[len.index()].clone().filter(|len| !len.varies())
                && self.prover.is_within(&len, NARROW, Speculation::Never)
            {
                limits.push(len);
            }
        }
        let (start, end, last) = (self.value(old.start), self.value(old.end), i128::from(old.inclusive));
        let zero = self.w.int(Scalar::I64, 0);
        let mut ordered = vec![(zero, start), (start, self.w.int(Scalar::I64, LIMIT)), (zero, end)];
        ordered.extend(limits.iter().map(|limit| (end, self.compute(&(limit.clone() + -last), Scalar::I64))));
        let condition = ordered.into_iter().fold(self.w.constant(true), |all, (a, b)| {
            let holds = self.w.binary(BinaryOp::Le, a, b);
            self.w.binary(BinaryOp::And, all, holds)
        });
        let then = self.nested(|this| {
            // The bounds become atoms of their own, so that their ranges are plain to see.
            let [start, end] = [start, end].map(|bound| {
                let narrow = this.w.cast(bound, Scalar::I32);
                this.fresh_atom(narrow, (0, LIMIT))
            });
            let end = end + last;
            this.equate(&start, &bounds.start);
            this.equate(&end, &bounds.end);
            limits.into_iter().for_each(|limit| this.prover.assume(limit - &end));
            this.uneven_loop(old, Bounds { start, end, step: bounds.step.clone() });
        });
        let otherwise = self.nested(|this| this.write_loop(old, &bounds, plain, Unroll::By(1)));
        self.w.b.push(Stmt::If { condition, then, otherwise, loc: old.loc });
    }

    fn before_casts(&self, mut value: Value) -> Value {
        while let Some(&Op::Cast(earlier)) = self.definitions[value.index()] {
            value = earlier;
        }
        value
    }

    /// Where each thread has its own number of iterations, a warp would wait for the runs of every length that are
    /// left. So all iterations go several at once, each under its own condition, which later becomes its loads'
    /// predicate. They are fewer, since those past a thread's end are wasted.
    fn uneven_loop(&mut self, old: &For, bounds: Bounds) {
        let (at_once, step) = (self.unroll_factor(old, self.bytes_in_flight() / 2), bounds.step.constant);
        if at_once == 1 || !is_light(&old.body) || !self.is_narrow(&(bounds.end.clone() + step * at_once)) {
            return self.narrow_loop(old, bounds);
        }
        let whole = Bounds { step: (step * at_once).into(), ..bounds.clone() };
        self.write_iterations(old, &whole, Some(Scalar::I32), Unroll::By(1), |this, _, first| {
            this.copies(old, &first, step, 1);
            (1..at_once).for_each(|iteration| this.run_if_inside(old, &bounds, first.clone() + iteration * step, 1));
        });
    }

    fn narrow_loop(&mut self, old: &For, bounds: Bounds) {
        let Some(step) = bounds.step.as_constant().filter(|_| is_innermost(old)) else {
            return self.write_loop(old, &bounds, Some(Scalar::I32), old.unroll);
        };
        let distance = bounds.end.clone() - &bounds.start + (step - 1);
        let (least, greatest) = self.prover.range(&distance);
        let (fewest, most) = (least.max(0) / step, greatest.max(0) / step);
        let is_short = most <= SHORT && most as usize * size(&old.body) <= UNROLLED;
        if fewest == most && is_short && old.unroll != Unroll::By(1) {
            return self.copies(old, &bounds.start, step, most);
        }
        let is_asked = old.unroll == Unroll::Fully && self.target.gpu.is_some();
        if is_asked && most <= fewest + 1 && most * size(&old.body) as i128 <= ASKED as i128 {
            self.copies(old, &bounds.start, step, fewest);
            if fewest < most {
                self.run_if_inside(old, &bounds, bounds.start.clone() + fewest * step, 1);
            }
            return;
        }
        let at_once = self.unroll_factor(old, self.bytes_in_flight()).min(1 << most.max(1).ilog2());
        let stride = step * at_once;
        if at_once == 1 || ![stride, -stride].iter().all(|reach| self.is_narrow(&(bounds.end.clone() + *reach))) {
            return self.write_loop(old, &bounds, Some(Scalar::I32), old.unroll);
        }
        let whole = Bounds { end: bounds.end.clone() + (step - stride), step: stride.into(), ..bounds.clone() };
        self.write_iterations(old, &whole, Some(Scalar::I32), Unroll::By(1), |this, _, first| {
            this.read_ahead(old, &first, step, at_once);
            this.copies(old, &first, step, at_once)
        });
        // The iterations that are left go in runs of half as many, a quarter as many, and so on.
        let distance = self.prover.extreme(BinaryOp::Max, &distance, &0.into());
        for count in (0..at_once.ilog2()).rev().map(|power| 1 << power) {
            let first = self.prover.floor(&distance, 2 * count * step) * (2 * count * step) + &bounds.start;
            self.run_if_inside(old, &bounds, first, count);
        }
    }

    /// So many iterations from `first`, if the loop has them all.
    fn run_if_inside(&mut self, old: &For, bounds: &Bounds, first: Linear, count: i128) {
        let step = bounds.step.constant;
        let bound = bounds.end.clone() + -((count - 1) * step);
        let [a, b] = [&first, &bound].map(|form| self.compute(form, Scalar::I32));
        let condition = self.w.binary(BinaryOp::Lt, a, b);
        let then = self.nested(|this| {
            let range = (this.prover.range(&bounds.start).0.max(NARROW.0), NARROW.1);
            // A run starts at a multiple of its length, which keeps its words aligned.
            let counter = this.counter(a, &Bounds { step: (count * step).into(), ..bounds.clone() }, range);
            this.prover.state(bound - &counter + -1);
            this.read_ahead(old, &counter, step, count);
            this.copies(old, &counter, step, count);
        });
        self.w.b.push(Stmt::If { condition, then, otherwise: Vec::new(), loc: old.loc });
    }

    /// The atom of a value that a loop's counter takes.
    fn counter(&mut self, value: Value, Bounds { start, end, step }: &Bounds, range: (i128, i128)) -> Linear {
        let distance = end.clone() - start + -1;
        self.prover.assume(distance.clone());
        // The last iteration of a loop with a long step is well before its end.
        let size = step.as_constant().filter(|size| *size > 1 && *size <= NARROW.1 && !distance.varies());
        let last = size.map(|size| self.prover.floor(&distance, size) * size + start);
        let kind = Kind::Counter(value, start.clone(), step.clone());
        let counter =
            Linear::from(self.prover.add(kind, (range.0, range.1.min(self.prover.range(end).1 - 1).max(range.0))));
        for bound in [end.clone() + -1].into_iter().chain(last) {
            self.prover.state(bound - &counter);
        }
        self.prover.state(counter.clone() - start);
        counter
    }

    fn bytes_in_flight(&self) -> usize {
        self.target.gpu.map_or(0, |gpu| gpu.bytes_in_flight * gpu.depth)
    }

    /// How many iterations load `in_flight` bytes, as far as they have at most [`UNROLLED`] statements.
    fn unroll_factor(&self, old: &For, in_flight: usize) -> i128 {
        let (mut loaded, mut stored, mut is_plain) = (0, 0, true);
        let varying = varying(old, |stmt| match stmt {
            Stmt::Load { access, .. } => self.old.is_input(access.buffer),
            _ => matches!(stmt, Stmt::Let(_, op) if op.is_pure()),
        });
        kern_ir::walk(&old.body, &mut |stmt| match stmt {
            // The iterations will share this one.
            Stmt::Load { access, .. } if self.old.is_input(access.buffer) && !varying.contains(&access.index) => {}
            Stmt::Load { results: values, access } | Stmt::Store { values, access }
                if let Buffer { storage: Storage::Param(_), scalar, .. } = self.old.buffer(access.buffer) =>
            {
                let bytes = if matches!(stmt, Stmt::Load { .. }) { &mut loaded } else { &mut stored };
                *bytes += values.len() * scalar.bytes() as usize;
            }
            _ => is_plain &= !stmt.is_collective() && !matches!(stmt, Stmt::Print { .. }),
        });
        let depth = self.target.gpu.map_or(1, |gpu| gpu.depth.min(4));
        // Stores wait for nothing, but those of a stretch must fill its lines.
        let bytes = if loaded == 0 && depth > 1 { stored } else { loaded };
        // What is read ahead of an exit may be wasted, so only a thread that needs deep loads does, and not deeply.
        let in_flight = if leaves(&old.body, None) { in_flight / depth * usize::from(depth > 1) } else { in_flight };
        let wanted = match old.unroll {
            _ if in_flight == 0 || !is_plain => 1,
            Unroll::By(factor) => factor as usize,
            _ if bytes == 0 => 1,
            _ => in_flight.div_ceil(bytes).next_power_of_two().min(self.bytes_in_flight() / REGISTER_BYTES),
        };
        1 << wanted.min(depth * UNROLLED / size(&old.body).max(1)).max(1).ilog2()
    }

    /// The body, `count` times over.
    fn copies(&mut self, old: &For, first: &Linear, step: i128, count: i128) {
        for iteration in 0..count {
            self.begin_iteration(old, first.clone() + iteration * step);
            self.block(&old.body);
        }
    }

    pub(super) fn begin_iteration(&mut self, old: &For, counter: Linear) {
        let narrow = self.compute(&counter, Scalar::I32);
        self.values[old.counter.index()] = Some(self.w.cast(narrow, self.old.type_of(old.counter)));
        self.forms[old.counter.index()] = Some(counter);
        self.prover.epoch += 1;
    }

    /// A loop whose counter has type `plain` and cannot wrap; or, if there is no such type, the loop as it was.
    fn write_loop(&mut self, old: &For, bounds: &Bounds, plain: Option<Scalar>, unroll: Unroll) {
        self.write_iterations(old, bounds, plain, unroll, |this, counter, form| {
            this.values[old.counter.index()] = Some(this.w.cast(counter, this.old.type_of(old.counter)));
            this.forms[old.counter.index()] = Some(form);
            this.block(&old.body);
        });
    }

    /// The same around any body, which `fill` writes from the counter and its form.
    fn write_iterations(
        &mut self,
        old: &For,
        bounds: &Bounds,
        plain: Option<Scalar>,
        unroll: Unroll,
        fill: impl FnOnce(&mut Self, Value, Linear),
    ) {
        let Bounds { start, end, step } = bounds;
        let [first, last, stride] = match plain {
            Some(ty) => [start, end, step].map(|form| self.compute(form, ty)),
            None => [old.start, old.end, old.step].map(|value| self.value(value)),
        };
        let counter = self.w.b.kernel.new_value(self.w.b.type_of(first));
        let (least, greatest) = self.w.b.type_of(counter).range();
        let range = (self.prover.range(start).0.max(least), greatest);
        let body = self.nested(|this| {
            let form = this.counter(counter, bounds, range);
            fill(this, counter, form);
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
