//! What the sanitizer finds, under every schedule, and what it leaves alone.

use kern::runtime::Problem::{self, Deadlock, Race, Unwritten};
use kern::{Device, Error, Fault};

fn run(source: &str, schedule: u64) -> Option<Box<Fault>> {
    let module = kern::compile(source).unwrap_or_else(|error| panic!("{error}"));
    let device = Device::open("sanitize").unwrap().option("schedule", schedule).unwrap();
    match module.kernel("k").unwrap().launch().on(&device).run() {
        Ok(_) => None,
        Err(Error::Fault(fault)) => Some(fault),
        Err(error) => panic!("{error}"),
    }
}

/// Checks the finding of `body`, in `blocks` blocks of `threads`, under several schedules.
#[track_caller]
fn finds(expected: Option<Problem>, (blocks, threads): (u32, u32), body: &str) {
    let source = format!(
        "use coop;
        kernel k(y: out i64[64] = 0, flags: out i64[64] = 0) grid({blocks}) block({threads}) {{
            shared s: i64[64];
            let t = thread_idx.x;
            {body}
        }}"
    );
    for schedule in 0..6 {
        let found = run(&source, schedule);
        let text = found.as_ref().map(ToString::to_string).unwrap_or_default();
        assert_eq!(found.map(|fault| fault.problem), expected, "schedule {schedule}: {body}\n{text}");
    }
}

#[test]
fn a_sync_orders_exactly_its_group() {
    for (width, mask, expected) in [(8, 7, None), (8, 8, Some(Race)), (32, 31, None), (1, 1, Some(Race))] {
        let body = format!("s[t] = t; coop::this_warp().group_by({width}).sync(); y[t] = s[t ^ {mask}];");
        finds(expected, (1, 64), &body);
    }
}

#[test]
fn shuffles_and_collectives_order_nothing() {
    for call in ["this_warp().shuffle_xor(t, 1)", "this_block().broadcast(t)", "this_block().inclusive_sum(t)"] {
        finds(Some(Race), (1, 64), &format!("s[t] = t; let v = coop::{call}; y[t] = v + s[t ^ 1];"));
    }
}

#[test]
fn a_write_races_with_any_of_many_readers() {
    for reader in [0, 17, 62] {
        let body = format!(
            "s[t] = 0;
            barrier();
            if t >= 32 || t == {reader} % 32 {{ y[t] = s[0]; }}
            coop::this_warp().sync();
            if t == 63 {{ s[0] = 1; }}"
        );
        finds(Some(Race), (1, 64), &body);
    }
}

#[test]
fn only_bare_writes_of_the_same_bits_are_exempt() {
    finds(None, (3, 4), "y[0] = 7;");
    finds(None, (1, 4), "flags[t] = y[0]; barrier(); y[0] = 7;");
    finds(None, (1, 2), "if t == 0 { atomic_store(y[0], 7); } else { y[0] = 7; }");
    for first in 0..2 {
        finds(Some(Race), (1, 2), &format!("if t == {first} {{ y[0] = 3; }} y[0] = 7;"));
        finds(Some(Race), (1, 2), &format!("if t == {first} {{ flags[0] = y[0]; }} y[0] = 7;"));
        finds(Some(Race), (1, 2), &format!("y[0] = 7; if t == {first} {{ flags[0] = y[0]; }}"));
        finds(Some(Race), (2, 1), &format!("if block_idx.x == {first} {{ y[0] = 3; }} barrier(); y[0] = 7;"));
    }
}

/// The first block does `first`, and the others wait for it to set `flags[0]` and then do `second`.
fn handed_over(first: &str, second: &str) -> String {
    format!(
        "if coop::this_block().broadcast(if t == 0 {{ atomic_add(flags[1], 1) }} else {{ 0 }}) == 0 {{ {first} }}
        else if t == 0 {{ while atomic_load(flags[0]) == 0 {{}} {second} }}"
    )
}

