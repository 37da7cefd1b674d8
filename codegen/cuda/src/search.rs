//! Where NVRTC may be. The loader's own path is rarely enough: most people have it from pip or conda.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// The library's names, newest first.
const NAMES: &[&str] = match cfg!(windows) {
    true => &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"],
    false => &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"],
};

pub const PLACES: &str = "KERN_NVRTC, the loader's path, CUDA_HOME, CUDA_PATH, /usr/local/cuda, conda, and \
    nvidia/*/lib in Python's packages";

static PYTHON_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Adds a folder of Python packages to those in which NVRTC is sought.
pub fn also_search(site_packages: impl Into<PathBuf>) {
    PYTHON_FOLDERS.lock().unwrap_or_else(PoisonError::into_inner).push(site_packages.into());
}

/// The entries of a folder whose names start so, in order.
pub fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<_> =
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start)).map(|e| e.path()).collect();
    found.sort();
    found
}

/// The libraries to try, best first. `KERN_NVRTC`, a file or its folder, rules out all others.
pub fn candidates() -> Vec<PathBuf> {
    let inside = |folder: PathBuf| NAMES.iter().map(move |name| folder.join(name)).filter(|path| path.is_file());
    if let Some(chosen) = variable("KERN_NVRTC") {
        return if chosen.is_dir() { inside(chosen).collect() } else { vec![chosen] };
    }
    let in_packages = |folders: Vec<PathBuf>| {
        let packages = folders.into_iter().flat_map(|folder| entries(&folder.join("nvidia"), "cu"));
        packages.flat_map(|package| ["lib", "bin", "bin/x86_64"].map(|lib| package.join(lib))).flat_map(inside)
    };
    let toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(variable);
    let toolkits = toolkits.chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    let in_toolkits = toolkits.flat_map(|root| ["lib64", "lib", "bin", "bin/x64"].map(|lib| root.join(lib)));
    let hinted = PYTHON_FOLDERS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    (in_packages(hinted).chain(NAMES.iter().map(PathBuf::from)))
        .chain(in_toolkits.flat_map(inside))
        .chain(in_packages(python_folders()))
        .collect()
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The packages of the active environments, of the one that holds this program, and of each Python on the path.
fn python_folders() -> Vec<PathBuf> {
    let split = |name| env::split_paths(&env::var_os(name).unwrap_or_default()).collect::<Vec<_>>();
    let own = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let programs = own.into_iter().chain(split("PATH")).filter_map(|bin| Some(bin.parent()?.to_owned()));
    let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).chain(programs);
    let prefixes = prefixes.chain(dirs::home_dir().map(|home| home.join(".local")));
    let packages = |prefix: PathBuf| {
        let versions = entries(&prefix.join("lib"), "python3").into_iter().chain([prefix.join("Lib")]);
        versions.flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.join(name)))
    };
    // A relative entry would load a library from wherever the user happens to be.
    split("PYTHONPATH").into_iter().chain(prefixes.flat_map(packages)).filter(|path| path.is_absolute()).collect()
}
