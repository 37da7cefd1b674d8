//! A kernel's recent calls on a GPU. One that is like them skips the lookup, the binding and the plan.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kern::Scalar;
use kern::runtime::{Context, Repeat};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use crate::Few;
use crate::call::{Call, Given};
use crate::dlpack::Exchange;
use crate::errors::raise;
use crate::framework::Framework;
use crate::launch::returned;
use crate::numbers::Number;
use crate::process::detach;

const KEPT: usize = 8;
/// Once that many are kept, only one new call in so many replaces the oldest, lest ever new ones pay for it each time.
const TURNOVER: usize = 16;

/// A call of plain numbers, and of arrays that are on a GPU and show themselves without any Python.
#[derive(Default)]
struct Outline {
    /// All of it but the numbers and the addresses. A keyword is its address.
    form: SmallVec<[u64; 32]>,
    /// In the caller's order.
    arguments: SmallVec<[Passed; 8]>,
    first_array: Option<Array>,
}

#[derive(Clone, Copy)]
struct Array {
    /// The address of its type, which [`Framework`] keeps alive.
    kind: usize,
    exchange: &'static Exchange,
    device: u32,
}

#[derive(Clone, Copy)]
enum Passed {
    Number(Number),
    Address(u64),
}

struct Recent {
    form: Vec<u64>,
    /// While these live, no other string has their addresses.
    _keywords: Vec<Py<PyAny>>,
    /// The parameter of each argument, and its type.
    params: Vec<(usize, Scalar)>,
    outputs: Vec<Output>,
    repeat: Repeat,
}

enum Output {
    /// The argument with this keyword.
    Given(Py<PyAny>),
    /// What `make` gives when it is called, if that has this form.
    Made { param: usize, make: Py<PyAny>, form: Vec<u64> },
}

#[derive(Default)]
pub struct Recents {
    kept: Mutex<Vec<Arc<Recent>>>,
    has_any: AtomicBool,
    misses: AtomicUsize,
}

impl Outline {
    /// Fills in an empty outline, if the call has one.
    fn read(&mut self, args: &Bound<PyTuple>, kwargs: Option<&Bound<PyDict>>) -> Option<()> {
        self.form.push(args.len() as u64);
        args.iter_borrowed().try_for_each(|object| self.add(&object))?;
        for (keyword, object) in kwargs.into_iter().flatten() {
            self.form.push(keyword.as_ptr() as u64);
            self.add(&object)?;
        }
        self.first_array.map(drop)
    }

    /// The form and the address of one array.
    fn of_array(array: &Bound<PyAny>) -> Option<(SmallVec<[u64; 32]>, u64)> {
        let mut outline = Outline::default();
        outline.add(array)?;
        if let [Passed::Address(address)] = outline.arguments[..] { Some((outline.form, address)) } else { None }
    }

    fn add(&mut self, object: &Bound<PyAny>) -> Option<()> {
        let kind = object.get_type_ptr() as usize;
        self.form.push(kind as u64);
        let exchange = match self.first_array {
            Some(first) if first.kind == kind => first.exchange,
            _ if let Some(number) = Number::plain(object) => {
                self.arguments.push(Passed::Number(number));
                return Some(());
            }
            _ => Framework::of(object).ok()??.direct()?,
        };
        let (address, device) = exchange.glance(object, |word| self.form.push(word))?;
        self.arguments.push(Passed::Address(address));
        self.first_array.get_or_insert(Array { kind, exchange, device });
        Some(())
    }
}

impl Recent {
    /// Whether it is like this call, whose words it then has written, but for those of outputs that are still to make.
    fn takes(&self, outline: &Outline, words: &mut SmallVec<[u64; 16]>) -> bool {
        if *self.form != *outline.form {
            return false;
        }
        words.clear();
        words.extend_from_slice(self.repeat.words());
        for (&(param, scalar), passed) in self.params.iter().zip(&outline.arguments) {
            words[param] = match *passed {
                Passed::Address(address) => address,
                Passed::Number(number) if let Ok(constant) = number.convert(scalar) => constant.bits,
                Passed::Number(_) => return false,
            };
        }
        self.repeat.resembles(words)
    }

