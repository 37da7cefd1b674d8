//! `a @ b` by the rule of the tensor cores, which [`kern_ir::tile::dot`] states, in five operations for each term.
//!
//! Each operand's group is first scaled by its greatest exponent. A step then needs `E`, the greatest exponent of a
//! term. One `fma` for each term finds it: where a group has fewer than `2^R` terms, the sum of `2^(R * exponent)`
//! lies between `2^(R * E)` and `2^(R * (E + 1))`. Each term is then multiplied, scaled, cut to an `i32` and added.
//!
//! An item for which that could go wrong takes the step as it is stated: one near the ends of `f32`, one that is not
//! finite, and one whose terms and sum are all far below what its operands' groups could give.

use kern_ir::BinaryOp::{Add, And, Below, Eq, Le, Lt, Max, Min, Mul, Or, Shl, Shr, Sub};
use kern_ir::Scalar::{F32, I32};
use kern_ir::tile::{Factors, Tile, dot, widen};
use kern_ir::{Access, Builder, Constant, Op, Stmt, UnaryOp, Unroll, Value, walk_mut};

use super::loops::{Loops, Recipes};
use super::product::Panels;

/// The exponents that stand for a zero, and for a number too large for the quick way.
const ZERO: i64 = -300;
const HUGE: i64 = 1000;
/// The `E` for which each power of two of a step, and its result, is a normal `f32`.
const LEAST: i64 = -100;
const GREATEST: i64 = 120;
/// The powers that find `E` reach so many binades to either side of 1.
const REACH: i64 = 60;
/// A factor so far below its group's greatest is in no term that the quick way keeps a bit of. It becomes 0.
const NEGLIGIBLE: i64 = -52;

/// One operand, with `k` going down its panels.
#[derive(Clone, Copy)]
struct Side {
    raw: Panels,
    scaled: Panels,
    powers: Panels,
    /// The greatest exponent of each group.
    tops: Panels,
}

fn bits(b: &mut Builder, x: Value) -> Value {
    b.define(I32, Op::Bitcast(x))
}

/// The stored exponent of an `f32`, with its bias.
fn field(b: &mut Builder, x: Value) -> Value {
    let bits = bits(b, x);
    let upper = b.with(Shr, bits, 23);
    b.with(And, upper, 255)
}

/// `2^(sign * exponent + more)`.
fn power(b: &mut Builder, sign: i64, exponent: Value, more: i64) -> Value {
    let (bias, signed) = (b.int(I32, (127 + more).into()), b.with(Mul, exponent, sign.abs()));
    let field = b.binary(if sign < 0 { Sub } else { Add }, bias, signed);
    let bits = b.with(Shl, field, 23);
    b.define(F32, Op::Bitcast(bits))
}

fn clamp(b: &mut Builder, x: Value, least: i64, greatest: i64) -> Value {
    let above = b.with(Max, x, least);
    b.with(Min, above, greatest)
}

/// `R`, and how far below the greatest of its group a factor's exponent is still told exactly.
fn radix_and_span(group: u32) -> (i64, i64) {
    let radix = i64::from(group.ilog2()) + 1;
    (radix, 2 * REACH / radix)
}

impl Loops {
    pub fn tensor_product(
        &mut self,
        to: Tile,
        operands: [Tile; 2],
        start: Option<Tile>,
        rule: (Factors, u32),
        recipes: &Recipes,
    ) {
        let [left, right] = [0, 1].map(|side| self.prepare(operands[side], side, rule, recipes));
        self.start_sums(to, start, recipes);
        let [rows, columns] = to.shape;
        self.parts(columns, right.raw.width, |this, first, count| {
            this.parts(right.tops.depth, 1, |this, group, _| {
                // The rows' steps do not wait for each other.
                this.parts(rows, 1, |this, row, _| {
                    this.lanes(count, 4, true, |this, lane| {
                        let (k, column) = (this.b.with(Mul, group, rule.1.into()), this.b.binary(Add, first, lane));
                        let index = this.linear(row, columns, column);
                        let places = [this.panel_index(left.raw, k, row), this.index_from(right.raw, first, k, lane)];
                        let tops =
                            [this.panel_index(left.tops, group, row), this.index_from(right.tops, first, group, lane)];
                        let sum = this.read(to, index, 0);
                        let sum = this.step([left, right], places, tops, sum, rule);
                        this.set(to, index, 0, sum);
                    })
                })
            })
        });
    }

