//! Removes the syncs with which a collective protects its scratch from an earlier use, where there has been none.
//!
//! ```text
//! sync Block scratch          (removed: nothing has touched scratch yet)
//! store v0 to buffer0[..]
//! sync Block scratch          (stays)
//! ```

use kern_ir::{Block, Buffer, Group, Kernel, Stmt, Storage};

pub fn remove_needless(kernel: &mut Kernel) {
    block(&mut kernel.body, &kernel.buffers, false);
}

fn touches_scratch(stmt: &Stmt, buffers: &[Buffer]) -> bool {
    stmt.any(&mut |stmt| {
        stmt.access().is_some_and(|access| {
            matches!(buffers[access.buffer.index()].storage, Storage::Shared { scratch: true, .. })
        })
    })
}

/// `in_use` says whether scratch may have been touched since the whole block last met.
fn block(body: &mut Block, buffers: &[Buffer], mut in_use: bool) {
    body.retain_mut(|stmt| {
        let before = in_use;
        in_use |= touches_scratch(stmt, buffers);
        match stmt {
            Stmt::Sync { scratch_only: true, .. } if !in_use => return false,
            Stmt::Sync { group: Group::Block, .. } => in_use = false,
            Stmt::Loop { .. } | Stmt::For(_) => {
                stmt.blocks_mut().for_each(|iteration| block(iteration, buffers, in_use))
            }
            _ => stmt.blocks_mut().for_each(|nested| block(nested, buffers, before)),
        }
        true
    });
}
