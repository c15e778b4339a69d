//! Imports a producer's tensor as an array. All checks come first, so a failed import leaves the tensor with its owner.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use super::abi::*;
use super::device::{Ready, adopt, adopt_if_pinned, device_of, is_host};
use super::export::{EXPORTS, own_export};
use super::managed::{DeleterFn, Managed};
use super::transient::TransientCopy;
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::handle::{Handle, Table};
use crate::layout::{Layout, MAX_RANK, check_rank};
use crate::ndarray::{Dense, Footprint, NDArray};
use crate::storage::{ForeignOwner, Storage};

/// The flags that an import interprets. Any others are copied to later exports unchanged. `IS_COPIED` is listed so that
/// it is dropped, since an export is never the only owner of its memory.
const KNOWN_FLAGS: u64 =
    DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED | DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;

/// What the caller knows about a tensor beyond what its struct says.
#[derive(Clone, Copy)]
pub struct Options {
    /// Whether the struct, its shape and its strides may be gone after the call.
    pub is_transient: bool,
    pub is_read_only: bool,
    /// Whether to ask CUDA if a host tensor is in pinned memory.
    pub may_be_pinned: bool,
    pub ready: Ready,
}

/// Imports any tensor into `arrays`, or says what is wrong with it.
///
/// # Safety
///
/// `pointer` must point to a struct that the caller gives up on success. Its shape and strides must each be NULL or
/// hold `ndim` numbers, and its elements must stay valid until its deleter is called.
#[inline(never)]
pub unsafe fn import<M: Managed>(pointer: NonNull<M>, options: Options, arrays: &Table<NDArray>) -> Result<Handle> {
    let reservation = arrays.reserve()?;
    // SAFETY: `pointer` is a valid tensor that the caller gives up, and `open` checks its version first.
    let array = unsafe {
        let managed = M::open(pointer).map_err(refuse_version)?;
        let view = match own_export(&M::manager(pointer)) {
            Some(export) => reimport(export, managed, options)?,
            None => None,
        };
        match view {
            Some(array) => array,
            None => borrow(pointer, options)?,
        }
    };
    Ok(reservation.fill(array.into()))
}

/// Makes an array over another library's memory, in a new storage that owns the tensor.
///
/// # Safety
///
/// As for [`import`], and the struct's version must have been checked.
unsafe fn borrow<M: Managed>(pointer: NonNull<M>, options: Options) -> Result<Dense> {
    // SAFETY: the producer keeps the tensor's elements valid until its deleter is called. The storage is made for
    // exactly their footprint, and nothing fails once it owns the tensor.
    unsafe {
        let managed = pointer.as_ref();
        let (footprint, device) = (footprint_of(managed)?, managed.tensor().device);
        let range = footprint.range();
        let data = (!range.is_empty()).then(|| ptr::with_exposed_provenance(range.start));
        let region = match is_host(device) {
            true => options.may_be_pinned.then(|| adopt_if_pinned(data)).flatten(),
            false => Some(adopt(device, data)?),
        };
        let read_only = options.is_read_only || is_read_only(managed);
        let storage = match region {
            Some(region) => options.ready.order(&region).and_then(|()| {
                Storage::borrow_region(range, region, || take_ownership(pointer, options.is_transient))
            })?,
            None => Storage::borrow(range, || take_ownership(pointer, options.is_transient))?,
        };
        Ok(Dense::new(storage, footprint, read_only))
    }
}

/// Takes on the duty to call the tensor's deleter.
///
/// # Safety
///
/// As for [`import`]. The tensor must have passed [`dims`], and the import must not fail afterwards.
#[inline(always)]
pub(super) unsafe fn take_ownership<M: Managed>(pointer: NonNull<M>, is_transient: bool) -> ForeignOwner {
    // SAFETY: DLPack lets the owner call the deleter once, on any thread. It gets the struct, or a copy if transient.
    unsafe {
        let (deleter, argument) = match M::manager(pointer).deleter {
            Some(_) if is_transient => TransientCopy::copy(pointer.as_ref()),
            deleter => (erase(deleter), pointer.as_ptr().cast()),
        };
        ForeignOwner::new(deleter, argument, pointer.as_ref().flags() & !KNOWN_FLAGS)
    }
}

