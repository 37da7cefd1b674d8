//! Activity analysis. A number is *varied* if it depends on a differentiated input, *useful* if it reaches an output
//! whose gradient flows in, and *active* if it is both. Indices and conditions carry neither.
//!
//! An integer is varied only if it holds a float's bits, so that they are seen if they come back.

use std::sync::Arc;

use kern_ir::tile::TileOp;
use kern_ir::{AtomicOp, Input, Kernel, Loc, Op, Scalar, Stmt, Storage, UnaryOp, Value, walk};
use rustc_hash::FxHashMap;

use crate::graph::{Graph, Node};
use crate::hooks::{Hook, Hooks};
use crate::host::arrays::Arrays;
use crate::tiles::operation;
use crate::{Reason, Refusal};

/// The ways that a gradient can take through a kernel.
pub struct Flow {
    pub forward: Graph,
    backward: Graph,
    /// What stands for each parameter.
    params: Vec<Vec<Node>>,
}

pub struct Activity {
    /// From what time on.
    varied: FxHashMap<Node, i32>,
    /// Until what time, negated.
    useful: FxHashMap<Node, i32>,
}

/// Calls `visit` on each operand that a gradient of the result reaches.
pub fn carriers(kernel: &Kernel, hooks: &Hooks, result: Value, op: &Op, mut visit: impl FnMut(Value)) {
    let ty = kernel.type_of(result);
    match (hooks.of.get(&result), op) {
        (Some(Hook::Stop), _) => {}
        _ if ty == Scalar::Bool => {}
        (Some(&Hook::Result(call)), _) => {
            let call = &hooks.calls[call];
            let carries = |value: Value| call.rule.is_none() || kernel.type_of(value).is_float();
            call.arguments.iter().filter(|argument| carries(result) && carries(**argument)).for_each(|it| visit(*it));
        }
        (_, Op::Unary(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc | UnaryOp::RoundEven, _)) => {}
        (_, Op::Cast(a)) if ty.is_int() && kernel.type_of(*a).is_float() => {}
        (_, &Op::Shuffle { value, .. }) => visit(value),
        (_, Op::Atomic { .. }) => {}
        _ => op.operands(|operand| visit(*operand)),
    }
}

impl Flow {
    /// A host function has `arrays`, and `reaches` then says what flows where in each callee.
    pub fn of(
        kernel: &Kernel,
        hooks: &Hooks,
        arrays: Option<&Arrays>,
        reaches: &mut dyn FnMut(&Arc<Kernel>) -> Vec<Vec<bool>>,
    ) -> Flow {
        let (mut forward, mut params) = (Graph::default(), vec![Vec::new(); kernel.signature.params.len()]);
        for (id, buffer) in crate::buffers(kernel) {
            if let Storage::Param(param) = buffer.storage {
                params[param as usize].push(id.into());
            }
        }
        arrays.into_iter().for_each(|arrays| arrays.connect_views(kernel, &mut forward));
        let mut skipped = 0;
        walk(&kernel.body, &mut |stmt| match stmt {
            _ if skipped > 0 => skipped -= 1,
            // The arithmetic of a product has bit tricks in it.
            _ if let Some(op @ TileOp::Product { to, .. }) = operation(kernel, stmt) => {
                op.sources().iter().for_each(|from| forward.add(from.buffer, to.buffer));
                skipped = stmt.blocks().map(|body| kern_ir::size(body)).sum();
            }
            _ if arrays.is_some_and(|arrays| arrays.connect(kernel, stmt, &mut forward, reaches)) => {}
            &Stmt::Let(value, Op::Input(Input::Scalar { param, .. })) => params[param as usize].push(value.into()),
            &Stmt::Let(value, Op::Get(var)) => forward.add(var, value),
            Stmt::Let(old, Op::Atomic { access, operands, .. }) => {
                operands.iter().for_each(|operand| forward.add(*operand, access.buffer));
                forward.add(access.buffer, *old);
            }
            Stmt::Let(value, op) => carriers(kernel, hooks, *value, op, |operand| forward.add(operand, *value)),
            &Stmt::Set(var, value) => forward.add(value, var),
            Stmt::Load { results, access } => results.iter().for_each(|result| forward.add(access.buffer, *result)),
            Stmt::Store { values, access } => values.iter().for_each(|value| forward.add(*value, access.buffer)),
            _ => {}
        });
        Flow { backward: forward.reversed(), forward, params }
    }

    /// The activity, given which parameters are varied and which are useful.
    pub fn activity(&self, varied: &[bool], useful: &[bool]) -> Activity {
        let reach = |graph: &Graph, chosen: &[bool]| {
            let nodes =
                self.params.iter().zip(chosen).filter(|(_, is_chosen)| **is_chosen).flat_map(|(nodes, _)| nodes);
            graph.earliest(nodes.copied())
        };
        Activity { varied: reach(&self.forward, varied), useful: reach(&self.backward, useful) }
    }

    /// The parameters that these flow into.
    pub fn reached(&self, from: &[bool]) -> Vec<bool> {
        let reached = self.activity(from, &[]).varied;
        self.params.iter().map(|nodes| nodes.iter().any(|node| reached.contains_key(node))).collect()
    }
}

impl Activity {
    pub fn is_active(&self, node: impl Into<Node>) -> bool {
        let node = node.into();
        self.varied.contains_key(&node) && self.useful.contains_key(&node)
    }

    pub fn is_varied_at(&self, node: Node, time: i32) -> bool {
        self.varied.get(&node).is_some_and(|first| *first <= time)
    }

    pub fn is_useful_at(&self, node: Node, time: i32) -> bool {
        self.useful.get(&node).is_some_and(|last| *last <= -time)
    }

    /// Refuses the first statement that carries a gradient and has no derivative.
    pub fn check(&self, kernel: &Kernel, hooks: &Hooks) -> Result<(), Refusal> {
        let mut first = None;
        walk(&kernel.body, &mut |stmt| {
            let found = match stmt {
                Stmt::Let(value, _) if let Some(Hook::Bits(loc)) = hooks.of.get(value) => {
                    self.is_active(*value).then_some((Reason::Bitcast, *loc))
                }
                Stmt::Let(_, Op::Atomic { op, access, .. }) if !matches!(op, AtomicOp::Add | AtomicOp::Load) => {
                    self.is_active(access.buffer).then_some((Reason::Atomic, access.loc))
                }
                // A conversion to 8 bits has a gradient, which only a conversion back can take.
                Stmt::Let(value, op @ (Op::Unary(..) | Op::Binary(..) | Op::Cast(_))) if self.is_active(*value) => {
                    let mut has_bits = false;
                    op.operands(|operand| has_bits |= self.is_active(*operand) && !kernel.type_of(*operand).is_float());
                    has_bits.then_some((Reason::Bitcast, Loc::KERNEL))
                }
                _ => stmt.access().and_then(|access| {
                    let buffer = kernel.buffer(access.buffer);
                    let is_narrow = !buffer.scalar.is_float() && !matches!(buffer.storage, Storage::Local { .. });
                    (is_narrow && self.is_active(access.buffer)).then_some((Reason::Narrow, access.loc))
                }),
            };
            first = first.take().or(found);
        });
        first.map_or(Ok(()), |(reason, loc)| Err(Refusal::at(reason, kernel, loc)))
    }
}
