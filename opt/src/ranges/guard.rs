//! The guard: what the entry takes for granted, as terms that the launcher evaluates.

use kern_ir::{
    BinaryOp, Constant, Formulas, Input, Kernel, Node, Op, ParamKind, Scalar, Signature, Stmt, Symbol, Term, Value,
    walk,
};

use super::linear::{AtomId, Linear};
use super::probes::{Probed, Probes, Role};
use super::prover::{Kind, Prover};

/// No length or offset passes this under the guard, unless it does in the probes. It leaves room below 2^31 for a tile
/// or a constant offset.
pub const LIMIT: i128 = (1 << 31) - (1 << 24);
/// The limit of those that do.
const LONG_LIMIT: i128 = 1 << 46;

/// An integer parameter or a dimension.
pub struct Bounded {
    pub symbol: Symbol,
    pub ty: Scalar,
    pub probed: Probed,
    /// What the guard holds its size to.
    pub limit: Option<i128>,
}

/// How large the guard lets the integers and the arrays of a launch be.
pub struct Limits {
    pub symbols: Vec<Bounded>,
    /// Whether each parameter may have more scalars than [`LIMIT`], and so takes 64-bit indices.
    pub is_long: Vec<bool>,
}

impl Limits {
    pub fn new(kernel: &Kernel, definitions: &[Option<&Op>], extents: &[Term], probes: Probes) -> Limits {
        let bounded = |(symbol, ty, role)| {
            let probed = probes.of_symbol(symbol, role);
            let limit = if probed[0].is_some_and(|value| value.abs() > LIMIT) { LONG_LIMIT } else { LIMIT };
            Bounded { symbol, ty, probed, limit: (!matches!(role, Role::Wild(_))).then_some(limit) }
        };
        let symbols: Vec<_> = roles(kernel, definitions, extents).into_iter().map(bounded).collect();
        let (signature, mut terms) = (&kernel.signature, Vec::new());
        let mut is_long = vec![false; signature.params.len()];
        if !matches!(probes, Probes::Usual) {
            let probed = |symbol| symbols.iter().find(|it| it.symbol == symbol).and_then(|it| it.probed[0]);
            signature.formulas.evaluate(&mut terms, |symbol| probed(symbol).unwrap_or(1));
            for (param, shape) in signature.shapes() {
                let each = i128::from(signature.params[param].element.count());
                let scalars = shape.iter().try_fold(each, |all, dim| all.checked_mul(terms[dim.index()]?));
                is_long[param] |= scalars.is_none_or(|scalars| scalars > LIMIT);
            }
        }
        Limits { symbols, is_long }
    }
}

/// What each integer parameter and each dimension is to a launch.
fn roles(kernel: &Kernel, definitions: &[Option<&Op>], extents: &[Term]) -> Vec<(Symbol, Scalar, Role)> {
    let signature = &kernel.signature;
    let shapes: Vec<_> = signature.shapes().map(|(_, shape)| shape).chain([extents]).collect();
    let offsets = offset_params(kernel, definitions);
    let role = |number: usize, symbol: Symbol, ty: Scalar| {
        let stands_in = |shape: &&&[Term]| shape.iter().any(|term| is_length_of(&signature.formulas, *term, symbol));
        let rank = shapes
            .iter()
            .filter(stands_in)
            .map(|shape| shape.iter().filter(|term| !matches!(signature.formulas.node(**term), Node::Const(_))).count())
            .max();
        match (rank, symbol) {
            (Some(rank), _) => Role::Length { rank: rank as u32, number: number as u32 },
            (None, Symbol::Param(param)) if !offsets[param as usize] => Role::Wild(ty.range().1),
            _ => Role::Offset,
        }
    };
    let dims = (0..signature.dims.len() as u32).map(|dim| (Symbol::Dim(dim), Scalar::I64));
    let is_integer = |param: &kern_ir::Param| {
        matches!(param.kind, ParamKind::Value { .. })
            && param.element.shape.is_empty()
            && param.element.scalar.is_int()
            && param.element.scalar != Scalar::U64
    };
    let params = (0..)
        .zip(&signature.params)
        .filter(|(_, param)| is_integer(param))
        .map(|(at, param)| (Symbol::Param(at), param.element.scalar));
    dims.chain(params).enumerate().map(|(number, (symbol, ty))| (symbol, ty, role(number, symbol, ty))).collect()
}

