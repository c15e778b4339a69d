//! An optimizer's settings, read from text.

use std::fmt::Debug;

use crate::error::{Result, bail, ensure, error};
use crate::ops::parse::Parse;

/// One optimizer's settings, as names and normalized text. Equal values have equal text, so ranks can compare them.
pub type Settings = Vec<(&'static str, String)>;

/// Reads the settings that a caller gave. A setting that is not given keeps its earlier value. "None" is the default.
pub struct Reader<'a> {
    given: &'a [(&'a str, &'a str)],
    earlier: Option<&'a Settings>,
    read: Settings,
}

impl<'a> Reader<'a> {
    pub fn new(given: &'a [(&'a str, &'a str)], earlier: Option<&'a Settings>) -> Self {
        Self { given, earlier, read: Settings::new() }
    }

    /// `kind` says which texts `parse` accepts.
    fn read<T: Debug>(
        &mut self,
        name: &'static str,
        default: T,
        parse: fn(&str) -> Option<T>,
        kind: &str,
    ) -> Result<T> {
        let given = self.given.iter().rfind(|setting| setting.0 == name).map(|setting| setting.1.trim());
        let earlier = || self.earlier?.iter().find(|setting| setting.0 == name).map(|setting| &*setting.1);
        let value = match given.or_else(earlier) {
            None | Some("None") => default,
            Some(text) => parse(text).ok_or_else(|| error!(Value, "{name} is {text:?}, but it must be {kind}"))?,
        };
        self.read.push((name, format!("{value:?}")));
        Ok(value)
    }

    pub fn number(&mut self, name: &'static str, default: f64) -> Result<f64> {
        let parse = |text: &str| text.parse().ok().filter(|number: &f64| (*number as f32).is_finite());
        self.read(name, default, parse, "a finite number")
    }

    pub fn beta(&mut self, name: &'static str, default: f64) -> Result<f64> {
        let beta = self.number(name, default)?;
        ensure!((0.0..1.0).contains(&beta), Value, "{name} is {beta}, but it must be at least 0 and less than 1");
        Ok(beta)
    }

    pub fn flag(&mut self, name: &'static str, default: bool) -> Result<bool> {
        self.read(name, default, Parse::parse, "true or false")
    }

    /// The settings that were read. Fails if the caller gave any other.
    pub fn finish(self, optimizer: &str) -> Result<Settings> {
        let known: Vec<_> = self.read.iter().map(|setting| setting.0).collect();
        if let Some((unknown, _)) = self.given.iter().find(|setting| !known.contains(&setting.0)) {
            bail!(Value, "{optimizer} has no setting {unknown:?}; it has {}", known.join(", "));
        }
        Ok(self.read)
    }
}
