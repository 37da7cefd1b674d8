//! From an entry's tree to machine code in a module, which is this process's memory or an object file.

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_module::{FuncId, Linkage, Module};
use kern_ir::{Buffer, Kernel, Storage};
use kern_runtime::{Error, Result};

use crate::abi::Layout;
use crate::target::internal;
use crate::{emit, gangs, passes};

/// With this much for each thread, a gang's record is still within an instruction's reach.
const MOST_LOCAL_BYTES: u64 = 1 << 24;

pub struct Defined {
    pub id: FuncId,
    pub layout: Layout,
    /// The function as Cranelift compiled it.
    pub context: Context,
}

/// Defines the function `name`, which nothing outside the linked program can see.
pub fn define(module: &mut dyn Module, name: &str, kernel: Kernel) -> Result<Defined> {
    let local_bytes = |buffer: &Buffer| match buffer.storage {
        Storage::Local { len } => u64::from(len) * u64::from(buffer.scalar.bytes()),
        _ => 0,
    };
    let bytes: u64 = kernel.buffers.iter().map(local_bytes).sum();
    if bytes > MOST_LOCAL_BYTES {
        let key = &kernel.signature.key;
        let limit = format!("the back end `cpu` allows {MOST_LOCAL_BYTES}");
        return Err(Error::usage(format!("each thread of `{key}` has {bytes} bytes of value arrays, but {limit}")));
    }
    let kernel = kern_opt::cpu::join_neighbours(kernel);
    let mut write = |width| -> Result<_> {
        let (func, layout) = emit::emit(kernel.clone(), width, module);
        let mut context = Context::for_function(func);
        context.optimize(module.isa(), &mut ControlPlane::default()).map_err(internal)?;
        let pressure = passes::run(&mut context);
        Ok((context, layout, pressure))
    };
    let widths = gangs::widths(&kernel);
    let widest = write(widths[0])?;
    let width = gangs::choose(&widths, widest.2);
    let (mut context, layout, _) = if width == widths[0] { widest } else { write(width)? };
    let id = module.declare_function(name, Linkage::Hidden, &context.func.signature).map_err(internal)?;
    module.define_function(id, &mut context).map_err(internal)?;
    let stack = context.compiled_code().and_then(|code| code.buffer.frame_layout());
    let layout = Layout { stack_bytes: stack.map_or(0, |stack| stack.frame_to_fp_offset as usize), ..layout };
    Ok(Defined { id, layout, context })
}
