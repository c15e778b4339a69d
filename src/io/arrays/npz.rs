//! A zip archive with one `.npy` member for each dense array, and a folder of them for each sparse one.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};

use zip::read::{ArchiveOffset, Config, ZipFile};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::memory::{take_apart, with_bytes};
use super::npy::{self, Header, unreadable};
use super::{Entry, Part, Stored, name_from};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Error, Result, bail, ensure, error};
use crate::io::output::Output;
use crate::io::source::Stream;
use crate::io::{Source, corrupt, refused};
use crate::layout::{Dims, checked_size};
use crate::ndarray::{NDArray, StorageType};

const SUFFIX: &str = ".npy";
/// Deflate cannot shrink data by more than this factor.
const MAX_RATIO: u64 = 1032;

/// SciPy's name for each sparse format that MXNet has, and the members that hold its parts.
const SPARSE: [(StorageType, &str, &[&str]); 2] = [
    (StorageType::RowSparse, "row_sparse", &["data", "indices"]),
    (StorageType::Csr, "csr", &["data", "indptr", "indices"]),
];

#[derive(Clone)]
pub(super) struct Archive<'a>(ZipArchive<Stream<'a>>);

/// The index of each `.npy` member by its name, without the suffix.
type Members<'n> = HashMap<&'n str, usize>;

impl<'a> Archive<'a> {
    pub fn open(source: &Source<'a>) -> Result<Self> {
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        ZipArchive::with_config(config, source.stream(0)).map(Self).map_err(|error| {
            let found = format!("it is truncated or corrupt ({error})");
            corrupt(source.length(), "a zip archive's directory to end", found)
        })
    }

    pub fn list(&self, source: &Source) -> Result<Vec<Stored>> {
        let names = self.member_names(source)?;
        // The Finder adds a member of attributes for each file that it zips.
        let is_array = |name: &&str| !(name.starts_with("__MACOSX/") && name.contains("/._"));
        let stems = names.iter().enumerate();
        let stems: Vec<_> =
            stems.filter_map(|(index, name)| Some((name.strip_suffix(SUFFIX).filter(is_array)?, index))).collect();
        if stems.is_empty() && !names.is_empty() {
            let found = match names.iter().find(|name| name.ends_with(".pkl") || name.ends_with(".params")) {
                Some(name) if name.ends_with(".pkl") => "this is a PyTorch checkpoint; use torch.load".into(),
                Some(name) => format!("this zip archive holds {name:?}; unpack it first"),
                None => format!("this zip archive has none; it starts with {:?}", names[0]),
            };
            return Err(corrupt(0, ".npy members", found));
        }

        // Each sparse array takes its members out, and the rest are dense.
        let (mut members, mut arrays): (Members, _) = (stems.iter().copied().collect(), Vec::new());
        for &(stem, index) in &stems {
            let folder = stem.strip_suffix("format").filter(|folder| folder.is_empty() || folder.ends_with('/'));
            if let Some(array) = folder.map(|folder| self.sparse(folder, &mut members)).transpose()?.flatten() {
                arrays.push((index, array));
            }
        }
        for &(stem, index) in stems.iter().filter(|(stem, _)| members.contains_key(stem)) {
            arrays.push((index, self.part(index)?.into_dense(Some(name_from(stem)?))));
        }
        arrays.sort_by_key(|array| array.0);
        Ok(arrays.into_iter().map(|array| array.1).collect())
    }

