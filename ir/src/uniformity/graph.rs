//! Building and solving the graph of what depends on what.

use rustc_hash::FxHashMap;

use super::by_rank::Tables;
use super::facts::Fact;
use super::{BLOCK, Obligation, Uniformity, Width, loop_id};
use crate::{Access, Group, Kernel, Label, Loc, Stmt, Storage, Value, walk};

pub type NodeId = u32;

/// The node of all that is the same throughout the block.
pub const UNIFORM: NodeId = 0;

/// The items of a thread's array are judged one by one up to this many, and else as a whole.
const SEPARATE_ITEMS: u32 = 64;

#[derive(Clone, Copy)]
pub enum Tag {
    None,
    Origin(Value),
    /// The control inside an `if`, or inside a loop.
    Branch(Loc, bool),
    Exit(Loc),
}

struct Node {
    width: Width,
    tag: Tag,
    /// The input that makes it as narrow as it is.
    cause: Option<NodeId>,
}

pub struct Graph {
    nodes: Vec<Node>,
    /// From an input to the node that depends on it.
    edges: Vec<(NodeId, NodeId)>,
}

impl Graph {
    pub fn add(&mut self, width: Width, tag: Tag, inputs: impl IntoIterator<Item = NodeId>) -> NodeId {
        let node = self.nodes.len() as NodeId;
        self.nodes.push(Node { width, tag, cause: None });
        self.edges.extend(inputs.into_iter().filter(|&input| input != UNIFORM).map(|input| (input, node)));
        node
    }

    pub fn join(&mut self, inputs: impl IntoIterator<Item = NodeId>) -> NodeId {
        let mut inputs: Vec<_> = inputs.into_iter().filter(|&input| input != UNIFORM).collect();
        inputs.dedup();
        if inputs.len() > 1 { self.add(BLOCK, Tag::None, inputs) } else { inputs.pop().unwrap_or(UNIFORM) }
    }

    /// Narrows each node to its narrowest input. The narrowest sources go first, so each node changes once.
    pub fn solve(&mut self) {
        self.edges.sort_unstable();
        let mut sources: Vec<_> = (0..self.nodes.len() as NodeId).filter(|&node| self.width(node) < BLOCK).collect();
        sources.sort_by_key(|&node| self.width(node));
        for source in sources {
            let mut queue = std::collections::VecDeque::from([source]);
            while let Some(input) = queue.pop_front() {
                let (first, width) = (self.edges.partition_point(|edge| edge.0 < input), self.width(input));
                for &(_, user) in self.edges[first..].iter().take_while(|edge| edge.0 == input) {
                    let node = &mut self.nodes[user as usize];
                    if node.width > width {
                        (node.width, node.cause) = (width, Some(input));
                        queue.push_back(user);
                    }
                }
            }
        }
    }

    pub fn width(&self, node: NodeId) -> Width {
        self.nodes[node as usize].width
    }

    /// The tags on the way from a node back to what narrows it.
    pub fn causes(&self, node: NodeId) -> impl Iterator<Item = Tag> {
        std::iter::successors(Some(&self.nodes[node as usize]), |node| Some(&self.nodes[node.cause? as usize]))
            .map(|node| node.tag)
    }
}

/// The cells that were assigned on one way through some statements, and what they then hold.
type Changes = FxHashMap<usize, Fact>;

struct OpenScope {
    label: Label,
    /// The length of the trail at its start.
    mark: usize,
    exits: Vec<Changes>,
}

pub struct Builder<'k> {
    pub kernel: &'k Kernel,
    pub result: Uniformity,
    pub tables: Tables,
    pub values: Vec<Fact>,
    /// The variables, and then the items of each local buffer.
    pub cells: Vec<Fact>,
    buffer_cells: Vec<std::ops::Range<usize>>,
    /// Each assignment's cell and what it held before, so that a branch can be undone.
    trail: Vec<(usize, Fact)>,
    scopes: Vec<OpenScope>,
    pub control: NodeId,
    /// The exits whose scopes have not ended: each one's depth in `scopes`, and its control.
    exits: Vec<(usize, NodeId)>,
}

