//! What Kern's back ends share: their trait, launch plans and faults.
//!
//! A [`Backend`] turns a kernel into something [`Compiled`]. A [`Plan`] checks one launch's arguments against the
//! kernel's signature, and is all that a launch is given besides its [`Context`].

mod backend;
pub mod c;
mod context;
mod error;
mod export;
mod fault;
mod floats;
mod plan;
mod registry;
mod repeat;
mod stack;

pub use backend::{Backend, Compiled, DeviceMemory, LaunchOption, Report};
pub use context::{Context, Monitor};
pub use error::{Error, Result};
pub use export::{Artifact, Export, ExportedKernel, KernelSymbols, Package};
pub use fault::{Fault, Mark, Problem, Thread};
pub use floats::PlainFloats;
pub use plan::{Argument, Array, Fill, Location, Plan, Terms, shape_text};
pub use registry::Registry;
pub use repeat::{Repeat, Requeue};
/// The JSON in which a back end adds to an export's manifest.
pub use serde_json as json;
pub use stack::with_deep_stack;
