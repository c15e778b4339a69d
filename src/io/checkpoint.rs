//! What the checkpoints of tables and stores share: each is a safetensors file, with a description in its metadata.

use std::ffi::CStr;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::arrays::{Metadata, Reader, parse_metadata};
use super::{Source, display_path, excerpt, quoted};
use crate::error::{Error, Result, ensure, error};

/// The key in the metadata whose text is the description.
const KEY: &str = "mxbridge";
const VERSION: u32 = 1;

/// All that a checkpoint holds besides its arrays.
pub trait Description: Serialize + DeserializeOwned {
    /// What it is a checkpoint of.
    const KIND: &str;

    fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Tagged<'a, T> {
            kind: &'a str,
            version: u32,
            #[serde(flatten)]
            fields: &'a T,
        }
        let tagged = Tagged { kind: Self::KIND, version: VERSION, fields: self };
        serde_json::to_string(&tagged).expect("the keys are strings")
    }

    fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Tag {
            kind: String,
            version: u32,
        }
        let malformed =
            |error: serde_json::Error| error!(Format, "the description is corrupt: {}", excerpt(&error.to_string()));
        let Tag { kind, version } = serde_json::from_str(json).map_err(malformed)?;
        ensure!(kind == Self::KIND, Format, "this is a checkpoint of a {}, not of a {}", excerpt(&kind), Self::KIND);
        ensure!(version == VERSION, Format, "this checkpoint has version {version}; load it with a later mxbridge");
        serde_json::from_str(json).map_err(malformed)
    }

    fn to_metadata(&self) -> Metadata {
        Metadata::from([(KEY.into(), self.to_json())])
    }
}

/// Opens a checkpoint, and reads its description.
pub fn open<D: Description>(path: &Path) -> Result<(Reader<'static>, D)> {
    let reader = Reader::new(Source::open(path)?)?;
    let described = parse_metadata(&reader.metadata().to_string_lossy()).and_then(|metadata| {
        let plain = || error!(Format, "this file holds plain arrays, and is no checkpoint of a {}", D::KIND);
        D::from_json(metadata.get(KEY).ok_or_else(plain)?)
    });
    Ok((reader, described.map_err(|error| error.about(display_path(path)))?))
}

/// The error for a checkpoint that lacks an array which its description implies.
pub fn missing(name: &CStr) -> Error {
    error!(Format, "the checkpoint has no array {}", quoted(name.to_bytes()))
}
