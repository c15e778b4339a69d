//! Loops over memory. Whoever makes a [`View`] has seen to lifetime and ordering.

mod blocks;
mod convert;
mod copy;
mod element;
mod elementwise;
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
pub use elementwise::{Function, Term, Tolerance, all_close, cast, fill, map};
pub use generate::{Draws, arange, normal, uniform};
pub use index::{Bounds, Picks, resolve_indices};
pub use number::working_type;
pub use optimizer::{Rule, Step};
pub use plan::{Plan, Row};
pub use reduce::{Reduction, reduce, reduce_stored_rows};
pub use view::{View, ViewMut};
