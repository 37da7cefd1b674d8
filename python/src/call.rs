//! Reading a Python call: its launch options, its arguments, and the kernel that they choose.

use kern::frontend::nearest;
use kern::runtime::{LaunchOption, Location, Registry};
use kern::{HostArgument, HostParam, HostType, Instance, Scalar};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyString, PyTuple};

use crate::Few;
use crate::dlpack::View;
use crate::errors::{about, raise, refuse};
use crate::framework::{Framework, helpers};
use crate::kernel::Kernel;
use crate::numbers::{Number, Numbers};
use crate::process::{could_be_handle, detach};

/// The keywords of a call that are not the kernel's.
#[derive(Default)]
pub struct Options {
    pub backend: Option<String>,
    pub numbers: Vec<(&'static str, u64)>,
}

/// One argument, with the view of it once it is known to be an array that is passed as one.
pub struct Given<'py> {
    pub object: Bound<'py, PyAny>,
    pub keyword: Option<Bound<'py, PyString>>,
    pub array: Option<(&'static Framework, View)>,
}

pub struct Call<'py> {
    pub instance: Instance,
    /// For each of the instance's parameters.
    pub arguments: Vec<Option<Given<'py>>>,
    /// The parameter of each argument, in the caller's order.
    pub places: Few<usize>,
    pub options: Options,
    /// The stream that was named, or else the current one of the first array on a GPU.
    pub stream: Option<u64>,
    /// What the option `stream` was given.
    pub named_stream: Option<Bound<'py, PyAny>>,
}

impl Options {
    pub fn get(&self, name: &str) -> Option<u64> {
        self.numbers.iter().find(|(given, _)| *given == name).map(|&(_, value)| value)
    }

    /// Takes a keyword if it is a launch option. `None` leaves that option out.
    fn take(&mut self, registry: &Registry, keyword: &str, value: &Bound<PyAny>) -> PyResult<bool> {
        let mut options = registry.backends().flat_map(|backend| backend.launch_options());
        let option = options.find(|option| option.name == keyword);
        let wrong = |wanted| refuse(format!("`{keyword}` must be {wanted}, but got {value:?}"));
        match option {
            None if keyword != "backend" => return Ok(false),
            _ if value.is_none() => {}
            None => match value.extract::<String>() {
                Ok(name) => self.backend = Some(name).filter(|name| name != Registry::AUTO),
                Err(_) => return wrong("the name of a back end"),
            },
            Some(option) => {
                let number = match value.extract::<u64>() {
                    Err(_) => helpers(value.py())?.call_method1("option_number", (keyword, value))?.extract(),
                    number => number,
                };
                match number {
                    Ok(number) if option.is_handle && !could_be_handle(number) => return wrong("the handle of one"),
                    Ok(number) if !value.is_instance_of::<PyBool>() => self.numbers.push((option.name, number)),
                    _ => return wrong("a whole number that is not negative"),
                }
            }
        }
        Ok(true)
    }
}

impl<'py> Call<'py> {
    pub fn read(
        kernel: &Kernel,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Call<'py>> {
        let py = args.py();
        let mut options = Options::default();
        let mut given = Vec::with_capacity(args.len() + kwargs.map_or(0, |kwargs| kwargs.len()));
        given.extend(args.iter().map(|object| Given { object, keyword: None, array: None }));
        for (keyword, object) in kwargs.into_iter().flatten() {
            let keyword = keyword.cast_into::<PyString>()?;
            if !options.take(kernel.registry(), keyword.to_str()?, &object)? {
                given.push(Given { object, keyword: Some(keyword), array: None });
            }
        }
        let mut stream = options.get(LaunchOption::STREAM);
        let (instance, overload, places) = choose(py, kernel, &mut given, &mut stream)?;
        let mut arguments: Vec<_> = overload.iter().map(|_| None).collect();
        for (given, &place) in given.into_iter().zip(&places).filter(|(given, _)| !given.object.is_none()) {
            arguments[place] = Some(given);
        }
        let named_stream = kwargs
            .filter(|_| options.get(LaunchOption::STREAM).is_some())
            .map(|kwargs| kwargs.get_item(LaunchOption::STREAM));
        Ok(Call { instance, arguments, places, options, stream, named_stream: named_stream.transpose()?.flatten() })
    }

    /// Whether it names no option, and has only plain numbers and arrays that a kernel can use as they are.
    pub fn is_plain(&self) -> bool {
        let is_plain = |given: &Given| match &given.array {
            Some((framework, view)) => framework.direct().is_some() && view.is_usable(),
            None => Number::plain(&given.object).is_some(),
        };
        self.options.backend.is_none()
            && self.options.numbers.is_empty()
            && self.arguments.iter().flatten().all(is_plain)
    }
}

/// The parameter that each argument goes to. The error is what is wrong with the call.
fn bind(kernel: &Kernel, overload: usize, given: &[Given]) -> Result<Few<usize>, String> {
    let (params, keywords) = (&kernel.kernel.parameters()[overload], &kernel.keywords[overload]);
    let mut positional = (0..params.len()).filter(|&place| !params[place].is_out);
    let mut places = Few::new();
    for Given { keyword, .. } in given {
        let place = match keyword.as_ref().map(|keyword| keyword.to_str().unwrap_or_default()) {
            None => positional.next().ok_or_else(|| {
                let (most, got) = (places.len(), given.iter().filter(|given| given.keyword.is_none()).count());
                let out = params.iter().position(|param| param.is_out);
                let hint =
                    out.map_or(String::new(), |out| format!("; an output goes by name, as `{}=`", keywords[out]));
                format!("takes {most} arguments by position, but got {got}{hint}")
            })?,
            Some(keyword) => (0..params.len())
                .find(|&place| keywords[place] == keyword)
                .or_else(|| params.iter().position(|param| param.name == keyword))
                .ok_or_else(|| {
                    let near = nearest(keyword, keywords.iter().map(String::as_str));
                    let hint = near.map_or(String::new(), |near| format!("; did you mean `{near}`?"));
                    format!("has no parameter `{keyword}`{hint}")
                })?,
        };
        if places.contains(&place) {
            return Err(format!("got `{}` twice", keywords[place]));
        }
        places.push(place);
    }
    Ok(places)
}

