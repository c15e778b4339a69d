//! Lets an interrupt end long work that never blocks.

use std::time::Instant;

use crate::error::Result;
use crate::interrupt;

/// Checks for an interrupt at most once in each period, because a check may have to wait for Python's GIL.
pub struct Pace {
    next_check: Instant,
}

impl Default for Pace {
    fn default() -> Self {
        Self { next_check: Instant::now() + interrupt::PERIOD }
    }
}

impl Pace {
    pub fn check(&mut self) -> Result<()> {
        if Instant::now() >= self.next_check {
            interrupt::check()?;
            *self = Self::default();
        }
        Ok(())
    }
}
