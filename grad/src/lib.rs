//! Reverse-mode differentiation, from IR to IR. A gradient is a kernel or a host function like any other.
//!
//! For a kernel, `activity` finds the numbers that carry a gradient, `order` what a second run cannot repeat, and
//! `footprint` where threads meet. `reverse` then writes the gradient, and `stages` gives it its scratch. `tiles` prepares a tile
//! kernel for that, `host` does the same for a host function, and `supplied` calls a gradient that the user wrote.

mod activity;
mod code;
mod footprint;
mod graph;
mod header;
mod hooks;
mod host;
mod launches;
mod order;
mod polynomial;
mod prune;
mod refusal;
mod reverse;
mod rules;
mod stages;
mod supplied;
mod tiles;

use std::rc::Rc;
use std::sync::Arc;

use kern_ir::host::{Callee, Command};
use kern_ir::{Buffer, BufferId, Form, Formulas, Kernel, Loc, Node, Term, walk};
use rustc_hash::FxHashMap;

use self::activity::Flow;
pub use self::header::{Header, gradient_name};
use self::hooks::Hooks;
use self::host::arrays::Arrays;
use self::launches::Launches;
pub use self::refusal::{Reason, Refusal};
use self::reverse::Reverse;

/// Where the gradient of a kernel or a host function comes from.
#[derive(Clone)]
pub enum Derivative {
    /// From this code, which is the same with its [hooks](hooks).
    Derived(Arc<Kernel>),
    Supplied(Arc<Kernel>),
    /// It is a gradient already.
    None,
}

/// The derivatives of a forward and of what it calls, each by the kernel that runs. One that is not here has no hooks.
#[derive(Default)]
pub struct Derivatives(FxHashMap<*const Kernel, (Arc<Kernel>, Derivative)>);

impl Derivatives {
    pub fn insert(&mut self, kernel: &Arc<Kernel>, derivative: Derivative) {
        self.0.insert(Arc::as_ptr(kernel), (kernel.clone(), derivative));
    }

    pub fn has(&self, kernel: &Arc<Kernel>) -> bool {
        self.0.contains_key(&Arc::as_ptr(kernel))
    }

    /// It keeps the kernel, so that its address stays its own.
    fn of(&mut self, kernel: &Arc<Kernel>) -> Derivative {
        self.0
            .entry(Arc::as_ptr(kernel))
            .or_insert_with(|| (kernel.clone(), Derivative::Derived(kernel.clone())))
            .1
            .clone()
    }
}

/// A host function that launches a kernel.
pub fn as_host_function(kernel: Kernel) -> Kernel {
    let mut b = launches::host_function(kernel.signature.clone(), &kernel);
    let own = b.own_arguments();
    b.launch(Callee::new(Arc::new(kernel)), &own, Loc::KERNEL);
    b.finish()
}

/// The gradient of the parameters and fields with these paths, whose signature is that of [`Header::of`].
pub fn gradient(forward: &Arc<Kernel>, derivatives: Derivatives, paths: &[String]) -> Result<Kernel, Refusal> {
    let (signature, mut differentiator) =
        (&forward.signature, Differentiator { derivatives, ..Differentiator::default() });
    let (header, interface) = (Header::of(signature, paths), signature.interface());
    let carries = |at: usize| match signature.params[at].element.scalar.is_float() {
        true => header.adjoint[at].is_some(),
        // It is refused if a gradient gets there.
        false => signature.params[at].is_out() && interface.parts[at].ty.float8().is_some(),
    };
    let wanted: Vec<_> = (0..signature.params.len()).map(carries).collect();
    let kernel = differentiator.gradient(forward, &header, &wanted)?.kernel;
    debug_assert_eq!(kernel.verify(), Ok(()), "{kernel}");
    Ok(kernel)
}

struct Gradient {
    kernel: Kernel,
    /// Whether it reads each of the forward's parameters.
    reads: Vec<bool>,
}

/// The gradient of a launch in a host function.
struct Adding {
    header: Header,
    callee: Callee,
    reads: Vec<bool>,
    /// What the caller asked for. Any other gradient in the header is scratch, which starts as zeros.
    wanted: Vec<bool>,
}

