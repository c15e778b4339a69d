//! A store of arrays by key, which sums what is pushed to it and hands the result to whoever pulls.
//!
//! Every call checks all of its arguments before it changes anything, and then leaves the work to the engine. What
//! threads share is swapped whole and never locked, so neither an updater nor a fork can find a lock in its way. The
//! one exception is [`update::Turnstile`].

mod checkpoint;
mod dist;
mod entry;
mod group;
mod keys;
mod optimizer;
mod placement;
mod pull;
mod push;
mod update;

use std::ffi::CStr;
use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::error::{ErrorKind, Result, error};
use crate::ndarray::{Array, Dense};
use group::{Alone, Group};
use keys::Keys;
use placement::Placement;
use update::{Policy, Turnstile};

pub use keys::Key;
pub use optimizer::Optimizer;
pub use update::Updater;

/// A call's keys, each with a value or an output. A key may repeat.
pub type Pairs = Vec<(Key, Array)>;

/// MXNet's names for the types, and whether each sums on a GPU.
const TYPES: [(&CStr, bool); 7] = [
    (c"local", false),
    (c"device", true),
    (c"local_update_cpu", false),
    (c"local_allreduce_cpu", false),
    (c"local_allreduce_device", true),
    (c"dist_sync", false),
    (c"dist_device_sync", true),
];

const MAIN_TYPES: &str = r#""local" or "device", or across processes "dist_sync" or "dist_device_sync""#;

/// Calls that every member of the group makes take their arguments as a `Result`, so that the others learn of a
/// fault in them.
pub struct KvStore {
    type_name: &'static CStr,
    group: Box<dyn Group>,
    placement: Placement,
    keys: ArcSwap<Keys>,
    policy: ArcSwap<Policy>,
    turnstile: Turnstile,
}

impl KvStore {
    pub fn new(type_name: &str) -> Result<Self> {
        let known = TYPES.iter().find(|known| known.0.to_bytes().eq_ignore_ascii_case(type_name.as_bytes()));
        let &(type_name, sums_on_gpu) =
            known.ok_or_else(|| error!(Value, "type is {type_name:?}; use {MAIN_TYPES}"))?;
        let is_shared = type_name.to_bytes().starts_with(b"dist_");
        Ok(Self {
            type_name,
            group: if is_shared { dist::join()? } else { Box::new(Alone) },
            placement: Placement::new(sums_on_gpu),
            keys: ArcSwap::default(),
            policy: ArcSwap::from_pointee(Policy::Replace),
            turnstile: Turnstile::new(),
        })
    }

    pub fn type_name(&self) -> &'static CStr {
        self.type_name
    }

    pub fn group(&self) -> &dyn Group {
        &*self.group
    }

    /// With `None`, a push replaces the stored value again.
    pub fn set_updater(&self, updater: Option<Box<dyn Updater>>) {
        self.policy.store(Arc::new(updater.map_or(Policy::Replace, Policy::Updater)));
    }

    pub fn set_optimizer(&self, optimizer: Optimizer) {
        self.policy.store(Arc::new(Policy::Optimizer(optimizer)));
    }

    /// Members stay alike only if each applies its calls in the order in which they met, whatever its threads do.
    fn in_step<T>(&self, call: impl FnOnce() -> T) -> T {
        if self.group.size() > 1 { self.turnstile.pass(call) } else { call() }
    }

    /// Adds keys, and then pulls into the dense arrays among the outputs.
    pub fn broadcast(&self, arguments: Result<(Pairs, Pairs)>) -> Result<()> {
        self.in_step(|| self.add_keys(arguments))
    }

    fn add_keys(&self, arguments: Result<(Pairs, Pairs)>) -> Result<()> {
        let mut outputs = Vec::new();
        let copies = arguments.and_then(|(values, given)| {
            self.keys.load().with(&values)?.outputs(given.clone(), true)?;
            outputs = given;
            let copy = |(key, value): (Key, Array)| {
                let copy = self.initial_copy(&value);
                Ok((key.clone(), copy.map_err(|error| error.about(format_args!("the value for key {key}")))?))
            };
            values.into_iter().map(copy).collect()
        });
        let values = self.group.share_initial(copies)?;
        loop {
            let before = self.keys.load_full();
            let after = Arc::new(before.with(&values)?);
            if Arc::ptr_eq(&self.keys.compare_and_swap(&before, after), &before) {
                return self.pull(outputs, true);
            }
        }
    }

    /// If work that is still queued on the value fails, the copy is skipped. It must not then show what its memory held.
    fn initial_copy(&self, value: &Array) -> Result<Array> {
        let context = self.placement.for_initial(value.context());
        match value {
            // A copy of any other waits for that work.
            Array::Dense(value) if !value.context().is_gpu() && !value.storage().var().is_known_idle() => {
                let copy = Dense::zeros(value.shape(), value.scalar()?, context)?;
                copy.copy_from(value)?;
                Ok(Array::Dense(copy))
            }
            _ => value.duplicate(context),
        }
    }

    /// Pushes, and then pulls into the dense arrays among the outputs.
    pub fn push_pull(&self, arguments: Result<(Pairs, Pairs)>) -> Result<()> {
        let (keys, policy, mut outputs) = (self.keys.load_full(), self.policy.load_full(), Vec::new());
        let totals = arguments.and_then(|(values, given)| {
            outputs = keys.outputs(given, true)?;
            push::sum_locally(&keys, values, &policy, &self.placement)
        });
        self.in_step(|| {
            policy.apply(self.group.combine(totals)?, &self.turnstile).inspect_err(|error| {
                // The other members have most likely applied the push.
                if matches!(error.kind(), ErrorKind::Memory | ErrorKind::Device) {
                    self.group.leave();
                }
            })
        })?;
        pull::whole(&outputs)
    }

    pub fn pull(&self, outputs: Pairs, ignore_sparse: bool) -> Result<()> {
        pull::whole(&self.keys.load_full().outputs(outputs, ignore_sparse)?)
    }

    /// Each output gets the rows that the array of ids at the same position names.
    pub fn pull_rows(&self, outputs: Pairs, row_ids: &[Dense]) -> Result<()> {
        pull::rows(&self.keys.load_full().outputs(outputs, false)?, row_ids)
    }
}
