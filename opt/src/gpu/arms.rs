//! Makes one store after a branch of those that both arms make to one place: tail merging.
//!
//! A thread's items may each take another arm, but their stores then stand side by side, and merge into a word.
//!
//! ```text
//! if c { y[i] = a } else { y[i] = f(b) }   =>   if c { t = a } else { t = f(b) }; y[i] = t
//! ```

use kern_ir::{Access, Block, Builder, Kernel, Op, Stmt, Storage, Value};
use rustc_hash::FxHashSet;

use super::jam::from_data;
use super::overlap::is_passive;
use crate::simplify;
use crate::writer::{rewrite, value_numbers};

/// Only branches on data count. Items mostly agree on the others, and then take an arm together.
pub fn merge_stores(kernel: Kernel) -> Kernel {
    let (is_from_data, numbers) = (from_data(&kernel), value_numbers(&kernel, |counted| counted.counter));
    let mut has_merged = false;
    let kernel = rewrite(kernel, &mut |b, mut stmt| {
        let mut after = Block::new();
        if let Stmt::If { condition, then, otherwise, .. } = &mut stmt
            && is_from_data[condition.index()]
        {
            while let Some(store) = take_common_store(b, [then, otherwise], &numbers) {
                after.splice(0..0, store);
                has_merged = true;
            }
        }
        b.push(stmt);
        b.extend(after);
    });
    // This gives the values that are computed again numbers of their own.
    if has_merged { simplify::once(&kernel) } else { kernel }
}

/// If the last effect of each arm is a store to one place, takes both out, and gives what must follow the branch.
fn take_common_store(b: &mut Builder, arms: [&mut Block; 2], numbers: &[Value]) -> Option<Block> {
    let last_store = |arm: &Block| {
        let at = arm.iter().rposition(|stmt| !is_passive(&b.kernel, stmt))?;
        let Stmt::Store { values, access } = arm[at].clone() else { return None };
        matches!(b.kernel.buffer(access.buffer).storage, Storage::Param(_)).then_some((at, values, access))
    };
    let place = |(_, values, it): &(usize, Vec<Value>, Access)| {
        (it.buffer, numbers[it.index.index()], it.offset, numbers[it.allowed.index()], values.len())
    };
    let stores = [last_store(arms[0])?, last_store(arms[1])?];
    if place(&stores[0]) != place(&stores[1]) {
        return None;
    }
    let (_, values, access) = &stores[0];
    let vars: Vec<_> = values.iter().map(|value| b.kernel.new_var(b.type_of(*value))).collect();
    b.open();
    b.extend(computation_of([access.index, access.allowed], arms[0]));
    let values = vars.iter().map(|var| b.get(*var)).collect();
    b.push(Stmt::Store { values, access: *access });
    for (arm, (at, values, _)) in arms.into_iter().zip(stores) {
        arm.splice(at..=at, vars.iter().zip(values).map(|(var, value)| Stmt::Set(*var, value)));
    }
    Some(b.close())
}

/// What an arm computes for these values, but for loads. That is only arithmetic, if the other arm gets the same. A
/// check stays in its arm, and stands for its condition here.
pub fn computation_of(values: impl IntoIterator<Item = Value>, arm: &[Stmt]) -> Block {
    let (mut wanted, mut slice) = (FxHashSet::from_iter(values), Block::new());
    for stmt in arm.iter().rev() {
        if let Stmt::Let(result, op) = stmt
            && wanted.remove(result)
        {
            let op = if let Op::Check(check) = op { Op::Bitcast(check.condition) } else { op.clone() };
            op.operands(|operand| _ = wanted.insert(*operand));
            slice.push(Stmt::Let(*result, op));
        }
    }
    slice.reverse();
    slice
}
