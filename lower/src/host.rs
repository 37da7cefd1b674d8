//! What only a host function does: it makes arrays, copies them, holds them in variables, and launches kernels.
//!
//! Its views, reads and writes are lowered as a kernel's are. Its arrays lie as a host passes them, structs too.

mod callee;
mod captures;
mod copy;
mod launch;
mod shapes;
mod variable;

use std::rc::Rc;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_ir::host::Command;
use kern_ir::{self as ir, BinaryOp, BufferId, Loc, Scalar, interface};
use kern_typeck::tree::{Builtin, Expr};
use kern_typeck::types::Type;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::captures::Captured;
pub use self::variable::Variable;
use super::gradient::Hooks;
use super::interleaved::Interleaved;
use super::view::View;
use super::{Frame, Halt, Lowered, Lowering, Val};

/// What a lowering knows of the host function that calls it, and keeps between its attempts.
#[derive(Clone, Default)]
pub struct Caller {
    /// The functions that were passed on the way here, each with its parameter's name.
    functions: Vec<(Span, Captured)>,
    /// How many calls lead here.
    depth: usize,
    /// The operations of all the callees that were lowered for the outermost function.
    spent: Rc<std::cell::Cell<usize>>,
    /// The array variables that must hold strides, by their numbers.
    pub strided: FxHashSet<usize>,
    pub hooks: Option<Hooks>,
}

impl Caller {
    pub fn with_hooks(self, hooks: &Hooks) -> Caller {
        Caller { hooks: Some(hooks.clone()), ..self }
    }
}

/// The state of lowering a host function.
#[derive(Default)]
pub struct Host {
    caller: Caller,
    /// The value here of each function that was passed.
    functions: FxHashMap<Span, Val>,
    /// How many array variables there are.
    variables: usize,
}

impl From<Caller> for Host {
    fn from(caller: Caller) -> Host {
        Host { caller, ..Host::default() }
    }
}

/// A memory array with the type of its elements.
#[derive(Clone)]
struct Array {
    view: View,
    element: Type,
    layout: interface::Type,
}

