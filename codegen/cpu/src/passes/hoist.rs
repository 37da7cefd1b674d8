//! Computing each pure expression once, and outside the loops that do not change it.
//!
//! That is global value numbering and loop-invariant code motion, in one walk in reverse postorder:
//!
//! ```text
//! loop { a = n * 4; b = n * 4; f(a, b) }   =>   a = n * 4; loop { f(a, a) }
//! ```

use rustc_hash::FxHashMap;

use crate::vir::{Block, Function, Graph, Inst, Value};

pub fn share_and_hoist(func: &mut Function, graph: &Graph) {
    let mut known: FxHashMap<Inst, Value> = FxHashMap::default();
    let mut same: Vec<_> = (0..func.insts.len() as u32).map(Value).collect();
    let mut homes = vec![Block(0); func.insts.len()];
    for &block in &graph.order {
        func[block].parameters.iter().for_each(|parameter| homes[parameter.index()] = block);
        for value in std::mem::take(&mut func[block].body) {
            func[value].operands.iter_mut().for_each(|operand| *operand = same[operand.index()]);
            let (inst, mut home) = (&func[value], block);
            if inst.op.is_pure() {
                if let Some(&earlier) = known.get(inst).filter(|earlier| graph.dominates(homes[earlier.index()], block))
                {
                    same[value.index()] = earlier;
                    continue;
                }
                // Cold code stays cold.
                while let Some(before) = graph.before_loop(home)
                    && func[before].is_cold == func[home].is_cold
                    && inst.operands.iter().all(|operand| graph.dominates(homes[operand.index()], before))
                {
                    home = before;
                }
                // Both tiers make constants again where they are used.
                home = if inst.op.is_constant() { Block(0) } else { home };
                known.insert(inst.clone(), value);
            }
            homes[value.index()] = home;
            func[home].body.push(value);
        }
        func[block].end.operands_mut().for_each(|operand| *operand = same[operand.index()]);
    }
}
