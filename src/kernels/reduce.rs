//! Reductions over any set of axes. They accumulate in 64 bits, and in an order that threads do not change.

use std::ops::Range;

use multiversion::multiversion;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::convert::{BLOCK, Block, Run, convert};
use super::number::{Number, working_type};
use super::plan::Axis;
use super::reduction::{Reduction, with_step};
use super::sparse::Rows;
use super::{Plan, Row, View, ViewMut, parallel};
use crate::dtype::Scalar;

/// With too few results to spread over threads, the elements of each result are cut into this many segments.
const SEGMENTS: usize = 16;
/// The fewest elements for which segments are worth it.
const SEGMENTED_SIZE: usize = 1 << 18;

/// Independent accumulators, which the compiler keeps in vector registers.
const LANES: usize = 16;

/// Reduces the axes of `input` whose bits are set in `axes`. `out` has the other axes, and any of extent 1.
pub fn reduce(reduction: Reduction, input: &View, axes: u64, out: &ViewMut) {
    run(reduction, input, axes, None, out);
}

/// As [`reduce`], for a table of `height` rows, of which `values` holds `rows` and the others are zeros. At
/// least one row must be stored, and the first axis must be among `axes`.
pub fn reduce_stored_rows(reduction: Reduction, values: &View, rows: &Rows, height: i64, axes: u64, out: &ViewMut) {
    assert!(axes & 1 == 1 && !rows.is_empty());
    let first_missing = reduction.selects().then(|| rows.first_missing()).filter(|row| *row < height);
    run(reduction, values, axes, Some(Table { rows, height: height as usize, first_missing }), out);
}

/// The axes of `input` that are kept, with their strides there and in `out`, and those that are reduced. Axes of
/// extent 1 are left out.
pub(super) fn split_axes(input: &View, axes: u64, out: &View) -> (SmallVec<[Axis<2>; 4]>, SmallVec<[Axis<1>; 4]>) {
    let (mut kept, mut reduced) = (SmallVec::new(), SmallVec::new());
    let mut out_axes = out.axes().into_iter().filter(|axis| axis.extent != 1);
    for (number, axis) in input.axes().into_iter().enumerate().filter(|(_, axis)| axis.extent != 1) {
        if axes >> number & 1 == 1 {
            reduced.push(axis);
        } else {
            let out_axis = out_axes.next().filter(|other| other.extent == axis.extent).expect("a kept axis");
            kept.push(Axis { extent: axis.extent, strides: [axis.strides[0], out_axis.strides[0]] });
        }
    }
    assert!(out_axes.next().is_none());
    (kept, reduced)
}

fn run(reduction: Reduction, input: &View, axes: u64, table: Option<Table>, out: &ViewMut) {
    let (kept, reduced) = split_axes(input, axes, out);
    let order = if reduction.finds_position() { Plan::in_order } else { Plan::in_memory_order };
    let reducer = Reducer {
        reduction,
        input: input.scalar(),
        output: out.scalar(),
        kept: Plan::in_memory_order([input.data().cast_mut(), out.data_mut()], kept),
        reduced: order([input.data().cast_mut()], reduced),
        table,
    };
    match reduction.accumulator(input.scalar(), out.scalar()) {
        Scalar::Float64 if working_type(input.scalar()) == Scalar::Float32 => reducer.run::<f32, f64>(),
        Scalar::Float64 => reducer.run::<f64, f64>(),
        Scalar::Uint64 => reducer.run::<u64, u64>(),
        _ => reducer.run::<i64, i64>(),
    }
}

/// The loops of one reduction. The methods read elements as `E`, and accumulate in `T`.
struct Reducer<'a> {
    reduction: Reduction,
    input: Scalar,
    output: Scalar,
    /// Visits each result: the address of its first element, and its address in the output.
    kept: Plan<2>,
    /// Visits the elements of the first result.
    reduced: Plan<1>,
    table: Option<Table<'a>>,
}

