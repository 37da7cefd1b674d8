//! A part of an array, by an offset and strides.

use crate::array::len_of;
use crate::{Error, Result};

/// Which of an array's items a kernel gets: that at the indices `i` is the item `offset + i · strides`.
///
/// ```
/// let module = kern::compile("kernel add(x: i32[n], y: mut i32[n]) threads(n) { y[tid()] += x[tid()]; }")?;
/// let (first, last_upwards) = (kern::View::new(0, &[3], &[2]), kern::View::new(5, &[3], &[-2]));
/// let mut table = [1, 10, 2, 20, 3, 30];
/// module.kernel("add")?.launch().views(&mut table, &[("x", first), ("y", last_upwards)]).run()?;
/// assert_eq!(table, [1, 13, 2, 22, 3, 31]);
/// # Ok::<(), kern::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub(crate) offset: u64,
    pub(crate) shape: Vec<u64>,
    pub(crate) strides: Vec<i64>,
}

impl View {
    pub fn new(offset: u64, shape: &[u64], strides: &[i64]) -> View {
        View { offset, shape: shape.to_vec(), strides: strides.to_vec() }
    }

    /// Refuses one that reaches outside an array of `len` items.
    pub(crate) fn check(&self, len: u64) -> Result<()> {
        let View { offset, shape, strides } = self;
        if shape.len() != strides.len() {
            return Err(Error::usage(format!("the view has {} axes, and {} strides", shape.len(), strides.len())));
        }
        let ends = shape.iter().zip(strides).map(|(&len, &stride)| (i128::from(len) - 1) * i128::from(stride));
        let [low, high] = [i128::min, i128::max]
            .map(|side| ends.clone().map(|end| side(end, 0)).fold(i128::from(*offset), i128::saturating_add));
        if len_of(shape) == Some(0) || low >= 0 && high < len.into() {
            return Ok(());
        }
        Err(Error::usage(format!("the view reaches the items {low} to {high} of an array that has {len}")))
    }

    /// Where each of its items is, in row order. It has passed its [check](View::check).
    pub(crate) fn places(&self) -> impl Iterator<Item = usize> {
        let (mut indices, mut place) = (vec![0; self.shape.len()], self.offset as i64);
        (0..len_of(&self.shape).unwrap_or(0)).map(move |_| {
            let own = place;
            for ((index, &len), &stride) in indices.iter_mut().zip(&self.shape).zip(&self.strides).rev() {
                *index = (*index + 1) % len;
                if *index > 0 {
                    place += stride;
                    break;
                }
                place -= stride * (len - 1) as i64;
            }
            own as usize
        })
    }
}
