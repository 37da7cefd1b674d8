//! The function around a kernel's body: its arguments, the loops over units of work, and who each thread is.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AbiParam, Function, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, types};
use cranelift_module::Module;
use kern_ir::{BinaryOp, BufferId, Form, Input, Kernel, Label, Node, Scalar, Signature};
use kern_runtime::host::Slots;
use rustc_hash::{FxHashMap, FxHashSet};

use super::analysis::Analysis;
use super::control::Key;
use super::memory::Home;
use super::region::Saved;
use super::{Emitter, State};
use crate::abi::{self, Layout};
use crate::simd::{Code, Lane, Lanes, Range};
use crate::{gangs, target};

/// Beyond this many statements times vectors, code is kept short, so that it compiles in reasonable time.
const LARGEST_HOT: usize = 40_000;
/// After this many tries, all variables that outlive a region are vectors.
const PATIENCE: u32 = 3;

/// What the whole function shares.
pub struct Prologue {
    pub words: ir::Value,
    pub frame: ir::Value,
    pub slots: Slots,
    pub buffers: Vec<Home>,
    /// The distance between two gangs' records, which is filled in at the end.
    pub record_bytes: ir::Value,
    /// The address of a count of the iterations spent waiting.
    pub iterations: ir::Value,
    /// Takes a site and a thread's [position](Gang::position), completes the record, and returns.
    pub fault: ir::Block,
    pub stopped: ir::Block,
    /// The block's index, or the items of `tid()` that name the row.
    outer: Vec<ir::Value>,
}

/// The threads that run together.
#[derive(Clone)]
pub struct Gang {
    pub width: usize,
    /// Which gang of its block it is, or how far along the row's first extent it starts.
    number: Lane,
    /// Each thread's rank in its block, or its place in its row.
    pub position: Lanes,
    /// The address of its `Local` buffers, and of what it keeps across barriers.
    pub record: ir::Value,
    pub region: Option<Label>,
    /// Whether the first gang stands for the block.
    pub is_between_regions: bool,
}

/// The function that runs a kernel, as [`abi`] describes it. Its tables and imports are declared in `module`.
pub fn emit(kernel: Kernel, width: usize, module: &mut dyn Module) -> (Function, Layout) {
    let cost = gangs::cost(&kernel);
    let is_split = kernel.signature.form.block_size() as usize > width;
    let (kernel, regions) =
        if is_split { kern_opt::cpu::split_at_barriers(kernel) } else { (kernel, FxHashSet::default()) };
    let analysis = Analysis::new(&kernel, &regions);
    let mut saved = Saved::default();
    for tries in 1.. {
        let mut emitter = Emitter::new(&kernel, &analysis, module, width, saved);
        let frame_bytes = emitter.function(is_split);
        if !emitter.saved.is_outgrown {
            let units = kernel.signature.form.block_size().div_ceil(width as u32);
            let cost = cost.saturating_mul(u64::from(units) * width.div_ceil(4) as u64);
            let row_extents = match kernel.signature.form {
                Form::Flat(_) => 1 + usize::from(gangs::short_extent(&kernel).is_some()),
                Form::Blocks { .. } => 0,
            };
            return (
                emitter.code.func,
                Layout { frame_bytes, stack_bytes: 0, width, row_extents, polls: emitter.polls, cost },
            );
        }
        saved = Saved::default();
        saved.is_last_try = tries >= PATIENCE;
        if !saved.is_last_try {
            saved.shapes = emitter.saved.shapes;
        }
    }
    unreachable!("vectors fit any lanes")
}

