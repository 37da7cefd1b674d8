//! Unroll-and-jam over threads: runs several logical threads in one, a statement of each in turn.
//!
//! That is an interleaving which the program allows, and it puts their loads next to each other, where they can overlap
//! and merge. A branch or loop on which they agree is written once.
//!
//! ```text
//! for k in 0..n {              for k in 0..n {
//!   a = x[k, i]           =>     a0 = x[k, i]; a1 = x[k, i + 1]
//!   sum += a                     sum0 += a0; sum1 += a1
//! }                            }
//! ```

use kern_ir::{
    BinaryOp, Block, BufferId, Builder, For, Form, Group, Input, Kernel, Label, Loc, Op, Scalar, ShuffleMode, Stmt,
    Storage, Value, Var, size, walk,
};

use super::agreement::Agreement;
use super::strides::Strides;
use crate::simplify::is_light;
use crate::writer::{definitions, head};

/// How many `if`s within each other get a second version, for when all the items agree.
const VERSIONED: usize = 2;

/// The values that depend on memory or on a variable.
pub fn from_data(kernel: &Kernel) -> Vec<bool> {
    let mut reached = vec![false; kernel.values.len()];
    walk(&kernel.body, &mut |stmt| {
        let mut is_reached = matches!(stmt, Stmt::Load { .. } | Stmt::Let(_, Op::Get(_) | Op::Atomic { .. }));
        stmt.operands(|operand| is_reached |= reached[operand.index()]);
        stmt.results().iter().for_each(|result| reached[result.index()] = is_reached);
    });
    reached
}

/// One logical thread: its own values, variables and arrays in the new kernel.
struct Item {
    /// Its `tid()`, or its `block_idx` and then its `thread_idx`.
    place: Vec<Value>,
    values: Vec<Value>,
    vars: Vec<Var>,
    buffers: Vec<BufferId>,
}

struct Jam<'a> {
    b: &'a mut Builder,
    old: &'a Kernel,
    items: Vec<Item>,
    /// How many items make a row.
    width: usize,
    /// The strides from row to row.
    across: Strides,
    /// The strides from one item of a row to the next.
    along: Strides,
    /// What all the items agree on, and what those of one row do.
    in_all: Agreement,
    in_row: Agreement,
    from_data: Vec<bool>,
    definitions: Vec<Option<&'a Op>>,
    labels: Vec<Label>,
}

/// Appends the body of `old` for the logical thread at each of these places. They come in rows of `width`. In block
/// form, they are one row of neighbours, or each is of another block.
pub fn jam(b: &mut Builder, old: &Kernel, places: &[Vec<Value>], width: usize) {
    let spans_blocks = matches!(old.signature.form, Form::Blocks { .. }) && places.len() > width;
    let item = |(number, place): (u32, &Vec<Value>)| {
        let vars = old.vars.iter().map(|ty| b.kernel.new_var(*ty)).collect();
        let buffer = |(id, buffer): (u32, &kern_ir::Buffer)| {
            let mut own = buffer.clone();
            match &mut own.storage {
                Storage::Local { .. } => {}
                Storage::Shared { offset, .. } if spans_blocks && number > 0 => {
                    *offset += number * old.shared_bytes().next_multiple_of(16)
                }
                _ => return BufferId(id),
            }
            b.kernel.buffers.push(own);
            BufferId(b.kernel.buffers.len() as u32 - 1)
        };
        Item {
            place: place.clone(),
            values: vec![Value(0); old.values.len()],
            vars,
            buffers: (0..).zip(&old.buffers).map(buffer).collect(),
        }
    };
    let (items, all, rank) =
        ((0..).zip(places).map(item).collect(), (0..places.len()).collect::<Vec<_>>(), places[0].len() as u32);
    let agreement = Agreement::of(old, width as u32);
    let mut jam = Jam {
        b,
        old,
        items,
        width,
        across: Strides::along(old, Input::Tid(rank.saturating_sub(2))),
        along: Strides::between_threads(old),
        in_all: if spans_blocks { Agreement::across_blocks(old) } else { agreement.clone().apart_in(old, 2) },
        in_row: agreement.apart_in(old, 1),
        from_data: from_data(old),
        definitions: definitions(old),
        labels: vec![Label(0); old.labels as usize],
    };
    jam.block(&old.body, &all, 0);
}