    fn prepare(&mut self, tile: Tile, side: usize, (factors, group): (Factors, u32), recipes: &Recipes) -> Side {
        let (len, columns) = (tile.shape[1 - side], tile.shape[side]);
        let (depth, (radix, span)) = (len.next_multiple_of(group), radix_and_span(group));
        let [raw, scaled, powers] = [factors.scalar, F32, F32].map(|ty| self.new_panels(ty, depth, columns));
        let tops = self.new_panels(I32, depth / group, columns);
        if depth > len {
            self.make(raw.tile, recipes, |this, _| this.b.constant(Constant::zero(factors.scalar)));
        }
        self.for_items(tile.shape, recipes, |this, at| {
            let (item, index) = (this.item(tile, at), this.panel_index(raw, at.place[1 - side], at.place[side]));
            this.set(raw.tile, index, 0, item);
        });
        self.parts(tops.depth, 1, |this, number, _| {
            this.lanes(columns, 4, false, |this, column| {
                let k = this.b.with(Mul, number, group.into());
                let (index, top) = (this.panel_index(raw, k, column), this.b.kernel.new_var(I32));
                let [zero, huge] = [ZERO, HUGE].map(|number| this.b.int(I32, number.into()));
                let nothing = this.b.constant(Constant::zero(F32));
                let read = |this: &mut Self, i: Value| {
                    let index = this.linear(i, raw.width, index);
                    let (x, b) = (this.read(raw.tile, index, 0), &mut this.b);
                    let x = widen(b, x, factors.formats[side], F32);
                    let (is_zero, field) = (b.binary(Eq, x, nothing), field(b, x));
                    let exponent = b.with(Sub, field, 127);
                    (index, x, is_zero, b.with(Max, exponent, factors.least_exponent(side)))
                };
                this.b.push(Stmt::Set(top, zero));
                this.parts(group, 1, |this, i, _| {
                    let ((_, _, is_zero, exponent), b) = (read(this, i), &mut this.b);
                    let (own, old) = (b.select(is_zero, zero, exponent), b.get(top));
                    let new = b.binary(Max, old, own);
                    b.push(Stmt::Set(top, new));
                });
                let top = this.b.get(top);
                let (fits, near) = (this.b.with(Le, top, GREATEST), clamp(&mut this.b, top, -126, GREATEST));
                let (top, scale) = (this.b.select(fits, top, huge), power(&mut this.b, -1, near, 0));
                let at = this.panel_index(tops, number, column);
                this.set(tops.tile, at, 0, top);
                this.parts(group, 1, |this, i, _| {
                    let ((index, x, is_zero, exponent), b) = (read(this, i), &mut this.b);
                    let below = b.binary(Sub, exponent, top);
                    let is_negligible = b.with(Lt, below, NEGLIGIBLE);
                    let (x, told) = (b.select(is_negligible, nothing, x), clamp(b, below, -span, 0));
                    let (x, power) = (b.binary(Mul, x, scale), power(b, radix, told, REACH));
                    let power = b.select(is_zero, nothing, power);
                    this.set(scaled.tile, index, 0, x);
                    this.set(powers.tile, index, 0, power);
                });
            })
        });
        Side { raw, scaled, powers, tops }
    }

