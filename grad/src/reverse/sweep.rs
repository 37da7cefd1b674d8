//! The forward sweep: a copy of the forward's code, which writes no output.

use kern_ir::{Block, Input, Op, Scalar, Stmt, Value, Var};

use super::{Cleared, Reverse};
use crate::code::Code;
use crate::tiles::unit;

#[derive(Clone, Copy, PartialEq)]
pub enum Sweep {
    /// Nothing is reversed after it.
    Plain,
    /// The outermost block of a frame, whose values stay in scope.
    Frame,
    Nested,
}

impl<'k> Reverse<'k> {
    /// A variable that is zero at the start of the current frame.
    pub(super) fn frame_var(&mut self, ty: Scalar) -> Var {
        let var = self.b.kernel.new_var(ty);
        self.clear_in(usize::MAX, Cleared::Var(var));
        var
    }

    pub(super) fn keep(&mut self, value: Value) -> Var {
        let var = self.frame_var(self.b.type_of(value));
        self.set(var, value);
        var
    }

    pub(super) fn sweep(&mut self, block: &'k [Stmt], sweep: Sweep) {
        for (at, stmt) in block.iter().enumerate() {
            match stmt {
                _ if unit(stmt).is_some() => self.sweep_tiles(stmt, sweep),
                Stmt::Loop { .. } | Stmt::For(_) if sweep != Sweep::Plain => self.enter(stmt),
                _ => self.copy(stmt, |this, nested| {
                    this.sweep(nested, if sweep == Sweep::Plain { sweep } else { Sweep::Nested })
                }),
            }
            if sweep == Sweep::Nested && !matches!(stmt, Stmt::For(_)) {
                for &result in stmt.results() {
                    let var = self.keep(self.values[&result]);
                    self.kept.insert(result, var);
                }
            }
            if sweep != Sweep::Plain && at + 1 < block.len() && self.uses.exits.contains_key(&std::ptr::from_ref(stmt))
            {
                let yes = self.b.constant(true);
                let passed = self.keep(yes);
                self.passed.insert(stmt, passed);
            }
        }
    }

    /// Copies a statement. `fill` writes each block in it.
    pub fn copy(&mut self, old: &'k Stmt, mut fill: impl FnMut(&mut Self, &'k Block)) {
        let mut stmt = kern_opt::head(old);
        match &mut stmt {
            Stmt::Let(old, Op::Atomic { op, access, operands }) => {
                self.write(access, operands, Some(*op));
                // Whatever needs the old value was refused or removed.
                let zero = self.zero(self.old.type_of(*old));
                return self.bind(*old, zero);
            }
            Stmt::Store { values, access } => return self.write(access, values, None),
            Stmt::Load { results, access } => return self.read(access, results),
            Stmt::Let(value, op) => {
                let new = self.compute(*value, op);
                self.checks
                    .extend((self.is_first && matches!(op, Op::Check(_))).then_some(crate::graph::Node::Value(new)));
                return self.bind(*value, new);
            }
            Stmt::Sync { .. } | Stmt::Fence | Stmt::Print { .. } | Stmt::RequireUniform { .. } => return,
            Stmt::Set(var, _) => *var = self.vars[var.index()],
            Stmt::Exit { label, .. } => *label = self.labels[label],
            Stmt::Scope { label, .. } => {
                let new = self.b.kernel.new_label();
                self.labels.insert(std::mem::replace(label, new), new);
            }
            Stmt::For(counted) => {
                let new = self.b.kernel.new_value(Scalar::I64);
                self.bind(std::mem::replace(&mut counted.counter, new), new);
            }
            Stmt::If { .. } | Stmt::Loop { .. } => {}
        }
        stmt.operands_mut(|operand| *operand = self.value(*operand));
        stmt.blocks_mut().zip(old.blocks()).for_each(|(new, old)| *new = self.block(|this| fill(this, old)));
        self.b.push(stmt);
    }

    pub(super) fn compute(&mut self, value: Value, op: &Op) -> Value {
        let mut op = op.clone();
        op.operands_mut(|operand| *operand = self.value(*operand));
        match &mut op {
            Op::AssumeUniform(_, copied) => return *copied,
            Op::Get(var) => *var = self.vars[var.index()],
            Op::Input(Input::Scalar { param, .. }) => *param = self.header.primal[*param as usize].unwrap_or(*param),
            _ => {}
        }
        self.b.define(self.old.type_of(value), op)
    }
}
