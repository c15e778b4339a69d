//! Borrowing a tensor. All checks come first, so that a failed import leaves the tensor with its caller.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use super::abi::*;
use super::device::{Ready, adopt, adopt_if_pinned, device_of, is_host};
use super::export::{EXPORTS, own_export};
use super::managed::{Deleter, Managed};
use super::transient::Transient;
use crate::dtype::DType;
use crate::error::{Error, Result, error};
use crate::handle::{Handle, Table};
use crate::layout::{MAX_RANK, Outline, check_rank};
use crate::ndarray::{Dense, NDArray, Placement};
use crate::storage::{Loan, Storage};

/// The other flags are passed on as they came. `IS_COPIED` is not, since a re-export has more than one owner.
const KNOWN_FLAGS: u64 =
    DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED | DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;

/// What the importer knows of a tensor that its struct cannot say.
#[derive(Clone, Copy)]
pub struct Options {
    /// Whether the struct, its shape and its strides may be gone after the call.
    pub is_transient: bool,
    pub is_read_only: bool,
    /// Whether to look if a host tensor is in pinned memory.
    pub may_be_pinned: bool,
    pub ready: Ready,
}

/// Takes over the tensor. If `is_transient`, nothing of the struct, its shape or its strides is used after this.
///
/// # Safety
///
/// `pointer` must point to a struct whose pointers are NULL or valid, and which the caller gives up on success.
#[inline(always)]
pub unsafe fn import<M: Managed>(pointer: NonNull<M>, is_transient: bool, arrays: &Table<NDArray>) -> Result<Handle> {
    // SAFETY: the caller's promise.
    unsafe {
        if !is_transient && let Some(handle) = import_usual(pointer, arrays) {
            return Ok(handle);
        }
        let options =
            Options { is_transient, is_read_only: false, may_be_pinned: false, ready: Ready::OnCurrentStream };
        import_with(pointer, options, arrays)
    }
}

/// Imports another library's host tensor, if it passes the checks, has a dtype with a flag, and has some elements on a
/// few axes that run forwards. Any other is left as it is, for [`import_with`] to import or to say what is wrong with it.
///
/// With no message to make and its rank known, this calls nothing, and builds the array in registers.
///
/// # Safety
///
/// As for [`import`].
#[inline(always)]
unsafe fn import_usual<M: Managed>(pointer: NonNull<M>, arrays: &Table<NDArray>) -> Option<Handle> {
    // SAFETY: the caller's promise; `open` checks the version.
    unsafe {
        if !(arrays.has_spare() && Storage::can_borrow()) || own_export(M::manager(pointer)).is_some() {
            return None;
        }
        let tensor = M::open(pointer).ok()?.tensor();
        match tensor.ndim {
            _ if !is_host(tensor.device) => None,
            1 => import_of_rank::<M, 1>(pointer, arrays),
            2 => import_of_rank::<M, 2>(pointer, arrays),
            3 => import_of_rank::<M, 3>(pointer, arrays),
            4 => import_of_rank::<M, 4>(pointer, arrays),
            _ => None,
        }
    }
}

/// # Safety
///
/// As for [`import`]. The struct's version must have been checked, and its `ndim` be `RANK`.
#[inline(always)]
unsafe fn import_of_rank<M: Managed, const RANK: i32>(pointer: NonNull<M>, arrays: &Table<NDArray>) -> Option<Handle> {
    // SAFETY: the caller's promise; and the producer keeps the memory until the loan ends.
    unsafe {
        let (tensor, read_only) = (pointer.as_ref().tensor(), is_read_only(pointer.as_ref()));
        let (shape, strides) = dims(tensor, RANK)?;
        let outline = Outline::of_elements(shape, strides).filter(|outline| outline.before == 0)?;
        let dtype = DType::of_scalar(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes)?;
        let placement = Placement::of_scalars(address(tensor)?, outline, dtype)?;
        let vacancy = arrays.reserve().ok()?;
        let storage = Storage::borrow(placement.range(), || take_loan(pointer, false)).ok()?;
        Some(vacancy.fill(Dense::new(storage, placement, read_only).into()))
    }
}

/// Imports any tensor, or says what is wrong with it.
///
/// # Safety
///
/// As for [`import`].
#[inline(never)]
pub unsafe fn import_with<M: Managed>(
    pointer: NonNull<M>,
    options: Options,
    arrays: &Table<NDArray>,
) -> Result<Handle> {
    let vacancy = arrays.reserve()?;
    // SAFETY: the caller's promise; `open` checks the version.
    let array = unsafe {
        let managed = M::open(pointer).map_err(refuse_version)?;
        match own_export(M::manager(pointer)).map(|export| reclaim(export, managed, options)).transpose()?.flatten() {
            Some(array) => array,
            None => borrow(pointer, options)?,
        }
    };
    Ok(vacancy.fill(array.into()))
}

/// # Safety
///
/// As for [`import`], and the struct's version must have been checked.
#[inline(always)]
unsafe fn borrow<M: Managed>(pointer: NonNull<M>, options: Options) -> Result<Dense> {
    // SAFETY: the caller's promise; and the producer keeps the memory until the loan ends.
    unsafe {
        let managed = pointer.as_ref();
        let (placement, device) = (place(managed)?, managed.tensor().device);
        let (range, take_loan) = (placement.range(), || take_loan(pointer, options.is_transient));
        let data = (!range.is_empty()).then(|| ptr::with_exposed_provenance(range.start));
        let region = match is_host(device) {
            true => options.may_be_pinned.then(|| adopt_if_pinned(data)).flatten(),
            false => Some(adopt(device, data)?),
        };
        let read_only = options.is_read_only || is_read_only(managed);
        let storage = match region {
            Some(region) => {
                options.ready.order(&region).and_then(|()| Storage::borrow_region(range, region, take_loan))?
            }
            None => Storage::borrow(range, take_loan)?,
        };
        Ok(Dense::new(storage, placement, read_only))
    }
}

