//! The forms that a step comes in: for one weight or several, and with a master copy or without.
//!
//! An operator whose name has the word `mp` takes master copies.

use super::update::{Arrays, Update};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::Step;
use crate::ndarray::{StorageType, with_bytes};
use crate::ops::call::Call;
use crate::ops::declaration::{Declaration, first_name};
use crate::ops::infer::Inputs;
use crate::ops::operator::{Input, input, input_list};
use crate::ops::parameters::Parameters;
use crate::ops::{Registry, staging};

pub const WEIGHT: Input = input("weight", "The weight. Name it as the output too, to update it in place.");
pub const GRAD: Input = input("grad", "The gradient.");
pub const MASTER: Input = input("weight32", "The weight as float32, which is updated.");

/// A setting that is an input, and follows the arrays of all the weights. The call waits for it.
#[derive(Clone, Copy)]
pub struct InputSetting {
    input: Input,
    is_for_each_weight: bool,
}

pub const LRS: InputSetting = InputSetting { input: input("lrs", "The learning rates."), is_for_each_weight: true };
pub const WDS: InputSetting = InputSetting { input: input("wds", "The weight decays."), is_for_each_weight: true };
pub const RESCALE: InputSetting = InputSetting {
    input: input("rescale_grad", "One factor for the gradient. If it is 0 or not finite, nothing changes."),
    is_for_each_weight: false,
};

/// An operator's name and aliases, and its description.
pub struct Names<'a>(pub &'a str, pub &'a str);

impl<'a> Names<'a> {
    fn has_master(&self) -> bool {
        first_name(self.0).split('_').any(|word| word == "mp")
    }

    /// The package wraps the steps that MXNet's frontends show, which `_sparse_` does in a submodule.
    fn python(&self) -> &'a str {
        Some(first_name(self.0).trim_start_matches("_sparse_")).filter(|name| !name.starts_with('_')).unwrap_or("")
    }
}

/// A step that is being declared.
pub struct Form<'a> {
    ops: &'a mut Registry,
    names: &'a str,
    about: String,
    inputs: Vec<Input>,
    arrays: Arrays,
    settings: &'static [InputSetting],
    /// Whether the rule takes the first two states in the other order than the operator does.
    swaps_states: bool,
    /// The name of the Python wrapper, or empty for none.
    python: &'a str,
}

pub fn single<'a>(ops: &'a mut Registry, names: Names<'a>, states: &[Input]) -> Form<'a> {
    let arrays = Arrays { states: states.len(), has_master: names.has_master() };
    let inputs = [&[WEIGHT, GRAD], states, arrays.has_master.then_some(MASTER).as_slice()].concat();
    let about = format!("{}{}", names.1, if arrays.has_master { " The weight has a float32 copy." } else { "" });
    Form { ops, names: names.0, about, inputs, arrays, settings: &[], swaps_states: false, python: names.python() }
}

pub fn several<'a>(
    ops: &'a mut Registry,
    names: Names<'a>,
    states: usize,
    settings: &'static [InputSetting],
) -> Form<'a> {
    let arrays = Arrays { states, has_master: names.has_master() };
    let last: Vec<_> = settings.iter().map(|setting| format!("`{}`", setting.input.name)).collect();
    let last =
        if settings.is_empty() { String::new() } else { format!(" The inputs end with {}.", last.join(" and ")) };
    let inputs = vec![input_list("data", "The inputs of each weight in turn, as for a single one.")];
    let python = if settings.is_empty() { names.python() } else { "" };
    Form {
        ops,
        names: names.0,
        about: format!("{}{last}", names.1),
        inputs,
        arrays,
        settings,
        swaps_states: false,
        python,
    }
}

impl<'a> Form<'a> {
    pub fn with_input_settings(mut self, settings: &'static [InputSetting]) -> Self {
        self.inputs.extend(settings.iter().map(|setting| setting.input));
        Self { settings, ..self }
    }

    pub fn with_second_state_first(self) -> Self {
        Self { swaps_states: true, ..self }
    }

