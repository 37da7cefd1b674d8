//! The CPU back end against the reference interpreter.

mod launches;
mod math;
mod operations;
mod programs;
mod reproducible;
mod sharing;
mod targets;
mod tiles;

use std::sync::Arc;

use kern::runtime::{Backend, Compiled, LaunchOption};
use kern::{Array, Compiler, Device, Kernel, Outputs, Result, Scalar};
use kern_cpu::{Code, Cpu};
use kern_opt::Settings;

/// The CPU back end under another name, with other settings.
struct Variant(&'static str, Cpu);

impl Backend for Variant {
    fn name(&self) -> &str {
        self.0
    }

    fn launch_options(&self) -> &[LaunchOption] {
        self.1.launch_options()
    }

    fn availability(&self) -> Result<String, String> {
        self.1.availability()
    }

    fn compile(&self, kernel: &Arc<kern::ir::Kernel>) -> Result<Box<dyn Compiled>> {
        self.1.compile(kernel)
    }
}

/// It also has the back ends `general`, which never takes the fast entry, `raw`, which does not optimise, and one for
/// each tier of code.
fn compiler() -> Compiler {
    let general = |optimise| Cpu::with_settings(Settings { optimise, general_only: true });
    let tiers = [("cranelift", Code::Cranelift), ("wide", Code::Wide), ("avx2", Code::Avx2)];
    let variants = tiers.map(|(name, code)| (name, Cpu::default().with_code(code)));
    let variants = variants.into_iter().chain([("general", general(true)), ("raw", general(false))]);
    variants.fold(Compiler::new(), |compiler, (name, cpu)| compiler.register(Variant(name, cpu)).unwrap())
}

/// The back ends of the tiers. A C compiler is slow, so the wide ones are only there if `is_chosen`, or with `KERN_WIDE`.
fn tiers(is_chosen: bool) -> Vec<&'static str> {
    match Code::Wide.availability() {
        Ok(()) if is_chosen || std::env::var_os("KERN_WIDE").is_some() => return vec!["cranelift", "wide", "avx2"],
        Ok(()) => {}
        Err(why) => println!("SKIPPED: the wide code: {why}"),
    }
    vec!["cranelift"]
}

fn kernel(source: &str) -> Kernel {
    compiler().compile(source).and_then(|module| module.kernel("k")).unwrap_or_else(|error| panic!("{error}\n{source}"))
}

fn device(backend: &str, workers: u64) -> Device {
    let device = compiler().device(backend).unwrap();
    if backend == "sanitize" { device } else { device.option("workers", workers).unwrap() }
}

fn run(kernel: &Kernel, device: &Device, arrays: &[(&str, &Array)]) -> Result<Outputs> {
    arrays.iter().fold(kernel.launch().on(device), |launch, &(name, array)| launch.arg(name, array)).run()
}

/// The first place where two arrays differ, other than in the payload of a NaN.
fn first_difference(a: &Array, b: &Array) -> Option<usize> {
    a.scalars().zip(b.scalars()).position(|(a, b)| a != b && !(a.as_float().is_nan() && b.as_float().is_nan()))
}

fn array_of_bits(scalar: Scalar, bits: &[u64]) -> Array {
    let mut array = Array::zeros(scalar, &[bits.len() as u64]).unwrap();
    let size = scalar.bytes() as usize;
    array.bytes_mut().chunks_mut(size).zip(bits).for_each(|(to, bits)| to.copy_from_slice(&bits.to_le_bytes()[..size]));
    array
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.bits() % limit
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize].clone()
    }
}
