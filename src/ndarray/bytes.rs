//! Gives access to host arrays as byte slices, for files and messages.

use std::slice;

use super::compute::Outputs;
use super::{Dense, compute_now};
use crate::error::Result;
use crate::kernels::View;

fn length(view: &View) -> usize {
    assert!(view.layout().is_contiguous());
    view.layout().size() * view.scalar().size()
}

/// Waits for a grant on contiguous host arrays, and runs `work` on their bytes. `work` must not wait for other arrays.
pub fn with_bytes<R>(
    inputs: &[&Dense],
    outputs: impl Outputs,
    work: impl FnOnce(Vec<&[u8]>, Vec<&mut [u8]>) -> Result<R>,
) -> Result<R> {
    compute_now(inputs, outputs, |inputs, outputs| {
        let inputs = inputs.iter().map(|view| match length(view) {
            0 => &[][..],
            // SAFETY: the view is `length` contiguous readable bytes, and `compute_now` lets no output overlap it.
            length => unsafe { slice::from_raw_parts(view.data(), length) },
        });
        let outputs = outputs.iter().map(|view| match length(view) {
            0 => &mut [][..],
            // SAFETY: the view is `length` contiguous writable bytes, and `compute_now` lets no operand overlap it.
            length => unsafe { slice::from_raw_parts_mut(view.data_mut(), length) },
        });
        work(inputs.collect(), outputs.collect())
    })
}
