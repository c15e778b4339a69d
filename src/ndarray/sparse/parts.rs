//! Makes, reads and sets a sparse array's parts one by one, as MXNet's callers do: the values, and the aux arrays.

use std::sync::Arc;

use super::ids::read_ids;
use super::index::{array_of, unsorted_error};
use super::{Entries, Format, Index, Parts, Sparse};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels;
use crate::layout::{Dims, checked_size};
use crate::ndarray::{Dense, compute_now};

impl Sparse {
    /// Allocates zeroed aux arrays of the given dtypes and shapes, and one uninitialized value for each index.
    pub fn with_capacity(
        format: Format,
        shape: &[i64],
        scalar: Scalar,
        context: Context,
        aux: &[(Scalar, Dims)],
    ) -> Result<Self> {
        format.check(shape, scalar)?;
        format.check_aux_count(aux.len())?;
        let count = checked_size(&aux[aux.len() - 1].1)?;
        if aux.iter().all(|(scalar, shape)| *scalar == Scalar::Int64 && shape[..] == [0]) {
            return Self::zeros(format, shape, scalar, context);
        }
        let values = Dense::empty(&format.values_shape(shape, count), scalar, context)?;
        let aux = aux.iter().map(|(scalar, shape)| zeros(shape, *scalar, context)).collect::<Result<_>>()?;
        Self::from_unchecked_parts(format, shape, values, aux)
    }

    /// Makes an array that shares the parts. Checks their ranks, dtypes and devices, but not their lengths or elements.
    pub fn from_unchecked_parts(format: Format, shape: &[i64], values: Dense, mut aux: Vec<Dense>) -> Result<Self> {
        format.check(shape, values.scalar()?)?;
        format.check_aux_count(aux.len())?;
        for (number, array) in aux.iter().enumerate() {
            format.check_aux(number, array)?;
            let (name, here, there) = (format.aux_names()[number], array.context(), values.context());
            ensure!(array.is_accessible_from(there), Value, "{name} is on {here}, but the values are on {there}");
        }
        if format == Format::Csr && aux.iter().all(|array| array.layout().is_empty()) {
            // MXNet gives a matrix that was never written an empty indptr, which means that all rows are empty.
            aux[0] = zeros(&[shape[0].saturating_add(1)], aux[0].scalar()?, values.context())?;
        }
        Self::new(format, shape, Parts { values, index: Index::Unchecked(aux) })
    }

    /// Checks the parts, and shares them if the indices ascend. Otherwise sorts a copy, and sums repeated entries.
    pub fn from_parts(format: Format, shape: &[i64], values: Dense, aux: Vec<Dense>) -> Result<Self> {
        let aux = aux.iter().map(without_floats).collect::<Result<_>>()?;
        let array = Self::from_unchecked_parts(format, shape, values, aux)?;
        let parts = array.parts();
        let Err(unsorted) = parts.index.read(format, shape, &parts.values)? else { return Ok(array) };
        Self::from_entries(format, shape, Entries::coalesce(&unsorted, &parts.values)?)
    }

    /// A consistent snapshot of the values and the aux arrays, unchecked. The caller must not write to them.
    pub fn to_parts(&self) -> Result<(Dense, Vec<Dense>)> {
        let parts = self.written_parts()?;
        Ok((parts.values.clone(), self.aux_of(&parts)?))
    }

    fn aux_of(&self, parts: &Parts) -> Result<Vec<Dense>> {
        parts.index.arrays(self.format(), self.shape(), self.context())
    }

    pub fn aux_scalar(&self, number: i64) -> Result<Scalar> {
        let number = self.format().check_aux_number(number)?;
        self.parts().index.aux_arrays().get(number).map_or(Ok(Scalar::Int64), Dense::scalar)
    }

    pub fn copy_of_aux(&self, number: i64) -> Result<Dense> {
        let (number, parts) = (self.format().check_aux_number(number)?, self.written_parts()?);
        match parts.index.aux_arrays().get(number) {
            Some(shared) => shared.duplicate(self.context()),
            None => Ok(self.aux_of(&parts)?.swap_remove(number)),
        }
    }

