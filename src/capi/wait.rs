//! The functions that wait for pending work, with or without a time limit.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use once_cell::race::OnceBox;

use super::args::OutPtr;
use super::errors::{guard, guard_as};
use super::tables::ARRAYS;
use super::types::NDArrayHandle;
use crate::engine::Access;
use crate::error::Result;
use crate::observe::Category;
use crate::{interrupt, ndarray};

fn wait_for(timeout_ms: u32, done: OutPtr<c_int>, wait: impl FnOnce(Option<Instant>) -> Result<bool>) -> Result<()> {
    // Any past time serves a poll. Reading the clock would take longer than finding the array idle.
    static PAST: OnceBox<Instant> = OnceBox::new();
    let deadline = match timeout_ms {
        0 => *PAST.get_or_init(|| Box::new(Instant::now())),
        _ => Instant::now() + Duration::from_millis(timeout_ms.into()),
    };
    done.set_with("done", || Ok(wait(Some(deadline))?.into()))
}

/// Waits for all earlier writes to the array's memory. If one failed, this fails with its error: once if
/// the array still has earlier values, and else every time, until one write covers all of it.
///
/// The calling thread may run some of the work that it waits for. From an engine function, a wait on one of
/// its own arrays, or one that depends on the function in any other way, is an error.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayWaitToRead(handle: NDArrayHandle) -> c_int {
    guard_as(Category::Wait, move || ARRAYS.get(handle)?.wait(Access::Read, None).map(drop))
}

/// As `MXNDArrayWaitToRead`, and also waits for earlier reads.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayWaitToWrite(handle: NDArrayHandle) -> c_int {
    guard_as(Category::Wait, move || ARRAYS.get(handle)?.wait(Access::Write, None).map(drop))
}

/// Waits for all work pushed so far and for the work that it pushes, then calls the producers' deleters that are
/// still pending. For one that is running on mxbridge's own thread it waits 0.2 s at most, since that deleter may need
/// a lock that the caller holds.
///
/// It fails with the oldest error that no wait has reported. Afterwards only arrays that never got their values
/// still fail. From an engine function it is an error.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayWaitAll() -> c_int {
    guard_as(Category::Wait, || ndarray::wait_all(None).map(drop))
}

/// As `MXNDArrayWaitToRead`, for at most `timeout_ms` milliseconds, and without running any work itself.
///
/// `*done` is 1 if the wait is over, and 0 if the time ran out, which is no error. Calling it again starts a
/// new wait, behind the work pushed meanwhile. To look for signals during one wait, use `MXSetInterruptCheck`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayWaitToReadFor(handle: NDArrayHandle, timeout_ms: u32, done: OutPtr<c_int>) -> c_int {
    guard_as(Category::Wait, || wait_for(timeout_ms, done, |deadline| ARRAYS.get(handle)?.wait(Access::Read, deadline)))
}

/// As `MXNDArrayWaitToWrite`, with the time limit of `MXNDArrayWaitToReadFor`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayWaitToWriteFor(handle: NDArrayHandle, timeout_ms: u32, done: OutPtr<c_int>) -> c_int {
    guard_as(Category::Wait, || {
        wait_for(timeout_ms, done, |deadline| ARRAYS.get(handle)?.wait(Access::Write, deadline))
    })
}

/// As `MXNDArrayWaitAll`, with the time limit of `MXNDArrayWaitToReadFor`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayWaitAllFor(timeout_ms: u32, done: OutPtr<c_int>) -> c_int {
    guard_as(Category::Wait, || wait_for(timeout_ms, done, ndarray::wait_all))
}

/// Returns 0 to let the calling thread's wait go on, and any other value to end it.
pub type MXInterruptCheck = Option<extern "C" fn() -> c_int>;

/// Sets the function through which a binding ends this thread's waits, for example on Ctrl-C. NULL removes it.
///
/// While the thread is blocked in any mxbridge call, it calls `check` every 50 ms, and keeps its place in the queue.
/// If `check` returns nonzero, the call fails with kind `Interrupted`, and queued work goes on. `check` may call
/// mxbridge.
///
/// Other code on the thread may count on its waits to finish. So set the check just before a call, and put
/// `*previous` back after it. `previous` may be NULL. Engine functions, updaters and `check` itself start with none.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetInterruptCheck(check: MXInterruptCheck, previous: OutPtr<MXInterruptCheck>) -> c_int {
    guard(|| {
        let before = interrupt::set_check(check);
        previous.optional().into_iter().for_each(|previous| previous.set(before));
        Ok(())
    })
}
