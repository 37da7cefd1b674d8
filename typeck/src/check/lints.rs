//! Warnings. Uses are collected over all instances, so a name that any of them needs counts as used.

use std::sync::Arc;

use kern_frontend::names::{Entry, NameKind, Namespace, Reference, Role, Target, suggest};
use kern_frontend::{Code, Diagnostic, Modules, nearest};
use kern_grammar::visit::{Node, walk};
use kern_grammar::{Span, ast};
use kern_ir::BinaryOp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::names::built_in_kind;
use super::{Body, Checker};
use crate::tree::{Expr, ExprKind, Operation};
use crate::types::Type;

/// What is known of the uses of one declared name.
pub struct Usage {
    name: Arc<str>,
    kind: &'static str,
    used: bool,
    written: bool,
    /// Its `mut`, or its `out` if nothing else fills it.
    mode: ast::Mode,
}

impl Checker {
    pub(crate) fn track_imports(&mut self) {
        for file in self.user_modules() {
            let module = &self.modules.modules[file.0 as usize];
            for (name, _) in &module.imports {
                let is_quiet = |item: &ast::Item| item.public || item.allows("unused");
                let has_failed = |entry: &Entry| entry.import == Some(name.span) && entry.target == Target::Error;
                if !module.syntax.item_at(name.span).is_some_and(is_quiet)
                    && !self.names.entries(file, &name.text, Namespace::Values).iter().any(has_failed)
                {
                    let (kind, mode) = ("import", ast::Mode::Plain);
                    let usage = Usage { name: name.text.clone(), kind, used: false, written: false, mode };
                    self.usages.insert(name.span, usage);
                }
            }
        }
    }

    /// Warns of the names that mean nothing in code that no instance has reached.
    pub(crate) fn lint_untaken(&mut self) {
        let reported: FxHashSet<_> = self.findings.iter().map(|finding| finding.diagnostic.primary.span).collect();
        let untaken = std::mem::take(&mut self.untaken);
        let references = untaken.iter().flat_map(|span| self.names.within(*span));
        let unchecked = references.filter(|reference| !reported.contains(&reference.name.span));
        let warnings: Vec<_> = unchecked.filter_map(|reference| self.meaningless(reference)).collect();
        self.publish(warnings);
    }

    fn meaningless(&self, reference: &Reference) -> Option<Diagnostic> {
        let (name, names) = (&reference.name, &self.names);
        let text = &*name.text;
        let is_field = || {
            let items = self.modules.modules.iter().flat_map(|module| &module.syntax.items);
            items.flat_map(|item| item.fields()).any(|field| field.name.text == name.text)
        };
        let what = match reference.role {
            Role::Value => "value",
            Role::Method if is_field() => return None,
            Role::Callee | Role::Method => "function",
            Role::Type => "type",
            Role::Qualifier if names.module(name.span).is_none() => "module or type",
            Role::Qualifier | Role::Declares(..) | Role::Field | Role::Label(_) | Role::Any => return None,
        };
        // What follows a type, or an import that failed, cannot be looked up.
        let module = match reference.qualifier {
            Some(qualifier) => names.module(qualifier)?.0?,
            None if built_in_kind(text).is_some() => return None,
            None => Modules::PRELUDE,
        };
        if names.meaning(&self.modules, reference).is_some() || !names.items(reference).is_empty() {
            return None;
        }
        let warning = Diagnostic::new(Code::UncheckedName, name.span, format!("no {what} is named `{text}`"))
            .here("a constant rules this branch out, so it is an error only once that changes");
        let known = names.in_scope(name.span).map(|local| &*local.name.text).chain(names.exported_names(module));
        Some(suggest(warning, name, nearest(text, known)))
    }

