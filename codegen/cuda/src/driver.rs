//! The CUDA driver: finding it, and the few calls that Kern makes, with their errors in plain words.
//!
//! Every call here but [`version`] needs the driver to be open and, unless it takes a [`Context`], a context entered.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use cudarc::driver::sys::{self, CUresult};
use kern_runtime::{Error, Result};

pub use sys::CUdevice_attribute as Attribute;
pub use sys::CUfunction_attribute as FunctionAttribute;

const OLDEST_MAJOR: u32 = 12;

pub fn check(status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(explain(status)) }
}

#[cold]
fn explain(status: CUresult) -> Error {
    use CUresult::*;
    let text = |get: unsafe fn(CUresult, *mut *const std::ffi::c_char) -> CUresult| {
        let mut text = ptr::null();
        // SAFETY: The driver gives a static string, or leaves the pointer null.
        unsafe {
            get(status, &mut text);
            if text.is_null() { "unknown".into() } else { CStr::from_ptr(text).to_string_lossy() }
        }
    };
    let said = format!("{} ({})", text(sys::cuGetErrorString), text(sys::cuGetErrorName));
    match status {
        CUDA_ERROR_OUT_OF_MEMORY => Error::usage("the GPU is out of memory"),
        CUDA_ERROR_NOT_INITIALIZED => Error::Unavailable(
            "CUDA cannot be used in a process that was forked after its parent used it; start the process with \
             `spawn` or `forkserver`"
                .to_owned(),
        ),
        CUDA_ERROR_UNSUPPORTED_PTX_VERSION | CUDA_ERROR_NO_BINARY_FOR_GPU | CUDA_ERROR_INVALID_IMAGE => {
            Error::Unavailable(format!(
                "the NVIDIA driver cannot load what this NVRTC makes: {said}; update the driver"
            ))
        }
        CUDA_ERROR_ILLEGAL_ADDRESS | CUDA_ERROR_MISALIGNED_ADDRESS | CUDA_ERROR_LAUNCH_FAILED => Error::usage(format!(
            "the GPU stopped: {said}. An `#[unchecked]` kernel, a wrong pointer or other CUDA code has ruined this \
             process's context"
        )),
        _ => Error::usage(format!("CUDA failed: {said}")),
    }
}

/// Calls a function of the driver's that writes its result through a pointer.
macro_rules! fetch {
    ($initial:expr, |$result:ident| $call:expr) => {{
        let mut value = $initial;
        let $result = &raw mut value;
        // SAFETY: The call writes one value of this type through the pointer, and the driver checks its handles.
        check(unsafe { $call }).map(|()| value)
    }};
}

/// Opens the driver, and gives the release of CUDA that it runs, as major and minor.
pub fn version() -> Result<(u32, u32)> {
    static VERSION: OnceLock<Result<(u32, u32), String>> = OnceLock::new();
    VERSION.get_or_init(open).clone().map_err(Error::Unavailable)
}

fn open() -> Result<(u32, u32), String> {
    // cudarc panics on a missing library or symbol, so see first that the library is there and new enough.
    // SAFETY: Loading NVIDIA's driver runs nothing but its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err("the NVIDIA driver (libcuda) was not found on the loader's path; it needs an NVIDIA GPU, and is \
                    installed with your system's package for NVIDIA's driver"
            .to_owned());
    }
    let stub = |_| "the libcuda on the loader's path is a stub; install NVIDIA's driver".to_owned();
    let version = fetch!(0, |version| sys::cuDriverGetVersion(version)).map_err(stub)? as u32;
    let (major, minor) = (version / 1000, version % 1000 / 10);
    if major < OLDEST_MAJOR {
        return Err(format!("the NVIDIA driver runs CUDA {major}.{minor}, and Kern needs {OLDEST_MAJOR}; update it"));
    }
    // SAFETY: It takes no pointer.
    match unsafe { sys::cuInit(0) } {
        CUresult::CUDA_SUCCESS => Ok((major, minor)),
        CUresult::CUDA_ERROR_NO_DEVICE => Err("the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES".to_owned()),
        status => Err(format!("the NVIDIA driver did not start: {}", explain(status))),
    }
}

