//! `kern bench`: one kernel's time on the device, and why.

use std::io::Write;
use std::time::Duration;

use kern_runtime::Report;
use serde_json::{Value, json};

use super::arguments::{self, Call, Request};
use super::explain::{explanation, report_json};
use super::options::Bench;
use super::{terminal, tune};
use crate::data::DataFile;
use crate::{Compiler, Device, Error, Instance, Outputs, Prepared, Result};

/// The launches before the timed ones bring the clocks and the caches to their working state.
const WARM_UP: Duration = Duration::from_millis(50);
const BUDGET: Duration = Duration::from_millis(500);
const MIN_RUNS: usize = 3;
const MAX_RUNS: usize = 1000;

pub struct Measurement {
    pub instance: Instance,
    /// In rising order, and not empty.
    times: Vec<Duration>,
    /// The size of all the arrays.
    bytes: u64,
    report: Option<Report>,
}

pub fn bench(compiler: &Compiler, options: &Bench, launch_options: &[(&str, u64)]) -> Result<u8> {
    let request = Request::with_choices(compiler, &options.run)?;
    let variants = tune::expand(&request.expression)?;
    if let Some(arch) = &options.arch {
        return variants
            .iter()
            .try_for_each(|variant| explain_for(compiler, &request, variant, arch, options))
            .map(|()| 0);
    }
    if variants.len() > 1 {
        let device = arguments::device(compiler, &options.run.backend, launch_options)?;
        return tune::tune(&request, &variants, &device, options);
    }
    let call = Call::new(&request.module.kernel(&variants[0])?, request.values)?;
    let device = arguments::device(compiler, &options.run.backend, launch_options)?;
    let what = format!("timing `{}`", request.expression);
    let (measured, results) =
        terminal::with_progress(&what, |_| measure(call, &device, options, &request.destinations))?;
    arguments::save(&results, &request.destinations)?;
    let backend = device.backend().name();
    terminal::print(|out| match options.run.json {
        true => writeln!(out, "{}", measured.json(backend)),
        false => {
            let (key, runs) = (&measured.instance.signature().key, terminal::counted(measured.times.len(), "run"));
            let (median, spread, speed) =
                (duration_text(measured.median()), measured.spread_text(), measured.speed_text());
            write!(out, "{key} on {backend}: median {median} ({spread}, {runs}), {speed}\n{}", measured.explanation())
        }
    })
    .map(|()| 0)
}

/// Describes the code that a launch would take on a GPU. The arrays stay on the host, and nothing runs.
fn explain_for(compiler: &Compiler, request: &Request, expression: &str, arch: &str, options: &Bench) -> Result<()> {
    let mut call = Call::new(&request.module.kernel(expression)?, request.values.clone())?;
    let device = compiler.device("sanitize")?;
    let prepared = call.launch(&device).prepare()?;
    let (kernel, plan) = (prepared.instance().ir(), prepared.plan()?);
    if kernel.signature.is_host() {
        return Err(Error::usage(format!("`--arch` explains one kernel, but `{expression}` is a host function")));
    }
    let report = compiler.registry().backends().find_map(|backend| backend.report_for(kernel, &plan, arch));
    let report = report.unwrap_or_else(|| Err(Error::usage(format!("no back end knows the architecture `{arch}`"))))?;
    terminal::print(|out| match options.run.json {
        true => {
            writeln!(out, "{}", json!({ "kernel": expression, "arch": arch, "explain": report_json(kernel, &report) }))
        }
        false => write!(out, "{expression} on {arch}:\n{}", explanation(kernel, &report)),
    })
}

