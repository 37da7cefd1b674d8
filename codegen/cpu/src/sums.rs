//! Arrays that a kernel only adds to. Each worker can then add to a copy of its own, with no lock, and the launcher adds
//! the copies up at the end. `launcher.h` does the same in C.
#![allow(unsafe_code)]

use kern_ir::{AtomicOp, Buffer, Form, Kernel, Op, Scalar, Stmt, Storage, walk};
use kern_runtime::host::Slots;

use crate::abi;

/// A copy's item costs about a quarter of a lock, so copies pay up to this many items for each thread of the launch.
pub const ITEMS_PER_THREAD: u64 = 4;
/// The most memory that all the copies of a launch may take.
pub const MOST_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sum {
    /// The words with its address and its size in bytes.
    pub address: usize,
    pub bytes: usize,
    /// An integer's is unsigned.
    pub scalar: Scalar,
}

/// None, unless every atomic on a parameter adds to such an array, and nothing can tell when.
pub fn sums(kernel: &Kernel) -> Vec<Sum> {
    let (mut adds, mut is_touched, mut can) = (Vec::new(), vec![false; kernel.buffers.len()], true);
    walk(&kernel.body, &mut |stmt| match (stmt, stmt.access().map(|access| access.buffer)) {
        (Stmt::Fence, _) => can = false,
        (Stmt::Let(old, Op::Atomic { op, .. }), Some(buffer))
            if let Storage::Param(param) = kernel.buffer(buffer).storage =>
        {
            // A half rounds so coarsely that a sum of sums would be another number.
            can &= *op == AtomicOp::Add && !kernel.type_of(*old).is_half();
            adds.push((*old, buffer, param as usize));
        }
        (_, Some(buffer)) => is_touched[buffer.index()] = true,
        _ => {}
    });
    if !can || adds.is_empty() {
        return Vec::new();
    }
    let (is_used, slots, mut sums) = (kernel.used_values(), Slots::new(&kernel.signature), Vec::new());
    for (old, buffer, param) in adds {
        if is_used[old.index()] || is_touched[buffer.index()] {
            return Vec::new();
        }
        let (ty, [address, bytes]) = (kernel.type_of(old), [slots.param(param), slots.bytes(param)].map(abi::word));
        let sum = Sum { address, bytes, scalar: if ty.is_float() { ty } else { ty.unsigned() } };
        sums.extend((!sums.contains(&sum)).then_some(sum));
    }
    sums
}

/// How many threads each of a launch's count stands for. In a tile kernel, those are the items of its largest tile.
pub fn threads_per_count(kernel: &Kernel) -> u64 {
    let len = |buffer: &Buffer| if let Storage::Local { len } = buffer.storage { len } else { 1 };
    match kernel.signature.form {
        Form::Blocks { block: [1, 1, 1], .. } => kernel.buffers.iter().map(len).max().unwrap_or(1).into(),
        Form::Blocks { .. } => kernel.signature.form.block_size().into(),
        Form::Flat(_) => 1,
    }
}

impl Sum {
    /// Adds a copy to the array. A zero leaves its item alone, which may lie between a strided array's own.
    ///
    /// # Safety
    /// `array` is the address of `bytes` bytes of these scalars, whose items in the copy nothing else touches now.
    pub unsafe fn add(self, array: u64, copy: &[u64], bytes: usize) {
        macro_rules! add {
            ($ty:ty, $add:expr) => {
                for (i, &item) in bytemuck::cast_slice::<u64, $ty>(copy)[..bytes / size_of::<$ty>()].iter().enumerate()
                {
                    let place = (array as *mut $ty).wrapping_add(i);
                    if item != 0 as $ty {
                        // SAFETY: The kernel added to this item, so it is the array's.
                        unsafe { *place = $add(*place, item) };
                    }
                }
            };
        }
        match self.scalar {
            Scalar::F32 => add!(f32, std::ops::Add::add),
            Scalar::F64 => add!(f64, std::ops::Add::add),
            Scalar::U32 => add!(u32, u32::wrapping_add),
            _ => add!(u64, u64::wrapping_add),
        }
    }
}
