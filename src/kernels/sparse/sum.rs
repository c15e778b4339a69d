//! Applies a [`RowMap`] on the host. Each byte of the sources is read once, and each byte of the result is written
//! once.

use std::ops::Range;
use std::ptr;

use multiversion::multiversion;
use smallvec::SmallVec;

use super::row_map::SourceRow;
use super::{RowMap, Rows};
use crate::dtype::Scalar;
use crate::kernels::convert::{BLOCK, Block, Run, convert};
use crate::kernels::number::{Number, with_number, working_type};
use crate::kernels::{View, ViewMut, parallel};
use crate::platform::prefetch::{CACHE_LINE, ROWS_AHEAD, prefetch};

/// How many elements are summed at a time, in registers.
const LANES: usize = 32;

type Addresses = SmallVec<[*const u8; 8]>;

/// The addresses of contiguous arrays with rows of one width and dtype, checked against a row map.
pub struct RowBuffers {
    pub sources: Addresses,
    pub result: *mut u8,
    /// The number of rows in the result. For [`RowMap::Identity`], each element is a row.
    pub rows: usize,
    /// In elements.
    pub width: usize,
    pub scalar: Scalar,
}

// SAFETY: the addresses are borrows of a `ViewMut` and of `View`s, which are `Sync`.
unsafe impl Sync for RowBuffers {}

impl RowBuffers {
    /// `None` if the result has no elements.
    pub fn new(row_map: &RowMap, sources: &[View], result: &ViewMut) -> Option<Self> {
        let rows_of = |view: &View| match row_map {
            RowMap::Identity => view.layout().size(),
            _ => view.layout().shape()[0] as usize,
        };
        let (rows, scalar) = (rows_of(result), result.scalar());
        let width = result.layout().size().checked_div(rows).filter(|width| *width > 0)?;
        for view in sources.iter().chain([&**result]) {
            assert!(view.layout().is_contiguous() && view.scalar() == scalar);
            assert_eq!(view.layout().size(), rows_of(view) * width);
        }
        row_map.assert_fits(&sources.iter().map(rows_of).collect::<SmallVec<[_; 8]>>(), rows);
        Some(Self { sources: sources.iter().map(View::data).collect(), result: result.data_mut(), rows, width, scalar })
    }

    pub fn row_bytes(&self) -> usize {
        self.width * self.scalar.size()
    }
}

/// Fills `result`, which does not overlap the sources. Rows are added only in MXNet's dtypes, but copied in
/// any.
pub fn sum_rows(row_map: &RowMap, sources: &[View], result: &ViewMut) {
    let Some(buffers) = &RowBuffers::new(row_map, sources, result) else { return };
    let bytes = buffers.row_bytes();
    let touched = match row_map {
        RowMap::Identity => bytes * (sources.len() + 1),
        _ => 2 * bytes.max(CACHE_LINE / 4),
    };
    // SAFETY: the buffers were checked against the row map, and threads have different rows of the result.
    parallel::for_each_range(buffers.rows, touched, &|rows| unsafe {
        match row_map {
            RowMap::Identity => add_identity(buffers, rows),
            RowMap::Gather(source_rows) => by_width!(bytes, gather(buffers, source_rows, rows)),
            RowMap::SegmentSum { starts, source_rows } => by_width!(bytes, sum(buffers, starts, source_rows, rows)),
            RowMap::Scatter(targets) => by_width!(bytes, scatter(buffers, targets, rows)),
        }
    });
}

/// Passes a row's bytes as a last argument, and as a constant where they are few. The functions are always inlined, so
/// a copy of such a row compiles to a move and not a call of memcpy.
macro_rules! by_width {
    ($bytes:expr, $function:ident($($argument:expr),+)) => {
        match $bytes {
            4 => $function($($argument),+, 4),
            8 => $function($($argument),+, 8),
            bytes => $function($($argument),+, bytes),
        }
    };
}
use by_width;

/// The source rows to copy or add.
#[derive(Clone, Copy)]
struct Terms<'a> {
    sources: &'a [*const u8],
    row_bytes: usize,
    source_rows: &'a [SourceRow],
}

impl Terms<'_> {
    /// The address of a term, or NULL for [`SourceRow::ZEROS`].
    fn at(self, term: usize) -> *const u8 {
        let from = self.source_rows[term];
        match self.sources.get(from.source()) {
            Some(first) => first.wrapping_add(from.position() * self.row_bytes),
            None => ptr::null(),
        }
    }

    fn prefetch_after(self, term: usize) {
        if term + ROWS_AHEAD < self.source_rows.len() {
            prefetch(self.at(term + ROWS_AHEAD), self.row_bytes);
        }
    }
}

/// # Safety
///
/// As for [`gather`].
unsafe fn add_identity(buffers: &RowBuffers, elements: Range<usize>) {
    let offset = elements.start * buffers.scalar.size();
    let sources: Addresses = buffers.sources.iter().map(|source| source.wrapping_add(offset)).collect();
    let source_rows: SmallVec<[_; 8]> = (0..sources.len()).map(|source| SourceRow::new(source, 0)).collect();
    let terms = Terms { sources: &sources, row_bytes: 0, source_rows: &source_rows };
    // SAFETY: the caller's promise.
    unsafe { adder(buffers.scalar)(buffers.scalar, buffers.result.add(offset), terms, elements.len()) }
}

