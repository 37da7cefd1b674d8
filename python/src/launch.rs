//! Running a call: its plan, its outputs, and the launch itself.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kern::Instance;
use kern::ir::interface::Type;
use kern::ir::{Constant, Param, ParamKind};
use kern::runtime::{
    Argument, Backend, Compiled, Context, LaunchOption, Location, PlainFloats, Plan, Registry, Repeat, Report,
};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::Few;
use crate::call::{Call, Given, Options, not_an_array};
use crate::copies::Copy;
use crate::dlpack::View;
use crate::elements::{layout, number_name};
use crate::errors::{about, raise, refuse};
use crate::framework::{Framework, helpers};
use crate::numbers::Numbers;
use crate::printer::Printer;
use crate::process::{detach, interruptible};
use crate::streams::Crossing;

type Reasons<'a> = Vec<(&'a str, String)>;

const DEVICE: &str = LaunchOption::DEVICE;

/// Each device that has been launched on, with its back end.
type Devices = Vec<(Arc<dyn Backend>, u32)>;

/// No Python runs under this lock, and it is only taken with the GIL, so a fork never finds it held.
fn used_devices(_gil: Python) -> MutexGuard<'static, Devices> {
    static USED: Mutex<Devices> = Mutex::new(Vec::new());
    USED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn note_use(py: Python, backend: &Arc<dyn Backend>, device: u32) {
    let mut used = used_devices(py);
    if !used.iter().any(|(known, number)| Arc::ptr_eq(known, backend) && *number == device) {
        used.push((backend.clone(), device));
    }
}

fn wait_for(py: Python, backend: &dyn Backend, options: &[(&str, u64)]) -> PyResult<()> {
    let Some(memory) = backend.device_memory() else { return Ok(()) };
    detach(py, || memory.synchronize(&Context { options, ..Context::default() })).map_err(raise)
}

/// Waits for each GPU that Kern has launched on, and raises its fault.
#[pyfunction]
pub fn synchronize(py: Python) -> PyResult<()> {
    let used = [used_devices(py).clone(), crate::xla::used_devices()].concat();
    used.into_iter().try_for_each(|(backend, device)| wait_for(py, &*backend, &[(DEVICE, device.into())]))
}

/// What a call with these `out` arrays gives.
pub fn returned<'py>(py: Python<'py>, mut outputs: Few<Bound<'py, PyAny>>) -> PyResult<Bound<'py, PyAny>> {
    match outputs.len() {
        0 | 1 => Ok(outputs.pop().unwrap_or_else(|| py.None().into_bound(py))),
        _ => Ok(PyTuple::new(py, outputs)?.into_any()),
    }
}

impl<'py> Call<'py> {
    /// Gives a way to repeat the call, if one is wanted and the back end has it, and the `out` arrays.
    pub fn launch(
        &self,
        py: Python<'py>,
        registry: &Registry,
        wants_repeat: bool,
    ) -> PyResult<(Option<Repeat>, Few<Bound<'py, PyAny>>)> {
        let arranged = self.arrange(py)?;
        let wants_repeat = wants_repeat && arranged.1.is_empty();
        let run = |compiled: &dyn Compiled, plan: &Plan, context: &Context| {
            // SAFETY: The plan is this kernel's and is complete. The views keep its arrays alive until the launch
            // returns, and after that a framework frees them only in the order of the stream that it is on.
            let launch =
                |monitor: Option<&kern::Monitor>| unsafe { compiled.launch(plan, &Context { monitor, ..*context }) };
            let only_queues = matches!(plan.location(), Some(Location::Device(_))) && !plan.signature().is_host();
            if only_queues { launch(None) } else { interruptible(launch) }?;
            if wants_repeat { compiled.repeat(plan, context) } else { Ok(None) }
        };
        self.run(py, registry, true, arranged, run)
    }

    /// With the name of each array that is copied, and the reason.
    pub fn report(&self, py: Python<'py>, registry: &Registry) -> PyResult<(Instance, Report, Reasons<'_>)> {
        let (instance, copies) = self.arrange(py)?;
        let reasons = copies.iter().map(|copy| (&*self.param(copy.param).name, copy.reason.clone())).collect();
        let report = |compiled: &dyn Compiled, plan: &Plan, context: &Context| compiled.report(plan, context);
        Ok((instance.clone(), self.run(py, registry, false, (instance, copies), report)?.0, reasons))
    }

    pub fn arrays(&self) -> impl Iterator<Item = (usize, &Bound<'py, PyAny>, &'static Framework, &View)> {
        self.arguments.iter().enumerate().filter_map(|(param, given)| {
            let Given { object, array, .. } = given.as_ref()?;
            array.as_ref().map(|(framework, view)| (param, object, *framework, view))
        })
    }

