//! Making a tile kernel ready for the reverse sweep.
//!
//! Its gradient is a tile kernel too, unless it reads back what it writes, uses an atomic's old value, or reduces floats
//! by a function of the user's. Then each block becomes one thread of a flat kernel, which runs the expansions.

use std::sync::Arc;

use kern_ir::tile::{Function, Tile, TileOp, Writer};
use kern_ir::{
    BinaryOp, Block, BufferId, Builder, Float8, Form, Group, Input, Kernel, Loc, Op, Operation, Scalar, Stmt, Value,
    walk, walk_mut,
};
use rustc_hash::FxHashMap;

use crate::code::{Code, gradient_type};
use crate::footprint::footprints;
use crate::hooks::{self, Hooks};

/// Operations on tiles, each with its result in a new tile.
pub trait Tiles: Code {
    fn write_op(&mut self, op: TileOp, loc: Loc) {
        let b = self.b();
        let mut places = std::mem::take(Arc::make_mut(&mut b.kernel.places));
        b.open();
        Writer { b, places: &mut places, loc }.write(op);
        let (body, label) = (b.close(), b.kernel.new_label());
        b.kernel.places = Arc::new(places);
        b.push(Stmt::Scope { label, body });
    }

    fn item_type(&mut self, tile: Tile) -> Scalar {
        self.b().kernel.buffer(tile.buffer).scalar
    }

    fn make(&mut self, scalar: Scalar, shape: [u32; 2], op: impl FnOnce(Tile) -> TileOp) -> Tile {
        let to = self.b().new_tile(scalar, shape);
        self.write_op(op(to), Loc::KERNEL);
        to
    }

    fn function(&mut self, types: &[Scalar], body: impl FnOnce(&mut Self, &[Value]) -> Option<Value>) -> Function {
        let (params, mut result): (Vec<_>, _) = (types.iter().map(|ty| self.b().kernel.new_value(*ty)).collect(), None);
        let body = self.nested(|this| result = body(this, &params));
        Function { params, body, result }
    }

    /// The types of a row, a column and an item of each tile.
    fn item_types(&mut self, from: &[Tile]) -> Vec<Scalar> {
        [Scalar::I64; 2].into_iter().chain(from.iter().map(|tile| self.item_type(*tile))).collect()
    }

    fn map(&mut self, shape: [u32; 2], from: &[Tile], body: impl FnOnce(&mut Self, &[Value]) -> Value) -> Tile {
        let types = self.item_types(from);
        let function = self.function(&types, |this, params| Some(body(this, params)));
        let scalar = function.result.map_or(Scalar::F32, |result| self.b().type_of(result));
        self.make(scalar, shape, |to| TileOp::Map { to, from: from.to_vec(), function })
    }

    fn converted(&mut self, tile: Tile, to: Scalar) -> Tile {
        if self.item_type(tile) == to {
            tile
        } else {
            self.map(tile.shape, &[tile], |this, at| this.b().cast(at[2], to))
        }
    }

    fn plus_tile(&mut self, a: Tile, b: Tile) -> Tile {
        self.map(a.shape, &[a, b], |this, at| this.add(at[2], at[3]))
    }

    /// Adds up each axis that has the length 1 in `shape`.
    fn summed(&mut self, tile: Tile, shape: [u32; 2]) -> Tile {
        [1, 0].into_iter().filter(|axis| shape[*axis] < tile.shape[*axis]).fold(tile, |from, axis| {
            let (scalar, mut shape) = (self.item_type(from), from.shape);
            let function = self.function(&[scalar; 2], |this, pair| Some(this.add(pair[0], pair[1])));
            shape[axis] = 1;
            self.make(scalar, shape, |to| TileOp::Reduce { to, from, axis, function })
        })
    }

    fn transposed(&mut self, from: Tile) -> Tile {
        let scalar = self.item_type(from);
        self.make(scalar, [from.shape[1], from.shape[0]], |to| TileOp::Transpose { to, from })
    }

    /// An 8-bit float is the upper part of an `f16`, once its exponent has five bits.
    fn decoded(&mut self, bits: Value, format: Float8) -> Value {
        let (bits, is_short) = (self.b().cast(bits, Scalar::U16), format.fraction_bits() == 3);
        let (sign, rest) = (self.with(BinaryOp::And, bits, 0x80), self.with(BinaryOp::And, bits, 0x7f));
        let (sign, rest) =
            (self.with(BinaryOp::Shl, sign, 8), self.with(BinaryOp::Shl, rest, if is_short { 7 } else { 8 }));
        let bits = self.b().binary(BinaryOp::Or, sign, rest);
        let half = self.b().define(Scalar::F16, Op::Bitcast(bits));
        let value = self.b().cast(half, Scalar::F32);
        self.with(BinaryOp::Mul, value, if is_short { 256 } else { 1 })
    }

