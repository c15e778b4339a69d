//! Reductions on a device. Each pass leaves fewer partial results, so no thread waits for another.

use bytemuck::{Pod, Zeroable};

use super::Launch;
use super::operands::Operands;
use crate::device::cuda::{Gpu, Kernel};
use crate::error::Result;
use crate::kernels::blocks::OPERANDS;
use crate::kernels::plan::Axis;
use crate::kernels::reduce::split_axes;
use crate::kernels::{Element, Plan, Reduction, number::with_number};

/// The first pass aims at this many threads, which fill any device. It is fixed, so that all devices round alike.
const THREADS: usize = 1 << 18;
/// A thread takes at least this many elements or partial results, where there are so many.
const FAN_IN: usize = 32;
/// The size of `Partial` in reduce.cu.
const PARTIAL_BYTES: usize = 16;

static KERNEL: Kernel<Params> = Kernel::new(include_str!("reduce.ptx"), "reduce_elements");

pub fn load(gpu: &Gpu) -> Result<()> {
    gpu.load(&KERNEL)
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Params {
    operands: Operands,
    from: u64,
    to: u64,
    results: u64,
    count: u64,
    items: u64,
    segments: u64,
    identity: u64,
    reduction: u32,
    merging: u32,
    input: u32,
    output: u32,
    accumulator: u32,
    are_results_adjacent: u32,
}

/// Does what [`crate::kernels::reduce`] does.
pub fn reduce(launch: Launch, reduction: Reduction, axes: u64) -> Result<()> {
    let (stream, input, out) = (launch.stream, &launch.inputs[0], &launch.outputs[0]);
    let (kept, mut reduced) = split_axes(input, axes, out);
    let (results, count) = (out.layout().size(), reduced.iter().map(|axis| axis.extent).product::<usize>());
    if results == 0 {
        return Ok(());
    }
    if !reduction.finds_position() {
        reduced.sort_by_key(|axis| std::cmp::Reverse(axis.strides[0].unsigned_abs()));
    }
    let step = |strides: Option<isize>| strides.map_or(usize::MAX, isize::unsigned_abs);
    let are_results_adjacent =
        step(kept.last().map(|axis| axis.strides[0])) < step(reduced.last().map(|axis| axis.strides[0]));

    // Element `i` of result `r` has the index `r * count + i`. With no elements, the index is that of the result.
    let reduced = reduced.iter().filter(|_| count > 0).map(|axis| (axis.extent, [axis.strides[0], 0]));
    let all = kept.iter().map(|axis| (axis.extent, axis.strides)).chain(reduced);
    let mut start = [std::ptr::null_mut(); OPERANDS];
    (start[0], start[1]) = (input.data().cast_mut(), out.data_mut());
    let padded = |strides: [isize; 2]| std::array::from_fn(|i| strides.get(i).copied().unwrap_or(0));
    let plan = Plan::in_order(start, all.map(|(extent, strides)| Axis { extent, strides: padded(strides) }).collect());

    let accumulator = reduction.accumulator(input.scalar(), out.scalar());
    let mut params = Params {
        operands: plan.into(),
        results: results as u64,
        count: count as u64,
        identity: with_number!(accumulator, T => Element::new(reduction.identity::<T>())).bits(),
        reduction: reduction as u32,
        merging: reduction.of_partial_results() as u32,
        input: input.scalar() as u32,
        output: out.scalar() as u32,
        accumulator: accumulator as u32,
        are_results_adjacent: are_results_adjacent.into(),
        ..Params::zeroed()
    };
    let mut items = count;
    loop {
        let segments = items.div_ceil(FAN_IN).min(THREADS / results).max(1);
        let to = if segments > 1 { stream.scratch(results * segments * PARTIAL_BYTES)? as u64 } else { 0 };
        params = Params { from: params.to, to, items: items as u64, segments: segments as u64, ..params };
        // SAFETY: the operands span exactly the views, and each list of partial results has room for all its threads.
        unsafe { stream.launch(&KERNEL, results * segments, &params) }?;
        if segments == 1 {
            return Ok(());
        }
        items = segments;
    }
}
