//! NVRTC compiles each entry of every case and example, without a warning. It needs no GPU.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use kern::runtime::{Backend, Compiled};
use kern::{Compiler, Error, ListingKind, Result, ir};
use kern_cuda::{Code, Nvrtc};

use crate::support::ROOT;

/// Keeps each kernel that it is asked to run, and runs none.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<Arc<ir::Kernel>>>>);

impl Backend for Collector {
    fn name(&self) -> &str {
        "collect"
    }

    fn availability(&self) -> Result<String, String> {
        Ok(String::new())
    }

    fn compile(&self, kernel: &Arc<ir::Kernel>) -> Result<Box<dyn Compiled>> {
        self.0.lock().unwrap().push(kernel.clone());
        Err(Error::Cancelled)
    }
}

fn files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => path.extension().is_some_and(|it| it == "kern").then(|| path.to_owned()).into_iter().collect(),
    }
}

/// Splits a line as a shell would, given only single quotes.
fn words(line: &str) -> Vec<String> {
    let mut is_quoted = false;
    let ends_word = |c: char| {
        is_quoted ^= c == '\'';
        c == ' ' && !is_quoted
    };
    line.split(ends_word).filter(|word| !word.is_empty()).map(|word| word.replace('\'', "")).collect()
}

/// A file's concrete kernels, and the instances that its `run` lines choose.
fn kernels(file: &Path) -> Vec<Arc<ir::Kernel>> {
    let collector = Collector::default();
    let compiler = Compiler::new().register(collector.clone()).unwrap();
    let Ok(module) = compiler.load(file) else { return Vec::new() };
    let is_refused = |step: &&str| ["//! exit: 1", "//! exit: 2"].iter().any(|exit| step.contains(exit));
    for step in module.bundle().text.split("//! run:").skip(1).filter(|step| !is_refused(step)) {
        let start = ["kern", "run", file.to_str().unwrap(), "--backend", "collect"].map(String::from);
        kern::cli::main(compiler.clone(), start.into_iter().chain(words(step.lines().next().unwrap_or(""))));
    }
    let mut kernels = collector.0.lock().unwrap().clone();
    kernels.extend(module.listings().into_iter().filter_map(|listing| match listing.kind {
        ListingKind::Kernel(instance) => Some(instance.ir().clone()),
        ListingKind::Generic | ListingKind::Factory => None,
    }));
    let distinct: BTreeMap<_, _> = kernels.into_iter().map(|kernel| (kernel.digest(), kernel)).collect();
    distinct.into_values().collect()
}

fn nvrtc() -> Option<&'static Nvrtc> {
    let skip = |why: &Error| {
        assert!(!std::env::var("KERN_REQUIRE_ALL").is_ok_and(|value| value == "1"), "{why}");
        eprintln!("SKIPPED: {why}");
    };
    Nvrtc::find().inspect_err(skip).ok()
}

fn compiles(folder: &str) {
    let Some(nvrtc) = nvrtc() else { return };
    let mut count = 0;
    for file in files(&Path::new(ROOT).join(folder)) {
        // One program for each file is much quicker than one for each entry.
        let kernels = kernels(&file);
        let source = kern_cuda::source(kernels.iter().map(|kernel| &**kernel));
        assert!(source.is_ascii() && !source.contains("#include"), "{}", file.display());
        if !kernels.is_empty() {
            let log = nvrtc.compile(&source, "sm_90", Code::Cubin, &[]).map_or_else(|e| e.to_string(), |done| done.log);
            assert!(log.is_empty(), "{}:\n{log}", file.display());
        }
        count += kernels.len();
    }
    assert!(count > 0);
}

/// CUDA 13.0 compiles both instructions wrongly at -32768.
#[test]
fn nothing_is_negated_in_16_bits() {
    let Some(nvrtc) = nvrtc() else { return };
    let source = "kernel k(x: i16[n], y: out [i64; 7][n]) threads(n) {
        let a = x[tid()];
        y[tid()] = [abs(a), -a, 0 - a, a * -1, a / -1, !a + 1, -(a as i32) as i16] as [i64; 7];
    }";
    let instances = kern::compile(source).unwrap().kernel("k").unwrap().instances().unwrap();
    let ptx = nvrtc.compile(&kern_cuda::source([&**instances[0].ir()]), "sm_90", Code::Ptx, &[]).unwrap().bytes;
    let ptx = String::from_utf8_lossy(&ptx);
    assert!(ptx.contains("neg.s32") && !ptx.contains("neg.s16") && !ptx.contains("abs.s16"), "{ptx}");
}

macro_rules! folders {
    ($($name:ident $folder:literal,)*) => {$(
        #[test]
        fn $name() {
            compiles($folder);
        }
    )*};
}

folders! {
    coop "tests/conformance/coop",
    generics "tests/conformance/generics",
    language "tests/conformance/language",
    names "tests/conformance/names",
    programs "tests/conformance/programs",
    sanitize "tests/conformance/sanitize",
    uniformity "tests/conformance/uniformity",
    examples "examples",
    benchmarks "bench",
}
