//! Loads, stores and atomics in Cranelift's IR.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, MemFlagsData, Type, Value, types};
use kern_ir::{AtomicOp, Scalar};

use super::lower::Lowering;
use crate::vir::{Memory, Place, Sign};

fn flags(place: Place) -> MemFlagsData {
    let flags = MemFlagsData::new().with_notrap();
    match place.memory {
        Memory::Mutable => flags,
        Memory::ReadOnly => flags.with_readonly(),
        Memory::Constant => flags.with_readonly().with_can_move(),
    }
}

impl Lowering<'_> {
    pub fn load(&mut self, place: Place, ty: Type, address: Value) -> Value {
        let (Place { scalar, offset, .. }, flags) = (place, flags(place));
        match (scalar.bytes(), scalar.is_signed(), ty.is_vector()) {
            (1, _, true) => {
                let word = self.at.ins().load(types::F32, flags, address, offset);
                let word = self.at.ins().scalar_to_vector(types::F32X4, word);
                let bytes = self.bitcast(word, types::I8X16);
                let halves = self.widen_low(Sign::of(scalar), bytes);
                let items = self.widen_low(Sign::of(scalar), halves);
                if scalar != Scalar::Bool {
                    return items;
                }
                let zero = self.constant(ty, &[0; 4]);
                self.at.ins().icmp(IntCC::SignedLessThan, zero, items)
            }
            (2, true, true) => self.at.ins().sload16x4(flags, address, offset),
            (2, false, true) => self.at.ins().uload16x4(flags, address, offset),
            _ if scalar == Scalar::Bool => {
                let byte = self.at.ins().load(ty, flags, address, offset);
                self.at.ins().icmp_imm_u(IntCC::NotEqual, byte, 0)
            }
            (1, true, _) => self.at.ins().sload8(ty, flags, address, offset),
            (1, false, _) => self.at.ins().uload8(ty, flags, address, offset),
            (2, true, _) => self.at.ins().sload16(ty, flags, address, offset),
            (2, false, _) => self.at.ins().uload16(ty, flags, address, offset),
            _ => self.at.ins().load(ty, flags, address, offset),
        }
    }

    pub fn store(&mut self, place: Place, address: Value, values: &[Value]) {
        let (Place { scalar, offset, .. }, flags, first) = (place, flags(place), values[0]);
        match scalar.bytes() {
            1 | 2 if self.type_of(first).is_vector() => self.store_narrowed(place, address, values),
            1 if scalar != Scalar::Bool => _ = self.at.ins().istore8(flags, first, address, offset),
            2 => _ = self.at.ins().istore16(flags, first, address, offset),
            _ => _ = self.at.ins().store(flags, first, address, offset),
        }
    }

    fn store_narrowed(&mut self, place: Place, address: Value, values: &[Value]) {
        let (Place { scalar, offset, .. }, flags, mut parts) = (place, flags(place), values.to_vec());
        while self.type_of(parts[0]).lane_bits() > scalar.bits() {
            let narrow = |pair: &[Value]| match scalar.is_signed() || scalar == Scalar::Bool {
                true => self.at.ins().snarrow(pair[0], pair[pair.len() - 1]),
                false => self.at.ins().unarrow(pair[0], pair[pair.len() - 1]),
            };
            parts = parts.chunks(2).map(narrow).collect();
        }
        let packed = if scalar == Scalar::Bool { self.at.ins().ineg(parts[0]) } else { parts[0] };
        let bytes = 4 * values.len() as u32 * scalar.bytes();
        if bytes == 16 {
            self.at.ins().store(flags, packed, address, offset);
            return;
        }
        let pieces = [(types::F64X2, 0), (types::F32X4, bytes & 8)];
        for (piece, at) in pieces.into_iter().filter(|(piece, _)| bytes & piece.lane_type().bytes() != 0) {
            let items = self.bitcast(packed, piece);
            let item = self.at.ins().extractlane(items, (at / 4) as u8);
            self.at.ins().store(flags, item, address, offset + at as i32);
        }
    }

    pub fn atomic(&mut self, op: AtomicOp, scalar: Scalar, address: Value, operands: &[Value]) -> Value {
        let (flags, is_short) = (MemFlagsData::trusted(), scalar.bytes() < 4);
        let word = Type::int_with_byte_size(scalar.bytes() as u16).unwrap_or(types::I64);
        let reduce = |&value: &Value| if is_short { self.at.ins().ireduce(word, value) } else { value };
        let operands: Vec<_> = operands.iter().map(reduce).collect();
        let mut change = |op| self.at.ins().atomic_rmw(word, flags, op, address, operands[0]);
        let old = match op {
            AtomicOp::Exchange => change(AtomicRmwOp::Xchg),
            AtomicOp::Add => change(AtomicRmwOp::Add),
            AtomicOp::And => change(AtomicRmwOp::And),
            AtomicOp::Or => change(AtomicRmwOp::Or),
            AtomicOp::Xor => change(AtomicRmwOp::Xor),
            AtomicOp::Load => self.at.ins().atomic_load(word, flags, address),
            AtomicOp::CompareExchange => self.at.ins().atomic_cas(flags, address, operands[0], operands[1]),
            AtomicOp::Store => {
                self.at.ins().atomic_store(flags, operands[0], address);
                operands[0]
            }
            AtomicOp::Min | AtomicOp::Max => unreachable!("{op:?} is a loop"),
        };
        if is_short { self.at.ins().uextend(types::I32, old) } else { old }
    }
}
