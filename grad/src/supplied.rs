//! A kernel whose gradient is supplied: a host function with the usual signature calls that one, matching by name.

use std::ops::Range;
use std::sync::Arc;

use kern_ir::host::Passed;
use kern_ir::interface::Type;
use kern_ir::{
    BinaryOp, Builder, Check, FaultKind, Kernel, Loc, Message, Node, Op, ParamKind, Scalar, Signature, Site, SiteId,
    Symbol, Term, Value,
};

use crate::code::Code;
use crate::header::{Header, fields, gradient_name};
use crate::launches::{Arguments, Launches, Place, host_function, moved, place};
use crate::{Gradient, Reason, Refusal};

/// An array or a value among the parameters.
struct Field {
    path: String,
    ty: Type,
    first: usize,
}

fn fields_of(signature: &Signature) -> Vec<Field> {
    let interface = signature.interface();
    let all = interface.params.iter().flat_map(|it| fields(&it.name, &it.ty, &mut it.parts.start.clone()));
    all.map(|(path, ty, first)| Field { path, ty, first }).collect()
}

impl Field {
    fn element(&self) -> &Type {
        if let Type::Memory { element, .. } = &self.ty { element } else { &self.ty }
    }

    fn is_array(&self) -> bool {
        matches!(self.ty, Type::Memory { .. })
    }

    fn parts(&self) -> Range<usize> {
        self.first..self.first + if self.is_array() { self.element().scalars().len() } else { self.ty.columns().len() }
    }
}

struct Wrapper<'a> {
    b: Builder,
    forward: &'a Signature,
    header: &'a Header,
    own: Arguments,
    /// The same as the forward takes them, with its outputs once they are computed.
    primal: Arguments,
    /// Where gradients add up: each, a new array that the callee writes, their length and their element.
    sums: Vec<([Place; 2], Value, Type)>,
}

/// The variant that takes just the optional parameters that the forward has.
fn variant(backward: &Arc<Kernel>, is_given: &dyn Fn(&str) -> bool) -> Arc<Kernel> {
    let fits = |kernel: &&Arc<Kernel>| {
        let interface = kernel.signature.interface();
        let part = |field: &Field| &interface.parts[field.first];
        fields_of(&kernel.signature).iter().all(|it| !part(it).is_optional || part(it).is_absent != is_given(&it.path))
    };
    [backward].into_iter().chain(&backward.signature.interface().variants).find(fits).unwrap_or(backward).clone()
}

pub fn gradient(forward: &Arc<Kernel>, backward: &Arc<Kernel>, header: &Header) -> Result<Gradient, Refusal> {
    let (signature, ours) = (&forward.signature, fields_of(&forward.signature));
    let source = |name: &str| {
        ours.iter().find(|it| it.path == name).or_else(|| ours.iter().find(|it| gradient_name(&it.path) == name))
    };
    let is_absent = |field: &Field| signature.interface().parts[field.first].is_absent;
    let backward = variant(backward, &|name| source(name).is_some_and(|it| !is_absent(it)));
    let (theirs, key) = (fields_of(&backward.signature), &signature.key);
    let has = |name: &str| theirs.iter().any(|it| it.path == name);
    let refuse = |problem: String| Err(Refusal::at(Reason::Backward(problem), &backward, Loc::KERNEL));
    let carries = |at: usize| header.adjoint[at].is_some() && signature.params[at].element.scalar.is_float();
    let needed = ours.iter().filter(|field| !is_absent(field) && field.parts().any(carries));
    if let Some(name) = needed.map(|it| gradient_name(&it.path)).find(|name| !has(name)) {
        return refuse(format!("it has no `{name}`, which the gradient of `{key}` needs"));
    }
    let mut b = host_function(header.signature.clone(), forward);
    let own = b.own_arguments();
    let mut wrapper = Wrapper { b, forward: signature, header, primal: own.primal(header), own, sums: Vec::new() };
    let recomputes = ours.iter().any(|it| signature.params[it.first].is_out() && has(&it.path));
    if recomputes {
        wrapper.run_forward(forward, &ours);
    }
    let mut passed = Arguments { params: Vec::new(), dims: Vec::new() };
    for field in &theirs {
        match wrapper.argument(&backward.signature, field, source(&field.path)) {
            Ok(arguments) => passed.params.extend(arguments),
            Err(problem) => return refuse(format!("its `{}` {problem}", field.path)),
        }
        passed.params.resize(field.parts().end, Passed::Nothing);
    }
    if let Err(name) = wrapper.solve(&backward.signature, &mut passed) {
        return refuse(format!("the shape of its `{name}` does not follow from those in `{key}`"));
    }
    let mut b = wrapper.b;
    b.launch_filled(&backward, &passed);
    wrapper.sums.into_iter().for_each(|(places, len, element)| b.add_array(places, len, &element));
    let is_named = |at: usize| ours.iter().any(|it| it.parts().contains(&at) && has(&it.path));
    Ok(Gradient { kernel: b.finish(), reads: (0..header.primal.len()).map(|at| recomputes || is_named(at)).collect() })
}

