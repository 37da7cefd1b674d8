//! Running a call: its plan, its outputs, copies of arrays that are not contiguous, and the launch itself.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kern::ir::{Constant, Param, ParamKind};
use kern::runtime::{
    Argument, Array, Backend, Compiled, Context, LaunchOption, Location, PlainFloats, Plan, Registry, Repeat, Report,
};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::Few;
use crate::call::{Call, Given, Options, not_an_array};
use crate::dlpack::View;
use crate::errors::{about, raise, refuse};
use crate::framework::{Framework, helpers};
use crate::numbers::Numbers;
use crate::printer::Printer;
use crate::process::{detach, interruptible};
use crate::streams::Crossing;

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
    let used = used_devices(py).clone();
    used.into_iter().try_for_each(|(backend, device)| wait_for(py, &*backend, &[(DEVICE, device.into())]))
}

/// What a call with these `out` arrays gives.
pub fn returned<'py>(py: Python<'py>, mut outputs: Few<Bound<'py, PyAny>>) -> PyResult<Bound<'py, PyAny>> {
    match outputs.len() {
        0 | 1 => Ok(outputs.pop().unwrap_or_else(|| py.None().into_bound(py))),
        _ => Ok(PyTuple::new(py, outputs)?.into_any()),
    }
}

/// A contiguous stand-in for an argument.
struct Copy<'py> {
    param: usize,
    object: Bound<'py, PyAny>,
    view: View,
}

impl<'py> Call<'py> {
    /// Gives a way to repeat the call, if one is wanted and the back end has it, and the `out` arrays.
    pub fn launch(
        &self,
        py: Python<'py>,
        registry: &Registry,
        wants_repeat: bool,
    ) -> PyResult<(Option<Repeat>, Few<Bound<'py, PyAny>>)> {
        let run = |compiled: &dyn Compiled, plan: &Plan, context: &Context| {
            // SAFETY: The plan is this kernel's and is complete. The views keep its arrays alive until the launch
            // returns, and after that a framework frees them only in the order of the stream that it is on.
            let launch =
                |monitor: Option<&kern::Monitor>| unsafe { compiled.launch(plan, &Context { monitor, ..*context }) };
            if matches!(plan.location(), Some(Location::Device(_))) { launch(None) } else { interruptible(launch) }?;
            if wants_repeat { compiled.repeat(plan, context) } else { Ok(None) }
        };
        self.run(py, registry, true, run)
    }

    pub fn report(&self, py: Python<'py>, registry: &Registry) -> PyResult<Report> {
        Ok(self.run(py, registry, false, |compiled, plan, context| compiled.report(plan, context))?.0)
    }

    fn arrays(&self) -> impl Iterator<Item = (usize, &Bound<'py, PyAny>, &'static Framework, &View)> {
        self.arguments.iter().enumerate().filter_map(|(param, given)| {
            let Given { object, array, .. } = given.as_ref()?;
            array.as_ref().map(|(framework, view)| (param, object, *framework, view))
        })
    }

    fn written(&self) -> impl Iterator<Item = (usize, &Bound<'py, PyAny>, &'static Framework, &View)> {
        self.arrays().filter(|(param, ..)| self.param(*param).is_writable())
    }

    fn param(&self, index: usize) -> &Param {
        &self.instance.signature().params[index]
    }

