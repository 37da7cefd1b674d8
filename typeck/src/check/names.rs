//! What a path means in an expression.

use std::sync::Arc;

use kern_frontend::names::{Entry, NameKind, Namespace, Target, suggest};
use kern_frontend::{Code, Diagnostic, nearest};
use kern_grammar::{FileId, Span, ast};
use kern_ir::{Constant, Float8, Input, Scalar};

use super::call::overload_set::OverloadSet;
use super::scope::{Binding, Meaning};
use super::{Body, BuiltinFunction, Def, LaunchForm};
use crate::kernel::KernelValue;
use crate::tree::{Builtin, Expr, ExprKind};
use crate::types::{Bound, Type};
use crate::value::{Shared, Value};

/// The names that say where a thread is.
#[derive(Clone, Copy)]
enum ThreadIndex {
    ThreadIdx,
    BlockIdx,
    BlockDim,
    GridDim,
}

impl ThreadIndex {
    fn named(name: &str) -> Option<ThreadIndex> {
        use ThreadIndex::*;
        INDEX_NAMES.iter().position(|known| *known == name).map(|at| [ThreadIdx, BlockIdx, BlockDim, GridDim][at])
    }
}

pub const INDEX_NAMES: [&str; 4] = ["thread_idx", "block_idx", "block_dim", "grid_dim"];

/// What a name is, if the language has it without a declaration.
pub fn built_in_kind(name: &str) -> Option<NameKind> {
    let is_type = Scalar::from_name(name).is_some()
        || name == "str"
        || Float8::from_name(name).is_some()
        || Bound::named(name).is_some();
    let constant = || ThreadIndex::named(name).map(|_| NameKind::Constant);
    BuiltinFunction::named(name).map(|_| NameKind::Function).or_else(constant).or(is_type.then_some(NameKind::Type))
}

/// What stands before the last name of a path.
pub enum Qualifier {
    None,
    Module(FileId),
    Type(Type),
    Intrinsic,
    Error,
}

/// What a call's name leads to.
pub enum Callee {
    /// An overload set, and the compiler's own function that stands behind it, if one does.
    Functions {
        set: Arc<OverloadSet>,
        builtin: Option<&'static BuiltinFunction>,
    },
    /// In a host function: kernels, and what the name means if none of them takes the call.
    Kernels {
        values: Vec<KernelValue>,
        functions: Option<Box<Callee>>,
    },
    Value(Expr),
    Intrinsic,
}

/// As a value, a name means a fallback only if it means nothing else.
fn without_fallbacks(mut defs: Vec<Shared<Def>>) -> Vec<Shared<Def>> {
    if defs.iter().any(|def| !def.is_fallback()) {
        defs.retain(|def| !def.is_fallback());
    }
    defs
}

pub fn absent_dimension(span: Span, name: &str) -> Diagnostic {
    Diagnostic::new(Code::Absent, span, format!("`{name}` is used, but a launch may leave out each array that has it"))
        .here("absent here")
        .help("put the use under `if given(..)` of such an array, or take the dimension from one that is always given")
}

pub fn absent(span: Span, name: &str) -> Diagnostic {
    Diagnostic::new(Code::Absent, span, format!("`{name}` is used, but the call leaves it out"))
        .here("absent here")
        .help(format!("put the use under `if given({name})`, or give `{name}` a default"))
}