#[test]
fn a_write_of_the_same_bits_hides_nothing_before_it() {
    let release = "atomic_store(flags[0], 1);";
    for (before, after, expected) in [
        ("y[0] = 1;", "y[0] = 2; fence(); y[0] = 3;", Some(Race)),
        ("y[0] = 1;", "y[0] = 2; y[0] = 3; fence(); y[0] = 3;", Some(Race)),
        ("y[0] = 3;", "y[1] = y[0]; y[0] = 3; fence(); y[0] = 3;", Some(Race)),
        ("y[1] = y[0];", "y[0] = 0; fence(); y[0] = 3;", Some(Race)),
        ("", "atomic_store(y[0], 2); atomic_store(y[0], 3);", Some(Race)),
        ("", "atomic_add(y[0], 3); atomic_store(y[0], 3);", Some(Race)),
        ("", "atomic_store(y[0], 2); y[0] = 3;", Some(Race)),
        ("y[0] = 1; y[0] = 2;", "y[0] = 3; fence(); y[0] = 3;", None),
        ("y[0] += 3;", "y[0] = 3; fence(); y[0] = 3;", None),
        ("atomic_store(y[0], 2);", "atomic_store(y[0], 3);", None),
    ] {
        finds(expected, (2, 1), &handed_over(&format!("{before} {release} {after}"), "y[0] = 3;"));
    }
    for last in ["atomic_store(y[0], 3);", "atomic_add(y[0], 1);"] {
        finds(Some(Race), (2, 1), &handed_over(&format!("{release} y[0] = 2; {last}"), "atomic_store(y[0], 3);"));
    }
    // The other block follows just one of two accesses that the write of its bits has followed.
    for access in ["flags[2 + t] = y[0];", "y[0] = 2;"] {
        for releaser in 0..2 {
            let first = format!("{access} if t == {releaser} {{ {release} }} barrier(); y[0] = 3;");
            finds(Some(Race), (2, 2), &handed_over(&first, "y[0] = 3;"));
        }
    }
}

#[test]
fn an_unwritten_value_is_a_finding_once_it_is_used() {
    let functions = "fn set(v: mut i64) { v = 1; }
        fn set_if(v: mut i64, wanted: bool) { if wanted { v = 1; } }
        fn set_item(v: mut [i64; 2], at: i64) { v[at] = 1; }
        fn bump(v: mut i64) { v += 1; }
        shared pairs: [i64; 2][2];";
    for (expected, body) in [
        (None, "set(s[t]); y[t] = s[t];"),
        (None, "set_if(s[t], t == 0); set_if(s[t], t == 1); y[t] = s[t];"),
        (None, "set_if(s[t], t == 0); barrier(); y[t] = s[0];"),
        (None, "set_item(pairs[t], t); y[t] = pairs[t][t];"),
        (None, "let mut v = s[t]; if t < 2 { v = 1; } y[t] = v;"),
        (None, "let v = s[t]; barrier(); y[t] = if t < 2 { 1 } else { v };"),
        (None, "atomic_exchange(s[t], 1); y[t] = s[t];"),
        (Some(Unwritten), "bump(s[t]);"),
        (Some(Unwritten), "set_if(s[t], t == 0); y[t] = s[t];"),
        (Some(Unwritten), "set_if(s[t], t == 0); atomic_add(s[t], 1);"),
        (Some(Unwritten), "set_item(pairs[t], t); y[t] = pairs[t][1 - t];"),
        (Some(Unwritten), "let v = s[t]; s[t] = 1; s[t] = v; y[t] = s[t];"),
        (Some(Unwritten), "let v = s[t]; barrier(); s[t + 2] = v;"),
        (Some(Unwritten), "let v = [s[t], 1]; y[t] = v[t];"),
        (Some(Unwritten), "y[t] = atomic_exchange(s[t], 1);"),
        (Some(Unwritten), "y[s[t]] = 1;"),
        (Some(Unwritten), "for i in s[t]..2 { y[t] += i; }"),
        (Some(Unwritten), "print(\"{}\", s[t]);"),
        (Some(Unwritten), "y[t] = coop::this_block().broadcast(s[t]);"),
        (Some(Race), "set_if(s[0], t == 2);"),
    ] {
        finds(expected, (1, 2), &format!("{functions} {body}"));
    }
}

#[test]
fn atomics_race_with_plain_accesses() {
    finds(None, (3, 4), "atomic_add(y[0], 1); atomic_load(y[0]);");
    finds(None, (1, 2), "if t == 0 { atomic_cas(y[0], 5, 6); } else { flags[0] = y[0]; }");
    finds(Some(Race), (2, 1), "if block_idx.x == 0 { atomic_add(y[0], 0); } else { flags[0] = y[0]; }");
    finds(Some(Race), (2, 1), "if block_idx.x == 0 { atomic_load(y[0]); } else { y[0] = 1; }");
}

#[test]
fn a_lock_orders_what_it_guards_if_it_is_fenced() {
    let lock =
        |fence| format!("while atomic_cas(flags[0], 0, 1) == 1 {{}} {fence} y[0] += 1; atomic_store(flags[0], 0);");
    finds(None, (40, 1), &lock("fence();"));
    finds(Some(Race), (40, 1), &lock(""));
}