    pub fn written(&self) -> impl Iterator<Item = (usize, &Bound<'py, PyAny>, &'static Framework, &View)> {
        self.arrays().filter(|(param, ..)| self.param(*param).is_writable())
    }

    pub fn param(&self, index: usize) -> &Param {
        &self.instance.signature().params[index]
    }

    /// Whether the call returns this flat parameter.
    pub fn is_output(&self, param: usize) -> bool {
        self.param(param).is_out() && self.instance.host_program().is_passed(param)
    }

    /// Gives what `work` gave, and every `out` array.
    fn run<T: Send>(
        &self,
        py: Python<'py>,
        registry: &Registry,
        writes: bool,
        (instance, copies): (Instance, Vec<Copy<'py>>),
        work: impl FnOnce(&dyn Compiled, &Plan, &Context) -> kern::Result<T> + Send,
    ) -> PyResult<(T, Few<Bound<'py, PyAny>>)> {
        let signature = self.instance.signature();
        let values = PlainFloats::around(|| self.values())?;
        let (mut unread, mut strides) = (&values[..], Few::from_elem(&[][..], signature.params.len()));
        let arguments =
            self.arguments.iter().enumerate().map(|(param, given)| match (given, &self.param(param).kind) {
                (Some(Given { array: Some((_, original)), .. }), ParamKind::Array { .. }) => {
                    let view = copies.iter().find(|copy| copy.param == param).map_or(original, |copy| &copy.view);
                    strides[param] = &view.strides;
                    Argument::Array(kern::runtime::Array { writable: original.writable, ..view.array() })
                }
                (Some(_), _) => {
                    let count = self.param(param).element.count() as usize;
                    Argument::Value(unread.split_off(..count).unwrap_or_default())
                }
                (None, _) => Argument::Absent,
            });
        let arguments: Few<_> = arguments.collect();
        let mut plan = instance.host_program().plan_views(&arguments, &strides).map_err(raise)?;
        let backend = self.backend(registry, plan.location())?;

        let (device, stream) = match plan.location() {
            Some(Location::Device(device)) => (Some(device), self.stream),
            _ if backend.device_memory().is_none() => (None, None),
            _ => self.current_place(py, backend.as_ref()).map(|(device, stream)| (Some(device), Some(stream)))?,
        };
        let (mut outputs, mut made) = (Few::new(), Vec::new());
        for param in (0..signature.params.len()).filter(|&param| self.is_output(param)) {
            if let Some(given) = &self.arguments[param] {
                outputs.push(given.object.clone());
                continue;
            }
            let (output, framework, view) = self.allocate(py, &plan, param, device)?;
            plan.supply(param, view.address, view.location).map_err(raise)?;
            outputs.push(output.clone());
            made.push((output, framework, view));
        }
        let arrays = || {
            let given = self.arrays().map(|(_, array, framework, _)| (array, framework));
            given.chain(made.iter().map(|(array, framework, _)| (array, *framework)))
        };

        let (mut options, stream) = (Few::from_slice(&self.options.numbers), stream.unwrap_or(0));
        options.extend(device.into_iter().flat_map(|device| [(DEVICE, device.into()), (LaunchOption::STREAM, stream)]));
        let crossing = device
            .zip(backend.device_memory())
            .map(|(device, memory)| Crossing::new(memory, device, stream, arrays()))
            .transpose()?;
        // A framework makes its copies, and copies them back, on its current stream.
        let is_unordered = self.named_stream.is_some() && !copies.is_empty();
        if is_unordered {
            wait_for(py, backend.as_ref(), &[(DEVICE, device.unwrap_or(0).into())])?;
        }
        if writes {
            self.written().try_for_each(|(_, array, framework, _)| framework.count_write(array))?;
            crossing.iter().try_for_each(|crossing| crossing.before_launch(py))?;
        }
        let printer = Printer::default();
        let context = Context { options: &options, print: &|line| printer.print(line), monitor: None };
        let result = detach(py, || work(&*instance.compiled(backend)?, &plan, &context));
        printer.finish()?;
        if let Err(kern::Error::Cancelled) = result {
            py.check_signals()?;
        }
        let result = result.map_err(raise)?;
        if !writes {
            return Ok((result, outputs));
        }
        if let Some((device, crossing)) = device.zip(crossing) {
            note_use(py, backend, device);
            if is_unordered || arrays().any(|(_, framework)| !framework.asynchronous) {
                wait_for(py, backend.as_ref(), &options)?;
            } else {
                crossing.after_launch(py, self.named_stream.as_ref())?;
            }
        }
        self.copy_back(py, &copies)?;
        Ok((result, outputs))
    }

    /// The GPU and the stream of a call that has no array to follow.
    fn current_place(&self, py: Python, backend: &dyn Backend) -> PyResult<(u32, u64)> {
        // A framework is only asked about a GPU that exists.
        let (named, context) =
            (self.options.get(DEVICE), Context { options: &self.options.numbers, ..Context::default() });
        match backend.device_memory().filter(|_| named.is_some()) {
            Some(memory) => detach(py, || memory.device(&context)).map(drop),
            None => detach(py, || backend.availability()).map(drop).map_err(kern::Error::Unavailable),
        }
        .map_err(raise)?;
        let (device, current) = helpers(py)?.call_method1("current_place", (named, &self.named_stream))?.extract()?;
        Ok((device, self.stream.unwrap_or(current)))
    }

    /// The scalars of all the values that were given, in order.
    fn values(&self) -> PyResult<Few<Constant>> {
        let (program, mut scalars) = (self.instance.host_program(), Few::new());
        for (index, (param, given)) in program.signature().params.iter().zip(&self.arguments).enumerate() {
            match (&param.kind, given) {
                (ParamKind::Array { .. }, Some(Given { object, array: None, .. })) => {
                    return refuse(not_an_array(&param.name, object));
                }
                (ParamKind::Value { .. }, Some(Given { object, .. })) => {
                    let wrong = |got| raise(program.refuse(index, &format!("got {got}")));
                    let numbers = Numbers::of(object).map_err(wrong)?;
                    program.check_value_shape(index, &numbers.shape).map_err(raise)?;
                    match program.interface().parts[index].ty.float8() {
                        Some(format) => numbers.convert_to_float8(format, &mut scalars),
                        None => numbers.convert(param.element.scalar, &mut scalars),
                    }
                    .map_err(wrong)?;
                }
                _ => {}
            }
        }
        Ok(scalars)
    }

    fn backend<'r>(&self, registry: &'r Registry, location: Option<Location>) -> PyResult<&'r Arc<dyn Backend>> {
        let Options { backend: named, numbers } = &self.options;
        let wants_gpu = location.map_or(self.options.get(DEVICE).or(self.stream).is_some(), |at| at != Location::Host);
        let backend = named.as_deref().map_or_else(|| registry.for_arrays(wants_gpu), |name| registry.named(name));
        let backend = backend.map_err(raise)?;
        let name = backend.name();
        if let Some((param, .., view)) = self.arrays().next()
            && backend.device_memory().is_some() != wants_gpu
        {
            registry.select(name).map_err(raise)?;
            let (param, wanted) = (&self.param(param).name, if wants_gpu { "the host" } else { "a GPU" });
            return refuse(format!(
                "`{param}` is on {}, but the back end `{name}` needs its arrays on {wanted}",
                view.location
            ));
        }
        match numbers.iter().find(|(given, _)| backend.launch_options().iter().all(|option| option.name != *given)) {
            Some((option, _)) => refuse(format!("`{option}` is not an option of `{name}`, on which this call runs")),
            None => Ok(backend),
        }
    }

    /// An output of the first array's kind.
    fn allocate(
        &self,
        py: Python<'py>,
        plan: &Plan,
        index: usize,
        device: Option<u32>,
    ) -> PyResult<(Bound<'py, PyAny>, &'static Framework, View)> {
        let (param, shape) = (self.param(index), plan.shape(index));
        let (adapter, like) = match self.arrays().next() {
            Some((_, _, first, _)) => {
                let kin = self.arrays().filter(|(_, _, framework, _)| std::ptr::eq(*framework, first));
                (first.adapter.bind(py).clone(), kin.map(|(_, array, ..)| array).collect())
            }
            None => (helpers(py)?.call_method1("default_adapter", (device,))?, Few::new()),
        };
        let element = &plan.program().interface().parts[index].ty;
        let has_records = || adapter.call_method1(intern!(py, "has_records"), (device,))?.is_truthy();
        let (kind, fewer) = match (number_name(element), element.leaf()) {
            (None | Some((_, 0)), record @ Type::Struct(_)) if has_records()? => (layout(py, record)?, 1),
            (Some((name, fewer)), _) => (PyString::new(py, name).into_any(), fewer),
            (None, record) => {
                let name = &param.name;
                return refuse(format!("only NumPy can hold `{name}`, since the numbers of `{record}` differ in type"));
            }
        };
        let request = (PyTuple::new(py, &shape[..shape.len() - fewer])?, kind, PyTuple::new(py, like)?, device);
        let output = adapter.call_method1(intern!(py, "empty"), request)?;
        match self.dense_view(&output, element).map_err(|error| about(py, &param.name, error))? {
            Some((framework, view)) if view.scalar == param.element.scalar && *view.shape == *shape => {
                Ok((output, framework, view))
            }
            _ => refuse(format!("this framework could not make `{}`, of `{}`", param.name, element.leaf())),
        }
    }
}
