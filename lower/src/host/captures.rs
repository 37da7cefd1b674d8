//! Lambda lifting. A function that is passed to a callee is inlined there, and what it captured becomes parameters.
//!
//! ```text
//! filter(x, |v| v > least, kept)     calls     filter(x, kept, count, captured.0 = least)
//! ```

use std::rc::Rc;

use kern_grammar::Span;
use kern_ir::interface::{self, Declared, Interface, Part};
use kern_ir::{self as ir, ArrayMode, Input, Loc, Node, Op, Param, ParamKind, Scalar, Shape, Signature, Symbol, Term};
use kern_typeck::tree::Closure;
use kern_typeck::types::Type;
use kern_typeck::value::{Shared, Value};

use super::launch::Flat;
use crate::{Halt, Lowered, Lowering, Val};

/// A value of the caller's, with a flat parameter of the callee's for each part that is known only at run time.
#[derive(Clone)]
pub enum Captured {
    Static(Value),
    Scalar(usize),
    Array(usize),
    Items(Vec<Captured>),
    Function(Shared<Closure>, Vec<Captured>),
}

/// A signature that gains parameters.
pub struct Extension {
    pub signature: Signature,
    interface: Interface,
}

impl Extension {
    pub fn of(signature: &Signature) -> Extension {
        Extension { signature: signature.clone(), interface: Interface::clone(&signature.interface()) }
    }

    pub fn finish(mut self) -> Signature {
        self.signature.set_interface(self.interface);
        self.signature
    }

    pub fn dims(&mut self, count: usize) -> Vec<Term> {
        let dim = |_| {
            self.signature.dims.push("_".to_owned());
            self.signature.formulas.add(Node::Symbol(Symbol::Dim(self.signature.dims.len() as u32 - 1)), Scalar::I64)
        };
        (0..count).map(dim).collect()
    }

    fn scalar(&mut self, name: String, scalar: Scalar) -> usize {
        let (first, ty) = (self.signature.params.len(), interface::Type::Scalar(scalar));
        self.signature.params.push(Param {
            name: name.clone(),
            element: ty.element(),
            kind: ParamKind::Value { default: None },
        });
        self.interface.parts.push(Part::new(ty.clone(), Vec::new()));
        self.interface.params.push(Declared::new(name, ty, first..first + 1, 0..0));
        first
    }

    /// Adds an array with its aliases, and gives the first of them.
    pub fn array(&mut self, name: String, element: &interface::Type, lengths: &[Term], mode: ArrayMode) -> usize {
        let first = self.signature.params.len();
        for (alias, scalar) in element.scalars().into_iter().enumerate() {
            let mut part = Part::new(element.clone(), lengths.to_vec());
            part.alias_of = (alias > 0).then_some(first);
            let name = if alias > 0 { format!("{name}.as_{scalar}") } else { name.clone() };
            let kind = ParamKind::Array { mode: mode.clone(), shape: Shape::Dims(lengths.to_vec()) };
            self.signature.params.push(Param { name, element: element.element_of(scalar), kind });
            self.interface.parts.push(part);
        }
        let (ty, parts) = (
            interface::Type::Memory { element: element.clone().into(), is_writable: mode != ArrayMode::Read },
            first..self.signature.params.len(),
        );
        self.interface.params.push(Declared::new(name, ty, parts, 0..0));
        first
    }
}

impl Lowering<'_> {
    /// Adds a parameter and an argument for each run-time part of a value. An array stays writable if `may_write`.
    pub(super) fn lift(
        &mut self,
        (value, ty, may_write): (&Val, &Type, bool),
        callee: &mut Extension,
        arguments: &mut Vec<Flat>,
        loc: Loc,
    ) -> Lowered<Captured> {
        let name = format!("captured.{}", arguments.len());
        let mut all = |values: &[Val], types: Vec<&Type>, may_write| {
            let parts = values.iter().zip(types.into_iter().cycle());
            parts.map(|(value, ty)| self.lift((value, ty, may_write), callee, arguments, loc)).collect::<Lowered<_>>()
        };
        Ok(match (value, ty) {
            (Val::Static(value), _) => Captured::Static(value.clone()),
            (Val::Function(closure, values), _) => {
                let may_write = closure.typed_fn.body.reaches_outside();
                Captured::Function(closure.clone(), all(values, closure.capture_types.iter().collect(), may_write)?)
            }
            (Val::Items(items), Type::Array(item, _)) => Captured::Items(all(items, vec![item], may_write)?),
            (Val::Items(items), _) => Captured::Items(all(items, ty.fields(), may_write)?),
            (Val::Scalar(scalar), _) => {
                arguments.push(Flat::Scalars(vec![*scalar]));
                Captured::Scalar(callee.scalar(name, self.b.type_of(*scalar)))
            }
            (Val::Tile(_), _) => return Err(Halt::bug()),
            (Val::View(_), _) => {
                let array = self.array_of(value, ty, loc)?;
                let is_written = may_write && ty.memory().is_some_and(|memory| memory.writable);
                let (lengths, mode) =
                    (callee.dims(array.view.dims.len()), if is_written { ArrayMode::Mut } else { ArrayMode::Read });
                let first = callee.array(name, &array.layout, &lengths, mode);
                arguments.push(Flat::Array(array));
                arguments.resize(callee.signature.params.len(), Flat::Nothing);
                Captured::Array(first)
            }
        })
    }

    /// Gives the functions that were passed their values, from this callee's parameters.
    pub(crate) fn bind_functions(&mut self) -> Lowered<()> {
        let interface = self.b.kernel.signature.interface();
        for (name, captured) in self.host.caller.functions.clone() {
            let function = self.captured(&captured, &interface);
            self.host.functions.insert(name, function).map_or(Ok(()), |_| Err(Halt::bug()))?;
        }
        Ok(())
    }

    fn captured(&mut self, captured: &Captured, interface: &Interface) -> Val {
        let mut all = |parts: &[Captured]| parts.iter().map(|part| self.captured(part, interface)).collect();
        match captured {
            Captured::Static(value) => Val::Static(value.clone()),
            Captured::Items(items) => Val::Items(all(items)),
            Captured::Function(closure, captures) => Val::Function(closure.clone(), all(captures)),
            Captured::Array(param) => Val::View(Rc::new(self.array(*param, interface))),
            Captured::Scalar(param) => {
                let input: ir::Op = Op::Input(Input::Scalar { param: *param as u32, item: 0 });
                Val::Scalar(self.b.define(self.b.kernel.signature.params[*param].element.scalar, input))
            }
        }
    }

    /// The functions that were passed to this one, in their order.
    pub(super) fn passed_functions(&self) -> Vec<(Span, Val)> {
        self.host.caller.functions.iter().map(|(name, _)| (*name, self.host.functions[name].clone())).collect()
    }
}
