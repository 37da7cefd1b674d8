//! The back end `sanitize`, and the one place where a launch's addresses become slices.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;

use kern_ir::Kernel;
use kern_runtime::{Backend, Compiled, Context, Error, LaunchOption, Plan, Result};

use crate::code::{Bytecode, compile};
use crate::machine::Execution;
use crate::memory::Bytes;
use crate::watch::MOST_TOUCHES;
use crate::{report, schedule};

/// Runs a kernel on one core, one thread at a time, and checks every access.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sanitize;

const SCHEDULE: LaunchOption =
    LaunchOption::number("schedule", "Seeds the order of blocks and threads; 0, the default, is their own");

impl Backend for Sanitize {
    fn name(&self) -> &str {
        "sanitize"
    }

    fn launch_options(&self) -> &[LaunchOption] {
        &[SCHEDULE]
    }

    fn availability(&self) -> Result<String, String> {
        Ok("the reference interpreter; finds races and unwritten elements".to_owned())
    }

    fn tracks_writes(&self) -> bool {
        true
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Box<dyn Compiled>> {
        kern_runtime::refuse_host_function(kernel)?;
        let code = compile(kernel);
        if code.touches.len() > MOST_TOUCHES {
            return Err(Error::usage(format!("the sanitizer takes kernels of at most {MOST_TOUCHES} memory accesses")));
        }
        Ok(Box::new(Interpreted { kernel: kernel.clone(), code }))
    }
}

struct Interpreted {
    kernel: Arc<Kernel>,
    code: Bytecode,
}

impl Compiled for Interpreted {
    unsafe fn launch(&self, plan: &Plan, context: &Context) -> Result<()> {
        // SAFETY: The caller's promise.
        unsafe { self.launch_tracked(plan, context, &mut []) }
    }

    unsafe fn launch_tracked(&self, plan: &Plan, context: &Context, unwritten: &mut [Vec<bool>]) -> Result<()> {
        let blocks = u32::try_from(plan.count()).map_err(|_| {
            Error::usage(format!("the sanitizer runs at most {} blocks, or threads of a flat kernel", u32::MAX))
        })?;
        for fill in plan.fills() {
            // SAFETY: The caller promises that the plan's arrays are valid host memory that nothing else uses.
            unsafe { fill.write_on_host() };
            unwritten.get_mut(fill.param).into_iter().for_each(|bytes| bytes.fill(false));
        }
        let arrays = (0..self.kernel.signature.params.len()).map(|param| match plan.bytes(param) as usize {
            0 => Bytes::default(),
            // SAFETY: As above; and only the elements of writable arrays are ever set.
            len => unsafe { std::slice::from_raw_parts(plan.address(param) as *const Cell<u8>, len) }.into(),
        });
        let _plain = kern_runtime::PlainFloats::enter();
        let launch = Execution { kernel: &self.kernel, code: &self.code, plan, context };
        schedule::run(launch, arrays.collect(), unwritten, blocks, context.option(SCHEDULE.name).unwrap_or(0))
            .map_err(|stop| report::error(launch, *stop))
    }
}
