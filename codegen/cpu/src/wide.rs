//! The second tier: an entry as C, which the system's compiler makes into a library that the cache keeps.
#![allow(unsafe_code)]

mod compiler;

use std::time::Duration;

use kern_cache::{Cache, Key};
use kern_ir::Kernel;
use kern_runtime::Result;

use crate::abi::Layout;
use crate::machine::{Function, Machine};
use crate::vir::Isa;
use crate::{c, compile};
use compiler::{Built, Compiler};

/// What GCC takes to start, and then for each instruction.
const START: Duration = Duration::from_millis(250);
const EACH: Duration = Duration::from_micros(250);
/// Beyond this many it takes minutes and gigabytes.
const LARGEST: usize = 50_000;
const SYMBOL: &str = "kern_wide";

/// The widest vectors of this processor.
pub fn widest() -> Result<Isa, &'static str> {
    #[cfg(all(unix, target_arch = "x86_64"))]
    {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        if has!("sse4.2" "popcnt" "avx2" "fma" "bmi1" "bmi2") {
            return Ok(if has!("avx512f" "avx512vl" "avx512dq" "avx512bw") { Isa::Avx512 } else { Isa::Avx2 });
        }
    }
    Err("that needs a Unix system on an x86 processor with AVX2 and FMA")
}

pub struct Source {
    text: String,
    isa: Isa,
    layout: Layout,
    instructions: usize,
    compiler: Compiler,
    cache: Cache,
}

impl Source {
    pub fn new(kernel: Kernel, isa: Isa) -> Result<Source> {
        let code = compile::vectorise(kernel, isa)?;
        let function = c::function(&code, isa, SYMBOL);
        Ok(Source {
            text: format!("{}\n{function}", c::prelude(&function)),
            isa,
            layout: code.layout,
            instructions: code.size(),
            compiler: Compiler::from_environment(),
            cache: Cache::from_environment("cpu"),
        })
    }

    pub fn is_too_large(&self) -> bool {
        self.instructions > LARGEST
    }

    /// Roughly.
    pub fn build_time(&self) -> Duration {
        START + EACH * self.instructions as u32
    }

    /// The text names all the features that the code may use, so a processor finds only what it can run.
    fn key(&self) -> Key {
        kern_cache::key(&[std::env::consts::OS.as_bytes(), &self.compiler.identity(), self.text.as_bytes()])
    }

    /// From the cache.
    pub fn load(&self) -> Option<Machine> {
        let entry = self.cache.get(self.key())?;
        let (stack_bytes, library) = entry.split_first_chunk()?;
        self.open(&Built { stack_bytes: u64::from_le_bytes(*stack_bytes), library: library.to_vec() }).ok()
    }

    pub fn load_or_build(&self) -> Result<Machine, String> {
        if let Some(machine) = self.load() {
            return Ok(machine);
        }
        let folder = self.cache.scratch().map_err(|error| format!("there is no folder to build in: {error}"))?;
        let built = self.compiler.build(&self.text, folder.path(), self.build_time())?;
        let machine = self.open(&built)?;
        self.cache.put(self.key(), &[&built.stack_bytes.to_le_bytes()[..], &built.library].concat());
        Ok(machine)
    }

    /// Loads a copy of the library, which nothing that happens to the cache can change.
    fn open(&self, built: &Built) -> Result<Machine, String> {
        let open = || -> Result<_, Box<dyn std::error::Error>> {
            let folder = self.cache.scratch()?;
            let path = folder.path().join("kern-wide.so");
            std::fs::write(&path, &built.library)?;
            // SAFETY: The library was compiled from this text, which runs nothing when it is loaded.
            let library = unsafe { libloading::Library::new(&path) }?;
            // SAFETY: The text gives the function this type, and the machine keeps the library.
            Ok((*unsafe { library.get::<Function>(SYMBOL) }?, library))
        };
        let (function, library) = open().map_err(|error| format!("the compiled code does not load: {error}"))?;
        let layout = Layout { stack_bytes: built.stack_bytes as usize, ..self.layout };
        Ok(Machine { function, layout, isa: self.isa, code_bytes: built.library.len(), _owner: Box::new(library) })
    }
}
