//! From an array's strides to the variant that can use it where it is, or else to the reason for a copy.

use kern_ir::interface::Stride;

use super::{Footprint, HostProgram};
use crate::{Array, Error, Result};

/// An array as its owner has it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct View<'a> {
    /// Its address is that of its first element.
    pub array: Array<'a>,
    /// In bytes, for each axis of its shape. There are none if it is in row order.
    pub strides: &'a [i64],
    /// Why its memory does not hold what the parameter takes, as with a foreign byte order.
    pub foreign: Option<&'a str>,
}

/// One of the kernel's axes of an array: its length, and its stride in scalars.
pub(crate) type Step = (u64, i64);

impl<'a> View<'a> {
    pub fn new(array: Array<'a>, strides: &'a [i64], foreign: Option<&'a str>) -> View<'a> {
        View { array, strides, foreign }
    }

    fn footprint(&self) -> Option<(i128, Footprint)> {
        let footprint = Footprint::new(self.array.scalar.bytes().into(), self.array.shape, self.strides)?;
        Some((i128::from(self.array.address) - i128::from(footprint.start()), footprint))
    }
}

/// The one axis that several are, if they lie evenly.
fn joined(axes: &[Step]) -> Option<Step> {
    let one = (1u64, axes.last().map_or(0, |(_, stride)| *stride));
    axes.iter().rev().filter(|(len, _)| *len != 1).try_fold(one, |(count, least), &(len, stride)| match count {
        1 => Some((len, stride)),
        _ => (i128::from(stride) == i128::from(least) * i128::from(count)).then_some((count.checked_mul(len)?, least)),
    })
}

/// What a variant can know of these strides, for elements of `count` scalars.
fn kinds(axes: &[Step], count: u32) -> Vec<Stride> {
    let (mut dense, mut kinds) = (i128::from(count), vec![Stride::Unit; axes.len()]);
    for (axis, &(len, stride)) in axes.iter().enumerate().rev() {
        kinds[axis] = match i128::from(stride) {
            stride if len > 1 && stride != dense => {
                dense = stride;
                if stride < 0 { Stride::Any } else { Stride::Forward }
            }
            _ if axis + 1 == axes.len() => Stride::Unit,
            _ => Stride::Nested,
        };
        dense = dense.saturating_mul(len.into());
    }
    kinds
}

impl HostProgram {
    /// The strides that a variant needs for this array, if it is not dense. The inner error is why none can take it.
    pub fn layout<'v>(&self, param: usize, view: &View<'v>) -> Result<Result<Option<Vec<Stride>>, &'v str>> {
        if let Some(reason) = view.foreign {
            return Ok(Err(reason));
        }
        self.check_type(param, view.array)?;
        let is_aligned = view.array.address.is_multiple_of(view.array.scalar.bytes().into());
        if view.array.shape.contains(&0) || view.strides.is_empty() && is_aligned {
            return Ok(Ok(None));
        }
        let is_dense = |kinds: &[Stride]| kinds.iter().all(|kind| matches!(kind, Stride::Unit | Stride::Nested));
        let kinds = self.axes(param, view.array, view.strides).map(|axes| kinds(&axes, self.elements[param].count()));
        Ok(kinds.map(|kinds| Some(kinds).filter(|kinds| !is_dense(kinds))))
    }

    /// The axes by which the kernel indexes an array that has its parameter's type and rank.
    pub(crate) fn axes(&self, param: usize, array: Array, strides: &[i64]) -> Result<Vec<Step>, &'static str> {
        let unit = i64::from(array.scalar.bytes());
        let axes = array.shape.iter().copied().zip(strides.iter().copied());
        if !array.address.is_multiple_of(unit as u64) || axes.clone().any(|(len, stride)| len > 1 && stride % unit != 0)
        {
            return Err("its elements are not aligned");
        }
        let axes: Vec<Step> = axes.map(|(len, stride)| (len, stride / unit)).collect();
        if axes.len() != array.shape.len() {
            return Err("it lacks a stride for some axis");
        }
        let (outer, inner) = axes.split_at(axes.len() - self.elements[param].shape.len());
        if !matches!(joined(inner), Some((1, _) | (_, 1))) {
            return Err("the numbers of one element are not side by side");
        }
        let own = (0..self.interface.parts[param].lengths.len()).map(|index| self.axis(param, index));
        let own = own.map(|axis| joined(&outer[axis.among(outer.len())])).collect::<Option<_>>();
        own.ok_or("the axes that `..` joins do not lie evenly")
    }

    /// Refuses overlaps among arrays of which a plan will see only copies. `views` has one for each parameter.
    pub fn check_originals(&self, views: &[Option<View>], copied: &[usize]) -> Result<()> {
        for &param in copied {
            let Some((view, (at, own))) = views[param].and_then(|view| Some((view, view.footprint()?))) else {
                continue;
            };
            if self.signature.params[param].is_writable() && view.array.writable && own.repeats() {
                return Err(Error::Usage(self.repeat_refusal(param)));
            }
            let meets = |rival: &usize| {
                let theirs = views[*rival].filter(|theirs| theirs.array.location == view.array.location);
                theirs.and_then(|theirs| theirs.footprint()).is_some_and(|(low, theirs)| own.meets(&theirs, low - at))
            };
            if let Some(rival) = self.rivals(param).find(meets) {
                return Err(self.refuse_overlap(param, rival));
            }
        }
        Ok(())
    }
}
