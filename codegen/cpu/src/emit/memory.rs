//! The kernel's buffers, and atomics on them.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AtomicRmwOp, BlockArg, InstBuilder, MemFlagsData, types};
use cranelift_module::DataDescription;
use kern_ir::*;

use super::Emitter;
use crate::simd::{Calc, Code, Lane, Lanes, Memory, Range, register};

/// Where a buffer is.
#[derive(Clone, Copy)]
pub enum Home {
    Fixed(Memory),
    /// So many scalars into the gang's record, which has the lanes' first items side by side, then their second ones.
    Local {
        start: i64,
        len: i64,
    },
}

impl Emitter<'_> {
    /// Finds a buffer, in the entry block. `shared` is the address of the block's shared memory.
    pub(super) fn locate(&mut self, id: BufferId, shared: ir::Value) -> Home {
        let Buffer { scalar, storage, .. } = self.kernel.buffer(id);
        let size = scalar.bytes();
        let (address, len) = match storage {
            Storage::Param(param) => {
                let word = self.launch.parameters[*param as usize];
                let (address, bytes) = (self.word(word), self.word(word + 1));
                let len = self.code.ins().ushr_imm_u(bytes, i64::from(size.ilog2()));
                self.code.assume(len, Range::new(0, i64::MAX.into(), 0));
                (address, Lane::Scalar(len, 0))
            }
            Storage::Shared { offset, shape, .. } => (
                self.code.ins().iadd_imm_u(shared, i64::from(*offset)),
                Lane::Const(shape.iter().product::<u32>().into()),
            ),
            Storage::Table(items) => (self.table(items), Lane::Const(items.len() as u64)),
            Storage::Local { len } => {
                let len = len * self.gang.width as u32;
                return Home::Local { start: (self.saved.allocate(len * size) / size as i32).into(), len: len.into() };
            }
        };
        let (is_private, is_read_only) = (matches!(storage, Storage::Shared { .. }), self.kernel.is_read_only(id));
        Home::Fixed(Memory { address, start: 0, scalar: *scalar, len, is_private, is_read_only })
    }

    fn table(&mut self, items: &[Constant]) -> ir::Value {
        let bytes = |item: &Constant| item.bits.to_le_bytes().into_iter().take(item.ty.bytes() as usize);
        let mut description = DataDescription::new();
        // An empty table would have no address.
        description.define(items.iter().flat_map(bytes).chain([0]).collect());
        description.set_align(16);
        let data = self.module.declare_anonymous_data(false, false).expect("anonymous data cannot clash");
        self.module.define_data(data, &description).expect("the data is new");
        let symbol = self.module.declare_data_in_func(data, &mut self.code.func);
        if let ir::GlobalValueData::Symbol { colocated, .. } = &mut self.code.func.global_values[symbol] {
            // In this process, the data may lie anywhere.
            *colocated &= self.module.isa().flags().is_pic();
        }
        self.code.ins().symbol_value(types::I64, symbol)
    }

    /// The memory of an access, its index there, and the distance to the next scalar.
    fn resolve(&mut self, access: &Access) -> (Memory, Lanes, i64) {
        let (index, offset) = (self.value(access.index), i64::from(access.offset));
        match self.launch.buffers[access.buffer.index()] {
            Home::Fixed(memory) => (Memory { start: offset, ..memory }, index, 1),
            Home::Local { start, len } => {
                let (scalar, width) = (self.kernel.buffer(access.buffer).scalar, self.gang.width);
                let address = self.code.ins().iadd_imm_u(self.gang.record, start * i64::from(scalar.bytes()));
                let index = self.code.cast(&index, Scalar::I32);
                let row = self.code.binary_with(BinaryOp::Mul, &index, width as i128);
                let index = self.code.binary(BinaryOp::Add, &row, &Lanes::counting(Scalar::I32, Lane::Const(0), width));
                let (start, len) = (offset * width as i64, Lane::Const(len as u64));
                (Memory { address, start, scalar, len, is_private: true, is_read_only: false }, index, width as i64)
            }
        }
    }

    pub(super) fn load(&mut self, access: &Access, count: usize) -> Vec<Lanes> {
        let ((memory, index, stride), mask) = (self.resolve(access), self.mask());
        if stride == 1 {
            return self.code.load(memory, &index, count, &mask);
        }
        let item = |i| Memory { start: memory.start + i * stride, ..memory };
        (0..count as i64).flat_map(|i| self.code.load(item(i), &index, 1, &mask)).collect()
    }

    pub(super) fn store(&mut self, access: &Access, values: &[Value]) {
        let ((memory, index, stride), values, mask) = (self.resolve(access), self.values(values), self.mask());
        for (part, i) in values.chunks(if stride == 1 { values.len() } else { 1 }).zip(0..) {
            self.code.store(Memory { start: memory.start + i * stride, ..memory }, &index, part, &mask);
        }
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, access: &Access, operands: &[Value]) -> Lanes {
        let ((memory, index, _), operands, mask) = (self.resolve(access), self.values(operands), self.mask());
        let one = |code: &mut Code, inputs: Vec<Lanes>| {
            vec![if memory.is_private { private(code, op, memory, &inputs) } else { public(code, op, memory, &inputs) }]
        };
        match index.uniform() {
            Some(place) if op == AtomicOp::Load => {
                let seen = one(&mut self.code, vec![Lanes::one(index.ty, place)]);
                self.uniform(memory.scalar, seen[0].each[0])
            }
            _ => self.code.each_lane(&mask, &[&index].into_iter().chain(&operands).collect::<Vec<_>>(), one).remove(0),
        }
    }
}

