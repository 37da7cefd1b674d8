//! Gives each block its own copy of a small array that many threads update: privatisation.
//!
//! One GPU block runs several of the kernel's, and then hands on what they left in its copy.
//!
//! ```text
//! grid(blocks)                       grid(few): fill(own, 0)
//! atomic_add(sums[i], x)      =>     for block in block_idx.x..blocks step few { atomic_add(own[i], x) }
//!                                    for i in thread_idx.x..len(sums) { atomic_add(sums[i], own[i]) }
//! ```

use std::collections::BTreeMap;

use kern_ir::{
    Access, AtomicOp, BinaryOp, Block, Buffer, BufferId, Builder, Form, Group, Kernel, Loc, Node, Op, ParamKind,
    Scalar, Stmt, Storage, Term, UnaryOp, Value, walk,
};

use super::grid::{own_indices, run_as};
use super::updates::{self, Updates};
use crate::writer::{append, definitions};
use crate::{Gpu, Guard, Launch, WARP};

/// The shared memory that a block may take for all its arrays, and that which one may fill with further copies.
const MOST_BYTES: u32 = 44 << 10;
const COPIES_BYTES: u32 = 16 << 10;
/// How many updates a block should make for each that it hands on, and how many it must.
const WANTED_GAIN: i128 = 16;
const LEAST_GAIN: i128 = 4;
/// The grid is at most this many times what fills the GPU.
const MOST_WAVES: i64 = 8;
/// How many iterations a loop of unknown length counts for.
const SOME_ITERATIONS: i128 = 8;

/// An array parameter that the kernel only updates, by one operation.
pub struct Candidate {
    buffer: BufferId,
    op: AtomicOp,
    join: BinaryOp,
    ty: Scalar,
    pub shape: Vec<Term>,
    /// Its scalars in this launch.
    len: u32,
    /// About how many updates of it a thread makes.
    updates: i128,
}

/// For each array that is only updated, the operation and how often a thread does it.
pub struct Updated(BTreeMap<BufferId, (AtomicOp, i128)>);

impl Updated {
    /// There is none if threads cooperate, or could learn of an update before the launch ends.
    pub fn of(kernel: &Kernel) -> Updated {
        let (updates, mut ops, mut suits) = (Updates::of(kernel), BTreeMap::new(), true);
        walk(&kernel.body, &mut |stmt| {
            let op = updates.op(stmt);
            let is_signal = op.is_none() && matches!(stmt, Stmt::Fence | Stmt::Let(_, Op::Atomic { .. }));
            suits &= !(is_signal || stmt.is_collective() || kernel.is_marker(stmt));
            if let Some(access) = stmt.access() {
                suits &= !matches!(kernel.buffer(access.buffer).storage, Storage::Shared { .. });
                let only = ops.entry(access.buffer).or_insert(op);
                *only = only.filter(|_| *only == op);
            }
        });
        let definitions = definitions(kernel);
        let counted = |(buffer, op): (BufferId, Option<AtomicOp>)| {
            Some((buffer, (op.filter(|_| suits)?, count(&kernel.body, buffer, &definitions))))
        };
        Updated(ops.into_iter().filter_map(counted).collect())
    }

    /// Those that fit in shared memory together.
    pub fn candidates(&self, kernel: &Kernel, launch: Launch) -> Vec<Candidate> {
        let (signature, mut bytes) = (&kernel.signature, 0);
        let candidate = |(&buffer, &(op, updates)): (&BufferId, &(AtomicOp, i128))| {
            let Buffer { storage: Storage::Param(param), scalar, .. } = kernel.buffer(buffer) else { return None };
            let (join, param) = (updates::joining(op, *scalar)?, &signature.params[*param as usize]);
            let ParamKind::Array { shape, .. } = &param.kind else { return None };
            let len = launch.product(&signature.formulas, shape.terms())?.checked_mul(param.element.count().into())?;
            let len = u32::try_from(len).ok().filter(|len| (1..MOST_BYTES).contains(len))?;
            let candidate = Candidate { buffer, op, join, ty: *scalar, shape: shape.terms().to_vec(), len, updates };
            bytes = Some(bytes + candidate.bytes()).filter(|bytes| *bytes <= MOST_BYTES)?;
            Some(candidate)
        };
        self.0.iter().filter_map(candidate).collect()
    }
}

