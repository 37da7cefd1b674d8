//! One operation on all lanes, in as few scalar or vector instructions as they allow.

use std::rc::Rc;

use kern_ir::{BinaryOp, Constant, MathFn, Scalar, UnaryOp};

use super::lanes::{has_items, intern, is_affine, scalar_limit};
use super::{Code, Lane, Lanes};
use crate::vir::Type;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Calc {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Fma,
    /// One that [has a polynomial](super::has_polynomial).
    Math(MathFn),
    Cast,
    Bitcast,
    Select,
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub calc: Calc,
    /// The type of the operands, other than a condition.
    pub from: Scalar,
    pub to: Scalar,
}

/// The operands in one lane. Those that the operation lacks are dead.
pub type Task = [Lane; 3];

const IDLE: Task = [Lane::Dead; 3];

/// How many vectors take turns in a long formula.
const IN_FLIGHT: usize = 4;

impl Operation {
    pub fn arity(self) -> usize {
        match self.calc {
            Calc::Fma | Calc::Select => 3,
            Calc::Binary(_) => 2,
            _ => 1,
        }
    }

    fn operand_type(self, i: usize) -> Scalar {
        if self.calc == Calc::Select && i == 0 { Scalar::Bool } else { self.from }
    }

    fn commutes(self) -> bool {
        use BinaryOp::*;
        matches!(self.calc, Calc::Binary(Add | Mul | MulHi | And | Or | Xor | Min | Max | Eq | Ne))
    }

    fn is_shift(self) -> bool {
        matches!(self.calc, Calc::Binary(BinaryOp::Shl | BinaryOp::Shr))
    }
}

impl Code {
    pub fn apply(&mut self, calc: Calc, to: Scalar, operands: &[&Lanes]) -> Lanes {
        let operation = Operation { calc, from: operands[operands.len() - 1].ty, to };
        let each = self.compute(operation, &tasks(operands));
        let likely = if has_items(&each) && !to.is_float() { self.predict(operation, operands) } else { None };
        Lanes { ty: to, each, likely }
    }

