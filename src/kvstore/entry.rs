//! What a store holds for one key.

use std::fmt::Display;
use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use once_cell::race::OnceBox;

use super::Key;
use super::optimizer::State;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::layout::{Dims, Tuple};
use crate::ndarray::{Array, Dense};

pub struct Entry {
    pub key: Key,
    /// The number of keys that were initialized before this key.
    pub number: usize,
    pub shape: Dims,
    pub scalar: Scalar,
    /// Where the key's pushes are summed. The first push from a GPU sets it.
    pub sum_context: OnceBox<Context>,
    /// The optimizer's state, from the key's first step on.
    pub state: ArcSwapOption<State>,
    /// The float32 copy of a float16 or bfloat16 value, in which optimizers add up their steps.
    pub master: ArcSwapOption<Dense>,
    /// The stored value. It is contiguous, and only the store and its updater have its memory.
    value: ArcSwap<Array>,
}

impl Entry {
    pub fn new(key: Key, number: usize, value: Array) -> Result<Self> {
        let (shape, scalar) = (value.shape().into(), value.dtype().scalar()?);
        let (state, master, value) = (ArcSwapOption::empty(), ArcSwapOption::empty(), ArcSwap::from_pointee(value));
        Ok(Self { key, number, shape, scalar, sum_context: OnceBox::new(), state, master, value })
    }

    pub fn value(&self) -> Arc<Array> {
        self.value.load_full()
    }

    pub fn set_value(&self, value: Array) {
        self.value.store(Arc::new(value));
    }

    /// The value, which is first moved to `context` if it is elsewhere.
    ///
    /// The caller must have waited for a value that is elsewhere. If queued work on it failed, the copy would be
    /// skipped and leave the key with no contents.
    pub fn value_on(&self, context: Context) -> Result<Arc<Array>> {
        let value = self.value();
        if value.context() != context {
            self.set_value(value.duplicate(context)?);
        }
        Ok(self.value())
    }

    /// The stored elements, the optimizer's state and the master copy.
    pub fn arrays(&self) -> Vec<Dense> {
        let mut arrays = vec![self.value().values().into_owned()];
        arrays.extend(self.state.load().iter().flat_map(|state| state.arrays.clone()));
        arrays.extend(self.master.load().as_deref().cloned());
        arrays
    }

    pub fn needs_master(&self) -> bool {
        matches!(self.scalar, Scalar::Float16 | Scalar::Bfloat16)
    }

    /// The dtype of an optimizer's state.
    pub fn state_scalar(&self) -> Scalar {
        if self.needs_master() { Scalar::Float32 } else { self.scalar }
    }

    /// The value's size in bytes if it were dense.
    pub fn bytes(&self) -> usize {
        (self.shape.iter().product::<i64>() as usize).saturating_mul(self.scalar.size())
    }

    /// Checks that `array` has the key's shape and this dtype.
    pub fn check_like(&self, array: &Array, scalar: Scalar, label: impl Display) -> Result<()> {
        let (found, held) = (Tuple(array.shape()), Tuple(&self.shape));
        ensure!(found.0 == held.0, Value, "{label} has shape {found}, but the key holds {held}");
        let (found, held) = (array.dtype(), self.scalar);
        ensure!(found == scalar.into(), Type, "{label} has dtype {found}, but the key holds {held}");
        Ok(())
    }
}
