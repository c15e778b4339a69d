//! The C functions for array files and RecordIO.

// The blank lines stop rustfmt from sorting these modules, whose order is the header's.
mod whole;

mod piecewise;

mod records;

mod any;

use std::ffi::c_int;

use super::args::StrPtr;
use crate::error::Result;
use crate::handle::Handle;
use crate::io::arrays::{FileFormat, Metadata, Settings, parse_metadata};

pub fn live_handles() -> impl Iterator<Item = Handle> {
    piecewise::live_handles().chain(records::live_handles())
}

fn settings(format: c_int, metadata: StrPtr) -> Result<Settings> {
    let metadata = match metadata.optional() {
        Some(json) => parse_metadata(json.to_str("metadata")?)?,
        None => Metadata::new(),
    };
    Ok(Settings { format: FileFormat::from_flag(format)?, is_numpy_shape: false, metadata })
}
