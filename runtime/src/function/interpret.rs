//! The interpreter of host functions. `c/function.rs` gives each statement the same meaning in C.
#![allow(unsafe_code)]

use kern_ir::host::Command;
use kern_ir::{Access, BufferId, Check, Constant, FaultKind, Input, Loc, Op, Scalar, Stmt, Storage, Value, arith};

use super::code::Instruction;
use super::memory::{Memory, Span};
use super::{Calls, Function};
use crate::{Backend, Context, Error, Fault, Location, Plan, Problem, Result};

/// One launch of a host function, with all that it calls.
pub struct Run<'a> {
    pub backend: &'a dyn Backend,
    pub context: &'a Context<'a>,
    pub memory: Memory<'a>,
    pub location: Location,
    /// Whether each launch waits for the code that a long run would end on.
    pub settles: bool,
}

/// One call of a host function.
pub struct Frame<'f> {
    pub function: &'f Function,
    pub calls: &'f Calls,
    plan: &'f Plan<'f>,
    pub values: Vec<Constant>,
    vars: Vec<Constant>,
    /// What each buffer on the device refers to.
    arrays: Vec<Option<Span>>,
    /// The contents of each value array.
    locals: Vec<Vec<Constant>>,
    /// What was pushed.
    stack: (Vec<Constant>, Vec<Option<Span>>),
}

/// Why a statement did not end.
pub enum Stop {
    /// The host found this itself, so work that is still queued may hold an earlier fault.
    Own(Box<Fault>),
    Other(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Other(error)
    }
}

