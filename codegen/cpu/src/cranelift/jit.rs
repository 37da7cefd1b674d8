//! Cranelift's code in this process.
#![allow(unsafe_code)]

use std::sync::Mutex;

use cranelift_jit::{JITBuilder, JITModule};
use kern_ir::Kernel;
use kern_runtime::Result;

use crate::machine::{Function, Machine};
use crate::target;
use crate::vir::Isa;

/// Owns the code. The lock only makes it shareable.
struct Owner(Mutex<Option<JITModule>>);

/// Defines the table of the C functions that code may call. Exported code calls the same ones.
macro_rules! c_library {
    ($($name:ident)*) => {
        unsafe extern "C" {
            $(fn $name();)*
        }
        const C_LIBRARY: &[(&str, unsafe extern "C" fn())] = &[$((stringify!($name), $name),)*];
    };
}

c_library! {
    exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin acos atan atan2 sinh cosh tanh erf fmod fma
    expm1f log1pf powf sinf cosf tanf asinf acosf atanf atan2f sinhf coshf fmodf fmaf
}

// Microsoft's C library has no symbols of these names, so Rust's library finds what they mean on each system.
extern "C" fn hypot(x: f64, y: f64) -> f64 {
    x.hypot(y)
}

extern "C" fn hypotf(x: f32, y: f32) -> f32 {
    x.hypot(y)
}

extern "C" fn sched_yield() -> i32 {
    std::thread::yield_now();
    0
}

pub fn compile(kernel: Kernel) -> Result<Machine> {
    let mut builder = JITBuilder::with_isa(target::native()?, cranelift_module::default_libcall_names());
    builder.symbols(C_LIBRARY.iter().map(|&(name, function)| (name, function as *const u8)));
    builder.symbol("hypot", hypot as *const u8).symbol("hypotf", hypotf as *const u8);
    builder.symbol("sched_yield", sched_yield as *const u8);
    let mut module = JITModule::new(builder);
    let defined = super::define(&mut module, "entry", kernel)?;
    module.finalize_definitions().map_err(target::internal)?;
    // SAFETY: The emitter gave the function this signature.
    let function = unsafe { std::mem::transmute::<*const u8, Function>(module.get_finalized_function(defined.id)) };
    let code_bytes = defined.context.compiled_code().map_or(0, |code| code.code_buffer().len());
    let _owner = Box::new(Owner(Mutex::new(Some(module))));
    Ok(Machine { function, layout: defined.layout, isa: Isa::Narrow, code_bytes, _owner })
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Some(module) = self.0.get_mut().ok().and_then(Option::take) {
            // SAFETY: Every run borrows the machine, so none is left.
            unsafe { module.free_memory() };
        }
    }
}
