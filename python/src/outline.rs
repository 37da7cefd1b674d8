//! A call reduced to words, so that it can be compared with an earlier one in a few instructions.

use std::ops::{Deref, DerefMut};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::dlpack::Exchange;
use crate::framework::{Framework, is_as_shown};
use crate::numbers::Number;

/// The most arguments that an outline holds.
pub const MOST: usize = 16;

/// A list that never allocates, and that refuses to grow past `N`.
#[derive(Clone, Copy)]
pub struct Words<const N: usize> {
    len: usize,
    items: [u64; N],
}

impl<const N: usize> Words<N> {
    pub const EMPTY: Self = Words { len: 0, items: [0; N] };

    pub fn of(words: &[u64]) -> Option<Self> {
        let mut list = Self::EMPTY;
        words.iter().try_for_each(|word| list.push(*word)).map(|()| list)
    }

    fn push(&mut self, word: u64) -> Option<()> {
        *self.items.get_mut(self.len)? = word;
        self.len += 1;
        Some(())
    }
}

impl<const N: usize> Deref for Words<N> {
    type Target = [u64];
    fn deref(&self) -> &[u64] {
        &self.items[..self.len]
    }
}

impl<const N: usize> DerefMut for Words<N> {
    fn deref_mut(&mut self) -> &mut [u64] {
        &mut self.items[..self.len]
    }
}

/// A call of plain numbers, and of arrays that are on a GPU and show themselves without any Python.
pub struct Outline {
    /// All of it but the values. A keyword or a type is its address.
    pub form: Words<{ 5 * MOST }>,
    /// Each number's bits and each array's address, in the caller's order.
    pub values: Words<MOST>,
    pub first_array: Option<Array>,
}

#[derive(Clone, Copy)]
pub struct Array {
    /// The address of its type, which [`Framework`] keeps alive.
    kind: u64,
    pub exchange: &'static Exchange,
    pub device: u32,
}

impl Outline {
    pub const EMPTY: Outline = Outline { form: Words::EMPTY, values: Words::EMPTY, first_array: None };

    /// Fills in an empty outline, if the call has one.
    #[inline]
    pub fn read(&mut self, args: &Bound<PyTuple>, kwargs: Option<&Bound<PyDict>>) -> Option<Array> {
        for object in args.iter_borrowed() {
            self.add(&object)?;
        }
        let Some(kwargs) = kwargs else { return self.first_array };
        for (keyword, object) in kwargs {
            self.form.push(keyword.as_ptr() as u64)?;
            self.add(&object)?;
        }
        self.first_array
    }

    #[inline(always)]
    pub fn add(&mut self, object: &Bound<PyAny>) -> Option<()> {
        let kind = object.get_type_ptr() as u64;
        self.form.push(kind)?;
        let exchange = match self.first_array {
            Some(first) if first.kind == kind => first.exchange,
            _ if let Some(number) = Number::plain(object) => return self.values.push(number.bits()),
            _ if object.is_none() => return self.values.push(0),
            _ => Framework::of_type(object.get_type()).ok()??.direct()?,
        };
        let (address, device) = exchange.glance(object, |word| self.form.push(word))?;
        is_as_shown(object, address).then_some(())?;
        self.first_array.get_or_insert(Array { kind, exchange, device });
        self.values.push(address)
    }
}
