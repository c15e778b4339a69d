//! One step of an optimizer on a device.

use bytemuck::{Pod, Zeroable};

use super::operands::Operands;
use crate::device::cuda::{Gpu, Kernel, Stream};
use crate::error::Result;
use crate::kernels::blocks::{OPERANDS, axes, starts};
use crate::kernels::optimizer::row_strides;
use crate::kernels::plan::Axis;
use crate::kernels::{Plan, Rule, Step, View, ViewMut};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Params {
    operands: Operands,
    rows: u64,
    row_size: u64,
    row_strides: [i64; OPERANDS],
    rule: u32,
    scalar: u32,
    lr: f32,
    wd: f32,
    rescale_grad: f32,
    bound: f32,
    /// beta1 or the momentum, beta2, and epsilon.
    settings: [f32; 3],
    padding: u32,
}

static KERNEL: Kernel<Params> = Kernel::new(include_str!("optimizer.ptx"), "optimizer_step");

pub fn load(gpu: &Gpu) -> Result<()> {
    gpu.load(&KERNEL)
}

/// Does what [`Step::apply`] does, or with `rows`, which are on the host, what [`Step::apply_to_rows`] does.
pub fn update(stream: &Stream, step: &Step, grad: &View, rows: Option<&[i64]>, targets: &[ViewMut]) -> Result<()> {
    let operands = step.operands(grad, rows, targets);
    let (rule, settings) = match step.rule {
        Rule::Sgd => (0, [0.0; 3]),
        Rule::SgdMomentum { momentum } => (1, [momentum, 0.0, 0.0]),
        Rule::Adam { beta1, beta2, epsilon } => (2, [beta1, beta2, epsilon]),
        Rule::AdaGrad { epsilon } => (3, [0.0, 0.0, epsilon]),
    };
    let Step { lr, wd, rescale_grad, .. } = *step;
    let (scalar, bound) = (grad.scalar() as u32, step.bound());
    let mut params = Params { rule, scalar, lr, wd, rescale_grad, bound, settings, ..Params::zeroed() };
    match rows {
        _ if grad.layout().is_empty() => return Ok(()),
        None => params.operands = Operands::new(&operands),
        Some(rows) => {
            let (mut strides, mut axes) = (row_strides(grad, targets), axes(&operands, 1));
            // The gradient's rows follow each other. Each target's are looked up.
            axes.insert(0, Axis { extent: rows.len(), strides: [std::mem::take(&mut strides[0]), 0, 0, 0] });
            params.operands = Plan::in_order(starts(&operands), axes).into();
            params.rows = stream.upload(rows)? as u64;
            params.row_size = (grad.layout().size() / rows.len()) as u64;
            params.row_strides = strides.map(|stride| stride as i64);
        }
    }
    // SAFETY: the operands span the views, the rows were checked, and the kernel minds alignment itself.
    unsafe { stream.launch(&KERNEL, params.operands.size(), &params) }
}
