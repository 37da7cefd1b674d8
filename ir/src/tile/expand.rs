//! What each operation on tiles means, as loops of one thread.

use super::{FUNCTION, Factors, Function, Tile, TileOp, Window, dot, tree};
use crate::{
    Access, AtomicOp, BinaryOp, Buffer, BufferId, Builder, Constant, Loc, Op, Operation, Place, Scalar, Stmt, Storage,
    Value,
};

/// Appends operations on tiles, all with one place in the source.
pub struct Writer<'a> {
    pub b: &'a mut Builder,
    /// What will be the kernel's places. Each marker gets one of its own.
    pub places: &'a mut Vec<Place>,
    pub loc: Loc,
}

impl Builder {
    pub fn new_tile(&mut self, scalar: Scalar, shape: [u32; 2]) -> Tile {
        let storage = Storage::Local { len: shape[0] * shape[1] };
        self.kernel.buffers.push(Buffer { name: String::new(), scalar, storage });
        Tile { buffer: BufferId(self.kernel.buffers.len() as u32 - 1), shape }
    }
}

impl Writer<'_> {
    pub fn write(&mut self, op: TileOp) {
        let (operation, operands) = op.operation();
        let result = if let TileOp::Item { result, .. } = op { Some(result) } else { None };
        self.b.open();
        self.expand(op);
        self.close(operation, &operands, result);
    }

    fn close(&mut self, operation: Operation, operands: &[Value], result: Option<Value>) {
        let markers = [(); 2].map(|()| {
            self.places.push(self.places[self.loc.index()].clone());
            Loc(self.places.len() as u32 - 1)
        });
        let expansion = self.b.close();
        self.b.named(operation, operands, expansion, result.as_slice(), markers);
    }

    fn expand(&mut self, op: TileOp) {
        match op {
            // These put the hints in the digest, which leaves markers out.
            TileOp::Kernel(hints) => _ = [hints.warps, hints.stages].map(|hint| self.int(hint.unwrap_or(0))),
            TileOp::Get { to, variable: from } | TileOp::Set { variable: to, from } => self.copy(to, from, |_, at| at),
            TileOp::Transpose { to, from } => self.copy(to, from, |_, [row, column]| [column, row]),
            TileOp::Part { to, from, origin } => {
                self.copy(to, from, |this, at| [0, 1].map(|axis| this.b.plus(at[axis], origin[axis].into())))
            }
            TileOp::Map { to, from, function } => self.map(to.shape, Some(to), &from, function),
            TileOp::ForEach { shape, from, function } => self.map(shape, None, &from, function),
            TileOp::Load { to, window, fill } => self.load(to, &window, fill),
            TileOp::Store { from, window, adds } => self.store(from, &window, adds),
            TileOp::Reduce { to, from, axis, function } => self.reduce(to, from, axis, function),
            TileOp::Item { result, from } => {
                let zero = self.int(0);
                self.read_into(result, from, [zero; 2]);
            }
            TileOp::Product { to, a, b, start, formats } => self.for_items(to.shape, None, |this, [row, column]| {
                let (zero, loc) = (Constant::zero(this.scalar(to)), this.loc);
                let start = match start {
                    Some(start) => this.read(start, [row, column]),
                    None => this.b.constant(zero),
                };
                let factors = Factors { scalar: this.scalar(a), formats };
                let sum = dot(this.b, factors, a.shape[1], start, loc, |builder, k| {
                    [(a, [row, k]), (b, [k, column])].map(|(tile, at)| {
                        let access = item(builder, tile, at, loc);
                        builder.load(access)
                    })
                });
                this.set(to, [row, column], sum);
            }),
        }
    }

    fn int(&mut self, number: u32) -> Value {
        self.b.constant(i64::from(number))
    }

    fn scalar(&self, tile: Tile) -> Scalar {
        self.b.kernel.buffer(tile.buffer).scalar
    }

    fn repeat(&mut self, counter: Value, end: Value, step: u32, body: impl FnOnce(&mut Self)) {
        let range = [self.int(0), end, self.int(step)];
        self.b.open();
        body(self);
        self.b.close_for(counter, range, self.loc);
    }

    fn for_items(&mut self, shape: [u32; 2], at: Option<[Value; 2]>, body: impl FnOnce(&mut Self, [Value; 2])) {
        let at = at.unwrap_or_else(|| [(); 2].map(|()| self.b.kernel.new_value(Scalar::I64)));
        let [rows, columns] = shape.map(|len| self.int(len));
        self.repeat(at[0], rows, 1, |this| this.repeat(at[1], columns, 1, |this| body(this, at)));
    }

    fn read_into(&mut self, result: Value, tile: Tile, at: [Value; 2]) {
        let access = item(self.b, tile, at, self.loc);
        self.b.push(Stmt::Load { results: vec![result], access });
    }

    fn read(&mut self, tile: Tile, at: [Value; 2]) -> Value {
        let access = item(self.b, tile, at, self.loc);
        self.b.load(access)
    }

    fn set(&mut self, tile: Tile, at: [Value; 2], value: Value) {
        let access = item(self.b, tile, at, self.loc);
        self.b.push(Stmt::Store { values: vec![value], access });
    }

    fn copy(&mut self, to: Tile, from: Tile, source: impl FnOnce(&mut Self, [Value; 2]) -> [Value; 2]) {
        self.for_items(to.shape, None, |this, at| {
            let source = source(this, at);
            let value = this.read(from, source);
            this.set(to, at, value);
        });
    }

    fn call(&mut self, Function { params, body, result }: Function) -> Option<Value> {
        self.b.open();
        self.b.extend(body);
        self.close(Operation::new(FUNCTION), &params, result);
        result
    }

    fn map(&mut self, shape: [u32; 2], to: Option<Tile>, from: &[Tile], function: Function) {
        self.for_items(shape, function.params.first_chunk().copied(), |this, at| {
            from.iter().zip(&function.params[2..]).for_each(|(tile, param)| this.read_into(*param, *tile, at));
            if let Some((result, to)) = this.call(function).zip(to) {
                this.set(to, at, result);
            }
        });
    }

    /// Runs `body` on the matrix's element under an item, if there is one.
    fn if_inside(&mut self, window: &Window, at: [Value; 2], body: impl FnOnce(&mut Self, Access)) {
        let at = [0, 1].map(|axis| self.b.binary(BinaryOp::Add, window.origin[axis], at[axis]));
        let inside = [0, 1].map(|axis| self.b.binary(BinaryOp::Below, at[axis], window.dims[axis]));
        let inside = self.b.binary(BinaryOp::And, inside[0], inside[1]);
        self.b.open();
        let index = (0..2).fold(window.start, |index, axis| {
            let distance = self.b.binary(BinaryOp::Mul, at[axis], window.strides[axis]);
            self.b.binary(BinaryOp::Add, index, distance)
        });
        let access = Access { allowed: window.allowed, ..self.b.access(window.array, index, self.loc) };
        body(self, access);
        self.b.close_if(inside, self.loc);
    }

    fn load(&mut self, to: Tile, window: &Window, fill: Option<Value>) {
        let scalar = self.scalar(to);
        let (fill, item) =
            (fill.unwrap_or_else(|| self.b.constant(Constant::zero(scalar))), self.b.kernel.new_var(scalar));
        self.for_items(to.shape, None, |this, at| {
            this.b.push(Stmt::Set(item, fill));
            this.if_inside(window, at, |this, access| {
                let value = this.b.load(access);
                this.b.push(Stmt::Set(item, value));
            });
            let value = this.b.get(item);
            this.set(to, at, value);
        });
    }

    fn store(&mut self, from: Tile, window: &Window, adds: bool) {
        self.for_items(from.shape, None, |this, at| {
            this.if_inside(window, at, |this, access| {
                let values = vec![this.read(from, at)];
                if adds {
                    this.b.define(this.scalar(from), Op::Atomic { op: AtomicOp::Add, access, operands: values });
                } else {
                    this.b.push(Stmt::Store { values, access });
                }
            });
        });
    }

    /// Joins each line in a copy of it. The rounds are one loop, so that the function stands once.
    fn reduce(&mut self, to: Tile, from: Tile, axis: usize, function: Function) {
        let (len, zero, one) = (from.shape[axis], self.int(0), self.int(1));
        let line = self.b.new_tile(self.scalar(from), [1, len]);
        let (rounds, whole) = (self.int(tree(len).count() as u32), self.int(len));
        self.for_items(to.shape, None, |this, at| {
            this.copy(line, from, |_, [_, along]| if axis == 0 { [along, at[1]] } else { [at[0], along] });
            let [round, lower] = [(); 2].map(|()| this.b.kernel.new_value(Scalar::I64));
            this.repeat(round, rounds, 1, |this| {
                let (is_first, bit) =
                    (this.b.binary(BinaryOp::Eq, round, zero), this.b.binary(BinaryOp::Sub, rounds, round));
                let half = this.b.binary(BinaryOp::Shl, one, bit);
                let distance = this.b.select(is_first, one, half);
                let paired = this.b.binary(BinaryOp::Sub, whole, distance);
                let end = this.b.binary(BinaryOp::Min, paired, half);
                this.repeat(lower, end, 2, |this| {
                    let upper = this.b.binary(BinaryOp::Add, lower, distance);
                    function
                        .params
                        .iter()
                        .zip([lower, upper])
                        .for_each(|(to, at)| this.read_into(*to, line, [zero, at]));
                    this.call(function).into_iter().for_each(|joined| this.set(line, [zero, lower], joined));
                });
            });
            let total = this.read(line, [zero; 2]);
            this.set(to, at, total);
        });
    }
}

/// An axis of 1 takes any index.
fn item(b: &mut Builder, tile: Tile, at: [Value; 2], loc: Loc) -> Access {
    let [row, column] = [0, 1].map(|axis| if tile.shape[axis] == 1 { b.constant(0i64) } else { at[axis] });
    let before = b.with(BinaryOp::Mul, row, tile.shape[1].into());
    let index = b.binary(BinaryOp::Add, before, column);
    b.access(tile.buffer, index, loc)
}
