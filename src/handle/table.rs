//! The slots of one kind of handle, in segments that never move and are never freed.

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::slot::Slot;
use super::{FIELD_BITS, FIELD_MAX, Handle, Kind, spare};
use crate::error::{Error, Result, error};
use crate::platform;

/// The first segment has two to this power slots, and each other one twice as many as the one before.
const FIRST_BITS: u32 = 8;
const SEGMENTS: usize = (FIELD_BITS - FIRST_BITS + 1) as usize;

pub struct Table<T> {
    kind: Kind,
    segments: [AtomicPtr<Slot<T>>; SEGMENTS],
    owns: PhantomData<T>,
}

/// A slot that is set aside, so that filling it cannot fail.
pub struct Vacancy<T: 'static>(Place<T>);

/// Keeps a value alive, even after its handle is freed.
pub struct Pinned<T: 'static>(Place<T>);

struct Place<T: 'static> {
    slot: &'static Slot<T>,
    index: u32,
    kind: Kind,
}

// SAFETY: a pin shares its value between threads and may drop it on any, as an `Arc` does.
unsafe impl<T: Send + Sync> Send for Pinned<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Pinned<T> {}

/// The segment of a slot, and its position there.
#[inline]
fn locate(index: u32) -> (usize, usize) {
    let shifted = index + (1 << FIRST_BITS);
    ((shifted.ilog2() - FIRST_BITS) as usize, (shifted - (1 << shifted.ilog2())) as usize)
}

impl<T: Send + Sync> Table<T> {
    /// Two tables of one kind would hand out each other's slots.
    pub const fn new(kind: Kind) -> Self {
        Self { kind, segments: [const { AtomicPtr::new(ptr::null_mut()) }; SEGMENTS], owns: PhantomData }
    }

    #[inline(always)]
    pub fn insert<H: From<Handle>>(&'static self, value: impl Into<T>) -> Result<H> {
        Ok(self.reserve()?.fill(value.into()).into())
    }

    #[inline(always)]
    pub fn reserve(&'static self) -> Result<Vacancy<T>> {
        let index =
            spare::take(self.kind).ok_or_else(|| error!(Memory, "all {FIELD_MAX} handles are in use"))?;
        match self.place(index) {
            Some(place) => Ok(Vacancy(place)),
            None => self.grow(index).map(Vacancy),
        }
    }

    #[inline(always)]
    pub fn get(&'static self, handle: impl Into<Handle>) -> Result<Pinned<T>> {
        let handle = handle.into();
        match self.find(handle) {
            Some(place) if place.slot.pin(handle.generation()) => Ok(Pinned(place)),
            _ => Err(self.refuse(handle)),
        }
    }

    /// Ends the handle. Its value is dropped now, or with the last pin on it.
    #[inline(always)]
    pub fn remove(&'static self, handle: impl Into<Handle>) -> Result<()> {
        let handle = handle.into();
        let killed = self.find(handle).and_then(|place| Some((place.slot.kill(handle.generation())?, place)));
        let (was_last, place) = killed.ok_or_else(|| self.refuse(handle))?;
        if was_last {
            // SAFETY: the slot said so.
            unsafe { place.recycle() };
        }
        Ok(())
    }

    /// Counts by looking at every slot, so that making and freeing a handle pays nothing for it.
    pub fn live(&'static self) -> usize {
        (0..spare::bound(self.kind))
            .filter_map(|index| self.place(index))
            .filter(|place| place.slot.is_live())
            .count()
    }

    #[inline(always)]
    fn find(&'static self, handle: Handle) -> Option<Place<T>> {
        if handle.is(self.kind) { self.place(handle.index()) } else { None }
    }

    #[inline(always)]
    fn place(&'static self, index: u32) -> Option<Place<T>> {
        let (segment, position) = locate(index);
        let slots = self.segments[segment].load(Ordering::Acquire);
        // SAFETY: a published segment stays for ever, holds this position, and began as zeros, which are vacant slots.
        (!slots.is_null()).then(|| Place { slot: unsafe { &*slots.add(position) }, index, kind: self.kind })
    }

