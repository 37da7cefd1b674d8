//! Keeps in variables the scalars of an array that a loop accesses at one place: scalar promotion.
//!
//! No other thread could tell without a race, and no other array overlaps a writable one.
//!
//! ```text
//! for k in 0..n { y[i] += f(k) }   =>   if 0 < n { t = y[i]; for k in 0..n { t += f(k) }; y[i] = t }
//! ```

use std::collections::BTreeMap;

use kern_ir::{Access, BufferId, Builder, Constant, For, Kernel, Op, Stmt, Storage, Value, Var, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::writer::{is_steady, rewrite, runs, value_numbers, varying};

struct Held {
    var: Var,
    access: Access,
    is_stored: bool,
}

pub fn promote_accumulators(kernel: Kernel) -> Kernel {
    let numbers = value_numbers(&kernel, |counted| counted.counter);
    rewrite(kernel, &mut |b, stmt| match stmt {
        Stmt::For(counted) if is_alone(&b.kernel, &counted) => {
            let varying = varying(&counted, is_steady);
            let buffers = accumulators(&b.kernel, &counted, &varying, &numbers);
            if buffers.is_empty() { b.push(Stmt::For(counted)) } else { promote(b, counted, &varying, &buffers) }
        }
        _ => b.push(stmt),
    })
}

/// Whether a loop runs to its end, and shows nothing to other threads or the user.
fn is_alone(kernel: &Kernel, counted: &For) -> bool {
    let mut is_seen = |stmt: &Stmt| {
        matches!(stmt, Stmt::Exit { .. } | Stmt::Print { .. } | Stmt::Fence | Stmt::Let(_, Op::Atomic { .. }))
            || stmt.is_collective()
            || kernel.is_marker(stmt)
    };
    !counted.body.iter().any(|stmt| stmt.any(&mut is_seen))
}

/// The parameters that every iteration stores to, and accesses only at one place and in no branch.
fn accumulators(kernel: &Kernel, counted: &For, varying: &FxHashSet<Value>, numbers: &[Value]) -> FxHashSet<BufferId> {
    let (mut places, mut stored, mut refused) = (FxHashMap::default(), FxHashSet::default(), FxHashSet::default());
    for stmt in &counted.body {
        stmt.blocks().for_each(|nested| walk(nested, &mut |it| refused.extend(it.access().map(|it| it.buffer))));
        let Some(&Access { buffer, index, allowed, .. }) = stmt.access() else { continue };
        let place = [index, allowed].map(|value| numbers[value.index()]);
        if varying.contains(&index) || varying.contains(&allowed) || *places.entry(buffer).or_insert(place) != place {
            refused.insert(buffer);
        }
        stored.extend(matches!(stmt, Stmt::Store { .. }).then_some(buffer));
    }
    stored.retain(|buffer| !refused.contains(buffer) && matches!(kernel.buffer(*buffer).storage, Storage::Param(_)));
    stored
}

fn promote(b: &mut Builder, mut counted: For, varying: &FxHashSet<Value>, buffers: &FxHashSet<BufferId>) {
    // The place is known to be in bounds only if the loop runs.
    let (runs, loc, mut held) = (runs(b, &counted), counted.loc, BTreeMap::new());
    b.open();
    for stmt in std::mem::take(&mut counted.body) {
        let (values, access, is_store) = match &stmt {
            Stmt::Load { results: values, access } | Stmt::Store { values, access }
                if buffers.contains(&access.buffer) =>
            {
                (values, access, matches!(stmt, Stmt::Store { .. }))
            }
            Stmt::Let(result, _) if !varying.contains(result) => {
                b.push(stmt);
                continue;
            }
            _ => {
                counted.body.push(stmt);
                continue;
            }
        };
        let ty = b.kernel.buffer(access.buffer).scalar;
        for (offset, &value) in (access.offset..).zip(values) {
            let own = held.entry((access.buffer, offset)).or_insert_with(|| {
                let (var, access) = (b.kernel.new_var(ty), Access { offset, align: ty.bytes(), ..*access });
                let first = if is_store { b.constant(Constant::zero(ty)) } else { b.load(access) };
                b.push(Stmt::Set(var, first));
                Held { var, access, is_stored: false }
            });
            own.is_stored |= is_store;
            if is_store {
                counted.body.push(Stmt::Set(own.var, value));
            } else {
                let (current, zero) = (b.kernel.new_value(ty), b.constant(Constant::zero(ty)));
                let read = Op::Select(access.allowed, current, zero);
                counted.body.extend([Stmt::Let(current, Op::Get(own.var)), Stmt::Let(value, read)]);
            }
        }
    }
    b.push(Stmt::For(counted));
    for Held { var, access, .. } in held.into_values().filter(|own| own.is_stored) {
        let values = vec![b.get(var)];
        b.push(Stmt::Store { values, access });
    }
    b.close_if(runs, loc);
}
