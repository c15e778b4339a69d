//! Variables, and the description of how a request uses each.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use slotmap::{Key, KeyData, new_key_type};

use super::holders::Holders;
use crate::platform::sanitizers::Token;

new_key_type! {
    pub struct VarKey;
}

/// The engine's identity for one resource, such as a storage.
#[derive(Default)]
pub struct Var {
    pub(super) holders: Holders,
    /// The key of the variable's state in the graph, or 0. It may be stale: the graph has no pointer back, because a
    /// task may drop the variable before it ends.
    key: AtomicU64,
    /// The serial of the first task that was queued on the variable, or 0.
    first_task: AtomicU64,
}

impl Var {
    /// Whether the variable is sure to have no work and no poison. This takes no lock.
    pub fn is_known_idle(&self) -> bool {
        self.holders.is_idle()
    }

    /// The variable's key in [`operations`](super::operations), while any of them uses it.
    pub fn key(&self) -> VarKey {
        match self.key.load(Ordering::Relaxed) {
            0 => VarKey::null(),
            key => KeyData::from_ffi(key).into(),
        }
    }

    /// Two tokens for a race detector. A storage's variable lies in a table, so they stay valid after it is dropped.
    pub(super) fn tokens(&self) -> [Token; 2] {
        [Token::of(&self.key), Token::of(&self.first_task)]
    }

    pub(super) fn set_key(&self, key: VarKey) {
        self.key.store(key.data().as_ffi(), Ordering::Relaxed);
    }

    pub(super) fn set_idle(&self) {
        self.key.store(0, Ordering::Relaxed);
        self.holders.untrack();
    }

    /// Records that the task `serial` is queued on the variable, and returns the serial of the first such task.
    pub(super) fn first_task(&self, serial: u64) -> u64 {
        if self.first_task.load(Ordering::Relaxed) == 0 {
            self.first_task.store(serial, Ordering::Relaxed);
        }
        self.first_task.load(Ordering::Relaxed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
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
    /// The request replaces all the contents and reads none, so poison does not make it fail.
    pub overwrites: bool,
    /// The variable has no contents yet, so a failure leaves it unwritten.
    pub produces: bool,
}

/// How a request uses one variable.
#[derive(Clone)]
pub struct Use<'a> {
    pub var: &'a Var,
    pub access: Access,
    pub effect: Effect,
    /// The addresses that a queued task keeps alive by naming the variable.
    pub memory: Range<usize>,
    /// Whether another process may map `memory` too.
    pub may_be_shared: bool,
}

impl<'a> Use<'a> {
    pub fn new(var: &'a Var, access: Access) -> Self {
        Self { var, access, effect: Effect::default(), memory: 0..0, may_be_shared: false }
    }
}
