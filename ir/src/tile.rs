//! Tile kernels. One is a block of a single thread, whose tiles are local buffers in row order, and whose operations
//! on them are [named](crate::Named), with scalar loops as their expansions:
//!
//! ```text
//! begin tile_map<2, 3, 1, 3>[b2, b1]()       b2 is 2 by 3, and b1 a row that is repeated
//!   for v1 in 0..2 { for v2 in 0..3 {
//!     v3 = load b1[v2]
//!     begin tile_function(v1, v2, v3) .. end(v4)
//!     store b2[v1 * 3 + v2] = v4
//! ```
//!
//! So any back end can run one, and one that knows these names can spread a tile over many threads or lanes.
//! [`Writer`] writes a [`TileOp`], and [`Kernel::tile_op`] reads it back.

mod expand;
mod product;

pub use expand::Writer;
pub use product::{Factors, dot, widen};

use crate::{Block, BufferId, Float8, Kernel, Named, Operation, Stmt, Value};

/// A tile is either written by one operation and then only read, as a [`Value`] is; or it is a variable, which only
/// [`TileOp::Get`] and [`TileOp::Set`] touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    pub buffer: BufferId,
    /// Rows and columns.
    pub shape: [u32; 2],
}

/// Scalar code that runs for each item. It has no operation on tiles.
#[derive(Clone, Debug)]
pub struct Function {
    /// Values that nothing else defines.
    pub params: Vec<Value>,
    pub body: Block,
    pub result: Option<Value>,
}

/// Where a tile lies in a matrix. All but `allowed` are `i64`.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub array: BufferId,
    /// The index of the matrix's first element.
    pub start: Value,
    pub strides: [Value; 2],
    pub dims: [Value; 2],
    /// The row and column of the tile's first item. They are in `0..=dims`, unless a load has a fill.
    pub origin: [Value; 2],
    /// Whether the checks that led to it passed.
    pub allowed: Value,
}

/// What the source asks of a GPU. Neither changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    pub warps: Option<u32>,
    pub stages: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum TileOp {
    /// The first statement of every tile kernel.
    Kernel(Hints),
    Get {
        to: Tile,
        variable: Tile,
    },
    Set {
        variable: Tile,
        from: Tile,
    },
    /// The function takes the row, the column and an item of each tile, whose axes of 1 are repeated. It writes no memory.
    Map {
        to: Tile,
        from: Vec<Tile>,
        function: Function,
    },
    /// The same for its effects, among which there is no order.
    ForEach {
        shape: [u32; 2],
        from: Vec<Tile>,
        function: Function,
    },
    /// Outside the matrix it gives `fill`, or zero.
    Load {
        to: Tile,
        window: Window,
        fill: Option<Value>,
    },
    /// Outside the matrix it does nothing. If it `adds`, it does so atomically.
    Store {
        from: Tile,
        window: Window,
        adds: bool,
    },
    Transpose {
        to: Tile,
        from: Tile,
    },
    Part {
        to: Tile,
        from: Tile,
        origin: [u32; 2],
    },
    /// Joins the items along an axis, at the distances of [`tree`].
    Reduce {
        to: Tile,
        from: Tile,
        axis: usize,
        function: Function,
    },
    /// The one item of a tile.
    Item {
        result: Value,
        from: Tile,
    },
    /// `a @ b`, whose chains begin at `start` or at zero. 8-bit floats are held as `u8`, and have their `formats` here.
    Product {
        to: Tile,
        a: Tile,
        b: Tile,
        start: Option<Tile>,
        formats: [Option<Float8>; 2],
    },
}

/// The rounds that reduce `len` items, each as the distance between the two that it joins into the lower one: first
/// neighbours, and then halves. For 12 items they are 1, 8, 4 and 2.
pub fn tree(len: u32) -> impl Iterator<Item = u32> {
    let bits = len.next_power_of_two().ilog2();
    (0..bits).map(move |round| if round == 0 { 1 } else { 1 << (bits - round) })
}

