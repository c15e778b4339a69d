//! Copies between any two layouts of one shape on one device.

use bytemuck::{Pod, Zeroable};

use super::Launch;
use crate::device::cuda::{Gpu, Kernel};
use crate::error::Result;
use crate::kernels::Plan;
use crate::layout::MAX_RANK;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Axis {
    extent: u64,
    to_stride: i64,
    from_stride: i64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Params {
    to: u64,
    from: u64,
    words: u64,
    word_bytes: u32,
    rank: u32,
    /// There is room for the added axis of words: every other axis has two elements or more, so there are under 63.
    axes: [Axis; MAX_RANK],
}

static STRIDED_COPY: Kernel<Params> = Kernel::new(include_str!("copy.ptx"), "strided_copy");

pub fn load(gpu: &Gpu) -> Result<()> {
    gpu.load(&STRIDED_COPY)
}

/// Copies each element of the input to the same index of the output. Their shapes and element sizes must be equal, and
/// their memory distinct.
pub fn copy(launch: Launch) -> Result<()> {
    let (stream, from, to) = (launch.stream, &launch.inputs[0], &launch.outputs[0]);
    let width = from.scalar().size();
    assert_eq!(width, to.scalar().size());
    let Plan { start: [to, from], mut axes } = Plan::new([to, from]);
    // The longest run of bytes that is contiguous on both sides.
    let is_dense = axes.last().is_some_and(|axis| axis.strides == [width as isize; 2]);
    let run = width * is_dense.then(|| axes.pop()).flatten().map_or(1, |axis| axis.extent);
    if axes.is_empty() {
        // SAFETY: both views are these `run` bytes.
        return unsafe { stream.copy(to, from, run) };
    }
    let strides = axes.iter().flat_map(|axis| axis.strides).map(|stride| stride as usize);
    let word = 1 << strides.fold(16 | run | to.addr() | from.addr(), |bits, more| bits | more).trailing_zeros();
    let in_run = Axis { extent: (run / word) as u64, to_stride: word as i64, from_stride: word as i64 };
    let outer = axes.iter().rev().map(|axis| Axis {
        extent: axis.extent as u64,
        to_stride: axis.strides[0] as i64,
        from_stride: axis.strides[1] as i64,
    });
    let mut params = Params { to: to as u64, from: from as u64, words: 1, word_bytes: word as u32, ..Params::zeroed() };
    for axis in (run > word).then_some(in_run).into_iter().chain(outer) {
        params.axes[params.rank as usize] = axis;
        params.rank += 1;
        params.words *= axis.extent;
    }
    // SAFETY: the axes span exactly the views, and `word` divides both addresses and every stride.
    unsafe { stream.launch(&STRIDED_COPY, params.words as usize, &params) }
}
