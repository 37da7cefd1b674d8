//! Kern's CUDA back end.
//!
//! `emit` writes an optimised entry as CUDA C++, `nvrtc` compiles it, `cache` keeps the result, and `launch` runs it
//! through `driver`. A kernel answers through a `mailbox` in mapped memory, so a launch never has to wait. `export`
//! writes the same entries with launchers of their own. Nothing of CUDA's is needed until it is used.

mod cache;
mod device;
mod driver;
mod emit;
mod export;
mod launch;
mod mailbox;
mod memory;
mod nvrtc;
mod search;

use std::sync::Arc;

use kern_ir::Kernel;
use kern_opt::{Settings, Target, Tier};
use kern_runtime::{Backend, Compiled, DeviceMemory, Export, LaunchOption, Package, Result};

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
            LaunchOption { name: "device", help: "The number of the GPU, from 0" },
            LaunchOption { name: "stream", help: "The handle of a CUDA stream of this process" },
        ]
    }

    fn availability(&self) -> Result<String, String> {
        device::describe().map_err(|error| error.to_string())
    }

    fn device_memory(&self) -> Option<&dyn DeviceMemory> {
        Some(self)
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Box<dyn Compiled>> {
        Ok(Box::new(launch::Launcher::new(kernel)?))
    }

    fn exports(&self) -> bool {
        true
    }

    fn emits(&self) -> &[&str] {
        &["ptx", "cubin"]
    }

    fn export(&self, export: &Export) -> Result<Package> {
        export::package(export)
    }
}

/// The CUDA C++ that a launch compiles for each tier of a kernel, best first.
pub fn sources(kernel: &Kernel, settings: Settings) -> impl Iterator<Item = (Tier, String)> {
    Tier::order(Target::Gpu, settings)
        .iter()
        .map(move |&tier| (tier, launch::Prepared::new(kernel, tier, settings).source()))
}