/// Times a call, and gives the results of one launch on the arguments as they were given.
pub fn measure(
    mut call: Call,
    device: &Device,
    options: &Bench,
    destinations: &[(String, DataFile)],
) -> Result<(Measurement, Outputs)> {
    // What a kernel prints is shown once, and not for every timed launch.
    let (show, hide) = (|line: &str| drop(terminal::print_line(line, true)), |_: &str| {});
    let mut first = call.try_clone()?;
    let mut prepared = first.launch(device).print(&show).prepare()?;
    arguments::check_destinations(&prepared, destinations)?;
    prepared.run()?;
    let mut report = options.explain.then(|| prepared.report()).transpose()?;
    let plan = prepared.plan()?;
    let bytes = (0..plan.signature().params.len()).map(|param| plan.bytes(param)).sum();
    let allocated = prepared.finish()?;
    let results = first.into_results(allocated);

    let runs = options.runs.map(|runs| runs as usize);
    let repeated = time_repeatedly(&mut call.try_clone()?.launch(device).print(&hide).prepare()?, runs);
    let mut times = match repeated {
        // A kernel that is fed its own results may fault where the first launch did not.
        Err(Error::Fault(_)) => {
            terminal::note("the kernel faults on its own results, so each timed launch gets fresh arrays");
            let afresh = |_| call.try_clone()?.launch(device).print(&hide).prepare()?.time(1);
            (0..runs.unwrap_or(2 * MIN_RUNS + 1)).map(afresh).collect::<Result<Vec<_>>>()?.concat()
        }
        times => times?,
    };
    times.sort();
    if times.is_empty() {
        return Err(Error::Internal("the back end timed no launch".to_owned()));
    }
    call.arguments.clear();
    let mut measured = Measurement { instance: call.instance, times, bytes, report: None };
    if let Some((report, peak)) = report.as_mut().zip(device.peak_speed()) {
        let share = 100.0 * measured.bytes_per_second() / peak;
        report.details.insert(0, ("memory".to_owned(), format!("{share:.0}% of its {}", speed_text(peak))));
    }
    measured.report = report;
    Ok((measured, results))
}

fn time_repeatedly(prepared: &mut Prepared, runs: Option<usize>) -> Result<Vec<Duration>> {
    let first = prepared.time(1)?;
    let fitting = |budget: Duration, times: &[Duration]| {
        let each = times.iter().min().map_or(1, |time| time.as_nanos().max(1));
        ((budget.as_nanos() / each) as usize).min(MAX_RUNS)
    };
    let warm = match fitting(WARM_UP, &first) {
        0 => first,
        count => prepared.time(count)?,
    };
    prepared.time(runs.unwrap_or(fitting(BUDGET, &warm).max(MIN_RUNS)))
}

impl Measurement {
    pub fn median(&self) -> Duration {
        (self.times[(self.times.len() - 1) / 2] + self.times[self.times.len() / 2]) / 2
    }

    fn range(&self) -> (Duration, Duration) {
        (self.times[0], self.times[self.times.len() - 1])
    }

    fn bytes_per_second(&self) -> f64 {
        self.bytes as f64 / self.median().as_secs_f64().max(1e-9)
    }

    pub fn spread_text(&self) -> String {
        format!("{} to {}", duration_text(self.range().0), duration_text(self.range().1))
    }

    pub fn speed_text(&self) -> String {
        speed_text(self.bytes_per_second())
    }

    pub fn json(&self, backend: &str) -> Value {
        let ms = |time: Duration| time.as_nanos() as f64 / 1e6;
        let mut object = json!({
            "backend": backend,
            "min_ms": ms(self.range().0),
            "median_ms": ms(self.median()),
            "max_ms": ms(self.range().1),
            "bytes": self.bytes,
            "bytes_per_second": self.bytes_per_second(),
            "runs": self.times.len(),
        });
        if let Some(report) = &self.report {
            object["explain"] = report_json(self.instance.ir(), report);
        }
        object
    }

    /// The lines of `--explain`, if it was asked for.
    pub fn explanation(&self) -> String {
        self.report.as_ref().map_or(String::new(), |report| explanation(self.instance.ir(), report))
    }
}

fn speed_text(bytes_per_second: f64) -> String {
    scaled(bytes_per_second, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
}

pub fn duration_text(time: Duration) -> String {
    scaled(time.as_nanos() as f64, &["ns", "µs", "ms", "s"])
}

/// Three digits, in the one of the units, each a thousand times the last, that suits.
fn scaled(value: f64, units: &[&str]) -> String {
    let step = (1..units.len()).take_while(|&step| value >= 0.9995 * 1000f64.powi(step as i32)).count();
    let value = value / 1000f64.powi(step as i32);
    let places = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.places$} {}", units[step])
}
