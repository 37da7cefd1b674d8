//! What a path means in an expression.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic, Modules, nearest};
use kern_grammar::{FileId, Span, ast};
use kern_ir::{Constant, Input, Scalar};

use super::items::{Entry, Target, name_kind, suggest};
use super::overload_set::OverloadSet;
use super::scope::{Binding, Meaning};
use super::{BUILTINS, Body, Def, Launch};
use crate::NameKind;
use crate::tree::{Builtin, Expr, ExprKind};
use crate::types::{Field, Struct, Type};
use crate::value::{Shared, Value};

const INDEX_NAMES: [&str; 4] = ["thread_idx", "block_idx", "block_dim", "grid_dim"];

/// Names from CUDA, C, Triton and Python, each with what Kern calls it.
const FOREIGN_NAMES: &[(&str, &str)] = &[
    ("threadIdx", "thread_idx"),
    ("blockIdx", "block_idx"),
    ("blockDim", "block_dim"),
    ("gridDim", "grid_dim"),
    ("warpSize", "32"),
    ("__syncthreads", "barrier"),
    ("syncthreads", "barrier"),
    ("__syncwarp", "coop::this_warp().sync"),
    ("__threadfence", "fence"),
    ("atomicAdd", "atomic_add"),
    ("atomicMin", "atomic_min"),
    ("atomicMax", "atomic_max"),
    ("atomicAnd", "atomic_and"),
    ("atomicOr", "atomic_or"),
    ("atomicXor", "atomic_xor"),
    ("atomicExch", "atomic_exchange"),
    ("atomicCAS", "atomic_cas"),
    ("__popc", "count_ones"),
    ("__clz", "leading_zeros"),
    ("__brev", "reverse_bits"),
    ("__expf", "fast::exp"),
    ("__logf", "fast::log"),
    ("fabs", "abs"),
    ("fabsf", "abs"),
    ("fmin", "min"),
    ("fminf", "min"),
    ("fmax", "max"),
    ("fmaxf", "max"),
    ("ln", "log"),
    ("cdiv", "div_ceil"),
    ("printf", "print"),
    ("println", "print"),
    ("True", "true"),
    ("False", "false"),
    ("M_PI", "PI"),
    ("INFINITY", "f32::INFINITY"),
    ("NAN", "f32::NAN"),
];

/// Help for a name from elsewhere that no one word of Kern's can replace.
fn advice(name: &str, what: &str) -> Option<String> {
    let collective = |call: &str| format!("with `use coop;`, write `coop::this_warp().{call}`");
    Some(match name {
        "range" => "count with `for i in 0..n`, or `for i in a..b step s`".into(),
        "enumerate" | "iter" => "write `for v in x`, or `for i in 0..len(x)`".into(),
        "math" | "np" | "numpy" | "std" => "`exp`, `sqrt` and the like need no prefix".into(),
        "tl" | "wp" | "cuda" => "an element is `x[i]`, and the thread's index is `tid()` or `thread_idx.x`".into(),
        "vec2" | "vec3" | "vec4" | "make_float2" | "make_float3" | "make_float4" if what == "function" => {
            "a vector is an array, and is written `[x, y, z]`".into()
        }
        "__shfl_sync" => collective("shuffle(v, rank)"),
        "__shfl_up_sync" => collective("shuffle_up(v, delta)"),
        "__shfl_down_sync" => collective("shuffle_down(v, delta)"),
        "__shfl_xor_sync" => collective("shuffle_xor(v, mask)"),
        "__ballot_sync" => collective("ballot(flag)"),
        "__any_sync" => collective("any(flag)"),
        "__all_sync" => collective("all(flag)"),
        _ if what == "function" => format!("convert with `value as {}`", super::type_expr::foreign_type(name)?),
        _ => return None,
    })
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
    /// An overload set, and whether one of the compiler's own functions stands behind it.
    Functions {
        set: Arc<OverloadSet>,
        builtin: bool,
    },
    Value(Expr),
    Intrinsic,
}

pub fn last_name(path: &ast::Path) -> &ast::Name {
    &path.segments[path.segments.len() - 1]
}

/// The name, if the expression is nothing more.
pub fn bare_name(expr: &ast::Expr) -> Option<&ast::Name> {
    match &expr.kind {
        ast::ExprKind::Path(path) if path.segments.len() == 1 && path.generics.is_empty() => path.segments.first(),
        _ => None,
    }
}

pub fn absent(span: Span, name: &str) -> Diagnostic {
    Diagnostic::new(Code::Absent, span, format!("`{name}` is used, but the call leaves it out"))
        .here("absent here")
        .help(format!("put the use under `if given({name})`, or give `{name}` a default"))
}

