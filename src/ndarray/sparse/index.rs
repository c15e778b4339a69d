//! Holds and checks a sparse array's index, which says what rows of its table (see [`Format`]) are stored.

use super::Format;
use super::ids::read_ids;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Error, Result, ensure, error};
use crate::kernels::sparse::{Ids, Rows, list_for};
use crate::kernels::{self, View};
use crate::layout::Tuple;
use crate::ndarray::{Dense, compute_now};

#[derive(Clone)]
pub enum Index {
    /// A valid set of rows, kept on the host even for GPU values. No caller can reach it, so it stays valid.
    Checked(Rows),
    /// MXNet's aux arrays, which are integer vectors. A caller may write anything to them, so each use checks them.
    Unchecked(Vec<Dense>),
}

impl Index {
    pub fn aux_arrays(&self) -> &[Dense] {
        match self {
            Self::Checked(_) => &[],
            Self::Unchecked(aux) => aux,
        }
    }

    /// The aux arrays of an unchecked index, or new aux arrays on `context` for a checked index.
    pub fn arrays(&self, format: Format, shape: &[i64], context: Context) -> Result<Vec<Dense>> {
        let rows = match self {
            Self::Unchecked(aux) => return Ok(aux.clone()),
            Self::Checked(rows) => rows,
        };
        if format == Format::RowSparse {
            return Ok(vec![array_of(&rows.to_slice()?, context)?]);
        }
        let (mut indptr, mut columns) = (list_for(shape[0] as usize + 1)?, list_for(rows.len())?);
        for element in rows.iter() {
            indptr.resize((element / shape[1]) as usize + 1, columns.len() as i64);
            columns.push(element % shape[1]);
        }
        indptr.resize(shape[0] as usize + 1, columns.len() as i64);
        Ok(vec![array_of(&indptr, context)?, array_of(&columns, context)?])
    }

    /// Checks that the lengths of the index and the values agree, without reading any element.
    pub fn check_lengths(&self, format: Format, shape: &[i64], values: &Dense) -> Result<()> {
        let listed = match self {
            Self::Checked(rows) => rows.len() as i64,
            Self::Unchecked(aux) => aux[aux.len() - 1].shape()[0],
        };
        let stored = Tuple(values.shape());
        ensure!(listed == stored.0[0], Value, "there are {listed} indices, but the values have shape {stored}");
        if let (Format::Csr, [indptr, _]) = (format, self.aux_arrays()) {
            let (found, rows) = (indptr.shape()[0], shape[0]);
            ensure!(found - 1 == rows, Value, "indptr has {found} items, but it needs one more than the {rows} rows");
        }
        Ok(())
    }

    /// Reads the rows. The inner result is a set if they ascend, and otherwise the unsorted list. Any other fault in
    /// the index is the outer error.
    pub fn read(&self, format: Format, shape: &[i64], values: &Dense) -> Result<Result<Rows, Vec<i64>>> {
        self.check_lengths(format, shape, values)?;
        match self {
            Self::Checked(rows) => Ok(Ok(rows.clone())),
            Self::Unchecked(aux) if format == Format::RowSparse => {
                read_ids(&aux[0], shape[0], "row index", |ids| ids.ascending())
            }
            Self::Unchecked(aux) => {
                let elements = csr_elements(shape, &aux[0], &aux[1])?;
                let ascends = elements.is_sorted_by(|a, b| a < b);
                Ok(if ascends { Ok(Rows::from_ascending(elements)) } else { Err(elements) })
            }
        }
    }
}

/// The row-major position of each stored element.
fn csr_elements(shape: &[i64], indptr: &Dense, columns: &Dense) -> Result<Vec<i64>> {
    let list = |ids: Ids| ids.list();
    let (mut elements, count) = (read_ids(columns, shape[1], "column index", list)?, columns.shape()[0]);
    let indptr = read_ids(indptr, count + 1, "indptr item", list)?;
    let (first, last) = (indptr[0], indptr[indptr.len() - 1]);
    ensure!(
        (first, last) == (0, count),
        Value,
        "indptr runs from {first} to {last}, but it must run from 0 to the number of indices, {count}"
    );
    for (row, (&start, &end)) in (0..).zip(indptr.iter().zip(&indptr[1..])) {
        ensure!(start <= end, Value, "indptr falls from {start} to {end} at row {row}; it must never fall");
        elements[start as usize..end as usize].iter_mut().for_each(|column| *column += row * shape[1]);
    }
    Ok(elements)
}

/// The error for a list that does not ascend.
#[cold]
pub fn unsorted_error(format: Format, shape: &[i64], list: &[i64]) -> Error {
    let pair = list.windows(2).find(|pair| pair[0] >= pair[1]).expect("the list does not ascend");
    let fault = match format {
        Format::RowSparse => format!("row index {} follows {}", pair[1], pair[0]),
        Format::Csr => {
            let (row, before, after) = (pair[0] / shape[1], pair[0] % shape[1], pair[1] % shape[1]);
            format!("column index {after} follows {before} in row {row}")
        }
    };
    error!(
        Value,
        "{fault}, but indices must ascend with no repeats; MXNDArrayCreateSparseFromParts sorts and sums them"
    )
}

/// A new int64 vector.
pub fn array_of(items: &[i64], context: Context) -> Result<Dense> {
    let shape = [items.len() as i64];
    let array = Dense::empty(&shape, Scalar::Int64, if context.is_gpu() { Context::CPU } else { context })?;
    compute_now(&[], &[&array], |_, to| {
        kernels::copy(&View::from_slice(items, Scalar::Int64, array.layout()), &to[0]);
        Ok(())
    })?;
    if context.is_gpu() { array.duplicate(context) } else { Ok(array) }
}