/// Code that is ready for the reverse sweep.
struct Prepared {
    kernel: Kernel,
    hooks: Hooks,
    flow: Flow,
    /// For a host function.
    arrays: Option<Arrays>,
}

/// Its tables go by the address of the kernel that runs.
#[derive(Default)]
struct Differentiator {
    derivatives: Derivatives,
    prepared: FxHashMap<*const Kernel, Rc<Prepared>>,
    gradients: FxHashMap<(*const Kernel, Vec<bool>), Rc<Adding>>,
}

impl Differentiator {
    fn prepare(&mut self, runs: &Arc<Kernel>, hooked: &Kernel) -> Rc<Prepared> {
        if let Some(known) = self.prepared.get(&Arc::as_ptr(runs)) {
            return known.clone();
        }
        let (mut kernel, hooks) = if runs.signature.interface().fill.is_some() {
            let mut signature = runs.signature.clone();
            header::without_fills(&mut signature, |_| false);
            let mut b = launches::host_function(signature, runs);
            let own = b.own_arguments();
            b.launch_filled(runs, &own);
            (b.finish(), Hooks::default())
        } else if hooked.tile_hints().is_some() {
            tiles::prepare(hooked)
        } else {
            hooks::extract(hooked, !hooked.signature.is_host())
        };
        let mut calls = Vec::new();
        walk(&kernel.body, &mut |stmt| {
            calls.extend(kernel.command(stmt).map(|(command, _, loc)| (command.clone(), loc)))
        });
        for (command, loc) in calls {
            if let Command::Call { callee, arrays } = command
                && let Some(callee) = self.updating(&callee.kernel)
            {
                kernel.command_at(Command::Call { callee, arrays }, Vec::new(), loc);
            }
        }
        let arrays = kernel.signature.is_host().then(|| Arrays::of(&kernel));
        let flow = Flow::of(&kernel, &hooks, arrays.as_ref(), &mut |callee| self.reaches(callee));
        let prepared = Rc::new(Prepared { kernel, hooks, flow, arrays });
        self.prepared.insert(Arc::as_ptr(runs), prepared.clone());
        prepared
    }

    /// The callee with `mut` for each output that it does not replace whole, if it has any: one whose fill is computed by
    /// an earlier launch, or one with gaps.
    fn updating(&mut self, callee: &Arc<Kernel>) -> Option<Callee> {
        let (signature, interface) = (&callee.signature, callee.signature.interface());
        let is_partial = |at: usize| {
            let part = &interface.parts[interface.parts[at].alias_of.unwrap_or(at)];
            signature.params[at].is_out() && (part.fill.is_some() || part.layout.is_some())
        };
        let (Derivative::Derived(hooked), true) =
            (self.derivatives.of(callee), (0..signature.params.len()).any(is_partial))
        else {
            return None;
        };
        let [runs, hooked] = [callee, &hooked].map(|kernel| {
            let mut kernel = Kernel::clone(kernel);
            header::without_fills(&mut kernel.signature, is_partial);
            Arc::new(kernel)
        });
        self.derivatives.insert(&runs, Derivative::Derived(hooked));
        Some(Callee::new(runs))
    }

    /// For each parameter, the writable ones that it may flow into.
    fn reaches(&mut self, kernel: &Arc<Kernel>) -> Vec<Vec<bool>> {
        let params = &kernel.signature.params;
        let is_float = |at: usize| params[at].element.scalar.is_float();
        let flow = match &self.derivatives.of(kernel) {
            Derivative::Derived(hooked) if (0..params.len()).any(is_float) => Some(self.prepare(kernel, hooked)),
            _ => None,
        };
        let row = |from: usize| {
            let only: Vec<_> = (0..params.len()).map(|at| at == from).collect();
            let reached = flow.as_ref().map(|it| it.flow.reached(&only));
            let reaches =
                |to: usize| reached.as_ref().map_or(is_float(from) == is_float(to), |it| it[to] || to == from);
            (0..params.len()).map(|to| !params[from].is_out() && params[to].is_writable() && reaches(to)).collect()
        };
        (0..params.len()).map(row).collect()
    }

