//! Writes one entry of a kernel as readable CUDA C++ that includes no header.
//!
//! [`function`] gives the `__global__` function, and [`prelude()`] the parts of `device.cuh` that some code calls.

mod atomics;
mod control;
mod extremes;
mod faults;
mod groups;
mod halves;
mod memory;
mod named;
mod names;
mod ops;
mod pairs;
mod prelude;
mod storage;
#[cfg(test)]
mod tests;
mod text;
mod tiles;
mod usage;
mod widening;

use std::cell::OnceCell;

use kern_ir::uniformity::Uniformity;
use kern_ir::{Constant, Kernel, Loc, Op, Scalar, Stmt, Value, walk};
use kern_opt::tiles::instruction::{Instruction, TensorMap};
use rustc_hash::FxHashSet;

use control::{Nesting, Sequel};
use faults::Faults;
pub use faults::{REPORT_ARGUMENTS, REPORT_THREAD, REPORT_WORDS, RING_WORDS};
pub use memory::is_across_warp;
pub use named::target;
pub use prelude::prelude;
pub use storage::check_limits;
use text::{Expr, plain_path};
pub use tiles::HOPPER;
use usage::Usage;

/// An expression longer than this gets a name.
const LONGEST_INLINED: usize = 72;

/// A `__global__` function. It takes the kernel's parameters, then its dimensions as `i64`, then its tensor
/// maps, then a `Faults` if it can fault, and then a `Lines` if it prints.
pub struct Function {
    pub text: String,
    pub can_fault: bool,
    /// How many `u64`s a slot in the ring of printed lines has; 0 if it never prints.
    pub line_words: usize,
    pub dynamic_shared_bytes: u32,
    pub tensor_maps: Vec<TensorMap>,
    /// Whether it needs `sm_80`, and gains from `sm_90a`.
    pub has_instructions: bool,
}

/// Emits an entry that the optimiser made for a [`target`].
pub fn function(kernel: &Kernel, resident_blocks: Option<u32>, symbol: &str) -> Function {
    let mut line_words = 0;
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Print { arguments, .. } = stmt {
            line_words = line_words.max(1 + arguments.len().max(1));
        }
    });
    let usage = Usage::of(kernel);
    let mut emitter = Emitter {
        kernel,
        misfused: extremes::misfused(kernel, &usage),
        misreduced: widening::misreduced(kernel, &usage),
        halves: halves::Halves::default(),
        usage,
        exprs: vec![None; kernel.values.len()],
        redoing: false,
        lines: Vec::new(),
        declarations: Vec::new(),
        file: None,
        nesting: Nesting::default(),
        faults: Faults::of(&kernel.body),
        uniformity: OnceCell::new(),
        keeps_warps_whole: OnceCell::new(),
        line_words,
        instructions: tiles::instructions(kernel),
    };
    let (tensor_maps, has_instructions) = (tiles::tensor_maps(&emitter.instructions), !emitter.instructions.is_empty());
    let can_fault = emitter.faults.possible;
    let mut parameters = emitter.parameters();
    parameters.extend((0..tensor_maps.len()).map(|number| format!("const __grid_constant__ TensorMap map{number}")));
    parameters.extend(can_fault.then(|| "const Faults faults".to_owned()));
    parameters.extend((line_words > 0).then(|| "const Lines lines".to_owned()));

    emitter.locate(Loc::KERNEL);
    let bounds = [kernel.signature.form.block_size()].into_iter().chain(resident_blocks).map(|it| it.to_string());
    emitter.line(format!("extern \"C\" __global__ void __launch_bounds__({})", text::list(bounds)));
    emitter.line(format!("{symbol}({}) {{", text::list(parameters)));
    let dynamic_shared_bytes = emitter.declare_storage();
    let top = emitter.lines.len();
    emitter.body_and_report();
    emitter.line("}");
    emitter.lines.splice(top..top, emitter.declarations);
    Function {
        text: text::indent(&emitter.lines),
        can_fault,
        line_words,
        dynamic_shared_bytes,
        tensor_maps,
        has_instructions,
    }
}

struct Emitter<'a> {
    kernel: &'a Kernel,
    usage: Usage<'a>,
    misfused: FxHashSet<Value>,
    misreduced: FxHashSet<Value>,
    halves: halves::Halves,
    /// How to spell each value that has been emitted.
    exprs: Vec<Option<Expr>>,
    /// Whether values are being spelt out from the kernel's inputs, for a place where their names are out of scope.
    redoing: bool,
    lines: Vec<String>,
    /// Lines for the top of the function that its body turned out to need.
    declarations: Vec<String>,
    /// The file that the last `#line` named.
    file: Option<u32>,
    nesting: Nesting,
    faults: Faults,
    /// Most kernels need neither of these.
    uniformity: OnceCell<Uniformity>,
    keeps_warps_whole: OnceCell<bool>,
    line_words: usize,
    instructions: Vec<Instruction>,
}

