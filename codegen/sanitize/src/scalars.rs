//! Which scalars of a parameter's memory are its own, and what the source calls each. The rest are gaps that its
//! strides leave, padding, or fields of another type.

use kern_runtime::Plan;

pub struct Scalars {
    /// Each length with its stride in bytes.
    axes: Vec<(u64, i64)>,
    start: u64,
    size: u64,
    /// For each of one element's scalars, in order: its byte, and the indices and fields that lead to it.
    inner: Vec<(u64, Vec<u64>, String)>,
}

/// The indices of a place in row order.
pub fn indices(shape: &[u64], mut place: u64) -> Vec<u64> {
    let mut indices = shape.to_vec();
    for len in indices.iter_mut().rev() {
        (*len, place) = (place % (*len).max(1), place / (*len).max(1));
    }
    indices
}

impl Scalars {
    pub fn of(plan: &Plan, param: usize) -> Scalars {
        let ((axes, start), scalar) = (plan.axes(param), plan.signature().params[param].element.scalar);
        let mut inner = Vec::new();
        for column in plan.program().interface().parts[param].ty.columns().iter().filter(|it| it.ty.widest() == scalar)
        {
            let shape: Vec<_> = column.ty.shape().into_iter().map(u64::from).collect();
            inner
                .extend((0..).zip(column.offsets()).map(|(at, byte)| (byte, indices(&shape, at), column.path.clone())));
        }
        inner.sort();
        Scalars { axes, start, size: scalar.bytes().into(), inner }
    }

    fn elements(&self) -> u64 {
        self.axes.iter().map(|(len, _)| len).product()
    }

    pub fn count(&self) -> u64 {
        self.elements() * self.inner.len() as u64
    }

    /// The index in memory of the scalar with this place in row order.
    fn index(&self, place: u64) -> usize {
        let (mut element, count) = (place / self.inner.len() as u64, self.inner.len() as u64);
        let mut byte = self.start + self.inner[(place % count) as usize].0;
        for &(len, stride) in self.axes.iter().rev() {
            (byte, element) = (byte.wrapping_add_signed((element % len) as i64 * stride), element / len);
        }
        (byte / self.size) as usize
    }

    pub fn into_indices(self) -> impl Iterator<Item = usize> {
        (0..self.count()).map(move |place| self.index(place))
    }

    /// The indices of the scalar with this index in memory, and the fields that follow the first few of them.
    pub fn name(&self, index: usize) -> Option<(Vec<u64>, &str, &[u64])> {
        let place = (0..self.count()).find(|place| self.index(*place) == index)?;
        let (shape, count): (Vec<_>, _) = (self.axes.iter().map(|(len, _)| *len).collect(), self.inner.len() as u64);
        let (_, items, path) = &self.inner[(place % count) as usize];
        Some((indices(&shape, place / count), path, items))
    }
}
