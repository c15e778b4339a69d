//! Gathers and sums rows on a device. Only the recipe comes from the host.

use bytemuck::{Pod, Zeroable};

use crate::device::cuda::{Gpu, Kernel, Stream};
use crate::error::Result;
use crate::kernels::sparse::{Recipe, Rows, Tables};
use crate::kernels::{View, ViewMut};

/// The most sources whose addresses fit in the kernel's parameters.
pub const LISTED_SOURCES: usize = 32;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Params {
    sources: [u64; LISTED_SOURCES],
    offsets: u64,
    result: u64,
    starts: u64,
    places: u64,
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
pub fn sum_rows(stream: &Stream, recipe: &Recipe, sources: &[View], result: &ViewMut) -> Result<()> {
    let Some(tables) = Tables::new(recipe, sources, result) else { return Ok(()) };
    if let Recipe::Spread(_) = recipe {
        // SAFETY: the whole of the writable result.
        unsafe { stream.zero(tables.result, tables.rows * tables.row_bytes()) }?;
    }
    launch(stream, recipe, sources, &tables)
}

/// Copies the rows of `source` to these `rows` of `table`, and leaves the others as they are.
pub fn write_rows(stream: &Stream, rows: Rows, source: View, table: &ViewMut) -> Result<()> {
    let recipe = Recipe::Spread(rows);
    Tables::new(&recipe, &[source], table).map_or(Ok(()), |tables| launch(stream, &recipe, &[source], &tables))
}

/// Writes the rows for which the recipe names a source. `tables` must be made from the same recipe and sources.
fn launch(stream: &Stream, recipe: &Recipe, sources: &[View], tables: &Tables) -> Result<()> {
    assert!(tables.scalar.is_mxnet());
    let mut params = Params {
        result: tables.result as u64,
        size: (tables.rows * tables.width) as u64,
        width: tables.width as u64,
        source_count: sources.len() as u32,
        scalar: tables.scalar as u32,
        ..Params::zeroed()
    };
    if sources.len() <= LISTED_SOURCES {
        params.sources.iter_mut().zip(sources).for_each(|(address, source)| *address = source.data() as u64);
    } else {
        (params.sources[0], params.offsets) = pack_sources(stream, sources)?;
    }
    match recipe {
        Recipe::Aligned => {}
        Recipe::Picked(places) => params.places = stream.upload(places)? as u64,
        Recipe::Summed { starts, places } => {
            (params.starts, params.places) = (stream.upload(starts)? as u64, stream.upload(places)? as u64);
        }
        Recipe::Spread(rows) => {
            params.size = (rows.len() * tables.width) as u64;
            params.targets = rows.listed().map_or(Ok(0), |rows| stream.upload(rows).map(|rows| rows as u64))?;
        }
    }
    // SAFETY: the tables were checked against the recipe, and the kernel handles unaligned elements.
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