pub fn device_count() -> Result<u32> {
    fetch!(0, |count| sys::cuDeviceGetCount(count)).map(|count| count as u32)
}

#[derive(Clone, Copy)]
pub struct Gpu(sys::CUdevice);

impl Gpu {
    pub fn get(number: u32) -> Result<Gpu> {
        fetch!(0, |device| sys::cuDeviceGet(device, number as i32)).map(Gpu)
    }

    pub fn name(self) -> Result<String> {
        let name = fetch!([0u8; 256], |name| sys::cuDeviceGetName(name.cast(), 255, self.0))?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn attribute(self, attribute: Attribute) -> Result<u32> {
        fetch!(0, |value| sys::cuDeviceGetAttribute(value, attribute, self.0)).map(|value| value as u32)
    }

    /// The context that CUDA's runtime, and so every framework, uses too. It is never released.
    pub fn primary_context(self) -> Result<Context> {
        let handle = fetch!(ptr::null_mut(), |context| sys::cuDevicePrimaryCtxRetain(context, self.0))?;
        Ok(Context { handle: handle as usize, id: fetch!(0, |id| sys::cuCtxGetId(handle, id))? })
    }
}

#[derive(Clone, Copy)]
pub struct Context {
    handle: usize,
    /// A reset of the device keeps the handle, but gives it another id.
    id: u64,
}

/// Gives the thread its own context back when dropped.
pub struct Entered {
    pushed: bool,
}

impl Context {
    pub fn enter(self) -> Result<Entered> {
        let pushed = fetch!(ptr::null_mut(), |current| sys::cuCtxGetCurrent(current))? as usize != self.handle;
        let handle = self.handle as sys::CUcontext;
        let mut id = 0;
        // SAFETY: The context is retained for good, and the call writes one id.
        let status = unsafe { sys::cuCtxGetId(handle, &mut id) };
        if status == CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED || check(status).map(|()| id != self.id)? {
            return Err(Error::Unavailable(
                "the GPU was reset (`cudaDeviceReset`), which freed Kern's code and memory on it; this process cannot \
                 launch on it again"
                    .to_owned(),
            ));
        }
        if pushed {
            // SAFETY: The context is retained for good.
            check(unsafe { sys::cuCtxPushCurrent_v2(handle) })?;
        }
        Ok(Entered { pushed })
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        if self.pushed {
            let _ = fetch!(ptr::null_mut(), |popped| sys::cuCtxPopCurrent_v2(popped));
        }
    }
}

/// Waits for all the work in the context.
pub fn synchronize() -> Result<()> {
    // SAFETY: It takes no argument.
    check(unsafe { sys::cuCtxSynchronize() })
}

/// Runs set-up that is no part of any stream's work, so that it is allowed while a graph is being captured.
pub fn outside_capture<T>(set_up: impl FnOnce() -> Result<T>) -> Result<T> {
    let exchange = |mode| fetch!(mode, |mode| sys::cuThreadExchangeStreamCaptureMode(mode));
    let before = exchange(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
    let result = set_up();
    exchange(before).and(result)
}

pub fn allocate(bytes: usize) -> Result<u64> {
    fetch!(0, |address| sys::cuMemAlloc_v2(address, bytes))
}

/// The bytes that are free, and those in all.
pub fn memory() -> Result<[usize; 2]> {
    fetch!([0; 2], |sizes| sys::cuMemGetInfo_v2(sizes.cast(), sizes.cast::<usize>().add(1)))
}

/// Memory that is taken and given back in the order of a stream's work. It is never destroyed.
#[derive(Clone, Copy)]
pub struct Pool(usize);

impl Pool {
    /// While its device is idle, a pool keeps at most this part of the device's memory from other libraries.
    const KEPT_PART: u64 = 16;

    pub fn new(gpu: Gpu) -> Result<Pool> {
        // SAFETY: All zeros are valid, and are the defaults.
        let mut properties: sys::CUmemPoolProps = unsafe { std::mem::zeroed() };
        properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        properties.location.id = gpu.0;
        let pool = fetch!(ptr::null_mut(), |pool| sys::cuMemPoolCreate(pool, &properties))?;
        let (threshold, kept) =
            (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, memory()?[1] as u64 / Pool::KEPT_PART);
        fetch!(kept, |kept| sys::cuMemPoolSetAttribute(pool, threshold, kept.cast()))?;
        Ok(Pool(pool as usize))
    }

    /// `None` if there is not so much.
    pub fn allocate(self, bytes: usize, stream: Stream) -> Result<Option<u64>> {
        let mut address = 0;
        // SAFETY: It writes one address.
        match unsafe { sys::cuMemAllocFromPoolAsync(&mut address, bytes, self.0 as sys::CUmemoryPool, stream.0) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Ok(None),
            status => check(status).map(|()| Some(address)),
        }
    }
}

/// A zeroed `u64` on the device, which is never freed.
pub struct Counter(pub u64);

impl Counter {
    pub fn new() -> Result<Counter> {
        let counter = Counter(allocate(8)?);
        counter.reset().map(|()| counter)
    }

    /// Zeroes it now, on a stream of its own.
    pub fn reset(&self) -> Result<()> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        let stream = fetch!(ptr::null_mut(), |stream| sys::cuStreamCreate(stream, flags))?;
        // SAFETY: The counter has these 8 bytes, and the stream is not used again.
        unsafe {
            let done = check(sys::cuMemsetD32Async(self.0, 0, 2, stream)).and(Stream(stream).synchronize());
            done.and(check(sys::cuStreamDestroy_v2(stream)))
        }
    }
}

/// Zeroed words in the host's memory that a running kernel can read and write. They are never freed.
pub struct Mapped {
    pub words: &'static [AtomicU64],
    pub device_address: u64,
}

impl Mapped {
    pub fn new(words: usize) -> Result<Mapped> {
        let flags = sys::CU_MEMHOSTALLOC_DEVICEMAP | sys::CU_MEMHOSTALLOC_PORTABLE;
        let start = fetch!(ptr::null_mut(), |start| sys::cuMemHostAlloc(start, words * 8, flags))?;
        let device_address = fetch!(0, |address| sys::cuMemHostGetDevicePointer_v2(address, start, 0))?;
        // SAFETY: The allocation is this large, aligned to a page, and ours for good.
        let words = unsafe {
            start.write_bytes(0, words * 8);
            std::slice::from_raw_parts(start.cast(), words)
        };
        Ok(Mapped { words, device_address })
    }
}

#[derive(Clone, Copy)]
pub struct Stream(pub sys::CUstream);

impl Stream {
    /// The stream that a launch's options name, or else the default one.
    pub fn of(context: &kern_runtime::Context) -> Result<Stream> {
        Stream::new(context.option("stream").unwrap_or(0))
    }

