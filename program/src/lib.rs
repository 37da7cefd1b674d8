//! A checked program, and the kernels that can be had from it.
//!
//! This is where the phases meet: the checker says which kernels there are, and each is lowered once, when it is first
//! needed. Both recurse deeply, so a caller runs them on a large stack.

mod listing;

use std::sync::Arc;

use kern_frontend::names::{NameKind, Names};
use kern_frontend::{Diagnostic, Label, Modules, Sources};
use kern_grammar::Span;
use kern_ir::interface::Stride;
use kern_ir::{Group, Kernel};
use kern_typeck::Checker;
pub use kern_typeck::Options;
pub use kern_typeck::host::{Candidates, HostArgument, HostField, HostParam, HostType, HostValue, LookupError, Offer};
use kern_typeck::index::Index;
pub use kern_typeck::kernel::key_error;
use kern_typeck::kernel::{CheckedKernel, KernelValue, Unproved};
use kern_typeck::value::Shared;
pub use listing::{Listing, ListingKind};
use rustc_hash::FxHashMap;

pub struct Program {
    checker: Box<Checker>,
    lowered: FxHashMap<Shared<CheckedKernel>, Lowered>,
    /// Each kernel that was handed out, by its key and doc comment too.
    keyed: FxHashMap<(Shared<CheckedKernel>, String, String), Arc<Kernel>>,
    diagnostics: Vec<Diagnostic>,
    listings: Vec<Listing>,
    uniformity: Vec<(Span, Group)>,
}

/// A kernel's IR, unless it has errors, and what lowering had to say of it.
type Lowered = (Option<Arc<Kernel>>, Vec<Diagnostic>);

