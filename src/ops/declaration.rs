//! The builder with which a family's file declares an operator, and the typed rules that it collects.

use std::sync::Arc;

use super::brief::Formula;
use super::call::Call;
use super::infer::{ArrayType, Inputs};
use super::operator::{Bind, BoundRules, Dialect, Input, Operator, Python};
use super::parameters::{Arguments, Field, Parameters};
use super::{Registry, sparse};
use crate::dtype::Scalar;
use crate::error::Result;

type CountOutputs<P> = Box<dyn Fn(&P, usize) -> Result<usize> + Send + Sync>;
type Infer<P> = Box<dyn Fn(&P, &Inputs) -> Result<ArrayType> + Send + Sync>;
type GetFormula<P> = Box<dyn Fn(&P, &Inputs, Scalar) -> Option<Formula> + Send + Sync>;
type Run<P> = Box<dyn Fn(&P, &Call) -> Result<()> + Send + Sync>;

/// What an operator does, given its parameters `P`.
struct Rules<P> {
    count_outputs: CountOutputs<P>,
    infer: Infer<P>,
    formula: GetFormula<P>,
    run: Run<P>,
    /// `None` if `run` takes sparse arrays too.
    run_sparse: Option<Run<P>>,
}

/// An operator that is being declared. Its parameters are the struct `P`.
#[must_use = "a declaration ends with `run`"]
pub struct Declaration<'a, P> {
    registry: &'a mut Registry,
    /// What all the forms share.
    operator: Operator,
    forms: Vec<Form>,
    rules: Rules<P>,
}

/// One of the operators that share a declaration. Each has another dialect.
#[derive(Default)]
struct Form {
    names: String,
    defaults: Vec<(&'static str, &'static str)>,
    python: Python,
    packed: Vec<String>,
}

impl Registry {
    /// Starts to declare an operator. `names` is its name in MXNet and then its aliases, with spaces between.
    pub fn declare<P: Parameters + 'static>(
        &mut self,
        names: &str,
        about: &str,
        inputs: &[Input],
    ) -> Declaration<'_, P> {
        let family = first_name(names).into();
        let mut operator = Operator { family, about: about.into(), inputs: inputs.into(), ..Operator::default() };
        P::describe(&Field::UNNAMED, &mut operator.parameters);
        let rules = Rules {
            count_outputs: Box::new(|_, _| Ok(1)),
            infer: Box::new(|_, inputs| Ok(inputs.get(0).same())),
            formula: Box::new(|_, _, _| None),
            run: Box::new(|_, _| unreachable!("a declaration ends with `run`")),
            run_sparse: Some(Box::new(|_, call| sparse::run_on_dense_copies(call))),
        };
        Declaration { registry: self, operator, forms: Vec::new(), rules }.also(names)
    }
}

pub fn first_name(names: &str) -> &str {
    names.split(' ').next().unwrap_or(names)
}

impl<P: Parameters + 'static> Declaration<'_, P> {
    /// Sets the rule that checks the parameters and the inputs' shapes and dtypes, and gives those of the result.
    /// Without it, the result is like the first input.
    pub fn infer(mut self, infer: impl Fn(&P, &Inputs) -> Result<ArrayType> + Send + Sync + 'static) -> Self {
        self.rules.infer = Box::new(infer);
        self
    }

    /// Sets the rule that says which one kernel `run` would start on the host, given the result's dtype. A call on
    /// small idle arrays then runs only that. `None` leaves the call to `run`.
    pub fn formula(mut self, get: impl Fn(&P, &Inputs, Scalar) -> Option<Formula> + Send + Sync + 'static) -> Self {
        (self.rules.formula, self.operator.has_formula) = (Box::new(get), true);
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
        let rules: Arc<dyn Bind> = Arc::new(Rules { run: Box::new(run), ..self.rules });
        self.registry.add_forms(Operator { rules: Some(rules), ..self.operator }, self.forms);
    }

    /// Adds an operator of another [`Dialect`] that has the same rules, which can ask for the dialect. From here on,
    /// `default`, `packed` and the `python` methods are about that operator.
    pub fn also(mut self, names: &str) -> Self {
        self.forms.push(Form { names: names.into(), ..Form::default() });
        self
    }

    fn form(&mut self) -> &mut Form {
        self.forms.last_mut().expect("a declaration starts with one form")
    }

    /// Gives a parameter another default than its struct has.
    pub fn default(mut self, parameter: &'static str, text: &'static str) -> Self {
        self.form().defaults.push((parameter, text));
        self
    }

    /// Serves a packed function of MXNet 2.0's frontend, such as `_npi.tile(@, reps)`.
    pub fn packed(mut self, signature: impl Into<String>) -> Self {
        self.form().packed.push(signature.into());
        self
    }

    /// Lists the operator in the docs as another dialect's form of the operator `name`.
    pub fn form_of(mut self, name: &str) -> Self {
        self.operator.family = first_name(name).into();
        self
    }

    /// Passes sparse arrays to `run` as they are.
    pub fn takes_sparse(mut self) -> Self {
        self.rules.run_sparse = None;
        self
    }

    /// Sets the rule that gives the number of outputs, from the parameters and the number of inputs.
    pub fn outputs(mut self, count: impl Fn(&P, usize) -> Result<usize> + Send + Sync + 'static) -> Self {
        (self.rules.count_outputs, self.operator.has_several_outputs) = (Box::new(count), true);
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

    pub fn waits(mut self) -> Self {
        self.operator.waits = true;
        self
    }

    pub fn python(mut self, name: &str) -> Self {
        self.form().python.name = name.into();
        self
    }

    /// Names, for the docs, a wrapper that is written by hand.
    pub fn python_by_hand(mut self, name: &str) -> Self {
        self.form().python = Python { name: name.into(), is_by_hand: true, ..Python::default() };
        self
    }

    pub fn python_fixes(mut self, parameter: &'static str, expression: &'static str) -> Self {
        self.form().python.fixed.push((parameter, expression));
        self
    }

    pub fn python_requires(mut self, parameter: &'static str) -> Self {
        self.form().python.required.push(parameter);
        self
    }
}

impl Registry {
    fn add_forms(&mut self, shared: Operator, forms: Vec<Form>) {
        for Form { names, defaults, python, packed } in forms {
            let (name, mut operator) = (first_name(&names).to_owned(), shared.clone());
            for &(key, text) in &defaults {
                let parameter = operator.parameters.iter_mut().find(|parameter| parameter.name == key);
                parameter.expect("a parameter of the operator").set_default(text);
            }
            let dialect = Dialect::of(&name);
            self.add(Operator { name, all_names: names, dialect, python, packed, ..operator });
        }
    }
}

impl<P: Parameters> Bind for Rules<P> {
    fn bind(&self, mut arguments: Arguments, then: &mut dyn FnMut(&dyn BoundRules) -> Result<()>) -> Result<()> {
        then(&(self, P::read(&mut arguments)?))
    }
}

impl<P> BoundRules for (&Rules<P>, P) {
    fn count_outputs(&self, inputs: usize) -> Result<usize> {
        (self.0.count_outputs)(&self.1, inputs)
    }

    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        (self.0.infer)(&self.1, inputs)
    }

    fn formula(&self, inputs: &Inputs, result: Scalar) -> Option<Formula> {
        (self.0.formula)(&self.1, inputs, result)
    }

    fn run(&self, call: &Call, has_sparse: bool) -> Result<()> {
        self.0.run_sparse.as_ref().filter(|_| has_sparse).unwrap_or(&self.0.run)(&self.1, call)
    }
}
