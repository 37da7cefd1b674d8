//! Folds constants, computes equal values once, follows variables, unrolls loops, and turns small `if`s into selects.
//!
//! It is constant and copy propagation, complete unrolling and if-conversion, in one walk that writes a new kernel:
//!
//! ```text
//! var0 = v1
//! if v2 { var0 = v3 }
//! v4 = var0              =>   v4 = select(v2, v3, v1)
//! ```

use kern_ir::{
    Access, BinaryOp, Block, Check, Constant, For, Kernel, Label, Loc, Op, Scalar, Stmt, Storage, UnaryOp, Value, Var,
    arith, walk,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::unroll::Unroller;
use crate::Gpu;
use crate::names::is_sealed;
use crate::writer::{Writer, head};

/// What both arms of an `if` may cost together, if they are to run unconditionally.
const SPECULATION: usize = 24;

struct Folder<'k> {
    old: &'k Kernel,
    w: Writer,
    extra: Extra,
    unroller: Option<Unroller<'k>>,
    values: Vec<Value>,
    labels: Vec<Label>,
    /// The new scopes that something exits.
    exited: FxHashSet<Label>,
    /// What each variable is known to hold.
    held: Vec<Option<Value>>,
    /// Each change of `held` with what was there before, and whether the variable itself changed.
    trail: Vec<(Var, Option<Value>, bool)>,
    /// The loads from read-only memory that are in scope.
    loads: FxHashMap<(Access, usize), Vec<Value>>,
    load_trail: Vec<(Access, usize)>,
    /// What took the place of each value of an arm that now runs unconditionally.
    speculated: FxHashMap<Value, Value>,
}

/// How far the folder's knowledge had grown.
#[derive(Clone, Copy)]
struct Mark {
    values: usize,
    vars: usize,
    loads: usize,
}

/// What the folder does beyond folding.
#[derive(Clone, Copy, PartialEq)]
pub enum Extra {
    None,
    Unrolls,
    /// Loads, checks and atomics on a fixed place come out of a small `if`, and count only if its condition holds.
    PredicatesLoads,
}

/// It also gives the new value of each old one.
pub fn run(kernel: &Kernel, extra: Extra) -> (Kernel, Vec<Value>) {
    let mut folder = Folder {
        old: kernel,
        w: Writer::new(kernel),
        extra,
        unroller: (extra == Extra::Unrolls).then(|| Unroller::new(kernel)),
        values: vec![Value(u32::MAX); kernel.values.len()],
        labels: vec![Label(0); kernel.labels as usize],
        exited: FxHashSet::default(),
        held: vec![None; kernel.vars.len()],
        trail: Vec::new(),
        loads: FxHashMap::default(),
        load_trail: Vec::new(),
        speculated: FxHashMap::default(),
    };
    folder.w.b.kernel.labels = 0;
    folder.block(&kernel.body);
    let latest =
        |value: &Value| std::iter::successors(Some(*value), |value| folder.speculated.get(value).copied()).last();
    let values = folder.values.iter().filter_map(latest).collect();
    (folder.w.b.finish(), values)
}

