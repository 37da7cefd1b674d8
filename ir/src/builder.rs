//! Writing a kernel's tree statement by statement, with constants folded on the way.

use crate::{
    Access, BinaryOp, Block, BufferId, Constant, For, Input, Kernel, Loc, Node, Op, Scalar, Stmt, Symbol, Term,
    UnaryOp, Unroll, Value, Var, arith,
};

/// Appends statements to the innermost open block. An operation on constants becomes a constant.
pub struct Builder {
    pub kernel: Kernel,
    /// The blocks around the current one, outermost first.
    outer: Vec<Block>,
    current: Block,
    /// The pure operation that defines each value, where one does.
    definitions: Vec<Option<Op>>,
}

impl Builder {
    /// Starts a new body for `kernel`, whose tables stay.
    pub fn new(kernel: Kernel) -> Builder {
        Builder { kernel, outer: Vec::new(), current: Vec::new(), definitions: Vec::new() }
    }

    pub fn finish(mut self) -> Kernel {
        self.kernel.body = self.current;
        self.kernel
    }

    pub fn type_of(&self, value: Value) -> Scalar {
        self.kernel.type_of(value)
    }

    /// Appends a statement, unless the block has ended in an exit.
    pub fn push(&mut self, stmt: Stmt) {
        if let Stmt::Let(value, op) = &stmt
            && op.is_pure()
        {
            self.definitions.resize(self.kernel.values.len(), None);
            self.definitions[value.index()] = Some(op.clone());
        }
        if !self.has_exited() {
            self.current.push(stmt);
        }
    }

    /// Appends a block that was closed, in place of the statement that would have held it.
    pub fn extend(&mut self, block: Block) {
        if !self.has_exited() {
            self.current.extend(block);
        }
    }

    /// Whether the end of the current block cannot be reached.
    pub fn has_exited(&self) -> bool {
        matches!(self.current.last(), Some(Stmt::Exit { .. }))
    }

    /// Starts a nested block, which [`Builder::close`] returns.
    pub fn open(&mut self) {
        self.outer.push(std::mem::take(&mut self.current));
    }

    pub fn close(&mut self) -> Block {
        std::mem::replace(&mut self.current, self.outer.pop().unwrap_or_default())
    }

    /// Closes a block that runs only if `condition` holds.
    pub fn close_if(&mut self, condition: Value, loc: Loc) {
        let then = self.close();
        match self.as_constant(condition) {
            Some(known) if known.as_bool() => self.extend(then),
            Some(_) => {}
            None => self.push(Stmt::If { condition, then, otherwise: Block::new(), loc }),
        }
    }

    /// Closes the body of a loop whose counter cannot wrap, and which is to stay a loop.
    pub fn close_for(&mut self, counter: Value, [start, end, step]: [Value; 3], loc: Loc) {
        let (body, unroll) = (self.close(), Unroll::By(1));
        self.push(Stmt::For(For { counter, start, end, step, inclusive: false, may_wrap: false, unroll, body, loc }));
    }

    /// How many blocks are open.
    pub fn depth(&self) -> usize {
        self.outer.len()
    }

    pub fn definition(&self, value: Value) -> Option<&Op> {
        self.definitions.get(value.index())?.as_ref()
    }

    pub fn as_constant(&self, value: Value) -> Option<Constant> {
        match self.definition(value)? {
            Op::Const(constant) => Some(*constant),
            _ => None,
        }
    }

    /// The result of `op`, if its operands are constants.
    pub fn fold(&self, ty: Scalar, op: &Op) -> Option<Constant> {
        let constant = |value: &Value| self.as_constant(*value);
        Some(match op {
            Op::Unary(op, a) => arith::unary(*op, constant(a)?),
            Op::Binary(op, a, b) => arith::binary(*op, constant(a)?, constant(b)?),
            Op::Fma(a, b, c) => arith::fma(constant(a)?, constant(b)?, constant(c)?),
            Op::Cast(a) => constant(a)?.cast(ty),
            Op::Bitcast(a) => Constant::from_bits(ty, constant(a)?.bits),
            Op::AssumeUniform(_, a) => constant(a)?,
            _ => return None,
        })
    }

