//! Files of several named arrays: `.npz` and `.safetensors`.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use kern_frontend::nearest;
use kern_ir::interface::Type;
use kern_ir::{Float8, Scalar};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{as_io, invalid, npy};
use crate::Array;

/// The limit of the format's own reader.
const MAX_HEADER: u64 = 100_000_000;

/// In the order of [`Scalar::ALL`].
const DTYPES: [Dtype; 13] = {
    use Dtype::*;
    [BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64]
};

/// In the order of [`Float8::ALL`].
const FLOAT8_DTYPES: [Dtype; 2] = [Dtype::F8_E4M3, Dtype::F8_E5M2];

/// The tensor that was asked for; else the only one, or the one with the parameter's name.
fn choose(names: &[String], asked: Option<&str>, parameter: &str) -> io::Result<usize> {
    let found = names.iter().position(|name| name == asked.unwrap_or(parameter));
    found.or((asked.is_none() && names.len() == 1).then_some(0)).ok_or_else(|| {
        let shown: Vec<_> = names.iter().take(12).map(|name| format!("`{name}`")).collect();
        let more =
            if names.len() > shown.len() { format!(" and {} more", names.len() - shown.len()) } else { String::new() };
        let all = shown.join(", ") + &more;
        invalid(match (asked, asked.and_then(|asked| nearest(asked, names.iter().map(String::as_str)))) {
            _ if names.is_empty() => "it has no tensors".to_owned(),
            (Some(asked), Some(near)) => format!("it has no tensor `{asked}`; did you mean `{near}`?"),
            (Some(asked), None) => format!("it has no tensor `{asked}`, only {all}"),
            (None, _) => format!("it has several tensors, so name one as `FILE:TENSOR`: {all}"),
        })
    })
}

fn open_zip<R: Read + Seek>(from: R) -> io::Result<(ZipArchive<R>, Vec<String>)> {
    let damaged = |error| invalid(format!("it is no whole `.npz` archive ({error})"));
    let archive = ZipArchive::new(from).map_err(damaged)?;
    let names = archive.file_names().map(|name| name.map(String::from)).collect::<Result<_, _>>().map_err(damaged)?;
    Ok((archive, names))
}

pub(super) fn read_npz(from: impl Read + Seek, asked: Option<&str>, parameter: &str) -> io::Result<Array> {
    let (mut archive, entries) = open_zip(from)?;
    let tensor = |(index, name): (usize, &String)| {
        Some((index, name.strip_suffix(".npy").filter(|_| !name.starts_with("__MACOSX/"))?.to_owned()))
    };
    let (indices, names): (Vec<_>, Vec<_>) = entries.iter().enumerate().filter_map(tensor).unzip();
    let asked =
        asked.map(|name| name.strip_suffix(".npy").filter(|_| !names.iter().any(|n| n == name)).unwrap_or(name));
    let mut entry = archive.by_index(indices[choose(&names, asked, parameter)?]).map_err(as_io)?;
    let array = npy::read(&mut entry)?;
    // The checksum is compared only at the entry's end.
    match entry.read(&mut [0])? {
        0 => Ok(array),
        _ => Err(invalid("a tensor has more data than its shape")),
    }
}

pub(super) fn write_npz(
    to: &mut (impl Write + Seek),
    arrays: &[(&str, &Array)],
    earlier: Option<File>,
) -> io::Result<()> {
    let entry = |name: &str| format!("{name}.npy");
    let mut writer = ZipWriter::new(Abandoning { inner: to, failed: false, position: 0 });
    if let Some(earlier) = earlier {
        let (mut archive, names) = open_zip(BufReader::new(earlier))?;
        for index in (0..names.len()).filter(|&index| arrays.iter().all(|(name, _)| entry(name) != names[index])) {
            writer.raw_copy_file(archive.by_index_raw(index).map_err(as_io)?).map_err(from_zip)?;
        }
    }
    for (name, array) in arrays {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        writer.start_file(entry(name), options.large_file(array.bytes().len() >= 1 << 30)).map_err(from_zip)?;
        npy::write(&mut writer, array)?;
    }
    writer.finish().map(drop).map_err(from_zip)
}

fn from_zip(error: zip::result::ZipError) -> io::Error {
    if let zip::result::ZipError::Io(error) = error { error } else { as_io(error) }
}

/// Swallows all that follows its first error. A dropped zip writer tries again, and would print its own complaint.
struct Abandoning<W> {
    inner: W,
    failed: bool,
    position: u64,
}

impl<W: Write> Write for Abandoning<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written =
            if self.failed { bytes.len() } else { self.inner.write(bytes).inspect_err(|_| self.failed = true)? };
        self.position += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.failed { Ok(()) } else { self.inner.flush().inspect_err(|_| self.failed = true) }
    }
}

impl<W: Seek> Seek for Abandoning<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            _ if !self.failed => self.inner.seek(to).inspect_err(|_| self.failed = true)?,
            SeekFrom::Start(position) => position,
            SeekFrom::End(_) | SeekFrom::Current(_) => self.position,
        };
        Ok(self.position)
    }
}

