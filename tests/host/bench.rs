//! `kern bench`: its report, `--explain` and tuning. Nothing here depends on how long a launch takes.

use serde_json::{Value, json};

use crate::support::{Folder, SAXPY};

const SUMS: &str = "
/// With 3 parts it drops the last element, with 5 it reads past it, and 0 parts cannot be made.
fn make_sum(parts: i64, backwards: bool) -> kernel {
    static_assert(parts > 0, \"there must be a part\");
    kernel sum(x: f32[n], total: out f32[1] = 0) threads(parts) requires(parts < 100) {
        let mut own = 0.0;
        for i in tid()..n - (parts == 3) as i64 + (parts == 5) as i64 step parts {
            own += x[if backwards { n - 1 - i } else { i }];
        }
        atomic_add(total[0], own);
    }
    sum
}";

#[test]
fn the_report_has_times_and_bytes() {
    let folder = Folder::with(&[("saxpy.kern", SAXPY)]);
    let report =
        folder.kern("bench saxpy.kern a=2 x=range:1000 y=ones:1000 --backend cpu --json --runs 5 -o y=y.txt").json();
    assert_eq!((&report["backend"], &report["bytes"], &report["runs"]), (&json!("cpu"), &json!(8000), &json!(5)));
    assert!(["min_ms", "median_ms", "max_ms"].map(|field| report[field].as_f64().unwrap()).is_sorted());
    assert!(folder.read("y.txt").starts_with("1.0\n3.0\n"), "the output is that of one launch");
    assert!(folder.kern("bench saxpy.kern a=2 x=1 y=1 --runs 2").out.contains("median"));
}

#[test]
fn a_kernel_that_cannot_take_its_own_results_is_still_timed() {
    let folder = Folder::with(&[("k.kern", "kernel k(x: mut i32[1]) threads(1) { assert(x[0] == 0); x[0] = 1; }")]);
    assert!(folder.kern("bench k.kern x=0 --runs 3").err.contains("fresh arrays"));
    folder.refuses("bench k.kern x=1", 3, &["k.kern:1:"]);
}

#[test]
fn explain_shows_the_check_that_stays_and_not_those_that_go() {
    let gather = "kernel gather(x: f32[n], at: i64[m], y: out f32[m]) threads(m) {
        let from = at[tid()];
        let value = x[from];
        y[tid()] = value;
    }";
    let folder = Folder::with(&[("k.kern", gather)]);
    let command = "kern bench k.kern x=ones:9 at=range:8 --explain --runs 1";
    let lines = |report: &Value| {
        report["checks"].as_array().unwrap().iter().map(|check| check["line"].clone()).collect::<Value>()
    };

    let fast = &folder.sh(&format!("{command} --json")).exits(0).json()["explain"];
    assert_eq!((&fast["entry"], lines(fast)), (&json!("fast"), json!([3])));
    assert!(fast["checks"][0]["kind"] == "bounds" && fast["checks"][0]["reason"] != "");
    let text = folder.sh(command).exits(0).out;
    assert!(
        text.contains("k.kern:3:") && text.contains("let value = x[from];") && !text.contains("k.kern:4:"),
        "{text}"
    );

    let plain = &folder.sh(&format!("KERN_OPT=0 {command} --json")).exits(0).json()["explain"];
    assert_eq!((&plain["entry"], lines(plain)), (&json!("general"), json!([2, 3, 4])));
}

#[test]
fn tuning_flags_a_wrong_variant_even_when_it_comes_first() {
    let folder = Folder::with(&[("k.kern", SUMS)]);
    let command = "kern bench k.kern 'make_sum({3,1,7,0,5,200}, {false,true})' x=random:100 --runs 3";
    let report = folder.sh(&format!("{command} --json")).exits(3).json();
    let variants = report["variants"].as_array().unwrap();
    for (parts, status) in [(1, "ok"), (7, "ok"), (3, "wrong"), (5, "fault"), (0, "skipped"), (200, "skipped")] {
        let own = variants
            .iter()
            .filter(|variant| variant["kernel"].as_str().unwrap().starts_with(&format!("make_sum({parts},")));
        assert_eq!(own.map(|variant| variant["status"].clone()).collect::<Value>(), json!([status, status]), "{parts}");
    }
    assert!(variants[..4].iter().map(|variant| variant["median_ms"].as_f64().unwrap()).is_sorted());
    assert!(variants[4]["reason"].as_str().unwrap().contains("element 0 of `total`"));

    let text = folder.sh(command).exits(3).out;
    assert!(text.contains("there must be a part") && text.contains("requires"), "{text}");
    folder.write("k.kern", format!("{SUMS}\n{}", text.lines().last().unwrap()));
    assert_eq!(folder.kern("run k.kern sum_tuned x=1,2,3").out, "total: f32[1] = [6.0]\n");
}

#[test]
fn tuning_covers_generics_and_needs_one_variant_that_runs() {
    let source = "kernel third<T: Float>(x: mut T[n]) threads(n) { x[tid()] /= 3.0; }";
    let folder = Folder::with(&[("k.kern", source), ("sums.kern", SUMS)]);
    folder.kern("bench k.kern 'third::<{f64, f32, f16}>' x=random:50 --runs 1");
    folder.sh("kern bench k.kern 'third::<{f64, f32, f16}>' x=random:50 --runs 1 --tolerance 0").exits(3);
    folder.refuses("bench sums.kern 'make_sum({100,200}, true)' x=1", 2, &["none of the 2 variants", "requires"]);
}
