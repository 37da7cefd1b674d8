//! From the words of `run` and `bench` to a kernel with its arrays.

use kern_frontend::nearest;
use kern_ir::{Node, Param, ParamKind, Shape, Signature};
use kern_runtime::shape_text;

use super::options::Run;
use super::terminal;
use crate::data::{DataFile, ReadOptions, Value};
use crate::launch::{about, position};
use crate::{
    Array, Compiler, Device, Error, HostArgument, HostType, Instance, Kernel, Launch, ListingKind, Module, Outputs,
    Prepared, Registry, Result,
};

/// How many combinations of the values' shapes a generic kernel is offered.
const MAX_TRIES: usize = 64;

/// A command line, parsed and with its files read.
pub struct Request {
    pub module: Module,
    /// The kernel's name or expression.
    pub expression: String,
    pub values: Vec<(String, Value)>,
    pub destinations: Vec<(String, DataFile)>,
}

/// A concrete kernel with its arguments.
pub struct Call {
    pub instance: Instance,
    pub arguments: Vec<(String, Array)>,
}

impl Request {
    pub fn new(compiler: &Compiler, options: &Run) -> Result<Request> {
        let module = terminal::load(compiler, &options.file)?;
        let (pairs, others): (Vec<_>, Vec<_>) = options.words.iter().partition(|word| assignment(word).is_some());
        let expression = match others[..] {
            [] => only_kernel(&module)?,
            [expression] if could_be_kernel(expression) => expression.clone(),
            [.., stray] => {
                return Err(Error::usage(format!(
                    "`{stray}` is not `NAME=VALUE`; a list has no spaces, or goes in quotes"
                )));
            }
        };
        let destinations = options.outputs.iter().map(|word| destination(word)).collect::<Result<Vec<_>>>()?;
        DataFile::check_destinations(&destinations.iter().map(|(name, file)| (&**name, file)).collect::<Vec<_>>())?;
        let mut values: Vec<(String, Value)> = Vec::new();
        for (name, text) in pairs.into_iter().filter_map(|word| assignment(word)) {
            if values.iter().any(|(known, _)| known == name) {
                return Err(Error::usage(format!("`{name}` is given twice")));
            }
            if compiler.registry().reserved_names().iter().any(|(reserved, _)| reserved == name) {
                return Err(Error::usage(format!("`{name}` is a launch option; write `--{name} {text}`")));
            }
            let read = ReadOptions { name, seed: options.seed, decimal: options.decimal, note: &terminal::note };
            let value = terminal::with_progress(&format!("reading `{name}`"), |_| Value::parse(text, &read));
            values.push((name.to_owned(), value.map_err(|error| about(name, error))?));
        }
        Ok(Request { module, expression, values, destinations })
    }
}

/// Splits `NAME=VALUE`. A kernel expression may hold a `=` too, but not after a plain name.
fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_'))
}

/// Tells a kernel from a value that lost its `NAME=`.
fn could_be_kernel(word: &str) -> bool {
    let is_call = word.contains(['(', '<', '{']);
    is_call || !(word.starts_with(|c: char| c.is_ascii_digit() || c == '[') || word.contains(['.', ',']))
}

fn destination(word: &str) -> Result<(String, DataFile)> {
    let (name, path) =
        assignment(word).ok_or_else(|| Error::usage(format!("`-o` takes `NAME=PATH`, such as `-o y={word}`")))?;
    let file = DataFile::parse(path).ok_or_else(|| {
        let known = crate::data::Format::ALL.map(|format| format!("`{}`", format.extension())).join(", ");
        Error::usage(format!("`{path}` is not a kind of file that Kern writes; those are {known}"))
    })?;
    Ok((name.to_owned(), file))
}

/// The name to run when none is given. A factory counts only where there is no kernel.
fn only_kernel(module: &Module) -> Result<String> {
    let listings = module.listings();
    let (factories, kernels): (Vec<_>, Vec<_>) =
        listings.iter().partition(|listing| matches!(listing.kind, ListingKind::Factory));
    let path = module.path().display();
    match (&kernels[..], &factories[..]) {
        ([first, rest @ ..], _) if rest.iter().all(|other| other.name == first.name) => Ok(first.name.clone()),
        ([], []) => Err(Error::usage(format!("`{path}` has no kernel"))),
        _ => {
            let problem =
                if kernels.is_empty() { "only factories, so call one" } else { "several kernels, so name one" };
            let lines: String =
                listings.iter().map(|listing| format!("\n  {}: {}", listing.name, listing.signature)).collect();
            Err(Error::usage(format!("`{path}` has {problem} after the file:{lines}")))
        }
    }
}

