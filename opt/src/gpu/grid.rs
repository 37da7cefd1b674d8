//! Fits a grid and a block of any shape into the GPU's limits on each axis, by linearising what does not fit.
//!
//! ```text
//! grid(m, n)                     grid(m * n)
//! i = block_idx.x           =>   i = block_idx.x % m
//! j = block_idx.y                j = block_idx.x / m
//! ```

use kern_ir::{BinaryOp, Builder, Form, Formulas, Input, Kernel, Loc, Node, Op, Scalar, Stmt, Term, Value, walk_mut};
use rustc_hash::FxHashMap;

use crate::writer::substitute;
use crate::{Gpu, Guard, Tier};

fn is_at_most(formulas: &Formulas, term: Term, limit: i64) -> bool {
    matches!(formulas.node(term), Node::Const(constant) if constant.as_int() <= limit.into())
}

/// Makes the kernel a line of `blocks` blocks, and gives each one's place in it. In the general entry that line may
/// be too long for one axis, and a few blocks past its end then run too.
pub fn line_up(b: &mut Builder, blocks: Term, block: [u32; 3], gpu: &Gpu, tier: Tier) -> Value {
    let formulas = &mut b.kernel.signature.formulas;
    let [one, row] = [1, gpu.grid_x].map(|value| formulas.constant(value));
    let is_short = tier != Tier::General || is_at_most(formulas, blocks, gpu.grid_x);
    let grid = if is_short {
        [blocks, one, one]
    } else {
        [formulas.binary(BinaryOp::Min, blocks, row), formulas.add(Node::DivCeil(blocks, row), Scalar::I64), one]
    };
    b.kernel.signature.form = Form::Blocks { grid, block };
    let x = b.define(Scalar::I64, Op::Input(Input::BlockIdx(0)));
    if is_short {
        return x;
    }
    let (y, row) = (b.define(Scalar::I64, Op::Input(Input::BlockIdx(1))), b.constant(gpu.grid_x));
    let before = b.binary(BinaryOp::Mul, y, row);
    b.binary(BinaryOp::Add, before, x)
}

/// The coordinates of `place` in a grid of `extents`, the first varying fastest. The last is not brought into range.
pub fn unravel(b: &mut Builder, mut place: Value, extents: &[Value]) -> Vec<Value> {
    let mut coordinates = Vec::new();
    for extent in &extents[..extents.len() - 1] {
        coordinates.push(b.binary(BinaryOp::Rem, place, *extent));
        place = b.binary(BinaryOp::Div, place, *extent);
    }
    coordinates.push(place);
    coordinates
}

/// The thread's `block_idx`, and then its `thread_idx`.
pub fn own_indices(b: &mut Builder) -> Vec<Value> {
    let inputs = [0, 1, 2].map(Input::BlockIdx).into_iter().chain([0, 1, 2].map(Input::ThreadIdx));
    inputs.map(|input| b.define(Scalar::I64, Op::Input(input))).collect()
}

/// Makes the grid so many times shorter along `x`. It gives the first of the old blocks that this one stands for, and
/// how many there were.
pub fn joined_blocks(b: &mut Builder, count: u32) -> [Value; 2] {
    let signature = &mut b.kernel.signature;
    let (blocks, divisor) = (signature.form.extents()[0], signature.formulas.constant(i64::from(count)));
    if let Form::Blocks { grid, .. } = &mut signature.form {
        grid[0] = signature.formulas.add(Node::DivCeil(blocks, divisor), Scalar::I64);
    }
    let own = b.define(Scalar::I64, Op::Input(Input::BlockIdx(0)));
    [b.with(BinaryOp::Mul, own, count.into()), b.term(blocks)]
}

/// Makes a body that of the thread which has these as its [`own_indices`].
pub fn run_as(body: &mut [Stmt], indices: &[Value]) {
    let mut replacements = FxHashMap::default();
    walk_mut(body, &mut |stmt| match stmt {
        Stmt::Let(_, Op::Check(check)) if check.thread.is_empty() => check.thread = indices.to_vec(),
        Stmt::Let(old, Op::Input(Input::BlockIdx(axis))) => _ = replacements.insert(*old, indices[*axis as usize]),
        Stmt::Let(old, Op::Input(Input::ThreadIdx(axis))) => _ = replacements.insert(*old, indices[3 + *axis as usize]),
        _ => {}
    });
    substitute(body, &replacements);
}

pub fn map(mut kernel: Kernel, gpu: &Gpu, tier: Tier, guard: &mut Guard) -> Kernel {
    let Form::Blocks { grid, block } = kernel.signature.form else { return kernel };
    let formulas = &mut kernel.signature.formulas;
    let too_long: Vec<_> =
        grid[1..].iter().copied().filter(|extent| !is_at_most(formulas, *extent, gpu.grid_yz)).collect();
    // Under a guard, `x` is short enough.
    let grid_fits = tier.is_aligned()
        || too_long.is_empty() && (tier == Tier::Unaligned || is_at_most(formulas, grid[0], gpu.grid_x));
    if grid_fits && block[2] <= gpu.block_z {
        let limit = formulas.constant(gpu.grid_yz);
        guard.clauses.extend(too_long.into_iter().map(|extent| formulas.binary(BinaryOp::Le, extent, limit)));
        return kernel;
    }
    let rank = grid.iter().rposition(|extent| formulas.node(*extent) != Node::Const(1i64.into())).unwrap_or(0) + 1;
    let blocks = grid[1..rank].iter().fold(grid[0], |product, extent| formulas.binary(BinaryOp::Mul, product, *extent));
    let mut body = std::mem::take(&mut kernel.body);
    let mut b = Builder::new(kernel);
    let is_lined = block[2] > gpu.block_z;
    let place = line_up(&mut b, blocks, if is_lined { [block.iter().product(), 1, 1] } else { block }, gpu, tier);
    let extents: Vec<_> = grid[..rank].iter().map(|extent| b.term(*extent)).collect();
    let mut indices = unravel(&mut b, place, &extents);
    let is_inside = b.binary(BinaryOp::Lt, indices[rank - 1], extents[rank - 1]);
    indices.resize(3, b.constant(0i64));
    let own = [0, 1, 2].map(|axis| b.define(Scalar::I64, Op::Input(Input::ThreadIdx(axis))));
    let shape = block.map(|extent| b.constant(i64::from(extent)));
    indices.extend(if is_lined { unravel(&mut b, own[0], &shape) } else { own.to_vec() });
    run_as(&mut body, &indices);
    b.push(Stmt::If { condition: is_inside, then: body, otherwise: Vec::new(), loc: Loc::KERNEL });
    b.finish()
}
