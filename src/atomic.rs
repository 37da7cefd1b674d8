//! Files that appear whole or not at all.

pub(crate) mod lock;

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::Result;
use crate::source::file_error;

/// Files that are written beside their places, and moved there together. Dropping it leaves nothing behind.
#[derive(Default)]
pub(crate) struct Staged {
    /// Each with its true place, and the path that the user gave.
    files: Vec<(TempPath, PathBuf, PathBuf)>,
}

impl Staged {
    pub(crate) fn add(
        &mut self,
        path: &Path,
        write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<()> {
        self.stage(path, write).map_err(|error| file_error("write", path, &error))
    }

    fn stage(&mut self, path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
        let fill = |file: &File| {
            let mut writer = BufWriter::with_capacity(1 << 16, file);
            write(&mut writer).and_then(|()| writer.flush())
        };
        let old = existing(path)?;
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            // A pipe or a device must not be replaced.
            return fill(&OpenOptions::new().write(true).open(path)?);
        }
        let place = through_links(path)?;
        let create = |path: &Path| OpenOptions::new().write(true).create_new(true).open(path);
        let temporary = tempfile::Builder::new().prefix(".kern-").suffix(".tmp").make_in(folder_of(&place), create)?;
        if let Some(old) = old {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        fill(temporary.as_file())?;
        temporary.as_file().sync_all()?;
        self.files.push((temporary.into_temp_path(), place, path.to_owned()));
        Ok(())
    }

    pub(crate) fn commit(self) -> Result<()> {
        for (temporary, place, path) in self.files {
            temporary.persist(place).map_err(|error| file_error("write", &path, &error.error))?;
        }
        Ok(())
    }
}

/// Refuses a path that plainly cannot be written, before any long work is done for it.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    let check = || match existing(path)? {
        None if !folder_of(path).is_dir() => {
            Err(io::Error::other(format!("there is no folder `{}`", folder_of(path).display())))
        }
        _ => Ok(()),
    };
    check().map_err(|error| file_error("write", path, &error))
}

/// One name for a file, however the path spells it.
pub(crate) fn identity(path: &Path) -> PathBuf {
    let place = through_links(path).unwrap_or_else(|_| path.to_owned());
    match (folder_of(&place).canonicalize(), place.file_name()) {
        (Ok(folder), Some(name)) => folder.join(name),
        _ => place,
    }
}

/// What is at `path` now, if it may be written over.
fn existing(path: &Path) -> io::Result<Option<fs::Metadata>> {
    match fs::metadata(path) {
        Ok(old) if old.is_dir() => Err(io::Error::other("it is a folder")),
        Ok(old) if old.permissions().readonly() => Err(io::Error::other("it is read-only")),
        Ok(old) => Ok(Some(old)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// The file that `path` leads to, which need not exist.
fn through_links(path: &Path) -> io::Result<PathBuf> {
    let mut place = path.to_owned();
    for _ in 0..40 {
        match fs::read_link(&place) {
            Ok(target) => place = folder_of(&place).join(target),
            Err(_) => return Ok(place),
        }
    }
    Err(io::Error::other("its links form a loop"))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
