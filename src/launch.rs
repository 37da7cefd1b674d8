//! Launching a kernel on borrowed arrays, which are copied to the device and back if it needs that.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use kern_frontend::nearest;
use kern_ir::{Constant, Param, ParamKind};
use kern_runtime::host::HostProgram;
use kern_runtime::{self as runtime, Argument, Compiled, Context, Location, Plan, Report};

use crate::argument::Data;
use crate::array::{check_len, len_of};
use crate::{Arg, Array, Device, DeviceArray, Error, Instance, Kernel, Monitor, Result};

/// A launch that is being put together. Arguments go by name, and `out` arrays that are left out are returned.
///
/// ```
/// let module = kern::compile(
///     "kernel transpose<T: Num>(x: T[m, n], y: out T[n, m]) threads(m, n) {
///          let (i, j) = tid();
///          y[j, i] = x[i, j];
///      }",
/// )?;
/// let cpu = kern::Device::open("cpu")?.option("workers", 2)?;
/// let outputs = module.kernel("transpose")?.launch().on(&cpu).shaped("x", &[1u8, 2, 3, 4, 5, 6], &[2, 3]).run()?;
/// assert_eq!(outputs["y"].as_slice::<u8>()?, [1, 4, 2, 5, 3, 6]);
/// # Ok::<(), kern::Error>(())
/// ```
#[must_use = "a launch does nothing until it is run"]
pub struct Launch<'a> {
    target: Target,
    /// Each with the length of the slice, if it was given another shape.
    arguments: Vec<(String, Arg<'a>, Option<u64>)>,
    device: Option<Device>,
    print: Option<&'a (dyn Fn(&str) + Sync)>,
    monitor: Option<&'a Monitor>,
}

enum Target {
    Kernel(Kernel),
    Instance(Instance),
}

/// The `out` arrays that a launch allocated, in the order of their parameters. Index it by name.
#[derive(Clone, Debug, Default)]
pub struct Outputs(pub Vec<(String, Array)>);

impl Outputs {
    pub fn get(&self, name: &str) -> Option<&Array> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, array)| array)
    }
}

impl std::ops::Index<&str> for Outputs {
    type Output = Array;

    fn index(&self, name: &str) -> &Array {
        self.get(name).unwrap_or_else(|| panic!("the launch allocated no output `{name}`"))
    }
}

