//! Failed driver calls, and what to tell the user about them.

use std::ffi::c_int;
use std::ops::RangeInclusive;

use cust::error::CudaResult;
use cust::sys::CUresult;

use super::driver;
use crate::error::{Error, error};

pub const OUT_OF_MEMORY: c_int = 2;
const NOT_INITIALIZED: c_int = 3;
pub const DEINITIALIZED: c_int = 4;
const STUB_LIBRARY: c_int = 34;
const OLD_STUB_LIBRARY: c_int = -1;
pub const NO_DEVICE: c_int = 100;
pub const INVALID_CONTEXT: c_int = 201;
pub const NOT_READY: c_int = 600;
const NEEDS_NEWER_DRIVER: c_int = 36;
const NOT_SUPPORTED: c_int = 801;
pub const CAPTURE_IMPLICIT: c_int = 906;
const CAPTURE_ERRORS: RangeInclusive<c_int> = 900..=908;

// Codes of our own, for calls that never reached the driver.
pub const FORKED: c_int = c_int::MIN;
pub const MISSING_FUNCTION: c_int = c_int::MIN + 1;
pub const STILL_CAPTURING: c_int = c_int::MIN + 2;

/// A failed driver call: the function's name, and its `CUresult` or one of the codes above.
#[derive(Clone, Copy, Debug)]
pub struct DriverError {
    pub function: &'static str,
    pub code: c_int,
}

impl DriverError {
    /// Whether the context is lost for good, so that nothing queued in it will run any more.
    pub fn is_fatal(self) -> bool {
        // ECC and NVLink errors, a kernel's fault or timeout, a destroyed context, an ended MPS client, a
        // fault in a device outside CUDA.
        matches!(
            self.code,
            FORKED | DEINITIALIZED | 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 810 | 911
        )
    }

    /// Whether this driver cannot make the call at all.
    pub fn is_unsupported(self) -> bool {
        matches!(self.code, MISSING_FUNCTION | NEEDS_NEWER_DRIVER | NOT_SUPPORTED)
    }

    /// Treats a lost context as success. It is for callers that only need the queued work to have stopped.
    pub fn ignore_if_fatal(self) -> Result<(), Self> {
        if self.is_fatal() { Ok(()) } else { Err(self) }
    }
}

impl From<DriverError> for Error {
    #[cold]
    fn from(error @ DriverError { function, code }: DriverError) -> Self {
        const AFTER_FORK: &str = "CUDA was used before this process was forked, so the child cannot use it; \
                                  fork first, or start the child with exec (Python's \"spawn\")";
        match code {
            FORKED => error!(Device, "{AFTER_FORK}"),
            NOT_INITIALIZED if function == "cuInit" => {
                error!(Device, "the CUDA driver failed to initialize; most likely {AFTER_FORK}")
            }
            DEINITIALIZED => error!(Device, "the CUDA driver has shut down, because the process is exiting"),
            STUB_LIBRARY | OLD_STUB_LIBRARY => {
                error!(Device, "no CUDA driver: libcuda.so.1 is the toolkit's stub")
            }
            NO_DEVICE => error!(Device, "no CUDA device: the driver sees none (check CUDA_VISIBLE_DEVICES)"),
            MISSING_FUNCTION => error!(Device, "the CUDA driver is too old: it lacks {function}"),
            STILL_CAPTURING => error!(
                Unsupported,
                "the array was last handed over on a stream that is now capturing a CUDA graph, so only that capture \
                 can use it; end the capture first"
            ),
            _ => {
                let name = driver::error_name(code).unwrap_or_else(|| "an unknown error".into());
                let failed = format!("{function} failed with {name} ({code})");
                match code {
                    OUT_OF_MEMORY => error!(Memory, "{failed}"),
                    _ if CAPTURE_ERRORS.contains(&code) => {
                        error!(Device, "a CUDA graph is being captured, which forbids this: {failed}")
                    }
                    _ if error.is_fatal() => {
                        error!(Device, "earlier GPU work has broken the context: {failed}")
                    }
                    _ => error!(Device, "{failed}"),
                }
            }
        }
    }
}

/// Turns the result of the driver call just made into a [`DriverError`] with the real code. Never format a `CudaError`
/// instead: that calls the driver, and panics if there is none.
pub trait Check<T> {
    fn check(self) -> Result<T, DriverError>;
}

impl<T> Check<T> for CudaResult<T> {
    fn check(self) -> Result<T, DriverError> {
        self.map_err(|_| driver::last_error())
    }
}

impl Check<()> for CUresult {
    fn check(self) -> Result<(), DriverError> {
        if self == Self::CUDA_SUCCESS { Ok(()) } else { Err(driver::last_error()) }
    }
}
