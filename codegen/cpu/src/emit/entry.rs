//! The function around a kernel's body: its arguments, the loops over units of work, and who each thread is.

use kern_ir::{BinaryOp, BufferId, Form, Input, Kernel, Label, Node, Scalar, Signature};
use kern_runtime::host::Slots;
use rustc_hash::{FxHashMap, FxHashSet};

use super::analysis::Analysis;
use super::control::Key;
use super::memory::Home;
use super::region::Saved;
use super::{Emitter, State};
use crate::abi::{self, Layout};
use crate::gangs;
use crate::simd::{Code, Lane, Lanes, Range};
use crate::vir::Sign::Unsigned;
use crate::vir::{self, Binary, Compare, End, Function, Isa, Memory, Op, Place, Type};

/// Beyond this many statements times vectors, code is kept short, so that it compiles in reasonable time.
const LARGEST_HOT: usize = 40_000;
/// After this many tries, all variables that outlive a region are vectors.
const PATIENCE: u32 = 3;

/// What the whole function shares.
pub struct Prologue {
    pub words: vir::Value,
    pub frame: vir::Value,
    pub slots: Slots,
    pub buffers: Vec<Home>,
    /// The distance between two gangs' records, which is filled in at the end.
    pub record_bytes: vir::Value,
    /// Where the frame has a count of the iterations spent waiting.
    pub iterations: i32,
    /// Takes a site and a thread's [position](Gang::position), completes the record, and returns.
    pub fault: vir::Block,
    pub stopped: vir::Block,
    /// The block's index, or the items of `tid()` that name the row.
    outer: Vec<vir::Value>,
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
    pub record: vir::Value,
    pub region: Option<Label>,
    /// Whether the first gang stands for the block.
    pub is_between_regions: bool,
}

