//! Moves value arrays from a thread's memory into variables: scalar replacement of aggregates.
//!
//! ```text
//! buffer0: f32 = Local { len: 2 }
//! store v1, v2 to buffer0[0]    =>   var0 = v1; var1 = v2
//! v3 = load buffer0[1]          =>   v3 = var1
//! v4 = load buffer0[i]          =>   v4 = select(i == 1, var1, select(i == 0, var0, 0))
//! ```

use kern_ir::{Access, BinaryOp, Block, Builder, Kernel, Op, Scalar, Stmt, Storage, Value, Var, walk};

use crate::writer::definitions;

/// An array of up to this many scalars is cheaper to index by comparing the index with each place.
const SELECTED: u32 = 8;

/// Promotes each array whose indices are all constants, and the small ones too if `selects`. It says whether any was.
pub fn promote(kernel: &mut Kernel, selects: bool) -> bool {
    let definitions = definitions(kernel);
    // Whether each buffer is used, and so far only in ways that allow it.
    let mut suits: Vec<Option<bool>> = vec![None; kernel.buffers.len()];
    let mut starts_by_index = vec![false; kernel.buffers.len()];
    walk(&kernel.body, &mut |stmt| {
        for buffer in kernel.operation(stmt).iter().flat_map(|operation| &operation.buffers) {
            suits[buffer.index()] = Some(false);
        }
        if let Some(access) = stmt.access()
            && let Storage::Local { len } = kernel.buffer(access.buffer).storage
        {
            let is_constant = matches!(definitions[access.index.index()], Some(Op::Const(_)));
            starts_by_index[access.buffer.index()] |= suits[access.buffer.index()].is_none() && !is_constant;
            *suits[access.buffer.index()].get_or_insert(true) &= is_constant || selects && len <= SELECTED;
        }
    });
    if !suits.contains(&Some(true)) {
        return false;
    }
    let cells = suits.iter().enumerate().map(|(buffer, suits)| match (&kernel.buffers[buffer].storage, suits) {
        (&Storage::Local { len }, Some(true)) => {
            Some((0..len).map(|_| kernel.new_var(kernel.buffers[buffer].scalar)).collect())
        }
        _ => None,
    });
    let (cells, body) = (cells.collect::<Vec<Option<Vec<Var>>>>(), std::mem::take(&mut kernel.body));
    let mut b = Builder::new(std::mem::take(kernel));
    // A store by selects reads each cell, so one that comes first needs something to read.
    for var in cells.iter().zip(starts_by_index).filter(|(_, by_index)| *by_index).flat_map(|(vars, _)| vars).flatten()
    {
        let zero = b.constant(kern_ir::Constant::zero(b.kernel.vars[var.index()]));
        b.push(Stmt::Set(*var, zero));
    }
    rewrite(&mut b, body, &cells);
    *kernel = b.finish();
    true
}

fn rewrite(b: &mut Builder, block: Block, cells: &[Option<Vec<Var>>]) {
    for mut stmt in block {
        match (&stmt, stmt.access().and_then(|access| cells[access.buffer.index()].as_deref())) {
            (Stmt::Load { results, access }, Some(vars)) => {
                for (item, result) in results.iter().enumerate() {
                    let zero = b.constant(kern_ir::Constant::zero(b.type_of(*result)));
                    let value = candidates(b, access, item, vars).into_iter().fold(zero, |other, (var, is_it)| {
                        let held = b.get(var);
                        b.select(is_it, held, other)
                    });
                    b.push(Stmt::Let(*result, Op::Select(access.allowed, value, value)));
                }
            }
            (Stmt::Store { values, access }, Some(vars)) => {
                for (item, value) in values.iter().enumerate() {
                    for (var, is_it) in candidates(b, access, item, vars) {
                        let held = if b.as_constant(is_it).is_some() { *value } else { b.get(var) };
                        let chosen = b.select(is_it, *value, held);
                        b.push(Stmt::Set(var, chosen));
                    }
                }
            }
            _ => {
                for nested in stmt.blocks_mut() {
                    b.open();
                    rewrite(b, std::mem::take(nested), cells);
                    *nested = b.close();
                }
                b.push(stmt);
            }
        }
    }
}

/// The variables that scalar `item` of an access may be, each with the condition that it is. After a failed check it
/// is any of them or none, which does no harm.
fn candidates(b: &mut Builder, access: &Access, item: usize, vars: &[Var]) -> Vec<(Var, Value)> {
    let first = i128::from(access.offset) + item as i128;
    if let Some(index) = b.as_constant(access.index) {
        let var = usize::try_from(index.as_int() + first).ok().and_then(|at| vars.get(at));
        return var.map(|var| (*var, b.constant(true))).into_iter().collect();
    }
    let index = b.cast(access.index, Scalar::I32);
    let is_it = |(at, var): (usize, &Var)| {
        let place = b.int(Scalar::I32, at as i128 - first);
        (*var, b.binary(BinaryOp::Eq, index, place))
    };
    vars.iter().enumerate().map(is_it).collect()
}
