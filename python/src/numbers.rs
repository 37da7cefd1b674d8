//! Python's numbers, and lists of them, as the values of parameters.

use kern::ir::Constant;
use kern::{Float8, HostType, Scalar};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyTuple};

use crate::Few;
use crate::errors::first_line;

/// A list that holds itself must not recurse for good.
const DEEPEST: usize = 32;

#[derive(Clone, Copy)]
pub enum Number {
    Bool(bool),
    Int(i128),
    Float(f64),
}

/// A number, or a rectangular nest of them.
pub struct Numbers {
    items: Few<Number>,
    pub shape: Vec<u64>,
}

impl Numbers {
    /// The error says what the object is instead.
    pub fn of(object: &Bound<PyAny>) -> Result<Numbers, String> {
        let mut numbers = Numbers { items: Few::new(), shape: Vec::new() };
        numbers.read(object, 0).map(|()| numbers)
    }

    fn read(&mut self, object: &Bound<PyAny>, depth: usize) -> Result<(), String> {
        let kind = || format!("a `{}`", object.get_type().name().map_or(String::new(), |name| name.to_string()));
        let ragged = || Err("a list whose items differ in shape".to_owned());
        let number = if let Ok(float) = object.cast::<PyFloat>() {
            Number::Float(float.value())
        } else if let Ok(flag) = object.cast::<PyBool>() {
            Number::Bool(flag.is_true())
        } else if object.is_instance_of::<PyInt>() {
            Number::Int(object.extract().map_err(|_| "an integer of more than 127 bits")?)
        } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            let items: Vec<Bound<PyAny>> = object.extract().map_err(|_| kind())?;
            if depth == self.shape.len() && depth < DEEPEST && self.items.is_empty() {
                self.shape.push(items.len() as u64);
            }
            if self.shape.get(depth) != Some(&(items.len() as u64)) {
                return ragged();
            }
            return items.iter().try_for_each(|item| self.read(item, depth + 1));
        } else {
            // The scalars and the small arrays of every framework have this method.
            let tolist = object.getattr(intern!(object.py(), "tolist")).map_err(|_| kind())?;
            let unread = |error| format!("{}, whose value cannot be read: {}", kind(), first_line(object.py(), &error));
            let plain = tolist.call0().map_err(unread)?;
            let is_plain = plain.hasattr(intern!(object.py(), "tolist")).is_ok_and(|again| !again);
            return if is_plain { self.read(&plain, depth) } else { Err(kind()) };
        };
        self.items.push(number);
        if depth == self.shape.len() { Ok(()) } else { ragged() }
    }

    /// How they choose among overloads and generics: as literals do.
    pub fn literal_type(&self) -> HostType {
        match self.items[..] {
            [Number::Bool(_), ..] => HostType::Exact(Scalar::Bool),
            _ if self.items.iter().any(|item| matches!(item, Number::Float(_))) => HostType::FloatLiteral,
            _ => HostType::IntLiteral,
        }
    }

    /// Appends them as scalars. The error says what was given instead.
    pub fn convert(&self, ty: Scalar, scalars: &mut Few<Constant>) -> Result<(), String> {
        self.items.iter().try_for_each(|&item| item.convert(ty).map(|scalar| scalars.push(scalar)))
    }

    /// The same, as the bits of 8-bit floats.
    pub fn convert_to_float8(&self, format: Float8, scalars: &mut Few<Constant>) -> Result<(), String> {
        for item in &self.items {
            match item.convert(Scalar::F64)?.as_float() {
                value if value.is_finite() && value.abs() > format.max() => {
                    return Err(format!("{value:?}, which does not fit"));
                }
                value => scalars.push(Constant::from_bits(Scalar::U8, format.encode(value).into())),
            }
        }
        Ok(())
    }
}

impl Number {
    /// One of Python's own numbers, not of a subclass.
    #[inline]
    pub fn plain(object: &Bound<PyAny>) -> Option<Number> {
        if let Ok(float) = object.cast_exact::<PyFloat>() {
            Some(Number::Float(float.value()))
        } else if object.is_exact_instance_of::<PyInt>() {
            Some(Number::Int(object.extract::<i64>().ok()?.into()))
        } else {
            Some(Number::Bool(object.cast_exact::<PyBool>().ok()?.is_true()))
        }
    }

    /// Those of a [plain](Number::plain) number.
    pub fn bits(self) -> u64 {
        match self {
            Number::Bool(flag) => flag.into(),
            Number::Int(value) => value as u64,
            Number::Float(value) => value.to_bits(),
        }
    }

    /// The plain number of this kind that has these bits.
    pub fn with_bits(self, bits: u64) -> Number {
        match self {
            Number::Bool(_) => Number::Bool(bits != 0),
            Number::Int(_) => Number::Int((bits as i64).into()),
            Number::Float(_) => Number::Float(f64::from_bits(bits)),
        }
    }

    /// The error says what was given instead.
    pub fn convert(self, ty: Scalar) -> Result<Constant, String> {
        let finite = |constant: Constant| Some(constant).filter(|constant| constant.as_float().is_finite());
        match self {
            Number::Bool(flag) if ty == Scalar::Bool => Ok(flag.into()),
            Number::Bool(_) => Err("a `bool`".to_owned()),
            Number::Int(value) if ty == Scalar::Bool => Err(format!("the integer {value}")),
            Number::Int(value) => {
                let fitting = finite(Constant::from_int(ty, value)).filter(|_| ty.is_float() || ty.holds(value));
                fitting.ok_or_else(|| format!("{value}, which does not fit"))
            }
            Number::Float(value) if !ty.is_float() => Err(format!("the float {value:?}")),
            Number::Float(value) if !value.is_finite() => Ok(Constant::from_float(ty, value)),
            Number::Float(value) => {
                finite(Constant::from_float(ty, value)).ok_or_else(|| format!("{value:?}, which does not fit"))
            }
        }
    }
}
