//! One step of an optimizer on a device.

use bytemuck::{Pod, Zeroable};

use super::Launch;
use super::operands::Operands;
use crate::device::cuda::{Gpu, Kernel, Stream};
use crate::error::Result;
use crate::kernels::blocks::{OPERANDS, axes, starts};
use crate::kernels::mixed_precision::checked_row_size;
use crate::kernels::optimizer::row_strides;
use crate::kernels::plan::Axis;
use crate::kernels::rules::{OWN_FACTORS, STATES};
use crate::kernels::{Plan, Step, View, ViewMut};

/// The number of fields in `Factors` of rules.cuh.
const FACTORS: usize = 5 + OWN_FACTORS;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Settings {
    doubles: [f64; FACTORS],
    /// The same factors, rounded on the host because most devices convert doubles slowly.
    floats: [f32; FACTORS],
    rule: u32,
    grad_scalar: u32,
    scalar: u32,
    padding: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Params {
    operands: Operands,
    rows: u64,
    row_size: u64,
    row_strides: [i64; OPERANDS],
    settings: Settings,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct MixedParams {
    grad: u64,
    weight: u64,
    master: u64,
    states: [u64; STATES],
    rows: u64,
    row_size: u64,
    size: u64,
    settings: Settings,
}

const PTX: &str = include_str!("optimizer.ptx");
static KERNEL: Kernel<Params> = Kernel::new(PTX, "optimizer_step");
static MIXED_KERNEL: Kernel<MixedParams> = Kernel::new(PTX, "mixed_precision_step");

pub fn load(gpu: &Gpu) -> Result<()> {
    gpu.load(&KERNEL)?;
    gpu.load(&MIXED_KERNEL)
}

fn settings(step: &Step, grad: &View, weight: &View) -> Settings {
    let ((rule, own), shared) = (step.rule.number_and_factors(), step.shared_factors());
    let doubles = std::array::from_fn(|i| if i < shared.len() { shared[i] } else { own[i - shared.len()] });
    let (grad_scalar, scalar) = (grad.scalar() as u32, weight.scalar() as u32);
    Settings { doubles, floats: doubles.map(|factor| factor as f32), rule, grad_scalar, scalar, padding: 0 }
}

/// Does what [`Step::apply`] does. The input is the gradient, and the rows are on the host.
pub fn update(launch: Launch, step: &Step, rows: Option<&[i64]>) -> Result<()> {
    let (stream, grad, targets) = (launch.stream, &launch.inputs[0], launch.outputs);
    if grad.layout().is_empty() {
        return Ok(());
    }
    if step.has_master(targets) {
        return update_with_master(stream, step, grad, rows, targets);
    }
    let operands = step.operands(grad, rows, targets);
    let mut params = Params { settings: settings(step, grad, &targets[0]), ..Params::zeroed() };
    match rows {
        None => params.operands = Operands::new(&operands),
        Some(rows) => {
            let (mut strides, mut axes) = (row_strides(grad, targets), axes(&operands, 1));
            // The gradient's rows are consecutive. The kernel looks each target's row up in `rows`.
            axes.insert(0, Axis { extent: rows.len(), strides: [std::mem::take(&mut strides[0]), 0, 0, 0, 0] });
            params.operands = Plan::in_order(starts(&operands), axes).into();
            params.rows = stream.upload(rows)? as u64;
            params.row_size = (grad.layout().size() / rows.len()) as u64;
            params.row_strides = strides.map(|stride| stride as i64);
        }
    }
    // SAFETY: the operands span the views, the rows were checked, and the kernel handles unaligned elements.
    unsafe { stream.launch(&KERNEL, params.operands.size(), &params) }
}

fn update_with_master(
    stream: &Stream,
    step: &Step,
    grad: &View,
    rows: Option<&[i64]>,
    targets: &[ViewMut],
) -> Result<()> {
    let (row_size, size) = (checked_row_size(grad, rows, targets), grad.layout().size());
    let (address, states) = (|target: usize| targets[target].data() as u64, step.rule.states());
    let params = MixedParams {
        grad: grad.data() as u64,
        weight: address(0),
        master: address(1 + states),
        states: std::array::from_fn(|state| if state < states { address(1 + state) } else { 0 }),
        rows: rows.map_or(Ok(0), |rows| stream.upload(rows).map(|list| list as u64))?,
        row_size: row_size as u64,
        size: size as u64,
        settings: settings(step, grad, &targets[0]),
    };
    // SAFETY: the arrays were checked to be contiguous, the float32 ones to be aligned, and the rows to lie within
    // them.
    unsafe { stream.launch(&MIXED_KERNEL, size, &params) }
}
