//! The kernels of the cases and examples, as IR.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use kern::runtime::{Backend, Compiled};
use kern::{Compiler, Error, ListingKind, Result, ir};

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

pub fn files(path: &Path) -> Vec<PathBuf> {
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
pub fn kernels(file: &Path) -> Vec<Arc<ir::Kernel>> {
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
    // No back end sees a host function, but only what it calls.
    let called = kernels.iter().flat_map(|kernel| kernel.callees()).map(|callee| callee.kernel.clone());
    kernels.extend(called.collect::<Vec<_>>());
    kernels.retain(|kernel| !kernel.signature.is_host());
    let distinct: BTreeMap<_, _> = kernels.into_iter().map(|kernel| (kernel.digest(), kernel)).collect();
    distinct.into_values().collect()
}
