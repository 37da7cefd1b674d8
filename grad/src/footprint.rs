//! Which threads touch which elements of an array, so that a gradient uses atomics only where threads may meet.
//!
//! Each index is split into its coordinates. If one of them tells `tid()` apart in every access, threads never meet.

use kern_ir::{
    BinaryOp, BufferId, For, Input, Kernel, Node, Op, ParamKind, Scalar, Stmt, Storage, Symbol, Term, Value,
};
use rustc_hash::FxHashMap;

use crate::polynomial::{Atom, Polynomial};

/// The most scalars in a [`Cell`].
const CELL: i64 = 32;

#[derive(Clone, Default)]
pub struct Footprint {
    /// No element is touched by two threads.
    pub is_owned: bool,
    pub cell: Option<Cell>,
    pub is_loaded: bool,
    pub is_stored: bool,
    /// No element is loaded after it may have been written.
    pub loads_come_first: bool,
    /// It is owned, and no element is touched twice.
    pub is_touched_once: bool,
    /// How often one thread writes a scalar, if constants bound that.
    pub most_writes: Option<u64>,
}

/// The array has a few neighbouring scalars for each thread, which touches no others.
#[derive(Clone)]
pub struct Cell {
    pub len: u32,
    /// Where each index leads in the cell, if that is a constant.
    pub offsets: FxHashMap<Value, i64>,
    /// The scalars that may be touched.
    pub touched: Vec<u32>,
    /// Whether all its indices are constants.
    pub is_constant: bool,
}

/// One access of one scalar.
struct Touch<'k> {
    index: Polynomial,
    /// The access's own index, and what is added to it.
    from: (Value, i64),
    /// Pairs of which the first is at least 0 and below the second.
    facts: Vec<(Polynomial, Polynomial)>,
    writes: bool,
    is_atomic: bool,
    /// The loops around it, outermost first.
    loops: Vec<&'k Stmt>,
}

struct Analysis<'k> {
    kernel: &'k Kernel,
    definitions: FxHashMap<Value, &'k Op>,
    polynomials: FxHashMap<Value, Polynomial>,
    counters: FxHashMap<Value, &'k For>,
    /// The conditions and the loops around the current statement.
    conditions: Vec<Value>,
    loops: Vec<&'k Stmt>,
    touches: Vec<Vec<Touch<'k>>>,
}

/// One for each buffer. A value array is owned.
pub fn footprints(kernel: &Kernel) -> Vec<Footprint> {
    let (definitions, polynomials, counters, conditions, loops) = Default::default();
    let touches = kernel.buffers.iter().map(|_| Vec::new()).collect();
    let mut analysis = Analysis { kernel, definitions, polynomials, counters, conditions, loops, touches };
    analysis.block(&kernel.body);
    crate::buffers(kernel).map(|(id, _)| analysis.footprint(id)).collect()
}

impl<'k> Analysis<'k> {
    fn block(&mut self, block: &'k [Stmt]) {
        for stmt in block {
            self.touch(stmt);
            match stmt {
                Stmt::Let(value, op) => self.define(*value, op),
                Stmt::If { condition, then, otherwise, .. } => {
                    self.conditions.push(*condition);
                    self.block(then);
                    self.conditions.pop();
                    self.block(otherwise);
                }
                Stmt::For(For { body, .. }) | Stmt::Loop { body, .. } => {
                    if let Stmt::For(counted) = stmt {
                        self.counters.insert(counted.counter, counted);
                        let only = self.counted(counted).filter(|[first, last, _]| first == last);
                        self.polynomials.extend(only.map(|[first, ..]| (counted.counter, (first as i64).into())));
                    }
                    self.loops.push(stmt);
                    self.block(body);
                    self.loops.pop();
                }
                _ => stmt.blocks().for_each(|nested| self.block(nested)),
            }
        }
    }

    fn define(&mut self, value: Value, op: &'k Op) {
        self.definitions.insert(value, op);
        let polynomial = match *op {
            _ if self.kernel.type_of(value) != Scalar::I64 => None,
            Op::Const(constant) => Some((constant.as_int() as i64).into()),
            Op::Input(Input::Tid(axis) | Input::BlockIdx(axis)) if self.is_unit(axis) => Some(0.into()),
            Op::Input(Input::Tid(axis) | Input::BlockIdx(axis)) => Some(Atom::Tid(axis).into()),
            Op::Input(Input::Dim(dim)) => Some(Atom::Dim(dim).into()),
            Op::Input(Input::Scalar { param, item: 0 }) => Some(Atom::Param(param).into()),
            Op::Binary(op, a, b) => arithmetic(op, &self.of(a), &self.of(b)),
            _ => None,
        };
        self.polynomials.extend(polynomial.map(|polynomial| (value, polynomial)));
    }