/// Whether a dimension or extent is the symbol itself, a count of its tiles, or such a thing as `n - 1`.
fn is_length_of(formulas: &Formulas, term: Term, symbol: Symbol) -> bool {
    match formulas.node(term) {
        Node::Symbol(own) => own == symbol,
        Node::Cast(inner) | Node::DivCeil(inner, _) => is_length_of(formulas, inner, symbol),
        Node::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Div, inner, by) => {
            matches!(formulas.node(by), Node::Const(_)) && is_length_of(formulas, inner, symbol)
        }
        _ => false,
    }
}

/// Which parameters lead to an index, an extent or a loop's bound by plain arithmetic. A seed that is hashed does not.
fn offset_params(kernel: &Kernel, definitions: &[Option<&Op>]) -> Vec<bool> {
    let (mut pending, mut assigned) = (Vec::<Value>::new(), vec![Vec::new(); kernel.vars.len()]);
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::For(counted) => pending.extend([counted.start, counted.end, counted.step]),
        Stmt::Set(var, value) => assigned[var.index()].push(*value),
        _ => pending.extend(stmt.access().map(|access| access.index)),
    });
    let (mut seen, mut params) = (vec![false; kernel.values.len()], vec![false; kernel.signature.params.len()]);
    while let Some(value) = pending.pop() {
        match definitions[value.index()].filter(|_| !std::mem::replace(&mut seen[value.index()], true)) {
            Some(Op::Input(Input::Scalar { param, .. })) => params[*param as usize] = true,
            Some(Op::Get(var)) => pending.append(&mut assigned[var.index()]),
            Some(Op::Binary(BinaryOp::Rem, _, divisor)) => pending.push(*divisor),
            Some(Op::Binary(BinaryOp::Xor | BinaryOp::And | BinaryOp::Or | BinaryOp::Shr | BinaryOp::MulHi, ..)) => {}
            Some(Op::Binary(op, ..)) if op.is_comparison() => {}
            Some(op) if op.is_pure() && kernel.type_of(value).is_int() => op.operands(|operand| pending.push(*operand)),
            _ => {}
        }
    }
    params
}

/// Writes clauses into a signature's formulas.
pub struct Clauses<'a> {
    pub signature: &'a mut Signature,
    pub prover: &'a Prover,
    pub terms: &'a mut Vec<Term>,
}

