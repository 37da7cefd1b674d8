//! Which kernels a build exports, and under which names.

use std::collections::HashMap;
use std::sync::Arc;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_program::ListingKind;
use kern_runtime::ExportedKernel;

use crate::{Error, Kernel, Module, Result};

/// How a kernel's key and hash become the start of its symbols.
#[derive(Clone, Debug, Default)]
pub(super) struct Naming {
    pub prefix: String,
    pub strip_hash: bool,
}

struct Wanted<'a> {
    module: &'a Module,
    ir: Arc<kern_ir::Kernel>,
    span: Span,
    digest: String,
}

/// The named kernels, or else all concrete ones, each once; and the rendered warnings.
pub(super) fn choose(module: &Module, named: &[Kernel], naming: &Naming) -> Result<(Vec<ExportedKernel>, String)> {
    let &Naming { ref prefix, strip_hash } = naming;
    let is_word = prefix.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || prefix.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(Error::usage(format!(
            "the symbol prefix `{prefix}` cannot start a C identifier; use ASCII letters, `_`, and digits after the first"
        )));
    }
    let mut wanted = Vec::new();
    let mut want = |module, ir: &Arc<kern_ir::Kernel>, span| {
        wanted.push(Wanted { module, ir: ir.clone(), span, digest: ir.digest() })
    };
    let mut warnings = Vec::new();
    for kernel in named {
        kernel.placed_instances()?.iter().for_each(|(instance, span)| want(kernel.module(), instance.ir(), *span));
    }
    if named.is_empty() {
        let program = module.program();
        let concrete = |listing: &kern_program::Listing| match &listing.kind {
            ListingKind::Kernel(ir) => Some((ir.clone(), listing.span)),
            ListingKind::Generic | ListingKind::Factory => None,
        };
        let kernels: Vec<_> = program.listings().iter().filter_map(concrete).collect();
        kernels.iter().for_each(|(ir, span)| want(module, ir, *span));
        let declares = |ir: &kern_ir::Kernel, span: Span| {
            ir.places.first().is_some_and(|place| (place.file, place.start) == (span.file.0, span.start))
        };
        for listing in program.listings() {
            if matches!(listing.kind, ListingKind::Generic) && !kernels.iter().any(|(ir, _)| declares(ir, listing.span))
            {
                warnings.push(no_instance(&listing.name, listing.span));
            }
        }
    }
    let warnings = module.render(&warnings);
    if wanted.is_empty() {
        let path = module.path().display();
        return Err(Error::Program(format!(
            "{warnings}error: `{path}` has no concrete kernel, so there is nothing to export\n  \
             = help: bind one with `kernel NAME = ...;`, or name one with `--kernel`"
        )));
    }

    let (mut exported, mut errors) = (Vec::new(), String::new());
    let mut owners: HashMap<String, &Wanted> = HashMap::new();
    for kernel in &wanted {
        let key = &kernel.ir.signature.key;
        let base = if strip_hash { key.clone() } else { format!("{key}_{}", kernel.ir.hash()) };
        match owners.get(&base) {
            Some(first) if first.digest == kernel.digest => {}
            Some(first) => errors += &kernel.module.render(&[collision(&base, first, kernel, strip_hash)]),
            None => {
                exported.push(ExportedKernel { kernel: kernel.ir.clone(), base: format!("{prefix}{base}") });
                owners.insert(base, kernel);
            }
        }
    }
    if errors.is_empty() { Ok((exported, warnings)) } else { Err(Error::Program(errors.trim_end().to_owned())) }
}

fn no_instance(name: &str, span: Span) -> Diagnostic {
    Diagnostic::new(
        Code::NoInstance,
        span,
        format!("the generic kernel `{name}` has no instance, so it is not exported"),
    )
    .help(format!("bind one with `kernel {name}_1 = {name}::<...>;`, or pass `--kernel '{name}::<...>'`"))
}

fn collision(base: &str, first: &Wanted, second: &Wanted, strip_hash: bool) -> Diagnostic {
    let describe = |kernel: &Wanted| format!("`{}`, with the hash {}", kernel.ir.signature, kernel.ir.hash());
    let message = format!("two different kernels would export the symbols of `{base}`");
    let diagnostic =
        Diagnostic::new(Code::Collision, second.span, message).here(format!("this is {}", describe(second)));
    let diagnostic = match std::ptr::eq(first.module.bundle(), second.module.bundle()) {
        true => diagnostic.label(first.span, format!("and this is {}", describe(first))),
        false => diagnostic.help(format!("the other is {}, from `{}`", describe(first), first.module.path().display())),
    };
    let diagnostic = diagnostic.help(format!("give one a key of its own: `#[name(\"{base}_2\")] kernel other = ...;`"));
    if strip_hash {
        diagnostic.help("or leave out `--strip-hash`, so that their hashes tell them apart")
    } else {
        diagnostic
    }
}
