//! Permutes each 128 bytes of a shared array in a way of their own, where that spares a warp its bank conflicts.
//!
//! Threads that are a power of two apart, as in a column or a butterfly, then meet different banks.
//!
//! ```text
//! load tile[32 * t]     =>   load tile[32 * t ^ mix(t)]
//! ```

use kern_ir::{Access, BinaryOp, BufferId, Builder, Kernel, Storage, Value, walk};
use rustc_hash::FxHashMap;

use super::warp::{BANK_BYTES, LINE_BYTES, follow};
use crate::Launch;
use crate::writer::rewrite;

/// For each buffer, how many neighbouring scalars stay together.
type Units = FxHashMap<BufferId, u32>;

pub fn swizzle(kernel: Kernel) -> Kernel {
    let mut units = units(&kernel);
    if units.is_empty() {
        return kernel;
    }
    // The arithmetic on an index costs about as much as one round of the banks.
    let before = traffic(&kernel);
    units.retain(|buffer, _| before.get(buffer).is_some_and(|[rounds, requests]| *rounds > 2.0 * requests));
    if !units.is_empty() {
        let after = traffic(&swizzled(kernel.clone(), &units));
        units.retain(|buffer, _| {
            after.get(buffer).is_some_and(|[rounds, requests]| rounds + requests < before[buffer][0])
        });
    }
    if units.is_empty() { kernel } else { swizzled(kernel, &units) }
}

/// The user's shared arrays of whole lines, of which no access spans two aligned words, and which no named operation has.
fn units(kernel: &Kernel) -> Units {
    let mut units = FxHashMap::<BufferId, Option<u32>>::default();
    walk(&kernel.body, &mut |stmt| {
        units.extend(kernel.operation(stmt).iter().flat_map(|operation| &operation.buffers).map(|it| (*it, None)));
        let Some(access) = stmt.access() else { return };
        let (buffer, count) = (kernel.buffer(access.buffer), super::warp::scalars(stmt));
        let Storage::Shared { shape, scratch: false, .. } = &buffer.storage else { return };
        let size = buffer.scalar.bytes();
        let suits = (shape.iter().product::<u32>() * size).is_multiple_of(LINE_BYTES) && count * size <= access.align;
        let unit = units.entry(access.buffer).or_insert(Some(BANK_BYTES / size));
        *unit = unit.filter(|_| suits).map(|unit| unit.max(count.next_power_of_two()));
    });
    units.into_iter().filter_map(|(buffer, unit)| Some((buffer, unit?))).collect()
}

/// For each buffer, how many rounds of the banks a warp takes, and in how many requests.
fn traffic(kernel: &Kernel) -> FxHashMap<BufferId, [f64; 2]> {
    let mut traffic = FxHashMap::<_, [f64; 2]>::default();
    // Places in shared memory seldom depend on the launch, so any will do.
    for request in follow(kernel, Launch(&|_| 4096), [1; 3]).iter().filter(|request| !request.is_guess) {
        let [rounds, requests] = traffic.entry(request.access.buffer).or_default();
        *rounds += request.weight * request.rounds()[0] as f64;
        *requests += request.weight;
    }
    traffic
}

fn swizzled(kernel: Kernel, units: &Units) -> Kernel {
    rewrite(kernel, &mut |b, mut stmt| {
        if let Some(access) = stmt.access_mut()
            && let Some(unit) = units.get(&access.buffer)
        {
            *access = Access { index: place(b, access, *unit), offset: 0, ..*access };
        }
        b.push(stmt);
    })
}

/// A line's units change places by its number, and an odd line is also reversed.
fn place(b: &mut Builder, access: &Access, unit: u32) -> Value {
    use BinaryOp::*;
    let line = LINE_BYTES / b.kernel.buffer(access.buffer).scalar.bytes();
    let index = b.plus(access.index, access.offset.into());
    let number = b.with(Shr, index, line.ilog2().into());
    let is_odd = b.with(And, number, 1);
    let reversal = b.with(Mul, is_odd, -2);
    let mix = b.binary(Xor, number, reversal);
    let scalars = b.with(Mul, mix, unit.into());
    let within = b.with(And, scalars, (line - 1).into());
    b.binary(Xor, index, within)
}
