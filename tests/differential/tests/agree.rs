//! A quick run of the generator, and of the saved programs.
//!
//! The tester starts its own executable as its workers, so this test has no harness and doubles as the tester.

use std::ffi::OsStr;
use std::process::{Command, ExitCode};

const IS_TESTER: &str = "KERN_IS_DIFFERENTIAL";

fn differential(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let output = Command::new(std::env::current_exe().unwrap()).env(IS_TESTER, "1").args(arguments).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    text.lines().filter(|line| line.starts_with("SKIPPED")).for_each(|line| println!("{line}"));
    text
}

fn generated_programs_agree() {
    let report = differential(["0..60", "--threads=2", "--export-every=15"]);
    assert!(report.contains(" 60 programs\n"), "{report}");
    for path in ["opt-gpu-fast", "cpu-fast", "cpu-unoptimised", "exported"] {
        assert!(report.contains(&format!("launches on {path}\n")), "{report}");
    }
}

fn saved_programs_agree() {
    let cases = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/cases")).unwrap();
    differential(["--replay".into()].into_iter().chain(cases.map(|entry| entry.unwrap().path())));
}

fn main() -> std::io::Result<ExitCode> {
    if std::env::var_os(IS_TESTER).is_some() {
        return kern_differential::run();
    }
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let tests: [(_, fn()); 2] =
        [("generated_programs_agree", generated_programs_agree), ("saved_programs_agree", saved_programs_agree)];
    for (name, test) in tests.into_iter().filter(|(name, _)| name.contains(&filter)) {
        test();
        println!("test {name} ... ok");
    }
    Ok(ExitCode::SUCCESS)
}
