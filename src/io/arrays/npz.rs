//! NumPy's `.npz` format: a zip archive with a `.npy` member per dense array, and a folder of them per sparse array.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::archive::{self, Archive};
use super::listing::{Listing, MAX_ARRAYS};
use super::memory::{to_parts, with_bytes};
use super::npy::{self, Content, Header, unreadable};
use super::{Entry, Part, Stored, descr, name_from};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Error, Result, bail, ensure, error};
use crate::interrupt::Throttle;
use crate::io::output::Output;
use crate::io::{corrupt, os_error, out_of_memory, quoted, reserve};
use crate::layout::{Dims, MAX_RANK, checked_size};
use crate::ndarray::{NDArray, StorageType};

pub const SUFFIX: &str = ".npy";

struct SparseFormat {
    storage_type: StorageType,
    /// SciPy's name for the format.
    name: &'static str,
    /// The members that hold the array's parts.
    parts: &'static [&'static str],
}

/// The sparse formats that MXNet has.
const SPARSE: [SparseFormat; 2] = [
    SparseFormat { storage_type: StorageType::RowSparse, name: "row_sparse", parts: &["data", "indices"] },
    SparseFormat { storage_type: StorageType::Csr, name: "csr", parts: &["data", "indptr", "indices"] },
];
/// A sparse array's members besides its parts. SciPy records in `_is_array` whether it was an array or a matrix.
const SPARSE_METADATA: [&str; 3] = ["shape", "format", "_is_array"];
/// SciPy's other formats. Their parts are listed as dense arrays.
const OTHER_SPARSE: [&str; 4] = ["bsr", "coo", "csc", "dia"];

/// The index of each `.npy` member by its name, without the suffix.
type Members<'n> = HashMap<&'n [u8], usize>;

pub(super) fn list(archive: &Archive) -> Result<Listing> {
    let stems = stems(archive)?;
    let mut remaining = Members::new();
    remaining.try_reserve(stems.len()).map_err(|_| out_of_memory::<(&[u8], usize)>(stems.len()))?;
    for &(stem, index) in &stems {
        // NumPy calls both `a` and `a.npy` by the name `a`. If the archive has both, `a.npy` is the array.
        if archive.members[index].name != stem || !remaining.contains_key(stem) {
            remaining.insert(stem, index);
        }
    }

    // The sparse arrays take their members first, and the remaining members are dense arrays.
    let (mut sparse, mut other_formats, mut throttle) = (HashMap::new(), HashMap::new(), Throttle::default());
    for &(stem, index) in &stems {
        let folder = stem.strip_suffix(b"format").filter(|folder| folder.is_empty() || folder.ends_with(b"/"));
        let Some(folder) = folder else { continue };
        throttle.check()?;
        match sparse_format(archive, folder, &remaining)? {
            Some(format) if OTHER_SPARSE.contains(&&*format) => drop(other_formats.insert(index, format)),
            Some(format) => sparse.extend(take_sparse(archive, folder, &format, &mut remaining)?.map(|it| (index, it))),
            None => {}
        }
    }

    let (mut listing, mut is_listed) = (Listing::default(), vec![false; archive.members.len()]);
    for (stem, index) in stems {
        if let Some((array, members)) = sparse.remove(&index) {
            members.into_iter().for_each(|member| is_listed[member] = true);
            listing.push(array)?;
        } else if let Some(format) = other_formats.get(&index) {
            listing.skip(name_from(stem)?, &format!("the name of the sparse format {format:?}; save it as csr"))?;
        } else if remaining.get(stem) == Some(&index) {
            match describe(archive, index)? {
                Content::Numbers(part) => listing.push(part.into_dense(Some(name_from(stem)?))),
                Content::Other(content) => listing.skip(name_from(stem)?, content),
            }?;
        } else {
            continue;
        }
        is_listed[index] = true;
    }
    for (member, is_listed) in archive.members.iter().zip(is_listed) {
        let is_folder = member.name.ends_with(b"/") && member.size() == 0;
        if !is_listed && !is_folder {
            listing.ignore(format!("member {}", quoted(&member.name)))?;
        }
    }
    if archive.zip.comment().remaining() > 0 {
        listing.ignore("the archive's comment".into())?;
    }
    listing.ending_at(archive.zip.end_offset(), archive.zip.get_ref().length)
}

