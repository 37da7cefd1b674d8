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
fn width<T: PartialEq>(values: &[T]) -> Width {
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

    /// The width of what is left without the lowest `bits`.
    pub fn width_above(&self, id: TableId, bits: u32) -> Width {
        width(&self.table(id).values.iter().map(|value| value.as_int() >> bits.min(64)).collect::<Vec<_>>())
    }

    /// Whether every value is from 0 up to `limit`.
    pub fn is_within(&self, id: TableId, limit: i128) -> bool {
        self.table(id).values.iter().all(|value| (0..=limit).contains(&value.as_int()))
    }

    /// The width of the number of iterations of a counted loop, and the first thread's number.
    pub fn iterations(&self, [start, end, step]: [TableId; 3], inclusive: bool) -> (Width, i128) {
        let count = |rank| {
            let distance = self.at(end, rank).as_int() - self.at(start, rank).as_int() + i128::from(inclusive);
            let step = i128::from(self.at(step, rank).cast(Scalar::U64).bits).max(1);
            (distance.max(0) + step - 1) / step
        };
        let ranks = if [start, end, step].iter().all(|id| self.constant(*id).is_some()) { 1 } else { self.threads() };
        (width(&(0..ranks).map(count).collect::<Vec<_>>()), count(0))
    }

    fn threads(&self) -> u32 {
        self.block.iter().product()
    }

    fn at(&self, id: TableId, rank: u32) -> Constant {
        let values = &self.table(id).values;
        *values.get(rank as usize).unwrap_or(&values[0])
    }

    pub fn of_constant(&mut self, constant: Constant) -> TableId {
        self.intern(constant.ty, Op::Const(constant), None)
    }

    pub fn binary(&mut self, ty: Scalar, op: BinaryOp, a: TableId, b: TableId) -> TableId {
        self.intern(ty, Op::Binary(op, Value(a.0), Value(b.0)), None)
    }

    pub fn cast(&mut self, ty: Scalar, a: TableId) -> TableId {
        self.intern(ty, Op::Cast(Value(a.0)), None)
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
        complete.then(|| self.intern(ty, key, matches!(op, Op::Input(_)).then_some(result)))
    }

    /// The table of an operation whose operands are tables.
    fn intern(&mut self, ty: Scalar, op: Op, mut origin: Option<Value>) -> TableId {
        let key = (ty, op);
        if let Some(known) = self.known.get(&key) {
            return *known;
        }
        key.1.operands(|table| origin = origin.or(self.tables[table.index()].origin));
        let count = if origin.is_some() { self.threads() } else { 1 };
        let mut values: Vec<_> = (0..count).map(|rank| self.compute(ty, &key.1, rank)).collect();
        let width = width(&values);
        if width == BLOCK {
            values.truncate(1);
        }
        self.tables.push(Table { values, width, origin: origin.filter(|_| width < BLOCK) });
        let id = TableId(self.tables.len() as u32 - 1);
        self.known.insert(key, id);
        id
    }

    fn compute(&self, ty: Scalar, op: &Op, rank: u32) -> Constant {
        let at = |table: &Value| self.at(TableId(table.0), rank);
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
