//! The C functions for init, push and pull, each with integer and with string keys.

use std::ffi::c_int;

use crate::capi::args::{StrPtr, list};
use crate::capi::errors::guard_as;
use crate::capi::tables::{ARRAYS, STORES};
use crate::capi::types::{CBool, KVStoreHandle, NDArrayHandle};
use crate::error::Result;
use crate::kvstore::{Key, Pairs};
use crate::ndarray::Array;
use crate::observe::Category;

/// A key as C passes it.
trait RawKey: Copy {
    fn read(self) -> Result<Key>;
}

impl RawKey for c_int {
    fn read(self) -> Result<Key> {
        Ok(Key::Integer(self))
    }
}

impl RawKey for StrPtr<'_> {
    fn read(self) -> Result<Key> {
        Ok(Key::String(self.to_str("a key")?.into()))
    }
}

/// A count, a list of that many keys, and a list of that many arrays.
type Lists<K> = (u32, *const K, *const NDArrayHandle);

/// # Safety
///
/// `handles` must be NULL or have `count` items.
unsafe fn arrays<T>(
    handles: *const NDArrayHandle,
    count: u32,
    name: &str,
    read: impl Fn(&Array) -> Result<T>,
) -> Result<Vec<T>> {
    let get = |(i, &handle): (usize, &NDArrayHandle)| {
        let array = ARRAYS.get(handle).and_then(|array| read(array.array()?));
        array.map_err(|error| error.about(format_args!("{name}[{i}]")))
    };
    // SAFETY: `handles` is NULL or has `count` items.
    unsafe { list(handles, count, name) }?.iter().enumerate().map(get).collect()
}

/// Pairs each key with its array. `names` are the two lists' parameter names, for errors.
///
/// # Safety
///
/// Each list must be NULL or have `count` items.
unsafe fn pairs<K: RawKey>((count, keys, handles): Lists<K>, names: [&str; 2]) -> Result<Pairs> {
    // SAFETY: each list is NULL or has `count` items.
    unsafe {
        let (keys, arrays) = (list(keys, count, names[0])?, arrays(handles, count, names[1], |it| Ok(it.clone()))?);
        keys.iter().zip(arrays).map(|(key, array)| Ok((key.read()?, array))).collect()
    }
}

/// Reads the lists of a call that has one list of arrays. The lists must be valid as for [`pairs`].
unsafe fn single_list<K: RawKey>(lists: Lists<K>) -> Result<Pairs> {
    // SAFETY: the lists are valid.
    unsafe { pairs(lists, ["keys", "vals"]) }
}

/// Reads the values of a call that has no outputs. The lists must be valid as for [`pairs`].
unsafe fn values_only<K: RawKey>(lists: Lists<K>) -> Result<(Pairs, Pairs)> {
    // SAFETY: the lists are valid.
    Ok((unsafe { single_list(lists) }?, Pairs::new()))
}

/// Reads a call's values and outputs. The lists must be valid as for [`pairs`].
unsafe fn values_and_outputs<K: RawKey>(values: Lists<K>, outputs: Lists<K>) -> Result<(Pairs, Pairs)> {
    // SAFETY: the lists are valid.
    unsafe { Ok((pairs(values, ["vkeys", "vals"])?, pairs(outputs, ["okeys", "outs"])?)) }
}

/// The lists must be valid as for [`pairs`], and `row_ids` must be NULL or as long as they are.
unsafe fn pull_rows<K: RawKey>(handle: KVStoreHandle, lists: Lists<K>, row_ids: *const NDArrayHandle) -> Result<()> {
    let store = STORES.get(handle)?;
    // SAFETY: the lists are valid, and `row_ids` is NULL or has as many items.
    unsafe { store.pull_rows(single_list(lists)?, &arrays(row_ids, lists.0, "row_ids", |ids| ids.dense().cloned())?) }
}

/// Adds keys, each with a copy of its value. That fixes the key's shape and dtype. A key is added only once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreInit(
    handle: KVStoreHandle,
    num: u32,
    keys: *const c_int,
    vals: *mut NDArrayHandle,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe { STORES.get(handle)?.broadcast(values_only((num, keys, vals))) })
}

/// As `MXKVStoreInit`, with string keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreInitEx(
    handle: KVStoreHandle,
    num: u32,
    keys: *mut StrPtr,
    vals: *mut NDArrayHandle,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe { STORES.get(handle)?.broadcast(values_only((num, keys, vals))) })
}

/// Sums the values of each key, in the order given, and applies the sum. A key may repeat.
///
/// The sum replaces the stored value, storage type included, unless an updater or an optimizer is set. It is
/// row_sparse if all its values are, and else dense. The work is queued, and reads the values as they are at
/// this call. The call waits only for the values of an updater, for sparse values, and for host work on what
/// goes to or from a GPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStorePush(
    handle: KVStoreHandle,
    num: u32,
    keys: *const c_int,
    vals: *mut NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe { STORES.get(handle)?.push_pull(values_only((num, keys, vals))) })
}

/// As `MXKVStorePush`, with string keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStorePushEx(
    handle: KVStoreHandle,
    num: u32,
    keys: *mut StrPtr,
    vals: *mut NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe { STORES.get(handle)?.push_pull(values_only((num, keys, vals))) })
}