impl<'a> Emitter<'a> {
    fn new(
        kernel: &'a Kernel,
        analysis: &'a Analysis<'a>,
        module: &'a mut dyn Module,
        width: usize,
        saved: Saved,
    ) -> Self {
        let mut func = Function::new();
        func.signature = module.make_signature();
        func.signature.params.extend([types::I64; 4].map(AbiParam::new));
        func.signature.returns.push(AbiParam::new(types::I32));
        let mut code = Code::new(func, target::is_x86(module.isa()));
        code.compact = analysis.size as usize * width / 4 > LARGEST_HOT;
        let [words, frame, ..] = [(); 4].map(|()| code.parameter(code.block, types::I64));
        let slot = code.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3));
        let prologue = Prologue {
            words,
            frame,
            slots: Slots::new(&kernel.signature),
            buffers: Vec::new(),
            record_bytes: code.literal(types::I64, 0),
            iterations: code.ins().stack_addr(types::I64, slot, 0),
            fault: code.cold_block(),
            stopped: code.cold_block(),
            outer: Vec::new(),
        };
        let (number, position) = (Lane::Const(0), Lanes::counting(Scalar::I64, Lane::Const(0), width));
        Emitter {
            gang: Gang { width, number, position, record: frame, region: None, is_between_regions: false },
            values: vec![None; kernel.values.len()],
            state: State::new(),
            is_reachable: true,
            frames: Vec::new(),
            carried: FxHashMap::default(),
            imports: FxHashMap::default(),
            polls: false,
            kernel,
            analysis,
            module,
            code,
            prologue,
            saved,
        }
    }

    /// Writes the function, and gives the size of its frame: the record, the shared memory, and each gang's own.
    fn function(&mut self, is_split: bool) -> usize {
        let (kernel, frame) = (self.kernel, self.prologue.frame);
        let holes = kernel.sites.iter().map(|site| site.message.holes().count()).max().unwrap_or(0);
        let shared_at = (8 * (abi::RECORD_ARGUMENTS + holes)).next_multiple_of(abi::FRAME_ALIGN);
        let records_at = (shared_at + kernel.shared_bytes() as usize).next_multiple_of(abi::FRAME_ALIGN);
        let shared = self.code.ins().iadd_imm_u(frame, shared_at as i64);
        self.gang.record = self.code.ins().iadd_imm_u(frame, records_at as i64);
        self.prologue.buffers = (0..kernel.buffers.len() as u32).map(|id| self.locate(BufferId(id), shared)).collect();
        let zero = self.code.literal(types::I64, 0);
        self.code.ins().store(MemFlagsData::trusted(), zero, self.prologue.iterations, 0);
        let &[_, _, first, end] = self.code.func.dfg.block_params(self.code.block) else { unreachable!() };
        match &kernel.signature.form {
            Form::Flat(extents) => self.rows(first, end, extents.len()),
            Form::Blocks { .. } => self.blocks(first, end, is_split),
        }
        self.leave(0);
        self.code.block = self.prologue.stopped;
        self.leave(0);
        self.record_fault();

        let record_bytes = (self.saved.bytes as usize).next_multiple_of(abi::FRAME_ALIGN);
        let placeholder = self.code.func.dfg.value_def(self.prologue.record_bytes).unwrap_inst();
        self.code.func.replace(placeholder).iconst(types::I64, record_bytes as i64);
        records_at + record_bytes * (kernel.signature.form.block_size() as usize).div_ceil(self.gang.width)
    }

    pub(super) fn leave(&mut self, status: u64) {
        let status = self.code.literal(types::I32, status);
        self.code.ins().return_(&[status]);
    }

    fn record_fault(&mut self) {
        self.code.block = self.prologue.fault;
        let [site, position] = [(); 2].map(|()| self.code.parameter(self.prologue.fault, types::I64));
        let mut thread = self.prologue.outer.clone();
        match self.kernel.signature.form {
            Form::Flat(_) => {
                let short = gangs::short_extent(self.kernel).map(|short| self.code.literal(types::I64, short as u64));
                thread.extend(
                    self.digits(position, &short.into_iter().chain([position]).collect::<Vec<_>>()).iter().rev(),
                );
            }
            Form::Blocks { block, .. } => {
                let sizes = block.map(|size| self.code.literal(types::I64, size.into()));
                thread.extend(self.digits(position, &sizes));
            }
        }
        for (value, word) in [(site, abi::RECORD_SITE)].into_iter().chain(thread.into_iter().zip(abi::RECORD_THREAD..))
        {
            self.code.ins().store(MemFlagsData::trusted(), value, self.prologue.frame, 8 * word as i32);
        }
        self.leave(1);
    }

    /// One of the launch's words, which never change.
    pub(super) fn word(&mut self, word: usize) -> ir::Value {
        self.code.ins().load(types::I64, constant_memory(), self.prologue.words, 8 * word as i32)
    }

    /// A number in a mixed radix, fastest digit first. It is below the product of the sizes.
    fn digits(&mut self, mut number: ir::Value, sizes: &[ir::Value]) -> Vec<ir::Value> {
        let mut digits = Vec::new();
        for &size in sizes.iter().take(sizes.len().saturating_sub(1)) {
            let rest = self.code.ins().udiv(number, size);
            let whole = self.code.ins().imul(rest, size);
            digits.push(self.code.ins().isub(std::mem::replace(&mut number, rest), whole));
        }
        digits.extend(sizes.last().map(|_| number));
        digits
    }

    /// Runs `body` from `first` for as long as the counter is below `end`. The body gives the next counter.
    fn count(&mut self, first: ir::Value, end: ir::Value, body: impl FnOnce(&mut Self, ir::Value) -> ir::Value) {
        let [header, iteration, done] = [(); 3].map(|()| self.code.new_block());
        self.code.jump(header, &[first]);
        self.code.block = header;
        let counter = self.code.parameter(header, types::I64);
        let runs = self.code.ins().icmp(IntCC::UnsignedLessThan, counter, end);
        self.code.branch(runs, iteration, done);
        self.code.block = iteration;
        let next = body(self, counter);
        self.code.jump(header, &[next]);
        self.code.block = done;
    }

    fn body(&mut self) {
        self.is_reachable = true;
        self.scope(None, Vec::new(), |this, _| this.block(&this.kernel.body));
        if !self.is_reachable {
            self.code.block = self.code.new_block();
        }
    }

    /// Runs each row in whole gangs, and the rest of it step by step. A step is one thread, or a short last extent.
    fn rows(&mut self, first: ir::Value, end: ir::Value, rank: usize) {
        let (width, short) = (self.gang.width, gangs::short_extent(self.kernel));
        let steps = (width / short.unwrap_or(1)) as i64;
        let axes = (0..rank - usize::from(short.is_some())).rev();
        let extents: Vec<_> = axes.map(|axis| self.word(abi::EXTENTS + axis)).collect();
        let whole_gangs = |this: &mut Self, length| {
            let gangs =
                this.code.binary_lane(BinaryOp::Div, Scalar::U64, Lane::Scalar(length, 0), Lane::Const(steps as u64));
            this.code.scalar(Scalar::U64, gangs)
        };
        let padded = self.code.ins().iadd_imm_u(extents[0], steps - 1);
        let per_row = whole_gangs(self, padded);
        self.count(first, end, |this, unit| {
            let digits = this.digits(unit, &[&[per_row], &extents[1..]].concat());
            this.prologue.outer = digits[1..].iter().rev().copied().collect();
            let (in_row, left) = (this.code.ins().isub(per_row, digits[0]), this.code.ins().isub(end, unit));
            let taken = this.code.ins().umin(in_row, left);
            let last = this.code.ins().iadd(digits[0], taken);
            let [start, stop] = [digits[0], last].map(|gang| this.code.ins().imul_imm_u(gang, steps));
            let stop = this.code.ins().umin(stop, extents[0]);
            let whole = whole_gangs(this, stop);
            let whole = this.code.ins().imul_imm_u(whole, steps);
            for (steps, start, stop) in [(steps, start, whole), (1, whole, stop)] {
                this.count(start, stop, |this, at| {
                    this.start_row_gang(at, steps as usize, short.unwrap_or(1));
                    this.body();
                    this.code.ins().iadd_imm_u(at, steps)
                });
            }
            this.code.ins().iadd(unit, taken)
        });
        self.gang.width = width;
    }

    fn start_row_gang(&mut self, at: ir::Value, steps: usize, step: usize) {
        self.gang.number = self.non_negative(Scalar::I64, at, steps);
        let first = self.code.binary_lane(BinaryOp::Mul, Scalar::I64, self.gang.number, Lane::Const(step as u64));
        (self.gang.width, self.gang.position) = (steps * step, Lanes::counting(Scalar::I64, first, steps * step));
        self.state = [(Key::Mask, self.uniform(Scalar::Bool, Lane::TRUE))].into();
    }

    fn blocks(&mut self, first: ir::Value, end: ir::Value, is_split: bool) {
        let Signature { form, formulas, .. } = &self.kernel.signature;
        let rank = form.extents().iter().rposition(|&term| formulas.node(term) != Node::Const(1i64.into()));
        let extents: Vec<_> = (0..=rank.unwrap_or(0)).map(|axis| self.word(abi::EXTENTS + axis)).collect();
        self.count(first, end, |this, unit| {
            this.prologue.outer = this.digits(unit, &extents);
            let zero = this.code.literal(types::I64, 0);
            this.prologue.outer.resize(3, zero);
            this.start_gang(Lane::Const(0), this.gang.record, None);
            this.gang.is_between_regions = is_split;
            this.body();
            this.code.ins().iadd_imm_u(unit, 1)
        });
    }

    /// Makes all the threads of one of a block's gangs active.
    pub(super) fn start_gang(&mut self, number: Lane, record: ir::Value, region: Option<Label>) {
        let width = self.gang.width;
        let first = self.code.binary_lane(BinaryOp::Mul, Scalar::I64, number, Lane::Const(width as u64));
        let position = Lanes::counting(Scalar::I64, first, width);
        let mask = self.code.binary_with(BinaryOp::Lt, &position, self.kernel.signature.form.block_size().into());
        self.gang = Gang { width, number, position, record, region, is_between_regions: false };
        self.state = [(Key::Mask, mask)].into();
    }

    pub(super) fn input(&mut self, ty: Scalar, input: Input) -> Lanes {
        let width = self.gang.width;
        match input {
            Input::Scalar { param, item } => {
                let at = 8 * (abi::word(self.prologue.slots.param(param as usize)) as i32 + item as i32);
                let value = self.code.read_scalar(ty, constant_memory(), self.prologue.words, at);
                self.uniform(ty, Lane::Scalar(value, 0))
            }
            Input::Dim(dim) => {
                let value = self.word(abi::word(self.prologue.slots.dim(dim as usize)));
                Lanes::repeat(ty, self.non_negative(ty, value, 1), width)
            }
            Input::Tid(axis) | Input::BlockIdx(axis) => {
                let (axis, step) = (axis as usize, gangs::short_extent(self.kernel).unwrap_or(1));
                match (self.prologue.outer.get(axis), self.gang.number) {
                    (Some(&value), _) => Lanes::repeat(ty, self.non_negative(ty, value, 1), width),
                    (None, Lane::Scalar(at, _)) if axis == self.prologue.outer.len() => {
                        let first = self.non_negative(ty, at, width / step);
                        Lanes::new(ty, (0..width).map(|i| first.plus(ty, (i / step) as i64)))
                    }
                    _ => Lanes::new(ty, (0..width).map(|i| Lane::Const((i % step) as u64))),
                }
            }
            Input::ThreadIdx(axis) => self.thread_index(ty, axis as usize),
        }
    }

    /// An `i64` that is not negative, in a type that holds it. It is the first of an aligned run of `run` such numbers.
    fn non_negative(&mut self, ty: Scalar, value: ir::Value, run: usize) -> Lane {
        let value = if ty == Scalar::I32 { self.code.ins().ireduce(types::I32, value) } else { value };
        self.code.assume(value, Range::new(0, ty.range().1 - (run as i128 - 1), run.trailing_zeros()));
        Lane::Scalar(value, 0)
    }

    fn thread_index(&mut self, ty: Scalar, axis: usize) -> Lanes {
        let (block, width) = (self.kernel.signature.form.block().map(i128::from), self.gang.width as i128);
        if block[axis] == 1 {
            return self.uniform(ty, Lane::Const(0));
        }
        let number = self.code.cast(&self.uniform(Scalar::I64, self.gang.number), ty);
        let lane = Lanes::counting(ty, Lane::Const(0), self.gang.width);
        // The gang's number counts in steps of `stride` ranks, which divides the width and the row where it can.
        let stride = if block[0] % width == 0 {
            width
        } else if width % block[0] == 0 {
            block[0]
        } else {
            1
        };
        let first = self.code.binary_with(BinaryOp::Mul, &number, width / stride);
        let steps = self.code.binary_with(BinaryOp::Div, &lane, stride);
        let mut index = self.code.binary(BinaryOp::Add, &first, &steps);
        let sizes = [block[0] / stride, block[1], block[2]];
        index = self.code.binary_with(BinaryOp::Div, &index, sizes[..axis].iter().product());
        if sizes[axis + 1..].iter().any(|&size| size > 1) {
            index = self.code.binary_with(BinaryOp::Rem, &index, sizes[axis]);
        }
        if axis == 0 {
            index = self.code.binary_with(BinaryOp::Mul, &index, stride);
            let within = self.code.binary_with(BinaryOp::Rem, &lane, stride);
            index = self.code.binary(BinaryOp::Add, &index, &within);
        }
        index
    }
}

/// Memory that can be read at any time, with the same result.
fn constant_memory() -> MemFlagsData {
    MemFlagsData::trusted().with_readonly().with_can_move()
}
