//! The first tier: machine code from Cranelift, in a module that is this process's memory or an object file.
//!
//! `schedule` and `constants` stand in for Cranelift's own optimiser, which moves each computation to its first use and
//! leaves all loads where they are. With several vectors for each value, that order spills nearly everything.

mod constants;
pub mod jit;
mod lower;
mod memory;
mod schedule;

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode};
use cranelift_module::{FuncId, Linkage, Module};
use kern_ir::Kernel;
use kern_runtime::Result;

use crate::abi::Layout;
use crate::compile;
use crate::target::internal;
use crate::vir::Isa;

pub struct Defined {
    pub id: FuncId,
    pub layout: Layout,
    /// The function as Cranelift compiled it.
    pub context: Context,
}

/// Defines the function `name`, which nothing outside the linked program can see.
pub fn define(module: &mut dyn Module, name: &str, kernel: Kernel) -> Result<Defined> {
    let code = compile::vectorise(kernel, Isa::Narrow)?;
    let mut func = lower::lower(&code.func, &code.graph, module)?;
    let order: Vec<_> = func.layout.blocks().collect();
    schedule::schedule(&mut func, &order);
    constants::remake(&mut func, &order);
    let mut context = Context::for_function(func);
    let id = module.declare_function(name, Linkage::Hidden, &context.func.signature).map_err(internal)?;
    module.define_function(id, &mut context).map_err(internal)?;
    let stack = context.compiled_code().and_then(|code| code.buffer.frame_layout());
    let layout = Layout { stack_bytes: stack.map_or(0, |stack| stack.frame_to_fp_offset as usize), ..code.layout };
    Ok(Defined { id, layout, context })
}

/// Whether the result depends on the operands alone. No division here can trap.
fn is_pure(func: &Function, inst: Inst) -> bool {
    let data = &func.dfg.insts[inst];
    match *data {
        InstructionData::Load { flags, .. } => func.dfg.mem_flags[flags].can_move(),
        _ => {
            let opcode = data.opcode();
            !(opcode.is_terminator()
                || opcode.is_call()
                || opcode.can_load()
                || opcode.can_store()
                || opcode.other_side_effects())
        }
    }
}

/// Whether this is a load that nothing else can notice.
fn is_plain_load(func: &Function, inst: Inst) -> bool {
    matches!(func.dfg.insts[inst], InstructionData::Load { .. })
}

/// Whether it is cheaper to make again than to keep in a register.
fn is_constant(func: &Function, inst: Inst) -> bool {
    use Opcode::*;
    matches!(func.dfg.insts[inst].opcode(), Iconst | F32const | F64const | Vconst | StackAddr)
}

fn instructions(func: &Function, block: Block) -> Vec<Inst> {
    func.layout.block_insts(block).collect()
}
