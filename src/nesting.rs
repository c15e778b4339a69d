//! Tracks how deeply a thread is nested in foreign code that the library called, and that may call the library again.
//! Each depth has its own per-thread result buffers, so that an inner call does not overwrite an outer call's results.

use std::cell::Cell;

use crate::platform::sanitizers;

thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

pub fn depth() -> usize {
    DEPTH.get()
}

pub fn set_depth(depth: usize) {
    DEPTH.set(depth);
}

pub fn one_deeper<R>(foreign_code: impl FnOnce() -> R) -> R {
    DEPTH.with(|depth| {
        let outer = depth.replace(depth.get() + 1);
        let result = sanitizers::shown(foreign_code);
        depth.set(outer);
        result
    })
}
