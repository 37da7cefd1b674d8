//! One launch, checked against a kernel's signature.

mod fill;
mod interpret;

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use kern_ir::{Constant, Formulas, Node, Scalar, Signature, Symbol, Term};

pub use fill::Fill;
pub(crate) use fill::pattern;
use interpret::Interpreter;
pub(crate) use interpret::product;

use crate::Result;
use crate::host::{Footprint, Guard, HostProgram, Slot};

/// Where an array's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Host,
    /// The device of this number, in the back end's own count.
    Device(u32),
}

/// A contiguous, row-major array that someone else owns.
#[derive(Clone, Copy, Debug)]
pub struct Array<'a> {
    pub address: u64,
    pub scalar: Scalar,
    /// The whole shape: an array of `vec3` ends in 3.
    pub shape: &'a [u64],
    pub writable: bool,
    pub location: Location,
}

/// What the host passes for one parameter.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// The scalars of a value, row-major, in the parameter's own type.
    Value(&'a [Constant]),
    Array(Array<'a>),
    /// A value that takes its default, or an `out` array that [`Plan::supply`] will give.
    Absent,
}

/// The arguments of a launch that passed its checks, and all that follows from them.
///
/// Parameters are counted as in the signature. Only making one, and [`Plan::supply`], can fail.
#[derive(Clone, Debug)]
pub struct Plan<'a> {
    signature: &'a Signature,
    program: Lowered<'a>,
    state: State<'a>,
}

/// A `Cow` that keeps a plan small, since each launch moves one about.
#[derive(Clone, Debug)]
enum Lowered<'a> {
    Before(&'a HostProgram),
    Now(Arc<HostProgram>),
}

impl Deref for Lowered<'_> {
    type Target = HostProgram;

    fn deref(&self) -> &HostProgram {
        match self {
            Lowered::Before(program) => program,
            Lowered::Now(program) => program,
        }
    }
}

/// What a host program has computed.
#[derive(Clone, Debug)]
struct State<'a> {
    /// One for each slot.
    words: Vec<u64>,
    /// The value of each of the signature's terms.
    terms: Vec<Option<i128>>,
    /// One for each parameter.
    taken: Vec<Taken<'a>>,
    /// Each array that has strides, with the bytes that it has.
    footprints: Vec<(usize, Footprint)>,
    location: Option<Location>,
}

/// What an argument has that no slot holds.
#[derive(Clone, Debug, Default)]
struct Taken<'a> {
    scalars: &'a [Constant],
    shape: Cow<'a, [u64]>,
    /// Whether it is an output that has no memory yet.
    is_missing: bool,
}

impl State<'_> {
    fn evaluate(&self, program: &HostProgram, formulas: &Formulas) -> Vec<Option<i128>> {
        let mut values = Vec::with_capacity(formulas.terms().size_hint().0);
        values.extend_from_slice(&self.terms);
        formulas.evaluate(&mut values, |symbol| self.symbol(program, symbol));
        values
    }

    fn symbol(&self, program: &HostProgram, symbol: Symbol) -> i128 {
        let word = |slot: Slot| i128::from(self.words[slot.index()]);
        match symbol {
            Symbol::Dim(dim) => word(program.slots().dim(dim as usize)),
            Symbol::Param(param) => self.taken[param as usize].scalars.first().map_or(0, |value| value.as_int()),
            Symbol::Address(param) => word(program.slots().param(param as usize)),
        }
    }
}

