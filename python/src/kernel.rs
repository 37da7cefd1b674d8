//! The base class of `kern.Kernel`. Calling one runs no Python code of ours.

use kern::runtime::Registry;
use kern::{HostArgument, HostField, HostParam, HostType, Instance, Offer, Scalar};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};

use crate::call::Call;
use crate::elements::Holds;
use crate::errors::raise;
use crate::framework::helpers;
use crate::launch::returned;
use crate::module::Module;
use crate::process::detach;
use crate::recent::Recents;

type ScalarAndShape<'py> = (&'static str, Vec<Bound<'py, PyAny>>);

#[pyclass(subclass, frozen, module = "kern._native")]
pub struct Kernel {
    pub kernel: kern::Kernel,
    /// The one instance, unless the arguments have to choose.
    pub only: Option<Instance>,
    /// Python's name for each parameter of each overload.
    pub keywords: Vec<Vec<String>>,
    /// The const generics that a call may name. A launch option of the same name hides one.
    pub constants: Vec<String>,
    recents: Recents,
}

impl Kernel {
    pub fn registry(&self) -> &Registry {
        self.kernel.module().compiler().registry()
    }

    /// If a call names const generics: the kernel with those set, and the other keywords.
    fn with_constants<'py>(
        this: &Bound<'py, Kernel>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Option<(Bound<'py, PyAny>, Bound<'py, PyDict>)>> {
        let (py, names) = (this.py(), &this.get().constants);
        let Some(kwargs) = kwargs.filter(|all| names.iter().any(|name| all.contains(name).unwrap_or(false))) else {
            return Ok(None);
        };
        let rest = kwargs.copy()?;
        let named = names.iter().filter_map(|name| Some((name, kwargs.get_item(name).ok()??)));
        let named: Vec<_> = named.collect();
        named.iter().try_for_each(|(name, _)| rest.del_item(name))?;
        Ok(Some((this.call_method1(intern!(py, "_with_constants"), (named,))?, rest)))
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
    #[pyo3(signature = (module, expression, key, constants = Vec::new(), inputs = None))]
    fn new(
        py: Python,
        module: &Module,
        expression: &str,
        key: Option<&str>,
        constants: Vec<(String, String)>,
        inputs: Option<Vec<String>>,
    ) -> PyResult<Kernel> {
        let find = || {
            let found = module.0.kernel(expression)?;
            let named = key.map_or(Ok(found.clone()), |key| found.named(key))?;
            let inputs: Option<Vec<_>> = inputs.as_ref().map(|all| all.iter().map(String::as_str).collect());
            let named = inputs.map_or(Ok(named.clone()), |inputs| named.grad(&inputs))?;
            let kernel = constants.iter().try_fold(named, |kernel, (name, value)| kernel.with_constant(name, value))?;
            let only = kernel.only_instance();
            Ok((kernel, only))
        };
        let (kernel, only) = detach(py, find).map_err(raise)?;
        let names = |params: &Vec<HostParam>| params.iter().map(|param| keyword_of(py, param, params)).collect();
        let keywords = kernel.parameters().iter().map(names).collect::<PyResult<_>>()?;
        let options = kernel.module().compiler().registry().reserved_names();
        let constants = kernel.constants().filter(|name| options.iter().all(|(option, _)| option != name));
        let mut constants: Vec<_> = constants.map(str::to_owned).collect();
        constants.sort();
        constants.dedup();
        Ok(Kernel { kernel, only, keywords, constants, recents: Recents::default() })
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let kernel = this.get();
        if let Some(result) = kernel.recents.launch(args, kwargs)? {
            return Ok(result);
        }
        if let Some((instance, rest)) = Kernel::with_constants(this, kwargs)? {
            return instance.call(args, Some(&rest));
        }
        let launch = || {
            let call = Call::read(kernel, args, kwargs)?;
            let (repeat, outputs) = call.launch(args.py(), kernel.registry(), kernel.recents.wants(&call))?;
            repeat.and_then(|repeat| kernel.recents.keep(args, kwargs, &call, &outputs, repeat));
            returned(args.py(), outputs)
        };
        // While JAX traces, arrays have no memory. Asking only then costs other calls nothing.
        let is_traced = || helpers(args.py())?.call_method1("is_traced", (args, kwargs))?.is_truthy();
        launch().or_else(|error| match is_traced().unwrap_or(false) {
            true => args.py().import("kern._jax")?.call_method1("call_traced", (this, args, kwargs)),
            false => Err(error),
        })
    }

