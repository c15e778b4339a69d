//! The C functions of embedding tables.

use std::ffi::{c_char, c_int, c_void};

use super::args::{OutPtr, StrPtr, list, settings};
use super::errors::{guard, guard_as};
use super::returned::{keep_text, result_buffer};
use super::tables::ARRAYS;
use super::types::{CBool, NDArrayHandle};
use crate::error::{Error, ErrorKind, Result};
use crate::handle::{Handle, declare_table};
use crate::ndarray::Dense;
use crate::observe::Category;
use crate::table::{Lookup, Options, Pooling, Query, Table};

/// An embedding table. Whoever is given one frees it once, with `MXTableFree`.
pub type TableHandle = *mut c_void;
/// What an update needs to know of a look-up. Whoever is given one frees it once, with `MXTableLookupFree`.
pub type TableLookupHandle = *mut c_void;

declare_table!(static TABLES: Table as Table);
declare_table!(static LOOKUPS: Lookup as TableLookup);

pub fn live_handles() -> impl Iterator<Item = Handle> {
    TABLES.live().chain(LOOKUPS.live())
}

/// The numbers of a table.
#[repr(C)]
pub struct MXTableInfo {
    /// The number of elements in a row.
    pub dim: i64,
    /// The number of rows that this process holds.
    pub num_rows: u64,
    /// The number of updates so far.
    pub steps: u64,
    /// This process's number among those that share the table, from 0.
    pub rank: c_int,
    pub group_size: c_int,
}

fn dense(handle: NDArrayHandle, name: &str) -> Result<Dense> {
    ARRAYS.get(handle).and_then(|array| array.dense().cloned()).map_err(|error| error.about(name))
}

fn optional_dense(handle: NDArrayHandle, name: &str) -> Result<Option<Dense>> {
    (!handle.is_null()).then(|| dense(handle, name)).transpose()
}

/// Makes a table that maps 64-bit ids to rows of `dim` float32, and holds only the rows that were updated or set. Free
/// `*out` with `MXTableFree`. Its optimizer is "sgd" until you set another.
///
/// The options are text. A row starts as normally distributed numbers with the deviation init_std (default 1), which
/// depend on seed (default 0) and its id alone. With num_ids, an id must be at least 0 and less than that. The row of
/// padding_id starts as zeros, is never updated, and is left out of bags.
///
/// With `sharded`, each row is held by one rank of an MPI job, as for a store of type "dist_sync". Every rank must then
/// make the same calls in the same order to create the table, look up, update, set rows, save, load, export and import.
/// Each returns once the ranks have met, and an error in one rank's arguments fails it on all. With the option
/// mean_over_ranks, an update takes the mean of the ranks' gradients, and not their sum.
///
/// Rows are on the host, but the arrays of a call may have any layout and device. A call waits for its inputs and runs
/// on the calling thread. Calls on one table run one at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXTableCreate(
    dim: i64,
    sharded: CBool,
    num_params: u32,
    keys: *mut StrPtr,
    vals: *mut StrPtr,
    out: OutPtr<TableHandle>,
) -> c_int {
    guard_as(Category::Store, || {
        let result = out.check("out").and_then(|out| Ok((out, TABLES.reserve()?)));
        // SAFETY: each list is NULL or has `num_params` items.
        let options = unsafe { settings(num_params, keys, vals) }.and_then(|given| Options::new(dim, &given));
        let table = Table::new(status_of(&result).and(options), sharded.get())?;
        result.map(|(out, slot)| out.set(slot.fill(table).into()))
    })
}

/// The outcome of checking a call's result pointers. A table is told it, so that all ranks fail together.
fn status_of<T>(result: &Result<T>) -> Result<()> {
    result.as_ref().map(drop).map_err(Clone::clone)
}

/// Ends a handle. NULL is accepted. It waits for no other rank. If they go on to use the table, that fails.
#[unsafe(no_mangle)]
pub extern "C" fn MXTableFree(handle: TableHandle) -> c_int {
    guard(|| TABLES.free(handle))
}

/// Gives a table's numbers. It involves no other rank.
#[unsafe(no_mangle)]
pub extern "C" fn MXTableGetInfo(handle: TableHandle, out: OutPtr<MXTableInfo>) -> c_int {
    guard(|| {
        out.set_with("out", || {
            let table = TABLES.get(handle)?;
            let ((rows, steps), dim) = (table.rows_and_steps()?, table.dim() as i64);
            let (rank, group_size) = (table.rank() as c_int, table.group_size() as c_int);
            Ok(MXTableInfo { dim, num_rows: rows as u64, steps, rank, group_size })
        })
    })
}

