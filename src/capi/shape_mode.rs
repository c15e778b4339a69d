//! C functions that switch between MXNet's legacy shapes and NumPy's.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::args::OutPtr;
use super::errors::guard;
use crate::error::ensure;

const OFF: c_int = 0;
const THIS_THREAD: c_int = 1;
const ALL_THREADS: c_int = 2;

static IS_ON_FOR_ALL: AtomicBool = AtomicBool::new(false);
thread_local!(static IS_ON_HERE: Cell<bool> = const { Cell::new(false) });

fn mode() -> c_int {
    match (IS_ON_FOR_ALL.load(Relaxed), IS_ON_HERE.get()) {
        (true, _) => ALL_THREADS,
        (false, true) => THIS_THREAD,
        (false, false) => OFF,
    }
}

pub fn is_numpy_shape() -> bool {
    mode() != OFF
}

/// Gives the shape mode: 0 for MXNet's legacy one, 1 for NumPy's on this thread, 2 for NumPy's on all
/// threads.
#[unsafe(no_mangle)]
pub extern "C" fn MXIsNumpyShape(curr: OutPtr<c_int>) -> c_int {
    guard(|| curr.set_with("curr", || Ok(mode())))
}

/// Sets the shape mode, numbered as in `MXIsNumpyShape`. `*prev` is 1 if NumPy's was on, and else 0.
///
/// Scalars and arrays with no elements are valid in both. The mode decides whether a result that has no axis
/// left is a scalar or has shape (1,), and whether a none array's ndim is -1 or 0.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetIsNumpyShape(is_np_shape: c_int, prev: OutPtr<c_int>) -> c_int {
    guard(|| {
        let prev = prev.check("prev")?;
        ensure!(
            (OFF..=ALL_THREADS).contains(&is_np_shape),
            Value,
            "is_np_shape is {is_np_shape}; use 0 (off), 1 (on for this thread) or 2 (on for all threads)"
        );
        prev.set(is_numpy_shape().into());
        IS_ON_HERE.set(is_np_shape != OFF);
        if is_np_shape != THIS_THREAD {
            IS_ON_FOR_ALL.store(is_np_shape == ALL_THREADS, Relaxed);
        }
        Ok(())
    })
}
