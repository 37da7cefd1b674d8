//! What the optimiser makes of plain kernels, and which entry a launch takes at each edge of a guard.

use kern::ir::{BinaryOp, Kernel, Op, Scalar, Stmt, Storage, Symbol, walk};
use kern_opt::{Entry, Settings, Target, Tier};

pub const OPTIMISED: Settings = Settings { optimise: true, general_only: false };

pub const COPY: &str = "kernel k(x: f32[n], y: out f32[n]) threads(n) { y[tid()] = x[tid()]; }";
const SHIFTED: &str = "kernel k(x: f32[m], by: i64, y: mut f32[n]) threads(n) { y[tid()] = x[tid() + by]; }";
pub const STENCIL: &str = "kernel k(x: f32[m, n], y: out f32[m, n]) threads(m, n) {
    let (i, j) = tid();
    y[i, j] = x[max(i - 1, 0), j] + x[min(i + 1, m - 1), j] + x[i, j] + if j > 0 { x[i, j - 1] } else { 0.0 };
}";
pub const NORM: &str = "use coop;
kernel k(x: bf16[rows, n], y: out bf16[rows, n]) grid(rows) block(256) {
    let mut sum = 0.0;
    for j in thread_idx.x..n step 256 { sum += x[block_idx.x, j] as f32; }
    sum = coop::this_block().sum(sum);
    for j in thread_idx.x..n step 256 { y[block_idx.x, j] = (x[block_idx.x, j] as f32 / sum) as bf16; }
}";

fn entry(source: &str, target: Target, tier: Tier) -> Entry {
    let instances = kern::compile(source).unwrap().kernel("k").unwrap().instances().unwrap();
    kern_opt::entry(instances[0].ir(), target, tier, OPTIMISED)
}

pub fn count(kernel: &Kernel, test: impl Fn(&Stmt) -> bool) -> usize {
    let mut count = 0;
    walk(&kernel.body, &mut |stmt| count += usize::from(test(stmt)));
    count
}

/// The lines of the checks that the fast entry keeps, which are the same for both targets.
fn kept(source: &str) -> Vec<u32> {
    let [gpu, cpu] = [Target::Gpu, Target::Cpu].map(|target| {
        let Entry { kernel, kept, .. } = entry(source, target, Tier::Fast);
        let mut lines: Vec<_> = kept.iter().map(|(site, _)| kernel.user_place(kernel.site(*site).loc).line).collect();
        lines.dedup();
        lines
    });
    assert_eq!(gpu, cpu);
    gpu
}

/// The GPU's entry for these dimensions and this value of every integer parameter, with all arrays at `address`.
fn tier(source: &str, dims: &[i128], param: i128, address: i128) -> Tier {
    let holds = |tier: &&Tier| {
        let (entry, mut values) = (entry(source, Target::Gpu, **tier), Vec::new());
        entry.kernel.signature.formulas.evaluate(&mut values, |symbol| match symbol {
            Symbol::Dim(dim) => dims[dim as usize],
            Symbol::Param(_) => param,
            Symbol::Address(_) => address,
        });
        entry.guard.is_none_or(|guard| values[guard.index()] == Some(1))
    };
    *Tier::order(Target::Gpu, OPTIMISED).iter().find(holds).unwrap()
}

#[test]
fn plain_kernels_keep_no_check_and_no_wide_index() {
    for source in [COPY, SHIFTED, STENCIL, NORM] {
        assert!(kept(source).is_empty(), "{source}");
        let kernel = entry(source, Target::Gpu, Tier::Fast).kernel;
        let is_wide = |stmt: &Stmt| stmt.access().is_some_and(|access| kernel.type_of(access.index) != Scalar::I32);
        assert_eq!(count(&kernel, is_wide), 0, "{kernel}");
    }
}

#[test]
fn an_index_from_data_keeps_its_check_unless_it_is_bounded() {
    let source = "kernel k(x: f32[n], at: u8[m], y: out f32[m]) threads(m) {
        const TABLE = [0.5; 256];
        let i = tid();
        y[i] = x[at[i]];
        y[i] += x[min(at[i] as i64, n - 1)] + TABLE[at[i]];
        if at[i] + 1 < n { y[i] += x[at[i] + 1]; }
    }";
    assert_eq!(kept(source), [4]);
}

