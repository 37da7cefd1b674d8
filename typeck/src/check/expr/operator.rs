//! Unary and binary operators.

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_grammar::ast::{self, BinaryOp as Op};
use kern_ir::{BinaryOp, Scalar, UnaryOp};

use crate::check::Body;
use crate::check::tiles::fuse_product;
use crate::check::wording::describe;
use crate::tree::{Expr, ExprKind, Operation, Operator};
use crate::types::Type;
use crate::value::Value;

pub fn is_comparison(op: Op) -> bool {
    matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge)
}

/// What an operator does to each pair of scalars. Of `@`, that is the products.
fn operation(op: Op) -> Operation {
    Operation::Binary(match op {
        Op::Add => BinaryOp::Add,
        Op::Sub => BinaryOp::Sub,
        Op::Mul | Op::MatMul => BinaryOp::Mul,
        Op::Div => BinaryOp::Div,
        Op::Rem => BinaryOp::Rem,
        Op::BitAnd | Op::And => BinaryOp::And,
        Op::BitOr | Op::Or => BinaryOp::Or,
        Op::BitXor => BinaryOp::Xor,
        Op::Shl => BinaryOp::Shl,
        Op::Shr => BinaryOp::Shr,
        Op::Eq => BinaryOp::Eq,
        Op::Ne => BinaryOp::Ne,
        Op::Lt => BinaryOp::Lt,
        Op::Le => BinaryOp::Le,
        Op::Gt => return Operation::Swapped(BinaryOp::Lt),
        Op::Ge => return Operation::Swapped(BinaryOp::Le),
    })
}

/// Whether an operator applies to scalars of this type.
fn applies(op: Op, leaf: &Type) -> bool {
    match op {
        _ if leaf.suppresses_errors() || leaf.is_int() => true,
        Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Rem => leaf.is_float(),
        Op::BitAnd | Op::BitOr | Op::BitXor => *leaf == Type::BOOL,
        Op::Shl | Op::Shr => false,
        _ => leaf.is_float() || *leaf == Type::BOOL,
    }
}

/// The type in which values are compared at run time: for float literals, as precise as a comparison of constants.
fn compared_as(ty: &Type) -> Type {
    if *ty == Type::Float { Scalar::F64.into() } else { ty.defaulted() }
}

/// An operator on two untyped constants, in `i128` or `f64`.
fn fold_untyped(op: Op, a: &Value, b: &Value) -> Result<Value, &'static str> {
    fn compare<T: PartialOrd>(op: Op, x: T, y: T) -> Value {
        let holds =
            [(Op::Eq, x == y), (Op::Ne, x != y), (Op::Lt, x < y), (Op::Le, x <= y), (Op::Gt, x > y), (Op::Ge, x >= y)];
        holds.contains(&(op, true)).into()
    }
    const OVERFLOW: &str = "this constant overflows";
    if let (&Value::Int { value: x, truncated: was }, &Value::Int { value: y, truncated }) = (a, b) {
        let count = u32::try_from(y).ok().filter(|&count| count < 128);
        let value = match op {
            Op::Div | Op::Rem if y == 0 => return Err("this constant divides by zero"),
            Op::Shl | Op::Shr if count.is_none() => return Err("a constant can be shifted by 0 to 127 bits"),
            Op::Add => x.checked_add(y),
            Op::Sub => x.checked_sub(y),
            Op::Mul => x.checked_mul(y),
            Op::Div => x.checked_div(y),
            Op::Rem => x.checked_rem(y),
            Op::BitAnd => Some(x & y),
            Op::BitOr => Some(x | y),
            Op::BitXor => Some(x ^ y),
            Op::Shl => Some(x << y).filter(|shifted| shifted >> y == x),
            Op::Shr => Some(x >> y),
            _ => return Ok(compare(op, x, y)),
        };
        let value = value.ok_or(OVERFLOW)?;
        return Ok(Value::Int { value, truncated: was || truncated || op == Op::Div && value * y != x });
    }
    let (Value::Float(x), Value::Float(y)) = (a, b) else { return Ok(Value::Unknown) };
    let (x, y) = (f64::from_bits(*x), f64::from_bits(*y));
    let value = match op {
        Op::Add => x + y,
        Op::Sub => x - y,
        Op::Mul => x * y,
        Op::Div => x / y,
        Op::Rem => x % y,
        _ => return Ok(compare(op, x, y)),
    };
    if value.is_infinite() && x.is_finite() && y.is_finite() && y != 0.0 {
        Err(OVERFLOW)
    } else {
        Ok(Value::Float(value.to_bits()))
    }
}

