//! Kernels as calls in XLA's programs, through its foreign function interface.
//!
//! While JAX traces, [`stage`] checks a call and files it under a name. XLA later runs one of the two handlers with that
//! name and the buffers, on a thread of its own and without Python.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use kern::ir::{Constant, Node, ParamKind, Symbol};
use kern::runtime::{Argument, Array, Backend, Context, LaunchOption, Location, Registry};
use kern::{Error, HostArgument, HostType, Instance, Offer, Scalar};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use self::abi::{Buffer, CallFrame};
use crate::elements::{Holds, number_name};
use crate::errors::{raise, refuse};
use crate::kernel::Kernel;
use crate::numbers::Numbers;
use crate::process::detach;

mod abi;

/// Where a flat parameter's argument comes from.
#[derive(Debug)]
enum Source {
    Absent,
    Value(Vec<Constant>),
    /// One of XLA's operands or results, by its place among both, with the scalar and the shape that a plan sees.
    Buffer(usize, Scalar, Vec<u64>),
}

struct Staged {
    instance: Instance,
    registry: Registry,
    sources: Vec<Source>,
}

static STAGED: RwLock<BTreeMap<String, Arc<Staged>>> = RwLock::new(BTreeMap::new());
/// A bit for each GPU that a handler has launched on.
static DEVICES: AtomicU64 = AtomicU64::new(0);

/// The GPUs that XLA has launched kernels on, with their back end.
pub fn used_devices() -> Vec<(Arc<dyn Backend>, u32)> {
    let (used, compiler) = (DEVICES.load(Relaxed), crate::compiler());
    let backend = |device| Some((compiler.registry().for_arrays(true).ok()?.clone(), device));
    (0..u64::BITS).filter(|device| used >> device & 1 == 1).filter_map(backend).collect()
}

/// An argument by its field's name: a number or a nest of them, or else an operand's shape and type.
#[derive(FromPyObject)]
pub enum Traced<'py> {
    Operand(String, Vec<u64>, String),
    Known(String, Bound<'py, PyAny>),
}

