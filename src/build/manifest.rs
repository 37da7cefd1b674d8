//! The JSON that describes an export to tools.

use kern_ir::interface::{Declared, Part, Type};
use kern_ir::{ArrayMode, Form, Param, ParamKind, Signature, Term};
use kern_runtime::{Artifact, Export, ExportedKernel, Package, c};
use serde_json::{Map, Value, json};

use crate::data::json_value;

/// How a manifest from an earlier build is known.
pub(super) const MARK: &str = "\"generator\": \"kern ";

pub(super) fn text(export: &Export, packages: &[(String, Package)], files: &[Artifact]) -> String {
    let structs = c::Structs::of(export);
    let kernels =
        export.kernels.iter().enumerate().map(|(index, exported)| kernel(exported, index, packages, &structs));
    let manifest = json!({
        "format": 1,
        "generator": concat!("kern ", env!("CARGO_PKG_VERSION")),
        "module": export.prefix,
        "backends": packages.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        "files": files.iter().map(|file| &file.name).collect::<Vec<_>>(),
        "kernels": kernels.collect::<Vec<_>>(),
    });
    format!("{manifest:#}\n")
}

fn kernel(
    ExportedKernel { kernel, base }: &ExportedKernel,
    index: usize,
    packages: &[(String, Package)],
    structs: &c::Structs,
) -> Value {
    let (signature, interface) = (&kernel.signature, kernel.signature.interface());
    let parts = || packages.iter().filter_map(|(name, package)| Some((name, package.kernels.get(index)?)));
    let symbols = parts().flat_map(|(_, part)| &part.symbols).map(|(role, name)| (role.clone(), json!(name)));
    let mut entry = json!({
        "key": signature.key,
        "hash": kernel.hash(),
        "digest": kernel.digest(),
        "base": base,
        "signature": signature.to_string(),
        "doc": signature.doc,
        "symbols": symbols.collect::<Map<_, _>>(),
        "parameters": interface.params.iter().map(|param| parameter(signature, param, structs)).collect::<Vec<_>>(),
        "dimensions": signature.dims[..interface.own_dims],
        "launch": match &signature.form {
            _ if signature.is_host() => json!({ "form": "host" }),
            Form::Flat(extents) => json!({ "form": "threads", "threads": terms(signature, extents) }),
            Form::Blocks { grid, block } => json!({ "form": "grid", "grid": terms(signature, grid), "block": block }),
        },
        "requires": signature.requires.map(|term| signature.term_text(term)),
        "shared_bytes": kernel.shared_bytes(),
    });
    for (name, part) in parts().filter(|(_, part)| !part.manifest.is_null()) {
        entry[name] = part.manifest.clone();
    }
    entry
}

/// The keys of what a parameter lacks are left out.
fn parameter(signature: &Signature, Declared { name, ty, parts, dims, .. }: &Declared, structs: &c::Structs) -> Value {
    let interface = signature.interface();
    let own = parts.clone().filter(|param| interface.parts[*param].alias_of.is_none());
    let mut fields: Vec<_> =
        own.map(|at| flat(signature, &signature.params[at], &interface.parts[at], structs)).collect();
    let mut entry = match ty.leaf() {
        Type::Struct(_) => json!({
            "name": name,
            "type": ty.to_string(),
            "kind": "struct",
            "c_type": structs.leaf_type(ty),
            "fields": fields,
            "dimensions": signature.dims[dims.clone()],
        }),
        _ => fields.remove(0),
    };
    let part = &interface.parts[parts.start];
    let flags = [("optional", part.is_optional), ("strided", part.is_strided)];
    flags.into_iter().filter(|(_, is_set)| *is_set).for_each(|(key, _)| entry[key] = json!(true));
    entry
}

fn flat(signature: &Signature, param: &Param, part: &Part, structs: &c::Structs) -> Value {
    let scalars =
        |scalars: &Option<Vec<_>>| scalars.as_ref().map(|all| all.iter().copied().map(json_value).collect::<Value>());
    let mut entry = json!({
        "name": param.name,
        "type": signature.type_text(param),
        "scalar": param.element.scalar.name(),
        "c_type": structs.leaf_type(&part.ty),
        "element_shape": param.element.shape,
    });
    match &param.kind {
        ParamKind::Value { default } => (entry["kind"], entry["default"]) = (json!("value"), json!(scalars(default))),
        ParamKind::Array { mode, .. } => {
            entry["kind"] = json!(match mode {
                ArrayMode::Read => "in",
                ArrayMode::Mut => "mut",
                ArrayMode::Out { .. } => "out",
            });
            entry["shape"] = terms(signature, &part.lengths);
            entry["any_rank"] = json!(part.has_leading_axes);
            if let ArrayMode::Out { fill } = mode {
                entry["fill"] = json!(scalars(fill));
            }
            part.fill.iter().for_each(|source| entry["computed_fill"] = json!(source));
        }
    }
    entry
}

fn terms(signature: &Signature, terms: &[Term]) -> Value {
    terms.iter().map(|&term| signature.term_text(term)).collect()
}
