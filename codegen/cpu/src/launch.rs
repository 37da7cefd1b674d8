//! One launch: its words, and the workers that take its units of work in order. `launcher.h` does the same in C.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use kern_ir::{Form, Kernel, SiteId};
use kern_runtime::{Context, Error, Fault, Monitor, Plan, Result, Thread};

use crate::abi::{self, Layout};
use crate::machine::{Line, Machine};
use crate::tiers::Tiers;
use crate::{gangs, pool, sums};

/// A launch of fewer instructions than this ends before another thread could help.
pub const SMALL_LAUNCH: u64 = 200_000;
/// A worker takes work of between so many instructions at a time.
pub const LEAST_BITE: u64 = 8_000;
pub const GREATEST_BITE: u64 = 2_000_000;
/// Within those limits it takes this part of its share of what is left, so that the workers end together.
pub const BITES_PER_SHARE: u64 = 8;
pub const MOST_WORKERS: u64 = 1024;
/// The caller's stack may be as small as 128 KiB, so code that needs more of it than this runs on other threads.
pub const CALLERS_STACK: usize = 32 << 10;
/// What such a thread has besides, for the C library and for printing.
const SPARE_STACK: usize = 2 << 20;
/// The flag of a launch that nobody can cancel.
static NEVER: AtomicBool = AtomicBool::new(false);

struct Run<'a> {
    tiers: &'a Arc<Tiers>,
    /// The code that it starts with.
    machine: &'a Machine,
    kernel: &'a Kernel,
    context: &'a Context<'a>,
    /// For each worker. The number of those that have started says which are taken.
    words: Vec<Vec<AtomicU64>>,
    started: AtomicU64,
    /// What the workers have added to their own copies of the [sums](crate::sums), if they have any.
    copies: Option<Mutex<Vec<Vec<Vec<u64>>>>>,
    /// How many threads are in a row, and how many of those make one of the units that workers take.
    row: u64,
    grain: u64,
    units: u64,
    workers: u64,
    next: AtomicU64,
    failure: OnceLock<Error>,
}

/// Runs a launch that is not empty. `kernel` has the entry's sites.
///
/// # Safety
/// As for `Compiled::launch`, and the entry's guard holds.
pub unsafe fn run(tiers: &Arc<Tiers>, kernel: &Kernel, plan: &Plan, context: &Context) -> Result<()> {
    let machine = tiers.current()?;
    let (layout, row) = (machine.layout, row(plan, machine.layout));
    let workers = workers(context.option("workers").unwrap_or(0), units(plan, layout), layout);
    // Where there is work enough, a unit is whole gangs of either tier, so that the launch can change over.
    let widest = (layout.width << (gangs::WIDEST / layout.width).ilog2()) as u64;
    let in_units_of = |grain| plan.count() as u64 / row * row.div_ceil(grain);
    let grain = if in_units_of(widest) >= workers * BITES_PER_SHARE { widest } else { layout.width as u64 };
    let words = |_| [0; abi::OWN_WORDS].iter().chain(plan.words()).map(|&word| AtomicU64::new(word)).collect();
    let words: Vec<Vec<_>> = (0..workers).map(words).collect();
    let copies = (workers > 1 && pays_to_copy(tiers, &words[0], plan, kernel, workers)).then(Mutex::default);
    let (units, next, failure) = (in_units_of(grain), 0.into(), OnceLock::new());
    let launch = Run {
        tiers,
        machine,
        kernel,
        context,
        words,
        started: 0.into(),
        copies,
        row,
        grain,
        units,
        workers,
        next,
        failure,
    };
    for words in &launch.words {
        words[abi::PRINT].store(print as extern "C" fn(&Run, u64, *const u64) as usize as u64, Relaxed);
        words[abi::PRINT_CONTEXT].store(std::ptr::from_ref(&launch) as u64, Relaxed);
        words[abi::CANCEL].store(context.monitor.map_or(&NEVER, Monitor::cancel_flag).as_ptr() as u64, Relaxed);
        words[abi::ALONE].store(u64::from(workers == 1 || launch.copies.is_some()), Relaxed);
    }
    let work = || if workers == 1 { launch.work() } else { pool::share(workers as usize - 1, &|| launch.work()) };
    launch.with_stack(work);
    let copies = launch.copies.into_iter().flat_map(|all| all.into_inner().unwrap_or_else(PoisonError::into_inner));
    for (sum, copy) in copies.flat_map(|own| tiers.sums.iter().zip(own)) {
        let _plain = kern_runtime::PlainFloats::enter();
        let [array, bytes] = [sum.address, sum.bytes].map(|word| launch.words[0][word].load(Relaxed));
        // SAFETY: The first worker's words have the array itself, and all workers have ended.
        unsafe { sum.add(array, &copy, bytes as usize) };
    }
    launch.failure.into_inner().map_or(Ok(()), Err)
}

