//! Embedding tables: rows of float32 by 64-bit id, with their optimizer. `docs/tables.md` describes their use.
//!
//! A table holds only the rows that were updated or set. If it is sharded, each row is held by one rank, its *owner*.
//!
//! A call runs on the calling thread. It waits for its arrays, takes the table's lock, gets all the memory that it
//! needs, and only then changes anything.

mod arrays;
mod batch;
mod description;
mod ids;
mod index;
mod load;
mod lookup;
mod options;
mod save;
mod shard;
mod update;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::collective::{Client, ProcessGroup, Ranks};
use crate::error::{Error, ErrorKind, Result, error};
use crate::io::checkpoint::Description;
use crate::lock::{Lock, Reentry};
use crate::optimizer::Optimizer;
use description::TableDescription;
use shard::Shard;

pub use batch::{Pooling, Query};
pub use lookup::Lookup;
pub use options::Options;

const TABLE: Client = Client { noun: "table", local_verb: "use tables that are not sharded" };

/// A collective call takes its arguments as a `Result`, so that a rank with bad arguments can still tell the others.
pub struct Table {
    /// A number that no other table has.
    identity: u64,
    /// The options at creation. After a load, the shard's differ from these only in `seed` and `init_std`.
    options: Arc<Options>,
    /// `None` if this process holds all rows.
    group: Option<ProcessGroup>,
    lock: Lock,
    /// Only the holder of `lock` locks it, so it is found locked only in a child that was forked during a call.
    shard: Mutex<Shard>,
    /// The number of look-ups so far.
    lookups: AtomicU64,
}

impl Table {
    /// Makes a table that has no rows and plain SGD. If `is_sharded`, every rank must call this.
    pub fn new(options: Result<Options>, is_sharded: bool) -> Result<Self> {
        static TABLES: AtomicU64 = AtomicU64::new(0);
        let group = if is_sharded { ProcessGroup::join(&TABLE)? } else { None };
        let options = Arc::new(Ranks::run(group.as_ref(), |ranks| {
            ranks.agree(options, "creates a table", |options| format!("dim={}, {}", options.dim, options.settings))
        })?);
        let shard = Mutex::new(Shard::new(options.clone(), Optimizer::new("sgd", &[], None)?)?);
        let (identity, lock) = (TABLES.fetch_add(1, Relaxed), Lock { noun: TABLE.noun });
        Ok(Self { identity, options, group, lock, shard, lookups: AtomicU64::new(0) })
    }

    pub fn dim(&self) -> usize {
        self.options.dim
    }

    pub fn rank(&self) -> usize {
        self.group.as_ref().map_or(0, ProcessGroup::rank)
    }

    pub fn group_size(&self) -> usize {
        self.group.as_ref().map_or(1, ProcessGroup::size)
    }

    /// The number of rows that this process holds, and the number of updates so far.
    pub fn rows_and_steps(&self) -> Result<(usize, u64)> {
        self.with_shard(|shard| Ok((shard.len(), shard.steps)))
    }

    /// The options, the optimizer and the counts of steps, as JSON.
    pub fn describe(&self) -> Result<String> {
        self.with_shard(|shard| Ok(TableDescription::of(shard).to_json()))
    }

    /// If the optimizer has the same name as before, the settings that are not given stay as they were.
    pub fn set_optimizer(&self, name: &str, settings: &[(&str, &str)]) -> Result<()> {
        self.with_shard(|shard| shard.set_optimizer(Optimizer::new(name, settings, Some(shard.optimizer()))?))
    }

    /// Takes this rank's turn in whichever collective call the others make, and fails that call with `error`.
    pub fn fail_call(&self, error: Error) -> Result<()> {
        self.run_collective(Err::<(), _>(error), |ranks, _, own| ranks.agree(own, "", |()| String::new()))
    }

    fn with_shard<T>(&self, work: impl FnOnce(&mut Shard) -> Result<T>) -> Result<T> {
        let _guard = self.lock.acquire(Reentry::Refused)?;
        let mut shard = self.shard.try_lock().map_err(|_| {
            error!(Unsupported, "a call on the table never ended, as when this process was forked during it")
        })?;
        work(&mut shard)
    }

    /// Runs a collective call, given this rank's arguments. An interrupt cannot wait until the other ranks have been
    /// told, so an interrupted rank leaves the group.
    fn run_collective<A, T>(
        &self,
        own: Result<A>,
        call: impl FnOnce(&mut Ranks, &mut Shard, Result<A>) -> Result<T>,
    ) -> Result<T> {
        let outcome = match own {
            Err(error) if self.group.is_none() || error.kind() == ErrorKind::Interrupted => Err(error),
            own => self.with_shard(|shard| Ranks::run(self.group.as_ref(), |ranks| call(ranks, shard, own))),
        };
        outcome.inspect_err(|error| {
            self.group.iter().filter(|_| error.kind() == ErrorKind::Interrupted).for_each(|group| group.leave(error));
        })
    }
}
