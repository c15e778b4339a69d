//! Starts kernels on checked arrays, in order with other work, on the host or on the arrays' device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::infer::check_computable;
use crate::context::Context;
use crate::error::Result;
use crate::kernels::sparse::Rows;
use crate::kernels::{self, Constants, Element, Function, Reduction, Step, View, ViewMut, gpu};
use crate::ndarray::{
    Dense, Overwrite, compute, compute_elementwise, compute_elementwise_on_gpu, compute_now, compute_on_gpu,
};

/// Sets `out` to `function` of arrays that broadcast to its shape. Their dtypes may differ from its own.
pub fn map(function: Function, arrays: &[&Dense], out: &Dense) -> Result<()> {
    map_with_constants(function, [None; 3], arrays, out)
}

/// As [`map`], where some arguments are numbers.
pub fn map_with_constants(function: Function, constants: Constants, arrays: &[&Dense], out: &Dense) -> Result<()> {
    if out.context().is_gpu() {
        return compute_elementwise_on_gpu(arrays, Overwrite(out), |launch| gpu::map(launch, function, constants));
    }
    compute_elementwise(arrays, Overwrite(out), move |inputs, outputs| {
        kernels::map(function, &constants, inputs, &outputs[0]);
        Ok(())
    })
}

/// Sets each element of `out`, whose dtype is one of MXNet's, to `value`.
pub fn fill(value: Element, out: &Dense) -> Result<()> {
    let value = value.cast(out.scalar()?);
    if out.context().is_gpu() {
        return compute_on_gpu(&[], Overwrite(out), |launch| gpu::fill(launch, value));
    }
    compute(&[], Overwrite(out), move |_, outputs| {
        kernels::fill(value, &outputs[0]);
        Ok(())
    })
}

pub fn arange(start: Element, step: Element, repeat: usize, out: &Dense) -> Result<()> {
    if out.context().is_gpu() {
        return compute_on_gpu(&[], Overwrite(out), |launch| gpu::arange(launch, start, step, repeat));
    }
    compute(&[], Overwrite(out), move |_, outputs| {
        kernels::arange(start, step, repeat, &outputs[0]);
        Ok(())
    })
}

/// Reduces the axes of `data` whose bits are set in `axes`.
pub fn reduce(reduction: Reduction, data: &Dense, axes: u64, out: &Dense) -> Result<()> {
    if out.context().is_gpu() {
        return compute_on_gpu(&[data], Overwrite(out), |launch| gpu::reduce(launch, reduction, axes));
    }
    compute(&[data], Overwrite(out), move |inputs, outputs| {
        kernels::reduce(reduction, &inputs[0], axes, &outputs[0]);
        Ok(())
    })
}

/// Copies between two arrays of one shape, whatever their contexts and dtypes.
pub fn copy(from: &Dense, to: &Dense) -> Result<()> {
    if from.dtype() == to.dtype() {
        return if from.is_same_array(to) { Ok(()) } else { to.copy_from(from) };
    }
    check_computable(from.scalar()?, "the input")?;
    check_computable(to.scalar()?, "the output")?;
    if !from.is_accessible_from(to.context()) {
        return copy(&from.duplicate(if to.context().is_gpu() { to.context() } else { Context::CPU })?, to);
    }
    if to.context().is_gpu() {
        return compute_elementwise_on_gpu(&[from], Overwrite(to), gpu::cast);
    }
    compute_elementwise(&[from], Overwrite(to), |inputs, outputs| {
        kernels::cast(&inputs[0], &outputs[0]);
        Ok(())
    })
}

/// The kernel for the host or the GPU, given the step and its rows.
type UpdateKernel<'a> = &'a dyn Fn(&Step, Option<&[i64]>) -> Result<()>;

/// Runs [`Step::apply`] on `targets`. With `rows`, `grad` has one row for each.
///
/// With `steps_taken`, the step's number is that count plus one. The count is read and raised while the step holds its
/// grant on the targets, so a step that is skipped or fails is not counted.
pub fn update(
    step: Step,
    steps_taken: Option<Arc<AtomicU64>>,
    grad: &Dense,
    rows: Option<Rows>,
    targets: &[&Dense],
) -> Result<()> {
    let rows = rows.filter(|_| grad.shape() != targets[0].shape());
    let is_whole = rows.is_none();
    let run = move |apply: UpdateKernel| {
        let counted = steps_taken.as_deref().map(|count| (count, count.load(Relaxed).saturating_add(1)));
        let step = counted.map_or(step, |(_, number)| step.nth(number));
        apply(&step, rows.as_ref().map(Rows::to_slice).transpose()?.as_deref())?;
        counted.inspect(|(count, number)| count.store(*number, Relaxed));
        Ok(())
    };
    if grad.context().is_gpu() {
        let kernel = |launch: gpu::Launch| run(&|step, rows| gpu::update(launch, step, rows));
        return if is_whole {
            compute_elementwise_on_gpu(&[grad], targets, kernel)
        } else {
            compute_on_gpu(&[grad], targets, kernel)
        };
    }
    let kernel = move |grad: &[View], targets: &[ViewMut]| {
        run(&|step, rows| {
            step.apply(&grad[0], rows, targets);
            Ok(())
        })
    };
    if is_whole { compute_elementwise(&[grad], targets, kernel) } else { compute(&[grad], targets, kernel) }
}

/// Runs a kernel that exists only for the host, on host copies of arrays that are on a GPU. The kernel gets no
/// input that overlaps the output, and must write all of the output.
pub fn on_host(
    inputs: &[&Dense],
    out: &Dense,
    kernel: impl FnOnce(&[View], &ViewMut) -> Result<()> + Send + 'static,
) -> Result<()> {
    if out.context().is_gpu() {
        return through_host(inputs, out, Box::new(kernel));
    }
    compute(inputs, Overwrite(out), |inputs, outputs| kernel(inputs, &outputs[0]))
}

type HostKernel = Box<dyn FnOnce(&[View], &ViewMut) -> Result<()>>;

fn through_host(inputs: &[&Dense], out: &Dense, kernel: HostKernel) -> Result<()> {
    let copies = inputs.iter().map(|input| input.duplicate(Context::CPU)).collect::<Result<Vec<_>>>()?;
    let result = Dense::empty(out.shape(), out.scalar()?, Context::CPU)?;
    compute_now(&copies.iter().collect::<Vec<_>>(), &[&result], |inputs, outputs| kernel(inputs, &outputs[0]))?;
    out.copy_from(&result)
}
