//! Running a factory.
//!
//! A factory's locals are constants that its own types may use, so it cannot be checked first and run afterwards.
//! Each statement is run as soon as it is checked, and a loop's body is checked anew for each iteration.
//!
//! The checker asks for the values of some operands and not of others. So that this cannot reorder anything, each
//! read and each change of a `mut` variable happens when it is checked, and what is left of an expression is pure.

use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};

use super::instance::InstanceKey;
use crate::check::{Body, Finding};
use crate::eval::{Evaluator, Frame, Stop};
use crate::kernel::KernelValue;
use crate::tree::{Expr, ExprKind, For};
use crate::types::Type;
use crate::value::{Shared, Value};

/// What checking a statement costs, in the evaluator's steps.
const STATEMENT_STEPS: u64 = 50;

#[derive(Default)]
pub struct Factory {
    pub mode: Mode,
    /// The values of its locals.
    pub frame: Frame,
    /// Why a running one has left its current statements.
    pub flow: Option<Stop>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    /// The body is no factory's.
    #[default]
    Function,
    /// A factory where it is defined: its locals are unknown constants.
    FactoryDefinition,
    /// A factory that is called: each statement runs as soon as it is checked, within this many steps in all.
    FactoryRun { steps: u64 },
}

impl Body<'_> {
    /// Calls a factory whose arguments are all known. It gives the kernel, and what was found on the way.
    pub fn run_factory(&mut self, key: InstanceKey, span: Span) -> (Expr, Vec<Finding>) {
        let failed = Expr { ty: Type::Kernel, ..Expr::error(span) };
        if self.checker.running_factories.contains(&key) {
            self.report(Diagnostic::new(
                Code::Recursion,
                span,
                format!("`{}` calls itself with the same arguments", key.def.name()),
            ));
            return (failed, Vec::new());
        }
        let (Some(function), true) = (key.def.function(), self.may_nest(span)) else { return (failed, Vec::new()) };
        let steps = if let Mode::FactoryRun { steps } = self.factory.mode { steps } else { self.checker.budget.steps };
        self.checker.running_factories.push(key.clone());
        let was_reproducible = std::mem::replace(&mut self.checker.is_reproducible, key.def.is_reproducible());
        let mut body = self.checker.body_of(&key.def, &key.generics);
        body.factory.mode = Mode::FactoryRun { steps };
        body.result = Some(Type::Kernel);
        body.declare_params(function.into(), &key.slots);
        let last = body.expect_block(&function.body, &Type::Kernel);
        let result = match body.factory.flow.take() {
            Some(Stop::Return(value)) => Some(value),
            Some(_) => None,
            None => last.value().cloned(),
        };
        let (findings, mode) = (body.take_findings(), body.factory.mode);
        drop(body);
        self.checker.running_factories.pop();
        self.checker.is_reproducible = was_reproducible;
        if self.is_running_factory() {
            self.factory.mode = mode;
        }
        let Some(Value::Kernel(kernel)) = result else { return (failed, findings) };
        let kernel = KernelValue { factory: Some(key.def.name().to_owned()), ..KernelValue::clone(&kernel) };
        (Expr::known(Value::Kernel(Shared::new(kernel)), Type::Kernel, span), findings)
    }

    pub fn is_running_factory(&self) -> bool {
        matches!(self.factory.mode, Mode::FactoryRun { .. })
    }

    /// In a running factory, runs a checked statement and gives its value. Elsewhere it gives the statement back.
    pub fn run_in_factory(&mut self, expr: Expr) -> Expr {
        if !self.is_running_factory() || self.factory.flow.is_some() || !self.spend(expr.span) {
            return expr;
        }
        self.run_now(&expr)
    }

    /// In a running factory, the present value of a place that may change.
    pub fn read_in_factory(&mut self, place: &Expr) -> Option<Expr> {
        let may_change = self.is_running_factory() && place.root().is_some_and(|root| self.locals[root.0].mutable);
        (may_change && self.factory.flow.is_none()).then(|| self.run_now(place))
    }

    /// In a running factory, runs a call that changes its arguments.
    pub fn call_in_factory(&mut self, call: Expr) -> Expr {
        if self.is_running_factory() && self.factory.flow.is_none() { self.run_now(&call) } else { call }
    }

    /// For an argument that is checked after those that follow it: gives the variables as it finds them, and leaves
    /// them as it will.
    pub fn defer_in_factory(&mut self, argument: &ast::Expr) -> Option<Frame> {
        let before = self.is_running_factory().then(|| self.factory.frame.clone())?;
        // The others are closures, names and literals, which change nothing.
        if matches!(argument.kind, ast::ExprKind::Struct(..))
            && self.factory.flow.is_none()
            && self.spend(argument.span)
        {
            self.rehearse(argument, &Type::OPEN);
            self.factory.flow.take_if(|stop| matches!(stop, Stop::Failed));
        }
        Some(before)
    }

    fn run_now(&mut self, expr: &Expr) -> Expr {
        match if self.findings.errors > 0 { Err(Stop::Failed) } else { self.evaluate(expr, "a factory's code") } {
            Ok(value) => Expr::known(value, expr.ty.clone(), expr.span),
            Err(stop) => {
                self.factory.flow = Some(stop);
                Expr::new(ExprKind::Error, Type::Never, expr.span)
            }
        }
    }

    /// Stops a running factory after an error.
    pub fn abandon_factory(&mut self, span: Span) -> Expr {
        self.factory.flow.get_or_insert(Stop::Failed);
        Expr::new(ExprKind::Error, Type::Never, span)
    }

    fn spend(&mut self, span: Span) -> bool {
        let Mode::FactoryRun { steps } = &mut self.factory.mode else { return true };
        if let Some(left) = steps.checked_sub(STATEMENT_STEPS) {
            *steps = left;
            return true;
        }
        if self.findings.errors == 0 {
            let error = self.out_of_steps(span);
            self.report(error);
        }
        self.abandon_factory(span);
        false
    }

    pub fn factory_counters(&mut self, counted: &For) -> Option<impl Iterator<Item = Value> + use<>> {
        let [start, end, step] = [&counted.start, &counted.end, &counted.step]
            .map(|bound| Expr::known(self.require_constant(bound, "a factory's code"), bound.ty.clone(), bound.span));
        Evaluator::new(3, true).counters(&For { start, end, step, ..counted.clone() }, &mut self.factory.frame).ok()
    }

    /// Calls `iteration` until it says that the loop has ended, or its body leaves it. It gives the loop's value.
    pub fn run_loop(&mut self, span: Span, mut iteration: impl FnMut(&mut Self) -> bool) -> Value {
        let first_local = self.locals.len();
        while self.factory.flow.is_none() && self.spend(span) && iteration(self) {
            self.locals.truncate(first_local);
            self.factory.frame.truncate(first_local);
            match self.factory.flow.take() {
                None | Some(Stop::Continue) if self.findings.errors == 0 => {}
                Some(Stop::Break(value)) => return value,
                other => {
                    self.factory.flow = other.or(Some(Stop::Failed));
                    break;
                }
            }
        }
        Value::unit()
    }
}
