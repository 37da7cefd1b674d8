//! Range analysis: removes the checks that cannot fail under the guard, and narrows indices to 32 bits.
//!
//! Each integer has a linear *form*, equal to it modulo its type's width. Wrapping keeps that true, so an index can
//! be computed in 32 bits with no proof at all: where it is in bounds, it is below 2^31. Only a comparison, a division
//! and the like need the form to be *exact*, that is, within the type. In a longer array, the same form of 32-bit atoms
//! is summed in 64 bits.
//!
//! ```text
//! threads(n), x: f32[m]          known: 0 <= t < n
//! i = tid() + 1                  form: t + 1
//! check i below m           =>   (gone, and the guard gains `1 <= m - n`)
//! load x[i]                      load x[t as i32 + 1]
//! ```

mod ahead;
mod atoms;
mod conditions;
mod floats;
mod guard;
mod integers;
mod linear;
mod loops;
mod probes;
mod prover;

use kern_ir::{
    Access, BinaryOp, Block, BufferId, Builder, Check, FaultKind, Form, Input, Kernel, Label, Loc, Op, Scalar, SiteId,
    Stmt, Storage, Symbol, Term, Value, Var,
};
use rustc_hash::FxHashMap;

use self::guard::{Bounded, Clauses, LIMIT, Limits};
use self::linear::{AtomId, Linear};
pub use self::probes::Probes;
use self::probes::Speculation;
use self::prover::{Kind, Prover};
use crate::writer::{Writer, definitions, head, is_row_length};
use crate::{Target, names};

const NARROW: (i128, i128) = (i32::MIN as i128, i32::MAX as i128);

/// What is claimed of all that an `i64` variable ever holds. Each assignment must bear it out.
#[derive(Clone, Copy, PartialEq)]
struct Claim {
    non_negative: bool,
    narrow: bool,
    /// That once it is given a length or the like, it stays at most that until the block ends, as in a binary search.
    falls: bool,
}

const NO_CLAIM: Claim = Claim { non_negative: false, narrow: false, falls: false };

struct Ranges<'k> {
    old: &'k Kernel,
    definitions: &'k [Option<&'k Op>],
    /// The integers that are worth a form.
    tracked: &'k [bool],
    limits: &'k Limits,
    target: Target,
    w: Writer,
    prover: Prover,
    values: Vec<Option<Value>>,
    forms: Vec<Option<Linear>>,
    /// The conditions that have been written, each with the prover's epoch at that time.
    conditions: FxHashMap<(Value, Speculation), (u64, Value)>,
    labels: Vec<Label>,
    claims: &'k [Claim],
    /// What is left of the claims.
    upheld: Vec<Claim>,
    /// What variables that fall were given, in the blocks that are open.
    ceilings: Vec<(Var, Linear)>,
    /// Whether a launch may not get here.
    is_conditional: bool,
    /// The form of each access's index.
    bases: FxHashMap<Value, Linear>,
    reasons: FxHashMap<SiteId, &'static str>,
}

/// A kernel whose guard may still grow.
pub struct Narrowed {
    pub kernel: Kernel,
    prover: Prover,
    limits: Limits,
    bases: FxHashMap<Value, Linear>,
    reasons: FxHashMap<SiteId, &'static str>,
    multiples: Vec<(AtomId, i128)>,
    /// The alignment that each parameter must have.
    alignments: Vec<u32>,
}

/// `extents` are those of the kernel as it was written, none of which is 0 when it runs.
pub fn narrow(kernel: Kernel, extents: &[Term], target: Target, probes: Probes) -> Narrowed {
    const ROUNDS: usize = 4;
    let limits = Limits::new(&kernel, &definitions(&kernel), extents, probes);
    let (kernel, preamble, givens) = with_givens(kernel, extents);
    let definitions = definitions(&kernel);
    let tracked = integers::tracked(&kernel, &definitions, &givens);
    // A narrowed result would be computed anew from the inside of its operation.
    let results = names::result_vars(&kernel);
    let claim = |(var, ty): (u32, &Scalar)| {
        let is_index = *ty == Scalar::I64 && !results.contains(&Var(var));
        Claim { non_negative: is_index, narrow: is_index, falls: is_index }
    };
    let (mut claims, mut round): (Vec<_>, _) = ((0..).zip(&kernel.vars).map(claim).collect(), 0);
    loop {
        let mut ranges = Ranges {
            old: &kernel,
            definitions: &definitions,
            tracked: &tracked,
            limits: &limits,
            target,
            w: Writer::new(&kernel),
            prover: Prover::default(),
            values: vec![None; kernel.values.len()],
            forms: vec![None; kernel.values.len()],
            conditions: FxHashMap::default(),
            labels: vec![Label(0); kernel.labels as usize],
            claims: &claims,
            upheld: claims.clone(),
            ceilings: Vec::new(),
            is_conditional: false,
            bases: FxHashMap::default(),
            reasons: FxHashMap::default(),
        };
        ranges.start(&kernel.body[..preamble], &givens);
        ranges.block(&kernel.body[preamble..]);
        let Ranges { w, prover, upheld, bases, reasons, .. } = ranges;
        if upheld == claims {
            let alignments = vec![1; kernel.signature.params.len()];
            return Narrowed {
                kernel: w.b.finish(),
                prover,
                limits,
                bases,
                reasons,
                multiples: Vec::new(),
                alignments,
            };
        }
        round += 1;
        claims = if round < ROUNDS { upheld } else { vec![NO_CLAIM; claims.len()] };
    }
}

