//! The module `fast` in a reproducible kernel. Its definitions there are Hopper's instructions, spelt out at length.

use std::sync::Arc;

use kern_ir::{Kernel, MathFn};
use kern_runtime::Export;

/// The architecture whose approximate instructions are known to give those bits.
pub const HOPPER: u32 = 90;

/// The kernel with one instruction for each, if it will run only on Hopper.
pub fn with_instructions(kernel: &Arc<Kernel>, is_for_hopper: impl FnOnce() -> bool) -> Arc<Kernel> {
    if !kernel.is_reproducible() || !is_for_hopper() {
        return kernel.clone();
    }
    let mut kernel = Kernel::clone(kernel);
    kernel.restore_math(MathFn::is_fast);
    Arc::new(kernel)
}

fn is_for_hopper(export: &Export) -> bool {
    let is_hopper = |arch: &String| arch.trim_matches(|c: char| !c.is_ascii_digit()).parse() == Ok(HOPPER);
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
