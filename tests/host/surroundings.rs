//! A full disk, a closed pipe, an interrupt, a kill, and too little memory.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::support::Folder;

const KERNELS: &str = r#"
kernel fill(n: i64, small: out u8[2, 2] = 1, big: out u8[n, 1000]) threads(n, 1000) {
    let (i, j) = tid();
    big[i, j] = random_byte(i * 1000 + j);
}
fn random_byte(i: i64) -> u8 { ((i * i * i * 0x1e3779b97f4a7c15) >> 40) as u8 }
kernel chatter(_x: mut i32[1]) threads(1) { loop { print("more"); } }
kernel spin(x: mut i32[1]) threads(1) { print("started"); while atomic_load(x[0]) == 0 {} }
"#;

fn folder() -> Folder {
    Folder::with(&[("k.kern", KERNELS), ("small.csv", "old")])
}

#[test]
fn a_full_disk_leaves_every_old_file() {
    for extension in kern::data::Format::ALL.map(kern::data::Format::extension) {
        let folder = folder();
        folder.write(&format!("big{extension}"), "old");
        let before = folder.files("");
        // With its signal ignored, a limit on the size of files fails a write as a full disk does.
        let run = format!("kern run k.kern fill n=300 -o small=small.csv -o big=big{extension} --backend cpu");
        let done = folder.sh(&format!("trap '' XFSZ; ulimit -f 16; {run}")).exits(2);
        assert_eq!(done.err.lines().last(), Some(&*format!("error: cannot write `big{extension}`: File too large")));
        assert!(folder.files("") == before && !done.err.contains("ZipWriter"), "{extension}");
    }
}

#[test]
fn a_kill_in_mid_write_leaves_every_old_file() {
    let folder = folder();
    folder.write("big.npy", "old");
    let done = folder.sh(
        "ulimit -c 0; ulimit -f 16; exec kern run k.kern fill n=300 -o small=small.csv -o big=big.npy --backend cpu",
    );
    assert_eq!((done.code, &*folder.read("small.csv"), &*folder.read("big.npy")), (None, "old", "old"));
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let folder = folder();
    for words in ["run k.kern fill n=1", "run k.kern chatter _x=0 --backend cpu", "list k.kern", "completions zsh"] {
        folder.refuses(&format!("{words} > /dev/full"), 2, &["No space left"]);
    }
    folder.sh("kern run k.kern nothing 2> /dev/full").exits(2);
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let folder = Folder::with(&[("k.kern", &format!("#[allow(unused)]{}", KERNELS.replace("_x: mut", "_x:")))]);
    for (words, head) in [("chatter _x=0", "more"), ("fill n=500 --json", "{\"sm")] {
        let done = folder.sh(&format!("kern run k.kern {words} --backend cpu | head -c 4")).exits(0);
        assert_eq!(done.out, head);
        assert!(!done.err.contains("error") && !done.err.contains("panic"), "{}", done.err);
    }
}

#[test]
fn an_interrupt_ends_an_endless_kernel() {
    let folder = folder();
    let mut command =
        folder.command("exec env --default-signal=INT kern run k.kern spin x=0 -o x=small.csv --backend cpu");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "started");
    folder.sh(&format!("kill -INT {}", child.id())).exits(0);
    assert_eq!((child.wait().unwrap().signal(), &*folder.read("small.csv")), (Some(2), "old"));
}

#[test]
fn an_array_past_the_memory_is_refused() {
    let done = folder().sh("ulimit -v 2097152; kern run k.kern fill n=3000000 --backend cpu").exits(2);
    assert!(done.err.contains("`big`: there is not enough memory") && done.err.contains("2.8 GiB"), "{}", done.err);
}

#[test]
fn links_and_permissions_survive_a_write() {
    let folder = folder();
    folder.sh("chmod 640 small.csv && ln -s small.csv link.csv && umask 022 && kern run k.kern fill n=1 -o small=link.csv -o big=new.npy").exits(0);
    let mode = |name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((&*folder.read("small.csv"), mode("small.csv"), mode("new.npy")), ("1,1\n1,1\n", 0o640, 0o644));
    assert!(folder.path("link.csv").is_symlink());
    folder.sh("chmod 444 small.csv").exits(0);
    folder.refuses("run k.kern fill n=1 -o small=small.csv", 2, &["read-only"]);
}
