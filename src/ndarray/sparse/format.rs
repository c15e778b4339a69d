//! Describes the two sparse formats, and checks the shapes and dtypes of their parts.
//!
//! Both store some rows of a table. A row-sparse array is that table itself. A CSR matrix is a table with one row for
//! each of its elements, in row-major order, so the same kernels serve both.

use std::fmt::{self, Display};

use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure, error};
use crate::layout::{Dims, Tuple, checked_size};
use crate::ndarray::{Dense, StorageType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    RowSparse,
    Csr,
}

impl Format {
    pub fn from_flag(flag: i32) -> Result<Self> {
        let format = [Self::RowSparse, Self::Csr].into_iter().find(|it| it.storage_type() as i32 == flag);
        format.ok_or_else(|| error!(Type, "storage_type is {flag}; use 1 (row_sparse) or 2 (csr)"))
    }

    pub fn storage_type(self) -> StorageType {
        match self {
            Self::RowSparse => StorageType::RowSparse,
            Self::Csr => StorageType::Csr,
        }
    }

    /// The names of the index arrays, which MXNet calls aux arrays, in MXNet's order.
    pub fn aux_names(self) -> &'static [&'static str] {
        match self {
            Self::RowSparse => &["indices"],
            Self::Csr => &["indptr", "indices"],
        }
    }

    pub fn check_aux_count(self, count: usize) -> Result<()> {
        let (needed, names) = (self.aux_names().len(), self.aux_names().join(", "));
        ensure!(count == needed, Value, "num_aux is {count}, but a {self} array has {needed} ({names})");
        Ok(())
    }

    pub(super) fn check_aux_number(self, number: i64) -> Result<usize> {
        match (self, number) {
            (_, 0) | (Self::Csr, 1) => Ok(number as usize),
            (Self::RowSparse, _) => bail!(Index, "i is {number}, but a row_sparse array has only 0 (indices)"),
            (Self::Csr, _) => bail!(Index, "i is {number}, but a csr array has only 0 (indptr) and 1 (indices)"),
        }
    }

    pub fn check(self, shape: &[i64], scalar: Scalar) -> Result<()> {
        checked_size(shape)?;
        let (fits, needed) = match self {
            Self::RowSparse => (!shape.is_empty(), "at least 1 axis"),
            Self::Csr => (shape.len() == 2, "2 axes"),
        };
        ensure!(fits, Value, "the shape is {}, but a {self} array has {needed}", Tuple(shape));
        ensure!(scalar.is_mxnet(), Type, "a {self} array cannot have dtype {scalar}; use one of MXNet's");
        Ok(())
    }

    /// How many leading axes the index covers. Together they number the rows of the table.
    pub fn depth(self) -> usize {
        match self {
            Self::RowSparse => 1,
            Self::Csr => 2,
        }
    }

    /// The number of table rows for each index of the first axis: 1 for row-sparse, and the column count for CSR.
    pub fn pitch(self, shape: &[i64]) -> i64 {
        shape[1..self.depth()].iter().product()
    }

    /// The number of rows of the table, for a checked shape.
    pub fn table_rows(self, shape: &[i64]) -> i64 {
        shape[0] * self.pitch(shape)
    }

    /// The shape of the whole table.
    pub fn table_shape(self, shape: &[i64]) -> Dims {
        self.values_shape(shape, self.table_rows(shape) as usize)
    }

    /// The shape of `count` rows of the table.
    pub fn values_shape(self, shape: &[i64], count: usize) -> Dims {
        std::iter::once(count as i64).chain(shape[self.depth()..].iter().copied()).collect()
    }

    pub(super) fn check_values(self, shape: &[i64], values: &Dense) -> Result<()> {
        let count = values.shape().first().map_or(1, |count| *count as usize);
        let (found, needed) = (Tuple(values.shape()), self.values_shape(shape, count));
        ensure!(
            found.0 == &needed[..],
            Value,
            "the values have shape {found}, but {count} of a {self} array of shape {} would have {}",
            Tuple(shape),
            Tuple(&needed)
        );
        Ok(())
    }

    pub(super) fn check_aux(self, number: usize, aux: &Dense) -> Result<()> {
        let (name, scalar, shape) = (self.aux_names()[number], aux.scalar()?, aux.shape());
        ensure!(scalar.is_integer(), Type, "{name} has dtype {scalar}; use int64 or another integer type");
        ensure!(shape.len() == 1, Value, "{name} has shape {}, but it must have 1 axis", Tuple(shape));
        Ok(())
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.storage_type().fmt(f)
    }
}
