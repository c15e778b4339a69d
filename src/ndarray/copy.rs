//! Copies elements between dense arrays, and between an array and a caller's buffer.

use std::borrow::Cow;

use super::{Brief, Dense, Footprint, Overwrite, compute_elementwise, compute_now};
use crate::context::Context;
use crate::engine::Access;
use crate::error::{ErrorKind, Result, ensure};
use crate::kernels::{self, View, ViewMut};
use crate::layout::Tuple;
use crate::storage::{ForeignOwner, Storage};

fn copy_kernel(from: &[View], to: &[ViewMut]) -> Result<()> {
    kernels::copy(&from[0], &to[0]);
    Ok(())
}

impl Dense {
    /// Copies the elements of an array of the same shape and dtype, in order with other work.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        self.check_matches(source)?;
        if self.context().is_gpu() || source.context().is_gpu() {
            return self.transfer_from(source);
        }
        self.try_copy_briefly(source).map_or_else(|| compute_elementwise(&[source], Overwrite(self), copy_kernel), Ok)
    }

    /// As [`Self::copy_from`], but the copy has finished on return.
    pub fn copy_now_from(&self, source: &Self) -> Result<()> {
        self.check_matches(source)?;
        if self.context().is_gpu() || source.context().is_gpu() {
            self.transfer_from(source)?;
            return self.wait(Access::Read, None).map(drop);
        }
        self.try_copy_briefly(source).map_or_else(|| compute_now(&[source], Overwrite(self), copy_kernel), Ok)
    }

    fn try_copy_briefly(&self, source: &Self) -> Option<()> {
        Brief::new(&[source])?.overwrite(self, |from, to| kernels::copy(&from[0], to))
    }

    fn check_matches(&self, source: &Self) -> Result<()> {
        let (from, to) = (Tuple(source.shape()), Tuple(self.shape()));
        ensure!(from.0.iter().eq(to.0), Value, "the source has shape {from}, but the target has {to}");
        let (from, to) = (source.dtype(), self.dtype());
        ensure!(from == to, Type, "the source has dtype {from}, but the target has {to}; cast it first");
        Ok(())
    }

    /// A contiguous, writable copy on `context`.
    pub fn duplicate(&self, context: Context) -> Result<Self> {
        let copy = Self::empty(self.shape(), self.scalar()?, context)?;
        copy.copy_from(self)?;
        Ok(copy)
    }

    /// As [`Self::duplicate`], but the copy has finished on return.
    pub fn duplicate_now(&self, context: Context) -> Result<Self> {
        let copy = Self::empty(self.shape(), self.scalar()?, context)?;
        copy.copy_now_from(self)?;
        Ok(copy)
    }

    /// The array itself if it is contiguous and a kernel on `context` can access it. Otherwise a copy on `context`.
    pub fn contiguous_on(&self, context: Context) -> Result<Cow<'_, Self>> {
        if self.is_accessible_from(context) && self.layout().is_contiguous() {
            return Ok(Cow::Borrowed(self));
        }
        self.duplicate(context).map(Cow::Owned)
    }

    /// Reshapes in row-major order, as a view if the strides allow it, and otherwise as a copy.
    pub fn reshape_or_copy(&self, shape: &[i64]) -> Result<Self> {
        match self.reshape(shape) {
            Err(error) if error.kind() == ErrorKind::Buffer => self.duplicate(self.context())?.reshape(shape),
            outcome => outcome,
        }
    }

    /// Copies from an array of any shape and the same size, in row-major order, and waits for the copy.
    pub fn assign_now(&self, source: &Self) -> Result<()> {
        let (from, to) = (Tuple(source.shape()), Tuple(self.shape()));
        let is_same_size = source.layout().size() == self.layout().size();
        ensure!(is_same_size, Value, "the source has shape {from}, but the target has {to}; their sizes must be equal");
        self.copy_now_from(&source.reshape_or_copy(self.shape())?)
    }

    /// Wraps a caller's buffer of `count` elements as a contiguous host array of this array's shape and dtype.
    ///
    /// # Safety
    ///
    /// `data` must be NULL, or hold `count` elements until the result is dropped and no work on it is pending. The
    /// result may be written only if the buffer is writable.
    #[allow(unsafe_code)]
    pub unsafe fn wrap_host_buffer(&self, data: *mut u8, count: usize) -> Result<Self> {
        let (scalar, size, shape) = (self.scalar()?, self.layout().size(), Tuple(self.shape()));
        ensure!(
            count == size,
            Value,
            "size is {count}, but shape {shape} has {size} elements; size does not count bytes"
        );
        ensure!(!data.is_null() || size == 0, Value, "data is NULL");
        let footprint = Footprint::new(data.expose_provenance(), self.shape(), None, scalar.into())?;
        // SAFETY: the footprint is the caller's `count` elements, and the storage is made for exactly that range.
        unsafe { Ok(Self::new(Storage::borrow(footprint.range(), ForeignOwner::default)?, footprint, false)) }
    }
}
