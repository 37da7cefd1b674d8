//! From the typed tree of a kernel to its IR: calls are inlined, values are taken apart into scalars, and each index,
//! division and slice gets its check.
//!
//! The IR is then asked what only it can tell: whether a group reaches each barrier together (`divergence`), and
//! whether an update is sure to race (`races`).

mod arithmetic;
mod builtin;
mod call;
mod control;
mod divergence;
mod gradient;
mod halt;
mod host;
mod interleaved;
mod memory;
mod operators;
mod params;
mod place;
mod races;
mod reproducible;
mod tiles;
mod variants;
mod view;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use kern_frontend::{Code, Diagnostic, Sources};
use kern_grammar::{FileId, Span};
use kern_ir::tile::{Tile, TileOp};
use kern_ir::uniformity::Uniformity;
use kern_ir::{self as ir, BufferId, Builder, Check, FaultKind, Loc, Message, Op, Scalar, Storage, Var};
use kern_typeck::eval::{self, Evaluator};
use kern_typeck::kernel::{LaunchForm, Specialisations, TypedKernel};
use kern_typeck::limits;
use kern_typeck::reproducible::Definitions;
use kern_typeck::tree::{Closure, Expr, ExprKind, LocalId, Operation, TypedFn};
use kern_typeck::types::Type;
use kern_typeck::value::{Shared, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use self::control::Exit;
use self::halt::{Halt, Lowered};
use self::memory::{Region, SharedLayout};
use self::operators::Operator;
use self::place::Place;
pub use self::variants::{lower, lower_with_strides};
use self::view::View;

#[derive(Clone, Copy)]
pub struct Options {
    /// Whether the program has errors, of which a kernel that cannot be lowered may be just a consequence.
    pub has_errors: bool,
    /// Whether to fill [`Outcome::uniformity`].
    pub index: bool,
}

#[derive(Default)]
pub struct Outcome {
    /// `None` after errors, or if a constant in it is unknown.
    pub kernel: Option<ir::Kernel>,
    pub diagnostics: Vec<Diagnostic>,
    /// For each use of a variable in the user's code: the widest group that agrees on it.
    pub uniformity: Vec<(Span, ir::Group)>,
}

/// The value of an expression in the kernel.
#[derive(Clone)]
enum Val {
    Scalar(ir::Value),
    Items(Rc<[Val]>),
    /// A constant that has not been needed as scalars.
    Static(Value),
    View(Rc<View>),
    Tile(Tile),
    /// A closure and what it copied.
    Function(Shared<Closure>, Rc<[Val]>),
}

/// One inlined call.
struct Frame<'r> {
    typed_fn: &'r TypedFn,
    locals: FxHashMap<LocalId, Place>,
    /// The call itself; the kernel's own body has none.
    call: Option<Loc>,
    /// For a library function, where the user wrote each argument.
    origins: FxHashMap<LocalId, Loc>,
    exit: Exit,
    /// Where `break` and `continue` go in each open loop.
    loops: Vec<[Exit; 2]>,
    depth: usize,
}

struct Lowering<'c> {
    sources: &'c Sources,
    closures: &'c Specialisations,
    /// If the kernel is reproducible.
    definitions: Option<&'c Definitions>,
    options: Options,
    b: Builder,
    launch: LaunchForm,
    /// The kernel's name in its declaration.
    name: Span,
    places: Vec<ir::Place>,
    locs: FxHashMap<(Span, Option<Loc>), Loc>,
    shared: SharedLayout,
    tables: FxHashMap<(Value, Type), Rc<[BufferId]>>,
    /// Where each value that may differ between threads comes from, and what it is.
    origins: FxHashMap<ir::Value, (Loc, divergence::Origin)>,
    /// For each argument that the library requires to be uniform, its parameter's name and the place that asks.
    controls: FxHashMap<Loc, (Arc<str>, Loc)>,
    /// The functions that a group must agree on.
    operators: Vec<Operator>,
    /// The targets of `+=` and its kin.
    updates: FxHashSet<Loc>,
    /// For the editor: each use of a variable, and its scalars.
    uses: Vec<(Span, Vec<ir::Value>)>,
    /// What may still be spent on evaluating calls whose arguments are constants.
    trial_steps: u64,
    /// Whether this code runs for each item of a tile.
    in_item_function: bool,
    host: host::Host,
    /// While the code is for a gradient to be derived from.
    hooks: Option<gradient::Hooks>,
}

