//! Kern is a small, statically typed language for GPU kernels that also run on any CPU.
//!
//! Compile a module, look up a kernel, and launch it on slices:
//!
//! ```
//! let module = kern::compile(
//!     "kernel saxpy(a: f32, x: f32[n], y: mut f32[n]) threads(n) {
//!          let i = tid();
//!          y[i] = a * x[i] + y[i];
//!      }",
//! )?;
//! let mut y = [10.0f32, 20.0, 30.0];
//! module.kernel("saxpy")?.launch().arg("a", 2.0f32).arg("x", &[1.0f32, 2.0, 3.0]).arg("y", &mut y).run()?;
//! assert_eq!(y, [12.0, 24.0, 36.0]);
//! # Ok::<(), kern::Error>(())
//! ```
//!
//! | to | see |
//! |---|---|
//! | set import paths, or add a back end | [`Compiler`] |
//! | call a factory, or pick an instance | [`Module::kernel`] |
//! | get `out` arrays, or catch `print` | [`Launch`] |
//! | keep arrays on a GPU between launches | [`Device`] |
//! | export to C, also from a `build.rs` | [`Build`] |
//! | read `.npy`, `.csv` and other files | [`data`] |
//! | write a back end | [`runtime::Backend`] |

mod argument;
mod array;
mod atomic;
mod build;
pub mod cli;
mod compiler;
pub mod data;
mod device;
mod instance;
mod kernel;
mod launch;
mod module;
mod source;
mod view;

pub use argument::Arg;
pub use array::{Array, Element};
pub use build::{Build, Built};
pub use compiler::{Compiler, compile, load};
pub use device::{Device, DeviceArray};
pub use half::{bf16, f16};
pub use instance::{Arrangement, Instance};
pub use kern_frontend as frontend;
pub use kern_ir as ir;
pub use kern_ir::{Float8, Scalar};
pub use kern_program::{HostArgument, HostField, HostParam, HostType, HostValue, Offer};
pub use kern_runtime as runtime;
pub use kern_runtime::{Error, Fault, Monitor, Registry, Result};
pub use kernel::Kernel;
pub use launch::{Launch, Outputs, Prepared};
pub use module::{Listing, ListingKind, Module};
pub use source::Bundle;
pub use view::View;

/// The manual's Rust is tested with the examples here.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct RustPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/backends.md")]
struct BackendsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/launch.md")]
struct LaunchPage;
