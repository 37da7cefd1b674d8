//! Being a good guest in Python's process: releasing the GIL, surviving `fork`, and stopping at Ctrl-C.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use pyo3::prelude::*;

/// How many threads are in the library, where they may hold its locks.
static WORKING: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicUsize = AtomicUsize::new(0);
static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);

fn wait_until(py: Python, is_ready: impl Fn() -> bool) {
    while !is_ready() {
        py.detach(|| std::thread::sleep(Duration::from_millis(1)));
    }
}

/// Runs the library without the GIL, and never across a fork, whose child would find its locks held for good.
pub fn detach<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> T {
    struct Working;
    impl Drop for Working {
        fn drop(&mut self) {
            WORKING.fetch_sub(1, SeqCst);
        }
    }
    wait_until(py, || FORKING.load(SeqCst) == 0);
    WORKING.fetch_add(1, SeqCst);
    let working = Working;
    py.detach(move || {
        let _working = working;
        work()
    })
}

/// Waits until no thread is in the library, and keeps them out.
#[pyfunction]
pub fn before_fork(py: Python) {
    FORKING.fetch_add(1, SeqCst);
    wait_until(py, || WORKING.load(SeqCst) == 0);
}

/// `main_thread` is given in the child.
#[pyfunction]
#[pyo3(signature = (main_thread = None))]
pub fn after_fork(main_thread: Option<usize>) {
    match main_thread {
        Some(thread) => {
            set_main_thread(thread);
            FORKING.store(0, SeqCst);
        }
        None => drop(FORKING.fetch_update(SeqCst, SeqCst, |forks| forks.checked_sub(1))),
    }
}

pub fn set_main_thread(thread: usize) {
    MAIN_THREAD.store(thread, SeqCst);
}

#[cfg(not(unix))]
pub fn interruptible<T>(work: impl FnOnce(Option<&kern::Monitor>) -> T) -> T {
    work(None)
}

/// Gives `work` a monitor that Ctrl-C cancels, if this is the main thread. Python's own handler would only set a flag,
/// which nothing reads until the kernel ends.
#[cfg(unix)]
pub fn interruptible<T>(work: impl FnOnce(Option<&kern::Monitor>) -> T) -> T {
    use std::sync::atomic::AtomicPtr;

    /// Monitors are never freed, since the handler may still be running on another thread.
    static MONITOR: AtomicPtr<kern::Monitor> = AtomicPtr::new(std::ptr::null_mut());
    fn monitor() -> Option<&'static kern::Monitor> {
        // SAFETY: It is null, or points to a leaked monitor.
        unsafe { MONITOR.load(SeqCst).as_ref() }
    }
    extern "C" fn cancel(_signal: libc::c_int) {
        monitor().inspect(|monitor| monitor.cancel());
    }
    struct Restore(libc::sigaction);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: This puts back the action that was there, and then gives it the signal that it missed.
            unsafe {
                libc::sigaction(libc::SIGINT, &self.0, std::ptr::null_mut());
                if monitor().is_some_and(kern::Monitor::is_cancelled) {
                    libc::raise(libc::SIGINT);
                }
            }
        }
    }

    // SAFETY: An action of zeros is valid, and the handler only touches atomics.
    let _restore = unsafe {
        let mut before: libc::sigaction = std::mem::zeroed();
        if libc::pthread_self() as usize != MAIN_THREAD.load(SeqCst)
            || libc::sigaction(libc::SIGINT, std::ptr::null(), &mut before) != 0
            || [libc::SIG_DFL, libc::SIG_IGN].contains(&before.sa_sigaction)
        {
            return work(None);
        }
        if monitor().is_none_or(kern::Monitor::is_cancelled) {
            MONITOR.store(Box::leak(Box::default()), SeqCst);
        }
        let ours = libc::sigaction { sa_sigaction: cancel as *const () as usize, ..std::mem::zeroed() };
        libc::sigaction(libc::SIGINT, &ours, std::ptr::null_mut());
        Restore(before)
    };
    work(monitor())
}

/// Whether a number could be a handle. The driver would follow any other as a pointer, and crash.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn could_be_handle(number: u64) -> bool {
    #[cfg(target_os = "linux")]
    if number > 2 {
        // SAFETY: With this flag, `msync` only says whether the page is mapped.
        return unsafe {
            let page = number - number % libc::sysconf(libc::_SC_PAGESIZE) as u64;
            number.is_multiple_of(8) && libc::msync(page as *mut libc::c_void, 1, libc::MS_ASYNC) == 0
        };
    }
    true
}