    /// The call's `out` arrays. It writes the addresses of those that it makes.
    fn outputs<'py>(
        &self,
        py: Python<'py>,
        kwargs: Option<&Bound<'py, PyDict>>,
        words: &mut [u64],
    ) -> Option<Few<Bound<'py, PyAny>>> {
        let mut outputs = Few::new();
        for output in &self.outputs {
            outputs.push(match output {
                Output::Given(keyword) => kwargs?.get_item(keyword).ok()??,
                Output::Made { param, make, form } => {
                    let array = make.bind(py).call0().ok()?;
                    words[*param] = Outline::of_array(&array).filter(|(own, _)| **own == **form)?.1;
                    array
                }
            });
        }
        Some(outputs)
    }
}

impl Recents {
    /// No Python runs under this lock, and it is only taken with the GIL, so a fork never finds it held.
    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Recent>>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Launches the call and gives its result, if it is like a recent one.
    pub fn launch<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, mut outline, mut words) = (args.py(), Outline::default(), SmallVec::new());
        if !self.has_any.load(Relaxed) || outline.read(args, kwargs).is_none() {
            return Ok(None);
        }
        let found = self.lock().iter().rfind(|recent| recent.takes(&outline, &mut words)).cloned();
        let (Some(recent), Some(first)) = (found, outline.first_array) else { return Ok(None) };
        let Some(outputs) = recent.outputs(py, kwargs, &mut words).filter(|_| recent.repeat.admits(&words)) else {
            return Ok(None);
        };
        let options = [("stream", first.exchange.current_stream(py, first.device)?)];
        let context = Context { options: &options, ..Context::default() };
        // SAFETY: The form has the arrays' types, shapes and devices. They live as in any other launch.
        detach(py, || unsafe { recent.repeat.launch(&words, &context) }).map_err(raise)?;
        returned(py, outputs).map(Some)
    }

    /// Whether to keep a call that was like no recent one.
    pub fn wants(&self, call: &Call) -> bool {
        call.is_plain() && (self.lock().len() < KEPT || self.misses.fetch_add(1, Relaxed).is_multiple_of(TURNOVER))
    }

    /// Keeps a call that has just run and given these `outputs`, if it can be.
    pub fn keep(
        &self,
        args: &Bound<PyTuple>,
        kwargs: Option<&Bound<PyDict>>,
        call: &Call,
        outputs: &[Bound<PyAny>],
        repeat: Repeat,
    ) -> Option<()> {
        let mut outline = Outline::default();
        outline.read(args, kwargs)?;
        let declared = &call.instance.signature().params;
        let keyword = |given: &Option<Given>| Some(given.as_ref()?.keyword.clone()?.into_any().unbind());
        let output = |(param, array): (usize, &Bound<PyAny>)| {
            keyword(&call.arguments[param]).map(Output::Given).or_else(|| {
                let adapter = Framework::of(array).ok()??.adapter.bind(array.py());
                let make = adapter.call_method1("maker", (array,)).ok()?.unbind();
                Some(Output::Made { param, make, form: Outline::of_array(array)?.0.to_vec() })
            })
        };
        let recent = Recent {
            form: outline.form.to_vec(),
            _keywords: call.arguments.iter().filter_map(keyword).collect(),
            params: call.places.iter().map(|&param| (param, declared[param].element.scalar)).collect(),
            outputs: (0..declared.len())
                .filter(|&param| declared[param].is_out())
                .zip(outputs)
                .map(output)
                .collect::<Option<_>>()?,
            repeat,
        };
        self.has_any.store(true, Relaxed);
        let _oldest = {
            let mut kept = self.lock();
            kept.push(Arc::new(recent));
            (kept.len() > KEPT).then(|| kept.remove(0))
        };
        Some(())
    }
}