/// Puts in front of the body the conditions that hold of every launch. It gives how many statements that takes, and
/// the conditions.
fn with_givens(mut kernel: Kernel, extents: &[Term]) -> (Kernel, usize, Vec<Value>) {
    let (body, signature) = (std::mem::take(&mut kernel.body), kernel.signature.clone());
    let (mut b, mut givens) = (Builder::new(kernel), Vec::new());
    let mut ordered = |b: &mut Builder, op, low: Value, high: Value| givens.push(b.binary(op, low, high));
    let zero = b.constant(0i64);
    let shapes = signature.shapes().map(|(_, shape)| shape);
    for (op, term) in
        shapes.flatten().map(|dim| (BinaryOp::Le, dim)).chain(extents.iter().map(|extent| (BinaryOp::Lt, extent)))
    {
        let length = b.term(*term);
        ordered(&mut b, op, zero, length);
    }
    for (axis, extent) in (0..).zip(signature.form.extents()) {
        let input = if matches!(signature.form, Form::Flat(_)) { Input::Tid(axis) } else { Input::BlockIdx(axis) };
        let (extent, index) = (b.term(*extent), b.define(Scalar::I64, Op::Input(input)));
        ordered(&mut b, BinaryOp::Lt, index, extent);
    }
    givens.extend(signature.requires.map(|requires| b.term(requires)));
    let mut kernel = b.finish();
    let preamble = kernel.body.len();
    kernel.body.extend(body);
    (kernel, preamble, givens)
}

impl Narrowed {
    /// Runs a pass that gives the new value of each old one.
    pub fn rewrite(&mut self, pass: impl FnOnce(&Kernel) -> (Kernel, Vec<Value>)) {
        let (kernel, values) = pass(&self.kernel);
        let mut bases: Vec<_> = self.bases.drain().collect();
        bases.sort_by_key(|(index, _)| *index);
        (self.kernel, self.bases) =
            (kernel, bases.into_iter().map(|(index, base)| (values[index.index()], base)).collect());
    }

    /// Whether the place `offset` past an access's index is at a multiple of `count` scalars, a power of two. If
    /// `may_speculate`, the guard sees to it where it can.
    pub fn aligns(&mut self, buffer: BufferId, index: Value, count: u32, may_speculate: bool) -> bool {
        let (buffer, mut assumptions) = (self.kernel.buffer(buffer), Vec::new());
        let is_multiple =
            self.bases.get(&index).is_some_and(|base| self.prover.is_multiple(base, count.into(), &mut assumptions, 6));
        match buffer.storage {
            Storage::Shared { .. } if is_multiple && assumptions.is_empty() => true,
            Storage::Param(param) if is_multiple && may_speculate => {
                let alignment = &mut self.alignments[param as usize];
                *alignment = (*alignment).max(count * buffer.scalar.bytes());
                self.multiples.extend(assumptions);
                true
            }
            _ => false,
        }
    }

    /// Adds the guard's clauses, and gives the kernel with the reason for each check that is left.
    pub fn finish(mut self, terms: &mut Vec<Term>) -> (Kernel, FxHashMap<SiteId, &'static str>) {
        let mut clauses = Clauses { signature: &mut self.kernel.signature, prover: &self.prover, terms };
        clauses.limits(&self.limits);
        let mut strongest = self.prover.clauses.clone();
        strongest.sort_by(|a, b| (&a.terms, a.constant).cmp(&(&b.terms, b.constant)));
        strongest.dedup_by(|weaker, kept| weaker.terms == kept.terms);
        strongest.iter().for_each(|form| clauses.non_negative(form));
        self.multiples.iter().for_each(|(atom, of)| clauses.multiple(*atom, *of));
        (0..)
            .zip(self.alignments)
            .filter(|(_, bytes)| *bytes > 1)
            .for_each(|(param, bytes)| clauses.aligned(param, bytes));
        (self.kernel, self.reasons)
    }
}

