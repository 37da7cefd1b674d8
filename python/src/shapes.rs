//! A host program's shape function, run on the sizes with which PyTorch traces.
//!
//! A size is an `int` or symbolic. Terms of `int`s have the values that a launch gives them, and
//! `kern._torch_shapes` does the arithmetic of the rest.

use kern::ir::{Node, ParamKind, Symbol, Term};
use kern::runtime::host::{Axis, HostProgram, OutputShape, Solve};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt};

use crate::elements::number_name;
use crate::errors::{raise, refuse};

type Size<'py> = Bound<'py, PyAny>;

struct Tracer<'a, 'py> {
    program: &'a HostProgram,
    /// By name, the sizes of each array and the value of each number.
    given: &'a Bound<'py, PyDict>,
    symbolic: Bound<'py, PyModule>,
    dims: Vec<Option<Size<'py>>>,
}

/// The scalar and the shape of each output.
pub fn outputs<'py>(
    program: &HostProgram,
    given: &Bound<'py, PyDict>,
) -> PyResult<Vec<(&'static str, Vec<Size<'py>>)>> {
    let (function, signature) = (program.shape_function(), program.signature());
    let symbolic = given.py().import("kern._torch_shapes")?;
    let mut tracer = Tracer { program, given, symbolic, dims: vec![None; signature.dims.len()] };
    for &(param, outer, may_be_higher) in &function.ranks {
        let (wanted, got) = (outer + program.element(param).shape.len(), tracer.shape(param)?.len());
        if got < wanted || got > wanted && !may_be_higher {
            return refuse(format!("`{}` must have rank {wanted}, but has {got}", signature.params[param].name));
        }
    }
    for &(axis, length) in &function.constants {
        tracer.symbolic.call_method1("specialise", (tracer.length(axis)?, length))?;
    }
    for &(dim, axis, solve) in &function.dims {
        let length = tracer.length(axis)?;
        tracer.dims[dim] = Some(match solve {
            Solve::Divide(by) => length.floor_div(by)?,
            Solve::Subtract(by) => length.sub(by)?,
            _ => length,
        });
    }
    let describe = |output: &OutputShape| {
        let (name, element) = (&signature.params[output.param].name, &program.interface().parts[output.param].ty);
        let Some((number, fewer)) = number_name(element) else {
            return refuse(format!("no tensor can hold `{name}`, since the numbers of `{element}` differ in type"));
        };
        let mut shape = tracer.output(output)?;
        shape.truncate(shape.len() - fewer);
        Ok((number, shape))
    };
    function.outputs.iter().map(describe).collect()
}

/// The value of a size that is not symbolic. Asking a symbolic one would fix it.
fn known(size: &Size) -> Option<i128> {
    size.cast::<PyInt>().ok()?.extract().ok()
}

impl<'py> Tracer<'_, 'py> {
    fn argument(&self, param: usize) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.given.get_item(&self.program.signature().params[param].name)
    }

    fn shape(&self, param: usize) -> PyResult<Vec<Size<'py>>> {
        self.argument(param)?.ok_or_else(|| raise(self.program.refuse_absent(param)))?.extract()
    }

    /// The sizes that one of the kernel's axes stands for.
    fn sizes(&self, axis: Axis) -> PyResult<Vec<Size<'py>>> {
        let mut shape = self.shape(axis.param)?;
        Ok(shape.drain(axis.among(shape.len() - self.program.element(axis.param).shape.len())).collect())
    }

    fn length(&self, axis: Axis) -> PyResult<Size<'py>> {
        let mut sizes = self.sizes(axis)?.into_iter();
        let first = sizes.next().map_or_else(|| self.integer(1), Ok)?;
        sizes.try_fold(first, |product, size| product.mul(size))
    }

    fn output(&self, output: &OutputShape) -> PyResult<Vec<Size<'py>>> {
        let length = |&term: &Term| {
            let size = self.term(term)?;
            if size.as_ref().is_none_or(|size| known(size).is_some()) {
                output.check_length(self.program, term, size.as_ref().and_then(known)).map_err(raise)?;
            }
            size.into_bound_py_any(self.given.py())
        };
        let mut shape = output.like.map_or(Ok(Vec::new()), |axis| self.sizes(axis))?;
        shape.extend(
            output.lengths.iter().skip(output.like.is_some().into()).map(length).collect::<PyResult<Vec<_>>>()?,
        );
        for &len in &self.program.element(output.param).shape {
            shape.push(self.integer(len.into())?);
        }
        Ok(shape)
    }

    /// `None` if it overflows or divides by zero.
    fn term(&self, term: Term) -> PyResult<Option<Size<'py>>> {
        let formulas = &self.program.signature().formulas;
        let (operator, operands) = match formulas.node(term) {
            Node::Const(constant) => return self.integer(constant.as_int()).map(Some),
            Node::Symbol(Symbol::Dim(dim)) => return Ok(self.dims[dim as usize].clone()),
            Node::Symbol(Symbol::Param(param) | Symbol::Address(param)) => {
                return self.number(param as usize).map(Some);
            }
            Node::Binary(op, a, b) => (op.symbol(), [a, b]),
            Node::DivCeil(a, b) => ("div_ceil", [a, b]),
            Node::Cast(a) => ("as", [a, a]),
        };
        let first = self.term(operands[0])?;
        let second = if operands[1] == operands[0] { first.clone() } else { self.term(operands[1])? };
        match [first, second] {
            [Some(a), Some(b)] if known(&a).and(known(&b)).is_none() => {
                let ty = formulas.type_of(term);
                self.symbolic.call_method1("apply", (operator, a, b, ty.range())).map(Some)
            }
            sizes => {
                let operand = |operand| sizes[usize::from(operand != operands[0])].as_ref().and_then(known);
                formulas.value(term, operand, |_| 0).map(|value| self.integer(value)).transpose()
            }
        }
    }

    fn number(&self, param: usize) -> PyResult<Size<'py>> {
        match (self.argument(param)?, &self.program.signature().params[param].kind) {
            (Some(number), _) => Ok(number),
            (None, ParamKind::Value { default: Some(default) }) => self.integer(default[0].as_int()),
            (None, _) => Err(raise(self.program.refuse_absent(param))),
        }
    }

    fn integer(&self, value: i128) -> PyResult<Size<'py>> {
        value.into_bound_py_any(self.given.py())
    }
}
