//! A parameter that names a file, and the ways to read what it names.

use std::ffi::{CString, OsStr};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Source, display_path, local_path, os_error, zeros};
use crate::error::{Result, ensure};
use crate::ops::parse::Parse;

/// It is empty if there is none.
pub struct FileName(CString);

impl Parse for FileName {
    const KEEPS_SPACE: bool = true;

    fn mxnet_type() -> String {
        "string".into()
    }

    fn expected() -> String {
        "a path".into()
    }

    fn parse(text: &str) -> Option<Self> {
        CString::new(text).ok().map(Self)
    }
}

/// The file, or a directory's files in the order of their names, but for hidden ones.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| os_error("list", &error).about(display_path(path)))?;
    files.retain(|file| !file.is_dir() && file.file_name().is_some_and(|name| name.as_bytes()[0] != b'.'));
    files.sort();
    ensure!(!files.is_empty(), Format, "{}: the directory has no files", display_path(path));
    Ok(files)
}

impl FileName {
    pub fn is_given(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn path(&self) -> Result<&Path> {
        local_path(&self.0)
    }

    /// The files that it names, with `;` between several names. A name of a file that exists is not split.
    pub fn open_all(&self) -> Result<Vec<Source<'static>>> {
        let whole = self.path()?;
        let is_separator = |byte: &u8| *byte == b';' && !whole.exists();
        let names = whole.as_os_str().as_bytes().split(is_separator).filter(|name| !name.is_empty());
        let files =
            names.map(|name| files_at(Path::new(OsStr::from_bytes(name)))).collect::<Result<Vec<_>>>()?.concat();
        ensure!(!files.is_empty(), Format, "{}: it names no file", display_path(whole));
        files.iter().map(|file| Source::open(file)).collect()
    }

    /// Calls `visit` with the words of each line that has any. Its error gets the file's name and the line's number.
    pub fn for_each_line(&self, mut visit: impl FnMut(&[&str]) -> Result<()>) -> Result<()> {
        let source = Source::open(self.path()?)?;
        let mut bytes = zeros(source.length as usize)?;
        source
            .read_exact(&mut bytes, 0)
            .and_then(|()| source.check_is_text())
            .map_err(|error| error.about(source.name()))?;
        let text = String::from_utf8_lossy(&bytes);
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let words: Vec<_> = line.split_whitespace().collect();
            if !words.is_empty() {
                visit(&words).map_err(|error| error.about(format_args!("{}, line {}", source.name(), index + 1)))?;
            }
        }
        Ok(())
    }
}

impl Source<'_> {
    /// Refuses the one usual encoding whose digits are not ASCII's.
    pub fn check_is_text(&self) -> Result<()> {
        let mut head = [0; 2];
        self.read_exact(&mut head[..self.length.min(2) as usize], 0)?;
        ensure!(!matches!(head, [0xff, 0xfe] | [0xfe, 0xff]), Format, "this is text in UTF-16; save it as UTF-8");
        Ok(())
    }
}
