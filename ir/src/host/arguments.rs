//! The arguments of a call, as its buffers and operands list them.

use crate::{BufferId, ParamKind, Signature, Value};

/// What a call gives one of its callee's flat parameters. The operands come in the order of these fields.
#[derive(Clone, Debug)]
pub enum Passed {
    Scalars(Vec<Value>),
    Array {
        buffer: BufferId,
        /// That of its first element.
        offset: Value,
        /// As the callee indexes it.
        lengths: Vec<Value>,
        /// In the buffer's scalars. There are none unless the parameter has a layout.
        strides: Vec<Value>,
    },
    /// The parameter is an alias, or is left out.
    Nothing,
}

impl Passed {
    /// One for each parameter, and then the dimensions, without those of layouts. `None` if too few are listed.
    pub fn split<'o>(
        callee: &Signature,
        buffers: &[BufferId],
        mut operands: &'o [Value],
    ) -> Option<(Vec<Passed>, &'o [Value])> {
        let (mut buffers, interface) = (buffers.iter().copied(), callee.interface());
        let mut take = |count: usize| Some(operands.split_off(..count)?.to_vec());
        let passed = callee.params.iter().zip(&interface.parts).map(|(param, part)| match param.kind {
            _ if part.alias_of.is_some() || part.is_absent => Some(Passed::Nothing),
            ParamKind::Value { .. } => take(param.element.count() as usize).map(Passed::Scalars),
            ParamKind::Array { .. } => Some(Passed::Array {
                buffer: buffers.next()?,
                offset: take(1)?[0],
                lengths: take(part.lengths.len())?,
                strides: take(part.layout.as_ref().map_or(0, |layout| layout.strides.len()))?,
            }),
        });
        Some((passed.collect::<Option<_>>()?, operands))
    }
}
