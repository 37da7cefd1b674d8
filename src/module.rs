//! A checked program, and the lookup of its kernels.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kern_frontend::names::NameKind;
use kern_frontend::{Diagnostic, Sources};
use kern_ir::interface::Type;
use kern_program::{LookupError, Program};

use crate::runtime::with_deep_stack;
use crate::{Bundle, Compiler, Error, HostValue, Instance, Kernel, Result};

/// A compiled file with its imports. Clones are cheap, and share their compiled kernels.
#[derive(Clone)]
pub struct Module {
    shared: Arc<Shared>,
    colour: bool,
}

struct Shared {
    compiler: Compiler,
    bundle: Bundle,
    diagnostics: Vec<Diagnostic>,
    program: Arc<Mutex<Program>>,
    lookups: Mutex<HashMap<String, Arc<crate::kernel::Lookup>>>,
    /// By the address of their IR, which each keeps alive.
    instances: Mutex<HashMap<usize, Instance>>,
}

/// One of the root file's kernels, generic kernels or factories.
#[derive(Clone, Debug)]
pub struct Listing {
    pub name: String,
    pub kind: ListingKind,
    /// As Kern source.
    pub signature: String,
    pub doc: String,
}

#[derive(Clone, Debug)]
pub enum ListingKind {
    Kernel(Instance),
    Generic,
    Factory,
}

impl Module {
    pub(crate) fn new(compiler: Compiler, program: Program, bundle: Bundle) -> Module {
        let diagnostics = program.diagnostics().to_vec();
        let (program, lookups, instances) = (Arc::new(Mutex::new(program)), Mutex::default(), Mutex::default());
        let colour = compiler.colour;
        Module { shared: Arc::new(Shared { compiler, bundle, diagnostics, program, lookups, instances }), colour }
    }

    /// The same module, whose errors are plain text.
    pub(crate) fn without_colour(&self) -> Module {
        Module { shared: self.shared.clone(), colour: false }
    }

    /// Finds a kernel by its name or key, or by an expression such as `softmax::<f16>` or `make_scaler(2.5)`.
    ///
    /// ```
    /// let module = kern::compile(
    ///     "fn make_scaler(factor: f32) -> kernel {
    ///          kernel scale(x: mut f32[n]) threads(n) { x[tid()] *= factor; }
    ///          scale
    ///      }",
    /// )?;
    /// let mut x = vec![1.0f32, 2.0];
    /// module.kernel("make_scaler(2.5)")?.launch().arg("x", &mut x).run()?;
    /// assert_eq!(x, [2.5, 5.0]);
    /// # Ok::<(), kern::Error>(())
    /// ```
    pub fn kernel(&self, expression: &str) -> Result<Kernel> {
        let known = lock(&self.shared.lookups).get(expression).cloned();
        let lookup = match known {
            Some(lookup) => lookup,
            None => {
                let candidates = self.ask(|program| program.find(expression))?;
                let lookup = Arc::new(crate::kernel::Lookup::new(expression, candidates, None));
                lock(&self.shared.lookups).entry(expression.to_owned()).or_insert(lookup).clone()
            }
        };
        Ok(Kernel::new(self.clone(), lookup))
    }

    /// The root file's concrete kernels in order, and then its generic kernels and factories.
    pub fn listings(&self) -> Vec<Listing> {
        let listing = |listing: &kern_program::Listing| Listing {
            name: listing.name.clone(),
            kind: match &listing.kind {
                kern_program::ListingKind::Kernel(ir) => ListingKind::Kernel(self.instance(ir)),
                kern_program::ListingKind::Generic => ListingKind::Generic,
                kern_program::ListingKind::Factory => ListingKind::Factory,
            },
            signature: listing.signature.clone(),
            doc: listing.doc.clone(),
        };
        self.program().listings().iter().map(listing).collect()
    }

    /// The value of one of the root file's constants, unless that holds a function or a kernel.
    pub fn constant(&self, name: &str) -> Option<HostValue> {
        self.ask(|program| Ok(program.constant(name))).ok()?
    }

    /// The names of the root file's constants.
    pub fn constant_names(&self) -> Vec<String> {
        self.program().root_names(NameKind::Constant)
    }

