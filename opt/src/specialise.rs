//! An entry for one class of launches on a GPU: partial evaluation, and choices that suit the launch's size.
//!
//! Small lengths of loops and small divisors become constants. The passes then unroll, divide by multiplying, and keep
//! rows in registers, as they would had the source named those constants.
//!
//! ```text
//! for k in 0..taps { f(k) }     =>   f(0); f(1); f(2)       (and the guard gains `taps == 3`)
//! ```

use kern_ir::{
    BinaryOp, Constant, Form, Formulas, Kernel, Node, Op, Scalar, Stmt, Storage, Symbol, Term, walk, walk_mut,
};

use crate::counted::count_loops;
use crate::gpu::coarsen::cooperates;
use crate::gpu::flat::known_rows;
use crate::gpu::interleave::wanted_blocks;
use crate::gpu::privatise::Updated;
use crate::gpu::strides::walked;
use crate::gpu::warp::{SECTOR_BYTES, follow};
use crate::launch::Blocks;
use crate::writer::{has_loops, symbol_of};
use crate::{Entry, Guard, Launch, Settings, Target, Tier, WARP, optimise, simplified};

/// The greatest value that is fixed of a symbol that steers control, and of any other in an index, such as a padding.
const MOST_STEERING: i128 = 1 << 15;
const MOST_INDEXING: i128 = 4;
/// The same as the first, where a block's threads share out a row: a vocabulary is longer, and seldom changes.
const LONGEST_ROW: i128 = 1 << 18;
/// A launch with fewer threads than this for each block that fills the GPU must keep more loads in flight.
const LONELY_THREADS: i128 = 64;
/// With fewer rows, a flat kernel's aligned entry may have been passed over only for the height of its tile.
const FEW_ROWS: i64 = 32;
/// Stores that waste more than this may be those of joined threads that failed to merge.
const MOST_WASTE: f64 = 2.5;

/// The launches that one specialised entry is meant for.
#[derive(Clone, Debug, PartialEq)]
pub struct Class {
    /// That of the entry which they would otherwise take.
    tier: Tier,
    /// The symbols that become constants.
    pub fixed: Vec<(Symbol, i128)>,
    /// The dimensions of the small arrays that threads update.
    updated: Vec<Option<i128>>,
    blocks: Blocks,
    /// Whether so few threads run its loops that they would mostly wait for the memory.
    is_lonely: bool,
}

/// What a kernel could gain from knowing its launch.
pub struct Specialiser {
    /// The simplified kernel, which only guides choices.
    plain: Kernel,
    target: Target,
    /// Those that lead to a loop's bound, a divisor, a comparison with a counter, or a branch around accesses that the
    /// launch alone decides.
    steering: Vec<Symbol>,
    /// The others that lead to an index.
    indexing: Vec<Symbol>,
    updated: Updated,
    is_team: bool,
    interleaves: bool,
}

/// Symbols, as the bits of their places in a list. A kernel that has more is not specialised on the rest.
type Symbols = u128;

/// The symbols that steer control, and the others that lead to an index.
fn uses(kernel: &Kernel) -> [Vec<Symbol>; 2] {
    let (mut symbols, mut steering, mut indexing) = (Vec::new(), 0, 0);
    // For each value, the symbols that it is computed from, and whether it depends on nothing else.
    let (mut values, mut vars) = (vec![(0, false); kernel.values.len()], vec![0; kernel.vars.len()]);
    let mut is_counted = vec![false; kernel.values.len()];
    let mut is_global = |stmt: &Stmt| {
        stmt.access().is_some_and(|access| matches!(kernel.buffer(access.buffer).storage, Storage::Param(_)))
    };
    walk(&kernel.body, &mut |stmt| {
        let (mut sources, mut is_decided): (Symbols, _) = (0, true);
        let mut counts = matches!(stmt, Stmt::For(_));
        stmt.operands(|operand| {
            counts |= is_counted[operand.index()];
            sources |= values[operand.index()].0;
            is_decided &= values[operand.index()].1;
        });
        indexing |= stmt.access().map_or(0, |access| values[access.index.index()].0);
        stmt.results().iter().for_each(|result| is_counted[result.index()] = counts && stmt.access().is_none());
        match *stmt {
            Stmt::For(_) => steering |= sources,
            Stmt::If { .. } if is_decided && stmt.any(&mut is_global) => steering |= sources,
            Stmt::Set(var, _) => vars[var.index()] |= sources,
            Stmt::Let(value, _) if kernel.type_of(value).is_float() => {}
            Stmt::Let(value, Op::Get(var)) => values[value.index()].0 = vars[var.index()],
            Stmt::Let(value, Op::Input(input)) => {
                let Some(symbol) = symbol_of(kernel, input) else { return };
                symbols.extend((!symbols.contains(&symbol)).then_some(symbol));
                let place = symbols.iter().position(|known| *known == symbol).unwrap_or(0);
                values[value.index()] = (Symbols::checked_shl(1, place as u32).unwrap_or(0), true);
            }
            Stmt::Let(value, ref op) if op.is_pure() => {
                if let Op::Binary(BinaryOp::Div | BinaryOp::Rem, _, divisor) = op {
                    steering |= values[divisor.index()].0;
                }
                if counts && matches!(op, Op::Binary(BinaryOp::Lt | BinaryOp::Le, ..)) {
                    steering |= sources;
                }
                values[value.index()] = (sources, is_decided);
            }
            _ => {}
        }
    });
    [steering, indexing & !steering].map(|set| {
        (0..Symbols::BITS).zip(&symbols).filter(|(place, _)| set >> place & 1 == 1).map(|(_, symbol)| *symbol).collect()
    })
}

