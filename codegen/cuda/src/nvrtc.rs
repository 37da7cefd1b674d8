//! NVIDIA's compiler, loaded at run time.
//!
//! cudarc supplies the types. Its own loader is not used, since it opens only the names of one CUDA release, only on
//! the loader's path, and panics if it finds none.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::{Mutex, PoisonError};

use cudarc::nvrtc::sys::nvrtcProgram as Program;
use kern_runtime::{Error, Result};
use libloading::Library;

use crate::search;

const OLDEST_MAJOR: u32 = 12;
/// Older GPUs lack the ordered atomics, and the independent threads, that emitted code relies on.
const OLDEST_ARCH: u32 = 70;

/// A raw `nvrtcResult`, since a newer NVRTC may give one that cudarc's enum lacks. Success is 0.
type Status = c_int;
const OUT_OF_MEMORY: Status = 1;
const INVALID_OPTION: Status = 5;
const BUILTIN_OPERATION_FAILURE: Status = 7;

type Strings = *const *const c_char;
type Create = unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> Status;

/// The two functions that give the size of one of a program's results, and then its bytes.
struct Getter {
    size: unsafe extern "C" fn(Program, *mut usize) -> Status,
    bytes: unsafe extern "C" fn(Program, *mut u8) -> Status,
}

/// One NVRTC library. It needs no GPU.
pub struct Nvrtc {
    /// Major and minor.
    pub version: (u32, u32),
    /// The architectures that it compiles Kern's code for, such as 90, in rising order.
    pub archs: Vec<u32>,
    create: Create,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> Status,
    destroy: unsafe extern "C" fn(*mut Program) -> Status,
    log: Getter,
    ptx: Getter,
    cubin: Getter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Ptx,
    Cubin,
}

/// What a compilation gave.
pub struct Output {
    pub bytes: Vec<u8>,
    /// The warnings, if there were any.
    pub log: String,
}

