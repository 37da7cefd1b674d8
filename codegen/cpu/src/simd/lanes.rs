//! Where each thread of a gang has its scalar.

use std::rc::Rc;

use kern_ir::{Constant, Scalar};

use crate::vir::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// No thread reads it.
    Dead,
    /// A scalar register, plus an offset that wraps in the type. Only [affine](is_affine) types have offsets.
    Scalar(Value, i64),
    /// One item of a vector register.
    Item(Value, u8),
    /// The bits of a constant.
    Const(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lanes {
    pub ty: Scalar,
    pub each: Rc<[Lane]>,
    pub likely: Option<Likely>,
}

/// The same values without vectors, for the usual case: that no clamp, edge or wrap falls inside the gang.
#[derive(Clone, Debug, PartialEq)]
pub struct Likely {
    /// A `bool` that says whether this is such a case.
    pub when: Lane,
    pub each: Rc<[Lane]>,
}

/// Whether a type wraps as its register does, so that adding a constant can wait.
pub fn is_affine(ty: Scalar) -> bool {
    ty.is_int() && ty.bits() >= 32
}

/// How many different scalars in a gang of `width` are still cheaper than vectors.
pub fn scalar_limit(ty: Scalar, width: usize) -> usize {
    (width / if ty.is_float() { 16 } else { 4 }).max(1)
}

pub fn has_items(each: &[Lane]) -> bool {
    each.iter().any(|lane| matches!(lane, Lane::Item(..)))
}

/// The place of `item` in `list`, which gains it if it is new.
pub fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().rposition(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

fn wrap(ty: Scalar, offset: i64) -> i64 {
    if ty.bits() == 32 { i64::from(offset as i32) } else { offset }
}

impl Lane {
    pub const FALSE: Lane = Lane::Const(0);
    pub const TRUE: Lane = Lane::Const(1);

    pub fn int(ty: Scalar, value: i128) -> Lane {
        Lane::Const(Constant::from_int(ty, value).bits)
    }

    pub fn constant(self, ty: Scalar) -> Option<Constant> {
        if let Lane::Const(bits) = self { Some(Constant { ty, bits }) } else { None }
    }

    /// A base without an offset, and the offset. The base of an affine constant is 0.
    pub fn split(self, ty: Scalar) -> (Lane, i64) {
        match self {
            Lane::Scalar(base, offset) => (Lane::Scalar(base, 0), offset),
            Lane::Const(bits) if is_affine(ty) => (Lane::Const(0), wrap(ty, bits as i64)),
            _ => (self, 0),
        }
    }

    /// Adds to a constant or a scalar. Other lanes only take 0.
    pub fn plus(self, ty: Scalar, more: i64) -> Lane {
        match self {
            _ if more == 0 => self,
            Lane::Scalar(base, offset) => Lane::Scalar(base, wrap(ty, offset.wrapping_add(more))),
            Lane::Const(bits) => Lane::Const(Constant::from_bits(ty, bits.wrapping_add(more as u64)).bits),
            _ => self,
        }
    }

    /// Whether this lane of a mask is known to be off.
    pub fn is_off(self) -> bool {
        matches!(self, Lane::Dead | Lane::FALSE)
    }
}

impl Lanes {
    pub fn new(ty: Scalar, each: impl IntoIterator<Item = Lane>) -> Lanes {
        Lanes { ty, each: each.into_iter().collect(), likely: None }
    }

    pub fn repeat(ty: Scalar, lane: Lane, width: usize) -> Lanes {
        Lanes::new(ty, std::iter::repeat_n(lane, width))
    }

    pub fn one(ty: Scalar, lane: Lane) -> Lanes {
        Lanes::new(ty, [lane])
    }

    /// `first`, `first + 1`, and so on.
    pub fn counting(ty: Scalar, first: Lane, width: usize) -> Lanes {
        Lanes::new(ty, (0..width as i64).map(|i| first.plus(ty, i)))
    }

    pub fn width(&self) -> usize {
        self.each.len()
    }

    /// A value of one lane in each of `width`. Any other stays as it is.
    pub fn spread_to(&self, width: usize) -> Lanes {
        if self.width() == 1 && width > 1 { Lanes::repeat(self.ty, self.each[0], width) } else { self.clone() }
    }

    /// The lane that all live lanes are, if there is one.
    pub fn uniform(&self) -> Option<Lane> {
        let mut live = self.each.iter().filter(|&&lane| lane != Lane::Dead);
        let first = *live.next().unwrap_or(&Lane::Const(0));
        live.all(|&lane| lane == first).then_some(first)
    }

    /// Whether the live lanes are sure to differ from each other.
    pub fn are_distinct(&self) -> bool {
        let mut live: Vec<_> =
            self.each.iter().filter(|&&lane| lane != Lane::Dead).map(|lane| lane.split(self.ty)).collect();
        live.sort_unstable();
        live.is_sorted_by(|(a, x), (b, y)| a == b && x < y)
    }

    pub fn constant(&self) -> Option<Constant> {
        self.uniform()?.constant(self.ty)
    }

    /// The lanes without vectors, and the condition under which they are right.
    pub fn scalars(&self) -> Option<(Lane, Lanes)> {
        match &self.likely {
            _ if !has_items(&self.each) => Some((Lane::TRUE, self.clone())),
            Some(Likely { when, each }) => Some((*when, Lanes { ty: self.ty, each: each.clone(), likely: None })),
            None => None,
        }
    }

    /// Moves or drops lanes, without any code.
    pub fn rearranged(&self, lane_at: impl Fn(&[Lane], usize) -> Lane) -> Lanes {
        let moved = |each: &[Lane]| (0..each.len()).map(|i| lane_at(each, i)).collect();
        let likely = self.likely.as_ref().map(|likely| Likely { when: likely.when, each: moved(&likely.each) });
        Lanes { ty: self.ty, each: moved(&self.each), likely }
    }

    /// Dead where `mask` is known to be off.
    pub fn under(&self, mask: &Lanes) -> Lanes {
        if !mask.each.iter().any(|lane| lane.is_off()) {
            return self.clone();
        }
        self.rearranged(|each, i| if mask.each[i].is_off() { Lane::Dead } else { each[i] })
    }

    /// Whether each lane of a mask is known to be on or off.
    pub fn is_static(&self) -> bool {
        self.each.iter().all(|lane| matches!(lane, Lane::Const(_) | Lane::Dead))
    }

    /// The mask of the lanes that may be on.
    pub fn envelope(&self) -> Lanes {
        Lanes::new(Scalar::Bool, self.each.iter().map(|lane| Lane::Const(u64::from(!lane.is_off()))))
    }
}