/// What an atomic leaves in memory that held `old`.
fn updated(code: &mut Code, op: AtomicOp, old: &Lanes, operands: &[Lanes]) -> Lanes {
    let op = match op {
        AtomicOp::Load => return old.clone(),
        AtomicOp::Store | AtomicOp::Exchange => return operands[0].clone(),
        AtomicOp::CompareExchange => {
            let [found, expected] =
                [old, &operands[0]].map(|lanes| code.apply(Calc::Bitcast, old.ty.unsigned(), &[lanes]));
            let is_expected = code.binary(BinaryOp::Eq, &found, &expected);
            return code.select(&is_expected, &operands[1], old);
        }
        AtomicOp::Add => BinaryOp::Add,
        AtomicOp::Min => BinaryOp::Min,
        AtomicOp::Max => BinaryOp::Max,
        AtomicOp::And => BinaryOp::And,
        AtomicOp::Or => BinaryOp::Or,
        AtomicOp::Xor => BinaryOp::Xor,
    };
    let [a, b] = [old, &operands[0]].map(|lanes| code.cast(lanes, if old.ty.is_half() { Scalar::F32 } else { old.ty }));
    let result = code.binary(op, &a, &b);
    code.cast(&result, old.ty)
}

/// One lane's atomic on memory that only this worker has, which needs no lock. `inputs` start with the index.
fn private(code: &mut Code, op: AtomicOp, memory: Memory, inputs: &[Lanes]) -> Lanes {
    let on = Lanes::one(Scalar::Bool, Lane::TRUE);
    let old = code.load(memory, &inputs[0], 1, &on).remove(0);
    let new = updated(code, op, &old, &inputs[1..]);
    code.store(memory, &inputs[0], &[new], &on);
    old
}

/// One lane's atomic on an argument.
fn public(code: &mut Code, op: AtomicOp, memory: Memory, inputs: &[Lanes]) -> Lanes {
    let (ty, flags, address) = (memory.scalar, MemFlagsData::trusted(), code.address(memory, &inputs[0]));
    let word = ir::Type::int_with_byte_size(ty.bytes() as u16).unwrap_or(types::I64);
    let to_word = |code: &mut Code, lanes: &Lanes| {
        let value = code.scalar(ty, lanes.each[0]);
        if ty.is_half() { code.ins().ireduce(word, value) } else { code.bitcast(value, word) }
    };
    let from_word = |code: &mut Code, value| {
        let value =
            if ty.is_half() { code.ins().uextend(types::I32, value) } else { code.bitcast(value, register(ty)) };
        Lanes::one(ty, Lane::Scalar(value, 0))
    };
    let operands: Vec<_> = inputs[1..].iter().map(|operand| to_word(code, operand)).collect();
    let old = match (op, read_modify_write(op, ty)) {
        (_, Some(op)) => code.ins().atomic_rmw(word, flags, op, address, operands[0]),
        (AtomicOp::Load, _) => code.ins().atomic_load(word, flags, address),
        (AtomicOp::CompareExchange, _) => code.ins().atomic_cas(flags, address, operands[0], operands[1]),
        (AtomicOp::Store, _) => {
            code.ins().atomic_store(flags, operands[0], address);
            operands[0]
        }
        _ => {
            let (attempt, done, first) =
                (code.new_block(), code.new_block(), code.ins().atomic_load(word, flags, address));
            code.jump(attempt, &[first]);
            code.block = attempt;
            let expected = code.parameter(attempt, word);
            let old = from_word(code, expected);
            let new = updated(code, op, &old, &inputs[1..]);
            let new = to_word(code, &new);
            let found = code.ins().atomic_cas(flags, address, expected, new);
            let is_done = code.ins().icmp(IntCC::Equal, found, expected);
            code.ins().brif(is_done, done, &[], attempt, &[BlockArg::Value(found)]);
            code.block = done;
            found
        }
    };
    from_word(code, old)
}

fn read_modify_write(op: AtomicOp, ty: Scalar) -> Option<AtomicRmwOp> {
    Some(match op {
        AtomicOp::Exchange => AtomicRmwOp::Xchg,
        _ if ty.is_float() => return None,
        AtomicOp::Add => AtomicRmwOp::Add,
        AtomicOp::Min if ty.is_signed() => AtomicRmwOp::Smin,
        AtomicOp::Max if ty.is_signed() => AtomicRmwOp::Smax,
        AtomicOp::Min => AtomicRmwOp::Umin,
        AtomicOp::Max => AtomicRmwOp::Umax,
        AtomicOp::And => AtomicRmwOp::And,
        AtomicOp::Or => AtomicRmwOp::Or,
        AtomicOp::Xor => AtomicRmwOp::Xor,
        AtomicOp::Load | AtomicOp::Store | AtomicOp::CompareExchange => return None,
    })
}
