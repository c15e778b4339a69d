//! The thread that shrinks pools to their bounds, and runs only while some pool is too large. Freeing an array cannot
//! shrink a pool, since that may happen in a stream callback, which must not call the driver.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::devices;
use crate::platform::{self, sanitizers::Hidden};

/// How long a block must be unused before it is freed. A block that is reused sooner belongs to a loop, and freeing it
/// would make the loop wait for the device.
const IDLE_TIME: Duration = Duration::from_secs(1);

static IS_WANTED: AtomicBool = AtomicBool::new(false);
static IS_RUNNING: AtomicBool = AtomicBool::new(false);
/// Set at exit. The thread holds the lock while it calls the driver, so exit waits for that call.
static IS_EXITING: Mutex<bool> = Mutex::new(false);

/// Asks for a round of trimming, and starts the thread if it is not running.
pub fn wake() {
    extern "C" fn at_exit() {
        // In a forked child the lock may be held by a thread that the child lacks.
        if !super::is_unusable() {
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
    let _hidden = Hidden::begin();
    while IS_WANTED.swap(false, SeqCst) {
        thread::sleep(IDLE_TIME / 4);
        let is_exiting = IS_EXITING.lock();
        if *is_exiting {
            return;
        }
        IS_WANTED.fetch_or(devices::trim_pools(IDLE_TIME), SeqCst);
    }
    IS_RUNNING.store(false, SeqCst);
    // A `wake` after the loop's last check saw this thread as still running, and started no other.
    if IS_WANTED.load(SeqCst) {
        wake();
    }
}
