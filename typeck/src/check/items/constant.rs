//! Where the checker needs the value of an expression.

use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};

use crate::check::{Body, Def, Mode};
use crate::eval::{Evaluator, Stop};
use crate::limits;
use crate::tree::Expr;
use crate::types::Type;
use crate::value::{Shared, Value};

/// A constant of up to this many scalars does not count towards [`limits::CONSTANT_SCALARS`].
const SMALL_CONSTANT: u64 = 16;

impl Body<'_> {
    /// The value of an expression if it is a constant, which may be an unknown one.
    pub fn try_constant(&mut self, expr: &Expr) -> Option<Value> {
        if let Some(value) = expr.value() {
            return Some(value.clone());
        }
        if self.is_running_factory() {
            return Some(self.require_constant(expr, "a factory's code"));
        }
        if !expr.constant {
            return None;
        }
        let steps = self.checker.budget.trial_steps(self.failed_trials);
        match Evaluator::new(steps, false).with(self.checker.definitions()).eval(expr, &mut self.factory.frame) {
            Ok(value) => Some(value),
            Err(Stop::Unknown | Stop::Failed) => Some(Value::Unknown),
            Err(Stop::OutOfSteps) => {
                self.failed_trials += 1;
                self.checker.budget.count_failed_trial(steps);
                None
            }
            Err(_) => None,
        }
    }

    /// The value of what must be a constant. After an error it is unknown.
    pub fn require_constant(&mut self, expr: &Expr, what: &str) -> Value {
        match expr.value() {
            Some(value @ Value::Param(_)) => value.clone(),
            _ => self.evaluate(expr, what).unwrap_or(Value::Unknown),
        }
    }

    /// Runs an expression, and reports why if that fails. A `break`, `continue` or `return` is handed on.
    pub fn evaluate(&mut self, expr: &Expr, what: &str) -> Result<Value, Stop> {
        // A running factory has left this expression, and only checks the rest of it.
        if self.factory.flow.is_some() {
            return Err(Stop::Failed);
        }
        let steps = if let Mode::FactoryRun { steps } = self.factory.mode { steps } else { self.checker.budget.steps };
        let mut evaluator = Evaluator::new(steps, true).with(self.checker.definitions());
        let outcome = evaluator.eval(expr, &mut self.factory.frame);
        if let Mode::FactoryRun { steps } = &mut self.factory.mode {
            *steps = evaluator.steps;
        }
        let not_constant = |span| Diagnostic::new(Code::NotConstant, span, format!("{what} must be a constant"));
        let mut error = match outcome {
            Err(Stop::Break(_) | Stop::Continue | Stop::Return(_)) if self.factory.mode == Mode::Function => {
                not_constant(expr.span)
            }
            Err(Stop::Unknown) if !self.tentative && self.findings.errors == 0 && !self.checker.has_errors => {
                not_constant(expr.span).here("this depends on the block's shape, which is not known here")
            }
            Err(Stop::RunTime(span)) => {
                let error = not_constant(expr.span);
                let help =
                    "a constant is made of literals, `const`s, `const` parameters and calls on those, never of a `let`";
                if span == expr.span || self.checker.is_standard(span.file) {
                    error.here("this is known only at run time").help(help)
                } else {
                    error.label(span, "this is known only at run time").help(help)
                }
            }
            Err(Stop::Fault(span, message)) => {
                let mut places = [span].into_iter().chain(evaluator.trace.iter().copied());
                let own = places.find(|place| !self.checker.is_standard(place.file)).unwrap_or(expr.span);
                let (primary, label) = if expr.span.contains(own) { (own, expr.span) } else { (expr.span, own) };
                let error = Diagnostic::new(Code::ConstantFault, primary, format!("at compile time: {message}"));
                if label.contains(primary) { error } else { error.label(label, "the fault is here") }
            }
            Err(Stop::OutOfSteps) => self.out_of_steps(expr.span),
            other => return other,
        };
        error.primary.span = if self.is_standard() { expr.span } else { error.primary.span };
        self.report(error);
        Err(Stop::Failed)
    }

    pub fn out_of_steps(&mut self, span: Span) -> Diagnostic {
        self.checker.budget.shorten_evaluations();
        Diagnostic::new(
            Code::StepLimit,
            span,
            format!("compile-time evaluation passes the limit of {} steps", limits::STEPS),
        )
        .here("this did not finish")
        .help("look for a loop that never ends, or compute the value on the host and pass it in")
    }

    /// The value of a `const`, as an expression. An untyped one stays as it is, to be typed where it is used.
    pub fn constant_value(&mut self, ty: Option<&ast::Type>, value: &ast::Expr) -> Expr {
        let expr = match ty.map(|ty| self.value_type(ty)) {
            Some(ty) => self.expect(value, &ty),
            None => self.expr(value, &Type::OPEN),
        };
        if expr.ty.is_untyped() && expr.constant && (self.factory.mode == Mode::Function || expr.value().is_some()) {
            return expr;
        }
        let expr = self.default_literals(expr);
        let ty = if expr.ty.is_view() { Type::ERROR } else { expr.ty.clone() };
        // Small constants are bounded by the text, and one that only names another shares its memory.
        if ty.size() > SMALL_CONSTANT && expr.value().is_none() && !self.checker.budget.admits_constant(ty.size()) {
            let message = format!("the program's constants pass the limit of {} scalars", limits::CONSTANT_SCALARS);
            return Expr { ty, ..self.error(Code::Limit, expr.span, message) };
        }
        match self.evaluate(&expr, "the value of a `const`") {
            Ok(value) => Expr::known(value, ty, expr.span),
            Err(Stop::Unknown) => Expr::known(Value::Unknown, ty, expr.span),
            Err(_) => Expr { ty, ..Expr::error(expr.span) },
        }
    }

    /// The value of a `const` item or of a kernel's binding.
    pub fn constant_item(&mut self, def: &Shared<Def>, span: Span) -> Expr {
        let key = (def.clone(), self.checker.is_reproducible && matches!(def.kind, ast::ItemKind::Const { .. }));
        match self.checker.constants.get(&key).cloned() {
            Some(Some(value)) => return Expr { span, ..value },
            Some(None) => {
                let error = Diagnostic::new(Code::Cycle, span, format!("`{}` is needed to compute itself", def.name()));
                return self.fail(error.label(def.span(), "declared here"));
            }
            None if !self.may_descend(span) => return Expr::error(span),
            None => self.checker.constants.insert(key.clone(), None),
        };
        let value = self.checker.in_mode(key.1, |checker| {
            let mut body = checker.body_of(def, &[]);
            let value = match &def.item.kind {
                ast::ItemKind::Const { ty, value, .. } => body.constant_value(ty.as_ref(), value),
                ast::ItemKind::Binding { name, value } => body.kernel_binding(&def.item, name, value, true),
                _ => Expr::error(span),
            };
            body.publish();
            value
        });
        self.checker.constants.insert(key, Some(value.clone()));
        Expr { span, ..value }
    }
}
