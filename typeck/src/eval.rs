//! Runs the typed tree at compile time, with the arithmetic that kernels have at run time.

use std::sync::Arc;

use kern_grammar::Span;
use kern_ir::{BinaryOp, Constant, MathFn, Message, Scalar, UnaryOp, arith};

use crate::limits;
use crate::operation::{Arithmetic, DIVISION_BY_ZERO};
use crate::reproducible::Definitions;
use crate::tree::{Builtin, Expr, ExprKind, For, LocalId, Operation, Pattern, TypedFn};
use crate::types::Type;
use crate::value::{Function, Shared, Value};

/// Why an evaluation gave no value.
#[derive(Debug)]
pub enum Stop {
    /// It met an unknown constant.
    Unknown,
    /// It met code whose errors were reported.
    Failed,
    /// It needs something that only a running kernel has.
    RunTime(Span),
    Fault(Span, String),
    OutOfSteps,
    Break(Value),
    Continue,
    Return(Value),
}

/// What an item of a new array costs, so that the steps of an evaluation also bound its memory.
const ITEM_STEPS: u64 = 2;

/// What a reproducible function costs, so that a table of them is about as long as others may be.
const DEFINITION_STEPS: u64 = 20;

type Outcome<T = Value> = Result<T, Stop>;

/// The values of a function's locals.
#[derive(Clone, Debug, Default)]
pub struct Frame(Vec<Option<Value>>);

impl Frame {
    pub fn get(&self, local: LocalId) -> Option<&Value> {
        self.0.get(local.0)?.as_ref()
    }

    pub fn set(&mut self, local: LocalId, value: Value) {
        if self.0.len() <= local.0 {
            self.0.resize(local.0 + 1, None);
        }
        self.0[local.0] = Some(value);
    }

    /// Forgets the locals from this one on.
    pub fn truncate(&mut self, first: usize) {
        self.0.truncate(first);
    }

    pub fn bind(&mut self, pattern: &Pattern, value: Value) {
        match pattern {
            Pattern::Local { local, .. } => self.set(*local, value),
            Pattern::Ignore => {}
            Pattern::Tuple(parts) => {
                parts.iter().zip(value.items().unwrap_or(&[])).for_each(|(part, item)| self.bind(part, item.clone()))
            }
        }
    }
}

pub struct Evaluator {
    /// How many more operations it may do.
    pub steps: u64,
    /// Whether a `print` is passed over, rather than left for run time.
    pub must_finish: bool,
    /// The calls that were under way when it stopped, innermost first.
    pub trace: Vec<Span>,
    /// In reproducible code.
    definitions: Option<Definitions>,
}

/// A local, and the fields and items that lead from it to a part.
struct Path(LocalId, Vec<usize>);

impl Path {
    fn read(&self, frame: &Frame) -> Outcome {
        match frame.get(self.0).ok_or(Stop::Failed)? {
            Value::Unknown => Err(Stop::Unknown),
            whole => self.1.iter().try_fold(whole, |value, step| item(value, *step)).cloned(),
        }
    }
}

impl Evaluator {
    pub fn new(steps: u64, must_finish: bool) -> Evaluator {
        Evaluator { steps, must_finish, trace: Vec::new(), definitions: None }
    }

    pub fn with(self, definitions: Option<Definitions>) -> Evaluator {
        Evaluator { definitions, ..self }
    }

    fn spend(&mut self, steps: u64) -> Outcome<()> {
        self.steps = self.steps.checked_sub(steps).ok_or(Stop::OutOfSteps)?;
        Ok(())
    }

    fn all(&mut self, exprs: &[Expr], frame: &mut Frame) -> Outcome<Vec<Value>> {
        exprs.iter().map(|expr| self.eval(expr, frame)).collect()
    }

