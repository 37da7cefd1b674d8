//! The reverse sweep.
//!
//! A *frame* is the kernel's body or one turn of a loop, so each of its statements runs at most once. Its forward sweep
//! keeps every value, and its reverse sweep then visits the same statements from the last:
//!
//! ```text
//! v1 = load x[v0]             v1 = load x[v0]
//! v2 = sin(v1)          =>    g2 = load grad_y[v0]
//! store v2 to y[v0]           store g2 * cos(v1) to grad_x[v0]
//! ```
//!
//! Far more is written than that, and [`prune`](crate::prune) takes the rest away.

mod adjoints;
mod checkpoints;
mod loops;
mod memory;
mod sweep;
mod tape;
mod tiles;
mod uses;

use kern_ir::tile::{Hints, Tile, TileOp};
use kern_ir::{Block, BufferId, Builder, Form, Input, Kernel, Label, Loc, Op, Signature, Stmt, Value, Var};
use rustc_hash::{FxHashMap, FxHashSet};

use self::adjoints::Adjoints;
use self::loops::Entered;
use self::memory::Array;
use self::sweep::Sweep;
use self::tiles::TileState;
use self::uses::{Uses, free_values};
use crate::activity::{Activity, carriers};
use crate::code::Code;
use crate::footprint::Footprint;
use crate::graph::Node;
use crate::header::Header;
use crate::hooks::{Hook, Hooks};
use crate::prune::prune;
use crate::rules;
use crate::stages::{Scratch, Stages};
use crate::tiles::{Tiles, unit, without_units};

#[derive(Clone, Copy)]
enum Cleared {
    Var(Var),
    Tile(Tile),
}

pub struct Reverse<'k> {
    pub b: Builder,
    old: &'k Kernel,
    hooks: &'k Hooks,
    activity: &'k Activity,
    header: &'k Header,
    uses: Uses<'k>,
    /// What stands for each of the forward's values, variables, labels and buffers in the code that is being written.
    values: FxHashMap<Value, Value>,
    vars: Vec<Var>,
    labels: FxHashMap<Label, Label>,
    buffers: Vec<Option<BufferId>>,
    /// Each change of `values`, with what was there before.
    trail: Vec<(Value, Option<Value>)>,
    /// The variables that hold the values of nested blocks for the reverse sweep.
    kept: FxHashMap<Value, Var>,
    /// For a statement that may exit, whether it did not.
    passed: FxHashMap<*const Stmt, Var>,
    entered: FxHashMap<*const Stmt, Entered>,
    /// For each open frame, how many of the forward's loops are around it, and the variables that it starts by clearing.
    frames: Vec<(usize, Vec<Cleared>)>,
    tiles: TileState,
    adjoints: Adjoints,
    arrays: Vec<Array>,
    scratch: Vec<Scratch>,
    /// What holds gradients.
    effects: FxHashSet<Node>,
    /// The checks that count, since they repeat no other.
    checks: FxHashSet<Node>,
    /// Whether this is the kernel's first sweep, and whether that only counts what its tapes must hold.
    is_first: bool,
    is_counting: bool,
}

impl Code for Reverse<'_> {
    fn b(&mut self) -> &mut Builder {
        &mut self.b
    }
}