#[test]
fn the_general_entry_keeps_every_check() {
    let general = entry(SHIFTED, Target::Gpu, Tier::General);
    assert_eq!(count(&general.kernel, |stmt| matches!(stmt, Stmt::Let(_, Op::Check(_)))), 2);
    assert_eq!(general.guard, None);
}

#[test]
fn neighbouring_items_move_in_words() {
    for (source, bytes) in [(COPY, 16), (STENCIL, 16), (NORM, 4)] {
        let kernel = entry(source, Target::Gpu, Tier::Fast).kernel;
        let is_word = |stmt: &Stmt| {
            stmt.access().is_some_and(|access| {
                access.align >= bytes && matches!(kernel.buffer(access.buffer).storage, Storage::Param(_))
            })
        };
        assert!(count(&kernel, |stmt| is_word(stmt) && matches!(stmt, Stmt::Load { .. })) > 0, "{kernel}");
        assert!(count(&kernel, |stmt| is_word(stmt) && matches!(stmt, Stmt::Store { .. })) > 0, "{kernel}");
    }
}

#[test]
fn a_branch_that_a_row_agrees_on_keeps_its_words() {
    let by_row = "kernel k(x: f32[m, n], cut: i64, y: mut f32[m, n], z: mut f32[m, n]) threads(m, n) {
        let (i, j) = tid();
        if i < cut { y[i, j] += x[i, j]; } else { z[i, j] -= x[i, j]; }
    }";
    let by_data = "kernel k(x: f32[l, m, n], at: i64[l], y: mut f32[_, m, n]) threads(l, m, n) {
        let (t, i, j) = tid();
        if at[t] >= 0 { y[at[t], i, j] = x[t, i, j]; }
    }";
    // Only the loop over a ragged edge stores single scalars.
    for (source, singles) in [(by_row, 2), (by_data, 1)] {
        let kernel = entry(source, Target::Gpu, Tier::Fast).kernel;
        let is_single = |stmt: &Stmt| matches!(stmt, Stmt::Store { values, .. } if values.len() == 1);
        assert_eq!(count(&kernel, is_single), singles, "{kernel}");
    }
}

#[test]
fn interleaved_stores_sparse_rows_and_a_warps_row_move_in_words() {
    let interleaved = "kernel k(x: f32[m, n], y: out bf16[m, 2 * n]) threads(m, n) {
        let (i, j) = tid();
        y[i, 2 * j] = x[i, j] as bf16;
        y[i, 2 * j + 1] = -x[i, j] as bf16;
    }";
    let sparse = "kernel k(starts: i32[m], x: f32[_, n], y: out f32[m - 1, n] = 0) threads(m - 1, n) {
        let (i, j) = tid();
        for row in starts[i]..starts[i + 1] { y[i, j] += x[row, j]; }
    }";
    let by_warps = "use coop;
    kernel k(x: bf16[8, n], y: out bf16[8, n]) grid(1) block(256) {
        let warp = coop::this_warp();
        let first = warp.sum(x[warp.index(), warp.rank()]);
        for j in warp.rank()..n step 32 { y[warp.index(), j] = x[warp.index(), j] * first; }
    }";
    for (source, bytes) in [(interleaved, 16), (sparse, 16), (by_warps, 4)] {
        let kernel = entry(source, Target::Gpu, Tier::Fast).kernel;
        assert!(
            count(&kernel, |stmt| matches!(stmt, Stmt::Store { access, .. } if access.align == bytes)) > 0,
            "{kernel}"
        );
    }
}

fn rereading(first: &str, row: &str) -> Kernel {
    let source = format!(
        "use coop;
        kernel k(x: f32[rows, n], y: out f32[rows, n]) grid(rows) block(256) {{
            let mut own = 0.0;
            for j in thread_idx.x..n step 256 {{ own = {first}; }}
            own = coop::this_block().max(own);
            for j in thread_idx.x..n step 256 {{ y[block_idx.x, j] = x[{row}, j] - own; }}
        }}"
    );
    entry(&source, Target::Gpu, Tier::Fast).kernel
}

#[test]
fn only_a_blocks_own_row_is_dropped_from_the_cache_at_its_second_reading() {
    let last_reads = |kernel| count(&kernel, |stmt| stmt.access().is_some_and(|access| access.is_last_read));
    assert!(last_reads(rereading("own + x[block_idx.x, j]", "block_idx.x")) > 0);
    assert_eq!(last_reads(rereading("own + x[0, j]", "0")), 0);
    assert_eq!(last_reads(rereading("own + x[0, j]", "block_idx.x")), 0);
}

