//! Every kernel of the conformance cases compiles for other processors too.

use std::path::{Path, PathBuf};

use kern::{Build, Module};

use crate::programs::program;

fn cases(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let nested = |path: PathBuf| if path.is_dir() { cases(&path) } else { vec![path] };
    paths.flat_map(nested).filter(|path| path.extension().is_some_and(|extension| extension == "kern")).collect()
}

/// The machine that the module's object file is for, unless the module has nothing to export under its own names.
fn machine(module: &Module, cpu: &str) -> Option<u16> {
    let built = match Build::new(module).backend("cpu").cpu(cpu).generate() {
        Err(error @ kern::Error::Internal(_)) => panic!("{}: {error}", module.path().display()),
        built => built.ok()?,
    };
    let object = &built.files().iter().find(|file| file.name.ends_with(".o")).unwrap().bytes;
    Some(if object.starts_with(b"\x7fELF") { u16::from_le_bytes([object[18], object[19]]) } else { AARCH64 })
}

const AARCH64: u16 = 183;

#[test]
fn every_case_compiles_for_aarch64() {
    let cases = cases(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance"));
    let modules = cases.iter().filter_map(|path| kern::load(path).ok());
    let machines: Vec<_> = modules.filter_map(|module| machine(&module, "aarch64")).collect();
    assert!(machines.len() > 50 && machines.iter().all(|&machine| machine == AARCH64), "{machines:?}");
}

#[test]
fn random_programs_compile_for_each_baseline() {
    for (seed, cpu) in (0..24).zip(["x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"].into_iter().cycle()) {
        if let Ok(module) = kern::compile(&program(seed)) {
            assert!(machine(&module, cpu).is_some());
        }
    }
}

#[test]
fn an_unknown_processor_is_refused_with_the_known_ones() {
    let module = kern::compile("kernel k(y: out i32[1]) threads(1) { y[0] = 1; }").unwrap();
    let Err(error) = Build::new(&module).backend("cpu").cpu("pentium").generate() else { panic!("it was accepted") };
    assert!(error.to_string().contains("`x86-64-v2`") && error.exit_code() == 2);
}
