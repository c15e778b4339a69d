//! A value that is split among threads, so that they do not pass one cache line back and forth.

use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};

/// Threads get the stripes in turn. Two that share one are slower, and still right.
const STRIPES: usize = 64;

/// Some processors fetch cache lines in pairs.
#[repr(align(128))]
struct Stripe<T>(T);

pub struct Striped<T>([Stripe<T>; STRIPES]);

impl<T> Striped<T> {
    /// This thread's stripe.
    #[inline(always)]
    pub fn own(&self) -> &T {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static NUMBER: Cell<usize> = const { Cell::new(0) });
        let number = NUMBER.with(|number| {
            if number.get() == 0 {
                number.set(THREADS.fetch_add(1, Relaxed) + 1);
            }
            number.get()
        });
        &self.0[number % STRIPES].0
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|stripe| &stripe.0)
    }
}

impl<T: Default> Default for Striped<T> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Stripe(T::default())))
    }
}

impl Striped<AtomicIsize> {
    pub const fn zero() -> Self {
        Self([const { Stripe(AtomicIsize::new(0)) }; STRIPES])
    }
}
