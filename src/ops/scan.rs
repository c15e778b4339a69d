//! Operators whose results depend on a whole line of the input: cumulative sums, and softmax.

use super::call::Call;
use super::infer::{ArrayType, Inputs, check_computable, check_float};
use super::operator::{DATA, Dialect, input, optional_input};
use super::parameters::parameters;
use super::promotion::{least_float, of_total};
use super::{Registry, launch, staging};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::{self, working_type};
use crate::layout::{Dims, Tuple};

pub fn declare(ops: &mut Registry) {
    ops.declare("_npi_cumsum cumsum", "The running sums along an axis.", &[input("a", "The input.")])
        .packed("_npi.cumsum(@, axis, dtype, out)")
        .also("_numpy_cumsum")
        .python("cumsum")
        .runs_on_host()
        .infer(Cumsum::infer)
        .run(Cumsum::run);

    let length = optional_input("length", "With use_length, how many elements of each line count. The others give 0.");
    for ([names, numpy, python], inputs, about, takes_log) in [
        (["softmax _npx_softmax", "_numpy_softmax", "softmax"], &[DATA, length][..], "Normalised exponentials.", false),
        (["log_softmax _npx_log_softmax", "_numpy_log_softmax", "log_softmax"], &[DATA], "`log(softmax(data))`", true),
    ] {
        ops.declare(names, about, inputs)
            .packed(format!("_npx.{python}(*, axis, temperature, use_length, dtype)"))
            .also(numpy)
            .python(python)
            .python_fixes("use_length", "None")
            .runs_on_host()
            .infer(Softmax::infer)
            .run(move |softmax, call| softmax.run(call, 1.0, takes_log));
    }
    ops.declare("softmin", "`softmax(-data)`", &[DATA])
        .runs_on_host()
        .infer(Softmax::infer)
        .run(|softmax, call| softmax.run(call, -1.0, false));
}

parameters! {
    struct Cumsum {
        /// The axis to add along. None flattens the input.
        axis: Option<i64> = "None",
        /// The dtype of the result. None follows from the input's.
        dtype: Option<Scalar> = "None",
    }

    struct Softmax {
        /// The axis along which the results add up to 1.
        axis: i64 = "-1",
        /// The input is first divided by this.
        temperature: Option<f64> = "None",
        /// The dtype of the result. None follows from the input's.
        dtype: Option<Scalar> = "None",
        /// Whether the input length is given.
        use_length: Option<bool> = "0",
    }
}

impl Cumsum {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let data = inputs.get(0).computable()?;
        let scalar = check_computable(self.dtype.unwrap_or(of_total(inputs.dialect(), data.scalar)), "the output")?;
        Ok(ArrayType { shape: data.flattened_unless(self.axis)?.0, scalar })
    }

    fn run(&self, call: &Call) -> Result<()> {
        let ((shape, axis), scalar) = (call.input_type(0).flattened_unless(self.axis)?, call.results[0].scalar);
        let (data, working) =
            (staging::in_dtype(call.dense(0)?, scalar)?.reshape_or_copy(&shape)?, working_type(scalar));
        call.write(|out| staging::along_axis(axis, (&data, working), (out, working), kernels::cumulative_sum))
    }
}

impl Softmax {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let data = if inputs.dialect() == Dialect::Nd { inputs.get(0).floating() } else { inputs.get(0).computable() }?;
        let temperature = self.temperature.unwrap_or(1.0);
        ensure!(temperature != 0.0 && temperature.is_finite(), Value, "temperature cannot be {temperature}");
        let (axis, has_length) = (data.axis(self.axis)?, inputs.len() == 2);
        ensure!(has_length == (self.use_length == Some(true)), Value, "use_length and the input length go together");
        if has_length {
            let (found, mut wanted) = (Tuple(inputs.get(1).computable()?.shape), Dims::from_slice(data.shape));
            wanted.remove(axis);
            let fits = found.0 == &wanted[..] || wanted.is_empty() && found.0 == [1];
            ensure!(fits, Value, "length has shape {found}, but it must have {}", Tuple(&wanted));
        }
        let scalar = self.dtype.unwrap_or(least_float(inputs.dialect(), data.scalar));
        Ok(ArrayType::new(data.shape, check_float(scalar, "the output")?))
    }

    fn run(&self, call: &Call, sign: f64, takes_log: bool) -> Result<()> {
        let softmax = kernels::Softmax { temperature: sign * self.temperature.unwrap_or(1.0), takes_log };
        let is_wide = [call.input_type(0).scalar, call.results[0].scalar].contains(&Scalar::Float64);
        let (axis, working) =
            (call.input_type(0).axis(self.axis)?, if is_wide { Scalar::Float64 } else { Scalar::Float32 });
        let data = staging::with_axis_last(call.dense(0)?, axis)?;
        let mut inputs = vec![staging::packed(&data, working)?];
        if call.inputs.len() == 2 {
            inputs.push(staging::packed(call.dense(1)?, Scalar::Int64)?);
        }
        call.write(|out| {
            staging::write_packed(&staging::with_axis_last(out, axis)?, working, |out| {
                let inputs: Vec<_> = inputs.iter().map(|input| &**input).collect();
                launch::on_host(&inputs, out, move |inputs, out| softmax.apply(&inputs[0], inputs.get(1), out))
            })
        })
    }
}