    #[cold]
    fn grow(&'static self, index: u32) -> Result<Place<T>> {
        let (segment, _) = locate(index);
        let bytes = size_of::<Slot<T>>() << (FIRST_BITS as usize + segment);
        if let Some(pages) = platform::map_pages(bytes) {
            let (none, slots) = (ptr::null_mut(), pages.as_ptr().cast());
            if self.segments[segment]
                .compare_exchange(none, slots, Ordering::Release, Ordering::Relaxed)
                .is_err()
            {
                // SAFETY: another thread published first, so nobody has seen these pages.
                unsafe { platform::unmap_pages(pages, bytes) };
            }
        }
        self.place(index).ok_or_else(|| {
            spare::give(self.kind, index);
            error!(Memory, "out of memory: cannot allocate {bytes} bytes for more handles")
        })
    }

    #[cold]
    fn refuse(&'static self, handle: Handle) -> Error {
        match self.find(handle) {
            Some(place) if (1..=place.slot.generation()).contains(&handle.generation()) => {
                handle.refuse_stale(self.kind)
            }
            _ => handle.refuse(self.kind),
        }
    }
}

impl<T> Place<T> {
    /// # Safety
    ///
    /// As for [`Slot::clear`].
    #[inline(always)]
    unsafe fn recycle(&self) {
        // SAFETY: the caller's promise. No lock is held, so the value's destructor may use the table.
        unsafe { self.slot.clear() };
        // A slot whose generations are spent is retired, so that no handle is ever valid twice.
        if self.slot.generation() < FIELD_MAX {
            spare::give(self.kind, self.index);
        }
    }
}

impl<T> Vacancy<T> {
    #[inline(always)]
    pub fn fill(self, value: T) -> Handle {
        self.fill_then(value, |handle, _| handle)
    }

    /// Fills the slot, and shows the value in its final place before anyone else can know its handle.
    #[inline(always)]
    pub fn fill_then<R>(self, value: T, finish: impl FnOnce(Handle, &T) -> R) -> R {
        let Place { slot, index, kind } = std::mem::ManuallyDrop::new(self).0;
        // SAFETY: an index from the spare lists names a vacant slot, and is held by one thread.
        let generation = unsafe { slot.fill(value) };
        // SAFETY: the value lives until its handle is freed, and that is not yet known to anyone.
        finish(Handle::new(kind, generation, index), unsafe { slot.value() })
    }
}

impl<T> Drop for Vacancy<T> {
    fn drop(&mut self) {
        spare::give(self.0.kind, self.0.index);
    }
}

impl<T> Deref for Pinned<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: `self` is a pin.
        unsafe { self.0.slot.value() }
    }
}

impl<T> Drop for Pinned<T> {
    #[inline(always)]
    fn drop(&mut self) {
        /// Out of line, since the handle usually outlives a call's pin.
        #[inline(never)]
        unsafe fn recycle<T>(place: Place<T>) {
            // SAFETY: the caller's promise.
            unsafe { place.recycle() }
        }
        // SAFETY: `self` is a pin, and recycles only when the slot says that it was the last.
        unsafe {
            if self.0.slot.unpin() {
                recycle(Place { ..self.0 });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    // One test, since a kind has one table and the steps depend on which slot comes next.
    #[test]
    fn a_handle_is_valid_once_and_its_value_lives_while_pinned() {
        static TABLE: Table<Arc<()>> = Table::new(Kind::Variable);
        let value = Arc::new(());
        let insert = || TABLE.insert::<Handle>(value.clone()).unwrap();

        let handle = insert();
        let pinned = TABLE.get(handle).unwrap();
        TABLE.remove(handle).unwrap();
        assert_eq!((Arc::strong_count(&value), TABLE.live()), (2, 0));
        drop(pinned);
        assert_eq!(Arc::strong_count(&value), 1);
        assert!(TABLE.remove(handle).unwrap_err().to_string().contains("already freed"));

        let slot = TABLE.place(handle.index()).unwrap().slot;
        slot.word.store(u64::from(FIELD_MAX - 1) << 32, Ordering::Relaxed);
        let last = insert();
        assert_eq!((last.index(), last.generation()), (handle.index(), FIELD_MAX));
        TABLE.remove(last).unwrap();

        let many: Vec<_> = (0..5000).map(|_| insert()).collect();
        assert_eq!(TABLE.live(), many.len());
        assert!(many.iter().all(|other| other.index() != last.index()), "a spent slot came back");
        many.into_iter().for_each(|handle| TABLE.remove(handle).unwrap());
        assert_eq!(Arc::strong_count(&value), 1);
    }
}