    pub fn eval(&mut self, expr: &Expr, frame: &mut Frame) -> Outcome {
        self.spend(1)?;
        Ok(match &expr.kind {
            ExprKind::Error | ExprKind::Pending(..) => return Err(Stop::Failed),
            ExprKind::Const(value) if value.is_unknown() => return Err(Stop::Unknown),
            ExprKind::Const(value) => value.clone(),
            ExprKind::Local(local) => match frame.get(*local).ok_or(Stop::RunTime(expr.span))? {
                Value::Unknown => return Err(Stop::Unknown),
                value => value.clone(),
            },
            ExprKind::Items(items) => {
                let mut values = vec![Value::Unknown; items.len()];
                for (at, item) in items {
                    values[*at] = self.eval(item, frame)?;
                }
                Value::Items(Arc::new(values))
            }
            ExprKind::Repeat(item) => {
                let Type::Array(_, len) = &expr.ty else { return Err(Stop::Failed) };
                let len = len.known().ok_or(Stop::Unknown)?;
                self.spend(expr.ty.size() * ITEM_STEPS)?;
                std::iter::repeat_n(self.eval(item, frame)?, len as usize).collect()
            }
            ExprKind::Apply(operation, operands) => {
                let operands = self.all(operands, frame)?;
                self.apply(*operation, &operands, expr.span)?
            }
            ExprKind::Equal(pair) => {
                self.spend(pair[0].ty.size())?;
                equal(&self.eval(&pair[0], frame)?, &self.eval(&pair[1], frame)?).into()
            }
            ExprKind::Field(base, field) => item(&self.eval(base, frame)?, *field)?.clone(),
            // An index may change the variable, which is read after it.
            ExprKind::Index(_) if expr.root().is_some() => self.path(expr, frame)?.read(frame)?,
            ExprKind::Index(pair) => {
                let array = self.eval(&pair[0], frame)?;
                item(&array, self.index(pair, frame)?)?.clone()
            }
            ExprKind::Builtin(builtin, arguments) => self.builtin(builtin, arguments, expr.span, frame)?,
            ExprKind::Call { typed_fn, arguments, itemwise: true } => {
                let operands = arguments.iter().map(|(_, argument)| self.eval(argument, frame));
                Value::itemwise(&operands.collect::<Outcome<Vec<_>>>()?, &mut |items| {
                    let mut callee = Frame::default();
                    for ((at, _), item) in arguments.iter().zip(items) {
                        callee.set(typed_fn.params[*at].local, item.clone());
                    }
                    self.run(typed_fn, &mut callee, expr.span)
                })?
            }
            ExprKind::Call { typed_fn, arguments, .. } => {
                self.call(typed_fn, Frame::default(), arguments, expr.span, frame)?
            }
            ExprKind::Invoke(callee, arguments) => {
                let Value::Function(function) = self.eval(callee, frame)? else { return Err(Stop::Failed) };
                let mut captured = Frame::default();
                for (local, value) in function.closure.captures.iter().zip(&function.captures) {
                    captured.set(*local, value.clone());
                }
                self.call(&function.closure.typed_fn, captured, arguments, expr.span, frame)?
            }
            ExprKind::Closure(closure) => {
                let captures = closure.captures.iter().map(|local| frame.get(*local).cloned());
                let captures = captures.collect::<Option<_>>().ok_or(Stop::RunTime(expr.span))?;
                Value::Function(Shared::new(Function { closure: closure.clone(), captures }))
            }
            ExprKind::Discard(inner) => match self.eval(inner, frame) {
                Err(Stop::RunTime(_) | Stop::Unknown) if expr.constant => Value::unit(),
                outcome => outcome.map(|_| Value::unit())?,
            },
            ExprKind::Block(exprs) => exprs.iter().try_fold(Value::Unknown, |_, expr| self.eval(expr, frame))?,
            ExprKind::If(parts) => {
                let taken = if self.eval(&parts[0], frame)?.as_bool() == Some(true) { 1 } else { 2 };
                self.eval(&parts[taken], frame)?
            }
            ExprKind::Loop(body) => loop {
                if let Some(result) = self.iteration(body, frame)? {
                    break result;
                }
            },
            ExprKind::For(counted) => {
                for counter in self.counters(counted, frame)? {
                    frame.bind(&counted.counter, counter);
                    if self.iteration(&counted.body, frame)?.is_some() {
                        break;
                    }
                }
                Value::unit()
            }
            ExprKind::Break(value) => return Err(Stop::Break(self.eval(value, frame)?)),
            ExprKind::Continue => return Err(Stop::Continue),
            ExprKind::Return(value) => return Err(Stop::Return(self.eval(value, frame)?)),
            ExprKind::Let(pattern, value) => {
                let value = self.eval(value, frame)?;
                frame.bind(pattern, value);
                Value::unit()
            }
            ExprKind::Assign { target, update, operands } => {
                let mut operands = self.all(operands, frame)?;
                let path = self.path(target, frame)?;
                let place = self.place(&path, frame)?;
                *place = match update {
                    Some(operation) => {
                        operands.insert(0, place.clone());
                        self.apply(*operation, &operands, expr.span)?
                    }
                    None => operands.pop().ok_or(Stop::Failed)?,
                };
                Value::unit()
            }
        })
    }

