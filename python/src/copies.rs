//! Using arrays where they are, and copying the few that no variant of the kernel can.

use kern::Instance;
use kern::ir::interface::Type;
use kern::runtime::{Array, host};
use pyo3::intern;
use pyo3::prelude::*;

use crate::Few;
use crate::call::Call;
use crate::dlpack::View;
use crate::elements::{Holds, layout};
use crate::errors::{about, raise, refuse};
use crate::framework::Framework;
use crate::process::detach;

/// A dense stand-in for an argument.
pub struct Copy<'py> {
    pub param: usize,
    pub reason: String,
    object: Bound<'py, PyAny>,
    pub view: View,
}

impl View {
    pub fn array(&self) -> Array<'_> {
        let View { address, scalar, ref shape, writable, location, .. } = *self;
        Array { address, scalar, shape, writable, location }
    }
}

impl<'py> Call<'py> {
    /// The variant for the arrays' strides, and the copies that it needs.
    pub fn arrange(&self, py: Python<'py>) -> PyResult<(Instance, Vec<Copy<'py>>)> {
        if self.arrays().all(|(.., view)| view.is_dense()) {
            return Ok((self.instance.clone(), Vec::new()));
        }
        let mut views = Few::from_elem(None, self.arguments.len());
        for (param, _, _, view) in self.arrays() {
            views[param] = Some(host::View::new(view.array(), &view.strides, view.foreign.as_deref()));
        }
        let instance = &self.instance;
        let arranged = detach(py, || instance.arrange(&views)).map_err(raise)?;
        let mut copies = Vec::new();
        for (param, array, framework, view) in self.arrays() {
            let Some((_, reason)) = arranged.copies.iter().find(|(own, _)| *own == param) else { continue };
            let (name, element) = (&self.param(param).name, &instance.host_program().interface().parts[param].ty);
            let copy = || {
                let adapter = framework.adapter.bind(py);
                let object = match view.holds {
                    Holds::Records(_) => adapter.call_method1("relaid", (array, layout(py, element.leaf())?))?,
                    _ => adapter.call_method1(intern!(py, "contiguous"), (array,))?,
                };
                Ok(self.dense_view(&object, element)?.map(|(_, view)| Copy {
                    param,
                    reason: reason.clone(),
                    object,
                    view,
                }))
            };
            match copy().map_err(|error| about(py, name, error))? {
                Some(copy) => copies.push(copy),
                None => return refuse(format!("`{name}` needs a copy since {reason}, and its framework made none")),
            }
        }
        Ok((arranged.instance, copies))
    }

    /// The view of an array that a framework has just made, if that is dense and has such elements.
    pub fn dense_view(&self, array: &Bound<PyAny>, element: &Type) -> PyResult<Option<(&'static Framework, View)>> {
        let Some(framework) = Framework::of(array)? else { return Ok(None) };
        let mut view = framework.view(array, self.stream)?;
        Ok((view.fit(element).is_ok() && view.is_dense()).then_some((framework, view)))
    }

    pub fn copy_back(&self, py: Python<'py>, copies: &[Copy<'py>]) -> PyResult<()> {
        for (param, array, framework, _) in self.written() {
            if let Some(copy) = copies.iter().find(|copy| copy.param == param) {
                framework.adapter.bind(py).call_method1(intern!(py, "assign"), (array, &copy.object))?;
            }
        }
        Ok(())
    }
}
