//! A declared operator, and the steps from a caller's text parameters to its rules.

use smallvec::SmallVec;

use super::call::Call;
use super::infer::{ArrayType, Inputs};
use super::parameters::{Given, Parameter};
use crate::error::{Result, ensure};
use crate::layout::checked_size;

#[derive(Default)]
pub struct Operator {
    pub name: &'static str,
    /// The name and then the aliases, with spaces between.
    pub(super) all_names: &'static str,
    pub about: String,
    pub inputs: Vec<Input>,
    pub parameters: Vec<Parameter>,
    /// Whether a caller may state the number of inputs in the parameter `num_args`.
    pub takes_num_args: bool,
    /// Whether the inputs may be on different devices.
    pub(super) mixes_devices: bool,
    /// Whether a call on GPU arrays waits for them and works on the host.
    pub runs_on_host: bool,
    pub has_several_outputs: bool,
    pub python: Python,
    /// `None` only until the declaration ends.
    pub(super) rules: Option<Box<dyn Bind>>,
}

#[derive(Clone, Copy)]
pub struct Input {
    pub name: &'static str,
    pub about: &'static str,
    /// Whether this input stands for one array or more. It is then the only one.
    pub is_list: bool,
}

pub const fn input(name: &'static str, about: &'static str) -> Input {
    Input { name, about, is_list: false }
}

pub const fn input_list(name: &'static str, about: &'static str) -> Input {
    Input { name, about, is_list: true }
}

pub const DATA: Input = input("data", "The input.");
pub const LHS: Input = input("lhs", "The first input.");

/// What `make generate` needs to write an operator's Python wrapper.
#[derive(Default)]
pub struct Python {
    /// The function's name, after its module's if that is not `operators`. Empty for no wrapper.
    pub name: &'static str,
    /// Parameters that the wrapper does not take, each with the Python expression that it passes.
    pub fixed: Vec<(&'static str, &'static str)>,
    /// Parameters that have a default in MXNet and none in the wrapper.
    pub required: Vec<&'static str>,
}

impl Operator {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.all_names.split(' ')
    }

    /// Parses a caller's parameters, checks the number of inputs, and calls `then` with the operator bound to them.
    ///
    /// The parsed parameters live on the stack, so a call allocates nothing.
    pub fn bind(&self, inputs: usize, given: Given, then: &mut dyn FnMut(Bound) -> Result<()>) -> Result<()> {
        given.check_names(&self.parameters, self.takes_num_args)?;
        if self.inputs.iter().any(|input| input.is_list) {
            ensure!(inputs > 0, Value, "there are no inputs; it takes one or more");
            let stated = given.parse::<Option<i64>>("num_args", Some("None"))?.unwrap_or(inputs as i64);
            ensure!(stated == inputs as i64, Value, "num_args is {stated}, but there are {inputs} inputs");
        } else {
            let names = || self.inputs.iter().map(|input| input.name).collect::<Vec<_>>().join(", ");
            let count = self.inputs.len();
            ensure!(inputs == count, Value, "num_inputs is {inputs}, but it takes {count} ({})", names());
        }
        self.rules
            .as_ref()
            .expect("a declared operator")
            .bind(given, &mut |rules| then(Bound { operator: self, rules, outputs: rules.count_outputs(inputs)? }))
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
    fn bind(&self, given: Given, then: &mut dyn FnMut(&dyn BoundRules) -> Result<()>) -> Result<()>;
}

/// An operator's rules, together with parsed parameters.
pub trait BoundRules {
    fn count_outputs(&self, inputs: usize) -> Result<usize>;
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType>;
    fn run(&self, call: &Call, has_sparse: bool) -> Result<()>;
}
