//! Gradients. The forward is lowered a second time with *hooks*, which are named operations that tell `kern_grad` what
//! the source says about derivatives.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use kern_frontend::{Code, Diagnostic, Sources};
use kern_grad::{Derivative, Derivatives, Reason, Refusal};
use kern_grammar::{FileId, Span};
use kern_ir::{self as ir, Block, Group, Kernel, Loc, Op, Operation, Signature, Stmt};
use kern_typeck::kernel::{Gradient, TypedKernel};
use kern_typeck::tree::{Backward, Rule, RuleBody};
use kern_typeck::types::Type;
use kern_typeck::value::Value;

use crate::host::Caller;
use crate::place::assemble;
use crate::{Frame, Halt, Lowered, Lowering, Options, Outcome, Val, variants};

/// Where a lowering with hooks notes the derivatives of what it calls.
pub type Hooks = Rc<RefCell<Derivatives>>;

fn kernel_of(outcome: Outcome) -> Lowered<Arc<Kernel>> {
    let errors = outcome.diagnostics.into_iter().filter(Diagnostic::is_error);
    outcome.kernel.map(Arc::new).ok_or_else(|| Halt::Errors(errors.collect()))
}

/// The gradient, under the key of a signature that is its own unless it has strides.
pub fn lower(gradient: &Gradient, signature: &Signature, sources: &Sources, options: Options) -> Lowered<Kernel> {
    if let Some(param) = signature.interface().parts.iter().position(|part| part.layout.is_some()) {
        return Err(Halt::NeedsCopy(param));
    }
    let typed =
        gradient.forward.typed.iter().flat_map(TypedKernel::variants).nth(gradient.variant).ok_or(Halt::Reported)?;
    let (hooks, options) = (Hooks::default(), Options { index: false, ..options });
    let forward = kernel_of(variants::variant(typed, typed.signature.clone(), Caller::default(), sources, options)?)?;
    note(&forward, typed, typed.signature.clone(), Caller::default().with_hooks(&hooks), sources, options)?;
    let refused = |refusal| Halt::from(explain(refusal, gradient.span, typed.name, sources));
    let mut kernel = kern_grad::gradient(&forward, hooks.take(), &gradient.paths).map_err(refused)?;
    if kernel.signature.params.len() != signature.params.len() {
        let message = "a host function that takes a function cannot declare a gradient";
        return Err(Diagnostic::new(Code::BadGradient, gradient.span.unwrap_or(typed.name), message).into());
    }
    kernel.rename(&signature.key, "");
    Ok(kernel)
}

/// Notes in the caller's hooks where the gradient of a kernel comes from.
pub fn note(
    kernel: &Arc<Kernel>,
    typed: &TypedKernel,
    signature: Signature,
    caller: Caller,
    sources: &Sources,
    options: Options,
) -> Lowered<()> {
    let Some(hooks) = caller.hooks.clone().filter(|hooks| !hooks.borrow().has(kernel)) else { return Ok(()) };
    let derivative = match typed.backward.as_ref().map(|supplied| supplied.get()) {
        _ if typed.gradient.is_some() => Derivative::None,
        Some(Some(backward)) => {
            let backward = backward.typed.as_ref().ok_or(Halt::Reported)?;
            Derivative::Supplied(kernel_of(variants::lower(backward, sources, options))?)
        }
        Some(None) if !sources.file(typed.name.file).standard => return Err(Halt::Reported),
        _ => Derivative::Derived(kernel_of(variants::variant(typed, signature, caller, sources, options)?)?),
    };
    hooks.borrow_mut().insert(kernel, derivative);
    Ok(())
}

