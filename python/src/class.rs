//! Makes and frees the Python objects of arrays, in less time than `type` and PyO3 take.

use std::ffi::c_void;
use std::ptr;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::array::Array;
use crate::fast_export;

/// A new subclass of `Array` with no members. Unlike that of a class statement, its objects stay out of the garbage
/// collector, which would take a quarter of the time of making a view.
#[pyfunction]
pub fn new_array_class(py: Python) -> PyResult<Bound<PyType>> {
    let mut slots = [
        ffi::PyType_Slot { slot: ffi::Py_tp_dealloc, pfunc: deallocate as *mut c_void },
        ffi::PyType_Slot { slot: ffi::Py_tp_methods, pfunc: fast_export::methods(py)?.cast() },
        ffi::PyType_Slot { slot: 0, pfunc: ptr::null_mut() },
    ];
    let (name, flags) = (c"mxbridge.NDArray".as_ptr(), (ffi::Py_TPFLAGS_DEFAULT | ffi::Py_TPFLAGS_BASETYPE) as u32);
    let mut spec = ffi::PyType_Spec { name, basicsize: 0, itemsize: 0, flags, slots: slots.as_mut_ptr() };
    // SAFETY: the name and the methods live for ever, the slots end with 0, and the result is a new reference or NULL.
    let class = unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpecWithBases(&mut spec, py.get_type::<Array>().as_ptr()))
    };
    Ok(class?.cast_into()?)
}

/// A subclass of `Array`.
pub struct ArrayClass(pub Py<PyType>);

impl<'py> FromPyObject<'_, 'py> for ArrayClass {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let class = value.cast::<PyType>()?;
        assert!(class.is_subclass_of::<Array>()?, "the package's arrays are the extension's");
        Ok(Self(class.to_owned().unbind()))
    }
}

impl ArrayClass {
    /// An object that has no handle yet.
    #[inline(always)]
    pub fn allocate<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Array>> {
        // SAFETY: the result is a new reference or NULL. It is zeroed, and all zeros is an `Array`. PyO3 keeps nothing
        // else in an object of a frozen class but its list of weak references, which starts as NULL.
        unsafe {
            let object = ffi::PyType_GenericAlloc(self.0.as_ptr().cast(), 0);
            Ok(Bound::from_owned_ptr_or_err(py, object)?.cast_into_unchecked())
        }
    }
}

unsafe extern "C" fn deallocate(object: *mut ffi::PyObject) {
    // SAFETY: Python holds the GIL, and passes a dying object of a subclass of `Array`. Such an object owns a reference
    // to its class, and every class has a `tp_free`.
    unsafe {
        ffi::PyObject_ClearWeakRefs(object);
        Borrowed::from_ptr(Python::assume_attached(), object).cast_unchecked::<Array>().get().release();
        let class = ffi::Py_TYPE(object);
        std::mem::transmute::<*mut c_void, ffi::freefunc>(ffi::PyType_GetSlot(class, ffi::Py_tp_free))(object.cast());
        ffi::Py_DECREF(class.cast());
    }
}
