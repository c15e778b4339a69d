//! Reads a zip archive's directory, and opens its members as streams of bytes.

use std::io::{self, BufReader, Read};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder, ZipLocator};

use super::listing::check_count;
use super::{Part, first_duplicate};
use crate::error::{Error, Result, bail, error};
use crate::interrupt::Throttle;
use crate::io::{Source, corrupt, os_error, quoted, try_push};

/// Deflate cannot shrink data by more than this factor.
const MAX_RATIO: u64 = 1032;
/// A directory entry has three fields of up to 64 KiB each.
const MAX_ENTRY: usize = 3 << 16;

pub struct Archive<'a> {
    pub zip: ZipArchive<Source<'a>>,
    pub members: Vec<Member>,
}

/// One entry of the archive's directory.
pub struct Member {
    pub name: Vec<u8>,
    /// The offset of the member's local header in the file.
    pub offset: u64,
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    is_encrypted: bool,
    checksum: u32,
}

impl ReaderAt for Source<'_> {
    fn read_at(&self, target: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_once(target, offset)
    }
}

impl<'a> Archive<'a> {
    pub fn open(source: &Source<'a>) -> Result<Self> {
        let mut buffer = vec![0; MAX_ENTRY];
        let zip = ZipLocator::new().locate_in_reader(source.clone(), &mut buffer, source.length);
        let zip = zip.map_err(|(_, error)| damaged(source.length, "a zip archive's directory to end", &error))?;
        let members = read_directory(&zip, &mut buffer)?;
        if let Some(Member { name, offset, .. }) = first_duplicate(members.iter(), |member| &member.name)? {
            bail!(Format, "at offset {offset}: duplicate name: two members are called {}", quoted(name));
        }
        let mut throttle = Throttle::default();
        members.iter().try_for_each(|member| throttle.check().and_then(|()| check_name(&zip, member, &mut buffer)))?;
        Ok(Self { zip, members })
    }

    /// Opens a member for reading from its start.
    pub fn content(&self, member: &Member) -> Result<Content<'_>> {
        let unsupported = |found| corrupt(member.offset, "a stored or deflated member", found);
        let entry = self.zip.get_entry(member.place);
        let stored = entry.map_err(|error| damaged(member.offset, "a member's header", &error))?.reader();
        let bytes: Box<dyn Read> = match member.method {
            _ if member.is_encrypted => return Err(unsupported("it is encrypted".into())),
            CompressionMethod::STORE => Box::new(stored),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(BufReader::new(stored))),
            other => return Err(unsupported(format!("its method is {other}; unpack it first"))),
        };
        Ok(Content { bytes: CrcReader::new(bytes), checksum: member.checksum })
    }
}

fn read_directory(zip: &ZipArchive<Source>, buffer: &mut [u8]) -> Result<Vec<Member>> {
    let (start, count, length) = (zip.directory_offset(), zip.entries_hint(), zip.get_ref().length);
    check_count(count, "members", zip.eocd_offset())?;
    let miscounted = |found| corrupt(start, format_args!("{count} members"), format_args!("found {found}"));
    let (mut entries, mut members, mut total, mut throttle) =
        (zip.entries(buffer), Vec::new(), 0_u64, Throttle::default());
    while let Some(entry) = entries.next_entry().map_err(|error| damaged(start, "a zip archive's directory", &error))? {
        if members.len() as u64 == count {
            return Err(miscounted("more".into()));
        }
        // Members that overlap could multiply the file's size without limit.
        total = total.saturating_add(entry.compressed_size_hint());
        if total > length {
            let found = format!("their sizes add up to more than its {length} bytes");
            return Err(corrupt(entry.central_directory_offset(), "members that fit in the file", found));
        }
        throttle.check()?;
        let member = Member {
            name: entry.file_path().as_bytes().into(),
            offset: entry.local_header_offset(),
            place: entry.wayfinder(),
            method: entry.compression_method(),
            is_encrypted: entry.flags().is_encrypted(),
            checksum: entry.crc32(),
        };
        try_push(&mut members, member)?;
    }
    if members.len() as u64 == count { Ok(members) } else { Err(miscounted(members.len().to_string())) }
}

/// Compares a member's name in the directory with the copy in its local header, since no checksum covers names.
fn check_name(zip: &ZipArchive<Source>, member: &Member, buffer: &mut [u8]) -> Result<()> {
    let expected = || format!("the header of member {}", quoted(&member.name));
    let unreadable = |error| damaged(member.offset, &expected(), &error);
    let header = zip.get_entry(member.place).and_then(|entry| entry.local_header(buffer)).map_err(unreadable)?;
    match header.file_path().as_bytes() {
        name if name == member.name => Ok(()),
        name => Err(corrupt(member.offset, expected(), format_args!("it has the name {}", quoted(name)))),
    }
}

fn damaged(offset: u64, expected: &str, error: &rawzip::Error) -> Error {
    match error.kind() {
        rawzip::ErrorKind::IO(error) if error.raw_os_error().is_some() => os_error("read", error),
        _ => error!(Format, "at offset {offset}: expected {expected}, but it is truncated or corrupt ({error})"),
    }
}

impl Member {
    /// The uncompressed size that the directory claims. Only reading the member can confirm it.
    pub fn size(&self) -> u64 {
        self.place.uncompressed_size_hint()
    }

    /// Checks that the member ends where `part` does, and that its stored bytes could expand to that size.
    pub fn check_size(&self, part: &Part) -> Result<()> {
        let ratio = if self.method == CompressionMethod::STORE { 1 } else { MAX_RATIO };
        let stored_size = self.place.compressed_size_hint();
        let found = if self.size() != part.offset + part.bytes {
            format!("the member has {}", self.size().saturating_sub(part.offset))
        } else if self.size() > stored_size.saturating_mul(ratio) {
            format!("the member's {stored_size} bytes cannot hold them")
        } else {
            return Ok(());
        };
        Err(corrupt(part.offset, format_args!("{} bytes of data", part.bytes), found))
    }
}

/// A member's uncompressed bytes. The read that reaches the end verifies the checksum.
pub struct Content<'a> {
    bytes: CrcReader<Box<dyn Read + 'a>>,
    checksum: u32,
}

impl Read for Content<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        match self.bytes.read(target)? {
            0 if !target.is_empty() && self.bytes.crc().sum() != self.checksum => {
                Err(io::Error::new(io::ErrorKind::InvalidData, "Invalid checksum"))
            }
            count => Ok(count),
        }
    }
}
