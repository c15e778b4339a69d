//! The slots of one kind of handle, in segments that never move and are never freed.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::stack::{Node, Stack};
use super::{Handle, Handled, INDICES, Kind, generation, spare};
use crate::error::{Error, Result, error};
use crate::platform::{self, PageSize};

const SEGMENT_NODES: usize = 8192;
const SEGMENTS: usize = INDICES as usize / SEGMENT_NODES;

/// Declared with `declare_table!`. It is all zeros at first, so it takes no room in the file, and memory only
/// for the pages that are used.
pub struct Table<T: Handled> {
    segments: [AtomicPtr<Node<T>>; SEGMENTS],
    owns: PhantomData<T>,
}

/// A slot that is set aside, so that filling it cannot fail.
pub struct Vacancy<T: Handled>(&'static Node<T>);

/// Keeps a value alive, even after its handle is freed.
pub struct Pinned<T: Handled>(&'static Node<T>);

// SAFETY: a pin shares its value between threads and may drop it on any, as an `Arc` does.
unsafe impl<T: Handled> Send for Pinned<T> {}
// SAFETY: as above.
unsafe impl<T: Handled> Sync for Pinned<T> {}

impl<T: Handled> Table<T> {
    pub const fn new() -> Self {
        Self { segments: [const { AtomicPtr::new(ptr::null_mut()) }; SEGMENTS], owns: PhantomData }
    }

    #[inline(always)]
    pub fn insert<H: From<Handle>>(&self, value: impl Into<T>) -> Result<H> {
        Ok(self.reserve()?.fill(value.into()).into())
    }

    #[inline(always)]
    pub fn reserve(&self) -> Result<Vacancy<T>> {
        match T::with_stack(Stack::pop) {
            Some(node) => Ok(Vacancy(node)),
            None => self.restock().map(Vacancy),
        }
    }

    /// Whether this thread has a slot at hand, so that [`Self::reserve`] can neither fail nor call anything.
    #[inline(always)]
    pub fn has_spare(&self) -> bool {
        !T::with_stack(Stack::is_empty)
    }

    #[inline(always)]
    pub fn get(&self, handle: impl Into<Handle>) -> Result<Pinned<T>> {
        let handle = handle.into();
        match self.find(handle) {
            Some(node) if node.slot.pin(handle.0) => Ok(Pinned(node)),
            _ => Err(self.refuse(handle)),
        }
    }

    /// Ends the handle. Its value is dropped now, or with the last pin on it.
    #[inline(always)]
    pub fn remove(&self, handle: impl Into<Handle>) -> Result<()> {
        let handle = handle.into();
        let Some(node) = self.find(handle) else { return Err(self.refuse(handle)) };
        let Some(was_last) = node.slot.kill(handle.0) else { return Err(self.refuse(handle)) };
        if was_last {
            // SAFETY: the slot said so.
            unsafe { recycle(node) };
        }
        Ok(())
    }

    /// As [`Self::remove`], for a function that accepts NULL as C's `free` does.
    #[inline(always)]
    pub fn free(&self, handle: *mut c_void) -> Result<()> {
        if handle.is_null() { Ok(()) } else { self.remove(handle) }
    }

    /// Counts by looking at every slot, so that making and freeing a handle pays nothing for it.
    pub fn live(&self) -> usize {
        (0..spare::bound(T::KIND)).filter_map(|index| self.node(index)).filter(|node| node.slot.is_live()).count()
    }

    #[inline(always)]
    fn find(&self, handle: Handle) -> Option<&'static Node<T>> {
        if handle.is(T::KIND) { self.node(handle.index()) } else { None }
    }

    #[inline(always)]
    fn node(&self, index: u32) -> Option<&'static Node<T>> {
        let nodes = self.segments[index as usize / SEGMENT_NODES].load(Ordering::Acquire);
        // SAFETY: a published segment stays for ever, has this position, and began as zeros, which are vacant nodes.
        (!nodes.is_null()).then(|| unsafe { &*nodes.add(index as usize % SEGMENT_NODES) })
    }

    /// Fetches a batch of slots for this thread's empty stack, and returns one more.
    #[cold]
    fn restock(&self) -> Result<&'static Node<T>> {
        let (batch, first_generation, mut last) = (spare::take(T::KIND), generation::first(), None);
        for (position, &index) in batch.iter().enumerate() {
            let Some(node) = self.node(index).or_else(|| self.grow(index)) else {
                spare::give(T::KIND, &batch[position..]);
                return last.ok_or_else(|| error!(Memory, "out of memory: cannot allocate more handles"));
            };
            node.first.set(Handle::new(T::KIND, 0, index));
            node.slot.skip_to(first_generation);
            last.replace(node).into_iter().for_each(|node| T::with_stack(|stack| stack.push(node)));
        }
        last.ok_or_else(|| error!(Memory, "all {INDICES} handles are in use"))
    }

    fn grow(&self, index: u32) -> Option<&'static Node<T>> {
        let (segment, bytes) = (&self.segments[index as usize / SEGMENT_NODES], size_of::<[Node<T>; SEGMENT_NODES]>());
        let pages = platform::map_pages(bytes, PageSize::Small)?;
        let published =
            segment.compare_exchange(ptr::null_mut(), pages.as_ptr().cast(), Ordering::Release, Ordering::Relaxed);
        if published.is_err() {
            // SAFETY: another thread published first, so nobody has seen these pages.
            unsafe { platform::unmap_pages(pages, bytes) };
        }
        self.node(index)
    }

    #[cold]
    #[inline(never)]
    fn refuse(&self, handle: Handle) -> Error {
        let once_had =
            |node: &Node<T>| (generation::first() + 1..=node.slot.generation()).contains(&handle.generation());
        if self.find(handle).is_some_and(once_had) { handle.refuse_stale(T::KIND) } else { handle.refuse(T::KIND) }
    }
}