fn explain(Refusal { reason, key, places }: Refusal, asked: Option<Span>, name: Span, sources: &Sources) -> Diagnostic {
    let is_users = |file: FileId| (file.0 as usize) < sources.module_count() && !sources.file(file).standard;
    let spans = places.iter().map(|place| Span { file: FileId(place.file), start: place.start, end: place.end });
    let mut spans: Vec<_> = spans.filter(|span| is_users(span.file)).collect();
    spans.dedup();
    let is_in_library = places.first().is_some_and(|place| !is_users(FileId(place.file)));
    let (message, help) = match &reason {
        Reason::Block if is_in_library => (
            "this call has no gradient, since the threads of its blocks work together".to_owned(),
            "of `device`, only the sums, `dot` and the scans of sums have one: find indices with the others, and gather",
        ),
        Reason::Block => (
            format!("`{key}` has `block(..)`, so its gradient cannot be derived"),
            "write it with `threads(..)` or with tiles, or supply its gradient with `#[backward(..)]`",
        ),
        Reason::Atomic => (
            "this atomic carries a gradient, and only `atomic_add` has one".to_owned(),
            "choose an index in one kernel and gather in the next, or pass it `no_grad(..)`",
        ),
        Reason::OldValue => (
            "a gradient depends on this atomic's old value, which a second run would not repeat".to_owned(),
            "store the old value in one kernel, and use it in the next",
        ),
        Reason::Bitcast => (
            "a gradient passes through this `bitcast`, and bits have no derivative".to_owned(),
            "put it in a function with `#[backward(..)]`, or pass it `no_grad(..)`",
        ),
        Reason::Narrow => (
            "a gradient passes through this array, whose elements are too narrow to have one".to_owned(),
            "keep the array in 16 bits or more, or store `no_grad(..)`",
        ),
        Reason::HostRead => (
            "the host has read this number from an array, so its gradient would be lost".to_owned(),
            "leave it on the device, as an array of rank 0, or say that it has no gradient with `no_grad(..)`",
        ),
        Reason::Twice => (
            "this calls a gradient, and there is no gradient of a gradient".to_owned(),
            "write the first derivative as a kernel, and call that",
        ),
        Reason::Backward(problem) => (
            format!("`{key}` does not serve as a `#[backward]`: {problem}"),
            "it takes the forward's parameters by their names, and each one's gradient as `grad_NAME`",
        ),
    };
    // What is wrong with a whole kernel is shown where it is called, if it is.
    let primary = if matches!(reason, Reason::Block | Reason::Twice) && !is_in_library && spans.len() > 1 {
        spans.remove(1)
    } else if spans.is_empty() {
        name
    } else {
        spans.remove(0)
    };
    let code = if matches!(reason, Reason::Backward(_)) { Code::BadBackward } else { Code::NoDerivative };
    let error = spans
        .into_iter()
        .take(3)
        .fold(Diagnostic::new(code, primary, message), |error, span| error.label(span, "on the way"));
    asked.into_iter().fold(error, |error, span| error.label(span, "the gradient is asked for here")).help(help)
}

