//! Kernels as the host finds them, and the concrete ones that arguments choose.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use kern_grammar::Span;
use kern_program::Candidates;

use crate::module::lock;
use crate::{Error, HostArgument, HostField, HostParam, Instance, Launch, Module, Offer, Result};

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
    choices: Mutex<HashMap<Vec<Offer>, Instance>>,
    /// By the name of a const generic, and the text of its value.
    with_constants: Mutex<HashMap<(String, String), Arc<Lookup>>>,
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
            with_constants: Mutex::default(),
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

    /// For each overload, what takes each argument: a struct's fields stand in its place.
    pub fn fields(&self) -> &[Vec<HostField>] {
        self.lookup.candidates.fields()
    }

    /// The const generics that [`Kernel::with_constant`] can name. A parameter of the same name hides one.
    pub fn constants(&self) -> impl Iterator<Item = &str> {
        self.lookup.candidates.constants()
    }

    /// The same kernel with a const generic set to the value of an expression, as `name::<NAME = VALUE>` would.
    pub fn with_constant(&self, name: &str, value: &str) -> Result<Kernel> {
        let (Lookup { expression, candidates, key, with_constants, .. }, asked) =
            (&*self.lookup, (name.to_owned(), value.to_owned()));
        if let Some(known) = lock(with_constants).get(&asked) {
            return Ok(Kernel::new(self.module.clone(), known.clone()));
        }
        let candidates = self.module.ask(|program| program.set_constant(candidates, name, value))?;
        let lookup = Arc::new(Lookup::new(expression, candidates, key.clone()));
        Ok(Kernel::new(self.module.clone(), lock(with_constants).entry(asked).or_insert(lookup).clone()))
    }

    /// Its gradient, as `grad(kernel, inputs..)` gives it. With no `inputs`, that is for every array of floats.
    pub fn grad(&self, inputs: &[&str]) -> Result<Kernel> {
        let inputs: Vec<_> = inputs.iter().map(|input| (*input).to_owned()).collect();
        let candidates = self.module.ask(|program| program.gradient(&self.lookup.candidates, &inputs))?;
        let (expression, key) = (candidates.text.clone(), self.custom_key().map(|key| format!("{key}_grad")));
        Ok(Kernel::new(self.module.clone(), Arc::new(Lookup::new(&expression, candidates, key))))
    }

    /// Its one instance, unless a launch's arguments have a choice to make.
    pub fn only_instance(&self) -> Option<Instance> {
        self.lookup.candidates.is_decided().then(|| self.choose(&[]).ok()).flatten()
    }

    /// The instance that these arguments choose. Answers are remembered.
    pub fn select(&self, arguments: &[HostArgument]) -> Result<Instance> {
        self.choose(&arguments.iter().map(|argument| Offer::new(argument.clone(), None)).collect::<Vec<_>>())
    }

    /// The same, for arguments that may be 8-bit floats.
    pub fn choose(&self, arguments: &[Offer]) -> Result<Instance> {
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
        if let Some((_, known)) = renamed.iter().find(|(from, _)| Arc::ptr_eq(from.ir(), ir)) {
            return known.clone();
        }
        let instance = original.renamed(key);
        renamed.push((original, instance.clone()));
        instance
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.expression()).finish()
    }
}
