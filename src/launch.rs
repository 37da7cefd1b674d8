//! Launching a kernel on borrowed arrays, which are copied to the device and back if it needs that.
#![allow(unsafe_code)]

mod binding;

use std::sync::Arc;
use std::time::Duration;

use kern_frontend::nearest;
use kern_ir::Param;
use kern_runtime::{self as runtime, Compiled, Context, Plan, Report};

use self::binding::Binding;
use crate::argument::{Data, Memory};
use crate::array::{check_len, len_of};
use crate::{Arg, Arrangement, Array, Device, Error, Instance, Kernel, Monitor, Result, View};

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

    /// Passes a scalar, or borrows an array: `&x` to read it, and `&mut y` to write it. A field of a struct is
    /// named as in `p.dt`.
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

    /// Borrows an array, and passes a view of it: a slice, a transpose, a reversal or a broadcast.
    pub fn view(self, name: &str, value: impl Into<Arg<'a>>, view: View) -> Launch<'a> {
        self.views(value, &[(name, view)])
    }

    /// Borrows an array, and passes several views of it. Those that the kernel writes may share no item with another.
    pub fn views(mut self, value: impl Into<Arg<'a>>, views: &[(&str, View)]) -> Launch<'a> {
        let whole = value.into();
        self.arguments.extend(views.iter().map(|(name, view)| (name.to_string(), whole.part(view), None)));
        self
    }

    /// Chooses where it runs. The default is the device of a [`DeviceArray`](crate::DeviceArray) argument, and else `auto`.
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

    /// Starts the kernel, and does not wait for a GPU. Every array must be a [`DeviceArray`](crate::DeviceArray).
    ///
    /// There, a fault is the error of [`Device::synchronize`], of a download, or of a later launch.
    pub fn queue(self) -> Result<()> {
        let prepared = self.prepare()?;
        let params = &prepared.instance.signature().params;
        if let Some((param, why)) = prepared.copies.first() {
            return Err(Error::usage(format!("a queued launch cannot copy `{}`, but {why}", params[*param].name)));
        }
        if let Some((param, _)) = params.iter().zip(&prepared.bindings).find(|(_, binding)| binding.is_transient()) {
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
            Data::Memory(Memory { home: Some((_, device)), .. }) => Some(device.clone()),
            _ => None,
        });
        let device = device.or(resident).map_or_else(|| Device::open(runtime::Registry::AUTO), Ok)?;
        let instance = match target {
            Target::Instance(instance) => instance,
            Target::Kernel(kernel) => {
                kernel.choose(&arguments.iter().flat_map(|(name, arg, _)| arg.offers(name)).collect::<Vec<_>>())?
            }
        };
        let mut bindings: Vec<Binding> = instance.signature().params.iter().map(|_| Binding::default()).collect();
        for (name, arg, _) in arguments {
            let index = position(&instance, &name)?;
            if bindings[index].is_given() {
                return Err(Error::usage(format!("`{name}` is given twice")));
            }
            bindings[index] = Binding::new(instance.host_program(), index, arg, &device)?;
        }
        let instance = instance.given(|param| bindings[param].is_given());
        let Arrangement { instance, copies } =
            instance.arrange(&bindings.iter().map(Binding::view).collect::<Vec<_>>())?;
        let (program, params) = (instance.host_program(), &instance.signature().params);
        for (param, _) in &copies {
            bindings[*param].copy(&device).map_err(|error| about(&params[*param].name, error))?;
        }
        // Bad arguments are refused before anything is compiled or uploaded.
        let plan = plan(&instance, &bindings)?;
        let missing: Vec<_> = plan.missing().map(|param| (param, plan.shape(param).to_vec())).collect();
        let compiled = instance.compiled(device.backend())?;
        for (index, shape) in missing {
            let Param { name, element, .. } = &params[index];
            let zeros = device.zeros(element.scalar, &shape).map_err(|error| about(name, error))?;
            bindings[index] = Binding::output(zeros, &program.interface().parts[index].ty);
        }
        if device.backend().device_memory().is_some() {
            for (binding, param) in bindings.iter_mut().zip(params).filter(|(binding, _)| binding.is_borrowed()) {
                binding.copy(&device).map_err(|error| about(&param.name, error))?;
            }
        }
        Ok(Prepared { instance, compiled, device, bindings, copies, print, monitor })
    }
}

/// The place of the parameter of this name.
pub(crate) fn position(instance: &Instance, name: &str) -> Result<usize> {
    let signature = instance.signature();
    let parts = signature.params.iter().zip(&instance.host_program().interface().parts);
    let names = || parts.clone().map(|(param, part)| if part.alias_of.is_some() { "" } else { param.name.as_str() });
    names().position(|known| known == name && !known.is_empty()).ok_or_else(|| {
        let field = names().find(|known| known.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')));
        let problem = match (field, nearest(name, names())) {
            (Some(field), _) => format!("takes `{name}` by its fields, such as `{field}`"),
            (None, Some(near)) => format!("has no parameter `{name}`; did you mean `{near}`?"),
            (None, None) => format!("has no parameter `{name}`"),
        };
        Error::usage(format!("`{}` {problem}\n  {} {signature}", signature.key, signature.keyword()))
    })
}

/// Names the parameter in an error about its argument.
pub(crate) fn about(name: &str, error: Error) -> Error {
    match error {
        Error::Usage(message) => Error::Usage(format!("`{name}`: {message}")),
        other => other,
    }
}

fn plan<'a>(instance: &'a Instance, bindings: &'a [Binding]) -> Result<Plan<'a>> {
    let (arguments, strides): (Vec<_>, Vec<_>) = bindings.iter().map(|it| (it.argument(), it.strides())).unzip();
    instance.host_program().plan_views(&arguments, &strides)
}

/// A launch whose arrays are on the device. The results reach the borrowed arrays by [`Prepared::finish`].
pub struct Prepared<'a> {
    instance: Instance,
    compiled: Arc<dyn Compiled>,
    device: Device,
    bindings: Vec<Binding<'a>>,
    copies: Vec<(usize, String)>,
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

    /// Each array that is copied since the kernel cannot use it as it lies, with the reason.
    pub fn copies(&self) -> impl Iterator<Item = (&str, &str)> {
        self.copies.iter().map(|(param, why)| (&*self.instance.signature().params[*param].name, &**why))
    }

    /// Describes the code that runs. Its details name each of the [copies](Prepared::copies).
    pub fn report(&self) -> Result<Report> {
        let mut report = self.compiled.report(&self.plan()?, &self.context())?;
        report.details.extend(self.copies().map(|(name, why)| (format!("copy of {name}"), why.to_owned())));
        Ok(report)
    }

    /// Brings the results to the host.
    pub fn finish(self) -> Result<Outputs> {
        let mut outputs = Outputs::default();
        for (binding, param) in self.bindings.into_iter().zip(&self.instance.signature().params) {
            outputs.0.extend(binding.finish(param.is_writable())?.map(|array| (param.name.clone(), array)));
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
