//! A store of arrays by key, which sums what is pushed to it and hands the result to whoever pulls.
//!
//! Every call checks all of its arguments before it changes anything, and then leaves the work to the engine. What
//! threads share is swapped whole, so a pull or an init needs no lock. Updates and calls among ranks each have a
//! [`Lock`]. Work that may be behind a caller's engine function is waited for before the lock is taken.

mod aliases;
mod checkpoint;
mod dist;
mod entry;
mod group;
mod keys;
mod lock;
mod nested;
mod optimizer;
mod placement;
mod pull;
mod push;
mod settings;
mod update;

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;

use crate::collective::Checksum;
use crate::engine::{self, Access};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::ndarray::{Array, Dense};
use aliases::Exposed;
use group::{Group, PushConfig, SingleProcess, finish_or_leave};
use keys::Keys;
use lock::{Lock, Reentry};
use optimizer::Optimizer;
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

/// Calls that every member of the group makes take their arguments as a `Result`, so that the others learn of a
/// fault in them.
pub struct KvStore {
    type_name: &'static CStr,
    group: Arc<dyn Group>,
    placement: Placement,
    keys: ArcSwap<Keys>,
    choice: ArcSwap<Choice>,
    /// Lets one thread at a time update values, or save or load the optimizer's state.
    update_lock: Lock,
    /// Keeps a thread's call among ranks, and its effect on the store, ahead of the next thread's.
    collective_lock: Lock,
    /// [`Setup::loaded_state`], until the ranks have compared it. It changes only under `update_lock`.
    loaded_state: AtomicU64,
}

/// What the caller has set.
struct Choice {
    policy: Policy,
    /// It outlasts a change to an updater and back, as its state does.
    last_optimizer: Option<Arc<Optimizer>>,
}