/// The name around a [`Function`]'s body, whose operands are its parameters.
pub const FUNCTION: &str = "tile_function";

impl Tile {
    pub fn items(self) -> u32 {
        self.shape[0] * self.shape[1]
    }
}

impl Window {
    pub fn operands(&self) -> [Value; 8] {
        let Window { start, strides, dims, origin, allowed, .. } = *self;
        [start, strides[0], strides[1], dims[0], dims[1], origin[0], origin[1], allowed]
    }

    fn of(array: BufferId, operands: &[Value]) -> Option<Window> {
        let [start, down, across, rows, columns, row, column, allowed] = *operands.first_chunk()?;
        Some(Window { array, start, strides: [down, across], dims: [rows, columns], origin: [row, column], allowed })
    }
}

impl TileOp {
    /// The tile that it writes.
    pub fn result(&self) -> Option<Tile> {
        use TileOp::*;
        match self {
            Get { to, .. } | Set { variable: to, .. } | Map { to, .. } | Load { to, .. } => Some(*to),
            Transpose { to, .. } | Part { to, .. } | Reduce { to, .. } | Product { to, .. } => Some(*to),
            Kernel(_) | ForEach { .. } | Store { .. } | Item { .. } => None,
        }
    }

    pub fn result_mut(&mut self) -> Option<&mut Tile> {
        use TileOp::*;
        match self {
            Get { to, .. } | Set { variable: to, .. } | Map { to, .. } | Load { to, .. } => Some(to),
            Transpose { to, .. } | Part { to, .. } | Reduce { to, .. } | Product { to, .. } => Some(to),
            Kernel(_) | ForEach { .. } | Store { .. } | Item { .. } => None,
        }
    }

    /// The tiles that it reads.
    pub fn sources(&self) -> Vec<Tile> {
        use TileOp::*;
        match self {
            Kernel(_) | Load { .. } => Vec::new(),
            Get { variable: from, .. } | Set { from, .. } | Store { from, .. } | Item { from, .. } => vec![*from],
            Transpose { from, .. } | Part { from, .. } | Reduce { from, .. } => vec![*from],
            Map { from, .. } | ForEach { from, .. } => from.clone(),
            Product { a, b, start, .. } => [*a, *b].into_iter().chain(*start).collect(),
        }
    }

    pub fn function(&self) -> Option<&Function> {
        use TileOp::*;
        if let Map { function, .. } | ForEach { function, .. } | Reduce { function, .. } = self {
            Some(function)
        } else {
            None
        }
    }

    pub fn window(&self) -> Option<&Window> {
        if let TileOp::Load { window, .. } | TileOp::Store { window, .. } = self { Some(window) } else { None }
    }

    /// Its buffers are its result, its sources and its array. Its constants are those tiles' shapes, and then its own.
    fn operation(&self) -> (Operation, Vec<Value>) {
        let format = |format: &Option<Float8>| format.map_or(0, |format| format.fraction_bits() as u32);
        let (name, own) = match self {
            TileOp::Kernel(Hints { warps, stages }) => ("tile_kernel", vec![warps.unwrap_or(0), stages.unwrap_or(0)]),
            TileOp::Get { .. } => ("tile_get", Vec::new()),
            TileOp::Set { .. } => ("tile_set", Vec::new()),
            TileOp::Map { .. } => ("tile_map", Vec::new()),
            TileOp::ForEach { shape, .. } => ("tile_for_each", shape.to_vec()),
            TileOp::Load { .. } => ("tile_load", Vec::new()),
            TileOp::Store { adds, .. } => (if *adds { "tile_add" } else { "tile_store" }, Vec::new()),
            TileOp::Transpose { .. } => ("tile_transpose", Vec::new()),
            TileOp::Part { origin, .. } => ("tile_part", origin.to_vec()),
            TileOp::Reduce { axis, .. } => ("tile_reduce", vec![*axis as u32]),
            TileOp::Item { .. } => ("tile_item", Vec::new()),
            TileOp::Product { formats, .. } => ("tile_product", formats.iter().map(format).collect()),
        };
        let tiles: Vec<_> = self.result().into_iter().chain(self.sources()).collect();
        let mut operation = Operation::new(name);
        operation.constants = tiles.iter().flat_map(|tile| tile.shape).chain(own).map(i64::from).collect();
        operation.buffers = tiles.iter().map(|tile| tile.buffer).chain(self.window().map(|it| it.array)).collect();
        let fill = if let TileOp::Load { fill, .. } = self { *fill } else { None };
        (operation, self.window().into_iter().flat_map(Window::operands).chain(fill).collect())
    }
}