impl Body<'_> {
    pub fn unary(&mut self, op: ast::UnaryOp, operand: &ast::Expr, hint: &Type, span: Span) -> Expr {
        // `-128i8` is in range, though `128i8` is not.
        if let (ast::UnaryOp::Neg, ast::ExprKind::Int(digits, Some(suffix))) = (op, &operand.kind)
            && suffix.starts_with(['i', 'u'])
        {
            return self.int_literal(*digits, true, Some(suffix), span);
        }
        let operand = self.expr(operand, hint);
        self.operate(Operator::Unary(op), vec![operand], span)
    }

    pub fn binary(&mut self, op: Op, left: &ast::Expr, right: &ast::Expr, hint: &Type, span: Span) -> Expr {
        if matches!(op, Op::And | Op::Or) {
            return self.logical(op, left, right, span);
        }
        // The factors of tiles have another type and shape than their product, and than each other.
        let multiplies_tiles = |ty: &Type| op == Op::MatMul && ty.is_tile();
        let hint = if is_comparison(op) || multiplies_tiles(hint) { &Type::OPEN } else { hint };
        // The context of each operand is first the other one.
        let context = |other: &Expr, own: &ast::Expr| match other.ty.declared_struct() {
            // Beside a struct, as in `z * sqrt(2.0)`, a number is wanted in the type of its fields.
            Some(record) if !matches!(own.kind, ast::ExprKind::Struct(..)) => {
                record.fields.first().map_or(Type::OPEN, |field| field.ty.leaf().clone())
            }
            _ if other.ty.is_untyped() || multiplies_tiles(&other.ty) => hint.clone(),
            _ => other.ty.clone(),
        };
        let operands = if matches!(op, Op::Shl | Op::Shr) {
            vec![self.expr(left, hint), self.expr(right, &Type::OPEN)]
        } else if self.takes_any_type(left) && !self.takes_any_type(right) {
            let right = self.expr(right, hint);
            vec![self.expr(left, &context(&right, left)), right]
        } else {
            let left = self.expr(left, hint);
            let right = self.expr(right, &context(&left, right));
            vec![left, right]
        };
        if op == Op::MatMul {
            self.lint_scaled_factor(left, &operands[0]);
        }
        self.operate(Operator::Binary(op), operands, span)
    }

    fn logical(&mut self, op: Op, left: &ast::Expr, right: &ast::Expr, span: Span) -> Expr {
        let decisive = Expr::bool(Some(op == Op::Or), span);
        let mut left = self.expect(left, &Type::BOOL);
        if let Some(value) = self.try_constant(&left).and_then(|value| value.as_bool()) {
            if value == (op == Op::Or) {
                self.skip_untaken(right.span);
                return decisive;
            }
            left = Expr::bool(Some(value), left.span);
        }
        let right = self.expect(right, &Type::BOOL);
        let parts = if op == Op::And { [left, right, decisive] } else { [left, decisive, right] };
        Expr::new(ExprKind::If(Box::new(parts)), Type::BOOL, span)
    }

    /// Applies an operator to checked operands.
    pub fn operate(&mut self, operator: Operator, mut operands: Vec<Expr>, span: Span) -> Expr {
        if operands.iter().any(|operand| operand.ty.suppresses_errors()) {
            let compares = matches!(operator, Operator::Binary(op) if is_comparison(op));
            let ty = if compares { Type::BOOL } else { Type::ERROR };
            return self.diverging(operands, span).unwrap_or(Expr { ty, ..Expr::error(span) });
        }
        if let Some(name) = operator.function_name()
            && (operator == Operator::Binary(Op::MatMul) || operands.iter().any(|it| it.ty.declared_struct().is_some()))
        {
            return self.call_operator(operator, name, operands, span);
        }
        match (operator, operands.pop(), operands.pop()) {
            (Operator::Unary(op), Some(operand), _) => self.apply_unary(op, operand, span),
            (Operator::Binary(op @ (Op::Shl | Op::Shr)), Some(count), Some(value)) => {
                self.shift(op, value, count, span)
            }
            (Operator::Binary(op), Some(right), Some(left)) => self.apply_binary(op, left, right, span),
            _ => Expr::error(span),
        }
    }

    pub fn does_not_apply(&mut self, symbol: &str, operand: &Expr, span: Span) -> Expr {
        let error =
            Diagnostic::new(Code::Operator, span, format!("`{symbol}` does not apply to {}", describe(&operand.ty)));
        self.fail(match &operand.ty {
            ty if ty.parts().tile && !ty.is_tile() => error.help("work on its fields one by one"),
            Type::Memory(_) => error.help("index the array to get at its elements"),
            Type::Struct(record) if operand.ty.is_stand_in() => error
                .label(record.name.span, "this can be any type, so it can only be copied")
                .help("give it a bound, such as `Num`"),
            ty if ty.leaf().is_float8() => error.help("an 8-bit float is only stored; convert it with `as f32`"),
            &Type::BOOL => error.help("convert it to a number first, with `as i32`"),
            ty if ty.is_float() && symbol == "^" => error.help("for a power, write `pow(x, y)`"),
            ty if ty.is_float() && matches!(symbol, "&" | "|" | "<<" | ">>" | "!") => {
                error.help("bit operators take integers; `bitcast::<u32>(x)` gives the bits of an `f32`")
            }
            _ => error,
        })
    }

    fn apply_unary(&mut self, op: ast::UnaryOp, operand: Expr, span: Span) -> Expr {
        let (ty, leaf) = (operand.ty.clone(), operand.ty.leaf());
        let (symbol, operation, applies) = match op {
            ast::UnaryOp::Neg => {
                ("-", UnaryOp::Neg, applies(Op::Sub, leaf) && !leaf.scalar().is_some_and(Scalar::is_unsigned))
            }
            ast::UnaryOp::Not => ("!", UnaryOp::Not, applies(Op::BitXor, leaf)),
        };
        if !applies {
            return self.does_not_apply(symbol, &operand, span);
        }
        match operand.value() {
            _ if !ty.is_untyped() => Expr::new(ExprKind::Apply(Operation::Unary(operation), vec![operand]), ty, span),
            Some(_) if op == ast::UnaryOp::Neg => {
                let minus_one = if leaf.is_int() { Value::untyped(-1) } else { Value::Float((-1f64).to_bits()) };
                let minus_one = Expr::known(minus_one, leaf.clone(), span);
                self.untyped_binary(Op::Mul, operand, minus_one, ty, span)
            }
            _ => Expr::new(ExprKind::Pending(Operator::Unary(op), vec![operand]), ty, span),
        }
    }

    fn untyped_binary(&mut self, op: Op, left: Expr, right: Expr, ty: Type, span: Span) -> Expr {
        let (Some(a), Some(b), true) = (left.value(), right.value(), right.ty.is_untyped()) else {
            return Expr::new(ExprKind::Pending(Operator::Binary(op), vec![left, right]), ty, span);
        };
        match Value::itemwise(&[a.clone(), b.clone()], &mut |pair| fold_untyped(op, &pair[0], &pair[1])) {
            Ok(value) => Expr::known(value, ty, span),
            Err(problem) => self.error(Code::ConstantFault, span, problem),
        }
    }

    fn shift(&mut self, op: Op, value: Expr, count: Expr, span: Span) -> Expr {
        if let Some(operand) = [&value, &count].into_iter().find(|operand| !applies(op, operand.ty.leaf())) {
            return self.does_not_apply(op.symbol(), operand, span);
        }
        let value = if count.ty.is_tile() { self.default_literals(value) } else { value };
        let Some(shape) = value.ty.common_shape(&count.ty) else {
            return self.operand_mismatch(op, &value, &count, span);
        };
        let ty = shape.with_leaf(value.ty.leaf().clone());
        let Some(scalar) = ty.leaf().scalar() else { return self.untyped_binary(op, value, count, ty, span) };
        let count = self.default_literals(count);
        let counts = self.try_constant(&count).map_or(Vec::new(), |counts| counts.scalars());
        if let Some(far) = counts.iter().find(|count| !(0..scalar.bits().into()).contains(&count.as_int())) {
            let message = format!("`{scalar}` can be shifted by 0 to {} bits, not by {far}", scalar.bits() - 1);
            return Expr { ty, ..self.error(Code::Operator, count.span, message) };
        }
        Expr::new(ExprKind::Apply(operation(op), vec![value, count]), ty, span)
    }

    fn operand_mismatch(&mut self, op: Op, left: &Expr, right: &Expr, span: Span) -> Expr {
        let (a, b) = (describe(&left.ty), describe(&right.ty));
        let mut error = Diagnostic::new(
            Code::Mismatch,
            span,
            format!("`{}` needs operands of one type, but has {a} and {b}", op.symbol()),
        )
        .label(left.span, a)
        .label(right.span, b);
        // The fix converts toward the float, or else toward the wider of the two.
        let weight = |expr: &Expr| (expr.ty.leaf().is_float(), expr.ty.leaf().scalar().map_or(0, Scalar::bits));
        let (from, to) = if weight(left) < weight(right) { (left, right) } else { (right, left) };
        // The target of `+=` is a place, which cannot be converted.
        let shapes_differ = left.ty.common_shape(&right.ty).is_none();
        error = if shapes_differ && (left.ty.is_tile() || right.ty.is_tile()) {
            error.help("a tile meets a scalar, or a tile whose axes each have its length or 1")
        } else if shapes_differ {
            let others = "`@` multiplies matrices, and `dot` sums products";
            error.help(format!("`{}` works item by item, on arrays of one shape; {others}", op.symbol()))
        } else if self.updated == Some(from.span) {
            let (target, ty) = (self.spelt(left.span), to.ty.leaf().defaulted());
            error.help(format!("`{target}` keeps the type that it was declared with; declare it as `{ty}`"))
        } else {
            self.suggest_cast(error, from, &from.ty.with_leaf(to.ty.leaf().defaulted()))
        };
        Expr { ty: if is_comparison(op) { Type::BOOL } else { Type::ERROR }, ..self.fail(error) }
    }

    fn apply_binary(&mut self, op: Op, left: Expr, right: Expr, span: Span) -> Expr {
        if (op, &left.ty, &right.ty) == (Op::Add, &Type::Str, &Type::Str) {
            return Expr::new(ExprKind::Apply(Operation::Join, vec![left, right]), Type::Str, span);
        }
        let has_tile = left.ty.is_tile() || right.ty.is_tile();
        let suits = |ty: &Type| match op {
            Op::Eq | Op::Ne if !has_tile => {
                let parts = ty.parts();
                !(parts.view || parts.float8 || parts.tile || matches!(ty, Type::Function(_) | Type::Kernel))
            }
            _ => applies(op, ty.leaf()) || (op, ty) == (Op::Add, &Type::Str),
        };
        if let Some(operand) = [&left, &right].into_iter().find(|operand| !suits(&operand.ty)) {
            return self.does_not_apply(op.symbol(), operand, span);
        }
        if op == Op::Mul {
            self.lint_elementwise([&left.ty, &right.ty], span);
        }
        if matches!(op, Op::Eq | Op::Ne) && !has_tile
            || is_comparison(op) && !left.ty.has_items() && !right.ty.has_items()
        {
            return self.compare(op, left, right, span);
        }
        // The items of a value array never widen, though a scalar beside one may.
        let keeps = |expr: &Expr, leaf: &Type| !matches!(expr.ty, Type::Array(..)) || expr.ty.leaf().fits(leaf);
        let leaf = left.ty.leaf().meet(right.ty.leaf()).filter(|leaf| keeps(&left, leaf) && keeps(&right, leaf));
        let (Some(leaf), Some(shape)) = (leaf, left.ty.common_shape(&right.ty)) else {
            return self.operand_mismatch(op, &left, &right, span);
        };
        let ty = shape.with_leaf(if is_comparison(op) { Type::BOOL } else { leaf.clone() });
        let leaf = if is_comparison(op) { compared_as(&leaf) } else { leaf };
        let [left, right] = [left, right].map(|operand| {
            let ty = operand.ty.with_leaf(leaf.clone());
            let operand = self.coerce(operand, &ty);
            if is_comparison(op) && leaf == Type::BOOL { self.cast_leaves(operand, Scalar::U8) } else { operand }
        });
        if ty.is_untyped() {
            return self.untyped_binary(op, left, right, ty, span);
        }
        let [left, right] = match if op == Op::Add { fuse_product([left, right]) } else { Err(Box::new([left, right])) }
        {
            Ok((product, operands)) => return Expr::new(ExprKind::Apply(product, operands), ty, span),
            Err(operands) => *operands,
        };
        let fuses = matches!(op, Op::Add | Op::Sub) && matches!(leaf.scalar(), Some(Scalar::F32 | Scalar::F64));
        let fused = |product_first| Operation::Fused { product_first, subtract: op == Op::Sub };
        let is_product = |expr: &Expr| matches!(expr.kind, ExprKind::Apply(Operation::Binary(BinaryOp::Mul), _));
        let factors = |expr: Expr| if let ExprKind::Apply(_, factors) = expr.kind { factors } else { Vec::new() };
        let (operation, operands) = if fuses && is_product(&right) {
            (fused(false), [left].into_iter().chain(factors(right)).collect())
        } else if fuses && is_product(&left) {
            (fused(true), factors(left).into_iter().chain([right]).collect())
        } else {
            (operation(op), vec![left, right])
        };
        Expr::new(ExprKind::Apply(operation, operands), ty, span)
    }

    fn compare(&mut self, op: Op, left: Expr, right: Expr, span: Span) -> Expr {
        let Some(ty) = left.ty.meet(&right.ty) else { return self.operand_mismatch(op, &left, &right, span) };
        let folds = matches!(ty, Type::Int | Type::Float) && left.value().is_some() && right.value().is_some();
        let ty = if folds { ty } else { compared_as(&ty) };
        let mut operands = [left, right].map(|operand| self.coerce(operand, &ty));
        if folds {
            let [left, right] = operands;
            return self.untyped_binary(op, left, right, Type::BOOL, span);
        }
        if ty.scalar().is_none() {
            let equal = Expr::new(ExprKind::Equal(Box::new(operands)), Type::BOOL, span);
            return if op == Op::Eq { equal } else { self.apply_unary(ast::UnaryOp::Not, equal, span) };
        }
        if ty == Type::BOOL && !matches!(op, Op::Eq | Op::Ne) {
            operands = operands.map(|operand| self.cast_leaves(operand, Scalar::U8));
        }
        Expr::new(ExprKind::Apply(operation(op), operands.into()), Type::BOOL, span)
    }
}
