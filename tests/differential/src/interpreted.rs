//! Runs an optimised entry in the sanitizer's interpreter, which tests the optimiser without the back end after it.

use std::sync::Arc;

use kern_ir::{
    Access, BinaryOp, Block, Constant, FaultKind, Kernel, Loc, Node, Op, Piece, Scalar, Stmt, Storage, Value,
};
use kern_opt::Entry;
use kern_runtime::{Error, Plan, Problem, Result, compile};

use crate::execute::Ready;

const MARK: &str = "check: ";

/// Whether the launch may take an entry. A clause that only asks for a huge launch is passed over: it
/// is there for speed, and would keep its entry from ever being interpreted.
pub fn admits(plan: &Plan, entry: &Entry) -> bool {
    let formulas = &entry.kernel.signature.formulas;
    // The plan is of the entry's own signature, and took its terms before an alias had an address.
    let (mut terms, mut pending) = (Vec::new(), Vec::from_iter(entry.guard));
    formulas.evaluate(&mut terms, |symbol| plan.symbol(symbol));
    while let Some(clause) = pending.pop() {
        match formulas.node(clause) {
            Node::Binary(BinaryOp::And, a, b) => pending.extend([a, b]),
            _ if entry.profitable_if.contains(&clause) || terms[clause.index()] == Some(1) => {}
            _ => return false,
        }
    }
    true
}

/// Runs the entry, and fails with an internal error if an access is outside its buffer or less aligned than it says.
///
/// If threads `go_on` after a failed check, as a GPU's may, the check prints instead of stopping the launch.
pub fn run(entry: &Entry, ready: &Ready, go_on: bool) -> Result<()> {
    entry.kernel.verify().map_err(Error::Internal)?;
    let mut rewriter = Rewriter { kernel: entry.kernel.clone(), plan: ready.plan(), go_on };
    let body = std::mem::take(&mut rewriter.kernel.body);
    rewriter.kernel.body = rewriter.block(body);
    // The interpreter reports an overrun as an index out of bounds, so the kernel's own checks of indices get a mark.
    for site in rewriter.kernel.sites.iter_mut().filter(|site| site.fault == Some(FaultKind::Bounds) && !go_on) {
        site.message.0.insert(0, Piece::Text(MARK.to_owned()));
    }
    match ready.run(&*compile(&(Arc::new(kern_sanitize::Sanitize) as _), &Arc::new(rewriter.kernel))?) {
        Err(Error::Fault(mut fault)) if fault.problem == Problem::Check(FaultKind::Bounds) => {
            let Some(message) = fault.message.strip_prefix(MARK) else {
                return Err(Error::Internal(format!("overrun or misalignment: {fault}")));
            };
            fault.message = message.to_owned();
            Err(Error::Fault(fault))
        }
        result => result,
    }
}

struct Rewriter<'a> {
    kernel: Kernel,
    plan: &'a Plan<'a>,
    go_on: bool,
}

impl Rewriter<'_> {
    fn block(&mut self, block: Block) -> Block {
        let mut new = Block::new();
        for mut stmt in block {
            stmt.blocks_mut().for_each(|nested| *nested = self.block(std::mem::take(nested)));
            if let Some(access) = stmt.access_mut() {
                self.spoil_if_misaligned(access, &mut new);
            }
            if let Stmt::Let(_, op) = &mut stmt
                && let Op::Check(check) = op.clone()
                && self.go_on
            {
                let otherwise = vec![Stmt::Print { site: check.site, arguments: check.arguments }];
                new.push(Stmt::If { condition: check.condition, then: Block::new(), otherwise, loc: Loc(0) });
                *op = Op::Binary(BinaryOp::Or, check.condition, check.condition);
            }
            new.push(stmt);
        }
        new
    }

    /// Moves an access far outside its buffer when its address is not the multiple that it claims.
    fn spoil_if_misaligned(&mut self, access: &mut Access, block: &mut Block) {
        let buffer = self.kernel.buffer(access.buffer);
        let (size, ty) = (i128::from(buffer.scalar.bytes()), self.kernel.type_of(access.index));
        let start = match buffer.storage {
            _ if i128::from(access.align) <= size => return,
            Storage::Param(param) => i128::from(self.plan.address(param as usize)),
            Storage::Shared { offset, .. } => offset.into(),
            Storage::Local { .. } | Storage::Table(_) => 0,
        };
        let mut define = |ty, op| -> Value {
            let value = self.kernel.new_value(ty);
            block.push(Stmt::Let(value, op));
            value
        };
        let mask = i128::from(access.align) / size - 1;
        let [mask, wanted, outside] = [mask, -(start / size + i128::from(access.offset)) & mask, -1 << 30]
            .map(|value| define(ty, Op::Const(Constant::from_int(ty, value))));
        let low = define(ty, Op::Binary(BinaryOp::And, access.index, mask));
        let is_aligned = define(Scalar::Bool, Op::Binary(BinaryOp::Eq, low, wanted));
        access.index = define(ty, Op::Select(is_aligned, access.index, outside));
    }
}
