//! Loops. A body is first written as if what it carries kept the shape that it comes in with, and again if not.

use std::collections::BTreeMap;

use kern_ir::{AtomicOp, BinaryOp, For, Form, Op, Scalar, Stmt, Var, size};

use super::control::{Key, LARGEST_TO_REPEAT};
use super::{Emitter, State};
use crate::abi;
use crate::simd::{Lane, Lanes, Range, Shape};
use crate::vir::{self, Binary, Isa, Place, Type};

/// After this many tries, what still changes its shape goes into vectors.
const PATIENCE: u32 = 4;
/// A loop that may take more iterations than this, or holds two more, looks whether the launch has been stopped.
const MOST_UNPOLLED_ITERATIONS: i128 = 1024;
/// In a body of more statements than this, that look costs nothing to speak of.
const SHORT_BODY: usize = 24;
/// A loop that may be waiting for another block lets other workers run once in this many iterations.
const ITERATIONS_PER_YIELD: i64 = 256;

/// A counted loop's bounds, and the variable that holds its counter.
struct Count<'a> {
    counted: &'a For,
    key: Key,
    start: Lanes,
    end: Lanes,
    step: Lanes,
    polls: bool,
}

impl Emitter<'_> {
    pub(super) fn emit_loop(&mut self, stmt: &Stmt, body: &[Stmt]) {
        let is_wait = matches!(self.kernel.signature.form, Form::Blocks { .. })
            && stmt.any(&mut |stmt| matches!(stmt, Stmt::Let(_, Op::Atomic { .. })));
        self.write_loop(stmt, None, |this| {
            this.poll();
            if is_wait {
                this.yield_now();
            }
            this.block(body);
        });
    }

    pub(super) fn emit_for(&mut self, stmt: &Stmt, counted: &For) {
        let [start, end, step] = [counted.start, counted.end, counted.step].map(|value| self.control_value(value));
        let var = Var((self.kernel.vars.len() + counted.counter.index()) as u32);
        let distance = self.span_of(&end).greatest - self.span_of(&start).least;
        let polls = distance / self.span_of(&step).least.max(1) > MOST_UNPOLLED_ITERATIONS || nesting(stmt) > 2;
        // One pass over an array soon ends, so a look before it is enough.
        let sweeps = |stmt: &Stmt| stmt.access().is_some_and(|access| access.index == counted.counter);
        let is_sweep =
            polls && nesting(stmt) == 1 && counted.body.iter().any(sweeps) && size(&counted.body) <= SHORT_BODY;
        if is_sweep {
            self.poll();
        }
        let polls = polls && !is_sweep;
        let count = Count { counted, key: Key::Var(var), start, end, step, polls };
        self.scope_of(stmt, None, |this, depth| {
            this.state.insert(count.key, count.start.clone());
            let runs = this.is_before_end(&count);
            if counted.may_wrap {
                this.exit_if(&runs, false, depth);
                return this.write_loop(stmt, Some(count.key), |this| this.careful_iteration(&count, depth));
            }
            let span = this.analysis.span(stmt);
            let is_ragged = runs.uniform().is_none() && runs.scalars().is_some() && count.step.uniform().is_some();
            let iteration = |this: &mut Self| {
                let runs = this.is_before_end(&count);
                this.exit_if(&runs, false, depth);
                this.iteration(&count, runs.uniform().is_some());
            };
            if !(is_ragged && this.code.is_hot() && span.end - span.start <= LARGEST_TO_REPEAT) {
                return this.write_loop(stmt, Some(count.key), iteration);
            }
            // The iterations that all lanes take need no mask.
            let kept = this.analysis.assigned(stmt, span.end).into_iter().chain([var]).collect();
            this.scope(None, kept, |this, whole| {
                this.write_loop(stmt, Some(count.key), |this| {
                    let runs = this.is_before_end(&count);
                    let all_run = this.code.surely_all(&runs);
                    this.exit_if(&this.uniform(Scalar::Bool, all_run), false, whole);
                    this.iteration(&count, true);
                });
            });
            this.last_iterations(&count, depth, |this| this.write_loop(stmt, Some(count.key), iteration));
        });
    }

    /// Runs `rest` in cold code, unless all lanes are done.
    fn last_iterations(&mut self, count: &Count, depth: usize, rest: impl FnOnce(&mut Self)) {
        if self.is_reachable {
            let runs = self.is_before_end(count);
            let are_done = self.code.surely_none(&runs);
            self.exit_if(&self.uniform(Scalar::Bool, are_done), true, depth);
        }
        if self.is_reachable {
            self.in_cold_code(|this| {
                this.code.start_block();
                rest(this);
            });
        }
    }

    fn span_of(&self, lanes: &Lanes) -> Range {
        let ranges = lanes.each.iter().filter(|&&lane| lane != Lane::Dead).map(|&lane| self.code.range(lanes.ty, lane));
        ranges.reduce(Range::union).unwrap_or(Range::of_type(lanes.ty, 0))
    }

    fn counter(&self, count: &Count) -> Lanes {
        self.state[&count.key].under(&self.state[&Key::Mask])
    }

    fn is_before_end(&mut self, count: &Count) -> Lanes {
        let op = if count.counted.inclusive { BinaryOp::Le } else { BinaryOp::Lt };
        self.code.binary(op, &self.counter(count), &count.end)
    }

    /// The body and the step. `is_inside` says that the counter is before the end in idle lanes too.
    fn iteration(&mut self, count: &Count, is_inside: bool) {
        if !self.is_reachable {
            return;
        }
        if count.polls {
            self.poll();
        }
        let counter = self.bounded(count, is_inside);
        self.define(count.counted.counter, counter.clone());
        self.block(&count.counted.body);
        if self.is_reachable {
            let next = self.code.binary(BinaryOp::Add, &counter, &count.step);
            self.state.insert(count.key, next);
        }
    }

    /// An iteration after which adding the step may wrap, so that the distance to the end decides.
    fn careful_iteration(&mut self, count: &Count, depth: usize) {
        let distance = self.code.binary(BinaryOp::Sub, &count.end, &self.counter(count));
        self.iteration(count, count.start.uniform().and(count.end.uniform()).and(count.step.uniform()).is_some());
        if self.is_reachable {
            let is_inclusive = count.counted.inclusive;
            let (a, b) = if is_inclusive { (&distance, &count.step) } else { (&count.step, &distance) };
            let flag = self.code.binary(BinaryOp::Below, a, b).under(&self.mask());
            self.exit_if(&flag, is_inclusive, depth);
        }
    }

    /// The counter in new registers, of which the bounds and the step say something.
    fn bounded(&mut self, count: &Count, is_inside: bool) -> Lanes {
        let counter = self.counter(count);
        let (ty, zeros) = (counter.ty, self.span_of(&count.step).zeros);
        let mut bases: BTreeMap<_, Range> = BTreeMap::new();
        for (i, &lane) in counter.each.iter().enumerate() {
            let Lane::Scalar(base, offset) = lane else { continue };
            let (start, end) = (self.code.range(ty, count.start.each[i]), self.code.range(ty, count.end.each[i]));
            let zeros = zeros.min(self.code.range(ty, count.start.each[i].plus(ty, offset.wrapping_neg())).zeros);
            let last = end.greatest - i128::from(!count.counted.inclusive);
            let range = Range::new(start.least - i128::from(offset), last - i128::from(offset), zeros);
            let range = if is_inside && range.fits(ty) { range } else { Range::of_type(ty, zeros) };
            let known = bases.entry(base).or_insert(range);
            *known =
                Range::new(known.least.max(range.least), known.greatest.min(range.greatest), zeros.max(known.zeros));
        }
        let body = self.code.new_block();
        self.code.jump(body, &bases.keys().copied().collect::<Vec<_>>());
        self.code.block = body;
        let mut rename = |(base, range)| {
            let new = self.code.parameter(body, Type::of(ty));
            self.code.assume(new, range);
            (base, new)
        };
        let renamed: BTreeMap<_, _> = bases.into_iter().map(&mut rename).collect();
        let lane = |&lane: &Lane| {
            if let Lane::Scalar(base, offset) = lane { Lane::Scalar(renamed[&base], offset) } else { lane }
        };
        Lanes::new(ty, counter.each.iter().map(lane))
    }

    /// Repeats `iteration` until its lanes have left.
    fn write_loop(&mut self, stmt: &Stmt, counter: Option<Key>, iteration: impl Fn(&mut Self)) {
        if !self.is_reachable {
            return;
        }
        let span = self.analysis.span(stmt);
        self.forget_before(span.start);
        let (before, from, name) = (self.state.clone(), self.code.block, (span.start, self.gang.width, self.code.cold));
        let initial =
            |key: Key, shape: &Shape| before.get(&key).cloned().unwrap_or_else(|| key.absent(&shape.example()));
        let mut shapes = self.carried.remove(&name).unwrap_or_default();
        shapes.retain(|key, _| key.is_waiting() || before.contains_key(key));
        shapes.iter_mut().for_each(|(&key, shape)| *shape = shape.widened(&initial(key, shape)));
        for key in self.analysis.assigned(stmt, span.start).into_iter().map(Key::Var).chain(counter) {
            if let Some(lanes) = before.get(&key) {
                shapes.entry(key).or_insert_with(|| Shape::of(self.code.isa, &[lanes, &lanes.reassigned()]));
            }
        }
        let blocks = self.code.func.blocks.len();
        let paths: Vec<_> = self.frames.iter().map(|frame| frame.paths.len()).collect();
        for tries in 1.. {
            let header = self.code.new_block();
            (self.code.block, self.state, self.is_reachable) = (header, before.clone(), true);
            for (&key, shape) in &shapes {
                let registers = self.code.parameters(header, shape);
                self.state.insert(key, shape.lanes(&registers));
            }
            let at_top = self.state.clone();
            self.depth += 1;
            iteration(self);
            self.depth -= 1;
            if self.is_reachable && widen(self.code.isa, &mut shapes, &at_top, &self.state, tries > PATIENCE) {
                self.code.func.blocks.truncate(blocks);
                self.frames.iter_mut().zip(&paths).for_each(|(frame, &count)| frame.paths.truncate(count));
                continue;
            }
            let again = self.is_reachable.then(|| (self.code.block, self.state.clone()));
            for (block, state) in again.into_iter().chain([(from, before)]) {
                self.code.block = block;
                let carry = |(key, shape): (&Key, &Shape)| {
                    self.code.carry(shape, &state.get(key).cloned().unwrap_or_else(|| key.absent(&at_top[key])))
                };
                let arguments: Vec<_> = shapes.iter().flat_map(carry).collect();
                self.code.jump(header, &arguments);
            }
            break;
        }
        self.carried.insert(name, shapes);
        self.is_reachable = false;
    }

    /// Returns if another worker has faulted, or the launch was cancelled.
    fn poll(&mut self) {
        self.polls = true;
        let stop = self.code.arith_with(Binary::Add, self.prologue.words, 8 * abi::STOP as i64);
        for (address, scalar) in [(stop, Scalar::U64), (self.word(abi::CANCEL), Scalar::U8)] {
            let is_set = self.code.op(vir::Op::Atomic(AtomicOp::Load, scalar), Type::of(scalar), &[address]);
            let go_on = self.code.new_block();
            self.code.branch(is_set, self.prologue.stopped, go_on);
            self.code.block = go_on;
        }
    }

    /// Now and then lets another worker have the core, since that may be the one that this waits for.
    fn yield_now(&mut self) {
        let (place, frame) = (Place::new(Scalar::I64, self.prologue.iterations), self.prologue.frame);
        let iterations = self.code.op(vir::Op::Load(place), Type::I64, &[frame]);
        let iterations = self.code.arith_with(Binary::Add, iterations, 1);
        self.code.effect(vir::Op::Store(place), &[frame, iterations]);
        let (pause, go_on) = (self.code.cold_block(), self.code.new_block());
        let rest = self.code.arith_with(Binary::And, iterations, ITERATIONS_PER_YIELD - 1);
        self.code.branch(rest, go_on, pause);
        self.code.block = pause;
        self.code.op(vir::Op::Call("sched_yield".into()), Type::I32, &[]);
        self.code.jump(go_on, &[]);
        self.code.block = go_on;
    }
}

/// How deep counted loops are nested in a statement, itself included.
fn nesting(stmt: &Stmt) -> u32 {
    stmt.blocks().flatten().map(nesting).max().unwrap_or(0) + u32::from(matches!(stmt, Stmt::For(_)))
}

/// Widens each shape that the state at a loop's bottom does not fit, and says whether there was one.
fn widen(isa: Isa, shapes: &mut BTreeMap<Key, Shape>, top: &State, bottom: &State, is_last_try: bool) -> bool {
    let mut changed = false;
    for (&key, lanes) in bottom.iter().filter(|(key, _)| key.is_waiting() || top.contains_key(key)) {
        let old = top.get(&key).cloned().unwrap_or_else(|| key.absent(lanes));
        if !shapes.get(&key).map_or(top.get(&key) == Some(lanes), |shape| shape.fits(lanes)) {
            shapes.insert(key, Shape::of(isa, &[&old, &if is_last_try { lanes.scattered() } else { lanes.clone() }]));
            changed = true;
        }
    }
    changed
}