    /// The wanted parameters, and the arrays that a gradient passes through between those.
    fn carrying(&mut self, kernel: &Arc<Kernel>, wanted: &[bool]) -> Vec<bool> {
        let (params, mut carrying) = (&kernel.signature.params, wanted.to_vec());
        let Derivative::Derived(hooked) = self.derivatives.of(kernel) else { return carrying };
        let prepared = self.prepare(kernel, &hooked);
        let varied: Vec<_> = params.iter().zip(wanted).map(|(param, wanted)| *wanted && !param.is_out()).collect();
        let useful: Vec<_> = params.iter().zip(wanted).map(|(param, wanted)| *wanted && param.is_writable()).collect();
        let activity = prepared.flow.activity(&varied, &useful);
        // A host function makes its own.
        for (id, buffer) in buffers(&prepared.kernel).filter(|_| prepared.arrays.is_none()) {
            if let kern_ir::Storage::Param(param) = buffer.storage
                && let Some(carries) = carrying.get_mut(param as usize)
            {
                *carries |= buffer.scalar.is_float() && activity.is_active(id);
            }
        }
        carrying
    }

    fn adding(&mut self, kernel: &Arc<Kernel>, wanted: &[bool]) -> Result<Rc<Adding>, Refusal> {
        let key = (Arc::as_ptr(kernel), wanted.to_vec());
        if let Some(known) = self.gradients.get(&key) {
            return Ok(known.clone());
        }
        let carrying = self.carrying(kernel, wanted);
        let header = Header::adding(&kernel.signature, &carrying);
        let Gradient { kernel, reads } = self.gradient(kernel, &header, &carrying)?;
        debug_assert_eq!(kernel.verify(), Ok(()), "{kernel}");
        let adding = Rc::new(Adding { header, callee: Callee::new(Arc::new(kernel)), reads, wanted: wanted.to_vec() });
        self.gradients.insert(key, adding.clone());
        Ok(adding)
    }

    fn gradient(&mut self, runs: &Arc<Kernel>, header: &Header, wanted: &[bool]) -> Result<Gradient, Refusal> {
        let prepared = match &self.derivatives.of(runs) {
            Derivative::Derived(hooked) => self.prepare(runs, hooked),
            Derivative::Supplied(backward) => return supplied::gradient(runs, backward, header),
            Derivative::None => return Err(Refusal::at(Reason::Twice, runs, Loc::KERNEL)),
        };
        let (kernel, hooks, params) = (&prepared.kernel, &prepared.hooks, &runs.signature.params);
        let chosen = |test: fn(&kern_ir::Param) -> bool| {
            params.iter().zip(wanted).map(|(it, wanted)| *wanted && test(it)).collect::<Vec<_>>()
        };
        let activity = prepared.flow.activity(&chosen(|it| !it.is_out()), &chosen(|it| it.is_writable()));
        if let Some(arrays) = &prepared.arrays {
            activity.check(kernel, hooks)?;
            return host::gradient(self, &prepared, arrays, &activity, header);
        }
        let is_tiled = matches!(kernel.signature.form, Form::Blocks { .. });
        if is_tiled && runs.tile_hints().is_none() {
            let carries = kernel
                .body
                .iter()
                .any(|stmt| stmt.any(&mut |it| it.access().is_some_and(|it| activity.is_active(it.buffer))));
            if carries {
                return Err(Refusal::at(Reason::Block, kernel, Loc::KERNEL));
            }
            let kernel = launches::host_function(header.signature.clone(), kernel).finish();
            return Ok(Gradient { kernel, reads: vec![false; params.len()] });
        }
        activity.check(kernel, hooks)?;
        let footprints = footprint::footprints(kernel);
        if is_tiled {
            return Ok(Reverse::new(kernel, hooks, &activity, header).kernel(&footprints).assemble(header));
        }
        let body = order::without_order(kernel, hooks, &activity, |buffer| footprints[buffer.index()].is_owned)?;
        let kernel = Kernel { body, ..kernel.clone() };
        Ok(Reverse::new(&kernel, hooks, &activity, header).kernel(&footprints).assemble(header))
    }
}

fn buffers(kernel: &Kernel) -> impl Iterator<Item = (BufferId, &Buffer)> {
    (0..).map(BufferId).zip(&kernel.buffers)
}

fn constant(formulas: &Formulas, term: Term) -> Option<i64> {
    if let Node::Const(constant) = formulas.node(term) { Some(constant.as_int() as i64) } else { None }
}
