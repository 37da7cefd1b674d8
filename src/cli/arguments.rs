//! From the words of `run` and `bench` to a kernel with its arrays.

use kern_ir::{Node, Param, ParamKind, Shape};
use kern_runtime::host::HostProgram;
use kern_runtime::shape_text;

use super::options::Run;
use super::terminal;
use crate::data::{DataFile, ReadOptions, Value};
use crate::launch::{about, position};
use crate::{
    Array, Compiler, Device, Error, HostType, Instance, Kernel, Launch, ListingKind, Module, Outputs, Prepared,
    Registry, Result,
};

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
            let lines: String = listings.iter().map(|listing| format!("\n  {}", listing.name)).collect();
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
        let instance = super::select::select(kernel, &values)?;
        let signature = instance.signature();
        let params = values.iter().map(|(name, _)| position(&instance, name)).collect::<Result<Vec<_>>>()?;
        let program = instance.host_program();
        let absent = (0..signature.params.len()).filter(|param| program.is_required(*param) && !params.contains(param));
        let absent: Vec<_> = absent.map(|param| format!("`{}`", signature.params[param].name)).collect();
        if !absent.is_empty() {
            let (key, names) = (&signature.key, absent.join(", "));
            return Err(Error::usage(format!("`{key}` needs {names}, as `NAME=VALUE`\n  kernel {signature}")));
        }
        let given: Vec<_> = params.iter().zip(&values).map(|(&i, (_, value))| (&signature.params[i], value)).collect();
        let of_rank_zero: Vec<_> = given.iter().map(|(param, _)| takes_rank_zero(param, &given)).collect();
        let mut arguments = Vec::new();
        for (((name, value), param), rank_zero) in values.into_iter().zip(params).zip(of_rank_zero) {
            let array =
                terminal::with_progress(&format!("making `{name}`"), |_| typed(program, param, value, rank_zero))?;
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

/// Arrays of one `..n` share a shape. A file's rank of 0 is kept, if each of the others can be one number too.
fn takes_rank_zero(param: &Param, given: &[(&Param, &Value)]) -> bool {
    let term = |param: &Param| match param.kind {
        ParamKind::Array { shape: Shape::AnyRank(term), .. } => Some(term),
        _ => None,
    };
    let peers = || given.iter().filter(|(other, _)| term(param).is_some() && term(other) == term(param));
    peers().any(|(_, value)| value.has_rank_zero()) && peers().all(|(_, value)| value.shapes().contains(&Vec::new()))
}

/// The value in the parameter's type, and in the one of its shapes that suits the parameter best.
fn typed(program: &HostProgram, index: usize, value: Value, rank_zero: bool) -> Result<Array> {
    let signature = program.signature();
    let param = &signature.params[index];
    let (name, wanted) = (&param.name, param.element.scalar);
    let scalar = match (value.host_type(), &param.kind, value.mismatch(wanted)) {
        (_, _, None) => wanted,
        (HostType::Exact(own), ParamKind::Value { .. }, _) if own.widens_to(wanted) => own,
        (_, _, Some(problem)) => return Err(program.refuse(index, &problem)),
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
        _ if rank_zero => &Vec::new(),
        _ if value.is_empty_list() && empty.contains(&0) => &empty,
        Some(shape) => shape,
        None if pattern.len() == 1 && value.may_have_decimal_commas() => {
            let shape = shape_text(&shapes[0]);
            let advice = "if its commas are decimal marks, pass `--decimal comma`";
            return Err(program.refuse(index, &format!("got a table of the shape {shape}; {advice}")));
        }
        None => &shapes[0],
    };
    value.into_array(scalar, shape, &terminal::warning).map_err(|error| about(name, error))
}
