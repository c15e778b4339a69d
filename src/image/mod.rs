//! Images: decoding and encoding JPEG and PNG, resizing and borders, with the results that OpenCV gives in MXNet.
//!
//! Only `operators.rs` knows arrays. The rest works on slices of samples on the calling thread, so a loader can call it
//! from threads of its own.

mod border;
mod color;
mod decode;
mod encode;
mod format;
mod jpeg;
mod operators;
mod orientation;
mod png;
mod resize;
mod scans;
mod shape;
mod taps;

#[cfg(test)]
mod fuzz;

pub use border::Border;
pub use color::Order;
pub use decode::{Channels, Decoder, Options};
pub use operators::declare;
pub use resize::{Interpolation, resize};
pub use shape::{MAX_PIXELS, MAX_SIDE, Shape};
pub use taps::Axis;
