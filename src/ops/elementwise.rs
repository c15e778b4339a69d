//! The operators of the elementwise functions that kernels/elementwise/functions.rs declares, `clip` and `allclose`.

use super::call::Call;
use super::infer::{ArrayType, InputType, Inputs};
use super::operator::{DATA, Input, LHS, input};
use super::parameters::parameters;
use super::sparse::elementwise as sparse;
use super::{Operator, Registry, launch};
use crate::dtype::Scalar;
use crate::error::Result;
use crate::kernels::{self, DTypes, Element, Function, Tolerance};
use crate::layout::broadcast_shapes;

const RHS: Input = input("rhs", "The second input.");

pub fn declare(registry: &mut Registry) {
    for &function in Function::ALL.iter().filter(|function| !function.declaration().names.operator.is_empty()) {
        match function.arity() {
            1 => declare_unary(registry, function),
            2 => declare_binary(registry, function),
            _ => panic!("{function:?} has three arguments, so its operator must be declared by hand, as clip is"),
        }
    }

    registry.add(
        Operator::new(
            "clip _npi_clip _sparse_clip",
            "Limits each element to a range.",
            &[DATA],
            Clip::infer,
            Clip::run,
        )
        .sparse(|clip, call| sparse::unary(call, clip.a_min.get::<f64>() <= 0.0 && clip.a_max.get::<f64>() >= 0.0))
        .python("clip"),
    );

    registry.add(
        Operator::new(
            "_contrib_allclose",
            "A uint8 scalar: 1 if each element of `a` is within `atol + rtol * abs(b)` of `b`.",
            &[input("a", "The values to check."), input("b", "The reference, of the same shape.")],
            AllClose::infer,
            AllClose::run,
        )
        .sparse(|_, call| sparse::all_close(call))
        .runs_on_host()
        .python("allclose"),
    );
}

fn declare_unary(registry: &mut Registry, function: Function) {
    let (declaration, keeps_zeros) = (function.declaration(), function.evaluate(&[0.0]) == 0.0);
    registry.add(
        Operator::new(
            declaration.names.operator,
            declaration.about,
            &[DATA],
            move |(), inputs| Ok(argument_of(function, inputs.get(0))?.same()),
            move |(), call| call.write(|out| launch::map(function, &[call.dense(0)?], out)),
        )
        .sparse(move |(), call| sparse::unary(call, keeps_zeros))
        .python(declaration.names.python),
    );
}

fn declare_binary(registry: &mut Registry, function: Function) {
    let (about, names) = (function.declaration().about, &function.declaration().names);
    let run =
        move |(): &(), call: &Call| call.write(|out| launch::map(function, &[call.dense(0)?, call.dense(1)?], out));

    let infer = move |(): &(), inputs: &Inputs| {
        let lhs = argument_of(function, inputs.get(0))?;
        let rhs = inputs.get(1).with_dtype_of(lhs)?;
        if lhs.shape.iter().eq(rhs.shape) {
            return Ok(lhs.same());
        }
        Ok(ArrayType { shape: broadcast_shapes(lhs.shape, rhs.shape)?, scalar: lhs.scalar })
    };
    registry.add(
        Operator::new(names.operator, about, &[LHS, RHS], infer, run)
            .sparse(move |(), call| sparse::broadcast(call, function))
            .python(names.python),
    );

    if !names.same_shape.is_empty() {
        let infer = move |(): &(), inputs: &Inputs| {
            Ok(inputs.get(1).with_shape_and_dtype_of(argument_of(function, inputs.get(0))?)?.same())
        };
        let inputs = [LHS, input("rhs", "The second input, of the same shape.")];
        let about = format!("As `{}`, for inputs of one shape.", names.operator.split(' ').next().unwrap_or_default());
        registry.add(
            Operator::new(names.same_shape, about, &inputs, infer, run)
                .sparse(move |(), call| sparse::same_shape(call, function)),
        );
    }

    let with_scalar = |names, [lhs, rhs]: [&str; 2]| {
        let position = usize::from(rhs == "scalar");
        Operator::new(
            names,
            about.replace("lhs", lhs).replace("rhs", rhs),
            &[DATA],
            move |number: &WithScalar, inputs| number.infer(function, inputs.get(0)),
            move |number, call| {
                let mut constants = [None; 3];
                constants[position] = Some(number.scalar.cast(call.results[0].scalar));
                call.write(|out| launch::map_with_constants(function, constants, &[call.dense(0)?], out))
            },
        )
    };
    if !names.scalar.is_empty() {
        let operator = with_scalar(names.scalar, ["data", "scalar"]);
        registry.add(operator.sparse(move |number, call| sparse::with_scalar(call, function, number.scalar)));
    }
    if !names.scalar_first.is_empty() {
        registry.add(with_scalar(names.scalar_first, ["scalar", "data"]));
    }
}

