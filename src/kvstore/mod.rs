//! The KVStore: arrays by key. A push sums values and applies the sum to the stored array, and a pull copies it out.
//!
//! Every call checks all of its arguments before it changes anything, and then queues its work in the engine. State
//! that threads share is replaced atomically, so a pull or an init needs no lock. Updates and collective calls each
//! have a [`Lock`]. A call that must wait for an array does so before it takes a lock, because the array may be waiting
//! for a callback that needs the same lock.

mod aliases;
mod all_reduce;
mod checkpoint;
mod dist;
mod entry;
mod keys;
mod nested;
mod packed;
mod placement;
mod pull;
mod push;
mod slots;
mod state_file;
mod step;
mod update;

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;

use crate::collective::Checksum;
use crate::engine::{self, Access};
use crate::error::{Error, ErrorKind, Result, bail, ensure};
use crate::lock::{Lock, Reentry};
use crate::ndarray::{Array, Dense};
use crate::optimizer::Optimizer;
use aliases::Aliases;
use dist::{Group, PushConfig};
use keys::Keys;
use placement::Placement;
use push::Total;
use update::Policy;

pub use keys::Key;
pub use update::{UpdateFailure, Updater};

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

/// A collective call takes its arguments as a `Result`, so that a rank with bad arguments can still tell the others.
pub struct KvStore {
    type_name: &'static CStr,
    group: Arc<Group>,
    placement: Placement,
    keys: ArcSwap<Keys>,
    config: ArcSwap<UpdateConfig>,
    /// Lets one thread at a time update values, or save or load the optimizer's state.
    update_lock: Lock,
    /// Makes one thread's collective call, and its effect on the store, finish before the next thread's begins.
    collective_lock: Lock,
    /// The value of [`PushConfig::loaded_state`] for the next push. It changes only under `update_lock`.
    loaded_state: AtomicU64,
}

/// What the caller has set with `set_updater` and `set_optimizer`.
struct UpdateConfig {
    policy: Policy,
    /// The latest optimizer. Its settings survive a change to an updater and back, as its state does.
    last_optimizer: Option<Arc<Optimizer>>,
}

impl UpdateConfig {
    fn of_optimizer(optimizer: Arc<Optimizer>) -> Self {
        Self { policy: Policy::Optimizer(optimizer.clone()), last_optimizer: Some(optimizer) }
    }
}

impl KvStore {
    pub fn new(type_name: &str) -> Result<Self> {
        let known = TYPES.iter().find(|known| known.0.to_bytes().eq_ignore_ascii_case(type_name.as_bytes()));
        let Some(&(type_name, sums_on_gpu)) = known else { bail!(Value, "type is {type_name:?}; use {MAIN_TYPES}") };
        Ok(Self {
            type_name,
            group: Arc::new(Group::new(type_name.to_bytes().starts_with(b"dist_"))?),
            placement: Placement::new(sums_on_gpu),
            keys: ArcSwap::default(),
            config: ArcSwap::from_pointee(UpdateConfig { policy: Policy::Replace, last_optimizer: None }),
            update_lock: Lock { noun: "store" },
            collective_lock: Lock { noun: "store" },
            loaded_state: AtomicU64::new(0),
        })
    }

