//! The operators of the elementwise functions that kernels/elementwise/functions.rs declares, `clip` and `allclose`.

use super::call::Call;
use super::infer::{ArrayType, InputType, Inputs};
use super::operator::{DATA, Input, LHS, input};
use super::parameters::parameters;
use super::sparse::elementwise as sparse;
use super::{Registry, launch};
use crate::dtype::Scalar;
use crate::error::Result;
use crate::kernels::{self, DTypes, Element, Function, Tolerance};
use crate::layout::broadcast_shapes;

const RHS: Input = input("rhs", "The second input.");

pub fn declare(ops: &mut Registry) {
    for &function in Function::ALL.iter().filter(|function| !function.declaration().names.operator.is_empty()) {
        match function.arity() {
            1 => declare_unary(ops, function),
            2 => declare_binary(ops, function),
            _ => panic!("{function:?} has three arguments, so its operator must be declared by hand, as clip is"),
        }
    }

    ops.declare("clip _npi_clip _sparse_clip", "Limits each element to a range.", &[DATA])
        .python("clip")
        .infer(|_: &Clip, inputs| Ok(argument_of(Function::Clip, inputs.get(0))?.same()))
        .sparse(|clip, call| sparse::unary(call, clip.a_min.get::<f64>() <= 0.0 && clip.a_max.get::<f64>() >= 0.0))
        .run(|clip, call| {
            let [low, high] = [clip.a_min, clip.a_max].map(|bound| Some(saturate(bound, call.results[0].scalar)));
            call.write(|out| launch::map_with_constants(Function::Clip, [None, low, high], &[call.dense(0)?], out))
        });

    let about = "A uint8 scalar: 1 if each element of `a` is within `atol + rtol * abs(b)` of `b`.";
    ops.declare("_contrib_allclose", about, &[input("a", "The values to check."), input("b", "The reference.")])
        .python("allclose")
        .runs_on_host()
        .infer(AllClose::infer)
        .sparse(|_, call| sparse::all_close(call))
        .run(AllClose::run);
}

fn declare_unary(ops: &mut Registry, function: Function) {
    let (declaration, keeps_zeros) = (function.declaration(), function.evaluate(&[0.0]) == 0.0);
    ops.declare(declaration.names.operator, &description(function), &[DATA])
        .python(declaration.names.python)
        .infer(move |(), inputs| Ok(argument_of(function, inputs.get(0))?.same()))
        .sparse(move |(), call| sparse::unary(call, keeps_zeros))
        .run(move |(), call| call.write(|out| launch::map(function, &[call.dense(0)?], out)));
}

fn declare_binary(ops: &mut Registry, function: Function) {
    let (about, names) = (&description(function), &function.declaration().names);
    let run =
        move |(): &(), call: &Call| call.write(|out| launch::map(function, &[call.dense(0)?, call.dense(1)?], out));

    ops.declare(names.operator, about, &[LHS, RHS])
        .python(names.python)
        .infer(move |(), inputs| {
            let lhs = argument_of(function, inputs.get(0))?;
            let rhs = inputs.get(1).with_dtype_of(lhs)?;
            let shape =
                if lhs.shape.iter().eq(rhs.shape) { lhs.shape } else { &broadcast_shapes(lhs.shape, rhs.shape)? };
            Ok(lhs.with_shape(shape))
        })
        .sparse(move |(), call| sparse::broadcast(call, function))
        .run(run);

    if !names.same_shape.is_empty() {
        ops.declare(names.same_shape, &format!("For inputs of one shape: {about}"), &[LHS, RHS])
            .infer(move |(), inputs| {
                Ok(inputs.get(1).with_shape_and_dtype_of(argument_of(function, inputs.get(0))?)?.same())
            })
            .sparse(move |(), call| sparse::same_shape(call, function))
            .run(run);
    }

    // `position` is that of the number among the arguments.
    for (names, [lhs, rhs], position) in
        [(names.scalar, ["data", "scalar"], 1), (names.scalar_first, ["scalar", "data"], 0)]
    {
        if names.is_empty() {
            continue;
        }
        ops.declare(names, &about.replace("lhs", lhs).replace("rhs", rhs), &[DATA])
            .infer(move |number: &WithScalar, inputs| number.infer(function, inputs.get(0)))
            .sparse(move |number, call| match position {
                0 => sparse::unary(call, false),
                _ => sparse::with_scalar(call, function, number.scalar),
            })
            .run(move |number, call| {
                let mut constants = [None; 3];
                constants[position] = Some(number.scalar.cast(call.results[0].scalar));
                call.write(|out| launch::map_with_constants(function, constants, &[call.dense(0)?], out))
            });
    }
}

fn description(function: Function) -> String {
    let declaration = function.declaration();
    format!("{}{}", declaration.about, if declaration.dtypes == DTypes::Floats { " It takes only floats." } else { "" })
}

/// `input`, if `function` takes its dtype.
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
    fn infer(&self, function: Function, data: InputType) -> Result<ArrayType> {
        let scalar = match (data.computable()?.scalar, self.is_int) {
            (Scalar::Bool, true) => Scalar::Int64,
            (given, false) if !given.is_float() => Scalar::Float64,
            (given, _) => given,
        };
        Ok(argument_of(function, InputType { scalar, ..data })?.same())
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
