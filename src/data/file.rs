//! The kinds of data file, told apart by their extensions.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use kern_ir::Scalar;
use kern_ir::interface::Type;
use kern_runtime::shape_text;

use super::value::Contents;
use super::{ReadOptions, archive, npy, picture, table};
use crate::atomic::{self, Staged, lock};
use crate::source::file_error;
use crate::{Array, Error, Result};

/// A pipe or a device is read into memory first, up to this size.
const MAX_STREAM_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Npy,
    Npz,
    Safetensors,
    Csv,
    Tsv,
    Txt,
    Png,
}

/// A file of arrays, and the one of them that `FILE:TENSOR` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataFile {
    pub path: PathBuf,
    pub format: Format,
    pub tensor: Option<String>,
}

impl Format {
    pub const ALL: [Format; 7] =
        [Format::Npy, Format::Npz, Format::Safetensors, Format::Csv, Format::Tsv, Format::Txt, Format::Png];

    pub fn extension(self) -> &'static str {
        [".npy", ".npz", ".safetensors", ".csv", ".tsv", ".txt", ".png"][self as usize]
    }

    fn is_archive(self) -> bool {
        matches!(self, Format::Npz | Format::Safetensors)
    }

    pub(super) fn read(
        self,
        mut from: impl BufRead + Seek,
        tensor: Option<&str>,
        options: &ReadOptions,
    ) -> io::Result<Contents> {
        let marks: [(&[u8], _); 6] = [
            (b"\x93NUMPY", "a `.npy` file"),
            (b"PK\x03\x04", "a zip archive, such as `.npz`, `.xlsx` or `.pt`"),
            (b"\x89PNG", "a `.png` file"),
            (b"\xff\xd8\xff", "a JPEG picture"),
            (b"\x1f\x8b\x08", "compressed with gzip"),
            (b"version https://git-lfs", "a Git LFS pointer, not the file itself"),
        ];
        let start = from.fill_buf()?;
        let own = [Format::Npy, Format::Npz, Format::Png].iter().position(|&format| format == self);
        let other = marks.iter().position(|(mark, _)| start.starts_with(mark)).filter(|&kind| Some(kind) != own);
        if start.is_empty() {
            return Err(super::invalid("it is empty"));
        }
        let contents = match self {
            Format::Npy => npy::read(from).map(Contents::Binary),
            Format::Npz => archive::read_npz(from, tensor, options.name).map(Contents::Binary),
            Format::Safetensors => archive::read_safetensors(from, tensor, options.name).map(Contents::Binary),
            Format::Png => picture::read(from).map(Contents::Picture),
            _ if other.is_some() => Err(io::ErrorKind::InvalidData.into()),
            Format::Csv | Format::Tsv | Format::Txt => {
                table::read(from, options).map(|(numbers, doubts)| Contents::Table(numbers, doubts))
            }
        };
        contents.map_err(|error| match other {
            Some(kind) => {
                super::invalid(format!("its name ends in `{}`, but it is {}", self.extension(), marks[kind].1))
            }
            None if error.kind() == io::ErrorKind::UnexpectedEof => super::invalid("it is cut short"),
            None => error,
        })
    }

    /// As [`Format::check`], for elements that may be structs or 8-bit floats.
    pub(crate) fn check_elements(self, element: &Type, shape: &[u64]) -> Result<(), String> {
        match element.columns().first().filter(|_| element.record().is_some()) {
            Some(_) if matches!(self, Format::Npy | Format::Npz) => Ok(()),
            Some(first) => Err(format!("it holds structs; use `.npy`, or name one field, such as `{}`", first.path)),
            None => self.check(element.float8().map_or(element.widest(), |_| Scalar::F32), shape),
        }
    }

    /// Refuses an array that this format cannot hold.
    pub fn check(self, scalar: Scalar, shape: &[u64]) -> Result<(), String> {
        match self {
            Format::Png => picture::check(scalar, shape),
            Format::Csv | Format::Tsv | Format::Txt if shape.len() > 2 => {
                Err(format!("a table has rows and columns, and this has the shape {}; use `.npy`", shape_text(shape)))
            }
            _ => Ok(()),
        }
    }
}

impl DataFile {
    /// The file that `data.npy` or `weights.safetensors:layer.0` names, if the text has a known extension.
    pub fn parse(text: &str) -> Option<DataFile> {
        let lower = text.to_ascii_lowercase();
        let with_tensor = Format::ALL.into_iter().filter(|format| format.is_archive()).find_map(|format| {
            let end = lower.find(&format!("{}:", format.extension()))? + format.extension().len();
            Some(DataFile { path: text[..end].into(), format, tensor: Some(text[end + 1..].to_owned()) })
        });
        let whole = Format::ALL.into_iter().find(|format| lower.ends_with(format.extension()));
        with_tensor.or(whole.map(|format| DataFile { path: text.into(), format, tensor: None }))
    }

