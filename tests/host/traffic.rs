//! What a warp from the middle of a launch asks of the memory, in kernels with branches, shared arrays and odd indices.

use kern::ir::{Op, Stmt, Storage};
use kern_opt::{Entry, Launch, Tier, warp};

use crate::entries::count;
use crate::specialised::Sizes;

const LONG: Sizes = Sizes(&[1 << 24], 0);
const SQUARE: Sizes = Sizes(&[4096, 4096], 5);

fn hot_entry(sizes: &Sizes, source: &str) -> Entry {
    let (generic, own) = sizes.entries(source);
    own.unwrap_or(generic)
}

/// The bytes that a thread moves in each load of a parameter, and in each store.
fn widths(sizes: &Sizes, source: &str) -> [Vec<u32>; 2] {
    let (kernel, launch) = (hot_entry(sizes, source).kernel, Launch(&|symbol| sizes.symbol(symbol)));
    let requests = warp::follow(&kernel, launch, launch.grid(&kernel.signature));
    [true, false].map(|loads| {
        let of_kind = requests.iter().filter(|it| matches!(it.stmt, Stmt::Load { .. }) == loads);
        let of_params = of_kind.filter(|it| matches!(kernel.buffer(it.access.buffer).storage, Storage::Param(_)));
        of_params.map(warp::Request::width).collect()
    })
}

#[test]
fn a_store_that_every_arm_makes_is_a_word() {
    let source = "kernel k(x: bf16[n], y: out bf16[n]) threads(n) {
        let (i, v) = (tid(), x[tid()]);
        if v > 0 { y[i] = v; } else if v > -9 { y[i] = exp(v) - 1; } else { y[i] = -1; }
    }";
    assert_eq!(widths(&LONG, source), [[16], [16]]);
    assert!(hot_entry(&LONG, source).kept.is_empty());
}

#[test]
fn few_neighbours_share_a_thread_if_data_masks_their_stores() {
    let neighbours = |element: &str| {
        let source = format!(
            "kernel k(mask: u8[n], x: mut {element}[n]) threads(n) {{ if mask[tid()] != 0 {{ x[tid()] *= 2; }} }}"
        );
        widths(&LONG, &source)[0][0]
    };
    assert_eq!(["bf16", "f32", "vec3"].map(neighbours), [2, 2, 1]);
}

#[test]
fn both_sides_of_a_cut_move_in_words() {
    let source = "kernel k(by: i64, x: mut bf16[m, n]) threads(m, n) {
        let (i, j) = tid();
        if j > i + by { x[i, j] = 0; } else { x[i, j] *= 3; }
    }";
    for by in [-5000, 5000] {
        assert_eq!(widths(&Sizes(SQUARE.0, by), source)[1], [16, 16]);
    }
    assert!(hot_entry(&SQUARE, source).kept.is_empty());
}

#[test]
fn stores_that_cannot_merge_are_left_to_neighbouring_threads() {
    let source = "kernel k(x: bf16[m, n], by: i64, y: out bf16[m, n]) threads(m, n) {
        let (i, j) = tid();
        y[i, (j + by) % n] = x[i, j];
    }";
    assert_eq!(widths(&SQUARE, source), [[2; 8], [2; 8]]);
}

#[test]
fn the_inside_of_a_grid_is_left_to_neighbouring_threads() {
    let source = "kernel k(x: f32[m, n], y: mut f32[m, n]) threads(m - 8, n - 8) {
        let (i, j) = tid();
        y[i + 1, j + 1] = x[i, j];
    }";
    assert!(widths(&SQUARE, source).concat().iter().all(|bytes| *bytes == 4));
    assert!(widths(&SQUARE, &source.replace("j + 1", "j + 4")).concat().iter().all(|bytes| *bytes == 16));
}

#[test]
fn one_field_of_each_vector_is_left_to_neighbouring_threads() {
    let source = "kernel k(u: vec3[n], v: vec3[n], w: vec3[n], y: out f32[n]) threads(n) {
        y[tid()] = u[tid()].x + v[tid()].y + w[tid()].z;
    }";
    assert!(widths(&LONG, source)[1].iter().all(|bytes| *bytes == 4));
    assert_eq!(widths(&LONG, &source.replace("].x", "].x * sum(u[tid()]) * sum(v[tid()])"))[1], [16]);
}

#[test]
fn a_counter_keeps_its_words_through_a_quotient_and_a_remainder() {
    let source = "kernel k(x: bf16[m, 64, n], y: out bf16[m, 64, n]) grid(m) block(256) {
        for at in thread_idx.x..64 * n step 256 { y[block_idx.x, at / n, at % n] = x[block_idx.x, at / n, at % n]; }
    }";
    assert!(widths(&SQUARE, source).concat().iter().all(|bytes| *bytes == 16));
}

