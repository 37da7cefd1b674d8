//! Small temporaries that stay with their stream between runs. Giving one back to the pool is work for the stream,
//! which a short host function would notice.

use std::sync::{Mutex, MutexGuard, PoisonError};

use kern_runtime::Result;

/// The size of each, and how many a device has at most.
pub const BYTES: usize = 64 << 10;
const MOST: usize = 16;

struct Spare {
    address: u64,
    /// The only one that uses it, so that its uses are in order.
    stream: u64,
    is_taken: bool,
}

#[derive(Default)]
pub struct Spares(Mutex<Vec<Spare>>);

impl Spares {
    fn all(&self) -> MutexGuard<'_, Vec<Spare>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One of the stream with this id, or else a new one if there is room.
    pub fn take(&self, stream: u64, allocate: impl FnOnce() -> Result<Option<u64>>) -> Result<Option<u64>> {
        let mut all = self.all();
        if let Some(spare) = all.iter_mut().find(|spare| spare.stream == stream && !spare.is_taken) {
            spare.is_taken = true;
            return Ok(Some(spare.address));
        }
        let address = if all.len() < MOST { allocate()? } else { None };
        all.extend(address.map(|address| Spare { address, stream, is_taken: true }));
        Ok(address)
    }

    /// It says whether the memory was one of these.
    pub fn give_back(&self, address: u64) -> bool {
        self.all().iter_mut().find(|spare| spare.address == address).map(|spare| spare.is_taken = false).is_some()
    }
}

#[test]
fn a_spare_serves_one_stream_and_one_user_at_a_time() {
    let (spares, mut addresses) = (Spares::default(), 1..);
    let mut take = |stream| spares.take(stream, || Ok(addresses.next())).unwrap();
    assert_eq!([take(7), take(7)], [Some(1), Some(2)]);
    assert!(spares.give_back(1) && !spares.give_back(99));
    assert_eq!([take(8), take(7)], [Some(3), Some(1)]);
    assert_eq!((0..100).filter_map(take).count(), MOST - 3);
}