/// The sparse table of which the input holds only some rows.
struct Table<'a> {
    rows: &'a Rows,
    height: usize,
    /// The first row that is not stored, if there is one and the reduction selects an element.
    first_missing: Option<i64>,
}

impl Table<'_> {
    /// Turns results over `stored` elements each into results over the whole table, and returns the new count.
    fn add_missing_rows<T: Number>(&self, reduction: Reduction, total: &mut Partial<T>, stored: usize) -> usize {
        let per_row = (stored / self.rows.len()) as i64;
        if let Some(missing) = self.first_missing {
            for (best, position) in total.values.iter_mut().zip(&mut *total.positions) {
                *position = self.rows.at((*position / per_row) as usize) * per_row + *position % per_row;
                reduction.consider_zero(missing * per_row, best, position);
            }
        }
        self.height * per_row as usize
    }
}

/// Partial results. For `ArgMax` and `ArgMin`, `positions` has the position of each result's best element.
struct Partial<'a, T> {
    values: &'a mut [T],
    positions: &'a mut [i64],
}

impl Reducer<'_> {
    fn run<E: Number, T: Number>(&self) {
        let (results, count) = (self.kept.size(), self.reduced.size());
        let segmented = results < 4 * BLOCK && results * count >= SEGMENTED_SIZE;
        let visit = |row: Row<2>| row.chunks(BLOCK).for_each(|tile| self.reduce_tile::<E, T>(tile, segmented));
        if segmented {
            self.kept.rows(0..results, visit);
        } else {
            self.kept.for_each_row(count.max(1).saturating_mul(size_of::<T>()), &visit);
        }
    }

    /// Computes and stores up to a block of results.
    fn reduce_tile<E: Number, T: Number>(&self, tile: Row<2>, segmented: bool) {
        let (mut values, mut positions) = (Block::new(), Block::new());
        let mut total = Partial {
            values: values.filled(self.reduction.identity::<T>(), tile.len),
            positions: positions.filled(0, tile.len),
        };
        let shift = tile.start[0].addr().wrapping_sub(self.kept.start[0].addr()).cast_signed();
        if segmented {
            self.accumulate_in_segments::<E, T>(shift, tile.strides[0], &mut total);
        } else {
            self.accumulate::<E, T>(shift, tile.strides[0], 0..self.reduced.size(), &mut total);
        }
        let mut count = self.reduced.size();
        if let Some(table) = &self.table {
            count = table.add_missing_rows(self.reduction, &mut total, count);
        }
        self.reduction.finish(total.values, count);
        let results = if self.reduction.finds_position() { Run::of(total.positions) } else { Run::of(total.values) };
        // SAFETY: from our block into a part of the writable output that no other thread has.
        unsafe { convert(tile.run(1, self.output), results, tile.len) };
    }

    fn accumulate_in_segments<E: Number, T: Number>(&self, shift: isize, stride: isize, total: &mut Partial<T>) {
        let (count, len) = (self.reduced.size(), total.values.len());
        let parts: Vec<_> =
            (0..SEGMENTS).map(|_| Mutex::new((total.values.to_vec(), total.positions.to_vec()))).collect();
        let step = count.div_ceil(SEGMENTS);
        parallel::for_each_range(SEGMENTS, step.saturating_mul(len * size_of::<T>()), &|segments| {
            for segment in segments {
                let (values, positions) = &mut *parts[segment].lock();
                let range = count.min(segment * step)..count.min((segment + 1) * step);
                self.accumulate::<E, T>(shift, stride, range, &mut Partial { values, positions });
            }
        });
        for (values, positions) in parts.into_iter().map(Mutex::into_inner) {
            for i in (0..len).filter(|i| self.reduction.prefers(values[*i], total.values[*i])) {
                total.positions[i] = positions[i];
            }
            combine(self.reduction.of_partial_results(), total.values, &values);
        }
    }

    /// Accumulates the elements numbered `range` of each result in `total`. Those results' elements start `shift`
    /// bytes into the input, and `stride` bytes apart.
    fn accumulate<E: Number, T: Number>(
        &self,
        shift: isize,
        stride: isize,
        range: Range<usize>,
        total: &mut Partial<T>,
    ) {
        let (mut block, len, mut position) = (Block::new(), total.values.len(), range.start);
        self.reduced.rows(range, |row| {
            let along = Run { data: row.start[0].wrapping_offset(shift), ..row.run(0, self.input) };
            let closer = stride.unsigned_abs() < along.stride.unsigned_abs();
            if (row.len < LANES && row.len < len) || (closer && len >= LANES) {
                for i in 0..row.len {
                    // SAFETY: one element of each result, all within the readable input.
                    let values = unsafe { block.read::<E>(Run { stride, ..along.skip(i) }, len) };
                    total.add_one_to_each(self.reduction, values, position + i);
                }
            } else {
                let blocks = row.len.div_ceil(BLOCK);
                for step in 0..blocks * len {
                    // In the order of memory, whether the results interleave or follow each other.
                    let (result, number) =
                        if closer { (step % len, step / len) } else { (step / blocks, step % blocks) };
                    let first = number * BLOCK;
                    let data = Run { stride, ..along.skip(first) }.skip(result).data;
                    // SAFETY: some elements of one result, all within the readable input.
                    let values = unsafe { block.read::<E>(Run { data, ..along }, BLOCK.min(row.len - first)) };
                    total.add_to_one(self.reduction, result, values, position + first);
                }
            }
            position += row.len;
        });
    }
}

