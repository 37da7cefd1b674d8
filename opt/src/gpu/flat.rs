//! Maps the logical threads of a flat kernel onto blocks.
//!
//! A GPU thread takes a tile of them. If all of its tile is inside the extents, it runs them side by side; at a ragged
//! edge, one after another.
//!
//! ```text
//! threads(n)              grid(div_ceil(n, 1024)) block(256)
//! y[tid()] = ..      =>   i = 4 * (256 * block_idx.x + thread_idx.x)
//!                         if i + 3 < n { y[i] = ..; y[i + 1] = ..; y[i + 2] = ..; y[i + 3] = .. }
//!                         else { for j in i..min(i + 4, n) { y[j] = .. } }
//! ```

use kern_ir::{BinaryOp, Builder, Input, Kernel, Loc, Node, Op, Scalar, Stmt, Value};

use super::grid::{line_up, unravel};
use super::jam::jam;
use super::tile::Tile;
use crate::writer::{Writer, has_loops};
use crate::{Gpu, Guard, Launch, Tier};

/// A kernel with loops gives each thread a whole tile only if it has this many items for each block that fills the GPU.
const MANY_ITEMS: i64 = 1024;
/// At most one row in so many may be left over for the ragged edge.
const ROWS_FOR_ONE_LEFT: i64 = 8;

/// The items of a thread along one axis: `count` of them from `first`, `apart` apart, as far as they are below `end`.
#[derive(Clone, Copy)]
struct Run {
    first: Value,
    count: i64,
    apart: i64,
    end: Value,
}

/// The last extent but one, if it is a constant or the launch is known.
pub fn known_rows(kernel: &Kernel, launch: Option<Launch>) -> Option<i64> {
    let (formulas, rows) = (&kernel.signature.formulas, *kernel.signature.form.extents().iter().nth_back(1)?);
    let rows =
        if let Node::Const(rows) = formulas.node(rows) { rows.as_int() } else { launch?.product(formulas, &[rows])? };
    i64::try_from(rows).ok().filter(|rows| *rows > 0)
}

