//! The rules that only tiles have: their type, their product, and a tile kernel's hints.

use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};
use kern_ir::tile::Hints;
use kern_ir::{BinaryOp, Scalar};

use super::Body;
use super::call::generics::Explicit;
use super::wording::describe;
use crate::kernel::LaunchForm;
use crate::limits;
use crate::operation::Addend;
use crate::tree::{Builtin, Expr, ExprKind, Operation, TileBuiltin};
use crate::types::{Len, Type};

/// The type of a product's items.
fn sum_type(a: &Type, b: &Type) -> Option<Type> {
    match a.scalar().filter(|_| a == b) {
        _ if a.is_float8() && b.is_float8() => Some(Scalar::F32.into()),
        _ if a.is_unknown() || b.is_unknown() => Some(Type::DEPENDENT),
        Some(Scalar::F16 | Scalar::BF16 | Scalar::F32) => Some(Scalar::F32.into()),
        Some(Scalar::F64) => Some(Scalar::F64.into()),
        Some(Scalar::I8) => Some(Scalar::I32.into()),
        _ => None,
    }
}

/// Whether the sums of a product, if `expr` is one, may start from `other`. Those of 8-bit floats keep too few bits.
fn starts_from(expr: &Expr, other: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Apply(Operation::Product(Addend::None, [None, None]), _)) && other.ty == expr.ty
}

/// `left + right` as one product, if either can start from the other. It gives the operands back if not.
pub fn fuse_product([left, right]: [Expr; 2]) -> Result<(Operation, Vec<Expr>), Box<[Expr; 2]>> {
    let factors = |product: Expr| if let ExprKind::Apply(_, factors) = product.kind { factors } else { Vec::new() };
    if starts_from(&right, &left) {
        Ok((Operation::Product(Addend::First, [None; 2]), [left].into_iter().chain(factors(right)).collect()))
    } else if starts_from(&left, &right) {
        Ok((Operation::Product(Addend::Last, [None; 2]), factors(left).into_iter().chain([right]).collect()))
    } else {
        Err(Box::new([left, right]))
    }
}

