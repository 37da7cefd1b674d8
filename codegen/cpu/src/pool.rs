//! Threads that stay between launches, since starting one takes longer than many a launch.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// How long a thread keeps looking before it sleeps. Waking one takes about as long.
const SPIN: Duration = Duration::from_micros(50);
/// A large kernel spills to the stack.
pub const STACK_BYTES: usize = 16 << 20;

/// Work that any number of threads may join.
struct Job {
    work: &'static (dyn Fn() + Sync),
    /// How many helpers are inside `work`.
    inside: AtomicUsize,
    owner: std::thread::Thread,
}

#[derive(Default)]
struct Queue {
    /// Each job, once for every helper that it still wants.
    wanted: Vec<Arc<Job>>,
    /// How many helpers have no job.
    idle: usize,
}

#[derive(Default)]
struct Pool {
    queue: Mutex<Queue>,
    arrived: Condvar,
    /// The length of `wanted`, for helpers to spin on.
    pending: AtomicUsize,
}

/// Withdraws a job and waits for its helpers, also if its owner unwinds.
struct Posted(&'static Pool, Arc<Job>);

pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// Runs `work` on this thread, and on up to `helpers` others that join before it has ended here.
pub fn share(helpers: usize, work: &(dyn Fn() + Sync)) {
    // SAFETY: `Posted` keeps this function from returning while a helper has the job or can still get it.
    let lasting = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work) };
    let posted = Posted(Pool::get(), Arc::new(Job { work: lasting, inside: 0.into(), owner: std::thread::current() }));
    posted.0.post(&posted.1, helpers);
    work();
}

impl Pool {
    /// This process's pool. A forked child has none of its parent's threads, so it starts its own.
    fn get() -> &'static Pool {
        static CURRENT: Mutex<Option<(u32, &'static Pool)>> = Mutex::new(None);
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        current.take_if(|(process, _)| *process != std::process::id());
        current.get_or_insert_with(|| (std::process::id(), Box::leak(Box::default()))).1
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn post(&'static self, job: &Arc<Job>, helpers: usize) {
        let mut queue = self.lock();
        queue.wanted.extend(std::iter::repeat_n(job.clone(), helpers));
        self.pending.store(queue.wanted.len(), Ordering::Relaxed);
        let start =
            || std::thread::Builder::new().name("kern-cpu".into()).stack_size(STACK_BYTES).spawn(|| self.serve());
        // If the system refuses a thread, the others do its part.
        while queue.idle < queue.wanted.len() && start().is_ok() {
            queue.idle += 1;
        }
        drop(queue);
        (0..helpers).for_each(|_| self.arrived.notify_one());
    }

    fn serve(&self) {
        loop {
            spin_until(|| self.pending.load(Ordering::Relaxed) > 0);
            let waited = self.arrived.wait_while(self.lock(), |queue| queue.wanted.is_empty());
            let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
            let Some(job) = queue.wanted.pop() else { continue };
            self.pending.store(queue.wanted.len(), Ordering::Relaxed);
            queue.idle -= 1;
            job.inside.fetch_add(1, Ordering::Relaxed);
            drop(queue);
            (job.work)();
            self.lock().idle += 1;
            job.inside.fetch_sub(1, Ordering::Release);
            job.owner.unpark();
        }
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        let Posted(pool, job) = self;
        let mut queue = pool.lock();
        queue.wanted.retain(|wanted| !Arc::ptr_eq(wanted, job));
        pool.pending.store(queue.wanted.len(), Ordering::Relaxed);
        drop(queue);
        let is_done = || job.inside.load(Ordering::Acquire) == 0;
        spin_until(is_done);
        while !is_done() {
            std::thread::park();
        }
    }
}

fn spin_until(is_ready: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_ready() && start.elapsed() < SPIN {
        std::hint::spin_loop();
    }
}
