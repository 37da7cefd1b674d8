//! Room for the compiler's recursion.

/// Runs `work` on a stack that holds the compiler's deepest walks, whatever the calling thread's size.
///
/// That is another thread, so `work` should compile and not launch: a device may keep a fault for each thread.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    const BYTES: usize = 256 << 20;
    thread_local!(static IS_DEEP: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    if IS_DEEP.get() {
        return work();
    }
    let mut work = Some(work);
    let done = std::thread::scope(|scope| {
        let deep = || {
            IS_DEEP.set(true);
            let _constants_are_exact = crate::PlainFloats::enter();
            work.take().map(|work| work())
        };
        let thread = std::thread::Builder::new().stack_size(BYTES).spawn_scoped(scope, deep).ok()?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    // Where no thread can be started, the caller's own stack has to do.
    done.or_else(|| work.map(|work| work())).expect("the work either ran or is still here")
}