impl<T: Number> Partial<'_, T> {
    /// Accumulates one element into each result.
    fn add_one_to_each<E: Number>(&mut self, reduction: Reduction, values: &[E], position: usize) {
        if reduction.finds_position() {
            for ((best_position, &best), &value) in self.positions.iter_mut().zip(&*self.values).zip(values) {
                *best_position = if reduction.prefers(value.cast(), best) { position as i64 } else { *best_position };
            }
        }
        combine(reduction, self.values, values);
    }

    /// Accumulates several elements into one result.
    fn add_to_one<E: Number>(&mut self, reduction: Reduction, result: usize, values: &[E], first_position: usize) {
        let (folded, total) = (fold::<E, T>(reduction, values), &mut self.values[result]);
        if !reduction.selects() {
            with_step!(reduction.of_partial_results(), step => *total = step(*total, folded));
        } else if reduction.prefers(folded, *total) {
            *total = folded;
            if reduction.finds_position() {
                let offset = values.iter().take_while(|x| x.cast::<T>() != folded && !x.is_nan()).count();
                self.positions[result] = (first_position + offset) as i64;
            }
        }
    }
}

/// Adds each of `values` to the partial result at the same index.
#[multiversion(targets("x86_64+avx2"))]
fn combine<E: Number, T: Number>(reduction: Reduction, totals: &mut [T], values: &[E]) {
    with_step!(reduction, step => for (total, value) in totals.iter_mut().zip(values) {
        *total = step(*total, value.cast());
    })
}

/// The partial result of `values`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn fold<E: Number, T: Number>(reduction: Reduction, values: &[E]) -> T {
    let (groups, rest) = values.as_chunks::<LANES>();
    let mut lanes = [reduction.identity::<T>(); LANES];
    with_step!(reduction, step => for group in groups {
        for lane in 0..LANES {
            lanes[lane] = step(lanes[lane], group[lane].cast());
        }
    });
    combine(reduction, &mut lanes, rest);
    with_step!(reduction.of_partial_results(), step => for half in [LANES / 2, LANES / 4, LANES / 8, LANES / 16] {
        for lane in 0..half {
            lanes[lane] = step(lanes[lane], lanes[lane + half]);
        }
    });
    lanes[0]
}
