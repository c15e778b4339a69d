//! A per-object, per-thread value, such as each thread's position in one reader.

use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;

// The address of this `Arc` identifies the thread, and a weak reference to it tells whether the thread has ended.
thread_local!(static THREAD: Arc<()> = Arc::new(()));

/// The table is lock-free, so a forked child can go on using it.
#[derive(Default)]
pub struct PerThread<T>(ArcSwap<Vec<(Weak<()>, Arc<T>)>>);

fn this_thread() -> Weak<()> {
    THREAD.try_with(Arc::downgrade).unwrap_or_default()
}

impl<T: Default> PerThread<T> {
    pub fn get(&self) -> Option<Arc<T>> {
        let thread = this_thread();
        self.0.load().iter().find(|pair| pair.0.ptr_eq(&thread)).map(|pair| pair.1.clone())
    }

    /// Returns this thread's value. Creating one also drops the values of threads that have ended.
    pub fn get_or_default(&self) -> Arc<T> {
        self.get().unwrap_or_else(|| {
            let own = (this_thread(), Arc::default());
            let is_running = |pair: &&(Weak<()>, _)| pair.0.strong_count() > 0;
            self.0.rcu(|all| all.iter().filter(is_running).chain([&own]).cloned().collect::<Vec<_>>());
            own.1
        })
    }
}
