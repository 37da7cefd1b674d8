//! What is known of each integer beyond who agrees on it, so that arithmetic can give uniformity back.
//!
//! In a block of 128, `block_idx.x * 128 + thread_idx.x` differs in every thread. But it is a uniform multiple of 2^7
//! plus a value that is known for each rank, so no carry passes bit 7. Its bits from 5 up are therefore as uniform as
//! `thread_idx.x >> 5`, and a warp agrees on its quotient by 32.

use super::by_rank::TableId;
use super::graph::{Builder, NodeId, Tag, UNIFORM};
use super::{BLOCK, Width, width_of};
use crate::{BinaryOp, Constant, For, Group, Input, Op, Scalar, Value};

/// The greatest constant in a count. With larger ones, a product might overflow.
const SMALL: i128 = 1 << 24;

/// What is known of a value, or of what a variable holds.
#[derive(Clone, Copy, PartialEq)]
pub struct Fact {
    pub node: NodeId,
    /// The value at each rank, if nothing else goes into it.
    pub table: Option<TableId>,
    /// How many of its low bits are zero.
    pub zeros: u32,
    pub sum: Option<Sum>,
    /// Whether it counts threads or elements: an `i64` made of indices, dimensions and small constants, by sums and
    /// products. Those are taken not to overflow, so it is not negative.
    pub is_count: bool,
}

/// A value as `base + offset`, wrapping.
#[derive(Clone, Copy, PartialEq)]
pub struct Sum {
    base: NodeId,
    /// How many low bits of the base are zero.
    zeros: u32,
    offset: Option<TableId>,
}

impl From<NodeId> for Fact {
    fn from(node: NodeId) -> Fact {
        Fact { node, table: None, zeros: 0, sum: None, is_count: false }
    }
}

/// A shift's count, if it is a constant.
fn shift(count: Option<Constant>) -> Option<u32> {
    count.map(|count| (count.bits % u64::from(count.ty.bits())) as u32)
}

/// How many low bits of `a op b` are sure to be zero, given that of each operand and `b` if it is a constant.
fn low_zeros(op: BinaryOp, a: u32, b: u32, constant: Option<Constant>) -> u32 {
    match op {
        BinaryOp::Add | BinaryOp::Sub | BinaryOp::Min | BinaryOp::Max => a.min(b),
        BinaryOp::Mul => a + b,
        BinaryOp::And => a.max(b),
        BinaryOp::Shl => a + shift(constant).unwrap_or(0),
        _ => 0,
    }
    .min(64)
}

