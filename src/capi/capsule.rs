//! The destructor for Python capsules that hold a DLPack tensor.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{NonNull, null_mut};

use once_cell::race::OnceBox;

use super::errors::guard;
use crate::dlpack::{self, DLManagedTensor, DLManagedTensorVersioned, Managed};
use crate::error::{Result, error};
use crate::platform::loader::SharedLibrary;

type Object = *mut c_void;

/// Functions of Python's stable ABI. They are looked up in the process, so that mxbridge does not link libpython.
struct Python {
    is_valid: unsafe extern "C" fn(Object, *const c_char) -> c_int,
    get_pointer: unsafe extern "C" fn(Object, *const c_char) -> *mut c_void,
    fetch_error: unsafe extern "C" fn(*mut Object, *mut Object, *mut Object),
    restore_error: unsafe extern "C" fn(Object, Object, Object),
}

impl Python {
    fn find() -> Result<Self, String> {
        let program = SharedLibrary::PROGRAM;
        // SAFETY: each field has the signature of its function.
        unsafe {
            Ok(Self {
                is_valid: program.function("PyCapsule_IsValid")?,
                get_pointer: program.function("PyCapsule_GetPointer")?,
                fetch_error: program.function("PyErr_Fetch")?,
                restore_error: program.function("PyErr_Restore")?,
            })
        }
    }

    /// Calls the deleter of the capsule's tensor, if the capsule still has this name.
    ///
    /// # Safety
    ///
    /// The thread must hold the GIL, and a capsule of this name must own an `M`.
    unsafe fn delete<M: Managed>(&self, capsule: Object, name: &CStr) -> Result<()> {
        // SAFETY: the GIL is held, and a valid capsule's pointer is its tensor.
        unsafe {
            if (self.is_valid)(capsule, name.as_ptr()) == 0 {
                return Ok(());
            }
            let tensor = NonNull::new((self.get_pointer)(capsule, name.as_ptr()).cast::<M>());
            // The exception of a consumer that refused the tensor is set aside, since the deleter may run Python code.
            let [mut class, mut value, mut traceback] = [null_mut(); 3];
            (self.fetch_error)(&mut class, &mut value, &mut traceback);
            let outcome = tensor.map_or(Ok(()), |tensor| dlpack::call_deleter(tensor));
            (self.restore_error)(class, value, traceback);
            outcome
        }
    }
}

/// The destructor to pass to `PyCapsule_New`, for a capsule named "dltensor" or "dltensor_versioned". Only Python
/// calls it.
///
/// It calls the tensor's deleter unless a consumer has renamed the capsule, and leaves a pending exception as it is.
/// A destructor written with ctypes would turn that exception into a `SystemError`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXDLPackCapsuleDestructor(capsule: *mut c_void) {
    static PYTHON: OnceBox<Python> = OnceBox::new();
    // SAFETY: Python calls a destructor with its capsule and with the GIL, and DLPack gives these names their meaning.
    guard(|| unsafe {
        let found = PYTHON.get_or_try_init(|| Python::find().map(Box::new));
        let python = found.map_err(|why| error!(Unsupported, "this process runs no Python: {why}"))?;
        python.delete::<DLManagedTensor>(capsule, c"dltensor")?;
        python.delete::<DLManagedTensorVersioned>(capsule, c"dltensor_versioned")
    });
}
