//! The layouts of a kernel's operands, as operands.cuh reads them.

use bytemuck::{Pod, Zeroable};

use crate::kernels::Plan;
use crate::kernels::blocks::{OPERANDS, Operand, axes, starts};
use crate::layout::MAX_RANK;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Axis {
    extent: u64,
    strides: [i64; OPERANDS],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Operands {
    pub start: [u64; OPERANDS],
    size: u64,
    rank: u64,
    axes: [Axis; MAX_RANK],
}

impl Operands {
    /// Neighbouring threads get neighbouring elements of the first operand, to whose shape the others are
    /// broadcast.
    pub fn new(operands: &[Operand]) -> Self {
        Self::from(Plan::in_memory_order(starts(operands), axes(operands, 0)))
    }

    pub fn size(&self) -> usize {
        self.size as usize
    }
}

impl From<Plan<OPERANDS>> for Operands {
    fn from(plan: Plan<OPERANDS>) -> Self {
        let (start, size, rank) = (plan.start.map(|start| start as u64), plan.size(), plan.axes.len());
        let mut operands = Self { start, size: size as u64, rank: rank as u64, ..Self::zeroed() };
        for (to, from) in operands.axes.iter_mut().zip(plan.axes.iter().rev()) {
            *to = Axis { extent: from.extent as u64, strides: from.strides.map(|stride| stride as i64) };
        }
        operands
    }
}