impl Body<'_> {
    /// `Tile<T, M, N>`.
    pub fn tile_type(&mut self, arguments: &[Explicit], span: Span) -> Type {
        let [Explicit::Type(item, item_span), Explicit::Const(rows), Explicit::Const(columns)] = arguments else {
            return self.error(Code::BadTile, span, "`Tile` takes a type, rows and columns: `Tile<f32, 64, 128>`").ty;
        };
        if item.storage().is_none() && !matches!(item, Type::Unknown(_) | Type::Param(_)) {
            let error =
                Diagnostic::new(Code::BadTile, *item_span, format!("a tile holds scalars, and `{item}` is none"));
            let help = if item.is_stand_in() { "give it a bound, such as `Num`" } else { "use a tile for each part" };
            return self.fail(error.help(help)).ty;
        }
        let shape = [rows, columns].map(|len| {
            let len = self.coerce(len.clone(), &Type::I64);
            self.require_constant(&len, "a tile's size").as_len()
        });
        let [rows, columns] = shape.map(|len| len.known().unwrap_or(1));
        if rows < 1 || columns < 1 || rows.saturating_mul(columns) > limits::TILE_ITEMS {
            let [rows, columns] = shape;
            let message = format!("a tile has 1 to {} items, not {rows} x {columns}", limits::TILE_ITEMS);
            return self
                .fail(Diagnostic::new(Code::BadTile, span, message).help("take long rows in a loop, a part at a time"))
                .ty;
        }
        Type::tile(item.clone(), shape)
    }

    /// Refuses a value array or a memory array of these, if they hold a tile.
    pub fn reject_tiles_in_array(&mut self, item: &Type, span: Span) -> bool {
        let error = Diagnostic::new(Code::BadTile, span, "an array cannot hold tiles");
        item.parts().tile.then(|| self.report(error.help("a tuple or a struct can"))).is_some()
    }

    pub fn tile_intrinsic(&mut self, builtin: TileBuiltin, ty: Option<&Type>, values: Vec<Expr>, span: Span) -> Expr {
        self.uses_launch = true;
        match self.launch {
            LaunchForm::Tiles => {}
            LaunchForm::Unknown if self.tentative || !self.closures.is_empty() => {}
            _ => {
                let error = Diagnostic::new(Code::WrongForm, span, "tiles exist only in a tile kernel");
                return self.fail(error.help("launch with `grid(..)` alone, with no `block(..)`"));
            }
        }
        Expr::builtin(Builtin::Tile(builtin), values, ty.cloned().unwrap_or_else(Type::unit), span)
    }

    /// `a @ b`, of which one is a tile.
    pub fn tile_product(&mut self, operands: Vec<Expr>, span: Span) -> Expr {
        let (a, b) = (&operands[0].ty, &operands[1].ty);
        let help = match (a, b, sum_type(a.leaf(), b.leaf())) {
            (Type::Tile(_, [_, k]), Type::Tile(_, [rows, _]), _) if !k.fits(*rows) => {
                "the left side must have as many columns as the right side has rows"
            }
            (Type::Tile(_, [m, _]), Type::Tile(_, [_, n]), Some(sum)) => {
                if m.known().zip(n.known()).is_some_and(|(m, n)| m * n > limits::TILE_ITEMS) {
                    let message =
                        format!("a tile has 1 to {} items, and this product has {m} x {n}", limits::TILE_ITEMS);
                    return self.error(Code::BadTile, span, message);
                }
                let format = |ty: &Type| if let Type::Float8(format) = ty.leaf() { Some(*format) } else { None };
                let (operation, ty) =
                    (Operation::Product(Addend::None, [format(a), format(b)]), Type::tile(sum, [*m, *n]));
                return Expr::new(ExprKind::Apply(operation, operands), ty, span);
            }
            (Type::Tile(..), Type::Tile(..), None) => {
                "both sides are `bf16`, `f16`, `f32`, `f64` or `i8`, or each is an 8-bit float; convert with `as`"
            }
            _ => "both sides must be tiles",
        };
        let message = format!("`@` cannot multiply {} by {}", describe(a), describe(b));
        self.fail(Diagnostic::new(Code::Operator, span, message).help(help))
    }

    /// Warns of `s * a @ b`, which reads as if it scaled the product. `syntax` is that of the left factor.
    pub fn lint_scaled_factor(&mut self, syntax: &ast::Expr, factor: &Expr) {
        if matches!(syntax.kind, ast::ExprKind::Binary(ast::BinaryOp::Mul, ..))
            && let ExprKind::Apply(Operation::Binary(BinaryOp::Mul), _) = factor.kind
            && let Type::Tile(item, _) = &factor.ty
        {
            let message = format!("this is multiplied, and rounded to `{item}`, before the `@`");
            let help = "write `s * (a @ b)` to scale the product, or `(s * a) @ b` if this is meant";
            self.report(Diagnostic::new(Code::ScaledFactor, factor.span, message).help(help));
        }
    }

    pub fn tile_hints(&mut self, item: &ast::Item) -> Hints {
        let mut hint = |name: &str, most: i64| {
            let [argument] = item.attribute(name)?.arguments.as_slice() else { return None };
            let value = self.expect(argument, &Type::I64);
            let Len::Known(number) = self.require_constant(&value, "a hint").as_len() else { return None };
            if !(0..=most).contains(&number) {
                self.error(
                    Code::BadAttribute,
                    argument.span,
                    format!("a tile kernel has 1 to {most} {name}, not {number}"),
                );
            }
            // With 0 the compiler chooses, so that a const generic can leave it that choice.
            (number > 0).then_some(number as u32)
        };
        Hints { warps: hint("warps", limits::BLOCK_THREADS as i64 / 32), stages: hint("stages", limits::TILE_STAGES) }
    }
}
