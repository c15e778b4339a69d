//! Host arrays as plain bytes, for files and messages.

use std::slice;

use super::{Dense, compute_now};
use crate::error::Result;
use crate::kernels::View;

fn length(view: &View) -> usize {
    assert!(view.layout().is_contiguous());
    view.layout().size() * view.scalar().size()
}

/// Waits for contiguous arrays, and runs `work` in their turn. It must not wait for other arrays.
pub fn with_bytes<R>(
    inputs: &[&Dense],
    outputs: &[&Dense],
    work: impl FnOnce(Vec<&[u8]>, Vec<&mut [u8]>) -> Result<R>,
) -> Result<R> {
    compute_now(inputs, outputs, |inputs, outputs| {
        let inputs = inputs.iter().map(|view| match length(view) {
            0 => &[][..],
            // SAFETY: `compute_now` lends readable elements that no output overlaps.
            length => unsafe { slice::from_raw_parts(view.data(), length) },
        });
        let outputs = outputs.iter().map(|view| match length(view) {
            0 => &mut [][..],
            // SAFETY: `compute_now` lends writable elements that no other operand overlaps.
            length => unsafe { slice::from_raw_parts_mut(view.data_mut(), length) },
        });
        work(inputs.collect(), outputs.collect())
    })
}
