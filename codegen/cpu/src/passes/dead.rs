//! Removing the instructions and block parameters that nothing needs.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{BlockArg, Function, Value, ValueDef};

use super::{instructions, is_plain_load, is_pure};

pub fn remove(func: &mut Function, cfg: &ControlFlowGraph) {
    let live = live_values(func, cfg);
    let blocks: Vec<_> = func.layout.blocks().collect();
    for &block in &blocks {
        for inst in instructions(func, block) {
            if (is_pure(func, inst) || is_plain_load(func, inst)) && !live.contains(func.dfg.first_result(inst)) {
                func.layout.remove_inst(inst);
            }
        }
    }
    for &block in &blocks[1..] {
        let parameters = func.dfg.block_params(block).to_vec();
        for (i, &parameter) in parameters.iter().enumerate().rev().filter(|&(_, &parameter)| !live.contains(parameter))
        {
            func.dfg.remove_block_param(parameter);
            for source in cfg.pred_iter(block) {
                let dfg = &mut func.dfg;
                let calls =
                    dfg.insts[source.inst].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
                for call in calls {
                    if call.block(&dfg.value_lists) == block {
                        call.remove(i, &mut dfg.value_lists);
                    }
                }
            }
        }
    }
}

fn live_values(func: &Function, cfg: &ControlFlowGraph) -> EntitySet<Value> {
    let dfg = &func.dfg;
    let all = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    let effects = all.filter(|&inst| !is_pure(func, inst) && !is_plain_load(func, inst));
    let mut pending: Vec<Value> = effects.flat_map(|inst| dfg.inst_args(inst)).copied().collect();
    let mut live = EntitySet::new();
    while let Some(value) = pending.pop() {
        match dfg.value_def(value) {
            _ if !live.insert(value) => {}
            ValueDef::Result(inst, _) => pending.extend(dfg.inst_args(inst)),
            ValueDef::Param(block, i) => {
                let branches = cfg.pred_iter(block).map(|source| &dfg.insts[source.inst]);
                let calls =
                    branches.flat_map(|branch| branch.branch_destination(&dfg.jump_tables, &dfg.exception_tables));
                let calls = calls.filter(|call| call.block(&dfg.value_lists) == block);
                pending.extend(
                    calls.filter_map(|call| call.args(&dfg.value_lists).nth(i).as_ref().and_then(BlockArg::as_value)),
                );
            }
            ValueDef::Union(..) => {}
        }
    }
    live
}
