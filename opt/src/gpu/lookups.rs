//! Copies a short row of a thread's own into a value array, where a loop looks up many places in it that data chooses.
//!
//! Each lookup would else cost a warp 32 lines of the cache. [`super::columns`] then puts the copy in shared memory.
//!
//! ```text
//! for k in 0..n { f(x[i, at[k]]) }   =>   row = x[i]; for k in 0..n { f(row[at[k]]) }
//! ```

use kern_ir::{
    Access, BinaryOp, Block, Buffer, BufferId, Builder, Input, Kernel, Node, Op, Scalar, Stmt, Storage, Symbol, Value,
    walk, walk_mut,
};
use rustc_hash::FxHashMap;

use super::arms::computation_of;
use super::columns::MOST_BYTES;
use super::jam::from_data;
use super::privatise::count;
use super::strides::Strides;
use crate::writer::{definitions, head, is_steady, varying};
use crate::{Guard, Launch, simplify};

/// A load is at `start + place`, if the row `is_there` and the place is below `len`.
#[derive(Clone, Copy, PartialEq)]
struct Row {
    buffer: BufferId,
    start: Value,
    is_there: Option<Value>,
    len: Value,
}

/// The row that an access looks in, and the place.
fn lookup(definitions: &[Option<&Op>], access: &Access) -> Option<(Row, Value)> {
    let (&Op::Binary(BinaryOp::Add, a, b), 0) = (definitions[access.index.index()]?, access.offset) else {
        return None;
    };
    let readings = match definitions[access.allowed.index()]? {
        &Op::Binary(BinaryOp::And, a, b) => vec![(Some(a), b), (Some(b), a)],
        _ => vec![(None, access.allowed)],
    };
    readings.into_iter().find_map(|(is_there, check)| {
        let Op::Check(check) = definitions[check.index()]? else { return None };
        let &Op::Binary(BinaryOp::Below, place, len) = definitions[check.condition.index()]? else { return None };
        let start = [(a, b), (b, a)].into_iter().find(|(own, _)| *own == place)?.1;
        Some((Row { buffer: access.buffer, start, is_there, len }, place))
    })
}

/// The kernel is flat. A length that only the launch knows goes into the guard.
pub fn copy_rows(mut kernel: Kernel, launch: Option<Launch>, guard: &mut Guard) -> Kernel {
    let Some((at, row, len, places)) = first_row(&kernel, launch) else { return kernel };
    if let Some(&Op::Input(Input::Dim(dim))) = definitions(&kernel)[row.len.index()] {
        let formulas = &mut kernel.signature.formulas;
        let [own, len] = [formulas.add(Node::Symbol(Symbol::Dim(dim)), Scalar::I64), formulas.constant(i64::from(len))];
        guard.clauses.push(formulas.binary(BinaryOp::Eq, own, len));
    }
    let (Buffer { name, scalar, .. }, own) = (kernel.buffer(row.buffer).clone(), BufferId(kernel.buffers.len() as u32));
    kernel.buffers.push(Buffer { name, scalar, storage: Storage::Local { len } });
    let (mut before, mut inside, mut loc) = (std::mem::take(&mut kernel.body), Block::new(), kern_ir::Loc::KERNEL);
    let mut rest = before.split_off(at);
    walk(&rest[..1], &mut |stmt| inside.push(head(stmt)));
    walk_mut(&mut rest[..1], &mut |stmt| {
        if let Stmt::Load { results, access } = stmt
            && let Some(&index) = places.get(&results[0])
        {
            (*access, loc) = (Access { buffer: own, index, ..*access }, access.loc);
        }
    });
    let mut b = Builder::new(kernel);
    b.extend(before);
    b.extend(computation_of([row.start].into_iter().chain(row.is_there), &inside));
    for place in 0..len {
        let [from, to] = [b.plus(row.start, place.into()), b.constant(i64::from(place))];
        let (from, access) = (b.access(row.buffer, from, loc), b.access(own, to, loc));
        let values = vec![b.load(Access { allowed: row.is_there.unwrap_or(from.allowed), ..from })];
        b.push(Stmt::Store { values, access });
    }
    b.extend(rest);
    // This gives the values that are computed again numbers of their own.
    simplify::once(&b.finish())
}

/// Where the first loop stands that has such a row, the row, its length, and the place of each value looked up.
fn first_row(kernel: &Kernel, launch: Option<Launch>) -> Option<(usize, Row, u32, FxHashMap<Value, Value>)> {
    let (definitions, is_from_data, along) = (definitions(kernel), from_data(kernel), Strides::between_threads(kernel));
    kernel.body.iter().enumerate().find_map(|(at, stmt)| {
        let Stmt::For(counted) = stmt else { return None };
        let (varying, mut lookups) = (varying(counted, is_steady), Vec::new());
        walk(&counted.body, &mut |stmt| match stmt {
            Stmt::Load { results, access } if results.len() == 1 && kernel.is_input(access.buffer) => {
                lookups.extend(lookup(&definitions, access).map(|(row, place)| (row, results[0], place)))
            }
            _ => {}
        });
        lookups.retain(|(row, _, place)| {
            let is_fixed = [row.start].iter().chain(&row.is_there).all(|value| !varying.contains(value));
            is_fixed && along.of(row.start) != Some(0) && is_from_data[place.index()]
        });
        let row = lookups.first()?.0;
        let len = match definitions[row.len.index()]? {
            Op::Const(len) => len.as_int(),
            &Op::Input(Input::Dim(dim)) => launch?.symbol(Symbol::Dim(dim)),
            _ => return None,
        };
        let fitting = i128::from(MOST_BYTES / kernel.buffer(row.buffer).scalar.bytes().max(4));
        let gains = (1..=fitting.min(count(std::slice::from_ref(stmt), row.buffer, &definitions))).contains(&len);
        let places = lookups.iter().filter(|(own, ..)| *own == row).map(|(_, result, place)| (*result, *place));
        gains.then(|| (at, row, len as u32, places.collect()))
    })
}
