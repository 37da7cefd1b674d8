//! The JSON that describes an export to tools.

use kern_ir::{ArrayMode, Form, Param, ParamKind, Shape, Signature, Term};
use kern_runtime::{Artifact, Export, ExportedKernel, Package, c};
use serde_json::{Map, Value, json};

use crate::data::json_value;

/// How a manifest from an earlier build is known.
pub(super) const MARK: &str = "\"generator\": \"kern ";

pub(super) fn text(export: &Export, packages: &[(String, Package)], files: &[Artifact]) -> String {
    let kernels = export.kernels.iter().enumerate().map(|(index, exported)| kernel(exported, index, packages));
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

fn kernel(ExportedKernel { kernel, base }: &ExportedKernel, index: usize, packages: &[(String, Package)]) -> Value {
    let signature = &kernel.signature;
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
        "parameters": signature.params.iter().map(|param| parameter(signature, param)).collect::<Vec<_>>(),
        "dimensions": signature.dims,
        "launch": match &signature.form {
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

fn parameter(signature: &Signature, param: &Param) -> Value {
    let scalars =
        |scalars: &Option<Vec<_>>| scalars.as_ref().map(|all| all.iter().copied().map(json_value).collect::<Value>());
    let mut entry = json!({
        "name": param.name,
        "type": signature.type_text(param),
        "scalar": param.element.scalar.name(),
        "c_type": c::scalar_type(param.element.scalar),
        "element_shape": param.element.shape,
    });
    match &param.kind {
        ParamKind::Value { default } => (entry["kind"], entry["default"]) = (json!("value"), json!(scalars(default))),
        ParamKind::Array { mode, shape } => {
            entry["kind"] = json!(match mode {
                ArrayMode::Read => "in",
                ArrayMode::Mut => "mut",
                ArrayMode::Out { .. } => "out",
            });
            entry["shape"] = terms(signature, shape.terms());
            entry["any_rank"] = json!(matches!(shape, Shape::AnyRank(_)));
            if let ArrayMode::Out { fill } = mode {
                entry["fill"] = json!(scalars(fill));
            }
        }
    }
    entry
}

fn terms(signature: &Signature, terms: &[Term]) -> Value {
    terms.iter().map(|&term| signature.term_text(term)).collect()
}
