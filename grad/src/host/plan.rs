//! What the gradient of a host function does for each of its launches, and what it must keep for that.

use std::rc::Rc;

use kern_ir::host::Command;
use kern_ir::{Loc, Stmt, Value, walk};
use rustc_hash::FxHashMap;

use super::arrays::Arrays;
use crate::activity::Activity;
use crate::graph::Node;
use crate::{Adding, Differentiator, Prepared, Reason, Refusal};

#[derive(Default)]
pub struct Plan {
    /// The gradient of each launch that has one.
    pub gradients: FxHashMap<*const Stmt, Rc<Adding>>,
    /// For each class of arrays, the time of the first launch whose gradient reads it.
    pub first_read: FxHashMap<usize, i32>,
}

pub fn plan(
    differentiator: &mut Differentiator,
    host: &Prepared,
    arrays: &Arrays,
    activity: &Activity,
) -> Result<Plan, Refusal> {
    let (kernel, mut plan, mut statements) = (&host.kernel, Plan::default(), Vec::new());
    walk(&kernel.body, &mut |stmt| statements.push(stmt));
    let is_on_device = |stmt: &&&Stmt| stmt.access().is_some_and(|access| kernel.is_on_device(access.buffer));
    let loaded = statements.iter().filter(is_on_device).flat_map(|stmt| stmt.results());
    let was_read =
        host.flow.forward.reach(loaded.filter(|it| activity.is_active(**it)).map(|it| (Node::Value(*it), ())));
    // A value that the host has read is a number like any other, with nothing to say where its gradient goes.
    let pass = |values: &[Value], loc: Loc| match values
        .iter()
        .any(|it| was_read.contains_key(&(*it).into()) && activity.is_active(*it))
    {
        true => Err(Refusal::at(Reason::HostRead, kernel, loc)),
        false => Ok(()),
    };
    for stmt in statements {
        let [read, written] = arrays.time(stmt);
        let is_useful =
            |array| arrays.views(array).iter().any(|(_, view)| activity.is_useful_at((*view).into(), written));
        let (callee, arguments, loc) = match (stmt, kernel.command(stmt)) {
            (_, Some((Command::Call { callee, arrays: passed }, operands, loc))) => {
                (&callee.kernel, arrays.nodes(&callee.kernel.signature, passed, operands), loc)
            }
            (_, Some((Command::Fill { array }, operands, loc))) if is_useful(*array) => {
                pass(&operands[2..], loc)?;
                continue;
            }
            (Stmt::Store { values, access }, _) if is_useful(access.buffer) => {
                pass(values, access.loc)?;
                continue;
            }
            _ => continue,
        };
        let (params, reaches) = (&callee.signature.params, differentiator.reaches(callee));
        let holds = |at: usize, test: &dyn Fn(Node) -> bool| arguments[at].iter().copied().any(test);
        let all = |test: &dyn Fn(usize) -> bool| (0..params.len()).map(test).collect::<Vec<_>>();
        let useful = all(&|at| params[at].is_writable() && holds(at, &|node| activity.is_useful_at(node, written)));
        let matters = |at: usize| reaches[at].iter().zip(&useful).any(|(reached, useful)| *reached && *useful);
        let varied =
            all(&|at| !params[at].is_out() && matters(at) && holds(at, &|node| activity.is_varied_at(node, read)));
        if !varied.contains(&true) {
            continue;
        }
        let chosen =
            |all: &[bool]| arguments.iter().zip(all).filter(|it| *it.1).flat_map(|it| it.0.clone()).collect::<Vec<_>>();
        for node in chosen(&varied) {
            if let Node::Value(value) = node {
                pass(&[value], loc)?;
            }
        }
        let is_reached = |at: usize| reaches.iter().zip(&varied).any(|(reached, varied)| *varied && reached[at]);
        let wanted = all(&|at| varied[at] || useful[at] && is_reached(at));
        let gradient = differentiator.adding(callee, &wanted).map_err(|refusal| refusal.called_at(kernel, loc))?;
        for node in chosen(&gradient.reads) {
            if let Node::Buffer(array) = node {
                plan.first_read.entry(arrays.class(array)).or_insert(read);
            }
        }
        plan.gradients.insert(stmt, gradient);
    }
    Ok(plan)
}
