//! Operators that are calls: those of structs, and `@`.

use std::sync::Arc;

use kern_frontend::names::Namespace;
use kern_frontend::{Code, Diagnostic, Modules};
use kern_grammar::{Span, ast};

use super::generics::Explicit;
use super::overload_set::OverloadSet;
use super::{Arg, Call};
use crate::check::names::Qualifier;
use crate::check::wording::{describe, quoted};
use crate::check::{Body, Def};
use crate::tree::{Expr, ExprKind, Operator, Parameter};
use crate::types::{Len, Type};
use crate::value::Shared;

/// The lengths of a vector or matrix of numbers.
fn lengths(ty: &Type) -> Option<Vec<Len>> {
    let nested = std::iter::successors(Some(ty), |ty| if let Type::Array(item, _) = ty { Some(&**item) } else { None });
    let lengths: Vec<_> =
        nested.filter_map(|ty| if let Type::Array(_, len) = ty { Some(*len) } else { None }).collect();
    (matches!(lengths.len(), 1 | 2) && (ty.leaf().is_int() || ty.leaf().is_float())).then_some(lengths)
}

impl Body<'_> {
    /// Refuses an `#[operator]` that no operator could call.
    pub fn check_operator(&mut self, def: &Shared<Def>) {
        let (Some(attribute), Some(signature)) = (def.attribute("operator"), self.signature(def, def.span())) else {
            return;
        };
        let operands = if def.name() == "neg" { 1 } else { 2 };
        let is_struct = |ty: &Type| ty.declared_struct().is_some() || ty.is_unknown();
        let problem = if !Operator::FUNCTIONS.iter().any(|(name, _)| *name == def.name()) {
            format!("the functions that give operators are {}", quoted(Operator::FUNCTIONS.map(|(name, _)| name)))
        } else if def.is_nested() {
            "an operator is declared at the top level".to_owned()
        } else if signature.params.len() != operands || signature.params.iter().any(|param| param.written_back) {
            format!("`{}` takes just its {}, and changes none", def.name(), ["operand", "two operands"][operands - 1])
        } else if !signature.params.iter().any(|param| is_struct(&param.ty)) {
            "at least one operand of an operator must be a struct".to_owned()
        } else {
            return;
        };
        self.error(Code::BadAttribute, attribute.span.to(def.span()), problem);
    }

    /// It is found as a method is: in scope, and in the module of either operand's type.
    pub fn call_operator(&mut self, operator: Operator, name: &str, operands: Vec<Expr>, span: Span) -> Expr {
        let Some(record) = operands.iter().find(|operand| operand.ty.declared_struct().is_some()) else {
            let has_tile = operands.iter().any(|operand| operand.ty.is_tile());
            return if has_tile { self.tile_product(operands, span) } else { self.matrix_product(operands, span) };
        };
        let mut entries = self.entries(&Qualifier::None, name, Namespace::Values);
        for home in operands.iter().filter_map(|operand| self.home_of(&operand.ty)) {
            entries.extend(self.checker.names.exports(home, name, Namespace::Values).cloned());
        }
        let mut defs = Vec::new();
        for entry in &entries {
            let Some(def) = self.checker.def(entry) else { return Expr::error(span) };
            if def.is_function() && def.attribute("operator").is_some() && !defs.contains(def) {
                defs.push(def.clone());
            }
        }
        if defs.is_empty() {
            let message = format!("`{}` does not apply to {}", operator.symbol(), describe(&record.ty));
            let help = format!("a function `{name}` gives it that operator, if it is marked `#[operator]`");
            return self.fail(Diagnostic::new(Code::Operator, span, message).help(help));
        }
        self.call_unspelt(name, defs, Vec::new(), operands, span)
    }

    /// `@` on value arrays.
    fn matrix_product(&mut self, operands: Vec<Expr>, span: Span) -> Expr {
        let (a, b) = (&operands[0].ty, &operands[1].ty);
        let help = match (lengths(a).as_deref(), lengths(b).as_deref()) {
            (Some([_]), Some([_])) => "the product of two vectors is `dot(a, b)`",
            (Some([.., columns]), Some([rows, ..])) if !columns.fits(*rows) => {
                "the left side must have as many columns as the right side has rows"
            }
            (Some(_), Some(_)) if a.leaf().meet_without_widening(b.leaf()).is_none() => "convert one side with `as`",
            (Some(_), Some(_)) => return self.call_prelude("matrix_product", Vec::new(), operands, span),
            _ => "it takes value arrays of numbers: two matrices, or a matrix and a vector",
        };
        let message = format!("`@` cannot multiply {} by {}", describe(a), describe(b));
        self.fail(Diagnostic::new(Code::Operator, span, message).help(help))
    }

    /// Calls one of the private functions in which the prelude says what a piece of syntax means.
    pub fn call_prelude(&mut self, name: &str, explicit: Vec<Explicit>, values: Vec<Expr>, span: Span) -> Expr {
        let defs = self.checker.values_named(Modules::PRELUDE, name).cloned().collect();
        self.call_unspelt(name, defs, explicit, values, span)
    }

    /// A call that the text does not spell as one, so that the editor hears nothing of it.
    fn call_unspelt(
        &mut self,
        name: &str,
        defs: Vec<Shared<Def>>,
        explicit: Vec<Explicit>,
        values: Vec<Expr>,
        span: Span,
    ) -> Expr {
        let name = &ast::Name { text: name.into(), span };
        let args = values.into_iter().map(|value| Arg::checked(value.span, value)).collect();
        let indexes = std::mem::take(&mut self.indexes);
        let call = Call { name, callee: span, explicit, args, hint: &Type::OPEN, span };
        let result = self.call_functions(&OverloadSet::of(defs), None, call);
        self.indexes = indexes;
        result
    }

    /// `target op= value`, as a call of `fn(old: mut T, value) { old = old op value; }`, so that the place is found once.
    pub fn update_by_call(&mut self, op: ast::BinaryOp, target: Expr, mut value: Expr, span: Span) -> Expr {
        let (errors, old) = (self.findings.errors, self.temporary(target.ty.clone(), target.span));
        let (mut params, mut arguments) = (vec![Parameter { local: old, written_back: true }], Vec::new());
        let old = Expr::new(ExprKind::Local(old), target.ty.clone(), target.span);
        // Literals stay where they are, to take the type that the operator wants.
        if !(value.ty.is_untyped() && value.constant) {
            let (span, ty) = (value.span, self.type_as_operand(op, &old, &value));
            let local = self.temporary(ty.clone(), span);
            arguments.push((1, self.coerce(value, &ty)));
            params.push(Parameter { local, written_back: false });
            value = Expr::new(ExprKind::Local(local), ty, span);
        }
        let result = self.operate(Operator::Binary(op), vec![old.clone(), value], span);
        let operands = vec![self.coerce(result, &target.ty)];
        let body = Expr::new(ExprKind::Assign { target: Box::new(old), update: None, operands }, Type::unit(), span);
        arguments.push((0, target));
        let typed_fn = Arc::new(self.typed_fn(params, body, errors));
        Expr::new(ExprKind::Call { typed_fn, arguments, itemwise: false }, Type::unit(), span)
    }

    /// The type that the right operand gets in `left op right`.
    fn type_as_operand(&mut self, op: ast::BinaryOp, left: &Expr, right: &Expr) -> Type {
        if right.ty.is_untyped()
            && let ExprKind::Call { arguments, .. } =
                &self.operate(Operator::Binary(op), vec![left.clone(), right.clone()], right.span).kind
            && let [_, (_, typed)] = arguments.as_slice()
        {
            return typed.ty.clone();
        }
        right.ty.defaulted()
    }
}
