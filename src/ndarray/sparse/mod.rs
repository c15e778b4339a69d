//! Defines row-sparse and CSR arrays.
//!
//! A sparse array has a fixed shape, dtype and context, and a set of parts: its values and its index. A write replaces
//! the whole set at the time of the call. Each part is a dense array with its own engine variable.

mod convert;
mod entries;
mod format;
mod ids;
mod index;
mod parts;
mod sum;

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::Dense;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::engine::{self, Access};
use crate::error::{Result, ensure};
use crate::kernels::sparse::Rows;
use crate::layout::{Dims, Tuple};
use index::{Index, unsorted_error};

pub use entries::Entries;
pub use format::Format;
pub use ids::{distinct_rows, listed_rows};
pub use index::array_of;
pub use sum::Sum;

/// A sparse array. A clone is the same array, and sees later writes.
#[derive(Clone)]
pub struct Sparse(Arc<Shared>);

struct Shared {
    format: Format,
    shape: Dims,
    scalar: Scalar,
    context: Context,
    /// The parts are swapped atomically, because a fork could leave a lock held in the child.
    parts: ArcSwap<Parts>,
}

struct Parts {
    /// The values' extents after the first match the shape, but their length may disagree with an unchecked index.
    values: Dense,
    index: Index,
}

impl Sparse {
    pub fn zeros(format: Format, shape: &[i64], scalar: Scalar, context: Context) -> Result<Self> {
        format.check(shape, scalar)?;
        let values = Dense::empty(&format.values_shape(shape, 0), scalar, context)?;
        Self::from_entries(format, shape, Entries { rows: Rows::first(0), values })
    }

    /// Makes an array that shares the entries' memory.
    pub fn from_entries(format: Format, shape: &[i64], entries: Entries) -> Result<Self> {
        Self::new(format, shape, entries.into())
    }

    fn new(format: Format, shape: &[i64], parts: Parts) -> Result<Self> {
        let (scalar, context) = (parts.values.scalar()?, parts.values.context());
        format.check(shape, scalar)?;
        format.check_values(shape, &parts.values)?;
        let parts = ArcSwap::from_pointee(parts);
        Ok(Self(Arc::new(Shared { format, shape: shape.into(), scalar, context, parts })))
    }

    /// A number that only this array and its clones have.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn format(&self) -> Format {
        self.0.format
    }

    pub fn shape(&self) -> &[i64] {
        &self.0.shape
    }

    pub fn scalar(&self) -> Scalar {
        self.0.scalar
    }

    pub fn context(&self) -> Context {
        self.0.context
    }

    fn parts(&self) -> Arc<Parts> {
        self.0.parts.load_full()
    }

    /// Waits for writes to the parts and returns them. The wait is needed because a callback may rewrite the index.
    fn written_parts(&self) -> Result<Arc<Parts>> {
        self.try_for_each_part(|part| engine::wait(&[part.used_for(Access::Read)], None).map(drop))?;
        Ok(self.parts())
    }

    /// The stored values, which stay this array's until its next write.
    pub fn values(&self) -> Dense {
        self.parts().values.clone()
    }

    /// The stored values and their rows. An unchecked index is checked in full first.
    ///
    /// Where CSR columns are out of order or repeat, the result is a sorted copy with the repeats summed, and the parts
    /// stay as the caller set them. A row-sparse array's values are never a copy, so they can be updated in place.
    pub fn entries(&self) -> Result<Entries> {
        self.entries_of(&*self.written_parts()?)
    }

    fn entries_of(&self, parts: &Parts) -> Result<Entries> {
        let (format, shape, values) = (self.format(), self.shape(), &parts.values);
        match parts.index.read(format, shape, values)? {
            Ok(rows) => Ok(Entries { rows, values: values.clone() }),
            Err(unsorted) if format == Format::Csr => Entries::coalesce(&unsorted, values),
            Err(unsorted) => Err(unsorted_error(format, shape, &unsorted)),
        }
    }

    /// Replaces an unchecked index with a checked copy that no view can reach, so that later uses skip the check.
    pub fn check_index_once(&self) -> Result<()> {
        let parts = self.written_parts()?;
        if let Index::Unchecked(_) = parts.index {
            self.0.parts.compare_and_swap(&parts, Arc::new(self.entries_of(&parts)?.into()));
        }
        Ok(())
    }

    /// Waits for all work on the current parts, since a queued callback may look them up through the array's handle.
    pub fn prepare_to_write(&self) -> Result<()> {
        self.try_for_each_part(|part| {
            // The write replaces the part, so it is no error if the part never got its values.
            let mut replaced = part.used_for(Access::Write);
            replaced.effect.overwrites = true;
            engine::wait(&[replaced], None).map(drop)
        })
    }

    /// Makes `entries` the array's content, sharing their memory. Fails unless they have the array's dtype and context.
    pub fn replace(&self, entries: Entries) -> Result<()> {
        let (values, shape) = (&entries.values, self.shape());
        ensure!(
            (values.scalar()?, values.context()) == (self.scalar(), self.context())
                && values.shape() == &self.format().values_shape(shape, entries.rows.len())[..],
            Internal,
            "a bug in mxbridge: values of shape {} do not fit a sparse array of shape {}",
            Tuple(values.shape()),
            Tuple(shape)
        );
        self.prepare_to_write()?;
        self.0.parts.store(Arc::new(entries.into()));
        Ok(())
    }

    pub(super) fn try_for_each_part(&self, visit: impl FnMut(&Dense) -> Result<()>) -> Result<()> {
        let parts = self.parts();
        std::iter::once(&parts.values).chain(parts.index.aux_arrays()).try_for_each(visit)
    }
}

impl From<Entries> for Parts {
    fn from(Entries { rows, values }: Entries) -> Self {
        Self { values, index: Index::Checked(rows) }
    }
}