/// Queues a copy of each key's value into its output. A key may repeat. A sparse output gets the value in its own
/// format, and the call waits for that.
///
/// Outputs are written from first to last, so where two share memory, the later one's value stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStorePull(
    handle: KVStoreHandle,
    num: u32,
    keys: *const c_int,
    vals: *mut NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe { STORES.get(handle)?.pull(single_list((num, keys, vals))?, false) })
}

/// As `MXKVStorePull`, with string keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStorePullEx(
    handle: KVStoreHandle,
    num: u32,
    keys: *mut StrPtr,
    vals: *mut NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe { STORES.get(handle)?.pull(single_list((num, keys, vals))?, false) })
}

/// As `MXKVStorePull`, but with `ignore_sparse` a sparse output is left as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStorePullWithSparse(
    handle: KVStoreHandle,
    num: u32,
    keys: *const c_int,
    vals: *mut NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
    ignore_sparse: CBool,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe {
        STORES.get(handle)?.pull(single_list((num, keys, vals))?, ignore_sparse.get())
    })
}

/// As `MXKVStorePullWithSparse`, with string keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStorePullWithSparseEx(
    handle: KVStoreHandle,
    num: u32,
    keys: *mut StrPtr,
    vals: *mut NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
    ignore_sparse: CBool,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe {
        STORES.get(handle)?.pull(single_list((num, keys, vals))?, ignore_sparse.get())
    })
}

/// Gives each row_sparse output the rows of its key's row_sparse value that its `row_ids` name, and no
/// others.
///
/// The ids are a dense array of any shape, numeric dtype and device, in any order, and may repeat. A bool mask is
/// refused. The call waits for them, and fails if one is out of range. A row that the key lacks is listed with
/// zeros, unless the key has no rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStorePullRowSparse(
    handle: KVStoreHandle,
    num: u32,
    keys: *const c_int,
    vals: *mut NDArrayHandle,
    row_ids: *const NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe { pull_rows(handle, (num, keys, vals), row_ids) })
}

/// As `MXKVStorePullRowSparse`, with string keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStorePullRowSparseEx(
    handle: KVStoreHandle,
    num: u32,
    keys: *mut StrPtr,
    vals: *mut NDArrayHandle,
    row_ids: *const NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe { pull_rows(handle, (num, keys, vals), row_ids) })
}

/// `MXKVStorePush` of `vals`, and then `MXKVStorePull` into `outs`. The two may share memory: every value is
/// read before any output is written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStorePushPull(
    handle: KVStoreHandle,
    vnum: u32,
    vkeys: *const c_int,
    onum: u32,
    okeys: *const c_int,
    vals: *mut NDArrayHandle,
    outs: *mut NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe {
        STORES.get(handle)?.push_pull(values_and_outputs((vnum, vkeys, vals), (onum, okeys, outs)))
    })
}

/// As `MXKVStorePushPull`, with string keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStorePushPullEx(
    handle: KVStoreHandle,
    vnum: u32,
    vkeys: *mut StrPtr,
    onum: u32,
    okeys: *mut StrPtr,
    vals: *mut NDArrayHandle,
    outs: *mut NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe {
        STORES.get(handle)?.push_pull(values_and_outputs((vnum, vkeys, vals), (onum, okeys, outs)))
    })
}

/// `MXKVStoreInit` with `vals`, and then `MXKVStorePull` into `outs`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreBroadcast(
    handle: KVStoreHandle,
    vnum: u32,
    vkeys: *const c_int,
    onum: u32,
    okeys: *const c_int,
    vals: *mut NDArrayHandle,
    outs: *mut NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe {
        STORES.get(handle)?.broadcast(values_and_outputs((vnum, vkeys, vals), (onum, okeys, outs)))
    })
}

/// As `MXKVStoreBroadcast`, with string keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreBroadcastEx(
    handle: KVStoreHandle,
    vnum: u32,
    vkeys: *mut StrPtr,
    onum: u32,
    okeys: *mut StrPtr,
    vals: *mut NDArrayHandle,
    outs: *mut NDArrayHandle,
    #[expect(unused_variables)] priority: c_int,
) -> c_int {
    // SAFETY: each list is NULL or has as many items as its count says.
    guard_as(Category::Store, || unsafe {
        STORES.get(handle)?.broadcast(values_and_outputs((vnum, vkeys, vals), (onum, okeys, outs)))
    })
}

/// Sums each dense array of `vals` over the ranks, into the array at the same position of `outs`, which may be itself.
///
/// It has no key, and no updater or optimizer sees it. Every rank must call it, with the same shapes and dtypes in the
/// same order, and all get the same bits. With one rank it copies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreAllReduce(
    handle: KVStoreHandle,
    num: u32,
    vals: *const NDArrayHandle,
    outs: *const NDArrayHandle,
) -> c_int {
    guard_as(Category::Store, || {
        // SAFETY: each list is NULL or has `num` items.
        let read = |handles, name| unsafe { arrays(handles, num, name, |array| Ok(array.clone())) };
        let pairs = read(vals, "vals").and_then(|vals| Ok(vals.into_iter().zip(read(outs, "outs")?).collect()));
        STORES.get(handle)?.all_reduce(pairs)
    })
}
