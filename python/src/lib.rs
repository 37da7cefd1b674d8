//! `kern._native`: the parts of the Python package that must be quick, or that wrap the `kern` library.
//!
//! A call goes through `call` (which parameter gets what, and which kernel that chooses) and then `launch`, unless
//! it is like a `recent` one. Arrays are read through `dlpack`, and all else that differs between frameworks is in
//! Python, behind `framework`.

#![recursion_limit = "256"]

mod call;
mod copies;
mod dlpack;
mod elements;
mod errors;
mod framework;
mod kernel;
mod launch;
mod module;
mod numbers;
mod outline;
mod printer;
mod process;
mod recent;
mod shapes;
mod streams;
mod xla;

use std::sync::LazyLock;

use pyo3::prelude::*;

/// A list that is usually short. Allocations would be much of a launch's cost.
type Few<T> = smallvec::SmallVec<[T; 6]>;

/// All that the package knows of back ends. A build of it with another one registers that here.
fn compiler() -> kern::Compiler {
    static COMPILER: LazyLock<kern::Compiler> = LazyLock::new(kern::Compiler::new);
    COMPILER.clone()
}

#[pymodule(gil_used = true)]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::kernel::Kernel;
    #[pymodule_export]
    use crate::launch::synchronize;
    #[pymodule_export]
    use crate::module::{Module, build};
    #[pymodule_export]
    use crate::process::{after_fork, before_fork};
    #[pymodule_export]
    use crate::xla::{stage, xla_handler};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command line, and gives its exit code.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| ::kern::cli::main(crate::compiler(), arguments))
    }

    /// Each back end's name, whether it can run here, and on what or why not.
    #[pyfunction]
    fn backends(py: Python) -> Vec<(String, bool, String)> {
        crate::process::detach(py, || {
            let describe = |backend: &std::sync::Arc<dyn ::kern::runtime::Backend>| {
                let availability = backend.availability();
                (backend.name().to_owned(), availability.is_ok(), availability.unwrap_or_else(|why| why))
            };
            crate::compiler().registry().backends().map(describe).collect()
        })
    }

    /// Calls a function with subnormals kept and rounding to nearest, whatever this thread has set.
    #[pyfunction]
    fn with_plain_floats<'py>(function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        ::kern::runtime::PlainFloats::around(|| function.call0())
    }

    /// The text that the disk cache has under `key`, or else what `make` gives, which it then keeps.
    #[pyfunction]
    fn remembered(key: &str, make: &Bound<PyAny>) -> PyResult<String> {
        let make = || make.call0()?.extract::<String>().map(String::into_bytes);
        let bytes =
            kern_cache::Cache::from_environment("tuned").get_or_make(kern_cache::key(&[key.as_bytes()]), make)?;
        Ok(String::from_utf8(bytes)?)
    }

    /// Tells the library where Python's packages are, and which thread gets Python's signals.
    #[pyfunction]
    fn start(packages: Vec<PathBuf>, main_thread: usize) {
        let compiler = crate::compiler();
        for folder in packages.iter().filter(|folder| folder.is_absolute()) {
            compiler.registry().backends().for_each(|backend| backend.search_packages(folder));
        }
        crate::process::set_main_thread(main_thread);
    }
}