impl<'a> Launch<'a> {
    pub(crate) fn of_kernel(kernel: Kernel) -> Launch<'a> {
        Launch::of(Target::Kernel(kernel))
    }

    pub(crate) fn of_instance(instance: Instance) -> Launch<'a> {
        Launch::of(Target::Instance(instance))
    }

    fn of(target: Target) -> Launch<'a> {
        Launch { target, arguments: Vec::new(), device: None, print: None, monitor: None }
    }

    /// Passes a scalar, or borrows an array: `&x` to read it, and `&mut y` to write it.
    pub fn arg(mut self, name: &str, value: impl Into<Arg<'a>>) -> Launch<'a> {
        self.arguments.push((name.to_owned(), value.into(), None));
        self
    }

    /// Borrows an array, and sees it in this shape. That of `vec3[n]` is `[n, 3]`.
    pub fn shaped(mut self, name: &str, value: impl Into<Arg<'a>>, shape: &[u64]) -> Launch<'a> {
        let mut arg = value.into();
        let len = len_of(&std::mem::replace(&mut arg.shape, shape.to_vec()));
        self.arguments.push((name.to_owned(), arg, len));
        self
    }

    /// Chooses where it runs. The default is the device of a [`DeviceArray`] argument, and else `auto`.
    pub fn on(mut self, device: &Device) -> Launch<'a> {
        self.device = Some(device.clone());
        self
    }

    /// Sends each line of the kernel's `print` here, instead of standard output.
    pub fn print(mut self, print: &'a (dyn Fn(&str) + Sync)) -> Launch<'a> {
        self.print = Some(print);
        self
    }

    /// Lets another thread follow the launch, and cancel it.
    pub fn monitor(mut self, monitor: &'a Monitor) -> Launch<'a> {
        self.monitor = Some(monitor);
        self
    }

    /// Runs the kernel and waits for it. An `out` array that it allocates starts as zeros.
    pub fn run(self) -> Result<Outputs> {
        let mut prepared = self.prepare()?;
        prepared.run()?;
        prepared.finish()
    }

    /// Starts the kernel, and does not wait for a GPU. Every array must be a [`DeviceArray`].
    ///
    /// There, a fault is the error of [`Device::synchronize`], of a download, or of a later launch.
    pub fn queue(self) -> Result<()> {
        let prepared = self.prepare()?;
        let is_resident = |binding: &Binding| matches!(binding.arg, Some(Arg { data: Data::Resident { .. }, .. }));
        let mut params = prepared.instance.signature().params.iter().zip(&prepared.bindings);
        if let Some((param, _)) = params.find(|(_, binding)| binding.array.is_some() && !is_resident(binding)) {
            return Err(Error::usage(format!("a queued launch needs a `DeviceArray` for `{}`", param.name)));
        }
        // SAFETY: Each array is on the device, where its download and its release wait for the work.
        unsafe { prepared.compiled.launch(&prepared.plan()?, &prepared.context()) }
    }

    /// Checks the arguments, compiles the kernel and moves the arrays to the device, for any number of runs.
    pub fn prepare(self) -> Result<Prepared<'a>> {
        let Launch { target, arguments, device, print, monitor } = self;
        for (name, arg, len) in &arguments {
            len.map_or(Ok(()), |len| check_len(len as usize, &arg.shape)).map_err(|error| about(name, error))?;
        }
        let resident = arguments.iter().find_map(|(_, arg, _)| match &arg.data {
            Data::Resident { device, .. } => Some(device.clone()),
            _ => None,
        });
        let device = device.or(resident).map_or_else(|| Device::open(runtime::Registry::AUTO), Ok)?;
        let instance = match target {
            Target::Instance(instance) => instance,
            Target::Kernel(kernel) => {
                kernel.select(&arguments.iter().map(|(name, arg, _)| arg.describe(name)).collect::<Vec<_>>())?
            }
        };
        let params = &instance.signature().params;
        let mut bindings: Vec<Binding> = params.iter().map(|_| Binding::default()).collect();
        for (name, arg, _) in arguments {
            let index = position(&instance, &name)?;
            if bindings[index].arg.is_some() {
                return Err(Error::usage(format!("`{name}` is given twice")));
            }
            bindings[index] = Binding::new(instance.host_program(), index, arg, &device)?;
        }
        // Bad arguments are refused before anything is compiled or copied.
        let plan = plan(&instance, &bindings)?;
        let missing: Vec<_> = plan.missing().map(|param| (param, plan.shape(param).to_vec())).collect();
        let compiled = instance.compiled(device.backend())?;
        for (index, shape) in missing {
            let Param { name, element, .. } = &params[index];
            bindings[index].own(device.zeros(element.scalar, &shape).map_err(|error| about(name, error))?);
        }
        if device.backend().device_memory().is_some() {
            for (binding, param) in bindings.iter_mut().zip(params) {
                binding.upload(&device).map_err(|error| about(&param.name, error))?;
            }
        }
        Ok(Prepared { instance, compiled, device, bindings, print, monitor })
    }
}

/// The place of the parameter of this name.
pub(crate) fn position(instance: &Instance, name: &str) -> Result<usize> {
    let signature = instance.signature();
    let names = || signature.params.iter().map(|param| param.name.as_str());
    names().position(|known| known == name).ok_or_else(|| {
        let hint = nearest(name, names()).map_or(String::new(), |near| format!("; did you mean `{near}`?"));
        Error::usage(format!("`{}` has no parameter `{name}`{hint}\n  kernel {signature}", signature.key))
    })
}

/// Names the parameter in an error about its argument.
pub(crate) fn about(name: &str, error: Error) -> Error {
    match error {
        Error::Usage(message) => Error::Usage(format!("`{name}`: {message}")),
        other => other,
    }
}

/// What one parameter gets.
#[derive(Default)]
struct Binding<'a> {
    arg: Option<Arg<'a>>,
    value: Option<Vec<Constant>>,
    /// The address at which the kernel finds the array, where that is, and whether it may write there.
    array: Option<(u64, Location, bool)>,
    /// An allocated output, or the device's copy of `arg`.
    owned: Option<DeviceArray>,
}

