//! The vector IR as Cranelift's, nearly one instruction for one.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{
    self, AbiParam, BlockArg, Endianness, InstBuilder, MemFlagsData, Opcode, StackSlotData, StackSlotKind, Value, types,
};
use cranelift_module::{DataDescription, Linkage, Module};
use kern_ir::UnaryOp;
use kern_runtime::Result;
use rustc_hash::FxHashMap;

use crate::target::{internal, is_x86};
use crate::vir::{self, Binary, Compare, End, Graph, Inst, Item, Op, Sign, TEMPORARY_BYTES};

pub struct Lowering<'a> {
    pub at: FuncCursor<'a>,
    module: &'a mut dyn Module,
    source: &'a vir::Function,
    temporaries: Vec<ir::StackSlot>,
    imports: FxHashMap<&'a str, ir::FuncRef>,
}

pub fn register(ty: vir::Type) -> ir::Type {
    let item = match ty.item {
        Item::Nothing | Item::Bool => types::I8,
        Item::I32 | Item::Mask32 => types::I32,
        Item::I64 | Item::Mask64 => types::I64,
        Item::F32 => types::F32,
        Item::F64 => types::F64,
    };
    item.by(ty.count as u32).unwrap_or(item)
}

/// The blocks of the result lie in the graph's order.
pub fn lower(source: &vir::Function, graph: &Graph, module: &mut dyn Module) -> Result<ir::Function> {
    let mut func = ir::Function::new();
    func.signature = module.make_signature();
    func.signature.params.extend([types::I64; 4].map(AbiParam::new));
    func.signature.returns.push(AbiParam::new(types::I32));
    let mut values = vec![Value::from_u32(0); source.insts.len()];
    let mut blocks = vec![ir::Block::from_u32(0); source.blocks.len()];
    for &block in &graph.order {
        let new = func.dfg.make_block();
        func.layout.append_block(new);
        if source[block].is_cold {
            func.layout.set_cold(new);
        }
        for &parameter in &source[block].parameters {
            values[parameter.index()] = func.dfg.append_block_param(new, register(source[parameter].ty));
        }
        blocks[block.index()] = new;
    }
    let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, TEMPORARY_BYTES as u32, 4);
    let temporaries = (0..source.temporaries).map(|_| func.create_sized_stack_slot(slot.clone())).collect();
    let mut this =
        Lowering { at: FuncCursor::new(&mut func), module, source, temporaries, imports: Default::default() };
    for &block in &graph.order {
        this.at.goto_bottom(blocks[block.index()]);
        for &value in &source[block].body {
            let operands: Vec<_> = source[value].operands.iter().map(|operand| values[operand.index()]).collect();
            if let Some(result) = this.inst(&source[value], &operands)? {
                values[value.index()] = result;
            }
        }
        let edge = |edge: &vir::Edge| {
            let arguments = edge.arguments.iter().map(|argument| BlockArg::Value(values[argument.index()]));
            (blocks[edge.to.index()], arguments.collect::<Vec<_>>())
        };
        match &source[block].end {
            End::Jump(to) => {
                let (to, arguments) = edge(to);
                this.at.ins().jump(to, &arguments)
            }
            End::Branch(condition, edges) => {
                let [(yes, if_yes), (no, if_no)] = edges.each_ref().map(edge);
                this.at.ins().brif(values[condition.index()], yes, &if_yes, no, &if_no)
            }
            End::Return(status) => {
                let status = this.at.ins().iconst(types::I32, i64::from(*status));
                this.at.ins().return_(&[status])
            }
            End::Open => return Err(internal("a block has no end")),
        };
    }
    Ok(func)
}

