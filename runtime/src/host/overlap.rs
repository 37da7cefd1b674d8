//! Whether arrays with strides share a byte. `c/views.h` is the same in C.
//!
//! That is whether `a * x + b * y + ..` can fall in a range, for bounded `x`, `y` and so on. A search that takes the
//! largest stride first has only one or two values to try for each, unless the strides interleave.

/// A search that takes more steps than this counts as an overlap.
pub(crate) const MOST_STEPS: i64 = 1 << 20;

/// A stride in bytes, and the greatest index along it.
type Axis = (i128, i128);

/// The bytes that an array has, counted from its lowest.
#[derive(Clone, Debug)]
pub struct Footprint {
    /// The largest stride first. None is negative.
    axes: Vec<Axis>,
    /// How many neighbouring bytes are at each index.
    run: i128,
    /// How many bytes lie before the first element.
    start: i128,
}

impl Footprint {
    /// Of scalars of `bytes` each, with a stride in bytes for each axis, or none for row order. It is `None` if there
    /// are no elements, or they are spread over more than 2^63 bytes.
    pub fn new(bytes: u64, shape: &[u64], strides: &[i64]) -> Option<Footprint> {
        let fits = |value: i128| i64::try_from(value).ok().map(i128::from);
        let mut own = Footprint { axes: Vec::new(), run: bytes.into(), start: 0 };
        for (axis, &len) in shape.iter().enumerate().filter(|(_, len)| **len != 1) {
            let last = fits(len.checked_sub(1)?.into())?;
            match strides.get(axis).map(|&stride| i128::from(stride)) {
                Some(stride) => {
                    own.start += fits((-stride * last).max(0))?;
                    own.axes.push((stride.abs(), fits(stride.abs() * last).map(|_| last)?));
                }
                None => own.run = fits(own.run * (last + 1))?,
            }
        }
        fits(own.run + reach(&own.axes))?;
        own.axes.sort_unstable_by(|a, b| b.cmp(a));
        while let Some((stride, last)) = own.axes.pop_if(|(stride, _)| *stride == own.run) {
            own.run += stride * last;
        }
        Some(own)
    }

    /// How many bytes lie before the first element.
    pub fn start(&self) -> u64 {
        self.start as u64
    }

    /// From its lowest byte to the end of its highest.
    pub fn bytes(&self) -> u64 {
        (self.run + reach(&self.axes)) as u64
    }

    /// Whether two indices name the same byte.
    pub fn repeats(&self) -> bool {
        let mut steps = MOST_STEPS;
        // The indices first differ along `axis`, and may differ either way along those after it.
        (0..self.axes.len()).any(|axis| {
            let ((stride, last), rest) = (self.axes[axis], &self.axes[axis + 1..]);
            let axes = [(stride, last - 1)].into_iter().chain(rest.iter().map(|&(stride, last)| (stride, 2 * last)));
            let middle = reach(rest) - stride;
            reaches(&merged(axes.collect()), middle - (self.run - 1), middle + (self.run - 1), &mut steps)
        })
    }

    /// Whether it shares a byte with another, whose lowest lies `distance` bytes after its own.
    pub fn meets(&self, other: &Footprint, distance: i128) -> bool {
        // Counting the other's indices from their ends makes all the terms positive.
        let (middle, axes) = (distance + reach(&other.axes), merged([&self.axes[..], &other.axes].concat()));
        reaches(&axes, middle - (self.run - 1), middle + (other.run - 1), &mut { MOST_STEPS })
    }
}

fn reach(axes: &[Axis]) -> i128 {
    axes.iter().map(|(stride, last)| stride * last).sum()
}

/// Fewer axes with the same sums, the largest stride first.
fn merged(mut axes: Vec<Axis>) -> Vec<Axis> {
    axes.retain(|&(stride, last)| stride > 0 && last > 0);
    axes.sort_unstable();
    axes.dedup_by(|&mut (large, count), (small, last)| {
        let leaves_no_gap = large % *small == 0 && large / *small <= *last + 1;
        *last += if leaves_no_gap { large / *small * count } else { 0 };
        leaves_no_gap
    });
    axes.reverse();
    axes
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Whether some indices give a sum from `low` to `high`.
fn reaches(axes: &[Axis], low: i128, high: i128, steps: &mut i64) -> bool {
    let Some((&(stride, last), rest)) = axes.split_first() else { return low <= 0 && 0 <= high };
    let grain = axes.iter().fold(0, |grain, &(stride, _)| gcd(stride, grain));
    if high < 0 || high / grain * grain < low {
        return false;
    }
    let first = ((low - reach(rest)).max(0) + stride - 1) / stride;
    (first..=last.min(high / stride)).any(|index| {
        *steps -= 1;
        *steps < 0 || reaches(rest, low - index * stride, high - index * stride, steps)
    })
}
