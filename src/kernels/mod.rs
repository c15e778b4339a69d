//! Loops over memory, for the CPU and the GPU. A kernel gets [`View`]s, whose maker has already ordered the access.

mod blocks;
mod convert;
mod copy;
mod element;
pub mod elementwise;
pub mod embedding;
mod generate;
pub mod gpu;
mod index;
mod lines;
mod mask;
mod matmul;
mod mixed_precision;
#[cfg(target_arch = "x86_64")]
mod network;
mod number;
mod optimizer;
mod order;
pub mod parallel;
mod plan;
mod radix;
mod reduce;
mod reduction;
mod rules;
mod scan;
pub mod sparse;
mod uncached;
mod view;

pub use copy::{clear, copy};
pub use element::Element;
pub use elementwise::{Constants, DTypes, Function, Gives, Tolerance, all_close, cast, fill, map};
pub use generate::{SplitMix64, arange, gamma, integers, normal, permutation, uniform};
pub use index::{OutOfBounds, Selection, check_each, one_hot, resolve_indices};
pub use mask::{compress, nonzero};
pub use matmul::matmul;
pub use number::working_type;
pub use optimizer::Step;
pub use order::{first_positions, sort};
pub use plan::{Plan, Row};
pub use reduce::{reduce, reduce_stored_rows};
#[cfg(test)]
pub use reduction::REDUCTIONS;
pub use reduction::Reduction;
pub use rules::Rule;
#[cfg(test)]
pub use rules::Source as RuleSource;
pub use scan::{Softmax, cumulative_sum};
pub use view::{View, ViewMut};
