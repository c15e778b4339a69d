//! Writes an array file of any format, whole or one array at a time.

use std::ffi::CStr;
use std::path::Path;

use zip::ZipWriter;

use super::listing::MAX_ARRAYS;
use super::memory::with_bytes;
use super::params::{self, Version};
use super::{Entry, FileFormat, Metadata, check_distinct, descr, npy, npz, safetensors};
use crate::engine::Access;
use crate::error::{Error, ErrorKind, Result, bail, ensure, error};
use crate::interrupt::Throttle;
use crate::io::output::{Order, Output};
use crate::io::{display_path, reserve};
use crate::ndarray::NDArray;

/// The options of a save.
pub struct Settings {
    pub format: FileFormat,
    /// Whether to use the version of `.params` that MXNet writes in NumPy's shape mode.
    pub is_numpy_shape: bool,
    pub metadata: Metadata,
}

/// Writes a list of arrays one at a time. An existing file at the path is not touched until [`Self::finish`] succeeds.
pub struct Writer {
    name: String,
    entries: Vec<Entry>,
    written: usize,
    /// `None` once the writer has finished, or a failed write has left part of an array in the output.
    encoder: Option<Encoder>,
}

/// An open output, with what its format needs in order to encode each array.
enum Encoder {
    Params(Output, Version),
    /// The archive, and the prefix of each array's member names.
    Npz(Box<ZipWriter<Output>>, Vec<String>),
    /// A `.npy` or safetensors file whose header is written, and the offset of each array's elements.
    Raw(Output, Vec<u64>),
}

impl Writer {
    pub fn create(path: &Path, entries: Vec<Entry>, settings: &Settings) -> Result<Self> {
        let name = display_path(path);
        let encoder = check(&entries, settings).and_then(|()| Encoder::start(path, &entries, settings));
        Ok(Self { encoder: Some(encoder.map_err(|error| error.about(&name))?), name, entries, written: 0 })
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
        // Waiting before any byte is written lets the caller try again if the wait fails.
        wait_for(array).map_err(|error| error.about(&label))?;
        let mut encoder = self.encoder.take().ok_or_else(closed)?;
        encoder.write(index, array).map_err(|error| error.about(label))?;
        (self.encoder, self.written) = (Some(encoder), index + 1);
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        let (name, written, count) = (&self.name, self.written, self.entries.len());
        let is_early = written < count && self.encoder.is_some();
        ensure!(!is_early, Value, "{name}: only {written} of the {count} arrays of the list are written");
        let encoder = self.encoder.take().ok_or_else(closed);
        encoder.and_then(|encoder| encoder.finish(&self.entries)).map_err(|error| error.about(name))
    }
}

fn closed() -> Error {
    error!(Value, "the writer has finished or failed, and can only be freed")
}

/// Waits for each of the array's parts, even after one has failed.
fn wait_for(array: &NDArray) -> Result<()> {
    let mut outcome = Ok(());
    if let Some(array) = array.get() {
        array.try_for_each_part(|part| keep_first(&mut outcome, part.wait(Access::Read, None).map(drop)))?;
    }
    outcome
}

/// Keeps the first failure of several waits in `first`. An interrupt is returned instead, to end all the waits.
fn keep_first(first: &mut Result<()>, outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
        Err(error) if first.is_ok() => *first = Err(error),
        _ => {}
    }
    Ok(())
}

/// Refuses what the format cannot hold.
fn check(entries: &[Entry], settings: &Settings) -> Result<()> {
    let (format, count) = (settings.format, entries.len());
    ensure!(count as u64 <= MAX_ARRAYS, Value, "a file may have at most {MAX_ARRAYS} arrays, but there are {count}");
    let keeps_metadata = settings.metadata.is_empty() || format == FileFormat::Safetensors;
    ensure!(keeps_metadata, Unsupported, "a {format} file cannot hold metadata; use .safetensors");
    let named = entries.iter().filter(|entry| entry.name.is_some()).count();
    ensure!(named == 0 || named == count, Value, "only some arrays have a name; name all or none");
    check_distinct(entries.iter().flat_map(|entry| &entry.name), ErrorKind::Value)?;
    if format == FileFormat::Npy {
        ensure!(count == 1, Unsupported, "a .npy file holds one array, but there are {count}; use .npz");
        ensure!(named == 0, Unsupported, "a .npy file cannot hold a name; use .npz");
    }
    let Some(index) = entries.iter().position(|entry| !format.holds(entry)) else { return Ok(()) };
    let entry = &entries[index];
    let others = FileFormat::ALL.into_iter().filter(|other| *other != FileFormat::Npy && other.holds(entry));
    let others: Vec<_> = others.map(|other| other.to_string()).collect();
    let advice = if others.is_empty() { "no format can".into() } else { format!("use {}", others.join(" or ")) };
    bail!(Unsupported, "{} is {entry}, which a {format} file cannot hold; {advice}", entry.label(index))
}