impl HostProgram {
    /// Checks one argument for each parameter, binds the dimensions, and computes the launch's extents.
    pub fn plan<'a>(&'a self, arguments: &[Argument<'a>]) -> Result<Plan<'a>> {
        self.plan_views(arguments, &[])
    }

    /// The same for a variant with strides. They are in bytes, and count only for the arrays that have a layout in it.
    pub fn plan_views<'a>(&'a self, arguments: &[Argument<'a>], strides: &[&[i64]]) -> Result<Plan<'a>> {
        Plan::of(self.signature(), Lowered::Before(self), arguments, strides)
    }
}

/// The values that an entry's terms have in one launch.
#[derive(Clone, Debug)]
pub struct Terms(Vec<Option<i128>>);

impl Terms {
    /// A term has no value if it overflows or divides by zero.
    pub fn get(&self, term: Term) -> Option<i128> {
        self.0[term.index()]
    }

    /// Whether a guard, if there is one, is true.
    pub fn holds(&self, guard: Option<Term>) -> bool {
        guard.is_none_or(|guard| self.get(guard) == Some(1))
    }
}

impl<'a> Plan<'a> {
    /// As [`HostProgram::plan`], but it lowers the signature each time.
    pub fn new(signature: &'a Signature, arguments: &[Argument<'a>]) -> Result<Plan<'a>> {
        Plan::of(signature, Lowered::Now(Arc::new(HostProgram::new(signature))), arguments, &[])
    }

    fn of(
        signature: &'a Signature,
        program: Lowered<'a>,
        arguments: &[Argument<'a>],
        strides: &[&[i64]],
    ) -> Result<Plan<'a>> {
        let (words, taken) = (program.slots().zeros(), Vec::with_capacity(arguments.len()));
        let mut state = State { words, terms: Vec::new(), taken, footprints: Vec::new(), location: None };
        Interpreter { program: &program, signature, state: &mut state }.run(arguments, strides)?;
        Ok(Plan { signature, program, state })
    }

    /// The plan of the kernel that makes this one's computed fills.
    pub(crate) fn for_fill(&self, program: &'a HostProgram) -> Result<Plan<'a>> {
        let (signature, mut state) = (program.signature(), self.state.clone());
        Interpreter { program, signature, state: &mut state }.take_over()?;
        Ok(Plan { signature, program: Lowered::Before(program), state })
    }

    pub(crate) fn footprints(&self) -> &[(usize, Footprint)] {
        &self.state.footprints
    }

    /// The lengths by which the kernel indexes an array, each with its stride in bytes; and the byte of its first element.
    pub fn axes(&self, param: usize) -> (Vec<(u64, i64)>, u64) {
        let part = &self.program.interface().parts[param];
        let part = &self.program.interface().parts[part.alias_of.unwrap_or(param)];
        let (value, unit) =
            (|term: &Term| self.state.terms[term.index()].unwrap_or(0) as i64, part.ty.widest().bytes());
        let mut axes: Vec<_> = part.lengths.iter().map(|len| (value(len) as u64, 0)).collect();
        let mut dense = part.ty.bytes() as i64;
        for (axis, (len, stride)) in axes.iter_mut().enumerate().rev() {
            *stride = part.layout.as_ref().map_or(dense, |own| value(&own.strides[axis]).wrapping_mul(unit.into()));
            dense = dense.wrapping_mul(*len as i64);
        }
        let start = part.layout.as_ref().and_then(|layout| layout.start).map_or(0, |dim| self.dims()[dim] as u64);
        (axes, start * u64::from(unit))
    }

    /// Gives a [missing](Plan::missing) `out` parameter its array, which has the plan's [shape](Plan::shape) for it.
    pub fn supply(&mut self, param: usize, at: u64, location: Location) -> Result<()> {
        let Plan { signature, program, state } = self;
        Interpreter { program, signature, state }.supply(param, at, location)
    }

    pub fn signature(&self) -> &'a Signature {
        self.signature
    }

    pub fn program(&self) -> &HostProgram {
        &self.program
    }

    /// The contents of the program's [slots](HostProgram::slots).
    pub fn words(&self) -> &[u64] {
        &self.state.words
    }

    pub fn word(&self, slot: Slot) -> u64 {
        self.state.words[slot.index()]
    }

    /// The `out` parameters that have no array yet. [`Plan::shape`] says what each needs.
    pub fn missing(&self) -> impl Iterator<Item = usize> {
        (0..self.state.taken.len()).filter(|&param| self.state.taken[param].is_missing)
    }

