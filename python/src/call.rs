//! Reading a Python call: its launch options, its arguments, and the kernel that they choose.

use kern::frontend::nearest;
use kern::runtime::{LaunchOption, Location, Registry};
use kern::{HostArgument, HostField, HostType, Instance, Offer};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyString, PyTuple};

use crate::Few;
use crate::dlpack::View;
use crate::elements::Holds;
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
    /// The parameter of each argument but `None`, in the caller's order.
    pub places: Few<Option<usize>>,
    /// Whether a struct was taken apart, or a value is an 8-bit float, so that arguments are not words as they stand.
    is_converted: bool,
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
        let count = given.len();
        let (instance, given) = choose(py, kernel, given, &mut stream)?;
        let interface = instance.host_program().interface();
        let flat: Few<_> = (0..interface.parts.len()).filter(|&at| interface.parts[at].alias_of.is_none()).collect();
        let (mut arguments, mut places): (Vec<_>, _) = (interface.parts.iter().map(|_| None).collect(), Few::new());
        let mut is_converted = given.len() != count;
        for (field, mut given) in given {
            let (param, is_given) = (flat[field], !given.object.is_none());
            let element = &interface.parts[param].ty;
            match &mut given.array {
                Some((_, view)) => view.fit(element).map_err(|it| raise(instance.host_program().refuse(param, &it)))?,
                None => is_converted |= element.float8().is_some(),
            }
            places.push(is_given.then_some(param));
            arguments[param] = is_given.then_some(given);
        }
        let instance = instance.given(|param| arguments[param].is_some());
        let named_stream = kwargs
            .filter(|_| options.get(LaunchOption::STREAM).is_some())
            .map(|kwargs| kwargs.get_item(LaunchOption::STREAM));
        let named_stream = named_stream.transpose()?.flatten();
        Ok(Call { instance, arguments, places, is_converted, options, stream, named_stream })
    }

    /// Whether it names no option, and has only plain numbers and arrays that show themselves without any Python.
    pub fn is_plain(&self) -> bool {
        let is_plain = |given: &Given| match &given.array {
            Some((framework, view)) => framework.direct().is_some() && view.foreign.is_none(),
            None => Number::plain(&given.object).is_some(),
        };
        !self.is_converted
            && self.options.backend.is_none()
            && self.options.numbers.is_empty()
            && self.arguments.iter().flatten().all(is_plain)
    }
}

/// Arguments, each after the field that it goes to.
type Placed<'py> = Vec<(usize, Given<'py>)>;

/// The field that each argument goes to, with each struct taken apart. The inner error is what is wrong with the call.
fn bind<'py>(kernel: &Kernel, overload: usize, given: &[Given<'py>]) -> PyResult<Result<Placed<'py>, String>> {
    let (params, keywords) = (&kernel.kernel.parameters()[overload], &kernel.keywords[overload]);
    let fields = &kernel.kernel.fields()[overload];
    let (mut positional, mut placed) = ((0..params.len()).filter(|&place| !params[place].is_out), Placed::new());
    for (count, Given { object, keyword, .. }) in given.iter().enumerate() {
        let name = keyword.as_ref().map(|keyword| keyword.to_str().unwrap_or_default());
        let Some(place) = name
            .map_or_else(|| positional.next(), |name| keywords.iter().position(|own| own == name))
            .or_else(|| params.iter().position(|param| Some(&*param.name) == name))
        else {
            if let Some(field) = fields.iter().position(|field| Some(&*field.param.name) == name) {
                placed.push((field, Given { object: object.clone(), keyword: keyword.clone(), array: None }));
                continue;
            }
            return Ok(Err(
                name.map_or_else(|| too_many(kernel, overload, count, given), |name| unknown(kernel, overload, name))
            ));
        };
        let own =
            fields.partition_point(|field| field.owner < place)..fields.partition_point(|field| field.owner <= place);
        if fields[own.start].param.name == params[place].name || object.is_none() {
            placed.push((own.start, Given { object: object.clone(), keyword: keyword.clone(), array: None }));
            continue;
        }
        let names = PyTuple::new(object.py(), fields[own.clone()].iter().map(|field| &field.param.name))?;
        let structs = object.py().import(intern!(object.py(), "kern._structs"))?;
        let values = structs.call_method1(intern!(object.py(), "spread"), (&params[place].name, object, names))?;
        let Ok(values) = values.extract::<Vec<Bound<PyAny>>>() else { return Ok(Err(values.to_string())) };
        placed.extend(own.zip(values.into_iter().map(|object| Given { object, keyword: None, array: None })));
    }
    let twice =
        placed.iter().enumerate().find(|(at, (field, _))| placed[..*at].iter().any(|(other, _)| other == field));
    Ok(match twice {
        Some((_, (field, _))) => Err(format!("got `{}` twice", keywords[fields[*field].owner])),
        None => Ok(placed),
    })
}

fn too_many(kernel: &Kernel, overload: usize, most: usize, given: &[Given]) -> String {
    let got = given.iter().filter(|given| given.keyword.is_none()).count();
    let out = kernel.kernel.parameters()[overload].iter().position(|param| param.is_out);
    let hint =
        out.map_or(String::new(), |out| format!("; an output goes by name, as `{}=`", kernel.keywords[overload][out]));
    format!("takes {most} arguments by position, but got {got}{hint}")
}