impl KvStore {
    pub fn new(type_name: &str) -> Result<Self> {
        let known = TYPES.iter().find(|known| known.0.to_bytes().eq_ignore_ascii_case(type_name.as_bytes()));
        let &(type_name, sums_on_gpu) =
            known.ok_or_else(|| error!(Value, "type is {type_name:?}; use {MAIN_TYPES}"))?;
        let is_shared = type_name.to_bytes().starts_with(b"dist_");
        Ok(Self {
            type_name,
            group: if is_shared { dist::join()? } else { Arc::new(SingleProcess) },
            placement: Placement::new(sums_on_gpu),
            keys: ArcSwap::default(),
            choice: ArcSwap::from_pointee(Choice { policy: Policy::Replace, last_optimizer: None }),
            update_lock: Lock::new(),
            collective_lock: Lock::new(),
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

    fn is_shared(&self) -> bool {
        self.group.size() > 1
    }

    /// With `None`, a push replaces the stored value again.
    pub fn set_updater(&self, updater: Option<Arc<dyn Updater>>) {
        let policy = updater.map_or(Policy::Replace, Policy::Updater);
        self.choice.rcu(|before| Choice { policy: policy.clone(), last_optimizer: before.last_optimizer.clone() });
    }

    /// If the last optimizer had the same name, the settings that are not given stay as they were.
    pub fn set_optimizer(&self, name: &str, settings: &[(&str, &str)]) -> Result<()> {
        try_update(&self.choice, |before| {
            let optimizer = Arc::new(Optimizer::new(name, settings, before.last_optimizer.as_deref())?);
            Ok(Choice { policy: Policy::Optimizer(optimizer.clone()), last_optimizer: Some(optimizer) })
        })
    }

    /// Runs a call that every member makes, given this member's part of it. An interrupt must not wait until the
    /// others can be told, so an interrupted member leaves.
    fn collective<A>(&self, own: Result<A>, call: impl FnOnce(Result<A>) -> Result<()>) -> Result<()> {
        if !self.is_shared() {
            return call(own);
        }
        nested::meet_on_outer_store(&self.group)?;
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
        self.collective(Ok(()), |_| self.group.barrier())
    }

    /// Adds keys, and then pulls into the outputs.
    pub fn broadcast(&self, arguments: Result<(Pairs, Pairs)>) -> Result<()> {
        let (mut outputs, mut exposed) = (Vec::new(), Exposed::default());
        let copies = arguments.and_then(|(values, given)| {
            self.keys.load().with(&values)?.outputs(given.clone(), false)?;
            (exposed, outputs) = (Exposed::among(&values, &given), given);
            let copy = |(key, value): (Key, Array)| {
                let copy = self.initial_copy(&value);
                Ok((key.clone(), copy.map_err(|error| error.about(format_args!("the value for key {key}")))?))
            };
            values.into_iter().map(copy).collect()
        });
        self.collective(copies, |copies| {
            let values = self.group.broadcast_initial(copies)?;
            try_update(&self.keys, |before| before.with(&values))
        })?;
        pull::whole(&self.keys.load_full().outputs(outputs, false)?, &exposed)
    }

    /// If work that is still queued on the value fails, the copy is skipped. It must not then show what its memory held.
    fn initial_copy(&self, value: &Array) -> Result<Array> {
        let context = self.placement.for_initial(value.context());
        if self.is_shared() {
            value.values().wait(Access::Read, None)?;
        }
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

    /// Pushes, and then pulls into the outputs.
    pub fn push_pull(&self, arguments: Result<(Pairs, Pairs)>) -> Result<()> {
        let (keys, choice) = (self.keys.load_full(), self.choice.load_full());
        let (policy, mut outputs, mut exposed) = (&choice.policy, Vec::new(), Exposed::default());
        let totals = arguments.and_then(|(values, given)| {
            (exposed, outputs) = (Exposed::among(&values, &given), keys.outputs(given, false)?);
            push::sum_locally(&keys, values, policy, &self.placement, self.is_shared())
        });
        self.collective(totals, |totals| {
            let loaded_state = if let Policy::Optimizer(_) = policy { self.loaded_state.load(Relaxed) } else { 0 };
            let totals = self.group.all_reduce(totals, PushConfig { policy, loaded_state })?;
            match policy {
                Policy::Replace => finish_or_leave(&*self.group, || update::replace(totals)),
                Policy::Updater(updater) => self.run_updater(&**updater, totals),
                Policy::Optimizer(optimizer) => finish_or_leave(&*self.group, || {
                    optimizer.step(totals, &self.update_lock, || self.confirm_loaded_state(loaded_state))
                }),
            }
        })?;
        pull::whole(&outputs, &exposed)
    }

    /// Notes that the members have `compared` their loaded state, unless another has been loaded since.
    fn confirm_loaded_state(&self, compared: u64) -> Result<()> {
        let is_current = self.loaded_state.load(Relaxed) == compared;
        ensure!(is_current, Value, "the optimizer's state was loaded during a push; load it between two");
        self.loaded_state.store(0, Relaxed);
        Ok(())
    }

    fn run_updater(&self, updater: &dyn Updater, totals: Vec<Total>) -> Result<()> {
        if !self.is_shared() {
            return update::run_updater(updater, totals, &self.update_lock, &self.group);
        }
        let entries: Vec<_> = totals.iter().map(|total| total.entry.clone()).collect();
        // Work that the updater queued may still fail, on this member alone.
        let outcome = update::run_updater(updater, totals, &self.update_lock, &self.group).and_then(|()| {
            let values: Vec<_> = entries.iter().map(|entry| entry.value().values().into_owned()).collect();
            engine::wait(&Vec::from_iter(values.iter().map(|value| value.used_for(Access::Read))), None).map(drop)
        });
        self.group.confirm_update(outcome, &|| {
            let mut checksum = Checksum::default();
            entries.iter().try_for_each(|entry| checksum.add_array(&entry.value()))?;
            Ok(checksum.finish())
        })
    }

    pub fn pull(&self, outputs: Pairs, ignore_sparse: bool) -> Result<()> {
        let exposed = Exposed::among(&Pairs::new(), &outputs);
        pull::whole(&self.keys.load_full().outputs(outputs, ignore_sparse)?, &exposed)
    }

    /// Each output gets the rows that the array of ids at the same position names.
    pub fn pull_rows(&self, outputs: Pairs, row_ids: &[Dense]) -> Result<()> {
        pull::rows(&self.keys.load_full().outputs(outputs, false)?, row_ids)
    }
}

/// Replaces a shared value with what `change` makes of it, and tries again if another thread came between.
fn try_update<T>(shared: &ArcSwap<T>, change: impl Fn(&T) -> Result<T>) -> Result<()> {
    loop {
        let before = shared.load_full();
        if Arc::ptr_eq(&shared.compare_and_swap(&before, Arc::new(change(&before)?)), &before) {
            return Ok(());
        }
    }
}
