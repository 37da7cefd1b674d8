//! Loops, whose turns are reversed from the last.
//!
//! A turn's frame needs the *state* that the turn began with: those of the variables, value arrays and overwritten
//! elements that the loop changes and the gradient reads. A sum has none, so its loop just runs backwards. Any other
//! runs forward again from [checkpoints](super::checkpoints).

use kern_ir::tile::Tile;
use kern_ir::{BinaryOp, Block, BufferId, For, Scalar, Stmt, Storage, Value, Var};

use super::sweep::Sweep;
use super::uses::{exposed, written};
use super::{Cleared, Reverse};
use crate::code::Code;
use crate::graph::Node;
use crate::prune::prune;

/// What the forward sweep notes where a loop begins.
pub struct Entered {
    /// Counts the turns, unless the bounds tell.
    turns: Option<Var>,
    /// What the loop reads, with a copy of how that was.
    snapshots: Vec<(Node, Held)>,
}

/// Where one part of the state is.
#[derive(Clone, Copy)]
pub enum Held {
    Var(Var),
    Local(BufferId, u32),
    Tile(Tile),
    /// An array parameter, as it was when its tape had this length.
    Tape(BufferId, Var),
}

/// A part that a loop changes: at its start, and in the turn that runs.
pub struct Part {
    pub first: Held,
    pub working: Held,
    /// What is live if the part is needed.
    node: Node,
}

fn body_of(the_loop: &Stmt) -> &Block {
    the_loop.blocks().next().expect("a loop has a body")
}

impl<'k> Reverse<'k> {
    fn local_len(&self, buffer: BufferId) -> Option<u32> {
        if let Storage::Local { len } = self.b.kernel.buffer(buffer).storage { Some(len) } else { None }
    }

    fn local_like(&mut self, buffer: BufferId, len: u32) -> BufferId {
        self.new_buffer("", self.b.kernel.buffer(buffer).scalar, Storage::Local { len })
    }

    pub(super) fn copy_local(&mut self, len: u32, [to, from]: [(BufferId, Value); 2]) {
        self.each(len, |this, item| {
            let [to_index, from_index] = [to.1, from.1].map(|start| this.add(start, item));
            let value = this.load_at(from.0, from_index);
            this.store(to.0, to_index, value);
        });
    }

    /// Runs a loop in a frame's forward sweep.
    pub(super) fn enter(&mut self, the_loop: &'k Stmt) {
        let (nodes, zero) = (exposed(self.old, body_of(the_loop)), self.index(0));
        let snapshots =
            nodes.into_iter().filter_map(|node| Some((node, self.snapshot(node, the_loop, zero)?))).collect();
        let may_exit = self.uses.exits.contains_key(&std::ptr::from_ref(the_loop));
        let turns = (may_exit || matches!(the_loop, Stmt::Loop { .. })).then(|| self.keep(zero));
        self.entered.insert(the_loop, Entered { turns, snapshots });
        self.copy(the_loop, |this, body| {
            if let Some(turns) = turns {
                let one = this.index(1);
                this.increase(turns, one);
            }
            this.sweep(body, Sweep::Plain);
        });
    }

    fn snapshot(&mut self, node: Node, the_loop: &Stmt, zero: Value) -> Option<Held> {
        let is_set_before = self.uses.is_written_outside(node, the_loop);
        match node {
            _ if !self.uses.changes_from(node, the_loop) => None,
            Node::Var(var) if is_set_before => {
                let value = self.b.get(self.vars[var.index()]);
                Some(Held::Var(self.keep(value)))
            }
            Node::Buffer(old) if let Some(tape) = &self.arrays[old.index()].tape => {
                let length = self.b.get(tape.length);
                Some(Held::Tape(old, self.keep(length)))
            }
            Node::Buffer(old) if is_set_before && let Some(&shape) = self.uses.tile_variables.get(&old) => {
                let tile = self.get_tile(Tile { buffer: self.buffers[old.index()]?, shape });
                Some(Held::Tile(self.keep_tile(tile)))
            }
            Node::Buffer(old) if is_set_before || self.arrays[old.index()].cell.is_some() => {
                let buffer = self.buffers[old.index()]?;
                let len = self.local_len(buffer)?;
                let copy = self.local_like(buffer, len);
                self.copy_local(len, [(copy, zero), (buffer, zero)]);
                Some(Held::Local(copy, len))
            }
            _ => None,
        }
    }

