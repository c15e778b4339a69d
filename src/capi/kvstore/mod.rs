//! The C functions that make a store and ask about it.

mod transfer;

mod update;

use std::ffi::{c_char, c_int};

use super::args::{Out, string};
use super::errors::guard;
use super::tables::STORES;
use super::types::KVStoreHandle;
use crate::error::Result;
use crate::kvstore::KvStore;

/// Makes an empty store. Free `*out` with `MXKVStoreFree`.
///
/// The type "local" sums on the host. "device" sums values from GPUs on one of those GPUs, and spreads the keys over
/// them. Both take values and outputs on any device. A store's keys are all integers, or all UTF-8 strings, which the
/// functions that end in `Ex` take. Those functions' `priority` is ignored: work runs in the order of the calls.
///
/// "dist_sync" and "dist_device_sync" do the same, and then sum over the ranks of an MPI job. Every rank must make
/// the same calls in the same order to create the store, init, push and wait at a barrier; each returns once the
/// ranks have met, and an error in one rank's arguments fails it on all. So does a push for which the ranks have not
/// set the same optimizer and settings, or loaded the same state. Pulls involve no other rank. MPI is started and
/// finalized unless the program has started it. With no launcher there is one rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreCreate(r#type: *const c_char, out: *mut KVStoreHandle) -> c_int {
    guard(|| {
        // SAFETY: `type` is NULL or a C string, and `out` is NULL or writable.
        let (name, out) = unsafe { (string(r#type, "type")?, Out::new(out, "out")?) };
        out.set(STORES.reserve()?.fill(KvStore::new(name)?).into());
        Ok(())
    })
}

/// Ends a handle. NULL is accepted. Queued pushes and pulls still finish, and so do calls on other threads.
///
/// It waits for no other rank. If they go on to init, push or wait at a barrier, that fails.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreFree(handle: KVStoreHandle) -> c_int {
    guard(|| STORES.free(handle))
}

/// # Safety
///
/// `out` must be NULL or writable.
unsafe fn get<T>(handle: KVStoreHandle, out: *mut T, name: &str, read: fn(&KvStore) -> T) -> Result<()> {
    // SAFETY: `out` is NULL or writable.
    let out = unsafe { Out::new(out, name) }?;
    out.set(read(&*STORES.get(handle)?));
    Ok(())
}

/// Gives the type's name in lower case. The text is never freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreGetType(handle: KVStoreHandle, r#type: *mut *const c_char) -> c_int {
    // SAFETY: the caller passes NULL or a writable pointer.
    guard(|| unsafe { get(handle, r#type, "type", |store| store.type_name().as_ptr()) })
}

/// Gives this process's number among those that share the store, from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreGetRank(handle: KVStoreHandle, ret: *mut c_int) -> c_int {
    // SAFETY: the caller passes NULL or a writable pointer.
    guard(|| unsafe { get(handle, ret, "ret", KvStore::rank) })
}

/// Gives the number of processes that share the store.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreGetGroupSize(handle: KVStoreHandle, ret: *mut c_int) -> c_int {
    // SAFETY: the caller passes NULL or a writable pointer.
    guard(|| unsafe { get(handle, ret, "ret", KvStore::group_size) })
}

/// Returns once every process that shares the store has called it. It does not wait for queued work.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreBarrier(handle: KVStoreHandle) -> c_int {
    guard(|| STORES.get(handle)?.barrier())
}

/// Gives 1: every process is a worker.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreIsWorkerNode(ret: *mut c_int) -> c_int {
    // SAFETY: the caller passes NULL or a writable pointer.
    guard(|| unsafe { Out::new(ret, "ret") }.map(|ret| ret.set(1)))
}

/// Gives 0: there are no servers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreIsServerNode(ret: *mut c_int) -> c_int {
    // SAFETY: the caller passes NULL or a writable pointer.
    guard(|| unsafe { Out::new(ret, "ret") }.map(|ret| ret.set(0)))
}

/// Gives 0: there is no scheduler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreIsSchedulerNode(ret: *mut c_int) -> c_int {
    // SAFETY: the caller passes NULL or a writable pointer.
    guard(|| unsafe { Out::new(ret, "ret") }.map(|ret| ret.set(0)))
}
