//! Making each constant where it is used, so that none holds a register for long.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Opcode, Value};

use super::{instructions, is_constant};

/// A vector constant serves its users until this many instructions pass without one.
const REACH: usize = 6;

/// The constants themselves have no place in the function when this starts.
pub fn remake(func: &mut Function, order: &[Block]) {
    let mut copies: SecondaryMap<Value, Option<(Value, usize)>> = SecondaryMap::new();
    let mut now = 0;
    for &block in order {
        now += REACH + 1;
        for user in instructions(func, block) {
            now += usize::from(func.dfg.insts[user].opcode() != Opcode::Bitcast);
            let mut operands: Vec<Value> = func.dfg.inst_values(user).collect();
            for operand in &mut operands {
                let Some(constant) = func.dfg.value_def(*operand).inst().filter(|&inst| is_constant(func, inst)) else {
                    continue;
                };
                let is_shared = func.dfg.value_type(*operand).is_vector() && !func.dfg.insts[user].opcode().is_branch();
                let copy = match copies[*operand] {
                    Some((copy, used)) if is_shared && now - used <= REACH => copy,
                    _ => {
                        let copy = func.dfg.clone_inst(constant);
                        func.layout.insert_inst(copy, user);
                        func.dfg.first_result(copy)
                    }
                };
                copies[std::mem::replace(operand, copy)] = Some((copy, now));
            }
            func.dfg.overwrite_inst_values(user, operands.into_iter());
        }
    }
}