    /// Gives the loop new variables and value arrays to write, and its snapshots to read. It gives the parts that it
    /// changes, and the arrays that it only reads.
    pub(super) fn rename(
        &mut self,
        changed: &[Node],
        snapshots: Vec<(Node, Held)>,
    ) -> (Vec<Part>, Vec<(BufferId, Var)>) {
        for node in changed {
            match *node {
                Node::Var(var) => self.vars[var.index()] = self.b.kernel.new_var(self.old.vars[var.index()]),
                Node::Buffer(old)
                    if let Some((it, Some(len))) = self.buffers[old.index()].map(|it| (it, self.local_len(it))) =>
                {
                    self.buffers[old.index()] = Some(self.local_like(it, len));
                }
                _ => {}
            }
        }
        let (mut parts, mut read) = (Vec::new(), Vec::new());
        for (node, first) in snapshots {
            let buffer = |this: &Self, old: BufferId| this.buffers[old.index()].expect("it has a snapshot");
            match (node, first, changed.contains(&node)) {
                (Node::Var(var), Held::Var(held), false) => self.vars[var.index()] = held,
                (Node::Buffer(old), Held::Local(held, _) | Held::Tile(Tile { buffer: held, .. }), false) => {
                    self.buffers[old.index()] = Some(held)
                }
                (Node::Buffer(old), Held::Tile(tile), _) => {
                    let buffer = buffer(self, old);
                    parts.push(Part { first, working: Held::Tile(Tile { buffer, ..tile }), node: buffer.into() });
                }
                (_, Held::Tape(old, length), false) => read.push((old, length)),
                (Node::Var(var), ..) => {
                    let var = self.vars[var.index()];
                    parts.push(Part { first, working: Held::Var(var), node: var.into() });
                }
                (Node::Buffer(old), Held::Local(_, len), _) => {
                    parts.push(Part {
                        first,
                        working: Held::Local(buffer(self, old), len),
                        node: buffer(self, old).into(),
                    });
                }
                (_, Held::Tape(old, _), _) => {
                    let working = Held::Tape(old, self.tape(old).length);
                    parts.push(Part { first, working, node: buffer(self, old).into() });
                }
                _ => unreachable!("a snapshot is of its node's kind"),
            }
        }
        (parts, read)
    }

    /// Runs one turn of a loop. Any exit just ends it.
    fn run_turn(&mut self, the_loop: &'k Stmt, counter: Value, sweep: Sweep) {
        if let Stmt::For(counted) = the_loop {
            self.bind(counted.counter, counter);
        }
        let Some(exits) = self.uses.exits.get(&std::ptr::from_ref(the_loop)) else {
            return self.sweep(body_of(the_loop), sweep);
        };
        let label = self.b.kernel.new_label();
        self.labels.extend(exits.iter().map(|exit| (*exit, label)));
        let body =
            self.block(|this| this.sweep(body_of(the_loop), if sweep == Sweep::Frame { Sweep::Nested } else { sweep }));
        self.b.push(Stmt::Scope { label, body });
    }

