//! Spreads a large loop over the calling thread and a private pool.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::platform::{self, PerProcess, sanitizers};

/// The least work to give to a thread. It takes several times as long as waking the thread does.
const PIECE_BYTES: usize = 512 << 10;

/// The most threads that one loop uses, or 0 before the first call of [`threads`].
static THREADS: AtomicUsize = AtomicUsize::new(0);
static POOL: PerProcess<Mutex<Option<Arc<ThreadPool>>>> = PerProcess::new(Mutex::default);

/// Sets the most threads for one loop, up to the number of cores.
pub fn set_threads(count: usize) {
    THREADS.store(count.clamp(1, platform::cores()), Relaxed);
}

pub fn threads() -> usize {
    if THREADS.load(Relaxed) == 0 {
        set_threads(platform::setting("OMP_NUM_THREADS").unwrap_or(usize::MAX));
    }
    THREADS.load(Relaxed)
}

/// Lets the pool's threads end. The next large loop starts new ones.
pub fn stop() {
    let pool = POOL.get().lock().take();
    drop(pool);
}

/// Calls `work` on ranges that together cover `0..count` once. Each item touches about `item_bytes` of memory.
pub fn for_each_range(count: usize, item_bytes: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    if count < 2 || count.saturating_mul(item_bytes) < 2 * PIECE_BYTES {
        work(0..count);
    } else {
        run_in_parallel(count, item_bytes, work);
    }
}

/// Calls `work` on each piece, which may hold a part of a mutable slice. Each touches about `piece_bytes` of memory.
pub fn for_each<P: Send>(pieces: impl Iterator<Item = P>, piece_bytes: usize, work: impl Fn(P) + Sync) {
    let pieces: Vec<_> = pieces.map(|piece| Mutex::new(Some(piece))).collect();
    for_each_range(pieces.len(), piece_bytes, &|range| {
        pieces[range].iter().filter_map(|piece| piece.lock().take()).for_each(&work);
    });
}

fn run_in_parallel(count: usize, item_bytes: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    let Some(pool) = pool() else { return work(0..count) };
    // A few pieces per thread even out a late start, and keep each thread on long runs of memory.
    let piece = PIECE_BYTES.div_ceil(item_bytes).max(count / (8 * threads()));
    let next = AtomicUsize::new(0);
    let take_pieces = || {
        while let start = next.fetch_add(piece, Relaxed)
            && start < count
        {
            work(start..count.min(start + piece));
        }
    };
    pool.in_place_scope(|scope| {
        for _ in 1..count.div_ceil(piece).min(threads()) {
            scope.spawn(|_| take_pieces());
        }
        take_pieces();
    });
}

/// The pool whose threads work beside the calling thread, or `None` if there are to be none.
fn pool() -> Option<Arc<ThreadPool>> {
    let helpers = Some(threads() - 1).filter(|helpers| *helpers > 0)?;
    let mut pool = POOL.get().lock();
    if pool.as_ref().is_none_or(|pool| pool.current_num_threads() < helpers) {
        let builder = ThreadPoolBuilder::new().num_threads(helpers).thread_name(|_| "mxbridge-kernel".into());
        let builder =
            builder.start_handler(|_| sanitizers::hide_thread(true)).exit_handler(|_| sanitizers::hide_thread(false));
        *pool = builder.build().ok().map(Arc::new);
    }
    pool.clone()
}
