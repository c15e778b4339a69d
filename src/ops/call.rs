//! One call of an operator on arrays: the checks before its rule runs, and how the rule writes an output.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::in_place::Lock;
use super::infer::{ArrayType, InputName, InputType};
use super::operator::{Bound, Dialect};
use super::promotion::casts_within_kind;
use super::sparse::copies::convert_into;
use crate::context::{Context, DeviceType};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::layout::Tuple;
use crate::ndarray::{Array, Dense, NDArray};

impl Bound<'_> {
    /// Runs or queues the operator. An output that is a none array gets filled.
    pub fn invoke(self, inputs: &[&NDArray], outputs: &[&NDArray]) -> Result<()> {
        let has_sparse = inputs.iter().chain(outputs).any(is_sparse);
        let run = || self.infer_and_run(inputs, outputs, has_sparse);
        let Some(lock) = outputs.first().and_then(|output| Lock::of(output, inputs)) else { return run() };
        // Dense work on the host is queued behind callback tasks. All other work waits for them.
        let is_on_gpu = |array: &&NDArray| array.get().is_some_and(|array| array.context().is_gpu());
        let waits = has_sparse || self.operator.waits || inputs.iter().any(is_on_gpu);
        if waits { lock.hold_while_waiting(run) } else { lock.hold(run) }
    }

    fn infer_and_run(self, inputs: &[&NDArray], outputs: &[&NDArray], has_sparse: bool) -> Result<()> {
        let (mut arrays, mut types) = (SmallVec::<[&Array; 4]>::new(), SmallVec::<[_; 4]>::new());
        for (index, input) in inputs.iter().enumerate() {
            let name = |index| InputName(self.operator, index);
            let input = input.array().map_err(|error| error.about(name(index)))?;
            if index > 0 && !self.operator.mixes_devices {
                let (here, there, name, first) = (input.context(), arrays[0].context(), name(index), name(0));
                ensure!(
                    here.is_accessible_from(there),
                    Value,
                    "{name} is on {here}, but {first} is on {there}; move one with _copyto or as_in_context"
                );
            }
            arrays.push(input);
            types.push(type_of(input)?);
        }
        let results = self.infer(&types, |index| outputs[index].get().map(type_of).transpose())?;
        let call = Call { bound: self, inputs: &arrays, types: &types, outputs, results: &results };
        match call.output_to_cast_into() {
            None => self.rules.run(&call, has_sparse),
            Some((out, scalar)) => {
                call.with_results(&[ArrayType::new(&results[0].shape, scalar)]).check_output(0, out, call.context())?;
                convert_into(&call.new_result(results[0].scalar, |call| self.rules.run(call, has_sparse))?, out)
            }
        }
    }
}

fn is_sparse(array: &&NDArray) -> bool {
    matches!(array.get(), Some(Array::Sparse(_)))
}

fn type_of(array: &Array) -> Result<ArrayType<&[i64]>> {
    Ok(ArrayType { shape: array.shape(), scalar: array.dtype().scalar()? })
}

/// The arrays of a call that passed its operator's `infer` rule.
pub struct Call<'a> {
    bound: Bound<'a>,
    pub inputs: &'a [&'a Array],
    types: &'a [ArrayType<&'a [i64]>],
    /// An output that the caller did not give is a none array.
    pub outputs: &'a [&'a NDArray],
    /// The shape and dtype that `infer` gave for each output.
    pub results: &'a [ArrayType],
}

