//! The traits that a back end implements.
// These only declare the contracts under which raw addresses are passed.
#![allow(unsafe_code)]

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kern_ir::{Kernel, SiteId};

use crate::{Context, Error, Export, Fill, Package, Plan, Repeat, Result};

/// How much of a fill or a copy goes through the host at a time.
const PIECE_BYTES: usize = 1 << 20;

/// A way to run kernels.
pub trait Backend: Send + Sync {
    /// What `--backend` calls it.
    fn name(&self) -> &str;

    /// An experimental back end is never chosen by `auto`, and warns once when it is named.
    fn experimental(&self) -> bool {
        false
    }

    /// The options of a launch. No kernel's parameter or dimension may take one's name.
    fn launch_options(&self) -> &[LaunchOption] {
        &[]
    }

    /// What it would run on; or else what is missing, where that was sought, and how to install it.
    fn availability(&self) -> Result<String, String>;

    /// Tells it of a folder of Python's packages, where pip may have put a library that it needs.
    fn search_packages(&self, _folder: &Path) {}

    /// The memory that its kernels use, unless that is the host's.
    fn device_memory(&self) -> Option<&dyn DeviceMemory> {
        None
    }

    /// Whether it finds reads of unwritten memory. A host function then keeps track for [`Compiled::launch_tracked`].
    fn tracks_writes(&self) -> bool {
        false
    }

    /// Prepares a kernel, and never a host function. Work that depends on a launch, such as one entry's machine code,
    /// may wait for that launch.
    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Box<dyn Compiled>>;

    /// As [`Compiled::report`], for a device of an architecture such as `sm_90` that need not be there. It is `None` if
    /// that is none of this back end's.
    fn report_for(&self, _kernel: &Arc<Kernel>, _plan: &Plan, _arch: &str) -> Option<Result<Report>> {
        None
    }

    /// Whether it has an [`export`](Backend::export). A build that names no back end uses all that do.
    fn exports(&self) -> bool {
        false
    }

    /// Whether its export takes host functions too. See [`c::HostFunctions`](crate::c::HostFunctions).
    fn exports_host_functions(&self) -> bool {
        false
    }

    /// The further files that its export makes on request, such as `ptx`.
    fn emits(&self) -> &[&str] {
        &[]
    }

    /// What the user should know about this export, though it can be made.
    fn export_warnings(&self, _export: &Export) -> Vec<String> {
        Vec::new()
    }

    /// Makes the files that run these kernels without Kern. It writes nothing, and need not be available.
    fn export(&self, _export: &Export) -> Result<Package> {
        Err(Error::usage(format!("the back end `{}` cannot export kernels", self.name())))
    }
}

/// A whole number that a launch may set: a flag on the command line, and a keyword in Python.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchOption {
    pub name: &'static str,
    /// One line for `--help`.
    pub help: &'static str,
    /// Whether it is an address in this process, which only `unsafe` code may set to anything but 0.
    pub is_handle: bool,
}

impl LaunchOption {
    /// By these names a back end with [`DeviceMemory`] learns of the device and the stream that a framework works on.
    pub const DEVICE: &str = "device";
    pub const STREAM: &str = "stream";

    pub const fn number(name: &'static str, help: &'static str) -> LaunchOption {
        LaunchOption { name, help, is_handle: false }
    }
}

/// A kernel that one back end can launch, from any thread and any number of times.
pub trait Compiled: Send + Sync {
    /// Makes the plan's [fills](Plan::fills), and then runs the kernel unless the plan [is empty](Plan::is_empty).
    ///
    /// On a device this may only queue the work. A fault is then the error of [`DeviceMemory::synchronize`] or of a
    /// later launch.
    ///
    /// # Safety
    /// The plan was made from this kernel's signature and is [complete](Plan::is_complete). Its arrays lie in this
    /// back end's memory, are as large as they say, and stay valid until the work ends; nothing else writes them
    /// meanwhile, or reads the writable ones.
    unsafe fn launch(&self, plan: &Plan, context: &Context) -> Result<()>;

    /// A launch whose arrays may be partly unwritten. For each parameter, `unwritten` says which bytes are, or is empty
    /// if none is. The launch clears those that it writes.
    ///
    /// # Safety
    /// As for [`Compiled::launch`].
    unsafe fn launch_tracked(&self, plan: &Plan, context: &Context, unwritten: &mut [Vec<bool>]) -> Result<()> {
        unwritten.iter_mut().for_each(|bytes| bytes.fill(false));
        // SAFETY: The caller's promise.
        unsafe { self.launch(plan, context) }
    }

    /// Launches `runs` times, waits, and gives the time that each took on the device.
    ///
    /// # Safety
    /// As for [`Compiled::launch`].
    unsafe fn time(&self, plan: &Plan, context: &Context, runs: usize) -> Result<Vec<Duration>> {
        let run = |_| {
            let start = Instant::now();
            // SAFETY: The caller promises what a launch needs.
            unsafe { self.launch(plan, context) }.map(|()| start.elapsed())
        };
        (0..runs).map(run).collect()
    }

    /// A quicker way to make launches like this one, if the back end has one.
    fn repeat(&self, _plan: &Plan, _context: &Context) -> Result<Option<Repeat>> {
        Ok(None)
    }

