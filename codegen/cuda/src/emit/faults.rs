//! Checks and `print`: the two ways in which a kernel speaks to the host.
//!
//! A failed check does not branch, so loads go on overlapping. The thread keeps its first failure in a few
//! registers, and goes on with zeros. It claims the launch's one report before any other thread can see its bad data,
//! so the fault that is reported is a cause and not a consequence, and it writes the report as it ends.

use kern_ir::Scalar::{Bool, U32, U64};
use kern_ir::{Check, Constant, Group, Op, SiteId, Stmt, Value};
use rustc_hash::FxHashMap;

use super::Emitter;
use super::groups::widest_collective;
use super::text::{Expr, list};

/// A report is `u64`s: the entry's tag and site, then the thread, then the values in the site's message.
pub const REPORT_THREAD: usize = 1;
pub const REPORT_ARGUMENTS: usize = 7;
pub const REPORT_WORDS: usize = 8192;
/// The `u64`s that hold printed lines until the host reads them.
pub const RING_WORDS: usize = 1 << 17;

pub struct Faults {
    /// Whether the kernel has any check.
    pub possible: bool,
    /// Whether a check may have failed since the last claim.
    pub unclaimed: bool,
    /// The group that must leave the kernel together, if any of it leaves early.
    widest_collective: Group,
    /// The number of each different report, by the lines that write it.
    reports: FxHashMap<Vec<String>, usize>,
    jumps_to_report: bool,
}

pub fn has_check(stmt: &Stmt) -> bool {
    stmt.any(&mut |stmt| matches!(stmt, Stmt::Let(_, Op::Check(_))))
}

impl Faults {
    pub fn of(body: &[Stmt]) -> Faults {
        Faults {
            possible: body.iter().any(has_check),
            unclaimed: false,
            widest_collective: widest_collective(body),
            reports: FxHashMap::default(),
            jumps_to_report: false,
        }
    }
}

impl Emitter<'_> {
    pub(super) fn check(&mut self, result: Value, check: &Check) {
        let condition = self.get(check.condition);
        self.alias(result, condition.clone());

        let (mut saves, mut report, mut saved) = (Vec::new(), Vec::new(), Vec::new());
        let thread = (REPORT_THREAD..).zip(&check.thread);
        for (word, &value) in thread.chain((REPORT_ARGUMENTS..REPORT_WORDS).zip(&check.arguments)) {
            let ty = self.kernel.type_of(value);
            let shown = if self.usage.can_redo(value) {
                self.redo(value)
            } else {
                let register = if ty.bytes() == 8 { U64 } else { U32 };
                let alike = |other: &&Value| (self.kernel.type_of(**other).bytes() == 8) == (register == U64);
                let place = saved.iter().filter(alike).take_while(|&&other| other != value).count();
                let name = format!("saved_{register}_{place}");
                if !saved.contains(&value) {
                    saved.push(value);
                    saves.push(format!("{name} = {}", self.get(value).widened_bits(register).text));
                    self.declare_once(format!("{register} {name} = 0;"));
                }
                Expr::tight(register, name).to(if ty.is_signed() { ty } else { register })
            };
            report.push(format!("faults.report[{word}] = {};", shown.widened_bits(U64).text));
        }
        if check.thread.is_empty() {
            let own =
                ["blockIdx", "threadIdx"].iter().flat_map(|of| ["x", "y", "z"].map(|axis| format!("{of}.{axis}")));
            report.extend((REPORT_THREAD..).zip(own).map(|(word, own)| format!("faults.report[{word}] = {own};")));
        }
        report.push(format!("send_report(faults, {}u);", check.site.0));

        let count = self.faults.reports.len();
        let number = *self.faults.reports.entry(report).or_insert(count + 1);
        let notes = list([format!("fault = {number}")].into_iter().chain(saves));
        self.locate(self.kernel.site(check.site).loc);
        self.line(match self.constant(check.condition) {
            Some(Constant::FALSE) => format!("if (fault == 0) {notes};"),
            _ => format!("if (!{condition} & (fault == 0)) {notes};"),
        });
        self.faults.unclaimed = true;
    }

    /// Claims the report if this thread has failed, since other threads are about to hear from it or wait for it.
    pub(super) fn claim(&mut self) {
        if std::mem::take(&mut self.faults.unclaimed) {
            self.line("if (fault > 0) fault = claim_report(faults, fault);");
        }
    }

    /// Ends a loop if the launch has failed. Threads that take its iterations together must also leave it together.
    pub(super) fn poll(&mut self, looping: &Stmt) {
        let together = self.uniformity().turns(looping).max(widest_collective(std::slice::from_ref(looping)));
        let widest = self.faults.widest_collective;
        let unclaimed = self.faults.unclaimed;
        self.faults.unclaimed = true;
        self.claim();
        self.faults.unclaimed = unclaimed;
        let failed = self.any(together.min(widest), Expr::tight(Bool, "anyone_failed(faults)"));
        let leave = if together >= widest { self.leave_kernel() } else { "break;" };
        self.line(match self.drain().filter(|_| together >= widest) {
            Some(drain) => format!("if ({failed}) {{ {drain} {leave} }}"),
            None => format!("if ({failed}) {leave}"),
        });
    }

    pub(super) fn leave_kernel(&mut self) -> &'static str {
        self.faults.jumps_to_report |= self.faults.possible;
        if self.faults.possible { "goto done;" } else { "return;" }
    }

    /// Emits the kernel's body, and the report that follows it.
    pub(super) fn body_and_report(&mut self) {
        if self.faults.possible {
            self.line("i32 fault = 0;");
        }
        let opening = self.reserve_line();
        self.block(&self.kernel.body, Some(super::control::Sequel::KernelEnd));
        if self.faults.jumps_to_report {
            self.lines[opening] = "{".to_owned();
            self.line("}");
            self.line("done:");
        }
        if !self.faults.possible {
            return;
        }
        let mut reports: Vec<_> = self.faults.reports.drain().collect();
        reports.sort_by_key(|(_, number)| *number);
        self.locate(kern_ir::Loc::KERNEL);
        self.line("if (fault == 0) return;");
        self.line("switch (fault > 0 ? claim_report(faults, fault) : fault) {");
        for (report, number) in reports {
            self.line(format!("case -{number}: {{"));
            self.lines.extend(report);
            self.line("break;");
            self.line("}");
        }
        self.line("}");
    }

    pub(super) fn print(&mut self, site: SiteId, arguments: &[Value]) {
        let values = list(arguments.iter().map(|&value| self.get(value).widened_bits(U64).text));
        let (slot, count) = (self.line_words, arguments.len().max(1));
        let unless_failed = if self.faults.possible { "if (fault == 0) " } else { "" };
        self.locate(self.kernel.site(site).loc);
        self.line(format!("{unless_failed}send_line<{slot}, {count}>(lines, {}u, {{{{{values}}}}});", site.0));
    }
}
