//! Implements the table of one kind of handle. Its slots lie in segments that never move and are never freed.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::free_list::{FreeList, Node};
use super::recycle::recycle;
use super::{Handle, INDICES, Kind, TableValue, generation, global_list};
use crate::error::{Error, Result, error};
use crate::observe::origins;
use crate::platform::{self, PageSize, sanitizers};

const SEGMENT_NODES: usize = 8192;
const SEGMENTS: usize = INDICES as usize / SEGMENT_NODES;

/// A table, declared with `declare_table!`. It starts as all zeros, so it takes no room in the library's file, and
/// memory only for the pages that are used.
pub struct Table<T: TableValue> {
    segments: [AtomicPtr<Node<T>>; SEGMENTS],
    owns: PhantomData<T>,
}

/// A vacant slot, reserved before a call's work so that storing the result cannot fail. Dropping it returns the slot.
pub struct Reservation<T: TableValue>(&'static Node<T>);

/// A pin: a counted reference that keeps a slot's value alive, even after its handle is freed.
pub struct Pinned<T: TableValue>(pub(super) &'static Node<T>);

// SAFETY: like an `Arc`, a pin shares its value and may drop it on any thread, and `T` is `Send + Sync`. The node's
// cells are used only while the slot is vacant.
unsafe impl<T: TableValue> Send for Pinned<T> {}
// SAFETY: a `&Pinned` gives only `&T` and more pins, and `T` is `Send + Sync`.
unsafe impl<T: TableValue> Sync for Pinned<T> {}

impl<T: TableValue> Table<T> {
    pub const fn new() -> Self {
        Self { segments: [const { AtomicPtr::new(ptr::null_mut()) }; SEGMENTS], owns: PhantomData }
    }

    pub fn insert<H: From<Handle>>(&self, value: impl Into<T>) -> Result<H> {
        Ok(self.reserve()?.fill(value.into()).into())
    }

    #[inline(always)]
    pub fn reserve(&self) -> Result<Reservation<T>> {
        match T::with_free_list(FreeList::pop) {
            Some(node) => Ok(Reservation(node)),
            None => self.refill().map(Reservation),
        }
    }

    /// Whether this thread's free list has a slot, so that [`Self::reserve`] neither fails nor calls a function.
    pub fn has_free_slot(&self) -> bool {
        !T::with_free_list(FreeList::is_empty)
    }

    pub fn get(&self, handle: impl Into<Handle>) -> Result<Pinned<T>> {
        let handle = handle.into();
        match self.find(handle) {
            Some(node) if node.slot.pin(handle.0) => Ok(Pinned(node)),
            _ => Err(self.refuse(handle)),
        }
    }

    /// Frees the handle. Its value is dropped now, or with the last pin on it.
    pub fn remove(&self, handle: impl Into<Handle>) -> Result<()> {
        let handle = handle.into();
        let Some(node) = self.find(handle) else { return Err(self.refuse(handle)) };
        let Some(was_last) = node.slot.kill(handle.0) else { return Err(self.refuse(handle)) };
        if was_last {
            // SAFETY: `kill` said that this was the last reference.
            unsafe { recycle(node) };
        }
        Ok(())
    }

    /// As [`Self::remove`], for a function that accepts NULL as C's `free` does.
    pub fn free(&self, handle: *mut c_void) -> Result<()> {
        if handle.is_null() { Ok(()) } else { self.remove(handle) }
    }

    /// Finds the live handles by scanning every slot, so that making and freeing a handle updates no counter.
    pub fn live(&self) -> impl Iterator<Item = Handle> {
        let handle_at = |index| Some(Handle::new(T::KIND, self.node(index)?.slot.live_generation()?, index));
        (0..global_list::bound(T::KIND)).filter_map(handle_at)
    }

    fn find(&self, handle: Handle) -> Option<&'static Node<T>> {
        if handle.is(T::KIND) { self.node(handle.index()) } else { None }
    }

    fn node(&self, index: u32) -> Option<&'static Node<T>> {
        let nodes = self.segments[index as usize / SEGMENT_NODES].load(Ordering::Acquire);
        // SAFETY: a published segment is never freed, has `SEGMENT_NODES` nodes, and began as zeros, which are valid.
        (!nodes.is_null()).then(|| unsafe { &*nodes.add(index as usize % SEGMENT_NODES) })
    }

    /// Gets a slot when this thread's free list is empty. While origins are kept it always is, so they cost nothing
    /// otherwise.
    #[cold]
    fn refill(&self) -> Result<&'static Node<T>> {
        let node = self.take_batch()?;
        if origins::are_kept() && T::KIND != Kind::Storage {
            origins::record(node.base_handle.get().slot());
        }
        Ok(node)
    }

    /// Takes a batch of slots from the global list. Returns one, and puts the rest on this thread's free list.
    fn take_batch(&self) -> Result<&'static Node<T>> {
        let no_memory = || error!(Memory, "out of memory: cannot allocate more handles");
        let batch = global_list::take(T::KIND).ok_or_else(no_memory)?;
        let (first_generation, mut last) = (generation::first(), None);
        for (position, &index) in batch.iter().enumerate() {
            let Some(node) = self.node(index).or_else(|| self.grow(index)) else {
                global_list::give(T::KIND, &batch[position..]);
                return last.ok_or_else(no_memory);
            };
            node.base_handle.set(Handle::new(T::KIND, 0, index));
            // SAFETY: an index from the global list is that of a vacant slot, and no other thread has it.
            unsafe { node.slot.skip_to(first_generation) };
            last.replace(node).into_iter().for_each(|node| T::with_free_list(|list| list.push(node)));
        }
        last.ok_or_else(|| error!(Memory, "all {INDICES} handles are in use"))
    }

    fn grow(&self, index: u32) -> Option<&'static Node<T>> {
        let (segment, bytes) = (&self.segments[index as usize / SEGMENT_NODES], size_of::<[Node<T>; SEGMENT_NODES]>());
        let pages = platform::map_pages(bytes, PageSize::Small)?;
        let published =
            segment.compare_exchange(ptr::null_mut(), pages.as_ptr().cast(), Ordering::Release, Ordering::Relaxed);
        if published.is_err() {
            // SAFETY: another thread published its segment first, so these pages were never shared.
            unsafe { platform::unmap_pages(pages, bytes) };
        } else {
            sanitizers::add_root(pages.addr().get()..pages.addr().get() + bytes);
        }
        self.node(index)
    }

    #[cold]
    fn refuse(&self, handle: Handle) -> Error {
        let once_had =
            |node: &Node<T>| (generation::first() + 1..=node.slot.generation()).contains(&handle.generation());
        if self.find(handle).is_some_and(once_had) { handle.refuse_stale(T::KIND) } else { handle.refuse(T::KIND) }
    }
}

