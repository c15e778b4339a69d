//! The predict API's lists of float arrays, which its clients use for mean images.

use std::ffi::{CString, c_char, c_int, c_void};

use super::predict::to_u32_extents;
use crate::capi::args::{OutPtr, list};
use crate::capi::errors::{guard, guard_as};
use crate::dtype::Scalar;
use crate::engine::Access;
use crate::error::{Result, error};
use crate::handle::declare_table;
use crate::io::arrays::{Entry, Reader};
use crate::io::{Source, try_collect};
use crate::ndarray::Dense;
use crate::observe::Category;
use crate::ops::staging::packed;

/// The arrays of a file. Whoever is given one frees it once, with `MXNDListFree`.
pub type NDListHandle = *mut c_void;

struct Item {
    name: CString,
    shape: Vec<u32>,
    /// Contiguous float32 on the host, with no work pending.
    values: Dense,
}

pub struct List(Vec<Item>);

declare_table!(pub static LISTS: List as ArrayList);

fn read(bytes: &[u8]) -> Result<List> {
    let reader = Reader::new(Source::buffer(bytes))?;
    let item = |(index, (entry, _)): (usize, (&Entry, u64))| {
        let values = packed(&reader.read(index)?.array()?.to_dense()?, Scalar::Float32)?.into_owned();
        values.wait(Access::Read, None)?;
        Ok(Item { name: entry.name.clone().unwrap_or_default(), shape: to_u32_extents(values.shape())?, values })
    };
    try_collect(reader.entries().enumerate().map(item)).map(List)
}

/// Reads the `nd_file_size` bytes of an array file of any format. Every array becomes dense float32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDListCreate(
    nd_file_bytes: *const c_char,
    nd_file_size: c_int,
    out: OutPtr<NDListHandle>,
    out_length: OutPtr<u32>,
) -> c_int {
    guard_as(Category::File, || {
        let (out, out_length) = (out.check("out")?, out_length.check("out_length")?);
        // SAFETY: the buffer is NULL or has `nd_file_size` bytes.
        let arrays = read(unsafe { list(nd_file_bytes.cast(), nd_file_size, "nd_file_bytes") }?)?;
        let length = arrays.0.len() as u32;
        out.set(LISTS.insert(arrays)?);
        out_length.set(length);
        Ok(())
    })
}

/// Gives an array's name, which may be empty, its elements and its shape. All are valid until the list is freed.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDListGet(
    handle: NDListHandle,
    index: u32,
    out_key: OutPtr<*const c_char>,
    out_data: OutPtr<*const f32>,
    out_shape: OutPtr<*const u32>,
    out_ndim: OutPtr<u32>,
) -> c_int {
    guard(|| {
        let (out_key, out_data) = (out_key.check("out_key")?, out_data.check("out_data")?);
        let (out_shape, out_ndim) = (out_shape.check("out_shape")?, out_ndim.check("out_ndim")?);
        let items = &LISTS.get(handle)?.0;
        let missing = || error!(Index, "index is {index}, but the list has {} arrays", items.len());
        let Item { name, shape, values } = items.get(index as usize).ok_or_else(missing)?;
        out_data.set(values.contiguous_data()?.cast());
        out_key.set(name.as_ptr());
        out_shape.set(shape.as_ptr());
        out_ndim.set(shape.len() as u32);
        Ok(())
    })
}

/// Frees a list. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDListFree(handle: NDListHandle) -> c_int {
    guard(|| LISTS.free(handle))
}