impl Clauses<'_> {
    fn int(&mut self, value: i128) -> Term {
        let clamped = value.clamp(i64::MIN.into(), i64::MAX.into());
        let term = self.signature.formulas.constant(clamped as i64);
        // A constant that does not fit must leave the guard without a value, so it is made to overflow.
        if clamped == value { term } else { self.binary(BinaryOp::Add, term, term) }
    }

    fn binary(&mut self, op: BinaryOp, a: Term, b: Term) -> Term {
        self.signature.formulas.binary(op, a, b)
    }

    fn by_constant(&mut self, op: BinaryOp, a: Term, constant: i128) -> Term {
        let constant = self.int(constant);
        self.binary(op, a, constant)
    }

    fn symbol(&mut self, symbol: Symbol) -> Term {
        let ty = if let Symbol::Param(param) = symbol {
            self.signature.params[param as usize].element.scalar
        } else {
            Scalar::I64
        };
        let term = self.signature.formulas.add(Node::Symbol(symbol), ty);
        if ty == Scalar::I64 { term } else { self.signature.formulas.add(Node::Cast(term), Scalar::I64) }
    }

    fn form(&mut self, form: &Linear) -> Term {
        let mut sum = (form.constant != 0 || form.terms.is_empty()).then(|| self.int(form.constant));
        for &(atom, factor) in &form.terms {
            let atom = self.atom(atom);
            let term = if factor == 1 { atom } else { self.by_constant(BinaryOp::Mul, atom, factor) };
            sum = Some(sum.map_or(term, |sum| self.binary(BinaryOp::Add, sum, term)));
        }
        sum.unwrap_or_else(|| self.int(0))
    }

    fn atom(&mut self, atom: AtomId) -> Term {
        let kind = &self.prover.atom(atom).kind;
        let operands: Vec<_> = kind.operands().into_iter().map(|form| self.form(form)).collect();
        match (kind, operands.as_slice()) {
            (Kind::Symbol(symbol), _) => self.symbol(*symbol),
            (Kind::Product(..), &[a, b]) => self.binary(BinaryOp::Mul, a, b),
            (Kind::Binary(op, ..), &[a, b]) => self.binary(*op, a, b),
            (Kind::DivCeil(..), &[a, b]) => self.signature.formulas.add(Node::DivCeil(a, b), Scalar::I64),
            (Kind::Floor(_, divisor) | Kind::Remainder(_, divisor), &[a]) => {
                let (above, divisor_term) = (self.by_constant(BinaryOp::Sub, a, divisor - 1), self.int(*divisor));
                let floor = self.signature.formulas.add(Node::DivCeil(above, divisor_term), Scalar::I64);
                if matches!(kind, Kind::Floor(..)) {
                    return floor;
                }
                let multiple = self.binary(BinaryOp::Mul, floor, divisor_term);
                self.binary(BinaryOp::Sub, a, multiple)
            }
            // No other kind is the same for a whole launch.
            _ => self.int(i128::MAX),
        }
    }

    fn at_most(&mut self, term: Term, limit: i128) {
        let clause = self.by_constant(BinaryOp::Le, term, limit);
        self.terms.push(clause);
    }

    pub fn non_negative(&mut self, form: &Linear) {
        let (least, term) = (self.int(-form.constant), self.form(&form.without_constant()));
        let clause = self.binary(BinaryOp::Le, least, term);
        self.terms.push(clause);
    }

    pub fn multiple(&mut self, atom: AtomId, of: i128) {
        let term = self.atom(atom);
        self.low_bits_clear(term, of);
    }

    pub fn aligned(&mut self, param: u32, bytes: u32) {
        let address = self.signature.formulas.add(Node::Symbol(Symbol::Address(param)), Scalar::U64);
        self.low_bits_clear(address, bytes.into());
    }

    fn low_bits_clear(&mut self, term: Term, power: i128) {
        let formulas = &mut self.signature.formulas;
        let [mask, zero] =
            [power - 1, 0].map(|value| formulas.constant(Constant::from_int(formulas.type_of(term), value)));
        let low = formulas.binary(BinaryOp::And, term, mask);
        self.terms.push(formulas.binary(BinaryOp::Eq, low, zero));
    }

    /// That all lengths, offsets, extents and arrays are within their limits.
    pub fn limits(&mut self, limits: &Limits) {
        for &Bounded { symbol, ty, limit, .. } in &limits.symbols {
            let Some(limit) = limit.filter(|_| ty.bits() >= 32) else { continue };
            let term = self.symbol(symbol);
            self.at_most(term, limit);
            if ty.is_signed() && matches!(symbol, Symbol::Param(_)) {
                let negated = self.by_constant(BinaryOp::Mul, term, -1);
                self.at_most(negated, limit);
            }
        }
        for extent in self.signature.form.extents().to_vec() {
            if !matches!(self.signature.formulas.node(extent), Node::Const(constant) if constant.as_int() <= LIMIT) {
                self.at_most(extent, LIMIT);
            }
        }
        let shapes: Vec<_> = self.signature.shapes().map(|(param, shape)| (param, shape.to_vec())).collect();
        for (param, shape) in shapes.into_iter().filter(|(param, _)| !limits.is_long[*param]) {
            let elements = shape.into_iter().reduce(|product, dim| self.binary(BinaryOp::Mul, product, dim));
            if let Some(elements) = elements {
                self.at_most(elements, LIMIT / i128::from(self.signature.params[param].element.count().max(1)));
            }
        }
    }
}