    /// Reads the names from the directory, since the zip crate keeps only the last of two equal ones. It also checks
    /// that the members fit in the file side by side: ones that overlap could multiply its size without limit.
    fn member_names(&self, source: &Source) -> Result<Vec<String>> {
        let (mut cursor, mut zip) = (source.cursor(self.0.central_directory_start()), self.0.clone());
        let (mut names, mut seen, mut total) = (Vec::new(), HashSet::new(), 0_u64);
        while cursor.left() >= 4 && cursor.array("a signature")? == *b"PK\x01\x02" {
            let (offset, fields) = (cursor.position() - 4, cursor.array::<42>("a zip directory entry")?);
            let length = |at: usize| u64::from(u16::from_le_bytes([fields[at], fields[at + 1]]));
            let name = cursor.bytes(length(24), "a member's name")?;
            cursor.skip(length(26) + length(28), "a member's extra fields")?;
            let shown = String::from_utf8_lossy(&name).into_owned();
            ensure!(seen.insert(name), Format, "at offset {offset}: duplicate name: two members are called {shown:?}");
        }
        if seen.len() != zip.len() {
            let found = format!("found {}", seen.len());
            return Err(corrupt(zip.central_directory_start(), format_args!("{} members", zip.len()), found));
        }
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index).map_err(|error| self.damaged(index, error))?;
            total = total.saturating_add(member.compressed_size());
            if total > source.length() {
                let found = format!("their sizes add up to more than its {} bytes", source.length());
                return Err(corrupt(member.central_header_start(), "members that fit in the file", found));
            }
            // Not every writer marks its names as UTF-8.
            names.push(std::str::from_utf8(member.name_raw()).unwrap_or(member.name()).to_owned());
        }
        Ok(names)
    }

    fn damaged(&self, index: usize, error: ZipError) -> Error {
        let (name, offset) = (self.0.name_for_index(index).unwrap_or_default(), self.0.central_directory_start());
        match error {
            ZipError::Io(error) if error.raw_os_error().is_some() => refused("read", &error),
            _ => error!(Format, "at offset {offset}: the directory lists {name:?}, which cannot be read ({error})"),
        }
    }

    /// Opens a member and reads its header. Offsets in the errors of `read` count from the member's start.
    fn with_member<R>(&self, index: usize, read: impl FnOnce(&mut ZipFile<Stream>, Header) -> Result<R>) -> Result<R> {
        let mut zip = self.0.clone();
        let mut member = zip.by_index(index).map_err(|error| self.damaged(index, error))?;
        let outcome = Header::read(&mut member, 0).and_then(|header| read(&mut member, header));
        outcome.map_err(|error| {
            error.about(format_args!("in member {:?}, which is at offset {}", member.name(), member.header_start()))
        })
    }

    fn part(&self, index: usize) -> Result<Part> {
        self.with_member(index, |member, header| {
            let (part, size) = (header.describe()?, member.size());
            let ratio = if member.compression() == CompressionMethod::Stored { 1 } else { MAX_RATIO };
            let expected = format!("{} bytes of data", part.bytes);
            if size != part.offset + part.bytes {
                let found = format!("the member has {}", size.saturating_sub(part.offset));
                return Err(corrupt(part.offset, expected, found));
            } else if size > member.compressed_size().saturating_mul(ratio) {
                let found = format!("the member's {} bytes cannot hold them", member.compressed_size());
                return Err(corrupt(part.offset, expected, found));
            }
            Ok(Part { member: Some(index), ..part })
        })
    }

    /// Inflates the elements, and no more than one byte besides: only the read that meets the end tests the checksum.
    pub fn read(&self, index: usize, target: &mut [u8]) -> Result<()> {
        let count = target.len() as u64;
        self.with_member(index, |member, header| {
            let more = member.read_exact(target).and_then(|()| member.read(&mut [0]));
            match more.map_err(unreadable(header.end, count, "data"))? {
                0 => Ok(()),
                _ => Err(corrupt(header.end + count, "the member's end", "there is more")),
            }
        })
    }

    /// Takes a sparse array out of `members`, unless the folder only looks like one.
    fn sparse(&self, folder: &str, members: &mut Members) -> Result<Option<Stored>> {
        let find = |stem: &str| members.get(&*format!("{folder}{stem}")).copied();
        let (Some(format), Some(_), Some(_)) = (find("format"), find("shape"), find("data")) else {
            return Ok(None);
        };
        let Some(format) = self.text(format)? else { return Ok(None) };
        let name = folder.strip_suffix('/').unwrap_or(folder);
        let Some(&(storage_type, _, stems)) = SPARSE.iter().find(|row| row.1 == format) else {
            bail!(Format, "array {name:?} has the sparse format {format:?}; save it as csr");
        };
        let mut take = |stem: &str| {
            let stem = format!("{folder}{stem}");
            members.remove(&*stem).ok_or_else(|| error!(Format, "a sparse array lacks its member {stem:?}"))
        };
        let parts = stems.iter().map(|stem| self.part(take(stem)?)).collect::<Result<Vec<_>>>()?;
        let shape = self.extents(take("shape")?)?;
        take("format")?;
        // SciPy notes whether it was an array or a matrix.
        let _ = take("_is_array");
        let entry = Entry { name: Some(name_from(name)?), storage_type, scalar: parts[0].scalar, shape };
        Ok(Some(Stored { entry, context: Context::CPU, parts }))
    }

    /// The content of a member that holds no numbers. MXNet writes this header malformed, so nothing is asked of it.
    fn text(&self, index: usize) -> Result<Option<String>> {
        self.with_member(index, |member, header| {
            if header.describe().is_ok() {
                return Ok(None);
            }
            let mut bytes = Vec::new();
            member.take(64).read_to_end(&mut bytes).map_err(unreadable(header.end, 64, "a format's name"))?;
            // Dropping the NULs also decodes ASCII that was stored as UTF-32.
            Ok(Some(String::from_utf8_lossy(&bytes).replace('\0', "")))
        })
    }

    fn extents(&self, index: usize) -> Result<Dims> {
        let part = self.part(index)?;
        let malformed = || {
            let name = self.0.name_for_index(index).unwrap_or_default();
            error!(Format, "expected member {name:?} to hold a shape, as a short list of int32 or int64")
        };
        let is_integer = matches!(part.scalar, Scalar::Int32 | Scalar::Int64);
        if !is_integer || part.is_big_endian || part.bytes > 512 {
            return Err(malformed());
        }
        let mut bytes = vec![0; part.bytes as usize];
        self.read(index, &mut bytes)?;
        let shape: Dims = match part.scalar {
            Scalar::Int32 => bytes.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word).into()).collect(),
            _ => bytes.as_chunks().0.iter().map(|word| i64::from_le_bytes(*word)).collect(),
        };
        checked_size(&shape).map_err(|_| malformed())?;
        Ok(shape)
    }
}