    /// Defines a new value.
    pub fn define(&mut self, ty: Scalar, op: Op) -> Value {
        let op = self.fold(ty, &op).map_or(op, Op::Const);
        let value = self.kernel.new_value(ty);
        self.push(Stmt::Let(value, op));
        value
    }

    pub fn constant(&mut self, constant: impl Into<Constant>) -> Value {
        let constant = constant.into();
        self.define(constant.ty, Op::Const(constant))
    }

    pub fn int(&mut self, ty: Scalar, value: i128) -> Value {
        self.constant(Constant::from_int(ty, value))
    }

    pub fn unary(&mut self, op: UnaryOp, a: Value) -> Value {
        self.define(self.type_of(a), Op::Unary(op, a))
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        let identity = match op {
            _ if ty.is_float() => None,
            BinaryOp::Add | BinaryOp::Or => Some(0),
            BinaryOp::Mul => Some(1),
            BinaryOp::And if ty == Scalar::Bool => Some(1),
            _ => None,
        };
        let is_identity = |value| self.as_constant(value).is_some_and(|constant| Some(constant.bits) == identity);
        match (is_identity(a), is_identity(b)) {
            (true, _) => b,
            (_, true) => a,
            _ => self.define(op.result(ty), Op::Binary(op, a, b)),
        }
    }

    /// An operation on an integer and a constant.
    pub fn with(&mut self, op: BinaryOp, a: Value, constant: i64) -> Value {
        let constant = self.int(self.type_of(a), constant.into());
        self.binary(op, a, constant)
    }

    pub fn plus(&mut self, a: Value, constant: i64) -> Value {
        self.with(BinaryOp::Add, a, constant)
    }

    /// A scalar of a buffer, at an index that needs no check.
    pub fn access(&mut self, buffer: BufferId, index: Value, loc: Loc) -> Access {
        let (allowed, align) = (self.constant(true), self.kernel.buffer(buffer).scalar.bytes());
        Access { buffer, index, offset: 0, allowed, align, is_last_read: false, loc }
    }

    pub fn load(&mut self, access: Access) -> Value {
        let result = self.kernel.new_value(self.kernel.buffer(access.buffer).scalar);
        self.push(Stmt::Load { results: vec![result], access });
        result
    }

    pub fn cast(&mut self, a: Value, to: Scalar) -> Value {
        if self.type_of(a) == to { a } else { self.define(to, Op::Cast(a)) }
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        match self.as_constant(condition) {
            Some(constant) if constant.as_bool() => a,
            Some(_) => b,
            None => self.define(self.type_of(a), Op::Select(condition, a, b)),
        }
    }

    pub fn get(&mut self, var: Var) -> Value {
        self.define(self.kernel.vars[var.index()], Op::Get(var))
    }

    /// Computes one of the signature's terms in the kernel. The launcher has seen that it does not overflow.
    pub fn term(&mut self, term: Term) -> Value {
        let formulas = &self.kernel.signature.formulas;
        let ty = formulas.type_of(term);
        match formulas.node(term) {
            Node::Const(constant) => self.constant(constant),
            Node::Symbol(Symbol::Dim(dim)) => self.define(ty, Op::Input(Input::Dim(dim))),
            Node::Symbol(Symbol::Param(param) | Symbol::Address(param)) => {
                self.define(ty, Op::Input(Input::Scalar { param, item: 0 }))
            }
            Node::Cast(a) => {
                let a = self.term(a);
                self.cast(a, ty)
            }
            Node::Binary(op, a, b) => {
                let (a, b) = (self.term(a), self.term(b));
                self.binary(op, a, b)
            }
            Node::DivCeil(a, b) => {
                let (a, b) = (self.term(a), self.term(b));
                self.div_ceil(a, b)
            }
        }
    }

    /// The quotient, rounded up. `b` is not 0.
    pub fn div_ceil(&mut self, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        let zero = self.int(ty, 0);
        let (quotient, remainder) = (self.binary(BinaryOp::Div, a, b), self.binary(BinaryOp::Rem, a, b));
        let (above, below) = (self.binary(BinaryOp::Lt, zero, remainder), self.binary(BinaryOp::Lt, remainder, zero));
        let negative = self.binary(BinaryOp::Lt, b, zero);
        let rounds_up = self.select(negative, below, above);
        let extra = self.cast(rounds_up, ty);
        self.binary(BinaryOp::Add, quotient, extra)
    }
}
