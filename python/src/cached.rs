//! Globals that are made on first use, with no lock.
//!
//! `PyOnceLock` and `intern!` release the GIL while they fill their value. If another thread forks then, the child
//! waits for that value for ever. With a `OnceBox` threads race instead, and the losers drop their values.

pub use once_cell::race::OnceBox;

/// An interned string.
macro_rules! name {
    ($py:expr, $text:literal) => {{
        static NAME: $crate::cached::OnceBox<Py<pyo3::types::PyString>> = $crate::cached::OnceBox::new();
        NAME.get_or_init(|| Box::new(pyo3::types::PyString::intern($py, $text).unbind())).bind($py)
    }};
}

pub(crate) use name;