/// The kernel as the GPU's passes meet it. It only guides choices, so what it assumes is dropped.
fn plain(kernel: &Kernel) -> Kernel {
    count_loops(simplified(kernel.clone()), &mut Vec::new())
}

impl Specialiser {
    /// A tile kernel has none: its sizes are constants already.
    pub fn new(kernel: &Kernel, target: Target) -> Option<Specialiser> {
        let plain = kernel.tile_hints().is_none().then(|| plain(kernel))?;
        let ([steering, indexing], is_team) = (uses(&plain), cooperates(&plain));
        let (updated, interleaves) = (Updated::of(&plain), is_team && wanted_blocks(&plain, &target.gpu?) > 1);
        Some(Specialiser { plain, target, steering, indexing, updated, is_team, interleaves })
    }

    /// The class of a launch that would take the entry `generic`, if one of its own could be better.
    pub fn class(&self, launch: Launch, generic: &Entry) -> Option<Class> {
        let small = |symbols: &[Symbol], most: i128| {
            let values = symbols.iter().map(|symbol| (*symbol, launch.symbol(*symbol)));
            values.filter(|(_, value)| value.abs() <= most).collect::<Vec<_>>()
        };
        let (signature, mut fixed) =
            (&self.plain.signature, small(&self.steering, if self.is_team { LONGEST_ROW } else { MOST_STEERING }));
        let dims = self.updated.candidates(&self.plain, launch).into_iter().flat_map(|array| array.shape);
        let updated: Vec<_> = dims.map(|dim| launch.product(&signature.formulas, &[dim])).collect();
        let gpu = self.target.gpu?;
        let blocks = match launch.blocks(signature, &gpu) {
            Blocks::Few if self.is_team || !updated.is_empty() => Blocks::Few,
            Blocks::Many if matches!(signature.form, Form::Blocks { .. }) => Blocks::Many,
            _ => Blocks::Enough,
        };
        let is_lonely = !self.is_team
            && has_loops(&self.plain)
            && launch.threads(signature) < LONELY_THREADS * i128::from(gpu.full_blocks);
        let threads = generic.kernel.signature.form.block_size();
        let has_few_rows = || {
            matches!(signature.form, Form::Flat(_))
                && known_rows(&self.plain, Some(launch)).is_some_and(|it| it < FEW_ROWS)
        };
        let is_misfit = match blocks {
            Blocks::Few => 2 * threads < signature.form.block_size(),
            Blocks::Enough => generic.tier == Tier::Unaligned && has_few_rows(),
            Blocks::Many => threads <= WARP || self.interleaves && threads == signature.form.block_size(),
        };
        let gains = !fixed.is_empty() || !updated.is_empty() || is_misfit || is_lonely || generic.tier == Tier::General;
        fixed.extend(small(&self.indexing, MOST_INDEXING));
        gains.then_some(Class { tier: generic.tier, fixed, updated, blocks, is_lonely })
    }

    /// About how many iterations all of a launch's threads take.
    pub fn iterations(&self, launch: Launch) -> i128 {
        let longest = self.steering.iter().map(|symbol| launch.symbol(*symbol)).fold(1, i128::max);
        launch.threads(&self.plain.signature).saturating_mul(if self.is_team { 1 } else { longest })
    }

