//! Carrying named operations through the passes.
//!
//! A name that the target does not take is dropped first, so its expansion is optimised as any code is. Each other is
//! *sealed* in a scope of its own, whose results leave through variables:
//!
//! ```text
//! begin f(v1)                 scope0 {
//!   v2: f32 = ..         =>     begin f(v1) .. end(v2)
//! end(v2)                       var0 = v2
//! store v2 ..                 }
//!                             v3: f32 = var0; store v3 ..
//! ```
//!
//! No pass moves code into or out of a scope that stays, and the markers' values are renamed as any operands are. So a
//! pass may improve or copy an expansion with no care for its name. One that changes an operation's buffers or its
//! group must leave those alone, or drop the name.

use kern_ir::{Block, BufferId, Group, Kernel, Named, Op, Operation, Stmt, Storage, Value, Var, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::simplify;
use crate::writer::substitute;

/// Drops the names that `takes` refuses, and seals the others.
pub fn seal(kernel: &mut Kernel, takes: impl FnMut(&Kernel, &Named) -> bool) {
    kernel.retain_names(takes);
    if kernel.body.iter().any(|stmt| stmt.any(&mut |stmt| kernel.is_marker(stmt))) {
        let body = std::mem::take(&mut kernel.body);
        kernel.body = seal_block(kernel, body);
    }
}

fn seal_block(kernel: &mut Kernel, block: Block) -> Block {
    let (mut statements, mut sealed, mut renamed) = (block.into_iter(), Block::new(), FxHashMap::default());
    loop {
        let len = kernel.named(statements.as_slice()).map(|named| named.expansion.len());
        let mut part: Block = statements.by_ref().take(len.map_or(1, |len| len + 2)).collect();
        substitute(&mut part, &renamed);
        if let Some(named) = kernel.named(&part) {
            let results = named.results;
            sealed.extend(seal_operation(kernel, part, &results, &mut renamed));
        } else if let Some(mut stmt) = part.pop() {
            stmt.blocks_mut().for_each(|nested| *nested = seal_block(kernel, std::mem::take(nested)));
            sealed.push(stmt);
        } else {
            return sealed;
        }
    }
}

/// The scope of an operation, and the statements that read its results, which are `renamed` to those.
fn seal_operation(
    kernel: &mut Kernel,
    mut body: Block,
    results: &[Option<Value>],
    renamed: &mut FxHashMap<Value, Value>,
) -> Block {
    let mut reads = Block::new();
    for &result in results.iter().flatten() {
        let ty = kernel.type_of(result);
        let (var, after) = (kernel.new_var(ty), kernel.new_value(ty));
        body.push(Stmt::Set(var, result));
        reads.push(Stmt::Let(after, Op::Get(var)));
        renamed.insert(result, after);
    }
    // Other operations may stand in the expansion.
    let after_begin = body.split_off(1);
    body.extend(seal_block(kernel, after_begin));
    [Stmt::Scope { label: kernel.new_label(), body }].into_iter().chain(reads).collect()
}

/// Whether a scope's body is a sealed operation.
pub fn is_sealed(kernel: &Kernel, body: &[Stmt]) -> bool {
    body.iter().any(|stmt| kernel.is_marker(stmt))
}

/// The variables through which results leave their operations.
pub fn result_vars(kernel: &Kernel) -> FxHashSet<Var> {
    let mut vars = FxHashSet::default();
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Scope { body, .. } = stmt
            && let Some(end) = body.iter().rposition(|stmt| kernel.is_marker(stmt))
        {
            vars.extend(
                body[end..].iter().filter_map(|stmt| if let Stmt::Set(var, _) = stmt { Some(*var) } else { None }),
            );
        }
    });
    vars
}

/// The kernel without the names that cannot be jammed, if it has any. Jamming shrinks each group, and gives each
/// logical thread new local buffers.
pub fn for_jamming(kernel: &Kernel) -> Option<Kernel> {
    let survives = |operation: &Operation| {
        let is_local = |buffer: &BufferId| matches!(kernel.buffer(*buffer).storage, Storage::Local { .. });
        operation.group == Group::Warp(1) && !operation.buffers.iter().any(is_local)
    };
    let mut is_lost = |stmt: &Stmt| kernel.operation(stmt).is_some_and(|operation| !survives(operation));
    kernel.body.iter().any(|stmt| stmt.any(&mut is_lost)).then(|| {
        let mut kernel = kernel.clone();
        kernel.retain_names(|_, named| survives(named.operation));
        simplify::once(&kernel)
    })
}
