//! The host's side of faults and `print`. `emit/device.cuh` has the kernel's side.

use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use kern_ir::{Form, Kernel, SiteId};
use kern_runtime::{Calls, Context, Error, Fault, Result, Thread};

use crate::device::Device;
use crate::driver::{self, Counter, Mapped, Stream};
use crate::emit::{REPORT_ARGUMENTS, REPORT_THREAD, REPORT_WORDS, RING_WORDS};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read(words: &[AtomicU64]) -> Vec<u64> {
    words.iter().map(|word| word.load(Relaxed)).collect()
}

/// What the tag in a report stands for: an entry without its body, how many numbers name one of its threads, and the
/// calls that launched it.
static TAGS: Mutex<Vec<(Kernel, usize, Calls)>> = Mutex::new(Vec::new());

/// Gives an entry its tag. A graph may fault long after its kernel was dropped, so tags are kept for good.
pub fn tag(entry: &Kernel, original_form: &Form, calls: Calls) -> u64 {
    let Kernel { signature, sites, places, sources, .. } = entry;
    let signature = kern_ir::Signature { key: signature.key.clone(), ..Default::default() };
    let tables = Kernel {
        signature,
        sites: sites.clone(),
        places: places.clone(),
        sources: sources.clone(),
        ..Kernel::default()
    };
    let mut tags = lock(&TAGS);
    tags.push((tables, if let Form::Flat(extents) = original_form { extents.len() } else { 6 }, calls));
    tags.len() as u64 - 1
}

/// Holds the first fault of the launches that are given it, until the host takes that.
pub struct Mailbox {
    claimed: Counter,
    report: Mapped,
    taking: Mutex<()>,
}

/// Launches on a named stream share their device's mailbox, since a graph that is captured on one stream and thread
/// is replayed on any. Each thread has its own for the others, so that it cannot take another thread's fault.
#[derive(Default)]
pub struct Mailboxes {
    shared: OnceLock<Arc<Mailbox>>,
    /// One that no thread holds was left by a thread that has ended.
    of_threads: Mutex<Vec<Arc<Mailbox>>>,
    ring: Mutex<Option<(Counter, Mapped)>>,
}

thread_local! {
    static OWN: RefCell<Vec<(u32, Arc<Mailbox>)>> = const { RefCell::new(Vec::new()) };
}

impl Mailbox {
    fn new() -> Result<Arc<Mailbox>> {
        driver::outside_capture(|| {
            Ok(Arc::new(Mailbox {
                claimed: Counter::new()?,
                report: Mapped::new(REPORT_WORDS)?,
                taking: Mutex::new(()),
            }))
        })
    }

    /// A kernel's `Faults`.
    pub fn argument(&self, tag: u64) -> [u64; 3] {
        [self.claimed.0, self.report.device_address, tag]
    }

    fn has_fault(&self) -> bool {
        self.report.words[0].load(Acquire) != 0
    }

    /// Gives the fault as an error, if there is one, and makes ready for the next.
    fn take(&self) -> Result<()> {
        let _alone = lock(&self.taking);
        if !self.has_fault() {
            return Ok(());
        }
        // Threads that still run must go on seeing the claim, or their loops might never end.
        driver::synchronize()?;
        let report = read(self.report.words);
        self.report.words[0].store(0, Release);
        self.claimed.reset()?;

        let (tag, site) = ((report[0] >> 32) as usize, (report[0] as u32).wrapping_sub(1));
        let tags = lock(&TAGS);
        let Some((kernel, coordinates, calls)) =
            tags.get(tag).filter(|(kernel, ..)| (site as usize) < kernel.sites.len())
        else {
            return Err(Error::usage("something on the GPU wrote over Kern's record of faults"));
        };
        let thread: Vec<_> = report[REPORT_THREAD..][..*coordinates].iter().map(|&word| word as i64).collect();
        Err(calls
            .explain(Fault::of_check(kernel, SiteId(site), &report[REPORT_ARGUMENTS..], Thread::new(&thread)))
            .into())
    }
}

