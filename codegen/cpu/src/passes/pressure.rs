//! How many vector registers the hot code would like to have.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, Value};
use cranelift_codegen::loop_analysis::LoopAnalysis;

#[derive(Clone, Copy, Debug)]
pub struct Pressure {
    /// The most vectors that a loop carries from iteration to iteration.
    pub carried: usize,
    /// The most that are live at once, if the blocks ran one after the other.
    pub live: usize,
}

pub fn measure(func: &Function, order: &[Block], loops: &LoopAnalysis) -> Pressure {
    let is_vector = |value: &Value| func.dfg.value_type(*value).is_vector();
    let mut pressure = Pressure { carried: 0, live: 0 };
    let (mut live, mut count) = (EntitySet::new(), 0);
    for &block in order.iter().rev().filter(|&&block| !func.layout.is_cold(block)) {
        for inst in func.layout.block_insts(block).rev() {
            count -= func.dfg.inst_results(inst).iter().filter(|&&value| live.remove(value)).count();
            count += func.dfg.inst_values(inst).filter(is_vector).filter(|&value| live.insert(value)).count();
            pressure.live = pressure.live.max(count);
        }
        let parameters = func.dfg.block_params(block);
        count -= parameters.iter().filter(|&&value| live.remove(value)).count();
        if loops.is_loop_header(block).is_some() {
            pressure.carried = pressure.carried.max(parameters.iter().copied().filter(is_vector).count());
        }
    }
    pressure
}
