//! The adapters of `kern._frameworks`, remembered for each type of array.

use std::sync::{Mutex, PoisonError};

use kern::Scalar;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyTuple, PyType};

use crate::dlpack::{Exchange, View};

pub struct Framework {
    pub adapter: Py<PyAny>,
    exchange: Option<Exchange>,
    writable: bool,
    /// Whether its own work is ordered after a launch on the stream that it names.
    pub asynchronous: bool,
}

pub fn helpers(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import(intern!(py, "kern._frameworks"))
}

impl Framework {
    /// The framework of this object, if it is an array.
    pub fn of(object: &Bound<PyAny>) -> PyResult<Option<&'static Framework>> {
        if object.is_exact_instance_of::<PyFloat>() || object.is_exact_instance_of::<PyInt>() {
            return Ok(None);
        }
        Framework::of_type(object.get_type())
    }

    pub fn of_type(array_type: Bound<PyType>) -> PyResult<Option<&'static Framework>> {
        static KNOWN: Mutex<Vec<(Py<PyType>, &Framework)>> = Mutex::new(Vec::new());
        let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, framework)) = known().iter().find(|(known, _)| known.is(&array_type)) {
            return Ok(Some(framework));
        }
        if !array_type.hasattr(intern!(array_type.py(), "__dlpack__"))? {
            return Ok(None);
        }
        let adapter = helpers(array_type.py())?.call_method1("adapter_for", (&array_type,))?;
        if adapter.is_none() {
            return Ok(None);
        }
        let flag = |name| adapter.getattr(name)?.is_truthy();
        let framework = Box::leak(Box::new(Framework {
            exchange: flag("exchanges")?.then(|| Exchange::of(&array_type)).flatten(),
            writable: flag("writable")?,
            asynchronous: flag("asynchronous")?,
            adapter: adapter.unbind(),
        }));
        known().push((array_type.unbind(), framework));
        Ok(Some(framework))
    }

    /// Its C functions, if it has them and a launch on its arrays need not wait.
    pub fn direct(&self) -> Option<&Exchange> {
        self.exchange.as_ref().filter(|_| self.asynchronous)
    }

    /// Borrows an array for work on `stream`, or on the framework's current one.
    pub fn view(&self, array: &Bound<PyAny>, stream: Option<u64>) -> PyResult<View> {
        let py = array.py();
        let mut view = match &self.exchange {
            Some(exchange) => exchange.view(array)?,
            None => {
                let exported = self.adapter.bind(py).call_method1(intern!(py, "export"), (array, stream))?;
                if exported.is_instance_of::<PyTuple>() { disguised(&exported) } else { View::of_capsule(&exported) }?
            }
        };
        view.writable &= self.writable;
        Ok(view)
    }

    pub fn current_stream(&self, py: Python, device: u32) -> PyResult<u64> {
        match &self.exchange {
            Some(exchange) => exchange.current_stream(py, device),
            None => self.adapter.bind(py).call_method1(intern!(py, "current_stream"), (device,))?.extract(),
        }
    }
}

/// The view of a `Disguised`.
fn disguised(exported: &Bound<PyAny>) -> PyResult<View> {
    let (capsule, is_bf16, is_copy): (Bound<PyAny>, bool, bool) = exported.extract()?;
    let mut view = View::of_capsule(&capsule)?;
    if is_bf16 && view.scalar == Scalar::U16 {
        view.scalar = Scalar::BF16;
    }
    view.writable &= !is_copy;
    Ok(view)
}
