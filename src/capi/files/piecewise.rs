//! The functions that list a file's arrays, and read or write them one at a time.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use super::settings;
use crate::capi::args::{OutPtr, StrPtr, dims, list};
use crate::capi::errors::{guard, guard_as};
use crate::capi::tables::{ARRAYS, new_array};
use crate::capi::types::NDArrayHandle;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::handle::{Handle, declare_table};
use crate::io::arrays::{Entry, Reader, Writer};
use crate::io::{Exclusive, Source, try_collect};
use crate::layout::checked_size;
use crate::ndarray::StorageType;
use crate::observe::Category;

/// A file of arrays that is open for reading.
pub type NDArrayReaderHandle = *mut c_void;
/// A file of arrays that is being written.
pub type NDArrayWriterHandle = *mut c_void;

/// The description of one array in a file's list.
#[repr(C)]
pub struct MXNDArrayInfo {
    /// NULL if the file's arrays have no names.
    pub name: *const c_char,
    /// `ndim` extents.
    pub shape: *const i64,
    pub ndim: c_int,
    /// An `MXDType`, or -1 for a none array.
    pub dtype: c_int,
    /// An `MXStorageType`.
    pub storage_type: c_int,
    /// The bytes of its elements, and of a sparse array's indices. A writer ignores it.
    pub nbytes: u64,
}

/// A reader, with its list converted for C.
struct ListedReader {
    /// The pointers in these lead into the reader's entries, which are on the heap and never change.
    infos: Vec<MXNDArrayInfo>,
    reader: Reader<'static>,
}

// SAFETY: the pointers stand for shared borrows of the reader's entries.
unsafe impl Send for ListedReader {}
// SAFETY: the entries are `Sync`, and nothing writes through the pointers.
unsafe impl Sync for ListedReader {}

declare_table!(static READERS: ListedReader as FileReader);
declare_table!(static WRITERS: Exclusive<Writer> as FileWriter);

pub fn live_handles() -> impl Iterator<Item = Handle> {
    READERS.live().chain(WRITERS.live())
}

impl MXNDArrayInfo {
    fn new((entry, nbytes): (&Entry, u64)) -> Self {
        Self {
            name: entry.name.as_ref().map_or(ptr::null(), |name| name.as_ptr()),
            shape: entry.shape.as_ptr(),
            ndim: entry.shape.len() as c_int,
            dtype: if entry.storage_type == StorageType::Undefined { -1 } else { entry.scalar as c_int },
            storage_type: entry.storage_type as c_int,
            nbytes,
        }
    }

    /// # Safety
    ///
    /// `name` must be NULL or a C string, and `shape` must be NULL or have `ndim` items.
    unsafe fn parse(&self) -> Result<Entry> {
        // SAFETY: this function requires that `name` is NULL or a C string.
        let name = unsafe { StrPtr::new(self.name) }.optional().map(|name| name.c_str("name")).transpose()?;
        let (name, storage_type) = (name.map(Into::into), StorageType::from_flag(self.storage_type)?);
        if storage_type == StorageType::Undefined {
            return Ok(Entry { name, ..Entry::none() });
        }
        // SAFETY: this function requires that `shape` is NULL or has `ndim` items.
        let shape = unsafe { dims(self.shape, self.ndim, "shape") }?;
        checked_size(&shape)?;
        Ok(Entry { name, storage_type, scalar: Scalar::from_flag(self.dtype)?, shape })
    }
}

/// Opens a file of any `MXFileFormat` and checks its list, without reading the arrays.
///
/// Free `*out` with `MXNDArrayReaderFree`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayReaderCreate(fname: StrPtr, out: OutPtr<NDArrayReaderHandle>) -> c_int {
    guard(|| {
        let (path, out) = (fname.path("fname")?, out.check("out")?);
        let reader = Reader::new(Source::open(path)?)?;
        let infos = try_collect(reader.entries().map(MXNDArrayInfo::new).map(Ok))?;
        out.set(READERS.insert(ListedReader { infos, reader })?);
        Ok(())
    })
}

/// Gives the file's `MXFileFormat` and its arrays in order. The reader owns `*out_infos` and all that it points to.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayReaderList(
    handle: NDArrayReaderHandle,
    out_format: OutPtr<c_int>,
    out_size: OutPtr<usize>,
    out_infos: OutPtr<*const MXNDArrayInfo>,
) -> c_int {
    guard(|| {
        let (format, size, infos) =
            (out_format.check("out_format")?, out_size.check("out_size")?, out_infos.check("out_infos")?);
        let listed = READERS.get(handle)?;
        format.set(listed.reader.format() as c_int);
        size.set(listed.infos.len());
        infos.set(listed.infos.as_ptr());
        Ok(())
    })
}

/// Names a member that is left out of the list because no array can hold its elements, and describes the elements, as
/// in "strings". Both results are NULL if there are no more than `index` such members. The reader owns them.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayReaderGetSkipped(
    handle: NDArrayReaderHandle,
    index: usize,
    out_name: OutPtr<*const c_char>,
    out_content: OutPtr<*const c_char>,
) -> c_int {
    guard(|| {
        let (name, content) = (out_name.check("out_name")?, out_content.check("out_content")?);
        let listed = READERS.get(handle)?;
        let skipped = listed.reader.skipped().get(index);
        name.set(skipped.map_or(ptr::null(), |skipped| skipped.name.as_ptr()));
        content.set(skipped.map_or(ptr::null(), |skipped| skipped.content.as_ptr()));
        Ok(())
    })
}