    pub(super) fn read(&self, options: &ReadOptions) -> Result<Contents> {
        let note = |note: &str| (options.note)(&format!("`{}`: {note}", self.path.display()));
        let (tensor, options) = (self.tensor.as_deref(), &ReadOptions { note: &note, ..*options });
        let read = |file: File| {
            if file.metadata()?.is_file() {
                return self.format.read(BufReader::with_capacity(1 << 16, file), tensor, options);
            }
            let mut bytes = Vec::new();
            if file.take(MAX_STREAM_BYTES).read_to_end(&mut bytes)? as u64 == MAX_STREAM_BYTES {
                return Err(super::invalid("it is past the limit of 1 GiB for what is not a regular file"));
            }
            self.format.read(Cursor::new(bytes), tensor, options)
        };
        File::open(&self.path).and_then(read).map_err(|error| file_error("read", &self.path, &error))
    }

    /// Refuses destinations that could not all be written, each of which comes with its array's name.
    pub fn check_destinations(destinations: &[(&str, &DataFile)]) -> Result<()> {
        for (i, &(name, file)) in destinations.iter().enumerate() {
            atomic::check_writable(&file.path)?;
            if file.tensor.as_deref() == Some("") {
                return Err(Error::usage(format!("a tensor's name is missing after `{}:`", file.path.display())));
            }
            let clashes = |(other_name, other): &&(&str, &DataFile)| {
                atomic::identity(&other.path) == atomic::identity(&file.path)
                    && (!file.format.is_archive() || other.entry(other_name) == file.entry(name))
            };
            if let Some((other, _)) = destinations[..i].iter().find(clashes) {
                return Err(Error::usage(format!(
                    "`{other}` and `{name}` would both be written to `{}`",
                    file.path.display()
                )));
            }
        }
        Ok(())
    }

    fn entry<'a>(&'a self, name: &'a str) -> &'a str {
        self.tensor.as_deref().unwrap_or(name)
    }
}

/// Writes each named array to its file. All the files appear, whole, or none does.
///
/// Arrays for one archive go into it together. Where a tensor is named, the archive's other tensors stay, also
/// those that another process saves meanwhile.
pub fn save(arrays: &[(&str, &DataFile, &Array)]) -> Result<()> {
    DataFile::check_destinations(&arrays.iter().map(|&(name, file, _)| (name, file)).collect::<Vec<_>>())?;
    let places: Vec<_> = arrays.iter().map(|(_, file, _)| atomic::identity(&file.path)).collect();
    let archives = arrays.iter().map(|(_, file, _)| file).filter(|file| file.format.is_archive());
    let _locks = lock::all(archives.map(|file| &*file.path))?;
    let mut staged = Staged::default();
    for (i, &(_, file, array)) in arrays.iter().enumerate().filter(|&(i, _)| !places[..i].contains(&places[i])) {
        let together = || arrays.iter().zip(&places).filter(|&(_, place)| *place == places[i]).map(|(entry, _)| entry);
        let entries: Vec<_> = together().map(|&(name, file, array)| (file.entry(name), array)).collect();
        let updates = together().any(|(_, file, _)| file.tensor.is_some());
        staged.add(&file.path, |to| {
            for (_, array) in &entries {
                let element = array.holds.clone().unwrap_or(Type::Scalar(array.scalar()));
                file.format.check_elements(&element, array.shape()).map_err(super::invalid)?;
            }
            match file.format {
                Format::Npy => npy::write(to, array),
                Format::Npz => archive::write_npz(to, &entries, earlier(&file.path, updates)?),
                Format::Safetensors => archive::write_safetensors(to, &entries, earlier(&file.path, updates)?),
                Format::Csv => table::write(to, array, b','),
                Format::Tsv => table::write(to, array, b'\t'),
                Format::Txt => table::write(to, array, b' '),
                Format::Png => picture::write(to, array),
            }
        })?;
    }
    staged.commit()
}

/// The archive whose other tensors are kept, if there is one.
fn earlier(path: &Path, updates: bool) -> io::Result<Option<File>> {
    let has_contents = path.metadata().is_ok_and(|old| old.is_file() && old.len() > 0);
    (updates && has_contents).then(|| File::open(path)).transpose()
}
