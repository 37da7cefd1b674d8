//! Host functions from Rust: their memory, their faults, their hashes, and a user's back end.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use kern::runtime::{Backend, Compiled, Context, DeviceMemory};
use kern::{Build, Compiler, Device, Error, Monitor, Result};

const SOURCE: &str = "
kernel next(x: i64[n], at: i64, y: out i64[n]) threads(n) { y[tid()] = x[tid() + at] + 1; }
host fn twice(x: i64[n], at: i64, y: out i64[n]) { next(next(x, 0), at, y = y); }

host fn churn(turns: i64, at: i64 = 0, last: i64 = 0, y: out i64[2]) {
    let mut x = zeros::<i64>(3);
    x[2] = 5;
    for turn in 0..turns {
        x = twice(copy(x), at);
        let _scratch = empty::<i64>(1 + turn % 97);
    }
    let _large = empty::<u8>(last);
    copy(x[1..], into = y);
    y[0] += x[0];
}

host fn forever() { loop {} }
";

/// Has only the methods that every back end with memory needs. It runs kernels as `cpu` does, and has 64 KiB.
struct Small(Arc<Memory>);

#[derive(Default)]
struct Memory(Mutex<HashMap<u64, Vec<u128>>>);

impl Backend for Small {
    fn name(&self) -> &str {
        "small"
    }

    fn availability(&self) -> Result<String, String> {
        Ok(String::new())
    }

    fn device_memory(&self) -> Option<&dyn DeviceMemory> {
        Some(&*self.0)
    }

    fn compile(&self, kernel: &Arc<kern::ir::Kernel>) -> Result<Box<dyn Compiled>> {
        assert!(!kernel.signature.is_host());
        Device::open("cpu")?.backend().compile(kernel)
    }

    fn exports(&self) -> bool {
        true
    }
}

impl DeviceMemory for Memory {
    fn device(&self, _: &Context) -> Result<u32> {
        Ok(0)
    }

    fn allocate(&self, bytes: usize, _: &Context) -> Result<u64> {
        let mut held = self.0.lock().unwrap();
        if bytes + held.values().map(|words| 16 * words.len()).sum::<usize>() > 1 << 16 {
            return Err(Error::usage("it is out of memory"));
        }
        let mut words = vec![u128::MAX; bytes / 16 + 1];
        let address = words.as_mut_ptr() as u64;
        held.insert(address, words);
        Ok(address)
    }

    unsafe fn free(&self, address: u64, _: u32) {
        assert!(self.0.lock().unwrap().remove(&address).is_some());
    }

    unsafe fn upload(&self, from: &[u8], to: u64, _: &Context) -> Result<()> {
        // SAFETY: The caller promises that the bytes lie in an allocation.
        unsafe { std::ptr::copy(from.as_ptr(), to as *mut u8, from.len()) };
        Ok(())
    }

    unsafe fn download(&self, from: u64, to: &mut [u8], _: &Context) -> Result<()> {
        // SAFETY: As in `upload`.
        unsafe { std::ptr::copy(from as *const u8, to.as_mut_ptr(), to.len()) };
        Ok(())
    }

    fn synchronize(&self, _: &Context) -> Result<()> {
        Ok(())
    }
}

#[test]
fn a_users_back_end_runs_them_in_flat_memory_and_nothing_leaks() -> Result<()> {
    let memory = Arc::new(Memory::default());
    let compiler = Compiler::new().register(Small(memory.clone()))?;
    let (device, module) = (compiler.device("small")?, compiler.compile(SOURCE)?);
    let churn = |turns: i64, at: i64, last: i64| {
        let outputs =
            module.kernel("churn")?.launch().on(&device).arg("turns", turns).arg("at", at).arg("last", last).run();
        assert!(memory.0.lock().unwrap().is_empty());
        Ok::<_, Error>(outputs?["y"].as_slice::<i64>()?.to_vec())
    };
    let full = churn(3, 0, 1 << 16).unwrap_err().to_string();
    assert!(full.contains("out of memory") && full.contains("empty::<u8>(last)"), "{full}");
    let fault = churn(3, 1, 0).unwrap_err().to_string();
    let places = ["fault in `next`", "called from `twice`", "called from `churn`"].map(|words| fault.find(words));
    assert!(places[0].is_some() && places.is_sorted(), "{fault}");
    assert_eq!(churn(100_000, 0, 60_000)?, [400_000, 200_005]);

    let refusal = Build::new(&module).backend("small").generate().unwrap_err().to_string();
    assert!(refusal.contains("`small` cannot export host functions"), "{refusal}");
    Ok(())
}

#[test]
fn a_loop_without_a_call_can_be_cancelled() -> Result<()> {
    let (forever, monitor) = (kern::compile(SOURCE)?.kernel("forever")?, Monitor::default());
    std::thread::scope(|scope| {
        scope.spawn(|| monitor.cancel());
        assert!(matches!(forever.launch().monitor(&monitor).run(), Err(Error::Cancelled)));
    });
    Ok(())
}

#[test]
fn the_hash_covers_all_that_is_called_and_nothing_else() {
    let hash =
        |source: &str| kern::compile(source).unwrap().kernel("churn").unwrap().instances().unwrap()[0].ir().hash();
    assert_ne!(hash(SOURCE), hash(&SOURCE.replace("] + 1;", "] + 2;")));
    assert_eq!(hash(SOURCE), hash(&format!("// More.\n{}", SOURCE.replace("loop {}", ""))));
}

#[test]
fn calls_nest_only_so_deep_but_may_branch_at_each_level() {
    let nested = |depth: usize| {
        let level = |i| format!("host fn f{}(x: mut i64[1]) {{ if x[0] < 0 {{ f{i}(x); }} f{i}(x); }}\n", i + 1);
        kern::compile(&format!(
            "host fn f0(x: mut i64[1]) {{ x[0] += 1; }}\n{}",
            String::from_iter((0..depth).map(level))
        ))
    };
    let mut x = [0i64];
    nested(60).unwrap().kernel("f60").unwrap().launch().arg("x", &mut x).run().unwrap();
    assert_eq!(x, [1]);
    assert!(nested(70).unwrap_err().to_string().contains("limit of 64"));
}