/// Borrows each array that goes to an array parameter.
fn borrow(given: &mut [Given], params: &[HostParam], places: &[usize], stream: &mut Option<u64>) -> PyResult<()> {
    for (given, param) in given.iter_mut().zip(places.iter().map(|&place| &params[place])) {
        let py = given.object.py();
        if !param.is_array || given.array.is_some() {
            continue;
        }
        let Some(framework) = Framework::of(&given.object)? else { continue };
        let view = framework.view(&given.object, *stream).map_err(|error| about(py, &param.name, error))?;
        if let (None, Location::Device(device)) = (*stream, view.location) {
            *stream = Some(framework.current_stream(py, device)?);
        }
        given.array = Some((framework, view));
    }
    Ok(())
}

fn describe(given: &Given, param: &HostParam, is_overloaded: bool) -> Result<HostArgument, String> {
    let name = param.name.clone();
    if param.is_array {
        let Some((_, view)) = &given.array else { return Err(not_an_array(&name, &given.object)) };
        return Ok(HostArgument { name, ty: HostType::Exact(view.scalar), shape: view.shape.to_vec() });
    }
    let numbers = Numbers::of(&given.object).map_err(|got| format!("`{name}` must be a number, but got {got}"))?;
    // A framework's scalar has a type of its own, which counts only where there is a choice.
    let own_type = || {
        let py = given.object.py();
        let dtype = given.object.getattr_opt(intern!(py, "dtype")).ok()??;
        Scalar::from_name(&helpers(py).ok()?.call_method1("scalar_name", (dtype,)).ok()?.extract::<String>().ok()?)
    };
    let exact = (is_overloaded || param.scalar.is_none()).then(own_type).flatten();
    Ok(HostArgument { name, ty: exact.map_or(numbers.literal_type(), HostType::Exact), shape: numbers.shape })
}

pub fn not_an_array(name: &str, object: &Bound<PyAny>) -> String {
    let kind = object.get_type().name().map_or(String::new(), |name| name.to_string());
    format!("`{name}` must be an array (NumPy, PyTorch, CuPy, JAX or any other with DLPack), but got a `{kind}`")
}

/// The instance, the parameters of its overload, and which of them each argument goes to.
fn choose<'k>(
    py: Python,
    kernel: &'k Kernel,
    given: &mut [Given],
    stream: &mut Option<u64>,
) -> PyResult<(Instance, &'k [HostParam], Few<usize>)> {
    let overloads = kernel.kernel.parameters();
    let mut chosen: Vec<(Instance, &[HostParam], Few<usize>)> = Vec::new();
    // Overloads may name their parameters differently, so each is asked about in its own words.
    let mut refusals: Vec<(bool, kern::Error)> = Vec::new();
    for (overload, params) in overloads.iter().enumerate() {
        let places = match bind(kernel, overload, given) {
            Ok(places) => places,
            Err(problem) => {
                refusals.push((false, kern::Error::usage(format!("`{}` {problem}", kernel.kernel.expression()))));
                continue;
            }
        };
        borrow(given, params, &places, stream)?;
        if let Some(only) = &kernel.only {
            return Ok((only.clone(), params, places));
        }
        let present = given.iter().zip(&places).filter(|(given, _)| !given.object.is_none());
        let described = present.map(|(given, &place)| describe(given, &params[place], overloads.len() > 1));
        let selected = match described.collect::<Result<Vec<_>, _>>() {
            Ok(described) => detach(py, || kernel.kernel.select(&described)).map_err(|error| (true, error)),
            Err(problem) => Err((false, kern::Error::Usage(problem))),
        };
        match selected {
            Ok(instance) => {
                let own = &instance.signature().params;
                let is_own = own
                    .iter()
                    .map(|param| (&param.name, param.is_out()))
                    .eq(params.iter().map(|p| (&p.name, p.is_out)));
                if is_own && !chosen.iter().any(|(other, ..)| std::sync::Arc::ptr_eq(other.ir(), instance.ir())) {
                    chosen.push((instance, params, places));
                }
            }
            Err(refusal) => refusals.push(refusal),
        }
    }
    if chosen.len() > 1 {
        let listed: String =
            chosen.iter().map(|(instance, ..)| format!("\n  kernel {}", instance.signature())).collect();
        let name = kernel.kernel.expression();
        return refuse(format!("the call of `{name}` is ambiguous; name the arguments to choose among:{listed}"));
    }
    chosen.pop().ok_or_else(|| {
        let most_telling = refusals.into_iter().rev().max_by_key(|(from_checker, _)| *from_checker);
        let fits_none = || kern::Error::usage(format!("no `{}` takes these arguments", kernel.kernel.expression()));
        raise(most_telling.map_or_else(fits_none, |(_, error)| error))
    })
}
