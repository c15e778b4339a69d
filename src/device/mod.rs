//! Host and CUDA memory, streams and events.

pub mod cuda;
pub mod host;
