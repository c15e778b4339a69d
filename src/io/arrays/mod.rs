//! Array files in four formats.
//!
//! A reader lists a file without reading its data, and a writer is given the whole list before the first array. Both
//! therefore need only one array in memory, and a list that the format cannot hold is refused before any writing.

mod archive;
mod descr;
mod listing;
mod literal;
#[allow(unsafe_code)]
mod memory;
pub(super) mod npy;
pub(super) mod npz;
pub(super) mod params;
mod pieces;
mod reader;
mod safetensors;
mod writer;

use std::collections::HashSet;
use std::ffi::{CStr, CString};
use std::fmt::{self, Display};

use smallvec::{SmallVec, smallvec};

use super::{out_of_memory, quoted};
use crate::context::Context;
use crate::dtype::{DType, Scalar};
use crate::error::{Error, ErrorKind, Result, error};
use crate::layout::{Dims, Tuple, checked_size};
use crate::ndarray::{NDArray, StorageType};

pub use pieces::PieceWriter;
pub use reader::{Reader, from_raw_bytes};
pub use safetensors::{Metadata, parse_metadata};
pub use writer::{Settings, Writer, save, save_with, to_raw_bytes};

/// The values of a `format` argument.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    /// MXNet's own, as in `model-0000.params`.
    Params = 0,
    /// NumPy's, for one dense array with no name.
    Npy = 1,
    /// NumPy's zip archive of `.npy` files.
    Npz = 2,
    /// Hugging Face's, for dense arrays.
    Safetensors = 3,
}

impl FileFormat {
    pub const ALL: [Self; 4] = [Self::Params, Self::Npy, Self::Npz, Self::Safetensors];

    pub fn from_flag(flag: i32) -> Result<Self> {
        Self::ALL
            .into_iter()
            .find(|format| *format as i32 == flag)
            .ok_or_else(|| error!(Value, "format is {flag}; use 0 (.params), 1 (.npy), 2 (.npz) or 3 (.safetensors)"))
    }

    fn holds(self, entry: &Entry) -> bool {
        match (self, entry.storage_type) {
            (_, StorageType::Undefined) => self == Self::Params,
            (Self::Params, _) => entry.scalar.is_mxnet(),
            (Self::Npz, _) | (Self::Npy, StorageType::Dense) => descr::of(entry.scalar).is_some(),
            (Self::Safetensors, StorageType::Dense) => safetensors::dtype(entry.scalar).is_some(),
            _ => false,
        }
    }
}

impl Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str([".params", ".npy", ".npz", ".safetensors"][*self as usize])
    }
}

/// The description of one array in a file's list.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Either all arrays of a file have a name, or none has.
    pub name: Option<CString>,
    pub storage_type: StorageType,
    /// The dtype and shape mean nothing for a none array.
    pub scalar: Scalar,
    pub shape: Dims,
}

impl Entry {
    pub fn none() -> Self {
        Self { name: None, storage_type: StorageType::Undefined, scalar: Scalar::Float32, shape: Dims::new() }
    }

    pub fn dense(name: &CStr, scalar: Scalar, shape: &[i64]) -> Self {
        Self { name: Some(name.into()), storage_type: StorageType::Dense, scalar, shape: shape.into() }
    }

    fn of(array: &NDArray) -> Result<Self> {
        let Some(array) = array.get() else { return Ok(Self::none()) };
        let (storage_type, scalar) = (array.storage_type(), array.dtype().scalar()?);
        Ok(Self { name: None, storage_type, scalar, shape: array.shape().into() })
    }

    fn is_sparse(&self) -> bool {
        matches!(self.storage_type, StorageType::RowSparse | StorageType::Csr)
    }

    /// How a message refers to the array at `index`.
    fn label(&self, index: usize) -> String {
        format!("array {}", self.name.as_ref().map_or_else(|| index.to_string(), |name| quoted(name.as_bytes())))
    }

