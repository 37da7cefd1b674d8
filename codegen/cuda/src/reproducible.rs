//! `@` and the module `fast` in a reproducible kernel. Their definitions are Hopper's instructions, spelt out at length.

use std::sync::Arc;

use kern_ir::{Kernel, MathFn};
use kern_opt::Target;
use kern_runtime::Export;

use crate::arch::{self, HOPPER};

/// What to optimise a kernel for. Only Hopper's tensor cores are known to give the bits of `@`.
pub fn target(kernel: &Kernel, arch: u32, is_for_hopper: bool) -> Target {
    let mut target = crate::emit::target(arch);
    target.gpu.iter_mut().for_each(|gpu| gpu.tensor_cores &= is_for_hopper || !kernel.is_reproducible());
    target
}

/// The kernel with one instruction for each, if it will run only on Hopper.
pub fn with_instructions(kernel: &Arc<Kernel>, is_for_hopper: impl FnOnce() -> bool) -> Arc<Kernel> {
    if !kernel.is_reproducible() || !is_for_hopper() {
        return kernel.clone();
    }
    let mut kernel = Kernel::clone(kernel);
    kernel.restore_math(MathFn::is_fast);
    Arc::new(kernel)
}

pub fn is_for_hopper(export: &Export) -> bool {
    let is_hopper = |name: &String| arch::number(name) == Some(HOPPER);
    !export.archs.is_empty() && export.archs.iter().all(is_hopper)
}

pub fn exported(export: &Export, kernel: &Arc<Kernel>) -> Arc<Kernel> {
    with_instructions(kernel, || is_for_hopper(export))
}

/// What keeps such an export from being compiled for another GPU.
pub fn guard(export: &Export) -> &'static str {
    let functions = kern_runtime::c::HostFunctions::new(export, "cuda");
    match is_for_hopper(export)
        && functions.callees().iter().chain(&export.kernels).any(|it| it.kernel.is_reproducible())
    {
        true => {
            "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 900\n\
             #error \"these kernels are reproducible only on sm_90: build them again with another --arch, or none\"\n#endif\n\n"
        }
        false => "",
    }
}
