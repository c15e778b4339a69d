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

impl<T> Node<T> {
    fn index(&self) -> u32 {
        self.first.get().index()
    }
}

/// A stack that grows past this gives half away.
const CAPACITY: isize = 2 * BATCH as isize;

/// It has no destructor, since reaching a thread-local that has one costs a check. [`Emptier`] stands in.
pub struct Stack<T: 'static> {
    top: Cell<Option<&'static Node<T>>>,
    /// How many more nodes it takes without a second look. It takes none while no [`Emptier`] would see to them.
    room: Cell<isize>,
    delayed: Queue<T>,
}

/// Freed nodes that wait out their kind's [reuse delay](super::Kind::reuse_delay). Each links to the next newer one.
struct Queue<T: 'static> {
    oldest: Cell<Option<&'static Node<T>>>,
    newest: Cell<Option<&'static Node<T>>>,
    len: Cell<usize>,
}

/// Hands the thread's slots to the others when it ends.
pub struct Emptier<T: Handled>(pub PhantomData<T>);

impl<T: Handled> Stack<T> {
    pub const fn new() -> Self {
        let delayed = Queue { oldest: Cell::new(None), newest: Cell::new(None), len: Cell::new(0) };
        Self { top: Cell::new(None), room: Cell::new(0), delayed }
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

    /// Takes a node whose value was just freed. It reaches the stack after its kind's reuse delay.
    #[inline(always)]
    pub fn push_freed(&self, node: &'static Node<T>) {
        if T::KIND.reuse_delay() == 0 {
            return self.push(node);
        }
        let Queue { oldest, newest, len } = &self.delayed;
        match (oldest.get(), newest.get()) {
            (Some(due), Some(previous)) if len.get() == T::KIND.reuse_delay() => {
                previous.below.set(Some(node));
                newest.set(Some(node));
                oldest.set(due.below.get());
                self.push(due);
            }
            _ => self.lengthen_queue(node),
        }
    }

    #[cold]
    #[inline(never)]
    fn lengthen_queue(&self, node: &'static Node<T>) {
        let Queue { oldest, newest, len } = &self.delayed;
        if !T::arm_emptier() {
            return spare::give(T::KIND, &[node.index()]);
        }
        newest.replace(Some(node)).map_or(oldest, |previous| &previous.below).set(Some(node));
        len.set(len.get() + 1);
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
        let batch: Batch = std::iter::from_fn(|| self.pop()).take(BATCH).map(Node::index).collect();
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
            let Queue { oldest, newest, len } = &stack.delayed;
            newest.set(None);
            let delayed = std::iter::successors(oldest.take(), |node| node.below.get()).take(len.take());
            delayed.for_each(|node| spare::give(T::KIND, &[node.index()]));
        });
    }
}
