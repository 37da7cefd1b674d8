//! From an expression in a kernel's signature to a term that the launcher computes.

use kern_frontend::{Code, Diagnostic};
use kern_ir::{BinaryOp, Constant, Formulas, Node, Scalar, Symbol, Term, UnaryOp};
use rustc_hash::FxHashMap;

use crate::check::Body;
use crate::check::names::absent_dimension;
use crate::limits;
use crate::tree::{Builtin, Expr, ExprKind, LocalId, Operation};
use crate::value::Value;

/// The terms of one signature.
#[derive(Default)]
pub struct Terms {
    pub formulas: Formulas,
    /// The parameters and dimensions in scope: those of the kernel, or of one of its structs.
    pub locals: FxHashMap<LocalId, Operand>,
    /// The dimensions of each flat array so far.
    pub lengths: FxHashMap<usize, Vec<Term>>,
}

/// What a name in a signature is to the launcher.
#[derive(Clone)]
pub enum Operand {
    Symbol(Symbol),
    /// A flat parameter that is a memory array.
    Array(usize),
    Fields(Vec<Operand>),
    /// A dimension that only arrays which are left out declare.
    Absent,
}

impl Terms {
    fn operand(&self, expr: &Expr) -> Option<&Operand> {
        match &expr.kind {
            ExprKind::Local(local) => self.locals.get(local),
            ExprKind::Field(base, at) if let Operand::Fields(fields) = self.operand(base)? => fields.get(*at),
            _ => None,
        }
    }
}

enum NoTerm {
    /// The launcher cannot compute this very expression.
    Here,
    /// An operand has none, and has said why.
    InOperand,
}

impl Body<'_> {
    /// `None` after an error, or if a constant in it is unknown.
    pub fn term(&mut self, expr: &Expr, terms: &mut Terms) -> Option<Term> {
        if terms.formulas.terms().nth(limits::FORMULA_TERMS).is_some() {
            self.error(
                Code::Limit,
                expr.span,
                format!("this signature passes the limit of {} operations", limits::FORMULA_TERMS),
            );
            return None;
        }
        let term = match (expr.ty.scalar().filter(|scalar| !scalar.is_float()), self.try_constant(expr)) {
            (Some(_), Some(Value::Scalar(constant))) => Some(terms.formulas.constant(constant)),
            (Some(_), Some(_)) => return None,
            (Some(ty), None) => match self.computed_term(expr, ty, terms) {
                Err(NoTerm::InOperand) => return None,
                outcome => outcome.ok(),
            },
            (None, _) if expr.ty.suppresses_errors() => return None,
            (None, _) => None,
        };
        if term.is_none() {
            let error = Diagnostic::new(Code::BadSignature, expr.span, "this cannot be computed before the launch")
                .help("a signature may use dimensions, integer parameters and constants, with operators, `as`, `min`, `max` and `div_ceil`");
            self.report(error);
        }
        term
    }

    fn computed_term(&mut self, expr: &Expr, ty: Scalar, terms: &mut Terms) -> Result<Term, NoTerm> {
        let mut all = |operands: &mut dyn Iterator<Item = &Expr>| {
            operands.map(|operand| self.term(operand, terms)).collect::<Option<Vec<_>>>().ok_or(NoTerm::InOperand)
        };
        let node = match &expr.kind {
            ExprKind::Local(_) | ExprKind::Field(..) => match terms.operand(expr) {
                Some(Operand::Symbol(symbol)) => Node::Symbol(*symbol),
                Some(Operand::Absent) => {
                    self.report(absent_dimension(expr.span, self.text(expr.span)));
                    return Err(NoTerm::InOperand);
                }
                _ => return Err(NoTerm::Here),
            },
            ExprKind::Builtin(Builtin::Dim(axis), view) => {
                let Some(Operand::Array(param)) = terms.operand(&view[0]) else { return Err(NoTerm::Here) };
                return terms.lengths.get(param).and_then(|shape| shape.get(*axis)).copied().ok_or(NoTerm::Here);
            }
            ExprKind::Block(exprs) if exprs.len() == 1 => return self.term(&exprs[0], terms).ok_or(NoTerm::InOperand),
            ExprKind::If(parts) if ty == Scalar::Bool => {
                let parts = all(&mut parts.iter())?;
                match [parts[1], parts[2]].map(|part| terms.formulas.node(part)) {
                    [_, Node::Const(Constant::FALSE)] => Node::Binary(BinaryOp::And, parts[0], parts[1]),
                    [Node::Const(Constant::TRUE), _] => Node::Binary(BinaryOp::Or, parts[0], parts[2]),
                    _ => return Err(NoTerm::Here),
                }
            }
            ExprKind::Apply(operation, operands) => match (operation, all(&mut operands.iter())?.as_slice()) {
                (Operation::Binary(op), &[a, b]) => Node::Binary(*op, a, b),
                (Operation::Swapped(op), &[a, b]) => Node::Binary(*op, b, a),
                (Operation::Cast(_), &[a]) => Node::Cast(a),
                (Operation::Unary(UnaryOp::Neg), &[a]) => {
                    Node::Binary(BinaryOp::Sub, terms.formulas.constant(Constant::zero(ty)), a)
                }
                (Operation::Unary(UnaryOp::Not), &[a]) => {
                    Node::Binary(BinaryOp::Xor, a, terms.formulas.constant(Constant::from_int(ty, -1)))
                }
                _ => return Err(NoTerm::Here),
            },
            ExprKind::Call { typed_fn, arguments, .. } => {
                let mut arguments: Vec<_> = arguments.iter().collect();
                arguments.sort_by_key(|(at, _)| *at);
                let node: fn(Term, Term) -> Node = match typed_fn.primitive().filter(|_| typed_fn.in_prelude) {
                    Some(Operation::Binary(BinaryOp::Min)) => |a, b| Node::Binary(BinaryOp::Min, a, b),
                    Some(Operation::Binary(BinaryOp::Max)) => |a, b| Node::Binary(BinaryOp::Max, a, b),
                    Some(Operation::DivCeil) => Node::DivCeil,
                    _ => return Err(NoTerm::Here),
                };
                let operands = all(&mut arguments.into_iter().map(|(_, argument)| argument))?;
                node(operands[0], operands[1])
            }
            _ => return Err(NoTerm::Here),
        };
        // A shift's count may have any type, and a term's operands have one.
        let node = match node {
            Node::Binary(op, a, b) if terms.formulas.type_of(a) != terms.formulas.type_of(b) => {
                Node::Binary(op, a, terms.formulas.add(Node::Cast(b), ty))
            }
            node => node,
        };
        Ok(terms.formulas.add(node, ty))
    }
}
