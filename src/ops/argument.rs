//! What an operator says of its arguments, and the parameter values of one call.

use std::borrow::Cow;

use super::Operator;
use super::parse::Parse;
use crate::dtype::Scalar;
use crate::error::{Error, Result, ensure, error};

/// The type of an argument, as MXNet's frontends know it.
#[derive(Clone, Copy)]
pub enum Kind {
    Array,
    /// One array or more.
    Arrays,
    DType,
    Choice(&'static [&'static str]),
    /// Any other parameter, by MXNet's name for its type.
    Named(&'static str),
}

pub struct Argument {
    pub name: &'static str,
    pub kind: Kind,
    /// The text that stands for a parameter that is left out. A required one has none.
    pub default: Option<&'static str>,
    pub about: &'static str,
}

pub const fn array(name: &'static str, about: &'static str) -> Argument {
    required(name, Kind::Array, about)
}

pub const fn required(name: &'static str, kind: Kind, about: &'static str) -> Argument {
    Argument { name, kind, default: None, about }
}

pub const fn optional(name: &'static str, kind: Kind, default: &'static str, about: &'static str) -> Argument {
    Argument { name, kind, default: Some(default), about }
}

impl Argument {
    pub fn is_parameter(&self) -> bool {
        !matches!(self.kind, Kind::Array | Kind::Arrays)
    }

    /// The text from which a frontend builds its signature and its documentation.
    pub fn type_info(&self) -> String {
        let choices = |names: &[&str]| Cow::from(format!("{{'{}'}}", names.join("', '")));
        let name = match self.kind {
            Kind::Array => return "NDArray-or-Symbol".into(),
            Kind::Arrays => return "NDArray-or-Symbol[]".into(),
            Kind::DType => {
                let mut names: Vec<_> = Scalar::all().filter(|s| s.is_mxnet()).map(Scalar::name).collect();
                names.extend(self.default);
                names.sort_unstable();
                choices(&names)
            }
            Kind::Choice(names) => choices(names),
            Kind::Named(name) => name.into(),
        };
        match self.default {
            None => format!("{name}, required"),
            Some("") => format!("{name}, optional, default=''"),
            Some(default) => format!("{name}, optional, default={default}"),
        }
    }
}

/// The keys and values that a caller gave. Each value is parsed when the operator asks for it.
#[derive(Clone, Copy)]
pub struct Params<'a> {
    arguments: &'static [Argument],
    given: &'a [(&'a str, &'a str)],
}

impl<'a> Params<'a> {
    #[inline]
    pub fn new(operator: &Operator, given: &'a [(&'a str, &'a str)]) -> Result<Self> {
        let params = Self { arguments: operator.arguments, given };
        for (number, &(key, _)) in given.iter().enumerate() {
            // Frontends attach notes such as `__profiler_scope__`, which MXNet's operators pass over too.
            let known = params.parameters().any(|parameter| parameter.name == key)
                || operator.count_key == Some(key)
                || key.starts_with("__") && key.ends_with("__");
            ensure!(known, Value, "there is no parameter {key:?}; it takes {}", params.names());
            ensure!(given[..number].iter().all(|earlier| earlier.0 != key), Value, "{key} is given twice");
        }
        Ok(params)
    }

    fn parameters(&self) -> impl Iterator<Item = &'static Argument> {
        self.arguments.iter().filter(|argument| argument.is_parameter())
    }

    fn names(&self) -> String {
        let names: Vec<_> = self.parameters().map(|parameter| parameter.name).collect();
        if names.is_empty() { "none".into() } else { names.join(", ") }
    }

    fn text_given(&self, name: &str) -> Option<&'a str> {
        self.given.iter().find(|(key, _)| *key == name).map(|(_, text)| text.trim_ascii())
    }

    fn argument(&self, name: &str) -> &'static Argument {
        self.parameters().find(|parameter| parameter.name == name).expect("a parameter of the operator")
    }

    fn text(&self, name: &str) -> Result<&'a str> {
        let text = self.text_given(name).or_else(|| self.argument(name).default);
        text.ok_or_else(|| error!(Value, "the parameter {name} is required"))
    }

    /// The value that the caller gave, or else the default.
    pub fn get<T: Parse>(&self, name: &str) -> Result<T> {
        let text = self.text(name)?;
        T::parse(text).ok_or_else(|| malformed(name, text, T::expected()))
    }

    /// The value that the caller gave, unless that is `None`.
    pub fn given<T: Parse>(&self, name: &str) -> Result<Option<T>> {
        if self.text_given(name).is_some() { self.get(name) } else { Ok(None) }
    }

    /// The position of the value among those that a [`Kind::Choice`] lists.
    pub fn choice(&self, name: &str) -> Result<usize> {
        let Kind::Choice(names) = self.argument(name).kind else { unreachable!("{name} is no choice") };
        let text = self.text(name)?;
        let position = names.iter().position(|known| *known == text);
        position.ok_or_else(|| malformed(name, text, format!("one of {}", names.join(", "))))
    }
}

#[cold]
fn malformed(name: &str, text: &str, expected: String) -> Error {
    error!(Value, "the parameter {name} is {text:?}, but it must be {expected}")
}