    pub fn new(handle: u64) -> Result<Stream> {
        /// Handles 0, 1 and 2 are CUDA's default streams, and no other is in the first page.
        const FIRST_POINTER: u64 = 4096;
        match handle {
            0..=2 | FIRST_POINTER.. => Ok(Stream(handle as sys::CUstream)),
            _ => Err(Error::usage(format!("`stream` must be the handle of a CUDA stream, but got {handle}"))),
        }
    }

    pub fn synchronize(self) -> Result<()> {
        // SAFETY: Whoever names a stream promises that it is one.
        check(unsafe { sys::cuStreamSynchronize(self.0) })
    }

    pub fn is_idle(self) -> Result<bool> {
        // SAFETY: As above.
        match unsafe { sys::cuStreamQuery(self.0) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check(status).map(|()| true),
        }
    }

    /// Makes its later work wait for all that `first` has now. A graph's order is left to whoever captures it.
    pub fn follow(self, first: Stream) -> Result<()> {
        // The default stream refuses the question while a stream that it would wait for is being captured.
        if [self, first].iter().any(|stream| stream.is_capturing().unwrap_or(true)) {
            return Ok(());
        }
        let event = Event::new()?;
        event.record(first)?;
        // SAFETY: As above, and the driver keeps the event for as long as the stream needs it.
        check(unsafe { sys::cuStreamWaitEvent(self.0, event.0, 0) })
    }

