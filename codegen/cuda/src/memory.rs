//! Device memory: allocations, copies and fills.
#![allow(unsafe_code)]

use cudarc::driver::sys;
use kern_runtime::{Context, DeviceMemory, Error, Fill, Result};

use crate::device::Device;
use crate::driver::{self, Attribute, Stream, check};
use crate::{Cuda, spares};

/// Runs `work` in the context of the device that the options name.
fn on_device<T>(context: &Context, work: impl FnOnce(&Device, Stream) -> Result<T>) -> Result<T> {
    let device = Device::of(context, None)?;
    let _entered = device.context.enter()?;
    work(device, Stream::of(context)?)
}

fn out_of_memory(device: &Device, bytes: usize) -> Result<u64> {
    let [wanted, free, total] = driver::memory().map(|[free, total]| [bytes, free, total].map(|n| n >> 20))?;
    Err(Error::usage(format!(
        "GPU {} is out of memory: an array needs {wanted} MiB, and {free} of its {total} MiB are free",
        device.number
    )))
}

impl DeviceMemory for Cuda {
    fn device(&self, context: &Context) -> Result<u32> {
        Device::of(context, None).map(|device| device.number)
    }

    fn allocate(&self, bytes: usize, context: &Context) -> Result<u64> {
        on_device(context, |device, _| driver::allocate(bytes.max(1)).or_else(|_| out_of_memory(device, bytes)))
    }

    unsafe fn free(&self, address: u64, device: u32) {
        if let Ok(_entered) = Device::get(device.into()).and_then(|device| device.context.enter()) {
            let _ = driver::synchronize();
            // SAFETY: The caller gives the allocation up, and no work uses it any more.
            unsafe { sys::cuMemFree_v2(address) };
        }
    }

    unsafe fn upload(&self, from: &[u8], to: u64, context: &Context) -> Result<()> {
        on_device(context, |_, stream| {
            // SAFETY: The caller promises the room, and `from` is borrowed until the copy has ended.
            check(unsafe { sys::cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), stream.0) })?;
            stream.synchronize()
        })
    }

    unsafe fn download(&self, from: u64, to: &mut [u8], context: &Context) -> Result<()> {
        on_device(context, |_, stream| {
            // SAFETY: As above.
            check(unsafe { sys::cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), stream.0) })?;
            stream.synchronize()
        })
    }

    fn peak_speed(&self, context: &Context) -> Option<f64> {
        let read = |attribute| Device::of(context, None).and_then(|device| device.gpu.attribute(attribute)).ok();
        let kilohertz = read(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?;
        let bits = read(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?;
        // Data moves on both edges of the clock.
        Some(2e3 * f64::from(kilohertz) * f64::from(bits / 8)).filter(|speed| *speed > 0.0)
    }

    /// Without a `stream`, it waits for the whole device.
    fn synchronize(&self, context: &Context) -> Result<()> {
        on_device(context, |device, stream| {
            if context.option("stream").is_some() { stream.synchronize() } else { driver::synchronize() }?;
            device.any_fault()
        })
    }

    fn order_streams(&self, device: u32, first: u64, then: u64) -> Result<()> {
        let _entered = Device::get(device.into())?.context.enter()?;
        Stream::new(then)?.follow(Stream::new(first)?)
    }

    fn allocate_in_order(&self, bytes: usize, context: &Context) -> Result<u64> {
        on_device(context, |device, stream| {
            let pool = device.pool()?;
            // A graph may run on any stream, so it owns its temporaries.
            if bytes <= spares::BYTES
                && !stream.is_capturing()?
                && let Some(address) = device.spares.take(stream.id()?, || pool.allocate(spares::BYTES, stream))?
            {
                return Ok(address);
            }
            pool.allocate(bytes, stream)?.map_or_else(|| out_of_memory(device, bytes), Ok)
        })
    }

    unsafe fn free_in_order(&self, address: u64, context: &Context) {
        // If the context is ruined, its memory is gone all the same.
        let _ = on_device(context, |device, stream| {
            if device.spares.give_back(address) {
                return Ok(());
            }
            // SAFETY: The caller gives the allocation up.
            check(unsafe { sys::cuMemFreeAsync(address, stream.0) })
        });
    }

    unsafe fn fill(&self, array: &Fill, context: &Context) -> Result<()> {
        // SAFETY: The caller's promise.
        on_device(context, |_, stream| unsafe { fill(array, stream) })
    }

    unsafe fn copy(&self, to: u64, from: u64, bytes: usize, context: &Context) -> Result<()> {
        // SAFETY: The caller's promise.
        on_device(context, |_, stream| check(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, stream.0) }))
    }

    fn wait(&self, context: &Context) -> Result<()> {
        on_device(context, |device, stream| {
            if stream.is_capturing()? {
                return Err(Error::usage("a host function that reads an element cannot be part of a graph"));
            }
            stream.synchronize()?;
            device.earlier_fault(context, stream)
        })
    }

    fn names_calls(&self) -> bool {
        true
    }
}

/// Queues a fill.
///
/// # Safety
/// The array is on the device whose context is entered, and is the launch's to write.
pub unsafe fn fill(fill: &Fill, stream: Stream) -> Result<()> {
    // SAFETY: Each range lies in the array, and is aligned to its word.
    let set = |to, word: &[u8], bytes: usize| unsafe {
        check(match *word {
            [a, b, c, d] => sys::cuMemsetD32Async(to, u32::from_le_bytes([a, b, c, d]), bytes / 4, stream.0),
            [a, b] => sys::cuMemsetD16Async(to, u16::from_le_bytes([a, b]), bytes / 2, stream.0),
            _ => sys::cuMemsetD8Async(to, word[0], bytes, stream.0),
        })
    };
    // SAFETY: Both ranges lie in the array, and do not overlap.
    fill.write_with(4, set, |to, from, bytes| check(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, stream.0) }))
}
