//! Choosing among overloads and generic instances, for values whose shapes and types are partly open.

use kern_frontend::nearest;

use crate::data::Value;
use crate::{Error, HostArgument, HostField, HostParam, HostType, Instance, Kernel, Offer, Result, Scalar};

/// How many combinations of the values' shapes a kernel is offered.
const MAX_TRIES: usize = 64;

/// Offers the values in their natural shapes, and then in their others. The first refusal is the one to report.
pub fn select(kernel: &Kernel, values: &[(String, Value)]) -> Result<Instance> {
    let shapes = values.iter().map(|(name, value)| shapes(kernel, name, value)).collect::<Result<Vec<_>>>()?;
    let count = shapes.iter().fold(1, |count: usize, own| count.saturating_mul(own.len())).min(MAX_TRIES);
    let offer = |mut choice: usize| {
        let argument = |((name, value), own): (&(String, Value), &Vec<Vec<u64>>)| {
            let shape = own[choice % own.len()].clone();
            choice /= own.len();
            Offer::new(HostArgument { name: name.clone(), ty: value.host_type(), shape }, value.float8())
        };
        values.iter().zip(&shapes).map(argument).collect::<Vec<_>>()
    };
    let refusal = match kernel.choose(&offer(0)) {
        Err(Error::Usage(refusal)) => refusal,
        first => return first,
    };
    let other = (1..count).find_map(|choice| kernel.choose(&offer(choice)).ok());
    other.ok_or_else(|| Error::Usage(refusal + &prefix_hint(kernel, offer(0)).unwrap_or_default()))
}

fn named<'a>(kernel: &'a Kernel, name: &'a str) -> impl Iterator<Item = &'a HostParam> {
    all_params(kernel).filter(move |param| param.name == name)
}

/// All that a value may be for.
fn all_params(kernel: &Kernel) -> impl Iterator<Item = &HostParam> {
    let fields = kernel.fields().iter().flatten();
    fields.flat_map(|field| [field].into_iter().chain(&field.columns)).map(|field| &field.param)
}

/// The shapes in which to offer a value.
fn shapes(kernel: &Kernel, name: &str, value: &Value) -> Result<Vec<Vec<u64>>> {
    if named(kernel, name).next().is_none() {
        let mut names: Vec<_> = all_params(kernel).map(|param| param.name.as_str()).chain(kernel.constants()).collect();
        names.sort_unstable();
        names.dedup();
        if let Some(field) = names.iter().find(|own| own.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'))) {
            return Err(Error::usage(format!(
                "`{}` takes `{name}` by its fields, such as `{field}`",
                kernel.expression()
            )));
        }
        let hint = match nearest(name, names.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if names.is_empty() => "it has none".to_owned(),
            None => format!("it has `{}`", names.join("`, `")),
        };
        return Err(Error::usage(format!("`{}` has no parameter `{name}`; {hint}", kernel.expression())));
    }
    let mut shapes = value.shapes();
    // An array of structs is offered with one more axis, which a generator of mixed ones lacks.
    let numbers = |field: &HostField| (field.param.scalar, field.float8);
    let is_mixed = |field: &HostField| field.columns.iter().any(|column| numbers(column) != numbers(&field.columns[0]));
    if kernel.fields().iter().flatten().any(|field| field.param.name == name && is_mixed(field)) {
        shapes.iter_mut().for_each(|shape| shape.push(1));
    }
    let is_number = shapes.contains(&Vec::new()) && named(kernel, name).all(|param| !param.is_array);
    Ok(if is_number { vec![Vec::new()] } else { shapes })
}

/// When the generic arguments agree on a type that the kernel refuses, the prefix that it would take.
fn prefix_hint(kernel: &Kernel, offers: Vec<Offer>) -> Option<String> {
    let arguments = offers.into_iter().map(|offer| offer.float8.is_none().then_some(offer.argument));
    let arguments: Vec<_> = arguments.collect::<Option<_>>()?;
    let is_typed = |argument: &HostArgument| {
        matches!(argument.ty, HostType::Exact(_)) && named(kernel, &argument.name).any(|param| param.scalar.is_none())
    };
    let typed: Vec<_> = arguments.iter().filter(|argument| is_typed(argument)).collect();
    let own = typed.first().filter(|first| typed.iter().all(|other| other.ty == first.ty))?.ty;
    let is_taken = |&scalar: &Scalar| {
        let mut converted = arguments.clone();
        converted
            .iter_mut()
            .filter(|argument| is_typed(argument))
            .for_each(|argument| argument.ty = HostType::Exact(scalar));
        own != HostType::Exact(scalar) && kernel.select(&converted).is_ok()
    };
    let scalar =
        [Scalar::F32, Scalar::I64, Scalar::U64].into_iter().chain(Scalar::ALL.into_iter().rev()).find(is_taken)?;
    let names: Vec<_> = typed.iter().map(|argument| argument.name.as_str()).collect();
    Some(format!("\n  the prefix `{scalar}:` converts `{}`", names.join("` and `")))
}
