//! Shares out a loop among more blocks, where a launch leaves the GPU idle and no iteration depends on another.
//!
//! Such a loop only reads and updates, as the gradient of a sum over all pairs does.
//!
//! ```text
//! grid(n)                                       grid(n, 8)
//! for j in 0..m { atomic_add(y[j], f(j)) }  =>  for j in block_idx.y..m step 8 { atomic_add(y[j], f(j)) }
//! g()                                           if block_idx.y == 0 { g() }
//! ```

use kern_ir::{BinaryOp, Block, Builder, For, Form, Input, Kernel, Loc, Node, Op, Scalar, Stmt, Value};
use rustc_hash::FxHashMap;

use super::coarsen::cooperates;
use super::overlap::is_passive;
use super::updates::Updates;
use crate::writer::definitions;

/// A loop that starts and steps by less leaves room to do so several times in 32 bits.
const NEAR: i128 = 1 << 20;

/// Whether an iteration leaves each variable as it found it.
fn restores_variables(body: &[Stmt]) -> bool {
    let (mut found, mut left) = (FxHashMap::default(), FxHashMap::default());
    for stmt in body {
        match *stmt {
            Stmt::Let(value, Op::Get(var)) if !left.contains_key(&var) => _ = found.insert(value, var),
            Stmt::Set(var, value) => _ = left.insert(var, value),
            _ if stmt.any(&mut |it| matches!(it, Stmt::Set(..))) => return false,
            _ => {}
        }
    }
    left.iter().all(|(var, value)| found.get(value) == Some(var))
}

/// The loop that the kernel's effects begin with, and the places of it and of the `if`s around it.
fn first_loop(kernel: &Kernel) -> Option<(&For, Vec<usize>)> {
    let (mut block, mut path) = (&kernel.body, Vec::new());
    loop {
        let at = block.iter().position(|stmt| !is_passive(kernel, stmt))?;
        path.push(at);
        match &block[at] {
            Stmt::For(counted) => return Some((counted, path)),
            Stmt::If { then, otherwise, .. } if otherwise.is_empty() => block = then,
            _ => return None,
        }
    }
}

fn can_share(kernel: &Kernel, counted: &For) -> bool {
    let (updates, definitions) = (Updates::of(kernel), definitions(kernel));
    let is_near = |value: Value| matches!(definitions[value.index()], Some(Op::Const(it)) if it.as_int().abs() < NEAR);
    let mut ties = |it: &Stmt| !(is_passive(kernel, it) || updates.op(it).is_some() || matches!(it, Stmt::If { .. }));
    // A thread must report the first of its faults.
    let mut may_fault = |it: &Stmt| matches!(it, Stmt::Let(_, Op::Check(_)));
    kernel.type_of(counted.counter) == Scalar::I32
        && is_near(counted.start)
        && is_near(counted.step)
        && !counted.body.iter().any(|stmt| stmt.any(&mut ties))
        && restores_variables(&counted.body)
        && !kernel.body.iter().any(|stmt| stmt.any(&mut may_fault))
        && updates.may_wait(kernel, &kernel.body)
        && !cooperates(kernel)
}

/// The kernel is mapped and narrowed.
pub fn share_loop(mut kernel: Kernel, parts: u32) -> Kernel {
    let Form::Blocks { mut grid, block } = kernel.signature.form else { return kernel };
    let is_line = kernel.signature.formulas.node(grid[1]) == Node::Const(1i64.into());
    let Some((_, path)) = first_loop(&kernel).filter(|(counted, _)| is_line && can_share(&kernel, counted)) else {
        return kernel;
    };
    grid[1] = kernel.signature.formulas.constant(i64::from(parts));
    kernel.signature.form = Form::Blocks { grid, block };
    let body = std::mem::take(&mut kernel.body);
    let mut b = Builder::new(kernel);
    share(&mut b, body, &path, parts);
    b.finish()
}

fn share(b: &mut Builder, mut block: Block, path: &[usize], parts: u32) {
    let (rest, first) = (block.split_off(path[0] + 1), block.pop());
    b.extend(block);
    let part = b.define(Scalar::I32, Op::Input(Input::BlockIdx(1)));
    match first {
        Some(Stmt::If { condition, then, loc, .. }) => {
            b.open();
            share(b, then, &path[1..], parts);
            b.close_if(condition, loc);
        }
        Some(Stmt::For(counted)) => {
            let skipped = b.binary(BinaryOp::Mul, part, counted.step);
            let start = b.binary(BinaryOp::Add, counted.start, skipped);
            let step = b.with(BinaryOp::Mul, counted.step, parts.into());
            b.push(Stmt::For(For { start, step, may_wrap: true, ..counted }));
        }
        _ => unreachable!("the path leads to a loop"),
    }
    if !rest.is_empty() {
        let is_first = b.with(BinaryOp::Eq, part, 0);
        b.open();
        b.extend(rest);
        b.close_if(is_first, Loc::KERNEL);
    }
}