    /// Adds one group of terms to `sum`. `places` has each side's index of the group's first factor.
    fn step(
        &mut self,
        sides: [Side; 2],
        places: [Value; 2],
        tops: [Value; 2],
        sum: Value,
        (factors, group): (Factors, u32),
    ) -> Value {
        let ((radix, span), kept) = (radix_and_span(group), factors.kept_bits());
        let pair = |this: &mut Self, of: fn(Side) -> Panels, k: u32| {
            [0, 1].map(|side| this.read(of(sides[side]).tile, places[side], k * sides[side].raw.width))
        };
        let nothing = self.b.constant(Constant::zero(F32));
        let mut chains = [nothing; 2];
        for k in 0..group {
            let ([x, y], chain) = (pair(self, |side| side.powers, k), &mut chains[k as usize % 2]);
            *chain = self.multiply_add(x, y, *chain);
        }
        let ([x, y], b) = ([0, 1].map(|side| self.read(sides[side].tops.tile, tops[side], 0)), &mut self.b);
        let (base, powers) = (b.binary(Add, x, y), b.binary(Add, chains[0], chains[1]));
        let powers = bits(b, powers);
        // The field less that of the least power, divided by the radix.
        let terms = [(Shr, 23), (Sub, 127 - 2 * REACH), (Mul, 65535 / radix + 1), (Shr, 16), (Sub, 2 * span)];
        let terms = terms.into_iter().fold(powers, |x, (op, number)| b.with(op, x, number));
        let (own, biased) = (field(b, sum), b.with(Add, base, 127));
        let own = b.binary(Sub, own, biased);
        // `E`, less the groups' own exponents. Past `kept + 3`, no term has a bit left.
        let relative = b.binary(Max, terms, own);
        let (top, near) = (b.binary(Add, relative, base), b.with(Min, relative, kept + 3));
        let scale = power(b, -1, near, kept);
        let mut total = b.int(I32, 0);
        for k in 0..group {
            let ([x, y], b) = (pair(self, |side| side.scaled, k), &mut self.b);
            let product = b.binary(Mul, x, y);
            let units = b.binary(Mul, product, scale);
            let units = b.cast(units, I32);
            total = b.binary(Add, total, units);
        }

        let b = &mut self.b;
        let near = clamp(b, top, LEAST, GREATEST);
        let (down, up) = (power(b, -1, near, kept), power(b, 1, near, -kept));
        let units = b.binary(Mul, sum, down);
        let units = b.cast(units, I32);
        let whole = b.binary(Add, total, units);
        // Without its 25th bit, an integer rounds towards zero.
        let size = b.unary(UnaryOp::Abs, whole);
        let dropped = b.with(Shr, size, 24);
        let others = b.unary(UnaryOp::Not, dropped);
        let size = b.binary(And, size, others);
        let size = b.cast(size, F32);
        let size = b.binary(Mul, size, up);
        let (size, sign) = (bits(b, size), b.with(And, whole, i32::MIN.into()));
        let size = b.with(And, size, -1 << (23 - kept.min(23)));
        let quick = b.binary(Or, size, sign);
        let (quick, result) = (b.define(F32, Op::Bitcast(quick)), b.kernel.new_var(F32));
        b.push(Stmt::Set(result, quick));

        let (least, magnitude) = (b.int(I32, (-span).into()), b.unary(UnaryOp::Abs, total));
        let usual = [b.binary(Lt, least, relative), b.binary(Eq, near, top), b.with(Below, magnitude, 31 << 26)];
        let empty = [b.with(Eq, powers, 0), b.binary(Eq, sum, nothing), b.with(Lt, base, HUGE / 2)];
        let [usual, empty] = [usual, empty].map(|all| all[1..].iter().fold(all[0], |x, &y| b.binary(And, x, y)));
        let is_right = b.binary(Or, usual, empty);
        let is_wrong = b.unary(UnaryOp::Not, is_right);
        b.open();
        let accesses = [0, 1].map(|side| self.access(sides[side].raw.tile, places[side], 0));
        let exact = dot(&mut self.b, factors, group, sum, self.loc, |b, k| {
            [0, 1].map(|side| {
                let distance = b.with(Mul, k, sides[side].raw.width.into());
                let index = b.binary(Add, places[side], distance);
                b.load(Access { index, ..accesses[side] })
            })
        });
        let mut slow = self.b.close();
        walk_mut(&mut slow, &mut |stmt| {
            if let Stmt::For(counted) = stmt {
                counted.unroll = Unroll::By(1);
            }
        });
        slow.push(Stmt::Set(result, exact));
        self.b.push(Stmt::If { condition: is_wrong, then: slow, otherwise: Vec::new(), loc: self.loc });
        self.b.get(result)
    }
}