impl Lowering<'_> {
    /// A named operation whose results are `copies`, with its expansion before those are made.
    fn hook(
        &mut self,
        (name, arguments): (&str, usize),
        operands: &[ir::Value],
        mut expansion: Block,
        copied: &[ir::Value],
        loc: Loc,
    ) -> Vec<ir::Value> {
        let copies: Vec<_> = copied.iter().map(|value| self.b.kernel.new_value(self.b.type_of(*value))).collect();
        expansion.extend(
            copies.iter().zip(copied).map(|(copy, value)| Stmt::Let(*copy, Op::AssumeUniform(Group::Warp(1), *value))),
        );
        let mut operation = Operation::new(name);
        operation.constants.push(arguments as i64);
        let markers = [(); 2].map(|()| {
            self.places.push(self.places[loc.index()].clone());
            Loc(self.places.len() as u32 - 1)
        });
        self.b.named(operation, operands, expansion, &copies, markers);
        copies
    }

    /// A number that is about to be taken as another type.
    pub(super) fn hook_bits(&mut self, value: ir::Value, span: Span, frame: &Frame) -> ir::Value {
        if self.hooks.is_none() || self.b.as_constant(value).is_some() {
            return value;
        }
        let loc = self.loc(span, frame);
        self.hook(("bitcast", 0), &[value], Block::new(), &[value], loc)[0]
    }

    /// Runs a function that says what its derivative is, and gives its result with that hooked on.
    pub(super) fn run_with_backward(&mut self, backward: &Backward, frame: &mut Frame) -> Lowered {
        let hooks = self.hooks.take();
        let result = self.run(frame).and_then(|result| self.hook_result(backward, result, frame));
        self.hooks = hooks;
        result
    }

    fn without_gradient(&mut self, value: &Val, frame: &Frame) -> Lowered {
        let loc = frame.call.unwrap_or(Loc::KERNEL);
        Ok(match value {
            &Val::Scalar(it) if self.b.as_constant(it).is_none() => {
                Val::Scalar(self.hook(("no_grad", 0), &[it], Block::new(), &[it], loc)[0])
            }
            Val::Items(items) => {
                Val::Items(items.iter().map(|item| self.without_gradient(item, frame)).collect::<Lowered<_>>()?)
            }
            Val::Function(closure, captures) => Val::Function(
                closure.clone(),
                captures.iter().map(|it| self.without_gradient(it, frame)).collect::<Lowered<_>>()?,
            ),
            Val::Tile(_) => {
                let item = &mut |this: &mut Self, items: &[Val]| this.without_gradient(&items[0], frame);
                self.map_tiles(std::slice::from_ref(value), item, frame.typed_fn.body.span, frame)?
            }
            _ => value.clone(),
        })
    }

    fn hook_result(&mut self, backward: &Backward, result: Val, frame: &mut Frame) -> Lowered {
        let (span, loc) = (frame.typed_fn.body.span, frame.call.unwrap_or(Loc::KERNEL));
        let argument = |this: &mut Self, at: usize, ty: &Type| {
            this.read(&frame.locals[&frame.typed_fn.params[at].local], ty, span, frame)
        };
        let rule = match backward {
            Backward::Zero => return self.without_gradient(&result, frame),
            Backward::One => {
                let operands = [argument(self, 0, &Type::OPEN).and_then(|it| self.scalar(&it))?, self.scalar(&result)?];
                return Ok(Val::Scalar(self.hook(("convert", 1), &operands, Block::new(), &operands[1..], loc)[0]));
            }
            Backward::Rule(rule) => rule,
        };
        let results = self.scalars(&result);
        if !results.iter().any(|value| self.b.type_of(*value).is_float()) {
            return Ok(result);
        }
        let arguments =
            rule.params.iter().enumerate().map(|(at, ty)| argument(self, at, ty)).collect::<Lowered<_>>()?;
        let arguments = self.scalars(&Val::Items(arguments));
        self.b.open();
        self.rule(rule, &arguments, &results, loc, frame)?;
        let (expansion, operands) = (self.b.close(), [&arguments[..], &results].concat());
        let mut copies = self.hook(("backward", arguments.len()), &operands, expansion, &results, loc).into_iter();
        assemble(&rule.result, &mut || copies.next())
    }

    /// The operation `rule`, which takes the arguments and a stand-in for each result's gradient.
    fn rule(
        &mut self,
        rule: &Rule,
        arguments: &[ir::Value],
        results: &[ir::Value],
        loc: Loc,
        frame: &Frame,
    ) -> Lowered<()> {
        let RuleBody { typed_fn, given, result } = rule.body.get().ok_or(Halt::Reported)?;
        let stand_in = |value: &ir::Value| {
            let var = self.b.kernel.new_var(self.b.type_of(*value));
            self.b.get(var)
        };
        let inputs: Vec<_> = arguments.iter().copied().chain(results.iter().map(stand_in)).collect();
        let (mut callee, mut scalars) =
            (Frame::new(typed_fn, Some(loc), frame.depth + 1, result), inputs.iter().copied());
        self.b.open();
        for (param, ty) in typed_fn.params.iter().zip(rule.params.iter().chain([&rule.result])) {
            self.bind(param.local, assemble(ty, &mut || scalars.next())?, ty, false, typed_fn.body.span, &mut callee)?;
        }
        let gradients = self.run(&mut callee)?;
        let gradient = |(at, ty): (usize, &Type)| match given.binary_search(&at) {
            Ok(_) if given.len() == 1 => Ok(gradients.clone()),
            Ok(item) => gradients.item(item),
            Err(_) => Ok(Val::Static(Value::zero(ty))),
        };
        let outputs = Val::Items(rule.params.iter().enumerate().map(gradient).collect::<Lowered<_>>()?);
        let (outputs, body) = (self.scalars(&outputs), self.b.close());
        self.hook(("rule", 0), &inputs, body, &outputs, loc);
        Ok(())
    }
}
