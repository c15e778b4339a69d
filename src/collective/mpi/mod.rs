//! A binding to the part of MPI that moves bytes between ranks.
//!
//! A failed MPI call ends the job, because the other ranks cannot be told and MPI may still be using the buffers.

mod abi;
mod communicator;
mod waiting;

use std::ffi::{CStr, c_int, c_void};
use std::ptr;

use parking_lot::Mutex;

use crate::platform::loader::SharedLibrary;
use abi::{Comm, LONGEST_TEXT, MPI_SUCCESS, MPI_THREAD_MULTIPLE, MPI_THREAD_SERIALIZED, Symbols};

pub use abi::Abi;
pub use communicator::{AllGather, Communicator, PendingCommunicator};
pub use waiting::{sleep_interruptibly, sleep_until};

/// Calls an MPI function under the library's lock, and ends the job if it fails.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),*)) => {{
        let library: &$crate::collective::mpi::Library = $library;
        let _guard = library.call_lock.lock();
        library.check(stringify!($function), (library.symbols.$function)($($argument),*));
    }};
}
use call;

/// An MPI library, which stays loaded.
pub struct Library {
    symbols: Symbols,
    call_lock: Mutex<()>,
}

impl Library {
    /// Looks up MPI's symbols in `library`, or says why it cannot be used.
    pub fn new(library: SharedLibrary) -> Result<Self, String> {
        Ok(Self { symbols: Symbols::find(library)?, call_lock: Mutex::new(()) })
    }

    pub fn abi(&self) -> Abi {
        self.symbols.abi
    }

    /// Calls one of MPI's state queries, which any thread may call without the lock.
    fn query(&self, function: unsafe extern "C" fn(*mut c_int) -> c_int) -> c_int {
        let mut answer = 0;
        // SAFETY: every function that this file passes writes one `int` and has no other precondition.
        unsafe { function(&mut answer) };
        answer
    }

    pub fn is_initialized(&self) -> bool {
        self.query(self.symbols.MPI_Initialized) != 0
    }

    pub fn is_running(&self) -> bool {
        self.is_initialized() && self.query(self.symbols.MPI_Finalized) == 0
    }

    /// Whether MPI's thread level lets this thread call it. MPI must be running.
    pub fn allows_this_thread(&self) -> bool {
        self.query(self.symbols.MPI_Query_thread) >= MPI_THREAD_SERIALIZED
            || self.query(self.symbols.MPI_Is_thread_main) != 0
    }

    /// Whether a background thread may call MPI while the program's own threads do.
    pub fn allows_concurrent_threads(&self) -> bool {
        self.query(self.symbols.MPI_Query_thread) >= MPI_THREAD_MULTIPLE
    }

    pub fn initialize(&self) {
        let mut level = 0;
        // The highest thread level is requested, in case another library in the program comes to use MPI.
        // SAFETY: `argc` and `argv` may be NULL, and `level` is writable.
        unsafe { call!(self, MPI_Init_thread(ptr::null_mut(), ptr::null_mut(), MPI_THREAD_MULTIPLE, &mut level)) };
    }

    /// No other thread may call MPI during this call or after it.
    pub fn finalize(&self) {
        // SAFETY: the function takes no arguments. It runs without the lock, which the hook of `before_finalize` needs.
        unsafe { (self.symbols.MPI_Finalize)() };
    }

    /// Makes `MPI_Finalize` run `hook` first, whoever calls it. The hook may still use MPI.
    pub fn before_finalize(&self, hook: fn()) {
        extern "C" fn run(_: Comm, _: c_int, hook: *mut c_void, _: *mut c_void) -> c_int {
            // SAFETY: `MPI_Comm_set_attr` below made the attribute's value from a `fn()`.
            unsafe { std::mem::transmute::<*mut c_void, fn()>(hook)() };
            MPI_SUCCESS
        }
        unsafe extern "C" fn never_copy(
            _: Comm,
            _: c_int,
            _: *mut c_void,
            _: *mut c_void,
            _: *mut c_void,
            copies: *mut c_int,
        ) -> c_int {
            // SAFETY: MPI passes a writable flag.
            unsafe { copies.write(0) };
            MPI_SUCCESS
        }
        let mut key = 0;
        // The standard has `MPI_Finalize` begin by deleting the attributes of `MPI_COMM_SELF`.
        // SAFETY: the callbacks stay mapped, because mxbridge is never unloaded.
        unsafe {
            call!(self, MPI_Comm_create_keyval(never_copy, run, &mut key, ptr::null_mut()));
            call!(self, MPI_Comm_set_attr(self.symbols.MPI_COMM_SELF, key, hook as *mut c_void));
        }
    }

    fn check(&self, function: &str, code: c_int) {
        if code == MPI_SUCCESS {
            return;
        }
        let (mut text, mut length) = ([0_u8; LONGEST_TEXT], 0);
        // SAFETY: `text` has at least `MPI_MAX_ERROR_STRING` bytes.
        unsafe { (self.symbols.MPI_Error_string)(code, text.as_mut_ptr().cast(), &mut length) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        eprintln!("mxbridge: ending the job, because {function} failed: {text}");
        // SAFETY: `MPI_COMM_WORLD` is a predefined handle of this library.
        unsafe { (self.symbols.MPI_Abort)(self.symbols.MPI_COMM_WORLD, 1) };
        std::process::abort();
    }
}