fn unknown(kernel: &Kernel, overload: usize, keyword: &str) -> String {
    let near = nearest(keyword, kernel.keywords[overload].iter().chain(&kernel.constants).map(String::as_str));
    format!("has no parameter `{keyword}`{}", near.map_or(String::new(), |near| format!("; did you mean `{near}`?")))
}

/// Borrows each array that goes to an array parameter.
fn borrow(placed: &mut Placed, fields: &[HostField], stream: &mut Option<u64>) -> PyResult<()> {
    for (field, given) in placed.iter_mut().filter(|(field, _)| fields[*field].param.is_array) {
        let py = given.object.py();
        let Some(framework) = Framework::of(&given.object)? else { continue };
        let view = framework.view(&given.object, *stream).map_err(|it| about(py, &fields[*field].param.name, it))?;
        if let (None, Location::Device(device)) = (*stream, view.location) {
            *stream = Some(framework.current_stream(py, device)?);
        }
        given.array = Some((framework, view));
    }
    Ok(())
}

fn describe(given: &Given, field: &HostField, is_overloaded: bool) -> Result<Vec<Offer>, String> {
    let name = field.param.name.clone();
    if field.param.is_array {
        let Some((_, view)) = &given.array else { return Err(not_an_array(&name, &given.object)) };
        return view.offers(field).map_err(|held| format!("`{name}` cannot be passed: it holds {held}"));
    }
    let numbers = Numbers::of(&given.object).map_err(|got| format!("`{name}` must be a number, but got {got}"))?;
    // A framework's scalar has a type of its own, which counts only where there is a choice.
    let own_type = || {
        let py = given.object.py();
        let dtype = given.object.getattr_opt(intern!(py, "dtype")).ok()??;
        Holds::named(&helpers(py).ok()?.call_method1("scalar_name", (dtype,)).ok()?.extract::<String>().ok()?)
    };
    let exact = (is_overloaded || field.param.scalar.is_none() && field.float8.is_none()).then(own_type).flatten();
    let (ty, float8) =
        exact.map_or((numbers.literal_type(), None), |(own, holds, _)| (HostType::Exact(own), holds.float8()));
    Ok(vec![Offer::new(HostArgument { name, ty, shape: numbers.shape }, float8)])
}

pub fn not_an_array(name: &str, object: &Bound<PyAny>) -> String {
    let kind = object.get_type().name().map_or(String::new(), |name| name.to_string());
    format!("`{name}` must be an array (NumPy, PyTorch, CuPy, JAX or any other with DLPack), but got a `{kind}`")
}

/// The instance, and the arguments as its overload takes them.
fn choose<'py>(
    py: Python,
    kernel: &Kernel,
    given: Vec<Given<'py>>,
    stream: &mut Option<u64>,
) -> PyResult<(Instance, Placed<'py>)> {
    let (overloads, mut chosen) = (kernel.kernel.fields(), Vec::<(Instance, Placed)>::new());
    // Overloads may name their parameters differently, so each is asked about in its own words.
    let mut refusals: Vec<(bool, kern::Error)> = Vec::new();
    for (overload, fields) in overloads.iter().enumerate() {
        let mut placed = match bind(kernel, overload, &given)? {
            Ok(placed) => placed,
            Err(problem) => {
                refusals.push((false, kern::Error::usage(format!("`{}` {problem}", kernel.kernel.expression()))));
                continue;
            }
        };
        borrow(&mut placed, fields, stream)?;
        if let Some(only) = &kernel.only {
            return Ok((only.clone(), placed));
        }
        let present = placed.iter().filter(|(_, given)| !given.object.is_none());
        let described = present.map(|(field, given)| describe(given, &fields[*field], overloads.len() > 1));
        let selected = match described.collect::<Result<Vec<_>, _>>() {
            Ok(offers) => detach(py, || kernel.kernel.choose(&offers.concat())).map_err(|error| (true, error)),
            Err(problem) => Err((false, kern::Error::Usage(problem))),
        };
        match selected {
            Ok(instance) => {
                let own = instance.signature().params.iter().zip(&instance.host_program().interface().parts);
                let own = own.filter(|(_, part)| part.alias_of.is_none()).map(|(it, _)| (&it.name, it.is_out()));
                let is_own = own.eq(fields.iter().map(|field| (&field.param.name, field.param.is_out)));
                if is_own && !chosen.iter().any(|(other, _)| std::sync::Arc::ptr_eq(other.ir(), instance.ir())) {
                    chosen.push((instance, placed));
                }
            }
            Err(refusal) => refusals.push(refusal),
        }
    }
    if chosen.len() > 1 {
        let listed: String = chosen
            .iter()
            .map(|(instance, ..)| format!("\n  {} {}", instance.signature().keyword(), instance.signature()))
            .collect();
        let name = kernel.kernel.expression();
        return refuse(format!("the call of `{name}` is ambiguous; name the arguments to choose among:{listed}"));
    }
    chosen.pop().ok_or_else(|| {
        let most_telling = refusals.into_iter().rev().max_by_key(|(from_checker, _)| *from_checker);
        let fits_none = || kern::Error::usage(format!("no `{}` takes these arguments", kernel.kernel.expression()));
        raise(most_telling.map_or_else(fits_none, |(_, error)| error))
    })
}
