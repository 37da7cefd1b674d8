//! One concrete kernel, and its variants for parameters that are left out and for arrays with strides.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use kern_ir::Signature;
use kern_ir::interface::Stride;
use kern_program::Program;
use kern_runtime::host::{HostProgram, View};
use kern_runtime::{Backend, Compiled, compile, with_deep_stack};

use crate::module::lock;
use crate::{Launch, Result};

/// One concrete kernel, with the code that back ends have made for it. Clones are cheap.
#[derive(Clone)]
pub struct Instance(Arc<Concrete>);

/// The flat arrays that have strides, each with their kinds.
type Layouts = Vec<(usize, Vec<Stride>)>;

struct Concrete {
    ir: Arc<kern_ir::Kernel>,
    /// The program that can lower it again, and the IR by which that knows it.
    source: Option<(Arc<Mutex<Program>>, Arc<kern_ir::Kernel>)>,
    host: OnceLock<HostProgram>,
    compiled: Mutex<Vec<Code>>,
    /// Each dense variant, after the flat parameters that it leaves out.
    reduced: OnceLock<Vec<(Vec<usize>, Instance)>>,
    /// The error is an array that must be dense.
    strided: Mutex<HashMap<Layouts, Result<Instance, usize>>>,
}

struct Code {
    backend: Arc<dyn Backend>,
    compiled: Arc<dyn Compiled>,
}

/// How a launch takes its arrays.
#[derive(Debug)]
#[non_exhaustive]
pub struct Arrangement {
    /// The variant for the strides of those that it uses in place.
    pub instance: Instance,
    /// Each flat parameter that needs a dense copy instead, with the reason.
    pub copies: Vec<(usize, String)>,
}

impl Instance {
    pub(crate) fn new(ir: Arc<kern_ir::Kernel>) -> Instance {
        Instance::of(ir, None)
    }

    pub(crate) fn from_source(program: Arc<Mutex<Program>>, ir: Arc<kern_ir::Kernel>) -> Instance {
        Instance::of(ir.clone(), Some((program, ir)))
    }

    fn of(ir: Arc<kern_ir::Kernel>, source: Option<(Arc<Mutex<Program>>, Arc<kern_ir::Kernel>)>) -> Instance {
        let (host, compiled, reduced, strided) = Default::default();
        Instance(Arc::new(Concrete { ir, source, host, compiled, reduced, strided }))
    }

    pub(crate) fn renamed(&self, key: &str) -> Instance {
        let mut ir = kern_ir::Kernel::clone(self.ir());
        ir.rename(key, &self.signature().doc);
        Instance::of(Arc::new(ir), self.0.source.clone())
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
        let compiled: Arc<dyn Compiled> = with_deep_stack(|| compile(backend, &self.0.ir))?.into();
        known.push(Code { backend: backend.clone(), compiled: compiled.clone() });
        Ok(compiled)
    }

    /// The variant for a launch that has arguments for these flat parameters.
    pub fn given(&self, is_given: impl Fn(usize) -> bool) -> Instance {
        let interface = self.host_program().interface();
        let optional = interface.params.iter().filter(|declared| interface.parts[declared.parts.start].is_optional);
        let absent: Vec<_> = optional
            .flat_map(|it| Some(it.parts.clone()).filter(|all| !all.clone().any(&is_given)))
            .flatten()
            .collect();
        if absent.is_empty() {
            return self.clone();
        }
        let reduced = self.0.reduced.get_or_init(|| {
            let source = |at: usize| {
                let (program, first) = self.0.source.as_ref()?;
                Some((program.clone(), first.signature.interface().variants[at].clone()))
            };
            let is_dense = |ir: &kern_ir::Kernel| ir.signature.interface().parts.iter().all(|it| it.layout.is_none());
            let dense = interface.variants.iter().enumerate().filter(|(_, ir)| is_dense(ir));
            dense.map(|(at, ir)| (ir.signature.absent(), Instance::of(ir.clone(), source(at)))).collect()
        });
        reduced.iter().find(|(own, _)| *own == absent).map_or(self, |(_, instance)| instance).clone()
    }

    /// Uses in place every array that some variant can. `views` has one for each flat parameter that is given an array.
    pub fn arrange(&self, views: &[Option<View>]) -> Result<Arrangement> {
        let (program, mut layouts, mut copies) = (self.host_program(), Layouts::new(), Vec::new());
        for (param, view) in views.iter().enumerate().filter_map(|(param, view)| Some((param, view.as_ref()?))) {
            match program.layout(param, view)? {
                Ok(kinds) => layouts.extend(kinds.map(|kinds| (param, kinds))),
                Err(reason) => copies.push((param, reason.to_owned())),
            }
        }
        let instance = loop {
            let param = match self.with_strides(&layouts) {
                Ok(instance) => break instance,
                Err(param) => param,
            };
            layouts.retain(|(own, _)| *own != param);
            let reason = match self.0.source {
                Some(_) => "the kernel sees as one row, by `flat`, `reshape` or `..`, what does not lie evenly",
                None => "this kernel has no variants for strides",
            };
            copies.push((param, reason.to_owned()));
        };
        copies.sort();
        program.check_originals(views, &copies.iter().map(|(param, _)| *param).collect::<Vec<_>>())?;
        Ok(Arrangement { instance, copies })
    }

    fn with_strides(&self, layouts: &Layouts) -> Result<Instance, usize> {
        let Some(&(first, _)) = layouts.first() else { return Ok(self.clone()) };
        let (program, dense) = self.0.source.as_ref().ok_or(first)?;
        if let Some(known) = lock(&self.0.strided).get(layouts) {
            return known.clone();
        }
        let variant = with_deep_stack(|| lock(program).with_strides(dense, layouts)).map(|mut ir| {
            ir.rename(&self.signature().key, &self.signature().doc);
            Instance::new(Arc::new(ir))
        });
        lock(&self.0.strided).entry(layouts.clone()).or_insert(variant).clone()
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Instance({})", self.signature())
    }
}
