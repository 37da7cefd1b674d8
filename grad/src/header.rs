//! A gradient's signature, and what its parameters are to the forward's.

use std::sync::Arc;

use kern_ir::interface::{Declared, Interface, Part, Struct, Type};
use kern_ir::{
    ArrayMode, BinaryOp, Constant, Formulas, Node, Param, ParamKind, Scalar, Shape, Signature, Symbol, Term,
};

/// Each list has an entry for each of the forward's flat parameters.
pub struct Header {
    pub signature: Signature,
    /// The parameter that has its value, or its contents before the forward ran.
    pub primal: Vec<Option<u32>>,
    pub adjoint: Vec<Option<Target>>,
    /// Whether it is an array of structs with several scalar types.
    pub is_mixed: Vec<bool>,
}

/// The array that holds a gradient.
#[derive(Clone)]
pub struct Target {
    pub param: u32,
    /// For a value, the place there of each of its scalars.
    pub offsets: Vec<u32>,
}

/// The name of the gradient of a parameter, or of a field such as `a.values`.
pub fn gradient_name(path: &str) -> String {
    format!("grad_{}", path.replace('.', "_"))
}

fn memory(element: &Type, is_writable: bool) -> Type {
    Type::Memory { element: Arc::new(element.clone()), is_writable }
}

fn read_only(ty: &Type) -> Type {
    match ty {
        Type::Memory { element, .. } => memory(element, false),
        Type::Struct(record) if ty.has_memory() => {
            let mut record = Struct::clone(record);
            record.fields.iter_mut().for_each(|(_, ty)| *ty = read_only(ty));
            Type::Struct(Arc::new(record))
        }
        other => other.clone(),
    }
}

/// How many scalars an array has.
pub fn scalars_in(formulas: &mut Formulas, param: &Param) -> Term {
    let ParamKind::Array { shape, .. } = &param.kind else { return formulas.constant(0i64) };
    let count = formulas.constant(i64::from(param.element.count()));
    shape.terms().iter().fold(count, |all, len| {
        match (crate::constant(formulas, all), crate::constant(formulas, *len)) {
            (Some(1), _) => *len,
            (Some(a), Some(b)) if let Some(product) = a.checked_mul(b) => formulas.constant(product),
            _ => formulas.binary(BinaryOp::Mul, all, *len),
        }
    })
}

/// Appends a scalar, or an array of them of this length.
pub fn add_param(signature: &mut Signature, name: &str, scalar: Scalar, array: Option<(ArrayMode, Term)>) -> u32 {
    let (mut interface, at, ty) =
        (Interface::clone(&signature.interface()), signature.params.len(), Type::Scalar(scalar));
    let is_taken = signature.params.iter().any(|param| param.name == name);
    let name = if is_taken { format!("{name}.{at}") } else { name.to_owned() };
    interface.parts.push(Part::new(ty.clone(), array.iter().map(|(_, len)| *len).collect()));
    let declared = array.as_ref().map_or(ty.clone(), |(mode, _)| memory(&ty, *mode != ArrayMode::Read));
    interface.params.push(Declared::new(name.clone(), declared, at..at + 1, 0..0));
    let array = array.map(|(mode, len)| ParamKind::Array { mode, shape: Shape::Dims(vec![len]) });
    signature.params.push(Param {
        name,
        element: ty.element(),
        kind: array.unwrap_or(ParamKind::Value { default: None }),
    });
    signature.set_interface(interface);
    at as u32
}

/// Appends a parameter that is a length, and gives its term too.
pub fn add_length(signature: &mut Signature) -> (u32, Term) {
    let param = add_param(signature, "length", Scalar::I64, None);
    (param, signature.formulas.add(Node::Symbol(Symbol::Param(param)), Scalar::I64))
}

/// Makes each chosen `out` array `mut`, and so unfilled.
pub fn without_fills(signature: &mut Signature, is_chosen: impl Fn(usize) -> bool) {
    for (at, param) in signature.params.iter_mut().enumerate() {
        if let (ParamKind::Array { mode: mode @ ArrayMode::Out { .. }, .. }, true) = (&mut param.kind, is_chosen(at)) {
            *mode = ArrayMode::Mut;
        }
    }
    let mut interface = Interface::clone(&signature.interface());
    interface.parts.iter_mut().for_each(|part| part.fill = None);
    interface.fill = None;
    signature.set_interface(interface);
}

struct Writer<'f> {
    forward: &'f Signature,
    old: Arc<Interface>,
    header: Header,
    interface: Interface,
}

impl Header {
    /// The signature that a user sees. `paths` are the parameters and the fields that have a gradient.
    pub fn of(forward: &Signature, paths: &[String]) -> Header {
        let mut writer = Writer::new(forward);
        for row in [Row::Out, Row::Mut, Row::Read] {
            for declared in writer.old.clone().params.iter() {
                if matches!(declared.ty, Type::Memory { .. }) || !declared.ty.has_memory() {
                    if paths.contains(&declared.name) && writer.row(declared.parts.start) == row {
                        writer.gradient(declared.parts.start, &declared.name, &declared.ty, false);
                    }
                    continue;
                }
                for (path, ty, first) in fields(&declared.name, &declared.ty, &mut declared.parts.start.clone()) {
                    if paths.contains(&path) && writer.row(first) == row {
                        writer.gradient(first, &path, &ty, false);
                    }
                }
            }
        }
        writer.finish()
    }