/// # Safety
///
/// The buffers must be checked against the row map, with `bytes` in a row. No other thread may access `rows` of the
/// result.
#[inline(always)]
unsafe fn gather(buffers: &RowBuffers, source_rows: &[SourceRow], rows: Range<usize>, bytes: usize) {
    let (terms, result) = (Terms { sources: &buffers.sources, row_bytes: bytes, source_rows }, buffers.result);
    for row in rows {
        terms.prefetch_after(row);
        // SAFETY: the caller's promise.
        unsafe {
            match source_rows[row] {
                SourceRow::ZEROS => result.add(row * bytes).write_bytes(0, bytes),
                _ => result.add(row * bytes).copy_from_nonoverlapping(terms.at(row), bytes),
            }
        }
    }
}

/// # Safety
///
/// As for [`gather`].
#[inline(always)]
unsafe fn sum(buffers: &RowBuffers, starts: &[usize], source_rows: &[SourceRow], rows: Range<usize>, bytes: usize) {
    let terms = Terms { sources: &buffers.sources, row_bytes: bytes, source_rows };
    let (result, add) = (buffers.result, adder(buffers.scalar));
    for row in rows {
        let own = starts[row]..starts[row + 1];
        own.clone().for_each(|term| terms.prefetch_after(term));
        // SAFETY: the caller's promise.
        unsafe {
            if own.len() == 1 {
                result.add(row * bytes).copy_from_nonoverlapping(terms.at(own.start), bytes);
            } else {
                add(
                    buffers.scalar,
                    result.add(row * bytes),
                    Terms { source_rows: &source_rows[own], ..terms },
                    buffers.width,
                );
            }
        }
    }
}

/// # Safety
///
/// As for [`gather`].
#[inline(always)]
unsafe fn scatter(buffers: &RowBuffers, targets: &Rows, rows: Range<usize>, bytes: usize) {
    let (source, result, mut next) = (buffers.sources[0], buffers.result, rows.start);
    // SAFETY: the caller's promise. The targets ascend, so each lies between `next` and the end of `rows`.
    unsafe {
        for position in targets.positions_within(rows.start as i64..rows.end as i64) {
            let row = targets.at(position) as usize;
            result.add(next * bytes).write_bytes(0, (row - next) * bytes);
            result.add(row * bytes).copy_from_nonoverlapping(source.add(position * bytes), bytes);
            next = row + 1;
        }
        result.add(next * bytes).write_bytes(0, (rows.end - next) * bytes);
    }
}

/// Sets `len` elements at the first address to the sum of as many at each term. None need be aligned.
type Adder = unsafe fn(Scalar, *mut u8, Terms, usize);

fn adder(scalar: Scalar) -> Adder {
    match working_type(scalar) {
        working if working == scalar => with_number!(working, T => add_directly::<T>),
        working => with_number!(working, T => add_widened::<T>),
    }
}

/// # Safety
///
/// `to` must have `len` writable values of `T`, and each term as many readable ones elsewhere.
#[multiversion(targets("x86_64+avx2"))]
unsafe fn add_directly<T: Number>(_: Scalar, to: *mut u8, terms: Terms, len: usize) {
    // Inlining gives this the instruction set of each version of the function around it.
    #[inline(always)]
    unsafe fn add_at<T: Number, const N: usize>(to: *mut u8, terms: Terms, at: usize) {
        // SAFETY: the caller stays within `len`.
        unsafe {
            let mut total = terms.at(0).cast::<T>().add(at).cast::<[T; N]>().read_unaligned();
            for term in 1..terms.source_rows.len() {
                let term = terms.at(term).cast::<T>().add(at);
                for (lane, total) in total.iter_mut().enumerate() {
                    *total = total.add(term.add(lane).read_unaligned());
                }
            }
            to.cast::<T>().add(at).cast::<[T; N]>().write_unaligned(total);
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        for chunk in 0..len / LANES {
            add_at::<T, LANES>(to, terms, chunk * LANES);
        }
        for at in len / LANES * LANES..len {
            add_at::<T, 1>(to, terms, at);
        }
    }
}

/// Rounds once, after the last term.
///
/// # Safety
///
/// As for [`add_directly`], with elements of `scalar`, whose working type is `T`.
unsafe fn add_widened<T: Number>(scalar: Scalar, to: *mut u8, terms: Terms, len: usize) {
    let (mut totals, mut block) = (Block::new(), Block::new());
    for first in (0..len).step_by(BLOCK) {
        let totals = totals.filled(T::ZERO, BLOCK.min(len - first));
        let run = |start: *const u8| Run::packed(start.cast_mut(), scalar).skip(first);
        // SAFETY: the caller's promise, for one block.
        unsafe {
            totals.copy_from_slice(block.read(run(terms.at(0)), totals.len()));
            for term in 1..terms.source_rows.len() {
                let values = block.read::<T>(run(terms.at(term)), totals.len());
                totals.iter_mut().zip(values).for_each(|(total, value)| *total = total.add(*value));
            }
            convert(run(to), Run::of(totals), totals.len());
        }
    }
}
