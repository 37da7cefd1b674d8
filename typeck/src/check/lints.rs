//! Warnings. Uses are collected over all instances, so a name that any of them needs counts as used.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};
use kern_ir::BinaryOp;

use super::{Body, Checker};
use crate::NameKind;
use crate::tree::{Expr, ExprKind, Operation};

/// What is known of the uses of one declared name.
pub struct Usage {
    name: Arc<str>,
    kind: &'static str,
    used: bool,
    written: bool,
    /// Its `mut`, or its `out` if nothing else fills it.
    mode: ast::Mode,
}

impl Usage {
    pub fn import(name: &ast::Name) -> Usage {
        Usage { name: name.text.clone(), kind: "import", used: false, written: false, mode: ast::Mode::Plain }
    }
}

/// The words in a text that could be names.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

impl Checker {
    /// Warns of what was never used or written.
    pub(super) fn lint_usages(&mut self) {
        // The parser makes up the parts of an item that it could not read, and a `mut` among them.
        let broken = self.modules.diagnostics.iter().map(|error| error.primary.span.before());
        let broken = broken.filter_map(|at| {
            self.modules.modules[at.file.0 as usize].syntax.items.iter().find(|item| item.span.contains(at))
        });
        let broken: Vec<Span> = broken.map(|item| item.span).collect();
        for (span, usage) in std::mem::take(&mut self.usages) {
            if broken.iter().any(|item| item.contains(span)) {
                continue;
            }
            let Usage { name, kind, .. } = &usage;
            let warning =
                match usage.mode {
                    ast::Mode::Out(_) if !usage.written => {
                        Diagnostic::new(Code::NeverWritten, span, format!("the output `{name}` is never written"))
                            .help("write its elements, or give it a fill, as in `= 0`")
                    }
                    _ if !usage.used && *kind == "import" => {
                        let warning = Diagnostic::new(Code::Unused, span, format!("unused import `{name}`"));
                        match self.import_with_separator(span) {
                            Some(whole) => warning.fix("remove it", whole, ""),
                            None => warning,
                        }
                    }
                    _ if !usage.used => Diagnostic::new(Code::Unused, span, format!("unused {kind} `{name}`")).fix(
                        format!("if that is meant, call it `_{name}`"),
                        span,
                        format!("_{name}"),
                    ),
                    ast::Mode::Mut(word) if !usage.written => {
                        let after = self.modules.sources.file(word.file).text.get(word.end as usize..).unwrap_or("");
                        let spaces = (after.len() - after.trim_start().len()) as u32;
                        Diagnostic::new(Code::NeedlessMut, span, format!("`{name}` is `mut`, but is never changed"))
                            .fix("remove the `mut`", Span { end: word.end + spaces, ..word }, "")
                    }
                    _ => continue,
                };
            self.publish([warning]);
        }
    }

    /// The text to delete to be rid of the import that brings in the name at `span`.
    fn import_with_separator(&self, span: Span) -> Option<Span> {
        let items = &self.modules.modules[span.file.0 as usize].syntax.items;
        let item = items.iter().find(|item| item.span.contains(span))?;
        let ast::ItemKind::Use(ast::Use { imports, .. }) = &item.kind else { return None };
        let whole = |import: &ast::Import| import.name.span.to(import.alias.as_ref().unwrap_or(&import.name).span);
        let at = imports.iter().position(|import| whole(import).contains(span))?;
        Some(match (at.checked_sub(1), imports.get(at + 1)) {
            (_, Some(next)) => whole(&imports[at]).to(next.name.span.before()),
            (Some(previous), None) => whole(&imports[previous]).after().to(span),
            (None, None) => {
                let after = &self.modules.sources.file(span.file).text[item.span.end as usize..];
                let newline = ["\n", "\r\n"].into_iter().find(|newline| after.starts_with(newline)).unwrap_or("");
                Span { end: item.span.end + newline.len() as u32, ..item.span }
            }
        })
    }
}

