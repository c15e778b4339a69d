//! Elementwise functions, fills, casts and ranges. Each function here mirrors the CPU kernel of the same name.

use bytemuck::{Pod, Zeroable};

use super::Launch;
use super::operands::Operands;
use crate::device::cuda::{Gpu, Kernel};
use crate::dtype::Scalar;
use crate::error::Result;
use crate::kernels::blocks::{OPERANDS, Operand, axes, starts};
use crate::kernels::{Constants, DTypes, Element, Function, Plan};

static PTX: &str = include_str!("elementwise.ptx");
static MAP: Kernel<MapParams> = Kernel::new(PTX, "map_elements");
static MAP_FLOATS: Kernel<MapParams> = Kernel::new(PTX, "map_floats");
static CAST: Kernel<CastParams> = Kernel::new(PTX, "cast_elements");
static FILL: Kernel<FillParams> = Kernel::new(PTX, "fill_elements");
static COUNT: Kernel<RangeParams> = Kernel::new(PTX, "count_elements");

pub fn load(gpu: &Gpu) -> Result<()> {
    gpu.load(&MAP)?;
    gpu.load(&MAP_FLOATS)?;
    gpu.load(&CAST)?;
    gpu.load(&FILL)?;
    gpu.load(&COUNT)
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct MapParams {
    operands: Operands,
    constants: [u64; 3],
    scalars: [u32; OPERANDS],
    function: u32,
    working_type: u32,
    padding: u32,
}

pub fn map(launch: Launch, function: Function, constants: Constants) -> Result<()> {
    let (stream, out) = (launch.stream, &launch.outputs[0]);
    let (operands, working_type) = function.operands(&constants, launch.inputs, out);
    let scalars = operands.map(|operand| operand.scalar() as u32);
    let operands = Operands::new(&operands[..=function.arity()]);
    let kernel = if function.declaration().dtypes == DTypes::Floats { &MAP_FLOATS } else { &MAP };
    let (function, working_type) = (function as u32, working_type as u32);
    let mut params = MapParams { operands, constants: [0; 3], scalars, function, working_type, padding: 0 };
    for (i, constant) in constants.into_iter().enumerate() {
        if let Some(element) = constant {
            (params.operands.start[i + 1], params.constants[i]) = (0, element.bits());
        }
    }
    // SAFETY: the operands span exactly the views, and the kernel handles unaligned elements.
    unsafe { stream.launch(kernel, operands.size(), &params) }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct CastParams {
    operands: Operands,
    to: u32,
    from: u32,
}

pub fn cast(launch: Launch) -> Result<()> {
    let (stream, from, to) = (launch.stream, &launch.inputs[0], &launch.outputs[0]);
    assert!(from.scalar().is_mxnet() && to.scalar().is_mxnet());
    let operands = Operands::new(&[Operand::write(to), Operand::read(from)]);
    let params = CastParams { operands, to: to.scalar() as u32, from: from.scalar() as u32 };
    // SAFETY: as in `map`.
    unsafe { stream.launch(&CAST, operands.size(), &params) }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct FillParams {
    operands: Operands,
    bits: u64,
    width: u64,
}

pub fn fill(launch: Launch, value: Element) -> Result<()> {
    let (stream, out) = (launch.stream, &launch.outputs[0]);
    assert_eq!(value.scalar(), out.scalar());
    let operands = Operands::new(&[Operand::write(out)]);
    let params = FillParams { operands, bits: value.bits(), width: out.scalar().size() as u64 };
    // SAFETY: as in `map`.
    unsafe { stream.launch(&FILL, operands.size(), &params) }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct RangeParams {
    operands: Operands,
    start: u64,
    step: u64,
    repeat: u64,
    scalar: u64,
}

pub fn arange(launch: Launch, start: Element, step: Element, repeat: usize) -> Result<()> {
    let (stream, out) = (launch.stream, &launch.outputs[0]);
    assert!(out.scalar().is_mxnet());
    let counted_in = if out.scalar().is_float() { Scalar::Float64 } else { Scalar::Int64 };
    let [start, step] = [start, step].map(|element| element.cast(counted_in).bits());
    let written = [Operand::write(out)];
    let operands = Operands::from(Plan::in_order(starts(&written), axes(&written, 0)));
    let params = RangeParams { operands, start, step, repeat: repeat as u64, scalar: out.scalar() as u64 };
    // SAFETY: as in `map`.
    unsafe { stream.launch(&COUNT, operands.size(), &params) }
}
