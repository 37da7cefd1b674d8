//! A kernel whose fills are computed, by another that runs before it.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use kern_ir::Kernel;

use crate::host::HostProgram;
use crate::{Backend, Compiled, Context, Plan, Report, Result};

struct Filled {
    program: HostProgram,
    fill: Box<dyn Compiled>,
    kernel: Box<dyn Compiled>,
}

/// As [`Backend::compile`], but it takes a host function too, and a launch also makes the fills that the interface
/// leaves to a kernel.
pub fn compile(backend: &Arc<dyn Backend>, kernel: &Arc<Kernel>) -> Result<Box<dyn Compiled>> {
    let compiled =
        if kernel.signature.is_host() { crate::function::compile(backend, kernel) } else { backend.compile(kernel)? };
    let Some(fill) = &kernel.signature.interface().fill else { return Ok(compiled) };
    Ok(Box::new(Filled { program: HostProgram::new(&fill.signature), fill: backend.compile(fill)?, kernel: compiled }))
}

impl Compiled for Filled {
    unsafe fn launch(&self, plan: &Plan, context: &Context) -> Result<()> {
        // SAFETY: The caller's promise, since both plans have the same arrays.
        unsafe {
            self.fill.launch(&plan.for_fill(&self.program)?, context)?;
            self.kernel.launch(plan, context)
        }
    }

    unsafe fn time(&self, plan: &Plan, context: &Context, runs: usize) -> Result<Vec<Duration>> {
        let fill = plan.for_fill(&self.program)?;
        // SAFETY: As above.
        let once = || unsafe { Ok([self.fill.time(&fill, context, 1)?, self.kernel.time(plan, context, 1)?].concat()) };
        (0..runs).map(|_| once().map(|times| times.into_iter().sum())).collect()
    }

    fn report(&self, plan: &Plan, context: &Context) -> Result<Report> {
        self.kernel.report(plan, context)
    }
}
