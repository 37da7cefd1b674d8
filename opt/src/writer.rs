//! What the passes that rewrite a kernel share: a builder that computes nothing twice, and facts about the old tree.
//!
//! The builder does hash-consing, which is value numbering within scopes, with constant folding and algebraic
//! identities:
//!
//! ```text
//! v2 = v0 + v1         v2 = v0 + v1
//! v3 = v1 + v0    =>   (v3 is v2)
//! v4 = v3 * 1          (v4 is v2)
//! ```

use kern_ir::{
    BinaryOp, Block, Builder, Check, Constant, For, Input, Kernel, Loc, Node, Op, Scalar, Signature, SiteId, Stmt,
    Symbol, Term, UnaryOp, Value, walk, walk_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Writes a new body for a kernel. An operation that is already in scope gives its old value.
pub struct Writer {
    pub b: Builder,
    known: FxHashMap<(Scalar, Op), Value>,
    /// The keys of `known`, in the order in which they came.
    trail: Vec<(Scalar, Op)>,
}

/// The symbol that a guard knows an input by, if that is a dimension or an integer parameter.
pub fn symbol_of(kernel: &Kernel, input: Input) -> Option<Symbol> {
    match input {
        Input::Dim(dim) => Some(Symbol::Dim(dim)),
        Input::Scalar { param, .. } => {
            let element = &kernel.signature.params[param as usize].element;
            (element.shape.is_empty() && element.scalar.is_int()).then_some(Symbol::Param(param))
        }
        Input::Tid(_) | Input::ThreadIdx(_) | Input::BlockIdx(_) => None,
    }
}

/// Whether it is the last dimension of an array that has several.
pub fn is_row_length(signature: &Signature, symbol: Symbol) -> bool {
    let is_it = |term: &Term| signature.formulas.node(*term) == Node::Symbol(symbol);
    signature.shapes().any(|(_, shape)| shape.len() > 1 && shape.last().is_some_and(is_it))
}

pub fn has_loops(kernel: &Kernel) -> bool {
    kernel.body.iter().any(|stmt| stmt.any(&mut |stmt| matches!(stmt, Stmt::For(_) | Stmt::Loop { .. })))
}

pub fn is_innermost(counted: &For) -> bool {
    !counted.body.iter().any(|stmt| stmt.any(&mut |stmt| matches!(stmt, Stmt::For(_) | Stmt::Loop { .. })))
}

/// The values of a loop that may change between its iterations. A statement that `is_steady` gives the same of the same
/// operands.
pub fn varying(counted: &For, is_steady: impl Fn(&Stmt) -> bool) -> FxHashSet<Value> {
    let mut varying = FxHashSet::from_iter([counted.counter]);
    walk(&counted.body, &mut |stmt| {
        let mut varies = !is_steady(stmt);
        stmt.operands(|operand| varies |= varying.contains(operand));
        varying.extend(stmt.results().iter().filter(|_| varies));
    });
    varying
}

/// Whether a statement only computes or checks.
pub fn is_steady(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Let(_, op) if op.is_pure() || matches!(op, Op::Check(_)))
}

/// The operation that defines each value, where a `Let` does.
pub fn definitions(kernel: &Kernel) -> Vec<Option<&Op>> {
    let mut definitions = vec![None; kernel.values.len()];
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Let(value, op) = stmt {
            definitions[value.index()] = Some(op);
        }
    });
    definitions
}

/// For each value, the first that is computed in the same way, where each loop's counter stands for the value that
/// `counter` gives.
pub fn value_numbers(kernel: &Kernel, counter: impl Fn(&For) -> Value) -> Vec<Value> {
    let (mut numbers, mut known): (Vec<_>, _) =
        ((0..kernel.values.len() as u32).map(Value).collect(), FxHashMap::default());
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::For(counted) => numbers[counted.counter.index()] = numbers[counter(counted).index()],
        Stmt::Let(value, Op::Check(check)) => numbers[value.index()] = numbers[check.condition.index()],
        Stmt::Let(value, op) if op.is_pure() => {
            let mut op = op.clone();
            op.operands_mut(|operand| *operand = numbers[operand.index()]);
            if let Op::Binary(binary, a, b) = op
                && commutes(binary)
            {
                op = Op::Binary(binary, a.min(b), a.max(b));
            }
            numbers[value.index()] = *known.entry((kernel.type_of(*value), op)).or_insert(*value);
        }
        _ => {}
    });
    numbers
}

