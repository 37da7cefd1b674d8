//! Inlining calls of functions and closures.

use std::rc::Rc;

use kern_grammar::Span;
use kern_typeck::limits;
use kern_typeck::tree::{Closure, Expr, ExprKind, LocalId, Operation, TypedFn};
use kern_typeck::value::{Shared, Value};

use super::place::Place;
use super::{Frame, Halt, Lowered, Lowering, Val};

type Captures = Vec<(LocalId, Place)>;

impl Lowering<'_> {
    fn callee<'r>(&mut self, typed_fn: &'r TypedFn, call: &Expr, itemwise: bool, frame: &Frame) -> Lowered<Frame<'r>> {
        if frame.depth > 2 * limits::CALL_DEPTH {
            return Err(self.past_limit(
                format!("calls are nested past the limit of {}", limits::CALL_DEPTH),
                call.span,
                frame,
            ));
        }
        let result = if itemwise { call.ty.leaf() } else { &call.ty };
        Ok(Frame::new(typed_fn, Some(self.loc(call.span, frame)), frame.depth + 1, result))
    }

    pub(super) fn call(
        &mut self,
        typed_fn: &TypedFn,
        arguments: &[(usize, Expr)],
        itemwise: bool,
        call: &Expr,
        frame: &mut Frame,
    ) -> Lowered {
        if !itemwise {
            let callee = self.callee(typed_fn, call, false, frame)?;
            return self.enter(callee, arguments, frame);
        }
        self.within_thread(&call.ty, call.span, frame)?;
        let operands = arguments.iter().map(|(_, argument)| self.expr(argument, frame)).collect::<Lowered<Vec<_>>>()?;
        self.itemwise(&operands, call.span, frame, &mut |this, items| {
            let mut callee = this.callee(typed_fn, call, true, frame)?;
            let locals = arguments.iter().map(|(at, _)| typed_fn.params[*at].local);
            callee.locals.extend(locals.zip(items.iter().cloned().map(Place::Value)));
            this.run(&mut callee)
        })
    }

    /// Passes the arguments, runs the callee, and copies its `mut` parameters back. Those are copied in last, since a
    /// later argument may change them.
    fn enter(&mut self, mut callee: Frame, arguments: &[(usize, Expr)], frame: &mut Frame) -> Lowered {
        let mut written_back = Vec::new();
        for (at, argument) in arguments {
            let param = *callee.typed_fn.params.get(*at).ok_or(Halt::bug())?;
            if param.written_back {
                written_back.push((self.place(argument, frame)?, param.local, argument));
            } else {
                let value = self.expr(argument, frame)?;
                self.bind(param.local, value, &argument.ty, false, argument.span, &mut callee)?;
            }
            if !callee.typed_fn.in_prelude {
                callee.origins.insert(param.local, self.origin_of(argument, frame));
            }
        }
        for (place, local, argument) in &written_back {
            let value = self.read(place, &argument.ty, argument.span, frame)?;
            self.bind(*local, value, &argument.ty, true, argument.span, &mut callee)?;
        }
        let result = self.run(&mut callee)?;
        for (place, local, argument) in written_back {
            let value = self.read(&callee.locals[&local], &argument.ty, argument.span, frame)?;
            self.write(&place, &value, &argument.ty, argument.span, frame)?;
        }
        Ok(result)
    }

    /// Where the user wrote an argument, which the library may only have passed on.
    pub(super) fn origin_of(&mut self, argument: &Expr, frame: &Frame) -> kern_ir::Loc {
        let bare =
            if let ExprKind::Apply(Operation::Cast(_), operands) = &argument.kind { &operands[0] } else { argument };
        match bare.kind {
            ExprKind::Local(local) if self.is_standard(bare.span.file) && frame.origins.contains_key(&local) => {
                frame.origins[&local]
            }
            _ => self.loc(argument.span, frame),
        }
    }

    pub(super) fn closure(&mut self, closure: &Shared<Closure>, span: Span, frame: &mut Frame) -> Lowered {
        let capture = |(local, ty)| {
            let place = frame.locals.get(local).ok_or(Halt::bug())?;
            self.read(place, ty, span, frame)
        };
        let captures = closure.captures.iter().zip(&closure.capture_types).map(capture).collect::<Lowered<_>>()?;
        Ok(Val::Function(closure.clone(), captures))
    }

    pub(super) fn invoke(
        &mut self,
        function: &Expr,
        arguments: &[(usize, Expr)],
        call: &Expr,
        frame: &mut Frame,
    ) -> Lowered {
        let function = self.expr(function, frame)?;
        let (closure, captures) = self.open_function(function)?;
        let mut callee = self.callee(&closure.typed_fn, call, false, frame)?;
        callee.locals.extend(captures);
        self.enter(callee, arguments, frame)
    }

    /// Calls a function value on scalars, for an item of what `call` gives.
    pub(super) fn invoke_on(
        &mut self,
        function: Val,
        arguments: &[kern_ir::Value],
        call: &Expr,
        frame: &Frame,
    ) -> Lowered {
        let (closure, captures) = self.open_function(function)?;
        let mut callee = self.callee(&closure.typed_fn, call, true, frame)?;
        let params = closure.typed_fn.params.iter().zip(arguments);
        callee
            .locals
            .extend(params.map(|(param, value)| (param.local, Place::Value(Val::Scalar(*value)))).chain(captures));
        self.run(&mut callee)
    }

    /// The code of a function value, and the locals that it starts with.
    pub(super) fn open_function(&mut self, function: Val) -> Lowered<(Shared<Closure>, Captures)> {
        let (mut closure, captures) = match function {
            Val::Function(closure, captures) => (closure, captures),
            Val::Static(Value::Function(function)) => {
                (function.closure.clone(), function.captures.iter().cloned().map(Val::Static).collect())
            }
            _ => return Err(Halt::bug()),
        };
        let mut captures: Rc<[Val]> = captures;
        match self.closures.get(&closure) {
            Some(Ok(specialised)) => (closure, captures) = (specialised.clone(), Rc::default()),
            Some(Err(errors)) if errors.is_empty() => return Err(Halt::Reported),
            Some(Err(errors)) => return Err(Halt::Errors(errors.clone())),
            None => {}
        }
        let locals = closure.captures.iter().copied().zip(captures.iter().cloned().map(Place::Value)).collect();
        Ok((closure, locals))
    }
}
