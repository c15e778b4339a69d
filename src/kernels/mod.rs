//! Loops over memory, for the CPU and the GPU. A kernel gets [`View`]s, whose maker has already ordered the access.

mod blocks;
mod convert;
mod copy;
mod element;
pub mod elementwise;
mod generate;
pub mod gpu;
mod index;
mod mixed_precision;
mod number;
mod optimizer;
pub mod parallel;
mod plan;
mod reduce;
pub mod sparse;
mod uncached;
mod view;

pub use copy::{clear, copy};
pub use element::Element;
pub use elementwise::{Constants, DTypes, Function, Tolerance, all_close, cast, fill, map};
pub use generate::{SplitMix64, arange, normal, uniform};
pub use index::{OutOfBounds, Selection, resolve_indices};
pub use number::working_type;
pub use optimizer::{Rule, Step};
pub use plan::{Plan, Row};
pub use reduce::{Reduction, reduce, reduce_stored_rows};
pub use view::{View, ViewMut};
