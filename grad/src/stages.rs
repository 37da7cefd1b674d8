//! A kernel's gradient as launches. If it needs no scratch it is one kernel, and else a host function:
//!
//! ```text
//! allocate and start the scratch
//! if it has tapes: count their entries, allocate them, and start the scratch again
//! launch the gradient
//! drain the scratch that holds gradients into their parameters
//! ```

use std::sync::Arc;

use kern_ir::host::{Callee, Passed};
use kern_ir::{
    ArrayMode, BinaryOp, Block, BufferId, Builder, Constant, Kernel, Loc, Scalar, Signature, Storage, Term, Value, walk,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Gradient;
use crate::code::Code;
use crate::header::{Header, add_param, without_fills};
use crate::launches::{Arguments, Lanes, Launches, Place, host_function, row};

pub struct Stages {
    /// What the bodies' handles point into.
    pub tables: Kernel,
    pub scratch: Vec<Scratch>,
    pub count: Option<Block>,
    pub main: Block,
}

pub struct Scratch {
    pub buffer: BufferId,
    pub len: Term,
    pub start: Start,
    pub drain: Option<Drain>,
}

/// What scratch holds at first.
pub enum Start {
    Unwritten,
    /// These scalars, again and again.
    Fill(Vec<Constant>),
    /// What a parameter does.
    Copy(u32),
    /// Zero. The launch that counts leaves there the value for this parameter.
    Count {
        capacity: u32,
    },
    /// Its length is known only after that.
    Tape,
}

pub struct Drain {
    pub to: u32,
    /// How many neighbours in the scratch add up to each scalar.
    pub stripes: u32,
    pub adds: bool,
}

impl Start {
    pub fn zero(ty: Scalar) -> Start {
        Start::Fill(vec![Constant::zero(ty)])
    }
}

/// A kernel with this body and signature, and with only the buffers that it uses.
fn kernel_of(tables: &Kernel, signature: &Signature, body: Block) -> Kernel {
    let mut used = FxHashSet::default();
    walk(&body, &mut |stmt| used.extend(stmt.access().map(|access| access.buffer)));
    walk(&body, &mut |stmt| used.extend(tables.operation(stmt).iter().flat_map(|operation| &operation.buffers)));
    let (numbers, buffers): (FxHashMap<_, _>, Vec<_>) = (0..)
        .map(BufferId)
        .zip(crate::buffers(tables).filter(|(id, _)| used.contains(id)))
        .map(|(new, (old, it))| ((old, new), it.clone()))
        .unzip();
    let mut kernel = Kernel { signature: signature.clone(), body, buffers, ..tables.clone() };
    kernel.renumber_buffers(|old| numbers[&old]);
    debug_assert_eq!(kernel.verify(), Ok(()), "{kernel}");
    kernel
}

impl Stages {
    pub fn assemble(mut self, header: &Header) -> Gradient {
        let (mut signature, count) = (self.tables.signature.clone(), header.signature.params.len());
        let mut public = Signature {
            params: signature.params[..count].to_vec(),
            form: signature.form.clone(),
            ..header.signature.clone()
        };
        if self.scratch.is_empty() && signature.params.len() == count {
            // It has the names of the operations.
            public.formulas = signature.formulas.clone();
        }
        without_fills(&mut signature, |_| true);
        for scratch in &self.scratch {
            let buffer = &mut self.tables.buffers[scratch.buffer.index()];
            let name = format!("scratch.{}", buffer.name);
            buffer.storage =
                Storage::Param(add_param(&mut signature, &name, buffer.scalar, Some((ArrayMode::Mut, scratch.len))));
        }
        let main = kernel_of(
            &self.tables,
            if self.scratch.is_empty() { &public } else { &signature },
            std::mem::take(&mut self.main),
        );
        let is_read = |param: u32| {
            main.buffers.iter().any(|buffer| buffer.storage == Storage::Param(param))
                || self.scratch.iter().any(|it| matches!(it.start, Start::Copy(from) if from == param))
        };
        let reads = header.primal.iter().map(|param| self.count.is_some() || param.is_some_and(is_read)).collect();
        if self.scratch.is_empty() {
            return Gradient { kernel: main, reads };
        }
        let count = self.count.take().map(|body| kernel_of(&self.tables, &signature, body));
        Gradient { kernel: self.host_function(public, count, main), reads }
    }

    fn host_function(&self, public: Signature, count: Option<Kernel>, main: Kernel) -> Kernel {
        let (mut b, stage) = (host_function(public, &self.tables), main.signature.clone());
        let (mut arguments, zero) = (b.own_arguments(), b.index(0));
        let first = stage.params.len() - self.scratch.len();
        arguments.params.resize(first, Passed::Scalars(vec![zero]));
        let mut arrays: Vec<_> = self.scratch.iter().map(|it| self.allocate(&mut b, it, &stage, &arguments)).collect();
        let launch = |b: &mut Builder, kernel: Kernel, arguments: &Arguments, arrays: &[(Place, Value)]| {
            let params = arguments.params.iter().cloned().chain(arrays.iter().map(|(place, len)| row(*place, *len)));
            b.launch(
                Callee::new(Arc::new(kernel)),
                &Arguments { params: params.collect(), dims: arguments.dims.clone() },
                Loc::KERNEL,
            );
        };
        if let Some(count) = count {
            launch(&mut b, count, &arguments, &arrays);
            for (scratch, (place, _)) in self.scratch.iter().zip(&arrays) {
                if let Start::Count { capacity } = scratch.start {
                    arguments.params[capacity as usize] = Passed::Scalars(vec![b.load_at(place.0, zero)]);
                }
            }
            for (scratch, array) in
                self.scratch.iter().zip(&mut arrays).filter(|(it, _)| !matches!(it.start, Start::Unwritten))
            {
                *array = self.allocate(&mut b, scratch, &stage, &arguments);
            }
        }
        launch(&mut b, main, &arguments, &arrays);
        for (scratch, (place, len)) in self.scratch.iter().zip(arrays) {
            if let Some(Drain { to, stripes, adds }) = scratch.drain {
                let (places, len) = ([b.own_array(to), place], b.with(BinaryOp::Div, len, stripes.into()));
                b.transfer(places, len, &Lanes::of(&stage, to as usize), stripes, adds);
            }
        }
        b.finish()
    }

    fn allocate(&self, b: &mut Builder, scratch: &Scratch, stage: &Signature, arguments: &Arguments) -> (Place, Value) {
        let (scalar, len) =
            (self.tables.buffer(scratch.buffer).scalar, b.evaluate(&stage.formulas, scratch.len, arguments));
        let place = (b.allocate(scalar, len, Loc::KERNEL), b.index(0));
        match scratch.start {
            Start::Unwritten | Start::Tape => {}
            Start::Fill(ref element) => b.fill(place, len, element),
            Start::Count { .. } => b.clear(place, len),
            Start::Copy(param) => {
                let from = b.own_array(param);
                if b.kernel.buffer(from.0).scalar == scalar {
                    b.copy_array(place, from, len);
                } else {
                    b.transfer([place, from], len, &Lanes::all(), 1, false);
                }
            }
        }
        (place, len)
    }
}