impl Kernel {
    /// `Some` for a tile kernel.
    pub fn tile_hints(&self) -> Option<Hints> {
        let first = self.body.iter().position(|stmt| self.is_marker(stmt))?;
        let named = self.named(&self.body[first..]).filter(|named| named.operation.name == "tile_kernel")?;
        if let TileOp::Kernel(hints) = self.tile_op(&named)? { Some(hints) } else { None }
    }

    /// The operation on tiles that a name stands for, as [`Writer`] wrote it.
    pub fn tile_op(&self, named: &Named) -> Option<TileOp> {
        let Operation { name, constants, buffers, .. } = named.operation;
        let name = name.strip_prefix("tile_")?;
        let count = buffers.len().checked_sub(usize::from(matches!(name, "load" | "store" | "add")))?;
        let constants: Vec<_> = constants.iter().map(|constant| *constant as u32).collect();
        let (shapes, own) = constants.split_at_checked(2 * count)?;
        let tiles: Vec<_> =
            buffers.iter().zip(shapes.as_chunks().0).map(|(&buffer, &shape)| Tile { buffer, shape }).collect();
        let window = || Window::of(*buffers.last()?, named.operands);
        let function = || self.function_in(named.expansion);
        let hint = |number: u32| (number > 0).then_some(number);
        let format = |bits: u32| Float8::ALL.into_iter().find(|format| format.fraction_bits() as u32 == bits);
        Some(match (name, tiles.as_slice(), own) {
            ("kernel", [], &[warps, stages]) => TileOp::Kernel(Hints { warps: hint(warps), stages: hint(stages) }),
            ("get", &[to, variable], []) => TileOp::Get { to, variable },
            ("set", &[variable, from], []) => TileOp::Set { variable, from },
            ("map", [to, from @ ..], []) => TileOp::Map { to: *to, from: from.to_vec(), function: function()? },
            ("for_each", _, &[m, n]) => TileOp::ForEach { shape: [m, n], from: tiles, function: function()? },
            ("load", &[to], []) => TileOp::Load { to, window: window()?, fill: named.operands.get(8).copied() },
            ("store" | "add", &[from], []) => TileOp::Store { from, window: window()?, adds: name == "add" },
            ("transpose", &[to, from], []) => TileOp::Transpose { to, from },
            ("part", &[to, from], &[row, column]) => TileOp::Part { to, from, origin: [row, column] },
            ("reduce", &[to, from], &[axis]) => TileOp::Reduce { to, from, axis: axis as usize, function: function()? },
            ("item", &[from], []) => TileOp::Item { result: (*named.results.first()?)?, from },
            ("product", &[to, a, b, ref start @ ..], &[left, right]) => {
                TileOp::Product { to, a, b, start: start.first().copied(), formats: [format(left), format(right)] }
            }
            _ => return None,
        })
    }

    fn function_in(&self, block: &[Stmt]) -> Option<Function> {
        (0..block.len()).find_map(|at| match self.named(&block[at..]) {
            Some(named) if named.operation.name == FUNCTION => {
                let (_, results) = self.marker(&block[at + 1 + named.expansion.len()])?;
                let (params, body) = (named.operands.to_vec(), named.expansion.to_vec());
                Some(Function { params, body, result: results.first().copied() })
            }
            _ => block[at].blocks().find_map(|nested| self.function_in(nested)),
        })
    }
}
