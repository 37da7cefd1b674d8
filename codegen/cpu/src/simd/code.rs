//! The Cranelift function that is being written, and the place where it grows.

use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{
    Block, BlockArg, DataFlowGraph, Endianness, Function, Immediate, Inst, InstBuilder, InstBuilderBase,
    InstructionData, MemFlagsData, Opcode, StackSlot, Type, Value, types,
};
use rustc_hash::FxHashMap;

use super::Range;

pub struct Code {
    pub func: Function,
    /// New instructions go at its end. A block may be left without its last jump, and get that later.
    pub block: Block,
    /// Whether new code seldom runs, so that it should be short rather than quick.
    pub cold: bool,
    /// Whether all code should be short, since there is so much of it.
    pub compact: bool,
    /// Whether the processor blends by a mask in one instruction that Cranelift needs to be told about.
    pub(super) has_blend: bool,
    pub(super) ranges: FxHashMap<Value, Range>,
    /// Room for one value of a gang each.
    pub(super) temporaries: Vec<StackSlot>,
    patterns: FxHashMap<[u8; 16], Immediate>,
}

/// Appends one instruction.
pub struct Append<'a>(&'a mut Code);

impl<'a> InstBuilderBase<'a> for Append<'a> {
    fn data_flow_graph(&self) -> &DataFlowGraph {
        &self.0.func.dfg
    }

    fn data_flow_graph_mut(&mut self) -> &mut DataFlowGraph {
        &mut self.0.func.dfg
    }

    fn build(mut self, data: InstructionData, ty: Type) -> (Inst, &'a mut DataFlowGraph) {
        (self.build_aux_inst(data, ty), &mut self.0.func.dfg)
    }

    fn build_aux_inst(&mut self, data: InstructionData, ty: Type) -> Inst {
        let func = &mut self.0.func;
        let inst = func.dfg.make_inst(data);
        func.dfg.make_inst_results(inst, ty);
        func.layout.append_inst(inst, self.0.block);
        inst
    }
}

impl Code {
    /// Starts the entry block of `func`.
    pub fn new(mut func: Function, has_blend: bool) -> Code {
        let block = func.dfg.make_block();
        func.layout.append_block(block);
        let (ranges, temporaries, patterns) = Default::default();
        Code { func, block, cold: false, compact: false, has_blend, ranges, temporaries, patterns }
    }

    pub fn ins(&mut self) -> Append<'_> {
        Append(self)
    }

    /// Whether quick code is worth its size here.
    pub fn is_hot(&self) -> bool {
        !self.cold && !self.compact
    }

    pub fn new_block(&mut self) -> Block {
        let block = self.func.dfg.make_block();
        self.func.layout.append_block(block);
        if self.cold {
            self.func.layout.set_cold(block);
        }
        block
    }

    pub fn cold_block(&mut self) -> Block {
        let block = self.new_block();
        self.func.layout.set_cold(block);
        block
    }

    /// Goes on in a new block, which is cold if new code is.
    pub fn start_block(&mut self) {
        let block = self.new_block();
        self.jump(block, &[]);
        self.block = block;
    }

    pub fn parameter(&mut self, block: Block, ty: Type) -> Value {
        self.func.dfg.append_block_param(block, ty)
    }

    pub fn jump(&mut self, to: Block, arguments: &[Value]) {
        let arguments: Vec<_> = arguments.iter().map(|&value| BlockArg::Value(value)).collect();
        self.ins().jump(to, &arguments);
    }

    pub fn branch(&mut self, condition: Value, yes: Block, no: Block) {
        self.ins().brif(condition, yes, &[], no, &[]);
    }

    /// Removes the blocks that were made after `last`.
    pub fn discard_after(&mut self, last: Block) {
        while let Some(block) = self.func.layout.next_block(last) {
            self.func.layout.remove_block_and_insts(block);
        }
    }

    /// Mixes the independent runs of instructions that lie between the marks, the last of which ends the block.
    pub(super) fn interleave(&mut self, marks: &[Option<Inst>]) {
        if marks.len() <= 2 {
            return;
        }
        let (layout, mut all) = (&mut self.func.layout, Vec::new());
        for (run, pair) in marks.windows(2).enumerate().rev() {
            let backwards = std::iter::successors(pair[1], |&inst| layout.prev_inst(inst));
            let steps = backwards.take_while(|&inst| Some(inst) != pair[0]).enumerate();
            all.extend(steps.map(|(to_go, inst)| (std::cmp::Reverse(to_go), run, inst)));
        }
        all.sort_unstable();
        for (_, _, inst) in all {
            layout.remove_inst(inst);
            layout.append_inst(inst, self.block);
        }
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.func.dfg.value_type(value)
    }

    /// The operand, if `value` comes from this operation of one.
    pub(super) fn operand_of(&self, value: Value, opcode: Opcode) -> Option<Value> {
        let inst = self.func.dfg.value_def(value).inst()?;
        (self.func.dfg.insts[inst].opcode() == opcode).then(|| self.func.dfg.inst_args(inst)[0])
    }

    /// A scalar of these bits, or a vector of them.
    pub fn literal(&mut self, ty: Type, bits: u64) -> Value {
        match ty {
            types::F32 => self.ins().f32const(Ieee32::with_bits(bits as u32)),
            types::F64 => self.ins().f64const(Ieee64::with_bits(bits)),
            _ if ty.is_vector() => self.vector_literal(ty, &[bits; 4]),
            _ => self.ins().iconst(ty, (bits & (u64::MAX >> (64 - ty.bits()))) as i64),
        }
    }

    pub(super) fn vector_literal(&mut self, ty: Type, items: &[u64]) -> Value {
        let size = ty.lane_type().bytes() as usize;
        let byte = |i: usize| items.get(i / size).map_or(0, |item| item.to_le_bytes()[i % size]);
        let constant = self.func.dfg.constants.insert((0..16).map(byte).collect());
        self.ins().vconst(ty, constant)
    }

    pub fn bitcast(&mut self, value: Value, ty: Type) -> Value {
        let value = self.operand_of(value, Opcode::Bitcast).unwrap_or(value);
        if self.type_of(value) == ty {
            return value;
        }
        self.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    /// Picks items of `size` bytes from `a` and then `b`, and repeats the picks to fill a vector of `a`'s type.
    pub(super) fn shuffle(&mut self, a: Value, b: Value, size: usize, picks: &[u8]) -> Value {
        let bytes = std::array::from_fn(|i| picks[i / size % picks.len()] * size as u8 + (i % size) as u8);
        let immediates = &mut self.func.dfg.immediates;
        let pattern = *self.patterns.entry(bytes).or_insert_with(|| immediates.push(bytes.as_slice().into()));
        let ty = self.type_of(a);
        let (a, b) = (self.bitcast(a, types::I8X16), self.bitcast(b, types::I8X16));
        let picked = self.ins().shuffle(a, b, pattern);
        self.bitcast(picked, ty)
    }
}
