//! Branches, loops and exits. An exit is spelt `break`, `continue` or `return` where one of them goes to its place.

use kern_ir::{For, Label, Loc, Part, Stmt, Unroll, Value};

use super::text::Expr;
use super::{Emitter, names};

/// How many iterations a loop takes between looks at whether the launch has failed.
const ITERATIONS_PER_POLL: u32 = 1024;

/// Where control goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sequel {
    KernelEnd,
    /// The next iteration of the loop at this depth.
    NextIteration(usize),
    After(Label),
}

/// The scopes and loops around the statement that is being emitted.
#[derive(Default)]
pub struct Nesting {
    scopes: Vec<Scope>,
    /// For each loop, where a `break` goes, if that is known.
    loops: Vec<Option<Sequel>>,
    polled_loops: u32,
}

impl Nesting {
    pub fn is_in_loop(&self) -> bool {
        !self.loops.is_empty()
    }
}

struct Scope {
    label: Label,
    sequel: Sequel,
    needs_label: bool,
}

impl Emitter<'_> {
    /// Emits a block, after whose end control reaches `sequel`.
    pub(super) fn block(&mut self, block: &[Stmt], sequel: Option<Sequel>) {
        let is_needed = |part: &Part| !matches!(part, Part::Stmt(stmt) if !self.usage.is_needed(stmt));
        let needed: Vec<_> = self.kernel.parts(block).filter(is_needed).collect();
        let mut done = 0;
        for (i, part) in needed.iter().enumerate() {
            if i >= done {
                done = i + self.add_word(&needed[i..]);
            }
            if i < done {
                continue;
            }
            let sequel = match needed.get(i + 1) {
                None => sequel,
                Some(Part::Stmt(Stmt::Exit { label, .. })) => Some(self.scope_of(*label).sequel),
                Some(_) => None,
            };
            match part {
                Part::Stmt(stmt) => self.statement(stmt, sequel),
                Part::Named(named) => self.named(named),
            }
        }
    }

    fn scope_of(&mut self, label: Label) -> &mut Scope {
        self.nesting.scopes.iter_mut().rfind(|scope| scope.label == label).expect("an exit is inside its scope")
    }

    pub(super) fn emit_scope(&mut self, label: Label, body: &[Stmt], sequel: Option<Sequel>) {
        let sequel = sequel.unwrap_or(Sequel::After(label));
        let opening = self.reserve_line();
        self.nesting.scopes.push(Scope { label, sequel, needs_label: false });
        self.block(body, Some(sequel));
        if self.nesting.scopes.pop().is_some_and(|scope| scope.needs_label) {
            self.lines[opening] = "{".to_owned();
            self.line("}");
            self.line(format!("{}:;", names::label(label)));
        }
    }

    pub(super) fn emit_exit(&mut self, label: Label, sequel: Option<Sequel>) {
        let target = self.scope_of(label).sequel;
        let line = match target {
            _ if sequel == Some(target) => return,
            _ if self.nesting.loops.last() == Some(&Some(target)) => "break;".to_owned(),
            Sequel::NextIteration(depth) if depth == self.nesting.loops.len() => "continue;".to_owned(),
            Sequel::KernelEnd => self.leave_kernel().to_owned(),
            _ => {
                self.scope_of(label).needs_label = true;
                format!("goto {};", names::label(label))
            }
        };
        self.line(line);
    }

    pub(super) fn emit_if(&mut self, condition: Value, then: &[Stmt], otherwise: &[Stmt], sequel: Option<Sequel>) {
        let (condition, opening) = (self.get(condition), self.reserve_line());
        let unclaimed = self.faults.unclaimed;
        self.block(then, sequel);
        let middle = self.reserve_line();
        self.faults.unclaimed = unclaimed;
        self.block(otherwise, sequel);
        let is_empty = |lines: &[String]| lines.iter().all(String::is_empty);
        let (no_then, no_else) = (is_empty(&self.lines[opening..middle]), is_empty(&self.lines[middle..]));
        self.lines[opening] =
            if no_then && !no_else { format!("if (!{condition}) {{") } else { format!("if ({}) {{", condition.text) };
        if !no_then && !no_else {
            self.lines[middle] = "} else {".to_owned();
        }
        self.line("}");
    }

    fn loop_body(&mut self, body: &[Stmt], after_break: Option<Sequel>) {
        self.nesting.loops.push(after_break);
        self.block(body, Some(Sequel::NextIteration(self.nesting.loops.len())));
        self.nesting.loops.pop();
        self.line("}");
    }

    pub(super) fn emit_loop(&mut self, stmt: &Stmt, body: &[Stmt], loc: Loc, sequel: Option<Sequel>) {
        self.locate(loc);
        self.line("for (;;) {");
        if self.faults.possible {
            self.poll_by_count(stmt);
        } else {
            // C++ may assume that a loop without effects ends.
            self.line("asm volatile(\"\");");
        }
        self.loop_body(body, sequel);
    }

    /// The count outlives the loop, and stays high once a poll has found a fault, so that nests of loops end quickly.
    fn poll_by_count(&mut self, stmt: &Stmt) {
        let iterations = format!("iterations{}", self.nesting.polled_loops);
        self.nesting.polled_loops += 1;
        self.declare_once(format!("u32 {iterations} = 0u;"));
        self.line(format!("if (++{iterations} >= {ITERATIONS_PER_POLL}u) {{"));
        self.poll(stmt);
        self.line(format!("{iterations} = 0u;"));
        self.line("}");
    }

    pub(super) fn emit_for(&mut self, stmt: &Stmt, counted: &For, sequel: Option<Sequel>) {
        let (ty, i) = (self.kernel.type_of(counted.counter), names::value(counted.counter));
        let [start, end, step] = [counted.start, counted.end, counted.step].map(|value| self.get(value));
        let word = ty.unsigned();
        let (below, beyond) = if counted.inclusive { ("<=", ">=") } else { ("<", ">") };
        let (left, stride) =
            (format!("{} - ({word}){i}", self.get_as(counted.end, word)), self.get_as(counted.step, word));
        let polls = self.faults.possible && !self.usage.is_modest(counted.counter);
        self.alias(counted.counter, Expr::tight(ty, i.clone()));

        // Strip-mining, with a poll between the strips, keeps the inner loop plain enough to unroll.
        let in_strips = polls && !counted.may_wrap;
        let head = if in_strips {
            self.locate(counted.loc);
            self.line(format!("for ({ty} {i} = {start}; {i} {below} {end};) {{"));
            let stop = format!("({ty})(({word}){i} + {stride} * {ITERATIONS_PER_POLL}u)");
            self.line(format!("const {ty} stop_{i} = ({left}) / {ITERATIONS_PER_POLL}u > {stride} ? {stop} : {end};"));
            format!("; {i} {below} stop_{i}; {i} += {step}")
        } else if counted.may_wrap {
            let next = format!("more_{i} = {left} {beyond} {stride}, {i} = ({ty})(({word}){i} + {stride})");
            format!("{ty} {i} = {start}, more_{i} = {i} {below} {end}; more_{i}; {next}")
        } else {
            format!("{ty} {i} = {start}; {i} {below} {end}; {i} += {step}")
        };
        self.locate(counted.loc);
        let is_constant = [counted.start, counted.end, counted.step].iter().all(|&v| self.constant(v).is_some());
        match counted.unroll {
            Unroll::Fully if is_constant && !polls => self.line("#pragma unroll"),
            Unroll::By(iterations) => self.line(format!("#pragma unroll {}", iterations.clamp(1, ITERATIONS_PER_POLL))),
            Unroll::Fully | Unroll::Unasked => {}
        }
        self.line(format!("for ({head}) {{"));
        if polls && !in_strips {
            self.poll_by_count(stmt);
        }
        self.loop_body(&counted.body, sequel.filter(|_| !in_strips));
        if in_strips {
            self.line(format!("if ({i} {below} {end}) {{"));
            self.poll(stmt);
            self.line("}");
            self.line("}");
        }
    }
}
