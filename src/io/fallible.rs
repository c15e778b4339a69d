//! Grows lists whose length comes from a file or a caller, so that running out of memory is an error and no abort.

use crate::error::{Error, Result, error};

/// A list of zeros.
pub fn zeros<T: Clone + Default>(count: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    reserve(&mut list, count)?;
    list.resize(count, T::default());
    Ok(list)
}

/// Reserves room for `more` items.
pub fn reserve<T>(buffer: &mut Vec<T>, more: usize) -> Result<()> {
    buffer.try_reserve(more).map_err(|_| out_of_memory::<T>(buffer.len().saturating_add(more)))
}

/// As `push`, but running out of memory is an error.
pub fn try_push<T>(list: &mut Vec<T>, item: T) -> Result<()> {
    reserve(list, 1).map(|()| list.push(item))
}

/// As `collect`, but running out of memory is an error.
pub fn try_collect<T>(items: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut list = Vec::new();
    reserve(&mut list, items.size_hint().0)?;
    for item in items {
        try_push(&mut list, item?)?;
    }
    Ok(list)
}

pub fn out_of_memory<T>(count: usize) -> Error {
    error!(Memory, "out of memory: cannot allocate {} bytes", count.saturating_mul(size_of::<T>()))
}
