//! The vacant slots that one thread keeps for itself, linked through the slots, so that using one takes no atomic.

use std::cell::Cell;
use std::marker::PhantomData;

use super::Handled;
use super::slot::Slot;
use super::spare::{self, BATCH, Batch};

/// All zeros is a vacant node. Nodes share no cache line, so threads do not slow each other.
#[repr(C, align(64))]
pub struct Node<T: 'static> {
    /// These two belong to the thread whose stack the node is on. `index` never changes once it is set.
    below: Cell<Option<&'static Node<T>>>,
    pub index: Cell<u32>,
    pub slot: Slot<T>,
}

/// It has no destructor, since reaching a thread-local that has one costs a check. [`Emptier`] stands in.
pub struct Stack<T: 'static> {
    top: Cell<Option<&'static Node<T>>>,
    len: Cell<usize>,
}

/// Hands the thread's slots to the others when it ends.
pub struct Emptier<T: Handled>(pub PhantomData<T>);

impl<T: Handled> Stack<T> {
    pub const fn new() -> Self {
        Self { top: Cell::new(None), len: Cell::new(0) }
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<&'static Node<T>> {
        let node = self.top.get()?;
        self.top.set(node.below.get());
        self.len.set(self.len.get() - 1);
        Some(node)
    }

    #[inline(always)]
    pub fn push(&self, node: &'static Node<T>) {
        node.below.set(self.top.replace(Some(node)));
        self.len.set(self.len.get() + 1);
        if !(2..2 * BATCH).contains(&self.len.get()) {
            self.keep_in_bounds();
        }
    }

    /// Sees to it that a stack which has begun to fill gets emptied, and that a full one is halved.
    #[cold]
    fn keep_in_bounds(&self) {
        if !T::arm_emptier() || self.len.get() > BATCH {
            self.give_batch();
        }
    }

    fn give_batch(&self) {
        let batch: Batch = std::iter::from_fn(|| self.pop()).take(BATCH).map(|node| node.index.get()).collect();
        spare::give(T::KIND, &batch);
    }
}

impl<T: Handled> Drop for Emptier<T> {
    fn drop(&mut self) {
        T::with_stack(|stack| {
            while stack.len.get() > 0 {
                stack.give_batch();
            }
        });
    }
}
