//! The interpreter of host programs. It runs all the steps before the fills and the launch, which are the back end's.

use std::borrow::Cow;

use kern_ir::interface::Stride;
use kern_ir::{Node, ParamKind, Signature, Symbol, Term};

use super::{Argument, Location, State, Taken, shape_text, symbols_of};
use crate::host::{AddressCheck, Axis, Footprint, HostProgram, ShapeRule, Slot, Solve, Step, TermCheck, TermRule};
use crate::{Error, Result};

pub(super) struct Interpreter<'p, 'a> {
    pub program: &'p HostProgram,
    /// The program's, but borrowed for as long as the arguments are.
    pub signature: &'a Signature,
    pub state: &'p mut State<'a>,
}

/// The product of lengths, unless that of those above zero overflows: then a stride might.
pub fn product(lengths: impl IntoIterator<Item = u64>) -> Option<u64> {
    let (mut product, mut is_empty) = (1i64, false);
    for length in lengths {
        product = product.checked_mul(i64::try_from(length.max(1)).ok()?)?;
        is_empty |= length == 0;
    }
    Some(if is_empty { 0 } else { product as u64 })
}

impl<'a> Interpreter<'_, 'a> {
    pub fn run(&mut self, arguments: &[Argument<'a>], strides: &[&[i64]]) -> Result<()> {
        if arguments.len() != self.signature.params.len() {
            let (key, wanted, given) = (&self.signature.key, self.signature.params.len(), arguments.len());
            return Err(Error::usage(format!("`{key}` takes {wanted} arguments, but got {given}")));
        }
        for step in &self.program.steps {
            match *step {
                Step::Take { param } => self.take(param, arguments[param])?,
                Step::Strides { array } => self.strides(array, arguments, strides)?,
                Step::Dim { dim, from, solve } => self.dim(dim, from, solve)?,
                Step::Alias { array, of } => self.alias(array, of),
                Step::Evaluate => self.state.terms = self.state.evaluate(self.program, &self.signature.formulas),
                Step::Require(check) => self.require(check)?,
                Step::Shape(ref rule) => self.shape(rule)?,
                Step::RequireAddress(check) => self.require_address(check, check.array)?,
                Step::Extents(ref extents) => self.extents(extents)?,
                Step::Fill { .. } | Step::Launch => {}
            }
        }
        Ok(())
    }

    /// Gives an output its address, and makes the checks that waited for that.
    pub fn supply(&mut self, param: usize, address: u64, location: Location) -> Result<()> {
        let Some(array) = self.program.array_of(param) else { return Err(self.program.refuse(param, "got an array")) };
        self.set_place(param, address, location)?;
        self.state.taken[param].is_missing = false;
        let checked = self.program.steps.iter().try_for_each(|step| match *step {
            Step::RequireAddress(check) if check.array == array => {
                self.require_address(check, self.program.arrays.len())
            }
            Step::Alias { array: alias, of } if of == array => {
                self.alias(alias, of);
                Ok(())
            }
            _ => Ok(()),
        });
        self.state.taken[param].is_missing = checked.is_err();
        checked
    }

    /// For a state that another program with the same slots has made.
    pub fn take_over(&mut self) -> Result<()> {
        self.state.terms.clear();
        self.state.terms = self.state.evaluate(self.program, &self.signature.formulas);
        self.extents(self.signature.form.extents())
    }

    fn set(&mut self, slot: Slot, word: u64) {
        self.state.words[slot.index()] = word;
    }

    fn take(&mut self, param: usize, argument: Argument<'a>) -> Result<()> {
        let (declared, program) = (&self.signature.params[param], self.program);
        let refuse = |problem: &str| Err(program.refuse(param, problem));
        let mut taken = Taken::default();
        match (&declared.kind, argument) {
            (_, Argument::Absent) if !program.is_passed(param) => {}
            _ if !program.is_passed(param) => return refuse("this variant of the kernel takes nothing for it"),
            (_, Argument::Absent) if program.is_required(param) => return Err(program.refuse_absent(param)),
            (ParamKind::Value { default }, Argument::Absent) => taken.scalars = default.as_deref().unwrap_or_default(),
            (ParamKind::Array { .. }, Argument::Absent) => taken.is_missing = true,
            (ParamKind::Value { .. }, Argument::Array(_)) => return refuse("got an array"),
            (ParamKind::Array { .. }, Argument::Value(_)) => return refuse("got a value, not an array"),
            (ParamKind::Value { .. }, Argument::Value(scalars)) => {
                if scalars.len() != declared.element.count() as usize {
                    return refuse(&format!("got {} numbers", scalars.len()));
                }
                if let Some(other) = scalars.iter().find(|scalar| scalar.ty != declared.element.scalar) {
                    return refuse(&format!("got `{}`", other.ty));
                }
                taken.scalars = scalars;
            }
            (ParamKind::Array { .. }, Argument::Array(array)) => {
                program.check_type(param, array)?;
                self.set_size(param, array.shape)?;
                self.set_place(param, array.address, array.location)?;
                taken.shape = Cow::Borrowed(array.shape);
            }
        }
        let words = &mut self.state.words[program.slots().param(param).index()..];
        words.iter_mut().zip(taken.scalars).for_each(|(word, scalar)| *word = scalar.bits);
        self.state.taken.push(taken);
        Ok(())
    }

    fn strides(&mut self, array: usize, arguments: &[Argument], strides: &[&[i64]]) -> Result<()> {
        let (program, param) = (self.program, self.program.arrays[array].param);
        let (Some(layout), Argument::Array(given), Some(strides)) =
            (&program.interface().parts[param].layout, arguments[param], strides.get(param))
        else {
            return Err(program.refuse(param, "it came without strides"));
        };
        let axes = program.axes(param, given, strides).map_err(|problem| program.refuse(param, problem))?;
        let (slots, mut dense) = (program.slots(), i64::from(program.element(param).count()));
        if self.state.words[slots.bytes(param).index()] == 0 {
            return Ok(());
        }
        for ((kind, dims), &(len, stride)) in layout.kinds.iter().zip(&layout.stride_dims).zip(&axes).rev() {
            let own = match kind {
                Stride::Unit | Stride::Nested => dense,
                Stride::Forward => stride.max(0),
                _ => stride,
            };
            if len > 1 && own != stride {
                return Err(program.refuse(param, "its strides are not those of this variant"));
            }
            dims[usize::from(own < 0)].into_iter().for_each(|dim| self.set(slots.dim(dim), own.unsigned_abs()));
            dense = own.saturating_mul(len as i64);
        }
        let unit = u64::from(given.scalar.bytes());
        let footprint = Footprint::new(unit, given.shape, strides);
        let low = footprint.as_ref().and_then(|own| given.address.checked_sub(own.start()));
        let (footprint, low) = footprint.zip(low).ok_or_else(|| Error::Usage(program.span_refusal(param)))?;
        if program.arrays[array].is_writable && footprint.repeats() {
            return Err(Error::Usage(program.repeat_refusal(param)));
        }
        layout.start.into_iter().for_each(|dim| self.set(slots.dim(dim), footprint.start() / unit));
        self.set(slots.dim(layout.span), footprint.bytes() / unit);
        self.set(slots.bytes(param), footprint.bytes());
        self.set(slots.param(param), low);
        self.state.footprints.push((array, footprint));
        Ok(())
    }

    fn dim(&mut self, dim: usize, from: Axis, solve: Solve) -> Result<()> {
        let length = self.length_of(from);
        let Some(value) = solve.apply(length as i64) else {
            let term = self.signature.term_text(self.program.interface().parts[from.param].lengths[from.index]);
            let (shape, name) = (shape_text(&self.state.taken[from.param].shape), &self.signature.dims[dim]);
            let problem = format!("got the shape {shape}, and `{term}` is {length} for no length `{name}`");
            return Err(self.program.refuse(from.param, &problem));
        };
        self.set(self.program.slots().dim(dim), value as u64);
        Ok(())
    }

    fn alias(&mut self, array: usize, of: usize) {
        let (own, of) = (self.program.arrays[array], self.program.arrays[of]);
        self.set(own.address, self.state.words[of.address.index()]);
        self.set(own.bytes, self.state.words[of.bytes.index()]);
    }

    fn set_size(&mut self, param: usize, shape: &[u64]) -> Result<()> {
        let scalar = self.signature.params[param].element.scalar.bytes().into();
        let bytes = product(shape.iter().copied().chain([scalar]));
        let bytes = bytes.ok_or_else(|| Error::Usage(self.program.size_refusal(param, Some(shape))))?;
        self.set(self.program.slots().bytes(param), bytes);
        Ok(())
    }

    fn set_place(&mut self, param: usize, address: u64, location: Location) -> Result<()> {
        let others = *self.state.location.get_or_insert(location);
        if others != location {
            let problem = format!("it is on {location}, and the other arrays are on {others}");
            return Err(self.program.refuse(param, &problem));
        }
        self.set(self.program.slots().param(param), address);
        Ok(())
    }

    /// The part of an array's shape that is not its element's.
    fn outer(&self, param: usize) -> &[u64] {
        let shape = &self.state.taken[param].shape;
        &shape[..shape.len() - self.program.element(param).shape.len()]
    }

    /// The lengths that one of the kernel's axes stands for.
    fn lengths_of(&self, axis: Axis) -> &[u64] {
        let outer = self.outer(axis.param);
        &outer[axis.among(outer.len())]
    }

    fn length_of(&self, axis: Axis) -> u64 {
        self.lengths_of(axis).iter().product()
    }

    /// The value of a term that is known to have one.
    fn value(&self, term: Term) -> i128 {
        self.state.terms[term.index()].unwrap_or(0)
    }

    fn require(&self, check: TermCheck) -> Result<()> {
        let Some(rule) = check.broken_rule(self.state.terms[check.term.index()]) else { return Ok(()) };
        let value = if rule == TermRule::NotNegative { format!(": {}", self.value(check.term)) } else { String::new() };
        Err(Error::Usage(format!("{}{value}{}", check.refusal(self.program, rule), self.bindings(check.term))))
    }

    fn shape(&mut self, ShapeRule { array, lengths, peers }: &ShapeRule) -> Result<()> {
        let param = self.program.arrays[*array].param;
        let like = peers.iter().flatten().copied().find(|&peer| !self.state.taken[peer].is_missing);
        let leading = |param: usize| self.lengths_of(self.program.axis(param, 0));
        if self.state.taken[param].is_missing {
            let mut shape = like.map_or(Vec::new(), |peer| leading(peer).to_vec());
            shape.extend(lengths.iter().skip(like.is_some().into()).map(|&term| self.value(term) as u64));
            shape.extend(self.program.element(param).shape.iter().map(|&len| u64::from(len)));
            self.set_size(param, &shape)?;
            self.state.taken[param].shape = Cow::Owned(shape);
            return Ok(());
        }
        let shape_of = |param: usize| shape_text(&self.state.taken[param].shape);
        let wrong = |why: String| Err(self.program.refuse(param, &format!("got the shape {}{why}", shape_of(param))));
        if let Some(peer) = like.filter(|&peer| leading(peer) != leading(param)) {
            return wrong(format!(", where `{}` has {}", self.signature.params[peer].name, shape_of(peer)));
        }
        for (index, &term) in lengths.iter().enumerate() {
            if self.length_of(self.program.axis(param, index)) != self.value(term) as u64 {
                return wrong(self.origin(term));
            }
        }
        Ok(())
    }

    fn require_address(&self, check: AddressCheck, among: usize) -> Result<()> {
        let (arrays, State { words, taken, footprints, .. }) = (&self.program.arrays, &*self.state);
        let span = |array: usize| match &arrays[array] {
            array if taken[array.param].is_missing => (0, 0),
            array => (words[array.address.index()], words[array.bytes.index()]),
        };
        check
            .offender(arrays, among, span, footprints)
            .map_or(Ok(()), |other| Err(Error::Usage(check.refusal(self.program, other))))
    }

    fn extents(&mut self, terms: &[Term]) -> Result<()> {
        let extents = [0, 1, 2].map(|axis| terms.get(axis).map_or(1, |&term| self.value(term) as u64));
        let overflow = || self.program.count_refusal(Some(&extents.map(|extent| extent as i64)[..terms.len()]));
        let count = product(extents).ok_or_else(|| Error::Usage(overflow()))?;
        self.state.words[Slot::EXTENTS.index()..][..3].copy_from_slice(&extents);
        self.set(Slot::COUNT, count);
        Ok(())
    }

    /// Says what a length had to be, and which argument made it so.
    fn origin(&self, term: Term) -> String {
        let node = self.signature.formulas.node(term);
        let source = self.program.steps.iter().find_map(|step| match *step {
            Step::Dim { dim, from, .. } if node == Node::Symbol(Symbol::Dim(dim as u32)) => Some(from.param),
            _ => None,
        });
        let from = match (node, source) {
            (Node::Const(_), _) => return String::new(),
            (_, Some(param)) => format!(", from `{}`", self.signature.params[param].name),
            (_, None) => self.bindings(term),
        };
        format!(", where `{}` is {}{from}", self.signature.term_text(term), self.value(term))
    }

    /// The values of the names in a term, in parentheses.
    fn bindings(&self, term: Term) -> String {
        let names = symbols_of(self.signature, term).into_iter().filter(|&name| name != term);
        let names: Vec<_> =
            names.map(|name| format!("{} = {}", self.signature.term_text(name), self.value(name))).collect();
        if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
    }
}
