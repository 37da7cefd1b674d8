//! Keeps the value arrays that data indexes in shared memory, each thread's as a column.
//!
//! They cannot stay in registers. A column lies in one bank, so a warp takes one round whichever places it asks for.
//!
//! ```text
//! v = own[k]   =>   v = columns[k * block_dim.x + thread_idx.x]
//! ```

use std::collections::BTreeMap;

use kern_ir::{Access, BinaryOp, Input, Kernel, Op, Scalar, Stmt, Storage, walk};

use super::jam::from_data;
use crate::writer::rewrite;

/// What a thread may have there, and a block.
pub const MOST_BYTES: u32 = 256;
const BLOCK_BYTES: u32 = 32 << 10;

/// The kernel is mapped and narrowed, and its threads share nothing.
pub fn move_to_shared(mut kernel: Kernel) -> Kernel {
    let (is_from_data, threads) = (from_data(&kernel), kernel.signature.form.block_size());
    let (mut lens, mut suits) = (BTreeMap::new(), kernel.signature.form.block()[0] == threads);
    walk(&kernel.body, &mut |stmt| {
        suits &= !kernel.is_marker(stmt);
        if let Some(access) = stmt.access().filter(|access| is_from_data[access.index.index()])
            && let Storage::Local { len } = kernel.buffer(access.buffer).storage
        {
            lens.insert(access.buffer, len);
        }
    });
    let bytes: u64 = lens.iter().map(|(id, len)| u64::from(*len) * u64::from(kernel.buffer(*id).scalar.bytes())).sum();
    if !suits || !(1..=MOST_BYTES.min(BLOCK_BYTES / threads).into()).contains(&bytes) {
        return kernel;
    }
    for (id, len) in &lens {
        let (offset, shape) = (kernel.shared_bytes().next_multiple_of(16), vec![len * threads]);
        kernel.buffers[id.index()].storage = Storage::Shared { offset, shape, scratch: true };
    }
    rewrite(kernel, &mut |b, stmt| match &stmt {
        Stmt::Load { results: values, access } | Stmt::Store { values, access }
            if lens.contains_key(&access.buffer) =>
        {
            let (place, thread) =
                (b.cast(access.index, Scalar::I32), b.define(Scalar::I32, Op::Input(Input::ThreadIdx(0))));
            let row = b.with(BinaryOp::Mul, place, threads.into());
            let (index, align) = (b.binary(BinaryOp::Add, row, thread), b.kernel.buffer(access.buffer).scalar.bytes());
            for (offset, &value) in (access.offset..).zip(values) {
                let access = Access { index, offset: offset.wrapping_mul(threads as i32), align, ..*access };
                b.push(match stmt {
                    Stmt::Load { .. } => Stmt::Load { results: vec![value], access },
                    _ => Stmt::Store { values: vec![value], access },
                });
            }
        }
        _ => b.push(stmt),
    })
}
