//! Which variables steer a loop. If neither they nor memory change in an iteration, every later iteration is the same.

use kern_ir::{Op, Stmt, Value, Var, walk};
use rustc_hash::{FxHashMap, FxHashSet};

/// The variables that `body` sets and that reach one of its branches, checks or accesses. One that merely counts the
/// iterations of a wait is not among them.
pub fn steering(body: &[Stmt]) -> Vec<Var> {
    let mut definitions = FxHashMap::default();
    let mut assigned: FxHashMap<Var, Vec<Value>> = FxHashMap::default();
    let mut pending = Vec::new();
    walk(body, &mut |stmt| match stmt {
        Stmt::Let(value, op) if op.is_pure() || matches!(op, Op::Get(_)) => drop(definitions.insert(*value, op)),
        Stmt::Let(_, Op::Check(check)) => pending.push(check.condition),
        Stmt::Set(var, value) => assigned.entry(*var).or_default().push(*value),
        Stmt::Print { .. } | Stmt::RequireUniform { .. } => {}
        _ => stmt.operands(|value| pending.push(*value)),
    });

    let mut found = Vec::new();
    let mut seen = FxHashSet::default();
    while let Some(value) = pending.pop() {
        match definitions.get(&value).filter(|_| seen.insert(value)) {
            Some(Op::Get(var)) => {
                if let Some(values) = assigned.remove(var) {
                    found.push(*var);
                    pending.extend(values);
                }
            }
            Some(op) => op.operands(|operand| pending.push(*operand)),
            None => {}
        }
    }
    found
}
