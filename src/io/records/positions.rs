//! The read positions of the threads that share a record reader.
//!
//! A thread that has called `seek` has its own position, which other threads' seeks do not move. All other threads
//! share the position of the latest `seek`, and each record goes to one of them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;

use super::per_thread::PerThread;

#[derive(Default)]
pub struct Positions {
    /// The position of each thread that has called `seek`.
    own: PerThread<AtomicU64>,
    last_sought: ArcSwap<AtomicU64>,
}

impl Positions {
    /// The position that the calling thread reads from and advances.
    pub fn current(&self) -> Arc<AtomicU64> {
        self.own.get().unwrap_or_else(|| self.last_sought.load_full())
    }

    pub fn seek(&self, offset: u64) {
        let own = self.own.get_or_default();
        own.store(offset, Relaxed);
        if !Arc::ptr_eq(&own, &self.last_sought.load()) {
            self.last_sought.store(own);
        }
    }
}
