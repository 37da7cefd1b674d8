//! The `op` of a collective must be the same function in every thread, or its result would not be uniform.
//!
//! What it captures is checked with the rest of the kernel. What it reads is checked here: it is lowered once more,
//! into a kernel that never runs, with uniform arguments, and must then give a uniform result.

use std::sync::Arc;

use kern_ir::uniformity::{Uniformity, Violation};
use kern_ir::{Builder, Group, Kernel, Loc, Stmt, Storage};
use kern_typeck::types::FunctionType;
use kern_typeck::value::Value;

use super::place::{Place, assemble};
use super::{Frame, Lowered, Lowering, Val};

pub struct Operator {
    pub function: Val,
    pub ty: Arc<FunctionType>,
    pub group: Group,
    /// Where the user wrote it.
    pub loc: Loc,
    /// The place in the library that asks.
    pub call: Loc,
}

impl Lowering<'_> {
    pub(super) fn varying_operators(&mut self, kernel: &Kernel) -> Vec<Violation> {
        let operators = std::mem::take(&mut self.operators);
        if operators.is_empty() {
            return Vec::new();
        }
        let Kernel { signature, values, vars, labels, buffers, .. } = kernel;
        let (signature, values, vars, buffers) = (signature.clone(), values.clone(), vars.clone(), buffers.clone());
        self.b = Builder::new(Kernel { signature, values, vars, labels: *labels, buffers, ..Kernel::default() });
        for operator in operators {
            // One that cannot be lowered here is never called, or the kernel would have failed.
            if self.probe(operator).is_err() {
                return Vec::new();
            }
        }
        let mut probes = self.take_kernel();
        // All threads read the same from one address, unless they race.
        for buffer in probes.buffers.iter_mut().filter(|buffer| !matches!(buffer.storage, Storage::Local { .. })) {
            buffer.storage = Storage::Table(Arc::default());
        }
        Uniformity::of(&probes).violations().filter(|violation| !violation.is_control).collect()
    }

    /// A value that nothing defines counts as uniform, which serves for the arguments and the captures.
    fn probe(&mut self, Operator { function, ty, group, loc, call }: Operator) -> Lowered<()> {
        let (closure, captures) = self.open_function(function)?;
        let mut frame = Frame::new(&closure.typed_fn, Some(call), 0, &ty.result);
        frame.locals.extend(captures);
        for (param, ty) in closure.typed_fn.params.iter().zip(&ty.params) {
            let mut scalars = Value::zero(ty).scalars().into_iter();
            let argument = assemble(ty, &mut || Some(self.b.kernel.new_value(scalars.next()?.ty)))?;
            frame.locals.insert(param.local, Place::Value(argument));
        }
        let result = self.run(&mut frame)?;
        let values = self.scalars(&result);
        self.b.push(Stmt::RequireUniform { group, values, loc });
        Ok(())
    }
}
