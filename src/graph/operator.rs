//! Declares an operator of graphs: its names, parameters and outputs, and the function that translates it.

use std::collections::HashMap;

use once_cell::race::OnceBox;

use super::call::Call;
use super::{Node, operators};
use crate::error::{Error, Result, ensure, error};
use crate::io::quoted;
use crate::layout::Dims;
use crate::ops::parse::Parse;

/// Checks a node's inputs, infers the shapes of its outputs, and writes the ONNX nodes that compute them.
pub type Translate = fn(&Call) -> Result<()>;

/// The outputs that MXNet shows of a node. An output's full name is the node's, an underscore, and its own.
#[derive(Clone, Copy)]
pub enum Outputs {
    /// Names, with spaces between them.
    Named(&'static str),
    /// `output0`, `output1` and so on.
    Numbered(usize),
}

impl Outputs {
    pub const ONE: Self = Self::Named("output");

    /// The outputs of an operator that gives them no names of its own.
    pub fn unnamed(count: i64) -> Self {
        if count == 1 { Self::ONE } else { Self::Numbered(count as usize) }
    }

    pub fn count(self) -> usize {
        match self {
            Self::Named(names) => names.split(' ').count(),
            Self::Numbered(count) => count,
        }
    }

    pub fn name(self, index: usize) -> String {
        match self {
            Self::Named(names) => names.split(' ').nth(index).map_or_else(|| format!("output{index}"), String::from),
            Self::Numbered(_) => format!("output{index}"),
        }
    }
}

pub struct Operator {
    /// Words such as `kernel`, which a node must give, and `stride=()`, which has a default.
    parameters: &'static str,
    pub(super) translate: Translate,
    pub(super) outputs: fn(&Parameters) -> Result<Outputs>,
    /// The number of inputs that inference reads. The rest, such as labels, serve only training.
    pub(super) used_inputs: usize,
    pub(super) takes_empty: bool,
}

impl Operator {
    /// Declares outputs other than [`Outputs::ONE`].
    pub fn outputs(&mut self, outputs: fn(&Parameters) -> Result<Outputs>) -> &mut Self {
        self.outputs = outputs;
        self
    }

    /// Declares that only the first `count` inputs matter, so that the others need no value.
    pub fn uses_inputs(&mut self, count: usize) -> &mut Self {
        self.used_inputs = count;
        self
    }

    /// Declares that the translation gives values for an input that has no elements. Many of ONNX Runtime's kernels
    /// crash on one, so any other operator refuses it, unless its outputs are empty too.
    pub fn takes_empty(&mut self) -> &mut Self {
        self.takes_empty = true;
        self
    }

    /// Each parameter's name and default.
    pub(super) fn parameters(&self) -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
        let split = |word: &'static str| word.split_once('=').map_or((word, None), |(name, text)| (name, Some(text)));
        self.parameters.split_ascii_whitespace().map(split)
    }
}

#[derive(Default)]
pub struct Registry {
    operators: Vec<Operator>,
    index_by_name: HashMap<&'static str, usize>,
}

impl Registry {
    pub fn get() -> &'static Self {
        static REGISTRY: OnceBox<Registry> = OnceBox::new();
        REGISTRY.get_or_init(|| {
            let mut registry = Box::<Self>::default();
            operators::declare(&mut registry);
            registry
        })
    }

    /// Declares an operator under each of `names`, which have spaces between them.
    ///
    /// `parameters` lists all that MXNet knows, in the form `kernel stride=() workspace=`. One with no `=` is required.
    pub fn declare(&mut self, names: &'static str, parameters: &'static str, translate: Translate) -> &mut Operator {
        let index = self.operators.len();
        for name in names.split_ascii_whitespace() {
            assert!(self.index_by_name.insert(name, index).is_none(), "two operators of graphs are called {name}");
        }
        self.operators.push(Operator {
            parameters,
            translate,
            outputs: |_| Ok(Outputs::ONE),
            used_inputs: usize::MAX,
            takes_empty: false,
        });
        &mut self.operators[index]
    }

    pub fn find(&self, name: &str) -> Option<&Operator> {
        self.index_by_name.get(name).map(|&index| &self.operators[index])
    }

    /// Every name of every operator, in no order.
    #[cfg(test)]
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.index_by_name.keys().copied()
    }
}

/// A node's parameters, with its operator's defaults.
#[derive(Clone, Copy)]
pub struct Parameters<'a> {
    pub(super) node: &'a Node,
    pub(super) operator: &'a Operator,
}

impl<'a> Parameters<'a> {
    /// Refuses a parameter that the operator lacks, since a fork of MXNet may have given it a meaning.
    pub(super) fn check(&self) -> Result<()> {
        // MXNet reads no attributes of an operator that has no parameters.
        for name in self.node.attributes.keys().filter(|_| !self.operator.parameters.is_empty()) {
            let is_known = self.operator.parameters().any(|(known, _)| known == name);
            ensure!(is_known, Unsupported, "it has the parameter {}, which MXNet lacks", quoted(name.as_bytes()));
        }
        for (name, default) in self.operator.parameters() {
            ensure!(default.is_some() || self.is_given(name), Format, "the parameter {name} is missing");
        }
        Ok(())
    }

    pub fn is_given(&self, name: &str) -> bool {
        self.node.attributes.contains_key(name)
    }

    /// As [`Self::text`], or `None` if the operator has no such parameter.
    pub fn optional_text(&self, name: &str) -> Option<&'a str> {
        self.operator.parameters().any(|(known, _)| known == name).then(|| self.text(name))
    }

    /// The operator's name in the file, for a function that serves several.
    pub fn operator_name(&self) -> &'a str {
        self.node.operator.as_deref().unwrap_or_default()
    }

    pub fn text(&self, name: &str) -> &'a str {
        let default = || self.operator.parameters().find(|known| known.0 == name)?.1;
        let text = self.node.attributes.get(name).map(|text| text.trim()).or_else(default);
        text.unwrap_or_else(|| panic!("{} does not declare the parameter {name}", self.operator_name()))
    }

    pub fn get<T: Parse>(&self, name: &str) -> Result<T> {
        T::parse(self.text(name)).ok_or_else(|| self.refuse(name, &T::expected()))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.get(name)
    }

    pub fn float(&self, name: &str) -> Result<f64> {
        self.get(name)
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        self.get(name)
    }

    /// A tuple of integers. `None` is an empty one.
    pub fn ints(&self, name: &str) -> Result<Dims> {
        Ok(self.get::<Option<Dims>>(name)?.unwrap_or_default())
    }

    /// An integer from 1 to 2^31 - 1, so that a product of two cannot overflow.
    pub fn count(&self, name: &str) -> Result<i64> {
        match self.int(name)? {
            count @ 1..=0x7fff_ffff => Ok(count),
            _ => Err(self.refuse(name, "from 1 to 2147483647")),
        }
    }

    /// Refuses a parameter unless it `is_valid`.
    pub fn require(&self, is_valid: bool, name: &str, expected: &str) -> Result<()> {
        if is_valid { Ok(()) } else { Err(self.refuse(name, expected)) }
    }

    /// The error for a parameter whose value is not what is `expected`.
    pub fn refuse(&self, name: &str, expected: &str) -> Error {
        error!(Value, "{name} is {}, but it must be {expected}", quoted(self.text(name).as_bytes()))
    }
}
