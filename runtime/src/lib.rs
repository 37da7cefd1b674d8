//! What Kern's back ends share: their trait, the host's side of a launch, and faults.
//!
//! A [`Backend`] turns a kernel into something [`Compiled`]. A kernel's signature is lowered to a
//! [`host::HostProgram`], which checks one launch's arguments and gives a [`Plan`]. That is all that a launch is given
//! besides its [`Context`].

mod backend;
pub mod c;
mod context;
mod error;
mod export;
mod fault;
mod filled;
mod floats;
mod function;
pub mod host;
mod plan;
mod registry;
mod repeat;
mod stack;

pub use backend::{Backend, Compiled, DeviceMemory, LaunchOption, Report};
pub use context::{Context, Monitor};
pub use error::{Error, Result};
pub use export::{Artifact, Export, ExportedKernel, KernelSymbols, Package};
pub use fault::{Fault, Mark, Problem, Thread};
pub use filled::compile;
pub use floats::PlainFloats;
pub use function::{Calls, refuse_host_function};
pub use plan::{Argument, Array, Fill, Location, Plan, Terms, shape_text};
pub use registry::Registry;
pub use repeat::{Repeat, Requeue};
/// The JSON in which a back end adds to an export's manifest.
pub use serde_json as json;
pub use stack::with_deep_stack;
