//! The functions of the prelude that cannot be written in Kern, since they take places, formats or any rank.

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_ir::{AtomicOp, Input, Message};

use super::array_builtin::ArrayFunction;
use super::view_builtin::View;
use super::{Arg, Call, State, bitcast};
use crate::check::wording::count;
use crate::check::{Body, LaunchForm};
use crate::tree::{Builtin, Expr};
use crate::types::Type;
use crate::value::Value;

/// One of the compiler's own functions, as the reference and the editor show it.
pub struct BuiltinFunction {
    pub name: &'static str,
    pub signature: &'static str,
    pub doc: &'static str,
    /// The fewest and the most arguments that it takes.
    arity: (usize, usize),
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Tid,
    Len,
    View(View),
    Array(ArrayFunction),
    Bitcast,
    Given,
    Grad,
    Assert,
    StaticAssert,
    Print,
    Format,
    Atomic(AtomicOp),
}

macro_rules! builtins {
    ($($kind:expr => $name:literal $signature:literal $least:literal..=$most:tt $doc:literal,)*) => {
        pub const BUILTINS: &[BuiltinFunction] = &[
            $(BuiltinFunction { kind: $kind, name: $name, signature: concat!("fn ", $name, $signature), doc: $doc, arity: ($least, $most) },)*
        ];
    };
}

const ANY: usize = usize::MAX;

builtins! {
    Kind::Tid => "tid" "() -> i64" 0..=0 "The thread's index in a `threads` kernel: a tuple if it has several extents.",
    Kind::Len => "len" "(array: T[n]) -> i64" 1..=1 "The first dimension of a memory array, or the length of a value array.",
    Kind::Array(ArrayFunction::Dim) => "dim" "(view: T[..n], const axis: i64) -> i64" 2..=2 "The length of one axis of a memory array, from 0.",
    Kind::Array(ArrayFunction::Zeros) => "zeros" "<T>(lengths..)" 0..=ANY "In a host function, a new array of zeros.",
    Kind::Array(ArrayFunction::Full) => "full" "<T>(value: T, lengths..)" 1..=ANY "In a host function, a new array of one value.",
    Kind::Array(ArrayFunction::Empty) => "empty" "<T>(lengths..)" 0..=ANY "In a host function, a new array whose elements are unwritten.",
    Kind::Array(ArrayFunction::Copy) => "copy" "(view: T[..n], into?: mut T[..n])" 1..=2 "In a host function, copies an array into another of its shape, or else gives a new one.",
    Kind::View(View::Flat) => "flat" "(view: T[..n]) -> T[n]" 1..=1 "The same elements as one row.",
    Kind::View(View::Reshape) => "reshape" "(view: T[..n], dimensions..)" 2..=ANY "The same elements in another shape. It faults unless the size is the same.",
    Kind::View(View::Transpose) => "transpose" "(view: T[..rest, m, n]) -> T[..rest, n, m]" 1..=1 "The same elements, with the last two axes swapped.",
    Kind::View(View::Read) => "read" "<const K: i64>(view: T[n], at: i64) -> [T; K]" 2..=2 "`K` neighbouring elements, with one check and in wide words.",
    Kind::View(View::Write) => "write" "(view: mut T[n], at: i64, items: [T; K])" 3..=3 "Stores neighbouring elements, with one check and in wide words.",
    Kind::Bitcast => "bitcast" "<U>(value: T) -> U" 1..=1 "The same bytes as another number or value array of the same size.",
    Kind::Given => "given" "(parameter?: T) -> bool" 1..=1 "Whether the call gave this `?` parameter. It is a constant.",
    Kind::Grad => "grad" "(forward: kernel, inputs..) -> kernel" 1..=ANY "The gradient of a kernel or a host function, for the inputs that the strings name, or else for its arrays of floats.",
    Kind::Assert => "assert" "(condition: bool, format?: str, values..)" 1..=ANY "Faults unless the condition holds.",
    Kind::StaticAssert => "static_assert" "(const condition: bool, format?: str, values..)" 1..=ANY "A compile error unless the condition holds.",
    Kind::Print => "print" "(format: str, values..)" 1..=ANY "Writes one line. Each `{}` or `{:.3}` shows the next value.",
    Kind::Format => "format" "(format: str, values..) -> str" 1..=ANY "A string made at compile time, with `print`'s placeholders.",
    Kind::Atomic(AtomicOp::Add) => "atomic_add" "(place: mut T, value: T) -> T" 2..=2 "Adds atomically, and gives the old value.",
    Kind::Atomic(AtomicOp::Min) => "atomic_min" "(place: mut T, value: T) -> T" 2..=2 "Keeps the lesser, and gives the old value.",
    Kind::Atomic(AtomicOp::Max) => "atomic_max" "(place: mut T, value: T) -> T" 2..=2 "Keeps the greater, and gives the old value.",
    Kind::Atomic(AtomicOp::And) => "atomic_and" "(place: mut T, value: T) -> T" 2..=2 "Applies `&` atomically, and gives the old value.",
    Kind::Atomic(AtomicOp::Or) => "atomic_or" "(place: mut T, value: T) -> T" 2..=2 "Applies `|` atomically, and gives the old value.",
    Kind::Atomic(AtomicOp::Xor) => "atomic_xor" "(place: mut T, value: T) -> T" 2..=2 "Applies `^` atomically, and gives the old value.",
    Kind::Atomic(AtomicOp::Exchange) => "atomic_exchange" "(place: mut T, value: T) -> T" 2..=2 "Stores the value, and gives the old one.",
    Kind::Atomic(AtomicOp::CompareExchange) => "atomic_cas" "(place: mut T, expected: T, new: T) -> T" 3..=3 "Stores `new` if the bits are those of `expected`, and gives the old value.",
    Kind::Atomic(AtomicOp::Load) => "atomic_load" "(place: mut T) -> T" 1..=1 "Reads with acquire order, device-wide.",
    Kind::Atomic(AtomicOp::Store) => "atomic_store" "(place: mut T, value: T)" 2..=2 "Writes with release order, device-wide.",
}

