//! The C functions that make a store and ask about it.

mod transfer;

mod update;

use std::ffi::{c_char, c_int};

use super::args::{OutPtr, StrPtr};
use super::errors::{guard, guard_as};
use super::tables::STORES;
use super::types::KVStoreHandle;
use crate::kvstore::KvStore;
use crate::observe::Category;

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
pub extern "C" fn MXKVStoreCreate(r#type: StrPtr, out: OutPtr<KVStoreHandle>) -> c_int {
    guard_as(Category::Store, || {
        let name = r#type.to_str("type")?;
        out.set_with("out", || Ok(STORES.reserve()?.fill(KvStore::new(name)?).into()))
    })
}

/// Ends a handle. NULL is accepted. Queued pushes and pulls still finish, and so do calls on other threads.
///
/// It waits for no other rank. If they go on to init, push or wait at a barrier, that fails.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreFree(handle: KVStoreHandle) -> c_int {
    guard(|| STORES.free(handle))
}

/// Gives the type's name in lower case. The text is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreGetType(handle: KVStoreHandle, r#type: OutPtr<*const c_char>) -> c_int {
    guard(|| r#type.set_with("type", || Ok(STORES.get(handle)?.type_name().as_ptr())))
}

/// Gives this process's number among those that share the store, from 0.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreGetRank(handle: KVStoreHandle, ret: OutPtr<c_int>) -> c_int {
    guard(|| ret.set_with("ret", || Ok(STORES.get(handle)?.rank())))
}

/// Gives the number of processes that share the store.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreGetGroupSize(handle: KVStoreHandle, ret: OutPtr<c_int>) -> c_int {
    guard(|| ret.set_with("ret", || Ok(STORES.get(handle)?.group_size())))
}

/// Returns once every process that shares the store has called it. It does not wait for queued work.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreBarrier(handle: KVStoreHandle) -> c_int {
    guard_as(Category::Store, || STORES.get(handle)?.barrier())
}

/// Gives 1: every process is a worker.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreIsWorkerNode(ret: OutPtr<c_int>) -> c_int {
    guard(|| ret.set_with("ret", || Ok(1)))
}

/// Gives 0: there are no servers.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreIsServerNode(ret: OutPtr<c_int>) -> c_int {
    guard(|| ret.set_with("ret", || Ok(0)))
}

/// Gives 0: there is no scheduler.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreIsSchedulerNode(ret: OutPtr<c_int>) -> c_int {
    guard(|| ret.set_with("ret", || Ok(0)))
}
