//! `mxbridge._native`: the Python package's arrays, operators and DLPack exchange.
//!
//! The extension links neither libpython nor libmxbridge. The package opens the library and passes it to `bind`, and
//! then passes to `register` every Python object that the extension calls.

// The generated constants keep C's names, and are used as patterns.
#![allow(non_upper_case_globals)]

mod arithmetic;
mod array;
mod cached;
mod capsule;
mod class;
mod creation;
mod ctypes;
mod exchange;
mod export;
mod fast_export;
mod gil;
mod import;
mod invoke;
mod library;
mod memory;
mod operands;
mod package;
mod parameters;
mod records;
mod stream;
#[rustfmt::skip]
mod sys;
mod tensor;
mod updater;
mod views;
mod wait;

type Object<'py> = pyo3::Bound<'py, pyo3::PyAny>;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use crate::stream::Stream;
    #[pymodule_export]
    use crate::{
        array::{Array, adopt, adopt_list, shallow_copy},
        capsule::{describe_capsule, import_capsule},
        class::new_array_class,
        creation::{empty, full, ones, zeros},
        ctypes::{ResultScope, checked},
        import::{from_dlpack, import_fast, producer_stream},
        invoke::invoke,
        library::{bind, library_at, list_dtypes, version},
        memory::borrow_memory,
        operands::{apply, as_number, compute, holds_scalar},
        package::{array_class, register},
        records::{read_next_record, read_record},
        updater::updater_arguments,
        wait::{shut_down, wait_all},
    };

    #[pymodule_export]
    const NO_STREAM: i64 = Stream::NONE.raw();
    #[pymodule_export]
    const LEGACY_STREAM: i64 = Stream::LEGACY.raw();
    #[pymodule_export]
    const PER_THREAD_STREAM: i64 = Stream::PER_THREAD.raw();

    #[pymodule_init]
    fn init(module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::import::prepare(module.py())?;
        crate::invoke::prepare(module.py())
    }
}
