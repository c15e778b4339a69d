//! The shape of an image in memory, and the limits on it.

use crate::error::{Result, ensure};

/// The most pixels in a row or a column. It is OpenCV's limit too.
pub const MAX_SIDE: usize = 1 << 20;

/// The most pixels that a file may declare. The largest cameras write 200 million.
pub const MAX_PIXELS: usize = 1 << 28;

/// Rows of pixels with no gaps, where each pixel has one sample for each channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    /// The size of a sample, which is in the host's byte order.
    pub sample_bytes: usize,
}

impl Shape {
    pub fn pixel_bytes(self) -> usize {
        self.channels * self.sample_bytes
    }

    pub fn row_bytes(self) -> usize {
        self.width * self.pixel_bytes()
    }

    pub fn bytes(self) -> usize {
        self.height * self.row_bytes()
    }

    pub fn check_sides(self) -> Result<()> {
        let Self { height, width, .. } = self;
        ensure!(
            width.max(height) <= MAX_SIDE,
            Value,
            "the image is {width}x{height}, but a side is at most {MAX_SIDE}"
        );
        Ok(())
    }

    pub fn dims(self) -> [i64; 3] {
        [self.height, self.width, self.channels].map(|extent| extent as i64)
    }
}

/// Checks the size that a file declares, before any memory is taken for it. The file's format can store at most
/// `pixels_per_byte` pixels in each of its `length` bytes.
pub fn check_declared_size(width: usize, height: usize, length: usize, pixels_per_byte: usize) -> Result<()> {
    let (pixels, declared) = (width * height, format_args!("the image declares {width}x{height} pixels"));
    ensure!(pixels > 0, Format, "{declared}; it is corrupt");
    ensure!(
        pixels <= MAX_PIXELS && width.max(height) <= MAX_SIDE,
        Format,
        "{declared}, which is too large: the limits are {MAX_PIXELS} pixels, and {MAX_SIDE} on a side"
    );
    ensure!(
        pixels.div_ceil(pixels_per_byte) <= length,
        Format,
        "{declared}, which its {length} bytes cannot hold; it is truncated or corrupt"
    );
    Ok(())
}
