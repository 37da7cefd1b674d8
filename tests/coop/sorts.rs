//! `sort` and `merge_sort`.

use kern::Scalar::*;

use crate::case::{Case, DEVICES, SHAPES, State, cases};

/// Sorts each group's valid items stably by `key`, and `extra` with them if `with_values`.
fn sort(case: &Case, state: &mut State, with_values: bool, key: impl Fn(i64) -> i64) {
    for (tile, valid) in case.tiles(state) {
        let places = tile.start..tile.start + valid;
        let mut pairs: Vec<_> = places.clone().map(|i| (state.items[i], state.extra[i])).collect();
        pairs.sort_by_key(|&(item, _)| key(item));
        for (i, (item, value)) in places.zip(pairs) {
            state.items[i] = item;
            if with_values {
                state.extra[i] = value;
            }
        }
    }
}

/// Whole or partial states with keys around 0 if their type has such, whose `offset` says whether to sort downwards.
fn states(case: &Case, partial: bool) -> (Vec<State>, &'static str) {
    let mut states = if partial { case.partial_states(256, -3) } else { vec![case.state(256); 2] };
    for (i, state) in states.iter_mut().enumerate() {
        state.offset = i as i64 % 2;
        state.items.iter_mut().for_each(|item| *item -= if case.ty.is_unsigned() { 0 } else { 128 });
    }
    (states, if partial { ", valid_items = valid" } else { "" })
}

fn direction(state: &State) -> i64 {
    1 - 2 * state.offset
}

#[test]
fn keys_alone_are_sorted_either_way() {
    for turn in 0..2 {
        for (i, case) in cases(&[U8, I32, I8, U64, I16], &[4, 1, 2, 3], turn).into_iter().enumerate() {
            let (states, valid) = states(&case, (i + turn) % 2 == 0);
            case.check(&format!("g.sort(items, descending = offset == 1{valid});"), states, |state| {
                let sign = direction(state);
                sort(&case, state, false, |key| sign * key)
            });
        }
    }
}

#[test]
fn values_show_that_sorting_is_stable_either_way() {
    for (i, case) in cases(&[F32, U8, BF16, I64, F64], &[3, 2, 5, 1], 0).into_iter().enumerate() {
        let (states, valid) = states(&case, i % 3 != 0);
        case.check(&format!("g.sort(items, extra, descending = offset == 1{valid});"), states, |state| {
            let sign = direction(state);
            sort(&case, state, true, |key| sign * key)
        });
    }
}

#[test]
fn a_range_of_bits_alone_decides() {
    for (ty, shape) in [(U8, SHAPES[1]), (U64, SHAPES[5]), (U32, SHAPES[13])] {
        let case = Case { shape, ty, k: 2 };
        let state =
            |begin, end| State { offset: begin, valid: vec![end; case.state(1).valid.len()], ..case.state(256) };
        let body = "g.sort(items, begin_bit = offset, end_bit = valid);";
        let top = i64::from(ty.bits());
        case.check(body, [state(2, 5), state(0, top), state(3, 3), state(7, top), state(top, top)], |state| {
            let mask = (state.offset..state.valid[0].min(8)).map(|bit| 1 << bit).sum::<i64>();
            state.items.chunks_mut(case.tile()).for_each(|tile| tile.sort_by_key(|key| key & mask));
        });
        for (begin, end) in [(-1, 3), (4, 3), (0, top + 1)] {
            case.check_fault(body, &state(begin, end), "not within a key");
        }
    }
}

#[test]
fn merge_sort_shows_less_only_valid_items() {
    for case in cases(&[I32], &[2, 3, 1, 6], 0) {
        let mut states = case.partial_states(1000, -3);
        for state in &mut states {
            case.tiles(state).into_iter().for_each(|(tile, valid)| state.items[tile][valid..].fill(-1));
        }
        let body = "g.merge_sort(items, |a, b| { assert(a >= 0 && b >= 0); a % 10 < b % 10 }, valid_items = valid);";
        case.check(body, states, |state| sort(&case, state, false, |item| item % 10));
    }
}

#[test]
fn an_inconsistent_order_gives_only_valid_items() {
    let case = Case { shape: SHAPES[6], ty: I64, k: 3 };
    for less in ["a >= 0 || b >= 0", "(a * 7 + b * 3) % 5 < 2"] {
        let kernel = case.compile(&format!("g.merge_sort(items, |a, b| {less}, valid_items = valid);"));
        let state = State { items: (0..315).collect(), valid: vec![200], ..case.state(1) };
        for device in DEVICES.iter() {
            let items = case.run(&kernel, &state, device).unwrap().items;
            assert!(items[..200].iter().all(|item| (0..200).contains(item)));
            assert_eq!(items[200..], state.items[200..]);
        }
    }
}
