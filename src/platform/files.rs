//! What `std::fs` lacks.

use std::ffi::{CString, c_int};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Where an open file can be named by its descriptor.
const DESCRIPTORS: &str = "/proc/self/fd";

pub(super) fn check(status: c_int) -> io::Result<c_int> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

/// Opens a file to read. Unlike `File::open`, it does not hang on a pipe that has no writer.
pub fn open_without_blocking(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Makes a file that vanishes with the process unless it is given a name. Not every file system can.
pub fn create_nameless(directory: &Path) -> Option<File> {
    let create = || OpenOptions::new().write(true).custom_flags(libc::O_TMPFILE).open(directory).ok();
    Path::new(DESCRIPTORS).exists().then(create)?
}

/// Names a file from [`create_nameless`].
pub fn give_name(file: &File, path: &Path) -> io::Result<()> {
    let from = CString::new(format!("{DESCRIPTORS}/{}", file.as_raw_fd()))?;
    let (to, here) = (CString::new(path.as_os_str().as_bytes())?, libc::AT_FDCWD);
    // SAFETY: both paths are C strings.
    check(unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) }).map(drop)
}

/// Reports the errors that dropping a file hides. A network file system may learn of a full disk only now.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and is not used again.
    check(unsafe { libc::close(file.into_raw_fd()) }).map(drop)
}
