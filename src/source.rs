//! Source text: from the disk, or from a bundle that travelled without it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kern_frontend::Files;
use kern_grammar::MAX_FILE_BYTES;
use serde::{Deserialize, Serialize};

pub(crate) const ZERO_BYTES: &str = "it has zero bytes, so it is UTF-16, UTF-32 or not text; save it as UTF-8";

/// All the text of a module, from which [`crate::Compiler::rebuild`] makes it again on a machine without its files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bundle {
    pub path: PathBuf,
    pub text: String,
    pub include: Vec<PathBuf>,
    /// The imported files, by the paths at which they were found.
    pub imports: BTreeMap<PathBuf, String>,
}

impl Files for Bundle {
    fn read(&self, path: &Path) -> io::Result<String> {
        self.imports.get(path).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

/// Reads imports from the disk, and remembers them.
#[derive(Default)]
pub(crate) struct Disk(pub RefCell<BTreeMap<PathBuf, String>>);

impl Files for Disk {
    fn read(&self, path: &Path) -> io::Result<String> {
        let text = read_file(path)?;
        self.0.borrow_mut().insert(path.to_owned(), text.clone());
        Ok(text)
    }
}

pub(crate) fn read_file(path: &Path) -> io::Result<String> {
    read(File::open(path)?)
}

/// Reads source text, which must be UTF-8.
pub(crate) fn read(from: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    // Reading stops just past the limit, so that a device or a wrong file cannot fill the memory.
    from.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let invalid = |message: String| io::Error::new(io::ErrorKind::InvalidData, message);
    // A string may hold a zero byte, but no program starts with one.
    if bytes.iter().take(4).any(|&byte| byte == 0) {
        return Err(invalid(ZERO_BYTES.to_owned()));
    }
    // The lexer refuses a text of this length unread, so it does not matter where it was cut.
    if bytes.len() > MAX_FILE_BYTES {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    // With such line ends, the first comment would swallow the whole file.
    if !bytes.contains(&b'\n') && bytes.trim_ascii_end().contains(&b'\r') {
        return Err(invalid("its lines end in CR alone; save it with LF or CRLF".to_owned()));
    }
    String::from_utf8(bytes).map_err(|error| {
        let (bytes, at) = (error.as_bytes(), error.utf8_error().valid_up_to());
        let line = 1 + bytes[..at].iter().filter(|&&byte| byte == b'\n').count();
        invalid(format!("line {line} has the byte {:#04x}, which is not UTF-8; save it as UTF-8", bytes[at]))
    })
}

/// The error for a file that could not be read or written, without the system's error number.
pub(crate) fn file_error(verb: &str, path: &Path, error: &io::Error) -> crate::Error {
    let text = error.to_string();
    let cause = text.split(" (os error").next().unwrap_or(&text);
    crate::Error::usage(format!("cannot {verb} `{}`: {cause}", path.display()))
}
