//! Exchanges, neighbours, broadcasts, votes, shuffles and histograms.

use kern::Scalar::*;

use crate::case::{Case, SHAPES, State, cases, noise};

const COUNTS: [usize; 5] = [2, 3, 8, 1, 6];

#[test]
fn exchange_converts_both_ways() {
    for case in cases(&[U8, F32, I64, F16], &COUNTS, 0) {
        let body = r#"g.exchange(items, "blocked_to_striped"); g.exchange(extra, "striped_to_blocked");"#;
        case.check(body, [case.state(250)], |state| {
            let before = state.clone();
            for (tile, _) in case.tiles(state) {
                for slot in 0..case.tile() {
                    let (blocked, striped) =
                        (tile.start + slot, tile.start + slot % case.k * case.group_size() + slot / case.k);
                    state.items[blocked] = before.items[striped];
                    state.extra[striped] = before.extra[blocked];
                }
            }
        });
    }
}

#[test]
fn scatter_follows_a_permutation() {
    for case in cases(&[I16, F64, U32], &COUNTS, 1) {
        let keys = noise(case.tile(), 1 << 40, 4);
        let mut ranks: Vec<i64> = (0..case.tile() as i64).collect();
        ranks.sort_by_key(|&rank| keys[rank as usize]);
        let state = State { extra: ranks.repeat(case.threads() / case.group_size()), ..case.state(1000) };
        case.check("g.scatter(items, extra);", [state], |state| {
            for tile in state.items.chunks_mut(case.tile()) {
                let items = tile.to_vec();
                ranks.iter().zip(items).for_each(|(&rank, item)| tile[rank as usize] = item);
            }
        });
    }
}

#[test]
fn neighbours_are_compared_across_threads_and_edges() {
    for (i, case) in cases(&[I32, F32, I8], &COUNTS, 2).into_iter().enumerate() {
        let (edge, argument) = if i % 2 == 0 { (Some(1), ", 1") } else { (None, "") };
        let body = format!(
            "extra = g.flag_heads(items{argument}) as [i64; K] + 2 * g.flag_tails(items{argument}) as [i64; K];
            items = g.adjacent_difference(items{argument});"
        );
        case.check(&body, [case.state(3)], |state| {
            for (tile, _) in case.tiles(state) {
                let items = state.items[tile.clone()].to_vec();
                for (i, &item) in items.iter().enumerate() {
                    let (before, after) = (items[..i].last().copied().or(edge), items.get(i + 1).copied().or(edge));
                    state.extra[tile.start + i] = i64::from(before != Some(item)) + 2 * i64::from(after != Some(item));
                    state.items[tile.start + i] = item - before.unwrap_or(0);
                }
            }
        });
    }
}

#[test]
fn broadcasts_and_votes_reach_every_thread() {
    for case in cases(&[U8, F64], &[2], 0) {
        let body = "items = g.broadcast(items, from = offset);
            extra = [g.any(g.rank() == valid) as i64, g.all(g.rank() != valid) as i64];";
        let last = case.group_size() as i64 - 1;
        let groups = case.threads() / case.group_size();
        let state = |(offset, voter)| State { offset, valid: vec![voter; groups], ..case.state(200) };
        case.check(body, [(0, last), (last, 0), (last / 2, last + 1)].map(state), |state| {
            for tile in state.items.chunks_mut(case.tile()) {
                let sent = tile[2 * state.offset as usize..][..2].repeat(case.group_size());
                tile.copy_from_slice(&sent);
            }
            state.extra = if state.valid[0] <= last { [1, 0] } else { [0, 1] }.repeat(case.threads());
        });
    }
}

#[test]
fn shuffles_stay_within_their_warp() {
    for shape in SHAPES.into_iter().filter(|shape| shape.warp.is_some()) {
        let case = Case { shape, ty: U8, k: 5 };
        let body = "extra = [
            g.shuffle(t, offset + t), g.shuffle_xor(t, offset), g.shuffle_up(t, offset), g.shuffle_down(t, offset),
            g.ballot(t % 3 == 0) as i64,
        ];";
        let width = case.group_size() as i64;
        let state = |offset| State { offset, ..case.state(1) };
        case.check(body, [0, 1, 3, width - 1, width, 37, -2].map(state), |state| {
            for (t, results) in (0..).zip(state.extra.chunks_mut(5)) {
                let (first, rank, by) = (t - t % width, t % width, state.offset);
                let near = |other: i64| first + if by >= 0 && (0..width).contains(&other) { other } else { rank };
                let votes = (0..width).map(|r| i64::from((first + r) % 3 == 0) << r).sum();
                let wrapped = |other: i64| first + other.rem_euclid(width);
                results.copy_from_slice(&[
                    wrapped(by + t),
                    wrapped(rank ^ by),
                    near(rank - by),
                    near(rank + by),
                    votes,
                ]);
            }
        });
    }
}

#[test]
fn histogram_adds_the_valid_items() {
    for case in cases(&[U32], &COUNTS, 0).into_iter().filter(|case| case.shape.warp.is_none()) {
        case.check("g.histogram(items, memory, valid_items = valid);", case.partial_states(6, -3), |state| {
            let (_, valid) = case.tiles(state)[0].clone();
            state.items[..valid].iter().for_each(|&item| state.memory[item as usize] += 1);
        });
    }
}

#[test]
fn ranks_and_bins_out_of_range_fault() {
    for shape in [SHAPES[1], SHAPES[7]] {
        let case = Case { shape, ty: U32, k: 2 };
        for offset in [-1, case.tile() as i64 + 5] {
            let state = State { offset, ..case.state(5) };
            case.check_fault("items = g.broadcast(items, from = offset);", &state, "outside the group");
            case.check_fault("g.scatter(items, extra + offset);", &state, "outside the tile");
            case.check_fault("g.histogram(extra + offset, memory);", &state, "out of bounds");
        }
    }
}