    /// Unlike its handle, no other stream ever has this.
    pub fn id(self) -> Result<u64> {
        fetch!(0, |id| sys::cuStreamGetId(self.0, id))
    }

    pub fn is_capturing(self) -> Result<bool> {
        let none = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        fetch!(none, |status| sys::cuStreamIsCapturing(self.0, status)).map(|status| status != none)
    }
}

/// A moment in a stream.
pub struct Event(sys::CUevent);

impl Event {
    pub fn new() -> Result<Event> {
        fetch!(ptr::null_mut(), |event| sys::cuEventCreate(event, 0)).map(Event)
    }

    pub fn record(&self, stream: Stream) -> Result<()> {
        // SAFETY: The event is ours.
        check(unsafe { sys::cuEventRecord(self.0, stream.0) })
    }

    /// Both moments must have passed.
    pub fn until(&self, later: &Event) -> Result<Duration> {
        let ms = fetch!(0.0, |ms| sys::cuEventElapsedTime(ms, self.0, later.0))?;
        Ok(Duration::from_secs_f64(f64::from(ms.max(0.0)) / 1e3))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: The event is ours, and is not used again.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}

/// A loaded kernel. Its module is never unloaded, since a captured graph may still name it.
#[derive(Clone, Copy)]
pub struct Function(usize);

impl Function {
    /// `code` is a cubin or PTX, as NVRTC gave it.
    pub fn load(code: &[u8], symbol: &str, dynamic_shared_bytes: u32) -> Result<Function> {
        let symbol = CString::new(symbol).unwrap_or_default();
        let module = fetch!(ptr::null_mut(), |module| sys::cuModuleLoadData(module, code.as_ptr().cast()))?;
        let function = fetch!(ptr::null_mut(), |function| sys::cuModuleGetFunction(function, module, symbol.as_ptr()))?;
        if dynamic_shared_bytes > 0 {
            let most = FunctionAttribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: The function has just been loaded.
            check(unsafe { sys::cuFuncSetAttribute(function, most, dynamic_shared_bytes as i32) })?;
        }
        Ok(Function(function as usize))
    }

    fn raw(self) -> sys::CUfunction {
        self.0 as sys::CUfunction
    }

    pub fn attribute(self, attribute: FunctionAttribute) -> Result<u32> {
        fetch!(0, |value| sys::cuFuncGetAttribute(value, attribute, self.raw())).map(|value| value as u32)
    }

    /// How many blocks fit on one multiprocessor at once.
    pub fn resident_blocks(self, threads: u32, dynamic_shared_bytes: u32) -> Result<u32> {
        let (threads, shared) = (threads as i32, dynamic_shared_bytes as usize);
        fetch!(0, |blocks| sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, self.raw(), threads, shared))
            .map(|blocks| blocks as u32)
    }

    /// # Safety
    /// There is one pointer for each of the function's parameters, to a value of its type, and the kernel touches
    /// only memory that it may.
    pub unsafe fn launch(
        self,
        [x, y, z]: [u32; 3],
        [width, height, depth]: [u32; 3],
        shared_bytes: u32,
        stream: Stream,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let (arguments, extra) = (arguments.as_mut_ptr(), ptr::null_mut());
        // SAFETY: The caller's promise.
        check(unsafe {
            sys::cuLaunchKernel(self.raw(), x, y, z, width, height, depth, shared_bytes, stream.0, arguments, extra)
        })
    }
}
