//! Where the gradient keeps each array, and that array's gradient.
//!
//! | an array that the forward | is | its gradient is added up |
//! |---|---|---|
//! | touches in a [cell](Cell) | a value array | in another, and stored once |
//! | touches where threads never meet | itself, or a copy if it is written and read back | with plain loads and stores |
//! | touches anywhere | the same | with atomics, and if it is tiny in stripes that threads share out |
//!
//! A store's gradient is taken out of the array's, since what was there before has no effect. Where threads may store
//! the same bits, an exchange gives it to one of them.

use kern_ir::{
    Access, ArrayMode, AtomicOp, BinaryOp, BufferId, Constant, Form, ParamKind, Scalar, Storage, Term, Value,
};
use rustc_hash::FxHashSet;

use super::Reverse;
use super::tape::Tape;
use crate::code::{Code, gradient_type};
use crate::footprint::{Cell, Footprint};
use crate::graph::Node;
use crate::header::{Target, scalars_in};
use crate::stages::{Drain, Scratch, Start};

/// Scratch becomes a parameter only once it is known to be needed.
const UNNUMBERED: u32 = u32::MAX;
/// An array of up to this many scalars has its gradient in stripes.
const TINY: u32 = 16;
/// The most stripes, and the most scalars in all of them.
const STRIPES: u32 = 1024;
const STRIPED: u32 = 16 * 1024;

#[derive(Clone, Default)]
pub struct Array {
    pub cell: Option<Cell>,
    /// Whether threads may meet in it.
    pub is_shared: bool,
    /// Whether the forward's writes to it are repeated.
    is_written: bool,
    pub tape: Option<Tape>,
    /// For a cell, the parameters that it and its gradient come from.
    sources: [Option<BufferId>; 2],
    pub gradient: Option<Sink>,
}

#[derive(Clone, Copy)]
pub enum Sink {
    /// Nothing needs to be added or taken out.
    Fixed(BufferId),
    /// Each element gets one gradient, which replaces a zero.
    Once(BufferId),
    Plain(BufferId),
    Atomic(BufferId),
    Striped(BufferId, u32),
}

impl Sink {
    pub fn buffer(self) -> BufferId {
        let (Sink::Fixed(buffer)
        | Sink::Once(buffer)
        | Sink::Plain(buffer)
        | Sink::Atomic(buffer)
        | Sink::Striped(buffer, _)) = self;
        buffer
    }
}

