//! Stages a save in a temporary file, and commits it by a rename or a copy.

use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use super::open::{Destination, Opened};
use super::pipe::Pipe;
use super::{display_path, os_error};
use crate::error::{Result, error};
use crate::platform::files;

/// The mode of a temporary file, until it gets the mode of the file that it replaces.
const PRIVATE: u32 = 0o600;

pub struct StagedFile {
    pub file: File,
    name: TemporaryName,
    method: CommitMethod,
}

enum CommitMethod {
    /// The temporary file takes the target's name.
    Rename { target: PathBuf, replaces: bool },
    /// The content is copied into the old file. A rename will not do if a descriptor refers to the old file, or if we
    /// may not give the new file the same owner.
    Overwrite(File),
    /// The content is streamed to a pipe. It was staged because it was not written in order.
    Send(Pipe),
}

/// The name that the temporary file has or will have.
struct TemporaryName {
    path: PathBuf,
    /// Whether the path exists and is to be removed when this is dropped.
    remove_on_drop: bool,
    process: u32,
}

impl StagedFile {
    /// `old` is what is at the destination now.
    pub fn create(destination: Destination, old: Option<Opened>) -> io::Result<Self> {
        let directory = destination.path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let in_temporary_directory = || create_temporary(&std::env::temp_dir(), PRIVATE);
        let rename = |replaces| CommitMethod::Rename { target: destination.path.clone(), replaces };
        let ((file, name), method) = match old {
            None => (create_temporary(directory, 0o666)?, rename(false)),
            Some(Opened::Pipe(pipe)) => (in_temporary_directory()?, CommitMethod::Send(pipe)),
            Some(Opened::File(old)) if destination.is_descriptor => {
                // The old file's file system is the likeliest to have room for the new content.
                let device = old.metadata()?.dev();
                let is_beside = fs::metadata(directory).is_ok_and(|directory| directory.dev() == device);
                let beside = is_beside.then(|| create_temporary(directory, PRIVATE).ok()).flatten();
                (beside.map_or_else(in_temporary_directory, Ok)?, CommitMethod::Overwrite(old))
            }
            Some(Opened::File(old)) => {
                let temporary = create_temporary(directory, PRIVATE)?;
                let method = if copy_access(&old, &temporary.0)? { rename(true) } else { CommitMethod::Overwrite(old) };
                (temporary, method)
            }
        };
        Ok(Self { file, name, method })
    }

    pub fn commit(self) -> Result<()> {
        let Self { mut file, mut name, method } = self;
        let unwritable = |error| os_error("write", &error);
        match method {
            CommitMethod::Rename { target, replaces } => rename(file, &mut name, &target, replaces).map_err(unwritable),
            CommitMethod::Overwrite(old) => overwrite(file, &mut name, old),
            CommitMethod::Send(mut pipe) => {
                let mut buffer = vec![0; 1 << 20];
                file.rewind().map_err(unwritable)?;
                while let count @ 1.. = file.read(&mut buffer).map_err(unwritable)? {
                    pipe.write_all(&buffer[..count])?;
                }
                pipe.close().map_err(unwritable)
            }
        }
    }
}

/// Creates a temporary file. Where the file system supports it, the file has no name, so a killed process leaves none.
fn create_temporary(directory: &Path, mode: u32) -> io::Result<(File, TemporaryName)> {
    let process = std::process::id();
    let path = directory.join(format!(".mxbridge-{:016x}.tmp", RandomState::new().hash_one(process)));
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(mode);
    let (file, remove_on_drop) = match files::create_nameless(directory, options.clone()) {
        Some(file) => (file, false),
        None => (options.create_new(true).open(&path)?, true),
    };
    Ok((file, TemporaryName { path, remove_on_drop, process }))
}

/// Gives `new` the owner, group, mode and access control list of `old`. Returns `false` if that is not allowed.
fn copy_access(old: &File, new: &File) -> io::Result<bool> {
    let (wanted, found) = (old.metadata()?, new.metadata()?);
    let is_owned = (wanted.uid(), wanted.gid()) == (found.uid(), found.gid());
    if !is_owned && fchown(new, Some(wanted.uid()), Some(wanted.gid())).is_err() {
        return Ok(false);
    }
    // Some file systems have no permissions to set.
    let _ = files::copy_access_list(old, new);
    let _ = new.set_permissions(wanted.permissions());
    Ok(true)
}

fn rename(file: File, name: &mut TemporaryName, target: &Path, replaces: bool) -> io::Result<()> {
    if replaces {
        // Without the sync, a power cut could leave the rename on disk but not the data, and so lose both versions.
        file.sync_data()?;
    }
    name.link(&file)?;
    files::close(file)?;
    fs::rename(&name.path, target).map(|()| name.remove_on_drop = false)
}

/// Copies `file` over `old`. Space is reserved first, so a full disk leaves the old content intact. If the copy fails
/// anyway, the temporary file is kept, with the whole new content.
fn overwrite(mut file: File, name: &mut TemporaryName, mut old: File) -> Result<()> {
    let mut prepare = || {
        files::reserve_room(&old, file.metadata()?.len())?;
        name.link(&file)?;
        file.rewind()
    };
    prepare().map_err(|error| os_error("write", &error))?;
    let copied = io::copy(&mut file, &mut old).and_then(|length| old.set_len(length));
    copied.and_then(|()| old.sync_data()).and_then(|()| files::close(old)).map_err(|error| {
        name.remove_on_drop = false;
        error!(System, "cannot write: {error}; the new content is in {}", display_path(&name.path))
    })
}

impl TemporaryName {
    fn link(&mut self, file: &File) -> io::Result<()> {
        if !self.remove_on_drop {
            files::give_name(file, &self.path)?;
            self.remove_on_drop = true;
        }
        Ok(())
    }
}

impl Drop for TemporaryName {
    fn drop(&mut self) {
        // A forked child must not remove what its parent is still writing.
        if self.remove_on_drop && self.process == std::process::id() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
