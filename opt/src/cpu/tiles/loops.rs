//! Writing the loops over a tile's items.

use std::sync::Arc;

use kern_ir::tile::{Function, Tile, TileOp, Window};
use kern_ir::{
    Access, AtomicOp, BinaryOp, BufferId, Builder, Constant, For, Loc, Op, Operation, Scalar, Stmt, Unroll, Value,
    walk, walk_mut,
};
use rustc_hash::FxHashMap;

use crate::writer::substitute;

/// The name around a loop from 0 to a constant, whose iterations are independent. Its buffers are the tiles that it
/// touches, and its constants an [`Items`].
pub const ITEMS: &str = "items";

/// What a back end must know of such a loop.
#[derive(Clone, Copy, Debug)]
pub struct Items {
    /// The place of the loop, which no other has.
    pub loc: Loc,
    /// The size of the scalars that it mostly computes with.
    pub bytes: u32,
    /// Whether no `f32` that it turns into an `i32` needs to saturate.
    pub casts_fit: bool,
}

/// A row that is shorter than this shares its vectors with the next.
const SHORT_ROW: u32 = 16;

/// The operations that give items of tiles which are not in memory.
pub type Recipes = FxHashMap<BufferId, TileOp>;

pub struct Loops {
    pub b: Builder,
    pub loc: Loc,
    /// Tiles that are the same as a variable is now, and so are read there.
    pub aliases: Vec<(Tile, Tile)>,
    /// The tiles that the open loop touches.
    touched: Vec<BufferId>,
}

/// One item, within a loop over all of a shape.
pub struct At<'a> {
    pub place: [Value; 2],
    shape: [u32; 2],
    /// Its index in a tile of that shape.
    index: Value,
    recipes: &'a Recipes,
    known: FxHashMap<BufferId, Value>,
}

impl Items {
    pub fn of(operation: &Operation) -> Option<Items> {
        let (ITEMS, &[loc, bytes, casts_fit]) = (&*operation.name, &operation.constants[..]) else { return None };
        Some(Items { loc: Loc(loc as u32), bytes: bytes as u32, casts_fit: casts_fit != 0 })
    }
}

impl Loops {
    pub fn new(b: Builder) -> Loops {
        Loops { b, loc: Loc::KERNEL, aliases: Vec::new(), touched: Vec::new() }
    }

    pub fn scalar(&self, tile: Tile) -> Scalar {
        self.b.kernel.buffer(tile.buffer).scalar
    }

    pub fn int(&mut self, number: u32) -> Value {
        self.b.constant(i64::from(number))
    }

    /// `a * factor + b`.
    pub fn linear(&mut self, a: Value, factor: u32, b: Value) -> Value {
        let product = self.b.with(BinaryOp::Mul, a, factor.into());
        self.b.binary(BinaryOp::Add, product, b)
    }

    fn counted(&mut self, end: u32, step: u32, loc: Loc, body: impl FnOnce(&mut Self, Value)) {
        let (counter, [start, end, step]) =
            (self.b.kernel.new_value(Scalar::I64), [0, end, step].map(|it| self.int(it)));
        self.b.open();
        body(self, counter);
        let (body, unroll) = (self.b.close(), Unroll::By(1));
        self.b.push(Stmt::For(For { counter, start, end, step, inclusive: false, may_wrap: false, unroll, body, loc }));
    }

    /// Runs `body` on the start and the length of each part of `len`: in a loop for the whole ones, and then the rest.
    pub fn parts(&mut self, len: u32, size: u32, mut body: impl FnMut(&mut Self, Value, u32)) {
        let whole = len / size * size;
        if whole > 0 {
            self.counted(whole, size, self.loc, |this, first| body(this, first, size));
        }
        if whole < len {
            let first = self.int(whole);
            body(self, first, len - whole);
        }
    }

    /// A loop for the lanes of vectors.
    pub fn lanes(&mut self, count: u32, bytes: u32, casts_fit: bool, body: impl FnOnce(&mut Self, Value)) {
        let places = Arc::make_mut(&mut self.b.kernel.places);
        let [begin, end, loc] = [(); 3].map(|()| {
            places.push(places[self.loc.index()].clone());
            Loc(places.len() as u32 - 1)
        });
        self.touched.clear();
        self.b.open();
        self.counted(count, 1, loc, body);
        let (expansion, mut operation) = (self.b.close(), Operation::new(ITEMS));
        operation.constants = vec![loc.0.into(), bytes.into(), casts_fit.into()];
        operation.buffers = std::mem::take(&mut self.touched);
        self.b.named(operation, &[], expansion, &[], [begin, end]);
    }

