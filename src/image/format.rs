//! Tells an image's format from its first bytes, and says what any other content is.

use crate::error::{Error, Result, error};
use crate::io::{self, FileKind, Source};

const JPEG_MAGIC: &[u8] = b"\xff\xd8\xff";
const PNG_MAGIC: &[u8] = b"\x89PNG\r\n\x1a\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jpeg,
    Png,
}

impl Format {
    /// The number of bytes that is enough for [`Self::of`].
    pub const HEAD_LENGTH: usize = 512;

    pub fn of(bytes: &[u8]) -> Result<Self> {
        Self::by_magic(bytes).ok_or_else(|| mismatch(bytes))
    }

    fn by_magic(bytes: &[u8]) -> Option<Self> {
        match bytes {
            _ if bytes.starts_with(JPEG_MAGIC) => Some(Self::Jpeg),
            _ if bytes.starts_with(PNG_MAGIC) => Some(Self::Png),
            _ => None,
        }
    }
}

#[cold]
fn mismatch(bytes: &[u8]) -> Error {
    let found = if bytes.is_empty() {
        "it is empty".into()
    } else if JPEG_MAGIC.starts_with(bytes) || PNG_MAGIC.starts_with(bytes) {
        "it is truncated".into()
    } else if let Some(name) = other_image_format(bytes) {
        format!("this is in {name} format; convert it first")
    } else if is_record_of_an_image(bytes) {
        "this is a record that holds one; take its header off with recordio.unpack".into()
    } else if let Ok(FileKind::Other(description)) = io::identify(&Source::buffer(bytes)) {
        format!("this is {}", description.to_string_lossy())
    } else {
        format!("it starts with \"{}\"", bytes[..bytes.len().min(8)].escape_ascii())
    };
    error!(Format, "expected a JPEG or PNG image, but {found}")
}

fn other_image_format(bytes: &[u8]) -> Option<&'static str> {
    let has = |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    Some(match () {
        _ if has(0, b"RIFF") && has(8, b"WEBP") => "WebP",
        _ if has(4, b"ftypavi") => "AVIF",
        _ if has(4, b"ftyphe") || has(4, b"ftypmif1") || has(4, b"ftypmsf1") => "HEIC",
        _ if has(0, b"GIF8") => "GIF",
        _ if has(0, b"BM") && has(6, &[0; 4]) => "BMP",
        _ if has(0, b"II*\0") || has(0, b"MM\0*") => "TIFF or a camera's raw",
        _ if has(4, b"jP  ") || has(0, b"\xff\x4f\xff\x51") => "JPEG 2000",
        _ if has(4, b"JXL ") || has(0, b"\xff\x0a") => "JPEG XL",
        _ if has(0, b"8BPS") => "Photoshop's",
        _ if has(0, b"%PDF") => "PDF",
        _ => return None,
    })
}

/// Whether an image follows the header of `recordio.pack`, which starts with the count of its further labels.
fn is_record_of_an_image(bytes: &[u8]) -> bool {
    const HEADER: usize = 24;
    let image = bytes.first_chunk().and_then(|&labels| bytes.get(HEADER + 4 * u32::from_le_bytes(labels) as usize..));
    image.and_then(Format::by_magic).is_some()
}
