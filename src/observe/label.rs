//! Names and dates work, for the state dump, the profiler and messages.

use std::borrow::Cow;
use std::cell::Cell;

use smallvec::SmallVec;

use crate::nesting;
use crate::platform::CoarseInstant;

#[derive(Clone)]
pub enum Name {
    /// A name, or the type name of a closure, which stands for the function that it is written in.
    Static(&'static str),
    /// What a user called a callback. It may be empty, and need not be UTF-8.
    Given(SmallVec<[u8; 24]>),
}

impl Name {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Given(bytes) if bytes.is_empty())
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Static(path) => path.rsplit("::").find(|part| !part.starts_with('{')).unwrap_or(path).into(),
            Self::Given(bytes) if bytes.is_empty() => "(unnamed)".into(),
            Self::Given(bytes) => String::from_utf8_lossy(bytes),
        }
    }
}

/// The name of a piece of work, and when it was asked for.
#[derive(Clone)]
pub struct Label {
    pub name: Name,
    pub since: CoarseInstant,
}

impl Label {
    pub fn new(name: Name) -> Self {
        Self { name, since: CoarseInstant::now() }
    }

    /// The label for built-in work, which is named after this thread's [`Activity`].
    pub fn built_in() -> Self {
        let (name, depth) = ACTIVITY.get();
        Self::new(Name::Static(if depth == nesting::depth() { name } else { NO_ACTIVITY.0 }))
    }
}

const NO_ACTIVITY: (&str, usize) = ("built-in work", 0);

thread_local! {
    /// A name, and the nesting depth at which it holds. A callback that runs inside a call does not inherit it.
    static ACTIVITY: Cell<(&'static str, usize)> = const { Cell::new(NO_ACTIVITY) };
}

/// The operator or C function that this thread is in, until this is dropped.
pub struct Activity {
    outer: (&'static str, usize),
}

impl Activity {
    /// `name` is as in [`Name::Static`].
    #[inline]
    pub fn begin(name: &'static str) -> Self {
        Self { outer: ACTIVITY.replace((name, nesting::depth())) }
    }
}

impl Drop for Activity {
    #[inline]
    fn drop(&mut self) {
        ACTIVITY.set(self.outer);
    }
}
