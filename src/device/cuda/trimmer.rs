//! The thread that shrinks pools to their bounds. Freeing an array cannot do that, since a stream callback may not call
//! the driver. The thread runs only while some pool is too large.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::devices;
use crate::platform;

/// A block that is used again within this time belongs to a loop. Freeing it would make the loop wait for the device.
const IDLE_TIME: Duration = Duration::from_secs(1);

static IS_WANTED: AtomicBool = AtomicBool::new(false);
static IS_RUNNING: AtomicBool = AtomicBool::new(false);
/// Locked while the thread calls the driver.
static IS_EXITING: Mutex<bool> = Mutex::new(false);

pub fn wake() {
    extern "C" fn at_exit() {
        // In a forked child the lock may be held by a thread that is not there.
        if !super::is_gone() {
            *IS_EXITING.lock() = true;
        }
    }
    static HAS_HOOK: AtomicBool = AtomicBool::new(false);
    IS_WANTED.store(true, SeqCst);
    if !IS_RUNNING.swap(true, SeqCst) {
        if !HAS_HOOK.swap(true, SeqCst) {
            platform::at_exit(at_exit);
        }
        if thread::Builder::new().name("mxbridge-trim".into()).spawn(run).is_err() {
            IS_RUNNING.store(false, SeqCst);
        }
    }
}

fn run() {
    while IS_WANTED.swap(false, SeqCst) {
        thread::sleep(IDLE_TIME / 4);
        let is_exiting = IS_EXITING.lock();
        if *is_exiting {
            return;
        }
        IS_WANTED.fetch_or(devices::trim_pools(IDLE_TIME), SeqCst);
    }
    IS_RUNNING.store(false, SeqCst);
    // A call of `wake` since the last look found this thread running.
    if IS_WANTED.load(SeqCst) {
        wake();
    }
}