    /// Warns of what was never used or written.
    pub(crate) fn lint_usages(&mut self) {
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
    pub(crate) fn track(&mut self, name: &ast::Name, role: NameKind, mutable: Option<Span>) {
        self.track_mode(name, role, mutable.map_or(ast::Mode::Plain, ast::Mode::Mut), false);
    }

    pub(crate) fn track_param(&mut self, param: &ast::Param) {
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

    pub(crate) fn mark_used(&mut self, declared: Span) {
        if let Some(usage) = self.checker.usages.get_mut(&declared) {
            usage.used = true;
        }
    }

    /// Counts a name as both used and written.
    pub(crate) fn mark_touched(&mut self, declared: Span) {
        if let Some(usage) = self.checker.usages.get_mut(&declared) {
            (usage.used, usage.written) = (true, true);
        }
    }

    /// Passes over code that is not checked. Each name in it is given the benefit of the doubt.
    pub(crate) fn skip(&mut self, span: Span) {
        if self.is_standard() {
            return;
        }
        let (names, mut declared) = (&self.checker.names, Vec::new());
        for reference in names.within(span).iter().filter(|reference| !reference.namespaces().is_empty()) {
            let name = &reference.name;
            let entries = Namespace::BOTH.into_iter().flat_map(|it| names.entries(self.module, &name.text, it));
            declared.extend(self.bindings(name.span).next().map(|binding| binding.span));
            declared.extend(entries.filter_map(|entry| entry.import));
            declared.extend(names.scope(self.module).modules.get(&name.text).map(|(_, import)| *import));
        }
        declared.into_iter().for_each(|span| self.mark_touched(span));
    }

    /// Passes over code that a constant condition rules out.
    pub(crate) fn skip_untaken(&mut self, span: Span) {
        if !self.is_standard() {
            self.checker.untaken.insert(span);
            self.skip(span);
        }
    }

    /// An array is of use if it alone gives a dimension that is used.
    pub(crate) fn mark_sole_lengths(&mut self, function: &ast::Function) {
        if self.is_standard() {
            return;
        }
        let inputs = function.params.iter().filter(|param| !matches!(param.mode, ast::Mode::Out(_)));
        let mut givers = FxHashMap::<Span, Vec<&ast::Param>>::default();
        for (array, dim) in inputs.flat_map(|array| array.dims().into_iter().flatten().map(move |dim| (array, dim))) {
            let names = dim.lone_name().into_iter().chain(dim.scaled_names().map(|(_, name, _)| name));
            for dim in names.filter_map(|name| self.dimension_named(name, function.into())) {
                givers.entry(dim.span).or_default().push(array);
            }
        }
        for (dim, arrays) in givers {
            let (array, whole) = (arrays[0], function.name.span.to(function.body.span));
            let is_used = self.checker.names.uses(dim, whole).any(|it| !array.span.contains(it.name.span));
            if is_used && arrays.iter().all(|other| other.span == array.span) {
                self.mark_used(array.name.span);
            }
        }
    }

    /// Warns of a `*` that may have been meant as a matrix product.
    pub(crate) fn lint_elementwise(&mut self, operands: [&Type; 2], span: Span) {
        let is_square = |ty: &Type| {
            matches!(ty, Type::Array(row, rows) if matches!(&**row, Type::Array(item, columns)
                if item.is_float() && rows == columns && rows.known() > Some(1)))
        };
        if !operands.into_iter().all(is_square) {
            return;
        }
        let mut is_allowed = false;
        walk(&self.checker.modules.modules[span.file.0 as usize].syntax, |node| {
            let holds = node.span().contains(span);
            is_allowed |= holds && matches!(node, Node::Item(item) if item.allows("elementwise"));
            holds
        });
        if !is_allowed {
            let warning = Diagnostic::new(Code::Elementwise, span, "`*` multiplies these matrices item by item");
            self.report(warning.help("the matrix product is `@`; `#[allow(elementwise)]` says that this is meant"));
        }
    }

    pub(crate) fn lint_unreachable(&mut self, exit: Option<Span>, next: Span) {
        if let Some(exit) = exit {
            self.report(
                Diagnostic::new(Code::Unreachable, next, "unreachable code").label(exit, "nothing gets past this"),
            );
        }
    }

    /// Warns of a statement that only computes a value, such as `barrier;` or `y[i] == 0.0;`.
    pub(crate) fn lint_no_effect(&mut self, syntax: &ast::Expr, checked: &Expr) {
        use ast::ExprKind::*;
        let warning = Diagnostic::new(Code::NoEffect, syntax.span, "this statement has no effect");
        let text = self.spelt(syntax.span);
        let warning = match &syntax.kind {
            _ if checked.ty.suppresses_errors() || self.findings.errors > 0 => return,
            Path(_) if matches!(checked.ty, Type::Function(_)) => {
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
    pub(crate) fn lint_narrow_product(&mut self, expr: &Expr, used: &str) {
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
                self.report(self.suggest_cast(warning, &operands[0], &Type::I64));
            }
            BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul => {
                operands.iter().for_each(|operand| self.lint_narrow_product(operand, used))
            }
            _ => {}
        }
    }

    /// Warns of a dimension that is named once, and is one edit from another.
    pub(crate) fn lint_dimensions(&mut self, function: &ast::Function, dims: &[ast::Name]) {
        let stem = |name: &ast::Name| name.text.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        for dim in dims.iter().filter(|dim| !dim.text.starts_with('_')) {
            let is_near = |other: &&ast::Name| {
                stem(other) != stem(dim)
                    && dim.text.len().max(other.text.len()) > 1
                    && kern_frontend::one_edit_apart(&dim.text, &other.text)
            };
            let mentions = |name: &ast::Name| self.mentions(name, function.name.span.to(function.body.span)).count();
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
