//! Where each of the threads that share a reader reads next.
//!
//! A thread that has sought reads on from there, whatever others seek meanwhile. All other threads share the position
//! that was sought last, and each record goes to one of them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;

use super::per_thread::PerThread;

#[derive(Default)]
pub struct Positions {
    /// It has one for each thread that has sought.
    own: PerThread<AtomicU64>,
    last_sought: ArcSwap<AtomicU64>,
}

impl Positions {
    /// The offset that the calling thread reads from, and moves on.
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
