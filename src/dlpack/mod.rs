//! Imports other libraries' tensors and exports arrays through DLPack, with no copy.

mod abi;
mod device;
mod export;
mod fast_import;
mod import;
mod managed;
mod transient;

pub use abi::{DLManagedTensor, DLManagedTensorVersioned};
pub use device::{Ready, device_of, device_type_of};
pub use export::{call_deleter, export, exported_array, live_exports};
pub use fast_import::try_fast_import;
pub use import::{Options, import};
pub use managed::Managed;
