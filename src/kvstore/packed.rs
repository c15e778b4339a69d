//! A key's value or state in the form that an optimizer updates in place. New rows go at the end, so no step moves the
//! rows that are there.

use std::sync::Arc;

use super::slots::Slots;
use crate::collective::Checksum;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::kernels::sparse::{RowMap, Rows};
use crate::layout::Dims;
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse};

#[derive(Clone)]
pub struct Packed {
    /// `None` if `data` has all rows, in their order.
    pub slots: Option<Arc<Slots>>,
    /// The row in each slot, and then perhaps rows of zeros as room to grow.
    pub data: Dense,
}

impl Packed {
    /// Shares the array's memory. It waits for the array only if that lacks rows.
    pub fn of(array: &Array) -> Result<Self> {
        match array {
            Array::Sparse(sparse) if sparse.values().shape() != &sparse.format().table_shape(sparse.shape())[..] => {
                let Entries { rows, values } = sparse.entries()?;
                Ok(Self { slots: Some(Arc::new(Slots::ascending(rows))), data: values })
            }
            _ => Ok(Self { slots: None, data: array.values().into_owned() }),
        }
    }

    /// The data without the room to grow.
    pub fn used(&self) -> Result<Dense> {
        self.slots.as_ref().map_or(Ok(self.data.clone()), |slots| self.data.narrow(0, 0..slots.len() as i64))
    }

    /// The data itself if it is whole, and otherwise a sparse copy that has this shape.
    pub fn to_array(&self, format: Format, shape: &[i64]) -> Result<Array> {
        let Some(slots) = &self.slots else { return Ok(Array::Dense(self.data.clone())) };
        Sparse::from_entries(format, shape, self.sorted(slots, self.data.context())?).map(Array::Sparse)
    }

    fn sorted(&self, slots: &Slots, context: Context) -> Result<Entries> {
        let run = slots.sorted()?;
        Ok(Entries { values: Entries::whole(self.data.clone()).values_at(run.slots(), context)?, rows: run.rows })
    }

    /// Copies the `wanted` rows to `context`, as [`Entries::select`] does.
    pub fn select(&self, wanted: &Rows, context: Context) -> Result<Entries> {
        let all = Entries::whole(self.data.clone());
        let Some(slots) = &self.slots else { return all.select(wanted, context) };
        Ok(Entries { values: all.values_at(slots.find(wanted)?.into_iter(), context)?, rows: wanted.clone() })
    }

    pub fn add_to(&self, checksum: &mut Checksum) -> Result<()> {
        checksum.add(self.slots.as_ref().map(|slots| slots.rows()).transpose()?);
        checksum.add_dense(&self.used()?)
    }
}

/// The slots that all of a key's arrays have in one step.
pub struct Arrangement<'a> {
    /// The key's shape.
    shape: &'a [i64],
    context: Context,
    /// `None` if the arrays are whole.
    change: Option<Change>,
}

struct Change {
    /// The slots before the step's rows were added.
    before: Arc<Slots>,
    after: Arc<Slots>,
    /// The slot of each of the step's rows.
    of_step: Vec<usize>,
}

impl<'a> Arrangement<'a> {
    /// `rows` are those of the step's gradient, or `None` if it is dense.
    pub fn new(arrays: &[&Packed], rows: Option<&Rows>, shape: &'a [i64], context: Context) -> Result<Self> {
        let all_slots: Option<Vec<_>> = arrays.iter().map(|array| array.slots.as_ref()).collect();
        let Some((all_slots, rows)) = all_slots.zip(rows) else { return Ok(Self { shape, context, change: None }) };
        // The arrays differ only after an updater, a plain push or a load has changed some of them.
        let before = if all_slots.iter().all(|slots| Arc::ptr_eq(slots, all_slots[0])) {
            all_slots[0].clone()
        } else {
            let runs = all_slots.iter().map(|slots| slots.sorted()).collect::<Result<Vec<_>>>()?;
            Arc::new(Slots::ascending(RowMap::unite(&Vec::from_iter(runs.iter().map(|run| &run.rows)))?.0))
        };
        let (after, of_step) = before.with(rows)?;
        Ok(Self { shape, context, change: Some(Change { before, after, of_step }) })
    }

    /// The number of slots, and the slot of each of the step's rows. It is `None` if the arrays are whole.
    pub fn slots_of_step(&self) -> Option<(usize, &[usize])> {
        self.change.as_ref().map(|change| (change.after.len(), &change.of_step[..]))
    }

    /// The array itself if it fits, and otherwise a copy that does.
    pub fn fit(&self, array: &Packed) -> Result<Packed> {
        let Some(Change { before, after, .. }) = &self.change else {
            let data = match array.to_array(Format::RowSparse, self.shape)? {
                Array::Dense(whole) => whole.contiguous_on(self.context)?.into_owned(),
                Array::Sparse(rows) => rows.to_dense(self.context)?,
            };
            return Ok(Packed { slots: None, data });
        };
        let data = match &array.slots {
            Some(slots) if Arc::ptr_eq(slots, before) => array.data.contiguous_on(self.context)?.into_owned(),
            _ => array.select(&before.sorted()?.rows, self.context)?.values,
        };
        Ok(Packed { slots: Some(after.clone()), data })
    }

    /// Gives an array from [`Self::fit`] room for `capacity` rows.
    pub fn grow(&self, array: Packed, capacity: i64) -> Result<Packed> {
        let Some(&held) = array.data.shape().first().filter(|held| **held < capacity) else { return Ok(array) };
        let grown = self.zeros(array.data.scalar()?, capacity)?;
        grown.data.narrow(0, 0..held)?.copy_from(&array.data)?;
        Ok(grown)
    }

    /// How many rows each array needs room for. It grows by half, so a row is copied only a few times in all.
    pub fn capacity(&self, fitted: &[Packed]) -> i64 {
        let (Some(change), Some(&most)) = (&self.change, self.shape.first()) else { return 0 };
        let (held, needed) = (fitted.iter().map(|array| array.data.shape()[0]).max().unwrap_or(0), change.after.len());
        if held >= needed as i64 { held } else { (held + held / 2).clamp(needed as i64, most) }
    }

    pub fn zeros(&self, scalar: Scalar, capacity: i64) -> Result<Packed> {
        let (slots, mut shape) = (self.change.as_ref().map(|change| change.after.clone()), Dims::from(self.shape));
        if slots.is_some() {
            shape[0] = capacity;
        }
        Ok(Packed { slots, data: Dense::zeros(&shape, scalar, self.context)? })
    }
}
