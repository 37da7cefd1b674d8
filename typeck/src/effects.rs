//! Whether an expression does more than give a value or fault.

use crate::tree::{Builtin, Expr, ExprKind, TileBuiltin};

impl Expr {
    pub fn has_effects(&self) -> bool {
        self.reaches_outside() || self.any(&Expr::changes_state)
    }

    fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.any(test))
    }

    /// Whether this very node changes a variable, or leaves the code around it.
    fn changes_state(&self) -> bool {
        match &self.kind {
            ExprKind::Call { typed_fn, .. } => typed_fn.params.iter().any(|param| param.written_back),
            kind => {
                matches!(kind, ExprKind::Assign { .. } | ExprKind::Break(_) | ExprKind::Continue | ExprKind::Return(_))
            }
        }
    }

    /// Whether it may write memory, print or wait for other threads, in a callee too.
    pub fn reaches_outside(&self) -> bool {
        let is_in_memory = |place: &Expr| place.bases().any(|base| base.ty.memory().is_some());
        self.any(&|expr| match &expr.kind {
            ExprKind::Assign { target, .. } => is_in_memory(target),
            ExprKind::Call { typed_fn, arguments, .. } => {
                arguments.iter().any(|(at, argument)| typed_fn.params[*at].written_back && is_in_memory(argument))
                    || *typed_fn.reaches_outside.get_or_init(|| typed_fn.body.reaches_outside())
            }
            // The callee is not known here.
            ExprKind::Invoke(..) => true,
            ExprKind::Builtin(builtin, _) => {
                use Builtin::*;
                matches!(builtin, Write | Atomic(_) | Fence | Sync { .. } | Shuffle(..) | Ballot(_) | Print(_))
                    || matches!(builtin, Tile(TileBuiltin::Store { .. } | TileBuiltin::ForEach))
                    || matches!(builtin, Launch(_) | Copy)
            }
            _ => false,
        })
    }
}
