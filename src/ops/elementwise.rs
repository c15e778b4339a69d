//! The operators of the elementwise functions that kernels/elementwise/functions.rs declares, in each dialect.

use super::application::Application;
use super::brief::Formula;
use super::call::Call;
use super::declaration::{Declaration, first_name};
use super::infer::{ArrayType, InputType, Inputs};
use super::operator::{DATA, Input, LHS, RHS, input_list};
use super::parameters::{Parameters, parameters};
use super::promotion::Number;
use super::sparse::elementwise as sparse;
use super::{Registry, launch};
use crate::dtype::Scalar;
use crate::error::Result;
use crate::kernels::{Constants, DTypes, Element, Function};
use crate::layout::broadcast_shapes;

pub const ARRAYS: Input = input_list("data", "The arguments that are not numbers, in order.");

pub fn declare(ops: &mut Registry) {
    let first = ops.operators.len();
    for &function in Function::ALL {
        let operators = &function.declaration().operators;
        match function.arity() {
            _ if operators.operator.is_empty() => {}
            1 => declare_unary(ops, function),
            _ => declare_binary(ops, function),
        }
        if !operators.np.is_empty() {
            declare_np(ops, function);
        }
        if !operators.python.is_empty() {
            declare_numpy(ops, function);
        }
    }
    ops.operators[first..].iter_mut().for_each(|operator| operator.is_function = true);
}

/// Ends the declaration of an operator that follows NumPy's or `mx.np`'s dtypes.
pub fn apply<P: Parameters + 'static>(
    declaration: Declaration<P>,
    application: impl Fn(&P) -> Application + Copy + Send + Sync + 'static,
) {
    declaration
        .infer(move |parameters, inputs| application(parameters).infer(inputs))
        .formula(move |parameters, inputs, _| application(parameters).formula(inputs))
        .sparse(move |parameters, call| application(parameters).run_sparse(call))
        .run(move |parameters, call| application(parameters).run(call));
}

/// The package's operator. Of a function of two arguments, either may be a number.
fn declare_numpy(ops: &mut Registry, function: Function) {
    let (about, python) = (function.declaration().about, function.declaration().operators.python);
    let name = &format!("_numpy_{python}");
    if function.arity() == 1 {
        let declaration = ops.declare(name, about, &[DATA]).python(python);
        return apply(declaration, move |()| Application { function, numbers: [None; 3] });
    }
    let declaration = ops.declare(name, about, &[ARRAYS]);
    apply(declaration.python(python), move |&TwoNumbers { a, b }| Application { function, numbers: [a, b, None] });
}

/// `_npi_add`, `_npi_add_scalar` and so on, which serve the packed function `_npi.add`.
fn declare_np(ops: &mut Registry, function: Function) {
    let (about, operators) = (function.declaration().about, &function.declaration().operators);
    let stem = &first_name(operators.np)["_npi_".len()..];
    let on_arrays = move |(): &()| Application { function, numbers: [None; 3] };
    if function.arity() == 1 {
        let stems = operators.np.split(' ').filter_map(|name| name.strip_prefix("_npi_"));
        let declaration = ops.declare(operators.np, about, &[DATA]);
        return apply(stems.fold(declaration, |with, stem| with.packed(format!("_npi.{stem}(@, out)"))), on_arrays);
    }
    apply(ops.declare(operators.np, about, &[LHS, RHS]).packed(format!("_npi.{stem}(@, @, out)")), on_arrays);

    let number = |with: &WithScalar| Some(Number::from_mxnet(with.scalar, with.is_int));
    let mut with_scalar = ops.declare(&format!("_npi_{stem}_scalar"), &with_number(about, 1), &[DATA]);
    with_scalar = with_scalar.packed(format!("_npi.{stem}(@, scalar, out)"));
    if let Some(swapped) = operators.swapped {
        let stem = &first_name(swapped.declaration().operators.np)["_npi_".len()..];
        with_scalar = with_scalar.packed(format!("_npi.{stem}(scalar, @, out)"));
    }
    apply(with_scalar, move |with| Application { function, numbers: [None, number(with), None] });
    if operators.swapped.is_none() {
        let reversed = ops.declare(&format!("_npi_r{stem}_scalar"), &with_number(about, 0), &[DATA]);
        apply(reversed.packed(format!("_npi.{stem}(scalar, @, out)")), move |with| Application {
            function,
            numbers: [number(with), None, None],
        });
    }
}