    /// A hook that gives `value` the gradient of `like`.
    fn standing_for(&mut self, like: Value, value: Value) -> Value {
        let b = self.b();
        let (copy, mut operation) = (b.kernel.new_value(b.type_of(value)), Operation::new("convert"));
        let places = Arc::make_mut(&mut b.kernel.places);
        places.extend([places[0].clone(), places[0].clone()]);
        let markers = [2, 1].map(|back| Loc((places.len() - back) as u32));
        operation.constants.push(1);
        b.named(
            operation,
            &[like, value],
            vec![Stmt::Let(copy, Op::AssumeUniform(Group::Warp(1), value))],
            &[copy],
            markers,
        );
        copy
    }
}

impl<T: Code> Tiles for T {}

/// The statements of the operation that a scope holds, if it holds one: a *unit*.
pub fn unit(stmt: &Stmt) -> Option<&[Stmt]> {
    let Stmt::Scope { body, .. } = stmt else { return None };
    matches!(body.first(), Some(Stmt::RequireUniform { .. })).then_some(body)
}

/// The operation in a unit.
pub fn operation(kernel: &Kernel, stmt: &Stmt) -> Option<TileOp> {
    kernel.tile_op(&kernel.named(unit(stmt)?)?)
}

/// Takes each unit out of its scope.
pub fn without_units(block: Block) -> Block {
    let open = |mut stmt: Stmt| match stmt {
        Stmt::Scope { ref mut body, .. } if matches!(body.first(), Some(Stmt::RequireUniform { .. })) => {
            std::mem::take(body)
        }
        _ => {
            stmt.blocks_mut().for_each(|nested| *nested = without_units(std::mem::take(nested)));
            vec![stmt]
        }
    };
    block.into_iter().flat_map(open).collect()
}

/// The operator that a reduction's function is, but for conversions of its floats.
pub fn operator(function: &Function) -> Option<BinaryOp> {
    let mut meanings: FxHashMap<_, _> = function.params.iter().map(|param| (*param, Ok(*param))).collect();
    for stmt in &function.body {
        let meaning = match stmt {
            Stmt::Let(_, Op::Cast(a)) => *meanings.get(a)?,
            Stmt::Let(_, Op::Binary(op, a, b)) if meanings.get(a)?.ok()? != meanings.get(b)?.ok()? => Err(*op),
            _ => return None,
        };
        meanings.insert(stmt.results()[0], meaning);
    }
    meanings.get(&function.result?)?.err()
}

/// Puts each operation in a unit, and gives the greatest and the least item their derivatives.
struct Rewriter {
    b: Builder,
    /// Whether a product is made of plain arithmetic, where its own has bit tricks.
    is_flat: bool,
    /// For the result of a greatest or a least: which it is, and of what tile.
    extremes: FxHashMap<BufferId, (BinaryOp, Tile)>,
    has_users_reduction: bool,
}

impl Rewriter {
    fn run(kernel: &Kernel, is_flat: bool) -> (Kernel, bool) {
        let mut rewriter = Rewriter {
            b: Builder::new(kernel.clone()),
            is_flat,
            extremes: FxHashMap::default(),
            has_users_reduction: false,
        };
        rewriter.block(kernel, &kernel.body);
        (rewriter.b.finish(), rewriter.has_users_reduction)
    }

    fn block(&mut self, old: &Kernel, mut block: &[Stmt]) {
        while let [first, ..] = block {
            let named = old.named(block);
            let len = named.as_ref().map_or(1, |named| named.expansion.len() + 2);
            match (named.and_then(|named| old.tile_op(&named)), first) {
                (Some(op), Stmt::RequireUniform { loc, .. }) => self.operation(op, *loc),
                _ if len > 1 => self.b.extend(block[..len].to_vec()),
                _ => {
                    let mut stmt = kern_opt::head(first);
                    for (new, nested) in stmt.blocks_mut().zip(first.blocks()) {
                        self.b.open();
                        self.block(old, nested);
                        *new = self.b.close();
                    }
                    self.b.push(stmt);
                }
            }
            block = &block[len..];
        }
    }

