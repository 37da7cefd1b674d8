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
    assert!(report.contains(" 60 programs\n") && report.contains(" programs with strides\n"), "{report}");
    for path in
        ["opt-gpu-fast", "opt-gpu-large", "opt-gpu-specialised", "named-gpu", "cpu-fast", "cpu-unoptimised", "exported"]
    {
        assert!(report.contains(&format!("launches on {path}\n")), "{report}");
    }
}

/// Each commit tries programs of its own, so the history covers ever more of them and a failure can be run again.
fn this_commits_programs_agree() {
    let git = Command::new("git").args(["rev-parse", "HEAD"]).output().ok();
    let Some(first) = git.and_then(|git| u64::from_str_radix(str::from_utf8(git.stdout.get(..8)?).ok()?, 16).ok())
    else {
        return println!("SKIPPED: this commit's programs: git names no commit here");
    };
    let report = differential([&format!("{first}..{}", first + 20), "--threads=2", "--paths=opt,cpu"]);
    assert!(report.contains(" 20 programs\n"), "{report}");
}

fn tile_programs_agree() {
    let report = differential(["0..16", "--tiles", "--threads=2", "--paths=opt-gpu-fast,opt-gpu-general,cpu-fast"]);
    assert!(report.contains(" 16 programs\n") && report.contains("launches on opt-gpu-fast\n"), "{report}");
}

fn the_oracle_agrees() {
    let report = differential(["0..200", "--oracle", "--threads=2", "--paths=cpu-fast"]);
    assert!(report.contains(" 200 launches on cpu-fast\n"), "{report}");
}

/// A debug build compiles a large gradient slowly, so only two small ones run on the other back ends.
fn gradients_agree() {
    let report = differential(["0..10", "--gradients", "--threads=2", "--paths=none"]);
    assert!(report.contains(" 10 gradients agree"), "{report}");
    let report = differential(["1..3", "--gradients"]);
    assert!(report.contains(" 2 gradients agree"), "{report}");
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
    let tests: [(_, fn()); 6] = [
        ("gradients_agree", gradients_agree),
        ("generated_programs_agree", generated_programs_agree),
        ("this_commits_programs_agree", this_commits_programs_agree),
        ("tile_programs_agree", tile_programs_agree),
        ("the_oracle_agrees", the_oracle_agrees),
        ("saved_programs_agree", saved_programs_agree),
    ];
    for (name, test) in tests.into_iter().filter(|(name, _)| name.contains(&filter)) {
        test();
        println!("test {name} ... ok");
    }
    Ok(ExitCode::SUCCESS)
}
