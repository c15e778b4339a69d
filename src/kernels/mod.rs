//! Loops over memory. Whoever makes a [`View`] has seen to lifetime and ordering.

mod copy;
pub mod parallel;
mod plan;
mod view;

pub use copy::copy;
pub use plan::{Plan, Row};
pub use view::{View, ViewMut};
