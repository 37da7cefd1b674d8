//! The operations that are not linear. Each result is a new atom, with the facts that tie it to its operands.

use kern_ir::BinaryOp;

use super::linear::{AtomId, Linear, gcd};
use super::probes::Speculation;
use super::prover::{Case, Kind, Prover};

pub fn hull(values: impl IntoIterator<Item = i128>) -> (i128, i128) {
    values.into_iter().fold((i128::MAX, i128::MIN), |(least, greatest), value| (least.min(value), greatest.max(value)))
}

impl Prover {
    /// The atom of this kind. If it is new, `describe` then states its facts.
    fn atom_of(&mut self, kind: Kind, range: (i128, i128), describe: impl FnOnce(&mut Prover, AtomId)) -> Linear {
        let atom = self.find(&kind).unwrap_or_else(|| {
            let atom = self.add(kind, range);
            describe(self, atom);
            atom
        });
        atom.into()
    }

    fn at_most(&mut self, atom: AtomId, bound: &Linear) {
        self.state(bound.clone() - &atom.into());
    }

    fn at_least(&mut self, atom: AtomId, bound: &Linear) {
        self.state(Linear::from(atom) - bound);
    }

    pub fn is_at_least(&mut self, form: &Linear, least: i128, speculation: Speculation) -> bool {
        self.proves(&[form.clone() + -least], speculation)
    }

    pub fn is_within(&mut self, form: &Linear, (least, greatest): (i128, i128), speculation: Speculation) -> bool {
        self.proves(&[-form.clone() + greatest, form.clone() + -least], speculation)
    }

    /// Constants and common factors are taken out, so that `(i + 1) * n` is `i * n + n`.
    pub fn product(&mut self, a: &Linear, b: &Linear) -> Linear {
        let linear = a.without_constant() * b.constant + &(b.clone() * a.constant);
        if a.terms.is_empty() || b.terms.is_empty() {
            return linear;
        }
        let scale = |form: &Linear| form.content() * form.leading().map_or(1, |(_, factor)| factor.signum());
        let (factor, mut pair) = (scale(a) * scale(b), [a, b].map(|form| form.without_constant().divided(scale(form))));
        pair.sort_by_key(|form| form.leading());
        let [a, b] = pair;
        let ((a0, a1), (b0, b1)) = (self.range(&a), self.range(&b));
        let range = hull(
            [(a0, b0), (a0, b1), (a1, b0), (a1, b1)].map(|(a, b)| a.saturating_mul(b).clamp(-(1 << 120), 1 << 120)),
        );
        let product = self.atom_of(Kind::Product(a.clone(), b.clone()), range, |prover, atom| {
            if prover.is_at_least(&a, 0, Speculation::Never) && prover.is_at_least(&b, 0, Speculation::Never) {
                prover.at_least(atom, &0.into());
                if let Some((a, b)) = prover.ceiling(&a).zip(prover.ceiling(&b)).filter(|_| atom.varies) {
                    let bound = prover.product(&a, &b);
                    prover.at_most(atom, &bound);
                }
            }
        });
        product * factor + &linear
    }

    /// Writes `form / divisor` as `whole + part / smaller`, with as little as possible in `part`. Then the remainder is
    /// `part % smaller * (divisor / smaller) + low`. The result is `(whole, part, smaller, low)`.
    fn split(&self, form: &Linear, divisor: i128) -> (Linear, Linear, i128, i128) {
        let (whole, part): (Vec<_>, Vec<_>) = form.terms.iter().partition(|(_, factor)| factor % divisor == 0);
        let whole = Linear { terms: whole, constant: form.constant }.divided(divisor);
        let part = Linear { terms: part, constant: form.constant.rem_euclid(divisor) };
        // A quotient is computed by a shift, or else by an unsigned division.
        if self.range(&part).0 < 0 && divisor.count_ones() > 1 {
            return (0.into(), form.clone(), divisor, 0);
        }
        let common = gcd(part.content(), divisor);
        let (low, part, smaller) = (part.constant % common, part.divided(common), divisor / common);
        let within = part.constant % self.grain(&part, smaller);
        (whole, part + -within, smaller, low + within * common)
    }

    /// The greatest power of two, up to a word's bytes, that divides `divisor` and surely all of a form but its constant.
    fn grain(&self, form: &Linear, divisor: i128) -> i128 {
        let (terms, mut assumptions) = (form.without_constant(), Vec::new());
        let divides = |grain: &i128| {
            assumptions.clear();
            divisor % grain == 0 && self.is_multiple(&terms, *grain, &mut assumptions, 3) && assumptions.is_empty()
        };
        [16, 8, 4, 2].into_iter().find(divides).unwrap_or(1)
    }

    /// `form / divisor`, rounded down. Unless the divisor is a power of two, the form is at least 0.
    pub fn floor(&mut self, form: &Linear, divisor: i128) -> Linear {
        let (whole, part, divisor, _) = self.split(form, divisor);
        let (least, greatest) = self.range(&part);
        let range = (least.div_euclid(divisor), greatest.div_euclid(divisor));
        if range.0 == range.1 {
            return whole + range.0;
        }
        let quotient = self.atom_of(Kind::Floor(part.clone(), divisor), range, |prover, atom| {
            if let Some(ceiling) = prover
                .ceiling(&part)
                .filter(|ceiling| atom.varies && (divisor.count_ones() == 1 || prover.range(ceiling).0 >= -1))
            {
                let bound = prover.floor(&(ceiling + divisor), divisor) + -1;
                prover.at_most(atom, &bound);
            }
            let remainder = part.clone() - &(Linear::from(atom) * divisor);
            prover.state(-remainder.clone() + (divisor - 1));
            prover.state(remainder);
        });
        whole + &quotient
    }