impl Encoder {
    fn start(path: &Path, entries: &[Entry], settings: &Settings) -> Result<Self> {
        let starting_with = |bytes: &[u8], order| {
            let mut output = Output::create(path, order)?;
            output.put(bytes).map(|()| output)
        };
        Ok(match settings.format {
            FileFormat::Params => {
                params::check_limits(entries)?;
                let version = Version::choose(entries, settings.is_numpy_shape)?;
                Self::Params(starting_with(&params::header(entries.len()), Order::Sequential)?, version)
            }
            FileFormat::Npy => {
                let descr = descr::of(entries[0].scalar).expect("the dtype has been checked");
                let header = npy::header(&descr, &entries[0].shape);
                Self::Raw(starting_with(&header, Order::Sequential)?, vec![header.len() as u64])
            }
            FileFormat::Npz => {
                let prefixes = npz::prefixes(entries)?;
                Self::Npz(Box::new(ZipWriter::new(Output::create(path, Order::Any)?)), prefixes)
            }
            FileFormat::Safetensors => {
                let (header, offsets) = safetensors::plan(entries, &settings.metadata)?;
                let order = if offsets.is_sorted() { Order::Sequential } else { Order::Any };
                Self::Raw(starting_with(&header, order)?, offsets)
            }
        })
    }

    fn write(&mut self, index: usize, array: &NDArray) -> Result<()> {
        let output = match self {
            Self::Params(output, version) => version.encode(array, |bytes| output.put(bytes)).map(|()| output),
            Self::Npz(zip, prefixes) => {
                npz::write(zip, &prefixes[index], array)?;
                return zip.get_ref().map_or(Ok(()), Output::check);
            }
            Self::Raw(output, offsets) => {
                output.position = offsets[index];
                with_bytes(array.dense()?, |bytes| output.put(bytes)).map(|()| output)
            }
        };
        // `send` may wait for a pipe's reader, so it must come after the array's engine grant is released.
        output?.send()
    }

    fn finish(self, entries: &[Entry]) -> Result<()> {
        match self {
            Self::Params(mut output, _) => output.put(&params::names(entries)).and_then(|()| output.commit()),
            Self::Npz(zip, _) => zip.finish().map_err(npz::unwritable)?.commit(),
            Self::Raw(output, _) => output.commit(),
        }
    }
}

/// Writes a whole file with no metadata.
pub fn save(path: &Path, format: FileFormat, arrays: &[(Option<&CStr>, NDArray)], is_numpy_shape: bool) -> Result<()> {
    save_with(path, arrays, &Settings { format, is_numpy_shape, metadata: Metadata::new() })
}

/// Writes a whole file. It waits for all arrays first, so one attempt counts as the report of all their failures.
pub fn save_with(path: &Path, arrays: &[(Option<&CStr>, NDArray)], settings: &Settings) -> Result<()> {
    let entry = |(name, array): &(Option<&CStr>, _)| Ok(Entry { name: name.map(Into::into), ..Entry::of(array)? });
    let entries = arrays.iter().map(entry).collect::<Result<Vec<_>>>()?;
    let about_file = |error: Error| error.about(display_path(path));
    check(&entries, settings).map_err(about_file)?;
    let mut outcome = Ok(());
    for (index, (_, array)) in arrays.iter().enumerate() {
        keep_first(&mut outcome, wait_for(array).map_err(|error| error.about(entries[index].label(index))))?;
    }
    let mut encoder = outcome.and_then(|()| Encoder::start(path, &entries, settings)).map_err(about_file)?;
    let mut throttle = Throttle::default();
    for (index, (_, array)) in arrays.iter().enumerate() {
        encoder.write(index, array).map_err(|error| about_file(error.about(entries[index].label(index))))?;
        throttle.check()?;
    }
    encoder.finish(&entries).map_err(about_file)
}

/// Encodes one array as it would be inside a `.params` file. Dtypes that MXNet lacks are allowed, for pickling.
pub fn to_raw_bytes(array: &NDArray, is_numpy_shape: bool) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    Version::choose(&[Entry::of(array)?], is_numpy_shape)?
        .encode(array, |bytes| reserve(&mut all, bytes.len()).map(|()| all.extend_from_slice(bytes)))?;
    Ok(all)
}
