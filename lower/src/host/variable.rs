//! Variables that hold arrays, alone or among other values.
//!
//! Whether one needs strides shows only when a view is stored in it. Lowering then starts again, and knows.

use std::rc::Rc;

use kern_grammar::Span;
use kern_ir::host::Command;
use kern_ir::{BufferId, Loc, Scalar, Var};
use kern_typeck::types::Type;

use crate::interleaved::Interleaved;
use crate::place::Place;
use crate::view::View;
use crate::{Frame, Halt, Lowered, Lowering, Val};

pub enum Variable {
    /// A tuple or a struct.
    Fields(Vec<Place>),
    Array {
        number: usize,
        buffers: Rc<[BufferId]>,
        index: Var,
        lengths: Vec<Var>,
        /// With these, the index counts scalars as they do, and not elements.
        strides: Option<Vec<Var>>,
    },
}

impl Variable {
    pub fn field(&self, at: usize) -> Lowered<Place> {
        if let Variable::Fields(places) = self { Ok(places[at].clone()) } else { Err(Halt::bug()) }
    }
}

impl Lowering<'_> {
    /// A new place for values of a type that may have arrays in it.
    pub(crate) fn variable(&mut self, ty: &Type, span: Span, frame: &Frame) -> Lowered<Place> {
        let variable = match ty.memory() {
            _ if !ty.is_view() || ty.parts().compile_time => return self.meeting_place(ty, span, frame),
            None => Variable::Fields(
                ty.fields().into_iter().map(|field| self.variable(field, span, frame)).collect::<Lowered<_>>()?,
            ),
            Some(memory) => {
                let (number, loc) = (self.host.variables, self.loc(span, frame));
                self.host.variables += 1;
                let buffers = self.array_variables(&self.layout_of(&memory.element, loc)?);
                let index = self.b.kernel.new_var(Scalar::I64);
                let mut for_each_axis = || memory.dims.iter().map(|_| self.b.kernel.new_var(Scalar::I64)).collect();
                let (lengths, strides) =
                    (for_each_axis(), self.host.caller.strided.contains(&number).then(for_each_axis));
                Variable::Array { number, buffers, index, lengths, strides }
            }
        };
        Ok(Place::Variable(Rc::new(variable)))
    }

    pub(crate) fn read_variable(&mut self, variable: &Variable, ty: &Type, span: Span, frame: &Frame) -> Lowered {
        let (buffers, index, lengths, strides) = match variable {
            Variable::Array { buffers, index, lengths, strides, .. } => (buffers, index, lengths, strides),
            Variable::Fields(places) => {
                let fields = places.iter().zip(ty.fields()).map(|(place, ty)| self.read(place, ty, span, frame));
                return fields.collect::<Lowered<_>>().map(Val::Items);
            }
        };
        let loc = self.loc(span, frame);
        let layout = self.layout_of(&ty.memory().ok_or(Halt::bug())?.element, loc)?;
        // The view must outlast the variable's next assignment.
        let own = self.array_variables(&layout);
        self.bind_buffers(&own, buffers, loc);
        let mut view = View::dense(self.whole(own), lengths.iter().map(|length| self.b.get(*length)).collect());
        view.region.index = self.b.get(*index);
        view.strides = strides.as_ref().map(|strides| strides.iter().map(|stride| self.b.get(*stride)).collect());
        let unit = if strides.is_some() { layout.widest().bytes().into() } else { layout.bytes() };
        view.region.interleaved = (layout.record().is_some() || unit != layout.bytes()).then(|| Interleaved::new(unit));
        Ok(Val::View(Rc::new(view)))
    }

    pub(crate) fn write_variable(
        &mut self,
        variable: &Variable,
        value: &Val,
        ty: &Type,
        span: Span,
        frame: &Frame,
    ) -> Lowered<()> {
        let (number, buffers, index, lengths, strides) = match variable {
            Variable::Array { number, buffers, index, lengths, strides } => (number, buffers, index, lengths, strides),
            Variable::Fields(places) => {
                let mut fields = places.iter().zip(ty.fields()).enumerate();
                return fields.try_for_each(|(at, (place, ty))| self.write(place, &value.item(at)?, ty, span, frame));
            }
        };
        let loc = self.loc(span, frame);
        let array = self.array_of(value, ty, loc)?;
        let (first, steps) = match strides {
            Some(_) => (self.in_scalars(&array, array.view.region.index), self.scalar_strides(&array)),
            None if array.is_dense() && array.unit() == array.layout.bytes() => (array.view.region.index, Vec::new()),
            None => return Err(Halt::NeedsStrides(*number)),
        };
        self.bind_buffers(buffers, &array.view.region.columns, loc);
        let vars = [index].into_iter().chain(lengths).chain(strides.iter().flatten());
        let values = [first].into_iter().chain(array.view.dims).chain(steps);
        vars.zip(values).for_each(|(var, value)| self.b.push(kern_ir::Stmt::Set(*var, value)));
        Ok(())
    }

    fn bind_buffers(&mut self, to: &[BufferId], from: &[BufferId], loc: Loc) {
        to.iter().zip(from).for_each(|(&to, &from)| self.command(Command::Bind { to, from }, &[], loc));
    }
}
