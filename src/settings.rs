//! The settings of an optimizer or a table, read from text.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Result, bail, ensure, error};
use crate::ops::parse::Parse;

/// Names with normalized text. Equal values have equal text, so ranks can compare them, and a file can keep them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn pairs(&self) -> Vec<(&str, &str)> {
        self.0.iter().map(|(name, text)| (&**name, &**text)).collect()
    }
}

impl Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(|(name, text)| format!("{name}={text}"))).join(", "))
    }
}

/// Reads the settings that a caller gave. A setting that is not given keeps its earlier value. "None" is the default.
pub struct Reader<'a> {
    given: &'a [(&'a str, &'a str)],
    earlier: Option<&'a Settings>,
    read: Settings,
}

impl<'a> Reader<'a> {
    pub fn new(given: &'a [(&'a str, &'a str)], earlier: Option<&'a Settings>) -> Self {
        Self { given, earlier, read: Settings::default() }
    }

    /// Returns `None` for the default. `kind` says which texts `parse` accepts.
    fn parse<T>(&self, name: &str, parse: fn(&str) -> Option<T>, kind: &str) -> Result<Option<T>> {
        let given = self.given.iter().rfind(|setting| setting.0 == name).map(|setting| setting.1.trim());
        let text = given.or_else(|| self.earlier?.0.get(name).map(String::as_str)).filter(|text| *text != "None");
        text.map(|text| parse(text).ok_or_else(|| error!(Value, "{name} is {text:?}, but it must be {kind}")))
            .transpose()
    }

    fn read<T: Debug>(&mut self, name: &str, default: T, parse: fn(&str) -> Option<T>, kind: &str) -> Result<T> {
        let value = self.parse(name, parse, kind)?.unwrap_or(default);
        self.read.0.insert(name.into(), format!("{value:?}"));
        Ok(value)
    }

    /// An integer that may be absent. `kind` names the range of `T`.
    pub fn integer<T: FromStr + Display>(&mut self, name: &str, kind: &str) -> Result<Option<T>> {
        let value: Option<T> = self.parse(name, |text| text.parse().ok(), kind)?;
        self.read.0.insert(name.into(), value.as_ref().map_or("None".into(), T::to_string));
        Ok(value)
    }

    pub fn number(&mut self, name: &str, default: f64) -> Result<f64> {
        let parse = |text: &str| text.parse().ok().filter(|number: &f64| (*number as f32).is_finite());
        self.read(name, default, parse, "a finite number")
    }

    pub fn beta(&mut self, name: &str, default: f64) -> Result<f64> {
        let beta = self.number(name, default)?;
        ensure!((0.0..1.0).contains(&beta), Value, "{name} is {beta}, but it must be at least 0 and less than 1");
        Ok(beta)
    }

    pub fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        self.read(name, default, Parse::parse, "true or false")
    }

    /// The settings that were read. Fails if the caller gave any other.
    pub fn finish(self, owner: &str) -> Result<Settings> {
        if let Some((unknown, _)) = self.given.iter().find(|setting| !self.read.0.contains_key(setting.0)) {
            let known: Vec<_> = self.read.0.into_keys().collect();
            bail!(Value, "{owner} has no setting {unknown:?}; it has {}", known.join(", "));
        }
        Ok(self.read)
    }
}
