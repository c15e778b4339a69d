//! Polls MPI requests. MPI's blocking calls spin, which starves the rank that they wait for when ranks outnumber cores.
//! So every transfer is non-blocking, and is waited for here.

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::interrupt;
use crate::observe::Category;
use crate::observe::waits::Blocked;

/// How long a wait spins before it pauses. A rank that has a core of its own mostly answers within this time.
const SPIN: Duration = Duration::from_micros(30);

/// A yield that takes this long shows that another process wants the core.
const SLOW_YIELD: Duration = Duration::from_millis(1);

const LONGEST_SLEEP: Duration = Duration::from_millis(5);

thread_local! {
    static OVERSUBSCRIBED_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Waits for a transfer that all ranks have started. Data moves only while MPI is polled, so the pauses stay short.
pub fn poll_busily(is_done: impl FnMut() -> bool) {
    poll(is_done, |_| yield_core());
}

/// Waits for a rank that may be much later than this rank. The pauses grow, and add at most an eighth to the wait.
pub fn sleep_until(is_done: impl FnMut() -> bool) {
    let pause = |waited| if waited < SLOW_YIELD { yield_core() } else { thread::sleep(LONGEST_SLEEP.min(waited / 8)) };
    poll(is_done, pause);
}

/// As [`sleep_until`], but an interrupt ends the wait, and so does an error of `is_done`.
pub fn sleep_interruptibly(mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let (mut throttle, mut outcome) = (interrupt::Throttle::default(), Ok(false));
    sleep_until(|| {
        outcome = is_done().and_then(|is_done| if is_done { Ok(true) } else { throttle.check().map(|()| false) });
        !matches!(outcome, Ok(false))
    });
    outcome.map(drop)
}

fn poll(mut is_done: impl FnMut() -> bool, pause: impl Fn(Duration)) {
    let (mut start, mut blocked) = (None, None);
    while !is_done() {
        let waited = start.get_or_insert_with(Instant::now).elapsed();
        if waited > SPIN {
            blocked.get_or_insert_with(|| Blocked::begin(Category::Wait, "wait for ranks", "another rank"));
            pause(waited);
        }
    }
}

/// Pauses briefly. A yield is free on an idle core, but forfeits a whole time slice on an oversubscribed core. So after
/// a slow yield, the thread sleeps instead for a while.
fn yield_core() {
    let now = Instant::now();
    if OVERSUBSCRIBED_UNTIL.get().is_some_and(|end| now < end) {
        return thread::sleep(SPIN);
    }
    thread::yield_now();
    let lost = now.elapsed();
    if lost > SLOW_YIELD {
        OVERSUBSCRIBED_UNTIL.set(Some(now + lost + 20 * lost.min(LONGEST_SLEEP)));
    }
}
