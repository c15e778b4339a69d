//! What mxbridge asks of the operating system.

pub mod files;
pub mod shared_memory;

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::time::{Duration, Instant};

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
        eprintln!("mxbridge: ignoring {name}={text:?}, which is not a whole number");
    }
    value
}

pub type Hook = extern "C" fn();

/// Runs `prepare` before each `fork`, and afterwards one of the other two in each process.
pub fn around_fork(prepare: Hook, parent: Hook, child: Hook) {
    // SAFETY: the hooks stay mapped, because the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) };
}

pub fn at_exit(hook: Hook) {
    // SAFETY: the hook stays mapped, because the library is never unloaded.
    unsafe { libc::atexit(hook) };
}

/// Only glibc has this.
pub fn at_exit_with_status(hook: fn(c_int)) {
    unsafe extern "C" {
        fn on_exit(run: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn run(status: c_int, hook: *mut c_void) {
        // SAFETY: the argument is the hook.
        unsafe { std::mem::transmute::<*mut c_void, fn(c_int)>(hook)(status) };
    }
    // SAFETY: both functions stay mapped, because mxbridge is never unloaded.
    unsafe { on_exit(run, hook as *mut c_void) };
}

/// Loads a shared library for good, or returns the loader's reason why not.
pub fn open_library(name: &CStr) -> Result<NonNull<c_void>, String> {
    // SAFETY: the name is a C string, and a failed `dlopen` leaves a message for this thread.
    unsafe {
        NonNull::new(libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL))
            .ok_or_else(|| CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned())
    }
}

/// Returns null if the library has no such symbol.
///
/// # Safety
///
/// `library` must come from [`open_library`].
pub unsafe fn find_symbol(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { libc::dlsym(library, name.as_ptr()) }
}

/// Asks `is_done` until it says yes, or returns `false` at the deadline. The pauses grow with the time waited, so
/// that they add at most an eighth to it.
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

pub enum PageSize {
    Small,
    /// Where the kernel has them, these save most of the page faults of a large array's first write.
    Huge,
}

/// Maps zeroed pages.
pub fn map_pages(bytes: usize, size: PageSize) -> Option<NonNull<u8>> {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: an anonymous mapping at an address of the kernel's choice touches no existing memory.
    let pages = unsafe { libc::mmap(ptr::null_mut(), bytes, access, kind, -1, 0) };
    if pages == libc::MAP_FAILED {
        return None;
    }
    let advice = match size {
        PageSize::Small => libc::MADV_NOHUGEPAGE,
        PageSize::Huge => libc::MADV_HUGEPAGE,
    };
    // SAFETY: the range was just mapped, and the advice changes no content.
    unsafe { libc::madvise(pages, bytes, advice) };
    NonNull::new(pages.cast())
}

/// Faults in the pages under `bytes` with one call, which is cheaper than a fault for each. It is only a hint, and
/// Linux before 5.14 ignores it.
pub fn populate(bytes: &mut [u8]) {
    // SAFETY: `sysconf` has no precondition, and the advice changes no content, of the slice or of its first page.
    unsafe {
        let into_page = bytes.as_ptr().addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = bytes.as_mut_ptr().wrapping_sub(into_page);
        libc::madvise(page.cast(), into_page + bytes.len(), libc::MADV_POPULATE_WRITE);
    }
}

/// # Safety
///
/// The range must come from [`map_pages`] or [`shared_memory::map`], and nothing may use it afterwards.
pub unsafe fn unmap_pages(pages: NonNull<u8>, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(pages.as_ptr().cast(), bytes) };
}

/// Differs between a process and its forked children.
static FORK_EPOCH: AtomicU32 = AtomicU32::new(0);

/// A lazy global that a forked child makes anew.
///
/// The parent's value may be locked by, or count on, threads that the child does not have, so the child leaks it.
pub struct PerProcess<T> {
    current: AtomicPtr<(u32, T)>,
    make: fn() -> T,
    shares: PhantomData<T>,
}

impl<T> PerProcess<T> {
    pub const fn new(make: fn() -> T) -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), make, shares: PhantomData }
    }

    #[inline]
    pub fn get(&self) -> &T {
        let current = self.current.load(Ordering::Acquire);
        // SAFETY: a published value is never freed.
        match unsafe { current.as_ref() } {
            Some((epoch, value)) if *epoch == FORK_EPOCH.load(Ordering::Relaxed) => value,
            _ => self.replace(current),
        }
    }

    #[cold]
    fn replace(&self, stale: *mut (u32, T)) -> &T {
        extern "C" fn nothing() {}
        extern "C" fn next_epoch() {
            FORK_EPOCH.fetch_add(1, Ordering::Relaxed);
        }
        // Registering once per value needs no lock, which a fork could leave held.
        around_fork(nothing, nothing, next_epoch);
        let fresh = Box::into_raw(Box::new((FORK_EPOCH.load(Ordering::Relaxed), (self.make)())));
        if self.current.compare_exchange(stale, fresh, Ordering::Release, Ordering::Relaxed).is_err() {
            // SAFETY: another thread published first, so `fresh` is still ours alone.
            drop(unsafe { Box::from_raw(fresh) });
        }
        self.get()
    }
}
