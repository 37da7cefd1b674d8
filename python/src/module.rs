//! Compiling modules, and exporting their kernels.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kern::{Build, Bundle, Compiler, ListingKind};
use pyo3::prelude::*;

use crate::elements::{constant, layout};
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

    /// The names of its constants, and those of its types.
    fn names(&self, py: Python) -> (Vec<String>, Vec<String>) {
        detach(py, || (self.0.constant_names(), self.0.type_names()))
    }

    /// `None` unless it is a constant that is data.
    fn constant<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        detach(py, || self.0.constant(name)).map(|value| constant(py, &value)).transpose()
    }

    /// The `kern._structs.Layout` of a type, unless it holds memory arrays.
    fn layout<'py>(&self, py: Python<'py>, text: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        let ty = detach(py, || self.0.find_type(text)).map_err(raise)?;
        (!ty.has_memory()).then(|| layout(py, &ty)).transpose()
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
