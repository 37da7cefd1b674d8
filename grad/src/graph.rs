//! What depends on what in a kernel.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use kern_ir::{BufferId, Label, Value, Var};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Value(Value),
    Var(Var),
    Buffer(BufferId),
    Label(Label),
    /// Whether a stretch of code runs.
    Control(u32),
}

impl From<Value> for Node {
    fn from(value: Value) -> Node {
        Node::Value(value)
    }
}

impl From<Var> for Node {
    fn from(var: Var) -> Node {
        Node::Var(var)
    }
}

impl From<BufferId> for Node {
    fn from(buffer: BufferId) -> Node {
        Node::Buffer(buffer)
    }
}

/// When a step of a host function reads, and when it writes.
pub type Time = [i32; 2];

/// An edge without a time holds always.
#[derive(Default)]
pub struct Graph {
    edges: FxHashMap<Node, Vec<(Node, Option<Time>)>>,
}

impl Graph {
    pub fn add(&mut self, from: impl Into<Node>, to: impl Into<Node>) {
        self.edges.entry(from.into()).or_default().push((to.into(), None));
    }

    pub fn add_at(&mut self, from: Node, to: Node, time: Time) {
        self.edges.entry(from).or_default().push((to, Some(time)));
    }

    /// Its times are negated.
    pub fn reversed(&self) -> Graph {
        let mut reversed = Graph::default();
        for (from, (to, time)) in self.edges.iter().flat_map(|(from, all)| all.iter().map(move |edge| (from, edge))) {
            reversed.edges.entry(*to).or_default().push((*from, time.map(|[read, written]| [-written, -read])));
        }
        reversed
    }

    /// All that these nodes lead to in the order of time, each with the earliest time that it is reached.
    pub fn earliest(&self, starts: impl IntoIterator<Item = Node>) -> FxHashMap<Node, i32> {
        let mut waiting: BinaryHeap<_> = starts.into_iter().map(|node| Reverse((i32::MIN, node))).collect();
        let mut reached = FxHashMap::default();
        while let Some(Reverse((now, node))) = waiting.pop() {
            if let Entry::Vacant(entry) = reached.entry(node) {
                entry.insert(now);
                let edges =
                    self.edges.get(&node).into_iter().flatten().map(|(to, time)| (*to, time.unwrap_or([now; 2])));
                waiting.extend(edges.filter(|(_, [read, _])| now <= *read).map(|(to, [_, then])| Reverse((then, to))));
            }
        }
        reached
    }

    /// All that these nodes lead to, each with the tag of the first that does.
    pub fn reach<T: Copy>(&self, starts: impl IntoIterator<Item = (Node, T)>) -> FxHashMap<Node, T> {
        let mut reached = FxHashMap::default();
        for (start, tag) in starts {
            let mut waiting = vec![start];
            while let Some(node) = waiting.pop() {
                if let Entry::Vacant(entry) = reached.entry(node) {
                    entry.insert(tag);
                    waiting.extend(self.edges.get(&node).into_iter().flatten().map(|(to, _)| to));
                }
            }
        }
        reached
    }
}
