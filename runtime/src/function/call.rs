//! A host function's calls. Each runs its callee's host program, unless it is like the one before.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, PoisonError};

use kern_ir::host::Passed;
use kern_ir::interface::Part;
use kern_ir::{BufferId, Constant, Element, FaultKind, Kernel, Loc, Value};

use super::interpret::{Frame, Run, Stop};
use super::memory::Span;
use super::{Body, Calls, Target};
use crate::{Argument, Array, Compiled, Error, Plan, Problem, Repeat, Result, with_deep_stack};

/// One call in the code.
pub struct Site {
    target: Arc<Target>,
    /// One for each of the callee's parameters.
    arguments: Vec<Passed>,
    /// The dimensions and the strides.
    shape: Vec<Value>,
    loc: Loc,
    /// One for each chain of calls that has led here.
    paths: Mutex<Vec<Path>>,
}

struct Path {
    outer: Calls,
    calls: Calls,
    known: Option<Known>,
    /// How many launches in a row were not like the known one.
    misses: u64,
}

/// A launch that stands for those with the same dimensions and strides, on the same device.
struct Known {
    repeat: Repeat,
    shape: Vec<i64>,
    location: crate::Location,
    /// Room for the words of the next.
    words: Vec<u64>,
}

/// What a plan borrows of one argument.
#[derive(Default)]
struct Taken {
    scalars: Vec<Constant>,
    address: u64,
    shape: Vec<u64>,
    /// In bytes.
    strides: Vec<i64>,
}

impl Taken {
    fn new(passed: &Passed, element: &Element, frame: &Frame) -> Result<Taken> {
        let mut taken = Taken::default();
        match passed {
            Passed::Scalars(values) => taken.scalars = values.iter().map(|value| frame.get(*value)).collect(),
            Passed::Array { buffer, offset, lengths, strides } => {
                let (size, inner) = (i64::from(element.scalar.bytes()), &element.shape);
                taken.address = frame.address(*buffer, *offset)?;
                taken.shape = lengths
                    .iter()
                    .map(|length| frame.get(*length).bits)
                    .chain(inner.iter().map(|len| u64::from(*len)))
                    .collect();
                if !strides.is_empty() {
                    let within = (1..=inner.len()).map(|next| inner[next..].iter().product::<u32>().into());
                    taken.strides = strides
                        .iter()
                        .map(|stride| frame.int(*stride))
                        .chain(within)
                        .map(|stride: i64| stride.wrapping_mul(size))
                        .collect();
                }
            }
            Passed::Nothing => {}
        }
        Ok(taken)
    }
}

impl Site {
    pub(super) fn new(target: Arc<Target>, arrays: &[BufferId], operands: &[Value], loc: Loc) -> Site {
        let (arguments, dims) = Passed::split(target.program.signature(), arrays, operands).expect("it was verified");
        let mut shape = dims.to_vec();
        for argument in &arguments {
            if let Passed::Array { strides, .. } = argument {
                shape.extend(strides);
            }
        }
        Site { target, arguments, shape, loc, paths: Mutex::default() }
    }

    fn with_path<T>(&self, frame: &Frame, work: impl FnOnce(&mut Path) -> T) -> T {
        let mut paths = self.paths.lock().unwrap_or_else(PoisonError::into_inner);
        let at = paths.iter().position(|path| path.outer == *frame.calls).unwrap_or_else(|| {
            let calls = frame.calls.then(&frame.function.kernel, self.loc);
            paths.push(Path { outer: frame.calls.clone(), calls, known: None, misses: 0 });
            paths.len() - 1
        });
        work(&mut paths[at])
    }

    /// The words of a parameter: a value's scalars, or an array's address.
    fn words(&self, frame: &Frame, words: &mut Vec<u64>) -> Result<()> {
        words.clear();
        for argument in &self.arguments {
            match *argument {
                Passed::Scalars(ref values) => words.extend(values.iter().map(|value| frame.get(*value).bits)),
                Passed::Array { buffer, offset, .. } => words.push(frame.address(buffer, offset)?),
                Passed::Nothing => words.push(0),
            }
        }
        Ok(())
    }
}

