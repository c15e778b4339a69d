//! A declared operator, and the steps from a caller's parameters to its rules.

use std::sync::Arc;

use smallvec::SmallVec;

use super::brief::Formula;
use super::call::Call;
use super::infer::{ArrayType, Inputs};
use super::parameters::{self, Arguments, Parameter, Values};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::layout::checked_size;

/// Whose rules an operator follows where libraries disagree, as on dtypes. The start of its name tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// MXNet's `mx.nd`.
    #[default]
    Nd,
    /// MXNet 2.0's `mx.np`, whose names start with `_npi_`, `_npx_` or `_np_`.
    Np,
    /// NumPy 2, for our Python package. The names start with `_numpy_`.
    NumPy,
}

impl Dialect {
    pub(super) fn of(name: &str) -> Self {
        match name {
            _ if name.starts_with("_numpy_") => Self::NumPy,
            _ if name.starts_with("_np") => Self::Np,
            _ => Self::Nd,
        }
    }
}

#[derive(Clone, Default)]
pub struct Operator {
    pub name: String,
    /// The name and then the aliases, with spaces between.
    pub(super) all_names: String,
    pub dialect: Dialect,
    /// The name of the operator that this one is another dialect's form of, or else its own.
    pub family: String,
    pub about: String,
    pub inputs: Vec<Input>,
    pub parameters: Vec<Parameter>,
    /// Whether a caller may state the number of inputs in the parameter `num_args`.
    pub takes_num_args: bool,
    /// Whether the inputs may be on different devices.
    pub(super) mixes_devices: bool,
    /// Whether a call on GPU arrays waits for them and works on the host.
    pub runs_on_host: bool,
    /// Whether a call waits for some input on the host too, because it needs the values.
    pub(super) waits: bool,
    pub has_several_outputs: bool,
    /// Whether a call on small arrays may be one [`Formula`].
    pub has_formula: bool,
    /// Whether it follows from a declaration in kernels/elementwise/functions.rs, with which the docs list it.
    pub is_function: bool,
    #[cfg_attr(not(test), expect(dead_code, reason = "only `make generate` reads it"))]
    pub python: Python,
    /// The signatures of the packed functions that run it. compat/mxnet2/packed.c gives their syntax.
    #[cfg_attr(not(test), expect(dead_code, reason = "only `make generate` reads it"))]
    pub packed: Vec<String>,
    /// `None` only until the declaration ends.
    pub(super) rules: Option<Arc<dyn Bind>>,
}

#[derive(Clone, Copy)]
pub struct Input {
    pub name: &'static str,
    pub about: &'static str,
    /// Whether this input stands for one array or more. It is then the only one.
    pub is_list: bool,
    /// Whether a call may leave this input out. It is then the last.
    pub is_optional: bool,
}

pub const fn input(name: &'static str, about: &'static str) -> Input {
    Input { name, about, is_list: false, is_optional: false }
}

pub const fn input_list(name: &'static str, about: &'static str) -> Input {
    Input { is_list: true, ..input(name, about) }
}

pub const fn optional_input(name: &'static str, about: &'static str) -> Input {
    Input { is_optional: true, ..input(name, about) }
}

pub const DATA: Input = input("data", "The input.");
pub const LHS: Input = input("lhs", "The first input.");
pub const RHS: Input = input("rhs", "The second input.");

/// What `make generate` needs to write an operator's Python wrapper.
#[derive(Clone, Default)]
pub struct Python {
    /// The function's name, after its module's if that is not `operators`. Empty for no wrapper.
    pub name: String,
    #[cfg_attr(not(test), expect(dead_code, reason = "only `make generate` reads it"))]
    pub is_by_hand: bool,
    /// Parameters that the wrapper does not take, each with the Python expression that it passes.
    pub fixed: Vec<(&'static str, &'static str)>,
    /// Parameters that have a default in MXNet and none in the wrapper.
    pub required: Vec<&'static str>,
}

impl Operator {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all_names.split(' ')
    }

    /// Reads a caller's parameters, checks the number of inputs, and calls `then` with the operator bound to them.
    ///
    /// The parameters live on the stack, so a call allocates nothing.
    #[inline(always)]
    pub fn bind(&self, inputs: usize, given: Values, mut then: impl FnMut(Bound) -> Result<()>) -> Result<()> {
        parameters::check_names(given, &self.parameters, self.takes_num_args)?;
        if self.inputs.iter().any(|input| input.is_list) {
            ensure!(inputs > 0, Value, "there are no inputs; it takes one or more");
            let stated = parameters::find(given, "num_args").map(|value| parameters::convert("num_args", value));
            let stated = stated.unwrap_or(Ok(None))?.unwrap_or(inputs as i64);
            ensure!(stated == inputs as i64, Value, "num_args is {stated}, but there are {inputs} inputs");
        } else {
            let names = || self.inputs.iter().map(|input| input.name).collect::<Vec<_>>().join(", ");
            let count = self.inputs.len();
            let is_left_out = inputs + 1 == count && self.inputs[inputs].is_optional;
            ensure!(
                inputs == count || is_left_out,
                Value,
                "num_inputs is {inputs}, but it takes {count} ({})",
                names()
            );
        }
        let rules = self.rules.as_ref().expect("a declared operator");
        rules.bind(Arguments::new(&self.parameters, given), &mut |rules| {
            let outputs = if self.has_several_outputs { rules.count_outputs(inputs)? } else { 1 };
            then(Bound { operator: self, rules, outputs })
        })
    }
}

/// An operator with the parameters of one call.
#[derive(Clone, Copy)]
pub struct Bound<'a> {
    pub operator: &'a Operator,
    pub(super) rules: &'a dyn BoundRules,
    /// The number of outputs.
    pub outputs: usize,
}

impl Bound<'_> {
    /// The shape and dtype of each output. It needs no arrays.
    ///
    /// `given_output` describes an output that the caller supplies, from which a few operators take their result's.
    pub fn infer<'a>(
        &self,
        inputs: &'a [ArrayType<&'a [i64]>],
        given_output: impl Fn(usize) -> Result<Option<ArrayType<&'a [i64]>>>,
    ) -> Result<SmallVec<[ArrayType; 1]>> {
        let mut results = SmallVec::new();
        for output in 0..self.outputs {
            let inputs = Inputs { operator: self.operator, types: inputs, output, given_output: given_output(output)? };
            let result = self.rules.infer(&inputs)?;
            checked_size(&result.shape)?;
            results.push(result);
        }
        Ok(results)
    }
}

/// An operator's rules, with the type of their parameters erased.
pub trait Bind: Send + Sync {
    fn bind(&self, arguments: Arguments, then: &mut dyn FnMut(&dyn BoundRules) -> Result<()>) -> Result<()>;
}

/// An operator's rules, together with parsed parameters.
pub trait BoundRules {
    fn count_outputs(&self, inputs: usize) -> Result<usize>;
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType>;
    fn formula(&self, inputs: &Inputs, result: Scalar) -> Option<Formula>;
    fn run(&self, call: &Call, has_sparse: bool) -> Result<()>;
}
