//! Conditions: deciding them, writing what is left of them, and learning from them.

use kern_ir::{BinaryOp, Op, Scalar, UnaryOp, Value};
use rustc_hash::FxHashSet;

use super::Ranges;
use super::linear::Linear;
use super::probes::Speculation;

/// How many parts of one condition are looked into for facts.
const MOST_PARTS: usize = 512;

impl Ranges<'_> {
    /// Whether a value is a comparison of integers that are tracked, or is made of conditions.
    pub(super) fn is_condition(&self, old: Value) -> bool {
        match self.definitions[old.index()].filter(|_| self.old.type_of(old) == Scalar::Bool) {
            Some(Op::Unary(UnaryOp::Not, _) | Op::Binary(BinaryOp::And | BinaryOp::Or, ..)) => {
                self.tracked[old.index()]
            }
            Some(Op::Binary(_, a, b)) => {
                self.old.type_of(*a).is_int() && self.tracked[a.index()] && self.tracked[b.index()]
            }
            _ => false,
        }
    }

    /// Writes a condition, without the parts that are known here. To show that it holds, it may speculate.
    pub(super) fn condition(&mut self, old: Value, speculation: Speculation) -> Value {
        let (None, Some(op)) = (self.values[old.index()], self.definitions[old.index()]) else {
            return self.value(old);
        };
        if let Some((_, value)) =
            self.conditions.get(&(old, speculation)).filter(|(epoch, _)| *epoch == self.prover.epoch)
        {
            return *value;
        }
        let value = match *op {
            Op::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                let [a, b] = [a, b].map(|part| {
                    self.condition(part, if op == BinaryOp::And { speculation } else { Speculation::Never })
                });
                self.w.binary(op, a, b)
            }
            Op::Binary(op, a, b) => self.compare(op, a, b, speculation),
            _ => {
                let mut inner = old;
                op.operands(|operand| inner = *operand);
                let inner = self.value(inner);
                self.w.not(inner)
            }
        };
        self.conditions.insert((old, speculation), (self.prover.epoch, value));
        value
    }

    /// The ways in which a comparison comes out as `holds`: each is a list of forms that are all at least 0.
    fn ways(op: BinaryOp, a: &Linear, b: &Linear, holds: bool) -> Vec<Vec<Linear>> {
        let gap = b.clone() - a;
        match (op, holds) {
            (BinaryOp::Lt, true) => vec![vec![gap + -1]],
            (BinaryOp::Le, true) => vec![vec![gap]],
            (BinaryOp::Lt, false) => vec![vec![-gap]],
            (BinaryOp::Le, false) => vec![vec![-gap + -1]],
            (BinaryOp::Eq, true) | (BinaryOp::Ne, false) => vec![vec![gap.clone(), -gap]],
            (BinaryOp::Eq | BinaryOp::Ne, _) => vec![vec![-gap.clone() + -1], vec![gap + -1]],
            (BinaryOp::Below, true) => vec![vec![gap + -1, a.clone()]],
            // With no way, nothing is proven or learnt.
            _ => Vec::new(),
        }
    }

    fn compare(&mut self, op: BinaryOp, a: Value, b: Value, speculation: Speculation) -> Value {
        let forms = [self.exact(a), self.exact(b)];
        for (holds, speculation) in [(true, speculation), (false, Speculation::Never)] {
            if Self::ways(op, &forms[0], &forms[1], holds).iter().any(|way| self.prover.proves(way, speculation)) {
                return self.w.constant(holds);
            }
        }
        let is_wide = self.old.type_of(a).bits() == 64;
        let narrow = [Scalar::I32, Scalar::U32].into_iter().filter(|_| is_wide).find(|ty| {
            let ends = forms.iter().flat_map(|form| [-form.clone() + ty.range().1, form.clone() + -ty.range().0]);
            self.prover.proves(&ends.collect::<Vec<_>>(), Speculation::Large)
        });
        let [a, b] = match narrow {
            Some(ty) => forms.map(|form| {
                let value = self.compute(&form, Scalar::I32);
                self.w.cast(value, ty)
            }),
            None => [self.value(a), self.value(b)],
        };
        self.w.binary(op, a, b)
    }

    /// The comparisons whose outcome follows if a condition comes out as `holds`.
    fn parts(&self, old: Value, holds: bool) -> Vec<(BinaryOp, Value, Value, bool)> {
        let (mut pending, mut seen, mut parts) = (vec![(old, holds)], FxHashSet::default(), Vec::new());
        while let Some((old, holds)) = pending.pop().filter(|_| seen.len() < MOST_PARTS) {
            match self.definitions[old.index()].filter(|_| seen.insert((old, holds))) {
                None => {}
                Some(Op::Check(check)) => pending.push((check.condition, holds)),
                _ if !self.is_condition(old) => {}
                Some(&Op::Unary(_, inner)) => pending.push((inner, !holds)),
                Some(&Op::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b)) if (op == BinaryOp::And) == holds => {
                    pending.extend([(b, holds), (a, holds)])
                }
                Some(&Op::Binary(op, a, b)) if op.is_comparison() => parts.push((op, a, b, holds)),
                _ => {}
            }
        }
        parts
    }

    fn facts_of_part(&mut self, (op, a, b, holds): (BinaryOp, Value, Value, bool)) -> Vec<Linear> {
        let (a, b) = (self.exact(a), self.exact(b));
        // Read as unsigned, anything is below a negative length.
        if op == BinaryOp::Below && !self.prover.is_at_least(&b, 0, Speculation::Never) {
            return Vec::new();
        }
        let mut ways = Self::ways(op, &a, &b, holds);
        if ways.len() > 1 {
            ways.retain(|way| !self.prover.proves(&[-way[0].clone() + -1], Speculation::Never));
        }
        if ways.len() == 1 { ways.swap_remove(0) } else { Vec::new() }
    }

    /// Forms that are at least 0 if a condition comes out as `holds`.
    pub(super) fn facts(&mut self, old: Value, holds: bool) -> Vec<Linear> {
        self.parts(old, holds).into_iter().flat_map(|part| self.facts_of_part(part)).collect()
    }

    pub(super) fn assume(&mut self, old: Value, holds: bool) {
        for part in self.parts(old, holds) {
            self.facts_of_part(part).into_iter().for_each(|fact| self.prover.assume(fact));
        }
    }

    pub(super) fn depends_on_data(&mut self, old: Value) -> bool {
        let parts = self.parts(old, true);
        parts.is_empty()
            || parts.into_iter().flat_map(|(_, a, b, _)| [a, b]).any(|operand| {
                let form = self.form(operand);
                self.prover.is_from_data(&form)
            })
    }
}
