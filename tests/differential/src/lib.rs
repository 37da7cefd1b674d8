//! Tests Kern against itself: a generated program must give the same bits, or fault alike, on every path.
//!
//! `generate` writes a program for each seed, a `worker` process puts it on `trial`, and this file shares out the
//! seeds, shrinks the programs that fail, and sums up. The programs of the `oracle` also come with their results.

mod compare;
mod coverage;
mod execute;
mod exported;
mod generate;
mod gradients;
mod interpreted;
mod launch;
mod marked;
mod named;
mod oracle;
mod random;
mod strides;
mod tiles;
mod trial;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use clap::Parser;
use kern_runtime::Backend;
use worker::Failure;

/// Compares the sanitizer's results for generated programs with those of every other way to run them.
#[derive(Parser)]
struct Arguments {
    /// The seeds, such as 0..1000
    #[arg(value_parser = range)]
    seeds: Option<Range<u64>>,
    /// Takes the oracle's programs, whose results are known without the compiler
    #[arg(long)]
    oracle: bool,
    /// Takes tile kernels
    #[arg(long)]
    tiles: bool,
    /// Takes programs in `f64`, and compares their gradients with finite differences
    #[arg(long)]
    gradients: bool,
    /// Tries these saved programs instead, each on its `// launch:` lines
    #[arg(long, num_args = 1..)]
    replay: Vec<PathBuf>,
    /// How many programs are tried at once
    #[arg(long, default_value_t = 1)]
    threads: u64,
    /// Only the paths that start so: opt, opt-gpu, cpu, cpu-fast, wide, exported, cuda, ..., or none
    #[arg(long, value_delimiter = ',')]
    paths: Vec<String>,
    /// Exports one program in so many, and builds its wide code, since the C compiler is slow
    #[arg(long, default_value_t = 50)]
    export_every: u64,
    /// The seconds spent on shrinking one program
    #[arg(long, default_value_t = 20)]
    shrink: u64,
    /// Stops after this many failures
    #[arg(long, default_value_t = 10)]
    failures: usize,
    /// Starts no more programs after this many seconds
    #[arg(long, default_value_t = u64::MAX, hide_default_value = true)]
    seconds: u64,
    /// Only prints the programs
    #[arg(long)]
    show: bool,
    #[arg(long, hide = true)]
    worker: bool,
}

impl Arguments {
    fn program(&self, seed: u64) -> String {
        if self.gradients {
            return gradients::program(seed);
        }
        if self.oracle { oracle::program(seed) } else { marked::plain(&self.marked_program(seed)) }
    }

    fn marked_program(&self, seed: u64) -> String {
        if self.tiles { tiles::program(seed) } else { generate::program(seed) }
    }
}

fn range(text: &str) -> Result<Range<u64>, std::num::ParseIntError> {
    match text.split_once("..") {
        Some((start, end)) => Ok(start.parse()?..end.parse()?),
        None => text.parse().map(|seed: u64| seed..seed.saturating_add(1)),
    }
}

#[derive(Default)]
struct Summary {
    pending: Vec<Range<u64>>,
    counts: BTreeMap<String, u64>,
    reached: BTreeSet<String>,
    failed: Vec<u64>,
}

