//! The kernel's buffers, and loads and stores of them.

use kern_ir::{Access, BinaryOp, Buffer, BufferId, Constant, Scalar, Storage, Value};

use super::Emitter;
use crate::gangs::WIDEST;
use crate::simd::{BufferView, Lane, Lanes, Range};
use crate::vir::{self, Binary, Op, Sign, Type};

/// Where a buffer is.
#[derive(Clone, Copy)]
pub enum Home {
    Fixed(BufferView),
    /// So many scalars into the gang's record, which has the lanes' first items side by side, then their second ones.
    Local {
        start: i64,
        len: i64,
    },
}

impl Emitter<'_> {
    /// Finds a buffer, in the entry block. `shared` is the address of the block's shared memory.
    pub(super) fn locate(&mut self, id: BufferId, shared: vir::Value) -> Home {
        let Buffer { scalar, storage, .. } = self.kernel.buffer(id);
        let size = scalar.bytes();
        let (address, len) = match storage {
            Storage::Param(param) => {
                let (slots, param) = (&self.prologue.slots, *param as usize);
                let [address, bytes] =
                    [slots.param(param), slots.bytes(param)].map(|slot| self.word(crate::abi::word(slot)));
                let len = self.code.arith_with(Binary::Shr(Sign::Unsigned), bytes, i64::from(size.ilog2()));
                self.code.assume(len, Range::new(0, i64::MAX.into(), 0));
                (address, Lane::Scalar(len, 0))
            }
            Storage::Shared { offset, shape, .. } => (
                self.code.arith_with(Binary::Add, shared, i64::from(*offset)),
                Lane::Const(shape.iter().product::<u32>().into()),
            ),
            Storage::Table(items) => (self.table(items), Lane::Const(items.len() as u64)),
            Storage::Local { len } if self.analysis.is_common(id) => {
                let start = i64::from(self.saved.allocate(len * size) / size as i32);
                let (address, len) = (self.gang.record, Lane::Const(start as u64 + u64::from(*len)));
                return Home::Fixed(BufferView {
                    address,
                    start,
                    scalar: *scalar,
                    len,
                    is_private: true,
                    is_read_only: false,
                });
            }
            Storage::Local { len } => {
                let len = len * if self.analysis.has_items() { WIDEST } else { self.gang.width } as u32;
                return Home::Local { start: (self.saved.allocate(len * size) / size as i32).into(), len: len.into() };
            }
        };
        let (is_private, is_read_only) = (matches!(storage, Storage::Shared { .. }), self.kernel.is_read_only(id));
        Home::Fixed(BufferView { address, start: 0, scalar: *scalar, len, is_private, is_read_only })
    }

    fn table(&mut self, items: &[Constant]) -> vir::Value {
        let bytes = |item: &Constant| item.bits.to_le_bytes().into_iter().take(item.ty.bytes() as usize);
        // An empty table would have no address.
        self.code.func.tables.push(items.iter().flat_map(bytes).chain([0]).collect());
        self.code.op(Op::Table(self.code.func.tables.len() - 1), Type::I64, &[])
    }

    /// The memory of an access, its index there, and the distance to the next scalar.
    pub(super) fn resolve(&mut self, access: &Access) -> (BufferView, Lanes, i64) {
        let (index, offset) = (self.value(access.index), i64::from(access.offset));
        match self.prologue.buffers[access.buffer.index()] {
            Home::Fixed(memory) => (BufferView { start: memory.start + offset, ..memory }, index, 1),
            Home::Local { start, len } => {
                let (scalar, width) = (self.kernel.buffer(access.buffer).scalar, self.gang.width);
                let address = self.code.arith_with(Binary::Add, self.gang.record, start * i64::from(scalar.bytes()));
                let index = self.code.cast(&index, Scalar::I32);
                let row = self.code.binary_with(BinaryOp::Mul, &index, width as i128);
                let index = self.code.binary(BinaryOp::Add, &row, &Lanes::counting(Scalar::I32, Lane::Const(0), width));
                let (start, len) = (offset * width as i64, Lane::Const(len as u64));
                (BufferView { address, start, scalar, len, is_private: true, is_read_only: false }, index, width as i64)
            }
        }
    }

    /// What nested loops touch is mostly in the cache already.
    fn prefetch(&mut self, access: &Access, memory: BufferView, index: &Lanes, count: usize) {
        if self.depth < 2 && matches!(self.kernel.buffer(access.buffer).storage, Storage::Param(_)) {
            self.code.prefetch_after(memory, index, count);
        }
    }

    pub(super) fn load(&mut self, access: &Access, count: usize) -> Vec<Lanes> {
        let ((memory, index, stride), mask) = (self.resolve(access), self.mask());
        self.prefetch(access, memory, &index, count);
        if stride == 1 {
            return self.code.load(memory, &index, count, &mask);
        }
        let item = |i| BufferView { start: memory.start + i * stride, ..memory };
        (0..count as i64).flat_map(|i| self.code.load(item(i), &index, 1, &mask)).collect()
    }

    pub(super) fn store(&mut self, access: &Access, values: &[Value]) {
        let ((memory, index, stride), values, mask) = (self.resolve(access), self.values(values), self.mask());
        self.prefetch(access, memory, &index, values.len());
        for (part, i) in values.chunks(if stride == 1 { values.len() } else { 1 }).zip(0..) {
            self.code.store(BufferView { start: memory.start + i * stride, ..memory }, &index, part, &mask);
        }
    }
}
