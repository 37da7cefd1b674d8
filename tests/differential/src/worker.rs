//! The process that tries programs, and the lines by which it tells its parent how far it is.
//!
//! A wrong compiler may crash or never end, so a worker says what it is about to do, and stops at its first failure.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::Arguments;
use crate::compare::Mismatch;
use crate::launch;
use crate::random::Random;
use crate::trial::{PATHS, Path, Trial};

/// How long one step may take before it counts as endless. A run of the wide paths alone waits longer.
const PATIENCE: Duration = Duration::from_secs(40);

static HAS_TOLD: AtomicBool = AtomicBool::new(true);

pub fn tell(what: &str, text: &str) {
    HAS_TOLD.store(true, Relaxed);
    println!("{what} {text}");
}

pub fn count(what: &str) {
    tell("count", what);
}

/// Tries the programs of the seeds, or else the one on standard input.
pub fn work(arguments: Arguments) -> ! {
    let has_compiler = arguments.paths.iter().all(|path| path.starts_with("wide"));
    let trials = move || -> Result<(), Mismatch> {
        let Arguments { seeds, paths, export_every, .. } = &arguments;
        let chosen = || PATHS.into_iter().filter(|(name, _)| paths.iter().any(|path| path == name));
        let Some(seeds) = seeds.clone() else {
            let source = std::io::read_to_string(std::io::stdin()).map_err(|error| ("no input", error.to_string()))?;
            let mut trial = Trial::new(&source)?;
            trial.add_saved_launches(&source)?;
            return chosen().try_for_each(|path| trial.compare(path));
        };
        seeds.into_iter().try_for_each(|seed| {
            tell("seed", &seed.to_string());
            let source = arguments.program(seed);
            let mut trial = Trial::new(&source)?;
            if arguments.oracle { trial.add_saved_launches(&source) } else { trial.add_launches(&mut Random(!seed)) }?;
            let is_due = |(_, path): &(_, Path)| {
                !matches!(path, Path::Exported | Path::Wide(..)) || seed.is_multiple_of(*export_every)
            };
            chosen().filter(is_due).try_for_each(|path| trial.compare(path))?;
            trial.count_launches();
            Ok(())
        })
    };
    let end = |result: Result<(), Mismatch>| -> ! {
        if let Err((kind, detail)) = &result {
            tell("kind", kind);
            eprintln!("{detail}");
        }
        std::process::exit(result.is_err().into())
    };
    std::panic::set_hook(Box::new(move |panic| end(Err(("a panic", panic.to_string())))));
    std::thread::Builder::new().stack_size(256 << 20).spawn(move || end(trials())).expect("a thread starts");
    while HAS_TOLD.swap(false, Relaxed) {
        std::thread::sleep(PATIENCE * if has_compiler { 20 } else { 1 });
    }
    end(Err(("no end", String::new())))
}

/// What a worker told.
#[derive(Default)]
pub struct Told {
    pub counts: BTreeMap<String, u64>,
    pub reached: Vec<String>,
    pub failure: Option<Failure>,
}

#[derive(Default)]
pub struct Failure {
    pub seed: u64,
    pub path: String,
    pub launch: String,
    pub kind: String,
    pub detail: String,
}

/// Starts a worker with these arguments and this input, and waits for it.
pub fn ask(arguments: &[String], input: &str) -> std::io::Result<Told> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--worker").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(input.as_bytes()))?;
    let output = child.wait_with_output()?;
    let (mut told, mut last) = (Told::default(), Failure { kind: output.status.to_string(), ..Failure::default() });
    for (what, text) in String::from_utf8_lossy(&output.stdout).lines().filter_map(|line| line.split_once(' ')) {
        match what {
            "count" => *told.counts.entry(text.to_owned()).or_default() += 1,
            "reached" => told.reached.extend(text.split(' ').map(str::to_owned)),
            "seed" => (last.seed, last.launch) = (text.parse().unwrap_or(0), launch::PREFIX.to_owned()),
            "path" => last.path = text.to_owned(),
            "launch" => last.launch = text.to_owned(),
            _ => last.kind = text.to_owned(),
        }
    }
    last.detail = String::from_utf8_lossy(&output.stderr).trim_end().to_owned();
    told.failure = (!output.status.success()).then_some(last);
    Ok(told)
}
