//! Lending arrays to other libraries, and borrowing theirs, with no copy.

mod abi;
mod device;
mod export;
mod import;
mod managed;
mod transient;

pub use abi::{DLManagedTensor, DLManagedTensorVersioned};
pub use device::{Ready, device_of, device_type_of};
pub use export::{call_deleter, export, live_exports};
pub use import::{Options, import, import_with};
pub use managed::Managed;
