//! Compiling modules, and exporting their kernels.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kern::{Build, Bundle, Compiler, ListingKind};
use pyo3::prelude::*;

use crate::errors::{in_pythons_terms, raise};
use crate::kernel::Kernel;
use crate::process::detach;

/// A bundle's fields: the path, its text, the import paths, and the imported files.
type Sources = (PathBuf, String, Vec<PathBuf>, BTreeMap<PathBuf, String>);

#[pyclass(frozen, module = "kern._native")]
pub struct Module(pub kern::Module);

#[pymethods]
impl Module {
    /// Compiles `text` as if it were the file at `path`.
    #[new]
    fn new(py: Python, path: PathBuf, text: &str, include: Vec<PathBuf>) -> PyResult<Module> {
        let compiler = include.into_iter().fold(crate::compiler(), Compiler::include);
        detach(py, || compiler.check(path, text).into_valid()).map(Module).map_err(raise)
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, include: Vec<PathBuf>) -> PyResult<Module> {
        let compiler = include.into_iter().fold(crate::compiler(), Compiler::include);
        detach(py, || compiler.load(path)).map(Module).map_err(raise)
    }

    /// Compiles what `sources` gave, and reads no file.
    #[staticmethod]
    fn rebuild(py: Python, sources: Sources) -> PyResult<Module> {
        let (path, text, include, imports) = sources;
        detach(py, || crate::compiler().rebuild(&Bundle { path, text, include, imports })).map(Module).map_err(raise)
    }

    fn sources(&self) -> Sources {
        let Bundle { path, text, include, imports } = self.0.bundle().clone();
        (path, text, include, imports)
    }

    fn warnings(&self, py: Python) -> String {
        detach(py, || in_pythons_terms(self.0.render(self.0.diagnostics()).trim_end().to_owned()))
    }

    /// The name, signature and doc comment of each kernel and factory, and whether it is a factory.
    fn listings(&self, py: Python) -> Vec<(String, String, String, bool)> {
        let fields =
            |kern::Listing { name, kind, signature, doc }| (name, signature, doc, matches!(kind, ListingKind::Factory));
        detach(py, || self.0.listings().into_iter().map(fields).collect())
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct BuildOptions {
    strip_hash: bool,
    backends: Vec<String>,
    emit: Vec<String>,
    archs: Vec<String>,
    cpu: Option<String>,
}

/// Exports these kernels, or all of the module's if there are none. It gives the files, and any warnings.
#[pyfunction]
pub fn build(
    py: Python,
    module: &Module,
    kernels: Vec<Bound<Kernel>>,
    folder: PathBuf,
    prefix: &str,
    options: BuildOptions,
) -> PyResult<(Vec<PathBuf>, String)> {
    let mut build = Build::new(&module.0).prefix(prefix).strip_hash(options.strip_hash);
    build = kernels.iter().fold(build, |build, kernel| build.kernel(&kernel.get().kernel));
    build = options.backends.iter().fold(build, |build, name| build.backend(name));
    build = options.emit.iter().fold(build, |build, kind| build.emit(kind));
    build = options.archs.iter().fold(build, |build, arch| build.arch(arch));
    build = options.cpu.iter().fold(build, |build, cpu| build.cpu(cpu));
    let write =
        || build.generate().and_then(|built| Ok((built.write(folder)?, in_pythons_terms(built.warnings().to_owned()))));
    detach(py, write).map_err(raise)
}