pub fn build(kernel: &Kernel) -> Uniformity {
    let mut graph = Graph { nodes: Vec::new(), edges: Vec::new() };
    graph.add(BLOCK, Tag::None, []);
    let mut cells = kernel.vars.len();
    let buffer_cells = kernel.buffers.iter().map(|buffer| {
        let start = cells;
        cells += if let Storage::Local { len } = buffer.storage {
            if len <= SEPARATE_ITEMS { len as usize } else { 1 }
        } else {
            0
        };
        start..cells
    });
    let (buffer_cells, form) = (buffer_cells.collect(), &kernel.signature.form);
    let block = if matches!(form, crate::Form::Flat(_)) { BLOCK } else { form.block_size().next_power_of_two() };
    let (loops, iterations) = Default::default();
    let mut builder = Builder {
        kernel,
        result: Uniformity { graph, block, values: Vec::new(), loops, iterations, obligations: Vec::new() },
        tables: Tables::new(form.block()),
        values: vec![UNIFORM.into(); kernel.values.len()],
        cells: vec![UNIFORM.into(); cells],
        buffer_cells,
        trail: Vec::new(),
        scopes: Vec::new(),
        control: UNIFORM,
        exits: Vec::new(),
    };
    builder.block(&kernel.body);
    Uniformity { values: builder.values.iter().map(|fact| fact.node).collect(), ..builder.result }
}