/// The name without its suffix, and the index, of each `.npy` member. As in NumPy, the suffix may be missing.
fn stems<'n>(archive: &'n Archive) -> Result<Vec<(&'n [u8], usize)>> {
    let (mut stems, mut throttle) = (Vec::new(), Throttle::default());
    reserve(&mut stems, archive.members.len())?;
    for (index, member) in archive.members.iter().enumerate() {
        throttle.check()?;
        let (name, mut start) = (&member.name[..], [0; npy::MAGIC.len()]);
        let mut reads = |mut content: archive::Content| content.read_exact(&mut start).is_ok();
        match name.strip_suffix(SUFFIX.as_bytes()) {
            // The macOS Finder adds a member of attributes for each file that it zips.
            _ if name.starts_with(b"__MACOSX/") && name.windows(3).any(|window| window == b"/._") => {}
            Some(stem) => stems.push((stem, index)),
            None if archive.content(member).is_ok_and(&mut reads) && start == *npy::MAGIC => stems.push((name, index)),
            None => {}
        }
    }
    let Some(first) = archive.members.first().filter(|_| stems.is_empty()) else { return Ok(stems) };
    let ending_with = |suffix: &[u8]| archive.members.iter().find(|member| member.name.ends_with(suffix));
    let found = match (ending_with(b".pkl"), ending_with(b".params")) {
        (Some(_), _) => "this is a PyTorch checkpoint; use torch.load".into(),
        (_, Some(member)) => format!("this zip archive holds {}; unpack it first", quoted(&member.name)),
        _ => format!("this zip archive has none; it starts with {}", quoted(&first.name)),
    };
    Err(corrupt(0, ".npy members", found))
}

/// Opens a member and reads its header. Offsets in the errors of `read` count from the member's start.
fn with_member<R>(
    archive: &Archive,
    index: usize,
    read: impl FnOnce(&mut archive::Content, Header) -> Result<R>,
) -> Result<R> {
    let member = &archive.members[index];
    let outcome = archive.content(member).and_then(|mut content| {
        let header = Header::read(&mut content, 0)?;
        read(&mut content, header)
    });
    outcome.map_err(|error| {
        error.about(format_args!("in member {}, which is at offset {}", quoted(&member.name), member.offset))
    })
}

fn describe(archive: &Archive, index: usize) -> Result<Content> {
    with_member(archive, index, |_, header| match header.describe()? {
        Content::Numbers(part) => {
            archive.members[index].check_size(&part)?;
            Ok(Content::Numbers(Part { member: Some(index), ..part }))
        }
        other => Ok(other),
    })
}

/// Reads a part's elements into `target`, then reads on to its member's end, which verifies the checksum.
pub(super) fn read(archive: &Archive, part: &Part, target: &mut [u8], throttle: &mut Throttle) -> Result<()> {
    with_member(archive, part.member.expect("it is in an archive"), |content, header| {
        let unreadable = || unreadable(header.end, part.bytes, "data");
        // Reading in pieces lets the checksum see each piece while it is still in the cache.
        for piece in target.chunks_mut(1 << 20) {
            throttle.check()?;
            content.read_exact(piece).map_err(unreadable())?;
        }
        match content.read(&mut [0]).map_err(unreadable())? {
            0 => Ok(()),
            _ => Err(corrupt(header.end + part.bytes, "the member's end", "there is more")),
        }
    })
}

fn member_in(folder: &[u8], stem: &str, members: &Members) -> Option<usize> {
    members.get(&*[folder, stem.as_bytes()].concat()).copied()
}

