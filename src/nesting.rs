//! Counts the calls that a thread has suspended to run other code, which may call the library in turn. Each depth gets
//! per-thread results of its own.

use std::cell::Cell;

thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

#[inline(always)]
pub fn depth() -> usize {
    DEPTH.get()
}

pub fn set_depth(depth: usize) {
    DEPTH.set(depth);
}

#[inline]
pub fn one_deeper<R>(foreign_code: impl FnOnce() -> R) -> R {
    DEPTH.with(|depth| {
        let outer = depth.replace(depth.get() + 1);
        let result = foreign_code();
        depth.set(outer);
        result
    })
}