    pub(super) fn back_loop(&mut self, the_loop: &'k Stmt) {
        self.bring_into_scope(the_loop);
        let entered = self.entered.remove(&std::ptr::from_ref(the_loop)).expect("the forward sweep has entered it");
        let (outer, changed) = ((self.vars.clone(), self.buffers.clone()), written(body_of(the_loop)));
        let (mut parts, read) = self.rename(&changed, entered.snapshots);
        let [counter, earlier] = [(); 2].map(|()| self.b.kernel.new_value(Scalar::I64));
        let mut turn = self.frame(self.uses.loop_depth[&std::ptr::from_ref(the_loop)], |this| {
            this.clear_own_adjoints(&changed, the_loop);
            this.run_turn(the_loop, counter, Sweep::Frame);
            this.back(body_of(the_loop));
        });
        let is_effect = |node| self.effects.contains(&node) || self.checks.contains(&node);
        let mut live = prune(&mut turn, &is_effect, &|node| self.kept_with(node));
        let needed: Vec<_> = parts.iter().map(|part| part.node).filter(|node| live.contains(node)).collect();
        let advance = (!needed.is_empty()).then(|| {
            let mut advance = self.block(|this| this.run_turn(the_loop, earlier, Sweep::Plain));
            let roots: Vec<_> =
                needed.iter().flat_map(|node| self.kept_with(*node)).chain(needed.iter().copied()).collect();
            live.extend(prune(&mut advance, &|node| roots.contains(&node), &|node| self.kept_with(node)));
            advance
        });
        for (old, length) in
            read.into_iter().filter(|(old, _)| outer.1[old.index()].is_some_and(|it| live.contains(&it.into())))
        {
            let length = self.b.get(length);
            self.rewind(old, length);
        }
        parts.retain(|part| live.contains(&part.node));
        match (advance, the_loop) {
            (None, Stmt::For(it)) if entered.turns.is_none() && !it.may_wrap && self.has_unit_step(it) => {
                let [start, end] = [it.start, it.end].map(|bound| self.value(bound));
                self.backwards([start, end], |this, at| this.with_counter(counter, at, turn));
            }
            (advance, _) => {
                let turns = if let Some(turns) = entered.turns { self.b.get(turns) } else { self.turns(the_loop) };
                let run = |counter, body| {
                    move |this: &mut Self, turn: Value| {
                        let at = this.counter_at(the_loop, turn);
                        this.with_counter(counter, at, body);
                    }
                };
                match advance {
                    Some(advance) => self.checkpoints(turns, &parts, run(earlier, advance), run(counter, turn)),
                    None => {
                        let zero = self.index(0);
                        self.backwards([zero, turns], run(counter, turn));
                    }
                }
            }
        }
        (self.vars, self.buffers) = outer;
    }

    /// The gradient of a variable that lives in one turn is zero between turns, which the optimiser cannot tell.
    fn clear_own_adjoints(&mut self, changed: &[Node], the_loop: &Stmt) {
        let exposed = exposed(self.old, body_of(the_loop));
        for &node in changed.iter().filter(|node| matches!(node, Node::Var(_)) && !exposed.contains(node)) {
            if self.activity.is_active(node) && !self.uses.is_read_outside(node, the_loop) {
                let adjoint = self.adjoint_var(node);
                self.clear_in(usize::MAX, Cleared::Var(adjoint));
            }
        }
    }

    fn has_unit_step(&mut self, counted: &For) -> bool {
        let step = self.value(counted.step);
        self.b.as_constant(step) == Some(1i64.into()) && !counted.inclusive
    }

    fn with_counter(&mut self, counter: Value, at: Value, mut body: Block) {
        kern_ir::walk_mut(&mut body, &mut |stmt| stmt.operands_mut(|it| *it = if *it == counter { at } else { *it }));
        self.b.extend(body);
    }

    fn counter_at(&mut self, the_loop: &Stmt, turn: Value) -> Value {
        let Stmt::For(counted) = the_loop else { return turn };
        let [start, step] = [counted.start, counted.step].map(|value| self.value(value));
        let distance = self.mul(turn, step);
        self.add(start, distance)
    }

    /// How many turns a counted loop has.
    fn turns(&mut self, the_loop: &Stmt) -> Value {
        let Stmt::For(counted) = the_loop else { unreachable!("any other loop counts its turns") };
        let [start, end, step] = [counted.start, counted.end, counted.step].map(|value| self.value(value));
        let runs = self.b.binary(if counted.inclusive { BinaryOp::Le } else { BinaryOp::Lt }, start, end);
        let distance = self.sub(end, start);
        let distance = self.with(BinaryOp::Sub, distance, i64::from(!counted.inclusive));
        let [distance, step] = [distance, step].map(|value| self.b.cast(value, Scalar::U64));
        let steps = self.div(distance, step);
        let steps = self.b.cast(steps, Scalar::I64);
        let (turns, zero) = (self.with(BinaryOp::Add, steps, 1), self.index(0));
        self.b.select(runs, turns, zero)
    }

    pub(super) fn backwards(&mut self, [start, end]: [Value; 2], body: impl FnOnce(&mut Self, Value)) {
        let (rising, ends) = (self.b.kernel.new_value(Scalar::I64), self.add(start, end));
        let last = self.with(BinaryOp::Sub, ends, 1);
        let body = self.nested(|this| {
            let falling = this.sub(last, rising);
            body(this, falling);
        });
        self.count(rising, [start, end], body);
    }
}
