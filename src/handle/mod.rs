//! Implements handles: checked numbers that stand for objects, so that a stale or forged handle is an error.

pub mod free_list;
mod generation;
mod global_list;
#[allow(unsafe_code)]
mod recycle;
#[allow(unsafe_code)]
mod slot;
#[allow(unsafe_code)]
mod table;

#[cfg(test)]
#[allow(unsafe_code)]
mod model;

use std::ffi::c_void;
use std::fmt;

use crate::error::{Error, error};

pub use table::{Pinned, Table};

/// The primitives that [`slot`] uses. `model.rs` compiles `slot.rs` against loom's instead.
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
pub trait TableValue: Send + Sync + Sized + 'static {
    const KIND: Kind;

    /// Drops a value that has left its slot.
    fn drop_inline(self);

    fn with_free_list<R>(work: impl FnOnce(&free_list::FreeList<Self>) -> R) -> R;

    /// Arranges for this thread's free list to be emptied when it exits. Returns `false` if it is already exiting.
    fn register_exit_guard() -> bool;
}

/// Declares the one table of a type and its [`Kind`], as in `declare_table!(static ARRAYS: NDArray as Array)`.
///
/// An optional last argument is the type's `drop_inline` method, which [`recycle`] explains.
///
/// It is a macro because each table needs thread-locals of its own, and those cannot be generic.
macro_rules! declare_table {
    ($visibility:vis static $name:ident: $type:ty as $kind:ident) => {
        $crate::handle::declare_table!($visibility static $name: $type as $kind, drop);
    };
    ($visibility:vis static $name:ident: $type:ty as $kind:ident, $drop:path) => {
        $visibility static $name: $crate::handle::Table<$type> = $crate::handle::Table::new();

        const _: () = {
            use $crate::handle::free_list::{ExitGuard, FreeList};
            use $crate::handle::{TableValue, Kind};

            thread_local! {
                static FREE_LIST: FreeList<$type> = const { FreeList::new() };
                static EXIT_GUARD: ExitGuard<$type> = const { ExitGuard(std::marker::PhantomData) };
            }

            impl TableValue for $type {
                const KIND: Kind = Kind::$kind;

                #[inline(always)]
                fn drop_inline(self) {
                    $drop(self);
                }

                fn with_free_list<R>(work: impl FnOnce(&FreeList<Self>) -> R) -> R {
                    FREE_LIST.with(work)
                }

                fn register_exit_guard() -> bool {
                    EXIT_GUARD.try_with(|_| ()).is_ok()
                }
            }
        };
    };
}

pub(crate) use declare_table;

/// What a handle stands for. No value is a multiple of 4, so a handle that is passed for a pointer is misaligned.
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
    ProfilerObject = 14,
    ProfilerDomain = 15,
    Model = 17,
    Predictor = 18,
    ArrayList = 19,
    Table = 21,
    TableLookup = 22,
    Symbol = 23,
    Executor = 25,
    CachedOp = 26,
    Iterator = 27,
    IteratorCreator = 29,
}

impl Kind {
    const NAMES: [(Self, &str); 22] = [
        (Self::Array, "an NDArray"),
        (Self::Export, "an exported DLPack tensor"),
        (Self::Variable, "an engine variable"),
        (Self::Operator, "an operator"),
        (Self::KvStore, "a KVStore"),
        (Self::RecordReader, "a RecordIO reader"),
        (Self::RecordWriter, "a RecordIO writer"),
        (Self::FileReader, "a file reader"),
        (Self::FileWriter, "a file writer"),
        (Self::Storage, "a storage"),
        (Self::ProfilerObject, "a profiler's task or counter"),
        (Self::ProfilerDomain, "a profiler's domain"),
        (Self::Model, "a model"),
        (Self::Predictor, "a predictor"),
        (Self::ArrayList, "an NDList"),
        (Self::Table, "an embedding table"),
        (Self::TableLookup, "a table's look-up"),
        (Self::Symbol, "a symbol"),
        (Self::Executor, "an executor"),
        (Self::CachedOp, "a cached operator"),
        (Self::Iterator, "a data iterator"),
        (Self::IteratorCreator, "a creator of data iterators"),
    ];

    /// How many more slots must be freed before a freed one is used again. An export's struct lies in its slot, so
    /// until then a second call of its deleter finds a stale handle there, and not another export's.
    const fn reuse_delay(self) -> usize {
        if matches!(self, Self::Export) { 1024 } else { 0 }
    }

    fn name(self) -> &'static str {
        Self::NAMES.iter().find(|known| known.0 == self).map_or("", |known| known.1)
    }
}

/// From the top bit down: the [`generation`] (32 bits), the live bit, which is set, the index (26) and the kind (5).
///
/// The generation and the live bit equal those in the slot's word while the value lives, so one comparison checks both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(u64);

const KINDS: u32 = 1 << 5;
const INDICES: u32 = 1 << 26;

impl Handle {
    /// The strictest alignment that a handle can have.
    pub const ALIGNMENT: usize = 2;

    fn new(kind: Kind, generation: u32, index: u32) -> Self {
        Self(u64::from(generation) << 32 | slot::LIVE | u64::from(index * KINDS + kind as u32))
    }

    /// A handle for an object that is never freed, and so needs no slot.
    pub fn permanent(kind: Kind, index: u32) -> Self {
        Self::new(kind, generation::first(), index)
    }

    /// Whether this looks like a handle, of any kind and from any copy of the library.
    pub fn is_any(self) -> bool {
        generation::is_tagged(self.generation())
    }

    /// Whether the kind bits say `kind`. This does not check the generation.
    pub fn is(self, kind: Kind) -> bool {
        self.0 as u32 & (slot::LIVE as u32 | (KINDS - 1)) == slot::LIVE as u32 | kind as u32
    }

    pub fn kind(self) -> Option<Kind> {
        Kind::NAMES.iter().map(|known| known.0).find(|kind| self.is(*kind))
    }

    fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn index(self) -> u32 {
        self.0 as u32 / KINDS % INDICES
    }

    /// A number for the kind and the index, which every handle in the same slot has.
    pub fn slot(self) -> u32 {
        self.0 as u32
    }

    /// The same index and generation under another kind, as an array's engine variable has.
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

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl From<*mut c_void> for Handle {
    fn from(raw: *mut c_void) -> Self {
        Self(raw.addr() as u64)
    }
}

impl From<Handle> for *mut c_void {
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
