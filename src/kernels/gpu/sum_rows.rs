//! Gathers and sums rows on a device. Only the row map comes from the host.

use bytemuck::{Pod, Zeroable};

use super::Launch;
use crate::device::cuda::{Gpu, Kernel, Stream};
use crate::error::Result;
use crate::kernels::View;
use crate::kernels::sparse::{RowBuffers, RowMap, Rows};

/// The most sources whose addresses fit in the kernel's parameters.
pub const LISTED_SOURCES: usize = 32;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Params {
    sources: [u64; LISTED_SOURCES],
    offsets: u64,
    result: u64,
    starts: u64,
    source_rows: u64,
    targets: u64,
    size: u64,
    width: u64,
    source_count: u32,
    scalar: u32,
}

static KERNEL: Kernel<Params> = Kernel::new(include_str!("sum_rows.ptx"), "sum_rows");

pub fn load(gpu: &Gpu) -> Result<()> {
    gpu.load(&KERNEL)
}

/// Does what [`crate::kernels::sparse::sum_rows`] does, in one of MXNet's dtypes.
pub fn sum_rows(Launch { stream, inputs: sources, outputs }: Launch, row_map: &RowMap) -> Result<()> {
    let Some(buffers) = RowBuffers::new(row_map, sources, &outputs[0]) else { return Ok(()) };
    if let RowMap::Scatter(_) = row_map {
        // SAFETY: the whole of the writable result.
        unsafe { stream.zero(buffers.result, buffers.rows * buffers.row_bytes()) }?;
    }
    launch(stream, row_map, sources, &buffers)
}

/// Copies the rows of the input to these `rows` of the output, and leaves its other rows as they are.
pub fn write_rows(Launch { stream, inputs, outputs }: Launch, rows: Rows) -> Result<()> {
    let row_map = RowMap::Scatter(rows);
    RowBuffers::new(&row_map, inputs, &outputs[0]).map_or(Ok(()), |buffers| launch(stream, &row_map, inputs, &buffers))
}

/// Writes the rows for which the row map names a source. `buffers` must be made from the same row map and sources.
fn launch(stream: &Stream, row_map: &RowMap, sources: &[View], buffers: &RowBuffers) -> Result<()> {
    assert!(buffers.scalar.is_mxnet());
    let mut params = Params {
        result: buffers.result as u64,
        size: (buffers.rows * buffers.width) as u64,
        width: buffers.width as u64,
        source_count: sources.len() as u32,
        scalar: buffers.scalar as u32,
        ..Params::zeroed()
    };
    if sources.len() <= LISTED_SOURCES {
        params.sources.iter_mut().zip(sources).for_each(|(address, source)| *address = source.data() as u64);
    } else {
        (params.sources[0], params.offsets) = pack_sources(stream, sources)?;
    }
    match row_map {
        RowMap::Identity => {}
        RowMap::Gather(source_rows) => params.source_rows = stream.upload(source_rows)? as u64,
        RowMap::SegmentSum { starts, source_rows } => {
            (params.starts, params.source_rows) = (stream.upload(starts)? as u64, stream.upload(source_rows)? as u64);
        }
        RowMap::Scatter(rows) => {
            params.size = (rows.len() * buffers.width) as u64;
            params.targets = rows.listed().map_or(Ok(0), |rows| stream.upload(rows).map(|rows| rows as u64))?;
        }
    }
    // SAFETY: the buffers were checked against the row map, and the kernel handles unaligned elements.
    unsafe { stream.launch(&KERNEL, params.size as usize, &params) }
}

/// Copies the sources into one block. Returns its address, and that of the list of their offsets in it.
fn pack_sources(stream: &Stream, sources: &[View]) -> Result<(u64, u64)> {
    let bytes = |source: &View| source.layout().size() * source.scalar().size();
    let (block, mut offsets, mut next) = (stream.scratch(sources.iter().map(bytes).sum())?, Vec::new(), 0);
    for source in sources {
        // SAFETY: from a contiguous source to its own part of the block.
        unsafe { stream.copy(block.wrapping_add(next), source.data(), bytes(source)) }?;
        offsets.push(next);
        next += bytes(source);
    }
    Ok((block as u64, stream.upload(&offsets)? as u64))
}