    /// The name for a format that requires UTF-8 names. An unnamed array is called `arr_<index>`, as in NumPy.
    fn text_name(&self, index: usize) -> Result<String> {
        let Some(name) = &self.name else { return Ok(format!("arr_{index}")) };
        let text = name.to_str().map_err(|_| error!(Value, "the name {name:?} is not UTF-8"))?;
        Ok(text.to_owned())
    }
}

impl Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scalar, shape) = (self.scalar, Tuple(&self.shape));
        match self.storage_type {
            StorageType::Undefined => f.write_str("a none array"),
            StorageType::Dense => write!(f, "an array of dtype {scalar} and shape {shape}"),
            sparse => write!(f, "a {sparse} array of dtype {scalar} and shape {shape}"),
        }
    }
}

/// An array in a file, with the location of its data.
struct Stored {
    entry: Entry,
    /// The device that the array was saved from.
    context: Context,
    /// The values, and then a sparse array's index parts in MXNet's order.
    parts: SmallVec<[Part; 1]>,
}

/// A dense block of elements in a file.
#[derive(Clone)]
struct Part {
    scalar: Scalar,
    shape: Dims,
    bytes: u64,
    /// The offset of the first element: in the zip member, if there is one, and else in the file.
    offset: u64,
    member: Option<usize>,
    is_column_major: bool,
    is_big_endian: bool,
}

impl Part {
    fn new(scalar: Scalar, shape: Dims, offset: u64) -> Result<Self> {
        let bytes = byte_count(scalar, &shape)?;
        Ok(Self { scalar, shape, bytes, offset, member: None, is_column_major: false, is_big_endian: false })
    }

    fn into_dense(self, name: Option<CString>) -> Stored {
        let entry = Entry { name, storage_type: StorageType::Dense, scalar: self.scalar, shape: self.shape.clone() };
        Stored { entry, context: Context::CPU, parts: smallvec![self] }
    }

    /// Converts the part's elements, as they were read, to this machine's byte order.
    fn to_native_order(&self, bytes: &mut [u8]) {
        fn reverse_each<const N: usize>(bytes: &mut [u8]) {
            bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|number| number.reverse());
        }
        let is_complex = matches!(self.scalar, Scalar::Complex64 | Scalar::Complex128);
        match self.scalar.size() / if is_complex { 2 } else { 1 } {
            _ if !self.is_big_endian => {}
            2 => reverse_each::<2>(bytes),
            4 => reverse_each::<4>(bytes),
            8 => reverse_each::<8>(bytes),
            _ => {}
        }
    }
}

fn byte_count(scalar: Scalar, shape: &[i64]) -> Result<u64> {
    let bytes = DType::from(scalar).bytes(checked_size(shape)?);
    let too_large = || error!(Value, "shape {} with dtype {scalar} overflows 64 bits", Tuple(shape));
    bytes.map(|bytes| bytes as u64).ok_or_else(too_large)
}

/// Turns an error about a value that was read at `offset` into a `Format` error.
fn invalid_at(offset: u64) -> impl Fn(Error) -> Error {
    move |error| error!(Format, "at offset {offset}: {error}")
}

/// Converts a name from a file to a C string.
fn name_from(bytes: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(bytes).map_err(|error| error!(Format, "the name {} contains a NUL", quoted(&error.into_vec())))
}

/// Returns the first item whose name an earlier item has too.
fn first_duplicate<'a, T>(all: impl Iterator<Item = &'a T> + Clone, name: fn(&T) -> &[u8]) -> Result<Option<&'a T>> {
    let (mut seen, count) = (HashSet::new(), all.clone().count());
    seen.try_reserve(count).map_err(|_| out_of_memory::<&[u8]>(count))?;
    Ok(all.into_iter().find(|item| !seen.insert(name(item))))
}

fn check_distinct<'a>(names: impl Iterator<Item = &'a CString> + Clone, kind: ErrorKind) -> Result<()> {
    let Some(name) = first_duplicate(names, CString::as_bytes)? else { return Ok(()) };
    Err(Error::new(kind, format_args!("duplicate name: two arrays are called {}", quoted(name.as_bytes()))))
}
