//! Checks that a kernel is well formed, so that a faulty pass is caught where it went wrong.

use crate::named::Marker;
use crate::{
    Access, AtomicOp, BinaryOp, For, Form, Group, Input, Kernel, Label, Op, ParamKind, Scalar, SiteId, Stmt, UnaryOp,
    Value, Var,
};

/// A stage of compilation, with the rules that it adds or relaxes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect<'a> {
    /// Either of the next two.
    Any,
    /// Each thread is one of the user's, so a check blames the one that runs it.
    Logical,
    /// Threads are mapped onto a GPU's: the kernel is in block form, and a check may blame another thread.
    Mapped,
    /// A logical kernel that is split at its barriers into these scopes, whose values stay visible after them. So
    /// do those of a scope directly in one.
    Split(&'a [Label]),
}

/// A statement that breaks a rule.
pub(crate) struct Invalid<'k> {
    pub rule: &'static str,
    pub stmt: &'k Stmt,
    /// How many statements [`crate::walk`] visits before it.
    pub number: usize,
}

impl Kernel {
    /// Checks scoping and types, and names the first statement that breaks a rule.
    pub fn verify(&self) -> Result<(), String> {
        self.verify_as(Dialect::Any)
    }

    /// As [`Kernel::verify`], by the rules of one stage.
    pub fn verify_as(&self, dialect: Dialect) -> Result<(), String> {
        if dialect == Dialect::Mapped && matches!(self.signature.form, Form::Flat(_)) {
            return Err("the kernel is not in block form".to_owned());
        }
        let describe = |Invalid { rule, stmt, .. }| format!("{rule}: {:.200}", format!("{stmt:?}"));
        self.first_invalid(dialect).map(describe).map_or(Ok(()), Err)
    }

    pub(crate) fn first_invalid(&self, dialect: Dialect) -> Option<Invalid<'_>> {
        let mut verifier = Verifier {
            kernel: self,
            dialect,
            visible: vec![None; self.values.len()],
            defined: Vec::new(),
            scopes: Vec::new(),
            operations: 0,
            owners: vec![None; self.vars.len()],
            count: 0,
        };
        verifier.block(&self.body, false).err()
    }
}

struct Verifier<'k, 'd> {
    kernel: &'k Kernel,
    dialect: Dialect<'d>,
    /// `None` until a value is defined, and then whether it is still in scope.
    visible: Vec<Option<bool>>,
    /// The values in scope, in the order of their definitions.
    defined: Vec<Value>,
    /// The scopes that an exit may leave.
    scopes: Vec<Label>,
    /// How many named operations are open.
    operations: usize,
    /// For each variable that has been used, whether that was in a named operation.
    owners: Vec<Option<bool>>,
    count: usize,
}

/// A named operation whose end is still to come.
struct Begun<'k> {
    unended: Invalid<'k>,
    defined: usize,
    scopes: Vec<Label>,
}

fn require(holds: bool, rule: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(rule) }
}

