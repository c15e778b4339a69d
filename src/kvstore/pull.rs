//! Pulls: copies of stored values, whole or by rows.

use super::aliases::Aliases;
use super::entry::{Entry, Value};
use super::keys::CheckedArray;
use crate::error::{Result, ensure};
use crate::interrupt;
use crate::kernels::sparse::Rows;
use crate::lock::Lock;
use crate::ndarray::sparse::{Entries, distinct_rows};
use crate::ndarray::{Array, Dense, Sparse, StorageType};

/// Gives each output its key's value, in the output's own storage type.
pub fn whole(outputs: &[CheckedArray], aliases: &Aliases, lock: &Lock) -> Result<()> {
    let value_of = |entry: &Entry| entry.read_value(lock, |value| value.to_array(&entry.shape));
    let mut contents = Vec::new();
    for CheckedArray { entry, array, label } in outputs {
        if let Array::Sparse(output) = array {
            let entries = value_of(entry)?.to_entries(output.format(), output.context());
            contents.push((output, entries.map_err(|error| error.about(label))?));
        }
    }
    replace_all(contents)?;
    for CheckedArray { entry, array, .. } in outputs {
        if let Array::Dense(output) = array {
            aliases.write_in_order(output, || array.copy_from(&value_of(entry)?))?;
        }
    }
    Ok(())
}

/// Gives each output the rows of its key's value that the ids at the same position name.
pub fn rows(outputs: &[CheckedArray], row_ids: &[Dense], lock: &Lock) -> Result<()> {
    let (mut contents, mut last) = (Vec::new(), None::<(&Dense, i64, Rows)>);
    for (CheckedArray { entry, array, label }, ids) in outputs.iter().zip(row_ids) {
        let (key, held, found) = (&entry.key, entry.value().storage_type(), array.storage_type());
        ensure!(held == StorageType::RowSparse, Type, "key {key} is {held}, but rows are pulled only from row_sparse");
        ensure!(found == StorageType::RowSparse, Type, "{label} is {found}, but it must be row_sparse");
        let (output, bound) = (array.sparse()?, entry.shape[0]);
        // Outputs often share one array of ids.
        let wanted = match last {
            Some((same, same_bound, wanted))
                if same_bound == bound && same.is_same_array(ids) && same.dtype() == ids.dtype() =>
            {
                wanted
            }
            _ => distinct_rows(ids, bound).map_err(|error| error.about(label))?,
        };
        let select = |value: &Value| match value {
            Value::Plain(array) => array.sparse()?.entries()?.retain(&wanted, output.context()),
            // As in `retain`, a key that stores no rows gives none.
            Value::Packed(packed) if packed.used()?.shape()[0] == 0 => packed.select(&Rows::first(0), output.context()),
            Value::Packed(packed) => packed.select(&wanted, output.context()),
        };
        contents.push((output, entry.read_value(lock, select)?));
        last = Some((ids, bound, wanted));
    }
    replace_all(contents)
}

/// Replaces the entries of all outputs or of none: everything that can fail comes before the first change.
fn replace_all(contents: Vec<(&Sparse, Entries)>) -> Result<()> {
    contents.iter().try_for_each(|(output, _)| output.prepare_to_write())?;
    interrupt::suppressed(|| contents.into_iter().try_for_each(|(output, entries)| output.replace(entries)))
}