impl Builder<'_> {
    pub fn graph(&mut self) -> &mut Graph {
        &mut self.result.graph
    }

    pub fn node(&self, value: Value) -> NodeId {
        self.values[value.index()].node
    }

    fn assign(&mut self, cell: usize, fact: Fact) {
        self.trail.push((cell, std::mem::replace(&mut self.cells[cell], fact)));
    }

    fn changes_since(&self, mark: usize) -> Changes {
        self.trail[mark..].iter().map(|&(cell, _)| (cell, self.cells[cell])).collect()
    }

    fn undo(&mut self, mark: usize) {
        for (cell, old) in self.trail.drain(mark..).rev() {
            self.cells[cell] = old;
        }
    }

    /// Goes on from where several ways meet. It says whether any does.
    fn merge(&mut self, ways: &[Changes]) -> bool {
        let mut cells: Vec<_> = ways.iter().flat_map(|changes| changes.keys().copied()).collect();
        cells.sort_unstable();
        cells.dedup();
        for cell in cells {
            let facts: Vec<_> = ways.iter().map(|changes| *changes.get(&cell).unwrap_or(&self.cells[cell])).collect();
            let merged = if let [only] = facts[..] {
                only
            } else {
                self.graph().join(facts.iter().map(|fact| fact.node)).into()
            };
            self.assign(cell, merged);
        }
        !ways.is_empty()
    }

    /// It says whether the block's end can be reached.
    fn block(&mut self, block: &[Stmt]) -> bool {
        block.iter().all(|stmt| self.stmt(stmt))
    }

    /// Follows one way through a block, and takes its assignments back.
    fn way(&mut self, block: &[Stmt], control: NodeId) -> Option<Changes> {
        let mark = self.trail.len();
        self.control = control;
        let changes = self.block(block).then(|| self.changes_since(mark));
        self.undo(mark);
        changes
    }

    /// The control after a statement: as before it, without the threads that have left for further out.
    fn reconverge(&mut self, before: NodeId, first_exit: usize) -> NodeId {
        let inner = self.exits.split_off(first_exit);
        self.exits.extend(inner.into_iter().filter(|(depth, _)| *depth < self.scopes.len()));
        let left: Vec<_> = self.exits[first_exit..].iter().map(|(_, control)| *control).collect();
        self.control = self.graph().join([before].into_iter().chain(left));
        self.control
    }

    pub fn require(&mut self, node: NodeId, group: Group, loc: Loc, is_control: bool) {
        if node != UNIFORM {
            self.result.obligations.push(Obligation { node, group, loc, is_control });
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> bool {
        let (control, first_exit) = (self.control, self.exits.len());
        let mut goes_on = true;
        match stmt {
            Stmt::Let(value, op) => self.values[value.index()] = self.op(*value, op),
            Stmt::Set(var, value) => self.store(var.index(), self.values[value.index()]),
            Stmt::Load { results, access } => {
                results.iter().enumerate().for_each(|(at, result)| self.load(*result, access, at))
            }
            Stmt::Store { values, access } => {
                for (at, value) in values.iter().enumerate() {
                    let (cells, is_exact) = self.cells_of(access, at);
                    for cell in cells {
                        let may_stay = [self.node(*value), self.node(access.index), self.cells[cell].node];
                        let fact =
                            if is_exact { self.values[value.index()] } else { self.graph().join(may_stay).into() };
                        self.store(cell, fact);
                    }
                }
            }
            Stmt::If { condition, then, otherwise, loc } => {
                let condition = self.node(*condition);
                let decision = if condition == UNIFORM {
                    UNIFORM
                } else {
                    self.graph().add(BLOCK, Tag::Branch(*loc, false), [condition])
                };
                let inside = self.graph().join([decision, control]);
                let ways: Vec<_> = [then, otherwise].into_iter().filter_map(|block| self.way(block, inside)).collect();
                goes_on = self.merge(&ways);
                self.reconverge(control, first_exit);
            }
            Stmt::Loop { body, .. } => {
                self.visit_loop(stmt, body, UNIFORM);
                goes_on = false;
            }
            Stmt::For(counted) => {
                let goes_on = self.for_control(counted);
                let decision = self.graph().add(BLOCK, Tag::Branch(counted.loc, true), [goes_on]);
                self.visit_loop(stmt, &counted.body, decision);
            }
            Stmt::Scope { label, body } => {
                self.scopes.push(OpenScope { label: *label, mark: self.trail.len(), exits: Vec::new() });
                let end = self.way(body, control);
                let ways: Vec<_> = self.scopes.pop().into_iter().flat_map(|scope| scope.exits).chain(end).collect();
                goes_on = self.merge(&ways);
                self.reconverge(control, first_exit);
            }
            Stmt::Exit { label, loc } => {
                if let Some(depth) = self.scopes.iter().rposition(|scope| scope.label == *label) {
                    let (changes, exit) = (
                        self.changes_since(self.scopes[depth].mark),
                        self.graph().add(BLOCK, Tag::Exit(*loc), [control]),
                    );
                    self.scopes[depth].exits.push(changes);
                    self.exits.push((depth, exit));
                }
                goes_on = false;
            }
            Stmt::Sync { group, loc, .. } => self.require(control, *group, *loc, true),
            Stmt::RequireUniform { group, values, loc } => {
                self.require(control, *group, *loc, true);
                values.iter().for_each(|value| self.require(self.node(*value), *group, *loc, false));
            }
            Stmt::Fence | Stmt::Print { .. } => {}
        }
        goes_on
    }

    fn store(&mut self, cell: usize, fact: Fact) {
        let control = self.control;
        let node = self.graph().join([fact.node, control]);
        self.assign(cell, Fact { node, ..fact });
    }

    fn visit_loop(&mut self, stmt: &Stmt, body: &[Stmt], decision: NodeId) {
        let (before, first_exit) = (self.control, self.exits.len());
        let mut assigned = Vec::new();
        walk(body, &mut |stmt| match stmt {
            Stmt::Set(var, _) => assigned.push(var.index()),
            Stmt::Store { access, .. } => assigned.extend(self.buffer_cells[access.buffer.index()].clone()),
            _ => {}
        });
        assigned.sort_unstable();
        assigned.dedup();
        for cell in assigned {
            let first = self.cells[cell].node;
            let any_iteration = self.graph().add(BLOCK, Tag::None, [first]);
            self.assign(cell, any_iteration.into());
        }
        let iteration = self.graph().add(BLOCK, Tag::None, [decision, before]);
        if let Some(id) = loop_id(stmt) {
            let twin = self.result.loops.get(&id).copied();
            let both = self.graph().join(twin.into_iter().chain([iteration]));
            self.result.loops.insert(id, both);
        }
        for (cell, last) in self.way(body, iteration).unwrap_or_default() {
            let edge = (last.node, self.cells[cell].node);
            self.graph().edges.push(edge);
        }
        // A thread that leaves the loop is missing from all its later iterations, also before the place where it left.
        let remaining = self.reconverge(before, first_exit);
        self.graph().edges.push((remaining, iteration));
    }

    /// The cells that scalar `at` of an access may touch, and whether it is sure to touch all of them.
    fn cells_of(&self, access: &Access, at: usize) -> (std::ops::Range<usize>, bool) {
        let all = self.buffer_cells[access.buffer.index()].clone();
        let index = self.values[access.index.index()].table.and_then(|table| self.tables.constant(table));
        let item =
            index.and_then(|index| usize::try_from(index.as_int() + i128::from(access.offset) + at as i128).ok());
        let is_separate = self.kernel.buffer(access.buffer).storage == Storage::Local { len: all.len() as u32 };
        match item.filter(|item| is_separate && *item < all.len()) {
            Some(item) => (all.start + item..all.start + item + 1, true),
            None => (all, false),
        }
    }

    fn load(&mut self, result: Value, access: &Access, at: usize) {
        let (cells, is_exact) = self.cells_of(access, at);
        let is_local = matches!(self.kernel.buffer(access.buffer).storage, Storage::Local { .. });
        self.values[result.index()] = if is_exact {
            self.cells[cells.start]
        } else if is_local || self.kernel.is_read_only(access.buffer) {
            let inputs: Vec<_> = cells
                .map(|cell| self.cells[cell].node)
                .chain([self.node(access.index), self.node(access.allowed)])
                .collect();
            self.graph().join(inputs).into()
        } else {
            self.source(result, 1)
        };
    }
}
