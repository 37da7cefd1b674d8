//! What the syntax tree knows about tokens that their kinds do not tell. Tokens are named by their index.

use std::cmp::Reverse;

use kern_grammar::ast::{Block, Expr, ExprKind, ItemKind, Module};
use kern_grammar::visit::{Node, walk};
use kern_grammar::{Span, Token};

#[derive(Clone, Copy, Default)]
pub struct Role {
    pub starts_statement: bool,
    /// It starts an expression or a type, so a bracket here is no call or index.
    pub starts_operand: bool,
    pub is_binary: bool,
    pub opens_closure: bool,
    /// For the `{` of a block, the number of its statements.
    pub statements: Option<usize>,
    /// It opens a tuple or an array of several items.
    pub opens_list: bool,
    /// It opens an array of plain numbers.
    pub opens_table: bool,
}

/// Tokens that go on one line, or else break in all of their own places at once.
#[derive(Clone, Copy)]
pub struct Region {
    pub start: usize,
    pub end: usize,
    pub kind: RegionKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RegionKind {
    /// Operators of one precedence. It breaks before each.
    Operators,
    /// An `if` with all of its `else` parts. It breaks in each block.
    Branches,
    /// From a function's name to its body. It breaks around each parameter.
    Signature,
}

pub struct Roles {
    pub tokens: Vec<Role>,
    /// The last is the first to start, and the outer one of two that start together.
    pub regions: Vec<Region>,
}

impl Roles {
    pub fn of(module: &Module, tokens: &[Token]) -> Roles {
        let index = |offset: u32| tokens.partition_point(|token| token.span.start < offset);
        let mut roles = vec![Role::default(); tokens.len() + 1];
        let mut regions = Vec::new();
        // The parts of a region that look like regions themselves, such as the `if` after an `else`.
        let mut continued: Vec<Span> = Vec::new();
        walk(module, |node| {
            let span = node.span();
            let first = index(span.start);
            let mut region = |start, end, kind| regions.push(Region { start: index(start), end: index(end), kind });
            match node {
                Node::Item(item) => {
                    roles[first].starts_statement = true;
                    if let ItemKind::Function(function) = &item.kind {
                        region(function.name.span.start, function.body.span.start, RegionKind::Signature);
                    }
                }
                Node::Stmt(_) => roles[first].starts_statement = true,
                Node::Block(Block { stmts, tail, .. }) => {
                    roles[first].statements = Some(stmts.len() + usize::from(tail.is_some()));
                    if let Some(tail) = tail {
                        roles[index(start_with_attributes(tail))].starts_statement = true;
                    }
                }
                Node::Type(_) | Node::Pattern(_) => roles[first].starts_operand = true,
                Node::Expr(expr) => {
                    roles[first].starts_operand = true;
                    let is_continued = continued.pop_if(|next| *next == span).is_some();
                    match &expr.kind {
                        ExprKind::Binary(op, left, _) => {
                            roles[index(left.span.end)].is_binary = true;
                            if !is_continued {
                                region(span.start, span.end, RegionKind::Operators);
                            }
                            if matches!(left.kind, ExprKind::Binary(inner, ..) if inner.precedence() == op.precedence())
                            {
                                continued.push(left.span);
                            }
                        }
                        ExprKind::If { otherwise, .. } => {
                            if !is_continued {
                                region(span.start, span.end, RegionKind::Branches);
                            }
                            continued.extend(otherwise.iter().map(|otherwise| otherwise.span));
                        }
                        ExprKind::Closure(_) => roles[first].opens_closure = true,
                        ExprKind::Array(items) | ExprKind::Tuple(items) if items.len() > 1 => {
                            roles[first].opens_list = true;
                            roles[first].opens_table = items.iter().all(is_number);
                        }
                        _ => {}
                    }
                }
            }
            true
        });
        regions.sort_by_key(|region| (Reverse(region.start), region.end));
        Roles { tokens: roles, regions }
    }
}

fn start_with_attributes(expr: &Expr) -> u32 {
    match &expr.kind {
        ExprKind::For { attributes, .. } | ExprKind::Loop { attributes, .. } if !attributes.is_empty() => {
            attributes[0].span.start
        }
        _ => expr.span.start,
    }
}

fn is_number(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Unary(_, value) => is_number(value),
        kind => matches!(kind, ExprKind::Int(..) | ExprKind::Float(..)),
    }
}
