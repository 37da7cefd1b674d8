//! What `kern bench --arch` finds wrong with slow kernels, and that it finds nothing in quick ones.

use crate::nvrtc::nvrtc;
use crate::support::Folder;

/// Each of `says` is in the explanation, and it has advice only if one of them is some.
fn explains(source: &str, arguments: &str, says: &[&str]) {
    let Some(_) = nvrtc() else { return };
    let done = Folder::with(&[("k.kern", source)]).kern(&format!("bench k.kern {arguments} --arch sm_90 --json"));
    let details = done.exits(0).json()["explain"]["details"].to_string();
    assert!(says.iter().all(|text| details.contains(text)), "{details}");
    assert_eq!(details.contains("advice"), says.iter().any(|text| text.contains("advice")), "{details}");
}

#[test]
fn words_gathers_and_broadcasts() {
    let source =
        "kernel k(x: f32[n], at: i32[n], by: f32[1], y: out f32[n]) threads(n) { y[tid()] = x[at[tid()]] * by[0]; }";
    let says = [
        "loads `at`, 16 bytes a thread, coalesced",
        "loads `x`, 4 bytes a thread, at places that come from memory",
        "loads `by`, 4 bytes a thread, at one place for a whole warp",
        "stores `y`, 16 bytes a thread, coalesced",
    ];
    explains(source, "x=zeros:1000000 at=zeros:1000000 by=ones:1", &says);
}

#[test]
fn a_search_and_a_clamped_index_are_gathers_too() {
    let source = "kernel k(x: f32[n], edges: f32[m], table: f32[m], y: out f32[n]) threads(n) {
        let (mut low, mut high) = (0, m);
        while low < high {
            let middle = (low + high) / 2;
            if edges[middle] < x[tid()] { low = middle + 1; } else { high = middle; }
        }
        y[tid()] = low as f32 + table[min(x[tid()] as i64 + 1, m - 1)];
    }";
    let says = ["`edges`", "`table`"].map(|name| format!("{name}, 4 bytes a thread, at places that come from memory"));
    explains(source, "x=zeros:1000000 edges=zeros:1000 table=zeros:1000", &[&says[0], &says[1]]);
}

#[test]
fn threads_are_not_joined_over_rows_of_an_odd_constant_length() {
    let source = "kernel k(x: bf16[m, 1023], y: out bf16[m, 1023]) grid(m) block(256) {
        for j in thread_idx.x..1023 step 256 { y[block_idx.x, j] = x[block_idx.x, j]; }
    }";
    explains(source, "x=zeros:65536x1023", &["`x`, 2 bytes a thread, coalesced"]);
}

#[test]
fn a_product_without_tensor_cores_keeps_its_registers() {
    let Some(_) = nvrtc() else { return };
    let folder = Folder::with(&[("k.kern", include_str!("../../examples/tiles/matmul.kern"))]);
    let words = "bench k.kern 'matmul::<f32, 128, 128, 32>' a=zeros:512x512 b=zeros:512x512 --arch sm_90 --json";
    assert_eq!(folder.kern(words).json()["explain"]["spill_bytes"], 0);
}

#[test]
fn a_thread_for_each_row_coalesces_only_if_the_rows_are_aligned() {
    let source = "kernel k(x: f32[m, n], y: out f32[m]) threads(m) {
        let mut sum = 0.0;
        for j in 0..n { sum += x[tid(), j]; }
        y[tid()] = sum;
    }";
    let says = ["for n = 63", "not coalesced: it uses 12%", r#""advice":"line 3:32: give neighbouring threads"#];
    explains(source, "x=zeros:65536x63", &says);
    explains(source, "x=zeros:65536x64", &["loads `x`, 16 bytes a thread, coalesced"]);
}

const COLUMNS: &str = "kernel k(x: f32[m, 32], y: out f32[m, 32]) grid(m / 32) block(32, 32) {
    shared tile: f32[32, 32];
    let (i, j) = (thread_idx.y, thread_idx.x);
    tile[i, j] = x[block_idx.x * 32 + i, j];
    barrier();
    y[block_idx.x * 32 + i, j] = tile[j, i];
}";

#[test]
fn bank_conflicts_are_mended_in_an_array_of_whole_lines_and_else_reported() {
    explains(
        COLUMNS,
        "x=zeros:65536x32",
        &[r#""line 6:34":"loads shared `tile`, 4 bytes a thread, without bank conflicts"#],
    );
    let says = ["with 16-way bank conflicts", r#""advice":"line 6:34: leave one element of `tile` unused"#];
    explains(&COLUMNS.replace("f32[32, 32]", "f32[33, 48]"), "x=zeros:65536x32", &says);
}

#[test]
fn atomics_that_meet() {
    let source = "kernel k(x: f32[n], y: mut f32[n]) grid(n / 256) block(256) {
        let i = block_idx.x * 256 + thread_idx.x;
        atomic_max(y[i / 64 * 64], x[i]);
    }";
    let says = ["16 threads of a warp at one place", r#""advice":"line 3:9: join the threads' updates of `y`"#];
    explains(source, "x=zeros:1048576 y=zeros:1048576", &says);
}

#[test]
fn too_few_threads_and_odd_rows() {
    let source = "kernel k(x: bf16[m, n], y: out bf16[m, n]) grid(m) block(256) {
        for j in thread_idx.x..n step 256 { y[block_idx.x, j] = x[block_idx.x, j]; }
    }";
    explains(source, "x=zeros:4x1048576", &[r#""advice":"share the work among more blocks"#]);
    explains(source, "x=zeros:1024x1023", &["2 bytes a thread", r#""advice":"start each row at a multiple of 16"#]);
}

#[test]
fn a_host_function_has_no_one_entry_to_explain() {
    let folder = Folder::with(&[("h.kern", "host fn h(x: f32[n], y: out f32[n]) { copy(x, into = y); }")]);
    folder.refuses("bench h.kern x=zeros:4 --arch sm_90", 2, &["`h` is a host function"]);
}
