//! From the words of `run` and `bench` to a kernel with its arrays.

use std::borrow::Cow;

use kern_ir::interface::Type;

use super::options::Run;
use super::{terminal, tune, typing};
use crate::data::{DataFile, ReadOptions, Value};
use crate::{
    Array, Compiler, Device, Error, Instance, Kernel, Launch, ListingKind, Module, Outputs, Prepared, Registry, Result,
};

/// A command line, parsed and with its files read.
pub struct Request {
    pub module: Module,
    /// The kernel's name or expression.
    pub expression: String,
    pub values: Vec<Assignment>,
    pub destinations: Vec<(String, DataFile)>,
}

/// One `NAME=VALUE`. For a const generic the text counts, which is an expression and may be no value.
#[derive(Clone)]
pub struct Assignment {
    name: String,
    text: String,
    value: Result<Value>,
}

/// A concrete kernel with its arguments.
pub struct Call {
    pub instance: Instance,
    pub arguments: Vec<(String, Array)>,
}

impl Request {
    pub fn new(compiler: &Compiler, options: &Run) -> Result<Request> {
        Request::read(compiler, options, false)
    }

    /// The choices among a const generic's values become a part of the expression.
    pub fn with_choices(compiler: &Compiler, options: &Run) -> Result<Request> {
        Request::read(compiler, options, true)
    }

    fn read(compiler: &Compiler, options: &Run, has_choices: bool) -> Result<Request> {
        let module = terminal::load(compiler, &options.file)?;
        let mut pairs: Vec<_> = options.words.iter().filter_map(|word| assignment(word)).collect();
        let others: Vec<_> = options.words.iter().filter(|word| assignment(word).is_none()).collect();
        let mut expression = match others[..] {
            [] => only_kernel(&module)?,
            [expression] if could_be_kernel(expression) => expression.clone(),
            [.., stray] => {
                return Err(Error::usage(format!(
                    "`{stray}` is not `NAME=VALUE`; a list has no spaces, or goes in quotes"
                )));
            }
        };
        if has_choices {
            expression = tune::with_named_choices(&module, expression, &mut pairs)?;
        }
        let destinations = options.outputs.iter().map(|word| destination(word)).collect::<Result<Vec<_>>>()?;
        DataFile::check_destinations(&destinations.iter().map(|(name, file)| (&**name, file)).collect::<Vec<_>>())?;
        let mut values: Vec<Assignment> = Vec::new();
        for (name, text) in pairs {
            if values.iter().any(|known| known.name == name) {
                return Err(Error::usage(format!("`{name}` is given twice")));
            }
            if compiler.registry().reserved_names().iter().any(|(reserved, _)| reserved == name) {
                return Err(Error::usage(format!("`{name}` is a launch option; write `--{name} {text}`")));
            }
            let read = ReadOptions { name, seed: options.seed, decimal: options.decimal, note: &terminal::note };
            let value = terminal::with_progress(&format!("reading `{name}`"), |_| Value::parse(text, &read));
            values.push(Assignment { name: name.to_owned(), text: text.to_owned(), value });
        }
        Ok(Request { module, expression, values, destinations })
    }
}

/// Splits `NAME=VALUE`. A kernel expression may hold a `=` too, but not after a plain name.
fn assignment(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    word.split_once('=').filter(|(path, _)| path.split('.').all(is_name))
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
    pub fn new(kernel: &Kernel, assignments: Vec<Assignment>) -> Result<Call> {
        let (mut kernel, mut values) = (kernel.clone(), Vec::new());
        for Assignment { name, text, value } in assignments {
            if kernel.constants().any(|constant| constant == name) {
                let is_bare_list = value.is_ok() && text.contains(',') && !text.starts_with('[');
                kernel = kernel.with_constant(&name, &if is_bare_list { format!("[{text}]") } else { text })?;
                continue;
            }
            values.push((name, value));
        }
        let values = typing::by_fields(&kernel, values)?;
        let instance = super::select::select(&kernel, &values)?;
        let arguments = typing::arguments(&instance, values)?;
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
        let (index, column) = typing::place(prepared.instance(), name)?;
        let (param, mut shape) = (&signature.params[index], plan.shape(index).to_vec());
        if !param.is_writable() || !plan.program().is_passed(index) {
            let ty =
                if param.is_writable() { "not given".to_owned() } else { format!("`{}`", signature.type_text(param)) };
            return Err(Error::usage(format!("`-o` takes a `mut` or `out` array, and `{name}` is {ty}")));
        }
        let element: &Type = column.as_ref().map_or(&plan.program().interface().parts[index].ty, |column| {
            shape.truncate(shape.len() - plan.program().element(index).shape.len());
            shape.extend(column.ty.shape().into_iter().map(u64::from));
            &column.ty
        });
        let refuse = |why| Error::usage(format!("cannot write `{name}` to `{}`: {why}", file.path.display()));
        file.format.check_elements(element, &shape).map_err(refuse)?;
    }
    Ok(())
}

/// The results with each array of structs taken apart, under names such as `bodies.id`.
pub fn by_fields(results: &Outputs) -> Result<Vec<(String, Cow<'_, Array>)>> {
    let mut all = Vec::new();
    for (name, array) in &results.0 {
        all.extend(array.record().is_none().then(|| (name.clone(), Cow::Borrowed(array))));
        all.extend(array.fields()?.into_iter().map(|(field, array)| (format!("{name}.{field}"), Cow::Owned(array))));
    }
    Ok(all)
}

pub fn save(results: &Outputs, destinations: &[(String, DataFile)]) -> Result<()> {
    let names_field = destinations.iter().any(|(name, _)| results.get(name).is_none());
    let fields = if names_field { by_fields(results)? } else { Vec::new() };
    let find = |name: &str| results.get(name).or_else(|| Some(&fields.iter().find(|(own, _)| own == name)?.1));
    let arrays: Vec<_> = destinations.iter().filter_map(|(name, file)| Some((&**name, file, find(name)?))).collect();
    if arrays.is_empty() { Ok(()) } else { terminal::with_progress("writing", |_| crate::data::save(&arrays)) }
}
