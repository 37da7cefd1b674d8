//! Tests gradients against finite differences.
//!
//! The outputs, each times a random gradient, add up to one number. Its slope along a random direction must be the
//! product of that direction with the inputs' gradients. The sanitizer computes those and must find nothing, and the
//! other back ends must agree with it.

mod generate;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use kern::{Device, Kernel};

use self::generate::{COLUMNS, Line, text};
use crate::Arguments;
use crate::random::Random;

/// The inputs that have gradients, and the arrays that are written.
const INPUTS: [&str; 5] = ["x", "w", "c", "u", "v"];
const OUTPUTS: [&str; 4] = ["u", "v", "y", "total"];

type Numbers = BTreeMap<&'static str, Vec<f64>>;

pub fn program(seed: u64) -> String {
    text(&generate::program(seed), 0)
}

struct Data {
    rows: usize,
    at: Vec<i64>,
    order: Vec<i64>,
}

impl Data {
    fn shape(&self, name: &str) -> Vec<u64> {
        let (n, m) = (self.rows as u64, COLUMNS as u64);
        match name {
            "w" => vec![m],
            "c" => Vec::new(),
            "v" => vec![n],
            "total" => vec![m + 1],
            _ => vec![n, m],
        }
    }

    fn draw(&self, names: &[&'static str], random: &mut Random) -> Numbers {
        let mut numbers =
            |len: u64| (0..len).map(|_| random.between(-1 << 40, 1 << 40) as f64 / (1i64 << 40) as f64).collect();
        names.iter().map(|name| (*name, numbers(self.shape(name).iter().product()))).collect()
    }

    /// Runs the forward, or with the gradients that flow in the backward. It gives what that writes.
    fn run(
        &self,
        kernel: &Kernel,
        device: &Device,
        inputs: &Numbers,
        flowing: Option<&Numbers>,
    ) -> kern::Result<Numbers> {
        let (prefix, results) = if flowing.is_some() { ("grad_", &INPUTS[..]) } else { ("", &OUTPUTS[..]) };
        let mut updated: Numbers = ["u", "v"].map(|name| (name, flowing.unwrap_or(inputs)[name].clone())).into();
        let mut launch = kernel.launch().on(device).arg("c", inputs["c"][0]).arg("order", &self.order);
        launch = launch.shaped("at", &self.at, &self.shape("at"));
        for name in ["x", "w"].into_iter().chain(flowing.into_iter().flat_map(|_| ["u", "v"])) {
            launch = launch.shaped(name, &inputs[name], &self.shape(name));
        }
        for (name, gradient) in flowing.into_iter().flat_map(|all| ["y", "total"].map(|name| (name, &all[name]))) {
            launch = launch.shaped(&format!("grad_{name}"), gradient, &self.shape(name));
        }
        for (name, numbers) in &mut updated {
            launch = launch.shaped(&format!("{prefix}{name}"), numbers, &self.shape(name));
        }
        let outputs = launch.run()?;
        for name in results {
            if let Some(array) = outputs.get(&format!("{prefix}{name}")) {
                updated.insert(name, array.as_slice::<f64>()?.to_vec());
            }
        }
        Ok(updated)
    }
}

fn products<'a>(a: &'a Numbers, b: &'a Numbers) -> impl Iterator<Item = f64> {
    a.iter().flat_map(|(name, numbers)| numbers.iter().zip(&b[name]).map(|(a, b)| a * b))
}

