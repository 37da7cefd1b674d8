//! A back end from outside Kern's crates.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use kern::runtime::{Backend, Compiled, Context, DeviceMemory, LaunchOption};
use kern::{Compiler, Device, Registry, Result};

use crate::support::SAXPY;

/// Runs kernels as `sanitize` does, in memory that only its own calls reach.
struct Toy {
    name: &'static str,
    memory: Arc<Memory>,
}

#[derive(Default)]
struct Memory(Mutex<HashMap<u64, Vec<u128>>>);

fn toy(name: &'static str) -> Toy {
    Toy { name, memory: Arc::default() }
}

impl Backend for Toy {
    fn name(&self) -> &str {
        self.name
    }

    fn experimental(&self) -> bool {
        true
    }

    fn launch_options(&self) -> &[LaunchOption] {
        const { &[LaunchOption::number("slot", "Which toy")] }
    }

    fn availability(&self) -> Result<String, String> {
        if self.name == "broken" { Err("it has no batteries".to_owned()) } else { Ok("a toy".to_owned()) }
    }

    fn device_memory(&self) -> Option<&dyn DeviceMemory> {
        Some(&*self.memory)
    }

    fn compile(&self, kernel: &Arc<kern::ir::Kernel>) -> Result<Box<dyn Compiled>> {
        Device::open("sanitize")?.backend().compile(kernel)
    }
}

impl DeviceMemory for Memory {
    fn device(&self, context: &Context) -> Result<u32> {
        Ok(context.option("slot").unwrap_or(0) as u32)
    }

    fn allocate(&self, bytes: usize, _: &Context) -> Result<u64> {
        let mut words = vec![u128::MAX; bytes / 16 + 1];
        let address = words.as_mut_ptr() as u64;
        self.0.lock().unwrap().insert(address, words);
        Ok(address)
    }

    unsafe fn free(&self, address: u64, _: u32) {
        assert!(self.0.lock().unwrap().remove(&address).is_some());
    }

    unsafe fn upload(&self, from: &[u8], to: u64, _: &Context) -> Result<()> {
        bytemuck::cast_slice_mut(self.0.lock().unwrap().get_mut(&to).unwrap())[..from.len()].copy_from_slice(from);
        Ok(())
    }

    unsafe fn download(&self, from: u64, to: &mut [u8], _: &Context) -> Result<()> {
        to.copy_from_slice(&bytemuck::cast_slice(&self.0.lock().unwrap()[&from])[..to.len()]);
        Ok(())
    }

    fn synchronize(&self, _: &Context) -> Result<()> {
        Ok(())
    }
}

#[test]
fn an_experimental_one_warns_once_and_is_never_automatic() {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let seen = warnings.clone();
    let compiler = Compiler::new().register(toy("toy")).unwrap();
    let compiler = compiler.on_warning(move |warning| seen.lock().unwrap().push(warning.to_owned()));
    compiler.device("auto").unwrap();
    assert!(warnings.lock().unwrap().is_empty());
    compiler.device("toy").unwrap();
    compiler.clone().device("toy").unwrap();
    assert_eq!(*warnings.lock().unwrap(), ["the back end `toy` is experimental"]);

    let mut alone = Registry::empty();
    alone.register(toy("toy")).unwrap();
    assert_eq!(alone.select("auto").err().unwrap().exit_code(), 4);
}

#[test]
fn its_launch_names_are_reserved() {
    let compiler = Compiler::new().register(toy("toy")).unwrap();
    for source in ["kernel k(slot: i64) threads(slot) {}", "kernel k(_x: f32[slot]) threads(slot) {}"] {
        kern::compile(source).unwrap();
        let error = compiler.compile(source).unwrap_err().to_string();
        assert!(error.contains("`slot`") && error.contains("toy"), "{error}");
    }
    compiler.compile("kernel k(y: out i64[1]) threads(1) { let slot = 1; y[0] = slot; }").unwrap();
}

#[test]
fn names_that_are_taken_unknown_or_unavailable_are_refused() {
    let compiler = Compiler::new().register(toy("broken")).unwrap().on_warning(|_| {});
    for name in ["cpu", "auto", "broken"] {
        assert!(compiler.clone().register(toy(name)).err().unwrap().to_string().contains("taken"));
    }
    let unknown = compiler.device("tpu").unwrap_err();
    assert_eq!((unknown.exit_code(), unknown.to_string().contains("`cuda`, `cpu`, `sanitize`, `broken`")), (2, true));
    let unavailable = compiler.device("broken").unwrap_err();
    assert_eq!((unavailable.exit_code(), unavailable.to_string().contains("batteries")), (4, true));
}

#[test]
fn slices_travel_to_its_memory_and_back() {
    let toy = toy("toy");
    let memory = toy.memory.clone();
    let compiler = Compiler::new().register(toy).unwrap().on_warning(|_| {});
    let (device, saxpy) = (compiler.device("toy").unwrap(), compiler.compile(SAXPY).unwrap().kernel("saxpy").unwrap());
    let (x, mut y) = (device.upload(&[1f32, 2.0], &[2]).unwrap(), [10f32, 20.0]);
    saxpy.launch().arg("a", 2f32).arg("x", &x).arg("y", &mut y).run().unwrap();
    assert_eq!(y, [12.0, 24.0]);
    assert_eq!(memory.0.lock().unwrap().len(), 1);

    for elsewhere in [device.clone().option("slot", 1).unwrap(), Device::open("sanitize").unwrap()] {
        let error = saxpy.launch().on(&elsewhere).arg("a", 2f32).arg("x", &x).arg("y", &mut y).run().unwrap_err();
        assert!(error.to_string().contains("it is on device 0 of `toy`"), "{error}");
    }
    let queued = saxpy.launch().arg("a", 2f32).arg("x", &x).arg("y", &mut y).queue();
    assert!(queued.unwrap_err().to_string().contains("`DeviceArray` for `y`"));
    drop(x);
    assert!(memory.0.lock().unwrap().is_empty());
}

#[test]
fn the_command_line_takes_its_flags() {
    let folder = crate::support::Folder::with(&[("saxpy.kern", SAXPY)]);
    let (file, output) = (folder.path("saxpy.kern"), format!("y={}", folder.path("y.csv").display()));
    let words = [
        "kern",
        "run",
        file.to_str().unwrap(),
        "a=2",
        "x=1,2",
        "y=1,1",
        "-o",
        &output,
        "--backend",
        "toy",
        "--slot",
        "3",
    ];
    assert_eq!(kern::cli::main(Compiler::new().register(toy("toy")).unwrap(), words), 0);
    assert_eq!(folder.read("y.csv"), "3.0\n5.0\n");
}
