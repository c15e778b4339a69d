//! Cooperates with the sanitizer of a program that loads the library, which is itself not instrumented.
//!
//! ThreadSanitizer cannot see Rust's locks and atomics, but does see the library's calls of `malloc` and `memcpy`, and
//! would take those for races. So the library's code runs [`Hidden`] from it, and states the order that it promises
//! with [`release`] and [`acquire`]. Stating more than that order would hide the program's own races.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ops::Range;
use std::ptr::without_provenance;
use std::sync::atomic::AtomicU64;

use once_cell::race::OnceBox;

use super::loader::SharedLibrary;

type OnRange = unsafe extern "C" fn(*const c_void, usize);

struct RaceDetector {
    /// These two take a file and a line for their messages. clang exports no other pair that ignores accesses.
    ignore_begin: unsafe extern "C" fn(*const c_char, c_int),
    ignore_end: unsafe extern "C" fn(*const c_char, c_int),
    acquire: unsafe extern "C" fn(*const c_void),
    release: unsafe extern "C" fn(*const c_void),
}

static RACE_DETECTOR: OnceBox<RaceDetector> = OnceBox::new();
/// Either sanitizer's functions that check a read and a write.
static CHECKS: OnceBox<[OnRange; 2]> = OnceBox::new();
/// AddressSanitizer's function that makes memory an error to touch.
static POISON: OnceBox<OnRange> = OnceBox::new();
/// LeakSanitizer's function that has it look for pointers in some memory.
static ADD_ROOT: OnceBox<OnRange> = OnceBox::new();

/// Looks for a sanitizer's runtime in the process.
pub(super) fn detect() {
    let program = SharedLibrary::PROGRAM;
    // SAFETY: each field has the signature of its function.
    let find_race_detector = || unsafe {
        Ok::<_, String>(RaceDetector {
            acquire: program.function("__tsan_acquire")?,
            release: program.function("__tsan_release")?,
            ignore_begin: program.function("AnnotateIgnoreWritesBegin")?,
            ignore_end: program.function("AnnotateIgnoreWritesEnd")?,
        })
    };
    // SAFETY: each of the functions below takes an address and a size.
    let on_range = |name| unsafe { program.function::<OnRange>(name) };
    // A build that is instrumented for races is there to have its own code checked.
    let checks = if !cfg!(instrumented) && RACE_DETECTOR.get_or_try_init(|| find_race_detector().map(Box::new)).is_ok()
    {
        ["__tsan_read_range", "__tsan_write_range"]
    } else {
        let _ = ADD_ROOT.get_or_try_init(|| on_range("__lsan_register_root_region").map(Box::new));
        if POISON.get_or_try_init(|| on_range("__asan_poison_memory_region").map(Box::new)).is_err() {
            return;
        }
        ["__asan_loadN", "__asan_storeN"]
    };
    let _ = CHECKS.get_or_try_init(|| Ok::<_, String>(Box::new([on_range(checks[0])?, on_range(checks[1])?])));
}

pub fn detects_races() -> bool {
    RACE_DETECTOR.get().is_some()
}

/// Whether a sanitizer checks accesses. It then has to see each array's memory come from `malloc` and go to `free`.
pub fn watches_heap() -> bool {
    CHECKS.get().is_some()
}

/// Tells LeakSanitizer that these mapped pages, which it would not search, hold pointers to the heap.
pub fn add_root(memory: Range<usize>) {
    // SAFETY: the call changes only the sanitizer's own records.
    ADD_ROOT.get().inspect(|add| unsafe { add(without_provenance(memory.start), memory.len()) });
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

/// Has the sanitizer check a kernel's access: for a race with the program, or for memory that the program has freed.
pub fn note_access(memory: Range<usize>, is_write: bool) {
    if let Some(checks) = CHECKS.get().filter(|_| !memory.is_empty()) {
        // SAFETY: the call uses only the sanitizer's own records.
        shown(|| unsafe { checks[usize::from(is_write)](without_provenance(memory.start), memory.len()) });
    }
}

/// Hides this thread's accesses from the race detector, or shows them. Returns whether they were hidden before.
#[cold]
fn set_hidden(is_hidden: bool) -> bool {
    thread_local!(static IS_HIDDEN: Cell<bool> = const { Cell::new(false) });
    let was_hidden = IS_HIDDEN.replace(is_hidden);
    if let Some(detector) = RACE_DETECTOR.get().filter(|_| is_hidden != was_hidden) {
        let switch = if is_hidden { detector.ignore_begin } else { detector.ignore_end };
        // SAFETY: `IS_HIDDEN` makes the two calls alternate.
        unsafe { switch(c"mxbridge".as_ptr(), 0) };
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