impl Reverse<'_> {
    pub(super) fn new_scratch(
        &mut self,
        name: &str,
        scalar: Scalar,
        len: Term,
        start: Start,
        drain: Option<Drain>,
    ) -> BufferId {
        let buffer = self.new_buffer(name, scalar, Storage::Param(UNNUMBERED));
        self.scratch.push(Scratch { buffer, len, start, drain });
        buffer
    }

    pub(super) fn place_arrays(&mut self, footprints: &[Footprint]) {
        self.place_values();
        for (old, buffer) in crate::buffers(self.old) {
            let Storage::Param(param) = buffer.storage else { continue };
            let (footprint, is_mixed) = (&footprints[old.index()], self.header.is_mixed[param as usize]);
            // A struct's other fields lie between the scalars that a run-time index reaches.
            let cell = footprint.cell.clone().filter(|cell| !self.is_tiled() && (!is_mixed || cell.is_constant));
            self.arrays[old.index()] = Array { cell, is_shared: !footprint.is_owned, ..Array::default() };
            self.place_primal(old, param as usize, footprint);
            if let Some(target) = self.header.adjoint[param as usize].as_ref().filter(|_| self.activity.is_active(old))
            {
                let sink = self.place_gradient(old, param as usize, target, footprint);
                self.effects.insert(sink.buffer().into());
                self.arrays[old.index()].gradient = Some(sink);
            }
        }
    }

    /// Places the value arrays and tables.
    pub fn place_values(&mut self) {
        for (old, buffer) in crate::buffers(self.old) {
            if let Storage::Local { .. } | Storage::Table(_) = buffer.storage {
                self.buffers[old.index()] = Some(self.new_buffer(&buffer.name, buffer.scalar, buffer.storage.clone()));
                self.arrays[old.index()].is_written = true;
            }
            if let (Storage::Local { .. }, true) = (&buffer.storage, self.activity.is_active(old)) {
                let gradient = self.new_buffer("", gradient_type(buffer.scalar), buffer.storage.clone());
                self.effects.insert(gradient.into());
                self.arrays[old.index()].gradient = Some(Sink::Plain(gradient));
            }
        }
    }

    /// Gives a value array a new gradient of zeros, if it has one.
    pub(super) fn renew_gradient(&mut self, old: BufferId) {
        if let (&Storage::Local { len }, Some(sink)) =
            (&self.old.buffer(old).storage, self.arrays[old.index()].gradient)
        {
            let (gradient, zero) = (
                self.new_buffer("", self.b.kernel.buffer(sink.buffer()).scalar, Storage::Local { len }),
                self.zero(Scalar::F32),
            );
            self.each(len, |this, item| this.store(gradient, item, zero));
            self.effects.insert(gradient.into());
            self.arrays[old.index()].gradient = Some(Sink::Plain(gradient));
        }
    }

    fn place_primal(&mut self, old: BufferId, param: usize, footprint: &Footprint) {
        let (buffer, declared) = (self.old.buffer(old), &self.old.signature.params[param]);
        let given = self.header.primal[param].map(|param| self.param_buffer(param));
        if !footprint.is_loaded || given.is_some() && footprint.loads_come_first {
            self.buffers[old.index()] = given;
            return;
        }
        self.arrays[old.index()].is_written = true;
        if let Some(len) = self.arrays[old.index()].cell.as_ref().map(|cell| cell.len) {
            self.arrays[old.index()].sources[0] = given;
            self.buffers[old.index()] = Some(self.new_buffer("", buffer.scalar, Storage::Local { len }));
            return;
        }
        // An exchange takes 32 bits or more.
        let scalar = match buffer.scalar {
            scalar if footprint.is_owned || scalar.bits() >= 32 => scalar,
            scalar if scalar.is_float() => Scalar::F32,
            _ => Scalar::I32,
        };
        let start = match self.header.primal[param] {
            Some(given) => Start::Copy(given),
            None => Start::Fill(self.fill_of(param).into_iter().map(|it| it.cast(scalar)).collect()),
        };
        let len = scalars_in(&mut self.b.kernel.signature.formulas, declared);
        self.buffers[old.index()] = Some(self.new_scratch(&buffer.name, scalar, len, start, None));
        self.arrays[old.index()].tape = Some(self.new_tape(scalar, footprint.most_writes));
    }

    /// The scalars of one element of an output at the start.
    fn fill_of(&self, param: usize) -> Vec<Constant> {
        let declared = &self.old.signature.params[param];
        match &declared.kind {
            ParamKind::Array { mode: ArrayMode::Out { fill: Some(fill) }, .. } => fill.clone(),
            _ => vec![Constant::zero(declared.element.scalar)],
        }
    }

    fn place_gradient(&mut self, old: BufferId, param: usize, target: &Target, footprint: &Footprint) -> Sink {
        let (declared, given) = (&self.header.signature.params[target.param as usize], self.param_buffer(target.param));
        let (scalar, len) = (declared.element.scalar, scalars_in(&mut self.b.kernel.signature.formulas, declared));
        if let Some(cell) = &self.arrays[old.index()].cell {
            let (len, is_covered) = (cell.len, cell.touched.len() == cell.len as usize && !self.header.is_mixed[param]);
            if let ParamKind::Array { mode: ArrayMode::Out { fill }, .. } =
                &mut self.b.kernel.signature.params[target.param as usize].kind
            {
                fill.take_if(|_| is_covered);
            }
            self.arrays[old.index()].sources[1] = Some(given);
            return Sink::Plain(self.new_buffer("", gradient_type(scalar), Storage::Local { len }));
        }
        let is_only_read =
            !footprint.is_loaded && (!footprint.is_stored || footprint.is_touched_once && !declared.is_writable());
        let tiny = crate::constant(&self.b.kernel.signature.formulas, len)
            .and_then(|it| u32::try_from(it).ok())
            .filter(|it| (1..=TINY).contains(it));
        let buffer = match tiny {
            _ if is_only_read => return Sink::Fixed(given),
            _ if footprint.is_touched_once && declared.is_out() => return Sink::Once(given),
            Some(len) if !footprint.is_owned && !self.is_tiled() && self.old.is_read_only(old) => {
                return self.stripes(target.param, len);
            }
            _ if declared.is_writable() && !scalar.is_half() => given,
            _ => {
                let drain = declared.is_writable().then_some(Drain { to: target.param, stripes: 1, adds: false });
                let wide = gradient_type(scalar);
                let start = if declared.is_out() { Start::zero(wide) } else { Start::Copy(target.param) };
                self.new_scratch(&declared.name, wide, len, start, drain)
            }
        };
        if footprint.is_owned { Sink::Plain(buffer) } else { Sink::Atomic(buffer) }
    }

    /// For a sum that every thread adds to. In one place, they would wait for each other, and `f32` would lose them.
    fn stripes(&mut self, to: u32, len: u32) -> Sink {
        let stripes = 1 << (STRIPED / len).clamp(1, STRIPES).ilog2();
        let len = self.b.kernel.signature.formulas.constant(i64::from(len * stripes));
        let (name, drain) = (&self.header.signature.params[to as usize].name, Drain { to, stripes, adds: true });
        Sink::Striped(self.new_scratch(name, Scalar::F64, len, Start::zero(Scalar::F64), Some(drain)), stripes)
    }

    /// The memory whose contents are the kernel's result.
    pub(super) fn results(&self) -> FxHashSet<Node> {
        let params = crate::buffers(&self.b.kernel)
            .filter(|(_, it)| matches!(it.storage, Storage::Param(param) if param != UNNUMBERED));
        let drained = self.scratch.iter().filter(|it| it.drain.is_some()).map(|it| it.buffer);
        params.map(|(id, _)| id).chain(drained).map(Node::Buffer).collect()
    }

    /// Calls `visit` with each run of neighbours in a cell, as its place in the cell and in the whole array.
    fn each_run(&mut self, cell: &Cell, [local, whole]: [BufferId; 2], visit: impl Fn(&mut Self, [Access; 2], usize)) {
        let rank = self.rank();
        let first = self.with(BinaryOp::Mul, rank, cell.len.into());
        for run in cell.touched.chunk_by(|a, b| a + 1 == *b) {
            let offset = self.index(run[0]);
            let index = self.add(first, offset);
            let places = [self.at(local, offset), self.at(whole, index)];
            visit(self, places, run.len());
        }
    }

    fn load_cell(&mut self, cell: &Cell, buffers: [BufferId; 2]) {
        self.each_run(cell, buffers, |this, [local, whole], len| {
            let values = this.load_all(whole, len);
            this.store_all(local, &values);
        });
    }

    pub(super) fn load_cells(&mut self) {
        for (old, buffer) in crate::buffers(self.old) {
            let (array, Storage::Param(param)) = (self.arrays[old.index()].clone(), &buffer.storage) else { continue };
            let (Some(cell), Some(local), true) = (&array.cell, self.buffers[old.index()], array.is_written) else {
                continue;
            };
            if let Some(given) = array.sources[0] {
                self.load_cell(cell, [local, given]);
            } else {
                let fill = self.fill_of(*param as usize).into_iter().cycle().take(cell.len as usize);
                let (values, zero): (Vec<_>, _) = (fill.map(|it| self.b.constant(it)).collect(), self.index(0));
                let whole = self.at(local, zero);
                self.store_all(whole, &values);
            }
        }
    }

    /// Starts the gradients that are value arrays.
    pub fn open_gradients(&mut self) {
        for array in self.arrays.clone() {
            let Some(local) = array.gradient.map(Sink::buffer) else { continue };
            let Storage::Local { len } = self.b.kernel.buffer(local).storage else { continue };
            let zero = self.zero(Scalar::F32);
            self.each(len, |this, item| this.store(local, item, zero));
            let is_out = |given: &BufferId| matches!(self.b.kernel.buffer(*given).storage, Storage::Param(it) if self.header.signature.params[it as usize].is_out());
            if let (Some(cell), Some(given)) = (&array.cell, array.sources[1].filter(|given| !is_out(given))) {
                self.load_cell(cell, [local, given]);
            }
        }
    }

    /// Stores the gradients of cells and of value parameters.
    pub(super) fn close_gradients(&mut self) {
        for array in self.arrays.clone() {
            if let (Some(cell), Some(sink), Some(given)) = (&array.cell, array.gradient, array.sources[1])
                && !self.b.kernel.is_read_only(given)
            {
                self.each_run(cell, [sink.buffer(), given], |this, [local, whole], len| {
                    let values = this.load_all(local, len);
                    this.store_all(whole, &values);
                });
            }
        }
        let signature = &self.header.signature;
        let is_alone = matches!(&signature.form, Form::Flat(extents) if extents.iter().all(|it| crate::constant(&signature.formulas, *it) == Some(1)));
        let mut sinks = rustc_hash::FxHashMap::default();
        for (param, offset, g) in self.param_gradients() {
            let sink = *sinks.entry(param).or_insert_with(|| match is_alone {
                true => Sink::Plain(self.param_buffer(param)),
                false => self.stripes(param, signature.params[param as usize].element.count()),
            });
            let index = self.index(offset);
            let place = self.at(sink.buffer(), index);
            self.deposit(sink, place, &[Some(g)]);
        }
    }

    /// The gradient of each scalar of a value parameter, with the parameter that gets it and its place there.
    pub fn param_gradients(&mut self) -> Vec<(u32, u32, Value)> {
        let gradient = |((param, item), var): ((u32, u32), _)| {
            let target = self.header.adjoint[param as usize].as_ref()?;
            Some((target.param, target.offsets[item as usize], self.b.get(var)))
        };
        std::mem::take(&mut self.adjoints.params).into_iter().filter_map(gradient).collect()
    }

    /// The forward's access, made in another buffer.
    fn moved(&mut self, old: &Access, buffer: BufferId) -> Access {
        let is_local = matches!(self.b.kernel.buffer(buffer).storage, Storage::Local { .. });
        let cell = self.arrays[old.buffer.index()].cell.as_ref().filter(|_| is_local);
        let index = match cell.map(|cell| (cell.offsets.get(&old.index).copied(), cell.len)) {
            None => self.value(old.index),
            Some((Some(offset), _)) => self.index(offset),
            Some((None, len)) => {
                let (index, rank) = (self.value(old.index), self.rank());
                let first = self.with(BinaryOp::Mul, rank, len.into());
                self.sub(index, first)
            }
        };
        Access { allowed: self.value(old.allowed), offset: old.offset, loc: old.loc, ..self.at(buffer, index) }
    }

    pub(super) fn read(&mut self, old: &Access, results: &[Value]) {
        let buffer = self.buffers[old.buffer.index()].expect("an array that is loaded has a place");
        let access = self.moved(old, buffer);
        for (result, loaded) in results.iter().zip(self.load_all(access, results.len())) {
            let loaded = match self.old.type_of(*result) {
                Scalar::Bool if self.b.type_of(loaded) != Scalar::Bool => self.with(BinaryOp::Ne, loaded, 0),
                ty => self.b.cast(loaded, ty),
            };
            self.bind(*result, loaded);
        }
    }

    /// Repeats a store or an atomic, if anything may read it back.
    pub(super) fn write(&mut self, old: &Access, values: &[Value], atomic: Option<AtomicOp>) {
        let array = &self.arrays[old.buffer.index()];
        let (is_shared, is_taped) = (array.is_shared, array.tape.is_some());
        let Some(buffer) = self.buffers[old.buffer.index()].filter(|_| array.is_written && !values.is_empty()) else {
            return;
        };
        let (values, access): (Vec<_>, _) =
            (values.iter().map(|it| self.value(*it)).collect(), self.moved(old, buffer));
        let overwritten = match atomic {
            Some(op) => vec![self.atomic(if op == AtomicOp::Store { AtomicOp::Exchange } else { op }, access, &values)],
            None if is_shared => {
                let exchange = |(item, value): (usize, &Value)| {
                    let place = self.item(access, item);
                    self.atomic(AtomicOp::Exchange, place, &[*value])
                };
                values.iter().enumerate().map(exchange).collect()
            }
            None => {
                let overwritten = if is_taped { self.load_all(access, values.len()) } else { Vec::new() };
                self.store_all(access, &values);
                overwritten
            }
        };
        for (item, value) in overwritten.into_iter().enumerate().filter(|_| is_taped) {
            let place = self.item(access, item);
            self.record(old.buffer, place, value);
        }
    }

    pub(super) fn deposit(&mut self, sink: Sink, access: Access, gradients: &[Option<Value>]) {
        if let Sink::Once(_) = sink {
            let zero = self.zero(Scalar::F32);
            return self.store_all(access, &gradients.iter().map(|g| g.unwrap_or(zero)).collect::<Vec<_>>());
        }
        if let Sink::Plain(_) = sink {
            let mut sums = self.load_all(access, gradients.len());
            for (sum, g) in sums.iter_mut().zip(gradients).filter_map(|(sum, g)| Some((sum, (*g)?))) {
                let wide = self.b.cast(*sum, gradient_type(self.b.type_of(*sum)));
                *sum = self.add(wide, g);
            }
            return self.store_all(access, &sums);
        }
        for (item, g) in gradients.iter().enumerate().filter_map(|(item, g)| Some((item, (*g)?))) {
            let mut place = self.item(access, item);
            if let Sink::Striped(_, stripes) = sink {
                let (first, rank) = (self.with(BinaryOp::Mul, place.index, stripes.into()), self.rank());
                let stripe = self.with(BinaryOp::And, rank, i64::from(stripes) - 1);
                place.index = self.add(first, stripe);
            }
            self.atomic(AtomicOp::Add, place, &[g]);
        }
    }

    pub(super) fn back_load(&mut self, old: &Access, results: &[Value]) {
        let gradients: Vec<_> = results.iter().map(|result| self.take(*result)).collect();
        if let Some(sink) = self.arrays[old.buffer.index()].gradient.filter(|_| gradients.iter().any(Option::is_some)) {
            let access = self.moved(old, sink.buffer());
            self.deposit(sink, access, &gradients);
        }
    }

    /// Reverses a store, which `replaces` what was there, or an `atomic_add`.
    pub(super) fn back_write(&mut self, old: &Access, values: &[Value], replaces: bool) {
        let Some(sink) = self.arrays[old.buffer.index()].gradient.filter(|_| !values.is_empty()) else { return };
        let (access, zero) = (self.moved(old, sink.buffer()), self.zero(Scalar::F32));
        let gradients = if replaces && matches!(sink, Sink::Atomic(_)) {
            let claim = |item| {
                let place = self.item(access, item);
                self.atomic(AtomicOp::Exchange, place, &[zero])
            };
            (0..values.len()).map(claim).collect()
        } else {
            self.load_all(access, values.len())
        };
        if replaces && matches!(sink, Sink::Plain(_)) {
            self.store_all(access, &vec![zero; values.len()]);
        }
        values.iter().zip(gradients).for_each(|(value, g)| self.give(*value, g));
    }
}
