//! The gradients of values and variables, while they are added up.

use std::collections::BTreeMap;

use kern_ir::{BinaryOp, Op, Stmt, Value, Var, walk_mut};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Cleared, Reverse};
use crate::code::{Code, gradient_type};
use crate::graph::Node;
use crate::hooks::{Call, Rule};

#[derive(Default)]
pub struct Adjoints {
    /// For each open block, what it has given to each value so far.
    pending: Vec<BTreeMap<Value, Value>>,
    /// What blocks that have ended gave to a value, and all that a variable has.
    pub vars: FxHashMap<Node, Var>,
    /// Those of them that the current block has just cleared.
    cleared: FxHashSet<Var>,
    /// The same for each scalar of a value parameter.
    pub params: BTreeMap<(u32, u32), Var>,
}

impl Adjoints {
    pub fn open(&mut self) {
        self.pending.push(BTreeMap::new());
        self.cleared.clear();
    }
}

impl Reverse<'_> {
    fn new_adjoint(&mut self, ty: kern_ir::Scalar, depth: usize) -> Var {
        let var = self.b.kernel.new_var(gradient_type(ty));
        self.clear_in(depth, Cleared::Var(var));
        self.effects.insert(var.into());
        var
    }

    pub(super) fn adjoint_var(&mut self, node: Node) -> Var {
        if let Some(var) = self.adjoints.vars.get(&node) {
            return *var;
        }
        let var = match node {
            Node::Value(value) => self.new_adjoint(self.old.type_of(value), self.uses.depth[&node]),
            Node::Var(var) => self.new_adjoint(self.old.vars[var.index()], 0),
            _ => unreachable!("only values and variables have adjoints here"),
        };
        self.adjoints.vars.insert(node, var);
        var
    }

    /// Ends a block's share of the gradients.
    pub(super) fn settle(&mut self) {
        for (value, g) in self.adjoints.pending.pop().unwrap_or_default() {
            let var = self.adjoint_var(value.into());
            self.increase(var, g);
        }
        self.adjoints.cleared.clear();
    }

    /// Adds to a value's gradient.
    pub fn give(&mut self, value: Value, g: Value) {
        if self.activity.is_active(value) {
            let (g, top) = (self.b.cast(g, gradient_type(self.old.type_of(value))), self.adjoints.pending.len() - 1);
            let sum = self.adjoints.pending[top].get(&value).copied().map_or(g, |before| self.add(before, g));
            self.adjoints.pending[top].insert(value, sum);
        }
    }

    /// A value's whole gradient, where the reverse sweep meets its definition.
    pub(super) fn take(&mut self, value: Value) -> Option<Value> {
        let pending = self.adjoints.pending.last_mut()?.remove(&value);
        let settled = self.adjoints.vars.get(&value.into()).copied().map(|var| self.drain(var));
        pending.into_iter().chain(settled).reduce(|a, b| self.add(a, b))
    }

    fn drain(&mut self, var: Var) -> Value {
        let (g, zero) = (self.b.get(var), self.zero(self.b.kernel.vars[var.index()]));
        self.set(var, zero);
        self.adjoints.cleared.insert(var);
        g
    }

    pub(super) fn take_var(&mut self, var: Var) -> Value {
        let adjoint = self.adjoint_var(var.into());
        self.drain(adjoint)
    }

    pub(super) fn give_var(&mut self, var: Var, g: Value) {
        let adjoint = self.adjoint_var(var.into());
        if self.adjoints.cleared.remove(&adjoint) { self.set(adjoint, g) } else { _ = self.increase(adjoint, g) }
    }

    pub(super) fn give_param(&mut self, param: u32, item: u32, g: Value) {
        let var =
            self.adjoints.params.get(&(param, item)).copied().unwrap_or_else(|| self.new_adjoint(self.b.type_of(g), 0));
        self.adjoints.params.insert((param, item), var);
        self.increase(var, g);
    }

    /// Applies a supplied derivative. Its results are zero if all that flows in is.
    pub(super) fn back_call(&mut self, call: &Call) {
        let gradients: Vec<_> = call.results.iter().map(|result| self.take(*result)).collect();
        let Some(rule) = call.rule else {
            return gradients[0].into_iter().for_each(|g| self.give(call.arguments[0], g));
        };
        let mut inputs: Vec<_> = call.arguments.iter().map(|argument| self.value(*argument)).collect();
        let mut flows = self.b.constant(false);
        for (result, g) in call.results.iter().zip(gradients) {
            let ty = self.old.type_of(*result);
            inputs.push(match g {
                Some(g) => {
                    let is_nonzero = self.with(BinaryOp::Ne, g, 0);
                    flows = self.b.binary(BinaryOp::Or, flows, is_nonzero);
                    self.b.cast(g, ty)
                }
                None => self.zero(ty),
            });
        }
        for (argument, g) in call.arguments.iter().zip(self.splice(&self.hooks.rules[rule], inputs)) {
            if self.b.type_of(g).is_float() {
                let zero = self.zero(self.b.type_of(g));
                let g = self.b.select(flows, g, zero);
                self.give(*argument, g);
            }
        }
    }

    /// Copies a rule's body, and gives its outputs.
    fn splice(&mut self, rule: &Rule, inputs: Vec<Value>) -> Vec<Value> {
        let mut values: FxHashMap<_, _> = rule.inputs.iter().copied().zip(inputs).collect();
        let (mut body, mut vars) = (rule.body.clone(), FxHashMap::default());
        let (mut labels, mut buffers) = (FxHashMap::default(), FxHashMap::default());
        walk_mut(&mut body, &mut |stmt| {
            stmt.operands_mut(|operand| *operand = values[operand]);
            for result in stmt.results_mut() {
                let new = self.b.kernel.new_value(self.hooks.types[result.index()]);
                values.insert(std::mem::replace(result, new), new);
            }
            if let Some(access) = stmt.access_mut() {
                let old = self.old.buffer(access.buffer);
                access.buffer = *buffers
                    .entry(access.buffer)
                    .or_insert_with(|| self.new_buffer(&old.name, old.scalar, old.storage.clone()));
            }
            match stmt {
                Stmt::Set(var, _) | Stmt::Let(_, Op::Get(var)) => {
                    *var = *vars.entry(*var).or_insert_with(|| self.b.kernel.new_var(self.old.vars[var.index()]));
                }
                Stmt::Scope { label, .. } | Stmt::Exit { label, .. } => {
                    *label = *labels.entry(*label).or_insert_with(|| self.b.kernel.new_label());
                }
                Stmt::Let(value, Op::Check(_)) => _ = self.checks.insert((*value).into()),
                _ => {}
            }
        });
        remove_markers(&mut body);
        self.b.extend(body);
        rule.outputs.iter().map(|output| values[output]).collect()
    }
}

fn remove_markers(block: &mut Vec<Stmt>) {
    block.retain(|stmt| !matches!(stmt, Stmt::RequireUniform { .. } | Stmt::Print { .. }));
    block.iter_mut().flat_map(Stmt::blocks_mut).for_each(remove_markers);
}
