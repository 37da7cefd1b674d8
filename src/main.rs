//! The `kern` program.

use std::process::ExitCode;

fn main() -> ExitCode {
    kern::cli::main(kern::Compiler::new(), std::env::args_os()).into()
}
