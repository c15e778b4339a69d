//! The functions that save or load all of a file's arrays in one call.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use super::settings;
use crate::capi::args::{OutPtr, StrPtr, list};
use crate::capi::errors::guard_as;
use crate::capi::returned::{keep, result_buffer};
use crate::capi::shape_mode::is_numpy_shape;
use crate::capi::tables::{ARRAYS, new_array};
use crate::capi::types::NDArrayHandle;
use crate::error::Result;
use crate::io::arrays::{self, FileFormat, Reader};
use crate::io::{Source, try_collect};
use crate::ndarray::{NDArray, StorageType};
use crate::observe::Category;

type Named<'a> = (Option<&'a CStr>, NDArray);

/// # Safety
///
/// `args` and `keys` must each be NULL or have `count` items.
unsafe fn named<'a>(count: u32, args: *mut NDArrayHandle, keys: *mut StrPtr<'a>) -> Result<Vec<Named<'a>>> {
    // SAFETY: this function requires that each list is NULL or has `count` items.
    let (args, keys) =
        unsafe { (list(args, count, "args")?, list(keys, if keys.is_null() { 0 } else { count }, "keys")?) };
    let one = |(index, &handle): (usize, &NDArrayHandle)| {
        let array = ARRAYS.get(handle).map_err(|error| error.about(format_args!("args[{index}]")))?;
        let key = keys.get(index).map(|&key| key.c_str(&format!("keys[{index}]")));
        Ok((key.transpose()?, NDArray::clone(&array)))
    };
    args.iter().enumerate().map(one).collect()
}

/// Saves arrays as a `.params` file. `keys` has a different name for each, or is NULL.
///
/// It first waits for writes to all the arrays, which may have any layout and be on any device, and fails if one of
/// those writes failed. A file that was at `fname` stays whole unless the call succeeds. As in MXNet, NumPy's shape
/// mode selects version 3, which MXNet reads only in that mode. A scalar selects it too; a sparse array rules it out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayLegacySave(
    fname: StrPtr,
    num_args: u32,
    args: *mut NDArrayHandle,
    keys: *mut StrPtr,
) -> c_int {
    guard_as(Category::File, || {
        // SAFETY: each list is NULL or has `num_args` items.
        let (path, arrays) = unsafe { (fname.path("fname")?, named(num_args, args, keys)?) };
        arrays::save(path, FileFormat::Params, &arrays, is_numpy_shape())
    })
}

/// As `MXNDArrayLegacySave`, but writes `.npy` for one dense array with no key, and `.npz` for anything else.
///
/// In a `.npz` file, arrays with no keys are called `arr_0`, `arr_1` and so on, except that a lone sparse one is "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArraySave(
    fname: StrPtr,
    num_args: u32,
    args: *mut NDArrayHandle,
    keys: *mut StrPtr,
) -> c_int {
    guard_as(Category::File, || {
        // SAFETY: each list is NULL or has `num_args` items.
        let (path, arrays) = unsafe { (fname.path("fname")?, named(num_args, args, keys)?) };
        let is_npy = matches!(&arrays[..], [(None, only)] if only.storage_type() == StorageType::Dense);
        arrays::save(path, if is_npy { FileFormat::Npy } else { FileFormat::Npz }, &arrays, false)
    })
}

/// As `MXNDArrayLegacySave`, in any `MXFileFormat`. It refuses what that format cannot hold.
///
/// It ignores the shape mode: a `.params` file has version 2 unless it holds a scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArraySaveAs(
    fname: StrPtr,
    format: c_int,
    num_args: u32,
    args: *mut NDArrayHandle,
    keys: *mut StrPtr,
) -> c_int {
    guard_as(Category::File, || {
        // SAFETY: each list is NULL or has `num_args` items.
        let (path, arrays) = unsafe { (fname.path("fname")?, named(num_args, args, keys)?) };
        arrays::save(path, FileFormat::from_flag(format)?, &arrays, false)
    })
}

/// As `MXNDArraySaveAs`, with `metadata`: a JSON object of strings, or NULL. Only safetensors can hold any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArraySaveWithMetadata(
    fname: StrPtr,
    format: c_int,
    num_args: u32,
    args: *mut NDArrayHandle,
    keys: *mut StrPtr,
    metadata: StrPtr,
) -> c_int {
    guard_as(Category::File, || {
        // SAFETY: each list is NULL or has `num_args` items.
        let (path, arrays, settings) =
            unsafe { (fname.path("fname")?, named(num_args, args, keys)?, settings(format, metadata)?) };
        arrays::save_with(path, &arrays, &settings)
    })
}

