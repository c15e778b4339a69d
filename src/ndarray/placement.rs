//! The old name of [`Footprint`], until `io/shared.rs` uses the new one.

use super::Footprint;
use crate::{dtype::DType, error::Result, layout::Outline};

pub enum Placement {}

impl Placement {
    #[expect(clippy::new_ret_no_self)]
    pub fn new(address: usize, outline: Outline, dtype: DType) -> Result<Footprint> {
        Footprint::new(address, outline.0, None, dtype)
    }
}
