//! The vacant slots that one thread keeps for itself, linked through the slots, so that using one takes no atomic.

use std::cell::Cell;
use std::marker::PhantomData;

use super::slot::Slot;
use super::spare::{self, BATCH, Batch};
use super::{Handle, Handled};

/// All zeros is a vacant node. Nodes share no cache line, so threads do not slow each other.
#[repr(C, align(64))]
pub struct Node<T: 'static> {
    /// These two belong to the thread whose stack the node is on. `first` never changes once it is set.
    below: Cell<Option<&'static Node<T>>>,
    /// Its handle, were the generation 0.
    pub first: Cell<Handle>,
    pub slot: Slot<T>,
}

/// A stack that grows past this gives half away.
const CAPACITY: isize = 2 * BATCH as isize;

/// It has no destructor, since reaching a thread-local that has one costs a check. [`Emptier`] stands in.
pub struct Stack<T: 'static> {
    top: Cell<Option<&'static Node<T>>>,
    /// How many more nodes it takes without a second look. It takes none while no [`Emptier`] would see to them.
    room: Cell<isize>,
}

/// Hands the thread's slots to the others when it ends.
pub struct Emptier<T: Handled>(pub PhantomData<T>);

impl<T: Handled> Stack<T> {
    pub const fn new() -> Self {
        Self { top: Cell::new(None), room: Cell::new(0) }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.top.get().is_none()
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<&'static Node<T>> {
        let node = self.top.get()?;
        self.top.set(node.below.get());
        self.room.set(self.room.get() + 1);
        Some(node)
    }

    #[inline(always)]
    pub fn push(&self, node: &'static Node<T>) {
        node.below.set(self.top.replace(Some(node)));
        self.room.set(self.room.get() - 1);
        if self.room.get() < 0 {
            self.make_room();
        }
    }

    #[cold]
    #[inline(never)]
    fn make_room(&self) {
        let is_first = self.top.get().is_some_and(|top| top.below.get().is_none());
        if is_first && T::arm_emptier() {
            self.room.set(CAPACITY - 1);
        } else {
            self.give_batch();
        }
    }

    fn give_batch(&self) {
        let batch: Batch = std::iter::from_fn(|| self.pop()).take(BATCH).map(|node| node.first.get().index()).collect();
        spare::give(T::KIND, &batch);
    }
}

impl<T: Handled> Drop for Emptier<T> {
    fn drop(&mut self) {
        T::with_stack(|stack| {
            while !stack.is_empty() {
                stack.give_batch();
            }
            stack.room.set(0);
        });
    }
}
