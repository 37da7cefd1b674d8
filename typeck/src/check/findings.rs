//! Diagnostics on their way from where they are found to where the user can act on them.

use kern_frontend::{Code, Diagnostic, Label};
use kern_grammar::{Span, ast};
use rustc_hash::FxHashSet;

use super::{Body, Checker, Def};
use crate::tree::Expr;
use crate::types::Type;

/// How many of the calls that led to an error are shown.
const SHOWN_CALLS: usize = 4;

/// A diagnostic on its way out through the calls that led to it.
#[derive(Clone, Debug)]
pub struct Finding {
    pub diagnostic: Diagnostic,
    /// The parameter whose argument is to blame.
    pub param: Option<usize>,
    /// Set by `intrinsic::require`, so the message is reported at the user's argument and the callee's others are not.
    pub required: bool,
    /// How many calls it has passed.
    pub distance: usize,
}

/// Those of one body.
#[derive(Default)]
pub struct Findings {
    pub list: Vec<Finding>,
    reported: FxHashSet<(Span, Code)>,
    /// How many errors have been met, repeated ones too.
    pub errors: usize,
}

/// For each parameter of a call: where its argument stands, and which of the caller's parameters that is.
pub type Sources = [Option<(Span, Option<usize>)>];

impl From<Diagnostic> for Finding {
    fn from(diagnostic: Diagnostic) -> Finding {
        Finding { diagnostic, param: None, required: false, distance: 0 }
    }
}

impl Checker {
    pub fn has_errors(&self) -> bool {
        self.has_errors
    }

    pub fn publish(&mut self, findings: impl IntoIterator<Item = impl Into<Finding>>) {
        for finding in findings.into_iter().map(Into::into) {
            self.has_errors |= finding.diagnostic.is_error();
            self.findings.push(finding);
        }
    }

    /// All that was found since the last call, in source order. Of equal findings, the most direct one stays.
    pub fn take_diagnostics(&mut self) -> Vec<Diagnostic> {
        self.has_errors = false;
        let mut findings = std::mem::take(&mut self.findings);
        findings.retain(|finding| !self.modules.follows_from_syntax_error(&finding.diagnostic));
        findings.sort_by_key(|finding| (finding.diagnostic.primary.span, finding.diagnostic.code, finding.distance));
        findings.dedup_by_key(|finding| (finding.diagnostic.primary.span, finding.diagnostic.code));
        findings.into_iter().map(|finding| finding.diagnostic).collect()
    }
}

impl Body<'_> {
    pub fn report(&mut self, finding: impl Into<Finding>) {
        let finding = finding.into();
        self.findings.errors += usize::from(finding.diagnostic.is_error());
        let wanted = finding.diagnostic.is_error() || !self.is_standard();
        if wanted && self.findings.reported.insert((finding.diagnostic.primary.span, finding.diagnostic.code)) {
            self.findings.list.push(finding);
        }
    }

    /// Reports an error, and gives the expression that stands in for what was wrong.
    pub fn fail(&mut self, diagnostic: Diagnostic) -> Expr {
        let span = diagnostic.primary.span;
        self.report(diagnostic);
        Expr::error(span)
    }

    pub fn error(&mut self, code: Code, span: Span, message: impl Into<String>) -> Expr {
        self.fail(Diagnostic::new(code, span, message))
    }

    /// The type that an expression would have in this context. Nothing is reported of it.
    pub fn rehearse(&mut self, expr: &ast::Expr, hint: &Type) -> Type {
        let (errors, indexes) = (self.findings.errors, std::mem::take(&mut self.indexes));
        let findings = std::mem::replace(&mut self.findings, Findings { errors, ..Findings::default() });
        let ty = self.expr(expr, hint).ty;
        (self.findings, self.indexes) = (findings, indexes);
        ty
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings.list)
    }

    /// Ends a body that nothing calls, so that its findings are final.
    pub fn publish(mut self) {
        let findings = self.take_findings();
        self.checker.publish(findings);
    }

    /// Makes the findings of a callee this body's own. Those of the standard library move to the user's call.
    pub fn inherit(&mut self, findings: &[Finding], callee: &Def, sources: &Sources, call: Span) {
        let is_library = self.checker.is_standard(callee.module);
        // A library function that is misused goes on to fail in other ways, which would only be noise.
        let any_required = findings.iter().any(|finding| finding.required);
        let relevant = findings
            .iter()
            .enumerate()
            .filter(|(at, finding)| !is_library || finding.required || !any_required && *at == 0);
        for mut finding in relevant.map(|(_, finding)| finding.clone()) {
            let source = finding.param.take().and_then(|param| sources.get(param).copied().flatten());
            let diagnostic = &mut finding.diagnostic;
            if source.is_some() || is_library {
                let (span, param) = source.unwrap_or((call, None));
                diagnostic.primary = Label { span, message: String::new() };
                diagnostic.labels.retain(|label| !self.checker.is_standard(label.span.file));
                diagnostic.fixes.retain(|_| finding.required && source.is_some());
                diagnostic.fixes.iter_mut().flat_map(|fix| &mut fix.edits).for_each(|edit| edit.span = span);
                if !finding.required && source.is_none() {
                    diagnostic.primary.message = format!("in this call of `{}`", callee.name());
                }
                finding.param = param.filter(|_| self.is_standard());
            } else {
                finding.distance += 1;
                if diagnostic.is_error() && finding.distance <= SHOWN_CALLS {
                    let message = if callee.is_kernel() { "in this instance of" } else { "in this call of" };
                    diagnostic.labels.push(Label { span: call, message: format!("{message} `{}`", callee.name()) });
                }
            }
            self.report(finding);
        }
    }
}