impl<'a> Lowering<'a> {
    fn inst(&mut self, inst: &'a Inst, operands: &[Value]) -> Result<Option<Value>> {
        let ty = register(inst.ty);
        Ok(Some(match (&inst.op, operands) {
            (Op::Const(items), _) => self.constant(ty, items),
            (Op::Temporary(number), _) => self.at.ins().stack_addr(types::I64, self.temporaries[*number], 0),
            (Op::Table(number), _) => self.table(&self.source.tables[*number])?,
            (Op::Unary(op), &[a]) => self.unary(unary_opcode(*op, inst.ty.is_float()), ty, a),
            (Op::Binary(op), &[a, b]) => self.binary(*op, ty, a, b),
            (Op::Compare(op), &[a, b]) => self.compare(*op, a, b),
            (Op::Fma, &[a, b, c]) => self.at.ins().fma(a, b, c),
            (Op::Select, &[condition, a, b]) => self.select(ty, condition, a, b),
            (Op::Convert(sign), &[a]) => self.convert(*sign, ty, a),
            (Op::Bitcast, &[a]) => self.bitcast(a, ty),
            (Op::Splat, &[a]) if inst.ty.is_mask() => {
                let one = self.at.ins().uextend(ty.lane_type(), a);
                let ones = self.at.ins().ineg(one);
                self.at.ins().splat(ty, ones)
            }
            (Op::Splat, &[a]) => self.at.ins().splat(ty, a),
            (Op::Extract(item), &[a]) => {
                let item = self.at.ins().extractlane(a, *item);
                if inst.ty == vir::Type::BOOL { self.at.ins().icmp_imm_u(IntCC::NotEqual, item, 0) } else { item }
            }
            (Op::Insert(item), &[a, b]) => self.at.ins().insertlane(a, b, *item),
            (Op::Shuffle(picks), &[a, b]) => self.shuffle(ty, a, b, picks),
            (Op::Bits, &[a]) => self.at.ins().vhigh_bits(types::I32, a),
            (Op::Bits, _) => {
                let zero = self.constant(types::I32X4, &[0; 4]);
                let [a, b, c, d] = [0, 1, 2, 3].map(|i| operands.get(i).copied().unwrap_or(zero));
                let (low, high) = (self.at.ins().snarrow(a, b), self.at.ins().snarrow(c, d));
                let bytes = self.at.ins().snarrow(low, high);
                self.at.ins().vhigh_bits(types::I32, bytes)
            }
            (Op::Load(place), &[address]) => self.load(*place, ty, address),
            (Op::Atomic(op, scalar), &[address, ref rest @ ..]) => self.atomic(*op, *scalar, address, rest),
            (Op::Call(name), _) => self.call(name, ty, operands)?,
            _ => return self.effect(inst, operands).map(|()| None),
        }))
    }

    fn effect(&mut self, inst: &Inst, operands: &[Value]) -> Result<()> {
        match (&inst.op, operands) {
            (Op::Store(place), &[address, ref values @ ..]) => self.store(*place, address, values),
            (Op::Fence, _) => _ = self.at.ins().fence(),
            (Op::CallIndirect, &[function, ref arguments @ ..]) => {
                let signature = self.signature(arguments, None);
                let signature = self.at.func.import_signature(signature);
                self.at.ins().call_indirect(signature, function, arguments);
            }
            _ => return Err(internal(format!("it has no {:?}", inst.op))),
        }
        Ok(())
    }

    pub fn type_of(&self, value: Value) -> ir::Type {
        self.at.func.dfg.value_type(value)
    }

    pub fn constant(&mut self, ty: ir::Type, items: &[u64]) -> Value {
        match ty {
            types::F32 => self.at.ins().f32const(Ieee32::with_bits(items[0] as u32)),
            types::F64 => self.at.ins().f64const(Ieee64::with_bits(items[0])),
            _ if ty.is_vector() => {
                let size = ty.lane_type().bytes() as usize;
                let bytes = items.iter().flat_map(|item| item.to_le_bytes().into_iter().take(size));
                let constant = self.at.func.dfg.constants.insert(bytes.collect());
                self.at.ins().vconst(ty, constant)
            }
            _ => self.at.ins().iconst(ty, items[0] as i64),
        }
    }

    fn table(&mut self, bytes: &[u8]) -> Result<Value> {
        let mut description = DataDescription::new();
        description.define(bytes.into());
        description.set_align(16);
        let data = self.module.declare_anonymous_data(false, false).map_err(internal)?;
        self.module.define_data(data, &description).map_err(internal)?;
        let symbol = self.module.declare_data_in_func(data, self.at.func);
        if let ir::GlobalValueData::Symbol { colocated, .. } = &mut self.at.func.global_values[symbol] {
            // In this process, the data may lie anywhere.
            *colocated &= self.module.isa().flags().is_pic();
        }
        Ok(self.at.ins().symbol_value(types::I64, symbol))
    }

