//! The function that is being written, and the place where it grows.

use rustc_hash::FxHashMap;

use super::Range;
use crate::vir::{Binary, Block, BlockData, Compare, Edge, End, Function, Inst, Isa, Op, Type, Value};

pub struct Code {
    pub func: Function,
    pub isa: Isa,
    /// New instructions go at its end. A block may be left without its last jump, and get that later.
    pub block: Block,
    /// Whether new code seldom runs, so that it should be short rather than quick.
    pub cold: bool,
    /// Whether all code should be short, since there is so much of it.
    pub compact: bool,
    /// Whether an `f32` that becomes an `i32` either fits or does not matter.
    pub casts_fit: bool,
    pub(super) ranges: FxHashMap<Value, Range>,
}

impl Code {
    /// Starts a function's entry block.
    pub fn new(isa: Isa) -> Code {
        let func = Function { blocks: vec![BlockData::default()], ..Function::default() };
        Code { func, isa, block: Block(0), cold: false, compact: false, casts_fit: false, ranges: FxHashMap::default() }
    }

    /// Appends one instruction.
    pub fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        let value = self.func.define(Inst { op, ty, operands: operands.to_vec() });
        self.func[self.block].body.push(value);
        value
    }

    pub fn effect(&mut self, op: Op, operands: &[Value]) {
        self.op(op, Type::NOTHING, operands);
    }

    /// An operation on two registers, whose result has the first one's type.
    pub fn arith(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.op(Op::Binary(op), self.type_of(a), &[a, b])
    }

    /// The same, with an integer for the second.
    pub fn arith_with(&mut self, op: Binary, a: Value, b: i64) -> Value {
        let b = self.literal(self.type_of(a), b as u64);
        self.arith(op, a, b)
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.op(Op::Compare(op), self.type_of(a).condition(), &[a, b])
    }

    /// Whether quick code is worth its size here.
    pub fn is_hot(&self) -> bool {
        !self.cold && !self.compact
    }

    pub fn new_block(&mut self) -> Block {
        self.func.blocks.push(BlockData { is_cold: self.cold, ..BlockData::default() });
        Block(self.func.blocks.len() as u32 - 1)
    }

    pub fn cold_block(&mut self) -> Block {
        let block = self.new_block();
        self.func[block].is_cold = true;
        block
    }

    /// Goes on in a new block, which is cold if new code is.
    pub fn start_block(&mut self) {
        let block = self.new_block();
        self.jump(block, &[]);
        self.block = block;
    }

    pub fn parameter(&mut self, block: Block, ty: Type) -> Value {
        let value = self.func.define(Inst { op: Op::Parameter(block), ty, operands: Vec::new() });
        self.func[block].parameters.push(value);
        value
    }

    pub fn end(&mut self, end: End) {
        self.func[self.block].end = end;
    }

    pub fn jump(&mut self, to: Block, arguments: &[Value]) {
        self.end(End::Jump(Edge::new(to, arguments)));
    }

    pub fn branch(&mut self, condition: Value, yes: Block, no: Block) {
        self.end(End::Branch(condition, [yes, no].map(|to| Edge::new(to, &[]))));
    }

    /// Goes back to a loop's header if `condition` holds, and else on in a new block.
    pub fn repeat_if(&mut self, condition: Value, header: Block, arguments: &[Value]) {
        let done = self.new_block();
        self.end(End::Branch(condition, [Edge::new(header, arguments), Edge::new(done, &[])]));
        self.block = done;
    }

    /// How many instructions the block has so far.
    pub(super) fn mark(&self) -> usize {
        self.func[self.block].body.len()
    }

    /// Mixes the independent runs of instructions that lie between the marks, the last of which ends the block.
    pub(super) fn interleave(&mut self, marks: &[usize]) {
        if marks.len() <= 2 {
            return;
        }
        let (body, mut all) = (&mut self.func[self.block].body, Vec::new());
        for (run, pair) in marks.windows(2).enumerate() {
            let steps = body[pair[0]..pair[1]].iter().rev().enumerate();
            all.extend(steps.map(|(to_go, &value)| (std::cmp::Reverse(to_go), run, value)));
        }
        all.sort_unstable();
        body.splice(marks[0].., all.into_iter().map(|(_, _, value)| value));
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.func[value].ty
    }

    /// The operand, if `value` comes from this operation of one.
    pub(super) fn operand_of(&self, value: Value, op: Op) -> Option<Value> {
        (self.func[value].op == op).then(|| self.func[value].operands[0])
    }

    /// A scalar of these bits, or a vector of them.
    pub fn literal(&mut self, ty: Type, bits: u64) -> Value {
        self.vector_literal(ty, &[bits; 16])
    }

    /// Items that are missing are 0.
    pub(super) fn vector_literal(&mut self, ty: Type, items: &[u64]) -> Value {
        let item = |i: usize| items.get(i).map_or(0, |item| item & (u64::MAX >> (64 - ty.item_bits())));
        self.op(Op::Const((0..ty.count).map(item).collect()), ty, &[])
    }

    /// Masks only turn into the integers of their size, and back.
    pub fn bitcast(&mut self, value: Value, ty: Type) -> Value {
        let value = self.operand_of(value, Op::Bitcast).unwrap_or(value);
        let from = self.type_of(value);
        if from == ty {
            return value;
        }
        let mut value = value;
        for mask in [from, ty].into_iter().filter(|ty| ty.is_mask()) {
            if self.type_of(value) != mask.as_int() {
                value = self.op(Op::Bitcast, mask.as_int(), &[value]);
            }
        }
        if self.type_of(value) == ty { value } else { self.op(Op::Bitcast, ty, &[value]) }
    }

    /// A vector of `ty`, whose item `i` is item `pick(i)` of `a` and then `b`.
    pub(super) fn shuffle(&mut self, ty: Type, [a, b]: [Value; 2], pick: impl Fn(usize) -> usize) -> Value {
        self.op(Op::Shuffle((0..ty.count).map(|i| pick(i) as u8).collect()), ty, &[a, b])
    }
}
