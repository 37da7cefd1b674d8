//! The errors for names that mean nothing, with what each may have been meant to be.

use kern_frontend::names::{Namespace, suggest};
use kern_frontend::{Code, Diagnostic, Modules, nearest};
use kern_grammar::{FileId, Span, ast};
use kern_ir::Scalar;

use super::names::{INDEX_NAMES, Qualifier};
use super::{BUILTINS, Body, BuiltinFunction};
use crate::tree::Expr;
use crate::types::{Bound, Type};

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
        _ if what == "function" => format!("convert with `value as {}`", foreign_type(name)?),
        _ => return None,
    })
}

/// Type names from C, CUDA, Rust and NumPy, each with Kern's.
const FOREIGN_TYPES: &[(&str, &str)] = &[
    ("float", "f32"),
    ("double", "f64"),
    ("half", "f16"),
    ("__half", "f16"),
    ("bfloat16", "bf16"),
    ("__nv_bfloat16", "bf16"),
    ("int", "i32"),
    ("long", "i64"),
    ("short", "i16"),
    ("char", "i8"),
    ("uint", "u32"),
    ("unsigned", "u32"),
    ("size_t", "i64"),
    ("usize", "i64"),
    ("isize", "i64"),
    ("float2", "vec2"),
    ("float3", "vec3"),
    ("float4", "vec4"),
];

fn foreign_type(name: &str) -> Option<String> {
    let sized = [("float", 'f'), ("uint", 'u'), ("int", 'i')].into_iter().find_map(|(prefix, letter)| {
        let kern = format!("{letter}{}", name.strip_prefix(prefix)?.trim_end_matches("_t"));
        Scalar::from_name(&kern).map(|_| kern)
    });
    sized.or_else(|| FOREIGN_TYPES.iter().find(|(foreign, _)| *foreign == name).map(|(_, kern)| kern.to_string()))
}

impl Body<'_> {
    /// The locals that could stand at `span`, the outermost first, each with its declaration.
    fn locals_at(&self, span: Span, namespace: Namespace) -> Vec<(&str, Span)> {
        let locals = self.checker.names.in_scope(span).filter(|local| local.kind.namespace() == namespace);
        let mut locals: Vec<_> = locals.map(|local| (&*local.name.text, local.name.span)).collect();
        locals.reverse();
        locals
    }

    fn type_names(&self, span: Span) -> impl Iterator<Item = &str> {
        self.locals_at(span, Namespace::Types).into_iter().map(|(name, _)| name).chain(Scalar::ALL.map(Scalar::name))
    }

    pub fn unknown_module(&mut self, name: &ast::Name) {
        let error =
            Diagnostic::new(Code::UnknownName, name.span, format!("no module or type is named `{}`", name.text));
        let error = if kern_stdlib::source(&name.text).is_some() {
            let top = Span { file: name.span.file, start: 0, end: 0 };
            error.fix(format!("import it with `use {};`", name.text), top, format!("use {};\n", name.text))
        } else {
            let modules = self.checker.names.scope(self.module).modules.keys().map(|name| &**name);
            let known = modules.chain(self.type_names(name.span));
            suggest(error, name, nearest(&name.text, known))
        };
        self.report(error);
    }

    /// Reports a name that means nothing, with what it may have been meant to be.
    pub fn unknown_name(&mut self, qualifier: &Qualifier, name: &ast::Name, what: &str) -> Expr {
        self.unknown_among(qualifier, name, what, None)
    }

    pub fn unknown_among(&mut self, qualifier: &Qualifier, name: &ast::Name, what: &str, home: Option<FileId>) -> Expr {
        if let Qualifier::Module(module) = qualifier {
            return self.fail(self.checker.names.not_exported(&self.checker.modules, *module, name));
        }
        let text = &*name.text;
        // A method's name cannot take a module's before it.
        let imported = if home.is_none() { self.in_imported_module(text) } else { None };
        let own = self.checker.names.scope(self.module).entries(Namespace::Values).map(|(name, _)| name);
        let locals = self.locals_at(name.span, Namespace::Values);
        let exported =
            [Modules::PRELUDE].into_iter().chain(home).flat_map(|module| self.checker.names.exported_names(module));
        let builtins = BUILTINS.iter().map(|builtin| builtin.name).chain(INDEX_NAMES);
        let known: Vec<&str> =
            locals.iter().map(|(name, _)| *name).chain(own).chain(exported).chain(builtins).collect();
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
            None if self.checker.names.scope(self.module).modules.contains_key(text) => {
                error.help(format!("`{text}` is a module, whose items are named with `::`, as in `{text}::name`"))
            }
            None if self.names_type(name) && what == "function" => {
                error.help(format!("convert with `value as {text}`"))
            }
            None if self.names_type(name) => error.help(format!("`{text}` is a type")),
            None if BuiltinFunction::named(text).is_some() => error.help(format!("call it: `{text}(..)`")),
            None => suggest(error, name, near),
        };
        // The variable that was meant would otherwise be reported as unused.
        let meant = locals.iter().rfind(|(name, _)| Some(*name) == near).map(|(_, declared)| *declared);
        meant.into_iter().for_each(|span| self.mark_touched(span));
        self.fail(error)
    }

    /// Such as `linalg::det`, if a module that this one imports exports the name.
    fn in_imported_module(&mut self, name: &str) -> Option<String> {
        let exports = |file: &FileId| self.checker.names.exports(*file, name, Namespace::Values).next().is_some();
        let modules = self.checker.names.scope(self.module).modules.iter();
        let (module, (_, import)) =
            modules.filter(|(_, (file, _))| file.iter().any(exports)).min_by_key(|(_, (_, import))| *import)?;
        let (path, import) = (format!("{module}::{name}"), *import);
        self.mark_used(import);
        Some(path)
    }

    pub fn unknown_type(&mut self, qualifier: &Qualifier, name: &ast::Name) -> Type {
        let text = &*name.text;
        let error = Diagnostic::new(Code::UnknownName, name.span, format!("no type is named `{text}`"));
        let declared = [self.module, Modules::PRELUDE]
            .into_iter()
            .flat_map(|file| self.checker.names.scope(file).entries(Namespace::Types));
        let near = nearest(text, declared.map(|(name, _)| name).chain(self.type_names(name.span)));
        let error = match (qualifier, foreign_type(text)) {
            _ if Bound::named(text).is_some() || text == "Group" => {
                Diagnostic::new(Code::BadType, name.span, format!("`{text}` is a bound, not a type"))
                    .help(format!("declare a generic parameter with it: `<T: {text}>`"))
            }
            (Qualifier::Module(module), _) => self.checker.names.not_exported(&self.checker.modules, *module, name),
            (_, Some(kern)) => Diagnostic::new(Code::ForeignSyntax, name.span, format!("Kern has no type `{text}`"))
                .fix(format!("write `{kern}`"), name.span, kern),
            _ => suggest(error, name, near),
        };
        self.fail(error).ty
    }
}
