//! The functions of the prelude that cannot be written in Kern, since they take places, formats or any rank.

use kern_frontend::names::NameKind;
use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_ir::{AtomicOp, Input, Message, Scalar};

use super::overload::flattened;
use super::{Arg, Call, State};
use crate::check::expr::place::{memory_of, with_dims};
use crate::check::expr::type_expr::Explicit;
use crate::check::wording::{count, describe};
use crate::check::{Body, LaunchForm};
use crate::limits;
use crate::tree::{Builtin, Expr};
use crate::types::{Len, Type};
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
    Given,
    Assert,
    StaticAssert,
    Print,
    Format,
    Atomic(AtomicOp),
}

/// The functions whose first argument is a memory array.
#[derive(Clone, Copy, PartialEq)]
enum View {
    Flat,
    Reshape,
    Read,
    Write,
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
    Kind::View(View::Flat) => "flat" "(view: T[..n]) -> T[n]" 1..=1 "The same elements as one row.",
    Kind::View(View::Reshape) => "reshape" "(view: T[..n], dimensions..)" 2..=ANY "The same elements in another shape. It faults unless the size is the same.",
    Kind::View(View::Read) => "read" "<const K: i64>(view: T[n], at: i64) -> [T; K]" 2..=2 "`K` neighbouring elements, with one check and in wide words.",
    Kind::View(View::Write) => "write" "(view: mut T[n], at: i64, items: [T; K])" 3..=3 "Stores neighbouring elements, with one check and in wide words.",
    Kind::Given => "given" "(parameter?: T) -> bool" 1..=1 "Whether the call gave this `?` parameter. It is a constant.",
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