    pub fn for_items(
        &mut self,
        shape @ [rows, columns]: [u32; 2],
        recipes: &Recipes,
        body: impl FnOnce(&mut Self, &mut At),
    ) {
        let run = |this: &mut Self, place, index| {
            body(this, &mut At { place, shape, index, recipes, known: Default::default() })
        };
        if columns < SHORT_ROW {
            return self.lanes(rows * columns, 4, false, |this, index| {
                let place = [BinaryOp::Div, BinaryOp::Rem].map(|op| this.b.with(op, index, columns.into()));
                run(this, place, index)
            });
        }
        self.counted(rows, 1, self.loc, |this, row| {
            this.lanes(columns, 4, false, |this, column| {
                let index = this.linear(row, columns, column);
                run(this, [row, column], index)
            })
        });
    }

    /// The tile whose memory has this one's items.
    pub fn home(&self, tile: Tile) -> Tile {
        self.aliases.iter().find(|(alias, _)| *alias == tile).map_or(tile, |&(_, variable)| variable)
    }

    pub fn access(&mut self, tile: Tile, index: Value, offset: u32) -> Access {
        let buffer = self.home(tile).buffer;
        if !self.touched.contains(&buffer) {
            self.touched.push(buffer);
        }
        Access { offset: offset as i32, ..self.b.access(buffer, index, self.loc) }
    }

    pub fn read(&mut self, tile: Tile, index: Value, offset: u32) -> Value {
        let access = self.access(tile, index, offset);
        self.b.load(access)
    }

    pub fn set(&mut self, tile: Tile, index: Value, offset: u32, value: Value) {
        let access = self.access(tile, index, offset);
        self.b.push(Stmt::Store { values: vec![value], access });
    }

    /// An axis of 1 takes any index.
    pub fn read_at(&mut self, tile: Tile, place: [Value; 2]) -> Value {
        let [row, column] = [0, 1].map(|axis| if tile.shape[axis] == 1 { self.int(0) } else { place[axis] });
        let index = self.linear(row, tile.shape[1], column);
        self.read(tile, index, 0)
    }

    pub fn item(&mut self, tile: Tile, at: &mut At) -> Value {
        if let Some(&known) = at.known.get(&tile.buffer) {
            return known;
        }
        let value = match at.recipes.get(&tile.buffer) {
            Some(TileOp::Map { from, function, .. }) => self.map(function, from, at).expect("a map gives an item"),
            Some(TileOp::Load { window, fill, .. }) => self.load(self.scalar(tile), window, *fill, at.place),
            _ if tile.shape == at.shape => self.read(tile, at.index, 0),
            _ => self.read_at(tile, at.place),
        };
        *at.known.entry(tile.buffer).or_insert(value)
    }

    /// The same in a loop that is not over the tile's own items.
    pub fn item_at(&mut self, tile: Tile, place: [Value; 2], recipes: &Recipes) -> Value {
        let index = self.linear(place[0], tile.shape[1], place[1]);
        self.item(tile, &mut At { place, shape: tile.shape, index, recipes, known: Default::default() })
    }

    fn map(&mut self, function: &Function, from: &[Tile], at: &mut At) -> Option<Value> {
        let mut arguments = at.place.to_vec();
        arguments.extend(from.iter().map(|&tile| self.item(tile, at)));
        self.call(function, &arguments)
    }

    /// Appends a copy of a function's body, which has values, variables and labels of its own.
    pub fn call(&mut self, Function { params, body, result }: &Function, arguments: &[Value]) -> Option<Value> {
        let mut values: FxHashMap<_, _> = params.iter().copied().zip(arguments.iter().copied()).collect();
        let (kernel, mut body) = (&mut self.b.kernel, body.clone());
        let (mut vars, mut labels) = (FxHashMap::default(), FxHashMap::default());
        walk(&body, &mut |stmt| match stmt {
            Stmt::Set(var, _) => _ = vars.entry(*var).or_insert_with(|| kernel.new_var(kernel.vars[var.index()])),
            Stmt::Scope { label, .. } => _ = labels.insert(*label, kernel.new_label()),
            _ => values.extend(stmt.results().iter().map(|&old| (old, kernel.new_value(kernel.type_of(old))))),
        });
        body.retain(|stmt| !kernel.is_marker(stmt));
        walk_mut(&mut body, &mut |stmt| stmt.blocks_mut().for_each(|block| block.retain(|it| !kernel.is_marker(it))));
        substitute(&mut body, &values);
        walk_mut(&mut body, &mut |stmt| {
            match stmt {
                Stmt::Set(var, _) | Stmt::Let(_, Op::Get(var)) => *var = *vars.get(var).unwrap_or(var),
                Stmt::Scope { label, .. } | Stmt::Exit { label, .. } => *label = labels[label],
                _ => {}
            }
            stmt.results_mut().iter_mut().for_each(|result| *result = values[result]);
        });
        self.b.extend(body);
        result.map(|result| *values.get(&result).unwrap_or(&result))
    }

