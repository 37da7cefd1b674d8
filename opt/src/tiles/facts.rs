//! What can be said of a kernel's integers before it runs: which ones the launcher can compute, and what divides them.

use kern_ir::{BinaryOp, FaultKind, Formulas, Input, Kernel, Node, Op, Scalar, Stmt, Symbol, Term, Value, Var, walk};
use rustc_hash::FxHashMap;

use super::layout::common_power_of_two;
use crate::writer::{definitions, is_row_length};

/// How many operations deep a value is followed.
const DEPTH: u32 = 12;

pub struct Facts<'k> {
    kernel: &'k Kernel,
    definitions: Vec<Option<&'k Op>>,
    /// Each counter's start and step.
    counters: FxHashMap<Value, [Value; 2]>,
    assigned: FxHashMap<Var, Vec<Value>>,
}

impl<'k> Facts<'k> {
    pub fn of(kernel: &'k Kernel) -> Facts<'k> {
        let (mut counters, mut assigned) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        walk(&kernel.body, &mut |stmt| match stmt {
            Stmt::For(counted) => _ = counters.insert(counted.counter, [counted.start, counted.step]),
            Stmt::Set(var, value) => assigned.entry(*var).or_default().push(*value),
            _ => {}
        });
        Facts { kernel, definitions: definitions(kernel), counters, assigned }
    }

    pub fn definition(&self, value: Value) -> Option<&'k Op> {
        *self.definitions.get(value.index())?
    }

    pub fn constant(&self, value: Value) -> Option<i128> {
        if let Op::Const(constant) = self.definition(value)? { Some(constant.as_int()) } else { None }
    }

    /// An `i64` as the launcher would compute it.
    pub fn term(&self, value: Value, formulas: &mut Formulas) -> Option<Term> {
        self.term_within(value, formulas, DEPTH)
    }

    fn term_within(&self, value: Value, formulas: &mut Formulas, depth: u32) -> Option<Term> {
        use BinaryOp::*;
        let (ty, mut term) = (self.kernel.type_of(value), |of| self.term_within(of, formulas, depth.checked_sub(1)?));
        let node = match *self.definition(value).filter(|_| ty.is_int())? {
            Op::Const(constant) => Node::Const(constant),
            Op::Input(Input::Dim(dim)) => Node::Symbol(Symbol::Dim(dim)),
            Op::Input(Input::Scalar { param, .. })
                if self.kernel.signature.params[param as usize].element.shape.is_empty() =>
            {
                Node::Symbol(Symbol::Param(param))
            }
            Op::Binary(op @ (Add | Sub | Mul | Div | Min | Max), a, b) => Node::Binary(op, term(a)?, term(b)?),
            Op::Cast(a) => Node::Cast(term(a)?),
            _ => return None,
        };
        Some(formulas.add(node, ty))
    }

    /// The clauses under which an `i64` is a multiple of a power of two, if some are known.
    pub fn multiple(&self, value: Value, of: u32, formulas: &mut Formulas) -> Option<Vec<Term>> {
        self.multiple_within(value, of, formulas, DEPTH)
    }

    fn multiple_within(&self, value: Value, of: u32, formulas: &mut Formulas, depth: u32) -> Option<Vec<Term>> {
        use BinaryOp::*;
        if of == 1 {
            return Some(Vec::new());
        }
        let mut part = |value, of| self.multiple_within(value, of, formulas, depth.checked_sub(1)?);
        let mut both = |[a, b]: [Value; 2]| Some([part(a, of)?, part(b, of)?].concat());
        let left_after = |factor: i128| of / common_power_of_two([of, factor as u32]);
        match self.definition(value) {
            None => both(*self.counters.get(&value)?),
            Some(Op::Const(constant)) => (left_after(constant.as_int()) == 1).then(Vec::new),
            Some(&Op::Select(passed, step, _)) if self.is_sure_step(passed, step) => part(step, of),
            Some(&(Op::Binary(Add | Sub | Min | Max, a, b) | Op::Select(_, a, b))) => both([a, b]),
            Some(&Op::Binary(Mul, a, b)) => match [a, b].map(|factor| self.constant(factor)) {
                [Some(factor), _] => part(b, left_after(factor)),
                [_, Some(factor)] => part(a, left_after(factor)),
                // The length of a row is likelier to be round than a number of rows.
                _ => {
                    let order =
                        if self.has_row_length(a, depth) && !self.has_row_length(b, depth) { [a, b] } else { [b, a] };
                    order.map(|it| part(it, of)).into_iter().flatten().min_by_key(|clauses| !clauses.is_empty())
                }
            },
            Some(_) => {
                let term = self.term(value, formulas).filter(|term| formulas.type_of(*term) == Scalar::I64)?;
                let [mask, zero] = [of - 1, 0].map(|number| formulas.constant(i64::from(number)));
                let rest = formulas.binary(And, term, mask);
                Some(vec![formulas.binary(Eq, rest, zero)])
            }
        }
    }

    fn has_row_length(&self, value: Value, depth: u32) -> bool {
        match self.definition(value).filter(|_| depth > 0) {
            Some(&Op::Input(Input::Dim(dim))) => is_row_length(&self.kernel.signature, Symbol::Dim(dim)),
            Some(&Op::Binary(BinaryOp::Mul, a, b)) => [a, b].iter().any(|it| self.has_row_length(*it, depth - 1)),
            _ => false,
        }
    }

    /// Whether `passed` is the check of a loop's step, and cannot fail.
    fn is_sure_step(&self, passed: Value, step: Value) -> bool {
        matches!(self.definition(passed), Some(Op::Check(check)) if self.kernel.site(check.site).fault == Some(FaultKind::Step))
            && self.is_positive(step)
    }

    /// Whether it is a product of positive constants and of the grid's extents, none of which is 0 in a launch.
    fn is_positive(&self, value: Value) -> bool {
        let mut formulas = self.kernel.signature.formulas.clone();
        let is_extent =
            self.term(value, &mut formulas).is_some_and(|term| self.kernel.signature.form.extents().contains(&term));
        match self.definition(value) {
            Some(&Op::Binary(BinaryOp::Mul, a, b)) if !is_extent => self.is_positive(a) && self.is_positive(b),
            _ => is_extent || self.constant(value).is_some_and(|factor| (1..=1 << 16).contains(&factor)),
        }
    }

    /// The axes of `block_idx` that a value is computed from, as bits.
    pub fn block_axes(&self, value: Value) -> u32 {
        let (mut axes, mut pending, mut seen) = (0, vec![value], rustc_hash::FxHashSet::default());
        while let Some(value) = pending.pop() {
            match self.definition(value).filter(|_| seen.insert(value)) {
                Some(Op::Input(Input::BlockIdx(axis))) => axes |= 1 << axis,
                Some(Op::Get(var)) => pending.extend(self.assigned.get(var).into_iter().flatten()),
                Some(op) => op.operands(|operand| pending.push(*operand)),
                None => {}
            }
        }
        axes
    }
}

/// The clause that an array starts at a multiple of `bytes`.
pub fn aligned(param: u32, bytes: u32, formulas: &mut Formulas) -> Term {
    let address = formulas.add(Node::Symbol(Symbol::Address(param)), Scalar::U64);
    let [mask, zero] =
        [bytes - 1, 0].map(|number| formulas.constant(kern_ir::Constant::from_int(Scalar::U64, number.into())));
    let rest = formulas.binary(BinaryOp::And, address, mask);
    formulas.binary(BinaryOp::Eq, rest, zero)
}
