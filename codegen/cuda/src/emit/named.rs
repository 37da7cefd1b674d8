//! The named operations that CUDA has its own code for.

use kern_ir::{Group, Kernel, Named, Part, Scalar, Stmt};
use kern_opt::Target;
use kern_opt::tiles::instruction::Instruction;

use super::Emitter;
use super::text::Expr;

/// What to optimise for, on an architecture such as 90. The entry then has no name that [`Emitter::named`] does not know.
pub fn target(arch: u32) -> Target {
    let mut target = Target::Gpu.taking(is_of_whole_warp);
    if let Some(gpu) = &mut target.gpu {
        (gpu.tensor_cores, gpu.shared_bytes) = (arch >= 80, crate::arch::shared_bytes(arch));
    }
    target
}

/// From `sm_80` on a reduction is one `redux.sync`, in the place of five shuffles. Integers give the same bits in any
/// order. A match is its expansion, in a form that NVRTC leaves alone.
fn is_of_whole_warp(kernel: &Kernel, named: &Named) -> bool {
    matches!(&*named.operation.name, "warp_sum" | "warp_min" | "warp_max" | "warp_match_byte")
        && matches!(named.operands, &[item] if matches!(kernel.type_of(item), Scalar::I32 | Scalar::U32))
        && named.results.len() == 1
        && named.operation.group == Group::Warp(32)
        && kernel.signature.form.block_size().is_multiple_of(32)
}

/// As [`kern_ir::walk`], with each named operation as one part, and its expansion left out.
pub fn walk_parts<'k>(kernel: &'k Kernel, block: &'k [Stmt], visit: &mut impl FnMut(&Part<'k>)) {
    for part in kernel.parts(block) {
        visit(&part);
        if let Part::Stmt(stmt) = part {
            stmt.blocks().for_each(|nested| walk_parts(kernel, nested, visit));
        }
    }
}

impl Emitter<'_> {
    pub(super) fn named(&mut self, named: &Named) {
        if let Some(instruction) = Instruction::of(named.operation) {
            return self.instruction(instruction, named);
        }
        assert!(is_of_whole_warp(self.kernel, named), "an entry has only the names that its target takes");
        self.claim();
        let item = self.get(named.operands[0]);
        let total = Expr::call(item.ty, &format!("{}<{}>", named.operation.name, item.ty), [item]);
        match named.results[0].filter(|result| self.usage.is_live(*result)) {
            Some(result) => self.define(result, total),
            None => self.line(format!("{};", total.text)),
        }
    }
}