/// The back end that the flags ask for. Under `auto`, a launch option asks for the back end that has it.
pub fn device(compiler: &Compiler, backend: &str, options: &[(&str, u64)]) -> Result<Device> {
    let has = |backend: &dyn kern_runtime::Backend, name: &str| {
        backend.launch_options().iter().any(|option| option.name == name)
    };
    let owner = |&(name, _): &(&str, u64)| {
        compiler.registry().backends().find(|backend| !backend.experimental() && has(backend.as_ref(), name))
    };
    let implied = options.first().and_then(owner).filter(|_| backend == Registry::AUTO);
    let device = compiler.device(implied.map_or(backend, |implied| implied.name()))?;
    if backend == Registry::AUTO {
        terminal::note(&format!("running on `{}`", device.backend().name()));
    }
    options.iter().try_fold(device, |device, &(name, value)| device.option(name, value))
}

impl Call {
    /// Picks the instance that the values suit, and gives each its parameter's type.
    pub fn new(kernel: &Kernel, values: Vec<(String, Value)>) -> Result<Call> {
        let instance = select(kernel, &values)?;
        let signature = instance.signature();
        let params = values.iter().map(|(name, _)| position(&instance, name)).collect::<Result<Vec<_>>>()?;
        let is_needed = |param: &Param| !param.is_out() && !matches!(param.kind, ParamKind::Value { default: Some(_) });
        let absent = signature.params.iter().enumerate().filter(|&(i, param)| is_needed(param) && !params.contains(&i));
        let absent: Vec<_> = absent.map(|(_, param)| format!("`{}`", param.name)).collect();
        if !absent.is_empty() {
            let (key, names) = (&signature.key, absent.join(", "));
            return Err(Error::usage(format!("`{key}` needs {names}, as `NAME=VALUE`\n  kernel {signature}")));
        }
        let mut arguments = Vec::new();
        for ((name, value), param) in values.into_iter().zip(params) {
            let array = terminal::with_progress(&format!("making `{name}`"), |_| {
                typed(signature, &signature.params[param], value)
            })?;
            arguments.push((name, array));
        }
        Ok(Call { instance, arguments })
    }

    pub fn try_clone(&self) -> Result<Call> {
        let arguments = self.arguments.iter().map(|(name, array)| Ok((name.clone(), array.try_clone()?)));
        Ok(Call { instance: self.instance.clone(), arguments: arguments.collect::<Result<_>>()? })
    }

    pub fn launch(&mut self, device: &Device) -> Launch<'_> {
        let launch = self.instance.launch().on(device);
        self.arguments.iter_mut().fold(launch, |launch, (name, array)| launch.arg(name, array))
    }

    /// Every `mut` and `out` array after a launch, in the order of the parameters.
    pub fn into_results(self, allocated: Outputs) -> Outputs {
        let params = &self.instance.signature().params;
        let place = |name: &str| params.iter().position(|param| param.name == name && param.is_writable());
        let mut arrays: Vec<_> =
            self.arguments.into_iter().chain(allocated.0).filter(|(name, _)| place(name).is_some()).collect();
        arrays.sort_by_key(|(name, _)| place(name));
        Outputs(arrays)
    }
}

/// Refuses an `-o` whose array the kernel does not write, or its file cannot hold, before the kernel runs.
pub fn check_destinations(prepared: &Prepared, destinations: &[(String, DataFile)]) -> Result<()> {
    let (plan, signature) = (prepared.plan()?, prepared.instance().signature());
    for (name, file) in destinations {
        let index = position(prepared.instance(), name)?;
        let param = &signature.params[index];
        if !param.is_writable() {
            let ty = signature.type_text(param);
            return Err(Error::usage(format!("`-o` takes a `mut` or `out` array, and `{name}` is `{ty}`")));
        }
        let refuse = |why| Error::usage(format!("cannot write `{name}` to `{}`: {why}", file.path.display()));
        file.format.check(param.element.scalar, plan.shape(index)).map_err(refuse)?;
    }
    Ok(())
}

pub fn save(results: &Outputs, destinations: &[(String, DataFile)]) -> Result<()> {
    let arrays: Vec<_> =
        destinations.iter().filter_map(|(name, file)| Some((&**name, file, results.get(name)?))).collect();
    if arrays.is_empty() { Ok(()) } else { terminal::with_progress("writing", |_| crate::data::save(&arrays)) }
}