#[test]
fn a_first_reading_runs_backwards_only_if_its_order_cannot_show() {
    let is_backwards = |stmt: &Stmt| matches!(stmt, Stmt::For(turns) if matches!(turns.body[0], Stmt::Let(_, Op::Binary(BinaryOp::Sub, _, b)) if b == turns.counter));
    for (first, loops) in [
        ("max(own, x[block_idx.x, j])", 1),
        ("own + x[block_idx.x, j]", 0),
        ("min(max(own, x[block_idx.x, j]), j as f32)", 0),
        ("max(x[block_idx.x, j], 0.0)", 0),
    ] {
        assert_eq!(count(&rereading(first, "block_idx.x"), is_backwards), loops, "{first}");
    }
}

#[test]
fn a_loop_over_a_sparse_row_has_its_loads_in_flight_together() {
    let source = "kernel k(starts: i32[m], at: i32[n], x: f32[_], y: out f32[m - 1]) threads(m - 1) {
        let mut sum = 0.0;
        for k in starts[tid()]..starts[tid() + 1] { sum += x[at[k]]; }
        y[tid()] = sum;
    }";
    let kernel = entry(source, Target::Gpu, Tier::Fast).kernel;
    let loads = |body: &[Stmt]| body.iter().filter(|stmt| matches!(stmt, Stmt::Load { .. })).count();
    assert_eq!(count(&kernel, |stmt| matches!(stmt, Stmt::For(turns) if loads(&turns.body) == 8)), 1, "{kernel}");
}

#[test]
fn a_ragged_size_stays_fast_and_a_misaligned_one_does_not() {
    assert_eq!(tier(COPY, &[(1 << 30) - 3], 0, 256), Tier::Fast);
    assert_eq!(tier(COPY, &[1], 0, 256), Tier::Fast);
    assert_eq!(tier(COPY, &[1024], 0, 260), Tier::Unaligned);
    assert_eq!(tier(STENCIL, &[1023, 1024], 0, 256), Tier::Fast);
    assert_eq!(tier(STENCIL, &[1024, 1023], 0, 256), Tier::Unaligned);
    assert_eq!(tier(NORM, &[7, 4095], 0, 256), Tier::Unaligned);
}

#[test]
fn one_past_a_bound_takes_the_general_entry() {
    assert_eq!(tier(SHIFTED, &[1028, 1024], 4, 256), Tier::Fast);
    assert_eq!(tier(SHIFTED, &[1025, 1024], 1, 256), Tier::Unaligned);
    assert_eq!(tier(SHIFTED, &[1027, 1024], 4, 256), Tier::General);
    assert_eq!(tier(SHIFTED, &[1028, 1024], -4, 256), Tier::General);
}

#[test]
fn what_passes_32_bits_takes_the_large_entry_if_it_is_aligned() {
    assert_eq!(tier(COPY, &[1 << 31], 0, 256), Tier::Large);
    assert_eq!(tier(COPY, &[(1 << 36) + 1], 0, 256), Tier::Large);
    assert_eq!(tier(STENCIL, &[1 << 16, 1 << 15], 0, 256), Tier::Large);
    assert_eq!(tier(NORM, &[17_000, 128_256], 0, 256), Tier::Large);
    assert_eq!(tier(NORM, &[50_000, 50_257], 0, 256), Tier::General);
    assert_eq!(tier(SHIFTED, &[1028, 1024], (1 << 32) + 4, 256), Tier::General);
}

#[test]
fn a_length_that_is_one_short_is_judged_by_its_array() {
    let source = "kernel k(starts: i32[m], x: f32[rows, n], y: out f32[m - 1, n] = 0) threads(m - 1, n) {
        let (i, j) = tid();
        for row in starts[i]..starts[i + 1] { y[i, j] += x[row, j]; }
    }";
    assert_eq!(tier(source, &[1 << 19, 1 << 19, 16], 0, 256), Tier::Fast);
}

#[test]
fn a_seed_does_not_decide_the_entry() {
    let source = "kernel k(seed: i64, x: f32[n], y: out f32[n]) threads(n) {
        y[tid()] = x[rem_euclid((seed + tid()) * 0x2545_f491_4f6c_dd1d, n)];
    }";
    assert_eq!(tier(source, &[1 << 28], i64::MAX.into(), 256), Tier::Fast);
}
