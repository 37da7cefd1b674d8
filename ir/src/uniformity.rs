//! Which threads agree on each value, and whether each group reaches its barriers and collectives together.
//!
//! The kernel becomes a graph with a node for each value, each assignment and each point of control. A node is as
//! uniform as the least uniform of its inputs, so a path from a barrier back to what varies is the explanation.
//! This is WGSL's uniformity analysis, with a width in place of yes or no.
//!
//! ```text
//! t = thread_idx.x            width 1
//! w = t / 32                  width 32: `by_rank` tabulates it for each thread
//! if w == 0 {                 control has width 32
//!     barrier()               needs the block: a violation, by way of the `if` and `w`
//! }
//! ```

mod by_rank;
mod facts;
mod graph;
mod iterations;

use rustc_hash::FxHashMap;

use self::graph::{Graph, NodeId, Tag};
use crate::{For, Group, Kernel, Loc, Stmt, Value};

/// How many neighbouring ranks agree: a power of two.
type Width = u32;

/// The width of what the whole block agrees on, whatever its size.
const BLOCK: Width = 1024;

pub struct Uniformity {
    graph: Graph,
    /// The least width that covers the whole block.
    block: Width,
    values: Vec<NodeId>,
    /// The control of each loop's iterations, for the loops that can be reached.
    loops: FxHashMap<LoopId, NodeId>,
    /// The number of iterations of each counted loop that has one for all threads, by its counter.
    iterations: FxHashMap<Value, i64>,
    obligations: Vec<Obligation>,
}

/// A loop's place and the first value that it defines. Only copies of one loop that define nothing can share an id.
type LoopId = (Loc, Option<Value>);

fn loop_id(stmt: &Stmt) -> Option<LoopId> {
    let (Stmt::Loop { loc, .. } | Stmt::For(For { loc, .. })) = stmt else { return None };
    let mut first = None;
    stmt.any(&mut |stmt| {
        first = stmt.results().first().copied();
        first.is_some()
    });
    Some((*loc, first))
}

/// A node that a group must agree on.
struct Obligation {
    node: NodeId,
    group: Group,
    loc: Loc,
    is_control: bool,
}

/// A barrier, collective or argument on which a group may disagree.
#[derive(Debug)]
pub struct Violation {
    pub loc: Loc,
    pub group: Group,
    /// Whether the threads may not get there together, rather than get there with different values.
    pub is_control: bool,
    /// The `return`, `break` or `continue` that only some take.
    pub exit: Option<Loc>,
    /// The branch or loop on which they part, and whether it is a loop.
    pub branch: Option<(Loc, bool)>,
    /// The value that they first differ in.
    pub origin: Option<Value>,
}

fn width_of(group: Group) -> Width {
    if let Group::Warp(width) = group { width } else { BLOCK }
}

impl Uniformity {
    pub fn of(kernel: &Kernel) -> Uniformity {
        let mut uniformity = graph::build(kernel);
        uniformity.graph.solve();
        uniformity
    }

    fn group(&self, node: NodeId) -> Group {
        let width = self.graph.width(node);
        if width >= self.block { Group::Block } else { Group::Warp(width.min(32)) }
    }

    /// The widest group in which all the threads that compute a value together agree on it.
    pub fn value(&self, value: Value) -> Group {
        self.group(self.values[value.index()])
    }

    /// The widest group that takes every iteration of this loop together. `None` unless it is a loop of the kernel
    /// that was analysed, and can be reached.
    pub fn of_loop(&self, stmt: &Stmt) -> Option<Group> {
        Some(self.group(*self.loops.get(&loop_id(stmt)?)?))
    }

    /// As [`Uniformity::of_loop`], with one thread in the place of `None`.
    pub fn turns(&self, stmt: &Stmt) -> Group {
        self.of_loop(stmt).unwrap_or(Group::Warp(1))
    }

    /// The widest group that gets to every barrier and collective together.
    pub fn at_collectives(&self) -> Group {
        let controls = self.obligations.iter().filter(|obligation| obligation.is_control);
        controls.map(|obligation| self.group(obligation.node)).fold(Group::Block, Group::min)
    }

    /// In the order of the kernel's statements.
    pub fn violations(&self) -> impl Iterator<Item = Violation> {
        self.obligations.iter().filter(|obligation| self.group(obligation.node) < obligation.group).map(|obligation| {
            let Obligation { loc, group, is_control, .. } = *obligation;
            let mut violation = Violation { loc, group, is_control, exit: None, branch: None, origin: None };
            for tag in self.graph.causes(obligation.node) {
                match tag {
                    Tag::Exit(loc) if violation.branch.is_none() => violation.exit = Some(loc),
                    Tag::Branch(loc, is_loop) => _ = violation.branch.get_or_insert((loc, is_loop)),
                    Tag::Origin(value) => violation.origin = Some(value),
                    Tag::Exit(_) | Tag::None => {}
                }
            }
            violation
        })
    }
}