/// The description of a function of `lhs` and `rhs`, for an operator whose argument at `position` is a number.
fn with_number(about: &str, position: usize) -> String {
    let [lhs, rhs] = if position == 0 { ["scalar", "data"] } else { ["data", "scalar"] };
    about.replace("lhs", lhs).replace("rhs", rhs)
}

fn declare_unary(ops: &mut Registry, function: Function) {
    let (declaration, keeps_zeros) = (function.declaration(), function.evaluate(&[0.0]) == 0.0);
    ops.declare(declaration.operators.operator, &description(function), &[DATA])
        .infer(move |(), inputs| Ok(argument_of(function, inputs.get(0))?.same()))
        .formula(move |(), _, _| Some(Formula::Map(function, [None; 3])))
        .sparse(move |(), call| sparse::unary(call, keeps_zeros))
        .run(move |(), call| call.write(|out| launch::map(function, &[call.dense(0)?], out)));
}

fn declare_binary(ops: &mut Registry, function: Function) {
    let (about, names) = (&description(function), &function.declaration().operators);
    let formula = move |(): &(), _: &Inputs, _| Some(Formula::Map(function, [None; 3]));
    let run =
        move |(): &(), call: &Call| call.write(|out| launch::map(function, &[call.dense(0)?, call.dense(1)?], out));

    ops.declare(names.operator, about, &[LHS, RHS])
        .infer(move |(), inputs| {
            let lhs = argument_of(function, inputs.get(0))?;
            let rhs = inputs.get(1).with_dtype_of(lhs)?;
            let shape =
                if lhs.shape.iter().eq(rhs.shape) { lhs.shape } else { &broadcast_shapes(lhs.shape, rhs.shape)? };
            Ok(lhs.with_shape(shape))
        })
        .formula(formula)
        .sparse(move |(), call| sparse::broadcast(call, function))
        .run(run);

    if !names.same_shape.is_empty() {
        ops.declare(names.same_shape, &format!("For inputs of one shape: {about}"), &[LHS, RHS])
            .infer(move |(), inputs| {
                Ok(inputs.get(1).with_shape_and_dtype_of(argument_of(function, inputs.get(0))?)?.same())
            })
            .formula(formula)
            .sparse(move |(), call| sparse::same_shape(call, function))
            .run(run);
    }

    for (names, position) in [(names.scalar, 1), (names.scalar_first, 0)] {
        if names.is_empty() {
            continue;
        }
        ops.declare(names, &with_number(about, position), &[DATA])
            .infer(move |number: &WithScalar, inputs| number.infer(function, inputs.get(0)))
            .formula(move |number, _, result| Some(Formula::Map(function, number.at(position, result))))
            .sparse(move |number, call| match position {
                0 => sparse::unary(call, false),
                _ => sparse::with_scalar(call, function, number.scalar),
            })
            .run(move |number, call| {
                let constants = number.at(position, call.results[0].scalar);
                call.write(|out| launch::map_with_constants(function, constants, &[call.dense(0)?], out))
            });
    }
}

fn description(function: Function) -> String {
    let declaration = function.declaration();
    format!("{}{}", declaration.about, if declaration.dtypes == DTypes::Floats { " It takes only floats." } else { "" })
}

/// `input`, if `function` takes its dtype.
pub fn argument_of(function: Function, input: InputType) -> Result<InputType> {
    match function.declaration().dtypes {
        DTypes::All => input.computable(),
        DTypes::Numbers => input.numeric(),
        DTypes::Floats => input.floating(),
        DTypes::Integers => input.integral(),
    }
}

parameters! {
    struct WithScalar {
        /// The number.
        scalar: Element = "1",
        /// If false, an integer or bool input gives float64.
        is_int: bool = "1",
    }

    struct TwoNumbers {
        /// The first argument, if it is a number.
        a: Option<Number> = "None",
        /// The second argument, if it is a number.
        b: Option<Number> = "None",
    }
}

impl WithScalar {
    /// The number in the result's dtype, as the function's argument at `position`.
    fn at(&self, position: usize, result: Scalar) -> Constants {
        std::array::from_fn(|index| (index == position).then(|| self.scalar.cast(result)))
    }

    fn infer(&self, function: Function, data: InputType) -> Result<ArrayType> {
        let scalar = match (data.computable()?.scalar, self.is_int) {
            (Scalar::Bool, true) => Scalar::Int64,
            (given, false) if !given.is_float() => Scalar::Float64,
            (given, _) => given,
        };
        Ok(argument_of(function, InputType { scalar, ..data })?.same())
    }
}