fn keep_description(json: String) -> Result<*const c_char> {
    keep_text(result_buffer!(), json)
}

/// Gives a table's options, its optimizer with all settings, and its counts of steps, as JSON. The text is valid until
/// this thread next calls this function or `MXTableExport`. It involves no other rank.
#[unsafe(no_mangle)]
pub extern "C" fn MXTableDescribe(handle: TableHandle, out: OutPtr<*const c_char>) -> c_int {
    guard(|| out.set_with("out", || keep_description(TABLES.get(handle)?.describe()?)))
}

/// Chooses the optimizer, with the names and settings of `MXKVStoreSetOptimizer`. A table also has "rowwise_adagrad",
/// which takes the settings of "adagrad" and keeps one number for each row.
///
/// Setting the same optimizer again, as with a new learning rate, keeps its state and the settings that are not named.
/// An optimizer with another kind of state starts afresh. Every rank must set the same before the next update.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXTableSetOptimizer(
    handle: TableHandle,
    name: StrPtr,
    num_params: u32,
    keys: *mut StrPtr,
    vals: *mut StrPtr,
) -> c_int {
    // SAFETY: each list is NULL or has `num_params` items.
    guard(|| TABLES.get(handle)?.set_optimizer(name.to_str("name")?, &unsafe { settings(num_params, keys, vals) }?))
}

/// Writes the rows of `ids` to `out`, a floating-point array. It adds no row to the table.
///
/// `ids` has an integer dtype, and may be empty. `pooling` is an `MXPooling`. Without pooling, `out` has the shape of
/// `ids` and then the row's axis. With pooling, it has a row for each bag, which is zeros for an empty bag. `offsets`
/// says where each bag starts in `ids`, which then has one axis. If it is NULL, the last axis of `ids` is a bag.
/// `weights` is NULL, or in a sum has a factor for each id.
///
/// `lookup` is NULL for inference. To train, give `*lookup` to `MXTableUpdate`, and free it with `MXTableLookupFree`.
#[unsafe(no_mangle)]
pub extern "C" fn MXTableLookup(
    handle: TableHandle,
    ids: NDArrayHandle,
    offsets: NDArrayHandle,
    weights: NDArrayHandle,
    pooling: c_int,
    out: NDArrayHandle,
    lookup: OutPtr<TableLookupHandle>,
) -> c_int {
    guard_as(Category::Store, || {
        let result = lookup.optional().map(|out| Ok((out, LOOKUPS.reserve()?))).transpose();
        let arguments = status_of(&result).and_then(|()| {
            let (ids, pooling) = (dense(ids, "ids")?, Pooling::from_flag(pooling)?);
            let (offsets, weights) = (optional_dense(offsets, "offsets")?, optional_dense(weights, "weights")?);
            Ok((Query { ids, offsets, weights, pooling }, dense(out, "out")?))
        });
        let lookup = TABLES.get(handle)?.lookup(arguments)?;
        if let Some((out, slot)) = result? {
            out.set(slot.fill(lookup).into());
        }
        Ok(())
    })
}

/// Ends a handle. NULL is accepted.
#[unsafe(no_mangle)]
pub extern "C" fn MXTableLookupFree(lookup: TableLookupHandle) -> c_int {
    guard(|| LOOKUPS.free(lookup))
}

/// Runs one step of the optimizer on the rows of some look-ups, and adds those rows that the table lacks.
///
/// `grads[i]` is the gradient of the result of `lookups[i]`. A row's gradients are summed over the look-ups and over
/// the ranks, and applied once. Every rank names the same look-ups, in any order, even one in which it had no ids.
/// A row whose gradient is infinite or NaN is left as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXTableUpdate(
    handle: TableHandle,
    num: u32,
    lookups: *const TableLookupHandle,
    grads: *const NDArrayHandle,
) -> c_int {
    guard_as(Category::Store, || {
        let pin = |(i, (&lookup, &grad)): (usize, (&TableLookupHandle, &NDArrayHandle))| {
            let lookup = LOOKUPS.get(lookup).map_err(|error| error.about(format_args!("lookups[{i}]")))?;
            Ok((lookup, dense(grad, &format!("grads[{i}]"))?))
        };
        // SAFETY: each list is NULL or has `num` items.
        let lists = unsafe { list(lookups, num, "lookups").and_then(|all| Ok((all, list(grads, num, "grads")?))) };
        let pinned =
            lists.and_then(|(all, grads)| all.iter().zip(grads).enumerate().map(pin).collect::<Result<Vec<_>>>());
        let arguments = pinned.as_ref().map(|all| all.iter().map(|(lookup, grad)| (&**lookup, grad.clone())).collect());
        TABLES.get(handle)?.update(arguments.map_err(Clone::clone))
    })
}

