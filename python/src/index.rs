//! Spells a Python subscript as the items of `MXNDArrayIndex`.

use std::ffi::c_int;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};
use smallvec::SmallVec;

use crate::library::{Handle, error, fetch, mx};

/// `MXIndexKind`.
#[repr(C)]
enum Kind {
    Position,
    Slice,
    NewAxis,
    Ellipsis,
}

/// `MXIndexItem`.
#[repr(C)]
pub struct IndexItem {
    kind: Kind,
    begin: i64,
    end: i64,
    step: i64,
}

fn item(key: &Bound<PyAny>) -> PyResult<IndexItem> {
    let plain = |kind, begin| Ok(IndexItem { kind, begin, end: 0, step: 0 });
    if key.is_instance_of::<PySlice>() {
        let (mut begin, mut end, mut step) = (0, 0, 0);
        // SAFETY: it is a slice. A bound that is left out comes back as one beyond every extent.
        if unsafe { ffi::PySlice_Unpack(key.as_ptr(), &mut begin, &mut end, &mut step) } != 0 {
            return Err(PyErr::fetch(key.py()));
        }
        Ok(IndexItem { kind: Kind::Slice, begin: begin as i64, end: end as i64, step: step as i64 })
    } else if key.is_none() {
        plain(Kind::NewAxis, 0)
    } else if key.is_instance_of::<PyEllipsis>() {
        plain(Kind::Ellipsis, 0)
    } else if let (false, Ok(position)) = (key.is_instance_of::<PyBool>(), key.extract()) {
        plain(Kind::Position, position)
    } else {
        let advice = "use 64-bit integers, slices, None and ...; take and gather_nd pick by arrays of indices";
        Err(error(key.py(), "MXNetIndexError", format!("this {} is no index: {advice}", key.get_type().name()?)))
    }
}

pub fn view(array: Handle, key: &Bound<PyAny>) -> PyResult<Handle> {
    let mut items = SmallVec::<[IndexItem; 4]>::new();
    match key.cast::<PyTuple>() {
        Ok(keys) => keys.iter().try_for_each(|key| item(&key).map(|item| items.push(item)))?,
        Err(_) => items.push(item(key)?),
    }
    let count = c_int::try_from(items.len())?;
    // SAFETY: there are `count` items.
    fetch(key.py(), |out| unsafe { (mx().MXNDArrayIndex)(array, count, items.as_ptr(), out) })
}
