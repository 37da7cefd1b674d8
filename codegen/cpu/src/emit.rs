//! From a kernel's tree to a function of the vector IR that runs it a gang of threads at a time.
//!
//! Two things always hold while the tree is walked: the mask says which lanes are active, and code that touches
//! memory runs only if at least one is. A variable holds what the active lanes see; `control` keeps the rest.

mod analysis;
mod atomics;
mod control;
mod entry;
mod items;
mod loops;
mod memory;
mod messages;
mod region;
mod warp;

use std::collections::BTreeMap;

use kern_ir::{BinaryOp, Kernel, MathFn, Op, Scalar, Stmt, UnaryOp, Value};
use rustc_hash::FxHashMap;

pub use entry::emit;

use crate::simd::{Calc, Code, LARGEST_ANGLE, Lane, Lanes, Shape, has_polynomial};
use crate::vir::{self, Type};
use analysis::Analysis;
use control::{Frame, Key};
use entry::{Gang, Prologue};
use region::Saved;

type State = BTreeMap<Key, Lanes>;

struct Emitter<'a> {
    kernel: &'a Kernel,
    analysis: &'a Analysis<'a>,
    code: Code,
    prologue: Prologue,
    gang: Gang,
    values: Vec<Option<Lanes>>,
    state: State,
    /// Whether the current block still needs code.
    is_reachable: bool,
    /// The enclosing places at which lanes can wait, outermost first.
    frames: Vec<Frame>,
    /// What each loop carried when it was last written, by its position, the gang's width and whether it was cold.
    carried: FxHashMap<(u32, usize, bool), BTreeMap<Key, Shape>>,
    /// How many loops enclose the statement.
    depth: u32,
    saved: Saved,
    polls: bool,
}

