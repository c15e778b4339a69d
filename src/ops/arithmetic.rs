//! Elementwise arithmetic and comparisons. As in MXNet, operands and result have one dtype.

use super::call::Call;
use super::launch;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::Term::{Array, Constant};
use crate::kernels::{self, Element, Function, Tolerance};
use crate::layout::broadcast_shapes;
use crate::ndarray::Dense;

/// The first input, if `function` is defined for its dtype.
#[inline]
fn first_operand<'a>(call: &Call<'a>, function: Function) -> Result<(&'a Dense, Scalar)> {
    let (data, scalar) = call.numbers(0)?;
    if !function.is_comparison() {
        check_arithmetic(call, scalar)?;
    }
    Ok((data, scalar))
}

/// Refuses a first input of dtype bool.
#[inline]
pub fn check_arithmetic(call: &Call, scalar: Scalar) -> Result<()> {
    let name = || call.input_name(0);
    ensure!(scalar != Scalar::Bool, Type, "{} has dtype bool, which has no arithmetic; cast it first", name());
    Ok(())
}

pub fn unary(call: &Call, function: Function) -> Result<()> {
    let (data, scalar) = first_operand(call, function)?;
    call.write(data, data.shape(), scalar, |out| launch::map(function, &[Array(data)], out))
}

pub fn binary(call: &Call, function: Function) -> Result<()> {
    let ((lhs, scalar), rhs) = (first_operand(call, function)?, call.alike(1, 0)?.dense()?);
    let broadcast;
    let shape = if lhs.shape().iter().eq(rhs.shape()) {
        lhs.shape()
    } else {
        broadcast = broadcast_shapes(lhs.shape(), rhs.shape())?;
        &broadcast
    };
    call.write(lhs, shape, scalar, |out| launch::map(function, &[Array(lhs), Array(rhs)], out))
}

pub fn same_shape(call: &Call, function: Function) -> Result<()> {
    call.twin(1, 0)?;
    binary(call, function)
}

pub fn with_scalar(call: &Call, function: Function) -> Result<()> {
    scalar_operation(call, function, false)
}

pub fn reversed(call: &Call, function: Function) -> Result<()> {
    scalar_operation(call, function, true)
}

/// The parameter `scalar`, in the dtype of its result with an input of dtype `given`.
#[inline]
pub fn scalar_operand(call: &Call, given: Scalar) -> Result<Element> {
    let scalar = match (given, call.params.get("is_int")?) {
        (Scalar::Bool, true) => Scalar::Int64,
        (_, false) if !given.is_float() => Scalar::Float64,
        _ => given,
    };
    Ok(call.params.get::<Element>("scalar")?.cast(scalar))
}

fn scalar_operation(call: &Call, function: Function, reversed: bool) -> Result<()> {
    let (data, given) = call.numbers(0)?;
    let number = scalar_operand(call, given)?;
    let (scalar, number) = (number.scalar(), Constant(number));
    call.write(data, data.shape(), scalar, |out| {
        let data = Array(if scalar == given { data } else { launch::copy(data, out).map(|()| out)? });
        launch::map(function, &if reversed { [number, data] } else { [data, number] }, out)
    })
}

pub fn clip(call: &Call) -> Result<()> {
    let (data, scalar) = first_operand(call, Function::Clip)?;
    let bound = |name| call.params.get(name).map(|bound| Constant(saturate(bound, scalar)));
    let terms = [Array(data), bound("a_min")?, bound("a_max")?];
    call.write(data, data.shape(), scalar, |out| launch::map(Function::Clip, &terms, out))
}

/// Converts `bound`, but not past the range of an integer dtype, where it would wrap.
fn saturate(bound: Element, scalar: Scalar) -> Element {
    let unused_bits = 64 - 8 * scalar.size();
    let (low, high) = match scalar {
        _ if scalar.is_float() => return bound.cast(scalar),
        Scalar::Int8 | Scalar::Int16 | Scalar::Int32 | Scalar::Int64 => {
            (Element::new(i64::MIN >> unused_bits), Element::new(i64::MAX >> unused_bits))
        }
        _ => (Element::new(0), Element::new(u64::MAX >> unused_bits)),
    };
    let within = match bound.get::<f64>() {
        value if value < low.get() => low,
        value if value > high.get() => high,
        // In float64, the numbers just past int64 equal its last.
        _ if (bound.scalar(), scalar) == (Scalar::Uint64, Scalar::Int64) => high,
        _ => bound,
    };
    within.cast(scalar)
}

pub fn all_close(call: &Call) -> Result<()> {
    let ((a, _), b) = (call.numbers(0)?, call.twin(1, 0)?.dense()?);
    let tolerance = Tolerance {
        relative: call.params.get("rtol")?,
        absolute: call.params.get("atol")?,
        equal_nan: call.params.get("equal_nan")?,
    };
    call.write(a, &[], Scalar::Uint8, |out| {
        launch::on_host(&[a, b], out, move |inputs, out| {
            let close = kernels::all_close(&inputs[0], &inputs[1], tolerance);
            kernels::fill(Element::new(i32::from(close)).cast(Scalar::Uint8), out);
            Ok(())
        })
    })
}
