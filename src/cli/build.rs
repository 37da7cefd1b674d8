//! `kern build`.

use std::io::Write;

use super::{options, terminal};
use crate::{Build, Compiler, Result};

pub fn build(compiler: &Compiler, options: &options::Build) -> Result<()> {
    let module = terminal::load(compiler, &options.file)?;
    let mut build = Build::new(&module).strip_hash(options.strip_hash);
    for expression in &options.kernels {
        build = build.kernel(&module.kernel(expression)?);
    }
    build = options.backends.iter().fold(build, |build, name| build.backend(name));
    build = options.emit.iter().fold(build, |build, kind| build.emit(kind));
    build = options.archs.iter().fold(build, |build, arch| build.arch(arch));
    build = options.cpu.iter().fold(build, |build, cpu| build.cpu(cpu));
    build = options.prefix.iter().fold(build, |build, prefix| build.prefix(prefix));
    build = options.symbol_prefix.iter().fold(build, |build, prefix| build.symbol_prefix(prefix));
    let built = terminal::with_progress("compiling", |_| build.generate())?;
    terminal::say(built.warnings());
    let paths = match &options.depfile {
        Some(depfile) => built.write_with_depfile(&options.output, depfile)?,
        None => built.write(&options.output)?,
    };
    terminal::print(|out| paths.iter().try_for_each(|path| writeln!(out, "{}", path.display())))
}