    /// One iteration of a loop. It gives the value of a `break`.
    fn iteration(&mut self, body: &Expr, frame: &mut Frame) -> Outcome<Option<Value>> {
        match self.eval(body, frame) {
            Ok(_) | Err(Stop::Continue) => Ok(None),
            Err(Stop::Break(value)) => Ok(Some(value)),
            Err(stop) => Err(stop),
        }
    }

    /// The values that a loop's counter takes.
    pub fn counters(&mut self, counted: &For, frame: &mut Frame) -> Outcome<impl Iterator<Item = Value> + use<>> {
        let mut int = |expr| self.eval(expr, frame)?.as_int().ok_or(Stop::Failed);
        let (start, end, step) = (int(&counted.start)?, int(&counted.end)?, int(&counted.step)?);
        if step < 1 {
            return Err(Stop::Fault(counted.step.span, For::BAD_STEP.replace("{}", &step.to_string())));
        }
        let ty = counted.start.ty.scalar().ok_or(Stop::Failed)?;
        let direction = if counted.descending { -1 } else { 1 };
        let distance = (end - start) * direction + i128::from(counted.inclusive);
        let offsets = (0..).map(move |iteration| iteration * step).take_while(move |&offset| offset < distance);
        Ok(offsets.map(move |offset| Constant::from_int(ty, start + offset * direction).into()))
    }

    fn index(&mut self, [array, index]: &[Expr; 2], frame: &mut Frame) -> Outcome<usize> {
        let Type::Array(_, len) = &array.ty else { return Err(Stop::RunTime(array.span)) };
        let len = len.known().ok_or(Stop::Unknown)?;
        match self.eval(index, frame)?.as_int().ok_or(Stop::Failed)? {
            at if (0..len.into()).contains(&at) => Ok(at as usize),
            at => Err(Stop::Fault(index.span, format!("index {at} is out of bounds for an array of length {len}"))),
        }
    }

    fn path(&mut self, place: &Expr, frame: &mut Frame) -> Outcome<Path> {
        let (mut path, step) = match &place.kind {
            ExprKind::Local(local) if frame.get(*local).is_some() => return Ok(Path(*local, Vec::new())),
            ExprKind::Field(base, field) => (self.path(base, frame)?, *field),
            ExprKind::Index(pair) => (self.path(&pair[0], frame)?, self.index(pair, frame)?),
            _ => return Err(Stop::RunTime(place.span)),
        };
        path.1.push(step);
        Ok(path)
    }

    fn place<'f>(&mut self, Path(local, steps): &Path, frame: &'f mut Frame) -> Outcome<&'f mut Value> {
        let mut place = frame.0[local.0].as_mut().ok_or(Stop::Failed)?;
        for &step in steps {
            let Value::Items(items) = place else { return Err(Stop::Failed) };
            if Arc::strong_count(items) > 1 {
                self.spend(items.len() as u64 * ITEM_STEPS)?;
            }
            place = Arc::make_mut(items).get_mut(step).ok_or(Stop::Failed)?;
        }
        Ok(place)
    }

    fn call(
        &mut self,
        typed_fn: &TypedFn,
        mut callee: Frame,
        arguments: &[(usize, Expr)],
        span: Span,
        frame: &mut Frame,
    ) -> Outcome {
        let mut written_back = Vec::new();
        for (at, argument) in arguments {
            let param = typed_fn.params.get(*at).ok_or(Stop::Failed)?;
            if param.written_back {
                written_back.push((self.path(argument, frame)?, param.local));
            } else {
                callee.set(param.local, self.eval(argument, frame)?);
            }
        }
        for (path, local) in &written_back {
            callee.set(*local, path.read(frame)?);
        }
        let result = self.run(typed_fn, &mut callee, span)?;
        for (path, local) in written_back {
            *self.place(&path, frame)? = callee.get(local).ok_or(Stop::Failed)?.clone();
        }
        Ok(result)
    }

    fn run(&mut self, typed_fn: &TypedFn, frame: &mut Frame, call: Span) -> Outcome {
        if typed_fn.failed {
            return Err(Stop::Failed);
        }
        self.spend(4)?;
        match self.eval(&typed_fn.body, frame) {
            Ok(value) | Err(Stop::Return(value)) => Ok(value),
            Err(stop) => {
                self.trace.push(call);
                Err(stop)
            }
        }
    }

    fn builtin(&mut self, builtin: &Builtin, arguments: &[Expr], span: Span, frame: &mut Frame) -> Outcome {
        match builtin {
            Builtin::Assert { message, .. } => match self.eval(&arguments[0], frame)?.as_bool() {
                Some(true) => Ok(true.into()),
                _ => Err(Stop::Fault(span, self.render(message, &arguments[1..], frame)?)),
            },
            Builtin::Format(message) => Ok(Value::Str(self.render(message, arguments, frame)?.into())),
            Builtin::Print(_) if self.must_finish => self.all(arguments, frame).map(|_| Value::unit()),
            _ => Err(Stop::RunTime(span)),
        }
    }

    fn render(&mut self, message: &Message, arguments: &[Expr], frame: &mut Frame) -> Outcome<String> {
        let scalars = Value::from_iter(self.all(arguments, frame)?).scalars();
        let text = message.render(&scalars.iter().map(|constant| constant.bits).collect::<Vec<_>>());
        self.spend(text.len() as u64)?;
        Ok(text)
    }

    fn apply(&mut self, operation: Operation, operands: &[Value], span: Span) -> Outcome {
        if let [Value::Str(a), Value::Str(b)] = operands {
            self.spend((a.len() + b.len()) as u64 / 8)?;
            if a.len() + b.len() > limits::STRING_BYTES {
                return Err(Stop::Fault(span, format!("a string passes the limit of {} bytes", limits::STRING_BYTES)));
            }
            return Ok(Value::Str(format!("{a}{b}").into()));
        }
        let cost = if operands.iter().any(|operand| operand.items().is_some()) { ITEM_STEPS } else { 1 };
        let cost = if matches!((operation, &self.definitions), (Operation::Math(_), Some(_))) {
            DEFINITION_STEPS
        } else {
            cost
        };
        Value::itemwise(operands, &mut |operands| {
            self.spend(cost)?;
            let mut scalars = [Constant::FALSE; 3];
            for (scalar, operand) in scalars.iter_mut().zip(operands) {
                let Value::Scalar(constant) = operand else { return Err(Stop::Failed) };
                *scalar = *constant;
            }
            let mut folding = Folding { definitions: self.definitions.as_ref(), fault: None };
            let result = operation.apply(&mut folding, &scalars[..operands.len()]).ok_or(Stop::Failed)?;
            folding.fault.map_or(Ok(result.into()), |fault| Err(Stop::Fault(span, fault)))
        })
    }
}

