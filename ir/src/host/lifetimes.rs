//! Releasing each array variable after its last use, in the innermost block that holds all its uses.
//!
//! ```text
//! allocate buffer1           allocate buffer1
//! loop {                     loop {
//!   allocate buffer2           allocate buffer2
//!   call f[buffer1, buffer2]   call f[buffer1, buffer2]
//!                              release buffer2
//! }                          }
//!                            release buffer1
//! ```
//!
//! An exit may skip a release. The variable then keeps its memory until it is given other memory, or the function ends.

use super::Command;
use crate::{Block, BufferId, Kernel, Loc, Stmt, walk};

impl Kernel {
    /// This host function with its releases, as it is run and exported.
    pub fn with_releases(&self) -> Kernel {
        let (mut kernel, mut uses) = (self.clone(), vec![0; self.buffers.len()]);
        walk(&self.body, &mut |stmt| self.variables_of(stmt).for_each(|array| uses[array.index()] += 1));
        let mut body = std::mem::take(&mut kernel.body);
        kernel.release_in(&mut body, &uses);
        Kernel { body, ..kernel }
    }

    fn variables_of(&self, stmt: &Stmt) -> impl Iterator<Item = BufferId> {
        let named = self.command(stmt).map(|(command, ..)| command.arrays()).unwrap_or_default();
        named.into_iter().chain(stmt.access().map(|access| access.buffer)).filter(|id| self.is_array_variable(*id))
    }

    /// Gives the uses in this block of variables that are used outside it too.
    fn release_in(&mut self, block: &mut Block, uses: &[usize]) -> Vec<BufferId> {
        let mut open: Vec<BufferId> = Vec::new();
        let mut counts = rustc_hash::FxHashMap::default();
        for mut stmt in std::mem::take(block) {
            let mut used: Vec<_> = self.variables_of(&stmt).collect();
            stmt.blocks_mut().for_each(|nested| used.extend(self.release_in(nested, uses)));
            block.push(stmt);
            for array in used {
                let count = counts.entry(array).or_insert(0);
                *count += 1;
                open.push(array);
                if *count == uses[array.index()] {
                    block.push(self.new_command(Command::Release { array }, Vec::new(), Loc::KERNEL));
                }
            }
        }
        open.retain(|array| counts[array] < uses[array.index()]);
        open
    }
}
