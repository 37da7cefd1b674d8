//! Atomics, lane by lane. Only those on a kernel's parameter need a lock, and lanes at one address share it.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AtomicRmwOp, BlockArg, InstBuilder, MemFlagsData, types};
use kern_ir::{Access, AtomicOp, BinaryOp, Scalar, Value};

use super::Emitter;
use crate::simd::{BufferView, Calc, Code, Lane, Lanes, register};

impl Emitter<'_> {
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
            Some(place) if !memory.is_private && mask.each.iter().filter(|lane| !lane.is_off()).count() > 1 => {
                let address = self.code.address(memory, &Lanes::one(index.ty, place));
                replace(&mut self.code, memory.scalar, address, |code, old| {
                    lane_by_lane(code, op, old, &operands, &mask)
                })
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
fn private(code: &mut Code, op: AtomicOp, memory: BufferView, inputs: &[Lanes]) -> Lanes {
    let on = Lanes::one(Scalar::Bool, Lane::TRUE);
    let old = code.load(memory, &inputs[0], 1, &on).remove(0);
    let new = updated(code, op, &old, &inputs[1..]);
    code.store(memory, &inputs[0], &[new], &on);
    old
}

/// What the active lanes' atomics on one scalar leave, one after the other, and what each finds.
fn lane_by_lane(code: &mut Code, op: AtomicOp, mut value: Lanes, operands: &[Lanes], mask: &Lanes) -> (Lanes, Lanes) {
    let mut found = vec![Lane::Dead; mask.width()];
    for i in (0..mask.width()).filter(|&i| !mask.each[i].is_off()) {
        let own = |lanes: &Lanes| Lanes::one(lanes.ty, lanes.each[i]);
        found[i] = value.each[0];
        let new = updated(code, op, &value, &operands.iter().map(own).collect::<Vec<_>>());
        value = code.select(&own(mask), &new, &value);
    }
    let found = Lanes::new(value.ty, found);
    (value, found)
}

/// The integer that an atomic instruction takes for a scalar.
fn word(ty: Scalar) -> ir::Type {
    ir::Type::int_with_byte_size(ty.bytes() as u16).unwrap_or(types::I64)
}

fn to_word(code: &mut Code, lanes: &Lanes) -> ir::Value {
    let (ty, value) = (lanes.ty, code.scalar(lanes.ty, lanes.each[0]));
    if ty.is_half() { code.ins().ireduce(word(ty), value) } else { code.bitcast(value, word(ty)) }
}

fn from_word(code: &mut Code, ty: Scalar, value: ir::Value) -> Lanes {
    let value = if ty.is_half() { code.ins().uextend(types::I32, value) } else { code.bitcast(value, register(ty)) };
    Lanes::one(ty, Lane::Scalar(value, 0))
}

/// Replaces a scalar at once, trying until no other worker comes between. `change` gives the new one and the result.
fn replace(
    code: &mut Code,
    ty: Scalar,
    address: ir::Value,
    change: impl FnOnce(&mut Code, Lanes) -> (Lanes, Lanes),
) -> Lanes {
    let (attempt, done, flags) = (code.new_block(), code.new_block(), MemFlagsData::trusted());
    let first = code.ins().atomic_load(word(ty), flags, address);
    code.jump(attempt, &[first]);
    code.block = attempt;
    let expected = code.parameter(attempt, word(ty));
    let old = from_word(code, ty, expected);
    let (new, result) = change(code, old);
    let new = to_word(code, &new);
    let found = code.ins().atomic_cas(flags, address, expected, new);
    let is_done = code.ins().icmp(IntCC::Equal, found, expected);
    code.ins().brif(is_done, done, &[], attempt, &[BlockArg::Value(found)]);
    code.block = done;
    result
}

/// One lane's atomic on an argument.
fn public(code: &mut Code, op: AtomicOp, memory: BufferView, inputs: &[Lanes]) -> Lanes {
    let (ty, flags, address) = (memory.scalar, MemFlagsData::trusted(), code.address(memory, &inputs[0]));
    let operands: Vec<_> = inputs[1..].iter().map(|operand| to_word(code, operand)).collect();
    let old = match (op, read_modify_write(op, ty)) {
        (_, Some(op)) => code.ins().atomic_rmw(word(ty), flags, op, address, operands[0]),
        (AtomicOp::Load, _) => code.ins().atomic_load(word(ty), flags, address),
        (AtomicOp::CompareExchange, _) => code.ins().atomic_cas(flags, address, operands[0], operands[1]),
        (AtomicOp::Store, _) => {
            code.ins().atomic_store(flags, operands[0], address);
            operands[0]
        }
        _ => return replace(code, ty, address, |code, old| (updated(code, op, &old, &inputs[1..]), old)),
    };
    from_word(code, ty, old)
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
