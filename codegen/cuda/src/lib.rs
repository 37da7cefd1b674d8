//! Kern's CUDA back end.
//!
//! `emit` writes an optimised entry as CUDA C++, `nvrtc` compiles it, the cache keeps the result, and `launch` runs it
//! through `driver`. Launches that recur get a `specialised` entry. A kernel answers through a `mailbox` in mapped
//! memory, so a launch never has to wait. `export` writes the generic entries with launchers of their own. Nothing of
//! CUDA's is needed until it is used.

mod arch;
mod device;
mod driver;
mod emit;
mod entry;
mod export;
mod launch;
mod mailbox;
mod memory;
mod nvrtc;
mod prepared;
mod repeat;
mod report;
mod reproducible;
mod search;
mod spares;
mod specialised;
mod tensor_map;

use std::path::Path;
use std::sync::Arc;

use kern_ir::Kernel;
use kern_opt::{Settings, Tier};
use kern_runtime::{Backend, Compiled, DeviceMemory, Export, LaunchOption, Package, Plan, Report, Result};

pub use nvrtc::{Code, Nvrtc, Output};
pub use search::also_search;

/// The back end `cuda`. All its instances share the process's devices.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cuda;

impl Backend for Cuda {
    fn name(&self) -> &str {
        "cuda"
    }

    fn launch_options(&self) -> &[LaunchOption] {
        &[
            LaunchOption { name: LaunchOption::DEVICE, help: "The number of the GPU, from 0", is_handle: false },
            LaunchOption {
                name: LaunchOption::STREAM,
                help: "The handle of a CUDA stream of this process",
                is_handle: true,
            },
        ]
    }

    fn availability(&self) -> Result<String, String> {
        device::describe().map_err(|error| error.to_string())
    }

    fn search_packages(&self, folder: &Path) {
        also_search(folder);
    }

    fn device_memory(&self) -> Option<&dyn DeviceMemory> {
        Some(self)
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Box<dyn Compiled>> {
        kern_runtime::refuse_host_function(kernel)?;
        let kernel = reproducible::with_instructions(kernel, || device::are_all(arch::HOPPER));
        Ok(Box::new(launch::Launcher::new(&kernel)?))
    }

    fn report_for(&self, kernel: &Arc<Kernel>, plan: &Plan, name: &str) -> Option<Result<Report>> {
        let arch = arch::number(name)?;
        Some(report::without_device(
            &reproducible::with_instructions(kernel, || arch == arch::HOPPER),
            plan,
            name,
            arch,
        ))
    }

    fn exports(&self) -> bool {
        true
    }

    fn exports_host_functions(&self) -> bool {
        true
    }

    fn emits(&self) -> &[&str] {
        &["ptx", "cubin"]
    }

    fn export_warnings(&self, export: &Export) -> Vec<String> {
        export::warnings(export)
    }

    fn export(&self, export: &Export) -> Result<Package> {
        export::package(export)
    }
}

/// One CUDA C++ program with each different entry that launches of these kernels might compile. It is for tests, which
/// compile many kernels at once.
#[doc(hidden)]
pub fn source<'a>(kernels: impl IntoIterator<Item = &'a Kernel>) -> String {
    let settings = Settings::from_environment();
    let (mut functions, target) = (String::new(), emit::target(arch::HOPPER));
    for (number, kernel) in kernels.into_iter().enumerate() {
        let entry = |&tier: &Tier| kern_opt::entry(kernel, target, tier, settings);
        let mut entries: Vec<_> = Tier::order(target, settings).iter().map(entry).collect();
        entries.dedup_by(|a, b| a.kernel.body == b.kernel.body);
        for entry in entries {
            let symbol = format!("kern{number}_{}_{}", kernel.signature.key, entry.tier.name());
            functions += &emit::function(&entry.kernel, entry.resident_blocks, &symbol).text;
        }
    }
    emit::prelude(&functions) + &functions
}