impl Emitter<'_> {
    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            if self.is_reachable {
                self.statement(stmt);
            }
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value, op) => {
                let lanes = self.operation(self.kernel.type_of(*value), op);
                self.define(*value, lanes);
            }
            Stmt::Set(var, value) => {
                let lanes = self.value(*value);
                self.state.insert(Key::Var(*var), lanes);
            }
            Stmt::Load { results, access } => {
                let loaded = self.load(access, results.len());
                results.iter().zip(loaded).for_each(|(&result, lanes)| self.define(result, lanes));
            }
            Stmt::Store { values, access } => self.store(access, values),
            Stmt::If { condition, then, otherwise, .. } => self.emit_if(stmt, *condition, then, otherwise),
            Stmt::Loop { body, .. } => self.emit_loop(stmt, body),
            Stmt::For(counted) => match (self.analysis.items(counted), self.value(counted.end).constant()) {
                (Some(items), Some(end)) => self.emit_items(stmt, counted, items, end.bits as usize),
                _ => self.emit_for(stmt, counted),
            },
            Stmt::Scope { label, body } if self.analysis.is_region(*label) => self.region(stmt, *label, body),
            Stmt::Scope { label, body } => self.scope_of(stmt, Some(*label), |this, _| this.block(body)),
            Stmt::Exit { label, .. } => self.exit(self.depth_of(*label)),
            Stmt::Fence => self.code.effect(vir::Op::Fence, &[]),
            Stmt::Print { site, arguments } => self.print(*site, arguments),
            // What is left to wait for lies within one gang, whose lanes keep in step.
            Stmt::Sync { .. } | Stmt::RequireUniform { .. } => {}
        }
    }

    fn operation(&mut self, ty: Scalar, op: &Op) -> Lanes {
        match *op {
            Op::Const(constant) => self.uniform(ty, Lane::Const(constant.bits)),
            Op::Input(input) => self.input(ty, input),
            Op::Get(var) => self.state.get(&Key::Var(var)).cloned().unwrap_or_else(|| self.uniform(ty, Lane::Const(0))),
            Op::Unary(op, a) => self.apply(Calc::Unary(op), ty, &[a]),
            Op::Binary(BinaryOp::Rem, a, b) if ty.is_float() => {
                let (arguments, mask) = (self.values(&[a, b]), self.mask());
                self.call_libm("fmod", &arguments, &mask)
            }
            Op::Binary(op, a, b) => {
                let (a, b) = (self.value(a), self.value(b));
                self.code.binary(op, &a, &b)
            }
            Op::Fma(a, b, c) => self.apply(Calc::Fma, ty, &[a, b, c]),
            Op::Math(function, ref arguments) => self.math(function.exact(), arguments),
            Op::Cast(a) => {
                let a = self.value(a);
                self.code.cast(&a, ty)
            }
            Op::Bitcast(a) => self.apply(Calc::Bitcast, ty, &[a]),
            Op::Select(condition, a, b) => self.apply(Calc::Select, ty, &[condition, a, b]),
            Op::Check(ref check) => self.check(check),
            Op::Atomic { op, ref access, ref operands } => self.atomic(op, access, operands),
            Op::Shuffle { mode, value, lane, width, .. } => self.shuffle(mode, value, lane, width as usize),
            Op::Ballot { flag, width, .. } => self.ballot(flag, width as usize),
            Op::AssumeUniform(group, value) => self.assume_uniform(group, value),
        }
    }

    fn define(&mut self, value: Value, lanes: Lanes) {
        self.save_value(value, &lanes);
        self.values[value.index()] = Some(lanes);
    }

    /// A value in all lanes that it was defined for.
    fn whole_value(&mut self, value: Value) -> Lanes {
        let known = self.restore_value(value).or_else(|| self.values[value.index()].clone());
        known.map_or_else(
            || self.uniform(self.kernel.type_of(value), Lane::Const(0)),
            |it| it.spread_to(self.gang.width),
        )
    }

    /// A value in the lanes that may be active.
    fn value(&mut self, value: Value) -> Lanes {
        self.whole_value(value).under(&self.state[&Key::Mask])
    }

    fn values(&mut self, values: &[Value]) -> Vec<Lanes> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn mask(&self) -> Lanes {
        self.state[&Key::Mask].clone()
    }

    fn uniform(&self, ty: Scalar, lane: Lane) -> Lanes {
        Lanes::repeat(ty, lane, self.gang.width)
    }

    fn apply(&mut self, calc: Calc, ty: Scalar, operands: &[Value]) -> Lanes {
        let operands = self.values(operands);
        self.code.apply(calc, ty, &operands.iter().collect::<Vec<_>>())
    }

    fn math(&mut self, function: MathFn, arguments: &[Value]) -> Lanes {
        let (arguments, mask) = (self.values(arguments), self.mask());
        let (x, ty) = (&arguments[0], arguments[0].ty);
        match function {
            MathFn::FastDiv => self.code.binary(BinaryOp::Div, x, &arguments[1]),
            MathFn::Rsqrt => {
                let root = self.code.apply(Calc::Unary(UnaryOp::Sqrt), ty, &[x]);
                self.code.binary(BinaryOp::Div, &self.uniform(ty, Lane::int(ty, 1)), &root)
            }
            _ if ty != Scalar::F32 || !has_polynomial(function) => self.call_libm(function.name(), &arguments, &mask),
            MathFn::Sin | MathFn::Cos => self.circular(function, x),
            _ => self.code.apply(Calc::Math(function), ty, &[x]),
        }
    }

    /// `sin` or `cos`: the polynomial, but for the lanes whose angle is too large for it.
    fn circular(&mut self, function: MathFn, x: &Lanes) -> Lanes {
        let near = self.code.apply(Calc::Math(function), x.ty, &[x]);
        let size = self.code.apply(Calc::Unary(UnaryOp::Abs), x.ty, &[x]);
        let limit = self.uniform(x.ty, Lane::Const(LARGEST_ANGLE.to_bits().into()));
        let is_large = self.code.binary(BinaryOp::Lt, &limit, &size);
        let is_large = self.code.binary(BinaryOp::And, &self.mask(), &is_large);
        if is_large.each.iter().all(|lane| lane.is_off()) {
            return near;
        }
        let (large, small) = (self.code.cold_block(), self.code.new_block());
        self.code.branch_on_any(&is_large, large, small);
        self.code.block = large;
        let mixed = self.in_cold_code(|this| {
            let far = this.call_libm(function.name(), std::slice::from_ref(x), &is_large);
            this.code.select(&is_large, &far, &near)
        });
        self.code.merge(vec![(small, vec![near]), (self.code.block, vec![mixed])]).remove(0)
    }

    /// Calls the C library's function of this name, for `f64`, in each active lane.
    fn call_libm(&mut self, name: &str, arguments: &[Lanes], mask: &Lanes) -> Lanes {
        let ty = arguments[0].ty;
        let name = if ty == Scalar::F32 { format!("{name}f") } else { name.to_owned() };
        let call = |code: &mut Code, arguments: Vec<Lanes>| {
            let arguments: Vec<_> = arguments.iter().map(|argument| code.scalar(ty, argument.each[0])).collect();
            let result = code.op(vir::Op::Call(name.as_str().into()), Type::of(ty), &arguments);
            vec![Lanes::one(ty, Lane::Scalar(result, 0))]
        };
        match arguments.iter().map(|lanes| Some(Lanes::one(ty, lanes.uniform()?))).collect() {
            Some(shared) => Lanes::repeat(ty, call(&mut self.code, shared)[0].each[0], mask.width()),
            None => self.code.each_lane(mask, &arguments.iter().collect::<Vec<_>>(), call).remove(0),
        }
    }

    /// Writes code that seldom runs.
    fn in_cold_code<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let was_cold = std::mem::replace(&mut self.code.cold, true);
        let result = write(self);
        self.code.cold = was_cold;
        result
    }
}
