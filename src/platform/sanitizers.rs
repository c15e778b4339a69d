//! Cooperates with the sanitizer of a program that loads the library, which is itself not instrumented.
//!
//! ThreadSanitizer cannot see Rust's locks and atomics, but does see the library's calls of `malloc` and `memcpy`, and
//! would take those for races. So the library's code runs [`Hidden`] from it, and states the order that it promises
//! with [`release`] and [`acquire`]. Stating more than that order would hide the program's own races.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::without_provenance;
use std::sync::atomic::AtomicU64;

use once_cell::race::OnceBox;

use super::loader::SharedLibrary;

type OnRange = unsafe extern "C" fn(*const c_void, usize);

struct RaceDetector {
    ignore_begin: unsafe extern "C" fn(),
    ignore_end: unsafe extern "C" fn(),
    acquire: unsafe extern "C" fn(*const c_void),
    release: unsafe extern "C" fn(*const c_void),
    read_range: OnRange,
    write_range: OnRange,
}

static RACE_DETECTOR: OnceBox<RaceDetector> = OnceBox::new();
/// AddressSanitizer's function that makes memory an error to touch.
static POISON: OnceBox<OnRange> = OnceBox::new();

/// Looks for a sanitizer's runtime in the process.
pub(super) fn detect() {
    let program = SharedLibrary::PROGRAM;
    // SAFETY: each field has the signature of its function.
    let find_race_detector = || unsafe {
        Ok::<_, String>(RaceDetector {
            ignore_begin: program.function("__tsan_ignore_thread_begin")?,
            ignore_end: program.function("__tsan_ignore_thread_end")?,
            acquire: program.function("__tsan_acquire")?,
            release: program.function("__tsan_release")?,
            read_range: program.function("__tsan_read_range")?,
            write_range: program.function("__tsan_write_range")?,
        })
    };
    // A build that is instrumented for races is there to have its own code checked.
    if !cfg!(instrumented) {
        let _ = RACE_DETECTOR.get_or_try_init(|| find_race_detector().map(Box::new));
    }
    // SAFETY: the function takes an address and a size.
    let _ = POISON.get_or_try_init(|| unsafe { program.function("__asan_poison_memory_region") }.map(Box::new));
}

pub fn detects_races() -> bool {
    RACE_DETECTOR.get().is_some()
}

/// Whether a sanitizer has to see each array's memory come from `malloc` and go to `free`.
pub fn watches_heap() -> bool {
    detects_races() || POISON.get().is_some()
}

/// Tells AddressSanitizer that nothing may touch this part of a heap block.
#[inline]
pub fn forbid(memory: impl FnOnce() -> Range<usize>) {
    if let Some(poison) = POISON.get() {
        let memory = memory();
        // SAFETY: the call changes only the sanitizer's own records.
        unsafe { poison(without_provenance(memory.start), memory.len()) };
    }
}

/// Names a point of synchronization. It is the address of memory that stays valid while the token is in use.
#[derive(Clone, Copy)]
pub struct Token(usize);

impl Token {
    pub fn of<T>(place: &T) -> Self {
        Self(std::ptr::from_ref(place).addr())
    }

    /// A token for a number that need not be an address. A few other numbers share it.
    pub fn for_number(number: usize) -> Self {
        static PLACES: [AtomicU64; 1021] = [const { AtomicU64::new(0) }; 1021];
        Self::of(&PLACES[number % PLACES.len()])
    }

    /// The token that a thread releases whenever it passes from the program's code into the library's. Acquire it
    /// before calling a function that follows every earlier use of something, such as a tensor's deleter.
    pub fn every_call() -> Self {
        static PLACE: AtomicU64 = AtomicU64::new(0);
        Self::of(&PLACE)
    }
}

/// Orders what this thread has done so far before what any thread does after it acquires the token.
#[inline]
pub fn release(token: Token) {
    // SAFETY: a token is a valid address, and its memory is not touched.
    RACE_DETECTOR.get().inspect(|detector| unsafe { (detector.release)(without_provenance(token.0)) });
}

#[inline]
pub fn acquire(token: Token) {
    // SAFETY: as in `release`.
    RACE_DETECTOR.get().inspect(|detector| unsafe { (detector.acquire)(without_provenance(token.0)) });
}

/// Shows the race detector a kernel's access, so that it reports a program which touches the memory with no wait.
pub fn note_access(memory: Range<usize>, is_write: bool) {
    let Some(detector) = RACE_DETECTOR.get() else { return };
    let note = if is_write { detector.write_range } else { detector.read_range };
    // SAFETY: the call changes only the sanitizer's own records.
    shown(|| unsafe { note(without_provenance(memory.start), memory.len()) });
}

/// Hides this thread's accesses from the race detector, or shows them. Returns whether they were hidden before.
#[cold]
fn set_hidden(is_hidden: bool) -> bool {
    thread_local!(static IS_HIDDEN: Cell<bool> = const { Cell::new(false) });
    let was_hidden = IS_HIDDEN.replace(is_hidden);
    if let Some(detector) = RACE_DETECTOR.get().filter(|_| is_hidden != was_hidden) {
        if is_hidden {
            release(Token::every_call());
        }
        // SAFETY: `IS_HIDDEN` makes the two calls alternate.
        unsafe { if is_hidden { (detector.ignore_begin)() } else { (detector.ignore_end)() } }
    }
    was_hidden
}

/// While this lives, the thread runs the library's code. Each call and each thread of the library starts with one.
pub struct Hidden {
    was_hidden: bool,
}

impl Hidden {
    pub fn begin() -> Self {
        Self { was_hidden: set_hidden(true) }
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        set_hidden(self.was_hidden);
    }
}

/// For a thread whose body is another crate's: does what the beginning or the end of a [`Hidden`] does.
pub fn hide_thread(is_hidden: bool) {
    set_hidden(is_hidden);
}

/// Calls the program's own code, whose accesses the race detector must see.
#[inline(always)]
pub fn shown<R>(foreign_code: impl FnOnce() -> R) -> R {
    let was_hidden = detects_races() && set_hidden(false);
    let result = foreign_code();
    if was_hidden {
        set_hidden(true);
    }
    result
}