    /// Runs `body` on the matrix's element under an item, if there is one.
    fn if_inside(&mut self, window: &Window, place: [Value; 2], body: impl FnOnce(&mut Builder, Access)) {
        let b = &mut self.b;
        let place = [0, 1].map(|axis| b.binary(BinaryOp::Add, window.origin[axis], place[axis]));
        let inside = [0, 1].map(|axis| b.binary(BinaryOp::Below, place[axis], window.dims[axis]));
        let inside = b.binary(BinaryOp::And, inside[0], inside[1]);
        b.open();
        let index = (0..2).fold(window.start, |index, axis| {
            let distance = b.binary(BinaryOp::Mul, place[axis], window.strides[axis]);
            b.binary(BinaryOp::Add, index, distance)
        });
        let access = Access { allowed: window.allowed, ..b.access(window.array, index, self.loc) };
        body(b, access);
        b.close_if(inside, self.loc);
    }

    fn load(&mut self, ty: Scalar, window: &Window, fill: Option<Value>, place: [Value; 2]) -> Value {
        let (fill, item) = (fill.unwrap_or_else(|| self.b.constant(Constant::zero(ty))), self.b.kernel.new_var(ty));
        self.b.push(Stmt::Set(item, fill));
        self.if_inside(window, place, |b, access| {
            let value = b.load(access);
            b.push(Stmt::Set(item, value));
        });
        self.b.get(item)
    }

    /// Gives each item of `to` a value.
    pub fn make(&mut self, to: Tile, recipes: &Recipes, item: impl FnOnce(&mut Self, &mut At) -> Value) {
        self.for_items(to.shape, recipes, |this, at| {
            let value = item(this, at);
            this.set(to, at.index, 0, value);
        });
    }

    pub fn fill(&mut self, to: Tile, from: Tile, recipes: &Recipes) {
        if self.home(from) != to || recipes.contains_key(&from.buffer) {
            self.make(to, recipes, |this, at| this.item(from, at));
        }
    }

    pub fn write(&mut self, op: TileOp, mut recipes: Recipes) {
        match op {
            TileOp::Kernel(_) | TileOp::Get { .. } => {}
            TileOp::Set { variable, from } => self.fill(variable, from, &recipes),
            TileOp::Map { to, .. } | TileOp::Load { to, .. } => {
                recipes.insert(to.buffer, op);
                self.fill(to, to, &recipes);
            }
            TileOp::ForEach { shape, from, function } => {
                self.for_items(shape, &recipes, |this, at| _ = this.map(&function, &from, at))
            }
            TileOp::Store { from, window, adds } => self.for_items(from.shape, &recipes, |this, at| {
                let values = vec![this.item(from, at)];
                this.if_inside(&window, at.place, |b, access| match adds {
                    true => {
                        _ = b.define(b.type_of(values[0]), Op::Atomic { op: AtomicOp::Add, access, operands: values })
                    }
                    false => b.push(Stmt::Store { values, access }),
                });
            }),
            TileOp::Transpose { to, from } => {
                self.make(to, &recipes, |this, at| this.read_at(from, [at.place[1], at.place[0]]))
            }
            TileOp::Part { to, from, origin } => self.make(to, &recipes, |this, at| {
                let place = [0, 1].map(|axis| this.b.plus(at.place[axis], origin[axis].into()));
                this.read_at(from, place)
            }),
            TileOp::Reduce { to, from, axis, function } => self.reduce(to, from, axis, &function),
            TileOp::Item { result, from } => {
                let zero = self.int(0);
                let access = self.access(from, zero, 0);
                self.b.push(Stmt::Load { results: vec![result], access });
            }
            TileOp::Product { to, a, b, start, formats } => self.product(to, [a, b], start, formats, &recipes),
        }
    }
}
