//! Values at compile time.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use kern_ir::{Constant, Scalar};

use crate::kernel::KernelValue;
use crate::tree::Closure;
use crate::types::{Len, Type, commas};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// A constant of a generic item that is checked where it is defined.
    Unknown,
    /// A const generic of a signature that is being matched against a call.
    Param(usize),
    /// An untyped integer. It is `truncated` if a division that left a remainder went into it.
    Int {
        value: i128,
        truncated: bool,
    },
    /// The bits of an untyped float, as an `f64`.
    Float(u64),
    Scalar(Constant),
    /// An array, tuple or struct. A group has no items.
    Items(Arc<Vec<Value>>),
    Str(Arc<str>),
    Function(Shared<Function>),
    Kernel(Shared<KernelValue>),
}

/// A closure with the values that it copied.
#[derive(Debug)]
pub struct Function {
    pub closure: Shared<Closure>,
    pub captures: Vec<Value>,
}

/// An `Arc` that is equal only to its own clones.
pub struct Shared<T>(Arc<T>);

/// An `Arc` that is `Send` and `Sync` whatever is in it, since that was proved when it was made. The checker's types
/// refer to each other in one long cycle, and proving it anew would take a user's crate past its `recursion_limit`.
pub struct Sealed<T>(Arc<dyn Borrow<T> + Send + Sync>);

impl<T: Send + Sync + 'static> Sealed<T> {
    pub fn new(value: T) -> Sealed<T> {
        Sealed(Arc::new(value))
    }
}

impl<T> Clone for Sealed<T> {
    fn clone(&self) -> Self {
        Sealed(self.0.clone())
    }
}

impl<T> Deref for Sealed<T> {
    type Target = T;
    fn deref(&self) -> &T {
        (*self.0).borrow()
    }
}

impl<T> std::fmt::Debug for Sealed<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl<T> Shared<T> {
    pub fn new(value: T) -> Shared<T> {
        Shared(Arc::new(value))
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Shared(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Shared<T> {}

impl<T> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl<T> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:p}", self.0)
    }
}

impl<T: Into<Constant>> From<T> for Value {
    fn from(value: T) -> Value {
        Value::Scalar(value.into())
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Value {
        Value::Items(Arc::new(items.into_iter().collect()))
    }
}

impl Value {
    pub fn unit() -> Value {
        Value::Items(Arc::default())
    }

    pub fn untyped(value: i128) -> Value {
        Value::Int { value, truncated: false }
    }

    /// The value of this type whose bits are all zero.
    pub fn zero(ty: &Type) -> Value {
        match ty {
            _ if ty.parts().unknown => Value::Unknown,
            _ if let Some(scalar) = ty.storage() => Constant::zero(scalar).into(),
            Type::Array(item, Len::Known(len)) => std::iter::repeat_n(Value::zero(item), *len as usize).collect(),
            _ => ty.fields().into_iter().map(Value::zero).collect(),
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Value::Unknown | Value::Param(_))
    }

    pub fn as_int(&self) -> Option<i128> {
        match self {
            Value::Int { value, .. } => Some(*value),
            Value::Scalar(constant) if constant.ty.is_int() => Some(constant.as_int()),
            _ => None,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Value::Scalar(constant) if constant.ty == Scalar::Bool => Some(constant.as_bool()),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::Str(text) = self { Some(text) } else { None }
    }

    pub fn items(&self) -> Option<&[Value]> {
        if let Value::Items(items) = self { Some(items) } else { None }
    }

    /// As the length in a type.
    pub fn as_len(&self) -> Len {
        match self {
            Value::Param(param) => Len::Param(*param),
            _ => self.as_int().and_then(|len| len.try_into().ok()).map_or(Len::Unknown, Len::Known),
        }
    }

    /// Its scalars, in order.
    pub fn scalars(&self) -> Vec<Constant> {
        fn collect(value: &Value, into: &mut Vec<Constant>) {
            match value {
                Value::Scalar(constant) => into.push(*constant),
                Value::Items(items) => items.iter().for_each(|item| collect(item, into)),
                _ => {}
            }
        }
        let mut scalars = Vec::new();
        collect(self, &mut scalars);
        scalars
    }

    /// Applies `leaf` item by item, with each operand that is no array beside every item of those that are.
    pub fn itemwise<E>(operands: &[Value], leaf: &mut impl FnMut(&[Value]) -> Result<Value, E>) -> Result<Value, E> {
        let Some(len) = operands.iter().filter_map(|operand| operand.items().map(<[Value]>::len)).min() else {
            return leaf(operands);
        };
        let item = |operand: &Value, i: usize| operand.items().map_or(operand, |items| &items[i]).clone();
        let (mut results, mut items) = (Vec::with_capacity(len), Vec::with_capacity(operands.len()));
        for i in 0..len {
            items.clear();
            items.extend(operands.iter().map(|operand| item(operand, i)));
            results.push(Value::itemwise(&items, leaf)?);
        }
        Ok(Value::Items(Arc::new(results)))
    }
}

/// For messages: long arrays are cut short, and floats have the fewest digits that tell them apart.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 16;
        match self {
            Value::Unknown | Value::Param(_) => f.write_str("_"),
            Value::Int { value, .. } => value.fmt(f),
            Value::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Value::Scalar(constant) if constant.ty == Scalar::F64 => write!(f, "{:?}", constant.as_float()),
            Value::Scalar(constant) if constant.ty.is_float() => write!(f, "{:?}", constant.as_float() as f32),
            Value::Scalar(constant) => constant.fmt(f),
            Value::Items(items) => {
                write!(f, "[{}{}]", commas(items.iter().take(SHOWN)), if items.len() > SHOWN { ", ..." } else { "" })
            }
            Value::Str(text) => write!(f, "{text:?}"),
            Value::Function(_) => f.write_str("a function"),
            Value::Kernel(_) => f.write_str("a kernel"),
        }
    }
}