    /// The names of the root file's structs and aliases.
    pub fn type_names(&self) -> Vec<String> {
        self.program().root_names(NameKind::Type)
    }

    /// Finds a type such as `Body` or `Quat<f64>`, with its fields and its layout.
    pub fn find_type(&self, text: &str) -> Result<Type> {
        self.ask(|program| program.find_type(text))
    }

    /// The root file's tests in order, each with its name. A test passes if its launch does.
    pub fn tests(&self) -> Result<Vec<(String, Instance)>> {
        Ok(self.ask(Program::tests)?.into_iter().map(|(name, ir)| (name, self.instance(&ir))).collect())
    }

    /// The warnings; and the errors too, of a module from [`Compiler::check`].
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.shared.diagnostics
    }

    /// The diagnostics that [`Module::kernel`] renders when it refuses this expression as a wrong program.
    ///
    /// ```
    /// let module = kern::compile("fn make(n: i64) -> kernel { kernel k() threads(n) {} k }")?;
    /// assert!(module.diagnose("make(true)")[0].is_error());
    /// assert!(module.diagnose("make(4)").is_empty());
    /// # Ok::<(), kern::Error>(())
    /// ```
    pub fn diagnose(&self, expression: &str) -> Vec<Diagnostic> {
        if self.diagnostics().iter().any(Diagnostic::is_error) {
            return self.diagnostics().to_vec();
        }
        match with_deep_stack(|| self.program().find(expression)) {
            Err(LookupError::Expression(diagnostics) | LookupError::Invalid(diagnostics)) => diagnostics,
            Ok(_) | Err(LookupError::Refused(_)) => Vec::new(),
        }
    }

    /// Diagnostics of this module as a terminal shows them, each followed by an empty line.
    pub fn render(&self, diagnostics: &[Diagnostic]) -> String {
        let program = self.program();
        let render = |diagnostic: &Diagnostic| diagnostic.render(program.sources(), self.colour);
        diagnostics.iter().map(|diagnostic| render(diagnostic).trim_end().to_owned() + "\n\n").collect()
    }

    /// The files that the diagnostics' spans point into.
    pub fn sources(&self) -> Sources {
        self.program().sources().clone()
    }

    /// The root file and all that it imports, as they were read.
    pub fn bundle(&self) -> &Bundle {
        &self.shared.bundle
    }

    pub fn path(&self) -> &Path {
        &self.shared.bundle.path
    }

    pub fn compiler(&self) -> &Compiler {
        &self.shared.compiler
    }

    /// This module, unless it has errors.
    pub fn into_valid(self) -> Result<Module> {
        self.refuse_errors().map(|()| self)
    }

    pub(crate) fn refuse_errors(&self) -> Result<()> {
        if self.diagnostics().iter().any(Diagnostic::is_error) { Err(self.failure(self.diagnostics())) } else { Ok(()) }
    }

    pub(crate) fn failure(&self, diagnostics: &[Diagnostic]) -> Error {
        Error::Program(self.render(diagnostics).trim_end().to_owned())
    }

    pub(crate) fn program(&self) -> MutexGuard<'_, Program> {
        lock(&self.shared.program)
    }

    /// Puts a question to the checker, and renders its refusal.
    pub(crate) fn ask<T: Send>(
        &self,
        question: impl FnOnce(&mut Program) -> Result<T, LookupError> + Send,
    ) -> Result<T> {
        self.refuse_errors()?;
        with_deep_stack(|| question(&mut self.program())).map_err(|error| match error {
            LookupError::Refused(message) => Error::Usage(message),
            LookupError::Expression(diagnostics) => Error::Expression(self.render(&diagnostics).trim_end().to_owned()),
            LookupError::Invalid(diagnostics) => self.failure(&diagnostics),
        })
    }

    /// The one instance for this IR, so that it is compiled once.
    pub(crate) fn instance(&self, ir: &Arc<kern_ir::Kernel>) -> Instance {
        lock(&self.shared.instances)
            .entry(Arc::as_ptr(ir) as usize)
            .or_insert_with(|| Instance::from_source(self.shared.program.clone(), ir.clone()))
            .clone()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Module").field(&self.path()).finish()
    }
}

/// Locks a cache, which another thread's panic leaves usable.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
