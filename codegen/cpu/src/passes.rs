//! The passes between the emitter and Cranelift's register allocator.
//!
//! They stand in for Cranelift's own optimiser, which moves each computation to its first use and leaves all loads
//! where they are. With several vectors for each value, that order spills nearly everything.

mod cold;
mod constants;
mod dead;
mod hoist;
mod pressure;
mod schedule;

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode};

pub use pressure::Pressure;

/// `context` has been through [`Context::optimize`], so its graphs are up to date and no block is unreachable.
pub fn run(context: &mut Context) -> Pressure {
    context.compute_loop_analysis();
    let order: Vec<Block> = context.domtree.cfg_rpo().copied().collect();
    let Context { func, cfg, domtree, loop_analysis, .. } = context;
    dead::remove(func, cfg);
    hoist::share_and_hoist(func, &order, domtree, loop_analysis);
    cold::sink(func, &order, domtree);
    schedule::schedule(func, &order);
    constants::remake(func, &order);
    pressure::measure(func, &order, loop_analysis)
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
