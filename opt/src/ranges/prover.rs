//! Proves linear inequalities by Fourier-Motzkin elimination: a bound takes the place of one atom after another.
//!
//! If only what the launcher knows is left and that is still not settled, it can become a clause of the guard.
//!
//! ```text
//! goal                       m - i - j - 1 >= 0
//! with j <= 3                m - i - 4 >= 0
//! with i <= n - 1            m - n - 3 >= 0       only dimensions are left, so this joins the guard
//! ```

use kern_ir::{BinaryOp, Input, Symbol, Value};
use rustc_hash::FxHashMap;

use super::linear::{AtomId, Linear, gcd};
use super::probes::{self, Probed, Speculation};

/// The steps that one proof may take.
const EFFORT: u32 = 120;
/// How many consequences of one assumption are drawn.
const CONSEQUENCES: u32 = 24;
/// No range reaches past this, so that sums of them do not overflow.
const HUGE: i128 = 1 << 120;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Symbol(Symbol),
    Input(Input),
    /// A value of the new kernel about which only its range and facts are known.
    Opaque(Value),
    /// A loop's counter, with its start and step.
    Counter(Value, Linear, Linear),
    Product(Linear, Linear),
    /// The quotient by a positive constant, rounded down, and the remainder of that.
    Floor(Linear, i128),
    Remainder(Linear, i128),
    /// `Div`, `Rem`, `Min` or `Max`.
    Binary(BinaryOp, Linear, Linear),
    DivCeil(Linear, Linear),
    Select(Value, Linear, Linear),
}

/// One of the two values that an atom may have, and what is at least 0 if it does.
#[derive(Clone)]
pub struct Case {
    pub value: Linear,
    pub facts: Vec<Linear>,
}

pub struct Atom {
    pub kind: Kind,
    pub range: (i128, i128),
    /// Whether it comes from memory or a variable, so that its range says little of its usual values.
    pub from_data: bool,
    /// Whether it comes from the length of a row, which is likelier to be round than a number of rows.
    pub from_row: bool,
    /// Its value in each probe, if the launcher can compute it.
    pub probed: Probed,
    /// The new kernel's value for it, once there is one.
    pub value: Option<Value>,
    pub cases: Option<Box<[Case; 2]>>,
    /// Forms that are at least 0, and in which it leads.
    facts: Vec<Linear>,
}

enum Change {
    Fact(AtomId),
    Atom(Kind),
    Value(AtomId),
}

#[derive(Default)]
pub struct Prover {
    atoms: Vec<Atom>,
    known: FxHashMap<Kind, AtomId>,
    trail: Vec<Change>,
    /// Counts changes to the facts.
    pub epoch: u64,
    /// Forms that the guard finds to be at least 0.
    pub clauses: Vec<Linear>,
    effort: u32,
}

impl Kind {
    pub fn operands(&self) -> Vec<&Linear> {
        match self {
            Kind::Symbol(_) | Kind::Input(_) | Kind::Opaque(_) => Vec::new(),
            Kind::Floor(a, _) | Kind::Remainder(a, _) => vec![a],
            Kind::Counter(_, a, b)
            | Kind::Product(a, b)
            | Kind::Binary(_, a, b)
            | Kind::DivCeil(a, b)
            | Kind::Select(_, a, b) => vec![a, b],
        }
    }
}

/// What is left of `goal` once `fact`, which has the same leading atom, has cancelled that atom.
fn eliminate(goal: &Linear, fact: &Linear) -> Option<Linear> {
    let (a, b) = (goal.leading()?.1, fact.leading()?.1);
    let common = gcd(a, b);
    let scale = b.abs() / common;
    let (goal, fact) = (goal.tail() * scale, fact.tail() * (a.abs() / common));
    // A goal is an integer, so it is enough that it is above -1.
    Some(if (a > 0) == (b > 0) { goal - &fact + (scale - 1) } else { goal + &fact }).filter(Linear::is_modest)
}

impl Prover {
    pub fn atom(&self, id: AtomId) -> &Atom {
        &self.atoms[id.index as usize]
    }

    pub fn atom_mut(&mut self, id: AtomId) -> &mut Atom {
        &mut self.atoms[id.index as usize]
    }

    pub fn find(&self, kind: &Kind) -> Option<AtomId> {
        self.known.get(kind).copied()
    }

    pub fn is_from_row(&self, form: &Linear) -> bool {
        form.terms.iter().any(|(atom, _)| self.atom(*atom).from_row)
    }

