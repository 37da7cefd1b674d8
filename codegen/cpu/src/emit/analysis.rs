//! What the emitter must know of a tree before it walks it.

use kern_ir::{BufferId, For, Kernel, Label, Loc, Op, Stmt, Var, walk};
use kern_opt::cpu::Items;
use rustc_hash::{FxHashMap, FxHashSet};

/// A value that takes at most this many operations from the thread's index is computed again, rather than saved.
const LONGEST_RECIPE: u32 = 12;

/// Statements are numbered in order, and the end of each that has blocks takes a number too.
pub type Position = u32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: Position,
    pub end: Position,
}

#[derive(Clone, Copy, Default)]
pub struct ValueFacts<'a> {
    pub definition: Option<&'a Op>,
    /// The region that defines it.
    pub home: Option<Label>,
    /// Whether code outside that region reads it.
    pub crosses: bool,
    /// How many operations make it from the thread's index and the block's own values, if few do.
    pub recipe: Option<u32>,
}

#[derive(Clone, Copy, Default)]
pub struct VarFacts {
    first_mention: Option<Position>,
    /// After this it is never read, also not in a later iteration of a loop.
    pub last_use: Position,
    pub assignments: u32,
}

pub struct Analysis<'a> {
    pub values: Vec<ValueFacts<'a>>,
    pub vars: Vec<VarFacts>,
    spans: FxHashMap<*const Stmt, Span>,
    pub size: Position,
    items: FxHashMap<Loc, Items>,
    /// For each buffer, whether it is a tile, or is touched outside the loops over items.
    is_common: Vec<bool>,
    is_in_items: bool,
    regions: &'a FxHashSet<Label>,
    region: Option<Label>,
    /// Where each enclosing loop starts, and the variables from before it that it reads.
    loops: Vec<(Position, Vec<Var>)>,
}

impl<'a> Analysis<'a> {
    pub fn new(kernel: &'a Kernel, regions: &'a FxHashSet<Label>) -> Analysis<'a> {
        let values = vec![ValueFacts::default(); kernel.values.len()];
        let vars = vec![VarFacts::default(); kernel.vars.len()];
        let (spans, loops) = Default::default();
        let (mut items, mut is_common) = (FxHashMap::default(), vec![false; kernel.buffers.len()]);
        walk(&kernel.body, &mut |stmt| {
            let Some(operation) = kernel.operation(stmt) else { return };
            items.extend(Items::of(operation).map(|items| (items.loc, items)));
            operation.buffers.iter().for_each(|buffer| is_common[buffer.index()] = true);
        });
        let (size, is_in_items) = (0, false);
        let mut analysis =
            Analysis { values, vars, spans, size, items, is_common, is_in_items, regions, region: None, loops };
        kernel.body.iter().for_each(|stmt| analysis.visit(stmt));
        analysis
    }

    /// Of one of the kernel's own statements that has blocks.
    pub fn span(&self, stmt: &Stmt) -> Span {
        self.spans[&std::ptr::from_ref(stmt)]
    }

    /// `Some` for a tile kernel's loop over items.
    pub fn items(&self, counted: &For) -> Option<Items> {
        self.items.get(&counted.loc).copied()
    }

    /// Whether all the lanes of such loops share a local buffer.
    pub fn is_common(&self, buffer: BufferId) -> bool {
        self.has_items() && self.is_common[buffer.index()]
    }

    pub fn has_items(&self) -> bool {
        !self.items.is_empty()
    }

    pub fn is_region(&self, label: Label) -> bool {
        self.regions.contains(&label)
    }

    /// The variables that a statement assigns and that are read at `position` or later, in order.
    pub fn assigned(&self, stmt: &Stmt, position: Position) -> Vec<Var> {
        let mut vars = Vec::new();
        walk(std::slice::from_ref(stmt), &mut |stmt| match stmt {
            Stmt::Set(var, _) if self.vars[var.index()].last_use >= position => vars.push(*var),
            _ => {}
        });
        vars.sort_unstable();
        vars.dedup();
        vars
    }

    fn visit(&mut self, stmt: &'a Stmt) {
        self.size += 1;
        let start = self.size;
        stmt.operands(|operand| {
            let facts = &mut self.values[operand.index()];
            facts.crosses |= facts.home.is_some() && facts.home != self.region;
        });
        stmt.results().iter().for_each(|result| self.values[result.index()].home = self.region);
        stmt.access().inspect(|access| self.is_common[access.buffer.index()] |= !self.is_in_items);
        match stmt {
            Stmt::Let(_, Op::Get(var)) => {
                let facts = &mut self.vars[var.index()];
                let first = *facts.first_mention.get_or_insert(start);
                facts.last_use = start;
                if let Some((_, carried)) = self.loops.iter_mut().find(|(start, _)| *start > first) {
                    carried.push(*var);
                }
            }
            Stmt::Let(value, op) => {
                let recipe = self.recipe(op);
                let facts = &mut self.values[value.index()];
                (facts.definition, facts.recipe) = (Some(op), recipe);
            }
            Stmt::Set(var, _) => {
                let facts = &mut self.vars[var.index()];
                facts.first_mention.get_or_insert(start);
                facts.assignments += 1;
            }
            Stmt::Loop { .. } | Stmt::For(_) => self.loops.push((start, Vec::new())),
            Stmt::Scope { label, .. } if self.is_region(*label) => self.region = Some(*label),
            _ => {}
        }
        if stmt.blocks().next().is_none() {
            return;
        }
        let was_in_items = self.is_in_items;
        self.is_in_items |= matches!(stmt, Stmt::For(counted) if self.items(counted).is_some());
        stmt.blocks().flatten().for_each(|nested| self.visit(nested));
        self.is_in_items = was_in_items;
        self.size += 1;
        self.spans.insert(stmt, Span { start, end: self.size });
        match stmt {
            Stmt::Loop { .. } | Stmt::For(_) => {
                let carried = self.loops.pop().map(|(_, carried)| carried).unwrap_or_default();
                carried.into_iter().for_each(|var| self.vars[var.index()].last_use = self.size);
            }
            Stmt::Scope { label, .. } if self.is_region(*label) => self.region = None,
            _ => {}
        }
    }

    fn recipe(&self, op: &Op) -> Option<u32> {
        let mut steps = (op.is_pure() && !matches!(op, Op::Math(..))).then_some(1);
        op.operands(|operand| {
            let facts = &self.values[operand.index()];
            let more = if facts.home.is_none() { Some(0) } else { facts.recipe };
            steps = steps.zip(more).map(|(steps, more)| steps + more);
        });
        steps.filter(|&steps| steps <= LONGEST_RECIPE)
    }
}
