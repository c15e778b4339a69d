//! The builder with which a family's file declares an operator, and the typed rules that it collects.

use super::call::Call;
use super::infer::{ArrayType, Inputs};
use super::operator::{Bind, BoundRules, Input, Operator};
use super::parameters::{Field, Given, Parameters};
use super::{Registry, sparse};
use crate::error::Result;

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

impl<P: Parameters> Bind for Rules<P> {
    fn bind(&self, given: Given, then: &mut dyn FnMut(&dyn BoundRules) -> Result<()>) -> Result<()> {
        then(&(self, P::parse_from(&Field::UNNAMED, given)?))
    }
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
