//! Defines the C API, one file per family. Each function checks its arguments, calls safe Rust and writes its results.
//!
//! Doc comments here become the header. The rules that all functions share, including what makes a call sound, are
//! stated once, at the top of the header, in `cbindgen.toml`.

#![allow(non_snake_case, non_camel_case_types, clippy::missing_safety_doc, clippy::too_many_arguments)]

mod args;
mod link_names;
mod process;
mod returned;
mod tables;
mod types;

// The header lists the families in this order.

mod errors;

mod library;

mod dtypes;

mod shape_mode;

mod create;

mod inspect;

mod views;

mod indexing;

mod copy;

mod sparse;

mod wait;

mod dlpack;

mod capsule;

mod cuda;

mod engine;

mod ops;

mod kvstore;

mod embedding;

mod files;

mod shared;

#[cfg(feature = "models")]
mod models;
#[cfg(not(feature = "models"))]
mod without_models;

mod state;

mod profiler;