impl Program {
    /// Checks every module. The diagnostics include those of `modules`.
    pub fn check(modules: Modules, options: Options) -> Program {
        let (lowered, keyed, diagnostics, listings, uniformity) = Default::default();
        let checker = Box::new(Checker::new(modules, options));
        let mut program = Program { checker, lowered, keyed, diagnostics, listings, uniformity };
        program.checker.check_all();
        program.prove();
        program.listings = program.list();
        program.diagnostics = program.checker.take_diagnostics();
        program
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub fn sources(&self) -> &Sources {
        &self.checker.modules.sources
    }

    pub fn modules(&self) -> &Modules {
        &self.checker.modules
    }

    pub fn names(&self) -> &Names {
        &self.checker.names
    }

    pub fn index(&self) -> &Index {
        &self.checker.index
    }

    /// For each use of a variable in code that a block-form kernel reaches: the widest group that agrees on it. It is
    /// kept with the [`Index`].
    pub fn uniformity(&self) -> &[(Span, Group)] {
        &self.uniformity
    }

    /// The root file's concrete kernels in order, and then its generic kernels and factories.
    pub fn listings(&self) -> &[Listing] {
        &self.listings
    }

    /// Looks up a name, a key, or an expression such as `softmax::<f16>` or `make_scaler(2.5)`.
    pub fn find(&mut self, text: &str) -> Result<Candidates, LookupError> {
        self.checker.find(text)
    }

    /// The candidates that have this const generic, with it set to the value of an expression.
    pub fn set_constant(&mut self, from: &Candidates, name: &str, text: &str) -> Result<Candidates, LookupError> {
        self.checker.set_constant(from, name, text)
    }

    /// The gradients of these candidates, for the inputs that are named, or else for their arrays of floats.
    pub fn gradient(&mut self, from: &Candidates, inputs: &[String]) -> Result<Candidates, LookupError> {
        self.checker.gradient(from, inputs)
    }

    /// The names of the root file's constants, or of its types.
    pub fn root_names(&self, kind: NameKind) -> Vec<String> {
        self.checker.root_names(kind)
    }

    /// The value of one of the root file's constants, if it is data.
    pub fn constant(&mut self, name: &str) -> Option<HostValue> {
        self.checker.root_constant(name)
    }

    /// Looks up a type such as `Body` or `Quat<f64>`.
    pub fn find_type(&mut self, text: &str) -> Result<kern_ir::interface::Type, LookupError> {
        self.checker.find_type(text)
    }

    /// The one kernel that these arguments choose, with its generics inferred. When there is one concrete candidate,
    /// it is returned as it is, and the launch finds any mismatch.
    pub fn select(&mut self, from: &Candidates, arguments: &[Offer]) -> Result<Arc<Kernel>, LookupError> {
        self.checker.renew_budget();
        if from.is_decided() {
            return self.kernel(&from.values[0]);
        }
        let chosen = self.checker.choose(from, arguments).map_err(LookupError::Refused)?;
        let kernels = chosen.iter().map(|value| self.kernel(value)).collect::<Result<Vec<_>, _>>()?;
        if let [first, rest @ ..] = kernels.as_slice()
            && rest.iter().all(|other| other.digest() == first.digest())
        {
            return Ok(first.clone());
        }
        let mut message = format!("`{}` is ambiguous: these arguments fit", from.text);
        for (value, kernel) in chosen.iter().zip(kernels) {
            message += &format!("\n  `{}`: {}", value.name().0, kernel.signature);
        }
        Err(LookupError::Refused(message + "\nname one of them, or give the arguments their types"))
    }

    /// The concrete candidates, for export, each with the span that names it. If all are generic, that is refused.
    pub fn concrete(&mut self, from: &Candidates) -> Result<Vec<(Arc<Kernel>, Span)>, LookupError> {
        self.checker.renew_budget();
        let concrete: Vec<_> = from.values.iter().filter_map(|value| self.checker.default_instance(value)).collect();
        if concrete.is_empty() {
            let (text, name) = (&from.text, from.values[0].name().0);
            let message = format!("`{text}` is generic; give all its generic arguments, as in '{name}::<f32>'");
            return Err(LookupError::Refused(message));
        }
        concrete.iter().map(|value| Ok((self.kernel(value)?, value.name().1))).collect()
    }

    /// The variant of `dense` in which these flat arrays have such strides. The error is one that must be dense.
    ///
    /// `dense` is a kernel that this program gave, or one of the variants in its interface.
    pub fn with_strides(&self, dense: &Arc<Kernel>, arrays: &[(usize, Vec<Stride>)]) -> Result<Kernel, usize> {
        let has_it = |first: &Arc<Kernel>| {
            [first].into_iter().chain(&first.signature.interface().variants).any(|own| Arc::ptr_eq(own, dense))
        };
        let first = self.keyed.iter().find(|(_, first)| has_it(first)).and_then(|(key, _)| key.0.typed.as_ref());
        let mut all = first.into_iter().flat_map(|first| [first].into_iter().chain(&first.others));
        let typed = all.find(|typed| typed.signature.absent() == dense.signature.absent()).ok_or(arrays[0].0)?;
        kern_lower::lower_with_strides(typed, self.sources(), arrays)
    }

    /// Lowers the kernels that the checker has met, for the errors that only their IR shows.
    fn prove(&mut self) {
        for Unproved { kernel, binding } in self.checker.take_unproved() {
            let mut diagnostics = self.lower(&kernel).1.clone();
            let label = binding.map(|(span, message)| Label { span, message });
            diagnostics.iter_mut().filter(|it| it.is_error()).for_each(|error| error.labels.extend(label.clone()));
            self.checker.publish(diagnostics);
        }
    }

    fn lower(&mut self, checked: &Shared<CheckedKernel>) -> &Lowered {
        let options = kern_lower::Options { has_errors: self.checker.has_errors(), index: self.checker.options.index };
        self.lowered.entry(checked.clone()).or_insert_with(|| {
            let lower = |typed| kern_lower::lower(typed, &self.checker.modules.sources, options);
            let outcome = checked.typed.as_ref().map(lower).unwrap_or_default();
            self.uniformity.extend(outcome.uniformity);
            (outcome.kernel.map(Arc::new), outcome.diagnostics)
        })
    }

    /// A concrete kernel's IR under its key, unless it has errors.
    fn keyed(&mut self, value: &KernelValue) -> Option<Arc<Kernel>> {
        let checked = self.checker.checked(value);
        let mut kernel = self.lower(&checked).0.clone()?;
        let (key, doc) = (value.key(checked.key.as_ref()), self.checker.doc(value));
        let keyed = self.keyed.entry((checked, key.clone(), doc.to_owned())).or_insert_with(|| {
            if key != kernel.signature.key || doc != kernel.signature.doc {
                Arc::make_mut(&mut kernel).rename(&key, doc);
            }
            kernel
        });
        Some(keyed.clone())
    }

    /// The same, or else its errors.
    fn kernel(&mut self, value: &KernelValue) -> Result<Arc<Kernel>, LookupError> {
        self.keyed(value).ok_or_else(|| {
            let checked = self.checker.checked(value);
            let diagnostics = self.lower(&checked).1.clone();
            self.checker.publish(checked.findings.iter().cloned());
            self.checker.publish(diagnostics);
            LookupError::Invalid(self.checker.take_diagnostics())
        })
    }
}