/// Puts each value's replacement in its place, wherever it is read.
pub fn substitute(block: &mut [Stmt], replacements: &FxHashMap<Value, Value>) {
    if !replacements.is_empty() {
        walk_mut(block, &mut |stmt| stmt.operands_mut(|value| *value = *replacements.get(value).unwrap_or(value)));
    }
}

/// Writes a kernel's body anew. `write` appends what takes the place of each statement, whose own blocks it has met.
pub fn rewrite(mut kernel: Kernel, write: &mut impl FnMut(&mut Builder, Stmt)) -> Kernel {
    let body = std::mem::take(&mut kernel.body);
    let mut b = Builder::new(kernel);
    append(&mut b, body, write);
    b.finish()
}

/// The same for one block.
pub fn append(b: &mut Builder, block: Block, write: &mut impl FnMut(&mut Builder, Stmt)) {
    for mut stmt in block {
        for nested in stmt.blocks_mut() {
            b.open();
            append(b, std::mem::take(nested), write);
            *nested = b.close();
        }
        write(b, stmt);
    }
}

/// A statement without its nested blocks, which may be large.
pub fn head(stmt: &Stmt) -> Stmt {
    let body = Block::new();
    match stmt {
        Stmt::If { condition, loc, .. } => {
            Stmt::If { condition: *condition, then: body, otherwise: Block::new(), loc: *loc }
        }
        Stmt::Loop { loc, .. } => Stmt::Loop { body, loc: *loc },
        Stmt::For(counted) => Stmt::For(For { body, ..*counted }),
        Stmt::Scope { label, .. } => Stmt::Scope { label: *label, body },
        other => other.clone(),
    }
}

/// Whether a loop has any iteration.
pub fn runs(b: &mut Builder, counted: &For) -> Value {
    b.binary(if counted.inclusive { BinaryOp::Le } else { BinaryOp::Lt }, counted.start, counted.end)
}

/// The counter of a plain loop's last iteration, if it has any.
pub fn last_counter(b: &mut Builder, counted: &For) -> Value {
    let ty = b.type_of(counted.counter);
    let [start, end, step] = [counted.start, counted.end, counted.step].map(|bound| b.cast(bound, ty.unsigned()));
    let before_end = b.with(BinaryOp::Sub, end, 1);
    let span = b.binary(BinaryOp::Sub, before_end, start);
    let spare = b.binary(BinaryOp::Rem, span, step);
    let last = b.binary(BinaryOp::Sub, before_end, spare);
    b.cast(last, ty)
}

pub fn commutes(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(op, Add | Mul | MulHi | And | Or | Xor | Min | Max | Eq | Ne)
}

impl Writer {
    /// The new kernel has the tables of the old one, but none of its values.
    pub fn new(old: &Kernel) -> Writer {
        let kernel = Kernel {
            signature: old.signature.clone(),
            body: Block::new(),
            values: Vec::new(),
            vars: old.vars.clone(),
            buffers: old.buffers.clone(),
            sites: old.sites.clone(),
            places: old.places.clone(),
            sources: old.sources.clone(),
            ..*old
        };
        Writer { b: Builder::new(kernel), known: FxHashMap::default(), trail: Vec::new() }
    }

    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    /// Forgets the values that were defined since `mark`, as they go out of scope.
    pub fn forget(&mut self, mark: usize) {
        for key in self.trail.drain(mark..) {
            self.known.remove(&key);
        }
    }

    /// Starts a nested block. It gives the mark that [`Writer::close`] takes.
    pub fn open(&mut self) -> usize {
        self.b.open();
        self.mark()
    }

    pub fn close(&mut self, mark: usize) -> Block {
        self.forget(mark);
        self.b.close()
    }

    fn remembered(&mut self, key: (Scalar, Op), op: Op) -> Value {
        if let Some(value) = self.known.get(&key) {
            return *value;
        }
        let value = self.b.define(key.0, op);
        self.known.insert(key.clone(), value);
        self.trail.push(key);
        value
    }