impl Body<'_> {
    pub(super) fn qualifier(&mut self, path: &ast::Path) -> Qualifier {
        let mut qualifier = Qualifier::None;
        for name in &path.segments[..path.segments.len() - 1] {
            let module = self.checker.scope(self.module).modules.get(&name.text).copied();
            qualifier = match (qualifier, module) {
                (Qualifier::None, _) if &*name.text == "intrinsic" && self.is_standard() => Qualifier::Intrinsic,
                (Qualifier::None, Some((module, import))) if self.scope.type_named(&name.text).is_none() => {
                    self.mark_used(import);
                    let start = module.map(|file| Span { file, start: 0, end: 0 });
                    self.note(name.span, start, NameKind::Module, None);
                    module.map_or(Qualifier::Error, Qualifier::Module)
                }
                (Qualifier::None, _) if !self.names_type(&name.text) => {
                    self.unknown_module(name);
                    Qualifier::Error
                }
                (Qualifier::Error, _) => Qualifier::Error,
                (outer, _) => Qualifier::Type(self.named_type(outer, name, &[], name.span)),
            };
        }
        qualifier
    }

    fn unknown_module(&mut self, name: &ast::Name) {
        let error =
            Diagnostic::new(Code::UnknownName, name.span, format!("no module or type is named `{}`", name.text));
        let error = if kern_stdlib::source(&name.text).is_some() {
            let top = Span { file: name.span.file, start: 0, end: 0 };
            error.fix(format!("import it with `use {};`", name.text), top, format!("use {};\n", name.text))
        } else {
            let modules = self.checker.scope(self.module).modules.keys().map(|name| &**name);
            let known = modules.chain(self.scope.type_names()).chain(Scalar::ALL.map(Scalar::name));
            suggest(error, name, nearest(&name.text, known))
        };
        self.report(error);
    }

    /// The items that the last name of a path may mean. They count as used.
    pub(super) fn entries(&mut self, qualifier: &Qualifier, name: &str, is_type: bool) -> Vec<Entry> {
        match qualifier {
            Qualifier::None => {
                let entries = self.checker.visible(self.module, name, is_type);
                entries.iter().filter_map(|entry| entry.import).for_each(|import| self.mark_used(import));
                entries
            }
            Qualifier::Module(module) => self.checker.exports(*module, name, is_type).cloned().collect(),
            Qualifier::Error => vec![Entry { target: Target::Error, public: true, import: None }],
            Qualifier::Type(_) | Qualifier::Intrinsic => Vec::new(),
        }
    }

    /// The items that a path may mean as a value, or `None` if one of them failed to parse or import.
    pub(super) fn value_defs(&mut self, qualifier: &Qualifier, name: &str) -> Option<Vec<Shared<Def>>> {
        let nested = self.scope.bindings(name).filter(|_| matches!(qualifier, Qualifier::None));
        let nested =
            nested.filter_map(|binding| if let Meaning::Item(def) = &binding.meaning { Some(def) } else { None });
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
            for entry in self.entries(qualifier, name, false) {
                defs.push(entry.def()?.clone());
            }
        }
        Some(defs)
    }

    /// The innermost binding of a path that is one name, unless that is an item.
    pub(super) fn binding(&self, path: &ast::Path) -> Option<Binding> {
        let binding = self.scope.value(&last_name(path).text).filter(|_| path.segments.len() == 1)?;
        (!matches!(binding.meaning, Meaning::Item(_))).then(|| binding.clone())
    }

    /// Whether a path that stands as a value names functions, which need a type to choose among them.
    pub(super) fn names_functions(&mut self, path: &ast::Path) -> Option<Vec<Shared<Def>>> {
        if self.binding(path).is_some() {
            return None;
        }
        let qualifier = self.qualifier(path);
        let mut defs = self.value_defs(&qualifier, &last_name(path).text)?;
        let is_function =
            defs.first()?.is_function() || defs[0].is_kernel() && defs.iter().any(|def| def.is_function());
        defs.retain(|def| def.is_function());
        is_function.then_some(defs)
    }

    pub(super) fn path(&mut self, path: &ast::Path, hint: &Type) -> Expr {
        let name = last_name(path);
        if let Some(binding) = self.binding(path) {
            self.reject_generics(path);
            return self.use_binding(name, &binding);
        }
        let qualifier = self.qualifier(path);
        let Some(defs) = self.value_defs(&qualifier, &name.text) else { return Expr::error(path.span) };
        let mut kernels: Vec<_> = defs.iter().filter(|def| def.is_kernel()).cloned().collect();
        if self.scope.value(&name.text).is_some() {
            kernels.truncate(1);
        }
        let wants_function = matches!(hint, Type::Function(_)) && defs.iter().any(|def| def.is_function());
        match (defs.first(), qualifier) {
            (Some(def), _) if name_kind(def) == NameKind::Constant => {
                self.reject_generics(path);
                let value = self.constant_item(def, path.span);
                self.note(name.span, Some(def.span()), NameKind::Constant, Some(&value));
                value
            }
            (Some(_), _) if !kernels.is_empty() && !wants_function => self.kernel_path(&kernels, path),
            (Some(_), _) => self.function_value(path, hint),
            (None, Qualifier::Type(ty)) => self.associated(&ty, name, path.span),
            (None, Qualifier::None) if INDEX_NAMES.contains(&&*name.text) => self.thread_index(name),
            (None, qualifier) => self.unknown_name(&qualifier, name, "value"),
        }
    }

    fn reject_generics(&mut self, path: &ast::Path) {
        if !path.generics.is_empty() {
            self.error(Code::Arguments, path.span, format!("`{}` takes no generic arguments", last_name(path).text));
        }
    }

    pub(super) fn use_binding(&mut self, name: &ast::Name, binding: &Binding) -> Expr {
        self.mark_used(binding.span);
        self.note_binding(name.span, binding);
        match &binding.meaning {
            Meaning::Local(local) => self.local(*local, name.span),
            Meaning::Const(value) => Expr { span: name.span, ..Expr::clone(value) },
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
    pub(super) fn callee(&mut self, path: &ast::Path, home: Option<FileId>) -> Option<Callee> {
        let name = last_name(path);
        let holds_function = |binding: &&Binding| match &binding.meaning {
            Meaning::Local(local) => matches!(self.locals[local.0].ty, Type::Function(_)),
            Meaning::Const(value) => matches!(value.ty, Type::Function(_)),
            Meaning::Item(def) => def.is_function(),
            Meaning::Absent | Meaning::Unreachable => false,
        };
        let held = self.scope.bindings(&name.text).find(holds_function).filter(|_| path.segments.len() == 1);
        if let Some(binding) = held.filter(|binding| !matches!(binding.meaning, Meaning::Item(_))).cloned() {
            return Some(Callee::Value(self.use_binding(name, &binding)));
        }
        let qualifier = self.qualifier(path);
        if matches!(qualifier, Qualifier::Intrinsic) {
            return Some(Callee::Intrinsic);
        }
        let Some(set) = self.overload_set(&qualifier, &name.text, home) else {
            return Some(Callee::Value(Expr::error(path.span)));
        };
        let defs = &set.defs;
        let builtin = path.segments.len() == 1 && BUILTINS.iter().any(|builtin| builtin.name == &*name.text);
        match &set.other {
            Some(def) if name_kind(def) == NameKind::Constant => {
                let value = self.path(path, &Type::Unknown);
                if matches!(value.ty, Type::Function(_)) || defs.is_empty() && !builtin {
                    return Some(Callee::Value(value));
                }
            }
            Some(def) if defs.is_empty() && !builtin => {
                let error = Diagnostic::new(Code::Misplaced, path.span, format!("`{}` is a kernel", name.text))
                    .label(def.span(), "declared here")
                    .help("only the host launches a kernel; put the code that both need in a `fn`");
                return Some(Callee::Value(self.fail(error)));
            }
            _ => {}
        }
        if builtin || !defs.is_empty() {
            return Some(Callee::Functions { set, builtin });
        }
        self.binding(path).map(|binding| Callee::Value(self.use_binding(name, &binding)))
    }

    /// Reports a name that means nothing, with what it may have been meant to be.
    pub(super) fn unknown_name(&mut self, qualifier: &Qualifier, name: &ast::Name, what: &str) -> Expr {
        self.unknown_among(qualifier, name, what, None)
    }

    pub(super) fn unknown_among(
        &mut self,
        qualifier: &Qualifier,
        name: &ast::Name,
        what: &str,
        home: Option<FileId>,
    ) -> Expr {
        if let Qualifier::Module(module) = qualifier {
            return self.fail(self.checker.not_exported(*module, name));
        }
        let text = &*name.text;
        // A method's name cannot take a module's before it.
        let imported = if home.is_none() { self.in_imported_module(text) } else { None };
        let own = self.checker.scope(self.module).values.keys().map(|name| &**name);
        let exported =
            [Modules::PRELUDE].into_iter().chain(home).flat_map(|module| self.checker.exported_names(module));
        let builtins = BUILTINS.iter().map(|builtin| builtin.name).chain(INDEX_NAMES);
        let known: Vec<&str> = self.scope.value_names().chain(own).chain(exported).chain(builtins).collect();
        let foreign = FOREIGN_NAMES.iter().find(|(foreign, _)| *foreign == text).map(|(_, kern)| *kern);
        let single_precision = text.strip_suffix('f').filter(|stem| what == "function" && known.contains(stem));
        let error = Diagnostic::new(Code::UnknownName, name.span, format!("no {what} is named `{text}`"));
        let near = nearest(text, known.iter().copied());
        let error = match foreign.or(single_precision) {
            Some(kern) => Diagnostic::new(Code::ForeignSyntax, name.span, format!("Kern has no `{text}`")).fix(
                format!("write `{kern}`"),
                name.span,
                kern,
            ),
            None if let Some(path) = imported => error.fix(format!("did you mean `{path}`?"), name.span, path),
            None if let Some(help) = advice(text, what) => error.help(help),
            None if self.checker.scope(self.module).modules.contains_key(text) => {
                error.help(format!("`{text}` is a module, whose items are named with `::`, as in `{text}::name`"))
            }
            None if self.names_type(text) && what == "function" => {
                error.help(format!("convert with `value as {text}`"))
            }
            None if self.names_type(text) => error.help(format!("`{text}` is a type")),
            None if BUILTINS.iter().any(|builtin| builtin.name == text) => error.help(format!("call it: `{text}(..)`")),
            None => suggest(error, name, near),
        };
        // The variable that was meant would otherwise be reported as unused.
        let meant = near.and_then(|near| self.scope.value(near)).map(|binding| binding.span);
        meant.into_iter().for_each(|span| self.mark_touched(span));
        self.fail(error)
    }

    /// Such as `linalg::det`, if a module that this one imports exports the name.
    fn in_imported_module(&mut self, name: &str) -> Option<String> {
        let exports = |file: &FileId| self.checker.exports(*file, name, false).next().is_some();
        let modules = self.checker.scope(self.module).modules.iter();
        let (module, (_, import)) =
            modules.filter(|(_, (file, _))| file.iter().any(exports)).min_by_key(|(_, (_, import))| *import)?;
        let (path, import) = (format!("{module}::{name}"), *import);
        self.mark_used(import);
        Some(path)
    }

    /// `T::MAX` and its kin.
    fn associated(&mut self, ty: &Type, name: &ast::Name, span: Span) -> Expr {
        const NAMES: [&str; 7] = ["MIN", "MAX", "BITS", "NAME", "INFINITY", "NAN", "EPSILON"];
        if matches!(ty, Type::Unknown | Type::Param(_)) {
            return Expr::known(Value::Unknown, Type::Unknown, span);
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
    pub(super) fn needs_block(&mut self, what: &str, span: Span) -> Result<Option<[u32; 3]>, Expr> {
        self.uses_launch = true;
        match self.launch {
            Launch::Blocks(block) => Ok(Some(block)),
            Launch::Unknown if self.tentative || !self.closures.is_empty() => Ok(None),
            Launch::Unknown => {
                let message = format!("{what} belongs to a kernel's block, so it is no constant here");
                Err(self.error(Code::NotConstant, span, message))
            }
            Launch::Flat => {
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

    fn thread_index(&mut self, name: &ast::Name) -> Expr {
        let span = name.span;
        let block = match self.needs_block(&format!("`{}`", name.text), span) {
            Ok(block) => block,
            Err(error) => return error,
        };
        let axis = |axis: u32| {
            let builtin = match &*name.text {
                "thread_idx" => Builtin::Input(Input::ThreadIdx(axis)),
                "block_idx" => Builtin::Input(Input::BlockIdx(axis)),
                "grid_dim" => Builtin::GridDim(axis as usize),
                _ => {
                    let extent = block.map_or(Value::Unknown, |block| i64::from(block[axis as usize]).into());
                    return (axis as usize, Expr::known(extent, Type::I64, span));
                }
            };
            (axis as usize, Expr::builtin(builtin, Vec::new(), Type::I64, span))
        };
        let built_in = |text: &str| ast::Name { text: text.into(), span: Span::default() };
        let fields = ["x", "y", "z"].map(|field| Field { name: built_in(field), ty: Type::I64, spelling: None });
        let ty = Type::Struct(Arc::new(Struct::new(built_in("Dim3"), None, Vec::new(), fields.into())));
        let index = Expr::new(ExprKind::Items((0..3).map(axis).collect()), ty, span);
        self.note(span, None, NameKind::Constant, Some(&index));
        index
    }
}
