//! The interpreter of host programs. It runs all the steps before the fills and the launch, which are the back end's.

use std::borrow::Cow;

use kern_ir::{Node, ParamKind, Shape, Signature, Symbol, Term};

use super::{Argument, Array, Location, State, Taken, shape_text, symbols_of};
use crate::host::{AddressCheck, Axis, HostProgram, ShapeRule, Slot, Step, TermCheck, TermRule};
use crate::{Error, Result};

pub(super) struct Interpreter<'p, 'a> {
    pub program: &'p HostProgram,
    /// The program's, but borrowed for as long as the arguments are.
    pub signature: &'a Signature,
    pub state: &'p mut State<'a>,
}

/// The product of lengths, unless that of those above zero overflows: then a stride might.
fn product(lengths: impl IntoIterator<Item = u64>) -> Option<u64> {
    let (mut product, mut is_empty) = (1i64, false);
    for length in lengths {
        product = product.checked_mul(i64::try_from(length.max(1)).ok()?)?;
        is_empty |= length == 0;
    }
    Some(if is_empty { 0 } else { product as u64 })
}

impl<'a> Interpreter<'_, 'a> {
    pub fn run(&mut self, arguments: &[Argument<'a>]) -> Result<()> {
        if arguments.len() != self.signature.params.len() {
            let (key, wanted, given) = (&self.signature.key, self.signature.params.len(), arguments.len());
            return Err(Error::usage(format!("`{key}` takes {wanted} arguments, but got {given}")));
        }
        for step in &self.program.steps {
            match *step {
                Step::Take { param } => self.take(param, arguments[param])?,
                Step::Dim { dim, from } => self.set(self.program.slots().dim(dim), self.length_of(from)),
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
            _ => Ok(()),
        });
        self.state.taken[param].is_missing = checked.is_err();
        checked
    }

    fn set(&mut self, slot: Slot, word: u64) {
        self.state.words[slot.index()] = word;
    }

    fn take(&mut self, param: usize, argument: Argument<'a>) -> Result<()> {
        let (declared, program) = (&self.signature.params[param], self.program);
        let refuse = |problem: &str| Err(program.refuse(param, problem));
        let mut taken = Taken::default();
        match (&declared.kind, argument) {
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
            (ParamKind::Array { shape, .. }, Argument::Array(array)) => {
                self.check_type(param, shape, array)?;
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

    fn check_type(&self, param: usize, shape: &Shape, array: Array) -> Result<()> {
        let (declared, refuse) =
            (&self.signature.params[param], |problem: &str| Err(self.program.refuse(param, problem)));
        if array.scalar != declared.element.scalar {
            return refuse(&format!("got an array of `{}`", array.scalar));
        }
        if declared.is_writable() && !array.writable {
            return refuse("got a read-only array");
        }
        let (inner, got) = (&declared.element.shape, array.shape.len());
        let rank = inner.len() + if let Shape::Dims(dims) = shape { dims.len() } else { 0 };
        if got < rank || (got > rank && matches!(shape, Shape::Dims(_))) {
            return refuse(&format!("got the shape {}, of rank {got} and not {rank}", shape_text(array.shape)));
        }
        if !array.shape[got - inner.len()..].iter().copied().eq(inner.iter().map(|&len| u64::from(len))) {
            return refuse(&format!("got the shape {}, which does not end in {inner:?}", shape_text(array.shape)));
        }
        Ok(())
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
        &shape[..shape.len() - self.signature.params[param].element.shape.len()]
    }

    fn length_of(&self, Axis { param, index }: Axis) -> u64 {
        let outer = self.outer(param);
        index.map_or_else(|| outer.iter().product(), |index| outer[index])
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
        if self.state.taken[param].is_missing {
            let mut shape = match like {
                Some(peer) => self.outer(peer).to_vec(),
                None => lengths.iter().map(|&term| self.value(term) as u64).collect(),
            };
            shape.extend(self.signature.params[param].element.shape.iter().map(|&len| u64::from(len)));
            self.set_size(param, &shape)?;
            self.state.taken[param].shape = Cow::Owned(shape);
            return Ok(());
        }
        let shape_of = |param: usize| shape_text(&self.state.taken[param].shape);
        let wrong = |why: String| Err(self.program.refuse(param, &format!("got the shape {}{why}", shape_of(param))));
        if let Some(peer) = like.filter(|&peer| self.outer(peer) != self.outer(param)) {
            return wrong(format!(", where `{}` has {}", self.signature.params[peer].name, shape_of(peer)));
        }
        for (index, &term) in lengths.iter().enumerate() {
            if self.length_of(Axis { param, index: peers.is_none().then_some(index) }) != self.value(term) as u64 {
                return wrong(self.origin(term));
            }
        }
        Ok(())
    }

    fn require_address(&self, check: AddressCheck, among: usize) -> Result<()> {
        let (arrays, State { words, taken, .. }) = (&self.program.arrays, &*self.state);
        let span = |array: usize| match &arrays[array] {
            array if taken[array.param].is_missing => (0, 0),
            array => (words[array.address.index()], words[array.bytes.index()]),
        };
        check
            .offender(arrays, among, span)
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
            Step::Dim { dim, from } if node == Node::Symbol(Symbol::Dim(dim as u32)) => Some(from.param),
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