/// Describes a part of the file that is not an array and that a load ignores, as in `member "config.json"` or "the
/// bytes from offset 164". `*out_part` is NULL if there are no more than `index` such parts. The reader owns the text.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayReaderGetIgnored(
    handle: NDArrayReaderHandle,
    index: usize,
    out_part: OutPtr<*const c_char>,
) -> c_int {
    let part = || Ok(READERS.get(handle)?.reader.ignored().get(index).map_or(ptr::null(), |part| part.as_ptr()));
    guard(|| out_part.set_with("out_part", part))
}

/// Gives a safetensors file's metadata as a JSON object of strings, or "{}" if there is none. The reader owns the text.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayReaderGetMetadata(handle: NDArrayReaderHandle, out_json: OutPtr<*const c_char>) -> c_int {
    guard(|| out_json.set_with("out_json", || Ok(READERS.get(handle)?.reader.metadata().as_ptr())))
}

/// Reads the array at `index` of the list into a new contiguous array on cpu(0). Any order will do.
///
/// Free `*out` with `MXNDArrayFree`. It may outlive the reader.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayReaderRead(handle: NDArrayReaderHandle, index: usize, out: OutPtr<NDArrayHandle>) -> c_int {
    guard_as(Category::File, || new_array(out, || READERS.get(handle)?.reader.read(index)))
}

/// Closes the file and ends the handle. NULL is accepted.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayReaderFree(handle: NDArrayReaderHandle) -> c_int {
    guard(|| READERS.free(handle))
}

/// Starts a file of an `MXFileFormat` that will hold the `size` arrays of `infos`, or refuses if it cannot hold them.
///
/// Write each array in order, then call `MXNDArrayWriterFinish`: until that works, a file at `fname` is not touched.
/// The file is the one that `MXNDArraySaveAs` would write. Free `*out` with `MXNDArrayWriterFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayWriterCreate(
    fname: StrPtr,
    format: c_int,
    size: usize,
    infos: *const MXNDArrayInfo,
    out: OutPtr<NDArrayWriterHandle>,
) -> c_int {
    // SAFETY: `infos` is NULL or has `size` valid items, and the metadata is NULL.
    guard(|| unsafe { create_writer(fname, format, size, infos, StrPtr::new(ptr::null()), out) })
}

/// As `MXNDArrayWriterCreate`, with the `metadata` that `MXNDArraySaveWithMetadata` takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayWriterCreateWithMetadata(
    fname: StrPtr,
    format: c_int,
    size: usize,
    infos: *const MXNDArrayInfo,
    metadata: StrPtr,
    out: OutPtr<NDArrayWriterHandle>,
) -> c_int {
    // SAFETY: `infos` is NULL or has `size` valid items.
    guard(|| unsafe { create_writer(fname, format, size, infos, metadata, out) })
}

/// # Safety
///
/// `infos` must be NULL, or have `size` items that are each as [`MXNDArrayInfo::parse`] requires.
unsafe fn create_writer(
    fname: StrPtr,
    format: c_int,
    size: usize,
    infos: *const MXNDArrayInfo,
    metadata: StrPtr,
    out: OutPtr<NDArrayWriterHandle>,
) -> Result<()> {
    // SAFETY: `infos` is NULL or has `size` items.
    let (path, infos) = (fname.path("fname")?, unsafe { list(infos, size, "infos") }?);
    let (settings, out) = (settings(format, metadata)?, out.check("out")?);
    let parse = |(index, info): (usize, &MXNDArrayInfo)| {
        // SAFETY: the header requires each info's `name` and `shape` to be NULL or valid.
        unsafe { info.parse() }.map_err(|error| error.about(format_args!("infos[{index}]")))
    };
    let entries = infos.iter().enumerate().map(parse).collect::<Result<_>>()?;
    out.set(WRITERS.insert(Writer::create(path, entries, &settings)?)?);
    Ok(())
}

/// Waits for writes to `array`, and writes it as the next of the list. The caller may free it afterwards.
///
/// An array that does not match its entry, or whose pending work failed, is refused. After a failed write, the writer
/// can only be freed.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayWriterWrite(handle: NDArrayWriterHandle, array: NDArrayHandle) -> c_int {
    guard_as(Category::File, || {
        let array = ARRAYS.get(array).map_err(|error| error.about("array"))?;
        WRITERS.get(handle)?.with(|writer| writer.write(&array))
    })
}

/// Puts the file in place atomically. It fails if an array of the list has not been written.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayWriterFinish(handle: NDArrayWriterHandle) -> c_int {
    guard(|| WRITERS.get(handle)?.with(Writer::finish))
}

/// Ends the handle, and discards the file unless it was finished. NULL is accepted.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayWriterFree(handle: NDArrayWriterHandle) -> c_int {
    guard(|| WRITERS.free(handle))
}