impl Body<'_> {
    pub fn qualifier(&mut self, path: &ast::Path) -> Qualifier {
        let mut qualifier = Qualifier::None;
        for name in &path.segments[..path.segments.len() - 1] {
            let module = self.checker.names.scope(self.module).modules.get(&name.text).copied();
            qualifier = match (qualifier, module) {
                (Qualifier::None, _) if &*name.text == "intrinsic" && self.is_standard() => Qualifier::Intrinsic,
                (Qualifier::None, Some((module, import))) if self.type_binding(name.span).is_none() => {
                    self.mark_used(import);
                    let start = module.map(|file| Span { file, start: 0, end: 0 });
                    self.note(name.span, start, NameKind::Module, None);
                    module.map_or(Qualifier::Error, Qualifier::Module)
                }
                (Qualifier::None, _) if !self.names_type(name) => {
                    self.unknown_module(name);
                    Qualifier::Error
                }
                (Qualifier::Error, _) => Qualifier::Error,
                (outer, _) => Qualifier::Type(self.named_type(outer, name, &[], name.span)),
            };
        }
        qualifier
    }

    /// The items that the last name of a path may mean. They count as used.
    pub fn entries(&mut self, qualifier: &Qualifier, name: &str, namespace: Namespace) -> Vec<Entry> {
        match qualifier {
            Qualifier::None => {
                let entries: Vec<_> = self.checker.names.visible(self.module, name, namespace).cloned().collect();
                entries.iter().filter_map(|entry| entry.import).for_each(|import| self.mark_used(import));
                entries
            }
            Qualifier::Module(module) => self.checker.names.exports(*module, name, namespace).cloned().collect(),
            Qualifier::Error => vec![Entry { target: Target::Error, public: true, import: None }],
            Qualifier::Type(_) | Qualifier::Intrinsic => Vec::new(),
        }
    }

    /// The items that a path may mean as a value, or `None` if one of them failed to parse or import.
    pub fn value_defs(&mut self, qualifier: &Qualifier, name: &ast::Name) -> Option<Vec<Shared<Def>>> {
        let nested = self
            .bindings(name.span)
            .filter_map(|binding| if let Meaning::Item(def) = &binding.meaning { Some(def) } else { None });
        let mut defs: Vec<Shared<Def>> = Vec::new();
        // The functions of one block overload, and hide all others.
        for def in nested {
            if defs.first().is_some_and(|first| !first.is_function() || !def.is_function() || first.block != def.block)
            {
                break;
            }
            defs.push(def.clone());
        }
        if defs.first().is_none_or(|def| def.is_kernel()) {
            for entry in self.entries(qualifier, &name.text, Namespace::Values) {
                defs.push(self.checker.def(&entry)?.clone());
            }
        }
        Some(defs)
    }

    /// The innermost binding of a path that is one name, unless that is an item.
    pub fn binding(&self, path: &ast::Path) -> Option<Binding> {
        let binding = self.bindings(path.last().span).next()?;
        (!matches!(binding.meaning, Meaning::Item(_))).then(|| binding.clone())
    }

    /// Whether a path that stands as a value names functions, which need a type to choose among them.
    pub fn names_functions(&mut self, path: &ast::Path) -> Option<Vec<Shared<Def>>> {
        if self.binding(path).is_some() {
            return None;
        }
        let qualifier = self.qualifier(path);
        let mut defs = without_fallbacks(self.value_defs(&qualifier, path.last())?);
        let is_function =
            defs.first()?.is_function() || defs[0].is_kernel() && defs.iter().any(|def| def.is_function());
        defs.retain(|def| def.is_function());
        is_function.then_some(defs)
    }

    pub fn path(&mut self, path: &ast::Path, hint: &Type) -> Expr {
        let name = path.last();
        if let Some(binding) = self.binding(path) {
            self.reject_generics(path);
            return self.use_binding(name, &binding);
        }
        let qualifier = self.qualifier(path);
        let Some(defs) = self.value_defs(&qualifier, name).map(without_fallbacks) else {
            return Expr::error(path.span);
        };
        let mut kernels: Vec<_> = defs.iter().filter(|def| def.is_kernel()).cloned().collect();
        if self.bindings(name.span).next().is_some() {
            kernels.truncate(1);
        }
        let wants_function = matches!(hint, Type::Function(_)) && defs.iter().any(|def| def.is_function());
        match (defs.first(), qualifier) {
            (Some(def), _) if NameKind::of(def) == NameKind::Constant => {
                self.reject_generics(path);
                let value = self.constant_item(def, path.span);
                self.note(name.span, Some(def.span()), NameKind::Constant, Some(&value));
                value
            }
            (Some(_), _) if !kernels.is_empty() && !wants_function => self.kernel_path(&kernels, path),
            (Some(_), _) => self.function_value(path, hint),
            (None, Qualifier::Type(ty)) => self.associated(&ty, name, path.span),
            (None, Qualifier::None) if let Some(index) = ThreadIndex::named(&name.text) => {
                self.thread_index(index, name)
            }
            (None, qualifier) => self.unknown_name(&qualifier, name, "value"),
        }
    }

    fn reject_generics(&mut self, path: &ast::Path) {
        if !path.generics.is_empty() {
            self.error(Code::Arguments, path.span, format!("`{}` takes no generic arguments", path.last().text));
        }
    }

    pub fn use_binding(&mut self, name: &ast::Name, binding: &Binding) -> Expr {
        self.mark_used(binding.span);
        self.note_binding(name.span, binding);
        match &binding.meaning {
            Meaning::Local(local) => self.local(*local, name.span),
            Meaning::Const(value) => Expr { span: name.span, ..Expr::clone(value) },
            Meaning::Absent if binding.role == NameKind::Dimension => {
                self.fail(absent_dimension(name.span, &name.text))
            }
            Meaning::Absent => self.fail(absent(name.span, &name.text)),
            Meaning::Item(_) | Meaning::Unreachable => self.fail(
                Diagnostic::new(
                    Code::RunTimeCapture,
                    name.span,
                    format!("`{}` has a value only at run time", name.text),
                )
                .here("captured here, at compile time")
                .label(binding.span, "declared here")
                .help("an item captures constants alone: make it a `const`, or pass it as a parameter"),
            ),
        }
    }

    /// What a call of `path` calls. `home` is the module of a method's receiver.
    pub fn callee(&mut self, path: &ast::Path, home: Option<FileId>) -> Option<Callee> {
        let name = path.last();
        let holds_function = |binding: &&Binding| match &binding.meaning {
            meaning if self.holds_kernel(meaning) => true,
            Meaning::Local(local) => matches!(self.locals[local.0].ty, Type::Function(_)),
            Meaning::Const(value) => matches!(value.ty, Type::Function(_)),
            Meaning::Item(def) => def.is_function() || def.is_kernel() && self.is_on_host(),
            Meaning::Absent | Meaning::Unreachable => false,
        };
        let held = self.bindings(name.span).find(holds_function);
        if let Some(binding) = held.filter(|binding| !matches!(binding.meaning, Meaning::Item(_))).cloned() {
            return Some(Callee::Value(self.use_binding(name, &binding)));
        }
        let qualifier = self.qualifier(path);
        if matches!(qualifier, Qualifier::Intrinsic) {
            return Some(Callee::Intrinsic);
        }
        let Some(set) = self.overload_set(&qualifier, name, home) else {
            return Some(Callee::Value(Expr::error(path.span)));
        };
        let defs = &set.defs;
        let builtin = BuiltinFunction::named(&name.text).filter(|_| path.segments.len() == 1);
        let values = self.kernels_named(path);
        if !values.is_empty() {
            let functions = (builtin.is_some() || !defs.is_empty()).then(|| Callee::Functions { set, builtin }.into());
            return Some(Callee::Kernels { values, functions });
        }
        match &set.other {
            Some(def) if NameKind::of(def) == NameKind::Constant => {
                let value = self.path(path, &Type::OPEN);
                if matches!(value.ty, Type::Function(_)) || defs.is_empty() && builtin.is_none() {
                    return Some(Callee::Value(value));
                }
            }
            // It is a binding whose error has been reported.
            Some(_) if self.is_on_host() && defs.is_empty() => return Some(Callee::Value(Expr::error(path.span))),
            Some(def) if defs.is_empty() && builtin.is_none() => {
                let what = if def.is_host_function() { "host function" } else { "kernel" };
                let error = Diagnostic::new(Code::Misplaced, path.span, format!("`{}` is a {what}", name.text))
                    .label(def.span(), "declared here")
                    .help("only the host and a `host fn` can launch it; put the code that both need in a `fn`");
                return Some(Callee::Value(self.fail(error)));
            }
            _ => {}
        }
        if builtin.is_some() || !defs.is_empty() {
            return Some(Callee::Functions { set, builtin });
        }
        self.binding(path).map(|binding| Callee::Value(self.use_binding(name, &binding)))
    }

    /// `T::MAX` and its kin.
    fn associated(&mut self, ty: &Type, name: &ast::Name, span: Span) -> Expr {
        const NAMES: [&str; 7] = ["MIN", "MAX", "BITS", "NAME", "INFINITY", "NAN", "EPSILON"];
        if matches!(ty, Type::Unknown(_) | Type::Param(_)) {
            return Expr::known(Value::Unknown, Type::DEPENDENT, span);
        }
        if let (Type::Float8(format), "MIN" | "MAX" | "BITS" | "NAME") = (ty, &*name.text) {
            let bits = |value| Constant::from_bits(Scalar::U8, format.encode(value).into()).into();
            return match &*name.text {
                "BITS" => Expr::known(Value::untyped(8), Type::Int, span),
                "NAME" => Expr::known(Value::Str(format.name().into()), Type::Str, span),
                limit => Expr::known(bits(if limit == "MAX" { f64::MAX } else { f64::MIN }), ty.clone(), span),
            };
        }
        let known = &NAMES[..if ty.is_float() { 7 } else { 4 * usize::from(ty.scalar().is_some()) }];
        let Some(scalar) = ty.scalar().filter(|_| known.contains(&&*name.text)) else {
            let error =
                Diagnostic::new(Code::UnknownName, name.span, format!("`{ty}` has no constant `{}`", name.text));
            return self.fail(suggest(error, name, nearest(&name.text, known.iter().copied())));
        };
        let float = |value| Constant::from_float(scalar, value);
        let constant = match (&*name.text, scalar.is_float()) {
            ("BITS", _) => return Expr::known(Value::untyped(scalar.bits().into()), Type::Int, span),
            ("NAME", _) => return Expr::known(Value::Str(scalar.name().into()), Type::Str, span),
            ("MIN", false) => Constant::from_int(scalar, scalar.range().0),
            ("MAX", false) => Constant::from_int(scalar, scalar.range().1),
            ("MIN", _) => Constant::from_bits(scalar, float(f64::NEG_INFINITY).bits - 1),
            ("MAX", _) => Constant::from_bits(scalar, float(f64::INFINITY).bits - 1),
            ("INFINITY", _) => float(f64::INFINITY),
            ("NAN", _) => float(f64::NAN),
            _ => float(Constant::from_bits(scalar, float(1.0).bits + 1).as_float() - 1.0),
        };
        let value = Expr::known(constant.into(), ty.clone(), span);
        self.note(name.span, None, NameKind::Constant, Some(&value));
        value
    }

    /// Notes that the code needs a block, and gives its shape if that is known.
    pub fn needs_block(&mut self, what: &str, span: Span) -> Result<Option<[u32; 3]>, Expr> {
        self.uses_launch = true;
        match self.launch {
            LaunchForm::Blocks(block) => Ok(Some(block)),
            LaunchForm::Unknown if self.tentative || !self.closures.is_empty() => Ok(None),
            LaunchForm::Unknown => {
                let message = format!("{what} belongs to a kernel's block, so it is no constant here");
                Err(self.error(Code::NotConstant, span, message))
            }
            LaunchForm::Tiles => {
                let what = if self.is_standard() { "this call" } else { what };
                let message = format!("{what} belongs to a block's threads, which a tile kernel does not see");
                let help = "work on whole tiles, or give the kernel threads with `grid(..) block(..)`";
                Err(self.fail(Diagnostic::new(Code::WrongForm, span, message).help(help)))
            }
            LaunchForm::Host => {
                let what = if self.is_standard() { "this call" } else { what };
                Err(self.error(Code::NeedsKernel, span, format!("{what} needs a block, and a host function has none")))
            }
            LaunchForm::Flat => {
                let what = if self.is_standard() { "this call" } else { what };
                let error = Diagnostic::new(
                    Code::WrongForm,
                    span,
                    format!("{what} needs a block, and a `threads` kernel has none"),
                );
                Err(self.fail(error.help("use `tid()` for the thread's index, or launch with `grid(..) block(..)`")))
            }
        }
    }

    fn thread_index(&mut self, index: ThreadIndex, name: &ast::Name) -> Expr {
        let span = name.span;
        let of_grid = self.launch == LaunchForm::Tiles && matches!(index, ThreadIndex::BlockIdx | ThreadIndex::GridDim);
        self.uses_launch = true;
        let block = match if of_grid { Ok(None) } else { self.needs_block(&format!("`{}`", name.text), span) } {
            Ok(block) => block,
            Err(error) => return error,
        };
        let axis = |axis: u32| {
            let builtin = match index {
                ThreadIndex::ThreadIdx => Builtin::Input(Input::ThreadIdx(axis)),
                ThreadIndex::BlockIdx => Builtin::Input(Input::BlockIdx(axis)),
                ThreadIndex::GridDim => Builtin::GridDim(axis as usize),
                ThreadIndex::BlockDim => {
                    let extent = block.map_or(Value::Unknown, |block| i64::from(block[axis as usize]).into());
                    return (axis as usize, Expr::known(extent, Type::I64, span));
                }
            };
            (axis as usize, Expr::builtin(builtin, Vec::new(), Type::I64, span))
        };
        let index = Expr::new(ExprKind::Items((0..3).map(axis).collect()), Type::dim3(), span);
        self.note(span, None, NameKind::Constant, Some(&index));
        index
    }
}
