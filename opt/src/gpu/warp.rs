//! Follows one warp from the middle of a launch through an entry, to see the addresses that its threads ask for.
//!
//! It computes integers alone. Whatever comes from memory is a guess: a hash of where it came from, so that threads
//! agree on it when they read one place.

mod request;

use std::hash::Hasher;

use kern_ir::{
    Access, BinaryOp, Constant, For, Input, Kernel, Label, Loc, Op, Scalar, Stmt, Storage, Symbol, Value, arith,
};
use rustc_hash::FxHasher;

pub use self::request::{BANK_BYTES, LINE_BYTES, Request, SECTOR_BYTES, scalars};
use crate::{Launch, WARP};

/// How many iterations of a loop are followed, and how many statements in all.
const MOST_ITERATIONS: u32 = 12;
const MOST_STATEMENTS: usize = 20_000;

/// One bit for each lane.
type Mask = u32;

#[derive(Clone, Default)]
struct Lanes {
    values: Vec<Constant>,
    is_guess: bool,
}

struct Warp<'k, 'a> {
    kernel: &'k Kernel,
    launch: Launch<'a>,
    grid: [i64; 3],
    lanes: u32,
    values: Vec<Lanes>,
    vars: Vec<Lanes>,
    /// The lanes that have left for the end of each scope.
    left: Vec<Mask>,
    weight: f64,
    steps: usize,
    requests: Vec<Request<'k>>,
}

/// The kernel is in block form.
pub fn follow<'k>(kernel: &'k Kernel, launch: Launch, grid: [i64; 3]) -> Vec<Request<'k>> {
    let lanes = kernel.signature.form.block_size().min(WARP);
    let zeros = |ty: &Scalar| Lanes { values: vec![Constant::zero(*ty); lanes as usize], is_guess: false };
    let mut warp = Warp {
        kernel,
        launch,
        grid,
        lanes,
        values: vec![Lanes::default(); kernel.values.len()],
        vars: kernel.vars.iter().map(zeros).collect(),
        left: vec![0; kernel.labels as usize],
        weight: 1.0,
        steps: 0,
        requests: Vec::new(),
    };
    warp.block(&kernel.body, Mask::MAX >> (WARP - lanes));
    warp.requests
}

