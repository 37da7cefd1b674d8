//! URIs to paths and back, and real files for the standard library, so that an editor can open it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, io};

use kern_frontend::File;
use lsp_types::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// Where this version's standard modules are written out.
pub static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let chosen = env::var_os("KERN_CACHE_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cache = chosen.unwrap_or_else(|| dirs::cache_dir().unwrap_or_else(env::temp_dir).join("kern"));
    let mut hasher = DefaultHasher::new();
    kern_stdlib::MODULES.hash(&mut hasher);
    absolute(&cache).join(format!("stdlib/{:016x}", hasher.finish()))
});

/// Whether a file is a standard module: one of those copies, or the original in a clone of Kern.
pub fn is_standard(path: &Path) -> bool {
    let is_crate = |folder: &Path| {
        folder.join(kern_stdlib::PRELUDE).with_extension("kern").is_file()
            && fs::read_to_string(folder.join("Cargo.toml")).is_ok_and(|text| text.contains("name = \"kern-stdlib\""))
    };
    path.starts_with(&*LIBRARY) || path.ancestors().skip(1).any(is_crate)
}

/// Without `.` and `..`, so that one file has one path.
pub fn absolute(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            _ => plain.push(part),
        }
    }
    plain
}

/// The path of a `file:` URI.
pub fn to_path(uri: &Uri) -> Option<PathBuf> {
    uri.as_str().get(..5).filter(|scheme| scheme.eq_ignore_ascii_case("file:"))?;
    let path = percent_decode_str(uri.path().as_str()).decode_utf8_lossy();
    let has_drive = cfg!(windows) && path.get(2..3) == Some(":");
    Some(absolute(Path::new(&path[usize::from(has_drive)..])))
}

/// A file name for a buffer that has none.
pub fn file_name(uri: &Uri) -> String {
    utf8_percent_encode(uri.as_str(), NON_ALPHANUMERIC).to_string()
}

pub fn from_path(path: &Path) -> Option<Uri> {
    let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    format!("file:///{}", utf8_percent_encode(path.trim_start_matches('/'), ESCAPED)).parse().ok()
}

/// The path of a read-only copy of a standard module, which is made if need be.
pub fn library_copy(file: &File) -> io::Result<PathBuf> {
    let path = LIBRARY.join(file.portable_path.trim_start_matches("<kern>/"));
    if fs::read_to_string(&path).is_ok_and(|text| text == *file.text) {
        return Ok(path);
    }
    // Another server may be reading it, so it appears whole or not at all.
    let partial = path.with_extension(std::process::id().to_string());
    fs::create_dir_all(path.parent().unwrap_or(&LIBRARY))?;
    fs::write(&partial, &*file.text)?;
    let mut permissions = fs::metadata(&partial)?.permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&partial, permissions)?;
    fs::rename(partial, &path)?;
    Ok(path)
}
