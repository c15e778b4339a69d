//! Variables, and what a job says about those that it names.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use slotmap::{Key, KeyData, new_key_type};

new_key_type! {
    pub struct RecordKey;
}

/// Something that jobs take turns on.
#[derive(Default)]
pub struct Var {
    /// The key of its record in the graph, which exists while jobs use it. The key may be stale: the graph has no
    /// pointer back, so a job can drop the variable before it ends. Zero says, without a lock, that nothing is pending.
    key: AtomicU64,
    /// The serial of the first task that was queued on it, or 0.
    first_task: AtomicU64,
}

impl Var {
    #[inline]
    pub fn is_known_idle(&self) -> bool {
        self.key.load(Ordering::Acquire) == 0
    }

    #[inline]
    pub(super) fn key_unless_idle(&mut self) -> Option<RecordKey> {
        (*self.key.get_mut() != 0).then(|| self.key())
    }

    #[inline]
    pub(super) fn key(&self) -> RecordKey {
        match self.key.load(Ordering::Relaxed) {
            0 => RecordKey::null(),
            key => KeyData::from_ffi(key).into(),
        }
    }

    pub(super) fn set_key(&self, key: RecordKey) {
        self.key.store(key.data().as_ffi(), Ordering::Relaxed);
    }

    pub(super) fn set_idle(&self) {
        self.key.store(0, Ordering::Release);
    }

    /// Notes a task that is queued on it, and returns the serial of the first.
    pub(super) fn first_task(&self, serial: u64) -> u64 {
        if self.first_task.load(Ordering::Relaxed) == 0 {
            self.first_task.store(serial, Ordering::Relaxed);
        }
        self.first_task.load(Ordering::Relaxed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    pub(super) fn conflicts_with(self, other: Self) -> bool {
        self == Self::Write || other == Self::Write
    }
}

/// How a write relates to the variable's earlier contents.
#[derive(Clone, Copy, Default)]
pub struct Effect {
    /// The job replaces all the contents and reads none, so no failure on the variable concerns it.
    pub overwrites: bool,
    /// There are no contents yet, so the variable is unwritten if the job fails.
    pub produces: bool,
}

/// One variable of a job.
#[derive(Clone)]
pub struct Use<'a> {
    pub var: &'a Var,
    pub access: Access,
    pub effect: Effect,
    /// The addresses that a queued task keeps alive by naming the variable.
    pub memory: Range<usize>,
    /// Whether another process may have that memory too.
    pub may_be_shared: bool,
}

impl<'a> Use<'a> {
    #[inline]
    pub fn new(var: &'a Var, access: Access) -> Self {
        Self { var, access, effect: Effect::default(), memory: 0..0, may_be_shared: false }
    }
}
