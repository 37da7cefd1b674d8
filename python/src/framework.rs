//! The adapters of `kern._frameworks`, remembered for each type of array.

use std::sync::{Mutex, PoisonError};

use kern::runtime::Location;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyTuple, PyType};

use crate::dlpack::{Exchange, View};
use crate::elements::{Holds, Record};
use crate::errors::refuse;

pub struct Framework {
    pub adapter: Py<PyAny>,
    exchange: Option<Exchange>,
    /// The keywords with which its arrays are first asked for a capsule, without the adapter.
    request: Option<Py<PyDict>>,
    writable: bool,
    /// Tells it that a tuple of its arrays is being written.
    count_write: Option<Py<PyAny>>,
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
            request: adapter.call_method1("request", (&array_type,))?.extract()?,
            writable: flag("writable")?,
            count_write: adapter.getattr("count_write")?.extract()?,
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
        // The adapter deals with what the C functions cannot show, or says in plain words why not.
        let direct = self.exchange.as_ref().and_then(|exchange| exchange.view(array).ok());
        let asked = || {
            let capsule = array.call_method(intern!(py, "__dlpack__"), (), Some(self.request.as_ref()?.bind(py)));
            View::of_capsule(&capsule.ok()?).ok()
        };
        let mut view = match direct.filter(|view| is_as_shown(array, view.address)).or_else(asked) {
            Some(view) => view,
            None => {
                let exported = self.adapter.bind(py).call_method1(intern!(py, "export"), (array, stream))?;
                match exported.is_instance_of::<PyTuple>() {
                    true => described(&exported, array)?,
                    false => View::of_capsule(&exported)?,
                }
            }
        };
        view.writable &= self.writable;
        Ok(view)
    }

    /// Autograd must learn of a write to a tensor that it has saved.
    pub fn count_write(&self, array: &Bound<PyAny>) -> PyResult<()> {
        self.count_write.iter().try_for_each(|count| count.call1(array.py(), ((array,),)).map(drop))
    }

    pub fn current_stream(&self, py: Python, device: u32) -> PyResult<u64> {
        match &self.exchange {
            Some(exchange) => exchange.current_stream(py, device),
            None => self.adapter.bind(py).call_method1(intern!(py, "current_stream"), (device,))?.extract(),
        }
    }
}

/// Whether a tensor's values are surely those at the address that PyTorch's C functions gave. They leave out a lazy
/// negation, and give a tensor that has no storage its offset for an address.
#[inline]
pub fn is_as_shown(tensor: &Bound<PyAny>, address: u64) -> bool {
    const WIDEST_SCALAR: u64 = 8;
    let ask = || -> PyResult<bool> {
        let offset: u64 = tensor.call_method0(intern!(tensor.py(), "storage_offset"))?.extract()?;
        Ok(address / WIDEST_SCALAR > offset && !tensor.call_method0(intern!(tensor.py(), "is_neg"))?.is_truthy()?)
    };
    ask().unwrap_or(false)
}

/// The view of a `Described`.
fn described(fields: &Bound<PyAny>, array: &Bound<PyAny>) -> PyResult<View> {
    let (address, element, shape, strides, writable, device, foreign): (_, Bound<PyAny>, Vec<u64>, _, _, _, _) =
        fields.extract()?;
    let (scalar, holds, count) = match element.extract::<String>() {
        Ok(name) => Holds::named(&name).map_or_else(|| refuse(format!("Kern has no type `{name}`")), Ok)?,
        Err(_) => element.extract::<Record>()?.into_holds(),
    };
    let (location, _owner) = (Option::map_or(device, Location::Host, Location::Device), array.clone().unbind());
    let view = View { address, scalar, holds, shape: shape.into(), strides, foreign, writable, location, _owner };
    Ok(count.into_iter().fold(view, View::split_elements))
}