/// The function that runs a kernel, as [`abi`] describes it.
pub fn emit(kernel: Kernel, width: usize, isa: Isa) -> (Function, Layout) {
    let cost = gangs::cost(&kernel);
    let is_split = kernel.signature.form.block_size() as usize > width;
    let (kernel, regions) =
        if is_split { kern_opt::cpu::split_at_barriers(kernel) } else { (kernel, FxHashSet::default()) };
    let analysis = Analysis::new(&kernel, &regions);
    let mut saved = Saved::default();
    for tries in 1.. {
        let mut emitter = Emitter::new(&kernel, &analysis, isa, width, saved);
        let frame_bytes = emitter.function(is_split);
        if !emitter.saved.is_outgrown {
            let units = kernel.signature.form.block_size().div_ceil(width as u32);
            let cost = cost.saturating_mul(u64::from(units) * width.div_ceil(isa.per_vector(Scalar::I32)) as u64);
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
    fn new(kernel: &'a Kernel, analysis: &'a Analysis<'a>, isa: Isa, width: usize, saved: Saved) -> Self {
        let mut code = Code::new(isa);
        code.compact = analysis.size as usize * width / isa.per_vector(Scalar::I32) > LARGEST_HOT;
        let [words, frame, ..] = [(); 4].map(|()| code.parameter(code.block, Type::I64));
        let prologue = Prologue {
            words,
            frame,
            slots: Slots::new(&kernel.signature),
            buffers: Vec::new(),
            record_bytes: code.literal(Type::I64, 0),
            iterations: 0,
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
            depth: 0,
            polls: false,
            kernel,
            analysis,
            code,
            prologue,
            saved,
        }
    }

    /// Writes the function, and gives the size of its frame: the record, the shared memory, and each gang's own.
    fn function(&mut self, is_split: bool) -> usize {
        let (kernel, frame) = (self.kernel, self.prologue.frame);
        let holes = kernel.sites.iter().map(|site| site.message.holes().count()).max().unwrap_or(0);
        self.prologue.iterations = 8 * (abi::RECORD_ARGUMENTS + holes) as i32;
        let shared_at = (self.prologue.iterations as usize + 8).next_multiple_of(abi::FRAME_ALIGN);
        let records_at = (shared_at + kernel.shared_bytes() as usize).next_multiple_of(abi::FRAME_ALIGN);
        let shared = self.code.arith_with(Binary::Add, frame, shared_at as i64);
        self.gang.record = self.code.arith_with(Binary::Add, frame, records_at as i64);
        self.prologue.buffers = (0..kernel.buffers.len() as u32).map(|id| self.locate(BufferId(id), shared)).collect();
        let &[_, _, first, end] = &self.code.func[self.code.block].parameters[..] else { unreachable!() };
        match &kernel.signature.form {
            Form::Flat(extents) => self.rows(first, end, extents.len()),
            Form::Blocks { .. } => self.blocks(first, end, is_split),
        }
        self.leave(0);
        self.code.block = self.prologue.stopped;
        self.leave(0);
        self.record_fault();

        let record_bytes = (self.saved.bytes as usize).next_multiple_of(abi::FRAME_ALIGN);
        self.code.func[self.prologue.record_bytes].op = Op::Const([record_bytes as u64].into());
        records_at + record_bytes * (kernel.signature.form.block_size() as usize).div_ceil(self.gang.width)
    }

    pub(super) fn leave(&mut self, status: u8) {
        self.code.end(End::Return(status));
    }

    fn record_fault(&mut self) {
        self.code.block = self.prologue.fault;
        let [site, position] = [(); 2].map(|()| self.code.parameter(self.prologue.fault, Type::I64));
        let mut thread = self.prologue.outer.clone();
        match self.kernel.signature.form {
            Form::Flat(_) => {
                let short = gangs::short_extent(self.kernel).map(|short| self.code.literal(Type::I64, short as u64));
                thread.extend(
                    self.digits(position, &short.into_iter().chain([position]).collect::<Vec<_>>()).iter().rev(),
                );
            }
            Form::Blocks { block, .. } => {
                let sizes = block.map(|size| self.code.literal(Type::I64, size.into()));
                thread.extend(self.digits(position, &sizes));
            }
        }
        for (value, word) in [(site, abi::RECORD_SITE)].into_iter().chain(thread.into_iter().zip(abi::RECORD_THREAD..))
        {
            self.code.effect(Op::Store(Place::new(Scalar::I64, 8 * word as i32)), &[self.prologue.frame, value]);
        }
        self.leave(1);
    }

    /// One of the launch's words, which never change.
    pub(super) fn word(&mut self, word: usize) -> vir::Value {
        self.read_word(Scalar::I64, word)
    }

    fn read_word(&mut self, scalar: Scalar, word: usize) -> vir::Value {
        let place = Place { scalar, offset: 8 * word as i32, memory: Memory::Constant };
        self.code.op(Op::Load(place), Type::of(scalar), &[self.prologue.words])
    }

    /// A number in a mixed radix, fastest digit first. It is below the product of the sizes.
    fn digits(&mut self, mut number: vir::Value, sizes: &[vir::Value]) -> Vec<vir::Value> {
        let mut digits = Vec::new();
        for &size in sizes.iter().take(sizes.len().saturating_sub(1)) {
            let rest = self.code.arith(Binary::Div, number, size);
            let whole = self.code.arith(Binary::Mul, rest, size);
            digits.push(self.code.arith(Binary::Sub, std::mem::replace(&mut number, rest), whole));
        }
        digits.extend(sizes.last().map(|_| number));
        digits
    }

    /// Runs `body` from `first` for as long as the counter is below `end`. The body gives the next counter.
    fn count(&mut self, first: vir::Value, end: vir::Value, body: impl FnOnce(&mut Self, vir::Value) -> vir::Value) {
        let [header, iteration, done] = [(); 3].map(|()| self.code.new_block());
        self.code.jump(header, &[first]);
        self.code.block = header;
        let counter = self.code.parameter(header, Type::I64);
        let runs = self.code.compare(Compare::Lt(Unsigned), counter, end);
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

    /// Runs each row in whole gangs, and then the rest of it. A step is one thread, or a short last extent.
    fn rows(&mut self, first: vir::Value, end: vir::Value, rank: usize) {
        let (width, short) = (self.gang.width, gangs::short_extent(self.kernel));
        let steps = (width / short.unwrap_or(1)) as i64;
        let axes = (0..rank - usize::from(short.is_some())).rev();
        let extents: Vec<_> = axes.map(|axis| self.word(abi::EXTENTS + axis)).collect();
        let whole_gangs = |this: &mut Self, length| {
            let gangs =
                this.code.binary_lane(BinaryOp::Div, Scalar::U64, Lane::Scalar(length, 0), Lane::Const(steps as u64));
            this.code.scalar(Scalar::U64, gangs)
        };
        let padded = self.code.arith_with(Binary::Add, extents[0], steps - 1);
        let per_row = whole_gangs(self, padded);
        self.count(first, end, |this, unit| {
            let digits = this.digits(unit, &[&[per_row], &extents[1..]].concat());
            this.prologue.outer = digits[1..].iter().rev().copied().collect();
            let (in_row, left) =
                (this.code.arith(Binary::Sub, per_row, digits[0]), this.code.arith(Binary::Sub, end, unit));
            let taken = this.code.arith(Binary::Min(Unsigned), in_row, left);
            let last = this.code.arith(Binary::Add, digits[0], taken);
            let [start, stop] = [digits[0], last].map(|gang| this.code.arith_with(Binary::Mul, gang, steps));
            let stop = this.code.arith(Binary::Min(Unsigned), stop, extents[0]);
            let whole = whole_gangs(this, stop);
            let whole = this.code.arith_with(Binary::Mul, whole, steps);
            // Wide vectors have masked accesses. An idle lane costs a gather as much as a busy one, so the rest has fewer.
            let rest = match this.code.isa {
                Isa::Narrow => 1,
                isa if width >= 2 * isa.per_vector(Scalar::I32) => steps / 2,
                _ => steps,
            };
            for (steps, start, stop, is_masked) in [(steps, start, whole, false), (rest, whole, stop, rest > 1)] {
                if steps == 1 && start == whole && width == short.unwrap_or(1) {
                    break;
                }
                this.count(start, stop, |this, at| {
                    this.start_row_gang(at, steps as usize, short.unwrap_or(1), is_masked.then_some(stop));
                    this.body();
                    this.code.arith_with(Binary::Add, at, steps)
                });
            }
            this.code.arith(Binary::Add, unit, taken)
        });
        self.gang.width = width;
    }

    /// Makes the threads of some steps active, but none from the step `stop` on.
    fn start_row_gang(&mut self, at: vir::Value, steps: usize, step: usize, stop: Option<vir::Value>) {
        self.gang.number = self.non_negative(Scalar::I64, at, steps);
        let first = self.code.binary_lane(BinaryOp::Mul, Scalar::I64, self.gang.number, Lane::Const(step as u64));
        (self.gang.width, self.gang.position) = (steps * step, Lanes::counting(Scalar::I64, first, steps * step));
        let mut mask = self.uniform(Scalar::Bool, Lane::TRUE);
        if let Some(stop) = stop {
            let left = self.code.arith(Binary::Sub, stop, at);
            let left = self.non_negative(Scalar::I32, left, 1);
            let own = Lanes::new(Scalar::I32, (0..steps * step).map(|i| Lane::Const((i / step) as u64)));
            mask = Lanes { likely: None, ..self.code.binary(BinaryOp::Lt, &own, &self.uniform(Scalar::I32, left)) };
        }
        self.state = [(Key::Mask, mask)].into();
    }

    fn blocks(&mut self, first: vir::Value, end: vir::Value, is_split: bool) {
        let Signature { form, formulas, .. } = &self.kernel.signature;
        let rank = form.extents().iter().rposition(|&term| formulas.node(term) != Node::Const(1i64.into()));
        let extents: Vec<_> = (0..=rank.unwrap_or(0)).map(|axis| self.word(abi::EXTENTS + axis)).collect();
        self.count(first, end, |this, unit| {
            this.prologue.outer = this.digits(unit, &extents);
            let zero = this.code.literal(Type::I64, 0);
            this.prologue.outer.resize(3, zero);
            this.start_gang(Lane::Const(0), this.gang.record, None);
            this.gang.is_between_regions = is_split;
            this.body();
            this.code.arith_with(Binary::Add, unit, 1)
        });
    }

    /// Makes all the threads of one of a block's gangs active.
    pub(super) fn start_gang(&mut self, number: Lane, record: vir::Value, region: Option<Label>) {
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
                let value = self.read_word(ty, abi::word(self.prologue.slots.param(param as usize)) + item as usize);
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
    fn non_negative(&mut self, ty: Scalar, value: vir::Value, run: usize) -> Lane {
        let value = if ty == Scalar::I32 { self.code.op(Op::Convert(Unsigned), Type::I32, &[value]) } else { value };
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
