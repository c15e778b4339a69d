//! A sparse array as MXNet's callers see it: values and aux arrays, which are made, read and set one by one.

use std::sync::Arc;

use super::ids::read_ids;
use super::index::{array_of, disorder};
use super::{Entries, Format, Index, Parts, Sparse};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels;
use crate::layout::{Dims, checked_size};
use crate::ndarray::{Dense, compute_now};

impl Sparse {
    /// An array with room for the given aux arrays, which hold zeros, and for as many values, which are not set.
    pub fn with_room(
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

    /// Shares the parts. Their ranks, dtypes and devices are checked, but neither their lengths nor their elements.
    pub fn from_unchecked_parts(format: Format, shape: &[i64], values: Dense, mut aux: Vec<Dense>) -> Result<Self> {
        format.check(shape, values.scalar()?)?;
        format.check_aux_count(aux.len())?;
        for (number, array) in aux.iter().enumerate() {
            format.check_aux(number, array)?;
            let (name, here, there) = (format.aux_names()[number], array.context(), values.context());
            ensure!(array.is_near(there), Value, "{name} is on {here}, but the values are on {there}");
        }
        if format == Format::Csr && aux.iter().all(|array| array.layout().is_empty()) {
            // This is how MXNet holds a matrix that was never written.
            aux[0] = zeros(&[shape[0].saturating_add(1)], aux[0].scalar()?, values.context())?;
        }
        Self::new(format, shape, Parts { values, index: Index::Open(aux) })
    }

    /// Checks the parts, and shares them if the indices ascend. Else it sorts a copy, and sums what repeats.
    pub fn from_parts(format: Format, shape: &[i64], values: Dense, aux: Vec<Dense>) -> Result<Self> {
        let aux = aux.iter().map(without_floats).collect::<Result<_>>()?;
        let array = Self::from_unchecked_parts(format, shape, values, aux)?;
        let parts = array.parts();
        let Err(unsorted) = parts.index.read(format, shape, &parts.values)? else { return Ok(array) };
        Self::from_entries(format, shape, Entries::coalesce(&unsorted, &parts.values)?)
    }

    /// The values and the aux arrays of one moment, unchecked. They are only to be read.
    pub fn to_parts(&self) -> Result<(Dense, Vec<Dense>)> {
        let parts = self.written_parts()?;
        Ok((parts.values.clone(), self.aux_of(&parts)?))
    }

    fn aux_of(&self, parts: &Parts) -> Result<Vec<Dense>> {
        parts.index.arrays(self.format(), self.shape(), self.context())
    }

    pub fn aux_scalar(&self, number: i64) -> Result<Scalar> {
        let number = self.format().check_aux_number(number)?;
        self.parts().index.open_arrays().get(number).map_or(Ok(Scalar::Int64), Dense::scalar)
    }

    pub fn copy_of_aux(&self, number: i64) -> Result<Dense> {
        let (number, parts) = (self.format().check_aux_number(number)?, self.written_parts()?);
        match parts.index.open_arrays().get(number) {
            Some(shared) => shared.duplicate(self.context()),
            None => Ok(self.aux_of(&parts)?.swap_remove(number)),
        }
    }

    /// An aux array that stays this array's until its next write. From now on the index is checked at each use.
    pub fn view_of_aux(&self, number: i64) -> Result<Dense> {
        let number = self.format().check_aux_number(number)?;
        let parts = self.change_parts(|_, _| ())?;
        Ok(parts.index.open_arrays()[number].clone())
    }

    /// Replaces the values, or an aux array, with a copy of `source` in that part's dtype. It is done on return.
    pub fn set_part(&self, aux_number: Option<i64>, source: &Dense) -> Result<()> {
        let number = aux_number.map(|number| self.format().check_aux_number(number)).transpose()?;
        let scalar = aux_number.map_or(Ok(self.scalar()), |number| self.aux_scalar(number))?;
        let held = self.values();
        let shape = match number {
            // As in MXNet, values that fill the room made for them may come in any shape.
            None if source.layout().size() == held.layout().size() && !held.layout().is_empty() => held.shape(),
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

    /// Opens the index, and changes the parts with no other write in between.
    fn change_parts(&self, change: impl Fn(&mut Dense, &mut [Dense])) -> Result<Arc<Parts>> {
        loop {
            let before = self.parts();
            let (mut values, mut aux) = (before.values.clone(), self.aux_of(&before)?);
            change(&mut values, &mut aux);
            let after = Arc::new(Parts { values, index: Index::Open(aux) });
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
            return rows.map(drop).map_err(|unsorted| disorder(self.format(), self.shape(), &unsorted));
        }
        parts.index.check_lengths(self.format(), self.shape(), &parts.values)
    }
}

fn zeros(shape: &[i64], scalar: Scalar, context: Context) -> Result<Dense> {
    ensure!(scalar.is_integer(), Type, "an aux array cannot have dtype {scalar}; use int64 or another integer type");
    Dense::zeros(shape, scalar, context)
}

/// MXNet's programs often hold indices as floats. A plain cast would turn NaN into row 0.
fn without_floats(indices: &Dense) -> Result<Dense> {
    if !indices.scalar()?.is_float() {
        return Ok(indices.clone());
    }
    let list = read_ids(indices, i64::MAX, "stored index", |ids| ids.list())?;
    array_of(&list, indices.context())?.reshape(indices.shape())
}

/// A cast to a narrower integer would wrap an index that is out of range into one that passes every later check.
fn check_narrowing(indices: &Dense, scalar: Scalar) -> Result<()> {
    if indices.scalar()? == scalar || scalar.size() == size_of::<i64>() {
        return Ok(());
    }
    let is_signed = matches!(scalar, Scalar::Int8 | Scalar::Int16 | Scalar::Int32);
    let bound = 1 << (8 * scalar.size() - usize::from(is_signed));
    read_ids(indices, bound, "stored index", |ids| ids.list().map(drop))
}

/// `source` in another dtype, by way of the host.
fn converted(source: &Dense, scalar: Scalar) -> Result<Dense> {
    let from = source.scalar()?;
    if from == scalar {
        return Ok(source.clone());
    }
    ensure!(from.is_mxnet(), Type, "the source has dtype {from}, which cannot be converted to {scalar}");
    let copy = Dense::empty(source.shape(), scalar, Context::CPU)?;
    compute_now(&[&*source.packed_near(Context::CPU)?], &[&copy], |from, to| {
        kernels::cast(&from[0], &to[0]);
        Ok(())
    })?;
    Ok(copy)
}
