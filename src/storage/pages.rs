//! Host memory that bypasses the pool, whose rounding would add up to a fifth to a whole checkpoint.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

use super::{ALLOCATED_BYTES, Owner, STORAGES, SharedStorage, Storage};
use crate::context::Context;
use crate::engine::Var;
use crate::error::{Result, error};
use crate::platform::{self, PageSize};

pub struct Pages {
    start: usize,
    bytes: usize,
}

impl Drop for Pages {
    fn drop(&mut self) {
        let start = NonNull::new(ptr::with_exposed_provenance_mut(self.start)).expect("a mapping is not at NULL");
        // SAFETY: this owned the mapping.
        unsafe { platform::unmap_pages(start, self.bytes) };
    }
}

impl Storage {
    /// Maps just the pages that `bytes` need. They are small ones: on a virtual machine that hands free memory back
    /// to its host, fresh huge pages took twice as long to fill.
    pub fn map(bytes: usize) -> Result<SharedStorage> {
        let vacancy = STORAGES.reserve()?;
        let lacking = || error!(Memory, "out of memory: cannot allocate {bytes} bytes on the host");
        let start = platform::map_pages(bytes, PageSize::Small).ok_or_else(lacking)?.as_ptr().expose_provenance();
        ALLOCATED_BYTES.fetch_add(bytes, Relaxed);
        let owner = Owner::Pages(Box::new(Pages { start, bytes }));
        Ok(vacancy.share(Self { range: start..start + bytes, context: Context::CPU, var: Var::default(), owner }))
    }
}
