//! An array that grows without being copied, and takes memory only for the pages that were written.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use bytemuck::Pod;

use super::{Mapping, PageSize};
use crate::error::{Result, error};

/// An array of this size gets huge pages. The unused part of its last one is then a small share of it.
const HUGE_FROM: usize = 8 << 20;
const HUGE_PAGE: usize = 2 << 20;
/// A multiple of every system's page size.
const LEAST_BYTES: usize = 64 << 10;

/// Items that start as zeros. It has at least as many as were reserved.
pub struct GrowingArray<T> {
    mapping: Option<Mapping>,
    items: PhantomData<T>,
}

impl<T> Default for GrowingArray<T> {
    fn default() -> Self {
        Self { mapping: None, items: PhantomData }
    }
}

impl<T: Pod> GrowingArray<T> {
    /// Makes sure that there are `count` items.
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        if count <= self.len() {
            return Ok(());
        }
        let needed = count.saturating_mul(size_of::<T>());
        let grown = self.grow(needed.max(size_of_val(&**self) / 4 * 5));
        grown.ok_or_else(|| error!(Memory, "out of memory: cannot grow an array to {needed} bytes"))
    }

    fn grow(&mut self, bytes: usize) -> Option<()> {
        let (unit, size) = if bytes < HUGE_FROM { (LEAST_BYTES, PageSize::Small) } else { (HUGE_PAGE, PageSize::Huge) };
        let bytes = bytes.checked_next_multiple_of(unit)?;
        match &mut self.mapping {
            Some(mapping) => {
                let held = mapping.range().len();
                mapping.grow(bytes, size)?;
                if (held + 1..=bytes).contains(&HUGE_FROM) {
                    mapping.collapse(held);
                }
                Some(())
            }
            None => Mapping::zeroed(bytes, size).map(|mapping| self.mapping = Some(mapping)),
        }
    }

    fn items(&self) -> *mut [T] {
        let Some(range) = self.mapping.as_ref().map(Mapping::range) else {
            return ptr::slice_from_raw_parts_mut(NonNull::dangling().as_ptr(), 0);
        };
        ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(range.start), range.len() / size_of::<T>())
    }
}

impl<T: Pod> Deref for GrowingArray<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `self` owns the pages, which are aligned, and any bits are a `Pod`.
        unsafe { &*self.items() }
    }
}

impl<T: Pod> DerefMut for GrowingArray<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { &mut *self.items() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_keeps_the_items_and_adds_zeros_and_a_refusal_changes_nothing() {
        let mut array = GrowingArray::<u64>::default();
        let counts = [1, 100_000, 5_000_000];
        for count in counts {
            array.reserve(count).unwrap();
            assert_eq!(std::mem::replace(&mut array[count - 1], count as u64), 0);
        }
        assert!(array.reserve(1 << 58).is_err() && array.reserve(usize::MAX).is_err());
        assert_eq!(counts.map(|count| array[count - 1] as usize), counts);
    }
}
