//! The C name of each thing in a kernel. Each kind has its own prefix, so none can meet another.

use kern_ir::{BufferId, Kernel, Label, Signature, Storage, Value, Var};
use kern_runtime::host::{Field, Role};

use super::text::mangle;

pub fn value(value: Value) -> String {
    format!("v{}", value.0)
}

pub fn var(var: Var) -> String {
    format!("r{}", var.0)
}

pub fn label(label: Label) -> String {
    format!("after{}", label.0)
}

pub fn param(signature: &Signature, param: usize) -> String {
    numbered_if_dotted("p", param, &signature.params[param].name)
}

/// `p.dt` would else meet `p_dt`.
fn numbered_if_dotted(prefix: &str, number: usize, name: &str) -> String {
    if name.contains('.') { mangle(&format!("{prefix}{number}"), name) } else { mangle(prefix, name) }
}

pub fn dim(signature: &Signature, dim: usize) -> String {
    match signature.dims[dim].as_str() {
        "_" => format!("d{dim}"),
        name => numbered_if_dotted("d", dim, name),
    }
}

pub fn field(signature: &Signature, field: &Field) -> String {
    match field.role {
        Role::Value(index) | Role::Address(index) => param(signature, index),
        Role::Dim(index) => dim(signature, index),
        _ => format!("s{}", field.slot.index()),
    }
}

pub fn buffer(kernel: &Kernel, id: BufferId) -> String {
    match kernel.buffer(id).storage {
        Storage::Param(index) => param(&kernel.signature, index as usize),
        _ => mangle(&format!("b{}", id.0), &kernel.buffer(id).name),
    }
}
