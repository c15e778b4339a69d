//! The declaration of an operator, and the steps from a caller's text parameters to its rules.

use smallvec::SmallVec;

use super::call::Call;
use super::infer::{ArrayType, Inputs};
use super::parameters::{Field, Given, Parameter, Parameters};
use super::{Registry, sparse};
use crate::error::{Result, ensure};
use crate::layout::checked_size;

#[derive(Default)]
pub struct Operator {
    pub name: &'static str,
    /// The name and then the aliases, with spaces between.
    all_names: &'static str,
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
    rules: Option<Box<dyn Bind>>,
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

type Infer<P> = Box<dyn Fn(&P, &Inputs) -> Result<ArrayType> + Send + Sync>;
type Run<P> = Box<dyn Fn(&P, &Call) -> Result<()> + Send + Sync>;

/// What an operator does, given its parameters `P`.
struct Rules<P> {
    count_outputs: fn(&P, usize) -> Result<usize>,
    infer: Infer<P>,
    run: Run<P>,
    /// `None` if `run` takes sparse arrays too.
    run_sparse: Option<Run<P>>,
}

/// An operator that is being declared. Its parameters are the struct `P`.
#[must_use = "a declaration ends with `run`"]
pub struct Declaration<'a, P> {
    registry: &'a mut Registry,
    operator: Operator,
    rules: Rules<P>,
}

impl Registry {
    /// Starts to declare an operator. `names` is its name in MXNet and then its aliases, with spaces between.
    pub(super) fn declare<P: Parameters>(
        &mut self,
        names: &'static str,
        about: &str,
        inputs: &[Input],
    ) -> Declaration<'_, P> {
        let name = names.split(' ').next().unwrap_or(names);
        let mut operator =
            Operator { name, all_names: names, about: about.into(), inputs: inputs.into(), ..Operator::default() };
        P::describe(&Field::UNNAMED, &mut operator.parameters);
        let rules = Rules {
            count_outputs: |_, _| Ok(1),
            infer: Box::new(|_, inputs| Ok(inputs.get(0).same())),
            run: Box::new(|_, _| unreachable!("a declaration ends with `run`")),
            run_sparse: Some(Box::new(|_, call| sparse::run_on_dense_copies(call))),
        };
        Declaration { registry: self, operator, rules }
    }
}

impl<P: Parameters + 'static> Declaration<'_, P> {
    /// Sets the rule that checks the parameters and the inputs' shapes and dtypes, and gives those of the result.
    /// Without it, the result is like the first input.
    pub fn infer(mut self, infer: impl Fn(&P, &Inputs) -> Result<ArrayType> + Send + Sync + 'static) -> Self {
        self.rules.infer = Box::new(infer);
        self
    }

    /// Sets the rule for a call that has a sparse input or output. Without it, `run` gets dense copies.
    pub fn sparse(mut self, run: impl Fn(&P, &Call) -> Result<()> + Send + Sync + 'static) -> Self {
        self.rules.run_sparse = Some(Box::new(run));
        self
    }

    /// Ends the declaration with the rule that computes the result, through [`Call::write`]. It runs only if `infer`
    /// succeeded.
    pub fn run(self, run: impl Fn(&P, &Call) -> Result<()> + Send + Sync + 'static) {
        let rules = Rules { run: Box::new(run), ..self.rules };
        self.registry.add(Operator { rules: Some(Box::new(rules)), ..self.operator });
    }

    /// Passes sparse arrays to `run` as they are.
    pub fn takes_sparse(mut self) -> Self {
        self.rules.run_sparse = None;
        self
    }

    /// Sets the rule that gives the number of outputs, from the parameters and the number of inputs.
    pub fn outputs(mut self, count: fn(&P, usize) -> Result<usize>) -> Self {
        (self.rules.count_outputs, self.operator.has_several_outputs) = (count, true);
        self
    }

    pub fn takes_num_args(mut self) -> Self {
        self.operator.takes_num_args = true;
        self
    }

    pub fn mixes_devices(mut self) -> Self {
        self.operator.mixes_devices = true;
        self
    }

    pub fn runs_on_host(mut self) -> Self {
        self.operator.runs_on_host = true;
        self
    }

    pub fn python(mut self, name: &'static str) -> Self {
        self.operator.python.name = name;
        self
    }

    pub fn python_fixes(mut self, parameter: &'static str, expression: &'static str) -> Self {
        self.operator.python.fixed.push((parameter, expression));
        self
    }

    pub fn python_requires(mut self, parameter: &'static str) -> Self {
        self.operator.python.required.push(parameter);
        self
    }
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

/// [`Rules`], with the type of the parameters erased.
trait Bind: Send + Sync {
    fn bind(&self, given: Given, then: &mut dyn FnMut(&dyn BoundRules) -> Result<()>) -> Result<()>;
}

impl<P: Parameters> Bind for Rules<P> {
    fn bind(&self, given: Given, then: &mut dyn FnMut(&dyn BoundRules) -> Result<()>) -> Result<()> {
        then(&(self, P::parse_from(&Field::UNNAMED, given)?))
    }
}

/// [`Rules`] together with parsed parameters.
pub trait BoundRules {
    fn count_outputs(&self, inputs: usize) -> Result<usize>;
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType>;
    fn run(&self, call: &Call, has_sparse: bool) -> Result<()>;
}

impl<P> BoundRules for (&Rules<P>, P) {
    fn count_outputs(&self, inputs: usize) -> Result<usize> {
        (self.0.count_outputs)(&self.1, inputs)
    }

    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        (self.0.infer)(&self.1, inputs)
    }

    fn run(&self, call: &Call, has_sparse: bool) -> Result<()> {
        self.0.run_sparse.as_ref().filter(|_| has_sparse).unwrap_or(&self.0.run)(&self.1, call)
    }
}
