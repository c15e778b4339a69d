//! Reads a file of any format, one array at a time.

use super::memory::{filled, put_together};
use super::npz::Archive;
use super::{Entry, FileFormat, Part, Stored, check_distinct, invalid_at, npy, params, safetensors};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Error, ErrorKind, Result, error};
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
        self.read_to(index, |_| Context::CPU)
    }

    /// Reads all arrays. As in MXNet, one that was saved from a GPU goes back there if that GPU exists.
    pub fn restore_all(&self) -> Result<Vec<NDArray>> {
        (0..self.arrays.len()).map(|index| self.read_to(index, home)).collect()
    }

    fn read_to(&self, index: usize, place: fn(Context) -> Context) -> Result<NDArray> {
        let count = self.arrays.len();
        let out_of_range = || error!(Index, "index is {index}, but the file has {count} arrays");
        let array = self.arrays.get(index).ok_or_else(out_of_range)?;
        self.read_array(array, place(array.context))
            .map_err(|error| error.about(array.entry.label(index)).about(self.source.name()))
    }

    fn read_array(&self, stored: &Stored, context: Context) -> Result<NDArray> {
        let parts = stored.parts.iter().map(|part| self.read_part(part)).collect::<Result<_>>()?;
        let blame_file = |error: Error| match &stored.parts[0] {
            _ if error.kind() == ErrorKind::Memory => error,
            Part { member: Some(_), .. } => error!(Format, "{error}"),
            values => invalid_at(values.offset)(error),
        };
        Ok(match put_together(&stored.entry, parts).map_err(blame_file)? {
            None => NDArray::default(),
            Some(array) if context == Context::CPU => array.into(),
            Some(array) => array.duplicate(context)?.into(),
        })
    }

    fn read_part(&self, part: &Part) -> Result<Dense> {
        let fill = |bytes: &mut [u8]| {
            match self.archive.as_ref().zip(part.member) {
                Some((archive, member)) => archive.read(member, bytes)?,
                None => self.source.read_in_parallel(bytes, part.offset)?,
            }
            if part.is_big_endian {
                swap_bytes(bytes, part.scalar);
            }
            Ok(())
        };
        if !part.is_column_major {
            return filled(&part.shape, part.scalar, fill);
        }
        // Callers of MXNDArrayGetData count on a loaded array being row-major.
        let reversed: Dims = part.shape.iter().rev().copied().collect();
        let axes: Dims = (0..part.shape.len() as i64).rev().collect();
        let array = Dense::empty(&part.shape, part.scalar, Context::CPU)?;
        array.copy_now_from(&filled(&reversed, part.scalar, fill)?.permute(&axes)?)?;
        Ok(array)
    }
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
    Reader { source, format: FileFormat::Params, archive: None, arrays }.read_to(0, home)
}
