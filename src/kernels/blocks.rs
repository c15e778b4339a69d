//! Calls an inner loop on slices of one working type, whatever the layouts and dtypes of its operands.
//!
//! An operand that already is such a slice is passed directly. Any other is converted through a block on the stack.

use smallvec::{SmallVec, smallvec};

use super::convert::{BLOCK, Block, Run, convert};
use super::element::Element;
use super::plan::Axis;
use super::{Plan, Row, View, ViewMut, uncached};
use crate::dtype::Scalar;
use crate::layout::Layout;

/// The most operands of one loop.
pub const OPERANDS: usize = 5;

/// Below this length, setting up a row costs more than gathering its elements along the next axis.
const SHORT_ROW: usize = 12;

/// A result of at least this size is stored past the caches. It would evict everything else, and not stay cached
/// itself.
const UNCACHED_BYTES: usize = 32 << 20;

/// An inner loop. It gets the start of each operand's slice, and their length. A slice that it may write overlaps no
/// other.
pub type Body<'a> = &'a (dyn Fn([*mut u8; OPERANDS], usize) + Sync);

#[derive(Clone, Copy)]
pub struct Operand<'a> {
    data: *mut u8,
    scalar: Scalar,
    /// `None` for a constant.
    layout: Option<&'a Layout>,
    reads: bool,
    writes: bool,
}

// SAFETY: an operand is a borrow of a `View`, a `ViewMut` or an `Element`, all of which are `Sync`.
unsafe impl Sync for Operand<'_> {}

impl<'a> Operand<'a> {
    pub fn read(view: &View<'a>) -> Self {
        let (data, layout) = (view.data().cast_mut(), Some(view.layout()));
        Self { data, scalar: view.scalar(), layout, reads: true, writes: false }
    }

    pub fn constant(element: &'a Element) -> Self {
        Self { data: element.run().data, scalar: element.scalar(), layout: None, reads: true, writes: false }
    }

    pub fn write(view: &ViewMut<'a>) -> Self {
        Self { reads: false, ..Self::update(view) }
    }

    pub fn update(view: &ViewMut<'a>) -> Self {
        Self { writes: true, ..Self::read(view) }
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    /// Whether each index names the same element in both.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.data == other.data && self.scalar == other.scalar && self.layout == other.layout
    }

    /// The stride in bytes, if a single one visits the operand in the row-major order of `whole`.
    fn flat_stride(&self, whole: &Layout) -> Option<isize> {
        let Some(layout) = self.layout else { return Some(0) };
        if layout.size() == whole.size() && layout.is_contiguous() {
            Some(self.scalar.size() as isize)
        } else {
            (layout.size() == 1).then_some(0)
        }
    }

    /// The stride in bytes along an axis of `whole`, to which the operand is broadcast.
    fn stride(&self, whole: &Layout, axis: usize) -> isize {
        match self.layout.and_then(|layout| layout.axes().rev().nth(whole.rank() - 1 - axis)) {
            None | Some((1, _)) => 0,
            Some((extent, stride)) => {
                assert_eq!(extent, whole.shape()[axis]);
                stride as isize * self.scalar.size() as isize
            }
        }
    }
}

/// The address of each operand's first element, and NULL past the last.
pub fn starts(operands: &[Operand]) -> [*mut u8; OPERANDS] {
    std::array::from_fn(|i| operands.get(i).map_or(std::ptr::null_mut(), |operand| operand.data))
}

/// The first operand's axes from `first` on, with the strides of every operand.
pub fn axes(operands: &[Operand], first: usize) -> SmallVec<[Axis<OPERANDS>; 4]> {
    let whole = operands[0].layout.expect("the first operand is an array");
    assert!(operands.iter().flat_map(|operand| operand.layout).all(|layout| layout.rank() <= whole.rank()));
    let axis = |(axis, &extent): (usize, &i64)| {
        let stride = |i| operands.get(i).map_or(0, |operand: &Operand| operand.stride(whole, axis));
        Axis { extent: extent as usize, strides: std::array::from_fn(stride) }
    };
    whole.shape().iter().enumerate().skip(first).map(axis).collect()
}

/// Runs `body` over every element of the first operand, to whose shape the others are broadcast.
pub fn for_each_block(working: Scalar, operands: &[Operand], body: Body) {
    let whole = operands[0].layout.expect("the first operand is an array");
    if whole.is_empty() {
        return;
    }
    let block_loop = BlockLoop { working, operands, body };
    let (mut start, mut strides) = ([std::ptr::null_mut(); OPERANDS], [0; OPERANDS]);
    let mut flat = true;
    for (i, operand) in operands.iter().enumerate() {
        let stride = operand.flat_stride(whole);
        (start[i], strides[i], flat) = (operand.data, stride.unwrap_or(0), flat && stride.is_some());
    }
    if !flat {
        block_loop.run_strided();
    } else if whole.size() <= BLOCK {
        // SAFETY: the row is the whole of each operand.
        unsafe { block_loop.run(Row { start, strides, len: whole.size() }) };
    } else {
        let plan = Plan { start, axes: smallvec![Axis { extent: whole.size(), strides }] };
        let Operand { scalar, reads, .. } = operands[0];
        let is_huge = !reads && scalar == working && whole.size() * scalar.size() >= UNCACHED_BYTES;
        plan.for_each_row(block_loop.element_bytes(), &|row| {
            // SAFETY: each row is a part of each operand, and rows do not overlap.
            unsafe { if is_huge { block_loop.run_uncached(row) } else { block_loop.run(row) } }
        });
    }
}

