//! Orders the arrays of one call that share memory without the engine's knowledge: two imports of the same memory, or
//! an array and an import of its export.
//!
//! A call reads all its values, and then writes its outputs from first to last. To keep that order for such aliases,
//! each output's write is made to follow the earlier work on its aliases, and their later work to follow the write.

use std::borrow::Cow;

use crate::engine::{self, Access, Task};
use crate::error::Result;
use crate::ndarray::{Array, Dense};
use crate::observe::Label;
use crate::storage;

/// A call's exposed arrays, which are the only ones that can have aliases. It is empty if none of them overlap.
#[derive(Default)]
pub struct Aliases(Vec<Dense>);

impl Aliases {
    pub fn among<'a>(
        values: impl Iterator<Item = &'a Array>,
        outputs: impl ExactSizeIterator<Item = &'a Array>,
    ) -> Self {
        if outputs.len() == 0 {
            return Self::default();
        }
        let mut exposed: Vec<_> = values.chain(outputs).map(Array::values).collect();
        exposed.retain(|part| part.storage().is_exposed());
        exposed.sort_by_cached_key(|array| array.storage().range().start);
        exposed.dedup_by(|array, earlier| array.is_same_array(earlier));
        // Usually no two ranges overlap, which one pass over the sorted list shows.
        if exposed.is_sorted_by(|array, next| array.storage().range().end <= next.storage().range().start) {
            return Self::default();
        }
        Self(exposed.into_iter().map(Cow::into_owned).collect())
    }

    /// Runs `write`, which queues work on `output`, in order with all work on the aliases of `output`.
    pub fn write_in_order(&self, output: &Dense, write: impl FnOnce() -> Result<()>) -> Result<()> {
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
        storage::enqueue(later.gpu()?, &storages, &uses, |_| Ok(()))
    } else if !earlier.storage().is_gpu_known_done(Access::Write) {
        earlier.wait(Access::Write, None).map(drop)
    } else if !earlier.storage().var().is_known_idle() {
        // A skipped task would pass one array's poison on to the other.
        engine::push(&uses, Label::built_in(), Task { never_skip: true, ..Task::built_in(|_| Ok(())) })
    } else {
        Ok(())
    }
}
