//! What depends on the order of the threads, which a second run cannot repeat: an atomic's old value, and what one
//! thread hands to another. A gradient that needs any of it is refused, and any other runs without it.

use kern_ir::{AtomicOp, Block, BufferId, Constant, Kernel, Label, Loc, Op, Stmt, Value, walk};
use rustc_hash::FxHashMap;

use crate::activity::Activity;
use crate::graph::{Graph, Node};
use crate::hooks::{Hook, Hooks};
use crate::{Reason, Refusal};

/// Control and data dependence.
struct Dependence<'k> {
    hooks: &'k Hooks,
    graph: Graph,
    controls: u32,
    /// For each statement, what decides whether and where it happens.
    decided_by: FxHashMap<*const Stmt, Node>,
    /// The exits so far whose scopes are still open.
    exits: Vec<(Label, Node)>,
}

/// The body without what depends on the order. `is_private` says whether no two threads meet in a buffer.
pub fn without_order(
    kernel: &Kernel,
    hooks: &Hooks,
    activity: &Activity,
    is_private: impl Fn(BufferId) -> bool,
) -> Result<Block, Refusal> {
    let (mut sources, mut handover) = (Vec::new(), None);
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::Let(old, Op::Atomic { op, access, .. }) => {
            sources.push((Node::Value(*old), access.loc));
            handover = handover.or((*op == AtomicOp::Load).then_some(access.loc));
        }
        Stmt::Fence => handover = handover.or(sources.last().map(|(_, loc)| *loc)).or(Some(Loc::KERNEL)),
        _ => {}
    });
    let Some(&(_, first)) = sources.first() else { return Ok(kernel.body.clone()) };
    if let Some(loc) = handover.map(|loc| if loc == Loc::KERNEL { first } else { loc }) {
        let shared = crate::buffers(kernel).filter(|(id, _)| !kernel.is_read_only(*id) && !is_private(*id));
        sources.extend(shared.map(|(id, _)| (Node::Buffer(id), loc)));
    }
    let (graph, decided_by, exits) = Default::default();
    let mut dependence = Dependence { hooks, graph, controls: 0, decided_by, exits };
    dependence.block(&kernel.body, Node::Control(0));
    let tainted = dependence.graph.reach(sources);
    Slicer { kernel, activity, tainted, decided_by: dependence.decided_by }.block(&kernel.body)
}

impl Dependence<'_> {
    fn control(&mut self, outer: Node) -> Node {
        self.controls += 1;
        self.graph.add(outer, Node::Control(self.controls));
        Node::Control(self.controls)
    }

    /// What decides whether code runs that these exits would skip.
    fn past_exits(&mut self, control: Node, from: usize) {
        self.exits[from..].iter().for_each(|(_, exit)| self.graph.add(*exit, control));
    }

    fn block(&mut self, block: &[Stmt], mut control: Node) {
        for stmt in block {
            let (own, exits) = (self.control(control), self.exits.len());
            self.decided_by.insert(stmt, own);
            self.stmt(stmt, own);
            stmt.blocks().for_each(|nested| self.block(nested, own));
            match stmt {
                Stmt::Scope { label, .. } => self.exits.retain(|(target, _)| target != label),
                Stmt::Loop { .. } | Stmt::For(_) => self.past_exits(own, exits),
                _ => {}
            }
            if self.exits.len() > exits {
                control = self.control(control);
                self.past_exits(control, exits);
            }
        }
    }

    fn stmt(&mut self, stmt: &Stmt, own: Node) {
        let mut stored: &[Value] = &[];
        match stmt {
            Stmt::Store { values, .. } | Stmt::Let(_, Op::Atomic { operands: values, .. }) => stored = values,
            Stmt::Load { access, .. } => self.graph.add(access.buffer, own),
            &Stmt::Let(_, Op::Get(var)) => self.graph.add(var, own),
            Stmt::Let(result, _) if let Some(Hook::Result(call)) = self.hooks.of.get(result) => {
                self.hooks.calls[*call].arguments.iter().for_each(|argument| self.graph.add(*argument, own));
            }
            &Stmt::Set(var, _) => self.graph.add(own, var),
            &Stmt::Exit { label, .. } => self.exits.push((label, own)),
            _ => {}
        }
        match stmt.access() {
            Some(access) => [access.index, access.allowed].into_iter().for_each(|value| self.graph.add(value, own)),
            None => stmt.operands(|operand| self.graph.add(*operand, own)),
        }
        if let Some(access) = stmt.access().filter(|_| !stored.is_empty()) {
            self.graph.add(own, access.buffer);
            stored.iter().for_each(|value| self.graph.add(*value, access.buffer));
        }
        stmt.results().iter().for_each(|result| self.graph.add(own, *result));
    }
}

struct Slicer<'k> {
    kernel: &'k Kernel,
    activity: &'k Activity,
    /// With the atomic that is the cause.
    tainted: FxHashMap<Node, Loc>,
    decided_by: FxHashMap<*const Stmt, Node>,
}

impl Slicer<'_> {
    fn block(&self, block: &[Stmt]) -> Result<Block, Refusal> {
        let mut kept = Block::new();
        for stmt in block {
            let cause = self.tainted.get(&self.decided_by[&std::ptr::from_ref(stmt)]);
            let writes = stmt.access().filter(|_| !matches!(stmt, Stmt::Load { .. }));
            let results = stmt.results().iter().filter(|result| self.activity.is_active(**result));
            let reaches_result = results.filter_map(|result| self.tainted.get(&Node::Value(*result))).next();
            let reaches_place = cause.filter(|_| writes.is_some_and(|access| self.activity.is_active(access.buffer)));
            if let Some(loc) = reaches_result.or(reaches_place) {
                return Err(Refusal::at(Reason::OldValue, self.kernel, *loc));
            }
            let mut nested = stmt.blocks().map(|nested| self.block(nested)).collect::<Result<Vec<_>, _>>()?;
            if cause.is_none() {
                let mut stmt = kern_opt::head(stmt);
                stmt.blocks_mut().zip(nested.drain(..)).for_each(|(block, sliced)| *block = sliced);
                kept.push(stmt);
            } else if nested.is_empty() {
                let zero = |value: &Value| Stmt::Let(*value, Op::Const(Constant::zero(self.kernel.type_of(*value))));
                kept.extend(stmt.results().iter().map(zero));
            }
        }
        Ok(kept)
    }
}
