//! Checks that a kernel is well formed, so that a faulty pass is caught where it went wrong.

use crate::*;

impl Kernel {
    /// Checks scoping and types, and names the first statement that breaks a rule.
    pub fn verify(&self) -> Result<(), String> {
        Verifier { kernel: self, visible: vec![None; self.values.len()], scopes: Vec::new() }.block(&self.body)
    }
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    /// `None` until a value is defined, and then whether it is still in scope.
    visible: Vec<Option<bool>>,
    scopes: Vec<Label>,
}

impl Verifier<'_> {
    fn block(&mut self, block: &[Stmt]) -> Result<(), String> {
        for (i, stmt) in block.iter().enumerate() {
            let fail = |rule: &str| Err(format!("{rule}: {:.200}", format!("{stmt:?}")));
            let mut in_scope = true;
            stmt.operands(|value| in_scope &= self.visible[value.index()] == Some(true));
            if !in_scope {
                return fail("an operand is out of scope");
            }
            if stmt.results().iter().any(|value| self.visible[value.index()].replace(true).is_some()) {
                return fail("a value is defined twice");
            }
            if !self.well_typed(stmt) {
                return fail("the types do not fit");
            }
            match stmt {
                Stmt::Exit { label, .. } if !self.scopes.contains(label) => return fail("no such scope"),
                Stmt::Exit { .. } if i + 1 < block.len() => return fail("statements follow an exit"),
                Stmt::Scope { label, .. } => self.scopes.push(*label),
                _ => {}
            }
            stmt.blocks().try_for_each(|nested| self.block(nested))?;
            match stmt {
                Stmt::Scope { .. } => self.scopes.truncate(self.scopes.len() - 1),
                Stmt::For(counted) => self.visible[counted.counter.index()] = Some(false),
                _ => {}
            }
        }
        block.iter().flat_map(Stmt::results).for_each(|value| self.visible[value.index()] = Some(false));
        Ok(())
    }

    fn all(&self, values: &[Value], ty: Scalar) -> bool {
        values.iter().all(|&value| self.kernel.type_of(value) == ty)
    }

    fn access(&self, access: &Access, values: &[Value]) -> bool {
        is_index(self.kernel.type_of(access.index))
            && self.all(&[access.allowed], Scalar::Bool)
            && self.all(values, self.kernel.buffer(access.buffer).scalar)
            && !values.is_empty()
    }

    fn fills(&self, site: SiteId, arguments: &[Value]) -> bool {
        let holes: Vec<_> = self.kernel.site(site).message.holes().collect();
        let types = arguments.iter().map(|&value| self.kernel.type_of(value));
        holes.len() == arguments.len()
            && holes.into_iter().zip(types).all(|(hole, ty)| hole == ty || (hole, ty) == (Scalar::I64, Scalar::I32))
    }

    fn well_typed(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Let(value, op) => self.op(*value, op),
            Stmt::Set(var, value) => self.all(&[*value], self.kernel.vars[var.index()]),
            Stmt::Load { results, access } => self.access(access, results),
            Stmt::Store { values, access } => self.access(access, values) && !self.kernel.is_read_only(access.buffer),
            Stmt::If { condition, .. } => self.all(&[*condition], Scalar::Bool),
            Stmt::For(For { counter, start, end, step, .. }) => {
                let ty = self.kernel.type_of(*counter);
                is_index(ty) && self.all(&[*start, *end, *step], ty)
            }
            Stmt::Print { site, arguments } => self.fills(*site, arguments),
            _ => true,
        }
    }

    fn op(&self, result: Value, op: &Op) -> bool {
        use BinaryOp::*;
        let type_of = |value: &Value| self.kernel.type_of(*value);
        let ty = type_of(&result);
        let computes = |ty: Scalar| matches!(ty, Scalar::F32 | Scalar::F64);
        match op {
            Op::Const(constant) => constant.ty == ty,
            Op::Input(Input::Scalar { .. }) => true,
            Op::Input(_) => is_index(ty),
            Op::Get(var) => self.kernel.vars[var.index()] == ty,
            Op::Unary(_, a) => type_of(a) == ty && !ty.is_half(),
            Op::Binary(op, a, b) => {
                let operands = type_of(a);
                let suits = match op {
                    Eq | Ne => !operands.is_half(),
                    And | Or | Xor => !operands.is_float(),
                    MulHi | Shl | Shr | Below => operands.is_int(),
                    _ => operands.is_int() || computes(operands),
                };
                suits && type_of(b) == operands && op.result(operands) == ty
            }
            Op::Fma(a, b, c) => computes(ty) && self.all(&[*a, *b, *c], ty),
            Op::Math(function, arguments) => {
                computes(ty) && arguments.len() == function.arity() && self.all(arguments, ty)
            }
            Op::Cast(_) => ty != Scalar::Bool,
            Op::Bitcast(a) => type_of(a).bytes() == ty.bytes() && ty != Scalar::Bool && type_of(a) != Scalar::Bool,
            Op::Select(condition, a, b) => type_of(condition) == Scalar::Bool && self.all(&[*a, *b], ty),
            Op::Check(check) => {
                self.all(&[result, check.condition], Scalar::Bool) && self.fills(check.site, &check.arguments)
            }
            Op::Atomic { access, operands, .. } => self.access(access, &[result]) && self.all(operands, ty),
            Op::Shuffle { value, lane, .. } => type_of(value) == ty && type_of(lane) == Scalar::I32,
            Op::Ballot { flag, .. } => type_of(flag) == Scalar::Bool && ty == Scalar::U32,
            Op::AssumeUniform(_, a) => type_of(a) == ty,
        }
    }
}

fn is_index(ty: Scalar) -> bool {
    matches!(ty, Scalar::I64 | Scalar::I32)
}
