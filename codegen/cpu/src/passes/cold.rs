//! Moving what only cold code needs into that code.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, Value};

use super::{instructions, is_constant, is_pure};

pub fn sink(func: &mut Function, order: &[Block], domtree: &DominatorTree) {
    let misplaced = remove_misplaced(func, order);
    let mut copies: SecondaryMap<Value, Option<(Value, Block)>> = SecondaryMap::new();
    for &block in order {
        if !func.layout.is_cold(block) {
            continue;
        }
        for user in instructions(func, block) {
            let copy_of = |copies: &SecondaryMap<_, Option<(Value, Block)>>, value| {
                copies[value].filter(|&(_, home)| domtree.block_dominates(home, block)).map(|(copy, _)| copy)
            };
            // Each instruction is copied once its operands have been.
            let mut pending = vec![user];
            while let Some(&inst) = pending.last() {
                let lacks = |&value: &Value| misplaced.contains(value) && copy_of(&copies, value).is_none();
                if let Some(operand) = func.dfg.inst_values(inst).find(lacks) {
                    pending.extend(func.dfg.value_def(operand).inst());
                    continue;
                }
                pending.pop();
                let copy = if inst == user { user } else { func.dfg.clone_inst(inst) };
                func.dfg.map_inst_values(copy, |value| copy_of(&copies, value).unwrap_or(value));
                if inst != user {
                    func.layout.insert_inst(copy, user);
                    copies[func.dfg.first_result(inst)] = Some((func.dfg.first_result(copy), block));
                }
            }
        }
    }
}

/// Takes the pure instructions that no hot effect needs out of the hot blocks, and gives their results.
fn remove_misplaced(func: &mut Function, order: &[Block]) -> EntitySet<Value> {
    let (mut is_needed, mut misplaced) = (EntitySet::new(), EntitySet::new());
    let hot = order.iter().filter(|&&block| !func.layout.is_cold(block));
    let hot: Vec<Inst> = hot.flat_map(|&block| func.layout.block_insts(block)).collect();
    for &inst in hot.iter().rev() {
        if is_pure(func, inst) && !is_constant(func, inst) && !is_needed.contains(func.dfg.first_result(inst)) {
            misplaced.insert(func.dfg.first_result(inst));
            func.layout.remove_inst(inst);
        } else {
            func.dfg.inst_values(inst).for_each(|value| _ = is_needed.insert(value));
        }
    }
    misplaced
}
