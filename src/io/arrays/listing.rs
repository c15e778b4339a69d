//! The table of contents that each format's reader builds for a file, and the limits on its size.

use std::ffi::CString;

use super::Stored;
use crate::error::{Result, ensure};
use crate::interrupt::Throttle;
use crate::io::{corrupt, try_push};

/// The most arrays in one file, and the most members in a zip archive.
pub const MAX_ARRAYS: u64 = 1 << 24;

#[derive(Default)]
pub struct Listing {
    pub(super) arrays: Vec<Stored>,
    pub(super) skipped: Vec<Skipped>,
    /// A description of each part of the file that a load ignores, such as `member "config.json"`.
    pub(super) ignored: Vec<CString>,
    /// A JSON object of strings.
    pub(super) metadata: Option<CString>,
    throttle: Throttle,
}

/// A named part of a file whose elements no array can hold, such as strings.
pub struct Skipped {
    pub name: CString,
    /// What the elements are, as in "strings".
    pub content: CString,
}

impl Listing {
    pub(super) fn push(&mut self, array: Stored) -> Result<()> {
        self.count_one()?;
        try_push(&mut self.arrays, array)
    }

    pub(super) fn skip(&mut self, name: CString, content: &str) -> Result<()> {
        self.count_one()?;
        let content = CString::new(content).expect("the text is mxbridge's own");
        try_push(&mut self.skipped, Skipped { name, content })
    }

    pub(super) fn ignore(&mut self, part: String) -> Result<()> {
        self.throttle.check()?;
        try_push(&mut self.ignored, CString::new(part).expect("names in it are escaped"))
    }

    /// Completes the listing of a file whose format ends at `end`, which may be before its `length`.
    pub(super) fn ending_at(mut self, end: u64, length: u64) -> Result<Self> {
        if end < length {
            self.ignore(format!("the bytes from offset {end}"))?;
        }
        Ok(self)
    }

    fn count_one(&mut self) -> Result<()> {
        let count = (self.arrays.len() + self.skipped.len()) as u64;
        ensure!(count < MAX_ARRAYS, Format, "expected at most {MAX_ARRAYS} arrays, but there are more");
        self.throttle.check()
    }
}

/// Checks a count of `things` that a file states at `offset`, before any time or memory is spent on them.
pub fn check_count(count: u64, things: &str, offset: u64) -> Result<()> {
    if count > MAX_ARRAYS {
        return Err(corrupt(offset, format_args!("at most {MAX_ARRAYS} {things}"), format_args!("found {count}")));
    }
    Ok(())
}