pub fn map(kernel: &Kernel, gpu: &Gpu, tier: Tier, launch: Option<Launch>, guard: &mut Guard) -> Kernel {
    let (extents, many) = (kernel.signature.form.extents(), MANY_ITEMS * gpu.full_blocks);
    let items = launch.and_then(|launch| launch.product(&kernel.signature.formulas, extents));
    let few = items.filter(|items| has_loops(kernel) && *items < many.into());
    let (rank, threads) = (extents.len(), if has_loops(kernel) { 128 } else { 256 });
    let mut tile = Tile::choose(kernel, gpu, tier);
    if let Some(items) = few {
        let spare = (items as i64 / (threads * gpu.full_blocks)).max(1);
        tile = Tile { rows: 1, width: tile.width.min(1 << spare.ilog2()) };
    }
    if let Some(rows) = known_rows(kernel, launch) {
        while rows % tile.rows * ROWS_FOR_ONE_LEFT > rows && tile.width > 1 {
            tile.rows /= 2;
        }
    }
    let mut b = Writer::new(kernel).b;
    let formulas = &mut b.kernel.signature.formulas;

    if tile != Tile::ONE && has_loops(kernel) && few.is_none() {
        let items =
            extents[1..].iter().fold(extents[0], |product, extent| formulas.binary(BinaryOp::Mul, product, *extent));
        let many = formulas.constant(many);
        let is_large = formulas.binary(BinaryOp::Le, many, items);
        guard.clauses.push(is_large);
        guard.for_speed.push(is_large);
    }
    if rank > 1 && tile.rows > 1 && tile.width > 1 {
        let [each, weight] = [tile.rows, ROWS_FOR_ONE_LEFT].map(|value| formulas.constant(value));
        let ragged = formulas.binary(BinaryOp::Rem, extents[rank - 2], each);
        let weighted = formulas.binary(BinaryOp::Mul, ragged, weight);
        guard.clauses.push(formulas.binary(BinaryOp::Le, weighted, extents[rank - 2]));
    }
    // How many items a thread takes along each axis, and so how many threads each axis needs.
    let counts = &[1, tile.rows, if rank == 1 { tile.rows * tile.width } else { tile.width }][3 - rank..];
    let mut per = |term, count: i64| {
        let count_term = formulas.constant(count);
        if count == 1 { term } else { formulas.add(Node::DivCeil(term, count_term), Scalar::I64) }
    };
    let tiles: Vec<_> = extents.iter().zip(counts).map(|(extent, count)| per(*extent, *count)).collect();
    let blocks = if rank == 1 {
        per(extents[0], counts[0] * threads)
    } else {
        let (all, threads) = (
            tiles[1..].iter().fold(tiles[0], |product, count| formulas.binary(BinaryOp::Mul, product, *count)),
            formulas.constant(threads),
        );
        formulas.add(Node::DivCeil(all, threads), Scalar::I64)
    };
    let block = line_up(&mut b, blocks, [threads as u32, 1, 1], gpu, tier);
    let thread = b.define(Scalar::I64, Op::Input(Input::ThreadIdx(0)));
    let ends: Vec<_> = extents.iter().map(|extent| b.term(*extent)).collect();
    let before = b.with(BinaryOp::Mul, block, threads * if rank == 1 { tile.rows } else { 1 });
    let place = b.binary(BinaryOp::Add, before, thread);
    let runs: Vec<_> = if rank == 1 {
        let first = b.with(BinaryOp::Mul, place, tile.width);
        vec![
            Run { first, count: tile.rows, apart: threads * tile.width, end: ends[0] },
            Run { first, count: tile.width, apart: 1, end: ends[0] },
        ]
    } else {
        let tiles: Vec<_> = tiles.iter().rev().map(|count| b.term(*count)).collect();
        let coordinates = unravel(&mut b, place, &tiles).into_iter().rev();
        let run = |((coordinate, count), end): ((Value, &i64), &Value)| Run {
            first: b.with(BinaryOp::Mul, coordinate, *count),
            count: *count,
            apart: 1,
            end: *end,
        };
        coordinates.zip(counts).zip(&ends).map(run).collect()
    };
    let items = side_by_side(&mut b, &runs, rank);
    let mut is_whole = b.constant(true);
    for (last, end) in items[items.len() - 1].iter().zip(&ends) {
        let is_inside = b.binary(BinaryOp::Lt, *last, *end);
        is_whole = b.binary(BinaryOp::And, is_whole, is_inside);
    }
    b.open();
    jam(&mut b, kernel, &items, tile.width as usize);
    let then = b.close();
    b.open();
    if tile != Tile::ONE {
        one_by_one(&mut b, kernel, &runs, &mut Vec::new());
    }
    let otherwise = b.close();
    b.push(Stmt::If { condition: is_whole, then, otherwise, loc: Loc::KERNEL });
    b.finish()
}

/// The `tid()` of each item of the tile, row by row.
fn side_by_side(b: &mut Builder, runs: &[Run], rank: usize) -> Vec<Vec<Value>> {
    let mut items = vec![Vec::new()];
    for run in runs {
        let extend = |(mut item, at): (Vec<Value>, i64)| {
            // With one axis, the second run goes on from the first.
            let first = if item.len() == rank { item.remove(0) } else { run.first };
            item.push(b.plus(first, at * run.apart));
            item
        };
        items = items.iter().flat_map(|item| (0..run.count).map(move |at| (item.clone(), at))).map(extend).collect();
    }
    items
}

/// Loops over those items of the tile that are inside the extents. `tid` holds the counters of the loops around.
fn one_by_one(b: &mut Builder, kernel: &Kernel, runs: &[Run], tid: &mut Vec<Value>) {
    let rank = kernel.signature.form.extents().len();
    let [run, rest @ ..] = runs else { return jam(b, kernel, &[tid[tid.len() - rank..].to_vec()], 1) };
    let start = if tid.len() == rank { tid[0] } else { run.first };
    let (past, step) = (b.plus(start, run.count * run.apart), b.constant(run.apart));
    let (end, counter) = (b.binary(BinaryOp::Min, past, run.end), b.kernel.new_value(Scalar::I64));
    tid.push(counter);
    b.open();
    one_by_one(b, kernel, rest, tid);
    b.close_for(counter, [start, end, step], Loc::KERNEL);
}