fn item(value: &Value, at: usize) -> Outcome<&Value> {
    value.items().and_then(|items| items.get(at)).ok_or(Stop::Failed)
}

fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Scalar(a), Value::Scalar(b)) => arith::binary(BinaryOp::Eq, *a, *b).as_bool(),
        (Value::Items(a), Value::Items(b)) => a.iter().zip(b.iter()).all(|(a, b)| equal(a, b)),
        _ => a == b,
    }
}

struct Folding<'a> {
    definitions: Option<&'a Definitions>,
    fault: Option<String>,
}

impl Arithmetic for Folding<'_> {
    type Value = Constant;

    fn type_of(&self, x: Constant) -> Scalar {
        x.ty
    }

    fn cast(&mut self, x: Constant, to: Scalar) -> Constant {
        x.cast(to)
    }

    fn bitcast(&mut self, x: Constant, to: Scalar) -> Constant {
        Constant::from_bits(to, x.bits)
    }

    fn unary(&mut self, op: UnaryOp, x: Constant) -> Constant {
        arith::unary(op, x)
    }

    fn binary(&mut self, op: BinaryOp, x: Constant, y: Constant) -> Constant {
        arith::binary(op, x, y)
    }

    fn fma(&mut self, [x, y, z]: [Constant; 3]) -> Constant {
        arith::fma(x, y, z)
    }

    fn math(&mut self, function: MathFn, operands: &[Constant]) -> Constant {
        let Some(definitions) = self.definitions else {
            return arith::math(function, operands[0], operands[operands.len() - 1]);
        };
        let result = definitions.get(function, operands[0].ty).map(|definition| {
            let mut frame = Frame::default();
            definition.params.iter().zip(operands).for_each(|(param, &operand)| frame.set(param.local, operand.into()));
            Evaluator::new(limits::STEPS, true).run(definition, &mut frame, definition.body.span)
        });
        match result {
            Ok(Ok(Value::Scalar(result))) => result,
            failed => {
                self.fault = Some(failed.err().unwrap_or_else(|| format!("`{}` failed", function.name())));
                operands[0]
            }
        }
    }

    fn div_ceil(&mut self, x: Constant, y: Constant) -> Constant {
        Constant::from_int(x.ty, arith::div_ceil(x.as_int(), y.as_int()).unwrap_or_default())
    }

    fn divisor(&mut self, x: Constant) -> Constant {
        self.fault = (x.bits == 0).then(|| DIVISION_BY_ZERO.into());
        if x.bits == 0 { Constant::from_int(x.ty, 1) } else { x }
    }
}
