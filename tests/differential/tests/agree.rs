//! A quick run of the generator, and the programs with which it has found bugs.

use std::process::Command;

fn differential(arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_differential")).args(arguments).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    text.lines().filter(|line| line.starts_with("SKIPPED")).for_each(|line| eprintln!("{line}"));
    text
}

#[test]
fn generated_programs_agree() {
    let report = differential(["0..60", "--threads=2", "--export-every=20"]);
    assert!(report.contains(" 60 programs\n"), "{report}");
    for path in ["opt-gpu-fast", "cpu-fast", "cpu-unoptimised", "exported"] {
        assert!(report.contains(&format!("launches on {path}\n")), "{report}");
    }
}

#[test]
fn programs_that_once_disagreed_agree() {
    let cases = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/cases")).unwrap();
    differential(["--replay".into()].into_iter().chain(cases.map(|entry| entry.unwrap().path())));
}
