//! Does before a branch what its arms would, where neighbours take different arms anyway: speculative execution.
//!
//! A thread's items then load a word together and share a reciprocal, and what is left of the branch becomes a select.
//! A load is safe where an array of the same shape is accessed at the same place whichever arm is taken.
//!
//! ```text
//! if mask[i] { s += exp(x[i]) }   =>   t = exp(x[i]); if mask[i] { s += t }
//! ```

use kern_ir::{BinaryOp, Block, Kernel, MathFn, Op, ParamKind, Scalar, Stmt, Storage, Term, UnaryOp, Value};
use rustc_hash::FxHashSet;

use super::agreement::Agreement;
use super::arms::computation_of;
use super::overlap::is_passive;
use super::strides::Strides;
use crate::simplify;
use crate::writer::{definitions, value_numbers};

/// How far into a condition it looks.
const DEPTH: u32 = 4;
const MOST_STATEMENTS: usize = 24;

/// An array's shape and the scalars of each element, and an access's index, offset, condition and scalars.
type Place<'k> = (&'k [Term], u32, Value, i32, Value, usize);

struct Hoister<'k> {
    kernel: &'k Kernel,
    definitions: Vec<Option<&'k Op>>,
    numbers: Vec<Value>,
    along: Strides,
    neighbours: Agreement,
    has_hoisted: bool,
}

pub fn hoist_from_arms(kernel: Kernel) -> Kernel {
    if !kernel.body.iter().any(|stmt| stmt.any(&mut |stmt| matches!(stmt, Stmt::If { .. }))) {
        return kernel;
    }
    let mut hoister = Hoister {
        kernel: &kernel,
        definitions: definitions(&kernel),
        numbers: value_numbers(&kernel, |counted| counted.counter),
        along: Strides::between_threads(&kernel),
        neighbours: Agreement::of(&kernel, 2).apart_in(&kernel, 1),
        has_hoisted: false,
    };
    let body = hoister.block(kernel.body.clone());
    // This gives the values that are computed again numbers of their own.
    if hoister.has_hoisted { simplify::once(&Kernel { body, ..kernel }) } else { kernel }
}

impl<'k> Hoister<'k> {
    fn block(&mut self, block: Block) -> Block {
        // After an exit, it may be the way there that keeps an unchecked access in bounds.
        let may_exit = block.iter().any(|stmt| stmt.any(&mut |stmt| matches!(stmt, Stmt::Exit { .. })));
        let places: FxHashSet<_> = block.iter().filter(|_| !may_exit).filter_map(|stmt| self.place(stmt)).collect();
        let mut new = Block::new();
        for mut stmt in block {
            // An arm that stores is often taken by few, and then saves most of the traffic.
            let mut is_active = |stmt: &Stmt| !is_passive(self.kernel, stmt) && !matches!(stmt, Stmt::If { .. });
            let suits = matches!(stmt, Stmt::If { condition, .. } if self.is_erratic(condition, DEPTH))
                && !stmt.any(&mut is_active);
            let before = new.len();
            for nested in stmt.blocks_mut() {
                if suits {
                    new.extend(self.take_loads(nested, &places));
                    new.extend(self.take_arithmetic(nested));
                }
                *nested = self.block(std::mem::take(nested));
            }
            self.has_hoisted |= new.len() > before;
            new.push(stmt);
        }
        new
    }

    fn take_loads(&self, arm: &mut Block, safe: &FxHashSet<Place<'k>>) -> Block {
        let loads: Block = arm.extract_if(.., |stmt| self.place(stmt).is_some_and(|it| safe.contains(&it))).collect();
        let accesses = loads.iter().filter_map(Stmt::access);
        accesses
            .flat_map(|access| computation_of([access.index, access.allowed], arm))
            .chain(loads.iter().cloned())
            .collect()
    }

    /// All that needs no variable or check, if the arm is short and has nothing slow.
    fn take_arithmetic(&self, arm: &mut Block) -> Block {
        let is_quick = |stmt: &Stmt| match *stmt {
            Stmt::Let(result, Op::Math(function, _)) => function == MathFn::Exp && self.is_single(result),
            // A divisor of an item's own may be 0 where the branch is not taken, and that is slow.
            Stmt::Let(_, Op::Binary(BinaryOp::Div, _, by)) => self.is_single(by) && self.neighbours.on(by),
            Stmt::Let(_, Op::Binary(BinaryOp::Rem, ..) | Op::Unary(UnaryOp::Sqrt, _) | Op::AssumeUniform(..)) => false,
            _ => matches!(stmt, Stmt::Let(..) | Stmt::Set(..)),
        };
        if arm.len() > MOST_STATEMENTS || !arm.iter().all(is_quick) {
            return Block::new();
        }
        let mut left = FxHashSet::<Value>::default();
        let is_free = |stmt: &mut Stmt| {
            let mut is_free = matches!(stmt, Stmt::Let(_, op) if op.is_pure());
            stmt.operands(|operand| is_free &= !left.contains(operand));
            left.extend(stmt.results().iter().filter(|_| !is_free));
            is_free
        };
        arm.extract_if(.., is_free).collect()
    }

    fn is_single(&self, value: Value) -> bool {
        self.kernel.type_of(value) == Scalar::F32
    }

    /// Only for an access of a parameter in which neighbours are near.
    fn place(&self, stmt: &Stmt) -> Option<Place<'k>> {
        let (Stmt::Load { results: values, access } | Stmt::Store { values, access }) = stmt else { return None };
        let Storage::Param(param) = self.kernel.buffer(access.buffer).storage else { return None };
        let param = &self.kernel.signature.params[param as usize];
        let ParamKind::Array { shape, .. } = &param.kind else { return None };
        let [index, allowed] = [access.index, access.allowed].map(|value| self.numbers[value.index()]);
        let place = (shape.terms(), param.element.count(), index, access.offset, allowed, values.len());
        self.along.step(access.index).map(|_| place)
    }

    /// Whether a condition is more than a bound on the thread's index, which whole warps pass or fail together.
    fn is_erratic(&self, condition: Value, depth: u32) -> bool {
        match self.definitions[condition.index()].filter(|_| depth > 0) {
            Some(&Op::Unary(UnaryOp::Not, a)) => self.is_erratic(a, depth - 1),
            Some(&Op::Binary(BinaryOp::And | BinaryOp::Or, a, b)) => {
                self.is_erratic(a, depth - 1) || self.is_erratic(b, depth - 1)
            }
            Some(&Op::Binary(_, a, b)) => self.along.of(a).is_none() || self.along.of(b).is_none(),
            _ => self.along.of(condition).is_none(),
        }
    }
}
