//! Starts kernels on checked arrays, in order with other work, on the host or on the arrays' device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::infer::check_computable;
use crate::context::Context;
use crate::device::cuda::Stream;
use crate::error::Result;
use crate::kernels::sparse::Rows;
use crate::kernels::{self, Argument, Element, Function, Step, View, ViewMut, gpu};
use crate::ndarray::{
    Dense, Overwrite, compute, compute_elementwise, compute_elementwise_on_gpu, compute_now, compute_on_gpu,
};

/// Sets `out` to `function` of arguments that broadcast to its shape. Their dtypes may differ from its own.
pub fn map(function: Function, arguments: &[Argument<&Dense>], out: &Dense) -> Result<()> {
    let (mut inputs, mut constants, mut count) = ([out; 3], [None; 3], 0);
    for (argument, constant) in arguments.iter().zip(&mut constants) {
        match *argument {
            Argument::Array(array) => (inputs[count], count) = (array, count + 1),
            Argument::Constant(element) => *constant = Some(element),
        }
    }
    if out.context().is_gpu() {
        return compute_elementwise_on_gpu(&inputs[..count], Overwrite(out), |stream, inputs, outputs| {
            gpu::map(stream, function, &with_views(constants, inputs)[..arguments.len()], &outputs[0])
        });
    }
    compute_elementwise(&inputs[..count], Overwrite(out), move |inputs, outputs| {
        kernels::map(function, &with_views(constants, inputs)[..function.arity()], &outputs[0]);
        Ok(())
    })
}

/// Puts the views, in order, between the constants.
#[inline]
fn with_views<'a>(constants: [Option<Element>; 3], views: &[View<'a>]) -> [Argument<View<'a>>; 3] {
    let mut next = views.iter();
    constants
        .map(|constant| constant.map_or_else(|| Argument::Array(*next.next().unwrap_or(&views[0])), Argument::Constant))
}

/// Sets each element of `out`, whose dtype is one of MXNet's, to `value`.
pub fn fill(value: Element, out: &Dense) -> Result<()> {
    let value = value.cast(out.scalar()?);
    if out.context().is_gpu() {
        return compute_on_gpu(&[], Overwrite(out), |stream, _, outputs| gpu::fill(stream, value, &outputs[0]));
    }
    compute(&[], Overwrite(out), move |_, outputs| {
        kernels::fill(value, &outputs[0]);
        Ok(())
    })
}

pub fn arange(start: Element, step: Element, repeat: usize, out: &Dense) -> Result<()> {
    if out.context().is_gpu() {
        return compute_on_gpu(&[], Overwrite(out), |stream, _, outputs| {
            gpu::arange(stream, start, step, repeat, &outputs[0])
        });
    }
    compute(&[], Overwrite(out), move |_, outputs| {
        kernels::arange(start, step, repeat, &outputs[0]);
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
        return compute_elementwise_on_gpu(&[from], Overwrite(to), |stream, from, to| {
            gpu::cast(stream, &from[0], &to[0])
        });
    }
    compute_elementwise(&[from], Overwrite(to), |inputs, outputs| {
        kernels::cast(&inputs[0], &outputs[0]);
        Ok(())
    })
}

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
    let run = move |stream: Option<&Stream>, grad: &[View], targets: &[ViewMut]| {
        let counted = steps_taken.as_deref().map(|count| (count, count.load(Relaxed).saturating_add(1)));
        let step = counted.map_or(step, |(_, number)| step.nth(number));
        let rows = rows.as_ref().map(Rows::to_slice).transpose()?;
        match stream {
            Some(stream) => gpu::update(stream, &step, &grad[0], rows.as_deref(), targets)?,
            None => step.apply(&grad[0], rows.as_deref(), targets),
        }
        counted.inspect(|(count, number)| count.store(*number, Relaxed));
        Ok(())
    };
    match (grad.context().is_gpu(), is_whole) {
        (true, true) => compute_elementwise_on_gpu(&[grad], targets, |stream, grad, to| run(Some(stream), grad, to)),
        (true, false) => compute_on_gpu(&[grad], targets, |stream, grad, to| run(Some(stream), grad, to)),
        (false, true) => compute_elementwise(&[grad], targets, move |grad, to| run(None, grad, to)),
        (false, false) => compute(&[grad], targets, move |grad, to| run(None, grad, to)),
    }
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