/// Imports one of our own exports as a view of the original storage, so that both arrays share one engine variable.
///
/// The consumer may have narrowed or retyped the tensor. Returns `None` if it now describes other memory, which is then
/// borrowed like any producer's.
///
/// # Safety
///
/// As for [`import`].
unsafe fn reimport<M: Managed>(export: Handle, managed: &M, options: Options) -> Result<Option<Dense>> {
    let exported = EXPORTS.get(export)?;
    // SAFETY: the tensor's shape and strides are NULL or hold `ndim` numbers.
    let (original, footprint) = (exported.array.dense()?, unsafe { footprint_of(managed) }?);
    if !footprint.lies_within(original.storage()) || managed.tensor().device != device_of(original.storage()) {
        return Ok(None);
    }
    if let Some(region) = original.storage().region().filter(|_| !is_host(managed.tensor().device)) {
        // The storage may outlive this tensor's deleter call, and the stream is promised only until then.
        options.ready.without_lasting().order(region)?;
    }
    let read_only = options.is_read_only || original.is_read_only() || is_read_only(managed);
    // SAFETY: the tensor's elements are valid, and lie within the storage, which keeps them alive. The array is
    // read-only if the original is.
    let array = unsafe { Dense::new(original.storage().clone(), footprint, read_only) };
    EXPORTS.remove(export)?;
    Ok(Some(array))
}

pub(super) fn is_read_only(managed: &impl Managed) -> bool {
    managed.flags() & DLPACK_FLAG_BITMASK_READ_ONLY != 0
}

/// Checks the tensor's dtype, shape, strides and address.
///
/// # Safety
///
/// The tensor's shape and strides must each be NULL or hold `ndim` numbers.
#[inline(always)]
unsafe fn footprint_of(managed: &impl Managed) -> Result<Footprint> {
    let tensor = managed.tensor();
    let DLDataType { code, bits, lanes } = tensor.dtype;
    let dtype =
        DType::from_dlpack(code, bits, lanes, managed.flags() & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED != 0)?;
    // SAFETY: the tensor's shape and strides are NULL or hold `ndim` numbers.
    let (shape, strides) = unsafe { dims(tensor, tensor.ndim) }.ok_or_else(|| bad_dims(tensor))?;
    let address = address(tensor).map_or_else(|| missing_address(tensor, shape, strides), Ok)?;
    Footprint::new(address, shape, strides, dtype)
}

/// The address of the first element. `None` if `data` is NULL or the offset overflows.
pub(super) fn address(tensor: &DLTensor) -> Option<usize> {
    NonNull::new(tensor.data)?.as_ptr().expose_provenance().checked_add(tensor.byte_offset as usize)
}

/// The shape and the strides. `None` if `ndim` is out of range, the shape is NULL, or either list is misaligned.
///
/// # Safety
///
/// The tensor's shape and strides must each be NULL or hold `ndim` numbers.
pub(super) unsafe fn dims(tensor: &DLTensor, ndim: i32) -> Option<(&[i64], Option<&[i64]>)> {
    let DLTensor { shape, strides, .. } = *tensor;
    if !(1..=MAX_RANK as i32).contains(&ndim) {
        return (ndim == 0).then_some((&[], None));
    }
    // SAFETY: this is called only for a list that is aligned and not NULL, which therefore holds `ndim` numbers.
    let list = |start| unsafe { std::slice::from_raw_parts(start, ndim as usize) };
    (!shape.is_null() && shape.is_aligned() && strides.is_aligned())
        .then(|| (list(shape), (!strides.is_null()).then(|| list(strides))))
}

#[cold]
fn refuse_version(DLPackVersion { major, minor }: DLPackVersion) -> Error {
    error!(Buffer, "the tensor has DLPack version {major}.{minor}, but mxbridge reads {DLPACK_MAJOR_VERSION}.x")
}

#[cold]
fn bad_dims(tensor: &DLTensor) -> Error {
    match check_rank(tensor.ndim) {
        Err(error) => error,
        Ok(rank) if tensor.shape.is_null() => error!(Value, "the tensor has ndim {rank}, but its shape is NULL"),
        Ok(_) => {
            let name = if tensor.shape.is_aligned() { "strides" } else { "shape" };
            error!(Value, "the tensor's {name} pointer is not aligned to 8 bytes")
        }
    }
}

/// Finishes a check that [`address`] declined. An empty tensor passes with NULL data.
#[cold]
fn missing_address(tensor: &DLTensor, shape: &[i64], strides: Option<&[i64]>) -> Result<usize> {
    let size = Layout::with_span(shape, strides)?.0.size();
    ensure!(tensor.data.is_null(), Value, "byte_offset {} overflows the address space", tensor.byte_offset);
    ensure!(size == 0, Value, "the tensor has {size} elements, but its data is NULL");
    Ok(0)
}

fn erase<M>(deleter: DeleterFn<M>) -> DeleterFn<c_void> {
    // SAFETY: the two function types differ only in what a thin pointer points to, so they are ABI-compatible.
    unsafe { std::mem::transmute(deleter) }
}