impl<'a> Call<'a> {
    /// The input's name, shape and dtype, as the `infer` rule saw them.
    pub fn input_type(&self, index: usize) -> InputType<'a> {
        let ArrayType { shape, scalar } = self.types[index];
        InputType { name: InputName(self.bound.operator, index), shape, scalar }
    }

    pub fn dialect(&self) -> Dialect {
        self.bound.operator.dialect
    }

    pub fn has_sparse(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input, Array::Sparse(_))) || self.outputs.iter().any(is_sparse)
    }

    /// The only output and its dtype, if NumPy would cast the result into it, as in `a += b`.
    fn output_to_cast_into(&self) -> Option<(&'a Array, Scalar)> {
        let ([out], [result], [_, ..], Dialect::Np | Dialect::NumPy) =
            (self.outputs, self.results, self.inputs, self.dialect())
        else {
            return None;
        };
        let (out, scalar) = (out.get()?, out.get()?.dtype().scalar().ok()?);
        (scalar != result.scalar && casts_within_kind(result.scalar, scalar)).then_some((out, scalar))
    }

    /// The same call with other results than `infer` gave, for a rule that learns their shape from the data.
    pub fn with_results<'b>(&'b self, results: &'b [ArrayType]) -> Call<'b> {
        Call { results, ..*self }
    }

    /// Has `rule` compute the only result in the dtype `scalar`, and returns that new array. It leaves the output alone.
    pub fn new_result(&self, scalar: Scalar, rule: impl FnOnce(&Call) -> Result<()>) -> Result<Array> {
        let (result, results) = (NDArray::default(), [ArrayType::new(&self.results[0].shape, scalar)]);
        rule(&Call { outputs: &[&result], results: &results, ..*self })?;
        result.array().cloned()
    }

    pub fn dense(&self, index: usize) -> Result<&'a Dense> {
        self.inputs[index].dense()
    }

    /// A dense input, or a copy if it overlaps an output. For a rule that reads it after it has begun to write.
    pub fn apart_from_output(&self, index: usize) -> Result<Cow<'a, Dense>> {
        let input = self.dense(index)?;
        let overlaps = |out: &&NDArray| matches!(out.get(), Some(Array::Dense(out)) if out.may_overlap(input));
        match self.outputs.iter().any(overlaps) {
            true => input.duplicate(input.context()).map(Cow::Owned),
            false => Ok(Cow::Borrowed(input)),
        }
    }

    /// [`Self::apart_from_output`] of every input.
    pub fn all_apart_from_output(&self) -> Result<SmallVec<[Cow<'a, Dense>; 4]>> {
        (0..self.inputs.len()).map(|index| self.apart_from_output(index)).collect()
    }

    /// Where a new output goes: to the first input's device. As in MXNet, it is not pinned or shared.
    pub fn context(&self) -> Context {
        plain(self.inputs[0].context())
    }

    /// Runs the operator's dense rule on other arrays, with the same parameters.
    pub fn rerun(&self, inputs: &[&NDArray], outputs: &[&NDArray]) -> Result<()> {
        self.bound.infer_and_run(inputs, outputs, false)
    }

    /// Has `compute` write the only output: the given array once it is checked, or a new one.
    pub fn write(&self, compute: impl FnOnce(&Dense) -> Result<()>) -> Result<()> {
        self.write_output(0, self.context(), compute)
    }

    /// As [`Self::write`], where `compute` takes several steps.
    pub fn write_in_steps(&self, compute: impl FnOnce(&Dense) -> Result<()>) -> Result<()> {
        self.write(|out| self.in_steps(out, compute))
    }

    /// Has `compute` write the only output, `out`, in several steps.
    ///
    /// A failure could stop the steps halfway, and no single step overwrites a poisoned output. So unless all the
    /// arrays are idle, the steps write a temporary array, which is then copied.
    pub fn in_steps(&self, out: &Dense, compute: impl FnOnce(&Dense) -> Result<()>) -> Result<()> {
        let is_idle = |array: &Array| array.values().storage().var().is_known_idle();
        if self.outputs[0].get().is_none_or(|out| is_idle(out) && self.inputs.iter().copied().all(is_idle)) {
            return compute(out);
        }
        out.copy_from(&new_array(out.shape(), out.scalar()?, out.context(), compute)?)
    }

    /// As [`Self::write`], for any output and context. A new output is kept only if `compute` succeeds.
    pub fn write_output(
        &self,
        index: usize,
        context: Context,
        compute: impl FnOnce(&Dense) -> Result<()>,
    ) -> Result<()> {
        // Behind `dyn`, the rest is compiled once and not for every operator.
        let mut compute = Some(compute);
        self.write_erased(index, context, &mut |out| compute.take().expect("a single call")(out))
    }

    fn write_erased(
        &self,
        index: usize,
        context: Context,
        compute: &mut dyn FnMut(&Dense) -> Result<()>,
    ) -> Result<()> {
        let (output, result) = (self.outputs[index], &self.results[index]);
        if let Some(out) = output.get() {
            self.check_output(index, out, context)?;
            return compute(out.dense()?);
        }
        let new = Dense::empty(&result.shape, result.scalar, context)?;
        new.storage().produce(|| compute(&new))?;
        // Another thread may have filled the none array meanwhile, which makes it a given output after all.
        output.fill(Array::Dense(new)).or_else(|new| {
            self.check_output(index, output.array()?, context)?;
            output.dense()?.copy_from(new.dense()?)
        })
    }

    /// Checks every given output, for a rule that must not write one if another is wrong.
    pub fn check_outputs(&self) -> Result<()> {
        let mut given = self.outputs.iter().enumerate().filter_map(|(index, out)| Some((index, out.get()?)));
        given.try_for_each(|(index, out)| self.check_output(index, out, self.context()))
    }

    /// Checks that a given output can take a result that is computed on `context`.
    pub fn check_output(&self, index: usize, out: &Array, context: Context) -> Result<()> {
        let (ArrayType { shape, scalar }, dtype, there) = (&self.results[index], out.dtype(), out.context());
        let (found, wanted) = (Tuple(out.shape()), Tuple(shape));
        ensure!(found.0.iter().eq(shape), Value, "the output has shape {found}, but the result has {wanted}");
        let remedy = "give it that dtype, or let the call make a new array";
        ensure!(dtype == (*scalar).into(), Type, "the output has dtype {dtype}, but the result has {scalar}; {remedy}");
        ensure!(there.is_accessible_from(context), Value, "the output is on {there}, but the inputs are on {context}");
        match out {
            Array::Dense(out) => out.check_writable().map_err(|error| error.about("the output")),
            Array::Sparse(_) => Ok(()),
        }
    }
}

/// A temporary array on the device of `context`, which `compute` writes whole.
pub fn new_array(
    shape: &[i64],
    scalar: Scalar,
    context: Context,
    compute: impl FnOnce(&Dense) -> Result<()>,
) -> Result<Dense> {
    let array = Dense::empty(shape, scalar, plain(context))?;
    array.storage().produce(|| compute(&array)).map(|()| array)
}

/// A new host array that starts with these bytes, and has zeros after them.
#[cfg(feature = "models")]
pub fn array_of_bytes(shape: &[i64], scalar: Scalar, bytes: &[u8]) -> Result<Dense> {
    new_array(shape, scalar, Context::CPU, |array| {
        crate::ndarray::with_bytes(&[], &[array], |_, mut array| {
            let (given, rest) = array[0].split_at_mut(bytes.len());
            given.copy_from_slice(bytes);
            rest.fill(0);
            Ok(())
        })
    })
}

/// The same device, with pinned and shared host memory taken as ordinary.
pub fn plain(context: Context) -> Context {
    Context { device_type: if context.is_gpu() { DeviceType::Gpu } else { DeviceType::Cpu }, ..context }
}
