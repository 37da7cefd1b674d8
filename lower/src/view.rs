//! Views of memory arrays, and the checks that making one takes.

use std::rc::Rc;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_ir::{self as ir, BinaryOp, FaultKind, Loc, Scalar};
use kern_typeck::tree::Expr;
use kern_typeck::types::Type;

use super::memory::Region;
use super::place::Place;
use super::{Frame, Halt, Lowered, Lowering, Val};

/// A memory array: its first element and its dimensions.
#[derive(Clone)]
pub struct View {
    pub region: Region,
    pub dims: Vec<ir::Value>,
    /// How many elements lie between two neighbours along each axis. With none, it is dense and in row order.
    pub strides: Option<Vec<ir::Value>>,
    /// If only its host gave it strides: whether each axis and the next could be one.
    pub nested: Option<Vec<bool>>,
}

impl View {
    pub fn dense(region: Region, dims: Vec<ir::Value>) -> View {
        View { region, dims, strides: None, nested: None }
    }

    /// What is left of it at one index of an axis.
    fn without(&self, axis: usize, region: Region) -> View {
        let rest = |all: &Vec<_>| [&all[..axis], &all[axis + 1..]].concat();
        let nested = self.nested.as_ref().map(|nested| nested[1..].to_vec());
        View { region, dims: rest(&self.dims), strides: self.strides.as_ref().map(rest), nested }
    }

    /// The element, if it has no axes left.
    pub fn into_place(self) -> Place {
        if self.dims.is_empty() { Place::Region(self.region) } else { Place::Value(Val::View(Rc::new(self))) }
    }
}

