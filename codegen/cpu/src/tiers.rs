//! Which tier of machine code runs an entry.
//!
//! Cranelift's answers at once. Once that has run for a moment, another thread looks for the wide code in the cache,
//! and once it has run about as long as a build takes, that thread builds it. Workers change over between their bites.
//! No launch waits for the thread or shares a lock with it, so one that a `fork` or an exit leaves behind does no harm.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kern_ir::Kernel;
use kern_runtime::{Error, Result, with_deep_stack};

use crate::cranelift::jit;
use crate::machine::Machine;
use crate::sums::{Sum, sums};
use crate::vir::Isa;
use crate::wide::{self, Source};

/// A look in the cache takes about this long.
const LOOK: Duration = Duration::from_millis(4);
const NEVER: u64 = u64::MAX;

/// The machine code that the back end `cpu` runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    /// Cranelift's at first, and the wide code once that pays.
    #[default]
    Auto,
    Cranelift,
    /// The wide code from the first launch on, with the processor's widest vectors.
    Wide,
    /// The same with 256 bits.
    Avx2,
}

impl Code {
    /// Why this machine's processor or system cannot run it, if that is so. Wide code needs a C compiler too.
    pub fn availability(self) -> Result<(), &'static str> {
        if matches!(self, Code::Wide | Code::Avx2) { wide::widest().map(drop) } else { Ok(()) }
    }

    /// Reads `KERN_CPU`, and gives nothing for a name that it does not know.
    pub(crate) fn from_environment() -> Option<Code> {
        match std::env::var_os("KERN_CPU").unwrap_or_default().to_str()? {
            "" => Some(Code::Auto),
            "cranelift" => Some(Code::Cranelift),
            "wide" => Some(Code::Wide),
            "avx2" => Some(Code::Avx2),
            _ => None,
        }
    }
}

pub struct Tiers {
    pub sums: Vec<Sum>,
    kernel: Kernel,
    code: Code,
    first: OnceLock<Result<Machine>>,
    /// Or why there is none.
    wide: OnceLock<Result<Machine, String>>,
    /// The nanoseconds that workers have spent in the first tier, and how many the next step towards the second takes.
    spent: AtomicU64,
    due: AtomicU64,
}

impl Tiers {
    pub fn new(kernel: Kernel, code: Code) -> Arc<Tiers> {
        let due = if code == Code::Auto && wide::widest().is_ok() { LOOK.as_nanos() as u64 } else { NEVER };
        Arc::new(Tiers {
            sums: sums(&kernel),
            kernel,
            code,
            first: OnceLock::new(),
            wide: OnceLock::new(),
            spent: 0.into(),
            due: due.into(),
        })
    }

    /// The code that a launch starts with.
    pub fn current(&self) -> Result<&Machine> {
        if matches!(self.code, Code::Wide | Code::Avx2) {
            return self
                .settle()
                .map_err(|why| Error::Unavailable(format!("`KERN_CPU` asks for wide code, but {why}")));
        }
        let first = || self.first.get_or_init(|| with_deep_stack(|| jit::compile(self.kernel.clone()))).as_ref();
        self.ready().map_or_else(first, Ok).map_err(Clone::clone)
    }

    /// The wide code, if it is there by now.
    pub fn ready(&self) -> Option<&Machine> {
        self.wide.get()?.as_ref().ok()
    }

    /// Waits for the wide code that a long run ends on, or says why it has none.
    pub fn settle(&self) -> Result<&Machine, &str> {
        self.due.store(NEVER, Relaxed);
        // It is not built inside the cell, which a forked child would then find locked for ever.
        let built = self.wide.get().is_none().then(|| self.source().and_then(|source| source.load_or_build()));
        self.wide.get_or_init(|| built.unwrap_or(Err(String::new()))).as_ref().map_err(String::as_str)
    }

    /// Whether the time that the first tier takes still decides anything.
    pub fn is_counting(&self) -> bool {
        self.due.load(Relaxed) != NEVER
    }

    pub fn spend(self: &Arc<Self>, time: Duration) {
        let (time, due) = (time.as_nanos() as u64, self.due.load(Relaxed));
        if self.spent.fetch_add(time, Relaxed) + time >= due
            && self.due.compare_exchange(due, NEVER, Relaxed, Relaxed).is_ok()
        {
            let this = self.clone();
            // If the system refuses the thread, the first tier stays.
            drop(std::thread::Builder::new().name("kern-wide".into()).spawn(move || this.advance()));
        }
    }

    fn advance(&self) {
        let outcome = self.source().and_then(|source| {
            let price = source.build_time().as_nanos() as u64;
            if self.spent.load(Relaxed) >= price {
                return source.load_or_build().map(Some);
            }
            let cached = source.load();
            self.due.store(if cached.is_none() { price } else { NEVER }, Relaxed);
            Ok(cached)
        });
        if let Some(outcome) = outcome.transpose() {
            drop(self.wide.set(outcome));
        }
    }

    fn source(&self) -> Result<Source, String> {
        let isa = match self.code {
            Code::Cranelift => return Err("`KERN_CPU` is `cranelift`".to_owned()),
            Code::Avx2 => wide::widest().and(Ok(Isa::Avx2))?,
            Code::Auto | Code::Wide => wide::widest()?,
        };
        let source = with_deep_stack(|| Source::new(self.kernel.clone(), isa)).map_err(|error| error.to_string())?;
        if self.code == Code::Auto && source.is_too_large() {
            return Err("the kernel is too large for a C compiler".to_owned());
        }
        Ok(source)
    }
}