/// Does what this process's arguments ask. Workers are further runs of the same executable.
pub fn run() -> io::Result<ExitCode> {
    let arguments = Arguments::parse();
    if arguments.worker {
        worker::work(arguments);
    }
    let seeds = arguments.seeds.clone().unwrap_or_default();
    if arguments.show {
        seeds.for_each(|seed| println!("{}", arguments.program(seed)));
        return Ok(ExitCode::SUCCESS);
    }
    if arguments.gradients {
        return Ok(if gradients::try_seeds(&arguments, seeds) { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let is_asked =
        |name: &&str| arguments.paths.is_empty() || arguments.paths.iter().any(|start| name.starts_with(start));
    let mut paths: Vec<_> = trial::PATHS.iter().map(|path| path.0).filter(is_asked).collect();
    if paths.contains(&"cuda")
        && let Err(why) = kern_cuda::Cuda.availability()
    {
        if !arguments.paths.is_empty() {
            return Err(io::Error::other(why));
        }
        println!("SKIPPED: the path `cuda`: {}", why.lines().next().unwrap_or(""));
        paths.retain(|&path| path != "cuda");
    }
    if paths.iter().any(|path| path.starts_with("wide"))
        && let Err(why) = kern_cpu::Code::Wide.availability()
    {
        println!("SKIPPED: the paths `wide`: {why}");
        paths.retain(|path| !path.starts_with("wide"));
    }
    let mut options =
        vec![format!("--paths={}", paths.join(",")), format!("--export-every={}", arguments.export_every)];
    options.extend(arguments.oracle.then(|| "--oracle".to_owned()));
    options.extend(arguments.tiles.then(|| "--tiles".to_owned()));
    let mut all_agree = true;
    for file in &arguments.replay {
        if let Some(Failure { path, kind, detail, launch, .. }) =
            worker::ask(&options, &std::fs::read_to_string(file)?)?.failure
        {
            println!("{}: {kind} on {path}\n{launch}\n{detail}", file.display());
            all_agree = false;
        }
    }
    if !seeds.is_empty() {
        all_agree &= try_seeds(&arguments, seeds, &options)?;
    }
    Ok(if all_agree { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn try_seeds(arguments: &Arguments, seeds: Range<u64>, options: &[String]) -> io::Result<bool> {
    let (start, share) = (Instant::now(), ((seeds.end - seeds.start) / arguments.threads.max(1) / 4).clamp(1, 50));
    let mut pending: Vec<_> =
        seeds.clone().step_by(share as usize).map(|first| first..seeds.end.min(first + share)).collect();
    pending.reverse();
    let summary = Mutex::new(Summary { pending, ..Summary::default() });
    let next = || {
        let mut summary = summary.lock().unwrap();
        let goes_on = summary.failed.len() < arguments.failures && start.elapsed().as_secs() < arguments.seconds;
        summary.pending.pop_if(|_| goes_on)
    };
    let supervise = || -> io::Result<()> {
        while let Some(seeds) = next() {
            let told = worker::ask(&[options, &[format!("{seeds:?}")]].concat(), "")?;
            let mut summary = summary.lock().unwrap();
            told.counts.into_iter().for_each(|(what, count)| *summary.counts.entry(what).or_default() += count);
            summary.reached.extend(told.reached);
            if let Some(failure) = told.failure {
                summary.failed.push(failure.seed);
                summary.pending.push(failure.seed.max(seeds.start) + 1..seeds.end);
                drop(summary);
                report(failure, arguments);
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..arguments.threads.max(1)).map(|_| scope.spawn(supervise)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a supervisor does not panic"))
    })?;
    let Summary { counts, reached, failed, .. } = summary.into_inner().unwrap();
    counts.iter().for_each(|(what, count)| println!("{count:>9} {what}"));
    let all = coverage::all();
    let missed: Vec<_> = all.difference(&reached).collect();
    if !arguments.oracle && !arguments.tiles {
        println!("reached {} of {} operations and collectives; missed {missed:?}", all.len() - missed.len(), all.len());
    }
    println!("{} failed in {:.0?}: {failed:?}", failed.len(), start.elapsed());
    Ok(failed.is_empty())
}

/// Shrinks a failing program, and prints it so that it can be saved and replayed.
fn report(failure: Failure, arguments: &Arguments) {
    let Failure { seed, path, launch, kind, .. } = &failure;
    // The oracle's programs hold their own launch.
    let launch = if arguments.oracle { "" } else { launch };
    let again = |source: &str| {
        let told = worker::ask(&[format!("--paths={path}")], &format!("{launch}\n{source}")).ok()?;
        // A program that is refused must stay refused for the same reason.
        let is_alike =
            |again: &Failure| path != "check" || again.detail.lines().next() == failure.detail.lines().next();
        told.failure.filter(|again| again.path == *path && again.kind == *kind && is_alike(again))
    };
    let (mut source, mut detail) = (String::new(), failure.detail.clone());
    if arguments.shrink > 0 {
        let deadline = Instant::now() + Duration::from_secs(arguments.shrink);
        let still_fails = |source: &str| again(source).is_some();
        source = match arguments.oracle {
            true => oracle::shrink(*seed, deadline, still_fails),
            false => marked::shrink(arguments.marked_program(*seed), deadline, still_fails),
        };
        detail = again(&source).map_or(detail + "\n(it did not happen again)", |again| again.detail);
    }
    println!("==== seed {seed}: {kind} on {path}\n{detail}\n----\n{launch}\n{source}");
}
