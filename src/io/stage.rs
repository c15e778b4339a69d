//! A temporary file, and the ways in which its content becomes its target's.

use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use super::open::{Destination, Opened};
use super::pipe::Pipe;
use super::{refused, shown};
use crate::error::{Result, error};
use crate::platform::files;

/// The mode of a temporary file, until it is given that of the file which it replaces.
const PRIVATE: u32 = 0o600;

pub struct Stage {
    pub file: File,
    name: TemporaryName,
    delivery: Delivery,
}

enum Delivery {
    /// The temporary file takes the target's name.
    Rename {
        target: PathBuf,
        replaces: bool,
    },
    /// The content is copied into the old file, because another file could not stand in for it: a descriptor refers to
    /// it, or its owner is one that we may not give a file to.
    Overwrite(File),
    Send(Pipe),
}

/// The name that the temporary file has or will have.
struct TemporaryName {
    path: PathBuf,
    /// Whether the file has the name now, and must lose it when this is dropped.
    is_to_remove: bool,
    process: u32,
}

impl Stage {
    /// `old` is what is at the destination now.
    pub fn create(destination: Destination, old: Option<Opened>) -> io::Result<Self> {
        let directory = destination.path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let in_temporary_directory = || create_temporary(&std::env::temp_dir(), PRIVATE);
        let rename = |replaces| Delivery::Rename { target: destination.path.clone(), replaces };
        let ((file, name), delivery) = match old {
            None => (create_temporary(directory, 0o666)?, rename(false)),
            Some(Opened::Pipe(pipe)) => (in_temporary_directory()?, Delivery::Send(pipe)),
            Some(Opened::File(old)) if destination.is_descriptor => {
                // The old file's own file system is the likeliest to have room.
                let device = old.metadata()?.dev();
                let is_beside = fs::metadata(directory).is_ok_and(|directory| directory.dev() == device);
                let beside = is_beside.then(|| create_temporary(directory, PRIVATE).ok()).flatten();
                (beside.map_or_else(in_temporary_directory, Ok)?, Delivery::Overwrite(old))
            }
            Some(Opened::File(old)) => {
                let temporary = create_temporary(directory, PRIVATE)?;
                let delivery = if copy_access(&old, &temporary.0)? { rename(true) } else { Delivery::Overwrite(old) };
                (temporary, delivery)
            }
        };
        Ok(Self { file, name, delivery })
    }

    pub fn commit(self) -> Result<()> {
        let Self { mut file, mut name, delivery } = self;
        let unwritable = |error| refused("write", &error);
        match delivery {
            Delivery::Rename { target, replaces } => rename(file, &mut name, &target, replaces).map_err(unwritable),
            Delivery::Overwrite(old) => overwrite(file, &mut name, old),
            Delivery::Send(mut pipe) => {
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

/// Where the file system allows it, the file has no name yet, and so vanishes if the process is killed.
fn create_temporary(directory: &Path, mode: u32) -> io::Result<(File, TemporaryName)> {
    let process = std::process::id();
    let path = directory.join(format!(".mxbridge-{:016x}.tmp", RandomState::new().hash_one(process)));
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(mode);
    let (file, is_to_remove) = match files::create_nameless(directory, options.clone()) {
        Some(file) => (file, false),
        None => (options.create_new(true).open(&path)?, true),
    };
    Ok((file, TemporaryName { path, is_to_remove, process }))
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
        // Or a power cut could leave the rename on disk without the data, and so lose both versions.
        file.sync_data()?;
    }
    name.give_to(&file)?;
    files::close(file)?;
    fs::rename(&name.path, target).map(|()| name.is_to_remove = false)
}

/// The room is reserved first, so a full disk leaves the old content. If the copy is cut short all the same, the new
/// content is whole in the temporary file, which then stays.
fn overwrite(mut file: File, name: &mut TemporaryName, mut old: File) -> Result<()> {
    let mut prepare = || {
        files::reserve_room(&old, file.metadata()?.len())?;
        name.give_to(&file)?;
        file.rewind()
    };
    prepare().map_err(|error| refused("write", &error))?;
    let copied = io::copy(&mut file, &mut old).and_then(|length| old.set_len(length));
    copied.and_then(|()| old.sync_data()).and_then(|()| files::close(old)).map_err(|error| {
        name.is_to_remove = false;
        error!(System, "cannot write: {error}; the new content is in {}", shown(&name.path))
    })
}

impl TemporaryName {
    fn give_to(&mut self, file: &File) -> io::Result<()> {
        if !self.is_to_remove {
            files::give_name(file, &self.path)?;
            self.is_to_remove = true;
        }
        Ok(())
    }
}

impl Drop for TemporaryName {
    fn drop(&mut self) {
        // A forked child must not remove what its parent is still writing.
        if self.is_to_remove && self.process == std::process::id() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