#[test]
fn a_release_covers_only_what_came_before_it() {
    let hand_over = |before, after| {
        format!(
            "let g = coop::this_block();
            if g.broadcast(if t == 0 {{ atomic_add(flags[1], 1) }} else {{ 0 }}) == 0 {{
                y[t] = 1; {before}
                if t == 0 {{ atomic_store(flags[0], 1); }}
                {after}
            }} else {{
                if t == 5 {{ while atomic_load(flags[0]) == 0 {{}} }}
                barrier();
                y[63 - t] += 1;
            }}"
        )
    };
    finds(None, (2, 64), &hand_over("barrier();", ""));
    finds(Some(Race), (2, 64), &hand_over("coop::this_warp().sync();", ""));
    finds(Some(Race), (2, 64), &hand_over("barrier();", "y[t] = 2;"));
}

#[test]
fn a_long_chain_of_blocks_passes_everything_on() {
    let body = "let me = atomic_add(flags[0], 1);
        while atomic_load(flags[1]) != me {}
        if me == 0 { y[0] = 5; } else if me == 2999 { y[0] += 1; } else { assert(y[0] == 5); }
        atomic_store(flags[1], me + 1);";
    finds(None, (3000, 1), body);
}

#[test]
fn a_read_that_misses_its_write_is_a_race_whichever_runs_first() {
    finds(Some(Race), (1, 64), "s[t] = t; y[t] = s[63 - t];");
    finds(Some(Unwritten), (1, 32), "s[t] = t; barrier(); y[t] = s[t + 1];");
    finds(Some(Unwritten), (1, 2), "atomic_add(s[0], 1);");
    finds(Some(Unwritten), (1, 1), "while s[0] == 0 { y[0] += 1; }");
}

#[test]
fn waits_that_cannot_end_are_found() {
    finds(Some(Deadlock), (1, 1), "loop {}");
    finds(Some(Deadlock), (9, 2), "let mut tries = 0; while atomic_load(flags[0]) == 0 { tries += 1; } y[t] = tries;");
    finds(Some(Deadlock), (1, 64), "while coop::this_block().broadcast(atomic_load(flags[0])) == 0 { barrier(); }");
    finds(Some(Deadlock), (9, 1), "atomic_add(flags[0], 1); while atomic_load(flags[0]) < 9 {}");
}

#[test]
fn loops_that_only_look_idle_end() {
    finds(None, (1, 1), "let mut tries = 0; while atomic_load(flags[0]) == 0 && tries < 999 { tries += 1; }");
    finds(None, (1, 32), "let mut n = 0; while coop::this_warp().all(n < 99) { if t == 31 { n += 1; } }");
    finds(None, (1, 1), "let mut a = [0; 2]; while a[t] < 99 { a[t] += 1; }");
}

#[test]
fn reports_show_both_accesses_and_the_remedy() {
    let reports = [
        "kernel k(y: out f32[8, 8]) grid(1) block(8, 8) {
    shared tile: f32[8, 8];
    let (i, j) = (thread_idx.y, thread_idx.x);
    tile[i, j] = 1.0;
    y[i, j] = tile[j, i];
}",
        "kernel k(y: out i64[64] = 0) grid(1) block(64) {
    shared tile: i64[64];
    for turn in 0..2 {
        tile[thread_idx.x] = turn;
        barrier();
        y[thread_idx.x] += tile[63 - thread_idx.x];
    }
}",
        "kernel k(y: out vec3[2] = 0) threads(2, 3) {\n    y[1].z += 1.0;\n}",
        "kernel k(y: out i64[1]) grid(2) block(1) {\n    y[0] = block_idx.x;\n}",
        "kernel k(y: out f32[4]) threads(4) {\n    y[tid()] += 1.0;\n}",
        "kernel k(y: out f32[2, 4]) threads(2, 3) {\n    let (i, j) = tid();\n    y[i, j] = 1.0;\n}",
        "kernel k(ready: out i32[3] = 0) grid(2) block(1) {
    while atomic_load(ready[block_idx.x + 1]) == 0 {}
    atomic_store(ready[block_idx.x], 1);
}",
        "use coop;
kernel k(y: out i64[4]) grid(1) block(4) {
    let mut items = [thread_idx.x];
    coop::this_block().scatter(items, [thread_idx.x / 2]);
    y[thread_idx.x] = items[0];
}",
    ];
    let reports = reports.map(|source| run(source, 0).unwrap().render(false) + "\n");
    expect_test::expect_file!["sanitize.txt"].assert_eq(&reports.join("\n"));
}