impl Emitter<'_> {
    fn line(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    /// Keeps a place for a line that depends on what follows it.
    fn reserve_line(&mut self) -> usize {
        self.line("");
        self.lines.len() - 1
    }

    fn declare_once(&mut self, line: String) {
        if !self.declarations.contains(&line) {
            self.declarations.push(line);
        }
    }

    /// Points profilers and debuggers at the user's source for the next line.
    fn locate(&mut self, loc: Loc) {
        let place = self.kernel.user_place(loc);
        let directive = match self.file.replace(place.file) {
            Some(file) if file == place.file => format!("#line {}", place.line),
            _ => format!("#line {} \"{}\"", place.line, plain_path(&self.kernel.source(place).portable_path)),
        };
        self.line(directive);
    }

    fn uniformity(&self) -> &Uniformity {
        self.uniformity.get_or_init(|| Uniformity::of(self.kernel))
    }

    fn constant(&self, value: Value) -> Option<Constant> {
        match self.usage.op(value)? {
            Op::Const(constant) => Some(*constant),
            _ => None,
        }
    }

    /// A value in its own type, or in that type's twin of the other sign.
    fn held(&self, value: Value) -> Expr {
        match self.usage.op(value) {
            Some(op) if self.redoing => self.expression(self.kernel.type_of(value), op),
            _ => self.exprs[value.index()].clone().expect("a value is defined before it is used"),
        }
    }

    fn get(&self, value: Value) -> Expr {
        self.held(value).to(self.kernel.type_of(value))
    }

    /// An integer converted to another integer type, with no more casts than that needs.
    fn get_as(&self, value: Value, ty: Scalar) -> Expr {
        match self.constant(value) {
            Some(constant) => Expr::literal(constant.cast(ty)),
            None if ty.bytes() <= self.kernel.type_of(value).bytes() => self.held(value).to(ty),
            None => self.get(value).to(ty),
        }
    }

    fn redo(&mut self, value: Value) -> Expr {
        self.redoing = true;
        let expr = self.get(value);
        self.redoing = false;
        expr
    }

    fn alias(&mut self, value: Value, expr: Expr) {
        self.exprs[value.index()] = Some(expr);
    }

    fn define(&mut self, value: Value, expr: Expr) {
        let (ty, name) = (self.kernel.type_of(value), names::value(value));
        self.line(format!("const {ty} {name} = {};", expr.to(ty).text));
        self.alias(value, Expr::tight(ty, name));
    }

    fn statement(&mut self, stmt: &Stmt, sequel: Option<Sequel>) {
        if stmt.is_collective() {
            self.claim();
        }
        let is_nested = stmt.blocks().next().is_some();
        let unclaimed_after = is_nested && (self.faults.unclaimed || self.faults.possible && faults::has_check(stmt));
        if matches!(stmt, Stmt::Loop { .. } | Stmt::For(_)) {
            self.faults.unclaimed = unclaimed_after;
        }
        match stmt {
            Stmt::Let(value, op) => self.operation(*value, op),
            Stmt::Set(var, value) => self.line(format!("{} = {};", names::var(*var), self.get(*value).text)),
            Stmt::Load { results, access } => self.load(results, access),
            Stmt::Store { values, access } => self.store(values, access),
            Stmt::If { condition, then, otherwise, loc } => {
                self.locate(*loc);
                self.emit_if(*condition, then, otherwise, sequel);
            }
            Stmt::Loop { body, loc } => self.emit_loop(stmt, body, *loc, sequel),
            Stmt::For(counted) => self.emit_for(stmt, counted, sequel),
            Stmt::Scope { label, body } => self.emit_scope(*label, body, sequel),
            Stmt::Exit { label, .. } => self.emit_exit(*label, sequel),
            Stmt::Sync { group, loc, .. } => {
                self.locate(*loc);
                self.sync(*group);
            }
            Stmt::Fence => {
                self.claim();
                self.line("fence_device();");
            }
            Stmt::Print { site, arguments } => self.print(*site, arguments),
            Stmt::RequireUniform { .. } => {}
        }
        self.faults.unclaimed |= unclaimed_after;
    }

    fn operation(&mut self, result: Value, op: &Op) {
        let expr = match *op {
            Op::Check(ref check) => return self.check(result, check),
            Op::Atomic { op, ref access, ref operands } => return self.atomic(result, op, access, operands),
            Op::Shuffle { mode, value, lane, width, loc } => {
                self.locate(loc);
                self.shuffle(mode, value, lane, width)
            }
            Op::Ballot { flag, width, loc } => {
                self.locate(loc);
                self.ballot(flag, width)
            }
            _ if let Some(expr) = self.running_extreme(result, op) => expr,
            Op::Cast(narrow) if self.misreduced.contains(&result) => {
                Expr::call(Scalar::I32, "as_wrapped", [self.get(narrow)]).to(self.kernel.type_of(result))
            }
            _ if self.misfused.contains(&result) => {
                let ty = self.kernel.type_of(result);
                Expr::call(ty, &format!("unfused<{ty}>"), [self.expression(ty, op).to(ty)])
            }
            _ => self.expression(self.kernel.type_of(result), op),
        };
        if self.usage.can_inline(result) && (expr.text.len() <= LONGEST_INLINED || matches!(op, Op::Const(_))) {
            self.alias(result, expr);
        } else {
            self.define(result, expr);
        }
    }
}
