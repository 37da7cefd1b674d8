//! Making each constant where it is used, so that none holds a register for long.
//!
//! Floats and vectors are stored on the stack once, since an instruction can then take one as its operand.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, StackSlot, StackSlotData, StackSlotKind,
    Value, types,
};
use rustc_hash::FxHashMap;

use super::{instructions, is_constant};

/// The constants themselves have no place in the function when this starts.
pub fn remake(func: &mut Function, order: &[Block]) {
    let mut slots: FxHashMap<Inst, StackSlot> = FxHashMap::default();
    let mut stored = Vec::new();
    let mut originals: FxHashMap<Value, Value> = FxHashMap::default();
    for &block in order {
        for user in instructions(func, block) {
            let mut operands: Vec<Value> = func.dfg.inst_values(user).collect();
            let compared = compared_operands(func, user);
            for operand in &mut operands {
                let Some(constant) = func.dfg.value_def(*operand).inst().filter(|&inst| is_constant(func, inst)) else {
                    continue;
                };
                if let Some(&copy) = compared.iter().find(|copy| originals.get(copy) == Some(operand)) {
                    *operand = copy;
                    continue;
                }
                let copy = if func.layout.is_cold(block) || is_free(func, constant) {
                    copy_before(func, constant, user)
                } else {
                    let slot = *slots.entry(constant).or_insert_with(|| {
                        stored.push(constant);
                        func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 16, 4))
                    });
                    let ty = func.dfg.value_type(*operand);
                    let mut cursor = FuncCursor::new(func).at_inst(user);
                    let address = cursor.ins().stack_addr(types::I64, slot, 0);
                    cursor.ins().load(ty, MemFlagsData::trusted(), address, 0)
                };
                originals.insert(copy, std::mem::replace(operand, copy));
            }
            func.dfg.overwrite_inst_values(user, operands.into_iter());
        }
    }
    let Some(first) = func.layout.first_inst(order[0]) else { return };
    for constant in stored {
        let value = copy_before(func, constant, first);
        let mut cursor = FuncCursor::new(func).at_inst(first);
        let address = cursor.ins().stack_addr(types::I64, slots[&constant], 0);
        cursor.ins().store(MemFlagsData::trusted(), value, address, 0);
    }
}

fn copy_before(func: &mut Function, constant: Inst, user: Inst) -> Value {
    let copy = func.dfg.clone_inst(constant);
    func.layout.insert_inst(copy, user);
    func.dfg.first_result(copy)
}

/// Whether it is made without reading memory.
fn is_free(func: &Function, constant: Inst) -> bool {
    match func.dfg.insts[constant] {
        InstructionData::UnaryConst { constant_handle, .. } => {
            [[0; 16], [0xff; 16]].iter().any(|bytes| func.dfg.constants.get(constant_handle).as_slice() == bytes)
        }
        InstructionData::UnaryIeee32 { imm, .. } => imm.bits() == 0,
        InstructionData::UnaryIeee64 { imm, .. } => imm.bits() == 0,
        _ => true,
    }
}

/// The operands of a `bitselect`'s comparison. It is one instruction only if it chooses between those very values.
fn compared_operands(func: &Function, user: Inst) -> Vec<Value> {
    let dfg = &func.dfg;
    let source = |inst: Inst, opcode| {
        dfg.value_def(*dfg.inst_args(inst).first()?).inst().filter(|&source| dfg.insts[source].opcode() == opcode)
    };
    let choice = Some(user).filter(|&user| dfg.insts[user].opcode() == Opcode::Bitselect);
    let comparison = choice.and_then(|choice| source(source(choice, Opcode::Bitcast)?, Opcode::Fcmp));
    comparison.map(|comparison| dfg.inst_args(comparison).to_vec()).unwrap_or_default()
}
