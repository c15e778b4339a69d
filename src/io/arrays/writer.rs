//! Writes a file of any format, one array at a time.

use std::ffi::CStr;
use std::path::Path;

use zip::ZipWriter;

use super::memory::with_bytes;
use super::params::{self, Version};
use super::{Entry, FileFormat, check_distinct, npy, npz, safetensors};
use crate::error::{Error, ErrorKind, Result, bail, ensure, error};
use crate::io::output::Output;
use crate::io::{reserve, shown};
use crate::ndarray::{NDArray, StorageType};

/// The path is not touched until [`Self::finish`] succeeds.
pub struct Writer {
    name: String,
    entries: Vec<Entry>,
    written: usize,
    /// `None` once it is finished, or a failure has left part of an array in it.
    body: Option<Body>,
}

enum Body {
    Params(Output, Version),
    Npy(Output),
    /// With each array's prefix.
    Npz(Box<ZipWriter<Output>>, Vec<String>),
    /// With each array's offset.
    Safetensors(Output, Vec<u64>),
}

impl Writer {
    /// `is_numpy_shape` asks for the version of `.params` that MXNet writes in that shape mode.
    pub fn create(path: &Path, format: FileFormat, entries: Vec<Entry>, is_numpy_shape: bool) -> Result<Self> {
        let name = shown(path);
        let body = check(format, &entries).and_then(|()| Body::start(path, format, &entries, is_numpy_shape));
        Ok(Self { body: Some(body.map_err(|error| error.about(&name))?), name, entries, written: 0 })
    }

    /// Writes the next array of the list.
    pub fn write(&mut self, array: &NDArray) -> Result<()> {
        self.write_next(array).map_err(|error| error.about(&self.name))
    }

    fn write_next(&mut self, array: &NDArray) -> Result<()> {
        let index = self.written;
        let Some(entry) = self.entries.get(index) else {
            bail!(Value, "all {index} arrays of the list are already written");
        };
        let (label, given) = (entry.label(index), Entry { name: entry.name.clone(), ..Entry::of(array)? });
        ensure!(given == *entry, Value, "{label} was listed as {entry}, but this is {given}");
        let mut body = self.body.take().ok_or_else(closed)?;
        body.write(index, array).map_err(|error| error.about(label))?;
        (self.body, self.written) = (Some(body), index + 1);
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        let (name, written, count) = (&self.name, self.written, self.entries.len());
        let is_early = written < count && self.body.is_some();
        ensure!(!is_early, Value, "{name}: only {written} of the {count} arrays of the list are written");
        let body = self.body.take().ok_or_else(closed);
        body.and_then(|body| body.finish(&self.entries)).map_err(|error| error.about(name))
    }
}

fn closed() -> Error {
    error!(Value, "the writer has finished or failed, and can only be freed")
}

/// Refuses what the format cannot hold.
fn check(format: FileFormat, entries: &[Entry]) -> Result<()> {
    let named = entries.iter().filter(|entry| entry.name.is_some()).count();
    ensure!(named == 0 || named == entries.len(), Value, "only some arrays have a name; name all or none");
    check_distinct(entries.iter(), ErrorKind::Value)?;
    if format == FileFormat::Npy {
        let count = entries.len();
        ensure!(count == 1, Unsupported, "a .npy file holds one array, but there are {count}; use .npz");
        ensure!(named == 0, Unsupported, "a .npy file cannot hold a name; use .npz");
    }
    let holds = |format: FileFormat, entry: &Entry| match entry.storage_type {
        StorageType::Undefined => format == FileFormat::Params,
        StorageType::Dense => format.holds(entry.scalar),
        _ => format.holds(entry.scalar) && matches!(format, FileFormat::Params | FileFormat::Npz),
    };
    let Some(index) = entries.iter().position(|entry| !holds(format, entry)) else { return Ok(()) };
    let entry = &entries[index];
    let others = FileFormat::ALL.into_iter().filter(|other| *other != FileFormat::Npy && holds(*other, entry));
    let others: Vec<_> = others.map(|other| other.to_string()).collect();
    let advice = if others.is_empty() { "no format can".into() } else { format!("use {}", others.join(" or ")) };
    bail!(Unsupported, "{} is {entry}, which a {format} file cannot hold; {advice}", entry.label(index))
}

impl Body {
    fn start(path: &Path, format: FileFormat, entries: &[Entry], is_numpy_shape: bool) -> Result<Self> {
        let starting_with = |bytes: &[u8]| {
            let mut output = Output::create(path)?;
            output.put(bytes);
            output.check().map(|()| output)
        };
        Ok(match format {
            FileFormat::Params => {
                let version = Version::choose(entries, is_numpy_shape)?;
                Self::Params(starting_with(&params::opening(entries.len()))?, version)
            }
            FileFormat::Npy => {
                let descr = npy::descr(entries[0].scalar).expect("the dtype has been checked");
                Self::Npy(starting_with(&npy::header(&descr, &entries[0].shape))?)
            }
            FileFormat::Npz => {
                let prefixes = npz::prefixes(entries)?;
                Self::Npz(Box::new(ZipWriter::new(Output::create(path)?)), prefixes)
            }
            FileFormat::Safetensors => {
                let (header, offsets) = safetensors::plan(entries)?;
                Self::Safetensors(starting_with(&header)?, offsets)
            }
        })
    }

    fn write(&mut self, index: usize, array: &NDArray) -> Result<()> {
        let put = |output: &mut Output, bytes: &[u8]| {
            output.put(bytes);
            output.check()
        };
        match self {
            Self::Params(output, version) => version.encode(array, |bytes| put(output, bytes)),
            Self::Npy(output) => with_bytes(array.dense()?, |bytes| put(output, bytes)),
            Self::Npz(zip, prefixes) => {
                npz::write(zip, &prefixes[index], array)?;
                zip.get_ref().map_or(Ok(()), Output::check)
            }
            Self::Safetensors(output, offsets) => {
                output.go_to(offsets[index]);
                with_bytes(array.dense()?, |bytes| put(output, bytes))
            }
        }
    }

    fn finish(self, entries: &[Entry]) -> Result<()> {
        match self {
            Self::Params(mut output, _) => {
                output.put(&params::names(entries));
                output.commit()
            }
            Self::Npz(zip, _) => zip.finish().map_err(npz::unwritable)?.commit(),
            Self::Npy(output) | Self::Safetensors(output, _) => output.commit(),
        }
    }
}

/// Writes a whole file.
pub fn save(path: &Path, format: FileFormat, arrays: &[(Option<&CStr>, NDArray)], is_numpy_shape: bool) -> Result<()> {
    let entry = |(name, array): &(Option<&CStr>, _)| Ok(Entry { name: name.map(Into::into), ..Entry::of(array)? });
    let entries = arrays.iter().map(entry).collect::<Result<_>>()?;
    let mut writer = Writer::create(path, format, entries, is_numpy_shape)?;
    arrays.iter().try_for_each(|(_, array)| writer.write(array))?;
    writer.finish()
}

/// Encodes one array as it would be inside a `.params` file. Dtypes that MXNet lacks are allowed, for pickling.
pub fn to_raw_bytes(array: &NDArray, is_numpy_shape: bool) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    Version::choose(&[Entry::of(array)?], is_numpy_shape)?
        .encode(array, |bytes| reserve(&mut all, bytes.len()).map(|()| all.extend_from_slice(bytes)))?;
    Ok(all)
}
