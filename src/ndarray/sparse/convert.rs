//! Converts and copies arrays between the dense, row-sparse and CSR storage types.

use super::{Entries, Format, Sparse};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::kernels::sparse::{Rows, list_for, list_of};
use crate::ndarray::{Array, Dense};

impl Dense {
    /// A contiguous array of zeros, made by densifying an empty set of entries. On a GPU, the dtype must be MXNet's.
    pub fn zeros(shape: &[i64], scalar: Scalar, context: Context) -> Result<Self> {
        let array = Self::empty(shape, scalar, context)?;
        let none = Entries { rows: Rows::first(0), values: Self::empty(&[0], scalar, context)? };
        none.scatter_into(&array.reshape(&[array.layout().size() as i64])?)?;
        Ok(array)
    }
}

impl Sparse {
    /// Fills a dense array of this shape and dtype, on any device.
    pub fn copy_into(&self, target: &Dense) -> Result<()> {
        if !target.layout().is_contiguous() {
            return target.copy_from(&self.to_dense(target.context())?);
        }
        self.entries()?.scatter_into(&target.reshape(&self.format().table_shape(self.shape()))?)
    }

    pub fn to_dense(&self, context: Context) -> Result<Dense> {
        let dense = Dense::empty(self.shape(), self.scalar(), context)?;
        self.copy_into(&dense)?;
        Ok(dense)
    }
}

impl Array {
    /// Copies to `context` the entries that `format` would store. Zeros are dropped unless the array has that format.
    pub fn to_entries(&self, format: Format, context: Context) -> Result<Entries> {
        format.check(self.shape(), self.dtype().scalar()?)?;
        match self {
            Self::Dense(dense) => {
                Entries::nonzero(&dense.reshape_or_copy(&format.table_shape(dense.shape()))?, context)
            }
            Self::Sparse(sparse) if sparse.format() == format => {
                let entries = sparse.entries()?;
                entries.select(&entries.rows, context)
            }
            Self::Sparse(sparse) => match format {
                Format::Csr => rows_to_elements(&sparse.entries()?, sparse.shape()[1], context),
                Format::RowSparse => elements_to_rows(&sparse.entries()?, sparse.shape()[1], context),
            },
        }
    }

    /// A copy on `context`, of the same storage type.
    pub fn duplicate(&self, context: Context) -> Result<Self> {
        match self {
            Self::Dense(dense) => dense.duplicate(context).map(Self::Dense),
            Self::Sparse(sparse) => {
                let entries = self.to_entries(sparse.format(), context)?;
                Sparse::from_entries(sparse.format(), sparse.shape(), entries).map(Self::Sparse)
            }
        }
    }

    /// Copies from an array of the same shape and dtype, whatever the storage types and devices.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        match (self, source) {
            (Self::Dense(target), Self::Dense(source)) => target.copy_from(source),
            (Self::Dense(target), Self::Sparse(source)) => source.copy_into(target),
            (Self::Sparse(target), _) => target.replace(source.to_entries(target.format(), target.context())?),
        }
    }
}

/// The CSR entries of a row-sparse matrix that is `width` wide.
fn rows_to_elements(stored: &Entries, width: i64, context: Context) -> Result<Entries> {
    let flat = stored.values.reshape_or_copy(&[stored.values.layout().size() as i64])?;
    let Entries { rows: nonzero, values } = Entries::nonzero(&flat, context)?;
    let places =
        nonzero.coordinates(width).map(|(position, column)| stored.rows.at(position as usize) * width + column);
    Ok(Entries { rows: Rows::from_ascending(list_of(places)?), values })
}

/// The row-sparse entries of a CSR matrix that is `width` wide.
fn elements_to_rows(stored: &Entries, width: i64, context: Context) -> Result<Entries> {
    let Entries { rows: nonzero, values } = Entries::nonzero(&stored.values, context)?;
    let (mut rows, mut places) = (list_for(nonzero.len())?, list_for(nonzero.len())?);
    for place in nonzero.iter().map(|position| stored.rows.at(position as usize)) {
        if rows.last() != Some(&(place / width)) {
            rows.push(place / width);
        }
        places.push((rows.len() as i64 - 1) * width + place % width);
    }
    rows.shrink_to_fit();
    let table = Dense::empty(&[rows.len() as i64, width], values.scalar()?, context)?;
    let flat = table.reshape(&[table.layout().size() as i64])?;
    Entries { rows: Rows::from_ascending(places), values }.scatter_into(&flat)?;
    Ok(Entries { rows: Rows::from_ascending(rows), values: table })
}
