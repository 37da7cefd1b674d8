//! Short words for the statements that a gradient is made of.

use kern_ir::{
    Access, AtomicOp, BinaryOp, Block, Buffer, BufferId, Builder, Constant, For, Form, Input, Label, Loc, Op, Scalar,
    Stmt, Storage, Unroll, Value, Var,
};

/// The type of a number's gradient. Narrow floats add up in `f32`.
pub fn gradient_type(ty: Scalar) -> Scalar {
    if ty == Scalar::F64 { ty } else { Scalar::F32 }
}

pub trait Code: Sized {
    fn b(&mut self) -> &mut Builder;

    fn zero(&mut self, ty: Scalar) -> Value {
        self.b().constant(Constant::zero(ty))
    }

    fn index(&mut self, value: impl Into<i64>) -> Value {
        self.b().constant(value.into())
    }

    fn add(&mut self, a: Value, b: Value) -> Value {
        self.b().binary(BinaryOp::Add, a, b)
    }

    fn sub(&mut self, a: Value, b: Value) -> Value {
        self.b().binary(BinaryOp::Sub, a, b)
    }

    fn mul(&mut self, a: Value, b: Value) -> Value {
        self.b().binary(BinaryOp::Mul, a, b)
    }

    fn div(&mut self, a: Value, b: Value) -> Value {
        self.b().binary(BinaryOp::Div, a, b)
    }

    /// An operation with a constant of the first operand's type.
    fn with(&mut self, op: BinaryOp, a: Value, constant: i64) -> Value {
        let ty = self.b().type_of(a);
        let constant = self.b().int(ty, constant.into());
        self.b().binary(op, a, constant)
    }

    fn set(&mut self, var: Var, value: Value) {
        self.b().push(Stmt::Set(var, value));
    }

    fn var_of(&mut self, value: Value) -> Var {
        let ty = self.b().type_of(value);
        let var = self.b().kernel.new_var(ty);
        self.set(var, value);
        var
    }

    /// Adds to a variable, and gives the sum.
    fn increase(&mut self, var: Var, by: Value) -> Value {
        let old = self.b().get(var);
        let sum = self.add(old, by);
        self.set(var, sum);
        sum
    }

    fn new_buffer(&mut self, name: &str, scalar: Scalar, storage: Storage) -> BufferId {
        let buffers = &mut self.b().kernel.buffers;
        buffers.push(Buffer { name: name.to_owned(), scalar, storage });
        BufferId(buffers.len() as u32 - 1)
    }

    fn param_buffer(&mut self, param: u32) -> BufferId {
        let kernel = &self.b().kernel;
        let known = crate::buffers(kernel).find(|(_, it)| it.storage == Storage::Param(param)).map(|(id, _)| id);
        let declared = kernel.signature.params[param as usize].clone();
        known.unwrap_or_else(|| self.new_buffer(&declared.name, declared.element.scalar, Storage::Param(param)))
    }

    /// A place that is sure to exist.
    fn at(&mut self, buffer: BufferId, index: Value) -> Access {
        let (allowed, align) = (self.b().constant(true), self.b().kernel.buffer(buffer).scalar.bytes());
        Access { buffer, index, offset: 0, allowed, align, is_last_read: false, loc: Loc::KERNEL }
    }

    fn load_all(&mut self, access: Access, count: usize) -> Vec<Value> {
        let scalar = self.b().kernel.buffer(access.buffer).scalar;
        let results: Vec<_> = (0..count).map(|_| self.b().kernel.new_value(scalar)).collect();
        self.b().push(Stmt::Load { results: results.clone(), access });
        results
    }

    fn load_at(&mut self, buffer: BufferId, index: Value) -> Value {
        let access = self.at(buffer, index);
        self.load_all(access, 1)[0]
    }

    /// Converts the values to the buffer's type.
    fn store_all(&mut self, access: Access, values: &[Value]) {
        let scalar = self.b().kernel.buffer(access.buffer).scalar;
        let values = values.iter().map(|value| self.b().cast(*value, scalar)).collect();
        self.b().push(Stmt::Store { values, access });
    }

    fn store(&mut self, buffer: BufferId, index: Value, value: Value) {
        let access = self.at(buffer, index);
        self.store_all(access, &[value]);
    }

    fn atomic(&mut self, op: AtomicOp, access: Access, operands: &[Value]) -> Value {
        let scalar = self.b().kernel.buffer(access.buffer).scalar;
        let operands = operands.iter().map(|value| self.b().cast(*value, scalar)).collect();
        self.b().define(scalar, Op::Atomic { op, access, operands })
    }

    /// One scalar of an access to several.
    fn item(&mut self, access: Access, item: usize) -> Access {
        let index = self.with(BinaryOp::Add, access.index, i64::from(access.offset) + item as i64);
        Access { index, offset: 0, ..access }
    }

    fn nested(&mut self, body: impl FnOnce(&mut Self)) -> Block {
        self.b().open();
        body(self);
        self.b().close()
    }

    fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let then = self.nested(then);
        self.b().push(Stmt::If { condition, then, otherwise: Block::new(), loc: Loc::KERNEL });
    }

    fn exit_if(&mut self, condition: Value, label: Label) {
        self.when(condition, |this| this.b().push(Stmt::Exit { label, loc: Loc::KERNEL }));
    }

    /// A loop that ends when its body leaves for the label.
    fn repeat(&mut self, body: impl FnOnce(&mut Self, Label)) {
        let label = self.b().kernel.new_label();
        let body = self.nested(|this| body(this, label));
        self.b().push(Stmt::Scope { label, body: vec![Stmt::Loop { body, loc: Loc::KERNEL }] });
    }

    /// Counts from `start` up to `end`, with a closed body.
    fn count(&mut self, counter: Value, [start, end]: [Value; 2], body: Block) {
        let (step, unroll, loc) = (self.index(1), Unroll::Unasked, Loc::KERNEL);
        self.b().push(Stmt::For(For {
            counter,
            start,
            end,
            step,
            inclusive: false,
            may_wrap: false,
            unroll,
            body,
            loc,
        }));
    }

    fn each(&mut self, len: u32, body: impl FnOnce(&mut Self, Value)) {
        let (counter, bounds) = (self.b().kernel.new_value(Scalar::I64), [self.index(0), self.index(len)]);
        let body = self.nested(|this| body(this, counter));
        self.count(counter, bounds, body);
    }

    /// How many threads of a flat kernel come before this one, or how many blocks of a tile kernel.
    fn rank(&mut self) -> Value {
        let (form, mut rank) = (self.b().kernel.signature.form.clone(), self.index(0));
        for (axis, extent) in (0..).zip(form.extents()) {
            let input = if let Form::Flat(_) = form { Input::Tid(axis) } else { Input::BlockIdx(axis) };
            let (extent, tid) = (self.b().term(*extent), self.b().define(Scalar::I64, Op::Input(input)));
            let before = if axis == 0 { rank } else { self.mul(rank, extent) };
            rank = self.add(before, tid);
        }
        rank
    }
}

impl Code for Builder {
    fn b(&mut self) -> &mut Builder {
        self
    }
}
