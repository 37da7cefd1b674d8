//! When launches get an entry of their own: at the second large one of a class, for a few classes of each kernel.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use kern_ir::Kernel;
use kern_opt::{Class, Entry, Launch, Settings, Specialiser, Target};
use kern_runtime::{Plan, with_deep_stack};

use crate::entry::GpuEntry;

/// The most classes of one kernel that are compiled for.
const MOST_MADE: usize = 8;
/// How many of those that have come once are remembered.
const MOST_SEEN: usize = 64;
/// A launch on less takes little longer than one that does nothing, unless it has the next many iterations.
const FEWEST_BYTES: u64 = 1 << 20;
const FEWEST_ITERATIONS: i128 = 1 << 22;
/// On less than this, they are not even counted.
const TINY_BYTES: u64 = 16 << 10;

/// Why an entry is asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Meeting {
    Launch,
    /// Many launches like this one will follow, or are to be described.
    LongRun,
    Question,
}

pub enum Found<'a, T> {
    Ready(&'a T),
    /// There will be one if the launch recurs.
    Later,
    Never,
}

impl<'a, T> Found<'a, T> {
    pub fn ready(&self) -> Option<&'a T> {
        if let Found::Ready(made) = self { Some(made) } else { None }
    }
}

/// What has been made for the keys that came twice.
struct Recurring<K, T> {
    seen: Mutex<VecDeque<K>>,
    made: [OnceLock<(K, Option<T>)>; MOST_MADE],
}

impl<K: PartialEq, T> Recurring<K, T> {
    fn new() -> Self {
        Recurring { seen: Mutex::default(), made: Default::default() }
    }

    fn find(&self, key: &K) -> Found<'_, T> {
        match self.made.iter().map(OnceLock::get).find(|made| made.is_none_or(|(own, _)| own == key)) {
            Some(Some((_, Some(made)))) => Found::Ready(made),
            Some(None) => Found::Later,
            _ => Found::Never,
        }
    }

    fn meet(&self, key: K, meeting: Meeting, make: impl FnOnce(&K) -> Option<T>) -> Found<'_, T> {
        let is_open = || meeting != Meeting::Question && matches!(self.find(&key), Found::Later);
        let seen = is_open().then(|| self.seen.lock().unwrap_or_else(PoisonError::into_inner));
        // Another thread may have made it while this one waited for the lock.
        let Some(mut seen) = seen.filter(|_| is_open()) else { return self.find(&key) };
        let free = self.made.iter().find(|slot| slot.get().is_none());
        let Some(slot) = free.filter(|_| meeting == Meeting::LongRun || seen.contains(&key)) else {
            seen.truncate(MOST_SEEN - 1);
            seen.push_front(key);
            return Found::Later;
        };
        let made = make(&key);
        self.find(&slot.get_or_init(|| (key, made)).0)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum When {
    Never,
    Hot,
    Always,
    /// Always, and for a [crowded](kern_opt::Gpu::crowded) GPU.
    Crowded,
}

/// The specialised entries of one kernel.
pub struct Specialised<T> {
    kernel: Arc<Kernel>,
    when: When,
    specialiser: OnceLock<Option<Specialiser>>,
    entries: Recurring<Class, T>,
}

impl<T: Send + Sync> Specialised<T> {
    /// Reads `KERN_SPECIALISE`.
    pub fn new(kernel: &Arc<Kernel>, settings: Settings) -> Specialised<T> {
        let when = match std::env::var("KERN_SPECIALISE").as_deref() {
            _ if settings.general_only || !settings.optimise => When::Never,
            Ok("never") => When::Never,
            Ok("always") => When::Always,
            Ok("crowded") => When::Crowded,
            _ => When::Hot,
        };
        Specialised { kernel: kernel.clone(), when, specialiser: OnceLock::new(), entries: Recurring::new() }
    }

    /// The entry for the class of a launch that would otherwise take `generic`. Its guard is the caller's to test.
    pub fn entry(
        &self,
        plan: &Plan,
        generic: &Entry,
        mut target: Target,
        meeting: Meeting,
        finish: impl FnOnce(GpuEntry) -> Option<T>,
    ) -> Found<'_, T> {
        let bytes = (0..plan.signature().params.len()).map(|param| plan.bytes(param)).fold(0, u64::saturating_add);
        if self.when == When::Never || self.when == When::Hot && bytes < TINY_BYTES {
            return Found::Never;
        }
        target.gpu = target.gpu.map(|gpu| if self.when == When::Crowded { gpu.crowded() } else { gpu });
        let symbol = |symbol| plan.symbol(symbol);
        let specialiser = self.specialiser.get_or_init(|| with_deep_stack(|| Specialiser::new(&self.kernel, target)));
        let is_long = |it: &&Specialiser| {
            self.when != When::Hot || bytes >= FEWEST_BYTES || it.iterations(Launch(&symbol)) >= FEWEST_ITERATIONS
        };
        let Some(specialiser) = specialiser.as_ref().filter(is_long) else { return Found::Never };
        let Some(class) = specialiser.class(Launch(&symbol), generic) else { return Found::Never };
        self.entries.meet(class, if self.when == When::Hot { meeting } else { Meeting::LongRun }, |class| {
            let mut gpu = GpuEntry::of(with_deep_stack(|| specialiser.entry(&self.kernel, class, Launch(&symbol)))?);
            gpu.class = Some(class.clone());
            finish(gpu)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meet(recurring: &Recurring<usize, usize>, key: usize, meeting: Meeting) -> Result<usize, &'static str> {
        match recurring.meet(key, meeting, |key| (*key != 0).then_some(10 * key)) {
            Found::Ready(made) => Ok(*made),
            Found::Later => Err("later"),
            Found::Never => Err("never"),
        }
    }

    #[test]
    fn the_second_launch_makes_it_and_a_question_does_not_count() {
        let recurring = Recurring::new();
        let meetings = [Meeting::Question, Meeting::Launch, Meeting::Question, Meeting::Launch, Meeting::Question];
        assert_eq!(
            meetings.map(|it| meet(&recurring, 1, it)),
            [Err("later"), Err("later"), Err("later"), Ok(10), Ok(10)]
        );
        assert_eq!(meet(&recurring, 2, Meeting::LongRun), Ok(20));
    }

    #[test]
    fn a_failure_is_not_tried_again() {
        let recurring = Recurring::new();
        assert_eq!(meet(&recurring, 0, Meeting::LongRun), Err("never"));
        assert!(matches!(recurring.meet(0, Meeting::LongRun, |_| unreachable!()), Found::Never));
    }

    #[test]
    fn keys_that_keep_changing_make_nothing_and_those_that_recur_only_a_few() {
        let recurring = Recurring::new();
        assert!((100..1000).all(|key| meet(&recurring, key, Meeting::Launch) == Err("later")));
        assert_eq!(recurring.seen.lock().unwrap().len(), MOST_SEEN);
        assert_eq!((1..100).filter(|key| meet(&recurring, *key, Meeting::LongRun).is_ok()).count(), MOST_MADE);
        assert_eq!([1, 99].map(|key| meet(&recurring, key, Meeting::Launch)), [Ok(10), Err("never")]);
    }
}