impl Val {
    fn unit() -> Val {
        Val::Items(Rc::default())
    }

    /// The items of an array, tuple or struct.
    fn items(&self) -> Option<Rc<[Val]>> {
        match self {
            Val::Items(items) => Some(items.clone()),
            Val::Static(Value::Items(items)) => Some(items.iter().cloned().map(Val::Static).collect()),
            _ => None,
        }
    }

    fn item(&self, at: usize) -> Lowered {
        let item = match self {
            Val::Items(items) => items.get(at).cloned(),
            Val::Static(Value::Items(items)) => items.get(at).cloned().map(Val::Static),
            _ => None,
        };
        item.ok_or(Halt::bug())
    }
}

impl<'r> Frame<'r> {
    fn new(typed_fn: &'r TypedFn, call: Option<Loc>, depth: usize, result: &Type) -> Frame<'r> {
        let (locals, origins) = Default::default();
        Frame { typed_fn, locals, call, origins, exit: Exit::new(result), loops: Vec::new(), depth }
    }
}

/// Which of a variant's two kernels is lowered.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Body,
    Fill,
}

impl Lowering<'_> {
    fn kernel(
        instance: &TypedKernel,
        signature: ir::Signature,
        purpose: Purpose,
        caller: host::Caller,
        sources: &Sources,
        options: Options,
    ) -> Lowered<Outcome> {
        let kernel = ir::Kernel { signature, unchecked: instance.unchecked, ..Default::default() };
        let mut lowering = Lowering {
            sources,
            closures: &instance.closures,
            definitions: instance.definitions.as_ref(),
            options,
            b: Builder::new(kernel),
            launch: if purpose == Purpose::Fill { LaunchForm::Flat } else { instance.launch },
            name: instance.name,
            places: Vec::new(),
            locs: FxHashMap::default(),
            shared: SharedLayout::default(),
            tables: FxHashMap::default(),
            origins: FxHashMap::default(),
            controls: FxHashMap::default(),
            operators: Vec::new(),
            updates: FxHashSet::default(),
            uses: Vec::new(),
            trial_steps: limits::TRIAL_STEPS,
            in_item_function: false,
            hooks: caller.hooks.clone(),
            host: caller.into(),
        };
        match lowering.body(instance, purpose) {
            Ok(()) | Err(Halt::Diverged) => Ok(lowering.finish()),
            Err(halt) => Err(halt),
        }
    }

    fn body(&mut self, instance: &TypedKernel, purpose: Purpose) -> Lowered<()> {
        let mut frame = Frame::new(&instance.typed_fn, None, 0, &Type::unit());
        self.loc(instance.name, &frame);
        if self.launch == LaunchForm::Tiles {
            self.tile_op(TileOp::Kernel(instance.hints), instance.name, &frame)?;
        }
        self.bind_params(instance, &mut frame)?;
        self.bind_functions()?;
        if purpose == Purpose::Fill { self.fill(instance, &mut frame) } else { self.run(&mut frame).map(drop) }
    }

    fn finish(mut self) -> Outcome {
        self.shared.finish(&mut self.b.kernel);
        self.mark_reproducible();
        let mut kernel = self.take_kernel();
        debug_assert_eq!(kernel.verify(), Ok(()), "{kernel}");
        if self.launch == LaunchForm::Host {
            return Outcome { kernel: Some(kernel), ..Outcome::default() };
        }
        let errors = self.unrepeatable_atomics(&kernel);
        if !errors.is_empty() {
            return Outcome { diagnostics: errors, ..Outcome::default() };
        }
        let mut outcome = Outcome { diagnostics: self.certain_races(&kernel), ..Outcome::default() };
        if self.launch.has_groups() {
            let uniformity = Uniformity::of(&kernel);
            outcome.uniformity = self.uniformity_of_uses(&uniformity);
            let errors = self.prove_uniformity(&kernel, &uniformity);
            if !errors.is_empty() {
                return Outcome { diagnostics: errors, ..outcome };
            }
            kernel = uniformity.count_iterations(&kernel).unwrap_or(kernel);
        }
        Outcome { kernel: Some(kernel), ..outcome }
    }

    fn is_standard(&self, file: FileId) -> bool {
        self.sources.file(file).standard
    }

    /// Ends the builder's kernel. It gets the places so far, the modules, and of the host's ever more expressions only
    /// those that a place lies in.
    fn take_kernel(&mut self) -> ir::Kernel {
        let modules = 0..self.sources.module_count() as u32;
        let files: BTreeSet<_> = modules.chain(self.places.iter().map(|place| place.file)).collect();
        let files = Vec::from_iter(files);
        let source = |id: &u32| {
            let file = self.sources.file(FileId(*id));
            let (path, portable_path) = (file.path.display().to_string(), file.portable_path.clone());
            ir::Source { path, portable_path, text: file.text.clone(), standard: file.standard }
        };
        let renumbered = |place: &ir::Place| ir::Place {
            file: files.partition_point(|id| *id < place.file) as u32,
            ..place.clone()
        };
        let kernel = std::mem::replace(&mut self.b, Builder::new(ir::Kernel::default())).finish();
        let (sources, places) = (files.iter().map(source).collect(), self.places.iter().map(renumbered).collect());
        ir::Kernel { sources: Arc::new(sources), places: Arc::new(places), ..kernel }
    }

    /// The span of `loc`, and then of each call that led to it.
    fn spans(&self, loc: Loc) -> impl Iterator<Item = Span> {
        let places =
            std::iter::successors(Some(&self.places[loc.index()]), |it| Some(&self.places[it.caller?.index()]));
        places.map(|place| Span { file: FileId(place.file), start: place.start, end: place.end })
    }

    /// The innermost place on the way to `loc` that the user wrote.
    fn user_place(&self, loc: Loc) -> Span {
        self.spans(loc).find(|span| !self.is_standard(span.file)).unwrap_or(self.name)
    }

    fn loc(&mut self, span: Span, frame: &Frame) -> Loc {
        *self.locs.entry((span, frame.call)).or_insert_with(|| {
            let (line, column) = self.sources.file(span.file).position(span.start);
            self.places.push(ir::Place {
                file: span.file.0,
                start: span.start,
                end: span.end,
                line,
                column,
                caller: frame.call,
            });
            Loc(self.places.len() as u32 - 1)
        })
    }

    /// The innermost place on the way to `span` that the user wrote.
    fn user_span(&self, span: Span, frame: &Frame) -> Span {
        let mut spans = [span].into_iter().chain(frame.call.into_iter().flat_map(|call| self.spans(call)));
        spans.find(|span| !self.is_standard(span.file)).unwrap_or(span)
    }

    fn past_limit(&self, what: String, span: Span, frame: &Frame) -> Halt {
        Diagnostic::new(Code::Limit, self.user_span(span, frame), what).into()
    }

    /// Refuses a value that is too large for a thread to hold.
    fn within_thread(&self, ty: &Type, span: Span, frame: &Frame) -> Lowered<()> {
        if ty.size() <= limits::THREAD_SCALARS {
            return Ok(());
        }
        Err(self.past_limit(
            format!("this value passes the limit of {} scalars in a thread", limits::THREAD_SCALARS),
            span,
            frame,
        ))
    }

    fn only_at_compile_time(&self, ty: &Type, span: Span, frame: &Frame) -> Halt {
        let message = format!("`{ty}` exists only at compile time, but this one depends on the running kernel");
        Diagnostic::new(Code::NotConstant, self.user_span(span, frame), message).into()
    }

    fn buffer(&mut self, name: &str, scalar: Scalar, storage: Storage) -> BufferId {
        self.b.kernel.buffers.push(ir::Buffer { name: name.to_owned(), scalar, storage });
        BufferId(self.b.kernel.buffers.len() as u32 - 1)
    }

    fn site(&mut self, fault: Option<FaultKind>, message: Message, loc: Loc) -> ir::SiteId {
        self.b.kernel.sites.push(ir::Site { fault, message, loc });
        ir::SiteId(self.b.kernel.sites.len() as u32 - 1)
    }

    /// Faults unless `condition` holds, and gives the condition. Each `{}` in `text` shows the next argument.
    fn check(
        &mut self,
        condition: ir::Value,
        kind: FaultKind,
        text: &str,
        arguments: &[ir::Value],
        loc: Loc,
    ) -> ir::Value {
        let mut pieces = text.split("{}");
        let mut message = Message::default().text(pieces.next().unwrap_or(""));
        for (piece, argument) in pieces.zip(arguments) {
            message = message.hole(self.b.type_of(*argument), None).text(piece);
        }
        self.check_with(condition, kind, message, arguments.to_vec(), loc)
    }

    fn check_with(
        &mut self,
        condition: ir::Value,
        kind: FaultKind,
        message: Message,
        arguments: Vec<ir::Value>,
        loc: Loc,
    ) -> ir::Value {
        if self.b.as_constant(condition) == Some(true.into()) {
            return condition;
        }
        let site = self.site(Some(kind), message, loc);
        self.b.define(Scalar::Bool, Op::Check(Check { condition, site, arguments, thread: Vec::new() }))
    }

    fn new_vars(&mut self, ty: &Type) -> Rc<[Var]> {
        Value::zero(ty).scalars().iter().map(|zero| self.b.kernel.new_var(zero.ty)).collect()
    }

    fn all(&mut self, exprs: &[Expr], frame: &mut Frame) -> Lowered<Vec<Val>> {
        exprs.iter().map(|expr| self.expr(expr, frame)).collect()
    }

    fn scalar_of(&mut self, expr: &Expr, frame: &mut Frame) -> Lowered<ir::Value> {
        let value = self.expr(expr, frame)?;
        self.scalar(&value)
    }

    fn scalar(&mut self, value: &Val) -> Lowered<ir::Value> {
        match value {
            Val::Scalar(value) => Ok(*value),
            Val::Static(Value::Scalar(constant)) => Ok(self.b.constant(*constant)),
            Val::Static(Value::Unknown) => Err(Halt::Dependent),
            _ => Err(Halt::bug()),
        }
    }

    /// All the scalars of a value, in order.
    fn scalars(&mut self, value: &Val) -> Vec<ir::Value> {
        match value {
            Val::Scalar(value) => vec![*value],
            Val::Static(Value::Function(_)) | Val::Tile(_) => Vec::new(),
            Val::Static(value) => value.scalars().into_iter().map(|constant| self.b.constant(constant)).collect(),
            Val::Items(items) | Val::Function(_, items) => items.iter().flat_map(|item| self.scalars(item)).collect(),
            Val::View(view) => [view.region.index]
                .into_iter()
                .chain(view.dims.iter().chain(view.strides.iter().flatten()).copied())
                .collect(),
        }
    }

    fn expr(&mut self, expr: &Expr, frame: &mut Frame) -> Lowered {
        if self.b.kernel.values.len() > limits::KERNEL_VALUES || self.places.len() > limits::KERNEL_VALUES {
            let message =
                format!("with its calls inlined, this kernel passes the limit of {} operations", limits::KERNEL_VALUES);
            return Err(Diagnostic::new(Code::Limit, self.name, message).into());
        }
        let is_worth_folding = matches!(expr.kind, ExprKind::Call { .. } | ExprKind::Repeat(_) | ExprKind::Equal(_))
            || expr.ty == Type::Str;
        if expr.constant && is_worth_folding {
            // No thread could hold this, so it is a table or nothing.
            let is_table = expr.ty.size() > limits::THREAD_SCALARS;
            let mut evaluator = Evaluator::new(if is_table { limits::STEPS } else { self.trial_steps }, false)
                .with(self.definitions.cloned());
            let outcome = evaluator.eval(expr, &mut eval::Frame::default());
            self.trial_steps = self.trial_steps.min(evaluator.steps) + 100;
            if let Ok(value) = outcome {
                return Ok(Val::Static(value));
            }
        }
        let span = expr.span;
        match &expr.kind {
            ExprKind::Error => Err(Halt::Reported),
            ExprKind::Pending(..) => Err(Halt::bug()),
            ExprKind::Const(value) if value.is_unknown() || expr.ty.is_unknown() => Err(Halt::Dependent),
            ExprKind::Const(value) => Ok(Val::Static(value.clone())),
            ExprKind::Local(_) | ExprKind::Field(..) | ExprKind::Index(_) => {
                let place = self.place(expr, frame)?;
                let value = self.read(&place, &expr.ty, span, frame)?;
                self.note_use(expr, &value);
                Ok(value)
            }
            ExprKind::Items(items) => {
                let mut values = vec![Val::unit(); items.len()];
                for (at, item) in items {
                    values[*at] = self.expr(item, frame)?;
                }
                Ok(Val::Items(values.into()))
            }
            ExprKind::Repeat(item) => {
                self.within_thread(&expr.ty, span, frame)?;
                let Type::Array(_, len) = &expr.ty else { return Err(Halt::bug()) };
                Ok(Val::Items(vec![self.expr(item, frame)?; len.known().ok_or(Halt::Dependent)? as usize].into()))
            }
            ExprKind::Apply(Operation::Join, operands) => match self.all(operands, frame)?.as_slice() {
                [Val::Static(Value::Str(a)), Val::Static(Value::Str(b))]
                    if a.len() + b.len() <= limits::STRING_BYTES =>
                {
                    Ok(Val::Static(Value::Str(format!("{a}{b}").into())))
                }
                _ => Err(self.only_at_compile_time(&expr.ty, span, frame)),
            },
            ExprKind::Apply(operation, operands) => {
                self.within_thread(&expr.ty, span, frame)?;
                let operands = self.all(operands, frame)?;
                self.apply(*operation, &operands, span, frame)
            }
            ExprKind::Equal(pair) => {
                self.within_thread(&pair[0].ty, span, frame)?;
                let operands = self.all(&pair[..], frame)?;
                self.equal(&operands[0], &operands[1], &pair[0], frame).map(Val::Scalar)
            }
            ExprKind::Builtin(builtin, arguments) => self.builtin(builtin, arguments, expr, frame),
            ExprKind::Call { typed_fn, arguments, itemwise } => self.call(typed_fn, arguments, *itemwise, expr, frame),
            ExprKind::Invoke(callee, arguments) => self.invoke(callee, arguments, expr, frame),
            ExprKind::Closure(closure) => self.closure(closure, span, frame),
            ExprKind::Discard(inner) => self.place(inner, frame).map(|_| Val::unit()),
            ExprKind::Block(exprs) => exprs.iter().try_fold(Val::unit(), |_, expr| self.expr(expr, frame)),
            ExprKind::If(parts) => self.lower_if(parts, expr, frame),
            ExprKind::Loop(body) => self.lower_loop(body, expr, frame),
            ExprKind::For(counted) => self.lower_for(counted, span, frame),
            ExprKind::Break(_) | ExprKind::Continue | ExprKind::Return(_) => self.lower_exit(expr, frame),
            ExprKind::Let(pattern, value) => {
                let lowered = self.expr(value, frame)?;
                self.bind_pattern(pattern, lowered, &value.ty, span, frame).map(|()| Val::unit())
            }
            ExprKind::Assign { target, update, operands } => {
                let mut operands = self.all(operands, frame)?;
                let place = self.place(target, frame)?;
                let value = match update {
                    Some(Operation::Join) => return Err(self.only_at_compile_time(&target.ty, span, frame)),
                    Some(operation) => {
                        if target.bases().any(|base| base.ty.memory().is_some()) {
                            let loc = self.loc(target.span, frame);
                            self.updates.insert(loc);
                        }
                        operands.insert(0, self.read(&place, &target.ty, target.span, frame)?);
                        self.apply(*operation, &operands, span, frame)?
                    }
                    None => operands.swap_remove(0),
                };
                self.write(&place, &value, &target.ty, target.span, frame).map(|()| Val::unit())
            }
        }
    }

    /// The first element of these buffers.
    fn whole(&mut self, columns: Rc<[BufferId]>) -> Region {
        let (index, allowed) = (self.b.constant(0i64), self.b.constant(true));
        Region { columns, index, allowed, checked: true, interleaved: None }
    }
}
