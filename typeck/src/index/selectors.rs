//! The strings that a `str` parameter may take, read from its function's body.

use kern_frontend::names::{Names, Namespace};
use kern_grammar::Span;
use kern_grammar::ast::{Argument, BinaryOp, Expr, ExprKind, Item, Param, Path};
use kern_grammar::visit::Node;
use rustc_hash::FxHashSet;

use crate::check::{Intrinsic, Requirement};

/// Those that the library requires it to be one of, or else those that it is compared with, in any callee too.
pub fn selectors(names: &Names, function: &Item, param: &Param) -> Vec<String> {
    let compared = param.default.iter().filter_map(string).collect();
    let mut search = Search { names, followed: FxHashSet::default(), listed: Vec::new(), compared };
    search.follow(function, param);
    if search.listed.is_empty() { search.compared } else { search.listed }
}

struct Search<'a> {
    names: &'a Names,
    followed: FxHashSet<Span>,
    listed: Vec<String>,
    compared: Vec<String>,
}

fn string(expr: &Expr) -> Option<String> {
    if let ExprKind::Str(text) = &expr.kind { Some(text.to_string()) } else { None }
}

impl Search<'_> {
    fn follow(&mut self, function: &Item, param: &Param) {
        if !self.followed.insert(param.name.span) {
            return;
        }
        let names = self.names;
        let is_param = |expr: &Expr| {
            names.locals(expr.span, Namespace::Values).next().is_some_and(|local| local.name.span == param.name.span)
        };
        let mut pending = vec![Node::Item(function)];
        while let Some(node) = pending.pop() {
            pending.extend(node.children().into_iter().rev());
            let Node::Expr(expr) = node else { continue };
            match &expr.kind {
                ExprKind::Binary(BinaryOp::Eq | BinaryOp::Ne, left, right) => {
                    let sides = [(left, right), (right, left)].into_iter().filter(|(side, _)| is_param(side));
                    self.compared.extend(sides.filter_map(|(_, other)| string(other)));
                }
                ExprKind::Call(callee, arguments) if let ExprKind::Path(callee) = &callee.kind => {
                    if let Some(at) = arguments.iter().position(|argument| is_param(&argument.value)) {
                        self.pass_on(callee, arguments, at);
                    }
                }
                _ => {}
            }
        }
    }

    fn pass_on(&mut self, callee: &Path, arguments: &[Argument], at: usize) {
        let functions: Vec<_> = self.names.functions(callee.last().span).collect();
        if functions.is_empty() && Intrinsic::named(&callee.last().text) == Some(Intrinsic::Require(Requirement::OneOf))
        {
            self.listed.extend(arguments.iter().filter_map(|argument| string(&argument.value)));
        }
        for item in functions {
            let params = item.function().map_or(&[][..], |function| &function.params);
            let param = match &arguments[at].name {
                Some(label) => params.iter().find(|param| param.name.text == label.text),
                None => params.get(at),
            };
            if let Some(param) = param {
                self.follow(item, param);
            }
        }
    }
}
