//! Branches, loops and the ways out of them.

use kern_grammar::Span;
use kern_ir::{self as ir, BinaryOp, Block, FaultKind, Label, Scalar, Stmt, UnaryOp};
use kern_typeck::limits;
use kern_typeck::tree::{Expr, ExprKind, For};
use kern_typeck::types::Type;

use super::place::Place;
use super::{Frame, Halt, Lowered, Lowering, Val};

/// The end of a function, a loop or one iteration, where several ways may meet with a value.
pub struct Exit {
    ty: Type,
    /// Its scope and the place of its value, once something has left for it.
    used: Option<(Label, Place)>,
}

impl Exit {
    pub fn new(ty: &Type) -> Exit {
        Exit { ty: ty.clone(), used: None }
    }
}

impl Lowering<'_> {
    /// Lowers into a block of its own. The value is `None` if the block's end cannot be reached.
    pub(super) fn nested<T>(
        &mut self,
        span: Span,
        frame: &mut Frame,
        fill: impl FnOnce(&mut Self, &mut Frame) -> Lowered<T>,
    ) -> Lowered<(Block, Option<T>)> {
        if self.b.depth() >= limits::KERNEL_NESTING {
            return Err(self.past_limit(
                format!("with its calls inlined, this is nested past the limit of {}", limits::KERNEL_NESTING),
                span,
                frame,
            ));
        }
        self.b.open();
        match fill(self, frame) {
            outcome @ (Ok(_) | Err(Halt::Diverged)) => Ok((self.b.close(), outcome.ok())),
            Err(halt) => Err(halt),
        }
    }

    /// Where the ways to one point leave their value.
    pub(super) fn meeting_place(&mut self, ty: &Type, span: Span, frame: &Frame) -> Lowered<Place> {
        if ty.parts().compile_time {
            return Err(self.only_at_compile_time(ty, span, frame));
        }
        self.within_thread(ty, span, frame)?;
        self.new_place(ty, false)
    }

    /// Lowers `body` so that it can be left for the `target` that the frame holds.
    fn with_target(
        &mut self,
        span: Span,
        frame: &mut Frame,
        target: impl for<'f> Fn(&'f mut Frame) -> Option<&'f mut Exit>,
        body: impl FnOnce(&mut Self, &mut Frame) -> Lowered,
    ) -> Lowered {
        let (body, end) = self.nested(span, frame, |this, frame| {
            let value = body(this, frame)?;
            if let Some((ty, (_, place))) =
                target(frame).and_then(|target| Some((target.ty.clone(), target.used.clone()?)))
            {
                this.write(&place, &value, &ty, span, frame)?;
            }
            Ok(value)
        })?;
        match target(frame).and_then(|target| Some((target.ty.clone(), target.used.take()?))) {
            Some((ty, (label, place))) => {
                self.b.push(Stmt::Scope { label, body });
                self.read(&place, &ty, span, frame)
            }
            None => {
                self.b.extend(body);
                end.ok_or(Halt::Diverged)
            }
        }
    }

    /// The body of the frame's function.
    pub(super) fn run(&mut self, frame: &mut Frame) -> Lowered {
        if let Some(backward) = frame.typed_fn.backward.as_ref().filter(|_| self.hooks.is_some()) {
            return self.run_with_backward(backward, frame);
        }
        let (body, scratch_top) = (&frame.typed_fn.body, self.shared.scratch_top);
        if frame.typed_fn.failed || frame.typed_fn.lacks_type {
            return Err(if frame.typed_fn.failed { Halt::Reported } else { Halt::Dependent });
        }
        let value =
            self.with_target(body.span, frame, |frame| Some(&mut frame.exit), |this, frame| this.expr(body, frame));
        self.shared.scratch_top = scratch_top;
        value
    }

    /// A `break`, `continue` or `return`.
    pub(super) fn lower_exit(&mut self, exit: &Expr, frame: &mut Frame) -> Lowered {
        fn target<'f>(exit: &Expr, frame: &'f mut Frame) -> Lowered<&'f mut Exit> {
            match (&exit.kind, frame.loops.last_mut()) {
                (ExprKind::Return(_), _) => Ok(&mut frame.exit),
                (kind, Some(targets)) => Ok(&mut targets[usize::from(matches!(kind, ExprKind::Continue))]),
                (_, None) => Err(Halt::bug()),
            }
        }
        let value = match &exit.kind {
            ExprKind::Break(value) | ExprKind::Return(value) => self.expr(value, frame)?,
            _ => Val::unit(),
        };
        let ty = target(exit, frame)?.ty.clone();
        let (label, place) = match target(exit, frame)?.used.clone() {
            Some(used) => used,
            None => (self.b.kernel.new_label(), self.meeting_place(&ty, exit.span, frame)?),
        };
        target(exit, frame)?.used = Some((label, place.clone()));
        self.write(&place, &value, &ty, exit.span, frame)?;
        let loc = self.loc(exit.span, frame);
        self.b.push(Stmt::Exit { label, loc });
        Err(Halt::Diverged)
    }

    pub(super) fn lower_if(
        &mut self,
        [condition, then, otherwise]: &[Expr; 3],
        whole: &Expr,
        frame: &mut Frame,
    ) -> Lowered {
        let (span, ty) = (whole.span, &whole.ty);
        let holds = self.scalar_of(condition, frame)?;
        if let Some(known) = self.b.as_constant(holds).filter(|_| condition.constant || ty.parts().compile_time) {
            return self.expr(if known.as_bool() { then } else { otherwise }, frame);
        }
        let result = self.variable(ty, span, frame)?;
        let mut arm = |this: &mut Self, arm: &Expr| {
            this.nested(span, frame, |this, frame| {
                let value = this.expr(arm, frame)?;
                this.write(&result, &value, ty, span, frame)
            })
        };
        let ((then, then_ends), (otherwise, otherwise_ends)) = (arm(self, then)?, arm(self, otherwise)?);
        let loc = self.loc(condition.span, frame);
        self.b.push(Stmt::If { condition: holds, then, otherwise, loc });
        then_ends.or(otherwise_ends).ok_or(Halt::Diverged)?;
        self.read(&result, ty, span, frame)
    }

    /// A loop whose statement `make` builds around the body. `start` runs at the top of each iteration.
    fn iterations(
        &mut self,
        body: &Expr,
        ty: &Type,
        frame: &mut Frame,
        start: impl FnOnce(&mut Self, &mut Frame) -> Lowered<()>,
        make: impl FnOnce(Block) -> Stmt,
    ) -> Lowered {
        let span = body.span;
        frame.loops.push([Exit::new(ty), Exit::new(&Type::unit())]);
        let value = self.with_target(
            span,
            frame,
            |frame| Some(&mut frame.loops.last_mut()?[0]),
            |this, frame| {
                let (iteration, _) = this.nested(span, frame, |this, frame| {
                    start(this, frame)?;
                    this.with_target(
                        span,
                        frame,
                        |frame| Some(&mut frame.loops.last_mut()?[1]),
                        |this, frame| this.expr(body, frame),
                    )
                })?;
                let stmt = make(iteration);
                let ends = matches!(stmt, Stmt::For(_));
                this.b.push(stmt);
                if ends { Ok(Val::unit()) } else { Err(Halt::Diverged) }
            },
        );
        frame.loops.pop();
        value
    }

    pub(super) fn lower_loop(&mut self, body: &Expr, whole: &Expr, frame: &mut Frame) -> Lowered {
        let loc = self.loc(whole.span, frame);
        self.iterations(body, &whole.ty, frame, |_, _| Ok(()), |body| Stmt::Loop { body, loc })
    }

    /// Maps a loop's bound or counter to an `i64` that rises with each iteration, or back: it is its own inverse.
    fn rising(&mut self, mut value: ir::Value, ty: Scalar, descending: bool) -> ir::Value {
        if ty == Scalar::U64 {
            let sign = self.b.constant(i64::MIN);
            value = self.b.binary(BinaryOp::Xor, value, sign);
        }
        if descending { self.b.unary(UnaryOp::Not, value) } else { value }
    }

    pub(super) fn lower_for(&mut self, counted: &For, span: Span, frame: &mut Frame) -> Lowered {
        let bounds = [self.scalar_of(&counted.start, frame)?, self.scalar_of(&counted.end, frame)?];
        let (ty, written_step) = (self.b.type_of(bounds[0]), self.scalar_of(&counted.step, frame)?);
        let [start, end] = bounds.map(|bound| {
            let wide = self.b.cast(bound, Scalar::I64);
            self.rising(wide, ty, counted.descending)
        });
        let (least, step_loc) = (self.b.int(self.b.type_of(written_step), 1), self.loc(counted.step.span, frame));
        let is_valid = self.b.binary(BinaryOp::Le, least, written_step);
        let is_valid = self.check(is_valid, FaultKind::Step, For::BAD_STEP, &[written_step], step_loc);
        let step = self.b.select(is_valid, written_step, least);
        let step = self.b.cast(step, Scalar::I64);
        let may_wrap = counted.inclusive || self.b.as_constant(step) != Some(1i64.into());
        let (counter, loc) = (self.b.kernel.new_value(Scalar::I64), self.loc(span, frame));
        let bind = |this: &mut Self, frame: &mut Frame| {
            let wide = this.rising(counter, ty, counted.descending);
            let value = Val::Scalar(this.b.cast(wide, ty));
            this.bind_pattern(&counted.counter, value, &ty.into(), span, frame)
        };
        let (inclusive, unroll) = (counted.inclusive, counted.unroll);
        self.iterations(&counted.body, &Type::unit(), frame, bind, |body| {
            Stmt::For(ir::For { counter, start, end, step, inclusive, may_wrap, unroll, body, loc })
        })
    }

    /// Runs `failure` only if `condition` is false.
    pub(super) fn unless(
        &mut self,
        condition: ir::Value,
        span: Span,
        frame: &mut Frame,
        failure: impl FnOnce(&mut Self, &mut Frame) -> Lowered<()>,
    ) -> Lowered<()> {
        let (otherwise, loc) = (self.nested(span, frame, failure)?.0, self.loc(span, frame));
        self.b.push(Stmt::If { condition, then: Vec::new(), otherwise, loc });
        Ok(())
    }
}