impl Run<'_> {
    pub(super) fn call(&self, site: &Site, frame: &Frame) -> Result<(), Stop> {
        // The error is the calls, and whether to keep this launch. Ever fewer are kept of those that keep changing.
        let repeated =
            site.with_path(frame, |path| match path.known.as_mut().and_then(|it| self.repeat(site, it, frame)) {
                Some(outcome) => {
                    path.misses = 0;
                    Ok(outcome)
                }
                None => {
                    path.misses += 1;
                    Err((path.calls.clone(), path.misses.is_power_of_two()))
                }
            });
        let (calls, keeps) = match repeated {
            Ok(outcome) => return Ok(outcome?),
            Err(miss) => miss,
        };

        let program = &site.target.program;
        let taken =
            site.arguments.iter().enumerate().map(|(param, passed)| Taken::new(passed, program.element(param), frame));
        let taken = taken.collect::<Result<Vec<_>>>()?;
        let arguments = taken.iter().zip(&site.arguments).enumerate().map(|(param, (taken, passed))| match passed {
            Passed::Scalars(_) => Argument::Value(&taken.scalars),
            Passed::Array { .. } => {
                let (Taken { address, shape, .. }, scalar) = (taken, program.element(param).scalar);
                Argument::Array(Array { address: *address, scalar, shape, writable: true, location: self.location })
            }
            Passed::Nothing => Argument::Absent,
        });
        let strides: Vec<_> = taken.iter().map(|taken| &taken.strides[..]).collect();
        let plan = program.plan_views(&arguments.collect::<Vec<_>>(), &strides).map_err(|refusal| {
            let message = format!("cannot call `{}`: {refusal}", program.signature().key);
            frame.fault(Problem::Check(FaultKind::Shape), &message, site.loc)
        })?;
        let span = |(param, part): (usize, &Part)| match site.arguments[part.alias_of.unwrap_or(param)] {
            Passed::Array { buffer, .. } => {
                let whole = frame.array(buffer)?;
                whole.part(plan.address(param).wrapping_sub(whole.address) as i64, plan.bytes(param))
            }
            // SAFETY: It has no bytes.
            Passed::Scalars(_) | Passed::Nothing => Ok(unsafe { Span::borrowed(0, 0) }),
        };
        let arrays = program.interface().parts.iter().enumerate().map(span).collect::<Result<Vec<_>>>()?;
        let (kernel, compiled) = match &site.target.body {
            Body::Function(function) => return self.enter(function, &plan, &arrays, &calls),
            Body::Kernel(kernel, compiled) => (kernel, compiled),
        };
        let compiled = compiled.get_or_init(|| with_deep_stack(|| self.backend.compile(kernel)));
        let compiled = compiled.as_deref().map_err(Clone::clone)?;
        calls.around(|| {
            self.launch(compiled, &plan, &arrays).map_err(|error| self.explain(error, kernel, &calls))?;
            if let Some(repeat) = if keeps && self.names_calls() { compiled.repeat(&plan, self.context)? } else { None }
            {
                let shape = site.shape.iter().map(|value| frame.int(*value)).collect();
                site.with_path(frame, |path| {
                    path.known = Some(Known { repeat, shape, location: self.location, words: Vec::new() })
                });
            }
            Ok(())
        })
    }

    /// Makes the launch, if it is like the known one.
    fn repeat(&self, site: &Site, known: &mut Known, frame: &Frame) -> Option<Result<()>> {
        let is_alike = known.location == self.location
            && site.shape.iter().zip(&known.shape).all(|(value, known)| frame.int(*value) == *known)
            && site.words(frame, &mut known.words).is_ok()
            && known.repeat.admits(&known.words);
        // SAFETY: The function has checked that its arrays have the shapes of these dimensions.
        is_alike.then(|| unsafe { known.repeat.launch(&known.words, self.context) })
    }

    fn launch(&self, compiled: &dyn Compiled, plan: &Plan, arrays: &[Span]) -> Result<()> {
        if self.settles {
            // SAFETY: This makes no launch. It only does what a back end does before it times one.
            unsafe { compiled.time(plan, self.context, 0) }?;
        }
        if !self.memory.tracks_writes {
            // SAFETY: The plan's arrays are these spans, and a temporary's memory is reused only by later work.
            return unsafe { compiled.launch(plan, self.context) };
        }
        let mut unwritten: Vec<_> = arrays.iter().map(Span::unwritten).collect();
        // SAFETY: As above.
        unsafe { compiled.launch_tracked(plan, self.context, &mut unwritten) }?;
        for (array, left) in arrays.iter().zip(&unwritten).filter(|(_, left)| !left.is_empty()) {
            array.mark(|at, was_unwritten| was_unwritten && left[at]);
        }
        Ok(())
    }

    fn names_calls(&self) -> bool {
        self.memory.device.is_some_and(|device| device.names_calls())
    }

    /// Adds the calls to a fault of this launch, unless the back end does that.
    fn explain(&self, error: Error, kernel: &Kernel, calls: &Calls) -> Error {
        match error {
            Error::Fault(fault) if !self.names_calls() && fault.kernel == kernel.signature.key => {
                calls.explain(*fault).into()
            }
            other => other,
        }
    }
}