impl Nvrtc {
    /// The first NVRTC that can be found.
    pub fn find() -> Result<&'static Nvrtc> {
        Nvrtc::first(u32::MAX, |_| true)
    }

    /// The first that knows an architecture such as `sm_90`, `sm_90a` or `sm_100f`.
    pub(crate) fn for_arch(arch: &str) -> Result<&'static Nvrtc> {
        // Only a compilation tells which suffixes it takes.
        let plain = arch.strip_suffix(['a', 'f']).unwrap_or(arch);
        let knows = |nvrtc: &Nvrtc| nvrtc.archs.iter().any(|known| format!("sm_{known}") == plain);
        Nvrtc::first(u32::MAX, knows).or_else(|_| Err(Nvrtc::find()?.unknown(arch)))
    }

    /// The first that can serve a GPU under a driver for this major release, and the architecture to ask it for.
    pub(crate) fn for_gpu(driver_major: u32, gpu: &str, arch: u32) -> Result<(&'static Nvrtc, u32)> {
        let nearest = |nvrtc: &Nvrtc| nvrtc.archs.iter().copied().rfind(|&known| known <= arch);
        let nvrtc = Nvrtc::first(driver_major, |nvrtc| nearest(nvrtc).is_some())
            .or_else(|_| Nvrtc::first(driver_major, |_| true))?;
        nearest(nvrtc).map(|known| (nvrtc, known)).ok_or_else(|| {
            Error::Unavailable(match arch {
                ..OLDEST_ARCH => format!("{gpu} is sm_{arch}, and Kern needs sm_{OLDEST_ARCH}"),
                _ => format!(
                    "{gpu} is sm_{arch}, which NVRTC {} no longer knows; get an older one with {}",
                    nvrtc.version.0,
                    install(OLDEST_MAJOR)
                ),
            })
        })
    }

    /// The first that is wanted, of those whose code a driver for this major release of CUDA can load.
    fn first(driver_major: u32, is_wanted: impl Fn(&Nvrtc) -> bool) -> Result<&'static Nvrtc> {
        static LOADED: Mutex<Vec<(PathBuf, &Nvrtc)>> = Mutex::new(Vec::new());
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        let suits = |nvrtc: &Nvrtc| (OLDEST_MAJOR..=driver_major).contains(&nvrtc.version.0) && is_wanted(nvrtc);
        if let Some((_, nvrtc)) = loaded.iter().find(|(_, nvrtc)| suits(nvrtc)) {
            return Ok(nvrtc);
        }
        for path in search::candidates() {
            if loaded.iter().all(|(known, _)| *known != path)
                && let Ok(nvrtc) = Nvrtc::load(&path)
            {
                let nvrtc = &*Box::leak(Box::new(nvrtc));
                loaded.push((path, nvrtc));
                if suits(nvrtc) {
                    return Ok(nvrtc);
                }
            }
        }
        Err(Error::Unavailable(not_found(loaded.first().map(|(_, nvrtc)| nvrtc.version), driver_major)))
    }

    fn load(path: &Path) -> Result<Nvrtc, libloading::Error> {
        // SAFETY: These are NVIDIA's libraries, whose functions have the types in `nvrtc.h`. They are never unloaded.
        unsafe {
            let library: &'static Library = Box::leak(Box::new(Library::new(path)?));
            // NVRTC opens its built-ins by name, which finds them outside the loader's path only if they are loaded.
            for builtins in path.parent().map_or(Vec::new(), |folder| search::entries(folder, "libnvrtc-builtins.so")) {
                std::mem::forget(Library::new(builtins));
            }
            let getter = |name: &str| {
                let (size, bytes) = (format!("nvrtcGet{name}Size"), format!("nvrtcGet{name}"));
                Ok::<_, libloading::Error>(Getter { size: *library.get(size)?, bytes: *library.get(bytes)? })
            };
            let integers = |name: &str| library.get::<unsafe extern "C" fn(*mut u32) -> Status>(name);
            let (mut major, mut minor, mut count) = (0, 0, 0);
            library.get::<unsafe extern "C" fn(*mut u32, *mut u32) -> Status>("nvrtcVersion")?(&mut major, &mut minor);
            integers("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut archs = vec![0; count as usize];
            integers("nvrtcGetSupportedArchs")?(archs.as_mut_ptr());
            archs.retain(|&arch| arch >= OLDEST_ARCH);
            Ok(Nvrtc {
                version: (major, minor),
                archs,
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: getter("ProgramLog")?,
                ptx: getter("PTX")?,
                cubin: getter("CUBIN")?,
            })
        }
    }

    /// Compiles for an architecture such as `sm_90`, with these further options.
    pub fn compile(&self, source: &str, arch: &str, code: Code, options: &[&str]) -> Result<Output> {
        let target = if code == Code::Ptx { arch.replace("sm_", "compute_") } else { arch.to_owned() };
        let target = format!("--gpu-architecture={target}");
        let terminated = |text: &str| CString::new(text).map_err(|error| Error::Internal(error.to_string()));
        let source = terminated(source)?;
        // Without the declarations of textures and of the runtime, a small kernel compiles in two thirds of the time.
        let minimal = (self.version >= (12, 4)).then_some("--minimal");
        let options = [&*target, "--std=c++17"].into_iter().chain(minimal).chain(options.iter().copied());
        let options = options.map(terminated).collect::<Result<Vec<_>>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

        // SAFETY: The strings end in 0 and outlive the program, and each result's buffer has the size that NVRTC gave.
        let (status, log, bytes) = unsafe {
            let mut program = ptr::null_mut();
            let status = (self.create)(&mut program, source.as_ptr(), c"kern.cu".as_ptr(), 0, ptr::null(), ptr::null());
            if status != 0 {
                return Err(Error::Internal(format!("NVRTC could not start (error {status})")));
            }
            let status = (self.compile)(program, pointers.len() as c_int, pointers.as_ptr());
            let get = |getter: &Getter| {
                let mut size = 0;
                (getter.size)(program, &mut size);
                let mut bytes = vec![0; size + 1];
                (getter.bytes)(program, bytes.as_mut_ptr());
                bytes.truncate(size);
                bytes
            };
            let results = (status, get(&self.log), get(if code == Code::Ptx { &self.ptx } else { &self.cubin }));
            (self.destroy)(&mut program);
            results
        };
        let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
        let (major, minor) = self.version;
        match status {
            0 => Ok(Output { bytes, log }),
            OUT_OF_MEMORY => Err(Error::usage("NVRTC ran out of memory")),
            INVALID_OPTION if log.contains("-arch") => Err(self.unknown(arch)),
            // NVRTC 13.2 leaves a wrong suffix, as in `sm_80a`, to its front end.
            _ if log.contains("--nv_arch") => Err(self.unknown(arch)),
            BUILTIN_OPERATION_FAILURE => Err(Error::Unavailable(format!(
                "NVRTC {major}.{minor} cannot load its library nvrtc-builtins, which belongs in the same folder; \
                 install it again with {}",
                install(major)
            ))),
            _ if log.contains("parameter space") && self.version < (12, 1) => Err(Error::Unavailable(format!(
                "a kernel's parameters take more than 4096 bytes, which needs NVRTC 12.1, but this is \
                 {major}.{minor}; pass the large ones as memory arrays, or get a newer one with {}",
                install(major)
            ))),
            _ => Err(Error::Internal(format!("NVRTC refused the CUDA that Kern wrote (error {status}):\n{log}"))),
        }
    }

    fn unknown(&self, arch: &str) -> Error {
        let known: Vec<_> = self.archs.iter().map(|arch| format!("sm_{arch}")).collect();
        let (major, minor) = self.version;
        Error::usage(format!("NVRTC {major}.{minor} does not know `{arch}`; it knows {}", known.join(", ")))
    }
}

fn install(major: u32) -> &'static str {
    if major == 12 { "`pip install nvidia-cuda-nvrtc-cu12`" } else { "`pip install nvidia-cuda-nvrtc`" }
}

fn not_found(unsuited: Option<(u32, u32)>, driver_major: u32) -> String {
    let install = install(driver_major);
    match unsuited {
        Some((major, minor)) if major > driver_major => format!(
            "the NVIDIA driver runs CUDA {driver_major}, which is older than the NVRTC that was found \
             ({major}.{minor}); update the driver, or get NVRTC {driver_major} with {install}"
        ),
        Some((major, minor)) => {
            format!("NVRTC {major}.{minor} is too old, since Kern needs {OLDEST_MAJOR}; get it with {install}")
        }
        None if std::env::var_os("KERN_NVRTC").is_some_and(|chosen| !chosen.is_empty()) => {
            format!("KERN_NVRTC names no NVRTC library (libnvrtc) that can be loaded; unset it, and {install}")
        }
        None => format!(
            "NVRTC (libnvrtc) was not found in {}; get it with {install}, or with the CUDA toolkit",
            search::PLACES
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_driver_is_told_which_package_suits_it() {
        let message = not_found(Some((13, 0)), 12);
        assert!(message.contains("runs CUDA 12") && message.contains("13.0"), "{message}");
        assert!(message.contains("pip install nvidia-cuda-nvrtc-cu12"), "{message}");
    }
}