    pub fn is_complete(&self) -> bool {
        self.missing().next().is_none()
    }

    /// The values of the signature's dimensions.
    pub fn dims(&self) -> &[i64] {
        bytemuck::cast_slice(&self.words()[self.program.slots().dims()])
    }

    /// The extents of `threads`, or the grid as `x`, `y`, `z`. None is negative.
    pub fn extents(&self) -> &[i64] {
        bytemuck::cast_slice(&self.words()[Slot::EXTENTS.index()..][..self.signature.form.extents().len()])
    }

    /// The product of the extents: how many threads a flat launch has, or how many blocks a grid.
    pub fn count(&self) -> i64 {
        self.word(Slot::COUNT) as i64
    }

    /// Whether no thread runs. The fills are still due.
    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }

    /// Where all the arrays are, if there are any.
    pub fn location(&self) -> Option<Location> {
        self.state.location
    }

    /// The scalars of a value parameter; none for an array.
    pub fn value(&self, param: usize) -> &'a [Constant] {
        self.state.taken[param].scalars
    }

    /// The address of an array's lowest element; 0 for a value. That of an array without elements may be anything.
    pub fn address(&self, param: usize) -> u64 {
        self.program.array_of(param).map_or(0, |array| self.word(self.program.arrays[array].address))
    }

    /// The whole shape of an array on the host; none for a value.
    pub fn shape(&self, param: usize) -> &[u64] {
        &self.state.taken[param].shape
    }

    /// The size of an array, with the gaps that its strides leave; 0 for a value.
    pub fn bytes(&self, param: usize) -> u64 {
        self.program.array_of(param).map_or(0, |array| self.word(self.program.arrays[array].bytes))
    }

    /// Evaluates formulas that start with the signature's own, as an optimised entry's do.
    pub fn evaluate(&self, formulas: &Formulas) -> Terms {
        Terms(self.state.evaluate(&self.program, formulas))
    }

    /// The value of a dimension or a scalar, or an array's address.
    pub fn symbol(&self, symbol: Symbol) -> i128 {
        self.state.symbol(&self.program, symbol)
    }

    /// The first entry whose guard holds, with the values of its terms. Those after it are not asked for.
    pub fn choose<'e, T>(&self, entries: impl IntoIterator<Item = (Guard<'e>, T)>) -> Option<(T, Terms)> {
        entries.into_iter().find_map(|(guard, entry)| {
            let terms = self.evaluate(guard.formulas);
            terms.holds(guard.condition).then_some((entry, terms))
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Location::Host => f.write_str("the host"),
            Location::Device(device) => write!(f, "device {device}"),
        }
    }
}

/// A shape as messages show it: `[3, 70]`.
pub fn shape_text(shape: &[u64]) -> String {
    format!("{shape:?}")
}

/// The terms that `roots` are made of, themselves included, each after its operands.
pub(crate) fn parts_of(formulas: &Formulas, roots: &[Term]) -> Vec<Term> {
    let mut used = vec![false; roots.iter().map(|root| root.index() + 1).max().unwrap_or(0)];
    roots.iter().for_each(|root| used[root.index()] = true);
    for index in (0..used.len()).rev() {
        match formulas.node(Term(index as u32)) {
            Node::Binary(_, a, b) | Node::DivCeil(a, b) if used[index] => {
                (used[a.index()], used[b.index()]) = (true, true)
            }
            Node::Cast(a) if used[index] => used[a.index()] = true,
            _ => {}
        }
    }
    formulas.terms().filter(|term| used.get(term.index()) == Some(&true)).collect()
}

/// The dimensions and parameters that a term names.
pub(crate) fn symbols_of(signature: &Signature, term: Term) -> Vec<Term> {
    let mut parts = parts_of(&signature.formulas, &[term]);
    parts.retain(|&part| matches!(signature.formulas.node(part), Node::Symbol(_)));
    parts
}