impl<'k> Verifier<'k, '_> {
    /// Leaves the block's values in scope.
    fn block(&mut self, block: &'k [Stmt], is_in_region: bool) -> Result<(), Invalid<'k>> {
        let mut begun = Vec::new();
        for (at, stmt) in block.iter().enumerate() {
            let (number, defined) = (self.count, self.defined.len());
            self.count += 1;
            let checked = self.head(stmt, at + 1 == block.len()).and_then(|()| self.marker(stmt, number, &mut begun));
            checked.map_err(|rule| Invalid { rule, stmt, number })?;
            let label = if let Stmt::Scope { label, .. } = stmt { Some(*label) } else { None };
            let is_region =
                matches!((self.dialect, label), (Dialect::Split(regions), Some(label)) if regions.contains(&label));
            self.scopes.extend(label);
            for nested in stmt.blocks() {
                self.block(nested, is_region)?;
                if !(is_region || is_in_region && label.is_some()) {
                    self.hide(defined);
                }
            }
            self.scopes.pop_if(|_| label.is_some());
        }
        begun.pop().map_or(Ok(()), |begun| Err(begun.unended))
    }

    /// Ends the scope of all but the first `kept` values.
    fn hide(&mut self, kept: usize) {
        self.defined.drain(kept..).for_each(|value| self.visible[value.index()] = Some(false));
    }

    fn show(&mut self, value: Value) {
        self.visible[value.index()] = Some(true);
        self.defined.push(value);
    }

    fn marker(&mut self, stmt: &'k Stmt, number: usize, begun: &mut Vec<Begun<'k>>) -> Result<(), &'static str> {
        match self.kernel.marker(stmt) {
            Some((Marker::Begin(operation), _)) => {
                require(operation.buffers.iter().all(|id| id.index() < self.kernel.buffers.len()), "no such buffer")?;
                require(is_group(operation.group), WIDTHS)?;
                let unended = Invalid { rule: "this operation does not end in its block", stmt, number };
                begun.push(Begun { unended, defined: self.defined.len(), scopes: std::mem::take(&mut self.scopes) });
                self.operations += 1;
            }
            Some((Marker::End, results)) => {
                let Begun { defined, scopes, .. } = begun.pop().ok_or("no operation has begun in this block")?;
                self.hide(defined);
                for result in results {
                    if self.visible[result.index()] == Some(false) {
                        self.show(*result);
                    }
                }
                (self.scopes, self.operations) = (scopes, self.operations - 1);
            }
            None => {}
        }
        Ok(())
    }

    /// Checks a statement apart from its blocks, and defines its results.
    fn head(&mut self, stmt: &Stmt, is_last: bool) -> Result<(), &'static str> {
        let mut in_scope = true;
        stmt.operands(|value| in_scope &= self.visible.get(value.index()) == Some(&Some(true)));
        require(in_scope, "an operand is out of scope")?;
        for result in stmt.results() {
            require(
                self.visible.get(result.index()).ok_or("a value has no type")?.is_none(),
                "a value is defined twice",
            )?;
            self.show(*result);
        }
        if let Some(access) = stmt.access() {
            require(access.buffer.index() < self.kernel.buffers.len(), "no such buffer")?;
            require(access.align.is_power_of_two(), "an alignment is a power of two")?;
        }
        self.kernel.signature.is_host().then(|| self.kernel.broken_host_rule(stmt)).flatten().map_or(Ok(()), Err)?;
        let is_well_typed = match stmt {
            Stmt::Let(value, op) => self.op(*value, op)?,
            Stmt::Set(var, value) => self.var(*var)? == self.kernel.type_of(*value),
            Stmt::Load { results, access } => self.access(access, results),
            Stmt::Store { values, access } => {
                require(!self.kernel.is_read_only(access.buffer), "this buffer is read-only")?;
                self.access(access, values)
            }
            Stmt::If { condition, .. } => self.all(&[*condition], Scalar::Bool),
            Stmt::For(For { counter, start, end, step, .. }) => {
                let ty = self.kernel.type_of(*counter);
                is_index(ty) && self.all(&[*start, *end, *step], ty)
            }
            Stmt::Print { site, arguments } => self.fills(*site, arguments)?,
            Stmt::Scope { label, .. } => return require(label.0 < self.kernel.labels, "no such label"),
            Stmt::Exit { label, .. } => {
                require(self.scopes.contains(label), "no such scope, or it is outside a named operation")?;
                return require(is_last, "statements follow an exit");
            }
            Stmt::Sync { group, .. } | Stmt::RequireUniform { group, .. } => return require(is_group(*group), WIDTHS),
            Stmt::Loop { .. } | Stmt::Fence => return Ok(()),
        };
        require(is_well_typed, "the types do not fit")
    }

    fn var(&mut self, var: Var) -> Result<Scalar, &'static str> {
        let is_inside = self.operations > 0;
        let owner = self.owners.get_mut(var.index()).ok_or("no such variable")?.get_or_insert(is_inside);
        require(*owner == is_inside, "this variable is used both in a named operation and outside")?;
        Ok(self.kernel.vars[var.index()])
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

    /// Whether the arguments fit the holes of the site's message.
    fn fills(&self, site: SiteId, arguments: &[Value]) -> Result<bool, &'static str> {
        let site = self.kernel.sites.get(site.index()).ok_or("no such site")?;
        let types = arguments.iter().map(|&value| self.kernel.type_of(value));
        let fits = |(hole, ty)| hole == ty || (hole, ty) == (Scalar::I64, Scalar::I32);
        Ok(site.message.holes().count() == arguments.len() && site.message.holes().zip(types).all(fits))
    }

    /// Whether an input has this type.
    fn input(&self, input: Input, ty: Scalar) -> Result<bool, &'static str> {
        let signature = &self.kernel.signature;
        let is_flat = matches!(signature.form, Form::Flat(_));
        let exists = match input {
            Input::Scalar { param, item } => {
                let param = signature.params.get(param as usize);
                let param =
                    param.filter(|param| matches!(param.kind, ParamKind::Value { .. }) && item < param.element.count());
                return Ok(param.ok_or("no such input")?.element.scalar == ty);
            }
            Input::Dim(dim) => (dim as usize) < signature.dims.len(),
            Input::Tid(axis) => is_flat && (axis as usize) < signature.form.extents().len(),
            Input::ThreadIdx(axis) | Input::BlockIdx(axis) => !is_flat && axis < 3,
        };
        require(exists, "no such input").map(|()| is_index(ty))
    }

    /// Whether an operation's types fit.
    fn op(&mut self, result: Value, op: &Op) -> Result<bool, &'static str> {
        let kernel = self.kernel;
        let type_of = |value: &Value| kernel.type_of(*value);
        let ty = type_of(&result);
        Ok(match op {
            Op::Const(constant) => constant.ty == ty,
            Op::Input(input) => self.input(*input, ty)?,
            Op::Get(var) => self.var(*var)? == ty,
            Op::Unary(op, a) => type_of(a) == ty && unary_takes(*op, ty),
            Op::Binary(op, a, b) => {
                binary_takes(*op, type_of(a)) && type_of(b) == type_of(a) && op.result(type_of(a)) == ty
            }
            Op::Fma(a, b, c) => computes(ty) && self.all(&[*a, *b, *c], ty),
            Op::Math(function, arguments) => {
                computes(ty) && arguments.len() == function.arity() && self.all(arguments, ty)
            }
            Op::Cast(_) => ty != Scalar::Bool,
            Op::Bitcast(a) => type_of(a).bytes() == ty.bytes() && ty != Scalar::Bool && type_of(a) != Scalar::Bool,
            Op::Select(condition, a, b) => type_of(condition) == Scalar::Bool && self.all(&[*a, *b], ty),
            Op::Check(check) => {
                let may_blame = matches!(self.dialect, Dialect::Any | Dialect::Mapped);
                require(check.thread.is_empty() || may_blame, "a check blames another thread before any is mapped")?;
                require(matches!(check.thread.len(), 0..=3 | 6), "a thread has 1, 2, 3 or 6 coordinates")?;
                let fits = self.fills(check.site, &check.arguments)?;
                require(kernel.site(check.site).fault.is_some(), "this site is a `print`")?;
                fits && self.all(&[result, check.condition], Scalar::Bool)
            }
            Op::Atomic { op, access, operands } => {
                operands.len() == atomic_arity(*op) && self.access(access, &[result]) && self.all(operands, ty)
            }
            Op::Shuffle { value, lane, width, .. } => {
                require(is_group(Group::Warp(*width)), WIDTHS)?;
                type_of(value) == ty && type_of(lane) == Scalar::I32
            }
            Op::Ballot { flag, width, .. } => {
                require(is_group(Group::Warp(*width)), WIDTHS)?;
                type_of(flag) == Scalar::Bool && ty == Scalar::U32
            }
            Op::AssumeUniform(group, a) => require(is_group(*group), WIDTHS).map(|()| type_of(a) == ty)?,
        })
    }
}

