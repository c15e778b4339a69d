//! The file operations that `std::fs` lacks.

use std::ffi::{CString, c_int, c_short};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

/// Where an open file can be named by its descriptor.
const DESCRIPTORS: &str = "/proc/self/fd";

pub(super) fn check(status: c_int) -> io::Result<c_int> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

/// Opens a file to read, or to write. Unlike `File::open`, it does not wait for a pipe's other end.
pub fn open_without_blocking(path: &Path, is_for_writing: bool) -> io::Result<File> {
    OpenOptions::new().read(!is_for_writing).write(is_for_writing).custom_flags(libc::O_NONBLOCK).open(path)
}

/// The flags that the file is open with, such as `O_APPEND`.
pub fn flags(file: &File) -> io::Result<c_int> {
    // SAFETY: this command takes no argument.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETFL) })
}

/// Waits for `event`, an error or a hang-up on the file. It fails with `WouldBlock` if the time runs out first.
pub fn poll(file: &File, event: c_short, timeout: Duration) -> io::Result<()> {
    let mut request = libc::pollfd { fd: file.as_raw_fd(), events: event, revents: 0 };
    // SAFETY: the list has one item.
    match check(unsafe { libc::poll(&mut request, 1, timeout.as_millis() as c_int) })? {
        0 => Err(io::ErrorKind::WouldBlock.into()),
        _ => Ok(()),
    }
}

/// Makes sure that the disk has room for the file's first `length` bytes, if the file system can.
pub fn reserve_room(file: &File, length: u64) -> io::Result<()> {
    // SAFETY: the call takes only numbers.
    match check(unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, 0, length as i64) }) {
        Err(error) if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => Err(error),
        _ => Ok(()),
    }
}

/// Gives `to` the access control list of `from`, or removes the list of `to` if `from` has none.
pub fn copy_access_list(from: &File, to: &File) -> io::Result<()> {
    const MAX_ATTRIBUTE: usize = 1 << 16;
    let (name, mut list) = (c"system.posix_acl_access".as_ptr(), vec![0_u8; MAX_ATTRIBUTE]);
    // SAFETY: the name is a C string, and the list has as many bytes as each call is told.
    let status = unsafe {
        match usize::try_from(libc::fgetxattr(from.as_raw_fd(), name, list.as_mut_ptr().cast(), list.len())) {
            Ok(size) => libc::fsetxattr(to.as_raw_fd(), name, list.as_ptr().cast(), size, 0),
            Err(_) => libc::fremovexattr(to.as_raw_fd(), name),
        }
    };
    check(status).map(drop)
}

/// Makes a file that vanishes with the process unless it is given a name. Not every file system can.
pub fn create_nameless(directory: &Path, mut options: OpenOptions) -> Option<File> {
    Path::new(DESCRIPTORS).exists().then(|| options.custom_flags(libc::O_TMPFILE).open(directory).ok())?
}

/// Names a file from [`create_nameless`].
pub fn give_name(file: &File, path: &Path) -> io::Result<()> {
    let from = CString::new(format!("{DESCRIPTORS}/{}", file.as_raw_fd()))?;
    let (to, here) = (CString::new(path.as_os_str().as_bytes())?, libc::AT_FDCWD);
    // SAFETY: both paths are C strings.
    check(unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) }).map(drop)
}

/// Closes a file and reports the errors that dropping it would hide. NFS may report a full disk only now.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: `into_raw_fd` gives up the descriptor, so nothing closes it again.
    check(unsafe { libc::close(file.into_raw_fd()) }).map(drop)
}
