//! Starts kernels on checked arrays, in order with other work, on the host or on the arrays' device.

use super::call::check_computable;
use crate::context::Context;
use crate::error::Result;
use crate::kernels::sparse::Rows;
use crate::kernels::{self, Element, Function, Step, Term, View, ViewMut, gpu};
use crate::ndarray::{
    Dense, Overwrite, compute, compute_elementwise, compute_elementwise_on_gpu, compute_now, compute_on_gpu,
};

/// Sets `out` to `function` of terms that have its dtype and broadcast to its shape.
pub fn map(function: Function, terms: &[Term<&Dense>], out: &Dense) -> Result<()> {
    let (mut inputs, mut constants, mut count) = ([out; 3], [None; 3], 0);
    for (term, constant) in terms.iter().zip(&mut constants) {
        match *term {
            Term::Array(array) => (inputs[count], count) = (array, count + 1),
            Term::Constant(element) => *constant = Some(element),
        }
    }
    if out.context().is_gpu() {
        return compute_elementwise_on_gpu(&inputs[..count], Overwrite(out), |stream, inputs, outputs| {
            gpu::map(stream, function, &with_views(constants, inputs)[..terms.len()], &outputs[0])
        });
    }
    compute_elementwise(&inputs[..count], Overwrite(out), move |inputs, outputs| {
        kernels::map(function, &with_views(constants, inputs)[..function.arity()], &outputs[0]);
        Ok(())
    })
}

/// Puts the views, in order, between the constants.
#[inline]
fn with_views<'a>(constants: [Option<Element>; 3], views: &[View<'a>]) -> [Term<View<'a>>; 3] {
    let mut next = views.iter();
    constants.map(|constant| constant.map_or_else(|| Term::Array(*next.next().unwrap_or(&views[0])), Term::Constant))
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
    if !from.is_near(to.context()) {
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

/// Updates the weight and then the states in `targets`, which have the gradient's shape and floating-point
/// dtype.
pub fn update(step: Step, grad: &Dense, targets: &[&Dense]) -> Result<()> {
    if grad.context().is_gpu() {
        return compute_elementwise_on_gpu(&[grad], targets, |stream, grad, targets| {
            gpu::update(stream, &step, &grad[0], None, targets)
        });
    }
    compute_elementwise(&[grad], targets, move |grad, targets| {
        step.apply(&grad[0], targets);
        Ok(())
    })
}

/// As [`update`], for only these rows of the targets. `grad` has one row for each.
pub fn update_rows(step: Step, grad: &Dense, rows: Rows, targets: &[&Dense]) -> Result<()> {
    if grad.shape() == targets[0].shape() {
        return update(step, grad, targets);
    }
    if grad.context().is_gpu() {
        return compute_on_gpu(&[grad], targets, |stream, inputs, targets| {
            gpu::update(stream, &step, &inputs[0], Some(&rows.to_slice()?), targets)
        });
    }
    compute(&[grad], targets, move |inputs, targets| {
        step.apply_to_rows(&inputs[0], &rows.to_slice()?, targets);
        Ok(())
    })
}

/// Runs a kernel that exists only for the host, on copies of arrays that are on a GPU. No input that it gets
/// overlaps the output, all of which it must write.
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
