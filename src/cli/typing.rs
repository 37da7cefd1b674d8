//! Giving the command line's values the types and shapes of their parameters, and joining the fields of structs.

use kern_ir::Node;
use kern_ir::interface::{Column, Type};
use kern_runtime::host::HostProgram;
use kern_runtime::shape_text;

use super::terminal;
use crate::data::Value;
use crate::launch::{about, position};
use crate::{Array, Error, HostType, Instance, Kernel, Result};

/// A value, with the flat parameter that it is for, and the field of that if it is not for all of it.
struct Placed {
    name: String,
    param: usize,
    column: Option<Column>,
    value: Value,
}

/// The values, with each file of structs taken apart into its fields.
pub fn by_fields(kernel: &Kernel, values: Vec<(String, Result<Value>)>) -> Result<Vec<(String, Value)>> {
    let mut all: Vec<(String, Value)> = Vec::new();
    for (name, value) in values {
        let value = value.map_err(|error| about(&name, error))?;
        let fields = value.fields()?;
        let mut known = kernel.fields().iter().flatten();
        if !fields.is_empty() && known.any(|field| field.param.name == name && field.columns.is_empty()) {
            let names: Vec<_> = fields.iter().take(4).map(|(name, _)| &**name).collect();
            let names = names.join("`, `");
            return Err(Error::usage(format!(
                "`{name}` takes no structs or complex numbers, but its file has the fields `{names}`"
            )));
        }
        all.extend(fields.is_empty().then(|| (name.clone(), value)));
        all.extend(fields.into_iter().map(|(field, value)| (format!("{name}.{field}"), value)));
    }
    let within = |part: &str, whole: &str| part.strip_prefix(whole).is_some_and(|rest| rest.starts_with('.'));
    for (at, (name, _)) in all.iter().enumerate() {
        if all.iter().enumerate().any(|(other, (whole, _))| other < at && whole == name || within(name, whole)) {
            return Err(Error::usage(format!("`{name}` is given twice")));
        }
    }
    Ok(all)
}

/// The flat parameter that a name is for, and its column if it is a field of an array of structs.
pub fn place(instance: &Instance, name: &str) -> Result<(usize, Option<Column>)> {
    let parts = instance.signature().params.iter().zip(&instance.host_program().interface().parts);
    let column = parts.enumerate().find_map(|(at, (param, part))| {
        let path = name.strip_prefix(&param.name).filter(|path| !path.is_empty())?;
        Some((at, part.ty.columns().into_iter().find(|column| column.path == path)?))
    });
    column.map_or_else(|| Ok((position(instance, name)?, None)), |(at, column)| Ok((at, Some(column))))
}

/// An array for each flat parameter that is given.
pub fn arguments(instance: &Instance, values: Vec<(String, Value)>) -> Result<Vec<(String, Array)>> {
    let mut placed = Vec::new();
    for (name, value) in values {
        let (param, column) = place(instance, &name)?;
        let ty = &instance.host_program().interface().parts[param].ty;
        if column.is_some() || ty.uniform().is_some() {
            placed.push(Placed { name, param, column, value });
            continue;
        }
        for column in ty.columns() {
            let field = format!("{name}{}", column.path);
            let problem = format!("got numbers; give each field, such as `{field}`, or a structured `.npy`");
            let value = value.generated_field(&field, &column.ty.shape());
            let value = value.ok_or_else(|| instance.host_program().refuse(param, &problem))?;
            placed.push(Placed { name: field, param, column: Some(column), value });
        }
    }
    let variant = instance.given(|param| placed.iter().any(|own| own.param == param));
    let (program, signature) = (variant.host_program(), instance.signature());
    let absent: Vec<_> = (0..signature.params.len()).flat_map(|param| absent(program, param, &placed)).collect();
    if !absent.is_empty() {
        let (key, names) = (&signature.key, absent.join("`, `"));
        return Err(Error::usage(format!(
            "`{key}` needs `{names}`, as `NAME=VALUE`\n  {} {signature}",
            signature.keyword()
        )));
    }
    let of_rank_zero: Vec<_> = placed.iter().map(|own| takes_rank_zero(program, own, &placed)).collect();
    let (mut arguments, mut columns) = (Vec::new(), vec![Vec::new(); signature.params.len()]);
    for (own, rank_zero) in placed.into_iter().zip(of_rank_zero) {
        let (name, param, path) = (own.name.clone(), own.param, own.column.as_ref().map(|it| it.path[1..].to_owned()));
        let array = terminal::with_progress(&format!("making `{name}`"), |_| typed(program, own, rank_zero))?;
        match path {
            Some(path) => columns[param].push((path, array)),
            None => arguments.push((name, array)),
        }
    }
    for (param, fields) in columns.iter().enumerate().filter(|(_, fields)| !fields.is_empty()) {
        let (name, record) = (&signature.params[param].name, program.interface().parts[param].ty.leaf());
        let fields: Vec<_> = fields.iter().map(|(path, array)| (&**path, array)).collect();
        arguments.push((name.clone(), Array::from_fields(record, &fields).map_err(|error| about(name, error))?));
    }
    Ok(arguments)
}