impl Jam<'_> {
    fn value(&self, item: usize, old: Value) -> Value {
        self.items[item].values[old.index()]
    }

    fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> Block {
        self.b.open();
        fill(self);
        self.b.close()
    }

    fn one_by_one(&mut self, stmt: &Stmt, items: &[usize]) {
        items.iter().for_each(|item| self.stmt(stmt, &[*item], VERSIONED));
    }

    fn agreement(&self, items: &[usize]) -> &Agreement {
        if items.len() > self.width { &self.in_all } else { &self.in_row }
    }

    /// A statement on which the items disagree. Those of a row still take it together if they can.
    fn apart(&mut self, stmt: &Stmt, items: &[usize]) {
        if self.in_row.on_control(stmt) && !is_light(std::slice::from_ref(stmt)) {
            items.chunks(self.width).for_each(|row| self.stmt(stmt, row, VERSIONED));
        } else {
            self.one_by_one(stmt, items);
        }
    }

    fn block(&mut self, block: &[Stmt], items: &[usize], versioned: usize) {
        for (at, stmt) in block.iter().enumerate() {
            match stmt {
                &Stmt::Sync { group, scratch_only, loc } => {
                    self.b.push(Stmt::Sync { group: self.shrunk(group), scratch_only, loc })
                }
                &Stmt::Let(result, Op::Shuffle { mode, value, lane, width, loc }) if self.width > 1 => {
                    debug_assert_eq!(mode, ShuffleMode::Xor, "coarsening admits no other");
                    self.shuffle(result, value, lane, width, loc)
                }
                _ if items.len() == 1 || self.agreement(items).on_control(stmt) => self.stmt(stmt, items, versioned),
                Stmt::Let(result, Op::AssumeUniform(..)) if self.agreement(items).on(*result) => {
                    self.stmt(stmt, items, versioned)
                }
                Stmt::If { condition, then, otherwise, .. }
                    if versioned < VERSIONED && !self.from_data[condition.index()] && self.gains_by_version(stmt) =>
                {
                    // Few items take the smaller arm, unless the test cuts the rows in two.
                    let (larger, cut) = (size(then) >= size(otherwise), self.definitions[condition.index()]);
                    let has_two_sides = matches!(cut, Some(Op::Binary(BinaryOp::Lt | BinaryOp::Le, ..)))
                        && !self.in_row.on(*condition)
                        && [then, otherwise].iter().all(|arm| arm.iter().any(|stmt| self.walks(stmt)));
                    self.version(stmt, &[larger, !larger][..=usize::from(has_two_sides)], items, versioned);
                }
                Stmt::For(counted) if self.agreement(items).staggers(counted, &self.along) => {
                    self.staggered(stmt, counted, items, versioned)
                }
                Stmt::Store { access, .. }
                    if self.items[0].place.len() > 1 && self.across.of(access.index) == Some(1) =>
                {
                    let mut by_columns = items.to_vec();
                    by_columns.sort_by_key(|item| item % self.width);
                    self.one_by_one(stmt, &by_columns)
                }
                // Later stores fill the gaps that this one leaves, and merge with it only if no other row's are
                // between.
                Stmt::Store { access, values }
                    if items.len() > self.width
                        && matches!(self.old.signature.form, Form::Flat(_))
                        && self.along.of(access.index) > Some(values.len() as i64) =>
                {
                    return items.chunks(self.width).for_each(|row| self.block(&block[at..], row, versioned));
                }
                _ => self.apart(stmt, items),
            }
        }
    }

    /// A group of logical threads is that many times fewer GPU threads.
    fn shrunk(&self, group: Group) -> Group {
        if let Group::Warp(width) = group { Group::Warp((width / self.width as u32).max(1)) } else { group }
    }

    /// A shuffle by a constant mask, which all the items take part in. Within a thread that is a copy.
    fn shuffle(&mut self, result: Value, value: Value, mask: Value, width: u32, loc: Loc) {
        let count = self.items.len();
        let mask = self.b.as_constant(self.value(0, mask)).map_or(0, |mask| mask.bits as usize);
        let lane = self.b.int(Scalar::I32, (mask / count) as i128);
        for item in 0..count {
            let value = self.value(item ^ (mask % count), value);
            let shuffle = Op::Shuffle { mode: ShuffleMode::Xor, value, lane, width: width / count as u32, loc };
            self.items[item].values[result.index()] =
                if mask < count { value } else { self.b.define(self.old.type_of(result), shuffle) };
        }
    }

    fn joined(&mut self, op: BinaryOp, conditions: &[Value]) -> Value {
        conditions[1..].iter().fold(conditions[0], |all, one| self.b.binary(op, all, *one))
    }

    /// A light `if` could be predicated instead. In a block it mostly tests for the array's end, which few threads meet,
    /// and loads under several predicates do not merge.
    fn gains_by_version(&self, stmt: &Stmt) -> bool {
        !is_light(std::slice::from_ref(stmt))
            || matches!(self.old.signature.form, Form::Blocks { .. }) && self.walks(stmt)
    }

    /// Whether neighbours access neighbouring scalars anywhere in it.
    fn walks(&self, stmt: &Stmt) -> bool {
        stmt.any(&mut |stmt| stmt.access().is_some_and(|access| self.along.of(access.index) == Some(1)))
    }

    /// An `if` on the items' places, such as a test for the border: where all take one of `arms`, they do so together.
    fn version(&mut self, stmt: &Stmt, arms: &[bool], items: &[usize], versioned: usize) {
        let (Stmt::If { condition, then, otherwise, loc }, &[holds, ref others @ ..]) = (stmt, arms) else {
            return self.apart(stmt, items);
        };
        let conditions: Vec<_> = items.iter().map(|item| self.value(*item, *condition)).collect();
        let condition = self.joined(if holds { BinaryOp::And } else { BinaryOp::Or }, &conditions);
        let together = self.nested(|this| this.block(if holds { then } else { otherwise }, items, versioned + 1));
        let apart = self.nested(|this| this.version(stmt, others, items, versioned));
        let (then, otherwise) = if holds { (together, apart) } else { (apart, together) };
        self.b.push(Stmt::If { condition, then, otherwise, loc: *loc });
    }

    /// The items take the iterations that all of them have together, and then a last one that only the first few may
    /// have.
    fn staggered(&mut self, stmt: &Stmt, old: &For, items: &[usize], versioned: usize) {
        let [start, end, step] = [old.start, old.end, old.step].map(|value| self.value(items[0], value));
        let offsets: Vec<_> = (0..=items.len()).map(|offset| self.b.constant(offset as i64)).collect();
        let (zero, last, far) = (offsets[0], offsets[items.len() - 1], self.b.constant(1i64 << 61));
        // Range analysis all but always proves these, and the loops for the other case then vanish.
        let ordered = [(zero, start), (start, far), (zero, end), (offsets[items.len()], step), (step, far)];
        let mut is_plain: Vec<_> = ordered.map(|(a, b)| self.b.binary(BinaryOp::Le, a, b)).into();
        for (item, offset) in items.iter().zip(&offsets) {
            let expected = self.b.binary(BinaryOp::Add, start, *offset);
            is_plain.push(self.b.binary(BinaryOp::Eq, self.value(*item, old.start), expected));
        }
        let count_from = |this: &mut Self, first: Value| {
            for (item, offset) in items.iter().zip(&offsets) {
                this.items[*item].values[old.counter.index()] = this.b.binary(BinaryOp::Add, first, *offset);
            }
        };
        let condition = self.joined(BinaryOp::And, &is_plain);
        let then = self.nested(|this| {
            let (counter, whole_end) = (this.b.kernel.new_value(Scalar::I64), this.b.binary(BinaryOp::Sub, end, last));
            let body = this.nested(|this| {
                count_from(this, counter);
                this.block(&old.body, items, versioned);
            });
            this.b.push(Stmt::For(For { counter, start, end: whole_end, step, body, ..*old }));
            let distance = this.b.binary(BinaryOp::Sub, whole_end, start);
            let distance = this.b.binary(BinaryOp::Max, distance, zero);
            let iterations = this.b.div_ceil(distance, step);
            let done = this.b.binary(BinaryOp::Mul, iterations, step);
            let next = this.b.binary(BinaryOp::Add, start, done);
            count_from(this, next);
            for item in &items[..items.len() - 1] {
                let condition = this.b.binary(BinaryOp::Lt, this.value(*item, old.counter), end);
                let then = this.nested(|this| this.block(&old.body, &[*item], VERSIONED));
                this.b.push(Stmt::If { condition, then, otherwise: Vec::new(), loc: old.loc });
            }
        });
        let otherwise = self.nested(|this| this.one_by_one(stmt, items));
        self.b.push(Stmt::If { condition, then, otherwise, loc: old.loc });
    }

    /// Writes a statement once. Only one on which the items agree is written for several.
    fn stmt(&mut self, old: &Stmt, items: &[usize], versioned: usize) {
        let mut stmt = head(old);
        if let Stmt::Let(_, Op::AssumeUniform(group, _)) = &mut stmt {
            *group = self.shrunk(*group);
        }
        let own = &mut self.items[items[0]];
        stmt.operands_mut(|operand| *operand = own.values[operand.index()]);
        if let Some(access) = stmt.access_mut() {
            access.buffer = own.buffers[access.buffer.index()];
        }
        match &mut stmt {
            Stmt::Let(result, Op::Input(Input::Tid(axis) | Input::BlockIdx(axis))) => {
                return own.values[result.index()] = own.place[*axis as usize];
            }
            Stmt::Let(result, Op::Input(Input::ThreadIdx(axis))) => {
                return own.values[result.index()] = own.place[3 + *axis as usize];
            }
            Stmt::Let(_, Op::Get(var)) | Stmt::Set(var, _) => *var = own.vars[var.index()],
            Stmt::Let(_, Op::Check(check)) => check.thread.clone_from(&own.place),
            Stmt::Scope { label, .. } => {
                self.labels[label.index()] = self.b.kernel.new_label();
                *label = self.labels[label.index()];
            }
            Stmt::Exit { label, .. } => *label = self.labels[label.index()],
            _ => {}
        }
        for result in stmt.results_mut() {
            let new = self.b.kernel.new_value(self.old.type_of(*result));
            items.iter().for_each(|item| self.items[*item].values[result.index()] = new);
            *result = new;
        }
        for (new, old) in stmt.blocks_mut().zip(old.blocks()) {
            *new = self.nested(|this| this.block(old, items, versioned));
        }
        self.b.push(stmt);
    }
}
