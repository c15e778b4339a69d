//! The state of the random numbers: one generator for the host, and one for each GPU.
//!
//! They start from the system's randomness, until a caller gives a seed. A forked child derives new states from its
//! parent's and from the number of the fork, so that workers differ, and a seeded program still repeats.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;

use crate::context::Context;
use crate::kernels::SplitMix64;
use crate::platform;

/// GPUs whose ids are 64 apart share a generator.
const GENERATORS: usize = 65;

// A `OnceBox` takes no lock, which a fork could leave held.
static STATES: OnceBox<[AtomicU64; GENERATORS]> = OnceBox::new();
/// The forks of this process since it was last seeded.
static FORKS: AtomicU64 = AtomicU64::new(0);

fn states() -> &'static [AtomicU64; GENERATORS] {
    STATES.get_or_init(|| {
        static HAS_HOOKS: AtomicBool = AtomicBool::new(false);
        if !HAS_HOOKS.swap(true, Relaxed) {
            platform::around_fork(count_fork, do_nothing, branch_off);
        }
        let seed = platform::random_bits();
        Box::new(std::array::from_fn(|generator| initial_state(seed, generator).into()))
    })
}

extern "C" fn count_fork() {
    FORKS.fetch_add(1, Relaxed);
}

extern "C" fn do_nothing() {}

extern "C" fn branch_off() {
    let fork = SplitMix64(FORKS.swap(0, Relaxed)).bits(0);
    for state in STATES.get().into_iter().flatten() {
        state.store(SplitMix64(state.load(Relaxed) ^ fork).bits(0), Relaxed);
    }
}

/// The state with which a generator starts for a seed. The generators' states are unrelated.
fn initial_state(seed: u64, generator: usize) -> u64 {
    SplitMix64(seed).bits(generator)
}

fn state_of(context: Context) -> &'static AtomicU64 {
    &states()[if context.is_gpu() { 1 + context.id as usize % (GENERATORS - 1) } else { 0 }]
}

/// Restarts every generator, each with numbers of its own.
pub fn seed_all(seed: i32) {
    for (generator, state) in states().iter().enumerate() {
        state.store(initial_state(seed as u64, generator), Relaxed);
    }
    FORKS.store(0, Relaxed);
}

/// Restarts the generator of one context. A seed gives the same numbers in every context.
pub fn seed_context(seed: i32, context: Context) {
    state_of(context).store(initial_state(seed as u64, 0), Relaxed);
}

/// Advances the context's generator past `count` numbers, and returns its state before that.
pub fn reserve_numbers(context: Context, count: usize) -> SplitMix64 {
    SplitMix64(state_of(context).fetch_add(SplitMix64::distance(count), Relaxed))
}
