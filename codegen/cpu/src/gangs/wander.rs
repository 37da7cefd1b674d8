//! Whether a kernel's threads are better run one by one.
//!
//! A loop *wanders* if data decides how often each thread takes it. Most lanes then wait for the last, and if the loop
//! does little but fetch from scattered places, the busy ones gain nothing from vectors.

use kern_ir::{BinaryOp, Input, Kernel, Op, Stmt, Storage, Value, walk};
use rustc_hash::FxHashSet;

/// With this many operations for each scalar that it gathers, a wandering loop still gains from vectors.
const BUSY: usize = 12;
/// How often such a loop is guessed to run.
const TURNS: usize = 16;

/// What makes a value differ between threads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Nothing,
    Index,
    Data,
}

struct Causes {
    values: Vec<Cause>,
    vars: Vec<Cause>,
    /// Of the conditions under which each scope is left.
    exits: Vec<Cause>,
    /// The integers 1 and 2, by which a shift or a division halves.
    halvings: FxHashSet<Value>,
}

pub fn prefers_scalars(kernel: &Kernel) -> bool {
    let [values, vars, exits] =
        [kernel.values.len(), kernel.vars.len(), kernel.labels as usize].map(|len| vec![Cause::Nothing; len]);
    let mut causes = Causes { values, vars, exits, halvings: FxHashSet::default() };
    // What takes longer to spread round the loops is not worth knowing.
    for _ in 0..3 {
        causes.spread(kernel, &kernel.body, Cause::Nothing);
    }
    let (mut gathered, mut wandering) = (0, 0);
    let regular = causes.weigh(&kernel.body, &mut |gathers, operations| {
        (gathered, wandering) = (gathered + gathers, wandering + operations);
    });
    wandering < BUSY * gathered && regular < wandering * TURNS
}

fn weight(stmt: &Stmt) -> usize {
    match stmt {
        Stmt::Let(_, Op::Const(_) | Op::Get(_) | Op::Input(_)) | Stmt::Set(..) | Stmt::Scope { .. } => 0,
        Stmt::Let(_, Op::Math(..)) => 20,
        _ => 1,
    }
}

impl Causes {
    fn spread(&mut self, kernel: &Kernel, block: &[Stmt], control: Cause) {
        for stmt in block {
            let mut cause = Cause::Nothing;
            stmt.operands(|operand| cause = cause.max(self.values[operand.index()]));
            match stmt {
                Stmt::Let(_, Op::Input(Input::Tid(_) | Input::ThreadIdx(_))) => cause = Cause::Index,
                Stmt::Let(value, Op::Const(it)) if it.ty.is_int() && matches!(it.bits, 1 | 2) => {
                    _ = self.halvings.insert(*value)
                }
                Stmt::Let(_, Op::Get(var)) => cause = self.vars[var.index()],
                Stmt::Let(_, Op::Check(_)) => cause = Cause::Nothing,
                Stmt::Let(_, Op::Atomic { .. }) => cause = Cause::Data,
                Stmt::Load { access, .. } => {
                    let is_own = matches!(kernel.buffer(access.buffer).storage, Storage::Local { .. });
                    cause = if is_own || cause > Cause::Nothing { Cause::Data } else { cause };
                }
                Stmt::Set(var, _) => self.vars[var.index()] = self.vars[var.index()].max(cause).max(control),
                Stmt::Exit { label, .. } => self.exits[label.index()] = self.exits[label.index()].max(control),
                Stmt::Scope { label, .. } => cause = self.exits[label.index()],
                // Those that take an iteration together agree on its counter, if they start alike.
                Stmt::For(counted) => self.values[counted.counter.index()] = self.values[counted.start.index()],
                _ => {}
            }
            if !matches!(stmt, Stmt::For(_)) {
                stmt.results().iter().for_each(|result| self.values[result.index()] = cause);
            }
            stmt.blocks().for_each(|nested| self.spread(kernel, nested, control.max(cause)));
        }
    }

    fn is_data(&self, value: Value) -> bool {
        self.values[value.index()] == Cause::Data
    }

    fn wanders(&self, stmt: &Stmt) -> bool {
        let mut by_data = matches!(stmt, Stmt::For(it) if self.is_data(it.start) || self.is_data(it.end));
        let (mut own, mut halves) = (FxHashSet::default(), false);
        walk(std::slice::from_ref(stmt), &mut |stmt| match *stmt {
            Stmt::Scope { label, .. } => _ = own.insert(label),
            Stmt::Exit { label, .. } => by_data |= !own.contains(&label) && self.exits[label.index()] == Cause::Data,
            Stmt::Let(_, Op::Binary(BinaryOp::Shr | BinaryOp::Div, a, b)) if self.is_data(a) => {
                halves |= self.halvings.contains(&b)
            }
            _ => {}
        });
        // A search that halves its range takes about as many turns in each lane.
        by_data && !halves
    }

    /// Tells the gathered scalars and the operations of each outermost wandering loop, and gives the other operations.
    fn weigh(&self, block: &[Stmt], wandering: &mut impl FnMut(usize, usize)) -> usize {
        let weigh = |stmt: &Stmt| {
            let is_loop = matches!(stmt, Stmt::For(_) | Stmt::Loop { .. });
            if !is_loop || !self.wanders(stmt) {
                let inner: usize = stmt.blocks().map(|nested| self.weigh(nested, wandering)).sum();
                return weight(stmt) + if is_loop { inner.saturating_mul(TURNS).min(1 << 30) } else { inner };
            }
            walk(std::slice::from_ref(stmt), &mut |stmt| {
                let scalars = if let Stmt::Store { values, .. } = stmt { values.len() } else { stmt.results().len() };
                let is_scattered = stmt.access().is_some_and(|access| self.is_data(access.index));
                wandering(if is_scattered { scalars } else { 0 }, weight(stmt));
            });
            0
        };
        block.iter().map(weigh).sum()
    }
}