impl<'a> Run<'a> {
    pub fn new(backend: &'a dyn Backend, context: &'a Context<'a>, is_timed: bool) -> Result<Run<'a>> {
        let device = backend.device_memory();
        let location = device.map_or(Ok(Location::Host), |device| device.device(context).map(Location::Device))?;
        let memory = Memory::new(device, context, backend.tracks_writes());
        Ok(Run { backend, context, memory, location, settles: is_timed && device.is_none() })
    }

    /// # Safety
    /// As for [`crate::Compiled::launch`].
    pub unsafe fn start(&self, function: &Function, plan: &Plan) -> Result<()> {
        if let Some(found) = plan.location().filter(|found| *found != self.location) {
            return Err(Error::usage(format!("the launch is on {}, but the arrays are on {found}", self.location)));
        }
        let (interface, mut arrays) = (plan.signature().interface(), Vec::<Span>::new());
        for (param, part) in interface.parts.iter().enumerate() {
            // SAFETY: The caller's promise. A value has no bytes.
            let own = unsafe { Span::borrowed(plan.address(param), plan.bytes(param)) };
            arrays.push(part.alias_of.map_or(own, |first| arrays[first].clone()));
        }
        self.enter(function, plan, &arrays, &Calls::default()).map_err(|stop| match stop {
            Stop::Other(error) => error,
            Stop::Own(fault) => match self.memory.device.map(|device| device.wait(self.context)) {
                Some(Err(earlier @ Error::Fault(_))) => earlier,
                _ => Error::Fault(fault),
            },
        })
    }

    /// Runs a function whose plan has these arrays, one for each parameter.
    pub fn enter(&self, function: &Function, plan: &Plan, arrays: &[Span], calls: &Calls) -> Result<(), Stop> {
        let kernel = &function.kernel;
        let zeros = |types: &[Scalar]| types.iter().copied().map(Constant::zero).collect();
        let array = |buffer: &kern_ir::Buffer| match buffer.storage {
            Storage::Param(param) => Some(arrays[param as usize].clone()),
            _ => None,
        };
        let local = |buffer: &kern_ir::Buffer| match buffer.storage {
            Storage::Local { len } => vec![Constant::zero(buffer.scalar); len as usize],
            _ => Vec::new(),
        };
        let mut frame = Frame {
            function,
            calls,
            plan,
            values: zeros(&kernel.values),
            vars: zeros(&kernel.vars),
            arrays: kernel.buffers.iter().map(array).collect(),
            locals: kernel.buffers.iter().map(local).collect(),
            stack: Default::default(),
        };
        let unfilled = if self.memory.tracks_writes { unfilled_outputs(plan) } else { Vec::new() };
        unfilled.iter().for_each(|param| arrays[*param].mark(|_, _| true));
        plan.fills().try_for_each(|fill| self.memory.fill(&arrays[fill.param], fill.element))?;
        self.run(&mut frame)?;
        unfilled.into_iter().try_for_each(|param| frame.require_written(param, &arrays[param]))
    }

    fn run(&self, frame: &mut Frame) -> Result<(), Stop> {
        let (function, mut at) = (frame.function, 0);
        while let Some(instruction) = function.code.get(at) {
            let next = match instruction {
                Instruction::Stmt(stmt) => self.stmt(stmt, frame).map(|()| None)?,
                Instruction::Command(command, operands, loc) => {
                    self.command(command, operands, *loc, frame).map(|()| None)?
                }
                Instruction::Call(site) => self.call(&function.sites[*site], frame).map(|()| None)?,
                Instruction::Jump(to) => Some(*to),
                Instruction::JumpUnless(condition, to) => (!frame.get(*condition).as_bool()).then_some(*to),
                Instruction::First(counted, past) => {
                    (!frame.count(counted, frame.get(counted.start).as_int())).then_some(*past)
                }
                Instruction::Next(counted, top) => {
                    let next = frame.get(counted.counter).as_int() + i128::from(frame.get(counted.step).bits);
                    frame.count(counted, next).then_some(*top)
                }
            };
            if next.is_some() && self.context.is_cancelled() {
                return Err(Error::Cancelled.into());
            }
            at = next.unwrap_or(at + 1);
        }
        Ok(())
    }

    fn stmt(&self, stmt: &Stmt, frame: &mut Frame) -> Result<(), Stop> {
        let kernel = &frame.function.kernel;
        match stmt {
            Stmt::Let(value, op) => frame.values[value.index()] = frame.evaluate(op, kernel.type_of(*value))?,
            Stmt::Set(var, value) => frame.vars[var.index()] = frame.get(*value),
            Stmt::Print { site, arguments } => {
                self.context.print_line(&kernel.site(*site).message, &frame.bits(arguments))
            }
            Stmt::Load { results, access } => {
                let scalars = self.load(access, results.len(), frame)?;
                results.iter().zip(scalars).for_each(|(result, scalar)| frame.values[result.index()] = scalar);
            }
            Stmt::Store { values, access } => {
                let (start, scalars) = (frame.index(access), frame.all(values));
                if kernel.is_on_device(access.buffer) {
                    self.memory.fill(&frame.span(access.buffer, start, scalars.len() as i64)?, &scalars)?;
                } else {
                    frame.locals[access.buffer.index()][start as usize..][..scalars.len()].copy_from_slice(&scalars);
                }
            }
            _ => return Err(only_in_kernels()),
        }
        Ok(())
    }

    fn load(&self, access: &Access, count: usize, frame: &Frame) -> Result<Vec<Constant>, Stop> {
        let (buffer, start) = (frame.function.kernel.buffer(access.buffer), frame.index(access));
        match &buffer.storage {
            Storage::Table(items) => return Ok(items[start as usize..][..count].to_vec()),
            Storage::Local { .. } => return Ok(frame.locals[access.buffer.index()][start as usize..][..count].to_vec()),
            Storage::Param(_) | Storage::Shared { .. } => {}
        }
        let span = frame.span(access.buffer, start, count as i64)?;
        if !span.unwritten().is_empty() {
            let message = "this element is read before anything has written it";
            return Err(frame.fault(Problem::Unwritten, message, access.loc));
        }
        let scalar = |bytes: &[u8]| match bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)) {
            bits if buffer.scalar == Scalar::Bool => (bits != 0).into(),
            bits => Constant::from_bits(buffer.scalar, bits),
        };
        Ok(self.memory.read(&span)?.chunks(buffer.scalar.bytes() as usize).map(scalar).collect())
    }

    fn command(&self, command: &Command, operands: &[Value], loc: Loc, frame: &mut Frame) -> Result<(), Stop> {
        let size = |array: &BufferId| i64::from(frame.function.kernel.buffer(*array).scalar.bytes());
        let refuse = |frame: &Frame, message: &str| frame.fault(Problem::Check(FaultKind::Shape), message, loc);
        match command {
            Command::Allocate { array, scalars } => {
                let lengths: Vec<_> = operands.iter().map(|length| frame.int(*length)).collect();
                let bytes =
                    lengths.iter().map(|length| *length as u64).chain([size(array) as u64 * u64::from(*scalars)]);
                let impossible = || refuse(frame, &format!("no array can have the shape {lengths:?}"));
                let bytes = crate::plan::product(bytes).ok_or_else(impossible)?;
                frame.arrays[array.index()] = None;
                frame.arrays[array.index()] = Some(self.memory.allocate(bytes).map_err(|error| match error {
                    Error::Usage(message) => refuse(frame, &message),
                    other => other.into(),
                })?);
            }
            Command::Bind { to, from } => frame.arrays[to.index()] = frame.arrays[from.index()].clone(),
            Command::Release { array } => frame.arrays[array.index()] = None,
            Command::Fill { array } => {
                let (start, count, element) =
                    (frame.int(operands[0]), frame.int(operands[1]), frame.all(&operands[2..]));
                let bytes: i64 = element.iter().map(|scalar| i64::from(scalar.ty.bytes())).sum();
                self.memory.fill(&frame.span(*array, start, count.wrapping_mul(bytes / size(array)))?, &element)?;
            }
            Command::Copy { to, from } => {
                let [start, source, count] = [0, 1, 2].map(|at| frame.int(operands[at]));
                let (to, from) = (frame.span(*to, start, count)?, frame.span(*from, source, count)?);
                match to.address.abs_diff(from.address) {
                    distance if distance == 0 || to.bytes == 0 => {}
                    distance if distance < to.bytes => return Err(refuse(frame, super::OVERLAPPING_COPY)),
                    _ => self.memory.copy(&to, &from)?,
                }
            }
            Command::Address { array, var } => {
                frame.vars[var.index()] = (frame.address(*array, operands[0])? as i64).into()
            }
            Command::Push { arrays } => {
                frame.stack.0.extend(operands.iter().map(|value| frame.values[value.index()]));
                frame.stack.1.extend(arrays.iter().map(|array| frame.arrays[array.index()].clone()));
            }
            Command::Pop { arrays, vars } => {
                let is_empty = || Error::Internal("a host function pops more than it has pushed".to_owned());
                for var in vars.iter().rev() {
                    frame.vars[var.index()] = frame.stack.0.pop().ok_or_else(is_empty)?;
                }
                for array in arrays.iter().rev() {
                    frame.arrays[array.index()] = frame.stack.1.pop().ok_or_else(is_empty)?;
                }
            }
            Command::Call { .. } => return Err(only_in_kernels()),
        }
        Ok(())
    }
}