impl Lowering<'_> {
    /// The region `distance` values further on, which is only allowed if `condition` holds.
    fn advance(
        &mut self,
        region: &Region,
        distance: ir::Value,
        condition: ir::Value,
        text: &str,
        shown: &[ir::Value],
        loc: Loc,
    ) -> Region {
        let mut region = Region { index: self.b.binary(BinaryOp::Add, region.index, distance), ..region.clone() };
        if region.checked {
            let passed = self.check(condition, FaultKind::Bounds, text, shown, loc);
            region.allowed = self.b.binary(BinaryOp::And, region.allowed, passed);
        }
        region
    }

    fn step(
        &mut self,
        region: &Region,
        index: ir::Value,
        [len, stride]: [ir::Value; 2],
        array: &Expr,
        loc: Loc,
    ) -> Region {
        let at = self.b.cast(index, Scalar::I64);
        let (inside, distance) = (self.b.binary(BinaryOp::Below, at, len), self.b.binary(BinaryOp::Mul, at, stride));
        let text = format!("index {{}} is out of bounds for {} of length {{}}", self.described(region, array));
        self.advance(region, distance, inside, &text, &[index, len], loc)
    }

    pub(super) fn product(&mut self, factors: &[ir::Value]) -> ir::Value {
        factors.iter().fold(self.b.constant(1i64), |product, factor| self.b.binary(BinaryOp::Mul, product, *factor))
    }

    pub(super) fn stride(&mut self, view: &View, axis: usize) -> ir::Value {
        view.strides.as_ref().map_or_else(|| self.product(&view.dims[axis + 1..]), |strides| strides[axis])
    }

    /// The same view with its strides spelt out, so that they may change.
    pub(super) fn strided(&mut self, view: &View) -> View {
        let strides = Some((0..view.dims.len()).map(|axis| self.stride(view, axis)).collect());
        View { strides, nested: None, ..view.clone() }
    }

    /// The same view without its host's strides, if they no longer say anything.
    fn simplest(&self, view: View) -> View {
        let (Some(nested), Some(strides)) = (&view.nested, &view.strides) else { return view };
        let is_dense = nested.iter().rev().skip(1).all(|nested| *nested)
            && strides.last().is_none_or(|last| self.b.as_constant(*last) == Some(1i64.into()));
        if is_dense { View::dense(view.region, view.dims) } else { view }
    }

    /// The view at one index of an axis.
    pub(super) fn fix(&mut self, view: &View, axis: usize, index: ir::Value, array: &Expr, loc: Loc) -> View {
        let view = if axis == 0 { view } else { &self.strided(view) };
        let stride = self.stride(view, axis);
        let region = self.step(&view.region, index, [view.dims[axis], stride], array, loc);
        self.simplest(view.without(axis, region))
    }

    pub(super) fn transpose(&mut self, view: &View) -> View {
        let (mut view, last) = (self.strided(view), view.dims.len() - 1);
        [&mut view.dims].into_iter().chain(&mut view.strides).for_each(|all| all.swap(last - 1, last));
        view
    }

    /// Joins all axes but the last `kept`.
    pub(super) fn flatten(&mut self, view: &View, kept: usize, span: Span, frame: &Frame) -> Lowered<View> {
        let joined = view.dims.len() - kept;
        if kept == 0 || joined > 1 {
            self.require_one_row(view, joined, span, frame)?;
        }
        let dims = [&[self.product(&view.dims[..joined])], &view.dims[joined..]].concat();
        let zero = view.strides.as_ref().map(|_| self.b.constant(0i64));
        let strides = view.strides.as_ref().map(|own| zero.iter().chain(own).skip(joined).copied().collect());
        let nested = view.nested.as_ref().map(|own| [true].iter().chain(own).skip(joined).copied().collect());
        Ok(View { region: view.region.clone(), dims, strides, nested })
    }

    /// Requires that the first `axes` axes could be one.
    pub(super) fn require_one_row(&mut self, view: &View, axes: usize, span: Span, frame: &Frame) -> Lowered<()> {
        match &view.nested {
            _ if view.strides.is_none() => return Ok(()),
            Some(nested) if nested[..axes.saturating_sub(1)].iter().all(|nested| *nested) => return Ok(()),
            Some(_) => {
                let storage = &self.b.kernel.buffer(view.region.columns[0]).storage;
                let &ir::Storage::Param(param) = storage else { return Err(Halt::bug()) };
                return Err(Halt::NeedsCopy(param as usize));
            }
            None => {}
        }
        let error = Diagnostic::new(Code::Mismatch, self.user_span(span, frame), "this view cannot be seen as one row")
            .here("its elements have gaps between them, or are in another order")
            .help("`flat`, `reshape` and `..n` take no `#[strided]` array, and no view made by `transpose` or by a range that is not the last index");
        Err(error.into())
    }

    /// An item of a value array of `len` that lies in memory.
    pub(super) fn index_region(
        &mut self,
        region: &Region,
        index: ir::Value,
        len: i64,
        array: &Expr,
        span: Span,
        frame: &Frame,
    ) -> Region {
        let (len, one, loc) = (self.b.constant(len), self.b.constant(1i64), self.loc(span, frame));
        if let (Some(at), Type::Array(item, _)) = (&region.interleaved, &array.ty) {
            let (zero, interleaved) = (self.b.constant(0i64), Some(at.item(self.b.cast(index, Scalar::I64), item)));
            return Region { interleaved, ..self.step(region, index, [len, zero], array, loc) };
        }
        let first = Region { index: self.b.binary(BinaryOp::Mul, region.index, len), ..region.clone() };
        self.step(&first, index, [len, one], array, loc)
    }

    /// `view[start..end]` along an axis, with the bounds as they were written.
    pub(super) fn slice(
        &mut self,
        view: &View,
        axis: usize,
        bounds: &[ir::Value],
        inclusive: bool,
        array: &Expr,
        loc: Loc,
    ) -> View {
        let view = if axis == 0 { view } else { &self.strided(view) };
        let (len, zero) = (view.dims[axis], self.b.constant(0i64));
        let shown = [bounds[0], bounds.get(1).copied().unwrap_or(len), len];
        let [start, last] = [shown[0], shown[1]].map(|bound| self.b.cast(bound, Scalar::I64));
        let extra = self.b.constant(i64::from(inclusive));
        let end = self.b.binary(BinaryOp::Add, last, extra);
        let mut pairs = vec![(zero, start), (start, end), (end, len)];
        // `0..=-1` is empty, but the greatest `u64` has those bits too.
        if inclusive && self.b.type_of(shown[1]) == Scalar::U64 {
            pairs.push((zero, last));
        }
        let ordered: Vec<_> = pairs.into_iter().map(|(a, b)| self.b.binary(BinaryOp::Le, a, b)).collect();
        let (inside, stride) = (self.all_of(ordered), self.stride(view, axis));
        let distance = self.b.binary(BinaryOp::Mul, start, stride);
        let dots = if inclusive { "..=" } else { ".." };
        let text = format!(
            "the slice {{}}{dots}{{}} is out of bounds for {} of length {{}}",
            self.described(&view.region, array)
        );
        let region = self.advance(&view.region, distance, inside, &text, &shown, loc);
        let mut view = View { region, ..view.clone() };
        view.dims[axis] = self.b.binary(BinaryOp::Sub, end, start);
        view
    }

    pub(super) fn reshape(&mut self, view: &View, shown: &[ir::Value], array: &Expr, loc: Loc) -> View {
        let dims: Vec<_> = shown.iter().map(|dim| self.b.cast(*dim, Scalar::I64)).collect();
        let (zero, mut conditions) = (self.b.constant(0i64), Vec::new());
        let mut size = dims[0];
        for (axis, dim) in dims.iter().enumerate() {
            conditions.push(self.b.binary(BinaryOp::Le, zero, *dim));
            if axis > 0 {
                let overflow = self.b.binary(BinaryOp::MulHi, size, *dim);
                size = self.b.binary(BinaryOp::Mul, size, *dim);
                conditions
                    .extend([self.b.binary(BinaryOp::Eq, overflow, zero), self.b.binary(BinaryOp::Le, zero, size)]);
            }
        }
        let own = self.product(&view.dims);
        conditions.push(self.b.binary(BinaryOp::Eq, size, own));
        let text = format!(
            "{} has {{}} elements, and cannot be reshaped to {}",
            self.described(&view.region, array),
            vec!["{}"; dims.len()].join(" x ")
        );
        let fits = self.all_of(conditions);
        let passed = self.check(fits, FaultKind::Shape, &text, &[&[own], shown].concat(), loc);
        let allowed = self.b.binary(BinaryOp::And, view.region.allowed, passed);
        let dense = View::dense(Region { allowed, ..view.region.clone() }, dims);
        let Some(&[.., step]) = view.strides.as_deref() else { return dense };
        let strides = self.strided(&dense).strides.into_iter().flatten();
        let strides = Some(strides.map(|stride| self.b.binary(BinaryOp::Mul, stride, step)).collect());
        View { strides, nested: Some(vec![true; shown.len()]), ..dense }
    }

    /// The first of `count` neighbouring elements, with one check.
    pub(super) fn run_of(&mut self, view: &View, index: ir::Value, count: i64, array: &Expr, loc: Loc) -> Region {
        let (at, zero, count_value) = (self.b.cast(index, Scalar::I64), self.b.constant(0i64), self.b.constant(count));
        let last = self.b.binary(BinaryOp::Sub, view.dims[0], count_value);
        let ordered = [(zero, at), (at, last)].map(|(a, b)| self.b.binary(BinaryOp::Le, a, b));
        let inside = self.all_of(ordered);
        let text = format!(
            "{count} elements from index {{}} are out of bounds for {} of length {{}}",
            self.described(&view.region, array)
        );
        let distance = view.strides.as_ref().map_or(at, |strides| self.b.binary(BinaryOp::Mul, at, strides[0]));
        self.advance(&view.region, distance, inside, &text, &[index, view.dims[0]], loc)
    }
}
