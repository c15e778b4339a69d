//! Handles: numbers that stand for objects, so that a stale or forged one is an error and never a wild pointer.

mod generation;
#[allow(unsafe_code)]
mod slot;
mod spare;
pub mod stack;
#[allow(unsafe_code)]
mod table;

#[cfg(test)]
#[allow(unsafe_code)]
mod model;

use std::ffi::c_void;

use crate::error::{Error, error};

pub use table::{Pinned, Table};

/// What [`slot`] is built from. The model check swaps these for loom's.
mod sync {
    pub use std::sync::atomic::AtomicU64;

    pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
            read(self.0.get())
        }

        pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
            write(self.0.get())
        }
    }
}

/// A type that has a [`Table`]. Only [`declare_table!`] implements this.
pub trait Handled: Send + Sync + Sized + 'static {
    const KIND: Kind;

    /// Drops a value that has left its slot.
    fn release(self);

    fn with_stack<R>(work: impl FnOnce(&stack::Stack<Self>) -> R) -> R;

    /// Has this thread's stack emptied when it ends. Returns `false` if it is too late for that.
    fn arm_emptier() -> bool;
}

/// Declares the one table of a type and its [`Kind`], as in `declare_table!(static ARRAYS: NDArray as Array)`.
///
/// A last argument names a function that drops a value as `drop` would, but calls [`Pinned::release`] on the pins in
/// it. A chain of such values is then freed by one function, which looks up the thread's stacks once.
///
/// It is a macro because each table needs thread-locals of its own, and those cannot be generic.
macro_rules! declare_table {
    ($visibility:vis static $name:ident: $type:ty as $kind:ident) => {
        $crate::handle::declare_table!($visibility static $name: $type as $kind, drop);
    };
    ($visibility:vis static $name:ident: $type:ty as $kind:ident, $release:path) => {
        $visibility static $name: $crate::handle::Table<$type> = $crate::handle::Table::new();

        const _: () = {
            use $crate::handle::stack::{Emptier, Stack};
            use $crate::handle::{Handled, Kind};

            thread_local! {
                static STACK: Stack<$type> = const { Stack::new() };
                static EMPTIER: Emptier<$type> = const { Emptier(std::marker::PhantomData) };
            }

            impl Handled for $type {
                const KIND: Kind = Kind::$kind;

                #[inline(always)]
                fn release(self) {
                    $release(self);
                }

                #[inline(always)]
                fn with_stack<R>(work: impl FnOnce(&Stack<Self>) -> R) -> R {
                    STACK.with(work)
                }

                fn arm_emptier() -> bool {
                    EMPTIER.try_with(|_| ()).is_ok()
                }
            }
        };
    };
}

pub(crate) use declare_table;

/// What a handle stands for. No number is a multiple of 4, so a handle that is passed for a pointer is misaligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Array = 1,
    Export = 2,
    Variable = 3,
    Operator = 5,
    KvStore = 6,
    RecordReader = 7,
    RecordWriter = 9,
    FileReader = 10,
    FileWriter = 11,
    Storage = 13,
}

impl Kind {
    const NAMES: [(Self, &str); 10] = [
        (Self::Array, "an NDArray"),
        (Self::Export, "an exported DLPack tensor"),
        (Self::Variable, "an engine variable"),
        (Self::Operator, "an operator"),
        (Self::KvStore, "a KVStore"),
        (Self::RecordReader, "a RecordIO reader"),
        (Self::RecordWriter, "a RecordIO writer"),
        (Self::FileReader, "a file reader"),
        (Self::FileWriter, "a file writer"),
        (Self::Storage, "a buffer"),
    ];

    /// How many more slots must be freed before a freed one is used again. An export's struct lies in its slot, so until
    /// then a second call of its deleter finds a stale handle there, and not another export's.
    const fn reuse_delay(self) -> usize {
        if matches!(self, Self::Export) { 1024 } else { 0 }
    }

    fn name(self) -> &'static str {
        Self::NAMES.iter().find(|known| known.0 == self).map_or("", |known| known.1)
    }
}

/// From the top: the [`generation`] in 32 bits; a set bit; the index; and the kind.
///
/// Down to the set bit, that is the word of its slot while the value lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(u64);

const KINDS: u32 = 1 << 4;
const INDICES: u32 = 1 << 27;

impl Handle {
    /// The strictest alignment that a handle can have.
    pub const ALIGNMENT: usize = 2;

    #[inline]
    fn new(kind: Kind, generation: u32, index: u32) -> Self {
        Self(u64::from(generation) << 32 | slot::LIVE | u64::from(index * KINDS + kind as u32))
    }

    /// A handle for an object that is never freed, and so needs no slot.
    #[inline]
    pub fn permanent(kind: Kind, index: u32) -> Self {
        Self::new(kind, generation::first(), index)
    }

    /// Whether this looks like a handle, of any kind and from any copy of the library.
    #[inline]
    pub fn is_any(self) -> bool {
        generation::is_tagged(self.generation())
    }

    /// Whether this is of that kind, if it is a handle at all.
    #[inline]
    pub fn is(self, kind: Kind) -> bool {
        self.0 as u32 & (slot::LIVE as u32 | (KINDS - 1)) == slot::LIVE as u32 | kind as u32
    }

    #[inline]
    fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub fn index(self) -> u32 {
        self.0 as u32 / KINDS % INDICES
    }

    /// The same slot under another name.
    pub fn as_kind(self, kind: Kind) -> Self {
        Self::new(kind, self.generation(), self.index())
    }

    /// The error for a value that was never a handle of the `expected` kind.
    #[cold]
    pub fn refuse(self, expected: Kind) -> Error {
        let wanted = expected.name();
        match Kind::NAMES.iter().find(|known| self.is(known.0)) {
            _ if self.0 == 0 => error!(Handle, "the handle is NULL, but {wanted} is needed"),
            Some((_, found)) if self.is_any() && !self.is(expected) => {
                error!(Handle, "handle {:#x} is of the wrong kind: {found}, but {wanted} is needed", self.0)
            }
            Some(_) if self.is_any() => error!(
                Handle,
                "{:#x} is not a handle that mxbridge gave out, but {wanted} is needed; if the process has loaded a \
                 second copy of the library, pass arrays between the two by DLPack",
                self.0
            ),
            _ => error!(Handle, "{:#x} is not a handle that mxbridge gave out, but {wanted} is needed", self.0),
        }
    }

    #[cold]
    fn refuse_stale(self, kind: Kind) -> Error {
        error!(Handle, "handle {:#x} is stale: it was {}, which was already freed", self.0, kind.name())
    }
}

impl From<*mut c_void> for Handle {
    #[inline]
    fn from(raw: *mut c_void) -> Self {
        Self(raw.addr() as u64)
    }
}

impl From<Handle> for *mut c_void {
    #[inline]
    fn from(handle: Handle) -> Self {
        std::ptr::without_provenance_mut(handle.0 as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_handle_is_aligned_as_a_pointer_to_an_int() {
        for (kind, _) in Kind::NAMES {
            assert_ne!(Handle::permanent(kind, 0).0 as usize % (2 * Handle::ALIGNMENT), 0, "{kind:?}");
        }
    }
}