    pub fn binary(&mut self, op: BinaryOp, a: &Lanes, b: &Lanes) -> Lanes {
        let calc = Calc::Binary(op);
        if (Operation { calc, from: a.ty, to: a.ty }).commutes() && a.is_static() && !b.is_static() {
            return self.binary(op, b, a);
        }
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) && is_affine(a.ty) {
            let is_non_negative = |lanes: &Lanes| lanes.each.iter().all(|&lane| self.range(lanes.ty, lane).least >= 0);
            let power = b.constant().filter(|divisor| divisor.as_int() > 0 && divisor.bits.is_power_of_two());
            match power {
                Some(power) if is_non_negative(a) && op == BinaryOp::Div => {
                    return self.binary_with(BinaryOp::Shr, a, power.bits.ilog2().into());
                }
                Some(power) if is_non_negative(a) => return self.binary_with(BinaryOp::And, a, power.as_int() - 1),
                _ => {}
            }
        }
        self.apply(calc, op.result(a.ty), &[a, b])
    }

    /// The same, with an integer for the second operand.
    pub fn binary_with(&mut self, op: BinaryOp, a: &Lanes, b: i128) -> Lanes {
        self.binary(op, a, &Lanes::repeat(a.ty, Lane::int(a.ty, b), a.width()))
    }

    /// The same, for one lane.
    pub fn binary_lane(&mut self, op: BinaryOp, ty: Scalar, a: Lane, b: Lane) -> Lane {
        self.binary(op, &Lanes::one(ty, a), &Lanes::one(ty, b)).each[0]
    }

    pub fn both(&mut self, a: Lane, b: Lane) -> Lane {
        self.binary_lane(BinaryOp::And, Scalar::Bool, a, b)
    }

    pub fn not(&mut self, a: &Lanes) -> Lanes {
        self.apply(Calc::Unary(UnaryOp::Not), a.ty, &[a])
    }

    pub fn select(&mut self, condition: &Lanes, a: &Lanes, b: &Lanes) -> Lanes {
        self.apply(Calc::Select, a.ty, &[condition, a, b])
    }

    fn compute(&mut self, operation: Operation, tasks: &[Task]) -> Rc<[Lane]> {
        if let Some(each) = self.in_scalars(operation, tasks) {
            return each;
        }
        let known: Vec<_> = tasks.iter().map(|&task| self.simplify(operation, task)).collect();
        let open: Vec<_> = tasks.iter().zip(&known).map(|(&task, known)| known.map_or(task, |_| IDLE)).collect();
        let mut busy = open.iter().filter(|&&task| task != IDLE);
        let Some(&first) = busy.next() else { return known.into_iter().flatten().collect() };
        let second = busy.clone().all(|task| task[1] == first[1]).then_some(first[1]);
        let constant = second.and_then(|lane| lane.constant(operation.from));
        let computed =
            if busy.all(|&task| task == first) || !operation.has_vector_form(self.isa, second.is_some(), constant) {
                self.one_by_one(operation, &open)
            } else {
                self.in_vectors(operation, &open, constant)
            };
        known.into_iter().zip(computed).map(|(known, computed)| known.unwrap_or(computed)).collect()
    }

    /// Computes without vectors, if the lanes come down to few enough different scalar operations.
    pub(super) fn in_scalars(&mut self, operation: Operation, tasks: &[Task]) -> Option<Rc<[Lane]>> {
        if tasks.len() > 1 && tasks.iter().all(|task| *task == tasks[0]) {
            return Some(std::iter::repeat_n(self.in_scalars(operation, &tasks[..1])?[0], tasks.len()).collect());
        }
        let limit = scalar_limit(if operation.from.is_float() { operation.from } else { operation.to }, tasks.len());
        let mut distinct = Vec::new();
        let mut plans = Vec::with_capacity(tasks.len());
        for &task in tasks {
            if let Some(known) = self.simplify(operation, task) {
                plans.push((Ok(known), 0));
                continue;
            }
            if has_items(&task) {
                return None;
            }
            let (task, offset) = self.take_out_offset(operation, task);
            plans.push((self.simplify(operation, task).ok_or_else(|| intern(&mut distinct, task)), offset));
            if distinct.len() > limit {
                return None;
            }
        }
        let results: Vec<_> = distinct.into_iter().map(|task| self.in_scalar(operation, task)).collect();
        let lane =
            |(plan, offset): (Result<Lane, usize>, i64)| plan.unwrap_or_else(|i| results[i]).plus(operation.to, offset);
        Some(plans.into_iter().map(lane).collect())
    }

    fn in_scalar(&mut self, mut operation: Operation, task: Task) -> Lane {
        let range = self.range_of_result(operation, task);
        let is_non_negative = |lane| self.range(operation.from, lane).least >= 0;
        if matches!(operation.calc, Calc::Binary(BinaryOp::Div | BinaryOp::Rem))
            && is_affine(operation.from)
            && is_non_negative(task[0])
            && is_non_negative(task[1])
        {
            operation.from = operation.from.unsigned();
        }
        let operands: Vec<_> =
            (0..operation.arity()).map(|i| self.scalar(operation.operand_type(i), task[i])).collect();
        let result = self.machine(operation, &operands, task[1].constant(operation.from));
        if let Some(range) = range.filter(|_| !operands.contains(&result)) {
            self.assume(result, range);
        }
        Lane::Scalar(result, 0)
    }

    fn one_by_one(&mut self, operation: Operation, tasks: &[Task]) -> Vec<Lane> {
        let mut distinct = vec![IDLE];
        let places: Vec<_> = tasks.iter().map(|&task| intern(&mut distinct, task)).collect();
        let results: Vec<_> = distinct[1..].iter().map(|&task| self.in_scalar(operation, task)).collect();
        places.into_iter().map(|place| place.checked_sub(1).map_or(Lane::Dead, |i| results[i])).collect()
    }

    /// Computes neighbouring lanes together, unless the different tasks fit in half as many vectors.
    fn in_vectors(&mut self, operation: Operation, tasks: &[Task], constant: Option<Constant>) -> Vec<Lane> {
        let count = self.vector_of(operation).count.min(self.isa.per_vector(operation.to));
        let mut chunks = Vec::new();
        let places: Vec<_> = tasks.chunks(count).map(|chunk| intern(&mut chunks, chunk)).collect();
        let busy = chunks.iter().filter(|chunk| chunk.iter().any(|&task| task != IDLE)).count();

        let mut distinct = Vec::new();
        let renumber = |&(mut task): &Task| {
            if operation.commutes() && task[1] < task[0] {
                task.swap(0, 1);
            }
            let place = (task != IDLE).then(|| intern(&mut distinct, task));
            (distinct.len().div_ceil(count) * 2 <= busy).then_some(place)
        };
        if let Some(places) = tasks.iter().map(renumber).collect::<Option<Vec<_>>>() {
            let results = self.in_flight(operation, &distinct.chunks(count).collect::<Vec<_>>(), constant).concat();
            return places.into_iter().map(|place| place.map_or(Lane::Dead, |i| results[i])).collect();
        }
        let results = self.in_flight(operation, &chunks, constant);
        places.into_iter().flat_map(|place| results[place].clone()).collect()
    }

    /// Computes each chunk. Several vectors take turns in a long formula, whose steps each wait for the one before.
    fn in_flight(&mut self, operation: Operation, chunks: &[&[Task]], constant: Option<Constant>) -> Vec<Vec<Lane>> {
        let mut results = Vec::new();
        for group in chunks.chunks(if matches!(operation.calc, Calc::Math(_)) { IN_FLIGHT } else { 1 }) {
            let mut marks = vec![self.mark()];
            for chunk in group {
                results.push(self.in_vector(operation, chunk, constant));
                marks.push(self.mark());
            }
            self.interleave(&marks);
        }
        results
    }

    /// The vector of an operation's operands.
    fn vector_of(&self, operation: Operation) -> Type {
        self.isa.vector(operation.from)
    }

    fn in_vector(&mut self, operation: Operation, tasks: &[Task], constant: Option<Constant>) -> Vec<Lane> {
        let Some(busy) = tasks.iter().find(|&&task| task != IDLE) else { return vec![Lane::Dead; tasks.len()] };
        let operand = |i: usize| {
            let ty = operation.operand_type(i);
            let lanes: Vec<_> = tasks.iter().map(|task| task[i]).collect();
            if i == 1 && operation.is_shift() && lanes.iter().all(|&lane| lane == Lane::Dead || lane == busy[1]) {
                return self.scalar(ty, busy[1]);
            }
            let vector = self.vector_of(operation);
            self.pack_as(ty, if ty == Scalar::Bool { vector.condition() } else { vector }, &lanes)
        };
        let operands: Vec<_> = (0..operation.arity()).map(operand).collect();
        let result = self.machine(operation, &operands, constant);
        (0..tasks.len() as u8).map(|i| Lane::Item(result, i * operation.result_stride())).collect()
    }
}

/// The operands, lane by lane.
pub fn tasks(operands: &[&Lanes]) -> Vec<Task> {
    let mut tasks = vec![IDLE; operands[0].width()];
    for (i, operand) in operands.iter().enumerate() {
        tasks.iter_mut().zip(operand.each.iter()).for_each(|(task, &lane)| task[i] = lane);
    }
    tasks
}
