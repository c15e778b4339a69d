//! The C functions that set a store's updater or optimizer, and save or load the optimizer's state.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use crate::capi::args::{StrPtr, settings};
use crate::capi::errors::{guard, guard_as};
use crate::capi::tables::{ARRAYS, STORES};
use crate::capi::types::{CBool, KVStoreHandle, NDArrayHandle};
use crate::error::{Result, ensure, error};
use crate::interrupt;
use crate::kvstore::{Key, UpdateFailure, Updater};
use crate::ndarray::Array;
use crate::observe::Category;
use crate::platform::sanitizers::{self, Token};

/// Applies `recv`, the sum of a push, to `local`, the stored value. It owns both handles, and must free them.
///
/// `handle` is the `updater_handle` that was given to `MXKVStoreSetUpdater`.
pub type MXKVStoreUpdater =
    Option<unsafe extern "C" fn(key: c_int, recv: NDArrayHandle, local: NDArrayHandle, handle: *mut c_void)>;

/// As `MXKVStoreUpdater`, for string keys. `key` is valid until it returns.
pub type MXKVStoreStrUpdater =
    Option<unsafe extern "C" fn(key: *const c_char, recv: NDArrayHandle, local: NDArrayHandle, handle: *mut c_void)>;

struct Callbacks {
    by_integer: MXKVStoreUpdater,
    by_string: MXKVStoreStrUpdater,
    argument: *mut c_void,
}

// SAFETY: the header says that an updater runs on whichever thread pushes.
unsafe impl Send for Callbacks {}
// SAFETY: as for `Send`.
unsafe impl Sync for Callbacks {}

/// What an updater has reported so far.
type Outcome = Result<(), UpdateFailure>;

thread_local! {
    /// The outcome of the innermost updater that this thread is in. `ManuallyDrop` leaves the thread-local without a
    /// destructor, so that exit handlers can still use it.
    static OUTCOME: Cell<Option<ManuallyDrop<Outcome>>> = const { Cell::new(None) };
}

impl Callbacks {
    fn token(&self) -> Token {
        Token::for_number(self.argument.addr())
    }
}

impl Updater for Callbacks {
    fn check(&self, key: &Key) -> Result<()> {
        let is_callable = self.by_integer.is_some() || matches!(key, Key::String(_));
        ensure!(is_callable, Value, "key {key} is an integer, but only an updater for string keys is set");
        Ok(())
    }

    fn update(&self, key: &Key, number: usize, pushed: Array, stored: Array) -> Outcome {
        let (first, second) = (ARRAYS.reserve()?, ARRAYS.reserve()?);
        let (recv, local) = (first.fill(pushed.into()).into(), second.fill(stored.into()).into());
        let outer = OUTCOME.replace(Some(ManuallyDrop::new(Ok(()))));
        // SAFETY: the caller who set the functions keeps them, and their argument, valid.
        let call = || unsafe {
            match (key, self.by_string, self.by_integer) {
                (Key::String(name), Some(update), _) => {
                    let name = CString::new(&**name).expect("it came from a C string");
                    update(name.as_ptr(), recv, local, self.argument);
                }
                (Key::String(_), None, Some(update)) => update(number as c_int, recv, local, self.argument),
                (Key::Integer(key), _, Some(update)) => update(*key, recv, local, self.argument),
                _ => unreachable!("the key was checked"),
            }
        };
        // The store's lock orders one call of an updater after another.
        sanitizers::acquire(self.token());
        interrupt::suppressed(|| sanitizers::shown(call));
        sanitizers::release(self.token());
        let outcome = OUTCOME.replace(outer).map_or(Ok(()), ManuallyDrop::into_inner);
        let about_key = |failure: UpdateFailure| {
            let error = failure.error.about(format_args!("the updater failed for key {key}"));
            UpdateFailure { error, ..failure }
        };
        outcome.map_err(about_key)
    }
}

fn set_updater(handle: KVStoreHandle, callbacks: Callbacks) -> Result<()> {
    sanitizers::release(callbacks.token());
    let is_any = callbacks.by_integer.is_some() || callbacks.by_string.is_some();
    STORES.get(handle)?.set_updater(is_any.then(|| Arc::new(callbacks) as _));
    Ok(())
}

/// Has each later push call `updater` once for each key, in place of any updater or optimizer before. NULL
/// unsets it.
///
/// It gets the key, the sum of the pushed values, the stored value and `updater_handle`. It changes the
/// stored value in place, and must free both handles. A string key comes as the number of keys that were
/// initialized before it.
///
/// It runs inside the push, on the pushing thread, and may call mxbridge, this store included. It reports a failure
/// with `MXKVStoreFailUpdate`. One thread at a time runs a store's updater, so a push from inside one fails with
/// kind `Deadlock` if it would have to wait for itself. The caller keeps `updater_handle` valid until the pushes
/// that began while it was set have returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreSetUpdater(
    handle: KVStoreHandle,
    updater: MXKVStoreUpdater,
    updater_handle: *mut c_void,
) -> c_int {
    guard(|| set_updater(handle, Callbacks { by_integer: updater, by_string: None, argument: updater_handle }))
}