    /// The remainder of [`Prover::floor`].
    pub fn remainder(&mut self, form: &Linear, divisor: i128) -> Linear {
        let (_, part, smaller, low) = self.split(form, divisor);
        let quotient = self.floor(&part, smaller);
        let mut remainder = part.clone() - &(quotient.clone() * smaller);
        if quotient.as_constant().is_none() {
            let greatest = smaller - self.grain(&part, smaller);
            remainder = self.atom_of(Kind::Remainder(part, smaller), (0, greatest), |prover, atom| {
                prover.at_most(atom, &remainder);
                prover.at_least(atom, &remainder);
            });
        }
        remainder * (divisor / smaller) + low
    }

    /// `Div` or `Rem`, or else the quotient rounded up, of a form that is at least 0 by one that is at least 1.
    pub fn divide(&mut self, op: Option<BinaryOp>, a: &Linear, b: &Linear) -> Linear {
        let (greatest, divisor) = (self.range(a).1.max(0), self.range(b).1.max(1));
        let kind = op.map_or(Kind::DivCeil(a.clone(), b.clone()), |op| Kind::Binary(op, a.clone(), b.clone()));
        let is_remainder = op == Some(BinaryOp::Rem);
        self.atom_of(kind, (0, if is_remainder { greatest.min(divisor - 1) } else { greatest }), |prover, atom| {
            prover.at_most(atom, a);
            if op.is_none() && prover.is_at_least(a, 1, Speculation::Never) {
                prover.at_least(atom, &1.into());
            }
            if is_remainder {
                prover.at_most(atom, &(b.clone() + -1));
            } else if let Some(ceiling) = prover.ceiling(a).filter(|_| atom.varies && !b.varies()) {
                let bound = prover.divide(op, &ceiling, b);
                prover.at_most(atom, &bound);
            }
        })
    }

    /// `Min` or `Max`.
    pub fn extreme(&mut self, op: BinaryOp, a: &Linear, b: &Linear) -> Linear {
        let is_min = op == BinaryOp::Min;
        // This is at least 0 when `a` is the result.
        let lead = (b.clone() - a) * if is_min { 1 } else { -1 };
        for (winner, lead) in [(a, lead.clone()), (b, -lead.clone())] {
            if self.proves(&[lead], Speculation::Never) {
                return winner.clone();
            }
        }
        let ((a0, a1), (b0, b1)) = (self.range(a), self.range(b));
        let range = if is_min { (a0.min(b0), a1.min(b1)) } else { (a0.max(b0), a1.max(b1)) };
        self.atom_of(Kind::Binary(op, a.clone(), b.clone()), range, |prover, atom| {
            [a, b].into_iter().for_each(|operand| {
                if is_min { prover.at_most(atom, operand) } else { prover.at_least(atom, operand) }
            });
            prover.atom_mut(atom).cases =
                Some(Box::new([a, b].map(|value| Case { value: value.clone(), facts: Vec::new() })));
        })
    }

    pub fn choice(&mut self, condition: kern_ir::Value, cases: [Case; 2]) -> Linear {
        let ((a0, a1), (b0, b1)) = (self.range(&cases[0].value), self.range(&cases[1].value));
        let kind = Kind::Select(condition, cases[0].value.clone(), cases[1].value.clone());
        self.atom_of(kind, hull([a0, a1, b0, b1]), |prover, atom| prover.atom_mut(atom).cases = Some(Box::new(cases)))
    }

    /// Whether a form is a multiple of a power of two, provided that each atom which this adds to `assumptions` is a
    /// multiple of the number beside it. Those are all atoms that the launcher can compute.
    pub fn is_multiple(&self, form: &Linear, of: i128, assumptions: &mut Vec<(AtomId, i128)>, depth: u32) -> bool {
        form.constant % of == 0
            && form
                .terms
                .iter()
                .all(|&(atom, factor)| self.atom_is_multiple(atom, of / gcd(factor, of), assumptions, depth))
    }

    fn atom_is_multiple(&self, id: AtomId, of: i128, assumptions: &mut Vec<(AtomId, i128)>, depth: u32) -> bool {
        let (atom, before) = (self.atom(id), assumptions.len());
        if of == 1 || depth == 0 {
            return of == 1;
        }
        let is_multiple = |form: &Linear, assumptions: &mut Vec<_>| self.is_multiple(form, of, assumptions, depth - 1);
        let holds = match &atom.kind {
            Kind::Product(a, b) => if self.is_from_row(a) { [a, b] } else { [b, a] }.into_iter().any(|factor| {
                assumptions.truncate(before);
                is_multiple(factor, assumptions)
            }),
            Kind::Counter(_, a, b)
            | Kind::Select(_, a, b)
            | Kind::Binary(BinaryOp::Min | BinaryOp::Max | BinaryOp::Rem, a, b)
                if id.varies =>
            {
                is_multiple(a, assumptions) && is_multiple(b, assumptions)
            }
            Kind::Remainder(a, divisor) if id.varies => divisor % of == 0 && is_multiple(a, assumptions),
            _ => {
                assumptions.push((id, of));
                !id.varies && atom.probed.iter().flatten().any(|value| value % of == 0)
            }
        };
        if !holds {
            assumptions.truncate(before);
        }
        holds
    }
}
