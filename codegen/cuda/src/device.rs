//! The process's GPUs, each opened when it is first used, and the code that is loaded on them.

use std::sync::{Mutex, OnceLock, PoisonError};

use kern_cache::Cache;
use kern_runtime::{Context, Error, Location, Result, with_deep_stack};
use rustc_hash::FxHashMap;

use crate::driver::{self, Attribute, Function, Gpu, Pool};
use crate::mailbox::Mailboxes;
use crate::nvrtc::{Code, Nvrtc};
use crate::spares::Spares;

/// Profilers show Kern's source only if the code has its lines.
const OPTIONS: [&str; 1] = ["--generate-line-info"];
/// NVRTC is quicker on a thread that it has run on before, and a source of fewer bytes cannot nest deeply.
const SHALLOW_SOURCE: usize = 16 << 10;

pub struct Device {
    pub number: u32,
    pub gpu: Gpu,
    pub context: driver::Context,
    pub mailboxes: Mailboxes,
    /// That of host functions' temporaries.
    pool: OnceLock<Result<Pool>>,
    pub spares: Spares,
    /// Since no code is unloaded, none is loaded twice.
    functions: Mutex<FxHashMap<kern_cache::Key, Function>>,
}

fn devices() -> Result<&'static [OnceLock<Device>]> {
    static DEVICES: OnceLock<Vec<OnceLock<Device>>> = OnceLock::new();
    if let Some(devices) = DEVICES.get() {
        return Ok(devices);
    }
    driver::version()?;
    let count = driver::device_count()?;
    Ok(DEVICES.get_or_init(|| (0..count).map(|_| OnceLock::new()).collect()))
}

pub fn count() -> Result<usize> {
    devices().map(<[_]>::len)
}

/// Whether code is compiled for this architecture on every GPU.
pub fn are_all(arch: u32) -> bool {
    let is_it =
        |number| matches!(Gpu::get(number).and_then(compiler_for), Ok((_, known, Code::Cubin)) if known == arch);
    count().is_ok_and(|count| (0..count as u32).all(is_it))
}

/// What a launch on the first GPU would use. It opens no context.
pub fn describe() -> Result<String> {
    let ((major, minor), count, gpu) = (driver::version()?, count()?, Gpu::get(0)?);
    let (nvrtc, arch, _) = compiler_for(gpu)?;
    let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
    let (nvrtc_major, nvrtc_minor) = nvrtc.version;
    Ok(format!("{} (sm_{arch}){others}, CUDA {major}.{minor}, NVRTC {nvrtc_major}.{nvrtc_minor}", gpu.name()?))
}

/// NVRTC, and what to ask of it. A GPU that is newer than NVRTC gets PTX, which the driver finishes.
fn compiler_for(gpu: Gpu) -> Result<(&'static Nvrtc, u32, Code)> {
    let arch = gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
        + gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let (nvrtc, known) = Nvrtc::for_gpu(driver::version()?.0, &gpu.name()?, crate::arch::assumed(arch)?)?;
    Ok((nvrtc, known, if known == arch { Code::Cubin } else { Code::Ptx }))
}

impl Device {
    pub fn get(number: u64) -> Result<&'static Device> {
        let devices = devices()?;
        let Some(slot) = usize::try_from(number).ok().and_then(|index| devices.get(index)) else {
            let count = devices.len();
            return Err(Error::usage(format!("there is no `device` {number}: CUDA sees {count}, counted from 0")));
        };
        if let Some(device) = slot.get() {
            return Ok(device);
        }
        let (number, gpu) = (number as u32, Gpu::get(number as u32)?);
        let context = gpu.primary_context()?;
        Ok(slot.get_or_init(|| Device {
            number,
            gpu,
            context,
            mailboxes: Mailboxes::default(),
            pool: OnceLock::new(),
            spares: Spares::default(),
            functions: Mutex::default(),
        }))
    }

    /// The device that the options name, or else the one that holds the arrays, or else the first.
    pub fn of(context: &Context, arrays: Option<Location>) -> Result<&'static Device> {
        match (context.option("device"), arrays) {
            (_, Some(Location::Host)) => Err(Error::usage("`cuda` needs arrays on a GPU, but they are on the host")),
            (Some(named), Some(Location::Device(number))) if named != u64::from(number) => {
                Err(Error::usage(format!("`device` is {named}, but the arrays are on device {number}")))
            }
            (_, Some(Location::Device(number))) => Device::get(number.into()),
            (named, None) => Device::get(named.unwrap_or(0)),
        }
    }

    /// The context must be entered.
    pub fn pool(&self) -> Result<Pool> {
        self.pool.get_or_init(|| driver::outside_capture(|| Pool::new(self.gpu))).clone()
    }

    /// The architecture that its code is compiled for.
    pub fn arch(&self) -> Result<u32> {
        compiler_for(self.gpu).map(|(_, arch, _)| arch)
    }

    /// Loads a function, from the disk cache or else from NVRTC. The context must be entered.
    pub fn load(&self, source: &str, symbol: &str, dynamic_shared_bytes: u32) -> Result<Function> {
        let (nvrtc, arch, code) = compiler_for(self.gpu)?;
        let arch = format!("sm_{arch}");
        let arch = if code == Code::Cubin { crate::arch::for_source(&arch, source) } else { arch };
        let settings = format!("{:?} {arch} {code:?} {OPTIONS:?} {dynamic_shared_bytes}", nvrtc.version);
        let key = kern_cache::key(&[settings.as_bytes(), source.as_bytes()]);
        let functions = || self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&function) = functions().get(&key) {
            return Ok(function);
        }
        let compile = || nvrtc.compile(source, &arch, code, &OPTIONS).map(|output| output.bytes);
        let compile = || if source.len() < SHALLOW_SOURCE { compile() } else { with_deep_stack(compile) };
        let bytes = Cache::from_environment("cuda").get_or_make(key, compile)?;
        let function = driver::outside_capture(|| Function::load(&bytes, symbol, dynamic_shared_bytes))?;
        functions().insert(key, function);
        Ok(function)
    }
}