    fn signature(&self, arguments: &[Value], result: Option<ir::Type>) -> ir::Signature {
        let mut signature = self.module.make_signature();
        signature.params.extend(arguments.iter().map(|&argument| AbiParam::new(self.type_of(argument))));
        signature.returns.extend(result.map(AbiParam::new));
        signature
    }

    fn call(&mut self, name: &'a str, ty: ir::Type, arguments: &[Value]) -> Result<Value> {
        if !self.imports.contains_key(name) {
            let signature = self.signature(arguments, Some(ty));
            let declared = self.module.declare_function(name, Linkage::Import, &signature).map_err(internal)?;
            self.imports.insert(name, self.module.declare_func_in_func(declared, self.at.func));
        }
        let call = self.at.ins().call(self.imports[name], arguments);
        Ok(self.at.func.dfg.first_result(call))
    }

    pub fn unary(&mut self, opcode: Opcode, ty: ir::Type, a: Value) -> Value {
        let (inst, dfg) = self.at.ins().Unary(opcode, ty, a);
        dfg.first_result(inst)
    }

    pub fn widen_low(&mut self, sign: Sign, a: Value) -> Value {
        self.unary(by_sign(sign, Opcode::SwidenLow, Opcode::UwidenLow), self.type_of(a), a)
    }

    pub fn bitcast(&mut self, mut value: Value, ty: ir::Type) -> Value {
        let dfg = &self.at.func.dfg;
        if let Some(inst) = dfg.value_def(value).inst().filter(|&inst| dfg.insts[inst].opcode() == Opcode::Bitcast) {
            value = dfg.inst_args(inst)[0];
        }
        if self.type_of(value) == ty {
            return value;
        }
        self.at.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    fn binary(&mut self, op: Binary, ty: ir::Type, a: Value, b: Value) -> Value {
        use Opcode::*;
        let is_float = ty.lane_type().is_float();
        let by_kind = |int, float| if is_float { float } else { int };
        let opcode = match op {
            // x86 has one instruction for this pattern.
            Binary::Min(_) | Binary::Max(_) if is_float => {
                let (x, y) = if matches!(op, Binary::Min(_)) { (b, a) } else { (a, b) };
                let is_second = self.at.ins().fcmp(FloatCC::LessThan, x, y);
                let is_second = self.bitcast(is_second, ty);
                return self.at.ins().bitselect(is_second, b, a);
            }
            Binary::MulHi(sign) if ty.is_vector() => {
                let [low, high] = by_sign(sign, [SwidenLow, SwidenHigh], [UwidenLow, UwidenHigh]).map(|widen| {
                    let [a, b] = [a, b].map(|value| self.unary(widen, ty, value));
                    let product = self.at.ins().imul(a, b);
                    self.bitcast(product, ty)
                });
                return self.shuffle(ty, low, high, &[1, 3, 5, 7]);
            }
            Binary::Add => by_kind(Iadd, Fadd),
            Binary::Sub => by_kind(Isub, Fsub),
            Binary::Mul => by_kind(Imul, Fmul),
            Binary::Div => by_kind(Udiv, Fdiv),
            Binary::MulHi(sign) => by_sign(sign, Smulhi, Umulhi),
            Binary::And => Band,
            Binary::Or => Bor,
            Binary::Xor => Bxor,
            Binary::Shl => Ishl,
            Binary::Shr(sign) => by_sign(sign, Sshr, Ushr),
            Binary::Min(sign) => by_sign(sign, Smin, Umin),
            Binary::Max(sign) => by_sign(sign, Smax, Umax),
            Binary::MinNumber | Binary::MaxNumber | Binary::Scale => unreachable!("{op:?} is for AVX-512"),
        };
        let (inst, dfg) = self.at.ins().Binary(opcode, ty, a, b);
        dfg.first_result(inst)
    }

    fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        let (int, float) = match op {
            Compare::Eq => (IntCC::Equal, FloatCC::Equal),
            Compare::Ne => (IntCC::NotEqual, FloatCC::NotEqual),
            Compare::Lt(sign) => (by_sign(sign, IntCC::SignedLessThan, IntCC::UnsignedLessThan), FloatCC::LessThan),
            Compare::Le(sign) => {
                (by_sign(sign, IntCC::SignedLessThanOrEqual, IntCC::UnsignedLessThanOrEqual), FloatCC::LessThanOrEqual)
            }
            Compare::Unordered => (IntCC::NotEqual, FloatCC::Unordered),
        };
        if self.type_of(a).lane_type().is_float() {
            self.at.ins().fcmp(float, a, b)
        } else {
            self.at.ins().icmp(int, a, b)
        }
    }

