//! A tile kernel's body, with each operation on tiles as one node.

use kern_ir::tile::{TileOp, Window};
use kern_ir::{Builder, Kernel, Loc, Op, Part, Stmt, Value, walk};
use rustc_hash::FxHashSet;

use crate::writer::head;

pub enum Node {
    Tile(TileOp, Loc),
    /// A statement with its blocks taken out.
    Scalar(Stmt, Vec<Vec<Node>>),
}

/// Reads the body of `old`. `b` has its tables, and gets the tiles that this adds.
pub fn read(old: &Kernel, b: &mut Builder) -> Vec<Node> {
    let mut ones = FxHashSet::default();
    walk(&old.body, &mut |stmt| {
        if let Stmt::Let(value, Op::Const(constant)) = stmt
            && constant.bits == 1
        {
            ones.insert(*value);
        }
    });
    block(old, &old.body, &ones, b)
}

fn block(old: &Kernel, mut rest: &[Stmt], ones: &FxHashSet<Value>, b: &mut Builder) -> Vec<Node> {
    let mut nodes = Vec::new();
    for part in old.parts(rest) {
        let len = if let Part::Named(named) = &part { named.expansion.len() + 2 } else { 1 };
        match (part, &rest[0]) {
            (Part::Named(named), Stmt::RequireUniform { loc, .. }) => match old.tile_op(&named) {
                Some(op) => nodes.extend(in_row_order(op, ones, b).into_iter().map(|op| Node::Tile(op, *loc))),
                None => nodes.extend(block(old, named.expansion, ones, b)),
            },
            (_, stmt) => {
                nodes.push(Node::Scalar(head(stmt), stmt.blocks().map(|it| block(old, it, ones, b)).collect()))
            }
        }
        rest = &rest[len..];
    }
    nodes
}

/// A matrix that lies in memory by columns is moved as its transpose.
fn in_row_order(op: TileOp, ones: &FxHashSet<Value>, b: &mut Builder) -> Vec<TileOp> {
    let is_by_columns = |window: &Window| ones.contains(&window.strides[0]) && !ones.contains(&window.strides[1]);
    let swap = |[row, column]: [Value; 2]| [column, row];
    let flip = |it: Window| Window { strides: swap(it.strides), dims: swap(it.dims), origin: swap(it.origin), ..it };
    let mut flipped =
        |tile: kern_ir::tile::Tile| b.new_tile(b.kernel.buffer(tile.buffer).scalar, [tile.shape[1], tile.shape[0]]);
    match op {
        TileOp::Load { to, window, fill } if is_by_columns(&window) => {
            let from = flipped(to);
            vec![TileOp::Load { to: from, window: flip(window), fill }, TileOp::Transpose { to, from }]
        }
        TileOp::Store { from, window, adds } if is_by_columns(&window) => {
            let to = flipped(from);
            vec![TileOp::Transpose { to, from }, TileOp::Store { from: to, window: flip(window), adds }]
        }
        op => vec![op],
    }
}

impl Node {
    /// Visits this, and then all that is nested in it.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        visit(self);
        if let Node::Scalar(_, blocks) = self {
            blocks.iter().flatten().for_each(|node| node.visit(visit));
        }
    }

    pub fn any(&self, mut test: impl FnMut(&Node) -> bool) -> bool {
        let mut found = false;
        self.visit(&mut |node| found = found || test(node));
        found
    }

    /// Visits each plain statement in this, those of tiles' functions too.
    pub fn statements<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        self.visit(&mut |node| match node {
            Node::Scalar(stmt, _) => visit(stmt),
            Node::Tile(op, _) => op.function().into_iter().for_each(|function| walk(&function.body, visit)),
        });
    }

    /// Whether control may go on anywhere but just after this.
    pub fn may_leave(&self) -> bool {
        let (mut scopes, mut leaves) = (FxHashSet::default(), false);
        self.statements(&mut |stmt| match stmt {
            Stmt::Scope { label, .. } => _ = scopes.insert(*label),
            Stmt::Exit { label, .. } => leaves |= !scopes.contains(label),
            _ => {}
        });
        leaves
    }
}

/// Every operation on tiles, in the order of the text.
pub fn operations(nodes: &[Node]) -> Vec<(&TileOp, Loc)> {
    let mut all = Vec::new();
    for node in nodes {
        node.visit(&mut |node| all.extend(if let Node::Tile(op, loc) = node { Some((op, *loc)) } else { None }));
    }
    all
}