/// Sets the rows of `ids`, and leaves their optimizer state. `rows` has the shape of `ids` and then the row's axis.
///
/// Any rank may give any ids. Where an id repeats, the last row of the last rank stays.
#[unsafe(no_mangle)]
pub extern "C" fn MXTableSetRows(handle: TableHandle, ids: NDArrayHandle, rows: NDArrayHandle) -> c_int {
    guard_as(Category::Store, || {
        TABLES.get(handle)?.set_rows(dense(ids, "ids").and_then(|ids| Ok((ids, dense(rows, "rows")?))))
    })
}

/// Saves the rows, their state, the options, the optimizer and the counts of steps, as one safetensors file.
///
/// It needs a few MiB of memory, and an existing file stays whole until the new one is. Every rank names the same path,
/// and rank 0 writes it.
#[unsafe(no_mangle)]
pub extern "C" fn MXTableSaveCheckpoint(handle: TableHandle, fname: StrPtr) -> c_int {
    guard_as(Category::Store, || TABLES.get(handle)?.save(fname.path("fname")))
}

/// Replaces all that `MXTableSaveCheckpoint` saves with the content of a checkpoint, from any number of ranks.
///
/// The table must have the same dim and padding_id, and keeps its num_ids and mean_over_ranks. Every rank names the
/// same path, and rank 0 reads it.
#[unsafe(no_mangle)]
pub extern "C" fn MXTableLoadCheckpoint(handle: TableHandle, fname: StrPtr) -> c_int {
    guard_as(Category::Store, || TABLES.get(handle)?.load(fname.path("fname")))
}

/// Gives every rank a copy of the whole table: what `MXTableDescribe` gives, and three new host arrays for you to free.
///
/// `*ids` is int64, and in no particular order. `*rows` and `*state` have a row of float32 for each id.
#[unsafe(no_mangle)]
pub extern "C" fn MXTableExport(
    handle: TableHandle,
    description: OutPtr<*const c_char>,
    ids: OutPtr<NDArrayHandle>,
    rows: OutPtr<NDArrayHandle>,
    state: OutPtr<NDArrayHandle>,
) -> c_int {
    guard_as(Category::Store, || {
        let results = description.check("description").and_then(|description| {
            let arrays = [(ids, "ids"), (rows, "rows"), (state, "state")].into_iter();
            let arrays = arrays.map(|(out, name)| Ok((out.check(name)?, ARRAYS.reserve()?)));
            Ok((description, arrays.collect::<Result<Vec<_>>>()?))
        });
        let (json, arrays) = TABLES.get(handle)?.export(status_of(&results))?;
        let (description, outs) = results?;
        description.set(keep_description(json)?);
        outs.into_iter().zip(arrays).for_each(|((out, slot), array)| out.set(slot.fill(array.into()).into()));
        Ok(())
    })
}

/// As `MXTableLoadCheckpoint`, from what `MXTableExport` gave. The arguments of rank 0 count.
#[unsafe(no_mangle)]
pub extern "C" fn MXTableImport(
    handle: TableHandle,
    description: StrPtr,
    ids: NDArrayHandle,
    rows: NDArrayHandle,
    state: NDArrayHandle,
) -> c_int {
    guard_as(Category::Store, || {
        let arrays = || -> Result<_> { Ok([dense(ids, "ids")?, dense(rows, "rows")?, dense(state, "state")?]) };
        TABLES.get(handle)?.import(description.to_str("description").and_then(|json| Ok((json, arrays()?))))
    })
}

/// Takes this rank's turn in whichever call the other ranks make next on a table, and fails it with `message` and the
/// `MXErrorKind` `kind`. With a NULL handle, that call is the creation of a sharded table.
///
/// It is for a binding that has refused a call's arguments, and always returns -1.
#[unsafe(no_mangle)]
pub extern "C" fn MXTableFailCall(handle: TableHandle, kind: c_int, message: StrPtr) -> c_int {
    guard_as(Category::Store, || {
        let error = Error::new(ErrorKind::of_failure(kind), message.to_failure());
        if handle.is_null() { Table::new(Err(error), true).map(drop) } else { TABLES.get(handle)?.fail_call(error) }
    })
}