#[test]
fn a_thread_with_a_row_of_its_own_loads_a_line_at_a_time() {
    let source = "kernel k(x: f32[m, 4096], y: out f32[m]) threads(m) {
        let mut sum = 0.0;
        for j in 0..4096 { sum += x[tid(), j]; }
        y[tid()] = sum;
    }";
    let kernel = hot_entry(&Sizes(&[1 << 18], 0), source).kernel;
    assert_eq!(count(&kernel, |it| matches!(it, Stmt::Load { results, .. } if results.len() == 32)), 2);
}

#[test]
fn a_row_of_its_own_moves_in_words_in_place_up_to_an_exit_and_to_its_end() {
    for body in [
        "sum += x[i, j]; y[i, j] = sum;",
        "sum += y[i, j]; y[i, j] = sum;",
        "sum += 1.0; y[i, j] = sum;",
        "sum += x[i, j]; if sum > 9.0 { break; }",
    ] {
        let source = format!(
            "kernel k(x: f32[m, 200], y: mut f32[m, 200], z: out vec4[m]) threads(m) {{
                let (i, mut sum) = (tid(), 0.0);
                for j in 0..200 {{ {body} }}
                z[i] = [sum; 4];
            }}"
        );
        assert!(widths(&Sizes(&[1 << 18], 0), &source).concat().iter().all(|bytes| *bytes == 16), "{body}");
    }
}

#[test]
fn the_ragged_edge_does_not_cost_a_specialised_filter_its_words() {
    let source = "kernel k(x: f32[n], taps: i64, y: out f32[n - taps]) threads(n - taps) {
        let mut sum = 0.0;
        for j in 0..taps { sum += x[tid() + j]; }
        y[tid()] = sum;
    }";
    assert_eq!(widths(&Sizes(&[1 << 24], 5), source)[1], [16]);
}

#[test]
fn an_item_that_holds_many_values_has_a_thread_to_itself() {
    let source = "kernel k(x: f32[N, n], y: out f32[N, n]) threads(n) {
        let mut sums = [0.0; N + 1];
        for i in 0..N { sums[i + 1] = sums[i] + x[i, tid()]; }
        for i in 0..N { y[i, tid()] = sums[i] * sums[N]; }
    }";
    assert_eq!(["8", "80"].map(|len| widths(&LONG, &source.replace('N', len))[0][0]), [16, 4]);
}

const TREE: &str = "kernel k(x: bf16[m, n], y: out f32[m]) grid(m) block(256) {
    shared sums: f32[256];
    let (t, mut half) = (thread_idx.x, 128);
    let own = x[block_idx.x, t] as f32;
    sums[t] = own;
    while half > 0 {
        barrier();
        if t < half { sums[t] += sums[t + half]; }
        half /= 2;
    }
    if t == 0 { y[block_idx.x] = sums[0]; }
}";

#[test]
fn blocks_that_load_one_element_a_thread_share_their_threads() {
    let loads = |blocks| widths(&Sizes(&[blocks, 256], 0), TREE)[0].len();
    assert_eq!([2000, 100_000].map(loads), [1, 8]);
    assert_eq!(hot_entry(&Sizes(&[100_000, 256], 0), TREE).tier, Tier::Fast);
}

#[test]
fn a_shared_array_that_only_joins_the_threads_sums_lets_them_load_words() {
    let sweep = "let mut own = 0.0; for j in t..n step 256 { own += x[block_idx.x, j] as f32; }";
    let source = TREE.replace("let own = x[block_idx.x, t] as f32;", sweep);
    assert!(widths(&SQUARE, &source)[0].iter().all(|bytes| *bytes == 4));
}

#[test]
fn the_totals_of_many_short_blocks_gather_before_they_are_added() {
    let source = "use coop;
    kernel k(x: f32[m, 256], y: out f32[1] = 0) grid(m) block(256) {
        let sum = coop::this_block().sum(x[block_idx.x, thread_idx.x]);
        if thread_idx.x == 0 { atomic_add(y[0], sum); }
    }";
    let kernel = hot_entry(&LONG, source).kernel;
    let is_atomic = |stmt: &Stmt| matches!(stmt, Stmt::Let(_, Op::Atomic { .. }));
    let in_loops = count(&kernel, |stmt| matches!(stmt, Stmt::For(_)) && stmt.any(&mut { is_atomic }));
    let blocks =
        Launch(&|symbol| LONG.symbol(symbol)).product(&kernel.signature.formulas, kernel.signature.form.extents());
    assert_eq!((count(&kernel, is_atomic), in_loops, blocks), (1, 0, Some(4096)));
}

#[test]
fn blocks_whose_threads_share_nothing_are_not_joined_into_large_ones() {
    let source = "kernel k(x: mut bf16[m, n]) grid(m) block(1024) {
        for j in thread_idx.x..n step 1024 { x[block_idx.x, j] *= 2; }
    }";
    assert_eq!(hot_entry(&SQUARE, source).kernel.signature.form.block_size(), 256);
}
