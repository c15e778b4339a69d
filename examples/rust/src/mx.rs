//! Owners and `Result`s over the generated declarations.

use std::ffi::{CStr, c_int};
use std::{fmt, ptr};

use dlpark::versioned::Dlpack;

#[allow(dead_code, non_camel_case_types, non_snake_case, non_upper_case_globals)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/mxbridge.rs"));
}

#[derive(Debug)]
pub struct Error {
    pub kind: sys::MXErrorKind,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;

/// The last error is the thread's, so it is copied at once: after an `.await`, a task may be on another.
pub fn check(status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the message is a C string that lasts until this thread's next failed call.
    let (kind, message) = unsafe { (sys::MXGetLastErrorKind(), CStr::from_ptr(sys::MXGetLastError())) };
    Err(Error { kind, message: message.to_string_lossy().into_owned() })
}

/// Waits for all queued work, and counts the handles and exports that remain.
pub fn live_handles() -> Result<u64> {
    let mut count = 0;
    // SAFETY: the pointer is writable.
    unsafe { check(sys::MXNDArrayWaitAll()).and_then(|()| check(sys::MXGetLiveHandleCount(&mut count))) }?;
    Ok(count)
}

pub struct Array(sys::NDArrayHandle);

// SAFETY: a handle is a number, which any thread may use.
unsafe impl Send for Array {}
// SAFETY: as above.
unsafe impl Sync for Array {}

impl Drop for Array {
    fn drop(&mut self) {
        // SAFETY: handles are checked.
        unsafe { sys::MXNDArrayFree(self.0) };
    }
}

impl Array {
    /// Lends `owner`'s floats as a vector. The deleter may drop it on any thread and at any later time, hence
    /// `Send + 'static`.
    pub fn from_owner<T: AsMut<[f32]> + Send + 'static>(owner: T) -> Result<Self> {
        /// It gets mxbridge's copy of the struct, so it frees only what `manager_ctx` holds.
        unsafe extern "C" fn deleter<T>(tensor: *mut sys::DLManagedTensorVersioned) {
            // SAFETY: this is called once, with the box below.
            drop(unsafe { Box::from_raw((*tensor).manager_ctx.cast::<T>()) });
        }
        let owner = Box::into_raw(Box::new(owner));
        // SAFETY: the box was just made, and nothing else refers to it.
        let values = unsafe { (*owner).as_mut() };
        let mut length = values.len() as i64;
        let mut tensor = sys::DLManagedTensorVersioned {
            version: sys::DLPackVersion { major: sys::DLPACK_MAJOR_VERSION, minor: sys::DLPACK_MINOR_VERSION },
            manager_ctx: owner.cast(),
            deleter: Some(deleter::<T>),
            flags: 0,
            dl_tensor: sys::DLTensor {
                data: values.as_mut_ptr().cast(),
                device: sys::DLDevice { device_type: sys::kDLCPU as _, device_id: 0 },
                ndim: 1,
                dtype: sys::DLDataType { code: sys::kDLFloat as _, bits: 32, lanes: 1 },
                shape: &mut length,
                strides: ptr::null_mut(),
                byte_offset: 0,
            },
        };
        let (mut array, transient_handle) = (Self(ptr::null_mut()), true);
        // SAFETY: a transient struct and its shape may be on the stack. A refused tensor is still ours.
        unsafe {
            check(sys::MXNDArrayFromDLPackVersioned((&raw mut tensor).cast(), transient_handle, &mut array.0))
                .inspect_err(|_| deleter::<T>(&mut tensor))?;
        }
        Ok(array)
    }

    /// dlpark's deleter frees the struct that it is given, so this import must not be transient.
    pub fn from_dlpark(tensor: Dlpack) -> Result<Self> {
        let mut array = Self(ptr::null_mut());
        // SAFETY: the tensor is valid, and stays so until its deleter is called.
        check(unsafe { sys::MXNDArrayFromDLPackVersioned(tensor.as_ptr().cast(), false, &mut array.0) })?;
        tensor.into_raw();
        Ok(array)
    }

    /// Waits first, since an export does not.
    pub fn into_dlpark(self) -> Result<Dlpack> {
        let mut tensor = ptr::null_mut();
        // SAFETY: the pointer is writable, and what it receives is ours to give to dlpark.
        unsafe {
            check(sys::MXNDArrayWaitToWrite(self.0))?;
            check(sys::MXNDArrayToDLPackVersioned(self.0, &mut tensor))?;
            Ok(Dlpack::from_raw(tensor.cast()).expect("an export has version 1.x"))
        }
    }
}

/// Runs an operator that has one result.
pub fn invoke(name: &CStr, inputs: &[&Array], params: &[(&CStr, &CStr)]) -> Result<Array> {
    let mut inputs: Vec<_> = inputs.iter().map(|array| array.0).collect();
    let (mut keys, mut values): (Vec<_>, Vec<_>) =
        params.iter().map(|(key, value)| (key.as_ptr(), value.as_ptr())).unzip();
    let (mut operator, mut count, mut outputs) = (ptr::null_mut(), 0, ptr::null_mut());
    // SAFETY: each list has the length given. `outputs` lasts until this thread's next invoke.
    unsafe {
        check(sys::NNGetOpHandle(name.as_ptr(), &mut operator))?;
        check(sys::MXImperativeInvoke(
            operator,
            inputs.len() as c_int,
            inputs.as_mut_ptr(),
            &mut count,
            &mut outputs,
            keys.len() as c_int,
            keys.as_mut_ptr(),
            values.as_mut_ptr(),
            ptr::null_mut(),
        ))?;
        Ok(Array(*outputs))
    }
}

pub struct KvStore(sys::KVStoreHandle);

impl Drop for KvStore {
    fn drop(&mut self) {
        // SAFETY: handles are checked.
        unsafe { sys::MXKVStoreFree(self.0) };
    }
}

impl KvStore {
    pub fn local() -> Result<Self> {
        let mut store = Self(ptr::null_mut());
        // SAFETY: the text is a C string, and the pointer is writable.
        check(unsafe { sys::MXKVStoreCreate(c"local".as_ptr(), &mut store.0) })?;
        Ok(store)
    }

    pub fn init(&self, key: c_int, value: &Array) -> Result<()> {
        // SAFETY: both lists have one item.
        check(unsafe { sys::MXKVStoreInit(self.0, 1, &key, [value.0].as_mut_ptr()) })
    }

    pub fn push<const N: usize>(&self, key: c_int, values: [&Array; N]) -> Result<()> {
        let mut values = values.map(|array| array.0);
        // SAFETY: both lists have `N` items.
        check(unsafe { sys::MXKVStorePush(self.0, N as u32, [key; N].as_ptr(), values.as_mut_ptr(), 0) })
    }

    pub fn pull(&self, key: c_int, output: &Array) -> Result<()> {
        // SAFETY: both lists have one item.
        check(unsafe { sys::MXKVStorePull(self.0, 1, &key, [output.0].as_mut_ptr(), 0) })
    }
}
