//! `copy`: one command for dense arrays, and else a kernel with a thread for each element.

use std::sync::Arc;

use kern_ir::host::{Callee, Command};
use kern_ir::{
    ArrayMode, BinaryOp, Builder, FaultKind, Form, Input, Kernel, Loc, Message, Op, Scalar, Signature, Stmt,
};

use super::Array;
use super::captures::Extension;
use super::launch::Flat;
use super::shapes::shape_message;
use crate::{Halt, Lowered, Lowering};

impl Lowering<'_> {
    /// A new, dense array with the same elements.
    pub(super) fn duplicate(&mut self, from: &Array, loc: Loc) -> Lowered<Array> {
        let to = self.allocate(&from.element, from.view.dims.clone(), loc)?;
        self.move_elements(&to, from, loc).map(|()| to)
    }

    pub(super) fn copy_into(&mut self, to: &Array, from: &Array, loc: Loc) -> Lowered<()> {
        let (ours, theirs) = (&to.view.dims, &from.view.dims);
        let message = shape_message(Message::default().text("an array of the shape "), theirs.len());
        let (message, same) = (
            shape_message(message.text(" cannot be copied into one of "), ours.len()),
            self.same_lengths(ours, theirs),
        );
        self.check_with(same, FaultKind::Shape, message, [&theirs[..], ours].concat(), loc);
        if to.is_dense() && from.is_dense() {
            return self.move_elements(to, from, loc);
        }
        let [ours, theirs] = [to, from].map(|array| self.position(array, loc));
        let condition = self.same_lengths(&ours, &theirs);
        self.b.open();
        self.move_elements(to, from, loc)?;
        let otherwise = self.b.close();
        self.b.push(Stmt::If { condition, then: Vec::new(), otherwise, loc });
        Ok(())
    }

    /// What tells two arrays of one shape apart: an address, and the strides of the axes that have a second index.
    fn position(&mut self, array: &Array, loc: Loc) -> Vec<kern_ir::Value> {
        let (var, offset) = (self.b.kernel.new_var(Scalar::I64), self.in_scalars(array, array.view.region.index));
        self.command(Command::Address { array: array.buffer(), var }, &[offset], loc);
        let (one, mut position) = (self.b.constant(1i64), vec![self.b.get(var)]);
        for (length, stride) in array.view.dims.iter().zip(self.scalar_strides(array)) {
            let counts = self.b.binary(BinaryOp::Lt, one, *length);
            position.push(self.b.select(counts, stride, one));
        }
        position
    }

    fn move_elements(&mut self, to: &Array, from: &Array, loc: Loc) -> Lowered<()> {
        if to.is_dense() && from.is_dense() {
            let [start, source] = [to, from].map(|array| self.in_scalars(array, array.view.region.index));
            let scalars = self.b.constant(i64::from(to.layout.element().count()));
            let count = self.product(&[&from.view.dims[..], &[scalars]].concat());
            self.command(Command::Copy { to: to.buffer(), from: from.buffer() }, &[start, source, count], loc);
            return Ok(());
        }
        let mut extension = Extension::of(&Signature { key: "copy".to_owned(), ..Signature::default() });
        let (lengths, mut arguments) = (extension.dims(from.view.dims.len()), Vec::new());
        let params = [("from", from, ArrayMode::Read), ("into", to, ArrayMode::Out { fill: None })].map(
            |(name, array, mode)| {
                let param = extension.array(name.to_owned(), &array.layout, &lengths, mode);
                arguments.push(Flat::Array(array.clone()));
                arguments.resize(extension.signature.params.len(), Flat::Nothing);
                param
            },
        );
        let mut signature = extension.finish();
        let count = lengths.into_iter().reduce(|a, b| signature.formulas.binary(BinaryOp::Mul, a, b));
        signature.form = Form::Flat(count.into_iter().collect());
        let strides = self.strides_of(&arguments, &signature.interface()).map_err(|_| Halt::bug())?;
        let kernel = self.copy_kernel(signature.with_strides(&strides), params, from, loc)?;
        self.call_flat(Callee::new(Arc::new(kernel)), &arguments, &from.view.dims, loc);
        Ok(())
    }

    fn copy_kernel(&mut self, signature: Signature, params: [usize; 2], like: &Array, loc: Loc) -> Lowered<Kernel> {
        let (interface, place) =
            (signature.interface(), kern_ir::Place { caller: None, ..self.places[loc.index()].clone() });
        let builder = std::mem::replace(&mut self.b, Builder::new(Kernel { signature, ..Kernel::default() }));
        let (places, origins) = (std::mem::replace(&mut self.places, vec![place]), std::mem::take(&mut self.origins));
        let thread = self.b.define(Scalar::I64, Op::Input(Input::Tid(0)));
        let [from, to] = params.map(|param| {
            let view = self.array(param, &interface);
            self.nth(&view, thread)
        });
        let element = self.load_at(&from, &like.element, Loc::KERNEL)?;
        self.store_at(&to, &element, &like.element, Loc::KERNEL);
        let kernel = self.take_kernel();
        (self.b, self.places, self.origins) = (builder, places, origins);
        Ok(kernel)
    }
}