    /// Whether it is about arrays, operand_mismatch those that take anything at all.
    pub fn takes_array(&self) -> bool {
        matches!(self.kind, Kind::Len | Kind::View(_))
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
        let Call { explicit, mut args, hint, span, .. } = call;
        let (name, (least, most)) = (builtin.name, builtin.arity);
        let problem = if !(least..=most).contains(&args.len()) {
            Some(format!(
                "`{name}` takes {}{}, not {}",
                if most == ANY { "at least " } else { "" },
                count(least, "argument"),
                args.len()
            ))
        } else if args.iter().any(|arg| arg.name.is_some()) {
            Some(format!("`{name}` takes its arguments by position"))
        } else {
            (explicit.len() > usize::from(builtin.kind == Kind::View(View::Read)))
                .then(|| format!("`{name}` has too many generic arguments"))
        };
        if let Some(problem) = problem {
            self.report(
                Diagnostic::new(Code::Arguments, span, problem)
                    .help(format!("the signature is `{}`", builtin.signature)),
            );
            return self.abandon(args, span);
        }
        match builtin.kind {
            Kind::Tid => self.tid(span),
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

    fn atomic(&mut self, op: AtomicOp, name: &str, mut args: Vec<Arg>, span: Span) -> Expr {
        let place = self.force(args.remove(0), &Type::OPEN);
        let operands: Vec<_> = args.into_iter().map(|arg| self.force(arg, &place.ty)).collect();
        if !place.ty.suppresses_errors() && (memory_of(&place).is_none() || place.ty.scalar().is_none()) {
            place.root().into_iter().for_each(|local| self.mark_touched(self.locals[local.0].name.span));
            let error = Diagnostic::new(
                Code::BadAtomic,
                place.span,
                format!("`{name}` takes one scalar in a writable memory array"),
            );
            let root = place.root().map(|local| &self.locals[local.0]);
            let help = match root.filter(|root| root.role == NameKind::Parameter && root.mutable) {
                Some(param) => format!(
                    "`{}` is a copy, since `mut` copies a value in and back; pass the array and the index instead",
                    param.name.text
                ),
                None => format!("name the element: `{name}(counts[i], ..)`"),
            };
            return self.fail(error.here(format!("this is {}", describe(&place.ty))).help(help));
        }
        let (true, Some(scalar)) = (self.require_writable(&place, "changed atomically"), place.ty.scalar()) else {
            return Expr::error(span);
        };
        let is_word = scalar.bytes() >= 4;
        let (suits, types) = match op {
            AtomicOp::And | AtomicOp::Or | AtomicOp::Xor => (is_word && scalar.is_int(), "32- and 64-bit integers"),
            AtomicOp::Add => (is_word || scalar.is_half(), "32- and 64-bit integers and floats of any size"),
            _ => (is_word, "32- and 64-bit integers and floats"),
        };
        if !suits {
            return self.error(Code::BadAtomic, place.span, format!("`{name}` works on {types}, not on `{scalar}`"));
        }
        let operands: Vec<_> = operands.into_iter().map(|operand| self.coerce(operand, &scalar.into())).collect();
        let ty = if op == AtomicOp::Store { Type::unit() } else { scalar.into() };
        Expr::builtin(Builtin::Atomic(op), [place].into_iter().chain(operands).collect(), ty, span)
    }

    fn view_function(
        &mut self,
        (function, name): (View, &str),
        mut args: Vec<Arg>,
        explicit: Option<&Explicit>,
        hint: &Type,
        span: Span,
    ) -> Expr {
        let view = self.force(args.remove(0), &Type::OPEN);
        let is_move = matches!(function, View::Read | View::Write);
        let Some(memory) = view.ty.memory().filter(|memory| !is_move || memory.dims.len() == 1).cloned() else {
            if !view.ty.suppresses_errors() {
                let wanted = if is_move { "a memory array of one dimension" } else { "a memory array" };
                self.error(Code::Mismatch, view.span, format!("`{name}` takes {wanted}, not {}", describe(&view.ty)));
            }
            self.skip(view.span);
            return self.abandon(args, span);
        };
        let items = (function == View::Write).then(|| args.remove(1));
        let mut operands = vec![view];
        for arg in args {
            let value = self.force(arg, &Type::OPEN);
            operands.push(self.integer(value, if is_move { "an index" } else { "a dimension" }));
        }
        let array = |len| Type::array(memory.element.clone(), len);
        let (builtin, ty) = match (function, items) {
            (View::Flat, _) => (Builtin::Flat, flattened(&operands[0].ty)),
            (View::Reshape, _) if operands.len() > limits::RANK + 1 => {
                return self.error(Code::BadType, span, format!("a memory array has 1 to {} dimensions", limits::RANK));
            }
            (View::Reshape, _) => {
                let dims =
                    operands[1..].iter().map(|dim| self.try_constant(dim).map_or(Len::Dynamic, |len| len.as_len()));
                (Builtin::Reshape, with_dims(&memory, dims.collect()))
            }
            (_, Some(items)) => {
                self.require_writable(&operands[0], "written");
                operands.push(self.expect_argument(items, &array(Len::Unknown)));
                (Builtin::Write, Type::unit())
            }
            (View::Read | View::Write, None) => match self.read_length(explicit, hint, span) {
                Some(len) => (Builtin::Read, self.within_size(array(len), span)),
                None => return Expr::error(span),
            },
        };
        Expr::builtin(builtin, operands, ty, span)
    }

    fn read_length(&mut self, explicit: Option<&Explicit>, hint: &Type, span: Span) -> Option<Len> {
        match (explicit, hint) {
            (Some(Explicit::Const(len)), _) => {
                let len = self.coerce(len.clone(), &Scalar::I64.into());
                let len = self.require_constant(&len, "the length of a `read`").as_len();
                if len.known().is_none_or(|len| len >= 0) {
                    return Some(len);
                }
                self.error(Code::BadType, span, "an array's length cannot be negative");
            }
            (Some(Explicit::Type(Type::Unknown(_), _)), _) => {}
            (None, Type::Array(_, len)) if *len != Len::Unknown || self.tentative => return Some(*len),
            _ => _ = self.error(Code::CannotInfer, span, "`read` needs to know how many elements: `read::<4>(x, at)`"),
        }
        None
    }
}
