//! The strings that a `str` parameter may take, read from its function's body.

use kern_grammar::ast::{Argument, BinaryOp, Expr, ExprKind, Param};
use kern_grammar::visit::Node;

use crate::analysis::Analysis;
use crate::declarations::Declaration;

/// How many calls deep a parameter is followed.
const MAX_CALLS: usize = 3;

/// Those that the body lists with `require_one_of`, or else those that it compares the parameter with.
pub fn selectors(analysis: &Analysis, function: Declaration, param: &Param) -> Vec<String> {
    let mut search =
        Search { analysis, listed: Vec::new(), compared: Vec::from_iter(param.default.iter().filter_map(string)) };
    search.follow(function, param, 0);
    if search.listed.is_empty() { search.compared } else { search.listed }
}

struct Search<'a> {
    analysis: &'a Analysis,
    listed: Vec<String>,
    compared: Vec<String>,
}

fn string(expr: &Expr) -> Option<String> {
    if let ExprKind::Str(text) = &expr.kind { Some(text.to_string()) } else { None }
}

fn last_name(expr: &Expr) -> Option<&str> {
    if let ExprKind::Path(path) = &expr.kind { path.segments.last().map(|name| &*name.text) } else { None }
}

impl Search<'_> {
    fn follow(&mut self, function: Declaration, param: &Param, calls: usize) {
        let is_param = |expr: &Expr| last_name(expr) == Some(&param.name.text);
        let mut pending = vec![Node::Item(function.item)];
        while let Some(node) = pending.pop() {
            pending.extend(node.children().into_iter().rev());
            match node {
                Node::Expr(Expr { kind: ExprKind::Binary(BinaryOp::Eq | BinaryOp::Ne, left, right), .. }) => {
                    let sides = [(left, right), (right, left)];
                    self.compared
                        .extend(sides.iter().filter(|(side, _)| is_param(side)).filter_map(|(_, other)| string(other)));
                }
                Node::Expr(Expr { kind: ExprKind::Call(callee, arguments), .. }) if calls < MAX_CALLS => {
                    let at = arguments.iter().position(|argument| is_param(&argument.value));
                    if let (Some(name), Some(at)) = (last_name(callee), at) {
                        self.pass_on(function, name, arguments, at, calls);
                    }
                }
                _ => {}
            }
        }
    }

    fn pass_on(&mut self, caller: Declaration, name: &str, arguments: &[Argument], at: usize, calls: usize) {
        if name == "require_one_of" {
            return self.listed.extend(arguments.iter().filter_map(|argument| string(&argument.value)));
        }
        for callee in self.analysis.items_of(caller.item.span.file, false, Some(name)) {
            let params = callee.function().map_or(&[][..], |function| &function.params);
            let named = |label: &kern_grammar::ast::Name| params.iter().find(|param| param.name.text == label.text);
            if let Some(param) = arguments[at].name.as_ref().map_or(params.get(at), named) {
                self.follow(callee, param, calls + 1);
            }
        }
    }
}
