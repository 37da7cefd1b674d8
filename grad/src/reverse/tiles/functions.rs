//! The scalar functions that operations on tiles apply. Each is a frame, with variables and value arrays of its own.

use kern_ir::tile::{Function, Tile, TileOp};
use kern_ir::{Kernel, Loc, Op, Scalar, Stmt, Storage, Value, walk};

use crate::code::{Code, gradient_type};
use crate::graph::Node;
use crate::prune::prune;
use crate::reverse::Reverse;
use crate::reverse::sweep::Sweep;
use crate::reverse::uses::{free_values, written};
use crate::tiles::Tiles;

/// A function as it stands in the forward.
#[derive(Clone, Copy)]
struct Applied<'k> {
    params: &'k [Value],
    body: &'k [Stmt],
    result: Option<Value>,
}

fn applied<'k>(kernel: &'k Kernel, block: &'k [Stmt]) -> Option<Applied<'k>> {
    (0..block.len()).find_map(|at| match kernel.named(&block[at..]) {
        Some(named) if named.operation.name == "tile_function" => {
            let Stmt::RequireUniform { values, .. } = &block[at + 1 + named.expansion.len()] else { return None };
            Some(Applied { params: named.operands, body: named.expansion, result: values.first().copied() })
        }
        _ => block[at].blocks().find_map(|nested| applied(kernel, nested)),
    })
}

impl<'k> Reverse<'k> {
    fn applied(&self, unit: &'k Stmt) -> Applied<'k> {
        applied(self.old, std::slice::from_ref(unit)).expect("this operation has a function")
    }

    /// A function that starts as the forward's does, and then takes the `extra` types. It has only what its result
    /// needs, its checks that count, and if it `writes` its gradients in memory.
    fn function_like(
        &mut self,
        old: Applied<'k>,
        extra: &[Scalar],
        writes: bool,
        body: impl FnOnce(&mut Self, &[Value]) -> Option<Value>,
    ) -> Function {
        let types = old.params.iter().map(|param| self.old.type_of(*param)).chain(extra.iter().copied());
        let params: Vec<_> = types.collect::<Vec<_>>().into_iter().map(|ty| self.b.kernel.new_value(ty)).collect();
        let outer = (
            self.vars.clone(),
            self.buffers.clone(),
            std::mem::take(&mut self.frames),
            std::mem::take(&mut self.adjoints.vars),
        );
        let (changed, mut result) = (written(old.body), None);
        self.rename(&changed, Vec::new());
        let mut body = self.frame(0, |this| {
            old.params.iter().zip(&params).for_each(|(old, new)| this.bind(*old, *new));
            changed.iter().for_each(|node| {
                if let Node::Buffer(array) = *node {
                    this.renew_gradient(array)
                }
            });
            result = body(this, &params[old.params.len()..]);
        });
        (self.vars, self.buffers, self.frames, self.adjoints.vars) = outer;
        let is_memory =
            |node| matches!(node, Node::Buffer(it) if matches!(self.b.kernel.buffer(it).storage, Storage::Param(_)));
        let is_root =
            |node| Some(node) == result.map(Node::Value) || self.checks.contains(&node) || writes && is_memory(node);
        prune(&mut body, &is_root, &|_| Vec::new());
        Function { params, body, result }
    }

    /// Drops the tiles whose items a function does not use.
    fn trimmed(mut from: Vec<Tile>, mut function: Function) -> (Vec<Tile>, Function) {
        let used = [free_values(&function.body), Vec::from_iter(function.result)].concat();
        let items = function.params.split_off(function.params.len() - from.len());
        let mut is_used = items.iter().map(|item| used.contains(item));
        from.retain(|_| is_used.next() == Some(true));
        function.params.extend(items.into_iter().filter(|item| used.contains(item)));
        (from, function)
    }

    pub(super) fn copy_function(&mut self, unit: &'k Stmt, from: &[Tile]) -> (Vec<Tile>, Function) {
        let (old, from) = (self.applied(unit), from.iter().map(|tile| self.tile(*tile)).collect());
        let function = self.function_like(old, &[], false, |this, _| {
            this.sweep(old.body, Sweep::Plain);
            old.result.map(|result| this.value(result))
        });
        Self::trimmed(from, function)
    }

    /// Reverses a `map`, whose result has the gradient `g`, or a `for_each`.
    pub(super) fn back_function(&mut self, unit: &'k Stmt, shape: [u32; 2], from: &[Tile], g: Option<Tile>) {
        let (old, mut touches_memory) = (self.applied(unit), false);
        walk(old.body, &mut |stmt| {
            let is_in_memory =
                stmt.access().is_some_and(|it| matches!(self.old.buffer(it.buffer).storage, Storage::Param(_)));
            touches_memory |= is_in_memory && self.is_active(stmt);
        });
        let mut inputs = [&old.params[2..], &free_values(old.body), old.result.as_slice()].concat();
        let mut seen = rustc_hash::FxHashSet::default();
        walk(old.body, &mut |stmt| seen.extend(stmt.results().iter().copied()));
        inputs.retain(|input| self.activity.is_active(*input) && seen.insert(*input));
        let sources: Vec<_> = from.iter().map(|tile| self.tile(*tile)).chain(g).collect();
        let extra = Vec::from_iter(g.map(|g| self.item_type(g)));
        let reversed = |this: &mut Self, flowing: &[Value]| {
            this.sweep(old.body, Sweep::Frame);
            old.result.into_iter().zip(flowing).for_each(|(result, g)| this.give(result, *g));
            this.back(old.body);
            let take =
                |input: &Value| this.take(*input).unwrap_or_else(|| this.zero(gradient_type(this.old.type_of(*input))));
            inputs.iter().map(take).collect::<Vec<_>>()
        };
        let gradients: Vec<_> = if touches_memory {
            // A function that writes gives no items, so they go through scratch.
            let slots: Vec<_> =
                inputs.iter().map(|it| self.slots_for(gradient_type(self.old.type_of(*it)), shape, 1)).collect();
            let function = self.function_like(old, &extra, true, |this, flowing| {
                let at = [old.params[0], old.params[1]].map(|value| this.value(value));
                for (g, slot) in reversed(this, flowing).into_iter().zip(&slots) {
                    this.at_item(slot, at, |this, access| this.store_all(access, &[g]));
                }
                None
            });
            let (from, function) = Self::trimmed(sources, function);
            self.write_op(TileOp::ForEach { shape, from, function }, Loc::KERNEL);
            slots.iter().map(|slot| self.load_tile(*slot, shape, None)).collect()
        } else {
            let one = |at: usize| {
                let function =
                    self.function_like(old, &extra, false, |this, flowing| Some(reversed(this, flowing)[at]));
                let (from, function) = Self::trimmed(sources.clone(), function);
                match (&from[..], function.params.last()) {
                    ([only], last)
                        if only.shape == shape && function.result.as_ref() == last && !has_checks(&function) =>
                    {
                        *only
                    }
                    _ => self.make(gradient_type(self.old.type_of(inputs[at])), shape, |to| TileOp::Map {
                        to,
                        from,
                        function,
                    }),
                }
            };
            (0..inputs.len()).map(one).collect()
        };
        for (input, g) in inputs.iter().zip(gradients) {
            match old.params[2..].iter().position(|param| param == input) {
                Some(at) => self.give_tile(from[at], g),
                None => self.give_total(*input, g),
            }
        }
    }
}

fn has_checks(function: &Function) -> bool {
    function.body.iter().any(|stmt| stmt.any(&mut |stmt| matches!(stmt, Stmt::Let(_, Op::Check(_)))))
}
