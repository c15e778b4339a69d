//! The optimizers that a store or a table runs itself, made from a name and settings.

use serde::{Deserialize, Serialize};

use crate::error::{Result, bail};
use crate::kernels::{Rule, Step};
use crate::settings::{Reader, Settings};

/// The names of the arrays that an optimizer keeps. Optimizers with equal names can take over each other's state.
pub type StateNames = &'static [&'static str];

const NAMES: &str = r#""sgd", "adam", "adamw" or "adagrad", or in a table "rowwise_adagrad""#;

const NO_STATE: StateNames = &[];
const MOMENTUM: StateNames = &["momentum"];
const MOMENTS: StateNames = &["mean", "variance"];
const HISTORY: StateNames = &["history"];
const ROW_HISTORY: StateNames = &["row_history"];

/// An optimizer as a checkpoint keeps it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    /// The optimizer's name, in lower case.
    pub name: String,
    pub settings: Settings,
}

impl Recipe {
    pub fn build(&self) -> Result<Optimizer> {
        Optimizer::new(&self.name, &self.settings.pairs(), None)
    }
}

pub struct Optimizer {
    pub recipe: Recipe,
    /// The name with all settings, as in `sgd(momentum=0.9, ...)`.
    pub description: String,
    pub step: Step,
    pub state_names: StateNames,
    /// Whether a row-sparse gradient leaves the rows that it lacks alone, instead of counting as zero there.
    pub is_lazy: bool,
}

impl Optimizer {
    /// If `earlier` has the same name, it supplies the settings that are not `given`. The names and defaults are those
    /// of MXNet 2.0's Python optimizers, except that updates are lazy.
    pub fn new(name: &str, given: &[(&str, &str)], earlier: Option<&Self>) -> Result<Self> {
        let lower_case = name.to_ascii_lowercase();
        let earlier = earlier.map(|it| &it.recipe).filter(|earlier| earlier.name == lower_case);
        let mut read = Reader::new(given, earlier.map(|it| &it.settings));
        let (rule, lr, state_names) = match &*lower_case {
            "sgd" => match read.number("momentum", 0.0)? {
                0.0 => (Rule::Sgd {}, 0.1, NO_STATE),
                momentum => (Rule::SgdMomentum { momentum }, 0.1, MOMENTUM),
            },
            "adam" | "adamw" => {
                let (beta1, beta2) = (read.beta("beta1", 0.9)?, read.beta("beta2", 0.999)?);
                (Rule::Adam { beta1, beta2, epsilon: read.number("epsilon", 1e-8)? }, 0.001, MOMENTS)
            }
            "adagrad" | "rowwise_adagrad" => {
                let rule = Rule::AdaGrad { epsilon: read.number("epsilon", 1e-6)?, inner_epsilon: 0.0 };
                (rule, 0.01, if lower_case == "adagrad" { HISTORY } else { ROW_HISTORY })
            }
            _ => bail!(Key, "there is no optimizer {name:?}; use {NAMES}"),
        };
        let mut step = Step {
            rule,
            lr: read.number("learning_rate", lr)?,
            early_wd: 0.0,
            wd: read.number("wd", 0.0)?,
            rescale_grad: read.number("rescale_grad", 1.0)?,
            clip_gradient: read.number("clip_gradient", -1.0)?,
        };
        if let (Rule::Adam { beta1, beta2, epsilon }, "adamw") = (rule, &*lower_case) {
            // The decay shrinks the weight itself, and not through the gradient.
            let decay = step.lr * std::mem::take(&mut step.wd);
            step.rule = Rule::AdamW { beta1, beta2, epsilon, eta: 1.0, decay };
        }
        let is_lazy = read.flag("lazy_update", true)?;
        let settings = read.finish(name)?;
        let description = format!("{lower_case}({settings})");
        Ok(Self { recipe: Recipe { name: lower_case, settings }, description, step, state_names, is_lazy })
    }

    /// Whether the state is one number for each row, and not one for each element.
    pub fn is_row_wise(&self) -> bool {
        self.state_names == ROW_HISTORY
    }
}

/// The state of a store's key whose arrays have these names.
pub fn state_named(names: &[String]) -> Option<StateNames> {
    [NO_STATE, MOMENTUM, MOMENTS, HISTORY].into_iter().find(|known| *known == names)
}
