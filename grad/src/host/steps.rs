//! The steps on a host function's tape, and the loop that reverses them.

use kern_ir::host::{Command, Passed};
use kern_ir::interface::Type;
use kern_ir::{BinaryOp, Block, BufferId, Loc, Scalar, Stmt, Value};

use super::Host;
use crate::code::Code;
use crate::launches::{Arguments, Launches, Place, moved, place};
use crate::reverse::Reverse;

/// A step, with the types of the arrays and the operands that it put on the tape.
pub struct Entry<'k> {
    step: Step<'k>,
    arrays: Vec<Scalar>,
    operands: Vec<Scalar>,
}

pub enum Step<'k> {
    /// A statement on the host's own values, of which it has these.
    Value(&'k Stmt, Vec<Value>),
    /// Puts back what was overwritten.
    Restore,
    /// What was overwritten has no gradient.
    Clear,
    /// Elements were all given these values.
    Fill(&'k [Value]),
    /// Whether the two arrays may be one.
    Copy(Type, bool),
    Call(&'k Stmt),
}

impl<'k> Host<'k> {
    pub(super) fn start_tape(&mut self, r: &mut Reverse) {
        let end = r.index(0);
        r.b.command(Command::Push { arrays: Vec::new() }, &[end], Loc::KERNEL);
    }

    pub(super) fn record(&mut self, r: &mut Reverse, step: Step<'k>, arrays: &[BufferId], operands: &[Value]) {
        r.b.command(Command::Push { arrays: arrays.to_vec() }, operands, Loc::KERNEL);
        let arrays = arrays.iter().map(|array| r.b.kernel.buffer(*array).scalar).collect();
        self.steps.push(Entry { step, arrays, operands: operands.iter().map(|it| r.b.type_of(*it)).collect() });
        let number = r.index(self.steps.len() as i64);
        r.b.command(Command::Push { arrays: Vec::new() }, &[number], Loc::KERNEL);
    }

    pub(super) fn record_value(&mut self, r: &mut Reverse, stmt: &'k Stmt) {
        let olds = r.needs(stmt);
        let news: Vec<_> = olds.iter().map(|old| r.value(*old)).collect();
        self.record(r, Step::Value(stmt, olds), &[], &news);
    }

    pub(super) fn record_clear(&mut self, r: &mut Reverse, (array, offset): Place, len: Value) {
        if let Some(&shadow) = self.shadows.get(&array).filter(|_| self.fresh.get(&array) != Some(&true)) {
            self.record(r, Step::Clear, &[shadow], &[offset, len]);
        }
    }

    pub(super) fn record_fill(&mut self, r: &mut Reverse, place: Place, count: Value, values: &'k [Value]) {
        let bytes: u32 = values.iter().map(|value| self.old.type_of(*value).bytes()).sum();
        let len = r.with(BinaryOp::Mul, count, (bytes / self.old.buffer(place.0).scalar.bytes()).into());
        self.record_clear(r, place, len);
        if let Some(&shadow) =
            self.shadows.get(&place.0).filter(|_| values.iter().any(|it| self.activity.is_active(*it)))
        {
            self.record(r, Step::Fill(values), &[shadow], &[place.1, count]);
        }
    }

    pub(super) fn record_copy(&mut self, r: &mut Reverse, [to, from]: [BufferId; 2], operands: &[Value]) {
        let (Some(&to_shadow), Some(&from_shadow), Some(element)) =
            (self.shadows.get(&to), self.shadows.get(&from), self.arrays.element(to))
        else {
            return self.record_clear(r, (to, operands[0]), operands[2]);
        };
        let may_be_one = self.arrays.class(to) == self.arrays.class(from) && !self.fresh.contains_key(&to);
        if !may_be_one {
            self.record_clear(r, (to, operands[0]), operands[2]);
        }
        self.record(r, Step::Copy(element, may_be_one), &[to_shadow, from_shadow], operands);
    }

    pub(super) fn record_call(&mut self, r: &mut Reverse, stmt: &'k Stmt, operands: &[Value]) {
        if let (Some((Command::Call { arrays, .. }, ..)), true) =
            (self.old.command(stmt), self.plan.gradients.contains_key(&std::ptr::from_ref(stmt)))
        {
            let both = [&self.primals, &self.shadows]
                .map(|known| arrays.iter().filter_map(|it| known.get(it).copied()).collect::<Vec<_>>());
            self.record(r, Step::Call(stmt), &both.concat(), operands);
        }
    }

    fn pop(r: &mut Reverse, arrays: &[Scalar], operands: &[Scalar]) -> (Vec<BufferId>, Vec<Value>) {
        let arrays: Vec<_> = arrays.iter().map(|scalar| r.b.kernel.new_array_variable("", *scalar)).collect();
        let vars: Vec<_> = operands.iter().map(|scalar| r.b.kernel.new_var(*scalar)).collect();
        r.b.command(Command::Pop { arrays: arrays.clone(), vars: vars.clone() }, &[], Loc::KERNEL);
        (arrays, vars.into_iter().map(|var| r.b.get(var)).collect())
    }

    pub(super) fn unwind(&mut self, r: &mut Reverse<'k>) {
        // A value's uses are written before its definition, which takes what they gave.
        let entries = std::mem::take(&mut self.steps).into_iter().rev();
        let mut cases: Vec<_> = entries.map(|entry| r.block(|r| self.reverse(r, entry))).collect();
        r.repeat(|r, done| {
            let number = Self::pop(r, &[], &[Scalar::I64]).1[0];
            cases.push(vec![Stmt::Exit { label: done, loc: Loc::KERNEL }]);
            cases.reverse();
            switch(r, number, 0, cases);
        });
    }

    fn reverse(&self, r: &mut Reverse<'k>, entry: Entry<'k>) {
        let (arrays, operands) = Self::pop(r, &entry.arrays, &entry.operands);
        let place = |at: usize| (arrays[at], operands[at]);
        match entry.step {
            Step::Value(stmt, olds) => {
                olds.into_iter().zip(&operands).for_each(|(old, new)| r.bind(old, *new));
                r.back_stmt(stmt);
            }
            Step::Restore => r.copy_array(place(0), place(1), operands[2]),
            Step::Clear => r.clear(place(0), operands[1]),
            Step::Fill(values) => {
                let (bytes, mut byte) = (values.iter().map(|value| self.old.type_of(*value).bytes()).sum::<u32>(), 0);
                for (value, scalar) in values.iter().map(|value| (*value, self.old.type_of(*value))) {
                    if self.activity.is_active(value) {
                        let field = r.alias(place(0), scalar);
                        let g = r.total(field, operands[1], bytes / scalar.bytes(), byte / scalar.bytes());
                        r.give(value, g);
                    }
                    byte += scalar.bytes();
                }
            }
            Step::Copy(element, false) => r.add_array([place(1), place(0)], operands[2], &element),
            Step::Copy(element, true) => {
                let moved = r.duplicate(place(0), operands[2], Loc::KERNEL);
                r.clear(place(0), operands[2]);
                r.add_array([place(1), moved], operands[2], &element);
            }
            Step::Call(stmt) => self.reverse_call(r, stmt, &arrays, &operands),
        }
    }

    fn reverse_call(&self, r: &mut Reverse<'k>, stmt: &Stmt, popped: &[BufferId], operands: &[Value]) {
        let Some((Command::Call { callee, arrays }, old_operands, loc)) = self.old.command(stmt) else { return };
        let (forward, gradient) = (&callee.kernel.signature, &self.plan.gradients[&std::ptr::from_ref(stmt)]);
        let (primals, mut shadows) = (&popped[..arrays.len()], popped[arrays.len()..].iter());
        let shadows: Vec<_> = arrays
            .iter()
            .zip(primals)
            .map(|(old, primal)| *self.shadows.get(old).and_then(|_| shadows.next()).unwrap_or(primal))
            .collect();
        let [old, primal, shadow] = [(&arrays[..], old_operands), (primals, operands), (&shadows, operands)]
            .map(|it| Arguments::of(forward, it.0, it.1));
        let kept = primal.params.iter().zip(&gradient.header.primal).filter(|(_, at)| at.is_some());
        let mut passed =
            Arguments { params: kept.map(|(argument, _)| argument.clone()).collect(), dims: primal.dims.clone() };
        let (interface, signature, mut temporaries) = (forward.interface(), &gradient.header.signature, Vec::new());
        let wanted: Vec<_> = (0..forward.params.len())
            .filter(|at| gradient.header.adjoint[*at].is_some() && interface.parts[*at].alias_of.is_none())
            .collect();
        for &at in &wanted {
            // Arrays that are only read may overlap, but their gradients are written.
            let may_overlap = |other: &usize| match (place(&old.params[at]), place(&old.params[*other])) {
                (Some((a, _)), Some((b, _))) if *other != at && self.arrays.class(a) == self.arrays.class(b) => {
                    let has_gaps = interface.parts[at].layout.is_some() || interface.parts[*other].layout.is_some();
                    if forward.params[*other].is_writable() { has_gaps } else { *other < at }
                }
                _ => false,
            };
            let (first, element) = (passed.params.len(), &forward.params[at].element);
            let is_scratch = !gradient.wanted[at..interface.aliases(at).end].contains(&true);
            let argument = if let Passed::Scalars(_) = old.params[at] {
                temporaries.push((at, first));
                r.array_for(signature, first, &passed, loc)
            } else if is_scratch || !forward.params[at].is_writable() && wanted.iter().any(may_overlap) {
                temporaries.extend((!is_scratch).then_some((at, first)));
                let len = r.stretch(&primal.params[at], element);
                moved(&primal.params[at], r.zeros(element.scalar, len, loc))
            } else {
                shadow.params[at].clone()
            };
            passed.params.push(argument);
            passed.params.extend(interface.aliases(at).map(|_| Passed::Nothing));
        }
        r.launch(gradient.callee.clone(), &passed, loc);
        for (at, own) in temporaries {
            match (&old.params[at], place(&shadow.params[at]), place(&passed.params[own])) {
                (Passed::Scalars(scalars), _, Some((buffer, offset))) => {
                    let whole = r.at(buffer, offset);
                    scalars.iter().zip(r.load_all(whole, scalars.len())).for_each(|(value, g)| r.give(*value, g));
                }
                (_, Some(to), Some(from)) => {
                    let len = r.stretch(&primal.params[at], &forward.params[at].element);
                    r.add_array([to, from], len, &interface.parts[at].ty);
                }
                _ => {}
            }
        }
    }
}

/// Runs the case of this number. The first has the number `first`.
fn switch(r: &mut Reverse, number: Value, first: usize, mut cases: Vec<Block>) {
    if cases.len() == 1 {
        return r.b.extend(cases.remove(0));
    }
    let (middle, upper) = (first + cases.len() / 2, cases.split_off(cases.len() / 2));
    let condition = r.with(BinaryOp::Lt, number, middle as i64);
    let [then, otherwise] =
        [(first, cases), (middle, upper)].map(|(first, cases)| r.nested(|r| switch(r, number, first, cases)));
    r.b.push(Stmt::If { condition, then, otherwise, loc: Loc::KERNEL });
}
