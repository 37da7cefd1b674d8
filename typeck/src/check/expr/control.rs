//! `if`, loops, and the ways out of them.

use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};
use kern_ir::{Constant, Scalar, Unroll};

use super::array_variable::either;
use crate::check::Body;
use crate::check::wording::describe;
use crate::tree::{Builtin, Expr, ExprKind, For, Pattern};
use crate::types::Type;
use crate::value::Value;

/// A loop whose body is being checked.
pub struct LoopState {
    /// What `break` takes, as far as that is known; only a `loop` can have a value.
    ty: Type,
    is_left: bool,
}

impl Body<'_> {
    pub fn check_if(
        &mut self,
        condition: &ast::Expr,
        then: &ast::Block,
        otherwise: Option<&ast::Expr>,
        hint: &Type,
        span: Span,
    ) -> Expr {
        let condition = self.expect(condition, &Type::BOOL);
        let constant = self.try_constant(&condition);
        self.constant_ifs += usize::from(constant.is_some());
        let is_unknown = constant.as_ref().is_some_and(Value::is_unknown);
        let (was_undecided, mut leaves) = (self.undecided, false);
        self.undecided |= is_unknown;
        let checked = match (constant.as_ref().and_then(Value::as_bool), otherwise) {
            (Some(true), Some(otherwise)) => {
                self.skip_untaken(otherwise.span);
                self.block(then, hint)
            }
            (Some(true), None) => self.expect_block(then, &Type::unit()),
            (Some(false), _) => {
                self.skip_untaken(then.span);
                otherwise.map_or(Expr::unit(span), |otherwise| self.expr(otherwise, hint))
            }
            (None, _) if self.is_running_factory() => self.abandon_factory(span),
            (None, None) => {
                let mut then = self.block(then, hint);
                leaves = then.ty == Type::Never;
                if !then.ty.fits(&Type::unit()) {
                    let error = Diagnostic::new(
                        Code::Mismatch,
                        span,
                        format!("this `if` gives {}, but has no `else`", describe(&then.ty)),
                    );
                    then = self.fail(error.help("add an `else`, or end the last statement with `;`"));
                }
                let ty = if then.ty.is_unknown() { then.ty.clone() } else { Type::unit() };
                Expr::new(ExprKind::If(Box::new([condition, then, Expr::unit(span)])), ty, span)
            }
            (None, Some(otherwise)) => {
                let then = self.block(then, hint);
                let typed = !then.ty.is_untyped() && !then.ty.suppresses_errors();
                let otherwise = self.expr(otherwise, if typed { &then.ty } else { hint });
                leaves = then.ty == Type::Never || otherwise.ty == Type::Never;
                self.join_arms(condition, [then, otherwise], constant.is_some(), hint, span)
            }
        };
        if is_unknown {
            self.undecided = was_undecided || leaves;
        }
        checked
    }

    fn join_arms(&mut self, condition: Expr, arms: [Expr; 2], is_constant: bool, hint: &Type, span: Span) -> Expr {
        let [a, b] = [&arms[0].ty, &arms[1].ty];
        let both_widen = !hint.suppresses_errors() && a.rank(hint).and(b.rank(hint)).is_some();
        let chooses_array = self.is_on_host() && (a.is_view() || b.is_view());
        let both = if chooses_array { either(a, b) } else { a.meet(b) };
        let ty = match both.or_else(|| both_widen.then(|| hint.clone())) {
            // Each instance keeps one arm, so the two need not agree.
            None if is_constant => return Expr::known(Value::Unknown, Type::DEPENDENT, span),
            Some(ty) if is_constant && ty.is_view() => return Expr { ty, ..Expr::error(span) },
            Some(ty) if ty.is_view() && !chooses_array => {
                return self.no_view(
                    Expr { span, ..arms[usize::from(a.suppresses_errors())].clone() },
                    "chosen by a run-time `if`",
                );
            }
            Some(ty) => ty,
            None => {
                let last = |arm: &Expr| {
                    if let ExprKind::Block(exprs) = &arm.kind { exprs[exprs.len() - 1].span } else { arm.span }
                };
                let (a, b) = (describe(a), describe(b));
                let error =
                    Diagnostic::new(Code::Mismatch, last(&arms[1]), format!("the arms of this `if` give {a} and {b}"));
                return self.fail(error.here(b).label(last(&arms[0]), a));
            }
        };
        let [then, otherwise] = arms.map(|arm| self.coerce(arm, &ty));
        Expr::new(ExprKind::If(Box::new([condition, then, otherwise])), ty, span)
    }

    /// Checks the body of a loop that `break` leaves with a `ty`.
    fn loop_body(&mut self, body: &ast::Block, ty: Type) -> (Expr, LoopState) {
        self.loops.push(LoopState { ty, is_left: false });
        let body = self.expect_block(body, &Type::unit());
        (body, self.loops.pop().unwrap_or(LoopState { ty: Type::ERROR, is_left: true }))
    }

    /// A `while` or a `loop`.
    pub fn check_loop(
        &mut self,
        attributes: &[ast::Attribute],
        condition: Option<&ast::Expr>,
        body: &ast::Block,
        hint: &Type,
        span: Span,
    ) -> Expr {
        self.unroll(attributes);
        let ty = if condition.is_some() { Type::unit() } else { hint.clone() };
        if self.is_running_factory() {
            let mut result = ty.clone();
            let value = self.run_loop(span, |this| {
                let holds = condition.map(|condition| this.expect(condition, &Type::BOOL));
                let goes_on = holds.is_none_or(|holds| this.try_constant(&holds) == Some(true.into()));
                if goes_on {
                    result = this.loop_body(body, ty.clone()).1.ty;
                }
                goes_on
            });
            return Expr::known(value, result, span);
        }
        let condition = condition.map(|condition| self.expect(condition, &Type::BOOL));
        let (mut body, state) = self.loop_body(body, ty);
        let ty = if state.is_left || condition.is_some() { state.ty } else { Type::Never };
        if let Some(condition) = condition {
            let span = condition.span;
            let leave = Expr::new(ExprKind::Break(Box::new(Expr::unit(span))), Type::Never, span);
            let test = Expr::new(ExprKind::If(Box::new([condition, Expr::unit(span), leave])), Type::unit(), span);
            body = Expr::block(vec![test, body], span);
        }
        Expr::new(ExprKind::Loop(Box::new(body)), ty, span)
    }

    fn unroll(&mut self, attributes: &[ast::Attribute]) -> Unroll {
        self.check_attributes(attributes, &["unroll"]);
        let Some(attribute) = attributes.iter().find(|attribute| &*attribute.name.text == "unroll") else {
            return Unroll::Unasked;
        };
        let [factor] = attribute.arguments.as_slice() else {
            if !attribute.arguments.is_empty() {
                self.error(Code::BadAttribute, attribute.span, "`unroll` takes one count, or none");
            }
            return Unroll::Fully;
        };
        let factor = self.expect(factor, &Type::I64);
        match self.require_constant(&factor, "the count of `unroll`").as_int() {
            Some(count @ 1..) => Unroll::By(count.min(u32::MAX.into()) as u32),
            Some(_) => {
                self.error(Code::BadAttribute, factor.span, "the count of `unroll` must be at least 1");
                Unroll::Unasked
            }
            None => Unroll::Unasked,
        }
    }

    /// A `for`.
    pub fn check_for(
        &mut self,
        attributes: &[ast::Attribute],
        pattern: &ast::Pattern,
        source: &ast::Iteration,
        body: &ast::Block,
        span: Span,
    ) -> Expr {
        let unroll = self.unroll(attributes);
        let (mut exprs, mut array) = (Vec::new(), None);
        let mut counted = match source {
            ast::Iteration::Range { start, end, inclusive, step } => self.range(start, end, *inclusive, step.as_ref()),
            ast::Iteration::Items(items) => {
                let items = self.typed(items);
                let held = self.temporary(items.ty.clone(), items.span);
                self.locals[held.0].spelling = self.spelling(&items);
                let held_value = self.local(held, items.span);
                let len = self.len_of(held_value.clone(), "a `for` takes a range or an array");
                exprs.push(self.run_in_factory(Expr::bind(Pattern::Local { local: held, mutable: false }, items)));
                array = Some(if len.ty.suppresses_errors() { Expr::error(held_value.span) } else { held_value });
                upwards(Expr::int(0, len.span), len)
            }
        };
        counted.unroll = unroll;
        let counter_type = counted.start.ty.clone();
        // Declares the loop's names, and checks its body.
        let iteration = |this: &mut Self, counter: Option<Value>| {
            let (counter_pattern, item) = match &array {
                None => (this.pattern(pattern, &counter_type), None),
                Some(array) => {
                    let local = this.temporary(Type::I64, array.span);
                    counter.iter().for_each(|counter| this.factory.frame.set(local, counter.clone()));
                    let index = this.local(local, array.span);
                    let item = this.item_of(array.clone(), index, array.span);
                    if let Some(root) = array.root().filter(|_| item.ty.memory().is_some()) {
                        this.mark_touched(this.locals[root.0].name.span);
                    }
                    let bound = Expr::bind(this.pattern(pattern, &item.ty), item);
                    (Pattern::Local { local, mutable: false }, Some(this.run_in_factory(bound)))
                }
            };
            counter.into_iter().for_each(|counter| this.factory.frame.bind(&counter_pattern, counter));
            let body = this.loop_body(body, Type::unit()).0;
            (counter_pattern, Expr::block(item.into_iter().chain([body]).collect(), span))
        };
        if self.is_running_factory() {
            let Some(mut counters) = self.factory_counters(&counted) else { return self.abandon_factory(span) };
            self.run_loop(span, |this| counters.next().map(|counter| iteration(this, Some(counter))).is_some());
            return Expr::unit(span);
        }
        (counted.counter, counted.body) = iteration(self, None);
        let head = Span { end: body.span.start, ..span };
        let head = Span { end: head.start + self.text(head).trim_end().len() as u32, ..head };
        exprs.push(Expr::new(ExprKind::For(Box::new(counted)), Type::unit(), head));
        Expr::block(exprs, span)
    }

    /// `len(array)`.
    pub fn len_of(&mut self, array: Expr, otherwise: &str) -> Expr {
        let span = array.span;
        match &array.ty {
            Type::Array(_, len) => {
                let len = Expr::known(len.known().map_or(Value::Unknown, Value::from), Type::I64, span);
                if matches!(array.kind, ExprKind::Local(_) | ExprKind::Const(_)) {
                    return len;
                }
                Expr::block(vec![self.discard(array), len], span)
            }
            Type::Memory(memory) if !memory.dims.is_empty() => {
                Expr::builtin(Builtin::Dim(0), vec![array], Type::I64, span)
            }
            Type::Never => array,
            Type::Unknown(_) => Expr::error(span),
            ty => self.error(Code::Mismatch, span, format!("{otherwise}, not {}", describe(ty))),
        }
    }

    /// What must still run of an expression whose value is not needed.
    fn discard(&mut self, expr: Expr) -> Expr {
        let (span, is_literal) = (expr.span, expr.ty.is_untyped() && !expr.has_effects());
        // Literals need not fit any type.
        if is_literal {
            return Expr::unit(span);
        }
        Expr::new(ExprKind::Discard(Box::new(self.default_literals(expr))), Type::unit(), span)
    }

    /// If one of these operands does not finish: those before it, and then that one.
    pub fn diverging(&mut self, mut operands: Vec<Expr>, span: Span) -> Option<Expr> {
        operands.truncate(operands.iter().position(|operand| operand.ty == Type::Never)? + 1);
        let last = operands.pop()?;
        let mut exprs: Vec<_> = operands.into_iter().map(|operand| self.discard(operand)).collect();
        exprs.push(last);
        Some(Expr::block(exprs, span))
    }

    fn range(&mut self, start: &ast::Expr, end: &ast::Expr, inclusive: bool, step: Option<&ast::Expr>) -> For {
        let [start, end] = [start, end].map(|bound| match self.expr(bound, &Type::OPEN) {
            bound if bound.ty == Type::Int => bound,
            bound => self.integer(bound, "a loop's bound"),
        });
        let ty = start.ty.meet(&end.ty).map(|ty| ty.defaulted()).unwrap_or_else(|| {
            let message =
                format!("the bounds of this loop are `{}` and `{}`, and neither holds the other", start.ty, end.ty);
            self.fail(self.suggest_cast(
                Diagnostic::new(Code::Mismatch, start.span.to(end.span), message),
                &start,
                &end.ty,
            ))
            .ty
        });
        let mut counted = For { inclusive, ..upwards(self.coerce(start, &ty), self.coerce(end, &ty)) };
        counted.start.ty = ty;
        if let Some(step) = step {
            let step = self.expr(step, &Type::OPEN);
            counted.step = self.integer(step, "a loop's step");
            match self.try_constant(&counted.step).and_then(|value| value.as_int()) {
                Some(0) => counted.step = self.error(Code::Operator, counted.step.span, "a loop's step cannot be 0"),
                Some(step) => {
                    let magnitude = Constant::from_int(Scalar::U64, step.abs());
                    counted.step = Expr::known(magnitude.into(), Scalar::U64.into(), counted.step.span);
                    counted.descending = step < 0;
                }
                None => {}
            }
        }
        counted
    }

    fn outside_loop(&mut self, word: &str, span: Span) -> Expr {
        let error = Diagnostic::new(Code::Misplaced, span, format!("`{word}` can only stand in a loop"));
        self.fail(error.help("to leave a function, or to end this thread's part of a kernel, write `return`"))
    }

    pub fn check_break(&mut self, value: Option<&ast::Expr>, span: Span) -> Expr {
        let Some(ty) = self.loops.last().map(|state| state.ty.clone()) else { return self.outside_loop("break", span) };
        let value = value.map_or(Expr::unit(span), |value| self.expr(value, &ty));
        let value = self.no_view(value, "the value of a loop");
        let is_first = self.loops.last().is_some_and(|state| !state.is_left);
        // Until the first `break`, the type is only the context's hint, which may lack its lengths.
        let free = is_first && (ty.parts().unknown || value.ty.rank(&ty).is_none() && !ty.is_unit());
        let value = if free { self.default_literals(value) } else { self.coerce(value, &ty) };
        if let Some(state) = self.loops.last_mut() {
            *state = LoopState { ty: if free { value.ty.clone() } else { ty }, is_left: true };
        }
        Expr::new(ExprKind::Break(Box::new(value)), Type::Never, span)
    }

    pub fn check_continue(&mut self, span: Span) -> Expr {
        if self.loops.is_empty() {
            self.outside_loop("continue", span)
        } else {
            Expr::new(ExprKind::Continue, Type::Never, span)
        }
    }

    pub fn check_return(&mut self, value: Option<&ast::Expr>, span: Span) -> Expr {
        let result = self.result.clone();
        if result.is_none() && self.closures.is_empty() {
            return self.error(Code::Misplaced, span, "`return` can only stand in a function or kernel");
        }
        let value = value.map_or(Expr::unit(span), |value| self.expr(value, result.as_ref().unwrap_or(&Type::OPEN)));
        let value = self.no_view(value, "returned");
        let value = match result {
            Some(ty) => self.coerce(value, &ty),
            None => self.default_literals(value),
        };
        self.result.get_or_insert_with(|| value.ty.clone());
        Expr::new(ExprKind::Return(Box::new(value)), Type::Never, span)
    }
}

/// A loop from `start` up to `end` in steps of 1, with no body yet.
fn upwards(start: Expr, end: Expr) -> For {
    let (step, body) = (Expr::int(1, end.span), Expr::unit(end.span));
    For {
        counter: Pattern::Ignore,
        start,
        end,
        inclusive: false,
        step,
        descending: false,
        unroll: Unroll::Unasked,
        body,
    }
}
