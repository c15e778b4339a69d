//! Views of an array: subscripts, reshapes and transposes.

use std::ffi::c_int;

use pyo3::exceptions::PyOverflowError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyEllipsis, PyFrozenSet, PyInt, PySet, PySlice, PyString, PyTuple};
use smallvec::SmallVec;

use crate::Object;
use crate::array::{Array, adopt, adopt_dense};
use crate::cached::name;
use crate::gil::call;
use crate::library::{error, fetch, mx};
use crate::package::package;
use crate::sys::*;

#[pymethods]
impl Array {
    fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Object<'py>) -> PyResult<Object<'py>> {
        let py = key.py();
        let mut items = Items::new();
        if !read_key(key, &mut items)? {
            return call(package().select.bind(py), (this, key));
        }
        let view = this.get().view(py, &items)?;
        let is_element = items.iter().all(|item| item.kind == MXIndexKind_Position) && view.get().is_scalar()?;
        Ok(if is_element { view.get().as_element(py)? } else { view }.into_any())
    }

    /// The view that a key of integers, slices, None and `...` gives. None for any other key.
    fn _view<'py>(&self, key: &Object<'py>) -> PyResult<Option<Bound<'py, Array>>> {
        let mut items = Items::new();
        read_key(key, &mut items)?.then(|| self.view(key.py(), &items)).transpose()
    }

    fn _reshape<'py>(&self, shape: &Object<'py>, reverse: Object) -> PyResult<Bound<'py, Array>> {
        let (py, handle, reverse) = (shape.py(), self.handle(), reverse.is_truthy()?);
        let (mut extents, rank) = integers(shape, "shape")?;
        // SAFETY: `extents` has `rank` entries.
        let view = fetch(|out| unsafe { (mx().MXNDArrayReshape64)(handle, rank, extents.as_mut_ptr(), reverse, out) });
        adopt(py, view?)
    }

    fn _transpose<'py>(&self, axes: &Object<'py>) -> PyResult<Bound<'py, Array>> {
        let (py, (order, count)) = (axes.py(), integers(axes, "axes")?);
        // SAFETY: `order` has `count` entries.
        adopt(py, fetch(|out| unsafe { (mx().MXNDArrayTranspose)(self.handle(), count, order.as_ptr(), out) })?)
    }
}

impl Array {
    #[inline(always)]
    fn view<'py>(&self, py: Python<'py>, items: &[MXIndexItem]) -> PyResult<Bound<'py, Array>> {
        let count = c_int::try_from(items.len())?;
        // SAFETY: `items` has `count` entries.
        adopt_dense(py, fetch(|out| unsafe { (mx().MXNDArrayIndex)(self.handle(), count, items.as_ptr(), out) })?)
    }

    /// A copy that stands for a scalar. Were an element a view, `a[0], a[1] = a[1], a[0]` would lose one of the two.
    /// The copy is read-only, so that a write which was meant for its array is an error.
    fn as_element<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Array>> {
        let (kind, id) = self.context()?;
        // One element is not worth a pinned or shared allocation.
        let kind = if kind == MXDeviceType_Gpu { kind } else { MXDeviceType_Cpu };
        let copy = adopt_dense(py, self.copy(py, (kind, id), self.dtype_flag()?)?)?;
        // SAFETY: the only pointer is a reference.
        let element = adopt_dense(py, fetch(|out| unsafe { (mx().MXNDArrayAsReadOnly)(copy.get().handle(), out) })?)?;
        element.get().stand_for_scalar();
        Ok(element)
    }
}

type Items = SmallVec<[MXIndexItem; 4]>;

/// Lists the items of a key of integers, slices, None and `...`. Returns `false` for any other key.
#[inline(always)]
fn read_key(key: &Object, items: &mut Items) -> PyResult<bool> {
    let mut add = |key: &Object| PyResult::Ok(index_item(key)?.map(|item| items.push(item)).is_some());
    if key.is_instance_of::<PySlice>() {
        return add(key);
    }
    match key.cast::<PyTuple>() {
        Ok(keys) => keys.iter_borrowed().try_fold(true, |all, key| Ok(all && add(&key)?)),
        Err(_) => add(key),
    }
}

#[inline(always)]
fn index_item(key: &Object) -> PyResult<Option<MXIndexItem>> {
    let plain = |kind, begin| Ok(Some(MXIndexItem { kind, begin, end: 0, step: 0 }));
    if key.is_instance_of::<PySlice>() {
        let (mut begin, mut end, mut step) = (0, 0, 0);
        // SAFETY: `key` is a slice. An omitted bound comes back as a number beyond every extent.
        if unsafe { ffi::PySlice_Unpack(key.as_ptr(), &mut begin, &mut end, &mut step) } != 0 {
            return Err(PyErr::fetch(key.py()));
        }
        Ok(Some(MXIndexItem { kind: MXIndexKind_Slice, begin: begin as i64, end: end as i64, step: step as i64 }))
    } else if key.is_none() {
        plain(MXIndexKind_NewAxis, 0)
    } else if key.is_instance_of::<PyEllipsis>() {
        plain(MXIndexKind_Ellipsis, 0)
    } else if !key.is_exact_instance_of::<PyInt>()
        && !key.is_instance_of::<Array>()
        && (key.is_instance_of::<PyBool>() || key.hasattr(name!(key.py(), "__dlpack__"))?)
    {
        // A bool is a mask. PyTorch would pass a tensor of one element off as an integer, whatever its shape.
        Ok(None)
    } else {
        key.extract().map_or(Ok(None), |position| plain(MXIndexKind_Position, position))
    }
}

/// Whether the value can be iterated over, but gives characters, keys, or items in no fixed order.
fn is_text_or_unordered(value: &Object) -> bool {
    value.is_instance_of::<PyString>()
        || value.is_instance_of::<PyDict>()
        || value.is_instance_of::<PySet>()
        || value.is_instance_of::<PyFrozenSet>()
}

/// An iterable of integers, or one integer, as a C array and its length. `what` names the argument in an error.
pub fn integers<'py, T>(value: &Object<'py>, what: &str) -> PyResult<(SmallVec<[T; 8]>, c_int)>
where
    T: for<'a> FromPyObject<'a, 'py, Error = PyErr>,
{
    let py = value.py();
    let items = match value.cast::<PyTuple>() {
        Ok(items) => items.clone(),
        Err(_) if value.cast::<Array>().map_or(Ok(false), |array| array.get().is_scalar())? => {
            PyTuple::new(py, [value])?
        }
        Err(_) if is_text_or_unordered(value) => {
            return Err(error(py, MXErrorKind_Type, format!("{what} is a {}; use a tuple", value.get_type().name()?)));
        }
        Err(_) if value.hasattr(name!(py, "__iter__"))? => py.get_type::<PyTuple>().call1((value,))?.cast_into()?,
        Err(_) => PyTuple::new(py, [value])?,
    };
    match items.iter().map(|item| item.extract()).collect::<PyResult<_>>() {
        Err(failure) if failure.is_instance_of::<PyOverflowError>(py) => {
            let message = format!("{what} is {items}, but its items must fit in {} bits", 8 * size_of::<T>());
            Err(error(py, MXErrorKind_Value, message))
        }
        numbers => Ok((numbers?, c_int::try_from(items.len())?)),
    }
}
