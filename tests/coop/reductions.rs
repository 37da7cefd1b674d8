//! Reductions and scans.

use kern::Scalar::{self, *};
use kern::{Array, ir::Constant};

use crate::case::{Case, DEVICES, SHAPES, State, cases, noise};

const TYPES: [Scalar; 6] = [I32, F32, U8, F64, I64, I16];
const COUNTS: [usize; 5] = [1, 3, 4, 2, 5];

/// An item is a range of places, with its start above bit 20 and its end below. Joining any but neighbours faults.
const JOIN: &str = "let join = |a: i64, b: i64| {
    assert(a >= 0 && b >= 0 && a & 0xfffff == b >> 20, \"{} and {} are no neighbours\", a, b);
    a & !0xfffff | b & 0xfffff
};";

fn range(start: usize, end: usize) -> i64 {
    (start << 20 | end) as i64
}

/// Partial or whole states whose valid item `i` is the range from `i + 1` to `i + 2`, and the argument for them.
fn ranges(case: &Case, partial: bool, least: i64) -> (Vec<State>, &'static str) {
    let mut states = if partial { case.partial_states(1, least) } else { vec![case.state(1)] };
    for state in &mut states {
        for (tile, valid) in case.tiles(state) {
            for (i, item) in state.items[tile].iter_mut().enumerate() {
                *item = if i < valid { range(i + 1, i + 2) } else { -1 - i as i64 };
            }
        }
    }
    (states, if partial { ", valid_items = valid" } else { "" })
}

fn wrapped(ty: Scalar, value: i64) -> i64 {
    Constant::from(value).cast(ty).cast(I64).as_int() as i64
}

#[test]
fn reduce_joins_only_valid_neighbours_in_order() {
    for partial in [false, true] {
        for case in cases(&[I64], &COUNTS, partial.into()) {
            let (states, valid) = ranges(&case, partial, 1);
            case.check(&format!("{JOIN} extra = [g.reduce(items, join{valid}); K];"), states, |state| {
                for (tile, valid) in case.tiles(state) {
                    state.extra[tile].fill(range(1, valid + 1));
                }
            });
        }
    }
}

#[test]
fn scans_join_only_valid_neighbours_in_order() {
    for turn in 0..4 {
        let (partial, exclusive) = (turn % 2 == 1, turn >= 2);
        for case in cases(&[I64], &COUNTS, turn) {
            let (states, valid) = ranges(&case, partial, 1);
            let call = if exclusive { "exclusive_scan(items, join, 1" } else { "inclusive_scan(items, join" };
            let body = format!("{JOIN} let mut all = 0; items = g.{call}, total = all{valid}); extra = [all; K];");
            case.check(&body, states, |state| {
                for (tile, valid) in case.tiles(state) {
                    for i in 0..valid {
                        state.items[tile.start + i] = if exclusive { range(0, i + 1) } else { range(1, i + 2) };
                    }
                    state.extra[tile].fill(range(1, valid + 1));
                }
            });
        }
    }
}

#[test]
fn sums_match_a_loop_and_are_zero_of_nothing() {
    for (i, case) in cases(&TYPES, &COUNTS, 0).into_iter().enumerate() {
        let call = ["inclusive_sum", "exclusive_sum"][i / 2 % 2];
        let body = format!(
            "let mut all: T = 9;
            let sum = g.sum(items, valid_items = valid);
            items = g.{call}(items, total = all, valid_items = valid);
            assert(sum == all);
            extra = [sum as i64; K];"
        );
        case.check(&body, case.partial_states(100, -3), |state| {
            for (tile, valid) in case.tiles(state) {
                let mut sum = 0;
                for item in &mut state.items[tile.clone()][..valid] {
                    let before = sum;
                    sum = wrapped(case.ty, sum + *item);
                    *item = if call == "inclusive_sum" { sum } else { before };
                }
                state.extra[tile].fill(sum);
            }
        });
    }
}

#[test]
fn min_and_max_match_a_loop() {
    for (i, case) in cases(&[F16, I8, U32, F32, BF16], &COUNTS, 1).into_iter().enumerate() {
        let (states, valid) =
            if i % 2 == 0 { (case.partial_states(120, 1), ", valid") } else { (vec![case.state(120)], "") };
        let body = format!("extra = [g.min(items{valid}) as i64; K]; items = [g.max(items{valid}); K];");
        case.check(&body, states, |state| {
            for (tile, valid) in case.tiles(state) {
                let items = state.items[tile.clone()][..valid].to_vec();
                state.extra[tile.clone()].fill(*items.iter().min().unwrap());
                state.items[tile].fill(*items.iter().max().unwrap());
            }
        });
    }
}

#[test]
fn a_total_of_nothing_faults() {
    let case = Case { shape: SHAPES[4], ty: I64, k: 2 };
    let state = State { valid: vec![0], ..case.state(9) };
    for body in [
        "items[0] = g.min(items, valid_items = valid);",
        "items[0] = g.reduce(items, |a, b| a + b, valid_items = valid);",
        "items = g.inclusive_scan(items, |a, b| a + b, total = extra[0], valid_items = valid);",
    ] {
        case.check_fault(body, &state, "no item is valid");
    }
    case.check("items = g.exclusive_scan(items, |a, b| a + b, 1, valid_items = valid);", [state], |_| {});
}

#[test]
fn rounded_sums_have_the_same_bits_everywhere() {
    for threads in [45, 256, 1024] {
        let source = format!(
            "use coop;
            kernel sums(x: [f32; 3][{threads}], y: out [f32; 3][{threads}], totals: out f32[{threads}])
                grid(1) block({threads})
            {{
                y[thread_idx.x] = coop::this_block().inclusive_sum(x[thread_idx.x]);
                totals[thread_idx.x] = coop::this_block().sum(x[thread_idx.x]);
            }}"
        );
        let kernel = kern::compile(&source).unwrap().kernel("sums").unwrap();
        let x: Vec<f32> = noise(threads * 3, 1 << 30, 3).into_iter().map(|item| item as f32 / 7.0 - 7e7).collect();
        let x = Array::new(&x, &[threads as u64, 3]).unwrap();
        let results = DEVICES.iter().map(|device| {
            let outputs = kernel.launch().on(device).arg("x", &x).run().unwrap();
            ["y", "totals"].map(|name| outputs[name].scalars().collect::<Vec<_>>())
        });
        let results: Vec<_> = results.collect();
        assert!(results.iter().all(|result| *result == results[0]));
        assert!(results[0][1].iter().all(|total| *total == results[0][1][0]));
    }
}
