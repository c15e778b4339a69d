//! What mxbridge asks of the operating system.

#[cfg(feature = "models")]
pub mod environment;
pub mod files;
mod growing;
pub mod loader;
mod pages;
mod per_process;
pub mod prefetch;
pub mod sanitizers;
mod shared_mappings;
pub mod shared_memory;
mod striped;
pub mod threads;

use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::time::{Duration, Instant};

pub use growing::GrowingArray;
pub use pages::{Mapping, PageSize, map_pages, populate, unmap_pages};
pub use per_process::PerProcess;
pub use shared_mappings::SharedMappings;
pub use striped::Striped;

/// Call this when the library is loaded, before anything else.
pub fn start() {
    extern "C" fn in_child() {
        per_process::note_fork();
        threads::forget_id();
    }
    in_forked_child(in_child);
    sanitizers::detect();
}

/// How many threads this process can run at once.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A whole number from the environment. Any other value is reported on stderr and ignored, since the call that
/// happens to read a setting first is not the one at fault.
pub fn setting(name: &str) -> Option<usize> {
    let text = std::env::var(name).ok().filter(|text| !text.trim().is_empty())?;
    let value = text.trim().parse().ok();
    if value.is_none() {
        warn(format_args!("ignoring {name}={text:?}, which is not a whole number"));
    }
    value
}

/// Writes a line to stderr if it can. Unlike `eprintln!` it takes no lock, which a forked child might find held.
pub fn warn(message: impl Display) {
    let line = format!("mxbridge: {message}\n");
    // SAFETY: the bytes are readable.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// Escapes what could drive a terminal or break a line.
pub fn printable(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\'' | '\\' => letter.to_string(),
        _ => letter.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}

/// A monotonic time that is a few milliseconds coarse, and takes a quarter as long to read as an `Instant`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CoarseInstant {
    nanoseconds: u64,
}

impl CoarseInstant {
    pub fn now() -> Self {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call writes one `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
        Self { nanoseconds: time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64 }
    }

    pub fn elapsed(self) -> Duration {
        Duration::from_nanos(Self::now().nanoseconds.saturating_sub(self.nanoseconds))
    }
}

/// A small number that no other call in this process gets, even one in another copy of the library.
pub fn unique_number() -> u32 {
    // The number is a pthread key. The C library allocates keys in order, and this key is never deleted. If they have
    // run out, the result is 0.
    let mut key = 0;
    // SAFETY: the call writes one key, which has no destructor.
    unsafe { libc::pthread_key_create(&mut key, None) };
    key
}

/// 64 bits from the system's source of randomness.
pub fn random_bits() -> u64 {
    let mut bits = 0_u64;
    // SAFETY: the call writes at most the 8 bytes that it is told of.
    let filled = unsafe { libc::getrandom((&raw mut bits).cast(), size_of::<u64>(), 0) };
    assert_eq!(filled, 8, "getrandom failed: {}", std::io::Error::last_os_error());
    bits
}

/// A number that no other running thread has.
pub fn thread_number() -> usize {
    thread_local!(static THREAD: u8 = const { 0 });
    THREAD.with(|byte| std::ptr::from_ref(byte).addr())
}

pub type Hook = extern "C" fn();

/// Runs `prepare` before each `fork`, and afterwards `parent` in the parent and `child` in the child.
pub fn around_fork(prepare: Hook, parent: Hook, child: Hook) {
    // SAFETY: the hooks stay mapped, because the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) };
}

pub fn in_forked_child(hook: Hook) {
    // SAFETY: the hook stays mapped, because the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(hook)) };
}

pub fn at_exit(hook: Hook) {
    // SAFETY: the hook stays mapped, because the library is never unloaded.
    unsafe { libc::atexit(hook) };
}

/// As [`at_exit`], but the hook gets the exit status. It uses `on_exit`, which only glibc has.
pub fn at_exit_with_status(hook: fn(c_int)) {
    unsafe extern "C" {
        fn on_exit(run: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn run(status: c_int, hook: *mut c_void) {
        // SAFETY: the call of `on_exit` below made the argument from a `fn(c_int)`.
        unsafe { std::mem::transmute::<*mut c_void, fn(c_int)>(hook)(status) };
    }
    // SAFETY: both functions stay mapped, because mxbridge is never unloaded.
    unsafe { on_exit(run, hook as *mut c_void) };
}

/// Polls `is_done` until it returns `true`, or returns `false` at the deadline. The pauses grow with the time waited,
/// so that they add at most an eighth to it.
pub fn poll_until<E>(deadline: Instant, mut is_done: impl FnMut() -> Result<bool, E>) -> Result<bool, E> {
    let start = Instant::now();
    while !is_done()? {
        let now = Instant::now();
        if now >= deadline {
            return Ok(false);
        }
        match (now - start) / 8 {
            // A sleep this short would take several times as long.
            pause if pause < Duration::from_micros(50) => std::thread::yield_now(),
            pause => std::thread::sleep(pause.min(Duration::from_millis(5)).min(deadline - now)),
        }
    }
    Ok(true)
}
