//! Moving what only cold code needs into that code.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::vir::{Block, Function, Graph, Value};

struct Sinker<'a> {
    func: &'a mut Function,
    graph: &'a Graph,
    misplaced: FxHashSet<Value>,
    /// The latest copy of each misplaced value, and its block.
    copies: FxHashMap<Value, (Value, Block)>,
}

pub fn sink(func: &mut Function, graph: &Graph) {
    let misplaced = remove_misplaced(func, graph);
    let mut sinker = Sinker { func, graph, misplaced, copies: FxHashMap::default() };
    for &block in &graph.order {
        if !sinker.func[block].is_cold {
            continue;
        }
        for user in std::mem::take(&mut sinker.func[block].body) {
            let operands = std::mem::take(&mut sinker.func[user].operands);
            sinker.func[user].operands = operands.into_iter().map(|operand| sinker.bring(operand, block)).collect();
            sinker.func[block].body.push(user);
        }
        let mut end = std::mem::take(&mut sinker.func[block].end);
        end.operands_mut().for_each(|operand| *operand = sinker.bring(*operand, block));
        sinker.func[block].end = end;
    }
}

impl Sinker<'_> {
    /// The value, or a copy of it, unless it must still be copied to this block.
    fn at_hand(&self, value: Value, block: Block) -> Option<Value> {
        match self.copies.get(&value) {
            Some(&(copy, home)) if self.graph.dominates(home, block) => Some(copy),
            _ => (!self.misplaced.contains(&value)).then_some(value),
        }
    }

    /// Copies a misplaced value to the end of a block, after its operands.
    fn bring(&mut self, value: Value, block: Block) -> Value {
        let mut pending = vec![value];
        loop {
            if let Some(copy) = self.at_hand(value, block) {
                return copy;
            }
            let next = pending[pending.len() - 1];
            let mut inst = self.func[next].clone();
            if let Some(&lacking) = inst.operands.iter().find(|&&operand| self.at_hand(operand, block).is_none()) {
                pending.push(lacking);
                continue;
            }
            inst.operands = inst.operands.iter().filter_map(|&operand| self.at_hand(operand, block)).collect();
            let copy = self.func.define(inst);
            self.func[block].body.push(copy);
            self.copies.insert(next, (copy, block));
            pending.pop();
        }
    }
}

/// Takes the pure instructions that no hot effect needs out of the hot blocks.
fn remove_misplaced(func: &mut Function, graph: &Graph) -> FxHashSet<Value> {
    let (mut is_needed, mut misplaced) = (vec![false; func.insts.len()], FxHashSet::default());
    for &block in graph.order.iter().rev() {
        if func[block].is_cold {
            continue;
        }
        func[block].end.operands().for_each(|operand| is_needed[operand.index()] = true);
        for &value in func[block].body.iter().rev() {
            let inst = &func[value];
            if inst.op.is_pure() && !inst.op.is_constant() && !is_needed[value.index()] {
                misplaced.insert(value);
            } else {
                inst.operands.iter().for_each(|operand| is_needed[operand.index()] = true);
            }
        }
        func[block].body.retain(|value| !misplaced.contains(value));
    }
    misplaced
}