impl Ranges<'_> {
    /// Makes the atoms of the inputs, and learns what holds of every launch.
    fn start(&mut self, preamble: &[Stmt], givens: &[Value]) {
        for (var, _) in self.claims.iter().enumerate().filter(|(_, claim)| claim.narrow) {
            self.w.b.kernel.vars[var] = Scalar::I32;
        }
        for &Bounded { symbol, ty, probed, limit } in &self.limits.symbols {
            let (least, greatest) = if matches!(symbol, Symbol::Dim(_)) { (0, LIMIT) } else { ty.range() };
            let range = limit.map_or((least, greatest), |limit| (least.max(-limit), ty.range().1.min(limit)));
            let atom = self.prover.add(Kind::Symbol(symbol), range);
            self.prover.atom_mut(atom).probed = probed;
            self.prover.atom_mut(atom).from_row = is_row_length(&self.old.signature, symbol);
        }
        let form = &self.old.signature.form;
        for axis in (0..3).rev() {
            let blocks = form.extents().get(axis as usize).map(|extent| self.old.signature.formulas.node(*extent));
            let last =
                if let Some(kern_ir::Node::Const(count)) = blocks { count.as_int().min(LIMIT) } else { LIMIT } - 1;
            self.prover.add(Kind::Input(Input::BlockIdx(axis)), (0, last.max(0)));
        }
        for axis in 0..3 {
            self.prover.add(Kind::Input(Input::Tid(axis)), (0, LIMIT - 1));
        }
        for axis in (0..3).rev() {
            self.prover.add(Kind::Input(Input::ThreadIdx(axis)), (0, i128::from(form.block()[axis as usize]) - 1));
        }
        for stmt in preamble {
            self.stmt(stmt);
            stmt.results().iter().filter(|value| givens.contains(value)).for_each(|given| self.assume(*given, true));
        }
    }

    /// The new kernel's value for an old one.
    fn value(&mut self, old: Value) -> Value {
        self.values[old.index()].unwrap_or_else(|| self.condition(old, Speculation::Never))
    }

    fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> Block {
        let (values, facts, ceilings) = (self.w.open(), self.prover.mark(), self.ceilings.len());
        fill(self);
        self.ceilings.truncate(ceilings);
        self.prover.undo(facts);
        self.w.close(values)
    }

    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            if self.w.b.has_exited() {
                return;
            }
            self.stmt(stmt);
        }
    }

    fn stmt(&mut self, old: &Stmt) {
        old.results()
            .iter()
            .for_each(|result| (self.values[result.index()], self.forms[result.index()]) = (None, None));
        match old {
            Stmt::Let(result, Op::Check(check)) => self.values[result.index()] = Some(self.check(check)),
            Stmt::Let(result, op) if !matches!(op, Op::Atomic { .. }) => self.define(*result, op),
            Stmt::Set(var, value) => self.set(*var, *value),
            Stmt::If { condition, then, otherwise, loc } => self.narrow_if(*condition, [then, otherwise], *loc),
            Stmt::For(counted) => self.narrow_for(counted),
            Stmt::Loop { body, loc } => {
                let body = self.nested(|this| this.block(body));
                self.w.b.push(Stmt::Loop { body, loc: *loc });
            }
            Stmt::Scope { label: old, body } => {
                let (label, was_conditional) = (self.w.b.kernel.new_label(), self.is_conditional);
                self.labels[old.index()] = label;
                let body = self.nested(|this| this.block(body));
                self.is_conditional &= was_conditional || leaves(&body, Some(label));
                self.w.b.push(Stmt::Scope { label, body });
            }
            Stmt::Exit { label, loc } => self.w.b.push(Stmt::Exit { label: self.labels[label.index()], loc: *loc }),
            _ => self.copy(old),
        }
    }

    /// A statement without blocks, with its access narrowed.
    fn copy(&mut self, old: &Stmt) {
        let mut stmt = head(old);
        stmt.operands_mut(|value| *value = self.value(*value));
        if let Some((access, before)) = stmt.access_mut().zip(old.access()) {
            *access = self.access(*access, before.index);
        }
        for result in stmt.results_mut() {
            let value = self.w.b.kernel.new_value(self.old.type_of(*result));
            self.values[result.index()] = Some(value);
            *result = value;
        }
        self.w.b.push(stmt);
    }

    fn access(&mut self, access: Access, old_index: Value) -> Access {
        let form = self.form(old_index) + i128::from(access.offset);
        // Of a far offset only the low bits stay apart, so that neighbours still share their index.
        let offset = form.constant % if form.constant.abs() < NARROW.1 - LIMIT { NARROW.1 } else { 1 << 20 };
        let base = form + -offset;
        let storage = &self.old.buffer(access.buffer).storage;
        let is_long = matches!(storage, Storage::Param(param) if self.limits.is_long[*param as usize])
            && !self.prover.is_within(&base, NARROW, Speculation::Never);
        let index = self.compute(&base, if is_long { self.old.type_of(old_index) } else { Scalar::I32 });
        self.bases.insert(index, base);
        Access { index, offset: offset as i32, ..access }
    }

    fn ceiling(&self, var: Var) -> Option<Linear> {
        self.ceilings.iter().find(|(own, _)| *own == var).map(|(_, ceiling)| ceiling.clone())
    }

    fn set(&mut self, var: Var, old: Value) {
        let claim = self.claims[var.index()];
        let value = if claim.narrow { self.narrowed(old) } else { self.value(old) };
        if claim != NO_CLAIM {
            let (form, upheld) = (self.exact(old), self.upheld[var.index()]);
            let ceiling = self.ceiling(var);
            if claim.falls && ceiling.is_none() && !form.varies() && self.prover.range(&form).1 > 1 {
                self.ceilings.push((var, form.clone()));
            }
            self.upheld[var.index()] = Claim {
                non_negative: upheld.non_negative && self.prover.is_at_least(&form, 0, Speculation::Never),
                narrow: upheld.narrow && self.prover.is_within(&form, NARROW, Speculation::Large),
                falls: upheld.falls && ceiling.is_none_or(|it| self.prover.proves(&[it - &form], Speculation::Never)),
            };
        }
        self.w.b.push(Stmt::Set(var, value));
    }

    fn narrow_if(&mut self, old: Value, arms: [&Block; 2], loc: Loc) {
        let condition = self.condition(old, Speculation::Never);
        if let Some(known) = self.w.b.as_constant(condition) {
            return self.block(arms[usize::from(!known.as_bool())]);
        }
        let was_conditional = self.is_conditional;
        let [then, otherwise] = [true, false].map(|holds| {
            // The branches that share out the threads stand at the kernel's name, and are none of the user's.
            self.is_conditional = was_conditional || loc != Loc::KERNEL;
            self.nested(|this| {
                // The second arm of those must suit any thread, since `replay` sends it more.
                if holds || loc != Loc::KERNEL {
                    this.assume(old, holds);
                }
                this.block(arms[usize::from(!holds)]);
            })
        });
        self.is_conditional = was_conditional || leaves(&then, None) || leaves(&otherwise, None);
        let ends = [&then, &otherwise].map(|arm| !matches!(arm.last(), Some(Stmt::Exit { .. })));
        self.w.b.push(Stmt::If { condition, then, otherwise, loc });
        if ends[0] != ends[1] {
            self.assume(old, ends[0]);
        }
    }

    fn check(&mut self, check: &Check) -> Value {
        let speculation = match self.old.site(check.site).fault {
            Some(FaultKind::Assert) => Speculation::Never,
            _ if self.is_conditional => Speculation::Usual,
            _ => Speculation::Possible,
        };
        let condition = self.condition(check.condition, speculation);
        if self.w.b.as_constant(condition) == Some(true.into()) {
            return condition;
        }
        let reason = match speculation {
            Speculation::Never => "it is an assertion that the ranges do not imply",
            _ if self.depends_on_data(check.condition) => {
                "it depends on a value from memory, or on a variable that a loop changes"
            }
            Speculation::Usual => "it stands under a condition that does not imply it",
            _ => "no bound in terms of the dimensions and parameters was found for it",
        };
        self.reasons.insert(check.site, reason);
        let [arguments, thread] =
            [&check.arguments, &check.thread].map(|values| values.iter().map(|value| self.shown(*value)).collect());
        let passed = self.w.op(Scalar::Bool, Op::Check(Check { condition, site: check.site, arguments, thread }));
        if self.target.stops_at_fault {
            self.assume(check.condition, true);
        }
        passed
    }
}

/// Whether a block has an exit, other than of the scope `own`.
fn leaves(block: &[Stmt], own: Option<Label>) -> bool {
    block.iter().any(|stmt| stmt.any(&mut |stmt| matches!(stmt, Stmt::Exit { label, .. } if Some(*label) != own)))
}
