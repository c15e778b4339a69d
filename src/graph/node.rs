//! One node of a graph: a variable, or an operator with its parameters.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde_json::value::RawValue;

use super::operator::{Outputs, Parameters};
use super::{Entry, Registry, Signature};
use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure};
use crate::io::{excerpt, quoted};
use crate::layout::Dims;
use crate::ops::parse::Parse;

/// Settings for training, which callers and old files give among the parameters, alone or as in `weight_lr_mult`.
const TRAINING_KEYS: [&str; 6] =
    ["ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope"];

/// The endings by which MXNet's initializers tell a weight from an input.
const WEIGHT_ENDINGS: &str = "weight bias gamma beta moving_mean moving_var running_mean running_var parameters";

pub type Attributes = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct Node {
    pub name: String,
    /// `None` for a variable, which is an input or a weight.
    pub(super) operator: Option<String>,
    pub(super) inputs: Vec<Entry>,
    /// An operator's parameters. A variable may have any.
    pub(super) attributes: Attributes,
    /// The attributes whose keys look like `__lr_mult__`, and which no operator reads.
    pub(super) annotations: Attributes,
    /// The graphs inside an operator of control flow, which are kept only to be saved again.
    pub(super) subgraphs: Option<Box<RawValue>>,
    /// What the annotations say of a variable. The shape may have open extents.
    pub(super) declared_shape: Option<Dims>,
    pub declared_dtype: Option<Scalar>,
    /// Whether a variable looks like a weight, so that parameters which lack it are at fault.
    pub is_weight: bool,
}

/// Puts two underscores on each side of a key, unless it has them.
pub fn as_annotation(key: String) -> String {
    if key.starts_with("__") { key } else { format!("__{key}__") }
}

/// The key under which an attribute is stored. A setting for training becomes an annotation.
pub fn stored_key(key: String) -> String {
    if TRAINING_KEYS.iter().any(|ending| key.ends_with(ending)) { as_annotation(key) } else { key }
}

impl Node {
    /// A node with no inputs yet.
    pub(super) fn new(name: String, operator: Option<String>, given: Attributes) -> Result<Self> {
        ensure!(!name.contains('\0'), Format, "its name contains a NUL");
        let mut node = Self { name, operator, ..Self::default() };
        // Gluon gives each of its parameters a rate, whatever the name.
        node.is_weight = WEIGHT_ENDINGS.split(' ').any(|ending| node.name.ends_with(ending))
            || (given.contains_key("__lr_mult__") && !node.name.starts_with("data"));
        let given = given.into_iter().map(|(key, text)| (stored_key(key), text));
        (node.annotations, node.attributes) = given.partition(|(key, _)| key.starts_with("__"));
        if node.operator.is_none() {
            node.declared_shape = node.annotation::<Option<Dims>>("__shape__")?.flatten();
            let flag = node.annotation::<i64>("__dtype__")?.filter(|flag| *flag != -1);
            node.declared_dtype = flag.map(|flag| Scalar::from_flag(flag.try_into().unwrap_or(-1))).transpose()?;
        }
        Ok(node)
    }

    fn annotation<T: Parse>(&self, key: &str) -> Result<Option<T>> {
        match self.annotations.get(key).map(|text| (text, T::parse(text.trim()))) {
            Some((text, None)) => {
                bail!(Format, "{key} is {}, but it must be {}", quoted(text.as_bytes()), T::expected())
            }
            found => Ok(found.and_then(|(_, value)| value)),
        }
    }

    /// The parameters and the annotations, as a file holds them.
    pub(super) fn all_attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.attributes.iter().chain(&self.annotations).map(|(key, text)| (&key[..], &text[..]))
    }

    /// The attributes as MXNet's C API lists them: a setting for training comes with and without its underscores.
    pub fn listed_attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        let plain =
            TRAINING_KEYS.iter().filter_map(|&key| Some((key, &self.annotations.get(&as_annotation(key.into()))?[..])));
        self.all_attributes().chain(plain)
    }

    /// `None` for a variable, and for an operator that we lack.
    pub(super) fn parameters(&self) -> Option<Parameters<'_>> {
        Some(Parameters { node: self, operator: Registry::get().find(self.operator.as_ref()?)? })
    }

    /// MXNet's names for the inputs of a node that is given `count`. There are none if we lack the operator.
    pub(super) fn input_names(&self, count: usize) -> Vec<String> {
        let found = self.parameters().and_then(|node| Some((Signature::find(node.operator_name())?, node)));
        let valid = found.filter(|(_, parameters)| parameters.check().is_ok());
        valid.map_or_else(Vec::new, |(signature, parameters)| signature.input_names(&parameters, count))
    }

    pub(super) fn outputs(&self) -> Result<Outputs> {
        self.parameters().map_or(Ok(Outputs::ONE), |parameters| {
            parameters.check().and_then(|()| (parameters.operator.outputs)(&parameters))
        })
    }

    /// The name under which MXNet lists an output.
    pub(super) fn output_name(&self, index: usize) -> String {
        match self.operator {
            None => self.name.clone(),
            Some(_) => self.full_name(&self.outputs().unwrap_or(Outputs::ONE).name(index)),
        }
    }

    pub(super) fn full_name(&self, part: &str) -> String {
        if self.name.is_empty() { part.into() } else { format!("{}_{part}", self.name) }
    }

    /// The operator's name for a person, with the type of a custom one.
    pub(super) fn operator_label(&self) -> String {
        let name = excerpt(self.operator.as_deref().unwrap_or_default());
        self.attributes.get("op_type").map_or(name.clone(), |custom| format!("{name}({})", excerpt(custom)))
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.operator {
            Some(operator) => write!(f, "node {} ({})", quoted(self.name.as_bytes()), excerpt(operator)),
            None => write!(f, "variable {}", quoted(self.name.as_bytes())),
        }
    }
}