/// About how many accesses of a buffer one run of a block makes.
pub fn count(block: &[Stmt], buffer: BufferId, definitions: &[Option<&Op>]) -> i128 {
    let constant = |value: Value| match definitions[value.index()] {
        Some(Op::Const(constant)) => Some(constant.as_int()),
        _ => None,
    };
    let of = |stmt: &Stmt| {
        let iterations = match stmt {
            // This is the ragged edge, which few threads take.
            Stmt::For(counted) if counted.loc == Loc::KERNEL => Some(0),
            Stmt::For(counted) => {
                constant(counted.end).zip(constant(counted.step)).map(|(end, step)| end / step.max(1))
            }
            Stmt::Loop { .. } => None,
            _ => Some(1),
        };
        let nested = stmt.blocks().map(|nested| count(nested, buffer, definitions)).max().unwrap_or(0);
        (nested * iterations.unwrap_or(SOME_ITERATIONS).clamp(0, 1 << 20)).min(1 << 40)
            + i128::from(stmt.access().is_some_and(|access| access.buffer == buffer))
    };
    block.iter().map(of).sum()
}

impl Candidate {
    /// The type of a copy. A GPU has no instruction for the extremes of floats, so a copy holds keys in their order.
    fn held(&self) -> Scalar {
        if self.op != AtomicOp::Add && self.ty.is_float() { self.ty.unsigned() } else { self.ty }
    }

    /// An operand as a copy takes it. A NaN changes nothing.
    fn encode(&self, b: &mut Builder, operand: Value) -> Value {
        if self.held() == self.ty {
            return operand;
        }
        let bits = b.define(self.held(), Op::Bitcast(operand));
        let (key, identity) = (flip(b, bits, bits), b.constant(updates::identity(self.join, self.held())));
        let is_number = b.binary(BinaryOp::Eq, operand, operand);
        b.select(is_number, key, identity)
    }

    fn decode(&self, b: &mut Builder, held: Value) -> Value {
        if self.held() == self.ty {
            return held;
        }
        let sign = b.unary(UnaryOp::Not, held);
        let bits = flip(b, held, sign);
        b.define(self.ty, Op::Bitcast(bits))
    }

    /// The lanes of a warp share out several copies, so that fewer of them meet at one scalar.
    fn copies(&self) -> u32 {
        1 << (COPIES_BYTES / self.ty.bytes() / self.len).clamp(1, WARP).ilog2()
    }

    /// Where lanes share copies, one slot in 33 is left out, so that rows of a round length start in different banks.
    fn slots(&self) -> u32 {
        self.len * self.copies() * (WARP + 1) / WARP
    }

    fn bytes(&self) -> u32 {
        (self.slots() * self.ty.bytes()).next_multiple_of(16)
    }
}

/// Flips the top bit, and the others too if that of `sign` is set.
fn flip(b: &mut Builder, bits: Value, sign: Value) -> Value {
    let (ty, top) = (b.type_of(bits), b.type_of(bits).bits() - 1);
    let (is_negative, least) = (b.with(BinaryOp::Shr, sign, top.into()), b.int(ty, 1 << top));
    let all = b.unary(UnaryOp::Neg, is_negative);
    let mask = b.binary(BinaryOp::Or, all, least);
    b.binary(BinaryOp::Xor, bits, mask)
}

/// An array, and the block's copies of it.
struct Private {
    array: Candidate,
    own: BufferId,
}

impl Private {
    fn slot(&self, b: &mut Builder, index: Value, lane: Value, loc: Loc) -> Access {
        let copies = self.array.copies();
        let (first, copy) = (b.with(BinaryOp::Mul, index, copies.into()), b.with(BinaryOp::Rem, lane, copies.into()));
        let mut slot = b.binary(BinaryOp::Add, first, copy);
        if copies < WARP {
            let gaps = b.with(BinaryOp::Shr, slot, WARP.ilog2().into());
            slot = b.binary(BinaryOp::Add, slot, gaps);
        }
        b.access(self.own, slot, loc)
    }

    fn fill(&self, b: &mut Builder, rank: Value) {
        shared_out(b, rank, self.array.slots(), |b, slot| {
            let identity = b.constant(updates::identity(self.array.join, self.array.held()));
            let access = b.access(self.own, slot, Loc::KERNEL);
            b.push(Stmt::Store { values: vec![identity], access });
        });
    }

    fn hand_on(&self, b: &mut Builder, rank: Value) {
        let (Candidate { buffer, op, join, len, .. }, ty) = (&self.array, self.array.held());
        shared_out(b, rank, *len, |b, index| {
            let identity = b.constant(updates::identity(*join, ty));
            // Each thread starts at another copy, and so in another bank.
            let total = (0..self.array.copies()).fold(identity, |total, copy| {
                let lane = b.plus(rank, copy.into());
                let access = self.slot(b, index, lane, Loc::KERNEL);
                let part = b.load(access);
                b.binary(*join, total, part)
            });
            let [bits, unchanged] = [total, identity].map(|value| b.define(ty.unsigned(), Op::Bitcast(value)));
            let has_changed = b.binary(BinaryOp::Ne, bits, unchanged);
            b.open();
            let (access, total) = (b.access(*buffer, index, Loc::KERNEL), self.array.decode(b, total));
            b.define(self.array.ty, Op::Atomic { op: *op, access, operands: vec![total] });
            b.close_if(has_changed, Loc::KERNEL);
        });
    }
}

