//! A kernel's parameters with their structs taken apart, which is how a host's arguments are matched against them.

use std::sync::Arc;

use kern_grammar::ast;
use kern_ir::Scalar;

use super::header::{ParamPattern, Signature, any_rank};
use crate::check::Body;
use crate::host::{HostArgument, HostField, HostParam, HostType, Offer};
use crate::kernel::KernelValue;
use crate::limits;
use crate::types::{Len, Memory, Type};

/// A parameter that is no struct, or a field of one that is.
pub struct Field {
    pub pattern: ParamPattern,
    pub owner: usize,
    /// For an array of structs, each field of numbers, as an array of its own.
    pub columns: Vec<ParamPattern>,
}

pub fn element_of(ty: &Type) -> &Type {
    ty.memory().map_or(ty, |memory| &memory.element)
}

/// The lengths of a nest of value arrays.
pub fn lengths(ty: &Type) -> Vec<Len> {
    if let Type::Array(item, len) = ty { [vec![*len], lengths(item)].concat() } else { Vec::new() }
}

/// The parts of a parameter, down to those that are no structs. A memory array stays whole unless it is to `split`.
fn parts(whole: ParamPattern, split: bool) -> Vec<ParamPattern> {
    let element = if split { element_of(&whole.ty) } else { &whole.ty };
    let Some(record) = element.leaf().declared_struct().filter(|_| element.leaf_fields() <= limits::PARAMETER_FIELDS)
    else {
        return vec![whole];
    };
    let part = |(at, field): (usize, &crate::types::Field)| {
        let name = ast::Name { text: format!("{}.{}", whole.name.text, field.name.text).into(), ..field.name };
        let element = element.with_leaf(field.ty.clone());
        let (ty, any_rank) = match whole.ty.memory() {
            Some(memory) => (Type::Memory(Arc::new(Memory { element, ..memory.clone() })), whole.any_rank),
            None => (element, record.syntax(at).and_then(any_rank)),
        };
        parts(ParamPattern { name, ty, any_rank, ..whole }, split)
    };
    record.declared_fields().iter().enumerate().flat_map(part).collect()
}

pub fn host_param(param: &ParamPattern) -> HostParam {
    HostParam {
        name: param.name.text.to_string(),
        is_array: param.ty.memory().is_some(),
        is_out: param.is_out,
        is_mut: !param.is_out && param.ty.memory().is_some_and(|memory| memory.writable),
        has_default: param.has_default && !param.is_out,
        element_rank: lengths(element_of(&param.ty)).len(),
        scalar: element_of(&param.ty).leaf().scalar(),
    }
}

impl Field {
    pub fn for_host(&self) -> HostField {
        let field = |pattern: &ParamPattern, columns| HostField {
            param: host_param(pattern),
            owner: self.owner,
            is_optional: pattern.optional,
            float8: if let Type::Float8(format) = element_of(&pattern.ty).leaf() { Some(*format) } else { None },
            columns,
        };
        field(&self.pattern, self.columns.iter().map(|column| field(column, Vec::new())).collect())
    }

    /// An array of numbers with one more axis stands for each column of an array of structs.
    pub fn column_offers(&self, whole: &Offer) -> Vec<Offer> {
        let HostArgument { ty, shape, .. } = &whole.argument;
        let (outer, around) = (&shape[..shape.len().saturating_sub(1)], lengths(element_of(&self.pattern.ty)).len());
        let offer = |column: &ParamPattern| {
            let inner = lengths(element_of(&column.ty)).into_iter().skip(around);
            let shape = outer.iter().copied().chain(inner.map(|len| len.known().unwrap_or(1) as u64)).collect();
            Offer::new(HostArgument { name: column.name.text.to_string(), ty: *ty, shape }, whole.float8)
        };
        self.columns.iter().map(offer).collect()
    }
}

/// The type that a host's argument has for one parameter. Its shape is split between the array and its elements.
pub fn offered_type(Offer { argument, float8 }: &Offer, param: &ParamPattern) -> Type {
    let element = element_of(&param.ty);
    let leaf = match (argument.ty, element.leaf()) {
        (HostType::Exact(Scalar::U8), _) if let Some(format) = float8 => Type::Float8(*format),
        (HostType::Exact(scalar), _) => scalar.into(),
        (HostType::Generated, &Type::BOOL) => Type::BOOL,
        (HostType::FloatLiteral, _) => Type::Float,
        _ => Type::Int,
    };
    let len = |len: &u64| Len::Known(*len as i64);
    let inner = if param.ty.memory().is_some() { lengths(element).len() } else { argument.shape.len() };
    let (outer, inner) = argument.shape.split_at(argument.shape.len().saturating_sub(inner));
    let element = inner.iter().rev().fold(leaf, |item, count| Type::array(item, len(count)));
    let Some(memory) = param.ty.memory() else { return element };
    // One number serves for an array of one.
    let is_one = outer.is_empty() && !memory.dims.is_empty();
    let dims = if is_one { vec![Len::Known(1)] } else { outer.iter().map(len).collect() };
    Type::Memory(Arc::new(Memory { element, dims, writable: true, shared: Some(false) }))
}

impl Body<'_> {
    /// A kernel's parameters, with the generics that are set in their types.
    pub(super) fn known_params(&mut self, signature: &Signature, value: &KernelValue) -> Vec<ParamPattern> {
        let open = value.arguments.iter().zip(signature.placeholders());
        let solution = open.map(|(set, open)| set.clone().or(Some(open))).collect();
        let known = |param: &ParamPattern| {
            let ty = self.substitute(&param.ty, &solution, param.name.span);
            ParamPattern { name: param.name.clone(), ty, ..*param }
        };
        signature.params.iter().map(known).collect()
    }

    pub(super) fn fields(&mut self, signature: &Signature, value: &KernelValue) -> Vec<Field> {
        let mut fields = Vec::new();
        for (owner, known) in self.known_params(signature, value).into_iter().enumerate() {
            // Overloads are told apart by their types as they were declared.
            let has_structs = element_of(&known.ty).leaf().declared_struct().is_some();
            let own = if has_structs { known } else { signature.params[owner].clone() };
            fields.extend(parts(own, false).into_iter().map(|pattern| {
                let mut columns = parts(pattern.clone(), true);
                columns.retain(|column| column.name.text != pattern.name.text);
                Field { pattern, owner, columns }
            }));
        }
        fields
    }
}
