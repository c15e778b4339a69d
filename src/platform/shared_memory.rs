//! Memory that is passed between processes as a file descriptor. It has no name, so it ends with its last user.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use super::files::check;

/// Makes zeroed memory that is sealed against shrinking, which would raise `SIGBUS` in every process that maps it.
pub fn create(bytes: usize) -> io::Result<OwnedFd> {
    // The kernel would agree to any size, and kill some process once the pages are touched.
    if bytes > machine_memory() {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    // SAFETY: the name is a C string, and the new descriptor is nobody else's.
    unsafe {
        let number = check(libc::memfd_create(c"mxbridge".as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING))?;
        let descriptor = OwnedFd::from_raw_fd(number);
        check(libc::ftruncate(number, bytes as libc::off_t))?;
        check(libc::fcntl(number, libc::F_ADD_SEALS, libc::F_SEAL_SHRINK))?;
        Ok(descriptor)
    }
}

fn machine_memory() -> usize {
    let mut info = MaybeUninit::<libc::sysinfo>::zeroed();
    // SAFETY: the call fills in a struct for which zeros are valid too.
    let (status, info) = unsafe { (libc::sysinfo(info.as_mut_ptr()), info.assume_init()) };
    if status == 0 { (info.totalram + info.totalswap) as usize * info.mem_unit as usize } else { usize::MAX }
}

/// The size of the memory, or `None` if the descriptor is not anonymous memory. A named file could be truncated.
pub fn size(number: RawFd) -> io::Result<Option<usize>> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: these calls only ask, and fail on a number that is not open. On success, `status` is filled in.
    unsafe {
        check(libc::fstat(number, status.as_mut_ptr()))?;
        let (status, is_in_memory) = (status.assume_init(), libc::fcntl(number, libc::F_GET_SEALS) >= 0);
        Ok((is_in_memory && status.st_nlink == 0).then_some(status.st_size as usize))
    }
}

/// A second descriptor for the same memory.
pub fn duplicate(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the new descriptor is nobody else's.
    unsafe { check(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0)).map(|copy| OwnedFd::from_raw_fd(copy)) }
}
