//! The tester as a program. It is an example, so that `cargo install` finds only Kern's own binary.

fn main() -> std::io::Result<std::process::ExitCode> {
    kern_differential::run()
}
