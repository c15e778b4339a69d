//! Interruptible reads and writes on descriptors that another process can block indefinitely.

use std::fs::File;
use std::io::{self, Read, Write};
use std::time::Duration;

use super::os_error;
use crate::error::Result;
use crate::interrupt::{self, Throttle};
use crate::platform::files;

/// A descriptor that cannot seek: a pipe, a socket, a device, or a file that is open for appending.
pub struct Pipe {
    file: File,
    /// The largest write that cannot block once `poll` has reported room.
    max_write: usize,
    /// The offset of the next byte to be written.
    pub position: u64,
    throttle: Throttle,
}

impl Pipe {
    pub fn new(file: File, is_for_writing: bool) -> io::Result<Self> {
        let (metadata, flags) = (file.metadata()?, files::flags(&file)?);
        // The wrong end of a pipe would never become ready.
        let (wrong_end, action) =
            if is_for_writing { (libc::O_RDONLY, "writing") } else { (libc::O_WRONLY, "reading") };
        if flags & libc::O_ACCMODE == wrong_end {
            return Err(io::Error::other(format!("the descriptor is not open for {action}")));
        }
        // A caller's descriptor may be in blocking mode, and the library must not change its flags.
        let may_block = !metadata.is_file() && flags & libc::O_NONBLOCK == 0;
        let max_write = if may_block { libc::PIPE_BUF } else { 16 << 20 };
        Ok(Self { file, max_write, position: metadata.len(), throttle: Throttle::default() })
    }

    /// Whether a read would not wait.
    pub fn is_readable(&self) -> bool {
        files::poll(&self.file, libc::POLLIN, Duration::ZERO).is_ok()
    }

    /// Waits for at least one byte. Returns 0 at the end.
    pub fn read(&mut self, target: &mut [u8]) -> Result<usize> {
        self.when_ready(libc::POLLIN, "read", |file| file.read(target))
    }

    pub fn write_all(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let piece = &bytes[..bytes.len().min(self.max_write)];
            let count = self.when_ready(libc::POLLOUT, "write", |file| match file.write(piece) {
                Ok(0) => Err(io::ErrorKind::WriteZero.into()),
                outcome => outcome,
            })?;
            (bytes, self.position) = (&bytes[count..], self.position + count as u64);
        }
        Ok(())
    }

    /// Polls for `event`, then calls `transfer`. Without the poll, a named pipe that has had no writer yet would read
    /// as if it had ended.
    fn when_ready(
        &mut self,
        event: libc::c_short,
        action: &str,
        mut transfer: impl FnMut(&mut File) -> io::Result<usize>,
    ) -> Result<usize> {
        loop {
            self.throttle.check()?;
            match files::poll(&self.file, event, interrupt::PERIOD).and_then(|()| transfer(&mut self.file)) {
                Ok(count) => return Ok(count),
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
                Err(error) => return Err(os_error(action, &error)),
            }
        }
    }

    pub fn close(self) -> io::Result<()> {
        files::close(self.file)
    }
}
