//! `mxbridge._native`: the parts of the Python package that ctypes can do neither safely nor fast.
//!
//! It links neither libpython nor libmxbridge. The package finds the library and hands it to `bind`.

#[path = "../../src/dlpack/abi.rs"]
#[allow(dead_code, unfulfilled_lint_expectations)]
mod abi;

mod array;
mod cached;
mod capsule;
mod exchange;
mod export;
mod function;
mod gil;
mod import;
mod index;
mod invoke;
mod library;
mod memory;
mod records;
mod tensor;
mod updater;
mod wait;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        array::{Array, adopt},
        capsule::{describe_capsule, import_capsule},
        function::{ResultScope, checked},
        import::{borrow_directly, from_dlpack, work_stream},
        invoke::invoke,
        library::{bind, library_at},
        memory::borrow_memory,
        records::{read_next_record, read_record},
        updater::updater_callbacks,
        wait::wait_all,
    };

    #[pymodule_init]
    fn init(module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::import::prepare(module.py())
    }
}