impl<'k> Warp<'k, '_> {
    fn at(&self, value: Value, lane: u32) -> Constant {
        self.values[value.index()].values[lane as usize]
    }

    fn is_guess(&self, value: Value) -> bool {
        self.values[value.index()].is_guess
    }

    fn mask(&self, holds: impl Fn(u32) -> bool) -> Mask {
        (0..self.lanes).filter(|lane| holds(*lane)).map(|lane| 1 << lane).sum()
    }

    /// It gives the lanes that reach the end.
    fn block(&mut self, block: &'k [Stmt], mut active: Mask) -> Mask {
        for stmt in block {
            if active == 0 {
                break;
            }
            self.steps += 1;
            active = self.stmt(stmt, active);
        }
        active
    }

    fn stmt(&mut self, stmt: &'k Stmt, active: Mask) -> Mask {
        if let Some(access) = stmt.access() {
            self.request(stmt, access, active);
        }
        match stmt {
            Stmt::Set(var, value) => {
                let (from, to) = (&self.values[value.index()], &mut self.vars[var.index()]);
                to.is_guess = from.is_guess || to.is_guess && active.count_ones() < self.lanes;
                (0..self.lanes as usize)
                    .filter(|at| active >> at & 1 == 1)
                    .for_each(|at| to.values[at] = from.values[at]);
            }
            Stmt::Let(result, Op::Get(var)) => self.values[result.index()] = self.vars[var.index()].clone(),
            // Where the compiler itself branches on data, the second arm is for rare cases.
            Stmt::If { condition, then, loc: Loc::KERNEL, .. } if self.is_guess(*condition) => {
                return self.block(then, active);
            }
            Stmt::If { condition, then, otherwise, .. } => {
                let holds = self.mask(|lane| self.at(*condition, lane).as_bool());
                if self.is_guess(*condition) {
                    return self.both([then, otherwise], holds, active);
                }
                return self.block(then, active & holds) | self.block(otherwise, active & !holds);
            }
            Stmt::For(counted) => return self.counted(counted, active),
            Stmt::Loop { body, .. } => {
                // Those that are still in it go on as if they had left.
                let turn = |active, turn| if self.goes_on(turn) { self.block(body, active) } else { active };
                return (0..MOST_ITERATIONS).fold(active, turn);
            }
            &Stmt::Scope { label: Label(label), ref body } => {
                return self.block(body, active) | std::mem::take(&mut self.left[label as usize]);
            }
            Stmt::Exit { label, .. } => {
                self.left[label.index()] |= active;
                return 0;
            }
            _ => stmt.results().iter().for_each(|result| self.values[result.index()] = self.result(stmt, *result)),
        }
        active
    }

    /// Any lane may take either branch of a guess, but keeps the variables of the one that is guessed for it.
    fn both(&mut self, [then, otherwise]: [&'k [Stmt]; 2], holds: Mask, active: Mask) -> Mask {
        let before = self.vars.clone();
        let first = self.block(then, active);
        let taken = std::mem::replace(&mut self.vars, before);
        let second = self.block(otherwise, active);
        let keeps = first & (holds | !second);
        for (var, taken) in self.vars.iter_mut().zip(taken) {
            var.is_guess |= taken.is_guess || first != 0 && var.values != taken.values;
            (0..self.lanes as usize).filter(|at| keeps >> at & 1 == 1).for_each(|at| var.values[at] = taken.values[at]);
        }
        first | second
    }

    fn goes_on(&self, turn: u32) -> bool {
        turn == 0 || self.steps < MOST_STATEMENTS
    }

    fn counted(&mut self, counted: &'k For, mut active: Mask) -> Mask {
        let is_guess = [counted.start, counted.end, counted.step].iter().any(|bound| self.is_guess(*bound));
        let step = |warp: &Self, lane| i128::from(warp.at(counted.step, lane).bits.max(1));
        let iterations = |lane| {
            let distance = self.at(counted.end, lane).as_int() - self.at(counted.start, lane).as_int();
            let known = arith::div_ceil(distance + i128::from(counted.inclusive), step(self, lane));
            known.filter(|_| !is_guess).unwrap_or(MOST_ITERATIONS.into()).max(0)
        };
        let iterations: Vec<_> = (0..self.lanes).map(iterations).collect();
        let (most, outer) = (iterations.iter().copied().max().unwrap_or(0), self.weight);
        self.weight *= (most as f64 / f64::from(MOST_ITERATIONS)).max(1.0);
        for turn in 0..MOST_ITERATIONS {
            let inside = active & self.mask(|lane| self.goes_on(turn) && iterations[lane as usize] > turn.into());
            let counter = |lane| {
                let start = self.at(counted.start, lane);
                Constant::from_int(start.ty, start.as_int() + i128::from(turn) * step(self, lane))
            };
            let (values, is_guess) = ((0..self.lanes).map(counter).collect(), self.is_guess(counted.start));
            self.values[counted.counter.index()] = Lanes { values, is_guess };
            active = active & !inside | self.block(&counted.body, inside);
        }
        self.weight = outer;
        active
    }

    fn request(&mut self, stmt: &'k Stmt, access: &'k Access, active: Mask) {
        let is_allowed = |lane: u32| self.is_guess(access.allowed) || self.at(access.allowed, lane).as_bool();
        let buffer = self.kernel.buffer(access.buffer);
        let (size, start) = match buffer.storage {
            Storage::Param(param) => (buffer.scalar.bytes(), self.launch.symbol(Symbol::Address(param)) % 16),
            _ => (buffer.scalar.bytes(), 0),
        };
        let place = |lane| self.at(access.index, lane).as_int() + i128::from(access.offset);
        let lanes = (0..self.lanes).filter(|lane| active >> lane & 1 == 1 && is_allowed(*lane));
        let addresses: Vec<_> = lanes.map(|lane| (lane, start + place(lane) * i128::from(size))).collect();
        if !addresses.is_empty() {
            let (is_guess, weight) = (self.is_guess(access.index), self.weight);
            self.requests.push(Request { stmt, access, size, addresses, is_guess, weight });
        }
    }

    fn result(&self, stmt: &Stmt, result: Value) -> Lanes {
        let (ty, mut operands) = (self.kernel.type_of(result), Vec::new());
        stmt.operands(|operand| operands.push(*operand));
        let is_whole = operands.iter().chain([&result]).all(|value| !self.kernel.type_of(*value).is_float());
        let computed = |lane| match stmt {
            Stmt::Let(_, op) if is_whole => self.compute(op, ty, lane),
            _ => None,
        };
        let is_guess = operands.iter().any(|operand| self.is_guess(*operand));
        // A guess may be far out of range, and a clamp would then bring all lanes to one place.
        let is_clamped = |values: &Vec<Constant>| {
            let is_clamp = matches!(stmt, Stmt::Let(_, Op::Binary(BinaryOp::Min | BinaryOp::Max, ..)));
            is_guess && is_clamp && values.iter().all(|value| *value == values[0])
        };
        if let Some(values) = (0..self.lanes).map(computed).collect::<Option<_>>().filter(|it| !is_clamped(it)) {
            return Lanes { values, is_guess };
        }
        let guess = |lane| {
            let mut origin = FxHasher::with_seed(result.index());
            operands.iter().for_each(|operand| origin.write_u64(self.at(*operand, lane).bits));
            let hash = origin.finish().wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let bits = match ty {
                Scalar::Bool => hash >> 63,
                _ if ty.bytes() <= 2 => hash >> 56,
                // A round number, so that a run which starts there is aligned.
                _ => hash >> 48 << 5,
            };
            Constant::from_bits(ty, bits)
        };
        Lanes { values: (0..self.lanes).map(guess).collect(), is_guess: true }
    }

    fn compute(&self, op: &Op, ty: Scalar, lane: u32) -> Option<Constant> {
        let (at, block) = (|value: Value| self.at(value, lane), self.kernel.signature.form.block());
        let number = |value: i128| Constant::from_int(ty, value);
        Some(match *op {
            Op::Const(constant) => constant,
            Op::Input(Input::Dim(dim)) => number(self.launch.symbol(Symbol::Dim(dim))),
            Op::Input(Input::Scalar { param, item: 0 }) => number(self.launch.symbol(Symbol::Param(param))),
            Op::Input(Input::BlockIdx(axis)) => number((self.grid[axis as usize] / 2).into()),
            Op::Input(Input::ThreadIdx(axis)) => {
                number((lane / block[..axis as usize].iter().product::<u32>() % block[axis as usize]).into())
            }
            Op::Binary(BinaryOp::Div | BinaryOp::Rem, _, divisor) if at(divisor).bits == 0 => number(0),
            Op::Binary(op, a, b) => arith::binary(op, at(a), at(b)),
            Op::Unary(op, a) => arith::unary(op, at(a)),
            Op::Cast(a) => at(a).cast(ty),
            Op::Bitcast(a) | Op::AssumeUniform(_, a) => Constant::from_bits(ty, at(a).bits),
            Op::Select(condition, a, b) => at(if at(condition).as_bool() { a } else { b }),
            Op::Check(_) => Constant::TRUE,
            _ => return None,
        })
    }
}