    /// A new atom, which is known by its kind until the present block ends.
    pub fn add(&mut self, kind: Kind, range: (i128, i128)) -> AtomId {
        let operands = kind.operands();
        let is_computed = !matches!(kind, Kind::Input(_) | Kind::Opaque(_) | Kind::Counter(..) | Kind::Select(..));
        let id = AtomId {
            varies: !is_computed || operands.iter().any(|form| form.varies()),
            index: self.atoms.len() as u32,
        };
        let from_data = matches!(kind, Kind::Opaque(_)) || operands.iter().any(|form| self.is_from_data(form));
        let from_row = operands.iter().any(|form| self.is_from_row(form));
        let probed = if id.varies { Probed::default() } else { probes::compute(&kind, |form| self.probed(form)) };
        self.known.insert(kind.clone(), id);
        self.trail.push(Change::Atom(kind.clone()));
        self.atoms.push(Atom { kind, range, from_data, from_row, probed, value: None, cases: None, facts: Vec::new() });
        id
    }

    /// Gives an atom its value in the new kernel, until the present block ends.
    pub fn set_value(&mut self, id: AtomId, value: Value) {
        self.atom_mut(id).value = Some(value);
        self.trail.push(Change::Value(id));
    }

    pub fn is_from_data(&self, form: &Linear) -> bool {
        form.terms.iter().any(|(atom, _)| self.atom(*atom).from_data)
    }

    pub fn probed(&self, form: &Linear) -> Probed {
        std::array::from_fn(|probe| {
            form.terms.iter().try_fold(form.constant, |sum, (atom, factor)| {
                sum.checked_add(self.atom(*atom).probed[probe]?.checked_mul(*factor)?)
            })
        })
    }

    /// The least and greatest value, from the atoms' own ranges. An end at [`HUGE`] stands for no bound at all.
    pub fn range(&self, form: &Linear) -> (i128, i128) {
        let end = |sign: i128| {
            let part = |&(atom, factor): &(AtomId, i128)| {
                let (least, greatest) = self.atom(atom).range;
                let end = if factor * sign > 0 { greatest } else { least };
                end.checked_mul(factor).filter(|part| part.saturating_abs() < HUGE / 64 && end.abs() < HUGE)
            };
            form.terms.iter().try_fold(form.constant, |sum, term| Some(sum + part(term)?)).unwrap_or(sign * HUGE)
        };
        (end(-1), end(1))
    }

    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    pub fn undo(&mut self, mark: usize) {
        self.epoch += 1;
        for change in self.trail.drain(mark..).rev() {
            match change {
                Change::Fact(atom) => _ = self.atoms[atom.index as usize].facts.pop(),
                Change::Atom(kind) => _ = self.known.remove(&kind),
                Change::Value(atom) => self.atoms[atom.index as usize].value = None,
            }
        }
    }

    /// Records that a form is at least 0, and nothing that follows from it.
    pub fn state(&mut self, fact: Linear) -> bool {
        let Some((atom, _)) = fact.leading().filter(|_| fact.is_modest()) else { return false };
        let is_news = !self
            .atom(atom)
            .facts
            .iter()
            .rev()
            .take(32)
            .any(|known| known.terms == fact.terms && known.constant <= fact.constant);
        if is_news {
            self.atom_mut(atom).facts.push(fact);
            self.trail.push(Change::Fact(atom));
        }
        is_news
    }

    /// The latest facts that bound an atom from below, or else from above.
    fn bounds(&self, atom: AtomId, below: bool) -> Vec<Linear> {
        let mut bounds = Vec::<Linear>::new();
        for fact in self.atom(atom).facts.iter().rev().take(64) {
            // Of those that differ in their constants alone, the latest says the most.
            if fact.leading().is_some_and(|(_, factor)| (factor > 0) == below)
                && bounds.len() < 6
                && bounds.iter().all(|later| later.terms != fact.terms)
            {
                bounds.push(fact.clone());
            }
        }
        bounds
    }

    /// The fact that an atom is within its own range, at one end.
    fn range_bound(&self, atom: AtomId, below: bool) -> Option<Linear> {
        let (least, greatest) = self.atom(atom).range;
        Some(if below { Linear::from(atom) + -least } else { -Linear::from(atom) + greatest }).filter(Linear::is_modest)
    }