    /// Declares all but the rule that runs the step. `count` gives the number of weights.
    pub fn start<P: Parameters + 'static>(self, count: fn(&P) -> Result<i64>) -> (Declaration<'a, P>, Arrays) {
        let Self { ops, names, about, inputs, arrays, settings, python, .. } = self;
        let mut declaration = ops.declare(names, &about, &inputs).takes_sparse();
        if !settings.is_empty() {
            declaration = declaration.waits().runs_on_host();
        }
        if inputs[0].is_list {
            declaration = declaration.outputs(move |parameters, given| {
                let (count, each, more) = (count(parameters)?, arrays.count(), settings.len());
                ensure!(
                    (1..=given as i64).contains(&count),
                    Value,
                    "the number of weights is {count}, but there are {given} inputs"
                );
                let also = if more > 0 { format!(", and {more} more") } else { String::new() };
                let fits = given == count as usize * each + more;
                ensure!(fits, Value, "there are {given} inputs, but {count} weights need {each} each{also}");
                Ok(count as usize)
            });
        }
        if !python.is_empty() {
            declaration = declaration.python(&format!("updates.{python}"));
            if inputs[0].is_list {
                declaration = declaration.python_fixes("num_weights", "len(lrs)");
            }
        }
        (declaration.infer(move |_, inputs| check_settings(inputs, arrays, settings).and(arrays.infer(inputs))), arrays)
    }

    /// Ends the declaration of a step for one weight, which updates every row.
    pub fn run<P: Parameters + 'static>(self, step: impl Fn(&P) -> Result<Step> + Send + Sync + 'static) {
        self.run_maybe_lazily(move |parameters, _| Ok((step(parameters)?, false)));
    }

    /// As [`Self::run`]. `step` also gets the storage types of the weight and the gradient, and says whether the
    /// update may be lazy.
    pub fn run_maybe_lazily<P: Parameters + 'static>(
        self,
        step: impl Fn(&P, [StorageType; 2]) -> Result<(Step, bool)> + Send + Sync + 'static,
    ) {
        let swaps_states = self.swaps_states;
        let (declaration, arrays) = self.start(|_| Ok(1));
        declaration.run(move |parameters, call| {
            let (step, is_lazy) = step(parameters, [0, 1].map(|index| call.inputs[index].storage_type()))?;
            let mut update = Update::new(call, arrays, 0, is_lazy && !arrays.has_master)?;
            if swaps_states {
                update.states.swap(0, 1);
            }
            update.run(call, step)
        });
    }

    /// Ends the declaration of a step for `count` weights. `step` gets a weight's number and the values of the settings
    /// that are inputs, and gives `None` to leave the weight as it is.
    pub fn run_for_each_weight<P: Parameters + 'static>(
        self,
        count: fn(&P) -> Result<i64>,
        step: impl Fn(&P, usize, &[Vec<f32>]) -> Option<Step> + Send + Sync + 'static,
    ) {
        let setting_count = self.settings.len();
        let (declaration, arrays) = self.start(count);
        declaration.run(move |parameters, call| {
            let positions = call.inputs.len() - setting_count..call.inputs.len();
            let settings = positions.map(|index| read_floats(call, index)).collect::<Result<Vec<_>>>()?;
            for_each_weight(call, arrays, |index, update| match step(parameters, index, &settings) {
                Some(step) => update.run(call, step),
                None => update.write(call, |_| Ok(())),
            })
        });
    }
}

/// Checks every weight, and only then has `run` change each.
pub fn for_each_weight(call: &Call, arrays: Arrays, run: impl Fn(usize, &Update) -> Result<()>) -> Result<()> {
    let updates = (0..call.outputs.len()).map(|index| Update::new(call, arrays, index, false));
    updates.collect::<Result<Vec<_>>>()?.iter().enumerate().try_for_each(|(index, update)| run(index, update))
}

fn check_settings(inputs: &Inputs, arrays: Arrays, settings: &[InputSetting]) -> Result<()> {
    let first = inputs.len() - settings.len();
    for (index, setting) in (first..).zip(settings) {
        let (found, name) = (inputs.get(index).floating()?.layout()?.size(), setting.input.name);
        let wanted = if setting.is_for_each_weight { first / arrays.count() } else { 1 };
        ensure!(found == wanted, Value, "{name} has {found} elements, but it must have {wanted}");
    }
    Ok(())
}

fn read_floats(call: &Call, index: usize) -> Result<Vec<f32>> {
    let packed = staging::packed(call.dense(index)?, Scalar::Float32)?;
    with_bytes(&[&packed], &[], |bytes, _| Ok(bytemuck::cast_slice(bytes[0]).to_vec()))
}