impl<T: TableValue> Reservation<T> {
    #[inline(always)]
    pub fn fill(self, value: T) -> Handle {
        self.fill_in_place(value, |handle, _| handle)
    }

    /// Fills the slot with a value that has no handle, and lives for as long as it is pinned.
    pub fn fill_pinned(self, value: T) -> Pinned<T> {
        let node = ManuallyDrop::new(self).0;
        // SAFETY: a reserved slot is vacant, and only this thread has it.
        unsafe { node.slot.fill_pinned(value) };
        Pinned(node)
    }

    /// Fills the slot, and calls `prepare` with the value at its final address. The handle is valid only afterwards.
    #[inline(always)]
    pub fn fill_in_place<R>(self, value: T, prepare: impl FnOnce(Handle, &T) -> R) -> R {
        let node = ManuallyDrop::new(self).0;
        let base = node.base_handle.get();
        // SAFETY: a reserved slot is vacant, and only this thread has it.
        unsafe { node.slot.fill(value, |stamp, value| prepare(Handle(stamp | base.0), value)) }
    }
}

impl<T: TableValue> Drop for Reservation<T> {
    fn drop(&mut self) {
        T::with_free_list(|list| list.push(self.0));
    }
}

impl<T: TableValue> Clone for Pinned<T> {
    fn clone(&self) -> Self {
        // SAFETY: `self` is a pin.
        unsafe { self.0.slot.pin_again() };
        Self(self.0)
    }
}

impl<T: TableValue> Deref for Pinned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: `self` is a pin.
        unsafe { self.0.slot.value() }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::handle::slot::MAX_PINS;

    crate::handle::declare_table!(static TABLE: Arc<()> as Variable);
    crate::handle::declare_table!(static NUMBERS: Box<u8> as Operator);

    #[test]
    fn a_value_cannot_be_freed_while_it_is_being_prepared() {
        let handle = NUMBERS.reserve().unwrap().fill_in_place(1.into(), |handle, _| {
            assert!(NUMBERS.remove(handle).is_err());
            handle
        });
        NUMBERS.remove(handle).unwrap();
    }

    #[test]
    fn leaked_pins_cannot_overflow_the_count() {
        let handle: Handle = NUMBERS.insert(1).unwrap();
        NUMBERS.node(handle.index()).unwrap().slot.word.fetch_add(MAX_PINS - 1, Ordering::Relaxed);
        let last = NUMBERS.get(handle).unwrap();
        assert!(NUMBERS.get(handle).is_err());
        NUMBERS.remove(handle).unwrap();
        assert_eq!(**last, 1);
    }

    // These steps are one test, because they depend on which slot of `TABLE` comes next.
    #[test]
    fn a_handle_is_valid_once_and_its_value_lives_while_pinned() {
        let value = Arc::new(());
        let insert = || TABLE.insert::<Handle>(value.clone()).unwrap();

        let handle = insert();
        let pinned = TABLE.get(handle).unwrap();
        TABLE.remove(handle).unwrap();
        assert_eq!((Arc::strong_count(&value), TABLE.live().count()), (2, 0));
        drop(pinned);
        assert_eq!(Arc::strong_count(&value), 1);
        assert!(TABLE.remove(handle).unwrap_err().to_string().contains("already freed"));

        let slot = &TABLE.node(handle.index()).unwrap().slot;
        // SAFETY: the slot is vacant, and on this thread's free list.
        unsafe { slot.skip_to(generation::last() - 1) };
        let last = insert();
        assert_eq!((last.index(), last.generation()), (handle.index(), generation::last()));
        TABLE.remove(last).unwrap();

        let many: Vec<_> = (0..5000).map(|_| insert()).collect();
        assert_eq!(TABLE.live().count(), many.len());
        assert!(many.iter().all(|other| other.index() != last.index()), "a spent slot came back");
        many.into_iter().for_each(|handle| TABLE.remove(handle).unwrap());
        assert_eq!(Arc::strong_count(&value), 1);
    }
}