/// For each array that a call writes: its name, the name of its numbers, its shape, and the operand that it updates.
type Results = Vec<(String, &'static str, Vec<u64>, Option<usize>)>;

/// Checks a call, and gives the name by which a handler makes it.
#[pyfunction]
pub fn stage(py: Python, kernel: &Kernel, arguments: Vec<Traced>) -> PyResult<(String, Results)> {
    let (mut offers, mut numbers) = (Vec::new(), Vec::new());
    for argument in &arguments {
        let (name, ty, shape, float8, known) = match argument {
            Traced::Operand(name, shape, ty) => {
                let Some((scalar, holds, axis)) = Holds::named(ty) else {
                    return refuse(format!("`{name}` has the type `{ty}`, and Kern has no such type"));
                };
                (name, HostType::Exact(scalar), shape.iter().copied().chain(axis).collect(), holds.float8(), None)
            }
            Traced::Known(name, object) => {
                let known = Numbers::of(object).or_else(|got| refuse(format!("`{name}` cannot be {got}")))?;
                (name, known.literal_type(), known.shape.clone(), None, Some(known))
            }
        };
        offers.push(Offer::new(HostArgument { name: name.clone(), ty, shape }, float8));
        numbers.push(known);
    }
    let chosen = detach(py, || kernel.kernel.choose(&offers)).map_err(raise)?;
    let place = |name: &str| offers.iter().position(|offer| offer.argument.name == name);
    let instance = chosen.given(|param| place(&chosen.signature().params[param].name).is_some());
    let (program, signature) = (instance.host_program(), instance.signature());
    let operands = |before: usize| numbers[..before].iter().filter(|known| known.is_none()).count();
    let mut sources = Vec::new();
    for (index, param) in signature.params.iter().enumerate() {
        let wrong = |got: String| raise(program.refuse(index, &format!("got {got}")));
        let (name, format) = (&param.name, program.interface().parts[index].ty.float8());
        let is_in_signature = |term| signature.formulas.node(term) == Node::Symbol(Symbol::Param(index as u32));
        sources.push(match place(name).map(|at| (at, &offers[at], &numbers[at])) {
            None => Source::Absent,
            Some((_, _, Some(known))) if matches!(param.kind, ParamKind::Value { .. }) => {
                let mut scalars = crate::Few::new();
                program.check_value_shape(index, &known.shape).map_err(raise)?;
                match format {
                    Some(format) => known.convert_to_float8(format, &mut scalars),
                    None => known.convert(param.element.scalar, &mut scalars),
                }
                .map_err(wrong)?;
                Source::Value(scalars.to_vec())
            }
            Some((
                at,
                Offer { argument: HostArgument { ty: HostType::Exact(scalar), shape, .. }, float8, .. },
                None,
            )) => {
                if signature.formulas.terms().any(is_in_signature) {
                    return refuse(format!("`{name}` stands in the signature, so it cannot be traced; make it static"));
                } else if *float8 != format {
                    return Err(wrong("another kind of number".to_owned()));
                } else if let ParamKind::Value { .. } = param.kind {
                    program.check_value_shape(index, shape).map_err(raise)?;
                    if scalar.is_float() && !param.element.scalar.is_float() {
                        return Err(wrong(format!("an `{scalar}`")));
                    }
                }
                Source::Buffer(operands(at), *scalar, shape.clone())
            }
            Some(_) => return Err(wrong("a number".to_owned())),
        });
    }
    let mut staged = Staged { instance: instance.clone(), registry: kernel.registry().clone(), sources };
    let results = staged.add_results(operands(numbers.len()))?;
    let name = format!("{} {} {:?}", signature.key, instance.ir().digest(), staged.sources);
    STAGED.write().unwrap_or_else(PoisonError::into_inner).insert(name.clone(), Arc::new(staged));
    Ok((name, results))
}

impl Staged {
    /// Plans the call on arrays that lie far apart, and gives each that it writes a place after the `operands`.
    fn add_results(&mut self, operands: usize) -> PyResult<Results> {
        let (program, params) = (self.instance.host_program(), &self.instance.signature().params);
        let values = self.values(|_, scalar, count| Ok(vec![Constant::zero(scalar); count])).map_err(raise)?;
        let arguments = self.arguments(&values, |place| (place as u64 + 1) << 48, Location::Host);
        let (plan, mut results, mut moved) = (program.plan(&arguments).map_err(raise)?, Results::new(), Vec::new());
        for (index, param) in
            params.iter().enumerate().filter(|(index, it)| it.is_writable() && program.is_passed(*index))
        {
            let (element, shape) = (&program.interface().parts[index].ty, plan.shape(index));
            let Some((number, fewer)) = number_name(element) else {
                return refuse(format!(
                    "JAX cannot hold `{}`, since the numbers of `{element}` differ in type",
                    param.name
                ));
            };
            let updated = if let Source::Buffer(operand, ..) = self.sources[index] { Some(operand) } else { None };
            moved.push((index, Source::Buffer(operands + results.len(), param.element.scalar, shape.to_vec())));
            results.push((param.name.clone(), number, shape[..shape.len() - fewer].to_vec(), updated));
        }
        moved.into_iter().for_each(|(index, source)| self.sources[index] = source);
        Ok(results)
    }

    /// The scalars of each value, in its parameter's type. `read` gives so many of an operand's.
    fn values(
        &self,
        read: impl Fn(usize, Scalar, usize) -> kern::Result<Vec<Constant>>,
    ) -> kern::Result<Vec<Vec<Constant>>> {
        let value = |(source, param): (&Source, &kern::ir::Param)| match (source, &param.kind) {
            (Source::Value(scalars), _) => Ok(scalars.clone()),
            (&Source::Buffer(place, scalar, _), ParamKind::Value { .. }) => {
                let (given, wanted) = (read(place, scalar, param.element.count() as usize)?, param.element.scalar);
                match given.iter().find(|it| !wanted.is_float() && !wanted.holds(it.as_int())) {
                    Some(wrong) => {
                        Err(Error::Usage(format!("`{}` is {wrong}, which does not fit `{wanted}`", param.name)))
                    }
                    None => Ok(given.into_iter().map(|it| it.cast(wanted)).collect()),
                }
            }
            _ => Ok(Vec::new()),
        };
        self.sources.iter().zip(&self.instance.signature().params).map(value).collect()
    }

    fn arguments<'a>(
        &'a self,
        values: &'a [Vec<Constant>],
        address: impl Fn(usize) -> u64,
        location: Location,
    ) -> Vec<Argument<'a>> {
        let argument =
            |((source, param), value): ((&'a Source, &kern::ir::Param), &'a Vec<Constant>)| match (source, &param.kind)
            {
                (Source::Absent, _) => Argument::Absent,
                (Source::Buffer(place, scalar, shape), ParamKind::Array { .. }) => Argument::Array(Array {
                    address: address(*place),
                    scalar: *scalar,
                    shape,
                    writable: true,
                    location,
                }),
                _ => Argument::Value(value),
            };
        self.sources.iter().zip(&self.instance.signature().params).zip(values).map(argument).collect()
    }

    /// # Safety
    /// The buffers are XLA's for this call, on the host or else on this device and stream.
    unsafe fn launch(&self, buffers: &[&Buffer], gpu: Option<(u32, u64)>) -> kern::Result<()> {
        let fits = |source: &Source| match source {
            Source::Buffer(place, scalar, shape) => {
                buffers.get(*place).and_then(|it| it.bytes())
                    == Some(shape.iter().product::<u64>() * u64::from(scalar.bytes()))
            }
            _ => true,
        };
        if !self.sources.iter().all(fits) {
            return Err(Error::Usage("XLA's buffers are not those that the call was traced with".to_owned()));
        }
        let options =
            gpu.map(|(device, stream)| [(LaunchOption::DEVICE, device.into()), (LaunchOption::STREAM, stream)]);
        let context = Context { options: options.as_ref().map_or(&[], |options| options), ..Context::default() };
        let backend = self.registry.for_arrays(gpu.is_some())?;
        let values = self.values(|place, scalar, count| {
            let (mut bytes, from) = (vec![0u8; count * scalar.bytes() as usize], buffers[place].data);
            match backend.device_memory() {
                // SAFETY: The buffer has this size, and the copy waits for the stream.
                Some(memory) => unsafe { memory.download(from as u64, &mut bytes, &context) }?,
                // SAFETY: The buffer has this size.
                None => unsafe { from.cast::<u8>().copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) },
            }
            let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
            Ok(bytes.chunks(scalar.bytes() as usize).map(|it| Constant::from_bits(scalar, bits(it))).collect())
        })?;
        let location = gpu.map_or(Location::Host, |(device, _)| Location::Device(device));
        let arguments = self.arguments(&values, |place| buffers[place].data as u64, location);
        let plan = self.instance.host_program().plan(&arguments)?;
        gpu.inspect(|(device, _)| _ = DEVICES.fetch_or(1 << (device % u64::BITS), Relaxed));
        // SAFETY: The plan's arrays are XLA's buffers, which it keeps until the stream's work is done.
        unsafe { self.instance.compiled(backend)?.launch(&plan, &context) }
    }
}

