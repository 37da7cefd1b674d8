//! Closures that need a block, but were written outside any kernel, as in `const LANE = || thread_idx.x % 32;`.
//!
//! Such a closure is provisional: it is checked again for the launch of each kernel that can reach it.

use rustc_hash::FxHashSet;

use crate::check::{Checker, ClosureSource};
use crate::kernel::{LaunchForm, Specialisations};
use crate::tree::{Closure, Expr, ExprKind, TypedFn};
use crate::value::{Shared, Value};

struct Walk<'c> {
    checker: &'c mut Checker,
    launch: LaunchForm,
    callees: FxHashSet<*const TypedFn>,
    closures: FxHashSet<Shared<Closure>>,
    found: Specialisations,
}

impl Checker {
    pub fn specialise_closures(&mut self, kernel: &TypedFn, launch: LaunchForm) -> Specialisations {
        let (callees, closures, found) = Default::default();
        let mut walk = Walk { checker: self, launch, callees, closures, found };
        if walk.checker.has_provisional_closures {
            walk.expr(&kernel.body);
        }
        walk.found
    }
}

impl Walk<'_> {
    fn expr(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::Const(value) if expr.ty.parts().compile_time => self.value(value),
            ExprKind::Closure(closure) => self.closure(closure),
            ExprKind::Call { typed_fn, .. } if self.callees.insert(&**typed_fn) => self.expr(&typed_fn.body),
            _ => {}
        }
        expr.children().into_iter().for_each(|child| self.expr(child));
    }

    fn value(&mut self, value: &Value) {
        match value {
            Value::Items(items) => items.iter().for_each(|item| self.value(item)),
            Value::Function(function) => {
                self.closure(&function.closure);
                function.captures.iter().for_each(|captured| self.value(captured));
            }
            _ => {}
        }
    }

    fn closure(&mut self, closure: &Shared<Closure>) {
        if !self.closures.insert(closure.clone()) {
            return;
        }
        let Some(ClosureSource { syntax, module, scope, ty }) = &closure.source else {
            return self.expr(&closure.typed_fn.body);
        };
        let mut body = self.checker.body_in(*module);
        (body.scope, body.launch) = (scope.clone(), self.launch);
        let (checked, findings) = (body.closure(syntax, ty), body.take_findings());
        drop(body);
        let outcome = match checked.kind {
            ExprKind::Closure(checked) if !checked.typed_fn.failed => {
                self.expr(&checked.typed_fn.body);
                Ok(checked)
            }
            _ => Err(findings.into_iter().map(|finding| finding.diagnostic).collect()),
        };
        self.found.insert(closure.clone(), outcome);
    }
}