/// `input`, if `function` takes its dtype.
#[inline]
fn argument_of(function: Function, input: InputType) -> Result<InputType> {
    match function.declaration().dtypes {
        DTypes::All => input.computable(),
        DTypes::Numbers => input.numeric(),
        DTypes::Floats => input.floating(),
    }
}

parameters! {
    struct WithScalar {
        /// The number, which is first converted to the result's dtype.
        scalar: Element = "1",
        /// If false, an integer or bool input gives float64.
        is_int: bool = "1",
    }

    struct Clip {
        /// The lower bound.
        a_min: Element as "float",
        /// The upper bound.
        a_max: Element as "float",
    }

    struct AllClose {
        /// The tolerance, relative to b.
        rtol: f64 as "float" = "1e-05",
        /// The absolute tolerance.
        atol: f64 as "float" = "1e-08",
        /// Whether NaN is close to NaN.
        equal_nan: bool = "1",
    }
}

impl WithScalar {
    #[inline]
    fn infer(&self, function: Function, data: InputType) -> Result<ArrayType> {
        let scalar = match (data.computable()?.scalar, self.is_int) {
            (Scalar::Bool, true) => Scalar::Int64,
            (given, false) if !given.is_float() => Scalar::Float64,
            (given, _) => given,
        };
        Ok(argument_of(function, InputType { scalar, ..data })?.same())
    }
}

impl Clip {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        Ok(argument_of(Function::Clip, inputs.get(0))?.same())
    }

    fn run(&self, call: &Call) -> Result<()> {
        let [low, high] = [self.a_min, self.a_max].map(|bound| Some(saturate(bound, call.results[0].scalar)));
        call.write(|out| launch::map_with_constants(Function::Clip, [None, low, high], &[call.dense(0)?], out))
    }
}

/// Converts `bound`, but not past the range of an integer dtype, where it would wrap.
fn saturate(bound: Element, scalar: Scalar) -> Element {
    if scalar.is_float() {
        return bound.cast(scalar);
    }
    let highest = u64::MAX >> (64 - scalar.digits());
    let (low, high) = (Element::new(if scalar.is_signed() { !highest as i64 } else { 0 }), Element::new(highest));
    let within = match bound.get::<f64>() {
        value if value < low.get() => low,
        value if value > high.get() => high,
        // In float64, the integers just above int64's range equal its greatest.
        _ if (bound.scalar(), scalar) == (Scalar::Uint64, Scalar::Int64) => high,
        _ => bound,
    };
    within.cast(scalar)
}

impl AllClose {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        inputs.get(1).with_shape_and_dtype_of(inputs.get(0).computable()?)?;
        Ok(ArrayType::new(&[], Scalar::Uint8))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let tolerance = Tolerance { relative: self.rtol, absolute: self.atol, equal_nan: self.equal_nan };
        call.write(|out| {
            launch::on_host(&[call.dense(0)?, call.dense(1)?], out, move |inputs, out| {
                let is_close = kernels::all_close(&inputs[0], &inputs[1], tolerance);
                kernels::fill(Element::new(i32::from(is_close)).cast(Scalar::Uint8), out);
                Ok(())
            })
        })
    }
}
