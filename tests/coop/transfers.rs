//! `load` and `store`.

use kern::Scalar::{self, *};

use crate::case::{Case, SHAPES, State, cases};

const ALGORITHMS: [&str; 6] =
    ["direct", "striped", "vectorize", "transpose", "warp_transpose", "warp_transpose_timesliced"];
const TYPES: [Scalar; 7] = [U8, I16, F32, F64, BF16, I32, U64];
const COUNTS: [usize; 6] = [4, 3, 8, 1, 2, 7];

fn suited(algorithm: &str, turn: usize) -> impl Iterator<Item = Case> {
    let by_warps = algorithm.starts_with("warp");
    cases(&TYPES, &COUNTS, turn).into_iter().filter(move |case| !by_warps || case.has_whole_warps())
}

/// Each slot, with the element that it is for if that is valid.
fn slots(case: &Case, algorithm: &str, state: &State) -> Vec<(usize, Option<usize>)> {
    let mut slots = Vec::new();
    for (tile, valid) in case.tiles(state) {
        for slot in 0..case.tile() {
            let place = if algorithm == "striped" { slot % case.k * case.group_size() + slot / case.k } else { slot };
            slots.push((tile.start + slot, (place < valid).then(|| state.offset as usize + tile.start + place)));
        }
    }
    slots
}

/// Gives each state another offset, and cuts its memory off after the last valid element.
fn shifted(case: &Case, states: Vec<State>) -> Vec<State> {
    let shift = |(i, mut state): (usize, State)| {
        state.offset = [0, 1, 4, 3][i % 4];
        let end = slots(case, "direct", &state).into_iter().filter_map(|(_, element)| element).max();
        state.memory.truncate(end.map_or(0, |last| last + 1));
        state
    };
    states.into_iter().enumerate().map(shift).collect()
}

fn load(case: &Case, algorithm: &str, default: Option<i64>, state: &mut State) {
    for (slot, element) in slots(case, algorithm, state) {
        state.items[slot] = element.map(|element| state.memory[element]).or(default).unwrap_or(state.items[slot]);
    }
}

fn store(case: &Case, algorithm: &str, state: &mut State) {
    for (slot, element) in slots(case, algorithm, state) {
        if let Some(element) = element {
            state.memory[element] = state.items[slot];
        }
    }
}

#[test]
fn loads_follow_each_layout_and_keep_or_fill_invalid_slots() {
    for (turn, algorithm) in ALGORITHMS.into_iter().enumerate() {
        for (i, case) in suited(algorithm, turn).enumerate() {
            let (controls, default, states) = match (i + turn) % 3 {
                0 => ("", None, vec![case.state(100); 4]),
                1 => (", valid_items = valid", None, case.partial_states(100, -3)),
                _ => (", valid_items = valid, oob_default = 111", Some(111), case.partial_states(100, -3)),
            };
            let body = format!("g.load(memory, items, {algorithm:?}, offset = offset{controls});");
            case.check(&body, shifted(&case, states), |state| load(&case, algorithm, default, state));
        }
    }
}

#[test]
fn stores_follow_each_layout_and_leave_all_else() {
    for (turn, algorithm) in ALGORITHMS.into_iter().enumerate() {
        for (i, case) in suited(algorithm, turn + 1).enumerate() {
            let (controls, states) = match (i + turn) % 3 {
                0 => ("", vec![case.state(100); 4]),
                _ => (", valid_items = valid", case.partial_states(100, -3)),
            };
            let body = format!("g.store(memory, items, {algorithm:?}, offset = offset{controls});");
            case.check(&body, shifted(&case, states), |state| store(&case, algorithm, state));
        }
    }
}

#[test]
fn lent_storage_of_the_least_size_serves_calls_in_a_row() {
    for (algorithm, k) in ALGORITHMS[3..].iter().zip([4, 2, 3]) {
        let case = Case { shape: SHAPES[7], ty: I32, k };
        let body = format!(
            "shared room: T[96 * K + 3 * K];
            let before = items;
            g.load(memory, items, {algorithm:?}, temp_storage = room);
            g.store(memory, before, {algorithm:?}, temp_storage = room);"
        );
        case.check(&body, [case.state(1000)], |state| state.items.swap_with_slice(&mut state.memory[..case.tile()]));
    }
}

#[test]
fn a_valid_element_outside_the_array_faults_at_the_call() {
    for (turn, algorithm) in ALGORITHMS.into_iter().enumerate() {
        let case = Case { shape: SHAPES[5], ty: F32, k: 3 };
        let call = ["load", "store"][turn % 2];
        let body = format!("g.{call}(memory, items, {algorithm:?}, valid_items = valid, offset = offset);");
        for (offset, valid) in [(6, 192), (7, 191), (-1, 1), (i64::MAX, 2)] {
            case.check_fault(&body, &State { offset, valid: vec![valid], ..case.state(9) }, "197");
        }
    }
}
