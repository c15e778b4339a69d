//! Waiting for other ranks. MPI's blocking calls spin, which starves the very rank that they wait for when ranks
//! outnumber cores. So every transfer is started, and then polled from here.

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::interrupt;

/// Ranks that each have a core mostly answer within this.
const SPIN: Duration = Duration::from_micros(30);

/// A yield that takes this long has let other work have the core.
const SLOW_YIELD: Duration = Duration::from_millis(1);

const LONGEST_SLEEP: Duration = Duration::from_millis(5);

thread_local! {
    static CROWDED_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// For what every rank is at work on. Data moves only while it is polled, so the pauses stay short.
pub fn drive(is_done: impl FnMut() -> bool) {
    poll(is_done, |_| give_way());
}

/// For what another rank may be long in joining. The pauses grow, and add at most an eighth to the wait.
pub fn sleep_until(is_done: impl FnMut() -> bool) {
    poll(is_done, |waited| if waited < SLOW_YIELD { give_way() } else { thread::sleep(LONGEST_SLEEP.min(waited / 8)) });
}

/// As [`sleep_until`], but an interrupt ends the wait.
pub fn sleep_interruptibly(mut is_done: impl FnMut() -> bool) -> Result<()> {
    let (mut last_check, mut outcome) = (None, Ok(()));
    sleep_until(|| {
        if is_done() {
            return true;
        }
        if last_check.get_or_insert_with(Instant::now).elapsed() >= interrupt::PERIOD {
            (last_check, outcome) = (None, interrupt::check());
        }
        outcome.is_err()
    });
    outcome
}

fn poll(mut is_done: impl FnMut() -> bool, pause: impl Fn(Duration)) {
    let mut start = None;
    while !is_done() {
        let waited = start.get_or_insert_with(Instant::now).elapsed();
        if waited > SPIN {
            pause(waited);
        }
    }
}

/// A yield is free on an idle core, but on a crowded one it forfeits a whole time slice, which a sleep does not.
fn give_way() {
    let now = Instant::now();
    if CROWDED_UNTIL.get().is_some_and(|end| now < end) {
        return thread::sleep(SPIN);
    }
    thread::yield_now();
    let lost = now.elapsed();
    if lost > SLOW_YIELD {
        CROWDED_UNTIL.set(Some(now + lost + 20 * lost.min(LONGEST_SLEEP)));
    }
}
