//! The order, the dominators and the loops of a function's blocks.

use super::{Block, Function};

pub struct Graph {
    /// The blocks that can be reached, in reverse postorder.
    pub order: Vec<Block>,
    nodes: Vec<Node>,
}

#[derive(Clone, Default)]
struct Node {
    /// Its place in the order.
    rank: usize,
    sources: Vec<Block>,
    /// Its immediate dominator.
    parent: Option<Block>,
    /// The numbers that it and those that it dominates have in a walk of the dominator tree.
    subtree: std::ops::Range<usize>,
    /// The header of its innermost loop.
    header: Option<Block>,
}

impl Graph {
    pub fn new(func: &Function) -> Graph {
        let mut graph = Graph { order: reverse_postorder(func), nodes: vec![Node::default(); func.blocks.len()] };
        for (rank, &block) in graph.order.iter().enumerate() {
            graph.nodes[block.index()].rank = rank;
            func[block].end.edges().iter().for_each(|edge| graph.nodes[edge.to.index()].sources.push(block));
        }
        graph.find_dominators();
        graph.find_loops();
        graph
    }

    /// The blocks that jump to this one.
    pub fn sources(&self, block: Block) -> &[Block] {
        &self.nodes[block.index()].sources
    }

    pub fn dominates(&self, above: Block, below: Block) -> bool {
        self.nodes[above.index()].subtree.contains(&self.nodes[below.index()].subtree.start)
    }

    /// The header of the innermost loop that has this block.
    pub fn header(&self, block: Block) -> Option<Block> {
        self.nodes[block.index()].header
    }

    /// The last block that always runs before the innermost loop that has this one.
    pub fn before_loop(&self, block: Block) -> Option<Block> {
        self.nodes[self.header(block)?.index()].parent
    }

    /// Structured code has only loops with one entry, so one pass over the forward edges is enough.
    fn find_dominators(&mut self) {
        let Graph { order, nodes } = self;
        for &block in order.iter() {
            let rank = |block: Block| nodes[block.index()].rank;
            let common = |mut a: Block, mut b: Block| {
                while a != b {
                    let later = if rank(a) > rank(b) { &mut a } else { &mut b };
                    *later = nodes[later.index()].parent.unwrap_or(order[0]);
                }
                a
            };
            let earlier = nodes[block.index()].sources.iter().copied().filter(|&source| rank(source) < rank(block));
            nodes[block.index()].parent = earlier.reduce(common);
        }
        let mut sizes = vec![1; nodes.len()];
        for block in order.iter().rev() {
            nodes[block.index()].parent.inspect(|parent| sizes[parent.index()] += sizes[block.index()]);
        }
        let mut next = vec![0; nodes.len()];
        for block in order.iter().map(|block| block.index()) {
            let start = nodes[block].parent.map_or(0, |parent| next[parent.index()]);
            nodes[block].parent.inspect(|parent| next[parent.index()] += sizes[block]);
            (nodes[block].subtree, next[block]) = (start..start + sizes[block], start + 1);
        }
    }

    /// Outer loops come first in the order, so inner ones have the last word.
    fn find_loops(&mut self) {
        for header in self.order.clone() {
            let mut pending = self.sources(header).to_vec();
            pending.retain(|&source| self.dominates(header, source));
            if !pending.is_empty() {
                self.nodes[header.index()].header = Some(header);
            }
            while let Some(block) = pending.pop() {
                if self.nodes[block.index()].header.replace(header) != Some(header) {
                    pending.extend(self.sources(block));
                }
            }
        }
    }
}

fn reverse_postorder(func: &Function) -> Vec<Block> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; func.blocks.len()]);
    let mut path = vec![(Block(0), func[Block(0)].end.edges().iter())];
    while let Some((block, edges)) = path.last_mut() {
        match edges.next_back() {
            Some(edge) if std::mem::replace(&mut is_seen[edge.to.index()], true) => {}
            Some(edge) => path.push((edge.to, func[edge.to].end.edges().iter())),
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}
