//! A kernel's recent calls on a GPU. One that is like them skips the lookup, the binding and the plan.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kern::Scalar;
use kern::runtime::{Context, Location, Repeat};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use crate::call::Call;
use crate::errors::raise;
use crate::framework::Framework;
use crate::launch::returned;
use crate::numbers::Number;
use crate::process::detach;

const KEPT: usize = 8;
/// Once that many are kept, only one new call in so many replaces the oldest, lest ever new ones pay for it each time.
const TURNOVER: usize = 16;

/// A call of plain numbers, and of contiguous arrays on a GPU that show themselves without any Python.
#[derive(Default)]
pub struct Outline<'py> {
    /// All of it but the numbers and the addresses.
    form: SmallVec<[u64; 32]>,
    /// In the caller's order. The form has the keywords' addresses.
    arguments: SmallVec<[(Bound<'py, PyAny>, Passed); 8]>,
    keywords: SmallVec<[Bound<'py, PyAny>; 4]>,
    first_array: Option<(&'static Framework, u32)>,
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
    /// The arguments that are returned.
    outputs: Vec<usize>,
    repeat: Repeat,
}

#[derive(Default)]
pub struct Recents(Mutex<(Vec<Arc<Recent>>, usize)>);

impl<'py> Outline<'py> {
    /// Fills in an empty outline, if the call has one.
    pub fn read(&mut self, args: &Bound<'py, PyTuple>, kwargs: Option<&Bound<'py, PyDict>>) -> Option<()> {
        self.form.push(args.len() as u64);
        args.iter().try_for_each(|object| self.add(object))?;
        for (keyword, object) in kwargs.into_iter().flatten() {
            self.form.push(keyword.as_ptr() as u64);
            self.keywords.push(keyword);
            self.add(object)?;
        }
        self.first_array.map(drop)
    }

    fn add(&mut self, object: Bound<'py, PyAny>) -> Option<()> {
        if let Some((number, kind)) = Number::plain(&object) {
            self.form.push(kind);
            self.arguments.push((object, Passed::Number(number)));
            return Some(());
        }
        let framework = Framework::of(&object).ok()?.filter(|framework| framework.is_direct())?;
        let view = framework.view(&object, None).ok().filter(|view| view.strides.is_none())?;
        let Location::Device(device) = view.location else { return None };
        self.form.extend([
            std::ptr::from_ref(framework) as u64,
            view.scalar as u64,
            device.into(),
            view.shape.len() as u64,
        ]);
        self.form.extend_from_slice(&view.shape);
        self.first_array.get_or_insert((framework, device));
        self.arguments.push((object, Passed::Address(view.address)));
        Some(())
    }
}

impl Recent {
    /// Whether it can stand for this call, whose words it then has written.
    fn takes(&self, outline: &Outline, words: &mut SmallVec<[u64; 16]>) -> bool {
        if *self.form != *outline.form {
            return false;
        }
        words.clear();
        words.extend_from_slice(self.repeat.words());
        for (&(param, scalar), (_, passed)) in self.params.iter().zip(&outline.arguments) {
            words[param] = match *passed {
                Passed::Address(address) => address,
                Passed::Number(number) if let Ok(constant) = number.convert(scalar) => constant.bits,
                Passed::Number(_) => return false,
            };
        }
        self.repeat.admits(words)
    }
}

impl Recents {
    /// No Python runs under this lock, and it is only taken with the GIL, so a fork never finds it held.
    fn lock(&self) -> MutexGuard<'_, (Vec<Arc<Recent>>, usize)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Launches the call and gives its result, if it is like a recent one.
    pub fn launch<'py>(&self, py: Python<'py>, outline: &Outline<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut words = SmallVec::new();
        let found = self.lock().0.iter().rfind(|recent| recent.takes(outline, &mut words)).cloned();
        let (Some(recent), Some((framework, device))) = (found, outline.first_array) else { return Ok(None) };
        let options = [("stream", framework.current_stream(py, device)?)];
        let context = Context { options: &options, ..Context::default() };
        // SAFETY: The form has the arrays' types, shapes and devices. They live as in any other launch.
        detach(py, || unsafe { recent.repeat.launch(&words, &context) }).map_err(raise)?;
        returned(py, recent.outputs.iter().map(|&at| outline.arguments[at].0.clone()).collect()).map(Some)
    }

    /// Whether to keep a call that was like no recent one.
    pub fn wants(&self, call: &Call) -> bool {
        let (kept, misses) = &mut *self.lock();
        *misses += 1;
        call.is_self_contained() && (kept.len() < KEPT || misses.is_multiple_of(TURNOVER))
    }

    pub fn keep(&self, outline: &Outline, call: &Call, repeat: Repeat) {
        let declared = &call.instance.signature().params;
        let outputs = (0..declared.len()).filter(|&param| declared[param].is_out());
        let recent = Recent {
            form: outline.form.to_vec(),
            _keywords: outline.keywords.iter().map(|keyword| keyword.clone().unbind()).collect(),
            params: call.places.iter().map(|&param| (param, declared[param].element.scalar)).collect(),
            outputs: outputs.filter_map(|param| call.places.iter().position(|&place| place == param)).collect(),
            repeat,
        };
        let _oldest = {
            let kept = &mut self.lock().0;
            kept.push(Arc::new(recent));
            (kept.len() > KEPT).then(|| kept.remove(0))
        };
    }
}
