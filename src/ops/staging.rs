//! Brings arrays into the form that a host kernel needs, and its result back.
//!
//! An array is *packed* if it is on the host, contiguous, aligned, and of the dtype that the kernel computes in.

use std::borrow::Cow;

use super::call::{Call, new_array};
use super::{launch, sparse};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::{self, Element, View, ViewMut};
use crate::layout::Dims;
use crate::ndarray::{Array, Dense};

/// A copy in another dtype, on the same device.
pub fn converted(array: &Dense, scalar: Scalar) -> Result<Dense> {
    new_array(array.shape(), scalar, array.context(), |copy| launch::copy(array, copy))
}

/// The array in this dtype, which is a copy if it has another.
pub fn in_dtype(array: &Dense, scalar: Scalar) -> Result<Cow<'_, Dense>> {
    if array.dtype() == scalar.into() { Ok(Cow::Borrowed(array)) } else { converted(array, scalar).map(Cow::Owned) }
}

fn is_usable(array: &Dense, scalar: Scalar) -> bool {
    !array.context().is_gpu() && array.dtype() == scalar.into() && array.data().addr().is_multiple_of(scalar.size())
}

fn host_copy(array: &Dense, scalar: Scalar) -> Result<Cow<'_, Dense>> {
    new_array(array.shape(), scalar, Context::CPU, |copy| launch::copy(array, copy)).map(Cow::Owned)
}

/// As [`packed`], but any strides may stay.
pub fn aligned(array: &Dense, scalar: Scalar) -> Result<Cow<'_, Dense>> {
    if is_usable(array, scalar) { Ok(Cow::Borrowed(array)) } else { host_copy(array, scalar) }
}

/// The array if it is packed, and otherwise a packed copy.
pub fn packed(array: &Dense, scalar: Scalar) -> Result<Cow<'_, Dense>> {
    if array.layout().is_contiguous() { aligned(array, scalar) } else { host_copy(array, scalar) }
}

/// Has `compute` write `out` if that is packed, and otherwise a packed array that is then copied into it.
pub fn write_packed(out: &Dense, scalar: Scalar, compute: impl FnOnce(&Dense) -> Result<()>) -> Result<()> {
    if out.layout().is_contiguous() && is_usable(out, scalar) {
        return compute(out);
    }
    launch::copy(&new_array(out.shape(), scalar, Context::CPU, compute)?, out)
}

/// As [`write_packed`], for work on the device of `out` that only needs it to be contiguous.
pub fn write_contiguous(out: &Dense, compute: impl FnOnce(&Dense) -> Result<()>) -> Result<()> {
    if out.layout().is_contiguous() {
        return compute(out);
    }
    launch::copy(&new_array(out.shape(), out.scalar()?, out.context(), compute)?, out)
}

/// A view in which `axis` has become the last.
pub fn with_axis_last(array: &Dense, axis: usize) -> Result<Dense> {
    let others = (0..array.shape().len()).filter(|other| *other != axis);
    array.permute(&others.chain([axis]).map(|axis| axis as i64).collect::<Dims>())
}

/// Runs a kernel that works along the last axis of packed arrays, along `axis`. Each array comes with the dtype that
/// the kernel wants it in.
pub fn along_axis(
    axis: usize,
    (data, read_as): (&Dense, Scalar),
    (out, written_as): (&Dense, Scalar),
    kernel: impl FnOnce(&View, &ViewMut) -> Result<()> + Send + 'static,
) -> Result<()> {
    let data = with_axis_last(data, axis)?;
    let data = packed(&data, read_as)?;
    write_packed(&with_axis_last(out, axis)?, written_as, |out| {
        launch::on_host(&[&data], out, |inputs, out| kernel(&inputs[0], out))
    })
}

/// Copies integers of up to 63 bits into `to`, if `check` passes each of them.
pub fn copy_checked(from: &Dense, to: &Dense, check: impl Fn(i64) -> Result<()> + Send + 'static) -> Result<()> {
    launch::on_host(&[&*packed(from, Scalar::Int64)?], to, |from, to| {
        kernels::check_each(&from[0], check).map(|()| kernels::cast(&from[0], to))
    })
}

/// Whether the dtype holds every index below `count`.
pub fn holds_indices(scalar: Scalar, count: i64) -> bool {
    i128::from(count) <= 1 << scalar.digits()
}

/// Copies int64 indices below `count` into `to`. An index that its dtype would change is an error.
pub fn copy_indices(indices: &Dense, count: i64, to: &Dense) -> Result<()> {
    let scalar = to.scalar()?;
    if holds_indices(scalar, count) {
        return launch::copy(indices, to);
    }
    copy_checked(indices, to, move |index| {
        let is_held = holds_indices(scalar, index + 1) || Element::new(index).cast(scalar).get::<i64>() == index;
        ensure!(is_held, Value, "the index {index} has no exact {scalar}; ask for an int64 output");
        Ok(())
    })
}

/// Runs `rule`, which writes indices below `count` as the only output, and refuses one that the output cannot hold.
pub fn with_exact_indices(call: &Call, count: i64, rule: impl FnOnce(&Call) -> Result<()>) -> Result<()> {
    let result = &call.results[0];
    if holds_indices(result.scalar, count) {
        return rule(call);
    }
    let indices = call.new_result(Scalar::Int64, rule)?;
    let narrow = |to: &Dense| copy_indices(indices.dense()?, count, to);
    sparse::set_output(call, Array::Dense(new_array(&result.shape, result.scalar, call.context(), narrow)?))
}
