//! Reads an array file of any format, whole or one array at a time.

use std::ffi::{CStr, CString};
use std::ops::Range;

use super::archive::Archive;
use super::listing::{Listing, Skipped};
use super::memory::{from_parts, read_parts};
use super::{Entry, FileFormat, Part, Stored, check_distinct, invalid_at, npy, npz, params, safetensors};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Error, ErrorKind, Result, bail, ensure, error};
use crate::interrupt::Throttle;
use crate::io::cursor::Cursor;
use crate::io::identify::FileHead;
use crate::io::{Source, quoted, try_collect};
use crate::layout::Dims;
use crate::ndarray::{Dense, NDArray};

/// A reader that threads may share.
pub struct Reader<'a> {
    source: Source<'a>,
    format: FileFormat,
    archive: Option<Archive<'a>>,
    listing: Listing,
}

impl<'a> Reader<'a> {
    /// Detects the format from the content, and checks everything but the arrays' data.
    pub fn new(source: Source<'a>) -> Result<Self> {
        Self::list(source.clone()).map_err(|error| error.about(source.name()))
    }

    fn list(source: Source<'a>) -> Result<Self> {
        let head = FileHead::of(&source)?;
        let unknown = || head.mismatch("a .params, .npy, .npz or .safetensors file");
        let format = head.array_format().ok_or_else(unknown)?;
        let mut archive = None;
        let listing = match format {
            FileFormat::Params => params::list(&source),
            FileFormat::Npy => npy::list(&source),
            FileFormat::Npz => npz::list(archive.insert(Archive::open(&source)?)),
            FileFormat::Safetensors => safetensors::list(&source),
        }?;
        let names = listing.arrays.iter().flat_map(|array| &array.entry.name);
        check_distinct(names.chain(listing.skipped.iter().map(|skipped| &skipped.name)), ErrorKind::Format)?;
        Ok(Self { source, format, archive, listing })
    }

    pub fn format(&self) -> FileFormat {
        self.format
    }

    /// The arrays' names, or none if they have none.
    pub fn into_names(self) -> impl Iterator<Item = CString> {
        self.listing.arrays.into_iter().filter_map(|array| array.entry.name)
    }

    /// Each array's entry, and the bytes that it will take in memory.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&Entry, u64)> {
        self.listing.arrays.iter().map(|array| (&array.entry, array.parts.iter().map(|part| part.bytes).sum()))
    }

    /// The named members that are not among the [entries](Self::entries) because no array can hold their elements.
    pub fn skipped(&self) -> &[Skipped] {
        &self.listing.skipped
    }

    /// A description of each part of the file that is not an array, and that a load ignores.
    pub fn ignored(&self) -> &[CString] {
        &self.listing.ignored
    }

    /// A JSON object of strings.
    pub fn metadata(&self) -> &CStr {
        self.listing.metadata.as_deref().unwrap_or(c"{}")
    }

    /// Reads one array into host memory.
    pub fn read(&self, index: usize) -> Result<NDArray> {
        let count = self.listing.arrays.len();
        ensure!(index < count, Index, "index is {index}, but the file has {count} arrays");
        Ok(self.read_range(index..index + 1, |_| Context::CPU)?.remove(0))
    }

    /// Fills `target` from `offset` bytes into an array of a safetensors file.
    pub fn read_piece(&self, index: usize, offset: u64, target: &mut [u8]) -> Result<()> {
        let part = &self.listing.arrays[index].parts[0];
        assert!(self.format == FileFormat::Safetensors && offset + target.len() as u64 <= part.bytes);
        self.source.read_exact(target, part.offset + offset).map_err(|error| error.about(self.source.name()))
    }

    /// Reads all arrays. As in MXNet, one that was saved from a GPU goes back there if that GPU exists.
    ///
    /// Fails if a member would be skipped, since a caller who saved the arrays again would lose that member.
    pub fn restore_all(&self) -> Result<Vec<NDArray>> {
        if let Some(Skipped { name, content }) = self.skipped().first() {
            let suffix = if self.format == FileFormat::Npz { npz::SUFFIX } else { "" };
            let member = quoted(&[name.as_bytes(), suffix.as_bytes()].concat());
            let (file, content) = (self.source.name(), content.to_string_lossy());
            let advice = match self.listing.arrays.len() {
                0 => "",
                _ => "; mxbridge.files.Reader or MXNDArrayReaderCreate reads the other arrays",
            };
            bail!(Format, "{file}: expected arrays of numbers, but member {member} holds {content}{advice}");
        }
        self.read_range(0..self.listing.arrays.len(), restore_context)
    }

    fn read_range(&self, range: Range<usize>, place: fn(Context) -> Context) -> Result<Vec<NDArray>> {
        let about_file = |error: Error| error.about(self.source.name());
        let parts = try_collect(self.listing.arrays[range.clone()].iter().flat_map(|array| &array.parts).map(Ok))?;
        let mut blocks = read_parts(&self.source, self.archive.as_ref(), &parts).map_err(about_file)?.into_iter();
        let mut throttle = Throttle::default();
        let finish = |index: usize| {
            throttle.check()?;
            let array = &self.listing.arrays[index];
            assemble(array, &mut blocks, place(array.context))
                .map_err(|error| about_file(error.about(array.entry.label(index))))
        };
        try_collect(range.map(finish))
    }
}

/// Makes an array on `context` from the next blocks, one for each of its parts.
fn assemble(stored: &Stored, blocks: impl Iterator<Item = Dense>, context: Context) -> Result<NDArray> {
    let parts = stored.parts.iter().zip(blocks).map(|(part, block)| row_major(part, block));
    let as_format_error = |error: Error| match &stored.parts[0] {
        _ if matches!(error.kind(), ErrorKind::Memory | ErrorKind::Interrupted) => error,
        Part { member: Some(_), .. } => error!(Format, "{error}"),
        values => invalid_at(values.offset)(error),
    };
    Ok(match from_parts(&stored.entry, parts.collect::<Result<_>>()?).map_err(as_format_error)? {
        None => NDArray::default(),
        Some(array) if context == Context::CPU => array.into(),
        Some(array) => array.duplicate(context)?.into(),
    })
}

/// Transposes a column-major block, since callers of `MXNDArrayGetData` expect a loaded array to be row-major.
fn row_major(part: &Part, block: Dense) -> Result<Dense> {
    if !part.is_column_major {
        return Ok(block);
    }
    let axes: Dims = (0..part.shape.len() as i64).rev().collect();
    block.permute(&axes)?.duplicate_now(Context::CPU)
}

/// The device for an array that was saved from `context`: the same GPU if it exists, and otherwise the CPU.
fn restore_context(context: Context) -> Context {
    let exists = || Dense::empty(&[1], Scalar::Uint8, context).is_ok();
    if context.is_gpu() && exists() { context } else { Context::CPU }
}

/// Restores one array in the encoding that it has inside a `.params` file.
pub fn from_raw_bytes(bytes: &[u8]) -> Result<NDArray> {
    let source = Source::buffer(bytes);
    let about = |error: Error| error.about(source.name());
    let head = FileHead::of(&source)?;
    if head.array_format().is_some_and(|format| format != FileFormat::Safetensors) {
        return Err(about(head.mismatch("one array's raw bytes")));
    }
    let mut listing = Listing::default();
    listing.push(params::describe(&mut Cursor::new(&source, 0)).map_err(about)?)?;
    Reader { source, format: FileFormat::Params, archive: None, listing }.restore_all().map(|mut all| all.remove(0))
}
