//! Orders a launch on one stream with the frameworks that work on others.
//!
//! A framework computes its arrays on its current stream, and hands out their memory again in that stream's order.

use kern::runtime::DeviceMemory;
use pyo3::intern;
use pyo3::prelude::*;

use crate::Few;
use crate::errors::raise;
use crate::framework::Framework;
use crate::process::detach;

/// The arrays of a launch whose frameworks are on another stream than its own.
pub struct Crossing<'py, 'm> {
    memory: &'m dyn DeviceMemory,
    device: u32,
    stream: u64,
    /// Each with its framework's current stream.
    arrays: Vec<(Bound<'py, PyAny>, &'static Framework, u64)>,
}

impl<'py, 'm> Crossing<'py, 'm> {
    pub fn new<'a>(
        memory: &'m dyn DeviceMemory,
        device: u32,
        stream: u64,
        arrays: impl Iterator<Item = (&'a Bound<'py, PyAny>, &'static Framework)>,
    ) -> PyResult<Self>
    where
        'py: 'a,
    {
        let mut crossing = Crossing { memory, device, stream, arrays: Vec::new() };
        for (array, framework) in arrays.filter(|(_, framework)| framework.asynchronous) {
            let current = framework.current_stream(array.py(), device)?;
            if current != stream {
                crossing.arrays.push((array.clone(), framework, current));
            }
        }
        Ok(crossing)
    }

    /// The launch will wait for the work that the frameworks have queued.
    pub fn before_launch(&self, py: Python) -> PyResult<()> {
        self.order(py, self.arrays.iter().map(|&(.., current)| (current, self.stream)).collect())
    }

    /// The frameworks wait for the launch, but for one that can lend its arrays to the stream that was `named`.
    pub fn after_launch(&self, py: Python, named: Option<&Bound<PyAny>>) -> PyResult<()> {
        let mut pairs = Few::new();
        for (array, framework, current) in &self.arrays {
            if !framework.adapter.bind(py).call_method1(intern!(py, "lend"), (array, named))?.is_truthy()? {
                pairs.push((self.stream, *current));
            }
        }
        self.order(py, pairs)
    }

    fn order(&self, py: Python, mut pairs: Few<(u64, u64)>) -> PyResult<()> {
        let (memory, device) = (self.memory, self.device);
        pairs.dedup();
        pairs
            .into_iter()
            .try_for_each(|(first, then)| detach(py, || memory.order_streams(device, first, then)).map_err(raise))
    }
}
