//! Kern's language server.
//!
//! One thread answers all requests (`server`). An open file is checked as the root of a program, exactly as `kern check`
//! does it, and the result (`analysis`) is kept until a file that it read changes (`workspace`). Each of the `features`
//! turns that into an answer. Only this crate knows the protocol.

// `Uri` has a cell for its parser's sake, which takes no part in its hash.
#![allow(clippy::mutable_key_type)]

mod analysis;
mod calls;
mod declarations;
mod features;
mod lines;
mod server;
mod spellings;
mod transport;
mod uris;
mod workspace;

use std::path::PathBuf;
use std::{io, thread};

/// Holds the checker's deepest walks. Only the part in use takes memory.
const STACK_BYTES: usize = 256 << 20;

/// Serves one editor on standard input and output, until it leaves.
///
/// `reserved` has each back end's launch names, as in [`kern_typeck::Options`], and `include` the import path.
pub fn serve(reserved: Vec<(String, String)>, include: Vec<PathBuf>) -> io::Result<()> {
    let inbox = transport::listen(io::BufReader::new(io::stdin()));
    let serve = move || server::run(&inbox, &mut io::stdout().lock(), workspace::Workspace::new(reserved, include));
    let server = thread::Builder::new().stack_size(STACK_BYTES).spawn(serve)?;
    server.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