    /// Defines any operation. A check that is sure to pass, or that has been made, is not made.
    pub fn op(&mut self, ty: Scalar, mut op: Op) -> Value {
        match op {
            Op::Check(Check { condition, .. }) if self.b.as_constant(condition) == Some(Constant::TRUE) => condition,
            Op::Check(Check { condition, .. }) => {
                let any = Check { condition, site: SiteId(0), arguments: Vec::new(), thread: Vec::new() };
                self.remembered((ty, Op::Check(any)), op)
            }
            Op::Shuffle { value, .. } if self.b.as_constant(value).is_some() => value,
            // A group that gets here together got to the earlier one together too.
            Op::Shuffle { mode, value, lane, width, .. } => {
                self.remembered((ty, Op::Shuffle { mode, value, lane, width, loc: Loc::KERNEL }), op)
            }
            _ if !op.is_pure() => self.b.define(ty, op),
            _ => {
                if let Some(constant) = self.b.fold(ty, &op) {
                    op = Op::Const(constant);
                }
                if let Op::Binary(binary, a, b) = &mut op
                    && commutes(*binary)
                    && (self.b.as_constant(*a).is_some(), *a) > (self.b.as_constant(*b).is_some(), *b)
                {
                    std::mem::swap(a, b);
                }
                self.identity(ty, &op).unwrap_or_else(|| self.remembered((ty, op.clone()), op))
            }
        }
    }

    pub fn constant(&mut self, constant: impl Into<Constant>) -> Value {
        let constant = constant.into();
        self.op(constant.ty, Op::Const(constant))
    }

    pub fn int(&mut self, ty: Scalar, value: i128) -> Value {
        self.constant(Constant::from_int(ty, value))
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.op(op.result(self.b.type_of(a)), Op::Binary(op, a, b))
    }

    pub fn cast(&mut self, a: Value, to: Scalar) -> Value {
        self.op(to, Op::Cast(a))
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.op(self.b.type_of(a), Op::Unary(UnaryOp::Not, a))
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        self.op(self.b.type_of(a), Op::Select(condition, a, b))
    }

    /// A simpler way to the same bits.
    fn identity(&mut self, ty: Scalar, op: &Op) -> Option<Value> {
        match *op {
            Op::Binary(op, a, b) if self.b.type_of(a).is_float() => {
                // Dividing by a power of two is multiplying by its inverse, exactly.
                let divisor = self.b.as_constant(b).filter(|_| op == BinaryOp::Div)?.as_float();
                let inverse = Constant::from_float(ty, 1.0 / divisor);
                let is_power =
                    divisor.to_bits() << 12 == 0 && divisor.is_normal() && inverse.as_float() * divisor == 1.0;
                is_power.then(|| self.constant(inverse)).map(|inverse| self.binary(BinaryOp::Mul, a, inverse))
            }
            Op::Binary(op, a, b) => self.int_identity(op, a, b),
            Op::Unary(UnaryOp::Not, a) => match self.b.definition(a)? {
                Op::Unary(UnaryOp::Not, inner) => Some(*inner),
                _ => None,
            },
            Op::Cast(a) | Op::Bitcast(a) if self.b.type_of(a) == ty => Some(a),
            Op::Cast(a) => {
                let &Op::Cast(inner) = self.b.definition(a)? else { return None };
                let (first, middle) = (self.b.type_of(inner), self.b.type_of(a));
                let keeps_low_bits = first.is_int() && middle.is_int() && ty.is_int() && ty.bits() <= middle.bits();
                (first.widens_to(middle) || keeps_low_bits).then(|| self.cast(inner, ty))
            }
            Op::Select(condition, a, b) => match [condition, a, b].map(|value| self.b.as_constant(value)) {
                [Some(known), ..] => Some(if known.as_bool() { a } else { b }),
                _ if a == b => Some(a),
                [_, _, Some(Constant::FALSE)] => Some(self.binary(BinaryOp::And, condition, a)),
                [_, Some(Constant::TRUE), _] => Some(self.binary(BinaryOp::Or, condition, b)),
                _ => None,
            },
            _ => None,
        }
    }

    fn int_identity(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        use BinaryOp::*;
        let ty = self.b.type_of(a);
        if a == b {
            return match op {
                And | Or | Min | Max => Some(a),
                Sub | Xor => Some(self.int(ty, 0)),
                Eq | Le | Ne | Lt | Below => Some(self.constant(matches!(op, Eq | Le))),
                _ => None,
            };
        }
        let constant = self.b.as_constant(b)?;
        match (op, constant.as_int(), constant == Constant::from_int(ty, -1)) {
            (Add | Sub | Or | Xor | Shl | Shr, 0, _) | (Mul | Div, 1, _) | (And, _, true) => Some(a),
            (Mul | And, 0, _) | (Or, _, true) => Some(b),
            (Rem, 1, _) => Some(self.int(ty, 0)),
            _ => None,
        }
    }
}
