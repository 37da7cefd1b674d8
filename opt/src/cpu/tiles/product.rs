//! `a @ b`, with a block of the sums in registers.
//!
//! `b` is first packed into panels of a few columns, which stay in the nearest cache while the rows of `a` pass by.
//! If those rows are few, that does not pay, and `b` is read once, row by row.

use kern_ir::tile::{Factors, Tile};
use kern_ir::{BinaryOp, Constant, Float8, Op, Scalar, Stmt, Value};

use super::loops::{Loops, Recipes};

/// With two vectors for each row, the sums hide the latency of `fma` and still fit 16 registers.
const ROWS: u32 = 6;
/// Up to so many rows of `a`, `b` is not packed.
const FEW_ROWS: u32 = 4;
/// The columns of a panel, which two of the widest vectors hold.
const COLUMNS: u32 = 32;
/// How many terms of each sum an iteration adds.
const TERMS: u32 = 4;

/// A matrix of `depth` rows whose columns are cut into panels. Each panel lies in row order.
#[derive(Clone, Copy)]
pub struct Panels {
    pub tile: Tile,
    pub depth: u32,
    pub width: u32,
}

impl Loops {
    pub fn new_panels(&mut self, scalar: Scalar, depth: u32, columns: u32) -> Panels {
        let width = COLUMNS.min(columns.next_power_of_two());
        Panels { tile: self.b.new_tile(scalar, [depth, columns.next_multiple_of(width)]), depth, width }
    }

    pub fn panel_index(&mut self, panels: Panels, row: Value, column: Value) -> Value {
        let panel = self.b.with(BinaryOp::Shr, column, panels.width.ilog2().into());
        let within = self.b.with(BinaryOp::And, column, (panels.width - 1).into());
        let row = self.linear(panel, panels.depth, row);
        self.linear(row, panels.width, within)
    }

    /// The index in a panel that starts at the column `first`.
    pub fn index_from(&mut self, panels: Panels, first: Value, row: Value, lane: Value) -> Value {
        let within = self.linear(row, panels.width, lane);
        self.linear(first, panels.depth, within)
    }

    pub fn product(
        &mut self,
        to: Tile,
        [a, b]: [Tile; 2],
        start: Option<Tile>,
        formats: [Option<Float8>; 2],
        recipes: &Recipes,
    ) {
        let (ty, [rows, columns], depth) = (self.scalar(to), to.shape, a.shape[1]);
        let factors = Factors { scalar: self.scalar(a), formats };
        if let Some(group) = factors.group().filter(|_| ty.is_float()) {
            return self.tensor_product(to, [a, b], start, (factors, group), recipes);
        }
        // Both are copied before any sum is written, since `to` may be one of them.
        let left = self.b.new_tile(ty, a.shape);
        self.make(left, recipes, |this, at| {
            let item = this.item(a, at);
            this.b.cast(item, ty)
        });
        if rows <= FEW_ROWS {
            return self.streamed_product(to, [left, b], start, recipes);
        }
        let right = self.new_panels(ty, depth, columns);
        self.for_items(b.shape, recipes, |this, at| {
            let (item, index) = (this.item(b, at), this.panel_index(right, at.place[0], at.place[1]));
            let item = this.b.cast(item, ty);
            this.set(right.tile, index, 0, item);
        });
        start.inspect(|&start| self.fill(to, start, recipes));
        self.parts(columns, right.width, |this, first, count| {
            this.parts(rows, ROWS, |this, top, height| {
                this.lanes(count, ty.bytes(), false, |this, lane| {
                    let column = this.b.binary(BinaryOp::Add, first, lane);
                    let corner = this.linear(top, columns, column);
                    let sums: Vec<_> = (0..height).map(|row| (row, this.b.kernel.new_var(ty))).collect();
                    for &(row, sum) in &sums {
                        let zero = this.b.constant(Constant::zero(ty));
                        let value = start.map_or(zero, |_| this.read(to, corner, row * columns));
                        this.b.push(Stmt::Set(sum, value));
                    }
                    this.parts(depth, TERMS, |this, k, terms| {
                        let (in_left, in_right) = (this.linear(top, depth, k), this.index_from(right, first, k, lane));
                        for term in 0..terms {
                            let y = this.read(right.tile, in_right, term * right.width);
                            for &(row, sum) in &sums {
                                let (x, old) = (this.read(left, in_left, row * depth + term), this.b.get(sum));
                                let new = this.multiply_add(x, y, old);
                                this.b.push(Stmt::Set(sum, new));
                            }
                        }
                    });
                    for (row, sum) in sums {
                        let value = this.b.get(sum);
                        this.set(to, corner, row * columns, value);
                    }
                })
            })
        });
    }

    /// Adds a few rows of `b` at a time to sums of their own, since `to` may be in `b`.
    fn streamed_product(&mut self, to: Tile, [left, b]: [Tile; 2], start: Option<Tile>, recipes: &Recipes) {
        let (ty, [rows, columns], depth) = (self.scalar(to), to.shape, left.shape[1]);
        let sums = self.b.new_tile(ty, to.shape);
        self.start_sums(sums, start, recipes);
        self.parts(depth, TERMS, |this, k, terms| {
            this.lanes(columns, ty.bytes(), false, |this, column| {
                let factor = |term: u32| {
                    let row = this.b.plus(k, term.into());
                    let item = this.item_at(b, [row, column], recipes);
                    this.b.cast(item, ty)
                };
                let factors: Vec<_> = (0..terms).map(factor).collect();
                for row in 0..rows {
                    let mut sum = this.read(sums, column, row * columns);
                    for (term, &y) in (0..).zip(&factors) {
                        let x = this.read(left, k, row * depth + term);
                        sum = this.multiply_add(x, y, sum);
                    }
                    this.set(sums, column, row * columns, sum);
                }
            })
        });
        self.fill(to, sums, &Recipes::default());
    }

    pub fn start_sums(&mut self, sums: Tile, start: Option<Tile>, recipes: &Recipes) {
        match start {
            Some(start) => self.fill(sums, start, recipes),
            None => self.make(sums, recipes, |this, _| this.b.constant(Constant::zero(this.scalar(sums)))),
        }
    }

    pub fn multiply_add(&mut self, x: Value, y: Value, sum: Value) -> Value {
        let ty = self.b.type_of(sum);
        if ty.is_float() {
            return self.b.define(ty, Op::Fma(x, y, sum));
        }
        let product = self.b.binary(BinaryOp::Mul, x, y);
        self.b.binary(BinaryOp::Add, sum, product)
    }
}