/// The names that a flat parameter still needs.
fn absent(program: &HostProgram, param: usize, placed: &[Placed]) -> Vec<String> {
    let own: Vec<_> = placed.iter().filter(|own| own.param == param).map(|own| &own.column).collect();
    if own.contains(&&None) || own.is_empty() && !program.is_required(param) {
        return Vec::new();
    }
    let (name, columns) = (&program.signature().params[param].name, program.interface().parts[param].ty.columns());
    let missing = columns.into_iter().filter(|column| !own.iter().any(|own| own.as_ref() == Some(column)));
    missing.map(|column| format!("{name}{}", column.path)).collect()
}

/// The lengths of a value's own elements, or of its field's.
fn inner_shape(program: &HostProgram, own: &Placed) -> Vec<u32> {
    own.column.as_ref().map_or_else(|| program.element(own.param).shape.clone(), |column| column.ty.shape())
}

/// Arrays of one `..n` share their leading axes. One number has none if a file's rank of 0 says so and each of the
/// others can be one number too, or if an array with further axes has only those.
fn takes_rank_zero(program: &HostProgram, own: &Placed, all: &[Placed]) -> bool {
    let lengths = |it: &Placed| {
        Some(&program.interface().parts[it.param]).filter(|part| part.has_leading_axes).map(|part| &part.lengths)
    };
    let Some([term]) = lengths(own).map(Vec::as_slice) else { return false };
    let peers =
        || all.iter().filter_map(|other| Some((other, lengths(other).filter(|own| own[0] == *term)?.len() - 1)));
    let is_number = |it: &Placed| it.value.shapes().contains(&Vec::new());
    let has_only_its_own =
        |(it, kept): (&Placed, usize)| kept > 0 && it.value.shapes()[0].len() <= kept + inner_shape(program, it).len();
    is_number(own) && peers().any(has_only_its_own)
        || peers().any(|(it, _)| it.value.has_rank_zero()) && peers().all(|(it, _)| is_number(it))
}

/// The value in the parameter's type, and in the one of its shapes that suits the parameter best.
fn typed(program: &HostProgram, own: Placed, rank_zero: bool) -> Result<Array> {
    let (inner, part) = (inner_shape(program, &own), &program.interface().parts[own.param]);
    let Placed { name, param, column, value } = own;
    let ty = column.as_ref().map_or(&part.ty, |column| &column.ty);
    let refuse = |problem: &str| match &column {
        Some(_) => Error::usage(format!("`{name}` must be of `{ty}`, but {problem}")),
        None => program.refuse(param, problem),
    };
    let is_value = matches!(program.signature().params[param].kind, kern_ir::ParamKind::Value { .. });
    let wanted = ty.uniform().unwrap_or_else(|| ty.clone());
    let number = match (value.host_type(), &wanted, value.mismatch_with(&wanted)) {
        (_, _, None) => wanted,
        (HostType::Exact(own), Type::Scalar(to), _) if is_value && own.widens_to(*to) && value.float8().is_none() => {
            Type::Scalar(own)
        }
        (_, _, Some(problem)) => return Err(refuse(&problem)),
    };
    // Each dimension is its constant, or `None` if the value may choose.
    let constant = |&term| match program.signature().formulas.node(term) {
        Node::Const(len) => Some(len.bits),
        _ => None,
    };
    let (any_rank, inner) = (part.has_leading_axes, inner.into_iter().map(|len| Some(u64::from(len))));
    let lengths = part.lengths.iter().skip(usize::from(any_rank && part.lengths.len() > 1));
    let (pattern, shapes): (Vec<_>, _) = (lengths.map(constant).chain(inner).collect(), value.shapes());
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
            return Err(refuse(&format!("got a table of the shape {shape}; {advice}")));
        }
        None => &shapes[0],
    };
    let array = match number.float8() {
        Some(format) => value.into_float8(format, shape, &terminal::warning),
        None => value.into_array(number.widest(), shape, &terminal::warning),
    };
    let array = array.map_err(|error| about(&name, error))?;
    let is_of_structs =
        column.is_none() && array.shape().last() == ty.element().shape.last().map(|&len| u64::from(len)).as_ref();
    Ok(if is_of_structs { array.holding(ty) } else { array })
}