    fn of(&self, value: Value) -> Polynomial {
        self.polynomials.get(&value).cloned().unwrap_or_else(|| Atom::Other(value).into())
    }

    fn term(&self, term: Term) -> Option<Polynomial> {
        match self.kernel.signature.formulas.node(term) {
            Node::Const(constant) => Some((constant.as_int() as i64).into()),
            Node::Symbol(Symbol::Dim(dim)) => Some(Atom::Dim(dim).into()),
            Node::Symbol(Symbol::Param(param)) => Some(Atom::Param(param).into()),
            Node::Binary(op, a, b) => arithmetic(op, &self.term(a)?, &self.term(b)?),
            _ => None,
        }
    }

    fn extent(&self, axis: u32) -> Option<Polynomial> {
        self.term(*self.kernel.signature.form.extents().get(axis as usize)?)
    }

    fn is_unit(&self, axis: u32) -> bool {
        self.extent(axis) == Some(1.into())
    }

    /// The axes along which there may be several threads.
    fn axes(&self) -> Vec<u32> {
        (0..self.kernel.signature.form.extents().len() as u32).filter(|axis| !self.is_unit(*axis)).collect()
    }

    fn touch(&mut self, stmt: &'k Stmt) {
        let Some(access) = stmt.access() else { return };
        if !matches!(self.kernel.buffer(access.buffer).storage, Storage::Param(_)) {
            return;
        }
        let (mut facts, mut waiting) = (Vec::new(), [&self.conditions[..], &[access.allowed]].concat());
        while let Some(condition) = waiting.pop().filter(|_| facts.len() < 32) {
            match self.definitions.get(&condition) {
                Some(Op::Check(check)) => waiting.push(check.condition),
                Some(Op::Binary(BinaryOp::And, a, b)) => waiting.extend([a, b]),
                Some(Op::Binary(BinaryOp::Below, a, b)) => facts.push((self.of(*a), self.of(*b))),
                _ => {}
            }
        }
        let len = if let Stmt::Store { values, .. } = stmt { values.len() } else { stmt.results().len() };
        for offset in (0..len as i64).map(|item| item + i64::from(access.offset)) {
            let touch = Touch {
                index: self.of(access.index).plus(&offset.into()),
                from: (access.index, offset),
                facts: facts.clone(),
                writes: !matches!(stmt, Stmt::Load { .. }),
                is_atomic: matches!(stmt, Stmt::Let(..)),
                loops: self.loops.clone(),
            };
            self.touches[access.buffer.index()].push(touch);
        }
    }

    /// The first value, the last and the step of a loop's counter, if they are constants.
    fn counted(&self, counted: &For) -> Option<[i128; 3]> {
        let [start, end, step] = [counted.start, counted.end, counted.step].map(|it| self.of(it).constant());
        Some([start?.into(), i128::from(end?) - i128::from(!counted.inclusive), step.filter(|it| *it > 0)?.into()])
    }

    /// The least and the greatest value, if they are constants.
    fn range(&self, polynomial: &Polynomial, touch: &Touch) -> Option<[i128; 2]> {
        let below = |polynomial: &Polynomial| {
            let limits = touch.facts.iter().filter(|(value, _)| value == polynomial);
            limits.filter_map(|(_, limit)| limit.constant()).min().map(|limit| [0, i128::from(limit) - 1])
        };
        let of_atom = |atom: Atom| match atom {
            Atom::Tid(axis) => Some([0, i128::from(self.extent(axis)?.constant()?) - 1]),
            Atom::Other(value) => self.counted(self.counters.get(&value)?).map(|[first, last, _]| [first, last]),
            _ => None,
        };
        let sum = polynomial.terms().try_fold([0i128; 2], |[least, greatest], (atoms, coefficient)| {
            let ends = match atoms[..] {
                [] => [1; 2],
                [atom] => below(&atom.into()).or_else(|| of_atom(atom))?,
                _ => return None,
            };
            let [a, b] = ends.map(|end| end.saturating_mul(coefficient.into()));
            Some([least.saturating_add(a.min(b)), greatest.saturating_add(a.max(b))])
        });
        below(polynomial).or(sum)
    }

