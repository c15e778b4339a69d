//! Runs graphs on ONNX Runtime, which no other module knows of.

mod dtypes;
mod executor;
mod export;
mod model;
mod one_node;
mod predictor;
mod program;
#[allow(unsafe_code)]
mod runtime;
#[allow(unsafe_code)]
mod session;
mod sessions;
mod weights;

pub use executor::{ArrayRequest, Executor, LastBind, Reshaping, Sharing};
pub use model::{Input, Model, Selection};
pub use one_node::{forget_operators, run_operator};
pub use predictor::{Monitor, Predictor};
pub use program::Program;
pub use runtime::suggest_directory;
pub use weights::Weights;
