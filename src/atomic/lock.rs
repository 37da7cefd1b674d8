//! Taking turns at a file that is read and then replaced. The lock is on a file beside it, which is not replaced.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use super::identity;
use crate::Result;
use crate::source::file_error;

/// Each try that fails was another writer's turn, or else the lock's file has something in it.
const MAX_TRIES: usize = 100_000;

pub(crate) struct Lock {
    file: File,
    path: PathBuf,
}

/// Waits for the turn at each of these files. Every process takes them in one order, so no two wait for each other.
pub(crate) fn all<'a>(paths: impl Iterator<Item = &'a Path>) -> Result<Vec<Lock>> {
    let beside = |path: &'a Path| {
        let place = identity(path);
        // A name may already be as long as the system allows.
        let name: String = place.file_name().unwrap_or_default().to_string_lossy().chars().take(50).collect();
        (place.with_file_name(format!(".kern-{}.lock", name.to_lowercase())), path)
    };
    let replaced = paths.filter(|path| path.metadata().ok().is_none_or(|old| old.is_file()));
    let locks: BTreeMap<_, _> = replaced.map(beside).collect();
    locks.into_iter().map(|(lock, path)| Lock::take(lock).map_err(|error| file_error("write", path, &error))).collect()
}

impl Lock {
    fn take(path: PathBuf) -> io::Result<Lock> {
        for _ in 0..MAX_TRIES {
            let file = OpenOptions::new().write(true).create(true).truncate(false).open(&path)?;
            match file.lock() {
                // Some clusters' file systems have no locks, and must still take results.
                Err(error) if error.kind() != io::ErrorKind::Unsupported => return Err(error),
                _ if file.metadata()?.len() == 0 => return Ok(Lock { file, path }),
                _ => {}
            }
        }
        Err(io::Error::other(format!("`{}` is in the way; remove it", path.display())))
    }
}

impl Drop for Lock {
    /// A length tells those who wait on the removed file to open the path again.
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path).and_then(|()| self.file.set_len(1));
    }
}
