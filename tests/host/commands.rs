//! `check`, `fmt`, `list`, `backends`, `explain` and `completions`.

use serde_json::{Value, json};

use crate::support::{Folder, SAXPY};

const UNUSED: &str = "kernel k(x: f32[n]) threads(n) { let spare = x[0]; }\n";

#[test]
fn check_walks_folders_and_reports_each_problem_once() {
    let broken = "pub fn f() -> i32 { \"é\"; nope }\n";
    let user = "use bad; pub fn g() -> i32 { bad::f() }";
    let folder =
        Folder::with(&[("a/bad.kern", broken), ("a/user.KERN", user), ("a/.hidden/x.kern", "?"), ("a/notes.txt", "?")]);
    let done = folder.sh("kern check a --json").exits(1);
    let lines: Vec<Value> = done.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let unknown: Vec<_> = lines.iter().filter(|line| line["code"] == "E0204").collect();
    assert_eq!(unknown.len(), 1, "{}", done.out);
    assert_eq!(
        (&unknown[0]["file"], &unknown[0]["line"], &unknown[0]["column"]),
        (&json!("a/bad.kern"), &json!(1), &json!(26))
    );
    assert!(lines.iter().all(|line| line["file"] == "a/bad.kern") && done.err.is_empty());

    let done = folder.sh("kern check a missing.kern").exits(2);
    assert!(
        done.out.is_empty()
            && done.err.contains("nope")
            && done.err.contains("missing.kern")
            && !done.err.contains('\x1b')
    );
}

#[test]
fn warnings_fail_only_when_denied() {
    let folder = Folder::with(&[("w.kern", UNUSED)]);
    assert!(folder.kern("check w.kern").err.contains("1 warning"));
    folder.refuses("check w.kern --deny-warnings", 1, &["spare"]);
}

#[test]
fn the_last_line_points_to_an_error_before_a_warning() {
    let folder = Folder::with(&[("w.kern", UNUSED), ("e.kern", "pub fn f() -> i32 { missing }")]);
    folder.refuses("check w.kern e.kern", 1, &["1 error and 1 warning; `kern explain E"]);
}

#[test]
fn imports_are_found_on_the_include_path() {
    let folder = Folder::with(&[
        ("k.kern", "use util; pub fn f() -> i32 { util::ONE }"),
        ("lib/util.kern", "pub const ONE = 1;"),
    ]);
    folder.refuses("check k.kern", 1, &["util"]);
    folder.kern("check k.kern -I lib");
    folder.kern("list -Ilib k.kern");
}

#[test]
fn sources_in_other_encodings_are_read_or_named() {
    let folder = Folder::with(&[("bom.kern", &format!("\u{feff}{}", SAXPY.replace('\n', "\r\n")))]);
    assert_eq!(folder.kern("run bom.kern a=2 x=3 y=1").out, "y: f32[1] = [7.0]\n");
    folder.write("wide.kern", format!("\u{feff}{SAXPY}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    folder.refuses("check wide.kern", 2, &["UTF-16"]);
    folder.write("latin.kern", b"\n// caf\xe9\n");
    folder.refuses("check latin.kern", 2, &["line 2", "UTF-8"]);
    folder.write("mac.kern", format!("// Adds.\n{SAXPY}").replace('\n', "\r"));
    folder.refuses("check mac.kern", 2, &["CR alone"]);
    folder.refuses("check /dev/zero", 2, &["zero bytes"]);
    folder.sh("head -c 17000000 /dev/zero | tr '\\0' ' ' > long.kern").exits(0);
    folder.refuses("check long.kern", 1, &["16 MiB"]);
}

#[test]
fn fmt_rewrites_only_what_it_may() {
    let untidy = SAXPY.replace("    ", " ");
    let folder = Folder::with(&[("a.kern", &untidy), ("broken.kern", "kernel (")]);
    assert_eq!(folder.sh("kern fmt --check a.kern").exits(1).out, "a.kern:2: not formatted\n");
    assert_eq!(folder.kern("fmt - < a.kern").out, SAXPY);
    assert_eq!(folder.read("a.kern"), untidy);
    folder.refuses("fmt .", 1, &["broken.kern:1"]);
    assert_eq!((&*folder.read("a.kern"), &*folder.read("broken.kern")), (SAXPY, "kernel ("));
    folder.kern("fmt --check a.kern");
}

#[test]
fn list_puts_concrete_kernels_first() {
    let source = "kernel any<T: Num>(_x: T[n]) threads(n) {}
        fn make() -> kernel { kernel k() grid(1) block(1) { shared s: f32[8]; s[0] = 1.0; } k }
        #[name(\"key\")] kernel made = make();";
    let listed = Folder::with(&[("k.kern", source)]).kern("list k.kern --json").json();
    let column = |field: &str| listed.as_array().unwrap().iter().map(|row| row[field].clone()).collect::<Value>();
    assert_eq!(column("name"), json!(["made", "any", "make"]));
    assert_eq!((column("key"), column("shared_bytes")), (json!(["key", null, null]), json!([32, null, null])));
    assert_eq!(listed[0]["hash"].as_str().unwrap().len(), 8);
}

#[test]
fn the_program_describes_itself() {
    let folder = Folder::with(&[]);
    let backends = folder.kern("backends --json").json();
    let reserved =
        |backend: &Value| (backend["name"].as_str().unwrap().to_owned(), backend["reserved_launch_names"].clone());
    assert_eq!(
        Value::Object(backends.as_array().unwrap().iter().map(reserved).collect()),
        json!({ "cuda": ["device", "stream"], "cpu": ["workers"], "sanitize": ["schedule"] })
    );
    assert!(backends[1]["available"] == true && backends[1]["experimental"] == false);
    assert!(folder.kern("explain e0301").out.lines().count() > 5);
    folder.refuses("explain E9999", 2, &["no code"]);
    assert!(folder.kern("completions bash").out.contains("--workers"));
    folder.sh("kern completions bash | bash -n").exits(0);
    assert!(folder.kern("run --help").out.contains("--schedule"));
    folder.refuses("frobnicate", 2, &["Usage"]);
}
