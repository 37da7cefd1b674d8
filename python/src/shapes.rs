//! A signature's shapes as nested tuples, which `kern._torch` evaluates on PyTorch's symbolic sizes.

use kern::ir::{Node, ParamKind, Shape, Signature, Symbol, Term};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

/// For each parameter: its name, scalar, element shape, default, whether it has any rank, and its dimensions.
pub fn layout<'py>(py: Python<'py>, signature: &Signature) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let describe = |param: &kern::ir::Param| {
        let (mut default, mut any_rank, mut dims) = (None, false, Vec::new());
        match &param.kind {
            ParamKind::Value { default: scalars } => {
                default = scalars.as_ref().and_then(|s| s.first()).map(|s| s.as_int())
            }
            ParamKind::Array { shape, .. } => {
                any_rank = matches!(shape, Shape::AnyRank(_));
                dims = shape.terms().iter().map(|&dim| term(py, signature, dim)).collect::<PyResult<_>>()?;
            }
        }
        (&param.name, param.element.scalar.name(), &param.element.shape, default, any_rank, dims).into_bound_py_any(py)
    };
    signature.params.iter().map(describe).collect()
}

/// An integer, or an operator followed by its operands.
fn term<'py>(py: Python<'py>, signature: &Signature, root: Term) -> PyResult<Bound<'py, PyAny>> {
    let operand = |part| term(py, signature, part);
    match signature.formulas.node(root) {
        Node::Const(constant) => constant.as_int().into_bound_py_any(py),
        Node::Symbol(Symbol::Dim(dim)) => ("dim", dim).into_bound_py_any(py),
        Node::Symbol(Symbol::Param(param) | Symbol::Address(param)) => ("param", param).into_bound_py_any(py),
        Node::Binary(op, a, b) => (op.symbol(), operand(a)?, operand(b)?).into_bound_py_any(py),
        Node::DivCeil(a, b) => ("div_ceil", operand(a)?, operand(b)?).into_bound_py_any(py),
        Node::Cast(a) => {
            let (least, greatest) = signature.formulas.type_of(root).range();
            ("as", operand(a)?, least, greatest).into_bound_py_any(py)
        }
    }
}
