//! Removing the instructions and block parameters that nothing needs.

use crate::vir::{Block, Function, Graph, Op, Value};

/// What the edges to a block bring for one of its parameters.
fn incoming(func: &Function, graph: &Graph, block: Block, i: usize) -> impl Iterator<Item = Value> {
    let edges = graph.sources(block).iter().flat_map(|&source| func[source].end.edges());
    edges.filter(move |edge| edge.to == block).map(move |edge| edge.arguments[i])
}

/// Replaces each parameter that always gets the same value by that value.
pub fn forward_parameters(func: &mut Function, graph: &Graph) {
    let mut same: Vec<_> = (0..func.insts.len() as u32).map(Value).collect();
    let find = |same: &[Value], mut value: Value| {
        while same[value.index()] != value {
            value = same[value.index()];
        }
        value
    };
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in &graph.order {
            for (i, &parameter) in func[block].parameters.iter().enumerate() {
                if same[parameter.index()] != parameter {
                    continue;
                }
                let values = incoming(func, graph, block, i).map(|value| find(&same, value));
                let mut others = values.filter(|&value| value != parameter);
                if let Some(only) = others.next().filter(|&first| others.all(|other| other == first)) {
                    (same[parameter.index()], has_changed) = (only, true);
                }
            }
        }
    }
    let in_insts = func.insts.iter_mut().flat_map(|inst| &mut inst.operands);
    let in_ends = func.blocks.iter_mut().flat_map(|block| block.end.operands_mut());
    in_insts.chain(in_ends).for_each(|value| *value = find(&same, *value));
}

pub fn remove(func: &mut Function, graph: &Graph) {
    let is_live = live_values(func, graph);
    for &block in &graph.order {
        let mut end = std::mem::take(&mut func[block].end);
        for edge in end.parts_mut().1 {
            let mut parameters = func[edge.to].parameters.iter();
            edge.arguments.retain(|_| parameters.next().is_some_and(|parameter| is_live[parameter.index()]));
        }
        func[block].end = end;
        func[block].body.retain(|value| is_live[value.index()]);
    }
    graph.order[1..].iter().for_each(|&block| func[block].parameters.retain(|value| is_live[value.index()]));
}

fn live_values(func: &Function, graph: &Graph) -> Vec<bool> {
    let mut pending = Vec::new();
    for &block in &graph.order {
        pending.extend(func[block].body.iter().filter(|&&value| func[value].op.has_effect()));
        pending.extend(func[block].end.condition());
    }
    let mut is_live = vec![false; func.insts.len()];
    while let Some(value) = pending.pop() {
        match func[value].op {
            _ if std::mem::replace(&mut is_live[value.index()], true) => {}
            Op::Parameter(block) => {
                let place = func[block].parameters.iter().position(|&parameter| parameter == value);
                pending.extend(place.into_iter().flat_map(|i| incoming(func, graph, block, i)));
            }
            _ => pending.extend(&func[value].operands),
        }
    }
    is_live
}
