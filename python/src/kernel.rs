//! The base class of `kern.Kernel`. Calling one runs no Python code of ours.

use kern::runtime::Registry;
use kern::{HostArgument, HostParam, HostType, Instance, Scalar};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::call::Call;
use crate::errors::raise;
use crate::launch::returned;
use crate::module::Module;
use crate::process::detach;
use crate::recent::Recents;

#[pyclass(subclass, frozen, module = "kern._native")]
pub struct Kernel {
    pub kernel: kern::Kernel,
    /// The one instance, unless the arguments have to choose.
    pub only: Option<Instance>,
    /// Python's name for each parameter of each overload.
    pub keywords: Vec<Vec<String>>,
    recents: Recents,
}

impl Kernel {
    pub fn registry(&self) -> &Registry {
        self.kernel.module().compiler().registry()
    }
}

/// A parameter's name, with `_` after it until it is no keyword of Python's and no other parameter's.
fn keyword_of(py: Python, param: &HostParam, params: &[HostParam]) -> PyResult<String> {
    let mut name = param.name.clone();
    if py.import("keyword")?.call_method1("iskeyword", (&name,))?.is_truthy()? {
        while params.iter().any(|other| other.name == name) {
            name.push('_');
        }
    }
    Ok(name)
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(py: Python, module: &Module, expression: &str, key: Option<&str>) -> PyResult<Kernel> {
        let find = || {
            let found = module.0.kernel(expression)?;
            let kernel = key.map_or(Ok(found.clone()), |key| found.named(key))?;
            let only = (kernel.parameters().len() == 1).then(|| kernel.instances().ok()?.pop()).flatten();
            Ok((kernel, only))
        };
        let (kernel, only) = detach(py, find).map_err(raise)?;
        let names = |params: &Vec<HostParam>| params.iter().map(|param| keyword_of(py, param, params)).collect();
        let keywords = kernel.parameters().iter().map(names).collect::<PyResult<_>>()?;
        Ok(Kernel { kernel, only, keywords, recents: Recents::default() })
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if let Some(result) = self.recents.launch(args, kwargs)? {
            return Ok(result);
        }
        let call = Call::read(self, args, kwargs)?;
        let (repeat, outputs) = call.launch(args.py(), self.registry(), self.recents.wants(&call))?;
        repeat.and_then(|repeat| self.recents.keep(args, kwargs, &call, &outputs, repeat));
        returned(args.py(), outputs)
    }

    /// Describes the code that the same call would run, and does not run it.
    #[pyo3(signature = (*args, **kwargs))]
    fn explain<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let call = Call::read(self, args, kwargs)?;
        let (report, ir, facts) =
            (call.report(args.py(), self.registry())?, call.instance.ir(), PyDict::new(args.py()));
        let line = |site: kern::ir::SiteId| ir.sites.get(site.index()).map(|site| ir.user_place(site.loc).line);
        facts.set_item("entry", report.entry)?;
        facts.set_item("why_not_faster", report.why_not_faster)?;
        facts.set_item("registers", report.registers)?;
        facts.set_item("spill_bytes", report.spill_bytes)?;
        facts.set_item("shared_bytes", report.shared_bytes)?;
        facts.set_item("occupancy", report.occupancy)?;
        facts.set_item("checks", report.checks.into_iter().map(|(site, why)| (line(site), why)).collect::<Vec<_>>())?;
        report.details.into_iter().try_for_each(|(name, value)| facts.set_item(name, value))?;
        Ok(facts)
    }

    /// For each overload, the fields of a `kern._kernel.Parameter` for each parameter.
    fn _parameters<'py>(&self, py: Python<'py>) -> PyResult<Vec<Vec<Bound<'py, PyTuple>>>> {
        let fields = |(param, keyword): (&HostParam, &String)| {
            let HostParam { name, is_array, is_mut, is_out, scalar, element_rank, has_default } = param;
            (name, keyword, is_array, is_mut, is_out, scalar.map(Scalar::name), element_rank, has_default)
                .into_pyobject(py)
        };
        let overloads = self.kernel.parameters().iter().zip(&self.keywords);
        overloads.map(|(params, keywords)| params.iter().zip(keywords).map(fields).collect()).collect()
    }

    /// The key, hash, signature and doc comment of each instance. There are none while it is generic.
    fn _instances(&self, py: Python) -> Vec<(String, String, String, String)> {
        let describe = |instance: &Instance| {
            let signature = instance.signature();
            (signature.key.clone(), instance.ir().hash(), signature.to_string(), signature.doc.clone())
        };
        detach(py, || self.kernel.instances().unwrap_or_default().iter().map(describe).collect())
    }

    /// The scalar and shape of each output, given each argument's sizes or value by name. The instance is the one that
    /// `arguments` choose, each a name, a shape, and a scalar, `int` or `float`.
    fn _output_shapes<'py>(
        &self,
        py: Python<'py>,
        arguments: Vec<(String, Vec<u64>, String)>,
        given: &Bound<'py, PyDict>,
    ) -> PyResult<Vec<(&'static str, Vec<Bound<'py, PyAny>>)>> {
        let describe = |(name, shape, ty): (String, Vec<u64>, String)| {
            let literal = if ty == "int" { HostType::IntLiteral } else { HostType::FloatLiteral };
            HostArgument { name, ty: Scalar::from_name(&ty).map_or(literal, HostType::Exact), shape }
        };
        let arguments: Vec<_> = arguments.into_iter().map(describe).collect();
        crate::shapes::outputs(detach(py, || self.kernel.select(&arguments)).map_err(raise)?.host_program(), given)
    }
}