    /// Describes the code that this launch would run.
    fn report(&self, _plan: &Plan, _context: &Context) -> Result<Report> {
        Ok(Report::default())
    }
}

/// Memory apart from the host's. Each call works on the device and stream that the context's options name.
pub trait DeviceMemory: Send + Sync {
    /// The number of the device that these options name.
    fn device(&self, context: &Context) -> Result<u32>;

    /// The address of `bytes` new bytes, aligned to 16 or more, with any contents. `bytes` may be 0.
    fn allocate(&self, bytes: usize, context: &Context) -> Result<u64>;

    /// Waits for the work that uses an allocation, and frees it.
    ///
    /// # Safety
    /// `address` came from [`DeviceMemory::allocate`] on this device, and is not used again.
    unsafe fn free(&self, address: u64, device: u32);

    /// Copies to the device, after the work queued so far. `from` is not needed once this returns.
    ///
    /// # Safety
    /// The device has `from.len()` writable bytes at `to`.
    unsafe fn upload(&self, from: &[u8], to: u64, context: &Context) -> Result<()>;

    /// Copies from the device, after the work queued so far, and waits.
    ///
    /// # Safety
    /// The device has `to.len()` bytes at `from`.
    unsafe fn download(&self, from: u64, to: &mut [u8], context: &Context) -> Result<()>;

    /// Waits for the work queued so far, passes on what it printed, and reports its fault.
    fn synchronize(&self, context: &Context) -> Result<()>;

    /// Makes the later work of the stream `then` wait for all that the stream `first` has now. By default the host waits.
    fn order_streams(&self, device: u32, first: u64, _then: u64) -> Result<()> {
        let options = [(LaunchOption::DEVICE, device.into()), (LaunchOption::STREAM, first)];
        self.synchronize(&Context { options: &options, ..Context::default() })
    }

    /// The most bytes that the device's memory can move in a second, if that is known.
    fn peak_speed(&self, _context: &Context) -> Option<f64> {
        None
    }

    // The rest serve host functions. Their defaults wait, and move data through the host.

    /// As [`DeviceMemory::allocate`], for the work that is queued from here on.
    fn allocate_in_order(&self, bytes: usize, context: &Context) -> Result<u64> {
        self.allocate(bytes, context)
    }

    /// Frees an allocation after the work queued so far.
    ///
    /// # Safety
    /// `address` came from [`DeviceMemory::allocate_in_order`] with these options, and is not used again.
    unsafe fn free_in_order(&self, address: u64, context: &Context) {
        // SAFETY: The caller's promise.
        self.device(context).into_iter().for_each(|device| unsafe { self.free(address, device) });
    }

    /// Makes a fill, after the work queued so far.
    ///
    /// # Safety
    /// The device has these writable bytes.
    unsafe fn fill(&self, fill: &Fill, context: &Context) -> Result<()> {
        let (element, bytes) = (fill.pattern(), fill.bytes as usize);
        let piece = element.repeat(bytes.min(PIECE_BYTES).div_ceil(element.len()));
        // SAFETY: Each piece lies in the array.
        let upload =
            |at| unsafe { self.upload(&piece[..piece.len().min(bytes - at)], fill.address + at as u64, context) };
        (0..bytes).step_by(piece.len()).try_for_each(upload)
    }

    /// Copies within the device, after the work queued so far.
    ///
    /// # Safety
    /// The device has so many bytes at each address, those at `to` are writable, and the two do not overlap.
    unsafe fn copy(&self, to: u64, from: u64, bytes: usize, context: &Context) -> Result<()> {
        let mut room = vec![0; bytes.min(PIECE_BYTES)];
        (0..bytes).step_by(PIECE_BYTES).try_for_each(|at| {
            let piece = &mut room[..PIECE_BYTES.min(bytes - at)];
            // SAFETY: Each piece lies in both arrays.
            unsafe {
                self.download(from + at as u64, piece, context)
                    .and_then(|()| self.upload(piece, to + at as u64, context))
            }
        })
    }

    /// [Synchronises](DeviceMemory::synchronize), since a host function is about to read an element.
    fn wait(&self, context: &Context) -> Result<()> {
        self.synchronize(context)
    }

    /// Whether a launch keeps the [current calls](crate::Calls::current), and explains its fault by them.
    fn names_calls(&self) -> bool {
        false
    }
}

/// What `kern bench --explain` shows. A back end leaves out what it does not know.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The entry that the launch takes, such as `fast`.
    pub entry: Option<String>,
    /// Why a better entry was not taken.
    pub why_not_faster: Option<String>,
    /// Registers for each thread.
    pub registers: Option<u32>,
    /// Bytes of local memory for each thread.
    pub spill_bytes: Option<u32>,
    /// Bytes of shared memory for each block.
    pub shared_bytes: Option<u32>,
    /// The share of the device's threads that can be resident, from 0 to 1.
    pub occupancy: Option<f64>,
    /// The checks left in the entry, each with the reason.
    pub checks: Vec<(SiteId, String)>,
    /// Anything else, as a name and its value.
    pub details: Vec<(String, String)>,
}