const WIDTHS: &str = "a warp has 1, 2, 4, 8, 16 or 32 threads";

fn is_group(group: Group) -> bool {
    matches!(group, Group::Block | Group::Warp(1 | 2 | 4 | 8 | 16 | 32))
}

fn is_index(ty: Scalar) -> bool {
    matches!(ty, Scalar::I64 | Scalar::I32)
}

fn computes(ty: Scalar) -> bool {
    matches!(ty, Scalar::F32 | Scalar::F64)
}

fn unary_takes(op: UnaryOp, ty: Scalar) -> bool {
    use UnaryOp::*;
    match op {
        Neg | Abs => ty.is_int() || computes(ty),
        Not => !ty.is_float(),
        Sqrt | Floor | Ceil | Trunc | RoundEven => computes(ty),
        CountOnes | LeadingZeros | TrailingZeros | ReverseBits => ty.is_int(),
    }
}

fn binary_takes(op: BinaryOp, ty: Scalar) -> bool {
    use BinaryOp::*;
    match op {
        Eq | Ne => !ty.is_half(),
        And | Or | Xor => !ty.is_float(),
        MulHi | Shl | Shr | Below => ty.is_int(),
        Add | Sub | Mul | Div | Rem | Min | Max | Lt | Le => ty.is_int() || computes(ty),
    }
}

fn atomic_arity(op: AtomicOp) -> usize {
    use AtomicOp::*;
    match op {
        Load => 0,
        Store | Add | Min | Max | And | Or | Xor | Exchange => 1,
        CompareExchange => 2,
    }
}