    pub fn type_name(&self) -> &'static CStr {
        self.type_name
    }

    pub fn rank(&self) -> i32 {
        self.group.rank()
    }

    pub fn group_size(&self) -> i32 {
        self.group.size()
    }

    fn is_distributed(&self) -> bool {
        self.group.size() > 1
    }

    /// With `None`, a push replaces the stored value again.
    pub fn set_updater(&self, updater: Option<Arc<dyn Updater>>) {
        let policy = updater.map_or(Policy::Replace, Policy::Updater);
        self.config.rcu(|old| UpdateConfig { policy: policy.clone(), last_optimizer: old.last_optimizer.clone() });
    }

    /// If the last optimizer had the same name, the settings that are not given stay as they were.
    pub fn set_optimizer(&self, name: &str, settings: &[(&str, &str)]) -> Result<()> {
        try_rcu(&self.config, |before| {
            Self::supported(Optimizer::new(name, settings, before.last_optimizer.as_deref())?)
                .map(UpdateConfig::of_optimizer)
        })
    }

    fn supported(optimizer: Optimizer) -> Result<Arc<Optimizer>> {
        ensure!(
            !optimizer.is_row_wise(),
            Unsupported,
            r#"only a table has "rowwise_adagrad"; in a store, use "adagrad""#
        );
        Ok(Arc::new(optimizer))
    }

    /// Runs a collective call, given this rank's part of it as `own`. An interrupt cannot wait until the other ranks
    /// have been told, so an interrupted rank leaves the group.
    fn run_collective<A>(&self, own: Result<A>, call: impl FnOnce(Result<A>) -> Result<()>) -> Result<()> {
        if !self.is_distributed() {
            return call(own);
        }
        nested::barrier_on_outer_store(&self.group)?;
        let is_interrupt = |error: &Error| error.kind() == ErrorKind::Interrupted;
        let outcome = match own {
            Err(error) if is_interrupt(&error) => Err(error),
            own => self.collective_lock.acquire(Reentry::Allowed).and_then(|_guard| call(own)),
        };
        outcome.inspect_err(|error| {
            if is_interrupt(error) {
                self.group.leave(error);
            }
        })
    }

    pub fn barrier(&self) -> Result<()> {
        self.run_collective(Ok(()), |_| self.group.barrier())
    }

    /// Adds keys, and then pulls into the outputs.
    pub fn broadcast(&self, arguments: Result<(Pairs, Pairs)>) -> Result<()> {
        let (mut outputs, mut aliases) = (Vec::new(), Aliases::default());
        let copies = arguments.and_then(|(values, given)| {
            self.keys.load().with(&values)?.outputs(given.clone(), false)?;
            (aliases, outputs) = (Aliases::among(arrays(&values), arrays(&given)), given);
            let copy = |(key, value): (Key, Array)| {
                let copy = self.initial_copy(&value);
                Ok((key.clone(), copy.map_err(|error| error.about(format_args!("the value for key {key}")))?))
            };
            values.into_iter().map(copy).collect()
        });
        self.run_collective(copies, |copies| {
            let values = self.group.broadcast_initial(copies)?;
            try_rcu(&self.keys, |before| before.with(&values))
        })?;
        pull::whole(&self.keys.load_full().outputs(outputs, false)?, &aliases, &self.update_lock)
    }

    /// The store's own copy of an initial value. The copy is skipped if queued work on the value fails, so in that case
    /// it starts as zeros and never shows uninitialized memory.
    fn initial_copy(&self, value: &Array) -> Result<Array> {
        let context = self.placement.for_initial(value.context());
        if self.is_distributed() {
            value.values().wait(Access::Read, None)?;
        }
        match value {
            // A copy of a GPU or sparse value waits for the queued work, and so cannot be skipped.
            Array::Dense(value) if !value.context().is_gpu() && !value.storage().var().is_known_idle() => {
                let copy = Dense::zeros(value.shape(), value.scalar()?, context)?;
                copy.copy_from(value)?;
                Ok(Array::Dense(copy))
            }
            _ => value.duplicate(context),
        }
    }

    /// Pushes, and then pulls into the outputs.
    pub fn push_pull(&self, arguments: Result<(Pairs, Pairs)>) -> Result<()> {
        let (keys, config) = (self.keys.load_full(), self.config.load_full());
        let (policy, mut outputs, mut aliases) = (&config.policy, Vec::new(), Aliases::default());
        let totals = arguments.and_then(|(values, given)| {
            (aliases, outputs) = (Aliases::among(arrays(&values), arrays(&given)), keys.outputs(given, false)?);
            push::sum_locally(&keys, values, policy, &self.placement, self.is_distributed())
        });
        self.run_collective(totals, |totals| {
            let loaded_state = if let Policy::Optimizer(_) = policy { self.loaded_state.load(Relaxed) } else { 0 };
            let totals = self.group.all_reduce(totals, PushConfig { policy: policy.describe(), loaded_state })?;
            match policy {
                Policy::Replace => self.group.finish_or_leave(|| update::replace(totals)),
                Policy::Updater(updater) => self.run_updater(&**updater, totals),
                Policy::Optimizer(optimizer) => self.group.finish_or_leave(|| {
                    step::run(optimizer, totals, &self.update_lock, || self.confirm_loaded_state(loaded_state))
                }),
            }
        })?;
        pull::whole(&outputs, &aliases, &self.update_lock)
    }

    /// Notes that the ranks have compared the checksum of their loaded state. Fails if another state was loaded since.
    fn confirm_loaded_state(&self, compared: u64) -> Result<()> {
        let is_current = self.loaded_state.load(Relaxed) == compared;
        ensure!(is_current, Value, "the optimizer's state was loaded during a push; load it between two");
        self.loaded_state.store(0, Relaxed);
        Ok(())
    }

    fn run_updater(&self, updater: &dyn Updater, totals: Vec<Total>) -> Result<()> {
        if !self.is_distributed() {
            return update::run_updater(updater, totals, &self.update_lock, &self.group);
        }
        let entries: Vec<_> = totals.iter().map(|total| total.entry.clone()).collect();
        // Work that the updater queued may still fail, on this rank alone.
        let outcome = update::run_updater(updater, totals, &self.update_lock, &self.group).and_then(|()| {
            let values: Vec<_> = entries.iter().map(|entry| entry.value().data()).collect();
            engine::wait(&Vec::from_iter(values.iter().map(|value| value.used_for(Access::Read))), None).map(drop)
        });
        self.group.confirm_update(outcome, || {
            let mut checksum = Checksum::default();
            entries.iter().try_for_each(|entry| entry.value().to_packed()?.add_to(&mut checksum))?;
            Ok(checksum.finish())
        })
    }

    pub fn pull(&self, outputs: Pairs, ignore_sparse: bool) -> Result<()> {
        let aliases = Aliases::among(std::iter::empty(), arrays(&outputs));
        pull::whole(&self.keys.load_full().outputs(outputs, ignore_sparse)?, &aliases, &self.update_lock)
    }

    /// Each output gets the rows that the array of ids at the same position names.
    pub fn pull_rows(&self, outputs: Pairs, row_ids: &[Dense]) -> Result<()> {
        pull::rows(&self.keys.load_full().outputs(outputs, false)?, row_ids, &self.update_lock)
    }
}

fn arrays(pairs: &Pairs) -> impl ExactSizeIterator<Item = &Array> {
    pairs.iter().map(|pair| &pair.1)
}

/// `ArcSwap::rcu` for a `change` that can fail. It tries again if another thread replaced the value meanwhile.
fn try_rcu<T>(shared: &ArcSwap<T>, change: impl Fn(&T) -> Result<T>) -> Result<()> {
    loop {
        let before = shared.load_full();
        if Arc::ptr_eq(&shared.compare_and_swap(&before, Arc::new(change(&before)?)), &before) {
            return Ok(());
        }
    }
}
