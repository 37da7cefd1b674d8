//! The conformance cases, and the examples, whose last lines are cases too.

use std::process::Command;

use crate::support::{Done, KERN, ROOT};

fn passes(folder: &str) {
    let cuda = if kern::Device::open("cuda").is_ok() { ",cuda" } else { "" };
    let backends = &format!("cpu --workers 1,cpu --workers 2,cpu --workers 7,sanitize{cuda}");
    let arguments = ["tests/conformance/run.py", "--kern", KERN, "--backends", backends, folder];
    let output = Command::new("python3").args(arguments).current_dir(ROOT).output().expect("the cases need python3");
    Done::from(output).exits(0);
}

macro_rules! folders {
    ($($name:ident)*) => {
        const FOLDERS: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            fn $name() {
                passes(concat!("tests/conformance/", stringify!($name)));
            }
        )*
    };
}

folders!(coop data generics gradients host language names programs reproducible rules sanitize tiles uniformity);

#[test]
fn no_folder_is_left_out() {
    for entry in std::fs::read_dir(format!("{ROOT}/tests/conformance")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        assert!(FOLDERS.contains(&&*name) || ["run.py", "__pycache__"].contains(&&*name), "{name}");
    }
}

#[test]
fn examples() {
    passes("examples");
    Done::from(Command::new(KERN).args(["check", "--deny-warnings", "examples"]).current_dir(ROOT).output().unwrap())
        .exits(0);
}
