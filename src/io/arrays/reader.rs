//! Reads a file of any format, one array at a time.

use std::ops::Range;

use super::memory::{filled, put_together};
use super::npz::Archive;
use super::{Entry, FileFormat, Part, Stored, check_distinct, invalid_at, npy, params, safetensors};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::io::Source;
use crate::io::identify::Opening;
use crate::layout::Dims;
use crate::ndarray::{Dense, NDArray};

/// Threads may share it.
pub struct Reader<'a> {
    source: Source<'a>,
    format: FileFormat,
    archive: Option<Archive<'a>>,
    arrays: Vec<Stored>,
}

impl<'a> Reader<'a> {
    /// Tells the format by the content, and checks all but the arrays' data.
    pub fn new(source: Source<'a>) -> Result<Self> {
        Self::list(source.clone()).map_err(|error| error.about(source.name()))
    }

    fn list(source: Source<'a>) -> Result<Self> {
        let opening = Opening::of(&source)?;
        let unknown = || opening.refuse("a .params, .npy, .npz or .safetensors file");
        let format = opening.array_format().ok_or_else(unknown)?;
        let mut archive = None;
        let arrays = match format {
            FileFormat::Params => params::list(&source),
            FileFormat::Npy => npy::list(&source),
            FileFormat::Npz => archive.insert(Archive::open(&source)?).list(&source),
            FileFormat::Safetensors => safetensors::list(&source),
        }?;
        check_distinct(arrays.iter().map(|array| &array.entry), ErrorKind::Format)?;
        Ok(Self { source, format, archive, arrays })
    }

    pub fn format(&self) -> FileFormat {
        self.format
    }

    /// Each array's entry, and the bytes that it will take in memory.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&Entry, u64)> {
        self.arrays.iter().map(|array| (&array.entry, array.parts.iter().map(|part| part.bytes).sum()))
    }

    /// Reads one array into host memory.
    pub fn read(&self, index: usize) -> Result<NDArray> {
        let count = self.arrays.len();
        ensure!(index < count, Index, "index is {index}, but the file has {count} arrays");
        Ok(self.read_range(index..index + 1, |_| Context::CPU)?.remove(0))
    }

    /// Reads all arrays. As in MXNet, one that was saved from a GPU goes back there if that GPU exists.
    pub fn restore_all(&self) -> Result<Vec<NDArray>> {
        self.read_range(0..self.arrays.len(), home)
    }

    fn read_range(&self, range: Range<usize>, place: fn(Context) -> Context) -> Result<Vec<NDArray>> {
        let about_file = |error: Error| error.about(self.source.name());
        let parts: Vec<_> = self.arrays[range.clone()].iter().flat_map(|array| &array.parts).collect();
        let mut blocks = filled(&parts, |targets| self.fill(&parts, targets)).map_err(about_file)?.into_iter();
        let finish = |index: usize| {
            let array = &self.arrays[index];
            assemble(array, &mut blocks, place(array.context))
                .map_err(|error| about_file(error.about(array.entry.label(index))))
        };
        range.map(finish).collect()
    }

    /// All parts at once, so that threads share the work however small each is.
    fn fill(&self, parts: &[&Part], targets: &mut [&mut [u8]]) -> Result<()> {
        let mut pairs = targets.iter_mut().zip(parts);
        match &self.archive {
            Some(archive) => {
                pairs.try_for_each(|(target, part)| archive.read(part.member.expect("it is in an archive"), target))
            }
            None => self.source.read_in_parallel(pairs.map(|(target, part)| (&mut **target, part.offset))),
        }?;
        for (target, part) in targets.iter_mut().zip(parts).filter(|(_, part)| part.is_big_endian) {
            swap_bytes(target, part.scalar);
        }
        Ok(())
    }
}

/// Makes an array from the next of the blocks that were read.
fn assemble(stored: &Stored, blocks: impl Iterator<Item = Dense>, context: Context) -> Result<NDArray> {
    let parts = stored.parts.iter().zip(blocks).map(|(part, block)| row_major(part, block));
    let blame_file = |error: Error| match &stored.parts[0] {
        _ if error.kind() == ErrorKind::Memory => error,
        Part { member: Some(_), .. } => error!(Format, "{error}"),
        values => invalid_at(values.offset)(error),
    };
    Ok(match put_together(&stored.entry, parts.collect::<Result<_>>()?).map_err(blame_file)? {
        None => NDArray::default(),
        Some(array) if context == Context::CPU => array.into(),
        Some(array) => array.duplicate(context)?.into(),
    })
}

/// Callers of `MXNDArrayGetData` count on a loaded array being row-major.
fn row_major(part: &Part, block: Dense) -> Result<Dense> {
    if !part.is_column_major {
        return Ok(block);
    }
    let axes: Dims = (0..part.shape.len() as i64).rev().collect();
    block.permute(&axes)?.duplicate_now(Context::CPU)
}

/// Where an array that was saved from `context` is restored.
fn home(context: Context) -> Context {
    let exists = || Dense::empty(&[1], Scalar::Uint8, context).is_ok();
    if context.is_gpu() && exists() { context } else { Context::CPU }
}

fn swap_bytes(bytes: &mut [u8], scalar: Scalar) {
    fn reverse_each<const N: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|number| number.reverse());
    }
    let is_complex = matches!(scalar, Scalar::Complex64 | Scalar::Complex128);
    match scalar.size() / if is_complex { 2 } else { 1 } {
        2 => reverse_each::<2>(bytes),
        4 => reverse_each::<4>(bytes),
        8 => reverse_each::<8>(bytes),
        _ => {}
    }
}

/// Restores one array in the encoding that it has inside a `.params` file.
pub fn from_raw_bytes(bytes: &[u8]) -> Result<NDArray> {
    let source = Source::buffer(bytes);
    let about = |error: Error| error.about(source.name());
    let opening = Opening::of(&source)?;
    if opening.array_format().is_some_and(|format| format != FileFormat::Safetensors) {
        return Err(about(opening.refuse("one array's raw bytes")));
    }
    let arrays = vec![params::describe(&mut source.cursor(0)).map_err(about)?];
    Reader { source, format: FileFormat::Params, archive: None, arrays }.restore_all().map(|mut all| all.remove(0))
}
