//! The one error type: a kind and a detail for programs, and a message for people.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of mistake or fault made a call fail. Later releases may add kinds.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// No call has failed on this thread.
    None = 0,
    /// An argument has a value that the call cannot take.
    Value = 1,
    /// A handle is NULL, freed, forged or of another kind.
    Handle = 2,
    /// An index, range or axis is out of bounds.
    Index = 3,
    /// A dtype or storage type is unknown, or wrong for the call.
    Type = 4,
    /// A key or name is unknown.
    Key = 5,
    /// Memory could not be allocated.
    Memory = 6,
    /// A tensor cannot be shared as asked: its layout, device, version or read-only state is in the way.
    Buffer = 7,
    /// mxbridge does not do this.
    Unsupported = 8,
    /// A device or its driver is missing or has failed.
    Device = 9,
    /// The operating system refused a request.
    System = 10,
    /// A file's content is not what its format requires.
    Format = 11,
    /// A function pushed to the engine reported that it failed.
    Operation = 12,
    /// The call would have waited for itself.
    Deadlock = 13,
    /// A bug in mxbridge.
    Internal = 14,
    /// The function given to `MXSetInterruptCheck` ended a wait.
    Interrupted = 15,
}

impl ErrorKind {
    /// Decodes the kind of a failure that another rank or a binding reports. An interrupt is none of those.
    pub fn of_failure(code: i32) -> Self {
        use ErrorKind::*;
        let kinds =
            [Value, Handle, Index, Type, Key, Memory, Buffer, Unsupported, Device, System, Format, Operation, Deadlock];
        kinds.into_iter().find(|kind| *kind as i32 == code).unwrap_or(Internal)
    }
}

/// Narrows an `MXErrorKind`, for a program that handles one cause specially. Later releases may add details.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorDetail {
    /// The kind says all that a program can know.
    None = 0,
    /// With `System`: a file or directory does not exist.
    FileNotFound = 1,
    /// With `Unsupported`: a stream is capturing a CUDA graph.
    GraphCapture = 2,
    /// With `Value`: the shape given to a reshape has fewer elements than the array.
    ReshapeShrinks = 3,
    /// With `Index`: an index given to `gather_nd` is out of bounds.
    GatherIndex = 4,
    /// With `Value`: an integer lies outside the dtype that it would have to take.
    Overflow = 5,
}

/// An error. Its fields are boxed, so that a successful `Result` is hardly larger than its value.
#[derive(Clone, Debug)]
pub struct Error(Box<Fields>);

#[derive(Clone, Debug)]
struct Fields {
    kind: ErrorKind,
    detail: ErrorDetail,
    message: String,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new(Fields { kind, detail: ErrorDetail::None, message: message.to_string() }))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn detail(&self) -> ErrorDetail {
        self.0.detail
    }

    pub fn with_detail(mut self, detail: ErrorDetail) -> Self {
        self.0.detail = detail;
        self
    }

    /// An error of the same kind and detail, with another message.
    #[cold]
    pub fn reworded(&self, message: impl Display) -> Self {
        Self::new(self.kind(), message).with_detail(self.detail())
    }

    /// Puts the argument, key or file that the error is about in front of its message.
    #[cold]
    pub fn about(self, subject: impl Display) -> Self {
        self.reworded(format_args!("{subject}: {self}"))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// Runs `work`, and turns a panic into an error so that it reaches neither C nor a worker's loop.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(from_panic(panic)))
}

#[cold]
fn from_panic(panic: Box<dyn std::any::Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    error!(Internal, "a bug in mxbridge: {}", text.unwrap_or("a panic with no message"))
}

/// Makes an [`Error`] from a kind and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`Error`].
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::error!($($error)+))
    };
}

/// Returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            $crate::error::bail!($($error)+);
        }
    };
}

pub(crate) use {bail, ensure, error};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_internal_error() {
        let error = catch_panic::<()>(|| panic!("row {}", 3)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Internal);
        assert_eq!(error.to_string(), "a bug in mxbridge: row 3");
    }
}
