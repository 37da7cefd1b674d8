//! Running host functions, on any back end.
//!
//! `code` flattens one into jumps, `interpret` runs that, and `call` plans each launch as any other caller would. The
//! back end sees only kernels, and requests for memory.
#![allow(unsafe_code)]

mod call;
mod calls;
mod code;
mod interpret;
mod memory;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use kern_ir::Kernel;

use self::call::Site;
pub use self::calls::Calls;
use self::code::Instruction;
use self::interpret::Run;
pub(crate) use self::memory::SEARCHED;
use crate::host::HostProgram;
use crate::{Backend, Compiled, Context, Error, LaunchOption, Location, PlainFloats, Plan, Report, Result};

pub(crate) const OVERLAPPING_COPY: &str = "the two arrays of this copy overlap";

pub fn compile(backend: &Arc<dyn Backend>, kernel: &Kernel) -> Box<dyn Compiled> {
    let mut targets = HashMap::new();
    for callee in kernel.callees() {
        let body = match callee.kernel.signature.is_host() {
            true => Body::Function(Box::new(Function::new(&callee.kernel, &targets))),
            false => Body::Kernel(callee.kernel.clone(), OnceLock::new()),
        };
        let program = HostProgram::new(&callee.kernel.signature);
        targets.insert(callee.identity(), Arc::new(Target { program, body }));
    }
    Box::new(HostFunction { function: Function::new(kernel, &targets), backend: backend.clone() })
}

/// The error of [`Backend::compile`] for a host function.
pub fn refuse_host_function(kernel: &Kernel) -> Result<()> {
    let refusal = || format!("`{}` is a host function, so `runtime::compile` prepares it", kernel.signature.key);
    if kernel.signature.is_host() { Err(Error::usage(refusal())) } else { Ok(()) }
}

struct HostFunction {
    function: Function,
    backend: Arc<dyn Backend>,
}

/// One host function, ready to interpret.
struct Function {
    /// Its tables.
    kernel: Kernel,
    code: Vec<Instruction>,
    /// One for each call in its code.
    sites: Vec<Site>,
}

/// What calls launch. All those of one callee share it.
struct Target {
    program: HostProgram,
    body: Body,
}

enum Body {
    /// It is compiled when it is first launched.
    Kernel(Arc<Kernel>, OnceLock<Result<Box<dyn Compiled>>>),
    Function(Box<Function>),
}

impl HostFunction {
    /// # Safety
    /// As for [`Compiled::launch`].
    unsafe fn run(&self, plan: &Plan, context: &Context, is_timed: bool) -> Result<()> {
        let mut options = context.options.to_vec();
        // Temporaries lie where the arguments do.
        if let (Some(Location::Device(device)), None) = (plan.location(), context.option(LaunchOption::DEVICE))
            && self.backend.launch_options().iter().any(|option| option.name == LaunchOption::DEVICE)
        {
            options.push((LaunchOption::DEVICE, device.into()));
        }
        let (context, _plain) = (Context { options: &options, ..*context }, PlainFloats::enter());
        // SAFETY: The caller's promise.
        unsafe { Run::new(&*self.backend, &context, is_timed)?.start(&self.function, plan) }
    }
}

impl Compiled for HostFunction {
    unsafe fn launch(&self, plan: &Plan, context: &Context) -> Result<()> {
        // SAFETY: The caller's promise.
        unsafe { self.run(plan, context, false) }
    }

    /// Each time runs from an idle device until all the work has ended, so it includes the host's part.
    unsafe fn time(&self, plan: &Plan, context: &Context, runs: usize) -> Result<Vec<Duration>> {
        let wait = || self.backend.device_memory().map_or(Ok(()), |memory| memory.synchronize(context));
        wait()?;
        let run = |_| {
            let start = Instant::now();
            // SAFETY: The caller's promise.
            unsafe { self.run(plan, context, true) }.and_then(|()| wait()).map(|()| start.elapsed())
        };
        (0..runs).map(run).collect()
    }

    fn report(&self, _plan: &Plan, _context: &Context) -> Result<Report> {
        let kernels = self.function.kernel.callees().into_iter().map(|callee| &callee.kernel.signature);
        let mut keys: Vec<_> = kernels.filter(|it| !it.is_host()).map(|it| it.key.as_str()).collect();
        keys.dedup();
        Ok(Report { details: vec![("kernels".to_owned(), keys.join(", "))], ..Report::default() })
    }
}
