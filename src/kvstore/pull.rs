//! Pulls: copies of stored values, whole or by rows.

use super::aliases::Aliases;
use super::keys::CheckedArray;
use crate::error::{Result, ensure};
use crate::interrupt;
use crate::kernels::sparse::Rows;
use crate::ndarray::sparse::{Entries, distinct_rows};
use crate::ndarray::{Array, Dense, Sparse, StorageType};

/// Gives each output its key's value, in the output's own storage type.
pub fn whole(outputs: &[CheckedArray], aliases: &Aliases) -> Result<()> {
    let mut contents = Vec::new();
    for CheckedArray { entry, array, label } in outputs {
        if let Array::Sparse(output) = array {
            let entries = entry.value().to_entries(output.format(), output.context());
            contents.push((output, entries.map_err(|error| error.about(label))?));
        }
    }
    replace_all(contents)?;
    for CheckedArray { entry, array, .. } in outputs {
        if let Array::Dense(output) = array {
            aliases.write_in_order(output, || array.copy_from(&entry.value()))?;
        }
    }
    Ok(())
}

/// Gives each output the rows of its key's value that the ids at the same position name.
pub fn rows(outputs: &[CheckedArray], row_ids: &[Dense]) -> Result<()> {
    let (mut contents, mut last) = (Vec::new(), None::<(&Dense, i64, Rows)>);
    for (CheckedArray { entry, array, label }, ids) in outputs.iter().zip(row_ids) {
        let (stored, found) = (entry.value(), array.storage_type());
        let (key, held) = (&entry.key, stored.storage_type());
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
        contents.push((output, stored.sparse()?.entries()?.retain(&wanted, output.context())?));
        last = Some((ids, bound, wanted));
    }
    replace_all(contents)
}

/// Replaces the entries of all outputs or of none: everything that can fail comes before the first change.
fn replace_all(contents: Vec<(&Sparse, Entries)>) -> Result<()> {
    contents.iter().try_for_each(|(output, _)| output.prepare_to_write())?;
    interrupt::suppressed(|| contents.into_iter().try_for_each(|(output, entries)| output.replace(entries)))
}
