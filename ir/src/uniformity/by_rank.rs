//! Values that depend on nothing but the thread's rank. Computing one for every thread shows exactly who agrees on it,
//! so `thread_idx.x / 32` and `rank < 64` need no rules of their own.

use rustc_hash::FxHashMap;

use super::{BLOCK, Width};
use crate::{BinaryOp, Constant, Input, Op, Scalar, Value, arith};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TableId(u32);

struct Table {
    /// The value at each rank, or one for all.
    values: Vec<Constant>,
    width: Width,
    /// The thread index that it varies with.
    origin: Option<Value>,
}

pub struct Tables {
    block: [u32; 3],
    tables: Vec<Table>,
    /// Each operation that was computed, with its operands' tables in the place of values.
    known: FxHashMap<(Scalar, Op), TableId>,
}

/// The widest aligned runs of ranks within which `values` do not change.
fn width(values: &[Constant]) -> Width {
    let changes = (1..values.len()).filter(|&rank| values[rank] != values[rank - 1]);
    changes.map(|rank| 1 << rank.trailing_zeros()).min().unwrap_or(BLOCK)
}

impl Tables {
    pub fn new(block: [u32; 3]) -> Tables {
        Tables { block, tables: Vec::new(), known: FxHashMap::default() }
    }

    fn table(&self, id: TableId) -> &Table {
        &self.tables[id.0 as usize]
    }

    pub fn width(&self, id: TableId) -> Width {
        self.table(id).width
    }

    pub fn origin(&self, id: TableId) -> Option<Value> {
        self.table(id).origin
    }

    /// The value, if it is the same in all threads.
    pub fn constant(&self, id: TableId) -> Option<Constant> {
        if let [only] = self.table(id).values.as_slice() { Some(*only) } else { None }
    }

    /// The width of a comparison `table < limit`, for any limit that is a multiple of `2^zeros`.
    pub fn width_below(&self, id: TableId, zeros: u32) -> Width {
        let coarse = |value: &Constant| Constant::from_int(Scalar::I64, value.as_int() >> zeros.min(64));
        width(&self.table(id).values.iter().map(coarse).collect::<Vec<_>>())
    }

    /// The table of `result = op`, if its operands have tables.
    pub fn of(
        &mut self,
        result: Value,
        ty: Scalar,
        op: &Op,
        operand: impl Fn(Value) -> Option<TableId>,
    ) -> Option<TableId> {
        let computes = matches!(
            op,
            Op::Const(_)
                | Op::Input(Input::ThreadIdx(_))
                | Op::Unary(..)
                | Op::Binary(..)
                | Op::Cast(_)
                | Op::Select(..)
        );
        let (mut key, mut complete) = (Some(op).filter(|_| computes && !ty.is_float())?.clone(), true);
        key.operands_mut(|value| match operand(*value) {
            Some(table) => *value = Value(table.0),
            None => complete = false,
        });
        if !complete {
            return None;
        }
        let key = (ty, key);
        if let Some(known) = self.known.get(&key) {
            return Some(*known);
        }
        let mut origin = matches!(op, Op::Input(_)).then_some(result);
        key.1.operands(|table| origin = origin.or(self.tables[table.index()].origin));
        let count = if origin.is_some() { self.block.iter().product() } else { 1 };
        let mut values: Vec<_> = (0..count).map(|rank| self.compute(ty, &key.1, rank)).collect();
        let width = width(&values);
        if width == BLOCK {
            values.truncate(1);
        }
        self.tables.push(Table { values, width, origin: origin.filter(|_| width < BLOCK) });
        let id = TableId(self.tables.len() as u32 - 1);
        self.known.insert(key, id);
        Some(id)
    }

    fn compute(&self, ty: Scalar, op: &Op, rank: u32) -> Constant {
        let at = |table: &Value| {
            let values = &self.tables[table.index()].values;
            *values.get(rank as usize).unwrap_or(&values[0])
        };
        match op {
            Op::Const(constant) => *constant,
            Op::Input(Input::ThreadIdx(axis)) => {
                let (stride, extent) =
                    (self.block[..*axis as usize].iter().product::<u32>(), self.block[*axis as usize]);
                Constant::from_int(ty, (rank / stride % extent).into())
            }
            Op::Unary(op, a) => arith::unary(*op, at(a)),
            Op::Binary(op, a, b) => arith::binary(*op, at(a), at(b)),
            Op::Cast(a) => at(a).cast(ty),
            Op::Select(condition, a, b) => at(if at(condition).as_bool() { a } else { b }),
            _ => Constant::zero(ty),
        }
    }
}

/// How many low bits of `a op b` are sure to be zero, given that of each operand and `b` if it is a constant.
pub fn low_zeros(op: BinaryOp, a: u32, b: u32, count: Option<Constant>) -> u32 {
    match op {
        BinaryOp::Add | BinaryOp::Sub | BinaryOp::Min | BinaryOp::Max => a.min(b),
        BinaryOp::Mul => a + b,
        BinaryOp::And => a.max(b),
        BinaryOp::Shl => a + count.map_or(0, |count| (count.bits % u64::from(count.ty.bits())) as u32),
        _ => 0,
    }
    .min(64)
}