    /// The signature for a host function's gradient to call, which adds to the gradients of the arrays that it reads.
    pub(crate) fn adding(forward: &Signature, wanted: &[bool]) -> Header {
        let mut writer = Writer::new(forward);
        for (at, part) in writer.old.clone().parts.iter().enumerate().filter(|(_, part)| part.alias_of.is_none()) {
            if wanted[at..writer.old.aliases(at).end].contains(&true) {
                let is_array = matches!(forward.params[at].kind, ParamKind::Array { .. });
                let ty = if is_array { memory(&part.ty, false) } else { part.ty.clone() };
                writer.gradient(at, &format!("{}_{at}", forward.params[at].name), &ty, true);
            }
        }
        writer.finish()
    }
}

/// The arrays and the values in a struct that has arrays, each with its path and its first flat parameter.
pub(crate) fn fields(path: &str, ty: &Type, next: &mut usize) -> Vec<(String, Type, usize)> {
    let count = match ty {
        Type::Struct(record) if ty.has_memory() => {
            return record.fields.iter().flat_map(|(name, ty)| fields(&format!("{path}.{name}"), ty, next)).collect();
        }
        Type::Memory { element, .. } => element.scalars().len(),
        _ => ty.columns().len(),
    };
    vec![(path.to_owned(), ty.clone(), std::mem::replace(next, *next + count))]
}

#[derive(Clone, Copy, PartialEq)]
enum Row {
    Out,
    Mut,
    Read,
}

impl<'f> Writer<'f> {
    /// Starts with every parameter but the outputs, read-only.
    fn new(forward: &'f Signature) -> Writer<'f> {
        let (old, count) = (forward.interface(), forward.params.len());
        let is_mixed = old.parts.iter().map(|part| part.ty.scalars().len() > 1).collect();
        let signature =
            Signature { params: Vec::new(), formulas: Formulas::default(), doc: String::new(), ..forward.clone() };
        let header = Header { signature, primal: vec![None; count], adjoint: vec![None; count], is_mixed };
        let mut writer = Writer { forward, old: old.clone(), header, interface: Interface::default() };
        writer.interface.own_dims = old.own_dims;
        for declared in old.params.iter().filter(|it| !forward.params[it.parts.start].is_out()) {
            let first = writer.interface.parts.len();
            for at in declared.parts.clone() {
                writer.header.primal[at] = Some(writer.push(at, forward.params[at].name.clone(), ArrayMode::Read));
            }
            let parts = first..writer.interface.parts.len();
            writer.interface.params.push(Declared::new(
                declared.name.clone(),
                read_only(&declared.ty),
                parts,
                declared.dims.clone(),
            ));
        }
        for term in forward.formulas.terms() {
            let node = match forward.formulas.node(term) {
                Node::Symbol(Symbol::Param(old)) => {
                    Node::Symbol(Symbol::Param(writer.header.primal[old as usize].unwrap_or(old)))
                }
                other => other,
            };
            writer.header.signature.formulas.add(node, forward.formulas.type_of(term));
        }
        writer
    }

    fn row(&self, at: usize) -> Row {
        match &self.forward.params[at] {
            param if param.is_out() => Row::Out,
            param if param.is_writable() => Row::Mut,
            _ => Row::Read,
        }
    }

    /// Appends a parameter that is like one of the forward's.
    fn push(&mut self, at: usize, name: String, mode: ArrayMode) -> u32 {
        let (mut param, mut part, place) =
            (self.forward.params[at].clone(), self.old.parts[at].clone(), self.interface.parts.len());
        let is_out = matches!(mode, ArrayMode::Out { .. });
        (part.is_optional, part.is_absent) = (part.is_optional && !is_out, part.is_absent && !is_out);
        (part.fill, part.is_strided, part.alias_of) = (None, false, part.alias_of.map(|main| place - (at - main)));
        if let ParamKind::Array { mode: own, .. } = &mut param.kind {
            *own = mode;
        }
        self.header.signature.params.push(Param { name, ..param });
        self.interface.parts.push(part);
        place as u32
    }

    /// Appends the gradient of an array or a value, whose flat parameters start at `first`.
    fn gradient(&mut self, first: usize, path: &str, ty: &Type, adds: bool) {
        let (name, start) = (gradient_name(path), self.interface.parts.len());
        let element = if let Type::Memory { element, .. } = ty { element } else { ty };
        for (alias, scalar) in element.scalars().into_iter().enumerate() {
            let name = if alias > 0 { format!("{name}.as_{scalar}") } else { name.clone() };
            let zeros = vec![Constant::zero(scalar); element.element_of(scalar).count() as usize];
            let zeroed = ArrayMode::Out { fill: (alias == 0).then_some(zeros) };
            if let Type::Memory { .. } = ty {
                let mode = match self.row(first) {
                    Row::Out => ArrayMode::Read,
                    Row::Read if !adds => zeroed,
                    _ => ArrayMode::Mut,
                };
                let param = self.push(first + alias, name, mode);
                self.header.adjoint[first + alias] = Some(Target { param, offsets: Vec::new() });
                continue;
            }
            for (at, column) in ty.columns().iter().enumerate().filter(|(_, it)| it.ty.widest() == scalar) {
                let offsets = column.offsets().iter().map(|byte| *byte as u32 / scalar.bytes()).collect();
                self.header.adjoint[first + at] = Some(Target { param: (start + alias) as u32, offsets });
            }
            let mut part = Part::new(ty.clone(), Vec::new());
            part.alias_of = (alias > 0).then_some(start);
            let kind = ParamKind::Array { mode: zeroed, shape: Shape::Dims(Vec::new()) };
            self.header.signature.params.push(Param { name, element: ty.element_of(scalar), kind });
            self.interface.parts.push(part);
        }
        let is_writable = self.row(first) != Row::Out;
        let (ty, parts) = (memory(element, is_writable), start..self.interface.parts.len());
        self.interface.params.push(Declared::new(name, ty, parts, 0..0));
    }

    fn finish(mut self) -> Header {
        self.header.signature.key += "_grad";
        self.header.signature.set_interface(self.interface);
        self.header
    }
}
