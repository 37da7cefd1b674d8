//! Runs a launch on fresh copies of its arrays, each between margins and gaps that must stay as they were.
#![allow(unsafe_code)]

use std::sync::Mutex;

use kern_ir::Signature;
use kern_runtime::host::HostProgram;
use kern_runtime::{self as runtime, Compiled, Context, DeviceMemory, Error, Location, Plan, Result};

use crate::launch::{Argument, Launch};
use crate::random::Random;
use crate::strides::Spread;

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
        let (program, mut image, mut places, mut strides) =
            (HostProgram::new(signature), Vec::new(), Vec::new(), Vec::new());
        for ((param, part), argument) in signature.params.iter().zip(&program.interface().parts).zip(arguments) {
            let (shape, bytes) = if let Argument::Array { shape, bytes } = argument {
                (&shape[..], &bytes[..])
            } else {
                (&[0][..], &[][..])
            };
            let size = param.element.scalar.bytes() as usize;
            let start = image.len().next_multiple_of(MARGIN) + MARGIN + launch.get("skew") as usize * size;
            let spread = part.layout.as_ref().map(|layout| {
                Spread::new(shape, &layout.kinds, &mut Random::named(&param.name, launch.get("data") as u64))
            });
            // Its runs of bytes, in row order.
            let mut runs = Vec::from_iter(Some(start..start + bytes.len()));
            if let Some(spread) = spread.as_ref().filter(|_| !bytes.is_empty()) {
                runs = spread.places.iter().map(|place| start + place * size..start + (place + 1) * size).collect();
            }
            image.resize(runs.iter().fold(start, |end, run| end.max(run.end)), UNTOUCHED);
            runs.iter()
                .zip(bytes.chunks(runs[0].len().max(1)))
                .for_each(|(run, bytes)| image[run.clone()].copy_from_slice(bytes));
            strides
                .push(spread.iter().flat_map(|it| &it.strides).map(|stride| stride * size as i64).collect::<Vec<_>>());
            places.push(runs);
        }
        image.resize(image.len().next_multiple_of(MARGIN) + MARGIN, UNTOUCHED);
        let mut aligned = vec![0u128; image.len() / 16];
        let memory: &mut [u8] = bytemuck::cast_slice_mut(&mut aligned);
        memory.copy_from_slice(&image);
        let base = device.map_or(Ok(memory.as_mut_ptr() as u64), |device| device.allocate(image.len(), &context))?;
        let bind = |(index, argument): (usize, &'a Argument)| match argument {
            Argument::Value(scalars) => runtime::Argument::Value(scalars),
            Argument::Array { shape, .. } => {
                let (address, scalar) = (base + places[index][0].start as u64, signature.params[index].element.scalar);
                runtime::Argument::Array(runtime::Array { address, scalar, shape, writable: true, location })
            }
            Argument::Absent => runtime::Argument::Absent,
        };
        let bound: Vec<_> = arguments.iter().enumerate().map(bind).collect();
        let plan = program.plan_views(&bound, &strides.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        let ready = Ready { plan, context };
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
        for (index, runs) in places.iter().enumerate().filter(|(index, _)| signature.params[*index].is_writable()) {
            runs.iter().for_each(|run| image[run.clone()].copy_from_slice(&memory[run.clone()]));
            written.push((index, runs.iter().flat_map(|run| &memory[run.clone()]).copied().collect()));
        }
        if image != memory { Err(Error::Internal("wrote outside the writable arrays".to_owned())) } else { result }
    })();
    let mut printed = printed.into_inner().unwrap();
    printed.sort();
    Outcome { result, written, printed }
}
