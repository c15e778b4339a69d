//! An optimizer's settings, read from text.

use std::fmt::{self, Display};

use crate::error::{Result, bail, ensure, error};
use crate::ops::parse::Parse;

/// One optimizer's settings, as names and normalized text. Equal values have equal text, so ranks can compare them.
#[derive(Clone, Default, Hash)]
pub struct Settings(Vec<(&'static str, String)>);

impl Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|(name, text)| format!("{name}={text}")).collect::<Vec<_>>().join(", "))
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

    fn text(&self, name: &str) -> Option<&'a str> {
        let given = self.given.iter().rfind(|setting| setting.0 == name).map(|setting| setting.1.trim());
        let earlier = || self.earlier?.0.iter().find(|setting| setting.0 == name).map(|setting| &*setting.1);
        given.or_else(earlier).filter(|text| *text != "None")
    }

    fn record<T: fmt::Debug>(&mut self, name: &'static str, value: T) -> T {
        self.read.0.push((name, format!("{value:?}")));
        value
    }

    pub fn number(&mut self, name: &'static str, default: f64) -> Result<f64> {
        let Some(text) = self.text(name) else { return Ok(self.record(name, default)) };
        let number = text.parse().ok().filter(|number: &f64| (*number as f32).is_finite());
        Ok(self
            .record(name, number.ok_or_else(|| error!(Value, "{name} is {text:?}, but it must be a finite number"))?))
    }

    pub fn beta(&mut self, name: &'static str, default: f64) -> Result<f64> {
        let beta = self.number(name, default)?;
        ensure!((0.0..1.0).contains(&beta), Value, "{name} is {beta}, but it must be at least 0 and less than 1");
        Ok(beta)
    }

    pub fn flag(&mut self, name: &'static str, default: bool) -> Result<bool> {
        let Some(text) = self.text(name) else { return Ok(self.record(name, default)) };
        let flag =
            Parse::parse(text).ok_or_else(|| error!(Value, "{name} is {text:?}, but it must be true or false"))?;
        Ok(self.record(name, flag))
    }

    /// The settings that were read. Fails if the caller gave any other.
    pub fn finish(self, optimizer: &str) -> Result<Settings> {
        let known: Vec<_> = self.read.0.iter().map(|setting| setting.0).collect();
        if let Some((unknown, _)) = self.given.iter().find(|setting| !known.contains(&setting.0)) {
            bail!(Value, "{optimizer} has no setting {unknown:?}; it has {}", known.join(", "));
        }
        Ok(self.read)
    }
}
