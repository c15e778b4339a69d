//! A file that takes the place of its path all at once, or not at all.

use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::refused;
use crate::error::Result;
use crate::platform::files;

/// Linux follows no more symbolic links than this.
const MAX_LINKS: usize = 40;

/// A write never fails at once: the first failure is kept for [`Self::check`] and [`Self::commit`], and later writes
/// are dropped. So nothing can be committed after one, and the zip writer has none to print from its destructor.
pub struct Output {
    file: File,
    position: u64,
    length: u64,
    failure: Option<io::Error>,
    /// `None` for a device, a pipe or a file with no name, which is written directly.
    stage: Option<Stage>,
}

/// The way from a temporary file to its target.
struct Stage {
    target: PathBuf,
    temporary: PathBuf,
    is_named: bool,
    replaces: bool,
    owner: u32,
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        let (file, stage) = open(path).map_err(|error| refused("create", &error))?;
        Ok(Self { file, position: 0, length: 0, failure: None, stage })
    }

    pub fn put(&mut self, bytes: &[u8]) {
        self.attempt(|file| file.write_all(bytes));
        self.position += bytes.len() as u64;
        self.length = self.length.max(self.position);
    }

    pub fn go_to(&mut self, position: u64) {
        if position != std::mem::replace(&mut self.position, position) {
            self.attempt(|file| file.seek(SeekFrom::Start(position)).map(drop));
        }
    }

    fn attempt(&mut self, action: impl FnOnce(&mut File) -> io::Result<()>) {
        if self.failure.is_none() {
            self.failure = action(&mut self.file).err();
        }
    }

    pub fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |error| Err(refused("write", error)))
    }

    pub fn commit(self) -> Result<()> {
        self.check()?;
        match self.stage {
            Some(stage) => stage.commit(self.file),
            None => files::close(self.file),
        }
        .map_err(|error| refused("write", &error))
    }
}

fn open(path: &Path) -> io::Result<(File, Option<Stage>)> {
    let names_a_directory = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    // Opening the old file proves that we may write it, which a rename would not ask.
    let old = match OpenOptions::new().write(true).open(path) {
        Ok(file) if !file.metadata()?.is_file() => return Ok((file, None)),
        // Reached through /dev/fd, it has no name for another file to take.
        Ok(file) if file.metadata()?.nlink() == 0 && path.is_symlink() => {
            return file.set_len(0).map(|()| (file, None));
        }
        Ok(file) => Some(file.metadata()?),
        Err(error) if error.kind() == io::ErrorKind::NotFound && !names_a_directory => None,
        Err(error) => return Err(error),
    };
    // Absolute, because the working directory may change before the commit.
    let mut target = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(link) = fs::read_link(&target) else { break };
        target.set_file_name(link);
    }
    let directory = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let owner = std::process::id();
    let temporary = directory.join(format!(".mxbridge-{:016x}.tmp", RandomState::new().hash_one(owner)));
    let nameless = files::create_nameless(directory);
    let is_named = nameless.is_none();
    let file = nameless.map_or_else(|| File::create_new(&temporary), Ok)?;
    let stage = Stage { target, temporary, is_named, replaces: old.is_some(), owner };
    if let Some(old) = old {
        // Some file systems have no permissions to set.
        let _ = file.set_permissions(old.permissions());
    }
    Ok((file, Some(stage)))
}

impl Stage {
    fn commit(mut self, file: File) -> io::Result<()> {
        if self.replaces {
            // Or a power cut could leave the rename on disk without the data, and so lose both versions.
            file.sync_data()?;
        }
        if !self.is_named {
            files::give_name(&file, &self.temporary)?;
            self.is_named = true;
        }
        files::close(file)?;
        fs::rename(&self.temporary, &self.target)?;
        self.is_named = false;
        Ok(())
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // A forked child must not remove what its parent is still writing.
        if self.is_named && self.owner == std::process::id() {
            let _ = fs::remove_file(&self.temporary);
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Output {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.go_to(match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => self.length.saturating_add_signed(step),
        });
        Ok(self.position)
    }
}
