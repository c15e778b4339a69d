//! Memory that comes straight from the kernel.

use std::io;
use std::ops::Range;
use std::os::fd::RawFd;
use std::ptr::{self, NonNull};

pub enum PageSize {
    Small,
    /// Transparent huge pages, where the kernel has them. They save most page faults in a large array's first write.
    Huge,
}

/// Maps pages to read and write. `number` is a file descriptor, or -1 for anonymous memory.
fn map(bytes: usize, flags: libc::c_int, number: RawFd) -> io::Result<*mut libc::c_void> {
    // SAFETY: a mapping at an address of the kernel's choice touches no existing memory.
    let pages = unsafe { libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, number, 0) };
    if pages == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(pages) }
}

/// Maps zeroed pages.
pub fn map_pages(bytes: usize, size: PageSize) -> Option<NonNull<u8>> {
    let pages = map(bytes, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1).ok()?;
    advise(pages, bytes, size);
    NonNull::new(pages.cast())
}

fn advise(pages: *mut libc::c_void, bytes: usize, size: PageSize) {
    let advice = match size {
        PageSize::Small => libc::MADV_NOHUGEPAGE,
        PageSize::Huge => libc::MADV_HUGEPAGE,
    };
    // SAFETY: the advice changes no content.
    unsafe { libc::madvise(pages, bytes, advice) };
}

/// Faults in the pages under `bytes` with one call, which is cheaper than a fault for each. It is only a hint, and
/// Linux before 5.14 ignores it.
pub fn populate(bytes: &mut [u8]) {
    // SAFETY: `sysconf` has no precondition, and the advice changes no content, of the slice or of its first page.
    unsafe {
        let into_page = bytes.as_ptr().addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = bytes.as_mut_ptr().wrapping_sub(into_page);
        libc::madvise(page.cast(), into_page + bytes.len(), libc::MADV_POPULATE_WRITE);
    }
}

/// # Safety
///
/// The range must come from [`map_pages`], and nothing may use it afterwards.
pub unsafe fn unmap_pages(pages: NonNull<u8>, bytes: usize) {
    // SAFETY: the range is a mapping that nothing uses any more.
    unsafe { libc::munmap(pages.as_ptr().cast(), bytes) };
}

/// Pages that are unmapped when this is dropped.
pub struct Mapping {
    /// The mapping's address, with its provenance exposed.
    start: usize,
    bytes: usize,
}

impl Mapping {
    pub fn zeroed(bytes: usize, size: PageSize) -> Option<Self> {
        map_pages(bytes, size).map(|pages| Self { start: pages.as_ptr().expose_provenance(), bytes })
    }

    /// Maps the first `bytes` of the file descriptor `number`. Writes are shared with every process that maps it.
    pub fn shared(number: RawFd, bytes: usize) -> io::Result<Self> {
        Ok(Self { start: map(bytes, libc::MAP_SHARED, number)?.expose_provenance(), bytes })
    }

    /// Extends a [zeroed](Self::zeroed) mapping, perhaps at another address. Its pages are moved, and not copied.
    pub(super) fn grow(&mut self, bytes: usize, size: PageSize) -> Option<()> {
        let old = ptr::with_exposed_provenance_mut(self.start);
        // SAFETY: `self` owns the mapping, and takes its new address below.
        let pages = unsafe { libc::mremap(old, self.bytes, bytes, libc::MREMAP_MAYMOVE) };
        (pages != libc::MAP_FAILED).then(|| {
            advise(pages, bytes, size);
            (self.start, self.bytes) = (pages.expose_provenance(), bytes);
        })
    }

    /// Turns the small pages among the first `bytes` into huge ones. It is a hint, which Linux before 6.1 ignores.
    pub(super) fn collapse(&self, bytes: usize) {
        const MADV_COLLAPSE: libc::c_int = 25;
        // SAFETY: the advice changes no content.
        unsafe { libc::madvise(ptr::with_exposed_provenance_mut(self.start), bytes, MADV_COLLAPSE) };
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.bytes
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `self` owns the mapping, and is being dropped.
        unsafe { libc::munmap(ptr::with_exposed_provenance_mut(self.start), self.bytes) };
    }
}