    /// Describes the code that the same call would run, and does not run it.
    #[pyo3(signature = (*args, **kwargs))]
    fn explain<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        if let Some((instance, rest)) = Kernel::with_constants(this, kwargs)? {
            return Ok(instance.call_method("explain", args, Some(&rest))?.cast_into()?);
        }
        let call = Call::read(this.get(), args, kwargs)?;
        let (instance, report, copies) = call.report(args.py(), this.get().registry())?;
        let (ir, facts) = (instance.ir(), PyDict::new(args.py()));
        let line = |site: kern::ir::SiteId| ir.sites.get(site.index()).map(|site| ir.user_place(site.loc).line);
        facts.set_item("entry", report.entry)?;
        facts.set_item("why_not_faster", report.why_not_faster)?;
        facts.set_item("registers", report.registers)?;
        facts.set_item("spill_bytes", report.spill_bytes)?;
        facts.set_item("shared_bytes", report.shared_bytes)?;
        facts.set_item("occupancy", report.occupancy)?;
        facts.set_item("checks", report.checks.into_iter().map(|(site, why)| (line(site), why)).collect::<Vec<_>>())?;
        report.details.into_iter().try_for_each(|(name, value)| facts.set_item(name, value))?;
        if let Some((name, reason)) = copies.first() {
            facts.set_item("advice", format!("pass a `{name}` that need not be copied at each call: {reason}"))?;
        }
        facts.set_item("copies", copies.into_py_dict(args.py())?)?;
        Ok(facts)
    }

    /// For each overload, the items of a `kern._kernel.Parameter` for each parameter, or for each field of those.
    #[pyo3(signature = (by_fields = false))]
    fn _parameters<'py>(&self, py: Python<'py>, by_fields: bool) -> PyResult<Vec<Vec<Bound<'py, PyTuple>>>> {
        let overload = |at: usize| {
            let (params, keywords) = (&self.kernel.parameters()[at], &self.keywords[at]);
            let mut fields: Vec<_> = self.kernel.fields()[at].iter().collect();
            fields.dedup_by(|next, first| !by_fields && next.owner == first.owner);
            let items = |&HostField { ref param, owner, is_optional, float8, .. }: &HostField| {
                let param = if by_fields { param } else { &params[owner] };
                let HostParam { name, is_array, is_mut, is_out, scalar, element_rank, has_default } = param;
                let keyword = if *name == params[owner].name { &keywords[owner] } else { name };
                let scalar = scalar.map(Scalar::name).or(float8.map(|format| format.name()));
                (name, keyword, is_array, is_mut, is_out, scalar, element_rank, *has_default || is_optional)
                    .into_pyobject(py)
            };
            fields.into_iter().map(items).collect()
        };
        (0..self.keywords.len()).map(overload).collect()
    }

    /// The const generics that a call may name.
    fn _constant_names(&self) -> Vec<String> {
        self.constants.clone()
    }

    /// Raises the errors of its instances, unless it is generic.
    fn _require_instances(&self, py: Python) -> PyResult<()> {
        match detach(py, || self.kernel.instances()) {
            Ok(_) | Err(kern::Error::Usage(_)) => Ok(()),
            Err(error) => Err(raise(error)),
        }
    }

    /// The key, hash, signature and doc comment of each instance. There are none while it is generic.
    fn _instances(&self, py: Python) -> Vec<(String, String, String, String, &'static str)> {
        let describe = |instance: &Instance| {
            let signature = instance.signature();
            (
                signature.key.clone(),
                instance.ir().hash(),
                signature.to_string(),
                signature.doc.clone(),
                signature.keyword(),
            )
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
    ) -> PyResult<Vec<ScalarAndShape<'py>>> {
        let describe = |(name, shape, ty): (String, Vec<u64>, String)| {
            let literal = if ty == "int" { HostType::IntLiteral } else { HostType::FloatLiteral };
            let (ty, float8) =
                Holds::named(&ty).map_or((literal, None), |(own, holds, _)| (HostType::Exact(own), holds.float8()));
            Offer::new(HostArgument { name, ty, shape }, float8)
        };
        let offers: Vec<_> = arguments.into_iter().map(describe).collect();
        let instance = detach(py, || self.kernel.choose(&offers)).map_err(raise)?;
        let is_given =
            |param: usize| offers.iter().any(|offer| offer.argument.name == instance.signature().params[param].name);
        crate::shapes::outputs(instance.given(is_given).host_program(), given)
    }
}
