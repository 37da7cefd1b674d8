//! `kern test`.

use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use super::check::each_file;
use super::options::Test;
use super::{arguments, terminal};
use crate::module::lock;
use crate::{Compiler, Device, Error, Instance, Result};

/// The exit code of a fault.
const FAILED: u8 = 3;

#[derive(Default)]
struct Tally {
    passed: usize,
    filtered: usize,
    /// Each failed test's name, and what there is to show of it.
    failures: Vec<(String, String)>,
}

pub fn test(compiler: &Compiler, options: &Test, launch_options: &[(&str, u64)]) -> Result<u8> {
    let (devices, start, mut tally) = (devices(compiler, options, launch_options)?, Instant::now(), Tally::default());
    let code = each_file(&options.paths, |path| tally.run_file(compiler, path, options, &devices).map(|()| false));
    let Tally { passed, filtered, failures } = tally;
    let verdict = if code == 0 && failures.is_empty() { "ok" } else { "FAILED" };
    terminal::print(|out| {
        if !failures.is_empty() {
            writeln!(out, "failures:\n")?;
            failures.iter().try_for_each(|(_, shown)| writeln!(out, "{shown}\n"))?;
            writeln!(out, "failures:")?;
            failures.iter().try_for_each(|(name, _)| writeln!(out, "    {name}"))?;
            writeln!(out)?;
        }
        let filtered = if filtered > 0 { format!("; {filtered} filtered out") } else { String::new() };
        let (seconds, failed) = (start.elapsed().as_secs_f64(), failures.len());
        writeln!(out, "test result: {verdict} in {seconds:.2}s{filtered}; {passed} passed, {failed} failed")
    })?;
    Ok(if code == 0 && !failures.is_empty() { FAILED } else { code })
}

/// The back ends that were named, or else all that can run here. Each gets those of the options that are its own.
fn devices(compiler: &Compiler, options: &Test, launch_options: &[(&str, u64)]) -> Result<Vec<Device>> {
    if let [only] = &options.backends[..] {
        return Ok(vec![arguments::device(compiler, only, launch_options)?]);
    }
    let working =
        compiler.registry().backends().filter(|backend| !backend.experimental() && backend.availability().is_ok());
    let names = match &options.backends[..] {
        [] => working.map(|backend| backend.name().to_owned()).collect(),
        named => named.to_vec(),
    };
    let device = |name: &String| {
        let device = compiler.device(name)?;
        let known = device.backend().launch_options().to_vec();
        let mut own = launch_options.iter().filter(|(given, _)| known.iter().any(|option| option.name == *given));
        own.try_fold(device, |device, (option, value)| device.option(option, *value))
    };
    names.iter().map(device).collect()
}

impl Tally {
    fn run_file(&mut self, compiler: &Compiler, path: &Path, options: &Test, devices: &[Device]) -> Result<()> {
        let mut tests = terminal::load(compiler, path)?.tests()?;
        let count = tests.len();
        let is_wanted = |name: &str, part: &str| if options.exact { name == part } else { name.contains(part) };
        tests.retain(|(name, _)| options.filter.as_ref().is_none_or(|part| is_wanted(name, part)));
        self.filtered += count - tests.len();
        if tests.is_empty() {
            return Ok(());
        }
        let backends: Vec<_> = devices.iter().map(|device| device.backend().name()).collect();
        let (count, path) = (terminal::counted(tests.len(), "test"), path.display());
        terminal::print(|out| writeln!(out, "running {count} of {path} on {}", backends.join(", ")))?;
        for (name, test) in &tests {
            terminal::print(|out| write!(out, "test {name} ... "))?;
            let failures =
                devices.iter().zip(&backends).filter_map(|(device, backend)| Some((*backend, run(test, device)?)));
            let (failed_on, reports): (Vec<_>, Vec<_>) = failures.unzip();
            let failed_on = failed_on.join(", ");
            match reports.first() {
                None => self.passed += 1,
                Some(first) => self.failures.push((name.clone(), format!("---- {name} on {failed_on} ----\n{first}"))),
            }
            terminal::print(|out| {
                if reports.is_empty() { writeln!(out, "ok") } else { writeln!(out, "FAILED on {failed_on}") }
            })?;
        }
        terminal::print(|out| writeln!(out))
    }
}

/// If the test fails: what it printed, and then its fault.
fn run(test: &Instance, device: &Device) -> Option<String> {
    let printed = Mutex::new(String::new());
    let print = |line: &str| lock(&printed).extend([line, "\n"]);
    let report = match test.launch().on(device).print(&print).run().err()? {
        Error::Fault(fault) => fault.render(false),
        error => format!("error: {error}"),
    };
    Some(lock(&printed).clone() + &report)
}
