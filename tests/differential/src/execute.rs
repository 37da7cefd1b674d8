//! Runs a launch on fresh copies of its arrays, each between margins that must stay as they were.
#![allow(unsafe_code)]

use std::sync::Mutex;

use kern_ir::Signature;
use kern_runtime::{self as runtime, Compiled, Context, DeviceMemory, Error, Location, Plan, Result};

use crate::launch::{Argument, Launch};

const MARGIN: usize = 256;
const UNTOUCHED: u8 = 0xa5;

/// What a launch did.
pub struct Outcome {
    pub result: Result<()>,
    /// The contents of each writable array, by parameter.
    pub written: Vec<(usize, Vec<u8>)>,
    /// Sorted.
    pub printed: Vec<String>,
}

/// A launch that is ready to run. Its plan's arrays are valid for as long as this is.
pub struct Ready<'a> {
    plan: Plan<'a>,
    context: Context<'a>,
}

impl Ready<'_> {
    pub fn plan(&self) -> &Plan<'_> {
        &self.plan
    }

    /// `compiled` comes from the plan's kernel or one of its entries, and from the back end whose memory this is.
    pub fn run(&self, compiled: &dyn Compiled) -> Result<()> {
        // SAFETY: `execute` owns the arrays, and waits for the work before it frees them.
        unsafe { compiled.launch(&self.plan, &self.context) }
    }
}

pub struct Setting<'a> {
    pub launch: &'a Launch,
    pub arguments: &'a [Argument],
    pub options: &'a [(&'a str, u64)],
    pub device: Option<&'a dyn DeviceMemory>,
}

pub fn execute<'a>(signature: &Signature, setting: Setting<'a>, run: impl FnOnce(&Ready) -> Result<()>) -> Outcome {
    let (printed, mut written) = (Mutex::new(Vec::new()), Vec::new());
    let print = |line: &str| printed.lock().unwrap().push(line.to_owned());
    let context = Context { options: setting.options, print: &print, monitor: None };
    let result = (|| {
        let Setting { launch, arguments, device, .. } = setting;
        let location = device.map_or(Ok(Location::Host), |device| device.device(&context).map(Location::Device))?;
        let (mut image, mut places) = (Vec::new(), Vec::new());
        for (param, argument) in signature.params.iter().zip(arguments) {
            let bytes = if let Argument::Array { bytes, .. } = argument { &bytes[..] } else { &[] };
            let skew = launch.get("skew") as usize * param.element.scalar.bytes() as usize;
            image.resize(image.len().next_multiple_of(MARGIN) + MARGIN + skew, UNTOUCHED);
            places.push(image.len()..image.len() + bytes.len());
            image.extend_from_slice(bytes);
        }
        image.resize(image.len().next_multiple_of(MARGIN) + MARGIN, UNTOUCHED);
        let mut aligned = vec![0u128; image.len() / 16];
        let memory: &mut [u8] = bytemuck::cast_slice_mut(&mut aligned);
        memory.copy_from_slice(&image);
        let base = device.map_or(Ok(memory.as_mut_ptr() as u64), |device| device.allocate(image.len(), &context))?;
        let bind =
            |((param, argument), place): ((&kern_ir::Param, &'a Argument), &std::ops::Range<usize>)| match argument {
                Argument::Value(scalars) => runtime::Argument::Value(scalars),
                Argument::Array { shape, .. } => {
                    let (address, scalar) = (base + place.start as u64, param.element.scalar);
                    runtime::Argument::Array(runtime::Array { address, scalar, shape, writable: true, location })
                }
            };
        let bound: Vec<_> = signature.params.iter().zip(arguments).zip(&places).map(bind).collect();
        let ready = Ready { plan: Plan::new(signature, &bound)?, context };
        let result = match (device, location) {
            // SAFETY: The allocation is as long as the image, and is freed after its last use.
            (Some(device), Location::Device(number)) => unsafe {
                device.upload(&image, base, &context)?;
                let result = run(&ready).and(device.synchronize(&context));
                device.download(base, memory, &context)?;
                device.free(base, number);
                result
            },
            _ => run(&ready),
        };
        for (index, place) in places.into_iter().enumerate().filter(|(index, _)| signature.params[*index].is_writable())
        {
            image[place.clone()].copy_from_slice(&memory[place.clone()]);
            written.push((index, memory[place].to_vec()));
        }
        if image != memory { Err(Error::Internal("wrote outside the writable arrays".to_owned())) } else { result }
    })();
    let mut printed = printed.into_inner().unwrap();
    printed.sort();
    Outcome { result, written, printed }
}
