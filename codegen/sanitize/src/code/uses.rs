//! Which values the interpreter needs, and until when.

use kern_ir::{BinaryOp, Constant, Kernel, Op, Stmt, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Uses {
    /// For each value, the position of the last statement that needs it, from 1 in the order of [`walk`], or 0.
    last: Vec<u32>,
    /// The operands of each `Below`. A check compares them itself, which saves an instruction for every index.
    pub belows: FxHashMap<Value, [Value; 2]>,
    /// The values that are true wherever they are read, since a thread stops at a failed check.
    pub certain: FxHashSet<Value>,
}

impl Uses {
    pub fn of(kernel: &Kernel) -> Uses {
        let mut uses = Uses { last: vec![0; kernel.values.len()], ..Uses::default() };
        let mut statements = Vec::new();
        walk(&kernel.body, &mut |stmt| {
            statements.push(stmt);
            if let Stmt::Let(value, op) = stmt {
                uses.learn(*value, op);
            }
        });
        for (position, stmt) in statements.into_iter().enumerate().rev() {
            uses.record(stmt, position as u32 + 1);
        }
        uses
    }

    pub fn last(&self, value: Value) -> u32 {
        self.last[value.index()]
    }

    /// Whether the statement can be left out.
    pub fn is_dead(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Let(value, op) => (op.is_pure() || matches!(op, Op::Get(_))) && self.last(*value) == 0,
            Stmt::RequireUniform { .. } => true,
            _ => false,
        }
    }

    fn learn(&mut self, value: Value, op: &Op) {
        match *op {
            Op::Binary(BinaryOp::Below, a, b) => _ = self.belows.insert(value, [a, b]),
            Op::Binary(BinaryOp::And, a, b) if !(self.certain.contains(&a) && self.certain.contains(&b)) => {}
            Op::Binary(BinaryOp::And, ..) | Op::Check(_) | Op::Const(Constant::TRUE) => {
                self.certain.insert(value);
            }
            _ => {}
        }
    }

    fn record(&mut self, stmt: &Stmt, position: u32) {
        if self.is_dead(stmt) {
            return;
        }
        let mut need = |value: &Value| self.last[value.index()] = self.last[value.index()].max(position);
        match (stmt, stmt.access()) {
            (Stmt::Let(_, Op::Check(check)), _) if self.belows.contains_key(&check.condition) => {
                check.arguments.iter().chain(&self.belows[&check.condition]).for_each(need)
            }
            (_, Some(access)) if self.certain.contains(&access.allowed) => {
                need(&access.index);
                if let Stmt::Store { values, .. } | Stmt::Let(_, Op::Atomic { operands: values, .. }) = stmt {
                    values.iter().for_each(need);
                }
            }
            _ => stmt.operands(need),
        }
    }
}
