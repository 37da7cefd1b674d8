//! The checks of a launch. `crate::c` writes the same ones as C.

use std::borrow::Cow;

use kern_ir::{Node, Param, ParamKind, Shape, Signature, Symbol, Term};

use super::{Argument, Array, Plan, Slot, shape_text};
use crate::{Error, Result};

/// The value of a dimension that no array has given yet.
const UNBOUND: i64 = -1;

impl<'a> Plan<'a> {
    /// Checks one argument for each parameter, binds the dimensions, and computes the launch's extents.
    pub fn new(signature: &'a Signature, arguments: &[Argument<'a>]) -> Result<Plan<'a>> {
        let params = &signature.params;
        if arguments.len() != params.len() {
            let (key, wanted, given) = (&signature.key, params.len(), arguments.len());
            return Err(Error::usage(format!("`{key}` takes {wanted} arguments, but got {given}")));
        }
        let mut plan = Plan {
            signature,
            slots: Vec::with_capacity(params.len()),
            dims: vec![UNBOUND; signature.dims.len()],
            terms: Vec::new(),
            extents: [1; 3],
            count: 1,
            location: None,
        };
        for (param, argument) in params.iter().zip(arguments) {
            let slot = plan.slot(param, argument)?;
            plan.slots.push(slot);
        }
        let mut terms = Vec::new();
        signature.formulas.evaluate(&mut terms, |symbol| plan.symbol(symbol));
        plan.terms = terms;

        let inputs = || (0..params.len()).filter(|&param| !params[param].is_out());
        inputs().try_for_each(|param| plan.check_shape(param))?;
        plan.check_requires()?;
        for param in (0..params.len()).filter(|&param| params[param].is_out()) {
            match arguments[param] {
                Argument::Absent => plan.slots[param] = plan.output(param)?,
                _ => plan.check_shape(param)?,
            }
        }
        plan.compute_extents()?;
        (0..params.len()).try_for_each(|param| plan.check_overlap(param, 0..param))?;
        Ok(plan)
    }

    /// Gives a [missing](Plan::missing) `out` parameter its array, which has the plan's [shape](Plan::shape) for it.
    pub fn supply(&mut self, param: usize, at: u64, location: super::Location) -> Result<()> {
        let declared = &self.signature.params[param];
        self.check_place(declared, at, self.bytes(param), location)?;
        if let Slot::Array { address, .. } = &mut self.slots[param] {
            *address = Some(at);
        }
        self.check_overlap(param, 0..self.slots.len())
    }

    fn slot(&mut self, param: &'a Param, argument: &Argument<'a>) -> Result<Slot<'a>> {
        let element = &param.element;
        match (&param.kind, *argument) {
            (ParamKind::Value { default: Some(default) }, Argument::Absent) => Ok(Slot::Value(default)),
            (_, Argument::Absent) if param.is_out() => {
                Ok(Slot::Array { address: None, shape: Cow::Borrowed(&[]), bytes: 0 })
            }
            (_, Argument::Absent) => Err(self.refuse(param, "it was not given")),
            (ParamKind::Value { .. }, Argument::Array(_)) => Err(self.refuse(param, "got an array")),
            (ParamKind::Array { .. }, Argument::Value(_)) => Err(self.refuse(param, "got a value, not an array")),
            (ParamKind::Value { .. }, Argument::Value(scalars)) => {
                if scalars.len() != element.count() as usize {
                    return Err(self.refuse(param, &format!("got {} numbers", scalars.len())));
                }
                match scalars.iter().find(|scalar| scalar.ty != element.scalar) {
                    Some(other) => Err(self.refuse(param, &format!("got `{}`", other.ty))),
                    None => Ok(Slot::Value(scalars)),
                }
            }
            (ParamKind::Array { shape, .. }, Argument::Array(array)) => self.array(param, shape, array),
        }
    }

    fn array(&mut self, param: &Param, shape: &Shape, array: Array<'a>) -> Result<Slot<'a>> {
        if array.scalar != param.element.scalar {
            return Err(self.refuse(param, &format!("got an array of `{}`", array.scalar)));
        }
        if param.is_writable() && !array.writable {
            return Err(self.refuse(param, "got a read-only array"));
        }
        let inner = &param.element.shape;
        let rank = inner.len() + if let Shape::Dims(dims) = shape { dims.len() } else { 0 };
        if array.shape.len() < rank || (array.shape.len() > rank && matches!(shape, Shape::Dims(_))) {
            let (got, shape) = (array.shape.len(), shape_text(array.shape));
            return Err(self.refuse(param, &format!("got the shape {shape}, of rank {got} and not {rank}")));
        }
        let (outer, rest) = array.shape.split_at(array.shape.len() - inner.len());
        if !rest.iter().copied().eq(inner.iter().map(|&len| u64::from(len))) {
            let shape = shape_text(array.shape);
            return Err(self.refuse(param, &format!("got the shape {shape}, which does not end in {inner:?}")));
        }
        let bytes = self.size(param, array.shape)?;
        self.check_place(param, array.address, bytes, array.location)?;
        if !param.is_out() {
            match shape {
                Shape::Dims(dims) => dims.iter().zip(outer).for_each(|(&term, &len)| self.bind(term, len)),
                Shape::AnyRank(term) => self.bind(*term, outer.iter().product()),
            }
        }
        Ok(Slot::Array { address: Some(array.address), shape: Cow::Borrowed(array.shape), bytes })
    }

    fn bind(&mut self, term: Term, len: u64) {
        if let Node::Symbol(Symbol::Dim(dim)) = self.signature.formulas.node(term)
            && self.dims[dim as usize] == UNBOUND
        {
            self.dims[dim as usize] = len as i64;
        }
    }

    /// The bytes of an array. Its non-zero dimensions must fit too, so that no stride overflows.
    fn size(&self, param: &Param, shape: &[u64]) -> Result<u64> {
        let scalar = i64::from(param.element.scalar.bytes());
        match shape.iter().try_fold(scalar, |bytes, &len| bytes.checked_mul(i64::try_from(len.max(1)).ok()?)) {
            Some(bytes) => Ok(if shape.contains(&0) { 0 } else { bytes as u64 }),
            None => Err(self.refuse(param, &format!("the size of the shape {} overflows", shape_text(shape)))),
        }
    }

    fn check_place(&mut self, param: &Param, address: u64, bytes: u64, location: super::Location) -> Result<()> {
        let align = u64::from(param.element.scalar.bytes());
        if bytes > 0 && address == 0 {
            return Err(self.refuse(param, "got a null pointer"));
        }
        if bytes > 0 && address & (align - 1) != 0 {
            return Err(self.refuse(param, &format!("its address is not aligned to {align} bytes")));
        }
        match *self.location.get_or_insert(location) {
            others if others != location => {
                Err(self.refuse(param, &format!("it is on {location}, and the other arrays are on {others}")))
            }
            _ => Ok(()),
        }
    }

    /// The part of an array's shape that is not its element's.
    fn outer(&self, param: usize) -> &[u64] {
        let shape = self.shape(param);
        &shape[..shape.len() - self.signature.params[param].element.shape.len()]
    }

    /// The first given array of any rank with this term, whose shape the others share. Inputs come first.
    fn first_of_any_rank(&self, term: Term) -> Option<usize> {
        let params = &self.signature.params;
        let shares = |&param: &usize| {
            matches!(params[param].kind, ParamKind::Array { shape: Shape::AnyRank(other), .. } if other == term)
                && matches!(self.slots[param], Slot::Array { address: Some(_), .. })
        };
        (0..params.len()).filter(shares).min_by_key(|&param| params[param].is_out())
    }

    fn check_shape(&self, index: usize) -> Result<()> {
        let param = &self.signature.params[index];
        let ParamKind::Array { shape, .. } = &param.kind else { return Ok(()) };
        let outer = self.outer(index);
        let wrong = |why: String| {
            let got = shape_text(self.shape(index));
            Err(self.refuse(param, &format!("got the shape {got}{why}")))
        };
        if let Shape::AnyRank(term) = *shape
            && let Some(first) = self.first_of_any_rank(term).filter(|&first| self.outer(first) != outer)
        {
            let name = &self.signature.params[first].name;
            return wrong(format!(", where `{name}` has {}", shape_text(self.shape(first))));
        }
        for (axis, &term) in shape.terms().iter().enumerate() {
            let got = if matches!(shape, Shape::Dims(_)) { outer[axis] } else { outer.iter().product() };
            let wanted = self.length(term, || format!("a dimension of `{}`", param.name))?;
            if got != wanted as u64 {
                return wrong(match self.signature.formulas.node(term) {
                    Node::Const(_) => String::new(),
                    Node::Symbol(_) => format!(", where {}", self.origin(term)),
                    _ => format!(", where `{}` is {wanted}{}", self.signature.term_text(term), self.bindings(term)),
                });
            }
        }
        Ok(())
    }

    fn output(&self, index: usize) -> Result<Slot<'a>> {
        let param = &self.signature.params[index];
        let ParamKind::Array { shape: declared, .. } = &param.kind else { return Ok(self.slots[index].clone()) };
        let mut shape = Vec::new();
        match declared {
            Shape::AnyRank(term) if let Some(first) = self.first_of_any_rank(*term) => shape.extend(self.outer(first)),
            _ => {
                for &term in declared.terms() {
                    shape.push(self.length(term, || format!("a dimension of `{}`", param.name))? as u64);
                }
            }
        }
        shape.extend(param.element.shape.iter().map(|&len| u64::from(len)));
        Ok(Slot::Array { address: None, bytes: self.size(param, &shape)?, shape: Cow::Owned(shape) })
    }

    fn check_requires(&self) -> Result<()> {
        let Some(term) = self.signature.requires else { return Ok(()) };
        let problem = match self.terms[term.index()] {
            Some(1) => return Ok(()),
            Some(_) => "is false",
            None => "overflows or divides by zero",
        };
        let (key, text) = (&self.signature.key, self.signature.term_text(term));
        Err(Error::usage(format!("`{key}` requires `{text}`, which {problem}{}", self.bindings(term))))
    }

    fn compute_extents(&mut self) -> Result<()> {
        let terms = self.signature.form.extents();
        for (axis, &term) in terms.iter().enumerate() {
            self.extents[axis] = self.length(term, || format!("an extent of `{}`", self.signature.key))?;
        }
        let Some(product) = self.extents.iter().try_fold(1i64, |product, &extent| product.checked_mul(extent.max(1)))
        else {
            let (key, extents) = (&self.signature.key, self.extents());
            return Err(Error::usage(format!("the product of the extents of `{key}`, {extents:?}, overflows")));
        };
        self.count = if self.extents.contains(&0) { 0 } else { product };
        Ok(())
    }

    fn check_overlap(&self, index: usize, others: std::ops::Range<usize>) -> Result<()> {
        let params = &self.signature.params;
        let span = |param| match self.slots[param] {
            Slot::Array { address: Some(start), bytes: bytes @ 1.., .. } => Some((start, start.saturating_add(bytes))),
            _ => None,
        };
        let Some((start, end)) = span(index) else { return Ok(()) };
        for other in others.filter(|&other| other != index) {
            let (writable, second) = if params[index].is_writable() { (index, other) } else { (other, index) };
            if params[writable].is_writable() && span(other).is_some_and(|(from, to)| from < end && start < to) {
                let (writable, second) = (&params[writable].name, &params[second].name);
                return Err(Error::usage(format!("`{writable}` is writable, so it may not overlap `{second}`")));
            }
        }
        Ok(())
    }

    /// The value of a dimension or an extent.
    fn length(&self, term: Term, what: impl FnOnce() -> String) -> Result<i64> {
        let problem = match self.terms[term.index()] {
            Some(value @ 0..) => return Ok(value as i64),
            Some(value) => format!("is negative: {value}"),
            None => "overflows or divides by zero".to_owned(),
        };
        let text = self.signature.term_text(term);
        Err(Error::usage(format!("{}, `{text}`, {problem}{}", what(), self.bindings(term))))
    }

    /// What a dimension or a parameter is, and which argument said so.
    fn origin(&self, term: Term) -> String {
        let declares = |param: &&Param| match &param.kind {
            ParamKind::Array { shape, .. } => !param.is_out() && shape.terms().contains(&term),
            ParamKind::Value { .. } => false,
        };
        let is_dim = matches!(self.signature.formulas.node(term), Node::Symbol(Symbol::Dim(_)));
        let source = self.signature.params.iter().find(declares).filter(|_| is_dim);
        let source = source.map_or(String::new(), |param| format!(", from `{}`", param.name));
        format!("`{}` is {}{source}", self.signature.term_text(term), self.terms[term.index()].unwrap_or(0))
    }

    /// The values of the names in a term, in parentheses.
    fn bindings(&self, term: Term) -> String {
        let names = crate::plan::symbols_of(self.signature, term).into_iter().filter(|&name| name != term);
        let text =
            |name: Term| format!("{} = {}", self.signature.term_text(name), self.terms[name.index()].unwrap_or(0));
        let names: Vec<_> = names.map(text).collect();
        if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
    }

    #[cold]
    fn refuse(&self, param: &Param, problem: &str) -> Error {
        Error::usage(format!("`{}` must be `{}`, but {problem}", param.name, self.signature.type_text(param)))
    }
}
