//! Elementwise operators that have three arguments or settings of their own: `where`, `clip`, `round` and `allclose`.

use super::application::Application;
use super::call::Call;
use super::elementwise::{ARRAYS, apply, argument_of};
use super::infer::{ArrayType, Inputs};
use super::operator::{DATA, Dialect, Input, input};
use super::parameters::parameters;
use super::promotion::{Kind, Number, least_float, saturate};
use super::sparse::elementwise as sparse;
use super::{Registry, launch, staging};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::{self, Element, Function, Tolerance};
use crate::layout::{Dims, Tuple, broadcast_shapes};

const CONDITION: Input = input("condition", "Any element that is not 0 is true.");
const X: Input = input("x", "The values where the condition is true.");
const Y: Input = input("y", "The values where it is false.");

pub fn declare(ops: &mut Registry) {
    declare_where(ops);

    let about = "Limits each element to a range.";
    ops.declare("clip _npi_clip _sparse_clip", about, &[DATA])
        .packed("_npi.clip(@, a_min|-inf, a_max|inf, out)")
        .infer(|_: &Clip, inputs| Ok(argument_of(Function::MxnetClip, inputs.get(0))?.same()))
        .sparse(|clip, call| sparse::unary(call, clip.a_min.get::<f64>() <= 0.0 && clip.a_max.get::<f64>() >= 0.0))
        .run(|clip, call| {
            let [low, high] = [clip.a_min, clip.a_max].map(|bound| Some(saturate(bound, call.results[0].scalar)));
            call.write(|out| launch::map_with_constants(Function::MxnetClip, [None, low, high], &[call.dense(0)?], out))
        });
    let clip = ops.declare("_numpy_clip", about, &[ARRAYS]).form_of("clip").python_by_hand("clip");
    apply(clip, |&ThreeNumbers { a, b, c }| Application { function: Function::Clip, numbers: [a, b, c] });

    ops.declare("_npi_around", "Rounds to some decimals, and a half to the even neighbour.", &[DATA])
        .packed("_npi.around(@, decimals, out)")
        .also("_numpy_round")
        .python("round")
        .infer(Round::infer)
        .sparse(|_, call| sparse::on_stored_values(call))
        .run(Round::run);

    let about = "A scalar that says whether each element of `a` is within `atol + rtol * abs(b)` of `b`.";
    ops.declare("_contrib_allclose", about, &[input("a", "The values to check."), input("b", "The reference.")])
        .also("_numpy_allclose")
        .default("equal_nan", "0")
        .python("allclose")
        .runs_on_host()
        .infer(AllClose::infer)
        .sparse(|_, call| sparse::all_close(call))
        .run(AllClose::run);
}

fn declare_where(ops: &mut Registry) {
    let select = |x, y| Application { function: Function::Where, numbers: [None, x, y] };
    let about = "`x` where the condition is true, and `y` elsewhere.";
    ops.declare("where _sparse_where", about, &[CONDITION, X, Y])
        .infer(|(), inputs| {
            let (condition, x) = (inputs.get(0).computable()?.shape, inputs.get(1).computable()?);
            ensure!(
                condition == x.shape || x.shape.get(..1) == Some(condition),
                Value,
                "condition has shape {}, but it must have that of x, {}, or one element for each row",
                Tuple(condition),
                Tuple(x.shape)
            );
            Ok(inputs.get(2).with_shape_and_dtype_of(x)?.same())
        })
        .run(|(), call| {
            let (condition, x, y) = (call.dense(0)?, call.dense(1)?, call.dense(2)?);
            let by_row: Dims = (0..x.shape().len()).map(|axis| *condition.shape().get(axis).unwrap_or(&1)).collect();
            let condition = condition.reshape(&by_row)?;
            let as_is = condition.dtype() == x.dtype();
            let condition = staging::in_dtype(&condition, if as_is { x.scalar()? } else { Scalar::Bool })?;
            call.write(|out| launch::map(Function::Where, &[&condition, x, y], out))
        });

    let numpy = ops.declare("_numpy_where", about, &[ARRAYS]).form_of("where").python_by_hand("where");
    apply(numpy.packed("_npi.where(@, @, c)").packed("_npi.where(@, b, @)"), |&ThreeNumbers { a, b, c }| Application {
        function: Function::Where,
        numbers: [a, b, c],
    });
    let np = ops.declare("_npi_where", about, &[CONDITION, X, Y]).form_of("where");
    apply(np.packed("_npi.where(@, @, @)"), move |()| select(None, None));
    let np = ops.declare("_npi_where_scalar2", about, &[CONDITION]).form_of("where");
    apply(np.packed("_npi.where(@, x, y)"), move |&Choices { x, y }| {
        let [x, y] = [x, y].map(|value| Some(Number { value: Element::new(value), kind: Kind::Typed }));
        select(x, y)
    });
}

parameters! {
    struct ThreeNumbers {
        /// The first argument, if it is a number.
        a: Option<Number> = "None",
        /// The second argument, if it is a number.
        b: Option<Number> = "None",
        /// The third argument, if it is a number.
        c: Option<Number> = "None",
    }

    struct Choices {
        /// The value where the condition is true.
        x: f32 as "double" = "0",
        /// The value where it is false.
        y: f32 as "double" = "0",
    }

    struct Clip {
        /// The lower bound.
        a_min: Element as "float",
        /// The upper bound.
        a_max: Element as "float",
    }

    struct Round {
        /// The digits to keep after the point. -1 rounds to tens.
        decimals: i64 = "0",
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

impl Round {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let data = inputs.get(0).computable()?;
        let scalar = if data.scalar == Scalar::Bool { least_float(Dialect::NumPy, data.scalar) } else { data.scalar };
        Ok(ArrayType::new(data.shape, scalar))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (data, scalar) = (call.dense(0)?, call.results[0].scalar);
        if self.decimals == 0 || self.decimals > 0 && !scalar.is_float() {
            return call.write(|out| launch::map(Function::Rint, &[data], out));
        }
        // With NumPy's factors in NumPy's type, the roundings on the way are NumPy's too.
        let working = if scalar.is_float() { kernels::working_type(scalar) } else { Scalar::Float64 };
        let power = |exponent: i64| Some(Element::new(10_f64.powf(exponent.max(0) as f64)).cast(working));
        let factors = [None, power(self.decimals), power(self.decimals.saturating_neg())];
        call.write(|out| launch::map_with_constants(Function::RoundScaled, factors, &[data], out))
    }
}

impl AllClose {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (a, b) = (inputs.get(0).computable()?, inputs.get(1).computable()?);
        match inputs.dialect() {
            Dialect::Nd => b.with_shape_and_dtype_of(a).map(|_| ArrayType::new(&[], Scalar::Uint8)),
            _ => broadcast_shapes(a.shape, b.shape).map(|_| ArrayType::new(&[], Scalar::Bool)),
        }
    }

    fn run(&self, call: &Call) -> Result<()> {
        let tolerance = Tolerance { relative: self.rtol, absolute: self.atol, equal_nan: self.equal_nan };
        let (a, b) = (call.dense(0)?, call.dense(1)?);
        let a = a.broadcast_to(&broadcast_shapes(a.shape(), b.shape())?)?;
        call.write(|out| {
            launch::on_host(&[&a, b], out, move |inputs, out| {
                let is_close = kernels::all_close(&inputs[0], &inputs[1], tolerance);
                kernels::fill(Element::new(i32::from(is_close)).cast(out.scalar()), out);
                Ok(())
            })
        })
    }
}
