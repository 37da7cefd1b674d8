//! A kernel's lines go to `sys.stdout`, where a notebook shows them.

use std::sync::OnceLock;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

/// Prints for one launch. Python may run a signal's handler meanwhile, and what that raises is kept for the caller.
#[derive(Default)]
pub struct Printer(OnceLock<PyErr>);

impl Printer {
    pub fn print(&self, line: &str) {
        let print = |py: Python| {
            py.check_signals()?;
            let write = || py.import("sys")?.getattr("stdout")?.call_method1("write", (format!("{line}\n"),));
            match write() {
                Err(error) if !error.is_instance_of::<PyException>(py) => Err(error),
                // A reader that has gone away must not stop the kernel.
                _ => Ok(()),
            }
        };
        if self.0.get().is_none()
            && let Err(interruption) = Python::attach(print)
        {
            self.0.get_or_init(|| interruption);
        }
    }

    pub fn finish(self) -> PyResult<()> {
        self.0.into_inner().map_or(Ok(()), Err)
    }
}