fn pays_to_copy(tiers: &Tiers, words: &[AtomicU64], plan: &Plan, kernel: &Kernel, workers: u64) -> bool {
    let bytes = tiers.sums.iter().map(|sum| words[sum.bytes].load(Relaxed)).sum::<u64>().saturating_mul(workers - 1);
    let threads = (plan.count() as u64).saturating_mul(sums::threads_per_count(kernel));
    !tiers.sums.is_empty() && bytes <= sums::MOST_BYTES && bytes / 4 / sums::ITEMS_PER_THREAD <= threads
}

/// How many threads are in a flat kernel's row. Each block is a row of 1.
fn row(plan: &Plan, layout: Layout) -> u64 {
    plan.extents().iter().rev().take(layout.row_extents).product::<i64>().max(1) as u64
}

pub fn units(plan: &Plan, layout: Layout) -> u64 {
    plan.count() as u64 / row(plan, layout) * row(plan, layout).div_ceil(layout.width as u64)
}

/// How many workers run a launch that asks for `wanted`, or for 0.
pub fn workers(wanted: u64, units: u64, layout: Layout) -> u64 {
    match wanted {
        0 if !layout.polls && units.saturating_mul(layout.cost) < SMALL_LAUNCH => 1,
        0 => pool::cores() as u64,
        _ => wanted.min(MOST_WORKERS),
    }
    .clamp(1, units.max(1))
}

extern "C" fn print(launch: &Run, site: u64, arguments: *const u64) {
    let message = &launch.kernel.site(SiteId(site as u32)).message;
    // SAFETY: The code has put an argument for each hole in its frame.
    let arguments = unsafe { std::slice::from_raw_parts(arguments, message.holes().count()) };
    let print = std::panic::AssertUnwindSafe(|| launch.context.print_line(message, arguments));
    // A panic cannot unwind through the machine code.
    if std::panic::catch_unwind(print).is_err() {
        launch.stop(Error::usage("the function that takes the kernel's printed lines panicked"));
    }
}

