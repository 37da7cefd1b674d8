//! Kernels as the host finds them, and the concrete ones that arguments choose.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use kern_grammar::Span;
use kern_ir::Signature;
use kern_program::Candidates;
use kern_runtime::host::HostProgram;
use kern_runtime::{Backend, Compiled};

use crate::module::lock;
use crate::runtime::with_deep_stack;
use crate::{Error, HostArgument, HostParam, Launch, Module, Result};

/// Remembering stops here, since shapes are part of the question and a long run may see any number of them.
const MAX_CHOICES: usize = 4096;

/// What a name or an expression means: one kernel, a generic one, or several overloads. Clones are cheap.
#[derive(Clone)]
pub struct Kernel {
    module: Module,
    lookup: Arc<Lookup>,
}

pub(crate) struct Lookup {
    expression: String,
    candidates: Candidates,
    /// The key from [`Kernel::named`].
    key: Option<String>,
    choices: Mutex<HashMap<Vec<HostArgument>, Instance>>,
    /// Each renamed instance, after the one that it was made from.
    renamed: Mutex<Vec<(Instance, Instance)>>,
}

impl Lookup {
    pub(crate) fn new(expression: &str, candidates: Candidates, key: Option<String>) -> Lookup {
        Lookup {
            expression: expression.to_owned(),
            candidates,
            key,
            choices: Mutex::default(),
            renamed: Mutex::default(),
        }
    }
}

impl Kernel {
    pub(crate) fn new(module: Module, lookup: Arc<Lookup>) -> Kernel {
        Kernel { module, lookup }
    }

    /// Starts a launch, whose arguments choose the instance.
    pub fn launch<'a>(&self) -> Launch<'a> {
        Launch::of_kernel(self.clone())
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The text that found it.
    pub fn expression(&self) -> &str {
        &self.lookup.expression
    }

    /// The key that [`Kernel::named`] gave it.
    pub fn custom_key(&self) -> Option<&str> {
        self.lookup.key.as_deref()
    }

    /// The same kernel under another key, as `#[name]` would give it.
    pub fn named(&self, key: &str) -> Result<Kernel> {
        if let Some(message) = kern_program::key_error(key) {
            return Err(Error::Usage(message));
        }
        let lookup = Lookup::new(self.expression(), self.lookup.candidates.clone(), Some(key.to_owned()));
        Ok(Kernel::new(self.module.clone(), Arc::new(lookup)))
    }

    /// The parameters of each overload.
    pub fn parameters(&self) -> &[Vec<HostParam>] {
        self.lookup.candidates.parameters()
    }

    /// The instance that these arguments choose. Answers are remembered.
    pub fn select(&self, arguments: &[HostArgument]) -> Result<Instance> {
        if let Some(instance) = lock(&self.lookup.choices).get(arguments) {
            return Ok(instance.clone());
        }
        let instance = self.instance(&self.module.ask(|program| program.select(&self.lookup.candidates, arguments))?);
        let mut choices = lock(&self.lookup.choices);
        if choices.len() >= MAX_CHOICES {
            choices.clear();
        }
        choices.insert(arguments.to_vec(), instance.clone());
        Ok(instance)
    }

    /// Every overload. A generic kernel is refused.
    pub fn instances(&self) -> Result<Vec<Instance>> {
        Ok(self.placed_instances()?.into_iter().map(|(instance, _)| instance).collect())
    }

    pub(crate) fn placed_instances(&self) -> Result<Vec<(Instance, Span)>> {
        let found = self.module.ask(|program| program.concrete(&self.lookup.candidates))?;
        Ok(found.iter().map(|(ir, span)| (self.instance(ir), *span)).collect())
    }

    fn instance(&self, ir: &Arc<kern_ir::Kernel>) -> Instance {
        let original = self.module.instance(ir);
        let Some(key) = &self.lookup.key else { return original };
        let mut renamed = lock(&self.lookup.renamed);
        if let Some((_, known)) = renamed.iter().find(|(from, _)| Arc::ptr_eq(&from.0, &original.0)) {
            return known.clone();
        }
        let mut ir = kern_ir::Kernel::clone(ir);
        ir.signature.key.clone_from(key);
        let instance = Instance::new(Arc::new(ir));
        renamed.push((original, instance.clone()));
        instance
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.expression()).finish()
    }
}

/// One concrete kernel, with the code that back ends have made for it. Clones are cheap.
#[derive(Clone)]
pub struct Instance(Arc<Concrete>);

struct Concrete {
    ir: Arc<kern_ir::Kernel>,
    host: OnceLock<HostProgram>,
    compiled: Mutex<Vec<Code>>,
}

struct Code {
    backend: Arc<dyn Backend>,
    compiled: Arc<dyn Compiled>,
}

impl Instance {
    pub(crate) fn new(ir: Arc<kern_ir::Kernel>) -> Instance {
        Instance(Arc::new(Concrete { ir, host: OnceLock::new(), compiled: Mutex::default() }))
    }

    /// Starts a launch of exactly this kernel.
    pub fn launch<'a>(&self) -> Launch<'a> {
        Launch::of_instance(self.clone())
    }

    /// The unoptimised IR, which also gives the hash and the shared memory.
    pub fn ir(&self) -> &Arc<kern_ir::Kernel> {
        &self.0.ir
    }

    pub fn signature(&self) -> &Signature {
        &self.0.ir.signature
    }

    /// What the host does to launch it. The signature is lowered once.
    pub fn host_program(&self) -> &HostProgram {
        self.0.host.get_or_init(|| HostProgram::new(self.signature()))
    }

    /// This kernel as `backend` compiles it, which it does once.
    pub fn compiled(&self, backend: &Arc<dyn Backend>) -> Result<Arc<dyn Compiled>> {
        let mut known = lock(&self.0.compiled);
        if let Some(code) = known.iter().find(|code| Arc::ptr_eq(&code.backend, backend)) {
            return Ok(code.compiled.clone());
        }
        let compiled: Arc<dyn Compiled> = with_deep_stack(|| backend.compile(&self.0.ir))?.into();
        known.push(Code { backend: backend.clone(), compiled: compiled.clone() });
        Ok(compiled)
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Instance({})", self.signature())
    }
}
