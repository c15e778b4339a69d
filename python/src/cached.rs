//! Globals that are made on first use, with no lock.
//!
//! `PyOnceLock` and `intern!` release the GIL while they fill their value. If another thread forks then, the child
//! waits for that value for ever. Here threads race instead, and the losers drop their values.

use once_cell::race::OnceBox;
use pyo3::prelude::*;

pub struct Cached<T>(OnceBox<Py<T>>);

impl<T> Cached<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    #[inline]
    pub fn get<'py>(&self, py: Python<'py>, make: impl FnOnce() -> Bound<'py, T>) -> &Bound<'py, T> {
        self.0.get_or_init(|| Box::new(make().unbind())).bind(py)
    }

    #[inline]
    pub fn try_get<'py>(
        &self,
        py: Python<'py>,
        make: impl FnOnce() -> PyResult<Bound<'py, T>>,
    ) -> PyResult<&Bound<'py, T>> {
        Ok(self.0.get_or_try_init(|| make().map(|made| Box::new(made.unbind())))?.bind(py))
    }
}

/// An interned string.
macro_rules! name {
    ($py:expr, $text:literal) => {{
        static NAME: $crate::cached::Cached<pyo3::types::PyString> = $crate::cached::Cached::new();
        NAME.get($py, || pyo3::types::PyString::intern($py, $text))
    }};
}

pub(crate) use name;