impl<'k> Reverse<'k> {
    /// Starts a kernel or a host function with the header's signature.
    pub fn new(old: &'k Kernel, hooks: &'k Hooks, activity: &'k Activity, header: &'k Header) -> Reverse<'k> {
        let kernel = Kernel {
            signature: Signature { form: old.signature.form.clone(), ..header.signature.clone() },
            unchecked: old.unchecked,
            vars: old.vars.clone(),
            sites: old.sites.clone(),
            places: old.places.clone(),
            sources: old.sources.clone(),
            ..Kernel::default()
        };
        Reverse {
            b: Builder::new(kernel),
            old,
            hooks,
            activity,
            header,
            uses: Uses::of(old),
            values: FxHashMap::default(),
            vars: (0..old.vars.len() as u32).map(Var).collect(),
            labels: FxHashMap::default(),
            buffers: vec![None; old.buffers.len()],
            trail: Vec::new(),
            kept: FxHashMap::default(),
            passed: FxHashMap::default(),
            entered: FxHashMap::default(),
            frames: Vec::new(),
            tiles: TileState::default(),
            adjoints: Adjoints::default(),
            arrays: vec![Array::default(); old.buffers.len()],
            scratch: Vec::new(),
            effects: FxHashSet::default(),
            checks: FxHashSet::default(),
            is_first: true,
            is_counting: false,
        }
    }

    /// The gradient of a flat kernel, or of a tile kernel whose operations are units.
    pub fn kernel(mut self, footprints: &[Footprint]) -> Stages {
        self.place_arrays(footprints);
        let mut main = self.frame(0, |this| {
            this.load_cells();
            this.open_tapes();
            this.sweep(&this.old.body, Sweep::Frame);
            this.is_first = false;
            this.open_gradients();
            this.back(&this.old.body);
            this.close_gradients();
        });
        let (results, checks) = (self.results(), std::mem::take(&mut self.checks));
        let mut live = prune(&mut main, &|node| results.contains(&node) || checks.contains(&node), &|_| Vec::new());
        let tapes = self.counted_tapes(&live);
        let count = (!tapes.is_empty()).then(|| {
            let (mut count, totals) = self.count_writes(&tapes);
            live.extend(prune(&mut count, &|node| totals.contains(&node) || self.checks.contains(&node), &|_| {
                Vec::new()
            }));
            live.extend(totals);
            count
        });
        self.scratch.retain(|it| live.contains(&it.buffer.into()) || results.contains(&it.buffer.into()));
        if self.is_tiled() {
            self.drop_needless_fills(&main);
            let first = self.nested(|this| this.write_op(TileOp::Kernel(Hints::default()), Loc::KERNEL));
            main = without_units([first, main].concat());
        }
        Stages { tables: self.b.finish(), scratch: self.scratch, count, main }
    }

    fn is_tiled(&self) -> bool {
        matches!(self.old.signature.form, Form::Blocks { .. })
    }

    /// Writes a closed block, whose values and gradients stay in it.
    pub fn block(&mut self, body: impl FnOnce(&mut Self)) -> Block {
        let mark = self.trail.len();
        self.b.open();
        self.adjoints.open();
        self.tiles.open.push(Default::default());
        body(self);
        self.settle();
        self.settle_tiles();
        for (old, before) in self.trail.drain(mark..).rev() {
            match before {
                Some(before) => self.values.insert(old, before),
                None => self.values.remove(&old),
            };
        }
        self.b.close()
    }

    pub fn frame(&mut self, depth: usize, body: impl FnOnce(&mut Self)) -> Block {
        self.frames.push((depth, Vec::new()));
        let body = self.block(body);
        let (_, cleared) = self.frames.pop().unwrap_or_default();
        self.nested(|this| {
            for variable in cleared {
                match variable {
                    Cleared::Var(var) => {
                        let zero = this.zero(this.b.kernel.vars[var.index()]);
                        this.set(var, zero);
                    }
                    Cleared::Tile(tile) => this.clear_tile(tile),
                }
            }
            this.b.extend(body);
        })
    }

    /// Has a variable cleared by the frame of the code that so many loops are around.
    fn clear_in(&mut self, depth: usize, variable: Cleared) {
        let frame = self.frames.iter().rposition(|(own, _)| *own <= depth).unwrap_or(0);
        self.frames[frame].1.push(variable);
    }

    /// Gets the values that a statement takes from outside it.
    fn bring_into_scope(&mut self, stmt: &Stmt) {
        free_values(std::slice::from_ref(stmt)).into_iter().for_each(|value| _ = self.value(value));
    }

    pub fn bind(&mut self, old: Value, new: Value) {
        self.trail.push((old, self.values.insert(old, new)));
    }

    /// One of the forward's values. If it is out of scope, an index or a condition is computed again, so that the
    /// optimiser can tell what it is.
    pub fn value(&mut self, old: Value) -> Value {
        if let Some(new) = self.values.get(&old) {
            return *new;
        }
        let new = match self.uses.recomputed.get(&old) {
            Some(&op) => self.compute(old, op),
            None => self.b.get(self.kept[&old]),
        };
        self.bind(old, new);
        new
    }

    fn back(&mut self, block: &'k [Stmt]) {
        let mut end = block.len();
        for (at, stmt) in block.iter().enumerate().rev() {
            if let Some(&passed) = self.passed.get(&std::ptr::from_ref(stmt)) {
                let (condition, rest) = (self.b.get(passed), &block[at + 1..end]);
                let then = self.block(|this| rest.iter().rev().for_each(|stmt| this.back_stmt(stmt)));
                self.b.push(Stmt::If { condition, then, otherwise: Block::new(), loc: Loc::KERNEL });
                end = at + 1;
            }
        }
        block[..end].iter().rev().for_each(|stmt| self.back_stmt(stmt));
    }

    /// Whether a statement itself has a part in the reverse sweep.
    pub fn is_active(&self, stmt: &Stmt) -> bool {
        let has_active_result = |value: &Value| match self.hooks.of.get(value) {
            Some(&Hook::Result(call)) => self.hooks.calls[call].results.iter().any(|it| self.activity.is_active(*it)),
            _ => self.activity.is_active(*value),
        };
        match stmt {
            Stmt::Set(var, _) => self.activity.is_active(*var),
            Stmt::Store { access, .. } | Stmt::Let(_, Op::Atomic { access, .. }) => {
                self.activity.is_active(access.buffer)
            }
            _ => stmt.results().iter().any(has_active_result),
        }
    }

    /// The values that the reverse of a statement without blocks may read.
    pub fn needs(&self, stmt: &Stmt) -> Vec<Value> {
        let mut values = stmt.results().to_vec();
        stmt.operands(|operand| values.push(*operand));
        if let Some(&Hook::Result(call)) = values.first().and_then(|result| self.hooks.of.get(result)) {
            values.extend(&self.hooks.calls[call].arguments);
        }
        values
    }

    pub fn back_stmt(&mut self, stmt: &'k Stmt) {
        if !stmt.any(&mut |stmt| self.is_active(stmt)) {
            return;
        }
        match stmt {
            Stmt::Let(_, Op::Atomic { access, operands, .. }) => self.back_write(access, operands, false),
            Stmt::Let(result, _) if let Some(&Hook::Result(call)) = self.hooks.of.get(result) => {
                if self.hooks.calls[call].results[0] == *result {
                    self.back_call(&self.hooks.calls[call]);
                }
            }
            Stmt::Let(result, op) => self.back_op(*result, op),
            &Stmt::Set(var, value) => {
                let g = self.take_var(var);
                self.give(value, g);
            }
            Stmt::Load { results, access } => self.back_load(access, results),
            Stmt::Store { values, access } => self.back_write(access, values, true),
            Stmt::If { condition, then, otherwise, loc } => {
                let condition = self.value(*condition);
                let [then, otherwise] = [then, otherwise].map(|arm| self.block(|this| this.back(arm)));
                self.b.push(Stmt::If { condition, then, otherwise, loc: *loc });
            }
            _ if unit(stmt).is_some() => self.back_tiles(stmt),
            Stmt::Scope { body, .. } => self.back(body),
            _ => self.back_loop(stmt),
        }
    }

    fn back_op(&mut self, result: Value, old: &Op) {
        let Some(g) = self.take(result) else { return };
        match *old {
            Op::Get(var) => return self.give_var(var, g),
            Op::Input(Input::Scalar { param, item }) => return self.give_param(param, item, g),
            _ => {}
        }
        let (mut op, mut operands, mut carried) = (old.clone(), Vec::new(), Vec::new());
        op.operands_mut(|operand| operands.push(std::mem::replace(operand, self.value(*operand))));
        carriers(self.old, self.hooks, result, old, |operand| carried.push(operand));
        let new = self.value(result);
        for (at, operand) in operands.into_iter().enumerate() {
            if carried.contains(&operand) && self.activity.is_active(operand) {
                let share = rules::share(&mut self.b, &op, new, at, g);
                self.give(operand, share);
            }
        }
    }
}
