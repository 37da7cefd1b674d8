//! What surrounds a launch: its options, where it prints, and who watches it.

use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use kern_ir::Message;

use crate::PlainFloats;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The launch options that were given, each one of the back end's own. A stream is its handle's address.
    pub options: &'a [(&'a str, u64)],
    /// Takes each line of `print`, without its newline, from any thread.
    pub print: &'a (dyn Fn(&str) + Sync),
    pub monitor: Option<&'a Monitor>,
}

impl Context<'_> {
    #[inline]
    pub fn option(&self, name: &str) -> Option<u64> {
        self.options.iter().find(|(given, _)| *given == name).map(|&(_, value)| value)
    }

    /// Passes on one line of a kernel's. Once the launch is cancelled, the work that is under way prints no more.
    pub fn print_line(&self, message: &Message, arguments: &[u64]) {
        if !self.is_cancelled() {
            (self.print)(&PlainFloats::around(|| message.render(arguments)));
        }
    }

    /// Whether the launch should stop, with [`crate::Error::Cancelled`].
    pub fn is_cancelled(&self) -> bool {
        self.monitor.is_some_and(Monitor::is_cancelled)
    }

    /// Reports that `done` of `total` pieces of work, in any unit, have been started.
    pub fn progress(&self, done: u64, total: u64) {
        if let Some(monitor) = self.monitor {
            monitor.done.store(done, Relaxed);
            monitor.total.store(total, Relaxed);
        }
    }
}

/// No options, and lines go to standard output.
impl Default for Context<'_> {
    fn default() -> Self {
        // A reader that has gone away must not stop the kernel.
        Context { options: &[], print: &|line| drop(writeln!(std::io::stdout().lock(), "{line}")), monitor: None }
    }
}

/// Lets another thread follow a long launch on the host, and stop it.
#[derive(Debug, Default)]
pub struct Monitor {
    cancelled: AtomicBool,
    done: AtomicU64,
    total: AtomicU64,
}

impl Monitor {
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// The flag that [`Monitor::cancel`] sets, for a back end whose code reads it directly.
    pub fn cancel_flag(&self) -> &AtomicBool {
        &self.cancelled
    }

    /// The work done and the work in all; both are 0 until the back end reports.
    pub fn progress(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }
}