impl Lowering<'_> {
    pub(super) fn on_host(
        &mut self,
        builtin: &Builtin,
        arguments: &[Expr],
        whole: &Expr,
        frame: &mut Frame,
    ) -> Lowered {
        if let Builtin::Passed(name) = builtin {
            // Where such a kernel is declared, nothing has been passed yet.
            return self.host.functions.get(name).cloned().ok_or(Halt::Errors(Vec::new()));
        }
        let (values, loc) = (self.all(arguments, frame)?, self.loc(whole.span, frame));
        let array = match builtin {
            Builtin::Launch(launch) => return self.launch(launch, arguments, values, whole.span, frame),
            Builtin::Allocate { is_filled } => {
                let (fill, lengths) = values.split_at(usize::from(*is_filled));
                let lengths = lengths.iter().map(|length| self.scalar(length)).collect::<Lowered<_>>()?;
                let array = self.allocate(&whole.ty.memory().ok_or(Halt::bug())?.element, lengths, loc)?;
                fill.iter().try_for_each(|value| self.fill_array(&array, value, whole.span, frame))?;
                array
            }
            _ => {
                let from = self.array_of(&values[0], &arguments[0].ty, loc)?;
                let Some(into) = values.get(1) else { return Ok(self.duplicate(&from, loc)?.into()) };
                let into = self.array_of(into, &arguments[1].ty, loc)?;
                return self.copy_into(&into, &from, loc).map(|()| Val::unit());
            }
        };
        Ok(array.into())
    }

    /// Refuses what a closure or a function brought to the host.
    pub(super) fn require_thread(&self, span: Span, frame: &Frame) -> Lowered<()> {
        if !self.b.kernel.signature.is_host() {
            return Ok(());
        }
        let error = Diagnostic::new(Code::NeedsKernel, self.user_span(span, frame), "this is for kernels only");
        Err(error.here("the host runs this").help("move it into a kernel, and call that").into())
    }

    fn command(&mut self, command: Command, operands: &[ir::Value], loc: Loc) {
        self.places.push(self.places[loc.index()].clone());
        let stmt = self.b.kernel.command_at(command, operands.to_vec(), Loc(self.places.len() as u32 - 1));
        self.b.push(stmt);
    }

    fn layout_of(&self, element: &Type, loc: Loc) -> Lowered<interface::Type> {
        match element.at_boundary(&|file| self.is_standard(file)) {
            Some(layout) => Ok(layout),
            None if element.parts().unknown => Err(Halt::Dependent),
            None => {
                let message = format!("an array in the device's memory cannot hold `{element}`");
                let error = Diagnostic::new(Code::BadType, self.user_place(loc), message);
                Err(error.help("it holds numbers, value arrays and structs of them").into())
            }
        }
    }

    fn array_of(&self, value: &Val, ty: &Type, loc: Loc) -> Lowered<Array> {
        let (Val::View(view), Some(memory)) = (value, ty.memory()) else { return Err(Halt::bug()) };
        let layout = self.layout_of(&memory.element, loc)?;
        Ok(Array { view: View::clone(view), element: memory.element.clone(), layout })
    }

    /// One new variable for each scalar type of an element.
    fn array_variables(&mut self, layout: &interface::Type) -> Rc<[BufferId]> {
        layout.scalars().into_iter().map(|scalar| self.b.kernel.new_array_variable("", scalar)).collect()
    }

    fn allocate(&mut self, element: &Type, lengths: Vec<ir::Value>, loc: Loc) -> Lowered<Array> {
        let layout = self.layout_of(element, loc)?;
        let buffers = self.array_variables(&layout);
        self.command(Command::Allocate { array: buffers[0], scalars: layout.element().count() }, &lengths, loc);
        buffers[1..].iter().for_each(|alias| self.command(Command::Bind { to: *alias, from: buffers[0] }, &[], loc));
        let mut view = View::dense(self.whole(buffers), lengths);
        view.region.interleaved = layout.record().map(|_| Interleaved::new(layout.bytes()));
        Ok(Array { view, element: element.clone(), layout })
    }

    /// Gives each element of a new array one value, with zeros as its padding.
    fn fill_array(&mut self, array: &Array, value: &Val, span: Span, frame: &Frame) -> Lowered<()> {
        self.within_thread(&array.element, span, frame)?;
        let (mut operands, mut end) = (vec![array.view.region.index, self.product(&array.view.dims)], 0);
        let scalars =
            array.layout.order().into_iter().map(|(_, byte)| byte).zip(self.scalars(value).into_iter().map(Some));
        for (byte, scalar) in scalars.chain([(array.layout.bytes(), None)]) {
            operands.extend((end..byte).map(|_| self.b.int(Scalar::U8, 0)).chain(scalar));
            end = byte + scalar.map_or(0, |scalar| u64::from(self.b.type_of(scalar).bytes()));
        }
        let loc = self.loc(span, frame);
        self.command(Command::Fill { array: array.buffer() }, &operands, loc);
        Ok(())
    }

    /// An index or a stride of an array, counted in the scalars of its first buffer.
    fn in_scalars(&mut self, array: &Array, count: ir::Value) -> ir::Value {
        let scalars = self.b.constant((array.unit() / u64::from(array.layout.widest().bytes())) as i64);
        self.b.binary(BinaryOp::Mul, count, scalars)
    }

    /// Its strides, in those scalars.
    fn scalar_strides(&mut self, array: &Array) -> Vec<ir::Value> {
        let axes = 0..array.view.dims.len();
        let strides: Vec<_> = axes.map(|axis| self.stride(&array.view, axis)).collect();
        strides.into_iter().map(|stride| self.in_scalars(array, stride)).collect()
    }
}

impl Array {
    fn buffer(&self) -> BufferId {
        self.view.region.columns[0]
    }

    /// The bytes that its index and strides count.
    fn unit(&self) -> u64 {
        self.view.region.interleaved.as_ref().map_or(self.layout.bytes(), Interleaved::unit)
    }

    /// Whether its elements surely lie side by side, in row order.
    fn is_dense(&self) -> bool {
        self.view.strides.is_none() || self.view.dims.is_empty()
    }
}

impl From<Array> for Val {
    fn from(array: Array) -> Val {
        Val::View(Rc::new(array.view))
    }
}