impl Wrapper<'_> {
    fn run_forward(&mut self, forward: &Arc<Kernel>, fields: &[Field]) {
        let mut passed = self.primal.clone();
        for field in fields.iter().filter(|it| self.forward.params[it.first].is_writable()) {
            if self.forward.params[field.first].is_out() {
                self.primal.params[field.first] =
                    self.b.array_for(self.forward, field.first, &self.primal, Loc::KERNEL);
            }
            let is_kept = !self.forward.params[field.first].is_out();
            passed.params[field.first] = self.lent(field, self.primal.params[field.first].clone(), is_kept);
        }
        self.b.launch_filled(forward, &passed);
    }

    /// What to pass for one of the callee's fields, which is named after the `source` or its gradient.
    fn argument(&mut self, callee: &Signature, field: &Field, source: Option<&Field>) -> Result<Vec<Passed>, String> {
        let (taken, key) = (&callee.params[field.first], &self.forward.key);
        if callee.interface().parts[field.first].is_absent {
            return Ok(Vec::new());
        }
        let Some(source) = source else {
            let default = |at: usize| match &callee.params[at].kind {
                ParamKind::Value { default: Some(all) } => {
                    Ok(Passed::Scalars(all.iter().map(|it| self.b.constant(*it)).collect()))
                }
                _ => Err(format!("is no parameter of `{key}`, nor the gradient of one")),
            };
            return field.parts().map(default).collect();
        };
        let (given, is_itself) = (&self.forward.params[source.first], source.path == field.path);
        let is_result = !is_itself && !given.is_out();
        let may_be_out = is_result && !given.is_writable();
        if field.element() != source.element() || field.is_array() != (source.is_array() || !is_itself) {
            return Err(format!("has another type than `{}` in `{key}`", source.path));
        } else if is_result && !taken.is_writable() || taken.is_out() && !may_be_out {
            return Err(format!(
                "must be {}",
                if may_be_out {
                    "`out`"
                } else if is_result {
                    "`mut`"
                } else {
                    "read-only"
                }
            ));
        } else if self.forward.interface().parts[source.first].is_absent && !may_be_out {
            return Err(format!("must be optional, as `{}` is in `{key}`", source.path));
        }
        Ok(match (is_itself, field.is_array()) {
            (true, false) => self.primal.params[source.parts()].to_vec(),
            (true, true) => vec![self.lent(source, self.primal.params[source.first].clone(), taken.is_writable())],
            (false, _) => vec![self.gradient_of(source, taken.is_writable())],
        })
    }

    /// An array with this field's elements, or a copy if it must be kept from the callee.
    fn lent(&mut self, like: &Field, given: Passed, is_kept: bool) -> Passed {
        let Some(from) = place(&given).filter(|_| is_kept) else { return given };
        let len = self.b.stretch(&given, &like.element().element());
        moved(&given, self.b.duplicate(from, len, Loc::KERNEL))
    }

    fn zeros(&mut self, like: &Field) -> (Passed, Value) {
        let (element, interface) = (like.element().element(), self.forward.interface());
        let terms = interface.parts[like.first].lengths.iter();
        let lengths: Vec<_> = terms.map(|len| self.b.evaluate(&self.forward.formulas, *len, &self.primal)).collect();
        let count = self.b.index(element.count());
        let len = lengths.iter().fold(count, |all, len| self.b.mul(all, *len));
        let (buffer, offset) = self.b.zeros(element.scalar, len, Loc::KERNEL);
        (Passed::Array { buffer, offset, lengths, strides: Vec::new() }, len)
    }

    /// The array to pass for a field's gradient.
    fn gradient_of(&mut self, field: &Field, is_written: bool) -> Passed {
        let Some(first) = field.parts().filter_map(|at| Some(self.header.adjoint[at].as_ref()?.param as usize)).min()
        else {
            return self.zeros(field).0;
        };
        let (given, declared) = (self.own.params[first].clone(), &self.header.signature.params[first]);
        if !declared.is_writable() {
            return self.lent(field, given, is_written);
        } else if declared.is_out() || self.forward.params[field.first].is_writable() {
            return given;
        }
        let (part, len) = self.zeros(field);
        self.sums.extend(place(&given).zip(place(&part)).map(|(to, from)| ([to, from], len, field.element().clone())));
        part
    }

    /// Finds the callee's dimensions from its arrays' lengths, and checks those. The error is an array that cannot fit.
    fn solve(&mut self, callee: &Signature, passed: &mut Arguments) -> Result<(), String> {
        let (interface, mut equations) = (callee.interface(), Vec::<(Term, Value, &str)>::new());
        for ((argument, part), param) in passed.params.iter_mut().zip(&interface.parts).zip(&callee.params) {
            let Passed::Array { lengths, .. } = argument else { continue };
            if let (true, Some(leading)) = (part.has_leading_axes, (lengths.len() + 1).checked_sub(part.lengths.len()))
            {
                let one = self.b.index(1);
                let product = lengths.drain(..leading).fold(one, |all, len| self.b.mul(all, len));
                lengths.insert(0, product);
            }
            if lengths.len() != part.lengths.len() {
                return Err(param.name.clone());
            }
            equations.extend(part.lengths.iter().zip(lengths).map(|(term, len)| (*term, *len, &*param.name)));
        }
        for dim in 0..callee.dims.len() {
            let is_dim = |term| callee.formulas.node(term) == Node::Symbol(Symbol::Dim(dim as u32));
            let solution = equations.iter().find_map(|&(term, len, _)| match callee.formulas.node(term) {
                Node::Binary(op @ (BinaryOp::Add | BinaryOp::Mul), a, b) if is_dim(a) || is_dim(b) => {
                    let constant =
                        crate::constant(&callee.formulas, if is_dim(a) { b } else { a }).filter(|it| *it != 0)?;
                    Some(self.b.with(if op == BinaryOp::Add { BinaryOp::Sub } else { BinaryOp::Div }, len, constant))
                }
                _ => is_dim(term).then_some(len),
            });
            // Only an array that is left out declares any other.
            passed.dims.push(solution.unwrap_or_else(|| self.b.index(0)));
        }
        for (term, len, name) in equations {
            let wanted = self.b.evaluate(&callee.formulas, term, passed);
            let message =
                Message::default().text(&format!("`{name}` of `{}` has length ", callee.key)).hole(Scalar::I64, None);
            let message = message.text(" where the forward's has ").hole(Scalar::I64, None);
            self.b.kernel.sites.push(Site { fault: Some(FaultKind::Shape), message, loc: Loc::KERNEL });
            let (condition, site) =
                (self.b.binary(BinaryOp::Eq, wanted, len), SiteId(self.b.kernel.sites.len() as u32 - 1));
            self.b.define(
                Scalar::Bool,
                Op::Check(Check { condition, site, arguments: vec![wanted, len], thread: Vec::new() }),
            );
        }
        Ok(())
    }
}