/// A loop in which the block's threads share out the numbers below `count`.
fn shared_out(b: &mut Builder, rank: Value, count: u32, fill: impl FnOnce(&mut Builder, Value)) {
    let [end, step] = [count, b.kernel.signature.form.block_size()].map(|bound| b.constant(i64::from(bound)));
    let counter = b.kernel.new_value(Scalar::I64);
    b.open();
    fill(b, counter);
    b.close_for(counter, [rank, end, step], Loc::KERNEL);
}

/// Appends a block whose updates go to the copies.
fn redirect(b: &mut Builder, block: Block, privates: &[Private], rank: Value) {
    append(b, block, &mut |b, mut stmt| {
        if let Stmt::Let(old, Op::Atomic { access, operands, .. }) = &mut stmt
            && let Some(private) = privates.iter().find(|private| private.array.buffer == access.buffer)
        {
            let index = b.plus(access.index, access.offset.into());
            *access = Access { allowed: access.allowed, ..private.slot(b, index, rank, access.loc) };
            (*old, operands[0]) = (b.kernel.new_value(private.array.held()), private.array.encode(b, operands[0]));
        }
        b.push(stmt);
    });
}

/// The kernel is in block form. It stays as it is unless this launch has many updates for each scalar.
pub fn privatise(mut kernel: Kernel, gpu: &Gpu, launch: Launch, guard: &mut Guard) -> Kernel {
    let mut arrays = Updated::of(&kernel).candidates(&kernel, launch);
    let Form::Blocks { mut grid, block } = kernel.signature.form else { return kernel };
    let (blocks, threads) = (grid[0], i128::from(kernel.signature.form.block_size()));
    let formulas = &mut kernel.signature.formulas;
    let most_turns = (launch.product(formulas, &[blocks]).unwrap_or(0) / i128::from(gpu.full_blocks)).max(1);
    arrays.retain(|array| most_turns.saturating_mul(threads * array.updates) >= LEAST_GAIN * i128::from(array.len));
    let wanted_turns = |array: &Candidate| {
        let (handed_on, filled) = (i128::from(array.len), i128::from(array.slots()));
        WANTED_GAIN * handed_on.max(filled / 2) / (threads * array.updates) + 1
    };
    let Some(turns) = arrays.iter().map(wanted_turns).max() else { return kernel };

    let [turns, fewest, most] =
        [turns as i64, gpu.full_blocks, gpu.full_blocks * MOST_WAVES].map(|it| formulas.constant(it));
    let limits = [(BinaryOp::Max, fewest), (BinaryOp::Min, most), (BinaryOp::Min, blocks)];
    let wanted = formulas.add(Node::DivCeil(blocks, turns), Scalar::I64);
    grid[0] = limits.into_iter().fold(wanted, |few, (op, limit)| formulas.binary(op, few, limit));
    for &dim in arrays.iter().flat_map(|array| &array.shape) {
        let length = formulas.constant(launch.product(formulas, &[dim]).unwrap_or(0) as i64);
        guard.clauses.push(formulas.binary(BinaryOp::Eq, dim, length));
    }
    kernel.signature.form = Form::Blocks { grid, block };

    let mut offset = kernel.shared_bytes().next_multiple_of(16);
    let private = |array: Candidate| {
        let (name, scalar) = (kernel.buffer(array.buffer).name.clone(), array.held());
        let storage = Storage::Shared { offset, shape: vec![array.slots()], scratch: true };
        offset += array.bytes();
        kernel.buffers.push(Buffer { name, scalar, storage });
        Private { array, own: BufferId(kernel.buffers.len() as u32 - 1) }
    };
    let privates: Vec<_> = arrays.into_iter().map(private).collect();

    let mut body = std::mem::take(&mut kernel.body);
    let mut b = Builder::new(kernel);
    let mut indices = own_indices(&mut b);
    let rank = [1, 0].into_iter().fold(indices[5], |rank, axis| {
        let before = b.with(BinaryOp::Mul, rank, block[axis].into());
        b.binary(BinaryOp::Add, before, indices[3 + axis])
    });
    let sync = Stmt::Sync { group: Group::Block, scratch_only: true, loc: Loc::KERNEL };
    privates.iter().for_each(|private| private.fill(&mut b, rank));
    b.push(sync.clone());
    let bounds = [indices[0], b.term(blocks), b.term(grid[0])];
    indices[0] = b.kernel.new_value(Scalar::I64);
    run_as(&mut body, &indices);
    b.open();
    redirect(&mut b, body, &privates, rank);
    b.close_for(indices[0], bounds, Loc::KERNEL);
    b.push(sync);
    privates.iter().for_each(|private| private.hand_on(&mut b, rank));
    b.finish()
}
