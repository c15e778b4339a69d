//! The table of dtypes, so that a binding needs no copy of it.

use std::ffi::{CString, c_char, c_int};

use once_cell::race::OnceBox;

use super::args::OutPtr;
use super::errors::guard;
use crate::dtype::{DType, Scalar};

/// A dtype under its three names.
#[repr(C)]
pub struct MXDTypeInfo {
    /// As NumPy or ml_dtypes spell it.
    pub name: *const c_char,
    /// The `MXDType`.
    pub flag: c_int,
    /// DLPack's `DLDataTypeCode`.
    pub code: c_int,
    /// The size of an element.
    pub bits: c_int,
}

// SAFETY: the name is never changed or freed.
unsafe impl Send for MXDTypeInfo {}
// SAFETY: as above.
unsafe impl Sync for MXDTypeInfo {}

fn describe(scalar: Scalar) -> MXDTypeInfo {
    let (name, dtype) = (CString::new(scalar.name()).unwrap_or_default(), DType::from(scalar));
    MXDTypeInfo { name: name.into_raw(), flag: scalar as c_int, code: dtype.code().into(), bits: dtype.bits().into() }
}

/// Lists every dtype that has a flag. The list is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn MXListDTypes(out_dtypes: OutPtr<*const MXDTypeInfo>, out_size: OutPtr<usize>) -> c_int {
    static DTYPES: OnceBox<Vec<MXDTypeInfo>> = OnceBox::new();
    guard(|| {
        let (list, size) = (out_dtypes.check("out_dtypes")?, out_size.check("out_size")?);
        let dtypes = DTYPES.get_or_init(|| Box::new(Scalar::all().map(describe).collect()));
        list.set(dtypes.as_ptr());
        size.set(dtypes.len());
        Ok(())
    })
}