    /// Records that a form is at least 0, with what that says of the lesser atoms.
    pub fn assume(&mut self, fact: Linear) {
        self.epoch += 1;
        let (mut pending, mut drawn) = (std::collections::VecDeque::from([fact]), 0);
        while let Some(fact) = pending.pop_front().map(Linear::reduced).filter(|_| drawn < CONSEQUENCES) {
            let Some((atom, factor)) = fact.leading().filter(|_| self.range(&fact).0 < 0) else { continue };
            if !self.state(fact.clone()) {
                continue;
            }
            drawn += 1;
            let opposite = self.bounds(atom, factor < 0).into_iter().chain(self.range_bound(atom, factor < 0));
            pending.extend(opposite.filter_map(|other| eliminate(&fact, &other)));
            if let Some(cases) = &self.atom(atom).cases {
                let [a, b] = [0, 1].map(|case| fact.tail() + &(cases[case].value.clone() * factor));
                match [&a, &b].map(|case| self.range(case).1 < 0) {
                    [true, _] => pending.push_back(b),
                    [_, true] => pending.push_back(a),
                    _ => {}
                }
            }
        }
    }

    /// Whether all these forms are at least 0. The guard gains clauses only if that proves them all.
    pub fn proves(&mut self, goals: &[Linear], speculation: Speculation) -> bool {
        let before = self.clauses.len();
        let holds = goals.iter().all(|goal| {
            let mut attempts = [Speculation::Never, Speculation::Usual, speculation]
                .into_iter()
                .enumerate()
                .filter(|&(at, attempt)| attempt <= speculation && (at < 2 || speculation > Speculation::Usual));
            attempts.any(|(_, attempt)| {
                self.effort = EFFORT;
                self.search(goal.clone(), attempt)
            })
        });
        if !holds {
            self.clauses.truncate(before);
        }
        holds
    }

    fn search(&mut self, goal: Linear, speculation: Speculation) -> bool {
        let goal = goal.reduced();
        let (least, greatest) = self.range(&goal);
        let Some((atom, factor)) = goal.leading().filter(|_| least < 0 && greatest >= 0 && self.effort > 0) else {
            return least >= 0;
        };
        self.effort -= 1;
        if !atom.varies {
            if self
                .clauses
                .iter()
                .rev()
                .take(64)
                .any(|clause| clause.terms == goal.terms && clause.constant <= goal.constant)
            {
                return true;
            }
            if speculation != Speculation::Never {
                let is_likely = speculation.accepts(&self.probed(&goal));
                self.clauses.extend(is_likely.then_some(goal));
                return is_likely;
            }
        }
        // That a byte is below 256 proves an index, but is no reason to expect a table of that length.
        let is_telling = speculation == Speculation::Never
            || !self.atom(atom).from_data
            || factor > 0 && self.atom(atom).range.0 == 0;
        let bounds =
            self.bounds(atom, factor > 0).into_iter().chain(self.range_bound(atom, factor > 0).filter(|_| is_telling));
        if bounds.filter_map(|fact| eliminate(&goal, &fact)).any(|rest| self.search(rest, speculation)) {
            return true;
        }
        let (Some(cases), before) = (self.atom(atom).cases.clone(), self.clauses.len()) else { return false };
        let holds = cases.into_iter().all(|case| {
            let (mark, epoch, rest) = (self.mark(), self.epoch, goal.tail() + &(case.value * factor));
            case.facts.into_iter().for_each(|fact| self.assume(fact));
            let holds = rest.is_modest() && self.search(rest, speculation);
            self.undo(mark);
            self.epoch = epoch;
            holds
        });
        if !holds {
            self.clauses.truncate(before);
        }
        holds
    }

    /// A form that the launcher can compute and that is at least `form`: the least of those that a short search finds.
    pub fn ceiling(&mut self, form: &Linear) -> Option<Linear> {
        self.effort = EFFORT / 2;
        self.search_ceiling(form.clone())
    }

    fn search_ceiling(&mut self, form: Linear) -> Option<Linear> {
        let Some((atom, factor)) = form.leading().filter(|(atom, _)| atom.varies) else { return Some(form) };
        self.effort = self.effort.checked_sub(1)?;
        let own = self.range_bound(atom, factor < 0).filter(|_| !self.atom(atom).from_data);
        let facts = self
            .bounds(atom, factor < 0)
            .into_iter()
            .chain(own)
            .filter(|fact| fact.leading().is_some_and(|(_, by)| factor % by == 0));
        let ceilings: Vec<_> = facts.filter_map(|fact| self.search_ceiling(eliminate(&form, &fact)?)).collect();
        ceilings.into_iter().min_by_key(|ceiling| self.probed(ceiling)[0].unwrap_or(i128::MAX))
    }
}