    /// An aux array that stays a part until the sparse array's next write. The index becomes unchecked, since the
    /// caller may write to the view.
    pub fn view_of_aux(&self, number: i64) -> Result<Dense> {
        let number = self.format().check_aux_number(number)?;
        let parts = self.change_parts(|_, _| ())?;
        Ok(parts.index.aux_arrays()[number].clone())
    }

    /// Replaces the values, or an aux array, with a copy of `source` in that part's dtype, and waits for the copy.
    pub fn set_part(&self, aux_number: Option<i64>, source: &Dense) -> Result<()> {
        let number = aux_number.map(|number| self.format().check_aux_number(number)).transpose()?;
        let scalar = aux_number.map_or(Ok(self.scalar()), |number| self.aux_scalar(number))?;
        let current = self.values();
        let shape = match number {
            // As in MXNet, values that fill the room made for them may come in any shape.
            None if source.layout().size() == current.layout().size() && !current.layout().is_empty() => {
                current.shape()
            }
            _ => source.shape(),
        };
        let part = Dense::empty(shape, scalar, self.context())?;
        match number {
            Some(number) => self.format().check_aux(number, &part)?,
            None => self.format().check_values(self.shape(), &part)?,
        }
        let source = if number.is_some() { without_floats(source)? } else { source.clone() };
        if number.is_some() {
            check_narrowing(&source, scalar)?;
        }
        part.assign_now(&converted(&source, scalar)?)?;
        self.prepare_to_write()?;
        self.change_parts(|values, aux| *number.map_or(values, |number| &mut aux[number]) = part.clone())?;
        Ok(())
    }

    /// Converts the index to unchecked aux arrays and applies `change`, atomically with respect to other writes.
    fn change_parts(&self, change: impl Fn(&mut Dense, &mut [Dense])) -> Result<Arc<Parts>> {
        loop {
            let before = self.parts();
            let (mut values, mut aux) = (before.values.clone(), self.aux_of(&before)?);
            change(&mut values, &mut aux);
            let after = Arc::new(Parts { values, index: Index::Unchecked(aux) });
            if Arc::ptr_eq(&self.0.parts.compare_and_swap(&before, after.clone()), &before) {
                return Ok(after);
            }
        }
    }

    /// Checks that the parts' lengths agree and, if `fully`, that the indices are in range and in order.
    pub fn check_format(&self, fully: bool) -> Result<()> {
        let parts = self.written_parts()?;
        if fully {
            let rows = parts.index.read(self.format(), self.shape(), &parts.values)?;
            return rows.map(drop).map_err(|unsorted| unsorted_error(self.format(), self.shape(), &unsorted));
        }
        parts.index.check_lengths(self.format(), self.shape(), &parts.values)
    }
}

fn zeros(shape: &[i64], scalar: Scalar, context: Context) -> Result<Dense> {
    ensure!(scalar.is_integer(), Type, "an aux array cannot have dtype {scalar}; use int64 or another integer type");
    Dense::zeros(shape, scalar, context)
}

/// Converts float indices, which MXNet's programs often hold, to int64. A plain cast would turn NaN into row 0.
fn without_floats(indices: &Dense) -> Result<Dense> {
    if !indices.scalar()?.is_float() {
        return Ok(indices.clone());
    }
    let list = read_ids(indices, i64::MAX, "stored index", |ids| ids.list())?;
    array_of(&list, indices.context())?.reshape(indices.shape())
}

/// Checks that the indices fit `scalar`. A narrowing cast could wrap a bad index into one that passes later checks.
fn check_narrowing(indices: &Dense, scalar: Scalar) -> Result<()> {
    if indices.scalar()? == scalar || scalar.size() == size_of::<i64>() {
        return Ok(());
    }
    read_ids(indices, 1 << scalar.digits(), "stored index", |ids| ids.list().map(drop))
}

/// Casts `source` to `scalar`, on the host.
fn converted(source: &Dense, scalar: Scalar) -> Result<Dense> {
    let from = source.scalar()?;
    if from == scalar {
        return Ok(source.clone());
    }
    ensure!(from.is_mxnet(), Type, "the source has dtype {from}, which cannot be converted to {scalar}");
    let copy = Dense::empty(source.shape(), scalar, Context::CPU)?;
    compute_now(&[&*source.contiguous_on(Context::CPU)?], &[&copy], |from, to| {
        kernels::cast(&from[0], &to[0]);
        Ok(())
    })?;
    Ok(copy)
}
