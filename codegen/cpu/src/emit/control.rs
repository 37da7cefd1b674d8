//! Branches and exits under a mask.
//!
//! Lanes that leave a scope are *suspended* at its end, with copies of the variables that are read there. The other
//! lanes go on with the variables as they are, so one that is the same in all active lanes stays a scalar. When no lane
//! is active, the code jumps to the innermost place where some may wait. A branch on a uniform flag is a plain branch.
//!
//! ```text
//! scope0 {                         mask 1111
//!   if x < 0 { exit scope0 }       mask 1010, and 0101 wait at the end of scope0
//!   y = sqrt(x)                    for all lanes; those that wait have their own copy of y
//! }                                mask 1111, and y is blended
//! ```

use kern_ir::{BinaryOp, Label, Op, Stmt, Value, Var};

use super::analysis::Position;
use super::{Emitter, State};
use crate::simd::{Lane, Lanes};
use crate::vir::Block;

/// An `if` of up to this many statements is written twice: for gangs that agree, and for those that do not.
pub const LARGEST_TO_REPEAT: Position = 600;
/// An arm of up to this many simple statements costs less than the test for skipping it.
const LONGEST_UNSKIPPED: usize = 12;

/// What the emitter tracks along a path. Depths count [`Frame`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Mask,
    /// One of the kernel's variables, or past them a loop's counter.
    Var(Var),
    /// The lanes that wait at the end of a scope. It is absent if none can.
    Suspended(usize),
    /// A variable as those lanes left it.
    Saved(usize, Var),
}

impl Key {
    pub fn is_waiting(self) -> bool {
        matches!(self, Key::Suspended(_) | Key::Saved(..))
    }

    /// What the key stands for on a path that lacks it.
    pub fn absent(self, like: &Lanes) -> Lanes {
        Lanes::repeat(like.ty, if matches!(self, Key::Suspended(_)) { Lane::FALSE } else { Lane::Dead }, like.width())
    }
}

/// A scope, or the first arm of a divergent branch, after which the lanes of the other arm wait.
#[derive(Default)]
pub struct Frame {
    label: Option<Label>,
    is_arm: bool,
    /// The variables that change inside it and are read after it.
    kept: Vec<Var>,
    /// The paths to its end so far.
    pub paths: Vec<Path>,
    /// Whether one of them may bring no lanes.
    may_be_empty: bool,
}

/// A block that lacks its last jump.
pub struct Path {
    block: Block,
    state: State,
}

