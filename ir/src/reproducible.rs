//! What the IR says of `#[reproducible]`. Such a kernel has no [`Op::Math`]: each is a named operation of that name
//! around the function's definition, so a back end that knows nothing of this gives the right bits.

use crate::{AtomicOp, Block, Kernel, MathFn, Op, Stmt, walk};

/// The name of an empty operation in the body of a reproducible kernel.
pub const REPRODUCIBLE: &str = "reproducible";

impl AtomicOp {
    /// Whether several of these on one integer leave the same in any order.
    pub fn commutes(self) -> bool {
        matches!(self, AtomicOp::Add | AtomicOp::Min | AtomicOp::Max | AtomicOp::And | AtomicOp::Or | AtomicOp::Xor)
    }
}

impl Kernel {
    /// Whether a back end may take only those names for which it is known to give the expansion's bits.
    pub fn is_reproducible(&self) -> bool {
        self.body.iter().any(|stmt| self.operation(stmt).is_some_and(|operation| operation.name == REPRODUCIBLE))
    }

    /// Makes each definition of these functions an [`Op::Math`] again.
    pub fn restore_math(&mut self, is_wanted: impl Fn(MathFn) -> bool) {
        let mut body = std::mem::take(&mut self.body);
        self.restore_math_in(&mut body, &is_wanted);
        self.body = body;
    }

    fn restore_math_in(&self, block: &mut Block, is_wanted: &impl Fn(MathFn) -> bool) {
        let mut rest = &block[..];
        let mut restored = Vec::with_capacity(block.len());
        while let [first, ..] = rest {
            let call = self.operation(first).and_then(|operation| {
                let function = *MathFn::ALL.iter().find(|it| it.name() == operation.name && is_wanted(**it))?;
                let named = self.named(rest)?;
                let call = Op::Math(function, named.operands.to_vec());
                Some((Stmt::Let((*named.results.first()?)?, call), named.expansion.len() + 2))
            });
            let (stmt, len) = call.unwrap_or_else(|| (first.clone(), 1));
            restored.push(stmt);
            rest = &rest[len..];
        }
        *block = restored;
        block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|nested| self.restore_math_in(nested, is_wanted));
    }

    /// For each value, whether an effect or a branch may depend on it.
    pub fn used_values(&self) -> Vec<bool> {
        // Variables are numbered after the values.
        let (count, mut pending) = (self.values.len(), Vec::new());
        let mut sources = vec![Vec::new(); count + self.vars.len()];
        walk(&self.body, &mut |stmt| match stmt {
            Stmt::Let(value, Op::Get(var)) => sources[value.index()].push(count + var.index()),
            Stmt::Let(value, op) if op.is_pure() => op.operands(|operand| sources[value.index()].push(operand.index())),
            Stmt::Set(var, value) => sources[count + var.index()].push(value.index()),
            Stmt::RequireUniform { .. } => {}
            _ => stmt.operands(|operand| pending.push(operand.index())),
        });
        let mut is_used = vec![false; sources.len()];
        while let Some(next) = pending.pop() {
            is_used[next] = true;
            pending.append(&mut sources[next]);
        }
        is_used.truncate(count);
        is_used
    }
}
