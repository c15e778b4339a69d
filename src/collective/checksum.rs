//! Checksums by which ranks compare calls and arrays without sending them.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::context::Context;
use crate::error::Result;
use crate::ndarray::{Dense, with_bytes};

/// Equal input gives an equal sum in all processes that run one build of the library.
#[derive(Default)]
pub struct Checksum(DefaultHasher);

impl Checksum {
    pub fn add(&mut self, value: impl Hash) {
        value.hash(&mut self.0);
    }

    /// Waits for the array, and adds its bytes.
    pub fn add_dense(&mut self, array: &Dense) -> Result<()> {
        with_bytes(&[&*array.contiguous_on(Context::CPU)?], &[], |bytes, _| {
            self.add(bytes[0]);
            Ok(())
        })
    }

    pub fn finish(&self) -> u64 {
        self.0.finish()
    }
}