impl Emitter<'_> {
    pub(super) fn depth_of(&self, label: Label) -> usize {
        self.frames.iter().rposition(|frame| frame.label == Some(label)).expect("an exit is inside its scope")
    }

    /// The scope that ends with `stmt`.
    pub(super) fn scope_of(&mut self, stmt: &Stmt, label: Option<Label>, body: impl FnOnce(&mut Self, usize)) {
        let end = self.analysis.span(stmt).end;
        self.scope(label, self.analysis.assigned(stmt, end + 1), body);
        self.forget_before(end + 1);
    }

    /// Writes a scope, whose depth `body` is given.
    pub(super) fn scope(&mut self, label: Option<Label>, kept: Vec<Var>, body: impl FnOnce(&mut Self, usize)) {
        let (before, depth) = (self.state.clone(), self.frames.len());
        self.frames.push(Frame { label, kept, ..Frame::default() });
        body(self, depth);
        if self.is_reachable {
            self.exit(depth);
        }
        let Frame { kept, paths, may_be_empty, .. } = self.frames.pop().unwrap_or_default();
        self.join(paths);
        if !self.is_reachable {
            return;
        }
        let Some(suspended) = self.state.remove(&Key::Suspended(depth)) else { return self.idle(None) };
        let are_all_here =
            (0..depth).all(|outer| self.state.get(&Key::Suspended(outer)) == before.get(&Key::Suspended(outer)));
        self.resume(before);
        for var in kept {
            if let Some(saved) = self.state.remove(&Key::Saved(depth, var)) {
                self.state.insert(Key::Var(var), saved);
            }
        }
        match (are_all_here, may_be_empty) {
            (true, _) => {}
            (false, true) => self.enter(suspended),
            (false, false) => self.set_mask(suspended),
        }
    }

    /// Takes the mask and the variables from an earlier state.
    fn resume(&mut self, before: State) {
        self.state.extend(before.into_iter().filter(|(key, _)| !key.is_waiting()));
    }

    pub(super) fn forget_before(&mut self, position: Position) {
        let is_dead = |var: &Var| self.analysis.vars.get(var.index()).is_some_and(|facts| facts.last_use < position);
        self.state.retain(|key, _| !matches!(key, Key::Var(var) if is_dead(var)));
    }

    /// Takes the active lanes to the end of a scope.
    pub(super) fn exit(&mut self, depth: usize) {
        self.suspend(depth, &self.mask());
        self.idle(Some(depth));
    }

    fn suspend(&mut self, depth: usize, lanes: &Lanes) {
        for &var in &self.frames[depth].kept {
            let Some(value) = self.state.get(&Key::Var(var)) else { continue };
            let saved = match self.state.get(&Key::Saved(depth, var)) {
                Some(saved) => self.code.select(lanes, value, saved),
                None => value.clone(),
            };
            self.state.insert(Key::Saved(depth, var), saved);
        }
        let suspended = match self.state.get(&Key::Suspended(depth)) {
            Some(suspended) => self.code.binary(BinaryOp::Or, suspended, lanes),
            None => lanes.clone(),
        };
        self.state.insert(Key::Suspended(depth), suspended);
    }

    /// Ends a path on which no lane is active. Some have just been suspended at the depth `filled`.
    fn idle(&mut self, filled: Option<usize>) {
        let waits = |&depth: &usize| self.frames[depth].is_arm || self.state.contains_key(&Key::Suspended(depth));
        match (0..self.frames.len()).rev().find(waits) {
            Some(depth) => {
                let state = self.state.iter().filter(|(key, _)| key.is_waiting());
                let state = state.map(|(&key, lanes)| (key, lanes.clone())).collect();
                self.frames[depth].paths.push(Path { block: self.code.block, state });
                self.frames[depth].may_be_empty |= filled != Some(depth);
            }
            // Every lane is active or waits, so this is never reached.
            None => self.leave(0),
        }
        self.is_reachable = false;
    }

    /// Goes on where the paths meet.
    fn join(&mut self, paths: Vec<Path>) {
        self.is_reachable = !paths.is_empty();
        if paths.is_empty() {
            return;
        }
        let mut keys = State::new();
        for (&key, lanes) in paths.iter().flat_map(|path| &path.state) {
            keys.entry(key).or_insert_with(|| lanes.clone());
        }
        let values = |path: &Path| {
            keys.iter().map(|(key, like)| path.state.get(key).cloned().unwrap_or_else(|| key.absent(like))).collect()
        };
        let merged = self.code.merge(paths.iter().map(|path| (path.block, values(path))).collect());
        self.state = keys.into_keys().zip(merged).collect();
    }

    /// Makes these lanes the active ones, given that some are on.
    fn set_mask(&mut self, mask: Lanes) {
        let agrees = mask.under(&mask).uniform().is_some();
        let known =
            |each: &[Lane], i: usize| if each[i].is_off() || mask.each[i].is_off() { Lane::FALSE } else { each[i] };
        self.state.insert(Key::Mask, if agrees { mask.envelope() } else { mask.rearranged(known) });
    }

    /// Makes these lanes the active ones, or else goes idle.
    fn enter(&mut self, mask: Lanes) {
        if mask.each.iter().all(|lane| lane.is_off()) {
            return self.idle(None);
        }
        if !mask.each.contains(&Lane::TRUE) {
            let (some, none) = (self.code.new_block(), self.code.new_block());
            self.code.branch_on_any(&mask, some, none);
            self.code.block = none;
            self.idle(None);
            (self.code.block, self.is_reachable) = (some, true);
        }
        self.set_mask(mask);
    }

    /// The active lanes for which a flag holds, and the others.
    fn divide(&mut self, flag: &Lanes) -> (Lanes, Lanes) {
        let (mask, opposite) = (self.mask(), self.code.not(flag));
        (self.code.binary(BinaryOp::And, &mask, flag), self.code.binary(BinaryOp::And, &mask, &opposite))
    }

    /// Takes the lanes for which `flag` is `leaves` to the end of a scope.
    pub(super) fn exit_if(&mut self, flag: &Lanes, leaves: bool, depth: usize) {
        match flag.uniform() {
            Some(Lane::Const(holds)) if (holds != 0) == leaves => self.exit(depth),
            Some(Lane::Const(_)) => {}
            Some(flag) => {
                let (stay, leave, state) = (self.code.new_block(), self.code.new_block(), self.state.clone());
                let (yes, no) = if leaves { (leave, stay) } else { (stay, leave) };
                self.code.branch_on(flag, yes, no);
                self.code.block = leave;
                self.exit(depth);
                (self.code.block, self.state, self.is_reachable) = (stay, state, true);
            }
            None => {
                let (yes, no) = self.divide(flag);
                let (leave, stay) = if leaves { (yes, no) } else { (no, yes) };
                self.suspend(depth, &leave);
                self.enter(stay);
            }
        }
    }

    pub(super) fn emit_if(&mut self, stmt: &Stmt, condition: Value, then: &[Stmt], otherwise: &[Stmt]) {
        let (flag, span) = (self.control_value(condition), self.analysis.span(stmt));
        for (arm, other, leaves) in [(then, otherwise, true), (otherwise, then, false)] {
            if let [Stmt::Exit { label, .. }] = arm {
                self.exit_if(&flag, leaves, self.depth_of(*label));
                return self.block(other);
            }
        }
        let mut unsure = flag.each.iter().filter(|lane| !matches!(lane, Lane::Const(_) | Lane::Dead));
        let is_one_test = unsure.next().is_none_or(|first| unsure.all(|lane| lane == first));
        let is_uniform = flag.uniform().is_some();
        let is_worth_repeating = || {
            self.code.is_hot()
                && !is_one_test
                && flag.scalars().is_some()
                && span.end - span.start <= LARGEST_TO_REPEAT
                && !stmt.any(&mut |stmt| matches!(stmt, Stmt::Exit { label, .. } if self.is_open(*label)))
        };
        if !is_uniform && !is_worth_repeating() {
            return self.divergent_branch(stmt, &flag, then, otherwise);
        }
        // An arm on which the lanes agree needs no mask.
        let mut paths = Vec::new();
        let all = flag.uniform().unwrap_or_else(|| self.code.surely_all(&flag));
        self.arm_if(all, then, span.end, &mut paths);
        if self.is_reachable {
            let none = if is_uniform { Lane::TRUE } else { self.code.surely_none(&flag) };
            self.arm_if(none, otherwise, span.end, &mut paths);
        }
        if self.is_reachable {
            self.in_cold_code(|this| {
                this.code.start_block();
                this.divergent_branch(stmt, &flag, then, otherwise);
            });
            self.end_path(span.end, &mut paths);
        }
        self.join(paths);
    }

    fn is_open(&self, label: Label) -> bool {
        self.frames.iter().any(|frame| frame.label == Some(label))
    }

    fn end_path(&mut self, end: Position, paths: &mut Vec<Path>) {
        if self.is_reachable {
            self.forget_before(end + 1);
            paths.push(Path { block: self.code.block, state: self.state.clone() });
        }
    }

    /// Adds the path through `arm`, which all lanes take if `flag` holds, and goes on where it does not.
    fn arm_if(&mut self, flag: Lane, arm: &[Stmt], end: Position, paths: &mut Vec<Path>) {
        let rest = match flag {
            Lane::FALSE => return,
            Lane::TRUE => None,
            _ => {
                let (yes, no) = (self.code.new_block(), self.code.new_block());
                self.code.branch_on(flag, yes, no);
                self.code.block = yes;
                Some((no, self.state.clone()))
            }
        };
        self.block(arm);
        self.end_path(end, paths);
        self.is_reachable = rest.is_some();
        if let Some(rest) = rest {
            (self.code.block, self.state) = rest;
        }
    }

    /// Runs one arm after the other. Each suspends its lanes at the end of the statement.
    fn divergent_branch(&mut self, stmt: &Stmt, flag: &Lanes, then: &[Stmt], otherwise: &[Stmt]) {
        self.scope_of(stmt, None, |this, depth| {
            let ((yes, no), before) = (this.divide(flag), this.state.clone());
            this.frames.push(Frame { is_arm: true, ..Frame::default() });
            this.arm(yes, then, depth);
            let arm = this.frames.pop().unwrap_or_default();
            this.join(arm.paths);
            if this.is_reachable {
                this.resume(before);
                this.arm(no, otherwise, depth);
            }
        });
    }

    fn arm(&mut self, mask: Lanes, body: &[Stmt], depth: usize) {
        let is_simple = |stmt: &Stmt| match stmt {
            Stmt::Let(value, Op::Binary(BinaryOp::Rem, ..)) => self.kernel.type_of(*value).is_int(),
            Stmt::Let(_, op) => matches!(op, Op::Get(_)) || (op.is_pure() && !matches!(op, Op::Math(..))),
            _ => matches!(stmt, Stmt::Set(..)),
        };
        if body.len() <= LONGEST_UNSKIPPED && body.iter().all(is_simple) && !mask.each.iter().all(|lane| lane.is_off())
        {
            self.state.insert(Key::Mask, mask.clone());
            self.block(body);
            self.suspend(depth, &mask);
            return self.idle(None);
        }
        self.enter(mask);
        self.block(body);
        if self.is_reachable {
            self.exit(depth);
        }
    }
}
