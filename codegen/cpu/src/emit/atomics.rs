//! Atomics, lane by lane. Only those on an array that other workers have need a lock, and lanes at one address share it.

use kern_ir::arith::combining;
use kern_ir::{Access, AtomicOp, BinaryOp, Scalar, Value};

use super::Emitter;
use crate::abi;
use crate::simd::{BufferView, Calc, Code, Lane, Lanes};
use crate::vir::{self, Compare, Op, Type};

impl Emitter<'_> {
    pub(super) fn atomic(&mut self, op: AtomicOp, access: &Access, operands: &[Value]) -> Lanes {
        let ((memory, index, _), operands, mask) = (self.resolve(access), self.values(operands), self.mask());
        let (index, operands, mask) = (&index, &operands[..], &mask);
        if memory.is_private {
            return unlocked(&mut self.code, op, memory, index, operands, mask);
        }
        // A load needs no lock anyway, and in a loop it must stay one.
        if op == AtomicOp::Load {
            return contended(&mut self.code, op, memory, index, operands, mask);
        }
        let (is_alone, [alone, together]) = (self.word(abi::ALONE), [(); 2].map(|()| self.code.new_block()));
        self.code.branch(is_alone, alone, together);
        let paths = [(alone, unlocked as Way), (together, contended)].map(|(block, way)| {
            self.code.block = block;
            let old = way(&mut self.code, op, memory, index, operands, mask);
            (self.code.block, vec![old])
        });
        self.code.merge(paths.into()).remove(0)
    }
}

type Way = fn(&mut Code, AtomicOp, BufferView, &Lanes, &[Lanes], &Lanes) -> Lanes;

fn unlocked(
    code: &mut Code,
    op: AtomicOp,
    memory: BufferView,
    index: &Lanes,
    operands: &[Lanes],
    mask: &Lanes,
) -> Lanes {
    let on = Lanes::one(Scalar::Bool, Lane::TRUE);
    let update = |code: &mut Code, index: &Lanes, operands: &[Lanes], mask: &Lanes| {
        let old = code.load(memory, index, 1, mask).remove(0);
        let new = updated(code, op, &old, operands);
        code.store(memory, index, &[new], mask);
        old
    };
    match index.uniform() {
        _ if op == AtomicOp::Load => code.load(memory, index, 1, mask).remove(0),
        Some(place) => {
            let place = Lanes::one(index.ty, place);
            let old = code.load(memory, &place, 1, &on).remove(0);
            let (new, found) = lane_by_lane(code, op, old, operands, mask);
            code.store(memory, &place, &[new], &on);
            found
        }
        None if index.are_distinct() => update(code, index, operands, mask),
        None if mask.is_static() && code.is_hot() => {
            let inputs: Vec<_> = [index].into_iter().chain(operands).collect();
            code.each_lane_unrolled(mask, &inputs, |code, lane| update(code, &lane[0], &lane[1..], &on))
        }
        None => {
            let inputs: Vec<_> = [index].into_iter().chain(operands).collect();
            code.each_lane(mask, &inputs, |code, lane| vec![update(code, &lane[0], &lane[1..], &on)]).remove(0)
        }
    }
}

fn contended(
    code: &mut Code,
    op: AtomicOp,
    memory: BufferView,
    index: &Lanes,
    operands: &[Lanes],
    mask: &Lanes,
) -> Lanes {
    match index.uniform().map(|place| Lanes::one(index.ty, place)) {
        Some(place) if op == AtomicOp::Load => public(code, op, memory, &[place]).spread_to(mask.width()),
        Some(place) if mask.each.iter().filter(|lane| !lane.is_off()).count() > 1 => {
            let address = code.address(memory, &place);
            replace(code, memory.scalar, address, |code, old| lane_by_lane(code, op, old, operands, mask))
        }
        _ => {
            let inputs: Vec<_> = [index].into_iter().chain(operands).collect();
            code.each_lane(mask, &inputs, |code, lane| vec![public(code, op, memory, &lane)]).remove(0)
        }
    }
}

/// What an atomic leaves in memory that held `old`.
fn updated(code: &mut Code, op: AtomicOp, old: &Lanes, operands: &[Lanes]) -> Lanes {
    let op = match (op, combining(op)) {
        (_, Some(op)) => op,
        (AtomicOp::Load, _) => return old.clone(),
        (AtomicOp::CompareExchange, _) => {
            let [found, expected] =
                [old, &operands[0]].map(|lanes| code.apply(Calc::Bitcast, old.ty.unsigned(), &[lanes]));
            let is_expected = code.binary(BinaryOp::Eq, &found, &expected);
            return code.select(&is_expected, &operands[1], old);
        }
        _ => return operands[0].clone(),
    };
    let [a, b] = [old, &operands[0]].map(|lanes| code.cast(lanes, if old.ty.is_half() { Scalar::F32 } else { old.ty }));
    let result = code.binary(op, &a, &b);
    code.cast(&result, old.ty)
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

fn to_word(code: &mut Code, lanes: &Lanes) -> vir::Value {
    let value = code.scalar(lanes.ty, lanes.each[0]);
    code.bitcast(value, Type::of(lanes.ty.unsigned()))
}

fn from_word(code: &mut Code, ty: Scalar, value: vir::Value) -> Lanes {
    Lanes::one(ty, Lane::Scalar(code.bitcast(value, Type::of(ty)), 0))
}

/// The machine's atomic on the bits of a scalar. The operands start with its address.
fn locked(code: &mut Code, op: AtomicOp, ty: Scalar, operands: &[vir::Value]) -> vir::Value {
    code.op(Op::Atomic(op, ty.unsigned()), Type::of(ty.unsigned()), operands)
}

/// Replaces a scalar at once, trying until no other worker comes between. `change` gives the new one and the result.
fn replace(
    code: &mut Code,
    ty: Scalar,
    address: vir::Value,
    change: impl FnOnce(&mut Code, Lanes) -> (Lanes, Lanes),
) -> Lanes {
    let (attempt, word) = (code.new_block(), Type::of(ty.unsigned()));
    let first = locked(code, AtomicOp::Load, ty, &[address]);
    code.jump(attempt, &[first]);
    code.block = attempt;
    let expected = code.parameter(attempt, word);
    let old = from_word(code, ty, expected);
    let (new, result) = change(code, old);
    let new = to_word(code, &new);
    // A minimum or a maximum seldom changes anything, and then needs no lock.
    let (exchange, is_same) = (code.new_block(), code.compare(Compare::Eq, new, expected));
    let done = code.new_block();
    code.branch(is_same, done, exchange);
    code.block = exchange;
    let found = locked(code, AtomicOp::CompareExchange, ty, &[address, expected, new]);
    let has_failed = code.compare(Compare::Ne, found, expected);
    code.repeat_if(has_failed, attempt, &[found]);
    code.jump(done, &[]);
    code.block = done;
    result
}

/// One lane's atomic on an argument.
fn public(code: &mut Code, op: AtomicOp, memory: BufferView, inputs: &[Lanes]) -> Lanes {
    let (ty, address) = (memory.scalar, code.address(memory, &inputs[0]));
    if matches!(op, AtomicOp::Min | AtomicOp::Max) || (op == AtomicOp::Add && ty.is_float()) {
        return replace(code, ty, address, |code, old| (updated(code, op, &old, &inputs[1..]), old));
    }
    let mut operands = vec![address];
    operands.extend(inputs[1..].iter().map(|operand| to_word(code, operand)));
    let old = locked(code, op, ty, &operands);
    from_word(code, ty, old)
}
