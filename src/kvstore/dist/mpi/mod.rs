//! A safe binding to as much of MPI as moves bytes. It knows nothing of stores or arrays.
//!
//! When a call into MPI fails, the job ends: the other ranks cannot be told, and buffers may still be in use.

mod abi;
mod communicator;
mod waiting;

use std::ffi::{CStr, c_int, c_void};
use std::ptr;

use parking_lot::Mutex;

use crate::error::{Result, ensure};
use crate::platform::loader::SharedLibrary;
use abi::{Comm, LONGEST_TEXT, MPI_SUCCESS, MPI_THREAD_MULTIPLE, MPI_THREAD_SERIALIZED, Symbols};

pub use abi::Abi;
pub use communicator::{Communicator, Duplication, Gather};
pub use waiting::{sleep_interruptibly, sleep_until};

/// Makes one call into MPI, while no other thread of ours does.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),*)) => {{
        let library: &$crate::kvstore::dist::mpi::Library = $library;
        let _alone = library.in_use.lock();
        library.check(stringify!($function), (library.symbols.$function)($($argument),*));
    }};
}
use call;

/// An MPI library, which stays loaded.
pub struct Library {
    symbols: Symbols,
    in_use: Mutex<()>,
}

impl Library {
    /// Looks up MPI's symbols in `library`, or says why it cannot be used.
    pub fn new(library: SharedLibrary) -> Result<Self, String> {
        Ok(Self { symbols: Symbols::find(library)?, in_use: Mutex::new(()) })
    }

    pub fn abi(&self) -> Abi {
        self.symbols.abi
    }

    /// For the functions that give one number, and that any thread may call.
    fn ask(&self, function: unsafe extern "C" fn(*mut c_int) -> c_int) -> c_int {
        let mut answer = 0;
        // SAFETY: it writes one `int`.
        unsafe { function(&mut answer) };
        answer
    }

    pub fn is_initialized(&self) -> bool {
        self.ask(self.symbols.MPI_Initialized) != 0
    }

    /// Fails unless MPI is running, at a thread level that lets this thread call it.
    pub fn check_usable(&self) -> Result<()> {
        ensure!(
            self.is_initialized() && self.ask(self.symbols.MPI_Finalized) == 0,
            System,
            "MPI has been finalized; finish with a distributed store before MPI_Finalize"
        );
        ensure!(
            self.ask(self.symbols.MPI_Query_thread) >= MPI_THREAD_SERIALIZED
                || self.ask(self.symbols.MPI_Is_thread_main) != 0,
            Unsupported,
            "the program started MPI for one thread, and this is another; \
             call from that one, or ask MPI_Init_thread for MPI_THREAD_SERIALIZED or more"
        );
        Ok(())
    }

    /// Whether a thread of ours may call MPI whatever the program's own are doing.
    pub fn allows_concurrent_threads(&self) -> bool {
        self.ask(self.symbols.MPI_Query_thread) >= MPI_THREAD_MULTIPLE
    }

    pub fn start(&self) {
        let mut level = 0;
        // The highest level, for the sake of whatever else in the program comes to use MPI.
        // SAFETY: the arguments may be NULL.
        unsafe { call!(self, MPI_Init_thread(ptr::null_mut(), ptr::null_mut(), MPI_THREAD_MULTIPLE, &mut level)) };
    }

    /// Nothing may use MPI meanwhile, or afterwards.
    pub fn finalize(&self) {
        // SAFETY: it takes nothing. The lock is left free for the hooks that it runs.
        unsafe { (self.symbols.MPI_Finalize)() };
    }

    /// Has `MPI_Finalize`, whoever calls it, first run `hook`, which may still use MPI.
    pub fn before_finalize(&self, hook: fn()) {
        extern "C" fn run(_: Comm, _: c_int, hook: *mut c_void, _: *mut c_void) -> c_int {
            // SAFETY: the attribute's value is the hook.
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
        // SAFETY: the text has room for any message.
        unsafe { (self.symbols.MPI_Error_string)(code, text.as_mut_ptr().cast(), &mut length) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        eprintln!("mxbridge: ending the job, because {function} failed: {text}");
        // SAFETY: it takes no pointer.
        unsafe { (self.symbols.MPI_Abort)(self.symbols.MPI_COMM_WORLD, 1) };
        std::process::abort();
    }
}
