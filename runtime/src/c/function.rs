//! Host functions printed as C. They call their callees' launchers, which the module keeps to itself.

mod body;
mod scalars;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use kern_ir::Kernel;

use super::prototype::Prototype;
use super::{Launcher, Launchers, fault_function, identifier, print_function};
use crate::function::SEARCHED;
use crate::host::HostProgram;
use crate::{Export, ExportedKernel, Result};

/// The host functions of one export. A back end that [exports them](crate::Backend::exports_host_functions) writes
/// [`support`](HostFunctions::support), then the [`launchers`](HostFunctions::launchers) `BASE_BACKEND_launch` of each of
/// the [`callees`](HostFunctions::callees), and then those of the export's own kernels.
pub struct HostFunctions {
    is_needed: bool,
    callees: Vec<ExportedKernel>,
    /// The launcher of each callee, by its identity.
    launchers: HashMap<[u8; 32], String>,
}

impl HostFunctions {
    pub fn new(export: &Export, backend: &str) -> HostFunctions {
        let (module, mut callees, mut launchers) = (export.module_symbol(), Vec::new(), HashMap::new());
        let variants = |exported: &ExportedKernel| {
            [vec![exported.kernel.clone()], exported.kernel.signature.interface().variants.clone()].concat()
        };
        let callers: Vec<_> = export.kernels.iter().flat_map(variants).collect();
        for callee in callers.iter().flat_map(|caller| caller.callees()) {
            launchers.entry(callee.identity()).or_insert_with(|| {
                let base = format!("{module}__{}_{}", callees.len(), identifier(&callee.kernel.signature.key));
                callees.push(ExportedKernel { kernel: callee.kernel.clone(), base: base.clone() });
                format!("{base}_{backend}_launch")
            });
        }
        let is_needed = export.kernels.iter().any(|exported| exported.kernel.signature.is_host());
        HostFunctions { is_needed, callees, launchers }
    }

    /// The kernels and host functions that are called, each after all that it calls.
    pub fn callees(&self) -> &[ExportedKernel] {
        &self.callees
    }

    pub fn is_callee(&self, exported: &ExportedKernel) -> bool {
        self.callees.iter().any(|callee| callee.base == exported.base)
    }

    /// As [`launchers`](super::launchers), for a callee too. Its launcher is private to the module.
    pub fn launchers(
        &self,
        export: &Export,
        exported: &ExportedKernel,
        symbol: &str,
        option: &str,
        mut finish: impl FnMut(&mut Launcher, &Arc<Kernel>, &str) -> Result<()>,
    ) -> Result<Launchers> {
        if !self.is_callee(exported) {
            return super::launchers(export, exported, symbol, option, finish);
        }
        let program = Rc::new(HostProgram::new(&exported.kernel.signature));
        let mut launcher =
            Launcher::with(&exported.kernel.signature, symbol, Prototype::flat(&program, option), program, None);
        finish(&mut launcher, &exported.kernel, "")?;
        Ok(Launchers { declaration: String::new(), definitions: format!("KERN_HELPER {}", launcher.into_function()) })
    }

    /// The helpers that host functions need, or nothing if there are none. `device` is the back end's own C, which
    /// defines what `function/host_memory.h` does.
    pub fn support(&self, device: &str) -> String {
        let [scalars, calls, arrays] =
            [include_str!("function/scalars.h"), include_str!("function/calls.h"), include_str!("function/arrays.h")];
        match self.is_needed {
            true => {
                format!("\n#define KERN_SEARCHED {SEARCHED}\n{scalars}\n{calls}\n{device}\n{arrays}").replace('\r', "")
            }
            false => String::new(),
        }
    }

    /// The `device` of a back end whose arrays are on the host, whose launches return when they have ended, and whose
    /// launch option is an `int`.
    pub const HOST_MEMORY: &str = include_str!("function/host_memory.h");

    /// Ends the launcher of a host function, once it has made the fills, and gives the C that must stand before it.
    /// `option` names the launch option.
    pub fn define(&self, launcher: &mut Launcher, kernel: &Kernel, base: &str, option: &str) -> String {
        launcher.push(&format!("const uint64_t words[] = {{\n    {},\n}};", launcher.words().join(",\n    ")));
        launcher.push(&format!("return {base}_body(words, {option});"));
        let kernel = kernel.with_releases();
        let [fault, print] = [format!("{base}_fault"), format!("{base}_print")];
        let body = body::function(&kernel, base, &self.launchers);
        format!("\n{}{}{body}", fault_function(&kernel, &fault), print_function(&kernel, &print))
    }
}
