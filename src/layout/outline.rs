//! The old spelling of a row-major shape, until `io/shared.rs` calls `Footprint` directly.

pub struct Outline<'a>(pub &'a [i64]);

impl<'a> Outline<'a> {
    pub fn new(shape: &'a [i64], _: Option<()>) -> crate::error::Result<Self> {
        Ok(Self(shape))
    }
}
