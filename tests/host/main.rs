//! The library and the command line, as their users meet them.

mod backend;
mod bench;
mod build;
mod commands;
mod conformance;
mod corpus;
mod docs;
mod entries;
mod explain;
mod formulas;
mod functions;
mod hash;
mod ir;
mod launch;
mod layout;
mod messages;
mod nvrtc;
mod program;
#[allow(unsafe_code, clippy::err_expect)]
#[path = "../released/project/backend.rs"]
mod released;
mod run;
mod specialised;
mod support;
#[cfg(target_os = "linux")]
mod surroundings;
mod traffic;
mod values;
mod views;
