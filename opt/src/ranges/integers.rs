//! The forms of integers, and computing a form in the new kernel.

use kern_ir::{BinaryOp, Input, Kernel, Op, Scalar, Stmt, Symbol, UnaryOp, Value, walk};

use super::linear::{AtomId, Linear};
use super::probes::Speculation;
use super::prover::{Case, Kind};
use super::{NARROW, Ranges};

/// The integers that are 64 bits wide, or that lead to an index, a condition or a loop's bound. The rest are data.
pub fn tracked(kernel: &Kernel, definitions: &[Option<&Op>], givens: &[Value]) -> Vec<bool> {
    let wide = (0..kernel.values.len() as u32).map(Value).filter(|value| kernel.type_of(*value) == Scalar::I64);
    let mut pending: Vec<_> = wide.chain(givens.iter().copied()).collect();
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::If { condition, .. } => pending.push(*condition),
        Stmt::Let(_, Op::Check(check)) => pending.push(check.condition),
        _ => {}
    });
    let mut tracked = vec![false; kernel.values.len()];
    while let Some(value) = pending.pop() {
        if !kernel.type_of(value).is_float()
            && !std::mem::replace(&mut tracked[value.index()], true)
            && let Some(op) = definitions[value.index()].filter(|op| op.is_pure())
        {
            op.operands(|operand| pending.push(*operand));
        }
    }
    tracked
}