/// The table of tensors, and where their data starts. Only the header is read, so a large model costs nothing.
fn open_safetensors(from: &mut (impl Read + Seek)) -> io::Result<(Metadata, u64)> {
    let mut len = [0; 8];
    from.read_exact(&mut len)?;
    let len = u64::from_le_bytes(len);
    if len > MAX_HEADER {
        return Err(invalid("it does not start as a `.safetensors` file does"));
    }
    let mut header = Vec::new();
    from.take(len).read_to_end(&mut header)?;
    let size = from.seek(SeekFrom::End(0))?;
    if size < 8 + len {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let metadata: Metadata =
        serde_json::from_slice(&header).map_err(|error| invalid(format!("its header is damaged: {error}")))?;
    match (size - 8 - len).cmp(&(metadata.data_len() as u64)) {
        std::cmp::Ordering::Less => Err(io::ErrorKind::UnexpectedEof.into()),
        std::cmp::Ordering::Equal => Ok((metadata, 8 + len)),
        std::cmp::Ordering::Greater => Err(invalid("it has more data than its header describes")),
    }
}

pub(super) fn read_safetensors(mut from: impl Read + Seek, asked: Option<&str>, parameter: &str) -> io::Result<Array> {
    let (metadata, start) = open_safetensors(&mut from)?;
    let names = metadata.offset_keys();
    let name = &names[choose(&names, asked, parameter)?];
    let info = metadata.info(name).ok_or_else(|| invalid("its header is damaged"))?;
    let types = Scalar::ALL.map(Type::Scalar).into_iter().chain(Float8::ALL.map(Type::Float8));
    let Some((ty, _)) = types.zip(DTYPES.iter().chain(&FLOAT8_DTYPES)).find(|(_, dtype)| **dtype == info.dtype) else {
        return Err(invalid(format!("`{name}` has the type {}, which Kern does not have", info.dtype)));
    };
    if info.shape.len() > super::literal::MAX_RANK {
        return Err(invalid(format!("`{name}` is past the limit of {} dimensions", super::literal::MAX_RANK)));
    }
    let shape: Vec<_> = info.shape.iter().map(|&len| len as u64).collect();
    let mut array = Array::zeros(ty.widest(), &shape).map_err(as_io)?.holding(&ty);
    from.seek(SeekFrom::Start(start + info.data_offsets.0 as u64))?;
    from.read_exact(array.bytes_mut()).map(|()| array)
}

pub(super) fn write_safetensors(
    to: &mut impl Write,
    arrays: &[(&str, &Array)],
    mut earlier: Option<File>,
) -> io::Result<()> {
    enum Data<'a> {
        New(&'a [u8]),
        /// Where it starts in the earlier file.
        Kept(u64),
    }
    let (mut tensors, mut remarks) = (Vec::new(), None);
    if let Some(file) = &mut earlier {
        let (metadata, start) = open_safetensors(file)?;
        let kept = metadata.tensors().into_iter().filter(|(old, _)| arrays.iter().all(|(name, _)| name != old));
        tensors.extend(kept.map(|(name, info)| (name, info.clone(), Data::Kept(start + info.data_offsets.0 as u64))));
        remarks = metadata.metadata().clone();
    }
    for &(name, array) in arrays {
        if name == "__metadata__" {
            return Err(invalid("no tensor may be named `__metadata__`"));
        }
        let dtype = array.float8().map_or(DTYPES[array.scalar() as usize], |format| FLOAT8_DTYPES[format as usize]);
        let shape = array.shape().iter().map(|&len| len as usize).collect();
        tensors.push((
            name.to_owned(),
            TensorInfo { dtype, shape, data_offsets: (0, array.bytes().len()) },
            Data::New(array.bytes()),
        ));
    }
    // The widest types go first, so that every tensor is aligned.
    tensors.sort_by(|a, b| b.1.dtype.cmp(&a.1.dtype).then(a.0.cmp(&b.0)));
    let mut end = 0;
    for (_, TensorInfo { data_offsets, .. }, _) in &mut tensors {
        *data_offsets = (end, end + data_offsets.1 - data_offsets.0);
        end = data_offsets.1;
    }
    let infos = tensors.iter().map(|(name, info, _)| (name.clone(), info.clone())).collect();
    let mut header = serde_json::to_vec(&Metadata::new(remarks, infos).map_err(as_io)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    to.write_all(&(header.len() as u64).to_le_bytes())?;
    to.write_all(&header)?;
    for (_, info, data) in tensors {
        match (data, &mut earlier) {
            (Data::New(bytes), _) => to.write_all(bytes)?,
            (Data::Kept(start), Some(file)) => {
                file.seek(SeekFrom::Start(start))?;
                io::copy(&mut file.take((info.data_offsets.1 - info.data_offsets.0) as u64), to)?;
            }
            (Data::Kept(_), None) => {}
        }
    }
    Ok(())
}
