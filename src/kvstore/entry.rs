//! What a store holds for one key.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arc_swap::{ArcSwap, ArcSwapOption};
use once_cell::race::OnceBox;

use super::Key;
use super::packed::Packed;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::layout::{Dims, Tuple};
use crate::lock::{Lock, Reentry};
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse, StorageType};
use crate::optimizer::{Optimizer, StateNames};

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
    pub master: ArcSwapOption<Packed>,
    /// The stored value. It is contiguous, and only the store and its updater have its memory.
    value: ArcSwap<Value>,
}

/// What an optimizer remembers for one key.
pub struct State {
    /// The number of steps that have been applied. A step counts itself when it runs, so queued steps are not included.
    pub steps: Arc<AtomicU64>,
    pub names: StateNames,
    /// The arrays are contiguous, and have [`Entry::state_scalar`].
    pub arrays: Vec<Packed>,
}

pub enum Value {
    Plain(Array),
    /// A row-sparse value that lacks rows, from an optimizer's first step on it.
    Packed(Packed),
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Plain(array)
    }
}

impl Value {
    /// The stored elements.
    pub fn data(&self) -> Dense {
        match self {
            Self::Plain(array) => array.values().into_owned(),
            Self::Packed(packed) => packed.data.clone(),
        }
    }

    pub fn context(&self) -> Context {
        match self {
            Self::Plain(array) => array.context(),
            Self::Packed(packed) => packed.data.context(),
        }
    }

    pub fn storage_type(&self) -> StorageType {
        match self {
            Self::Plain(array) => array.storage_type(),
            Self::Packed(_) => StorageType::RowSparse,
        }
    }

    /// Shares the value's memory.
    pub fn to_packed(&self) -> Result<Packed> {
        match self {
            Self::Plain(array) => Packed::of(array),
            Self::Packed(packed) => Ok(packed.clone()),
        }
    }

    /// The array itself, or a copy of a packed value.
    pub fn to_array(&self, shape: &[i64]) -> Result<Array> {
        match self {
            Self::Plain(array) => Ok(array.clone()),
            Self::Packed(packed) => packed.to_array(Format::RowSparse, shape),
        }
    }

    /// The value of the same storage type that `new` makes, or `None` if that is still `old`, this value's own form.
    pub fn replaced_by(&self, old: &Packed, new: &Packed, shape: &[i64]) -> Result<Option<Self>> {
        let is_same = old.data.is_same_array(&new.data) && old.slots.is_some() == new.slots.is_some();
        Ok(Some(match (self, &new.slots) {
            (Self::Plain(_), None) if is_same => return Ok(None),
            (Self::Packed(_), Some(slots)) if is_same && old.slots.iter().all(|old| Arc::ptr_eq(old, slots)) => {
                return Ok(None);
            }
            (_, Some(_)) => Self::Packed(new.clone()),
            (Self::Plain(Array::Dense(_)), None) => Array::Dense(new.data.clone()).into(),
            (_, None) => {
                Array::Sparse(Sparse::from_entries(Format::RowSparse, shape, Entries::whole(new.data.clone()))?).into()
            }
        }))
    }
}

impl Entry {
    pub fn new(key: Key, number: usize, shape: &[i64], value: Value) -> Result<Self> {
        let (shape, scalar) = (shape.into(), value.data().scalar()?);
        let (state, master, value) = (ArcSwapOption::empty(), ArcSwapOption::empty(), ArcSwap::from_pointee(value));
        Ok(Self { key, number, shape, scalar, sum_context: OnceBox::new(), state, master, value })
    }

    /// An entry that shares this one's arrays.
    pub fn numbered(&self, number: usize) -> Self {
        let (key, shape, scalar, sum_context) = (self.key.clone(), self.shape.clone(), self.scalar, OnceBox::new());
        let (state, master) = (self.state.load_full().into(), self.master.load_full().into());
        Self { key, number, shape, scalar, sum_context, state, master, value: self.value().into() }
    }

    pub fn value(&self) -> Arc<Value> {
        self.value.load_full()
    }

    pub fn set_value(&self, value: impl Into<Value>) {
        self.value.store(Arc::new(value.into()));
    }

    /// Has `read` queue a copy from the value. If a step added rows meanwhile, the copy could have that step's changes
    /// without its new rows. It is then made again, under the `lock` of the steps.
    pub fn read_value<T>(&self, lock: &Lock, read: impl Fn(&Value) -> Result<T>) -> Result<T> {
        let value = self.value();
        let copy = read(&value)?;
        if matches!(*value, Value::Plain(_)) || Arc::ptr_eq(&value, &self.value()) {
            return Ok(copy);
        }
        let _guard = lock.acquire(Reentry::Allowed)?;
        read(&self.value())
    }

    /// Whether [`Self::array_on`] has to copy the value.
    pub fn must_move_to(&self, context: Context) -> bool {
        !matches!(&*self.value(), Value::Plain(array) if array.context() == context)
    }

    /// The value, which is first made a plain array on `context` if it is not one.
    ///
    /// The caller must have waited for a value that has to move. If queued work on it failed, the copy would be
    /// skipped and leave the key with no contents.
    pub fn array_on(&self, context: Context) -> Result<Array> {
        let mut array = self.value().to_array(&self.shape)?;
        if self.must_move_to(context) {
            array = if array.context() == context { array } else { array.duplicate(context)? };
            self.set_value(array.clone());
        }
        Ok(array)
    }

    /// The state, or `None` if there is none or it belongs to another kind of optimizer.
    pub fn state_for(&self, optimizer: &Optimizer) -> Option<Arc<State>> {
        self.state.load_full().filter(|state| state.names == optimizer.state_names)
    }

    /// The stored elements, the optimizer's state and the master copy.
    pub fn arrays(&self) -> Vec<Dense> {
        let (state, master) = (self.state.load(), self.master.load());
        let others = state.iter().flat_map(|state| &state.arrays).chain(master.as_deref());
        [self.value().data()].into_iter().chain(others.map(|array| array.data.clone())).collect()
    }

    /// Whether none of those arrays lacks a row.
    pub fn has_all_rows(&self) -> bool {
        let (state, master) = (self.state.load(), self.master.load());
        let mut others = state.iter().flat_map(|state| &state.arrays).chain(master.as_deref());
        matches!(&*self.value(), Value::Plain(array) if array.values().shape() == array.shape())
            && others.all(|array| array.slots.is_none())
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
