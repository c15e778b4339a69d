//! The processes that hold one store between them.

use super::Pairs;
use super::push::Total;
use crate::error::Result;

/// Each member calls these in the same order, once for each call on its store, before that call changes anything. One
/// whose own part has failed still calls, with its error, and must get an error back.
pub trait Group: Send + Sync {
    fn rank(&self) -> i32;

    fn size(&self) -> i32;

    fn barrier(&self) -> Result<()>;

    /// Turns the store's own copies of this member's initial values into those of rank 0.
    fn share_initial(&self, values: Result<Pairs>) -> Result<Pairs>;

    /// Turns this member's totals, one for each key of a push, into the totals over all members.
    fn combine(&self, totals: Result<Vec<Total>>) -> Result<Vec<Total>>;

    /// Makes every member's later calls fail, for one that could not keep its values in step with theirs.
    fn leave(&self) {}
}

/// The group of a store that one process has to itself.
pub struct Alone;

impl Group for Alone {
    fn rank(&self) -> i32 {
        0
    }

    fn size(&self) -> i32 {
        1
    }

    fn barrier(&self) -> Result<()> {
        Ok(())
    }

    fn share_initial(&self, values: Result<Pairs>) -> Result<Pairs> {
        values
    }

    fn combine(&self, totals: Result<Vec<Total>>) -> Result<Vec<Total>> {
        totals
    }
}