/// Drops the value, and has `keep` take the node.
///
/// # Safety
///
/// The node's slot must have said that the caller was the last to claim its value.
#[inline(always)]
unsafe fn vacate<T: Handled>(node: &'static Node<T>, keep: impl FnOnce(&'static Node<T>)) {
    // SAFETY: the caller's promise. No lock is held, so the value's destructor may use the table.
    T::release(unsafe { node.slot.take() });
    // A slot whose generations are spent is retired, so that no handle is ever valid twice. Buffers have none.
    if T::KIND == Kind::Storage || !generation::is_last(node.slot.generation()) {
        keep(node);
    }
}

/// A shared library finds its thread-locals by a call. Made first, that one serves all the releases that follow.
///
/// # Safety
///
/// As for [`vacate`].
#[inline(never)]
unsafe fn recycle<T: Handled>(node: &'static Node<T>) {
    // SAFETY: the caller's promise.
    T::with_stack(|stack| unsafe { vacate(node, |node| stack.push_freed(node)) });
}

impl<T: Handled> Vacancy<T> {
    #[inline(always)]
    pub fn fill(self, value: T) -> Handle {
        self.fill_then(value, |handle, _| handle)
    }

    /// Fills the slot with a value that has no handle, and lives while it is pinned: an `Arc` that needs no `malloc`.
    #[inline(always)]
    pub fn share(self, value: T) -> Pinned<T> {
        let node = ManuallyDrop::new(self).0;
        // SAFETY: a node from a stack is vacant, and is held by one thread.
        unsafe { node.slot.fill_pinned(value) };
        Pinned(node)
    }

    /// Fills the slot, and shows the value in its final place before anyone else can know its handle.
    #[inline(always)]
    pub fn fill_then<R>(self, value: T, finish: impl FnOnce(Handle, &T) -> R) -> R {
        let node = ManuallyDrop::new(self).0;
        let first = node.first.get();
        // SAFETY: a node from a stack is vacant, and is held by one thread.
        let stamp = unsafe { node.slot.fill(value) };
        // SAFETY: the value lives until its handle is freed, and that is not yet known to anyone.
        finish(Handle(stamp | first.0), unsafe { node.slot.value() })
    }
}

impl<T: Handled> Drop for Vacancy<T> {
    #[inline(always)]
    fn drop(&mut self) {
        T::with_stack(|stack| stack.push(self.0));
    }
}

impl<T: Handled> Clone for Pinned<T> {
    #[inline]
    fn clone(&self) -> Self {
        self.0.slot.pin_again();
        Self(self.0)
    }
}

impl<T: Handled> Deref for Pinned<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: `self` is a pin.
        unsafe { self.0.slot.value() }
    }
}

impl<T: Handled> Pinned<T> {
    /// Does what `drop` does, with all the code for it in the caller.
    #[inline(always)]
    pub fn release(self) {
        let node = ManuallyDrop::new(self).0;
        // SAFETY: `self` was a pin, and recycles only when the slot says that it was the last.
        unsafe {
            if node.slot.unpin() {
                vacate(node, |node| T::with_stack(|stack| stack.push_freed(node)));
            }
        }
    }
}

impl<T: Handled> Drop for Pinned<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: as in `release`.
        unsafe {
            if self.0.slot.unpin() {
                recycle(self.0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    crate::handle::declare_table!(static TABLE: Arc<()> as Variable);

    // One test, since a kind has one table and the steps depend on which slot comes next.
    #[test]
    fn a_handle_is_valid_once_and_its_value_lives_while_pinned() {
        let value = Arc::new(());
        let insert = || TABLE.insert::<Handle>(value.clone()).unwrap();

        let handle = insert();
        let pinned = TABLE.get(handle).unwrap();
        TABLE.remove(handle).unwrap();
        assert_eq!((Arc::strong_count(&value), TABLE.live()), (2, 0));
        drop(pinned);
        assert_eq!(Arc::strong_count(&value), 1);
        assert!(TABLE.remove(handle).unwrap_err().to_string().contains("already freed"));

        let slot = &TABLE.node(handle.index()).unwrap().slot;
        slot.skip_to(generation::last() - 1);
        let last = insert();
        assert_eq!((last.index(), last.generation()), (handle.index(), generation::last()));
        TABLE.remove(last).unwrap();

        let many: Vec<_> = (0..5000).map(|_| insert()).collect();
        assert_eq!(TABLE.live(), many.len());
        assert!(many.iter().all(|other| other.index() != last.index()), "a spent slot came back");
        many.into_iter().for_each(|handle| TABLE.remove(handle).unwrap());
        assert_eq!(Arc::strong_count(&value), 1);
    }
}
