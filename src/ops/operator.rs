//! The declaration of an operator, and the steps from a caller's text parameters to its rules.

use smallvec::SmallVec;

use super::call::Call;
use super::infer::{ArrayType, Inputs};
use super::parameters::{Field, Given, Parameter, Parameters};
use super::sparse;
use crate::error::{Result, ensure};
use crate::layout::checked_size;

/// An operator. `R` is [`Rules`] while it is being declared, and the type of its parameters is erased afterwards.
#[cfg_attr(not(test), expect(dead_code, reason = "only `make generate` reads some fields"))]
pub struct Operator<R: ?Sized = dyn Bind> {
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
    rules: R,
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
pub struct Rules<P> {
    count_outputs: fn(&P, usize) -> Result<usize>,
    infer: Infer<P>,
    run: Run<P>,
    /// `None` if `run` takes sparse arrays too.
    run_sparse: Option<Run<P>>,
}

impl<P: Parameters> Operator<Rules<P>> {
    /// Declares an operator. `names` is its name in MXNet and then its aliases, with spaces between.
    ///
    /// `infer` checks the parameters and the inputs' shapes and dtypes, and gives those of the result. `run` is called
    /// only if `infer` succeeded, and computes the result with [`Call::write`]. It gets dense copies of sparse arrays.
    pub fn new(
        names: &'static str,
        about: impl Into<String>,
        inputs: &[Input],
        infer: impl Fn(&P, &Inputs) -> Result<ArrayType> + Send + Sync + 'static,
        run: impl Fn(&P, &Call) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let mut parameters = Vec::new();
        P::describe(&Field::UNNAMED, &mut parameters);
        let run_sparse: Run<P> = Box::new(|_, call| sparse::run_on_dense_copies(call));
        let (infer, run) = (Box::new(infer), Box::new(run));
        Self {
            name: names.split(' ').next().unwrap_or(names),
            all_names: names,
            about: about.into(),
            inputs: inputs.into(),
            parameters,
            takes_num_args: false,
            mixes_devices: false,
            runs_on_host: false,
            has_several_outputs: false,
            python: Python::default(),
            rules: Rules { count_outputs: |_, _| Ok(1), infer, run, run_sparse: Some(run_sparse) },
        }
    }

    /// Sets the rule for a call that has a sparse input or output.
    pub fn sparse(mut self, run: impl Fn(&P, &Call) -> Result<()> + Send + Sync + 'static) -> Self {
        self.rules.run_sparse = Some(Box::new(run));
        self
    }

    /// Passes sparse arrays to `run` as they are.
    pub fn takes_sparse(mut self) -> Self {
        self.rules.run_sparse = None;
        self
    }

    /// Sets the rule that gives the number of outputs, from the parameters and the number of inputs.
    pub fn outputs(mut self, count: fn(&P, usize) -> Result<usize>) -> Self {
        self.rules.count_outputs = count;
        Self { has_several_outputs: true, ..self }
    }

    pub fn takes_num_args(self) -> Self {
        Self { takes_num_args: true, ..self }
    }

    pub fn mixes_devices(self) -> Self {
        Self { mixes_devices: true, ..self }
    }

    pub fn runs_on_host(self) -> Self {
        Self { runs_on_host: true, ..self }
    }

    pub fn python(mut self, name: &'static str) -> Self {
        self.python.name = name;
        self
    }

    pub fn python_fixes(mut self, parameter: &'static str, expression: &'static str) -> Self {
        self.python.fixed.push((parameter, expression));
        self
    }

    pub fn python_requires(mut self, parameter: &'static str) -> Self {
        self.python.required.push(parameter);
        self
    }
}

impl<R: ?Sized> Operator<R> {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<R> {
        self.all_names.split(' ')
    }
}

impl Operator {
    /// Parses a caller's parameters, checks the number of inputs, and calls `then` with the operator bound to them.
    ///
    /// The parsed parameters live on the stack, so a call allocates nothing.
    #[inline]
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
    #[inline]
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
pub trait Bind: Send + Sync {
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
