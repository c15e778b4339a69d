//! Arrays of one call that share memory, although the engine takes them for separate ones: two imports of one buffer,
//! or an array and an import of its export.
//!
//! A call reads all its values, and then writes its outputs from first to last. For such arrays to follow that order
//! too, each output is tied to its aliases before and after it is written.

use super::Pairs;
use crate::engine::{self, Access, Task};
use crate::error::Result;
use crate::ndarray::Dense;
use crate::storage;

/// The arrays of a call that another library can reach. No others can have aliases.
#[derive(Default)]
pub struct Exposed(Vec<Dense>);

impl Exposed {
    pub fn among(values: &Pairs, outputs: &Pairs) -> Self {
        if outputs.is_empty() {
            return Self::default();
        }
        let parts = values.iter().chain(outputs).map(|(_, array)| array.values());
        let mut exposed: Vec<_> =
            parts.filter(|part| part.storage().is_exposed()).map(|part| part.into_owned()).collect();
        exposed.sort_by_key(|array| array.storage().range().start);
        // Almost always none meet, and that takes only one pass to see.
        let mut end = 0;
        let is_apart = |array: &Dense| {
            let range = array.storage().range();
            std::mem::replace(&mut end, range.end) <= range.start
        };
        exposed.dedup_by(|array, earlier| array.is_same_array(earlier));
        if exposed.iter().all(is_apart) {
            exposed.clear();
        }
        Self(exposed)
    }

    /// Runs `write`, which queues work on `output`, in order with all work on the aliases of `output`.
    pub fn in_order(&self, output: &Dense, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let is_alias =
            |other: &&Dense| !std::ptr::eq(&**other.storage(), &**output.storage()) && other.may_overlap(output);
        let aliases: Vec<_> = self.0.iter().filter(is_alias).collect();
        aliases.iter().try_for_each(|alias| order_after(alias, output))?;
        write()?;
        aliases.iter().try_for_each(|alias| order_after(output, alias))
    }
}

/// Makes all further work on `later` follow the work that `earlier` has now.
fn order_after(earlier: &Dense, later: &Dense) -> Result<()> {
    let uses = [earlier, later].map(|array| array.used_for(Access::Write));
    if later.context().is_gpu() {
        let storages = [earlier, later].map(|array| (&**array.storage(), Access::Write));
        storage::issue(later.gpu()?, &storages, &uses, |_| Ok(()))
    } else if !earlier.storage().is_clear_of_gpu(Access::Write) {
        earlier.wait(Access::Write, None).map(drop)
    } else if !earlier.storage().var().is_known_idle() {
        // A task that was skipped would pass one array's failure on to the other.
        engine::push(&uses, Task { never_skip: true, ..Task::built_in(|_| Ok(())) })
    } else {
        Ok(())
    }
}