/// The text of a folder's member `format`, if the folder has the members that every sparse array has.
fn sparse_format(archive: &Archive, folder: &[u8], members: &Members) -> Result<Option<String>> {
    let [Some(format), Some(_), Some(_)] = ["format", "shape", "data"].map(|stem| member_in(folder, stem, members))
    else {
        return Ok(None);
    };
    with_member(archive, format, |content, header| {
        // MXNet writes this header malformed, so the only requirement is that it does not describe numbers.
        if matches!(header.describe(), Ok(Content::Numbers(_))) {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        content.take(64).read_to_end(&mut bytes).map_err(unreadable(header.end, 64, "a format's name"))?;
        // Dropping the NULs also decodes ASCII that was stored as UTF-32.
        Ok(Some(String::from_utf8_lossy(&bytes).replace('\0', "")))
    })
}

/// Takes a sparse array's members out of `members`, unless the folder only looks like one. Returns the array, and the
/// members that hold its parts and its shape.
fn take_sparse(
    archive: &Archive,
    folder: &[u8],
    format: &str,
    members: &mut Members,
) -> Result<Option<(Stored, Vec<usize>)>> {
    let Some(&SparseFormat { storage_type, parts: stems, .. }) = SPARSE.iter().find(|row| row.name == format) else {
        return Ok(None);
    };
    let mut parts = Vec::new();
    for stem in stems.iter().chain(&["shape"]) {
        match member_in(folder, stem, members).map(|index| describe(archive, index)).transpose()? {
            Some(Content::Numbers(part)) => parts.push(part),
            _ => return Ok(None),
        }
    }
    let used = parts.iter().flat_map(|part| part.member).collect();
    let shape = extents(archive, &parts.remove(stems.len()))?;
    for stem in stems.iter().chain(&SPARSE_METADATA) {
        members.remove(&*[folder, stem.as_bytes()].concat());
    }
    let name = name_from(folder.strip_suffix(b"/").unwrap_or(folder))?;
    let entry = Entry { name: Some(name), storage_type, scalar: parts[0].scalar, shape };
    Ok(Some((Stored { entry, context: Context::CPU, parts: parts.into() }, used)))
}

/// Reads a sparse array's member `shape`.
fn extents(archive: &Archive, part: &Part) -> Result<Dims> {
    if matches!(part.scalar, Scalar::Int32 | Scalar::Int64) && part.bytes <= (MAX_RANK * part.scalar.size()) as u64 {
        let mut bytes = vec![0; part.bytes as usize];
        read(archive, part, &mut bytes, &mut Throttle::default())?;
        part.to_native_order(&mut bytes);
        let shape: Dims = match part.scalar {
            Scalar::Int32 => bytes.as_chunks().0.iter().map(|word| i32::from_ne_bytes(*word).into()).collect(),
            _ => bytes.as_chunks().0.iter().map(|word| i64::from_ne_bytes(*word)).collect(),
        };
        if checked_size(&shape).is_ok() {
            return Ok(shape);
        }
    }
    let name = quoted(&archive.members[part.member.expect("it is in an archive")].name);
    bail!(Format, "expected member {name} to hold a shape, as a short list of int32 or int64")
}

/// Returns the prefix of each array's member names. A part's name and the suffix follow it.
pub(super) fn prefixes(entries: &[Entry]) -> Result<Vec<String>> {
    if let [only] = entries
        && only.is_sparse()
        && only.name.is_none()
    {
        // SciPy can read a sparse array whose members are at the top level.
        return Ok(vec![String::new()]);
    }
    let members = |entry: &Entry| {
        SPARSE.iter().find(|row| row.storage_type == entry.storage_type).map_or(1, |row| row.parts.len() + 2)
    };
    let count = entries.iter().map(members).sum::<usize>() as u64;
    ensure!(count <= MAX_ARRAYS, Value, "the archive would have {count} members; the limit is {MAX_ARRAYS}");
    let prefix = |(index, entry): (usize, &Entry)| {
        let name = entry.text_name(index)?;
        ensure!(name.len() < 65_000, Value, "the name of array {index} is too long for a zip archive");
        Ok(if entry.is_sparse() && !name.is_empty() { name + "/" } else { name })
    };
    let prefixes = entries.iter().enumerate().map(prefix).collect::<Result<Vec<_>>>()?;
    let of_kind = |is_sparse| prefixes.iter().zip(entries).filter(move |pair| pair.1.is_sparse() == is_sparse);
    let folders: HashSet<_> = of_kind(true).map(|pair| pair.0.as_str()).collect();
    let is_part =
        |name: &str| SPARSE.iter().flat_map(|row| row.parts).chain(&SPARSE_METADATA).any(|stem| *stem == name);
    for (name, _) in of_kind(false) {
        let folder = &name[..name.rfind('/').map_or(0, |slash| slash + 1)];
        // Dense arrays also live at the top level, so there only the names of the sparse parts are reserved.
        ensure!(
            !folders.contains(folder) || (folder.is_empty() && !is_part(name)),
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
        // Writing in pieces lets the checksum see each piece while it is still in the cache.
        let mut pieces = [&header[..]].into_iter().chain(bytes.chunks(1 << 20));
        pieces.try_for_each(|piece| zip.write_all(piece)).map_err(|error| os_error("write", &error))
    };
    let sparse = SPARSE.iter().find(|row| row.storage_type == array.storage_type());
    for (part, stem) in to_parts(array)?.iter().zip(sparse.map_or(&[""][..], |row| row.parts)) {
        let descr = descr::of(part.scalar()?).expect("the writer has checked the dtype");
        with_bytes(part, |bytes| add(stem, &descr, part.shape(), bytes))?;
    }
    if let Some(SparseFormat { name: format, .. }) = sparse {
        let shape = array.array()?.shape();
        add("shape", "'<i8'", &[shape.len() as i64], bytemuck::cast_slice(shape))?;
        add("format", &format!("'|S{}'", format.len()), &[], format.as_bytes())?;
    }
    Ok(())
}

pub(super) fn unwritable(error: ZipError) -> Error {
    error!(System, "cannot write: {error}")
}