impl Run<'_> {
    fn stop(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.words.iter().for_each(|words| words[abi::STOP].store(1, Relaxed));
    }

    /// Calls `run` on a stack that has room for the code.
    fn with_stack(&self, run: impl FnOnce() + Send) {
        let bytes = self.machine.layout.stack_bytes;
        if bytes <= CALLERS_STACK {
            return run();
        }
        std::thread::scope(|scope| {
            if std::thread::Builder::new().stack_size(bytes + SPARE_STACK).spawn_scoped(scope, run).is_err() {
                self.stop(Error::usage(format!("cannot start a thread with the {bytes} bytes of stack that it needs")));
            }
        });
    }

    fn work(&self) {
        let number = self.started.fetch_add(1, Relaxed) as usize;
        let words = &self.words[number];
        let Some(copies) = self.copies.as_ref().filter(|_| number > 0) else { return self.work_with(words) };
        let copy = |sum: &sums::Sum| {
            let mut copy = bytemuck::try_zeroed_vec::<u64>(words[sum.bytes].load(Relaxed).div_ceil(8) as usize).ok()?;
            words[sum.address].store(copy.as_mut_ptr() as u64, Relaxed);
            Some(copy)
        };
        // Without the memory, it leaves the work to the others.
        if let Some(own) = self.tiers.sums.iter().map(copy).collect() {
            self.work_with(words);
            copies.lock().unwrap_or_else(PoisonError::into_inner).push(own);
        }
    }

    fn work_with(&self, words: &[AtomicU64]) {
        let _plain = kern_runtime::PlainFloats::enter();
        let mut frame = Vec::new();
        while let Some(units) = self.take() {
            let machine = self.tiers.ready().filter(|wide| self.suits(wide.layout)).unwrap_or(self.machine);
            let (bytes, start) = (machine.layout.frame_bytes, self.tiers.is_counting().then(Instant::now));
            let lines = bytes.div_ceil(abi::FRAME_ALIGN).max(frame.len());
            if frame.try_reserve_exact(lines - frame.len()).is_err() {
                return self
                    .stop(Error::usage(format!("there is no memory for the {bytes} bytes that each worker needs")));
            }
            frame.resize(lines, Line([0; _]));
            let [first, end] = [units.start, units.end].map(|unit| self.own_unit(machine.layout, unit));
            // SAFETY: The caller of `run` vouches for the words, the units are the launch's, and the frame fits.
            if unsafe { machine.run(words, &mut frame, first..end) } {
                self.stop(self.fault(&frame).into());
            }
            start.inspect(|start| self.tiers.spend(start.elapsed()));
        }
    }

    /// Whether other code can take over in mid-launch.
    fn suits(&self, layout: Layout) -> bool {
        (self.row == 1 || self.grain.is_multiple_of(layout.width as u64))
            && layout.stack_bytes <= CALLERS_STACK.max(self.machine.layout.stack_bytes)
    }

    /// The unit of some code that starts where one of the launch's does.
    fn own_unit(&self, layout: Layout, unit: u64) -> u64 {
        let (width, per_row) = (layout.width as u64, self.row.div_ceil(self.grain));
        unit / per_row * self.row.div_ceil(width) + unit % per_row * (self.grain / width)
    }

    /// The next units. They go out in order, so a block that waits for an earlier one waits for one that has a worker.
    fn take(&self) -> Option<Range<u64>> {
        if self.context.is_cancelled() {
            self.stop(Error::Cancelled);
        }
        let (left, layout) = (self.units.saturating_sub(self.next.load(Relaxed)), self.machine.layout);
        if left == 0 || self.failure.get().is_some() {
            return None;
        }
        let cost = layout.cost.max(1).saturating_mul(self.grain.min(self.row).div_ceil(layout.width as u64));
        let least = if layout.polls { 1 } else { LEAST_BITE / cost };
        let bite = (left / (self.workers * BITES_PER_SHARE)).max(least).min(GREATEST_BITE / cost).max(1);
        let first = self.next.fetch_add(bite, Relaxed);
        self.context.progress(first.min(self.units), self.units);
        (first < self.units).then(|| first..self.units.min(first + bite))
    }

    fn fault(&self, frame: &[Line]) -> Fault {
        let holes = self.kernel.sites.iter().map(|site| site.message.holes().count()).max().unwrap_or(0);
        let record: Vec<u64> = frame.iter().flat_map(|line| line.0).take(abi::RECORD_ARGUMENTS + holes).collect();
        let coordinates = match &self.kernel.signature.form {
            Form::Flat(extents) => extents.len(),
            Form::Blocks { .. } => 6,
        };
        let thread: Vec<_> = record[abi::RECORD_THREAD..][..coordinates].iter().map(|&word| word as i64).collect();
        let site = SiteId(record[abi::RECORD_SITE] as u32);
        Fault::of_check(self.kernel, site, &record[abi::RECORD_ARGUMENTS..], Thread::new(&thread))
    }
}