/// # Safety
/// XLA calls it, with a valid frame.
unsafe extern "C" fn handler<const IS_GPU: bool>(frame: *mut CallFrame) -> *mut c_void {
    // SAFETY: As above.
    let frame = unsafe { &*frame };
    if frame.answer_query() {
        return null_mut();
    }
    let run = || {
        let staged =
            frame.name().and_then(|name| STAGED.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned());
        let staged = staged.ok_or("this program calls a Kern kernel that was traced in another process")?;
        let gpu = if IS_GPU { Some(frame.device_and_stream().ok_or("XLA named no stream")?) } else { None };
        // SAFETY: These are the frame's.
        unsafe { staged.launch(&frame.buffers(), gpu) }.map_err(|error| error.to_string())
    };
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).unwrap_or(Err("Kern failed".to_owned())) {
        Ok(()) => null_mut(),
        Err(text) => frame.error(&CString::new(text.replace('\0', " ")).unwrap_or_default()),
    }
}

/// The handler for the GPU or the CPU, as JAX registers it.
#[pyfunction]
pub fn xla_handler(py: Python, is_gpu: bool) -> PyResult<Bound<PyCapsule>> {
    let function = if is_gpu { handler::<true> as *mut c_void } else { handler::<false> as *mut c_void };
    // SAFETY: A function is never freed, and a capsule may have no name.
    let capsule =
        unsafe { Bound::from_owned_ptr_or_err(py, pyo3::ffi::PyCapsule_New(function, std::ptr::null(), None)) };
    Ok(capsule?.cast_into()?)
}