    /// An entry whose guard holds of this launch, for the kernel that [`Specialiser::new`] was given.
    pub fn entry(&self, kernel: &Kernel, class: &Class, launch: Launch) -> Option<Entry> {
        let (kernel, clauses) = with_constants(kernel, &class.fixed);
        let (walked, target) = (walked(&plain(&kernel)), self.target);
        let make = |tier| {
            let guard = Guard { clauses: clauses.clone(), ..Guard::default() };
            let settings = Settings { optimise: true, general_only: false };
            let entry = optimise(kernel.clone(), target, tier, settings, Some(launch), guard);
            // Joined threads that cannot move words would each stride past the others.
            let is_joined = launch.threads(&entry.kernel.signature) < launch.threads(&kernel.signature);
            let strides =
                tier == Tier::Fast && is_joined && entry.misaligned.iter().any(|buffer| walked.contains(buffer));
            let holds = launch.product(&entry.kernel.signature.formulas, entry.guard.as_slice()) == Some(1);
            (holds && !strides).then_some(entry)
        };
        let Some(joined) = make(Tier::Fast) else { return make(Tier::Unaligned) };
        let waste = store_waste(&joined.kernel, launch);
        let is_better = |other: &Entry| 2.0 * store_waste(&other.kernel, launch) <= waste;
        (waste > MOST_WASTE).then(|| make(Tier::Unaligned)).flatten().filter(is_better).or(Some(joined))
    }
}

/// How many times more sectors a warp's stores touch than they could.
fn store_waste(kernel: &Kernel, launch: Launch) -> f64 {
    let (grid, mut totals) = (launch.grid(&kernel.signature), [1.0; 2]);
    for request in follow(kernel, launch, grid).iter().filter(|it| matches!(it.stmt, Stmt::Store { .. })) {
        if matches!(kernel.buffer(request.access.buffer).storage, Storage::Param(_)) && !request.is_guess {
            let sectors = request.spanned(SECTOR_BYTES);
            totals = [0, 1].map(|at| totals[at] + request.weight * sectors[at] as f64);
        }
    }
    totals[0] / totals[1]
}

/// The kernel with constants for these symbols, and the clauses that say so.
fn with_constants(kernel: &Kernel, fixed: &[(Symbol, i128)]) -> (Kernel, Vec<Term>) {
    let value_of = |symbol| fixed.iter().find(|(own, _)| Some(*own) == symbol).map(|(_, value)| *value);
    let mut new = kernel.clone();
    walk_mut(&mut new.body, &mut |stmt| {
        if let Stmt::Let(result, op) = stmt
            && let Op::Input(input) = *op
            && let Some(value) = value_of(symbol_of(kernel, input))
        {
            *op = Op::Const(Constant::from_int(kernel.type_of(*result), value));
        }
    });
    let signature = &mut new.signature;
    let terms = with_values(&mut signature.formulas, |symbol| value_of(Some(symbol)));
    let extents = match &mut signature.form {
        Form::Flat(extents) => &mut extents[..],
        Form::Blocks { grid, .. } => grid,
    };
    extents.iter_mut().chain(&mut signature.requires).for_each(|term| *term = terms[term.index()]);
    let clause = |&(symbol, value): &(Symbol, i128)| {
        let ty =
            if let Symbol::Param(at) = symbol { signature.params[at as usize].element.scalar } else { Scalar::I64 };
        let own = signature.formulas.add(Node::Symbol(symbol), ty);
        let value = signature.formulas.constant(Constant::from_int(ty, value));
        signature.formulas.binary(BinaryOp::Eq, own, value)
    };
    let clauses = fixed.iter().map(clause).collect();
    (new, clauses)
}

/// For each term, its like with the values that are known.
fn with_values(formulas: &mut Formulas, value_of: impl Fn(Symbol) -> Option<i128>) -> Vec<Term> {
    let mut terms = Vec::<Term>::new();
    for term in formulas.terms() {
        let (ty, new) = (formulas.type_of(term), |old: Term| terms[old.index()]);
        let node = match formulas.node(term) {
            Node::Symbol(symbol) if let Some(value) = value_of(symbol) => Node::Const(Constant::from_int(ty, value)),
            Node::Binary(op, a, b) => Node::Binary(op, new(a), new(b)),
            Node::DivCeil(a, b) => Node::DivCeil(new(a), new(b)),
            Node::Cast(a) => Node::Cast(new(a)),
            same @ (Node::Const(_) | Node::Symbol(_)) => same,
        };
        terms.push(formulas.add(node, ty));
    }
    terms
}
