//! Opens a path, which may name a file, a pipe or device, or one of the process's descriptors.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::os_error;
use super::pipe::Pipe;
use crate::error::Result;
use crate::interrupt;
use crate::platform::{files, shared_memory};

/// Linux follows no more symbolic links than this.
const MAX_LINKS: usize = 40;

pub enum Opened {
    File(File),
    Pipe(Pipe),
}

/// The result of following a path's symbolic links.
pub struct Destination {
    /// The final path, made absolute in case the working directory changes. For a descriptor, its file's last name.
    pub path: PathBuf,
    /// Whether a link on the way names a descriptor, as `/dev/stdout` and `/proc/self/fd/3` do.
    pub is_descriptor: bool,
    /// The descriptor's number, if it belongs to this process.
    own_descriptor: Option<RawFd>,
}

impl Destination {
    fn of(path: &Path) -> io::Result<Self> {
        let mut found = Self { path: std::path::absolute(path)?, is_descriptor: false, own_descriptor: None };
        for _ in 0..MAX_LINKS {
            let Ok(link) = fs::read_link(&found.path) else { break };
            let directory = found.path.parent().map(fs::canonicalize).transpose()?.unwrap_or_default();
            if directory.starts_with("/proc") && directory.ends_with("fd") {
                found.is_descriptor = true;
                if directory.starts_with(fs::canonicalize("/proc/self")?) {
                    found.own_descriptor = found.path.file_name().and_then(|name| name.to_str()?.parse().ok());
                }
            }
            found.path.set_file_name(link);
        }
        Ok(found)
    }

    fn descriptor(&self) -> io::Result<Option<File>> {
        self.own_descriptor.map(|number| Ok(shared_memory::duplicate(number)?.into())).transpose()
    }
}

fn is_pipe(metadata: &Metadata) -> bool {
    !metadata.is_file() && !metadata.is_dir()
}

/// Opens `path` for reading. For a named pipe, the wait for a writer happens in the first read and not here.
pub fn for_reading(path: &Path) -> io::Result<Opened> {
    let file = match Destination::of(path)?.descriptor()? {
        // The descriptor is duplicated because reopening its path fails for a socket or for another user's pipe.
        Some(file) if is_pipe(&file.metadata()?) => file,
        _ => files::open_without_blocking(path, false)?,
    };
    Ok(if is_pipe(&file.metadata()?) { Opened::Pipe(Pipe::new(file, false)?) } else { Opened::File(file) })
}

/// Opens `path` for writing without truncating it, or gives `None` if nothing exists there yet. For a named pipe, this
/// waits for a reader.
pub fn for_writing(path: &Path) -> Result<(Destination, Option<Opened>)> {
    let is_unread_pipe = |error: &io::Error| {
        error.raw_os_error() == Some(libc::ENXIO) && fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo())
    };
    let uncreatable = |error| os_error("create", &error);
    let (destination, mut outcome) = (Destination::of(path).map_err(uncreatable)?, Ok(None));
    interrupt::poll(None, || {
        outcome = try_for_writing(path, &destination);
        Ok(!outcome.as_ref().is_err_and(is_unread_pipe))
    })?;
    Ok((destination, outcome.map_err(uncreatable)?))
}

fn try_for_writing(path: &Path, destination: &Destination) -> io::Result<Option<Opened>> {
    let names_a_directory = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let pipe = |file| Ok(Some(Opened::Pipe(Pipe::new(file, true)?)));
    // An appending descriptor is used like a pipe. Reopening its path would overwrite what the file already holds.
    if let Some(file) = destination.descriptor()?
        && (is_pipe(&file.metadata()?) || files::flags(&file)? & libc::O_APPEND != 0)
    {
        return pipe(file);
    }
    match fs::metadata(path) {
        Ok(found) if is_pipe(&found) => pipe(files::open_without_blocking(path, true)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound && !names_a_directory => Ok(None),
        // Opening the old file checks our write permission, which replacing it by a rename would not.
        _ => Ok(Some(Opened::File(OpenOptions::new().write(true).open(path)?))),
    }
}
