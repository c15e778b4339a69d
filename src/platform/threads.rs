//! Identifies threads, and runs a function periodically on a thread of its own.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::sanitizers::Hidden;

thread_local!(static ID: Cell<i32> = const { Cell::new(0) });

/// The kernel's number for this thread, as `gdb` and `top` show it.
pub fn id() -> i32 {
    if ID.get() == 0 {
        // SAFETY: the call takes no argument. glibc has a function for it only since 2.30.
        ID.set(unsafe { libc::syscall(libc::SYS_gettid) } as i32);
    }
    ID.get()
}

/// Call this in a forked child, whose thread has a new number.
pub(super) fn forget_id() {
    ID.set(0);
}

pub fn name() -> String {
    let mut name = [0_u8; 16];
    // SAFETY: the call writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// A thread that calls a function, sleeps for as long as it returns, and calls it again.
pub struct Timer {
    keep_going: Sender<()>,
    thread: JoinHandle<()>,
}

impl Timer {
    /// The first call comes after `pause`. Returns `None` if no thread can be started.
    pub fn start(name: &str, mut pause: Duration, tick: fn() -> Duration) -> Option<Self> {
        let (keep_going, stop) = mpsc::channel();
        let run = move || {
            let (_hidden, stop) = (Hidden::begin(), stop);
            while stop.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                pause = tick();
            }
        };
        let thread = thread::Builder::new().name(name.into()).stack_size(256 << 10).spawn(run).ok()?;
        Some(Self { keep_going, thread })
    }

    /// Ends the thread and waits for it. The caller must hold no lock that the function takes.
    pub fn stop(self) {
        drop(self.keep_going);
        let _ = self.thread.join();
    }
}