fn load<'a>(
    open: impl FnOnce() -> Result<Source<'a>>,
    out_size: OutPtr<u32>,
    out_arr: OutPtr<*mut NDArrayHandle>,
    out_name_size: OutPtr<u32>,
    out_names: OutPtr<*mut *const c_char>,
) -> Result<()> {
    let (out_size, out_arr) = (out_size.check("out_size")?, out_arr.check("out_arr")?);
    let (out_name_size, out_names) = (out_name_size.check("out_name_size")?, out_names.check("out_names")?);
    let reader = Reader::new(open()?)?;
    let slots = try_collect(reader.entries().map(|_| ARRAYS.reserve()))?;
    let arrays = reader.restore_all()?;
    let names = try_collect(reader.into_names().map(Ok))?;
    let pointers = try_collect(names.iter().map(|name| Ok(name.as_ptr())))?;
    let mut handles = try_collect(arrays.iter().map(|_| Ok(ptr::null_mut())))?;
    keep(result_buffer!(), |kept| {
        for ((handle, slot), array) in handles.iter_mut().zip(slots).zip(arrays) {
            *handle = slot.fill(array).into();
        }
        // There are fewer handles than a u32 can count.
        out_size.set(handles.len() as u32);
        out_arr.set(kept.list(handles));
        out_name_size.set(pointers.len() as u32);
        out_names.set(kept.list(pointers));
        kept.list(names);
        Ok(())
    })
}

/// Loads all arrays of a `.params`, `.npy`, `.npz` or safetensors file. The content tells the format.
///
/// `*out_name_size` is `*out_size`, or 0 if the arrays have no names. Free each with `MXNDArrayFree`. mxbridge owns
/// the two lists and the names, which are valid until this thread loads again. Each array is contiguous. One that was
/// saved from a GPU goes to that GPU if it exists, and all others to cpu(0).
///
/// It fails if a member holds something other than numbers. `MXNDArrayReaderCreate` reads the rest of such a file.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayLoad(
    fname: StrPtr,
    out_size: OutPtr<u32>,
    out_arr: OutPtr<*mut NDArrayHandle>,
    out_name_size: OutPtr<u32>,
    out_names: OutPtr<*mut *const c_char>,
) -> c_int {
    guard_as(Category::File, || {
        load(|| Source::open(fname.path("fname")?), out_size, out_arr, out_name_size, out_names)
    })
}

/// As `MXNDArrayLoad`, from the `size` bytes of a file's content. The arrays are copies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayLoadFromBuffer(
    ndarray_buffer: *const c_void,
    size: usize,
    out_size: OutPtr<u32>,
    out_arr: OutPtr<*mut NDArrayHandle>,
    out_name_size: OutPtr<u32>,
    out_names: OutPtr<*mut *const c_char>,
) -> c_int {
    // SAFETY: the buffer is NULL or has `size` bytes.
    let open = || unsafe { list(ndarray_buffer.cast(), size, "ndarray_buffer") }.map(Source::buffer);
    guard_as(Category::File, || load(open, out_size, out_arr, out_name_size, out_names))
}

/// Waits for writes to the array, and encodes it as it would be inside a `.params` file. Any `MXDType` is allowed.
///
/// mxbridge owns `*out_buf`, which is valid until this thread calls this function again.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArraySaveRawBytes(
    handle: NDArrayHandle,
    out_size: OutPtr<usize>,
    out_buf: OutPtr<*const c_char>,
) -> c_int {
    guard_as(Category::File, || {
        let (out_size, out_buf) = (out_size.check("out_size")?, out_buf.check("out_buf")?);
        let bytes = arrays::to_raw_bytes(&*ARRAYS.get(handle)?, is_numpy_shape())?;
        let size = bytes.len();
        let start = keep(result_buffer!(), |kept| Ok(kept.list(bytes)))?;
        out_size.set(size);
        out_buf.set(start.cast());
        Ok(())
    })
}

/// Makes an array from what `MXNDArraySaveRawBytes` gave, on the device that `MXNDArrayLoad` would choose.
///
/// Free `*out` with `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayLoadFromRawBytes(
    buf: *const c_void,
    size: usize,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    // SAFETY: `buf` is NULL or has `size` bytes.
    guard_as(Category::File, || unsafe { new_array(out, || arrays::from_raw_bytes(list(buf.cast(), size, "buf")?)) })
}
