//! Computing each pure expression once, and outside the loops that do not change it.
//!
//! That is global value numbering and loop-invariant code motion, in one walk in reverse postorder:
//!
//! ```text
//! loop { a = n * 4; b = n * 4; f(a, b) }   =>   a = n * 4; loop { f(a, a) }
//! ```

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Type, Value};
use cranelift_codegen::loop_analysis::LoopAnalysis;
use rustc_hash::FxHashMap;

use super::{instructions, is_constant, is_pure};

pub fn share_and_hoist(func: &mut Function, order: &[Block], domtree: &DominatorTree, loops: &LoopAnalysis) {
    let mut known: FxHashMap<(InstructionData, Type), (Value, Block)> = FxHashMap::default();
    let mut replacements: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
    for &block in order {
        for inst in instructions(func, block) {
            func.dfg.map_inst_values(inst, |value| replacements[value].unwrap_or(value));
            if !is_pure(func, inst) {
                continue;
            }
            let result = func.dfg.first_result(inst);
            let key = (func.dfg.insts[inst], func.dfg.value_type(result));
            if let Some(&(earlier, _)) = known.get(&key).filter(|(_, home)| domtree.block_dominates(*home, block)) {
                replacements[result] = Some(earlier);
                func.layout.remove_inst(inst);
                continue;
            }
            // Constants are made again where they are used.
            let home = if is_constant(func, inst) { order[0] } else { outermost(func, inst, block, domtree, loops) };
            if let Some(branch) = func.layout.last_inst(home).filter(|_| home != block) {
                func.layout.remove_inst(inst);
                func.layout.insert_inst(inst, branch);
            }
            known.insert(key, (result, home));
        }
    }
}

/// The block before the outermost loop in which the operands are fixed. Cold code stays cold.
fn outermost(func: &Function, inst: Inst, mut block: Block, domtree: &DominatorTree, loops: &LoopAnalysis) -> Block {
    let home_of = |&value: &Value| match func.dfg.value_def(value).inst() {
        Some(inst) => func.layout.inst_block(inst),
        None => Some(func.dfg.value_def(value).unwrap_block()),
    };
    while let Some(around) = loops.innermost_loop(block)
        && let Some(before) = domtree.idom(loops.loop_header(around))
        && func.layout.is_cold(before) == func.layout.is_cold(block)
        && func.dfg.inst_args(inst).iter().filter_map(home_of).all(|home| domtree.block_dominates(home, before))
    {
        block = before;
    }
    block
}