    /// Gives what `work` gave, and every `out` array.
    fn run<T: Send>(
        &self,
        py: Python<'py>,
        registry: &Registry,
        writes: bool,
        work: impl FnOnce(&dyn Compiled, &Plan, &Context) -> kern::Result<T> + Send,
    ) -> PyResult<(T, Few<Bound<'py, PyAny>>)> {
        let signature = self.instance.signature();
        let values = PlainFloats::around(|| self.values())?;
        let (mut unread, copies) = (&values[..], self.copies(py)?);
        let arguments =
            self.arguments.iter().enumerate().map(|(param, given)| match (given, &self.param(param).kind) {
                (Some(Given { array: Some((_, original)), .. }), ParamKind::Array { .. }) => {
                    let view = copies.iter().find(|copy| copy.param == param).map_or(original, |copy| &copy.view);
                    let View { address, scalar, ref shape, location, .. } = *view;
                    Argument::Array(Array { address, scalar, shape, writable: original.writable, location })
                }
                (Some(_), _) => {
                    let count = self.param(param).element.count() as usize;
                    Argument::Value(unread.split_off(..count).unwrap_or_default())
                }
                (None, _) => Argument::Absent,
            });
        let mut plan = self.instance.host_program().plan(&arguments.collect::<Few<_>>()).map_err(raise)?;
        let backend = self.backend(registry, plan.location())?;

        let (device, stream) = match plan.location() {
            Some(Location::Device(device)) => (Some(device), self.stream),
            _ if backend.device_memory().is_none() => (None, None),
            _ => self.current_place(py, backend.as_ref()).map(|(device, stream)| (Some(device), Some(stream)))?,
        };
        let (mut outputs, mut made) = (Few::new(), Vec::new());
        for param in (0..signature.params.len()).filter(|&param| self.param(param).is_out()) {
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
        let (instance, printer) = (&self.instance, Printer::default());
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
                    numbers.convert(param.element.scalar, &mut scalars).map_err(wrong)?;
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
        let request = (PyTuple::new(py, shape)?, param.element.scalar.name(), PyTuple::new(py, like)?, device);
        let output = adapter.call_method1(intern!(py, "empty"), request)?;
        let view = |framework: &'static Framework| framework.view(&output, self.stream).map(|view| (framework, view));
        match Framework::of(&output)?.map(view).transpose().map_err(|error| about(py, &param.name, error))? {
            Some((framework, view))
                if view.scalar == param.element.scalar && *view.shape == *shape && view.strides.is_none() =>
            {
                Ok((output, framework, view))
            }
            _ => refuse(format!("this framework could not make `{}`, of `{}`", param.name, param.element.scalar)),
        }
    }

    fn copies(&self, py: Python<'py>) -> PyResult<Vec<Copy<'py>>> {
        let mut copies = Vec::new();
        for (param, array, framework, view) in self.arrays().filter(|(.., view)| !view.is_usable()) {
            self.refuse_overlap(py, param, view)?;
            let name = &self.param(param).name;
            let copy = || {
                let object = framework.adapter.bind(py).call_method1(intern!(py, "contiguous"), (array,))?;
                let view = Framework::of(&object)?.map(|framework| framework.view(&object, self.stream)).transpose()?;
                Ok(view.filter(View::is_usable).map(|view| Copy { param, object, view }))
            };
            match copy().map_err(|error| about(py, name, error))? {
                Some(copy) => copies.push(copy),
                None => return refuse(format!("`{name}` is not contiguous, and its framework made no copy that is")),
            }
        }
        Ok(copies)
    }

    /// A plan sees only the copy of an array that is not contiguous, so the original is judged here.
    fn refuse_overlap(&self, py: Python, index: usize, view: &View) -> PyResult<()> {
        let layout = |view: &View| (view.address, view.scalar.bytes(), view.shape.to_vec(), view.strides.clone());
        let param = self.param(index);
        if param.is_writable() && view.writable && helpers(py)?.call_method1("repeats", (layout(view),))?.is_truthy()? {
            return refuse(format!("`{}` is writable, so its elements may not overlap each other", param.name));
        }
        let program = self.instance.host_program();
        for rival in program.rivals(index) {
            if let Some(Given { array: Some((_, theirs)), .. }) = &self.arguments[rival]
                && theirs.location == view.location
                && helpers(py)?.call_method1("overlap", (layout(view), layout(theirs)))?.is_truthy()?
            {
                return Err(raise(program.refuse_overlap(index, rival)));
            }
        }
        Ok(())
    }

    fn copy_back(&self, py: Python<'py>, copies: &[Copy<'py>]) -> PyResult<()> {
        for (param, array, framework, _) in self.written() {
            if let Some(copy) = copies.iter().find(|copy| copy.param == param) {
                framework.adapter.bind(py).call_method1(intern!(py, "assign"), (array, &copy.object))?;
            }
        }
        Ok(())
    }
}