impl Body<'_> {
    pub(super) fn track(&mut self, name: &ast::Name, role: NameKind, mutable: Option<Span>) {
        self.track_mode(name, role, mutable.map_or(ast::Mode::Plain, ast::Mode::Mut), false);
    }

    pub(super) fn track_param(&mut self, param: &ast::Param) {
        let is_filled = matches!(param.mode, ast::Mode::Out(_)) && param.default.is_some();
        self.track_mode(
            &param.name,
            NameKind::Parameter,
            if is_filled { ast::Mode::Plain } else { param.mode },
            is_filled,
        );
    }

    fn track_mode(&mut self, name: &ast::Name, role: NameKind, mode: ast::Mode, used: bool) {
        let is_quiet = name.text.starts_with('_');
        if !self.is_standard() && (!is_quiet || matches!(mode, ast::Mode::Out(_))) {
            let kind = if role == NameKind::Parameter { "parameter" } else { "variable" };
            let usage = Usage { name: name.text.clone(), kind, used: used || self.allows_unused, written: false, mode };
            self.checker.usages.entry(name.span).or_insert(usage);
        }
    }

    pub(super) fn mark_used(&mut self, declared: Span) {
        if let Some(usage) = self.checker.usages.get_mut(&declared) {
            usage.used = true;
        }
    }

    /// Counts a name as both used and written.
    pub(super) fn mark_touched(&mut self, declared: Span) {
        if let Some(usage) = self.checker.usages.get_mut(&declared) {
            (usage.used, usage.written) = (true, true);
        }
    }

    /// Passes over code that is not checked. Each name in it is given the benefit of the doubt.
    pub(super) fn skip(&mut self, span: Span) {
        if self.is_standard() {
            return;
        }
        let mut declared = Vec::new();
        for word in words(self.text(span)) {
            let entries =
                [false, true].into_iter().flat_map(|is_type| self.checker.entries(self.module, word, is_type));
            declared.extend(self.scope.value(word).map(|binding| binding.span));
            declared.extend(entries.filter_map(|entry| entry.import));
            declared.extend(self.checker.scope(self.module).modules.get(word).map(|(_, import)| *import));
        }
        declared.into_iter().for_each(|span| self.mark_touched(span));
    }

    pub(super) fn lint_unreachable(&mut self, exit: Option<Span>, next: Span) {
        if let Some(exit) = exit {
            self.report(
                Diagnostic::new(Code::Unreachable, next, "unreachable code").label(exit, "nothing gets past this"),
            );
        }
    }

    /// Warns of a statement that only computes a value, such as `barrier;` or `y[i] == 0.0;`.
    pub(super) fn lint_no_effect(&mut self, syntax: &ast::Expr, checked: &Expr) {
        use ast::ExprKind::*;
        let warning = Diagnostic::new(Code::NoEffect, syntax.span, "this statement has no effect");
        let text = self.spelt(syntax.span);
        let warning = match &syntax.kind {
            _ if checked.ty.is_silent() || self.errors > 0 => return,
            Path(_) if matches!(checked.ty, crate::types::Type::Function(_)) => {
                warning.fix(format!("to call it, write `{text}()`"), syntax.span.after(), "()")
            }
            // `ready && publish()` is an `if` in all but name.
            Binary(ast::BinaryOp::And | ast::BinaryOp::Or, ..) => return,
            Binary(ast::BinaryOp::Eq, ..) => warning.help("`==` compares; to assign, write `=`"),
            Unary(ast::UnaryOp::Neg, inner) if matches!(inner.kind, Unary(ast::UnaryOp::Neg, _)) => {
                warning.help("`--` negates twice; to count down, write `-= 1`")
            }
            Path(_) | Binary(..) | Unary(..) | Cast(..) | Int(..) | Float(..) | Str(_) => {
                warning.help("its value is dropped: assign it, or remove the statement")
            }
            _ => return,
        };
        self.report(warning);
    }

    /// Warns of a product of narrow variables in a sum that is then `used` as if it had not wrapped.
    pub(super) fn lint_narrow_product(&mut self, expr: &Expr, used: &str) {
        match &expr.kind {
            ExprKind::Block(parts) if let Some(value) = parts.last() => self.lint_narrow_product(value, used),
            ExprKind::If(parts) => parts[1..].iter().for_each(|arm| self.lint_narrow_product(arm, used)),
            _ => {}
        }
        let (ExprKind::Apply(Operation::Binary(op), operands), Some(scalar)) = (&expr.kind, expr.ty.scalar()) else {
            return;
        };
        match op {
            _ if scalar.bits() == 64 => {}
            BinaryOp::Mul if operands.iter().all(|operand| !operand.constant) => {
                let warning = Diagnostic::new(
                    Code::NarrowProduct,
                    expr.span,
                    format!("this product wraps in `{scalar}` before it is {used}"),
                );
                self.report(self.suggest_cast(warning, &operands[0], &crate::types::Type::I64));
            }
            BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul => {
                operands.iter().for_each(|operand| self.lint_narrow_product(operand, used))
            }
            _ => {}
        }
    }

    /// Warns of a dimension that is named once, and is one edit from another.
    pub(super) fn lint_dimensions(&mut self, function: &ast::Function, dims: &[ast::Name]) {
        let stem = |name: &ast::Name| name.text.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        for dim in dims.iter().filter(|dim| !dim.text.starts_with('_')) {
            let is_near = |other: &&ast::Name| {
                stem(other) != stem(dim)
                    && dim.text.len().max(other.text.len()) > 1
                    && kern_frontend::one_edit_apart(&dim.text, &other.text)
            };
            let mentions = |name: &ast::Name| {
                words(self.text(function.name.span.to(function.body.span))).filter(|word| *word == &*name.text).count()
            };
            let near = dims
                .iter()
                .find(is_near)
                .filter(|near| mentions(dim) == 1 && (mentions(near) > 1 || near.span < dim.span));
            if let Some(near) = near {
                let message =
                    format!("the dimension `{}` is used nowhere else, and is much like `{}`", dim.text, near.text);
                let warning = Diagnostic::new(Code::SimilarDimension, dim.span, message)
                    .label(near.span, "this is another dimension");
                self.report(
                    warning
                        .fix(format!("did you mean `{}`?", near.text), dim.span, &*near.text)
                        .help("write `_` for a length that does not matter"),
                );
            }
        }
    }
}