/// Offers the values in their natural shapes, and then in their others. The first refusal is the one to report.
fn select(kernel: &Kernel, values: &[(String, Value)]) -> Result<Instance> {
    let overloads = kernel.parameters();
    let params =
        |name: &str| overloads.iter().flatten().filter(move |param| param.name == *name).cloned().collect::<Vec<_>>();
    let mut shapes = Vec::new();
    for (name, value) in values {
        let mut own = value.shapes();
        let params = params(name);
        if params.is_empty() {
            let names = || overloads.iter().flatten().map(|param| param.name.as_str());
            let hint = match nearest(name, names()) {
                Some(near) => format!("did you mean `{near}`?"),
                None if names().next().is_none() => "it has none".to_owned(),
                None => format!(
                    "it has {}",
                    overloads[0].iter().map(|param| format!("`{}`", param.name)).collect::<Vec<_>>().join(", ")
                ),
            };
            return Err(Error::usage(format!("`{}` has no parameter `{name}`; {hint}", kernel.expression())));
        }
        if params.iter().all(|param| !param.is_array) && own.contains(&Vec::new()) {
            own.sort_by_key(Vec::len);
        }
        shapes.push(own);
    }
    let count = shapes.iter().fold(1, |count: usize, own| count.saturating_mul(own.len())).min(MAX_TRIES);
    let offer = |mut choice: usize| {
        let argument = |((name, value), own): (&(String, Value), &Vec<Vec<u64>>)| {
            // Only an array can be taken in another shape, so a number leaves the tries to them.
            let ways = if params(name).iter().any(|param| param.is_array) { own.len() } else { 1 };
            let shape = own[choice % ways].clone();
            choice /= ways;
            HostArgument { name: name.clone(), ty: value.host_type(), shape }
        };
        kernel.select(&values.iter().zip(&shapes).map(argument).collect::<Vec<_>>())
    };
    match offer(0) {
        Err(Error::Usage(refusal)) => {
            (1..count).find_map(|choice| offer(choice).ok()).ok_or_else(|| with_prefix_hint(refusal, kernel, values))
        }
        first => first,
    }
}

/// Adds the prefix that would convert a typed value to the one type that its parameter, or its peers, can have.
fn with_prefix_hint(refusal: String, kernel: &Kernel, values: &[(String, Value)]) -> Error {
    let param = |name: &str| {
        kernel.parameters().iter().flatten().filter(|param| param.name == name).cloned().collect::<Vec<_>>()
    };
    let is_generic = |name: &str| param(name).iter().any(|param| param.scalar.is_none());
    let first_generic = values.iter().find_map(|(name, value)| match value.host_type() {
        HostType::Exact(ty) if is_generic(name) => Some(ty),
        _ => None,
    });
    let hint = |(name, value): &(String, Value)| {
        let types: Vec<_> = param(name).iter().map(|param| param.scalar.or(first_generic)).collect::<Option<_>>()?;
        let mismatches: Vec<_> = types.into_iter().map(|ty| value.mismatch(ty)).collect::<Option<_>>()?;
        Some(format!("\n  `{name}` {}", mismatches.first()?))
    };
    let hints: String = values.iter().filter_map(hint).collect();
    match hints.is_empty() && first_generic.is_some() {
        true => Error::Usage(refusal + "\n  a type in front of a value converts it, as in `f32:data.npy`"),
        false => Error::Usage(refusal + &hints),
    }
}

/// The value in the parameter's type, and in the one of its shapes that suits the parameter best.
fn typed(signature: &Signature, param: &Param, value: Value) -> Result<Array> {
    let (name, ty, wanted) = (&param.name, signature.type_text(param), param.element.scalar);
    let scalar = match (value.host_type(), &param.kind, value.mismatch(wanted)) {
        (_, _, None) => wanted,
        (HostType::Exact(own), ParamKind::Value { .. }, _) if own.widens_to(wanted) => own,
        (_, _, Some(problem)) => return Err(Error::usage(format!("`{name}` must be `{ty}`, but {problem}"))),
    };
    // Each dimension is its constant, or `None` if the value may choose.
    let constant = |&term| match signature.formulas.node(term) {
        Node::Const(len) => Some(len.bits),
        _ => None,
    };
    let inner = param.element.shape.iter().map(|&len| Some(u64::from(len)));
    let pattern: Vec<_> = match &param.kind {
        ParamKind::Value { .. } => inner.collect(),
        ParamKind::Array { shape, .. } => shape.terms().iter().map(constant).chain(inner).collect(),
    };
    let shapes = value.shapes();
    let any_rank = matches!(param.kind, ParamKind::Array { shape: Shape::AnyRank(_), .. });
    let has_rank = |shape: &&Vec<u64>| shape.len() == pattern.len() || (any_rank && shape.len() > pattern.len());
    let fits = |shape: &&Vec<u64>| {
        any_rank || shape.iter().zip(&pattern).all(|(&len, wanted)| wanted.is_none_or(|wanted| wanted == len))
    };
    let empty: Vec<_> = pattern.iter().map(|len| len.unwrap_or(0)).collect();
    let shape = match shapes.iter().filter(has_rank).find(fits).or(shapes.iter().find(has_rank)) {
        _ if value.is_empty_list() && empty.contains(&0) => &empty,
        Some(shape) => shape,
        None if pattern.len() == 1 && value.may_have_decimal_commas() => {
            let shape = shape_text(&shapes[0]);
            return Err(Error::usage(format!(
                "`{name}` must be `{ty}`, but got a table of the shape {shape}; if its commas are decimal marks, pass `--decimal comma`"
            )));
        }
        None => &shapes[0],
    };
    value.into_array(scalar, shape, &terminal::warning).map_err(|error| about(name, error))
}