/// An inner loop with its operands.
pub struct BlockLoop<'a> {
    pub working: Scalar,
    pub operands: &'a [Operand<'a>],
    pub body: Body<'a>,
}

impl BlockLoop<'_> {
    pub fn element_bytes(&self) -> usize {
        self.operands.len() * self.working.size()
    }

    fn run_strided(&self) {
        let mut plan = Plan::in_memory_order(starts(self.operands), axes(self.operands, 0));
        let short = match plan.axes[..] {
            [.., outer, inner] if inner.extent < SHORT_ROW.min(outer.extent) => inner,
            // SAFETY: the plan's rows lie within the operands, and do not overlap.
            _ => return plan.for_each_row(self.element_bytes(), &|row| unsafe { self.run(row) }),
        };
        plan.axes.pop();
        plan.for_each_row(self.element_bytes() * short.extent, &|row| {
            for block in row.chunks(BLOCK) {
                for step in 0..short.extent as isize {
                    // SAFETY: as above, with the short axis put back.
                    unsafe { self.run(Row { start: short.advance(block.start, step), ..block }) };
                }
            }
        });
    }

    /// # Safety
    ///
    /// The row must lie within the operands, and no other thread may access the elements that it writes.
    pub unsafe fn run(&self, row: Row<OPERANDS>) {
        let staged = self.needs_block(row);
        if staged == [false; OPERANDS] {
            (self.body)(row.start, row.len);
        } else {
            // SAFETY: the caller's promise.
            unsafe { self.run_staged(row, staged, convert) };
        }
    }

    /// Writes the first operand without reading its old cache lines, which saves a share of the memory
    /// traffic.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`], with only the first operand written, which is packed and of the working type.
    unsafe fn run_uncached(&self, row: Row<OPERANDS>) {
        let mut staged = self.needs_block(row);
        staged[0] = true;
        // SAFETY: the caller's promise, and the fence lives until the last store.
        unsafe {
            let _fence = uncached::Fence;
            self.run_staged(row, staged, |to, from, len| uncached::copy(to.data, from.data, len * to.scalar.size()));
        }
    }

    /// Which operands must be staged in a block: those that are no slice of the working type, or that the loop
    /// overwrites.
    fn needs_block(&self, row: Row<OPERANDS>) -> [bool; OPERANDS] {
        let mut staged = [false; OPERANDS];
        for (i, operand) in self.operands.iter().enumerate() {
            let overwrites = |(j, other): (usize, &Operand)| other.writes && row.start[j] == row.start[i];
            staged[i] = !row.run(i, operand.scalar).is_slice_of(self.working)
                || !operand.writes && self.operands.iter().enumerate().any(overwrites);
        }
        staged
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    #[inline(never)]
    unsafe fn run_staged(&self, row: Row<OPERANDS>, staged: [bool; OPERANDS], store: unsafe fn(Run, Run, usize)) {
        let mut blocks = [const { Block::new() }; OPERANDS];
        let blocks = blocks.each_mut().map(|block| block.run(self.working));
        let staged = || self.operands.iter().enumerate().filter(|(i, _)| staged[*i]);
        for (number, part) in row.chunks(BLOCK).enumerate() {
            let mut start = part.start;
            for (i, operand) in staged() {
                start[i] = blocks[i].data;
                // A repeated element is still there from the first block.
                if operand.reads && (number == 0 || row.strides[i] != 0) {
                    // SAFETY: from a part of the row into a block of our own.
                    unsafe { convert(blocks[i], part.run(i, operand.scalar), part.len) };
                }
            }
            (self.body)(start, part.len);
            for (i, operand) in staged().filter(|(_, operand)| operand.writes) {
                // SAFETY: from a block that the body filled into a writable part of the row.
                unsafe { store(part.run(i, operand.scalar), blocks[i], part.len) };
            }
        }
    }
}

impl<const N: usize> Row<N> {
    pub fn run(&self, operand: usize, scalar: Scalar) -> Run {
        Run { data: self.start[operand], stride: self.strides[operand], scalar }
    }

    /// The row in parts of at most `most` elements.
    pub fn chunks(self, most: usize) -> impl Iterator<Item = Self> {
        let axis = Axis { extent: self.len, strides: self.strides };
        (0..self.len.div_ceil(most)).map(move |number| {
            let first = number * most;
            Self { start: axis.advance(self.start, first as isize), len: most.min(self.len - first), ..self }
        })
    }
}