impl Folder<'_> {
    fn constant(&self, old: Value) -> Option<Constant> {
        self.w.b.as_constant(self.values[old.index()])
    }

    fn hold(&mut self, var: Var, value: Option<Value>, is_assigned: bool) {
        self.trail.push((var, std::mem::replace(&mut self.held[var.index()], value), is_assigned));
    }

    fn open(&mut self) -> Mark {
        Mark { values: self.w.open(), vars: self.trail.len(), loads: self.load_trail.len() }
    }

    /// Ends a nested block and forgets what was learnt in it. It also gives the variables that it assigns.
    fn close(&mut self, mark: Mark) -> (Block, Vec<Var>) {
        let mut assigned = Vec::new();
        for (var, before, is_assigned) in self.trail.drain(mark.vars..).rev() {
            self.held[var.index()] = before;
            assigned.extend(is_assigned.then_some(var));
        }
        assigned.sort_unstable();
        assigned.dedup();
        for key in self.load_trail.drain(mark.loads..) {
            self.loads.remove(&key);
        }
        (self.w.close(mark.values), assigned)
    }

    fn nested(&mut self, block: &[Stmt]) -> (Block, Vec<Var>) {
        let mark = self.open();
        self.block(block);
        self.close(mark)
    }

    fn lose(&mut self, vars: impl IntoIterator<Item = Var>) {
        vars.into_iter().for_each(|var| self.hold(var, None, true));
    }

    fn get(&mut self, var: Var) -> Value {
        let value = self.held[var.index()].unwrap_or_else(|| self.w.b.get(var));
        self.hold(var, Some(value), false);
        value
    }

    fn set(&mut self, var: Var, value: Value) {
        if self.held[var.index()] != Some(value) {
            self.w.b.push(Stmt::Set(var, value));
            self.hold(var, Some(value), true);
        }
    }

    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            if self.w.b.has_exited() {
                return;
            }
            self.stmt(stmt);
        }
    }

    fn stmt(&mut self, old: &Stmt) {
        let mut stmt = head(old);
        stmt.operands_mut(|value| *value = self.values[value.index()]);
        match (stmt, old) {
            (Stmt::Let(result, Op::Get(var)), _) => self.values[result.index()] = self.get(var),
            (Stmt::Let(result, op), _) => self.values[result.index()] = self.w.op(self.old.type_of(result), op),
            (Stmt::Set(var, value), _) => self.set(var, value),
            (Stmt::Load { results, access }, _) => {
                let loaded = self.load(access, results.len());
                results.iter().zip(loaded).for_each(|(result, value)| self.values[result.index()] = value);
            }
            (Stmt::If { condition, loc, .. }, Stmt::If { then, otherwise, .. }) => {
                self.fold_if(condition, [then, otherwise], loc)
            }
            (Stmt::Loop { loc, .. }, Stmt::Loop { body, .. }) => self.fold_loop(body, loc),
            (Stmt::For(new), Stmt::For(counted)) => self.fold_for(new, counted),
            (Stmt::Scope { label, .. }, Stmt::Scope { body, .. }) => self.fold_scope(label, body),
            (Stmt::Exit { label, loc }, _) => {
                let label = self.labels[label.index()];
                self.exited.insert(label);
                self.w.b.push(Stmt::Exit { label, loc });
            }
            (Stmt::RequireUniform { .. }, _) if !self.old.is_marker(old) => {}
            (other, _) => self.w.b.push(other),
        }
    }

    fn load(&mut self, access: Access, count: usize) -> Vec<Value> {
        let buffer = self.old.buffer(access.buffer);
        let at = self
            .w
            .b
            .as_constant(access.index)
            .and_then(|index| usize::try_from(index.as_int() + i128::from(access.offset)).ok());
        if let Storage::Table(table) = &buffer.storage
            && let Some(items) = at.and_then(|at| table.get(at..at.checked_add(count)?))
        {
            return items.iter().map(|item| self.w.constant(*item)).collect();
        }
        let key = (Access { loc: Loc::KERNEL, ..access }, count);
        if let Some(loaded) = self.loads.get(&key) {
            return loaded.clone();
        }
        let results: Vec<_> = (0..count).map(|_| self.w.b.kernel.new_value(buffer.scalar)).collect();
        self.w.b.push(Stmt::Load { results: results.clone(), access });
        if self.old.is_read_only(access.buffer) {
            self.loads.insert(key, results.clone());
            self.load_trail.push(key);
        }
        results
    }

    fn fold_scope(&mut self, old: Label, body: &[Stmt]) {
        let label = self.w.b.kernel.new_label();
        self.labels[old.index()] = label;
        let mark = self.open();
        self.block(body);
        if self.exited.contains(&label) || is_sealed(self.old, body) {
            let (mut body, assigned) = self.close(mark);
            // An exit that ends its own scope does nothing, and the next round finds out if it was the only one.
            body.pop_if(|last| matches!(last, Stmt::Exit { label: target, .. } if *target == label));
            self.w.b.push(Stmt::Scope { label, body });
            self.lose(assigned);
        } else {
            let body = self.w.b.close();
            self.w.b.extend(body);
        }
    }

    fn fold_if(&mut self, condition: Value, arms: [&Block; 2], loc: Loc) {
        if let Some(known) = self.w.b.as_constant(condition) {
            return self.block(arms[usize::from(!known.as_bool())]);
        }
        let [(then, first), (otherwise, second)] = arms.map(|arm| self.nested(arm));
        let cost = then.iter().chain(&otherwise).try_fold(0, |cost, stmt| Some(cost + self.speculation_cost(stmt)?));
        let most = SPECULATION * if self.extra == Extra::PredicatesLoads { 3 } else { 1 };
        if cost.is_none_or(|cost| cost > most) || otherwise.is_empty() && self.loads_ahead(&then) {
            self.w.b.push(Stmt::If { condition, then, otherwise, loc });
            return self.lose(first.into_iter().chain(second));
        }
        let [then, otherwise] =
            [(then, true), (otherwise, false)].map(|(arm, holds)| self.speculate(arm, condition, holds));
        for var in first.iter().chain(second.iter().filter(|var| !then.contains_key(var))) {
            let [a, b] = [&then, &otherwise].map(|arm| arm.get(var).copied().unwrap_or_else(|| self.get(*var)));
            let chosen = self.w.select(condition, a, b);
            self.set(*var, chosen);
        }
    }

    /// Whether an arm loads a whole word into variables that hold an earlier iteration's. It has nothing to merge with,
    /// and choosing between the two would wait for the load at once.
    fn loads_ahead(&self, arm: &[Stmt]) -> bool {
        let is_kept = |result: &Value| {
            arm.iter()
                .any(|it| matches!(it, Stmt::Set(var, value) if value == result && self.held[var.index()].is_none()))
        };
        arm.iter().any(|stmt| {
            matches!(stmt, Stmt::Load { results, access }
                if results.len() as u32 * self.old.buffer(access.buffer).scalar.bytes() >= Gpu::CUDA.word_bytes
                    && results.iter().all(is_kept))
        })
    }

    /// Runs a folded arm whether or not `condition` comes out as `holds`, and gives what it would have assigned.
    fn speculate(&mut self, arm: Block, condition: Value, holds: bool) -> FxHashMap<Var, Value> {
        let (mut renamed, mut assigned) = (FxHashMap::default(), FxHashMap::default());
        for mut stmt in arm {
            stmt.operands_mut(|operand| *operand = *renamed.get(operand).unwrap_or(operand));
            if let Some(access) = stmt.access_mut() {
                let is_taken = if holds { condition } else { self.w.not(condition) };
                access.allowed = self.w.binary(BinaryOp::And, is_taken, access.allowed);
            }
            match stmt {
                Stmt::Set(var, value) => _ = assigned.insert(var, value),
                Stmt::Let(result, Op::Get(var)) => _ = renamed.insert(result, self.get(var)),
                Stmt::Let(result, Op::Check(check)) => {
                    let is_skipped = if holds { self.w.not(condition) } else { condition };
                    let condition = self.w.binary(BinaryOp::Or, is_skipped, check.condition);
                    renamed.insert(result, self.w.op(Scalar::Bool, Op::Check(Check { condition, ..check })));
                }
                Stmt::Let(result, op) => _ = renamed.insert(result, self.w.op(self.w.b.type_of(result), op)),
                Stmt::Load { results, access } => {
                    let loaded = self.load(access, results.len());
                    renamed.extend(results.into_iter().zip(loaded));
                }
                _ => unreachable!("no other statement has a cost of speculation"),
            }
        }
        self.speculated.extend(renamed);
        assigned
    }

    /// `None` for a statement that must not run unless it is reached.
    fn speculation_cost(&self, stmt: &Stmt) -> Option<usize> {
        match stmt {
            Stmt::Set(..) | Stmt::Let(_, Op::Const(_) | Op::Get(_) | Op::Input(_) | Op::Select(..)) => Some(0),
            Stmt::Let(_, Op::Binary(BinaryOp::Div | BinaryOp::Rem, _, divisor)) => {
                self.w.b.as_constant(*divisor).filter(|divisor| divisor.ty.is_int()).map(|_| 4)
            }
            Stmt::Let(_, Op::Math(..) | Op::Unary(UnaryOp::Sqrt, _) | Op::AssumeUniform(..)) => None,
            Stmt::Let(_, Op::Check(_)) => (self.extra == Extra::PredicatesLoads).then_some(4),
            Stmt::Let(_, Op::Atomic { op, access, .. }) => {
                let is_total = arith::combining(*op).is_some() && self.w.b.as_constant(access.index).is_some();
                (self.extra == Extra::PredicatesLoads && is_total).then_some(4)
            }
            Stmt::Let(_, op) => op.is_pure().then_some(1),
            Stmt::Load { access, .. } => {
                (self.extra == Extra::PredicatesLoads && self.old.is_read_only(access.buffer)).then_some(4)
            }
            _ => None,
        }
    }

    /// The body of a loop that stays one.
    fn loop_body(&mut self, body: &[Stmt]) -> Block {
        let mut assigned = Vec::new();
        walk(body, &mut |stmt| assigned.extend(if let Stmt::Set(var, _) = stmt { Some(*var) } else { None }));
        self.lose(assigned);
        self.nested(body).0
    }

    fn fold_loop(&mut self, body: &[Stmt], loc: Loc) {
        let outer = |value: Value| self.w.b.as_constant(self.values[value.index()]);
        let held = |var: Var| self.w.b.as_constant(self.held[var.index()]?);
        let written = self.w.b.kernel.values.len();
        let trip_count = self.unroller.as_ref().and_then(|unroller| unroller.trip_count(body, outer, held, written));
        for _ in 0..trip_count.unwrap_or(0) {
            self.block(body);
        }
        if !self.w.b.has_exited() {
            let body = self.loop_body(body);
            self.w.b.push(Stmt::Loop { body, loc });
        }
    }

    fn fold_for(&mut self, mut new: For, old: &For) {
        let ty = self.old.type_of(old.counter);
        if let [Some(start), Some(end), Some(step)] = [old.start, old.end, old.step].map(|value| self.constant(value)) {
            let (start, end, step) =
                (start.as_int(), end.as_int() + i128::from(old.inclusive), i128::from(step.bits.max(1)));
            let iterations = ((end - start).max(0) + step - 1) / step;
            let written = self.w.b.kernel.values.len();
            if iterations <= 1
                || self.unroller.as_ref().is_some_and(|unroller| unroller.unrolls(old, iterations, written))
            {
                for iteration in 0..iterations {
                    self.values[old.counter.index()] = self.w.int(ty, start + iteration * step);
                    self.block(&old.body);
                }
                return;
            }
            if ty.holds(end + step) {
                (new.end, new.inclusive, new.may_wrap) = (self.w.int(ty, end), false, false);
            }
        }
        new.counter = self.w.b.kernel.new_value(ty);
        self.values[old.counter.index()] = new.counter;
        new.body = self.loop_body(&old.body);
        self.w.b.push(Stmt::For(new));
    }
}