/// As `MXKVStoreSetUpdater`, but `str_updater`, unless NULL, is called for string keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreSetUpdaterEx(
    handle: KVStoreHandle,
    updater: MXKVStoreUpdater,
    str_updater: MXKVStoreStrUpdater,
    updater_handle: *mut c_void,
) -> c_int {
    guard(|| set_updater(handle, Callbacks { by_integer: updater, by_string: str_updater, argument: updater_handle }))
}

/// Called inside an updater, makes the push fail with `message`, on every rank. `message` is copied.
///
/// With `skip_later_keys`, the updater is not called for the rest of the push's keys. What it has changed stays
/// changed. If the ranks' values differ after that, their later calls on the store fail too, except for pulls.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreFailUpdate(message: StrPtr, skip_later_keys: CBool) -> c_int {
    guard(|| {
        let so_far = OUTCOME.take().ok_or_else(|| error!(Value, "this thread is not in an updater"))?;
        let failure = UpdateFailure { error: message.to_failure(), skips_later_keys: skip_later_keys.get() };
        OUTCOME.set(Some(ManuallyDrop::new(ManuallyDrop::into_inner(so_far).and(Err(failure)))));
        Ok(())
    })
}

/// Has each later push queue a step of "sgd", "adam", "adamw" or "adagrad", in place of any updater or
/// optimizer before.
///
/// The settings are text. All take learning_rate, wd, rescale_grad, clip_gradient and lazy_update. sgd also takes
/// momentum, adam and adamw take beta1, beta2 and epsilon, and adagrad takes epsilon. With lazy_update, which is the
/// default, a row_sparse sum changes only its own rows. A row_sparse key and its state hold only the rows that were
/// initialized or pushed. A float16 or bfloat16 key gets float32 state, and a float32 master copy in which the steps
/// add up.
///
/// Setting the same optimizer again, as with a new learning rate, keeps the settings that are not named, and what it
/// remembers for each key. The text "None" gives a setting its default, which for clip_gradient is no clipping.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreSetOptimizer(
    handle: KVStoreHandle,
    name: StrPtr,
    num_params: u32,
    keys: *mut StrPtr,
    vals: *mut StrPtr,
) -> c_int {
    // SAFETY: each list is NULL or has `num_params` items.
    guard(|| STORES.get(handle)?.set_optimizer(name.to_str("name")?, &unsafe { settings(num_params, keys, vals) }?))
}

/// Saves what the optimizer remembers for each key, as a `.params` file. It waits for the steps that are queued.
///
/// The file has neither the keys' values nor the optimizer's settings. It fails if no optimizer is set, or with the
/// failure of a queued step that nobody has been told of yet.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreSaveOptimizerStates(handle: KVStoreHandle, fname: StrPtr) -> c_int {
    guard_as(Category::Store, || STORES.get(handle)?.save_optimizer_states(fname.path("fname")?))
}

/// Replaces what the optimizer remembers with a saved state. Init the keys and set the same optimizer first.
///
/// A key that the file lacks starts afresh. Anything in the file that fits no key is an error. In a
/// distributed store every rank must load the same state before the next push.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreLoadOptimizerStates(handle: KVStoreHandle, fname: StrPtr) -> c_int {
    guard_as(Category::Store, || STORES.get(handle)?.load_optimizer_states(fname.path("fname")?))
}

/// Saves the keys, their values, the optimizer with its settings, and its state, as one safetensors file.
///
/// It waits for the work that is queued, makes no second copy of host arrays, and leaves an existing file whole until
/// the new one is. It involves no other rank, since all hold the same.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreSaveCheckpoint(handle: KVStoreHandle, fname: StrPtr) -> c_int {
    guard_as(Category::Store, || STORES.get(handle)?.save_checkpoint(fname.path("fname")?))
}

/// Restores what `MXKVStoreSaveCheckpoint` saved, on the host. The keys need no init. A key that the store has must be
/// in the file, with the same shape and dtype.
///
/// If the saved store was using no optimizer, this one keeps its updater or optimizer. In a distributed store every
/// rank must call this, and read the same content.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreLoadCheckpoint(handle: KVStoreHandle, fname: StrPtr) -> c_int {
    guard_as(Category::Store, || STORES.get(handle)?.load_checkpoint(fname.path("fname")))
}