fn only_in_kernels() -> Stop {
    Error::Internal("a host function has a statement that only a kernel can run".to_owned()).into()
}

/// The `out` arrays of which the function must write every byte. One with gaps or padding is not among them.
fn unfilled_outputs(plan: &Plan) -> Vec<usize> {
    let (signature, interface) = (plan.signature(), plan.signature().interface());
    let is_unfilled = |param: &usize| {
        let part = &interface.parts[*param];
        let has_fill = part.fill.is_some() || plan.fills().any(|fill| fill.param == *param);
        signature.params[*param].is_out() && !has_fill && part.layout.is_none() && part.ty.uniform().is_some()
    };
    (0..signature.params.len()).filter(is_unfilled).collect()
}

impl Frame<'_> {
    pub fn get(&self, value: Value) -> Constant {
        self.values[value.index()]
    }

    pub fn int(&self, value: Value) -> i64 {
        self.get(value).bits as i64
    }

    fn all(&self, values: &[Value]) -> Vec<Constant> {
        values.iter().map(|value| self.get(*value)).collect()
    }

    fn bits(&self, values: &[Value]) -> Vec<u64> {
        values.iter().map(|value| self.get(*value).bits).collect()
    }

    fn index(&self, access: &Access) -> i64 {
        self.int(access.index).wrapping_add(access.offset.into())
    }

    pub fn array(&self, buffer: BufferId) -> Result<&Span> {
        self.arrays[buffer.index()].as_ref().ok_or_else(|| Error::Internal("an array variable is not set".to_owned()))
    }

    pub fn address(&self, buffer: BufferId, offset: Value) -> Result<u64> {
        let size = self.function.kernel.buffer(buffer).scalar.bytes();
        Ok(self.array(buffer)?.address.wrapping_add(self.get(offset).bits.wrapping_mul(size.into())))
    }

    /// Some of a buffer's scalars.
    fn span(&self, buffer: BufferId, start: i64, count: i64) -> Result<Span> {
        let size = i64::from(self.function.kernel.buffer(buffer).scalar.bytes());
        self.array(buffer)?.part(start.wrapping_mul(size), count.wrapping_mul(size) as u64)
    }

    /// Gives a loop's counter this value, unless that is past its end.
    fn count(&mut self, counted: &kern_ir::For, next: i128) -> bool {
        self.values[counted.counter.index()] = (next as i64).into();
        next < self.get(counted.end).as_int() + i128::from(counted.inclusive)
    }

    fn evaluate(&self, op: &Op, ty: Scalar) -> Result<Constant, Stop> {
        let get = |value: &Value| self.get(*value);
        Ok(match op {
            Op::Const(constant) => *constant,
            &Op::Input(Input::Scalar { param, item }) => {
                let slot = self.plan.program().slots().param(param as usize).index();
                Constant::from_bits(ty, self.plan.words()[slot + item as usize])
            }
            Op::Input(Input::Dim(dim)) => self.plan.dims()[*dim as usize].into(),
            Op::Get(var) => self.vars[var.index()],
            Op::Unary(op, a) => arith::unary(*op, get(a)),
            Op::Binary(op, a, b) => arith::binary(*op, get(a), get(b)),
            Op::Fma(a, b, c) => arith::fma(get(a), get(b), get(c)),
            Op::Math(function, arguments) => {
                arith::math(*function, get(&arguments[0]), get(&arguments[arguments.len() - 1]))
            }
            Op::Cast(a) => get(a).cast(ty),
            Op::Bitcast(a) | Op::AssumeUniform(_, a) => Constant::from_bits(ty, get(a).bits),
            Op::Select(condition, a, b) => get(if get(condition).as_bool() { a } else { b }),
            Op::Check(Check { condition, .. }) if get(condition).as_bool() => true.into(),
            Op::Check(Check { site, arguments, .. }) => {
                let site = self.function.kernel.site(*site);
                let problem = Problem::Check(site.fault.unwrap_or(FaultKind::Assert));
                return Err(self.fault(problem, &site.message.render(&self.bits(arguments)), site.loc));
            }
            Op::Input(_) | Op::Atomic { .. } | Op::Shuffle { .. } | Op::Ballot { .. } => return Err(only_in_kernels()),
        })
    }

    #[cold]
    pub fn fault(&self, problem: Problem, message: &str, loc: Loc) -> Stop {
        let kernel = &self.function.kernel;
        Stop::Own(Box::new(self.calls.explain(Fault::new(kernel, problem, message).at(kernel, loc, "on the host"))))
    }

    fn require_written(&self, param: usize, array: &Span) -> Result<(), Stop> {
        let (unwritten, param) = (array.unwritten(), &self.plan.signature().params[param]);
        let scalars = || unwritten.iter().step_by(param.element.scalar.bytes() as usize);
        let Some(first) = scalars().position(|is_unwritten| *is_unwritten) else { return Ok(()) };
        let (name, count, all) = (&param.name, scalars().filter(|it| **it).count(), scalars().count());
        let message = format!("{count} of the {all} scalars of `{name}` are never written, first number {first}");
        Err(self.fault(Problem::Unwritten, &message, Loc::KERNEL))
    }
}