/// What each array's members are called, before the part's name and the suffix.
pub(super) fn prefixes(entries: &[Entry]) -> Result<Vec<String>> {
    if let [only] = entries
        && only.is_sparse()
        && only.name.as_ref().is_none_or(|name| name.is_empty())
    {
        // At the top level, SciPy reads it too.
        return Ok(vec![String::new()]);
    }
    let prefix = |(index, entry): (usize, &Entry)| {
        let name = entry.text_name(index)?;
        ensure!(name.len() < 65_000, Value, "the name of array {index} is too long for a zip archive");
        Ok(if entry.is_sparse() { name + "/" } else { name })
    };
    let prefixes = entries.iter().enumerate().map(prefix).collect::<Result<Vec<_>>>()?;
    let of_kind = |is_sparse| prefixes.iter().zip(entries).filter(move |pair| pair.1.is_sparse() == is_sparse);
    let folders: HashSet<_> = of_kind(true).map(|pair| pair.0.as_str()).collect();
    for (name, _) in of_kind(false) {
        let folder = &name[..name.rfind('/').map_or(0, |slash| slash + 1)];
        ensure!(
            !folders.contains(folder),
            Value,
            "array {name:?} would lie among the parts of a sparse array in a .npz file; rename it"
        );
    }
    Ok(prefixes)
}

pub(super) fn write(zip: &mut ZipWriter<Output>, prefix: &str, array: &NDArray) -> Result<()> {
    let mut add = |stem: &str, descr: &str, shape: &[i64], bytes: &[u8]| {
        let header = npy::header(descr, shape);
        let is_large = header.len() + bytes.len() >= u32::MAX as usize;
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
        zip.start_file(format!("{prefix}{stem}{SUFFIX}"), options.large_file(is_large)).map_err(unwritable)?;
        // In pieces, so that the checksum reads each while it is still in the cache.
        let mut pieces = [&header[..]].into_iter().chain(bytes.chunks(1 << 20));
        pieces.try_for_each(|piece| zip.write_all(piece)).map_err(|error| refused("write", &error))
    };
    let sparse = SPARSE.iter().find(|row| row.0 == array.storage_type());
    for (part, stem) in take_apart(array)?.iter().zip(sparse.map_or(&[""][..], |row| row.2)) {
        let descr = npy::descr(part.scalar()?).expect("the writer has checked the dtype");
        with_bytes(part, |bytes| add(stem, &descr, part.shape(), bytes))?;
    }
    if let Some((_, format, _)) = sparse {
        let shape = array.array()?.shape();
        add("shape", "'<i8'", &[shape.len() as i64], bytemuck::cast_slice(shape))?;
        add("format", &format!("'|S{}'", format.len()), &[], format.as_bytes())?;
    }
    Ok(())
}

pub(super) fn unwritable(error: ZipError) -> Error {
    error!(System, "cannot write: {error}")
}