/// # Safety
///
/// The tensor must have passed [`place`], and nothing may fail afterwards.
#[inline(always)]
unsafe fn take_loan<M: Managed>(pointer: NonNull<M>, is_transient: bool) -> Loan {
    // SAFETY: the deleter may be called once, with the struct or with a copy if the producer asked for that.
    unsafe {
        let (deleter, argument) = match M::manager(pointer).1 {
            Some(_) if is_transient => Transient::copy(pointer.as_ref()),
            deleter => (erase(deleter), pointer.as_ptr().cast()),
        };
        Loan::new(deleter, argument, pointer.as_ref().flags() & !KNOWN_FLAGS)
    }
}

/// Takes back an export of ours, so that both arrays share one ordering. The consumer may have narrowed or retyped
/// it; if it now describes other memory, it is left to be imported as anyone's would.
///
/// # Safety
///
/// As for [`place`].
unsafe fn reclaim<M: Managed>(export: Handle, managed: &M, options: Options) -> Result<Option<Dense>> {
    let lent = EXPORTS.get(export)?;
    // SAFETY: the caller's promise.
    let (original, placement) = (lent.array.dense()?, unsafe { place(managed) }?);
    if !placement.lies_within(original.storage()) || managed.tensor().device != device_of(original.storage()) {
        return Ok(None);
    }
    if let Some(region) = original.storage().region().filter(|_| !is_host(managed.tensor().device)) {
        // The original may outlive this tensor, and so its stream.
        options.ready.for_now().order(region)?;
    }
    let read_only = options.is_read_only || original.is_read_only() || is_read_only(managed);
    let array = Dense::new(original.storage().clone(), placement, read_only);
    EXPORTS.remove(export)?;
    Ok(Some(array))
}

fn is_read_only(managed: &impl Managed) -> bool {
    managed.flags() & DLPACK_FLAG_BITMASK_READ_ONLY != 0
}

/// # Safety
///
/// The tensor's shape and strides must each be NULL or hold `ndim` numbers.
#[inline(always)]
unsafe fn place(managed: &impl Managed) -> Result<Placement<'_>> {
    let tensor = managed.tensor();
    let DLDataType { code, bits, lanes } = tensor.dtype;
    let dtype =
        DType::from_dlpack(code, bits, lanes, managed.flags() & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED != 0)?;
    // SAFETY: the caller's promise.
    let (shape, strides) = unsafe { dims(tensor, tensor.ndim) }.ok_or_else(|| bad_dims(tensor))?;
    let outline = Outline::new(shape, strides)?;
    let address = address(tensor).or((tensor.data.is_null() && outline.size == 0).then_some(0));
    Placement::new(address.ok_or_else(|| bad_data(tensor, outline.size))?, outline, dtype)
}

/// That of the first element, unless [`bad_data`] has something to say.
#[inline(always)]
fn address(tensor: &DLTensor) -> Option<usize> {
    NonNull::new(tensor.data)?.as_ptr().expose_provenance().checked_add(tensor.byte_offset as usize)
}

/// The shape and the strides, unless [`bad_dims`] has something to say.
///
/// # Safety
///
/// As for [`place`], with the tensor's own `ndim`.
#[inline(always)]
unsafe fn dims(tensor: &DLTensor, ndim: i32) -> Option<(&[i64], Option<&[i64]>)> {
    let DLTensor { shape, strides, .. } = *tensor;
    if !(1..=MAX_RANK as i32).contains(&ndim) {
        return (ndim == 0).then_some((&[], None));
    }
    // SAFETY: the caller's promise, and the checks below.
    let list = |start| unsafe { std::slice::from_raw_parts(start, ndim as usize) };
    (!shape.is_null() && shape.is_aligned() && strides.is_aligned())
        .then(|| (list(shape), (!strides.is_null()).then(|| list(strides))))
}

#[cold]
fn refuse_version(DLPackVersion { major, minor }: DLPackVersion) -> Error {
    error!(Buffer, "the tensor has DLPack version {major}.{minor}, but mxbridge reads {DLPACK_MAJOR_VERSION}.x")
}

#[cold]
#[inline(never)]
fn bad_dims(tensor: &DLTensor) -> Error {
    match check_rank(tensor.ndim) {
        Err(error) => error,
        Ok(rank) if tensor.shape.is_null() => {
            error!(Value, "the tensor has ndim {rank}, but its shape is NULL")
        }
        Ok(_) => {
            let name = if tensor.shape.is_aligned() { "strides" } else { "shape" };
            error!(Value, "the tensor's {name} pointer is not aligned to 8 bytes")
        }
    }
}

#[cold]
#[inline(never)]
fn bad_data(tensor: &DLTensor, size: usize) -> Error {
    if tensor.data.is_null() {
        error!(Value, "the tensor has {size} elements, but its data is NULL")
    } else {
        error!(Value, "byte_offset {} overflows the address space", tensor.byte_offset)
    }
}

fn erase<M>(deleter: Deleter<M>) -> Deleter<c_void> {
    // SAFETY: all thin pointers are passed alike.
    unsafe { std::mem::transmute(deleter) }
}
