//! Lists the `.kern` files of this folder and its subfolders, so that a new module needs no entry anywhere.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn collect(folder: &Path, prefix: &str, modules: &mut Vec<(String, PathBuf)>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = format!("{prefix}{}", path.file_stem().unwrap_or_default().display());
        if path.is_dir() {
            collect(&path, &format!("{name}/"), modules)?;
        } else if path.extension().is_some_and(|extension| extension == "kern") {
            modules.push((name, path));
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=.");
    let mut modules = Vec::new();
    collect(&env::current_dir()?, "", &mut modules)?;
    modules.sort();
    let entries: String = modules.iter().map(|(name, path)| format!("({name:?}, include_str!({path:?})),")).collect();
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("modules.rs"), format!("&[{entries}]"))
}