    fn is_below(&self, value: &Polynomial, limit: &Polynomial, touch: &Touch) -> bool {
        let fits = |[least, greatest]: [i128; 2]| least >= 0 && limit.constant().is_some_and(|it| greatest < it.into());
        touch.facts.iter().any(|fact| (&fact.0, &fact.1) == (value, limit))
            || self.range(value, touch).is_some_and(fits)
    }

    /// For each touch, the coordinates along the last axes, as far as they can be told, and then what is left.
    fn coordinates(&self, touches: &[Touch], dims: &[Option<Polynomial>]) -> Vec<Vec<Polynomial>> {
        let (mut columns, mut left) = (Vec::new(), touches.iter().map(|it| it.index.clone()).collect::<Vec<_>>());
        for dim in dims.iter().skip(1).rev().map_while(Option::as_ref) {
            let split = |(index, touch): (&Polynomial, &Touch)| {
                index.divide(dim).filter(|(_, remainder)| self.is_below(remainder, dim, touch))
            };
            let Some(parts) = left.iter().zip(touches).map(split).collect::<Option<Vec<_>>>() else { break };
            let column;
            (left, column) = parts.into_iter().unzip();
            columns.push(column);
        }
        columns.into_iter().chain([left]).collect()
    }

    /// Whether touches that agree in this coordinate and in the `known` atoms agree in `atom`, which goes in such steps.
    fn tells(&self, column: &[(&Polynomial, &Touch)], atom: Atom, step: i64, known: &[Atom]) -> bool {
        let is_known = |atoms: &[Atom]| atoms == [atom] || atoms.iter().all(|it| it.is_fixed() || known.contains(it));
        let (mut common, mut hull) = (None, [i128::MAX, i128::MIN]);
        for (coordinate, touch) in column {
            let (main, rest) = coordinate.partition(|atoms| !atoms.is_empty() && is_known(atoms));
            match self.range(&rest, touch) {
                Some([a, b]) if *common.get_or_insert_with(|| main.clone()) == main => {
                    hull = [hull[0].min(a), hull[1].max(b)]
                }
                _ => return false,
            }
        }
        // A stride of this size cannot wrap around to where it was.
        let stride = common.map_or(0, |main| i128::from(main.coefficient(&[atom])) * i128::from(step)).abs();
        (1..1 << 24).contains(&stride) && hull[1].saturating_sub(hull[0]) < stride
    }

    /// Whether the touches' coordinates tell all the `wanted` atoms, given the `known` ones.
    fn tell(&self, columns: &[Vec<(&Polynomial, &Touch)>], mut wanted: Vec<(Atom, i64)>, mut known: Vec<Atom>) -> bool {
        let is_told =
            |(atom, step): &(Atom, i64), known: &[Atom]| columns.iter().any(|it| self.tells(it, *atom, *step, known));
        while let Some(at) = wanted.iter().position(|wanted| is_told(wanted, &known)) {
            known.push(wanted.remove(at).0);
        }
        wanted.is_empty()
    }

    fn cell(&self, touches: &[Touch], dims: &[Option<Polynomial>]) -> Option<Cell> {
        let (axes, mut first) = (self.axes(), Polynomial::default());
        let (outer, inner) = dims.split_at_checked(axes.len())?;
        for (axis, dim) in axes.iter().zip(outer) {
            let dim = dim.as_ref().filter(|dim| self.extent(*axis).as_ref() == Some(dim))?;
            first = first.times(dim).plus(&Atom::Tid(*axis).into());
        }
        let len = inner.iter().try_fold(1i64, |len, dim| len.checked_mul(dim.as_ref()?.constant()?))?;
        let len = Some(len).filter(|len| (1..=CELL).contains(len))?;
        let (first, mut offsets, mut touched) = (first.times(&len.into()), FxHashMap::default(), Vec::new());
        for touch in touches {
            let rest = touch.index.minus(&first);
            let [least, greatest] = self.range(&rest, touch).filter(|[a, b]| *a >= 0 && *b < len.into())?;
            offsets.extend(rest.constant().map(|rest| (touch.from.0, rest - touch.from.1)));
            touched.extend(least as u32..=greatest as u32);
        }
        touched.sort_unstable();
        touched.dedup();
        let is_constant = touches.iter().all(|touch| offsets.contains_key(&touch.from.0));
        Some(Cell { len: len as u32, offsets, touched, is_constant })
    }

