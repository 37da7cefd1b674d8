//! A kernel's recent calls on a GPU. One that is like them skips the lookup, the binding and the plan.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kern::Scalar;
use kern::runtime::{Context, LaunchOption, PlainFloats, Repeat};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::call::{Call, Given};
use crate::errors::raise;
use crate::framework::Framework;
use crate::launch::returned;
use crate::numbers::Number;
use crate::outline::{MOST, Outline, Words};
use crate::process::detach;

const KEPT: usize = 8;
/// Once that many are kept, only one new call in so many replaces the oldest, lest ever new ones pay for it each time.
const TURNOVER: usize = 16;

type TypedNumber = (Number, Scalar);

struct Recent {
    form: Vec<u64>,
    /// While these live, no other string has their addresses.
    _keywords: Vec<Py<PyAny>>,
    words: Words<MOST>,
    /// The parameter of each argument but `None`; and of a number, the first one and the type that it takes.
    params: Vec<(Option<usize>, Option<TypedNumber>)>,
    /// The place among the arguments of each array that it writes.
    written: Vec<(usize, &'static Framework)>,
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

impl Recent {
    /// Whether a call is like this one. It writes its words, but for the addresses of outputs that are still to make.
    #[inline(always)]
    fn words_for(&self, outline: &Outline, words: &mut Words<MOST>) -> bool {
        if *self.form != *outline.form {
            return false;
        }
        *words = self.words;
        for (&(param, number), &value) in self.params.iter().zip(&*outline.values) {
            let Some(param) = param else { continue };
            words[param] =
                match number.map(|(first, scalar)| PlainFloats::around(|| first.with_bits(value).convert(scalar))) {
                    None => value,
                    Some(Ok(constant)) => constant.bits,
                    Some(Err(_)) => return false,
                };
        }
        self.repeat.resembles(words)
    }
}

impl Output {
    /// It writes the address of an array that it makes.
    #[inline(always)]
    fn get<'py>(
        &self,
        py: Python<'py>,
        kwargs: Option<&Bound<'py, PyDict>>,
        words: &mut [u64],
    ) -> Option<Bound<'py, PyAny>> {
        match self {
            Output::Given(keyword) => kwargs?.get_item(keyword).ok()?,
            Output::Made { param, make, form } => {
                let (array, mut outline) = (make.bind(py).call0().ok()?, Outline::EMPTY);
                outline.add(&array).filter(|()| *outline.form == **form)?;
                words[*param] = outline.values[0];
                Some(array)
            }
        }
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
        if !self.has_any.load(Relaxed) {
            return Ok(None);
        }
        let (py, mut outline, mut words) = (args.py(), Outline::EMPTY, Words::EMPTY);
        let Some(first) = outline.read(args, kwargs) else { return Ok(None) };
        let Some(recent) = self.lock().iter().rfind(|recent| recent.words_for(&outline, &mut words)).cloned() else {
            return Ok(None);
        };
        let mut get = |output: &Output| output.get(py, kwargs, &mut words);
        let result = match &recent.outputs[..] {
            [only] => get(only),
            all => all.iter().map(get).collect::<Option<_>>().map(|all| returned(py, all)).transpose()?,
        };
        if result.is_none() || !recent.repeat.admits(&words) {
            return Ok(None);
        }
        for &(place, framework) in &recent.written {
            let mut arguments = args.iter().chain(kwargs.into_iter().flatten().map(|(_, object)| object));
            arguments.nth(place).map(|array| framework.count_write(&array)).transpose()?;
        }
        let options = [(LaunchOption::STREAM, first.exchange.current_stream(py, first.device)?)];
        let context = Context { options: &options, ..Context::default() };
        // SAFETY: The form has the arrays' types, shapes and devices. They live as in any other launch.
        detach(py, || unsafe { recent.repeat.launch(&words, &context) }).map_err(raise)?;
        Ok(result)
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
        let mut outline = Outline::EMPTY;
        outline.read(args, kwargs)?;
        let declared = &call.instance.signature().params;
        let keyword = |given: &Option<Given>| Some(given.as_ref()?.keyword.clone()?.into_any().unbind());
        let number = |param: usize| {
            Number::plain(&call.arguments[param].as_ref()?.object).zip(Some(declared[param].element.scalar))
        };
        let output = |(param, array): (usize, &Bound<PyAny>)| {
            keyword(&call.arguments[param]).map(Output::Given).or_else(|| {
                let adapter = Framework::of(array).ok()??.adapter.bind(array.py());
                let make = adapter.call_method1("maker", (array,)).ok()?.unbind();
                let mut outline = Outline::EMPTY;
                outline.add(array).map(|()| Output::Made { param, make, form: outline.form.to_vec() })
            })
        };
        let written = |(place, param): (usize, &Option<usize>)| {
            let param = (*param)?;
            let (framework, _) = call.arguments[param].as_ref()?.array.as_ref()?;
            declared[param].is_writable().then_some((place, *framework))
        };
        let recent = Recent {
            form: outline.form.to_vec(),
            _keywords: kwargs.into_iter().flatten().map(|(keyword, _)| keyword.unbind()).collect(),
            words: Words::of(repeat.words())?,
            params: call.places.iter().map(|&param| (param, param.and_then(number))).collect(),
            written: call.places.iter().enumerate().filter_map(written).collect(),
            outputs: (0..declared.len())
                .filter(|&param| call.is_output(param))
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