impl Builder<'_> {
    pub fn source(&mut self, value: Value, width: Width) -> Fact {
        if width >= BLOCK { UNIFORM } else { self.graph().add(width, Tag::Origin(value), []) }.into()
    }

    fn fact(&self, value: Value) -> Fact {
        self.values[value.index()]
    }

    fn constant(&self, fact: Fact) -> Option<Constant> {
        self.tables.constant(fact.table?)
    }

    /// A node for something of this width that is computed from a table.
    fn node_by_rank(&mut self, table: TableId, width: Width) -> NodeId {
        self.tables.origin(table).map_or(UNIFORM, |origin| self.source(origin, width).node)
    }

    fn of_table(&mut self, table: TableId, ty: Scalar) -> Fact {
        let zeros = self.tables.constant(table).map_or(0, |constant| constant.bits.trailing_zeros());
        let (node, is_count) =
            (self.node_by_rank(table, self.tables.width(table)), self.tables.is_within(table, SMALL));
        Fact { node, table: Some(table), zeros, sum: None, is_count: is_count && ty == Scalar::I64 }
    }

    fn as_sum(&self, fact: Fact) -> Sum {
        match (fact.sum, fact.table.filter(|_| self.constant(fact).is_none())) {
            (Some(sum), _) => sum,
            (None, Some(table)) => Sum { base: UNIFORM, zeros: 64, offset: Some(table) },
            (None, None) => Sum { base: fact.node, zeros: fact.zeros, offset: None },
        }
    }

    /// The node for what is left of a value without its lowest `bits`.
    fn above(&mut self, fact: Fact, bits: u32) -> NodeId {
        let Sum { base, zeros, offset: Some(offset) } = self.as_sum(fact) else { return fact.node };
        let carried = self.node_by_rank(offset, self.tables.width_above(offset, bits.min(zeros)));
        self.graph().join([base, carried])
    }

    /// The lowest `bits` of a value, if the rank alone decides them.
    fn below(&mut self, fact: Fact, bits: u32, ty: Scalar) -> Option<TableId> {
        let offset = fact.sum.filter(|sum| bits <= sum.zeros)?.offset?;
        let mask = self.tables.of_constant(Constant::from_int(ty, (1 << bits) - 1));
        Some(self.tables.binary(ty, BinaryOp::And, offset, mask))
    }

    /// The node for `a < limit`. A multiple of some width splits the threads only at such a multiple.
    fn less(&mut self, a: Fact, limit: Fact) -> NodeId {
        let inputs = [self.above(a, limit.zeros), limit.node];
        self.graph().join(inputs)
    }

    pub fn op(&mut self, result: Value, op: &Op) -> Fact {
        let ty = self.kernel.type_of(result);
        if let Some(table) = self.tables.of(result, ty, op, |value| self.values[value.index()].table) {
            return self.of_table(table, ty);
        }
        match op {
            Op::Get(var) => self.cells[var.index()],
            Op::Input(Input::Tid(_)) | Op::Atomic { .. } => self.source(result, 1),
            Op::Input(Input::BlockIdx(_) | Input::Dim(_)) => Fact { is_count: ty == Scalar::I64, ..UNIFORM.into() },
            Op::Shuffle { width, loc, .. } | Op::Ballot { width, loc, .. } => {
                self.require(self.control, Group::Warp(*width), *loc, true);
                self.source(result, if matches!(op, Op::Ballot { .. }) { *width } else { 1 })
            }
            Op::AssumeUniform(group, _) => self.source(result, width_of(*group)),
            Op::Check(check) => self.fact(check.condition),
            Op::Binary(op, a, b) if self.kernel.type_of(*a).is_int() => {
                self.binary(*op, self.fact(*a), self.fact(*b), ty)
            }
            Op::Cast(a) if ty.is_int() && !self.kernel.type_of(*a).is_float() => {
                self.cast(self.fact(*a), self.kernel.type_of(*a), ty)
            }
            _ => {
                let mut inputs = Vec::new();
                op.operands(|value| inputs.push(self.node(*value)));
                self.graph().join(inputs).into()
            }
        }
    }

    fn binary(&mut self, op: BinaryOp, a: Fact, b: Fact, ty: Scalar) -> Fact {
        use BinaryOp::*;
        let constant = self.constant(b);
        // A negative quotient rounds towards zero, so its low bits matter.
        let is_natural = a.is_count || ty.is_unsigned();
        let power = |value: u64| value.is_power_of_two().then(|| value.trailing_zeros());
        let low_bits = match (op, constant) {
            (And, Some(mask)) => power(mask.bits.wrapping_add(1)),
            (Rem, Some(divisor)) if is_natural => power(divisor.bits),
            _ => None,
        };
        if let Some(table) = low_bits.and_then(|bits| self.below(a, bits, ty)) {
            return self.of_table(table, ty);
        }
        let node = match op {
            Lt | Below | And => self.less(a, b),
            Div if is_natural => self.less(a, b),
            Le => self.less(b, a),
            Shr if let Some(bits) = shift(constant) => self.above(a, bits),
            _ => self.graph().join([a.node, b.node]),
        };
        let is_count = match op {
            Add | Mul | Div | Min => a.is_count && b.is_count,
            Rem | Shr => a.is_count,
            Shl => a.is_count && shift(constant).is_some_and(|bits| 1 << bits <= SMALL),
            _ => false,
        };
        let (zeros, sum) = (low_zeros(op, a.zeros, b.zeros, constant), self.sum(op, a, b, ty));
        Fact { node, table: None, zeros, sum, is_count }
    }

    fn sum(&mut self, op: BinaryOp, a: Fact, b: Fact, ty: Scalar) -> Option<Sum> {
        let (a, b) = if op == BinaryOp::Mul && self.constant(a).is_some() { (b, a) } else { (a, b) };
        let (left, right, constant) = (self.as_sum(a), self.as_sum(b), self.constant(b));
        let zeros = low_zeros(op, left.zeros, right.zeros, constant);
        let offset = match (op, left.offset, right.offset) {
            _ if zeros == 0 => return None,
            (BinaryOp::Add | BinaryOp::Sub, Some(offset), None) | (BinaryOp::Add, None, Some(offset)) => offset,
            (BinaryOp::Add | BinaryOp::Sub, Some(left), Some(right)) => self.tables.binary(ty, op, left, right),
            (BinaryOp::Mul | BinaryOp::Shl, Some(left), None) => self.tables.binary(ty, op, left, b.table?),
            _ => return None,
        };
        Some(Sum { base: self.graph().join([left.base, right.base]), zeros, offset: Some(offset) })
    }

    fn cast(&mut self, a: Fact, from: Scalar, to: Scalar) -> Fact {
        // What the offset carries joins the base first, since the sum wraps in the old width.
        let bits = a.sum.map_or(0, |sum| sum.zeros.min(from.bits() - 1));
        let sum = self.below(a, bits, from).map(|low| Sum {
            base: self.above(a, bits),
            zeros: bits,
            offset: Some(self.tables.cast(to, low)),
        });
        let is_count = to == Scalar::I64 && (from == Scalar::Bool || from.is_unsigned() && from.bits() < 64);
        Fact { node: a.node, table: None, zeros: a.zeros, sum, is_count }
    }

    /// Notes what is known of a loop's counter, and gives the node for whether a thread makes another iteration.
    pub fn for_control(&mut self, counted: &For) -> NodeId {
        let [start, end, step] = [counted.start, counted.end, counted.step].map(|value| self.fact(value));
        // The threads that make an iteration together have added the same multiple of the step.
        let steps = Fact { zeros: step.zeros, is_count: true, ..step.node.into() };
        let counter = self.binary(BinaryOp::Add, start, steps, self.kernel.type_of(counted.counter));
        self.values[counted.counter.index()] = counter;
        if let (Some(start), Some(end), Some(step)) = (start.table, end.table, step.table) {
            let (width, count) = self.tables.iterations([start, end, step], counted.inclusive);
            self.result
                .iterations
                .extend(i64::try_from(count).ok().filter(|_| width == BLOCK).map(|n| (counted.counter, n)));
            let varying = [start, end, step].into_iter().find(|table| self.tables.origin(*table).is_some());
            return varying.map_or(UNIFORM, |table| self.node_by_rank(table, width));
        }
        if counted.inclusive { self.graph().join([counter.node, end.node]) } else { self.less(counter, end) }
    }
}
