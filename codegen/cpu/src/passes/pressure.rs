//! How many vector registers the hot code would like to have.

use rustc_hash::FxHashSet;

use crate::vir::{Function, Graph, Isa, Value};

#[derive(Clone, Copy, Debug)]
pub struct Pressure {
    /// The most vectors that a loop carries from iteration to iteration.
    pub carried: usize,
    /// The most that are live at once, if the blocks ran one after the other.
    pub live: usize,
}

pub fn measure(func: &Function, graph: &Graph, isa: Isa) -> Pressure {
    let takes_register = |value: &Value| {
        let inst = &func[*value];
        inst.ty.is_vector() && !inst.op.is_constant() && !(inst.ty.is_mask() && isa == Isa::Avx512)
    };
    let (mut pressure, mut live) = (Pressure { carried: 0, live: 0 }, FxHashSet::default());
    for &block in graph.order.iter().rev().filter(|&&block| !func[block].is_cold) {
        live.extend(func[block].end.operands().filter(takes_register));
        for value in func[block].body.iter().rev() {
            pressure.live = pressure.live.max(live.len());
            live.remove(value);
            live.extend(func[*value].operands.iter().copied().filter(takes_register));
        }
        let parameters = &func[block].parameters;
        parameters.iter().for_each(|parameter| _ = live.remove(parameter));
        if graph.header(block) == Some(block) {
            pressure.carried = pressure.carried.max(parameters.iter().copied().filter(takes_register).count());
        }
    }
    pressure
}
