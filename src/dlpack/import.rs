//! Borrowing a tensor. All checks come first, so that a failed import leaves the tensor with its caller.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use super::abi::*;
use super::device::{adopt, device_of, is_host};
use super::export::{EXPORTS, own_export};
use super::managed::{Deleter, Managed};
use crate::dtype::DType;
use crate::error::{Error, Result, error};
use crate::handle::{Handle, Vacancy};
use crate::layout::{MAX_RANK, Outline, check_rank};
use crate::ndarray::{Dense, NDArray, Placement};
use crate::storage::{self, Loan, Storage};

/// The other flags are passed on as they came. `IS_COPIED` is not, since a re-export has more than one owner.
const KNOWN_FLAGS: u64 =
    DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED | DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;

/// Takes over the tensor. If `is_transient`, nothing of the struct, its shape or its strides is used after this.
///
/// # Safety
///
/// `pointer` must point to a struct whose pointers are NULL or valid, and which the caller gives up on success.
#[inline(always)]
pub unsafe fn import<M: Managed>(pointer: NonNull<M>, is_transient: bool, vacancy: Vacancy<NDArray>) -> Result<Handle> {
    // SAFETY: the caller's promise; `open` checks the version.
    unsafe {
        let managed = M::open(pointer)?;
        if own_export(M::manager(pointer)).is_some() || !is_host(managed.tensor().device) {
            return import_special(pointer, is_transient, vacancy);
        }
        // With no other way to this `fill`, the array is built in its slot and never moved.
        Ok(vacancy.fill(borrow_from_host(pointer, is_transient)?.into()))
    }
}

/// # Safety
///
/// As for [`import`], and the struct's version must have been checked.
#[inline(never)]
unsafe fn import_special<M: Managed>(
    pointer: NonNull<M>,
    is_transient: bool,
    vacancy: Vacancy<NDArray>,
) -> Result<Handle> {
    // SAFETY: the caller's promise.
    let array = unsafe {
        let managed = pointer.as_ref();
        match own_export(M::manager(pointer)).map(|export| reclaim(export, managed)).transpose()?.flatten() {
            Some(array) => array,
            None if is_host(managed.tensor().device) => borrow_from_host(pointer, is_transient)?,
            None => borrow_from_device(pointer, is_transient)?,
        }
    };
    Ok(vacancy.fill(array.into()))
}

/// # Safety
///
/// As for [`import_special`].
#[inline(always)]
unsafe fn borrow_from_host<M: Managed>(pointer: NonNull<M>, is_transient: bool) -> Result<Dense> {
    // SAFETY: the caller's promise; and the producer keeps the memory until the loan ends.
    unsafe {
        let (placement, read_only) = (place(pointer.as_ref())?, is_read_only(pointer.as_ref()));
        let storage = Storage::borrow(placement.range(), || take_loan(pointer, is_transient))?;
        Ok(Dense::new(storage, placement, read_only))
    }
}

/// # Safety
///
/// As for [`import_special`].
unsafe fn borrow_from_device<M: Managed>(pointer: NonNull<M>, is_transient: bool) -> Result<Dense> {
    // SAFETY: the caller's promise; and the producer keeps the memory until the loan ends.
    unsafe {
        let managed = pointer.as_ref();
        let (placement, read_only) = (place(managed)?, is_read_only(managed));
        let range = placement.range();
        let data = (!range.is_empty()).then(|| ptr::with_exposed_provenance(range.start));
        let region = adopt(managed.tensor().device, data)?;
        let storage = Storage::borrow_region(range, region, || take_loan(pointer, is_transient))?;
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
unsafe fn reclaim<M: Managed>(export: Handle, managed: &M) -> Result<Option<Dense>> {
    let lent = EXPORTS.get(export)?;
    // SAFETY: the caller's promise.
    let (original, placement) = (lent.array.dense()?, unsafe { place(managed) }?);
    if !placement.lies_within(original.storage()) || managed.tensor().device != device_of(original.storage()) {
        return Ok(None);
    }
    if let Some(region) = original.storage().region().filter(|_| !is_host(managed.tensor().device)) {
        storage::note_import(region)?;
    }
    let array = Dense::new(original.storage().clone(), placement, original.is_read_only() || is_read_only(managed));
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
    let (shape, strides) = unsafe { dims(tensor) }.ok_or_else(|| bad_dims(tensor))?;
    let outline = Outline::new(shape, strides)?;
    let address = tensor.data.expose_provenance().checked_add(tensor.byte_offset as usize);
    let address = address.filter(|_| !tensor.data.is_null() || outline.size == 0);
    Placement::new(address.ok_or_else(|| bad_data(tensor, outline.size))?, outline, dtype)
}

/// The shape and the strides, unless [`bad_dims`] has something to say.
///
/// # Safety
///
/// As for [`place`].
#[inline(always)]
unsafe fn dims(tensor: &DLTensor) -> Option<(&[i64], Option<&[i64]>)> {
    let DLTensor { shape, strides, ndim, .. } = *tensor;
    if !(1..=MAX_RANK as i32).contains(&ndim) {
        return (ndim == 0).then_some((&[], None));
    }
    // SAFETY: the caller's promise, and the checks below.
    let list = |start| unsafe { std::slice::from_raw_parts(start, ndim as usize) };
    (!shape.is_null() && shape.is_aligned() && strides.is_aligned())
        .then(|| (list(shape), (!strides.is_null()).then(|| list(strides))))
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

/// Our copy of a struct that its producer may free at once, for its deleter to be called with.
struct Transient<M> {
    managed: M,
    /// What the copy's shape and strides point into.
    dims: smallvec::SmallVec<[i64; 8]>,
}

impl<M: Managed> Transient<M> {
    /// Returns the call that passes the copy to the producer's deleter and then frees it.
    ///
    /// # Safety
    ///
    /// The tensor must have passed [`place`].
    #[inline(never)]
    unsafe fn copy(managed: &M) -> (Deleter<c_void>, *mut c_void) {
        let (copy, rank) =
            (Box::leak(Box::new(Self { managed: *managed, dims: Default::default() })), managed.tensor().ndim as usize);
        let tensor = copy.managed.tensor_mut();
        let mut pointers = [&mut tensor.shape, &mut tensor.strides];
        for pointer in pointers.iter().filter(|pointer| rank > 0 && !pointer.is_null()) {
            // SAFETY: the caller's promise.
            copy.dims.extend_from_slice(unsafe { std::slice::from_raw_parts(**pointer, rank) });
        }
        let mut copies = copy.dims.chunks_mut(rank.max(1));
        for pointer in &mut pointers {
            **pointer = copies.next().map_or(ptr::null_mut(), <[i64]>::as_mut_ptr);
        }
        (Some(Self::release), ptr::from_mut(copy).cast())
    }

    unsafe extern "C" fn release(copy: *mut c_void) {
        // SAFETY: `copy` made the box, and its loan makes this call once.
        unsafe {
            let copy = copy.cast::<Self>();
            let managed = NonNull::new_unchecked(&raw mut (*copy).managed);
            if let (_, Some(deleter)) = M::manager(managed) {
                deleter(managed.as_ptr());
            }
            drop(Box::from_raw(copy));
        }
    }
}
