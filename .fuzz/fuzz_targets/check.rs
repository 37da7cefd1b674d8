//! Any text is checked to the end, its diagnostics can be shown, and its kernels are valid IR.
#![no_main]

use std::path::Path;
use std::{io, thread};

use kern_frontend::{Files, Modules};
use kern_program::{ListingKind, Options, Program};

struct NoFiles;

impl Files for NoFiles {
    fn read(&self, _: &Path) -> io::Result<String> {
        Err(io::ErrorKind::NotFound.into())
    }
}

fn check(text: &str) {
    let modules = Modules::load(Path::new("main.kern"), text, &[], &NoFiles);
    let program = Program::check(modules, Options { index: true, ..Options::default() });
    for diagnostic in program.diagnostics() {
        assert!(diagnostic.render(program.sources(), false).contains('│'), "{diagnostic:?}");
    }
    for listing in program.listings() {
        if let ListingKind::Kernel(kernel) = &listing.kind {
            kernel.verify().unwrap();
        }
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    // As much stack as the library gives the checker.
    thread::scope(|scope| drop(thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, || check(text))));
});