/// What became of a program. The error's first line says what kind of failure it is.
fn trial(source: &str, seed: u64, devices: &[Device]) -> Result<&'static str, String> {
    let failed = |what: &'static str| move |error: kern::Error| format!("{what}\n{error}");
    let forward = kern::Compiler::new()
        .on_warning(|_| {})
        .compile(source)
        .and_then(|it| it.kernel("forward"))
        .map_err(failed("the program is invalid"))?;
    let backward = forward.grad(&["x", "w", "c"]).map_err(failed("there is no gradient"))?;
    let mut random = Random(!seed);
    let rows = random.pick(&[2, 3, 5, 5, 19]);
    let (at, mut order) = ((0..rows * COLUMNS).map(|_| random.between(0, 6)).collect(), Vec::from_iter(0..rows as i64));
    order.sort_by_cached_key(|_| random.bits());
    let data = Data { rows, at, order };
    let [inputs, direction, flowing] = [&INPUTS[..], &INPUTS, &OUTPUTS].map(|names| data.draw(names, &mut random));
    let loss = |step: f64| {
        let moved = |(name, all): (&&'static str, &Vec<f64>)| {
            (*name, all.iter().zip(&direction[name]).map(|(x, by)| x + step * by).collect())
        };
        let outputs = data
            .run(&forward, &devices[0], &inputs.iter().map(moved).collect(), None)
            .map_err(failed("the forward fails"))?;
        Ok::<f64, String>(products(&outputs, &flowing).sum())
    };
    let gradients = data.run(&backward, &devices[0], &inputs, Some(&flowing)).map_err(failed("the gradient fails"))?;
    let (slope, size) = (
        products(&gradients, &direction).sum::<f64>(),
        1.0 + products(&gradients, &direction).map(f64::abs).sum::<f64>(),
    );
    let mut estimates = Vec::new();
    // A kink may lie within a step, but hardly within each of them.
    for step in [1e-5, 1e-6, 1e-7] {
        estimates.push((loss(step)? - loss(-step)?) / (2.0 * step));
        if estimates.last().is_some_and(|estimate| (estimate - slope).abs() <= 1e-6 * size) {
            for device in &devices[1..] {
                let other =
                    data.run(&backward, device, &inputs, Some(&flowing)).map_err(failed("another back end fails"))?;
                let other: f64 = products(&other, &direction).sum();
                if other.is_nan() || (other - slope).abs() > 1e-7 * size {
                    return Err(format!(
                        "the back ends differ\n{slope} on the sanitizer, and {other} on `{}`",
                        device.backend().name()
                    ));
                }
            }
            return Ok("gradients agree with finite differences");
        }
    }
    let (base, step) = (loss(0.0)?, 1e-7);
    let bend = (loss(step)? - base) / step - (base - loss(-step)?) / step;
    let is_smooth = bend.abs().max((estimates[1] - estimates[2]).abs()) <= 1e-4 * (1.0 + estimates[2].abs());
    if is_smooth && (slope.is_nan() || (estimates[1] - estimates[2]).abs() < 0.1 * (estimates[2] - slope).abs()) {
        return Err(format!("the gradient is wrong\nits slope is {slope}, and the differences give {estimates:?}"));
    }
    Ok("programs are at a kink, or too steep to tell")
}

/// Removes each line that the failure does not need.
fn shrink(lines: &mut Vec<Line>, path: &mut Vec<usize>, fails: &dyn Fn(&[Line]) -> bool) {
    fn block<'a>(lines: &'a mut Vec<Line>, path: &[usize]) -> &'a mut Vec<Line> {
        path.iter().fold(lines, |lines, at| &mut lines[*at].1)
    }
    for at in (0..block(lines, path).len()).rev() {
        let removed = block(lines, path).remove(at);
        if !fails(lines) {
            block(lines, path).insert(at, removed);
            path.push(at);
            shrink(lines, path, fails);
            path.pop();
        }
    }
}

pub fn try_seeds(arguments: &Arguments, seeds: std::ops::Range<u64>) -> bool {
    let is_asked = |name: &&str| arguments.paths.is_empty() || arguments.paths.iter().any(|path| path == name);
    let open = |name: &str| Device::open(name).inspect_err(|_| println!("SKIPPED: gradients on `{name}`")).ok();
    let devices: Vec<_> =
        ["sanitize"].into_iter().chain(["cpu", "cuda"].into_iter().filter(is_asked)).filter_map(open).collect();
    let attempt = |lines: &[Line], seed: u64| {
        let attempt = std::panic::AssertUnwindSafe(|| trial(&text(lines, 0), seed, &devices));
        std::panic::catch_unwind(attempt).unwrap_or_else(|_| Err("the compiler panics".to_owned()))
    };
    let (next, counts, failed) =
        (AtomicU64::new(seeds.start), Mutex::new(BTreeMap::<_, u64>::new()), Mutex::new(Vec::new()));
    let start = std::time::Instant::now();
    let work = || {
        let goes_on = |seed: &u64| *seed < seeds.end && start.elapsed().as_secs() < arguments.seconds;
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(goes_on) {
            let mut lines = generate::program(seed);
            match attempt(&lines, seed) {
                Ok(outcome) => *counts.lock().unwrap().entry(outcome).or_default() += 1,
                Err(error) => {
                    let (kind, start) = (error.lines().next(), std::time::Instant::now());
                    let fails = |lines: &[Line]| {
                        start.elapsed().as_secs() < arguments.shrink
                            && attempt(lines, seed).is_err_and(|again| again.lines().next() == kind)
                    };
                    shrink(&mut lines, &mut Vec::new(), &fails);
                    println!(
                        "==== seed {seed}: {}\n----\n{}",
                        attempt(&lines, seed).err().unwrap_or(error.clone()),
                        text(&lines, 0)
                    );
                    failed.lock().unwrap().push(seed);
                }
            }
            if failed.lock().unwrap().len() >= arguments.failures {
                return;
            }
        }
    };
    std::thread::scope(|scope| (0..arguments.threads.max(1)).for_each(|_| _ = scope.spawn(work)));
    counts.into_inner().unwrap().iter().for_each(|(what, count)| println!("{count:>9} {what}"));
    let failed = failed.into_inner().unwrap();
    println!("{} failed: {failed:?}", failed.len());
    failed.is_empty()
}
