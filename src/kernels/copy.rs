//! Copies between any two layouts of one shape.

use super::plan::Axis;
use super::{Plan, Row, View, ViewMut, parallel};
use crate::layout::{Layout, MAX_RANK};
use crate::platform::prefetch::{ROWS_AHEAD, prefetch};

/// The side of a transposed tile, in elements. A row is several cache lines, and a tile fits the cache.
const TILE: usize = 64;
/// The row length of a tile's buffer. With exactly `TILE`, a column would fall into only a few sets of the cache.
const PITCH: usize = TILE + 16;

/// Copies each element of `from` to the same index of `to`. Their shapes and element sizes must be equal.
pub fn copy(from: &View, to: &ViewMut) {
    assert_eq!(from.scalar().size(), to.scalar().size());
    if let Some(row) = Row::of_short([to, from]) {
        // SAFETY: the row is the whole of a writable and a readable view, both contiguous.
        return unsafe { std::ptr::copy(row.start[1], row.start[0], row.len * to.scalar().size()) };
    }
    let plan = Plan::new([to, from]);
    // SAFETY: the plan comes from a writable and a readable view whose elements have this width.
    unsafe {
        match from.scalar().size() {
            1 => copy_elements::<1>(plan),
            2 => copy_elements::<2>(plan),
            4 => copy_elements::<4>(plan),
            8 => copy_elements::<8>(plan),
            16 => copy_elements::<16>(plan),
            width => unreachable!("no dtype has {width} bytes"),
        }
    }
}

/// Sets every byte of `out` to 0, whatever its dtype.
pub fn clear(out: &ViewMut) {
    static ZERO: [u8; 16] = [0; 16];
    let shape = out.layout().shape();
    let layout = Layout::strided(shape, &[0; MAX_RANK][..shape.len()]).expect("the shape is an array's");
    // SAFETY: every element is the one at `ZERO`, which is as wide as the widest dtype.
    copy(&unsafe { View::new(ZERO.as_ptr(), out.scalar(), &layout) }, out);
}

/// # Safety
///
/// The plan's first operand must be writable and its second readable, both with elements of `WIDTH` bytes.
unsafe fn copy_elements<const WIDTH: usize>(mut plan: Plan<2>) {
    let inner = plan.axes.len() - 1;
    // The rows follow the target's order. If the source runs along another axis, whole rows would thrash the cache.
    let source_step = |axis: usize| plan.axes[axis].strides[1].unsigned_abs();
    let across = (0..inner).filter(|axis| source_step(*axis) > 0).min_by_key(|axis| source_step(*axis));
    let Some(across) = across.filter(|axis| source_step(*axis) < source_step(inner)) else {
        // SAFETY: each row lies within the plan's operands.
        return plan.for_each_row(2 * WIDTH, &|row| unsafe { copy_row::<WIDTH>(row) });
    };
    let along = plan.axes.remove(inner);
    let across = plan.axes.remove(across);
    if plan.axes.is_empty() {
        plan.axes.push(Axis { extent: 1, strides: [0; 2] });
    }
    let (plan, bands, columns) = (&plan, across.extent.div_ceil(TILE), along.extent.div_ceil(TILE));
    let tile_bytes = 2 * WIDTH * across.extent.min(TILE) * along.extent.min(TILE);
    parallel::for_each_range(plan.size() * bands * columns, tile_bytes, &|tiles| {
        for tile in tiles {
            let (plane, row, column) = (tile / columns / bands, tile / columns % bands * TILE, tile % columns * TILE);
            plan.rows(plane..plane + 1, |plane| {
                let corner = along.advance(across.advance(plane.start, row as isize), column as isize);
                let across = Axis { extent: TILE.min(across.extent - row), ..across };
                let along = Axis { extent: TILE.min(along.extent - column), ..along };
                // SAFETY: the tile was cut to lie within the plan's operands.
                unsafe { copy_tile::<WIDTH>(corner, across, along) };
            });
        }
    });
}

/// Copies a tile through a buffer, so that the source and the target are each accessed in their own memory order.
///
/// # Safety
///
/// As for [`copy_row`], for each row of the tile, whose sides are at most [`TILE`].
unsafe fn copy_tile<const WIDTH: usize>(corner: [*mut u8; 2], across: Axis<2>, along: Axis<2>) {
    let mut buffer = std::mem::MaybeUninit::<[[[u8; WIDTH]; PITCH]; TILE]>::uninit();
    let buffer = buffer.as_mut_ptr().cast::<u8>();
    let source = |column: usize| corner[1].wrapping_offset(along.strides[1].wrapping_mul(column as isize));
    let target = |row: usize| corner[0].wrapping_offset(across.strides[0].wrapping_mul(row as isize));
    for column in 0..along.extent {
        prefetch(source(column + ROWS_AHEAD), across.extent * WIDTH);
        let (start, strides) =
            ([buffer.wrapping_add(column * WIDTH), source(column)], [(PITCH * WIDTH) as isize, across.strides[1]]);
        // SAFETY: from a column of the source's tile to a column of the buffer.
        unsafe { copy_row::<WIDTH>(Row { start, strides, len: across.extent }) };
    }
    for row in 0..across.extent {
        prefetch(target(row + ROWS_AHEAD), along.extent * WIDTH);
        let (start, strides) =
            ([target(row), buffer.wrapping_add(row * PITCH * WIDTH)], [along.strides[0], WIDTH as isize]);
        // SAFETY: from a row of the buffer, filled above, to a row of the target's tile.
        unsafe { copy_row::<WIDTH>(Row { start, strides, len: along.extent }) };
    }
}

/// # Safety
///
/// The row's first operand must be writable and its second readable, both with elements of `WIDTH` bytes.
unsafe fn copy_row<const WIDTH: usize>(Row { start: [to, from], strides, len }: Row<2>) {
    // SAFETY: the caller's promise; byte arrays need no alignment.
    unsafe {
        if strides == [WIDTH as isize; 2] {
            return std::ptr::copy(from, to, len * WIDTH);
        }
        for i in 0..len as isize {
            let element = from.offset(i * strides[1]).cast::<[u8; WIDTH]>().read();
            to.offset(i * strides[0]).cast::<[u8; WIDTH]>().write(element);
        }
    }
}