impl<'a> Binding<'a> {
    fn new(program: &HostProgram, index: usize, mut arg: Arg<'a>, device: &Device) -> Result<Binding<'a>> {
        let (param, refuse) =
            (&program.signature().params[index], |problem: String| Err(program.refuse(index, &problem)));
        if matches!(param.kind, ParamKind::Value { .. }) {
            program.check_value_shape(index, &arg.shape)?;
            let Some(scalars) = arg.constants() else { return refuse("got an array on a device".to_owned()) };
            let to = param.element.scalar;
            let value = scalars.into_iter().map(|from| if from.ty.widens_to(to) { from.cast(to) } else { from });
            return Ok(Binding {
                value: Some(crate::runtime::PlainFloats::around(|| value.collect())),
                arg: Some(arg),
                ..Binding::default()
            });
        }
        let wanted = device.location()?;
        let array = match &mut arg.data {
            Data::Value(_) => return refuse("got one number, not an array".to_owned()),
            Data::Read(bytes) => (bytes.as_ptr() as u64, wanted, false),
            Data::Write(bytes) => (bytes.as_mut_ptr() as u64, wanted, true),
            Data::Resident { location, device: own, .. }
                if *location != wanted || wanted != Location::Host && !Arc::ptr_eq(own.backend(), device.backend()) =>
            {
                let (from, to) = (own.backend().name(), device.backend().name());
                return refuse(format!("it is on {location} of `{from}`, and the launch is on {wanted} of `{to}`"));
            }
            Data::Resident { address, writable, .. } => (*address, wanted, *writable),
        };
        Ok(Binding { arg: Some(arg), array: Some(array), ..Binding::default() })
    }

    fn own(&mut self, mut array: DeviceArray) {
        let (address, location) = array.place_mut();
        self.array = Some((address, location, true));
        self.owned = Some(array);
    }

    fn upload(&mut self, device: &Device) -> Result<()> {
        if let (Some(arg), Some(_)) = (&self.arg, self.array)
            && let Some(bytes) = arg.host_bytes()
        {
            self.own(device.upload_bytes(arg.scalar, &arg.shape, bytes)?);
        }
        Ok(())
    }

    fn argument(&self) -> Argument<'_> {
        let form = match (&self.arg, &self.owned) {
            (Some(arg), _) => Some((arg.scalar, &arg.shape[..])),
            (None, owned) => owned.as_ref().map(|array| (array.scalar(), array.shape())),
        };
        match (&self.value, self.array, form) {
            (Some(value), ..) => Argument::Value(value),
            (None, Some((address, location, writable)), Some((scalar, shape))) => {
                Argument::Array(runtime::Array { address, scalar, shape, writable, location })
            }
            _ => Argument::Absent,
        }
    }
}

fn plan<'a>(instance: &'a Instance, bindings: &'a [Binding]) -> Result<Plan<'a>> {
    instance.host_program().plan(&bindings.iter().map(Binding::argument).collect::<Vec<_>>())
}

/// A launch whose arrays are on the device. The results reach the borrowed arrays by [`Prepared::finish`].
pub struct Prepared<'a> {
    instance: Instance,
    compiled: Arc<dyn Compiled>,
    device: Device,
    bindings: Vec<Binding<'a>>,
    print: Option<&'a (dyn Fn(&str) + Sync)>,
    monitor: Option<&'a Monitor>,
}

impl Prepared<'_> {
    pub fn instance(&self) -> &Instance {
        &self.instance
    }

    /// The checked arguments: dimensions, extents, and each array's shape and size.
    pub fn plan(&self) -> Result<Plan<'_>> {
        plan(&self.instance, &self.bindings)
    }

    /// Runs the kernel once, and waits.
    pub fn run(&mut self) -> Result<()> {
        // SAFETY: The bindings own or borrow each array in the device's memory, and `wait` outlasts the work.
        self.wait(unsafe { self.compiled.launch(&self.plan()?, &self.context()) })
    }

    /// Runs the kernel `runs` times, and gives the time of each on the device.
    pub fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        // SAFETY: As in `run`.
        self.wait(unsafe { self.compiled.time(&self.plan()?, &self.context(), runs) })
    }

    /// Describes the code that runs.
    pub fn report(&self) -> Result<Report> {
        self.compiled.report(&self.plan()?, &self.context())
    }

    /// Brings the results to the host.
    pub fn finish(self) -> Result<Outputs> {
        let mut outputs = Outputs::default();
        for (binding, param) in self.bindings.into_iter().zip(&self.instance.signature().params) {
            match (binding.arg, binding.owned) {
                (None, Some(array)) => outputs.0.push((param.name.clone(), array.into_array()?)),
                (Some(Arg { data: Data::Write(bytes), .. }), Some(copy)) if param.is_writable() => {
                    copy.copy_to(bytes)?
                }
                _ => {}
            }
        }
        Ok(outputs)
    }

    fn context(&self) -> Context<'_> {
        let context = self.device.context();
        Context { print: self.print.unwrap_or(context.print), monitor: self.monitor, ..context }
    }

    fn wait<T>(&self, started: Result<T>) -> Result<T> {
        let ended = self.device.backend().device_memory().map_or(Ok(()), |memory| memory.synchronize(&self.context()));
        started.and_then(|result| ended.map(|()| result))
    }
}
