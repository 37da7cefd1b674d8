//! The rules that a host function adds to a kernel's.

use super::{Command, Passed};
use crate::{BufferId, Input, Kernel, Op, Param, Scalar, Stmt, Value};

impl Kernel {
    /// The rule that a statement of a host function breaks, if it breaks one. Its operands are in scope.
    pub(crate) fn broken_host_rule(&self, stmt: &Stmt) -> Option<&'static str> {
        let Some((command, operands, _)) = self.command(stmt) else {
            let needs_thread = stmt.is_collective()
                || matches!(stmt, Stmt::Fence | Stmt::Let(_, Op::Atomic { .. } | Op::Input(Input::Tid(_))));
            return needs_thread.then_some("only a kernel can do this");
        };
        if !command.arrays().iter().all(|id| id.index() < self.buffers.len() && self.is_on_device(*id)) {
            return Some("a command names parameters and array variables");
        }
        let are_lengths = |values: &[Value]| values.iter().all(|value| self.type_of(*value) == Scalar::I64);
        let (is_variable, scalar) = (|id: &BufferId| self.is_array_variable(*id), |id| self.buffer(id).scalar);
        let fits = match command {
            Command::Allocate { array, .. } => is_variable(array) && are_lengths(operands),
            Command::Bind { to: array, .. } | Command::Release { array } => is_variable(array) && operands.is_empty(),
            Command::Fill { .. } => operands.get(..2).is_some_and(are_lengths),
            Command::Copy { to, from } => scalar(*to) == scalar(*from) && operands.len() == 3 && are_lengths(operands),
            Command::Address { var, .. } => {
                operands.len() == 1 && are_lengths(operands) && self.vars.get(var.index()) == Some(&Scalar::I64)
            }
            Command::Call { callee, arrays } => {
                let fits = |(passed, param): (&Passed, &Param)| match passed {
                    Passed::Scalars(values) => values.iter().all(|value| self.type_of(*value) == param.element.scalar),
                    Passed::Array { buffer, offset, lengths, strides } => {
                        scalar(*buffer) == param.element.scalar
                            && [&[*offset][..], lengths, strides].into_iter().all(are_lengths)
                            && !(param.is_writable() && self.is_read_only(*buffer))
                    }
                    Passed::Nothing => true,
                };
                let signature = &callee.kernel.signature;
                Passed::split(signature, arrays, operands)
                    .is_some_and(|(passed, dims)| are_lengths(dims) && passed.iter().zip(&signature.params).all(fits))
            }
            Command::Push { .. } => true,
            Command::Pop { arrays, vars } => {
                arrays.iter().all(is_variable) && vars.iter().all(|var| var.index() < self.vars.len())
            }
        };
        (!fits).then_some("the operands do not fit this command")
    }
}