    fn is_touched_once(&self, touches: &[Touch], columns: &[Vec<(&Polynomial, &Touch)>]) -> bool {
        let Some(first) = touches.first() else { return true };
        let is_alike = |touch: &Touch| {
            let loops = |touch: &Touch| touch.loops.iter().map(|it| std::ptr::from_ref(*it)).collect::<Vec<_>>();
            loops(touch) == loops(first) && touch.index.minus(&first.index).constant().is_some()
        };
        let mut indices: Vec<_> = touches.iter().map(|touch| &touch.index).collect();
        indices.sort_unstable();
        // A loop of one turn tells nothing, and need not.
        let repeats = |stmt: &&&Stmt| !matches!(stmt, Stmt::For(it) if self.counted(it).is_some_and(|[first, last, _]| last <= first));
        let counter = |stmt: &&Stmt| match stmt {
            Stmt::For(counted) => Some((Atom::Other(counted.counter), self.of(counted.step).constant().unwrap_or(1))),
            _ => None,
        };
        touches.iter().all(is_alike)
            && indices.windows(2).all(|pair| pair[0] != pair[1])
            && (first.loops.iter().filter(repeats).map(counter).collect::<Option<_>>())
                .is_some_and(|counters| self.tell(columns, counters, (0..3).map(Atom::Tid).collect()))
    }

    fn most_writes(&self, touches: &[Touch]) -> Option<u64> {
        let turns = |turns: u64, stmt: &&Stmt| {
            let Stmt::For(counted) = stmt else { return None };
            let [first, last, step] = self.counted(counted)?;
            turns.checked_mul(u64::try_from((last - first + step).max(0) / step).ok()?)
        };
        let mut writes = touches.iter().filter(|touch| touch.writes);
        writes.try_fold(0u64, |sum, touch| sum.checked_add(touch.loops.iter().try_fold(1, turns)?))
    }

    fn footprint(&self, buffer: BufferId) -> Footprint {
        let param = match self.kernel.buffer(buffer).storage {
            Storage::Param(param) => &self.kernel.signature.params[param as usize],
            _ => return Footprint { is_owned: true, ..Footprint::default() },
        };
        let (touches, ParamKind::Array { shape, .. }) = (&self.touches[buffer.index()], &param.kind) else {
            return Footprint::default();
        };
        let item = Some(i64::from(param.element.count()).into());
        let dims: Vec<_> = shape.terms().iter().map(|term| self.term(*term)).chain([item]).collect();
        let (cell, columns) = (self.cell(touches, &dims), self.coordinates(touches, &dims));
        let paired: Vec<_> = columns.iter().map(|column| column.iter().zip(touches).collect()).collect();
        let threads = self.axes().into_iter().map(|axis| (Atom::Tid(axis), 1)).collect();
        let is_owned = touches.is_empty() || cell.is_some() || self.tell(&paired, threads, Vec::new());
        let (last_load, first_write) =
            (touches.iter().rposition(|it| !it.writes), touches.iter().position(|it| it.writes));
        let outermost = |at: usize| touches[at].loops.first().map(|it| std::ptr::from_ref(*it));
        let is_before =
            |(load, write)| load < write && (outermost(load).is_none() || outermost(load) != outermost(write));
        Footprint {
            is_owned,
            cell,
            is_loaded: last_load.is_some(),
            is_stored: touches.iter().any(|touch| touch.writes && !touch.is_atomic),
            loads_come_first: last_load.zip(first_write).is_none_or(is_before),
            is_touched_once: is_owned && self.is_touched_once(touches, &paired),
            most_writes: self.most_writes(touches),
        }
    }
}

fn arithmetic(op: BinaryOp, a: &Polynomial, b: &Polynomial) -> Option<Polynomial> {
    let result = match op {
        BinaryOp::Add => a.plus(b),
        BinaryOp::Sub => a.minus(b),
        BinaryOp::Mul => a.times(b),
        _ => return None,
    };
    result.is_small().then_some(result)
}