impl Ranges<'_> {
    /// An atom for a value of the new kernel.
    pub(super) fn opaque(&mut self, value: Value, range: (i128, i128)) -> Linear {
        if let Some(constant) = self.w.b.as_constant(value) {
            return constant.as_int().into();
        }
        self.prover.find(&Kind::Opaque(value)).unwrap_or_else(|| self.prover.add(Kind::Opaque(value), range)).into()
    }

    /// An atom that knows no more of a value than its range, whatever another may know.
    pub(super) fn fresh_atom(&mut self, value: Value, range: (i128, i128)) -> Linear {
        self.prover.add(Kind::Opaque(value), range).into()
    }

    /// States that two forms are equal.
    pub(super) fn equate(&mut self, a: &Linear, b: &Linear) {
        self.prover.state(a.clone() - b);
        self.prover.state(b.clone() - a);
    }

    fn own_atom(&mut self, old: Value) -> Linear {
        let value = self.value(old);
        self.opaque(value, self.old.type_of(old).range())
    }

    /// A form that equals the value modulo its width.
    pub(super) fn form(&mut self, old: Value) -> Linear {
        self.forms[old.index()].clone().unwrap_or_else(|| self.own_atom(old))
    }

    /// A form that equals the value.
    pub(super) fn exact(&mut self, old: Value) -> Linear {
        let form = self.form(old);
        if self.prover.is_within(&form, self.old.type_of(old).range(), Speculation::Large) {
            form
        } else {
            self.own_atom(old)
        }
    }

    /// The low 32 bits of a 64-bit value.
    pub(super) fn narrowed(&mut self, old: Value) -> Value {
        let form = self.form(old);
        self.compute(&form, Scalar::I32)
    }

    pub(super) fn is_narrow(&mut self, form: &Linear) -> bool {
        self.prover.is_within(form, NARROW, Speculation::Large)
    }

    /// A value for a message or a conversion: an `i32` in the place of an `i64` that is sure to fit.
    pub(super) fn shown(&mut self, old: Value) -> Value {
        let form = self.forms[old.index()].clone().filter(|_| self.old.type_of(old) == Scalar::I64);
        match form.filter(|form| self.prover.is_within(form, NARROW, Speculation::Never)) {
            Some(form) => self.compute(&form, Scalar::I32),
            None => self.value(old),
        }
    }

    /// Computes a form modulo the width of `ty`. The atoms that change least come first, so that loops can hoist them.
    pub(super) fn compute(&mut self, form: &Linear, ty: Scalar) -> Value {
        let mut sum = self.w.int(ty, 0);
        for &(atom, factor) in &form.terms {
            let (atom, size) = (self.compute_atom(atom, ty), self.w.int(ty, factor.abs()));
            let term = self.w.binary(BinaryOp::Mul, atom, size);
            sum = self.w.binary(if factor < 0 { BinaryOp::Sub } else { BinaryOp::Add }, sum, term);
        }
        let constant = self.w.int(ty, form.constant);
        self.w.binary(BinaryOp::Add, sum, constant)
    }

    fn compute_atom(&mut self, atom: AtomId, ty: Scalar) -> Value {
        let value = match (self.prover.atom(atom).value, self.prover.atom(atom).kind.clone()) {
            (Some(value), _) | (_, Kind::Opaque(value) | Kind::Counter(value, ..)) => value,
            (_, Kind::Input(input)) => self.w.op(Scalar::I32, Op::Input(input)),
            (_, Kind::Symbol(Symbol::Dim(dim))) => {
                let ty = if self.prover.atom(atom).range.1 <= NARROW.1 { Scalar::I32 } else { Scalar::I64 };
                self.w.op(ty, Op::Input(Input::Dim(dim)))
            }
            (_, Kind::Symbol(Symbol::Param(param) | Symbol::Address(param))) => self.w.op(
                self.old.signature.params[param as usize].element.scalar,
                Op::Input(Input::Scalar { param, item: 0 }),
            ),
            (_, Kind::Product(a, b)) => {
                let [a, b] = [a, b].map(|factor| self.compute(&factor, ty));
                self.w.binary(BinaryOp::Mul, a, b)
            }
            (_, kind) => {
                let value = self.compute_kind(&kind);
                self.prover.set_value(atom, value);
                value
            }
        };
        self.w.cast(value, ty)
    }

    /// An atom whose operands are all within `i64`.
    fn compute_kind(&mut self, kind: &Kind) -> Value {
        let operands = kind.operands();
        let divisor = if let Kind::Floor(_, divisor) | Kind::Remainder(_, divisor) = kind { *divisor } else { 1 };
        let is_mask = matches!(kind, Kind::Remainder(..)) && divisor.count_ones() == 1;
        let is_narrow = divisor <= NARROW.1 && (is_mask || operands.iter().all(|form| self.is_narrow(form)));
        let signed = if is_narrow { Scalar::I32 } else { Scalar::I64 };
        let divides = matches!(kind, Kind::Binary(BinaryOp::Div | BinaryOp::Rem, ..) | Kind::DivCeil(..))
            || divisor.count_ones() > 1;
        let ty = if divides { signed.unsigned() } else { signed };
        let (a, b) = (self.compute(operands[0], signed), self.compute(operands[operands.len() - 1], signed));
        let (a, b) = (self.w.cast(a, ty), self.w.cast(b, ty));
        let (op, b) = match kind {
            Kind::Select(condition, ..) => return self.w.select(*condition, a, b),
            Kind::Binary(op, ..) => (*op, b),
            Kind::DivCeil(..) => {
                let minus_one = self.w.int(ty, -1);
                let above = [b, minus_one].into_iter().fold(a, |sum, term| self.w.binary(BinaryOp::Add, sum, term));
                return self.w.binary(BinaryOp::Div, above, b);
            }
            Kind::Floor(..) if !divides => (BinaryOp::Shr, self.w.int(ty, divisor.ilog2().into())),
            Kind::Remainder(..) if !divides => (BinaryOp::And, self.w.int(ty, divisor - 1)),
            Kind::Floor(..) => (BinaryOp::Div, self.w.int(ty, divisor)),
            Kind::Remainder(..) => (BinaryOp::Rem, self.w.int(ty, divisor)),
            Kind::Symbol(_) | Kind::Input(_) | Kind::Opaque(_) | Kind::Counter(..) | Kind::Product(..) => {
                unreachable!("`compute_atom` knows these")
            }
        };
        self.w.binary(op, a, b)
    }

    /// The operation as it was, on the new values of its operands.
    fn as_written(&mut self, ty: Scalar, op: &Op) -> Value {
        let mut op = op.clone();
        match &mut op {
            Op::Cast(a) if ty.is_float() => *a = self.shown(*a),
            Op::Cast(a) if ty.bits() <= 32 && self.old.type_of(*a) == Scalar::I64 => *a = self.narrowed(*a),
            _ => op.operands_mut(|operand| *operand = self.value(*operand)),
        }
        self.w.op(ty, op)
    }

    /// A `Let`. A condition is written only where it is used, since more may be known there.
    pub(super) fn define(&mut self, result: Value, op: &Op) {
        let ty = self.old.type_of(result);
        if self.is_condition(result) {
            return;
        }
        if let Op::Get(var) = op
            && ty == Scalar::I64
        {
            let (claim, value) = (self.claims[var.index()], self.w.b.get(*var));
            let (least, greatest) = self.w.b.type_of(value).range();
            let form = self.opaque(value, (if claim.non_negative { 0 } else { least }, greatest));
            if let Some(ceiling) = self.ceiling(*var) {
                self.prover.state(ceiling - &form);
            }
            self.forms[result.index()] = Some(form);
            self.values[result.index()] = Some(self.w.cast(value, ty));
            return;
        }
        let is_tracked = ty.is_int() && (self.tracked[result.index()] || matches!(op, Op::Const(_)));
        let linear = if is_tracked { self.linear(ty, op) } else { None };
        let derived = if is_tracked && linear.is_none() { self.derived(ty, op) } else { None };
        let is_derived = derived.is_some();
        let form = linear.or(derived).filter(Linear::is_modest);
        let is_small = |form: &Linear| {
            (NARROW.0..=NARROW.1).contains(&self.prover.range(form).0) && self.prover.range(form).1 <= NARROW.1
        };
        let value = match &form {
            Some(form) if ty.bits() == 64 && is_small(form) => {
                let narrow = self.compute(form, Scalar::I32);
                self.w.cast(narrow, ty)
            }
            Some(form) if is_derived => self.compute(form, ty),
            _ => self.as_written(ty, op),
        };
        (self.values[result.index()], self.forms[result.index()]) = (Some(value), form);
    }

    fn constant(&mut self, old: Value) -> Option<i128> {
        let value = self.values[old.index()]?;
        self.w.b.as_constant(value).map(|constant| constant.as_int())
    }

    /// The form of an operation that wraps as its operands do.
    fn linear(&mut self, ty: Scalar, op: &Op) -> Option<Linear> {
        Some(match *op {
            Op::Const(constant) => constant.as_int().into(),
            Op::Input(Input::Dim(dim)) => self.prover.find(&Kind::Symbol(Symbol::Dim(dim)))?.into(),
            Op::Input(Input::Scalar { param, .. }) => self.prover.find(&Kind::Symbol(Symbol::Param(param)))?.into(),
            Op::Input(input) => {
                let atom = self.prover.find(&Kind::Input(input))?;
                if self.prover.atom(atom).range == (0, 0) { 0.into() } else { atom.into() }
            }
            Op::Unary(UnaryOp::Neg, a) => -self.form(a),
            Op::Unary(UnaryOp::Not, a) => -self.form(a) + -1,
            Op::Binary(BinaryOp::Add, a, b) if self.as_div_ceil(a, b).is_none() => self.form(a) + &self.form(b),
            Op::Binary(BinaryOp::Sub, a, b) => self.form(a) - &self.form(b),
            Op::Binary(BinaryOp::Mul, a, b) => {
                let (a, b) = (self.form(a), self.form(b));
                self.prover.product(&a, &b)
            }
            Op::Binary(BinaryOp::Shl, a, count) => {
                self.form(a) * (1 << self.constant(count)?.rem_euclid(ty.bits().into()))
            }
            Op::Cast(a) if self.old.type_of(a).is_int() => {
                if ty.bits() <= self.old.type_of(a).bits() {
                    self.form(a)
                } else {
                    self.exact(a)
                }
            }
            Op::AssumeUniform(_, a) => Some(self.form(a)).filter(|form| !self.prover.is_from_data(form))?,
            _ => return None,
        })
    }

    /// The operands of a sum that [`kern_ir::Builder::div_ceil`] wrote.
    fn as_div_ceil(&self, quotient: Value, extra: Value) -> Option<(Value, Value)> {
        let definition = |value: Value| self.definitions[value.index()];
        let is_zero = |value: Value| matches!(definition(value), Some(Op::Const(zero)) if zero.bits == 0);
        let (&Op::Binary(BinaryOp::Div, a, b), &Op::Cast(mut rounds_up)) = (definition(quotient)?, definition(extra)?)
        else {
            return None;
        };
        // The other arm is for a negative divisor, which is not analysed.
        if let Op::Select(negative, _, positive) = *definition(rounds_up)? {
            let &Op::Binary(BinaryOp::Lt, divisor, zero) = definition(negative)? else { return None };
            rounds_up =
                Some(positive).filter(|_| self.values[divisor.index()] == self.values[b.index()] && is_zero(zero))?;
        }
        let &Op::Binary(BinaryOp::Lt, zero, remainder) = definition(rounds_up)? else { return None };
        (is_zero(zero) && *definition(remainder)? == Op::Binary(BinaryOp::Rem, a, b)).then_some((a, b))
    }

    /// The exact forms of two operands, if they are within `i64`.
    fn operands(&mut self, a: Value, b: Value) -> Option<(Linear, Linear)> {
        let (a, b) = (self.exact(a), self.exact(b));
        let fit = [&a, &b].into_iter().all(|form| self.prover.is_within(form, Scalar::I64.range(), Speculation::Large));
        fit.then_some((a, b))
    }

    /// The form of an operation that needs its operands' exact values.
    fn derived(&mut self, ty: Scalar, op: &Op) -> Option<Linear> {
        let bits = i128::from(ty.bits());
        match *op {
            Op::Binary(BinaryOp::Add, quotient, extra) => {
                let (a, b) = self.as_div_ceil(quotient, extra)?;
                self.quotient(None, a, b)
            }
            Op::Binary(op @ (BinaryOp::Div | BinaryOp::Rem), a, b) => self.quotient(Some(op), a, b),
            Op::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) => {
                let (a, b) = self.operands(a, b)?;
                Some(self.prover.extreme(op, &a, &b))
            }
            Op::Binary(op @ (BinaryOp::Shr | BinaryOp::And), a, b) => {
                let power = match (op, self.constant(b)) {
                    (BinaryOp::Shr, Some(count)) => Some(1 << count.rem_euclid(bits)),
                    (_, mask) => mask.map(|mask| mask + 1).filter(|power| *power > 0 && power.count_ones() == 1),
                };
                let dividend =
                    power.filter(|power| *power < 1 << 32).and_then(|power| Some((self.dividend(a)?, power)));
                match dividend {
                    Some((a, power)) => Some(if op == BinaryOp::Shr {
                        self.prover.floor(&a, power)
                    } else {
                        self.prover.remainder(&a, power)
                    }),
                    None => self.bitwise(ty, op, a, b),
                }
            }
            Op::Binary(op @ (BinaryOp::Or | BinaryOp::Xor | BinaryOp::Shl), a, b) => self.bitwise(ty, op, a, b),
            Op::Select(old, a, b) => {
                let condition = self.value(old);
                if let Some(known) = self.w.b.as_constant(condition) {
                    return Some(self.form(if known.as_bool() { a } else { b }));
                }
                let (a, b) = self.operands(a, b)?;
                let cases = [(a, true), (b, false)].map(|(value, holds)| Case { value, facts: self.facts(old, holds) });
                Some(self.prover.choice(condition, cases))
            }
            Op::Unary(UnaryOp::CountOnes | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros, _) => {
                let value = self.as_written(ty, op);
                Some(self.opaque(value, (0, bits)))
            }
            // Computing this from its operand's atoms would lose the promise.
            Op::AssumeUniform(group, a) => {
                let (form, value) = (self.exact(a), self.shown(a));
                let value = self.w.op(self.w.b.type_of(value), Op::AssumeUniform(group, value));
                let ((least, greatest), (lowest, highest)) =
                    (self.prover.range(&form), self.w.b.type_of(value).range());
                let atom = self.fresh_atom(value, (least.max(lowest), greatest.min(highest)));
                self.equate(&atom, &form);
                Some(atom)
            }
            Op::Cast(a) if self.old.type_of(a).is_float() => Some(self.truncated(ty, a)),
            Op::Cast(a) if self.old.type_of(a) == Scalar::Bool => {
                let value = self.as_written(Scalar::I32, op);
                Some(self.opaque(value, (0, 1)))
            }
            _ => None,
        }
    }

    /// An exact form that stays within `i64` whichever of its terms are taken out.
    fn dividend(&mut self, old: Value) -> Option<Linear> {
        let form = self.exact(old);
        let size = |&(atom, factor): &(AtomId, i128)| {
            let (least, greatest) = self.prover.atom(atom).range;
            let size = greatest.max(-least - 1);
            let is_narrow = size > 1 << 63 && self.prover.is_within(&atom.into(), NARROW, Speculation::Large);
            if is_narrow { -NARROW.0 } else { size }.saturating_mul(factor.abs()).min(1 << 100)
        };
        let is_lone = form.constant == 0 && matches!(form.terms[..], [(_, 1)]);
        let room = if is_lone { 0 } else { 1 << 33 };
        (form.terms.iter().map(size).sum::<i128>() + form.constant.abs() + room <= i64::MAX.into()).then_some(form)
    }

    /// `Div`, `Rem`, or else the quotient rounded up.
    fn quotient(&mut self, op: Option<BinaryOp>, a: Value, b: Value) -> Option<Linear> {
        let (a, b) = (self.dividend(a)?, self.dividend(b)?);
        let speculation = if a.varies() { Speculation::Never } else { Speculation::Usual };
        if !self.prover.is_at_least(&a, 0, speculation) || !self.prover.is_at_least(&b, 1, Speculation::Never) {
            return None;
        }
        Some(match (op, b.as_constant().filter(|divisor| *divisor < 1 << 32)) {
            (None, Some(divisor)) if self.prover.range(&a).1 < 1 << 62 => {
                self.prover.floor(&(a + (divisor - 1)), divisor)
            }
            (Some(BinaryOp::Div), Some(divisor)) => self.prover.floor(&a, divisor),
            (Some(_), Some(divisor)) => self.prover.remainder(&a, divisor),
            _ => self.prover.divide(op, &a, &b),
        })
    }

    /// A bit operation, of whose result only the range is known. It is done in 32 bits if that gives the same.
    fn bitwise(&mut self, ty: Scalar, op: BinaryOp, a: Value, b: Value) -> Option<Linear> {
        let forms = [self.exact(a), self.exact(b)];
        let [(a0, a1), (b0, b1)] = [&forms[0], &forms[1]].map(|form| self.prover.range(form));
        let all_ones = |greatest: i128| (greatest as u128 + 1).next_power_of_two() as i128 - 1;
        let is_count = b0 >= 0 && b1 < i128::from(ty.bits().min(31));
        let greatest = match op {
            BinaryOp::And if a0 >= 0 || b0 >= 0 => {
                [(a0, a1), (b0, b1)].into_iter().filter(|(least, _)| *least >= 0).map(|(_, greatest)| greatest).min()?
            }
            BinaryOp::Or | BinaryOp::Xor if a0 >= 0 && b0 >= 0 => all_ones(a1.max(b1)),
            BinaryOp::Shr if a0 >= 0 => {
                if is_count {
                    a1 >> b0
                } else {
                    a1
                }
            }
            BinaryOp::Shl if a0 >= 0 && is_count => a1.checked_mul(1 << b1)?,
            _ => return None,
        };
        if !ty.holds(greatest) {
            return None;
        }
        let is_narrow = ty.bits() == 64 && greatest <= NARROW.1 && (op != BinaryOp::Shr || is_count && a1 <= NARROW.1);
        let [x, y] = [a, b].map(|operand| if is_narrow { self.narrowed(operand) } else { self.value(operand) });
        let value = self.w.binary(op, x, y);
        let result = self.opaque(value, (0, greatest));
        for (form, least) in forms.into_iter().zip([a0, b0]).filter(|_| op == BinaryOp::And) {
            if least >= 0 {
                self.prover.state(form - &result);
            }
        }
        Some(result)
    }
}