impl BuiltinFunction {
    pub fn named(name: &str) -> Option<&'static BuiltinFunction> {
        BUILTINS.iter().find(|builtin| builtin.name == name)
    }

    /// Whether it takes a call that no function of its name accepts.
    pub(crate) fn stands_in(&self, call: &Call) -> bool {
        self.kind != Kind::Bitcast
            || matches!(&call.args[..], [only] if !bitcast::is_itemwise(only.ty(), bitcast::target(&call.explicit, call.hint)))
    }

    /// Whether it is about arrays, operand_mismatch those that take anything at all.
    pub fn takes_array(&self) -> bool {
        matches!(self.kind, Kind::Len | Kind::View(_) | Kind::Array(ArrayFunction::Copy | ArrayFunction::Dim))
    }

    /// Whether it may be called as a method of this type.
    pub fn is_method_of(&self, receiver: &Type) -> bool {
        match self.kind {
            Kind::Len => matches!(receiver, Type::Memory(_) | Type::Array(..)),
            _ => self.arity.1 > 0 && self.takes_array() == receiver.memory().is_some(),
        }
    }
}

impl Body<'_> {
    pub fn typed_argument(&mut self, arg: Arg) -> Expr {
        let expr = self.force(arg, &Type::OPEN);
        self.default_literals(expr)
    }

    pub fn expect_argument(&mut self, arg: Arg, ty: &Type) -> Expr {
        let expr = self.force(arg, ty);
        self.coerce(expr, ty)
    }

    pub fn builtin(&mut self, builtin: &BuiltinFunction, call: Call) -> Expr {
        let (Call { explicit, args, span, .. }, name, (least, most)) = (&call, builtin.name, builtin.arity);
        let is_copy = builtin.kind == Kind::Array(ArrayFunction::Copy);
        let takes_generic = builtin.signature[name.len() + "fn ".len()..].starts_with('<');
        let problem = if !(least..=most).contains(&args.len()) {
            Some(format!(
                "`{name}` takes {}{}, not {}",
                if most == ANY { "at least " } else { "" },
                count(least, "argument"),
                args.len()
            ))
        } else if is_copy {
            let names = args.iter().map(|arg| arg.name.map(|name| &*name.text));
            (!explicit.is_empty() || !names.zip([None, Some("into")]).all(|(name, wanted)| name == wanted))
                .then(|| "`copy` takes one array, and then another as `into = ..`".to_owned())
        } else if args.iter().any(|arg| arg.name.is_some()) {
            Some(format!("`{name}` takes its arguments by position"))
        } else {
            (explicit.len() > usize::from(takes_generic)).then(|| format!("`{name}` has too many generic arguments"))
        };
        if let Some(problem) = problem {
            self.report(
                Diagnostic::new(Code::Arguments, *span, problem)
                    .help(format!("the signature is `{}`", builtin.signature)),
            );
            return self.abandon(call.args, call.span);
        }
        if matches!(builtin.kind, Kind::Tid | Kind::Atomic(_))
            && self.require_thread(&format!("`{name}`"), *span).is_err()
        {
            return self.abandon(call.args, call.span);
        }
        let Call { explicit, mut args, hint, span, .. } = call;
        match builtin.kind {
            Kind::Array(function) => self.array_function(function, name, explicit.first(), args, hint, span),
            Kind::Tid => self.tid(span),
            Kind::Bitcast => self.bitcast(args.remove(0), bitcast::target(&explicit, hint), span),
            Kind::Grad => self.grad(args, span),
            Kind::Given => self.given(&args[0], span),
            Kind::Len => {
                let array = self.force(args.remove(0), &Type::OPEN);
                Expr { span, ..self.len_of(array, "`len` takes an array") }
            }
            Kind::Assert => self.assertion(args, false, span),
            Kind::StaticAssert => self.static_assertion(args, span),
            Kind::Print => match self.message(args, span) {
                Some((message, values)) => Expr::builtin(Builtin::Print(message), values, Type::unit(), span),
                None => Expr { ty: Type::unit(), ..Expr::error(span) },
            },
            Kind::Format => match self.message(args, span) {
                Some((message, values)) => Expr::builtin(Builtin::Format(message), values, Type::Str, span),
                None => Expr::known(Value::Unknown, Type::Str, span),
            },
            Kind::Atomic(op) => self.atomic(op, name, args, span),
            Kind::View(function) => self.view_function((function, name), args, explicit.first(), hint, span),
        }
    }

    fn tid(&mut self, span: Span) -> Expr {
        let axis = |axis: usize| Expr::builtin(Builtin::Input(Input::Tid(axis as u32)), Vec::new(), Type::I64, span);
        let help = match (self.tid_rank, self.launch) {
            (Some(0), _) => return Expr::error(span),
            (Some(1), _) => return axis(0),
            (Some(rank), _) => {
                return Expr::items((0..rank).map(axis), Type::Tuple(vec![Type::I64; rank].into()), span);
            }
            (None, LaunchForm::Tiles) => "a tile kernel runs once for each block, which is `block_idx`",
            (None, LaunchForm::Blocks(_)) => "in block form, write `block_idx.x * block_dim.x + thread_idx.x`",
            (None, _) => {
                "call it there, and pass the index on; a `grid` kernel has `block_idx` and `thread_idx` instead"
            }
        };
        self.fail(
            Diagnostic::new(Code::WrongForm, span, "`tid()` belongs in the body of a `threads` kernel").help(help),
        )
    }

    fn given(&mut self, arg: &Arg, span: Span) -> Expr {
        match (&arg.state, arg.binding.as_ref().and_then(|binding| binding.given)) {
            (State::Absent, _) => Expr::bool(Some(false), span),
            (_, Some(is_known)) => Expr::bool(is_known.then_some(true), span),
            (State::Checked(expr), None) if expr.ty.suppresses_errors() => Expr::bool(None, span),
            _ => Expr {
                ty: Type::BOOL,
                ..self.error(
                    Code::Arguments,
                    arg.span,
                    "`given` takes the name of a parameter that is declared with `?`",
                )
            },
        }
    }

    /// `assert`, or the library's check of `bounds`.
    pub fn assertion(&mut self, mut args: Vec<Arg>, bounds: bool, span: Span) -> Expr {
        let condition = self.expect_argument(args.remove(0), &Type::BOOL);
        let ty = if bounds { Type::BOOL } else { Type::unit() };
        let message = if args.is_empty() {
            Some((Message::default().text("assertion failed"), Vec::new()))
        } else {
            self.message(args, span)
        };
        let Some((message, values)) = message else { return Expr { ty, ..Expr::error(span) } };
        Expr::builtin(Builtin::Assert { message, bounds }, [condition].into_iter().chain(values).collect(), ty, span)
    }

    fn static_assertion(&mut self, mut args: Vec<Arg>, span: Span) -> Expr {
        let condition = self.expect_argument(args.remove(0), &Type::BOOL);
        let message = if args.is_empty() { None } else { self.message(args, span) };
        let holds = self.require_constant(&condition, "the condition of `static_assert`").as_bool();
        // Past an `if` on an unknown constant, it is not known whether any instance gets here.
        if holds == Some(false) && !self.undecided {
            let text =
                message.map(|(message, values)| Expr::builtin(Builtin::Format(message), values, Type::Str, span));
            let text = text.map(|text| self.require_constant(&text, "the message of `static_assert`"));
            let reason = text.as_ref().and_then(Value::as_str).map_or(String::new(), |text| format!(": {text}"));
            self.report(
                Diagnostic::new(Code::StaticAssert, condition.span, format!("static assertion failed{reason}"))
                    .here("this is false"),
            );
        }
        Expr::unit(span)
    }
}