/// All of these need the device's context to be entered.
impl Device {
    fn own_mailbox(&self) -> Option<Arc<Mailbox>> {
        OWN.with_borrow(|own| own.iter().find(|(device, _)| *device == self.number).map(|(_, own)| own.clone()))
    }

    fn existing_mailbox(&self, context: &Context) -> Option<Arc<Mailbox>> {
        if context.option("stream").is_some() { self.mailboxes.shared.get().cloned() } else { self.own_mailbox() }
    }

    pub fn mailbox(&self, context: &Context) -> Result<Arc<Mailbox>> {
        if let Some(mailbox) = self.existing_mailbox(context) {
            return Ok(mailbox);
        }
        let mut of_threads = lock(&self.mailboxes.of_threads);
        if context.option("stream").is_some() {
            let new = Mailbox::new()?;
            return Ok(self.mailboxes.shared.get_or_init(|| new).clone());
        }
        let mailbox = match of_threads.iter().find(|mailbox| Arc::strong_count(mailbox) == 1) {
            Some(left) => left.clone(),
            None => Mailbox::new().inspect(|new| of_threads.push(new.clone()))?,
        };
        OWN.with_borrow_mut(|own| own.push((self.number, mailbox.clone())));
        Ok(mailbox)
    }

    /// Reports a fault that has already arrived. While a graph is being captured, that must wait.
    pub fn earlier_fault(&self, context: &Context, stream: Stream) -> Result<()> {
        match self.existing_mailbox(context) {
            Some(mailbox) if mailbox.has_fault() && !stream.is_capturing()? => mailbox.take(),
            _ => Ok(()),
        }
    }

    /// Reports any fault that is not another living thread's.
    pub fn any_fault(&self) -> Result<()> {
        let is_left = |mailbox: &&Arc<Mailbox>| Arc::strong_count(mailbox) == 1;
        let left: Vec<_> = lock(&self.mailboxes.of_threads).iter().filter(is_left).cloned().collect();
        self.own_mailbox().iter().chain(self.mailboxes.shared.get()).chain(&left).try_for_each(|mailbox| mailbox.take())
    }

    /// Runs `launch` with a kernel's `Lines`, and passes on what it prints until it ends.
    pub fn while_printing(
        &self,
        kernel: &Kernel,
        slot_words: usize,
        stream: Stream,
        context: &Context,
        launch: impl FnOnce([u64; 3]) -> Result<()>,
    ) -> Result<()> {
        if stream.is_capturing()? {
            return Err(Error::usage(format!("`{}` prints, so it cannot be part of a graph", kernel.signature.key)));
        }
        let mut ring = lock(&self.mailboxes.ring);
        let words = 1 + RING_WORDS.max(slot_words);
        let (begun, memory) = match ring.take().filter(|(_, memory)| memory.words.len() >= words) {
            Some(kept) => ring.insert(kept),
            None => ring.insert((Counter::new()?, Mapped::new(words)?)),
        };
        let (taken, slots) = (&memory.words[0], (words - 1) / slot_words);
        taken.store(0, Release);
        begun.reset()?;
        launch([begun.0, memory.device_address, slots as u64])?;

        let (mut line, mut has_ended) = (0, false);
        loop {
            let slot = &memory.words[1 + line % slots * slot_words..][..slot_words];
            if let Some(site) = slot[0].load(Acquire).checked_sub(1) {
                if let Some(site) = kernel.sites.get(site as usize) {
                    context.print_line(&site.message, &read(&slot[1..]));
                }
                slot.iter().for_each(|word| word.store(0, Relaxed));
                line += 1;
                taken.store(line as u64, Release);
            } else if has_ended {
                return Ok(());
            } else if stream.is_idle()? {
                has_ended = true;
            } else {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }
}