    fn select(&mut self, ty: ir::Type, condition: Value, a: Value, b: Value) -> Value {
        if !ty.is_vector() {
            return self.at.ins().select(condition, a, b);
        }
        let [a, b] = [a, b].map(|value| self.bitcast(value, ty.as_int()));
        let chosen = match is_x86(self.module.isa()) {
            true => self.at.ins().blendv(condition, a, b),
            false => self.at.ins().bitselect(condition, a, b),
        };
        self.bitcast(chosen, ty)
    }

    fn convert(&mut self, sign: Sign, to: ir::Type, a: Value) -> Value {
        use Opcode::*;
        let from = self.type_of(a);
        let grows = to.lane_bits() > from.lane_bits();
        match (from.lane_type().is_float(), to.lane_type().is_float()) {
            (true, true) if to.is_vector() => {
                self.unary(if grows { FvpromoteLow } else { Fvdemote }, types::INVALID, a)
            }
            (true, true) => self.unary(if grows { Fpromote } else { Fdemote }, to, a),
            (true, false) => self.unary(by_sign(sign, FcvtToSintSat, FcvtToUintSat), to, a),
            (false, true) => {
                let a = if grows && to.is_vector() { self.widen_low(sign, a) } else { a };
                self.unary(by_sign(sign, FcvtFromSint, FcvtFromUint), to, a)
            }
            (false, false) if to.is_vector() => self.widen_low(sign, a),
            (false, false) => self.unary(if grows { by_sign(sign, Sextend, Uextend) } else { Ireduce }, to, a),
        }
    }

    fn shuffle(&mut self, ty: ir::Type, a: Value, b: Value, picks: &[u8]) -> Value {
        let (from, to) = (self.type_of(a).lane_type().bytes() as u8, ty.lane_type().bytes() as u8);
        let bytes: Vec<_> = picks.iter().flat_map(|pick| (0..to).map(move |i| pick * from + i % from)).collect();
        let pattern = self.at.func.dfg.immediates.push(bytes.into());
        let [a, b] = [a, b].map(|value| self.bitcast(value, types::I8X16));
        let picked = self.at.ins().shuffle(a, b, pattern);
        self.bitcast(picked, ty)
    }
}

fn by_sign<T>(sign: Sign, signed: T, unsigned: T) -> T {
    if sign == Sign::Signed { signed } else { unsigned }
}

fn unary_opcode(op: UnaryOp, is_float: bool) -> Opcode {
    match op {
        UnaryOp::Neg if is_float => Opcode::Fneg,
        UnaryOp::Neg => Opcode::Ineg,
        UnaryOp::Abs if is_float => Opcode::Fabs,
        UnaryOp::Abs => Opcode::Iabs,
        UnaryOp::Not => Opcode::Bnot,
        UnaryOp::Sqrt => Opcode::Sqrt,
        UnaryOp::Floor => Opcode::Floor,
        UnaryOp::Ceil => Opcode::Ceil,
        UnaryOp::Trunc => Opcode::Trunc,
        UnaryOp::RoundEven => Opcode::Nearest,
        UnaryOp::CountOnes => Opcode::Popcnt,
        UnaryOp::LeadingZeros => Opcode::Clz,
        UnaryOp::TrailingZeros => Opcode::Ctz,
        UnaryOp::ReverseBits => Opcode::Bitrev,
    }
}
