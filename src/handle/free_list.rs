//! Keeps a thread's own list of vacant slots, so that reserving or returning a slot needs no atomic operation.

use std::cell::Cell;
use std::marker::PhantomData;

use super::global_list::{self, BATCH, Batch};
use super::slot::Slot;
use super::{Handle, TableValue};
use crate::observe::origins;
use crate::platform::sanitizers::Hidden;

/// A slot with its free-list link. All zeros is a vacant node. The alignment prevents false sharing between threads.
#[repr(C, align(64))]
pub(super) struct Node<T: 'static> {
    /// The next node of the list. Only the thread that has the vacant node uses this field and `base_handle`.
    next: Cell<Option<&'static Node<T>>>,
    /// The slot's handle with a generation of 0, which gives its kind and index.
    pub(super) base_handle: Cell<Handle>,
    pub(super) slot: Slot<T>,
}

impl<T> Node<T> {
    fn index(&self) -> u32 {
        self.base_handle.get().index()
    }
}

/// A free list that grows past this moves one batch to the global list.
const CAPACITY: isize = 2 * BATCH as isize;

/// A stack of vacant nodes. [`ExitGuard`] serves as its destructor: each use of a thread-local with a destructor costs
/// a check, and those checks would add 17% to the instructions of a DLPack round trip.
pub struct FreeList<T: 'static> {
    top: Cell<Option<&'static Node<T>>>,
    /// How many more nodes can be pushed before `make_room` runs. It stays 0 while the thread has no [`ExitGuard`].
    room: Cell<isize>,
    delayed: Queue<T>,
}

/// Freed nodes that wait out their kind's [reuse delay](super::Kind::reuse_delay). Each links to the next newer one.
struct Queue<T: 'static> {
    oldest: Cell<Option<&'static Node<T>>>,
    newest: Cell<Option<&'static Node<T>>>,
    len: Cell<usize>,
}

/// Moves a thread's free slots to the global list when the thread exits.
pub struct ExitGuard<T: TableValue>(pub PhantomData<T>);

impl<T: TableValue> FreeList<T> {
    pub const fn new() -> Self {
        let delayed = Queue { oldest: Cell::new(None), newest: Cell::new(None), len: Cell::new(0) };
        Self { top: Cell::new(None), room: Cell::new(0), delayed }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.top.get().is_none()
    }

    pub(super) fn pop(&self) -> Option<&'static Node<T>> {
        let node = self.top.get()?;
        self.top.set(node.next.get());
        self.room.set(self.room.get() + 1);
        Some(node)
    }

    pub(super) fn push(&self, node: &'static Node<T>) {
        node.next.set(self.top.replace(Some(node)));
        self.room.set(self.room.get() - 1);
        if self.room.get() < 0 {
            self.make_room();
        }
    }

    /// Takes a node whose value was just dropped. It can be popped only after its kind's reuse delay.
    pub(super) fn push_freed(&self, node: &'static Node<T>) {
        if T::KIND.reuse_delay() == 0 {
            return self.push(node);
        }
        let Queue { oldest, newest, len } = &self.delayed;
        match (oldest.get(), newest.get()) {
            (Some(reusable), Some(previous)) if len.get() == T::KIND.reuse_delay() => {
                previous.next.set(Some(node));
                newest.set(Some(node));
                oldest.set(reusable.next.get());
                self.push(reusable);
            }
            _ => self.lengthen_queue(node),
        }
    }

    #[cold]
    fn lengthen_queue(&self, node: &'static Node<T>) {
        let Queue { oldest, newest, len } = &self.delayed;
        if !T::register_exit_guard() {
            return global_list::give(T::KIND, &[node.index()]);
        }
        newest.replace(Some(node)).map_or(oldest, |previous| &previous.next).set(Some(node));
        len.set(len.get() + 1);
    }

    /// Registers the exit guard on a thread's first push. On a full list or an exiting thread, gives a batch away.
    ///
    /// It also does so while origins are kept, since they are recorded where an empty list is refilled.
    #[cold]
    fn make_room(&self) {
        let is_first = self.top.get().is_some_and(|top| top.next.get().is_none());
        if is_first && !origins::are_kept() && T::register_exit_guard() {
            self.room.set(CAPACITY - 1);
        } else {
            self.give_batch();
        }
    }

    fn give_batch(&self) {
        let batch: Batch = std::iter::from_fn(|| self.pop()).take(BATCH).map(Node::index).collect();
        global_list::give(T::KIND, &batch);
    }
}

impl<T: TableValue> Drop for ExitGuard<T> {
    fn drop(&mut self) {
        let _hidden = Hidden::begin();
        T::with_free_list(|list| {
            while !list.is_empty() {
                list.give_batch();
            }
            list.room.set(0);
            let Queue { oldest, newest, len } = &list.delayed;
            newest.set(None);
            let delayed = std::iter::successors(oldest.take(), |node| node.next.get()).take(len.take());
            delayed.for_each(|node| global_list::give(T::KIND, &[node.index()]));
        });
    }
}