    fn operation(&mut self, op: TileOp, loc: Loc) {
        let b = &mut self.b;
        match op {
            TileOp::Kernel(_) => {}
            TileOp::Reduce { to, from, axis, function } if b.item_type(to).is_float() => match operator(&function) {
                Some(op @ (BinaryOp::Min | BinaryOp::Max)) => {
                    let (scalar, whole) = (
                        b.item_type(to),
                        self.extremes.get(&from.buffer).filter(|it| it.0 == op).map_or(from, |it| it.1),
                    );
                    let extreme = b.make(scalar, to.shape, |to| TileOp::Reduce { to, from, axis, function });
                    self.extremes.insert(to.buffer, (op, whole));
                    self.share_equally(to, whole, extreme);
                }
                other => {
                    self.has_users_reduction |= other != Some(BinaryOp::Add);
                    b.write_op(TileOp::Reduce { to, from, axis, function }, loc);
                }
            },
            TileOp::Product { to, a, b: other, start, formats } if self.is_flat && b.item_type(to) == Scalar::F32 => {
                let [a, other] = [(a, formats[0]), (other, formats[1])].map(|(tile, format)| match format {
                    Some(format) => b.map(tile.shape, &[tile], |b, at| {
                        let value = b.decoded(at[2], format);
                        b.standing_for(at[2], value)
                    }),
                    None => b.converted(tile, Scalar::F32),
                });
                b.write_op(TileOp::Product { to, a, b: other, start, formats: [None; 2] }, loc);
            }
            op => b.write_op(op, loc),
        }
    }

    /// Makes `to` the extreme, with the gradient of the mean of the items that equal it.
    fn share_equally(&mut self, to: Tile, from: Tile, extreme: Tile) {
        let (wide, b) = (gradient_type(self.b.kernel.buffer(to.buffer).scalar), &mut self.b);
        let [sum, count] = [false, true].map(|counts| {
            let parts = b.map(from.shape, &[from, extreme], |b, at| {
                let [item, extreme] = [at[2], at[3]].map(|value| b.cast(value, wide));
                let (is_tied, one, zero) = (b.binary(BinaryOp::Eq, item, extreme), b.int(wide, 1), b.zero(wide));
                b.select(is_tied, if counts { one } else { item }, zero)
            });
            b.summed(parts, to.shape)
        });
        let (from, types) = (vec![sum, count, extreme], b.item_types(&[sum, count, extreme]));
        let function = b.function(&types, |b, at| {
            let mean = b.div(at[2], at[3]);
            Some(b.standing_for(mean, at[4]))
        });
        b.write_op(TileOp::Map { to, from, function }, Loc::KERNEL);
    }
}

/// A tile kernel whose operations are units, or else a flat kernel.
pub fn prepare(kernel: &Kernel) -> (Kernel, Hooks) {
    let (tiled, has_users_reduction) = Rewriter::run(kernel, false);
    let (tiled, hooks) = hooks::extract(&tiled, false);
    let (mut olds, mut is_ordered) = (Vec::new(), false);
    walk(&tiled.body, &mut |stmt| {
        stmt.operands(|operand| is_ordered |= olds.contains(operand));
        olds.extend(if let Stmt::Let(old, Op::Atomic { .. }) = stmt { Some(*old) } else { None });
    });
    let reads_back =
        |((id, buffer), footprint): ((BufferId, &kern_ir::Buffer), crate::footprint::Footprint)| match buffer.storage {
            kern_ir::Storage::Param(param) if footprint.is_loaded && !tiled.is_read_only(id) => {
                !footprint.loads_come_first || tiled.signature.params[param as usize].is_out()
            }
            _ => false,
        };
    if !(has_users_reduction || is_ordered || crate::buffers(&tiled).zip(footprints(&tiled)).any(reads_back)) {
        return (tiled, hooks);
    }
    let mut flat = Rewriter::run(kernel, true).0;
    flat.body = without_units(std::mem::take(&mut flat.body));
    flat.signature.form = Form::Flat(flat.signature.form.extents().iter().rev().copied().collect());
    walk_mut(&mut flat.body, &mut |stmt| {
        if let Stmt::Let(_, Op::Input(input)) = stmt
            && let Input::BlockIdx(axis) = *input
        {
            *input = Input::Tid(2 - axis);
        }
    });
    hooks::extract(&flat, true)
}
