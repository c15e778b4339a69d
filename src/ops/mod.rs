//! Operators by name, as `MXImperativeInvoke` runs them.
//!
//! Each operator is declared once, in the `declare` function of its family's file: its names, its inputs, a struct of
//! typed parameters, a rule that infers the result's shape and dtype without data, and a rule that computes it.
//! Elementwise functions are shorter still, and are declared in `kernels/elementwise/functions.rs`.

// What declarations are made of.
mod application;
mod brief;
pub mod call;
mod declaration;
mod generators;
mod in_place;
pub mod infer;
pub mod launch;
pub mod operator;
pub mod parameters;
pub mod parse;
pub mod promotion;
pub mod sparse;
pub mod staging;
pub mod value;

// The families of operators.
mod creation;
mod elementwise;
mod indexing;
mod join;
mod like;
mod mask;
mod optimizer;
mod order;
mod pad;
mod pick;
mod product;
mod random;
mod reduction;
mod repeat;
mod scan;
mod select;
mod shape;
mod split;
pub mod sum;

use std::collections::HashMap;

use once_cell::race::OnceBox;

use crate::error::{Result, error};

#[cfg(test)]
pub use declaration::first_name;
pub use generators::{seed_all, seed_context};
pub use operator::{Bound, Operator};
#[cfg(feature = "models")]
pub use parameters::Given;
#[cfg(test)]
pub use parameters::Parameter;
#[cfg(feature = "models")]
pub use random::draw_floats;
pub use value::Value;

/// Every operator, in the order of docs/reference/operators.md.
#[derive(Default)]
pub struct Registry {
    pub operators: Vec<Operator>,
    index_by_name: HashMap<String, usize>,
}

impl Registry {
    pub fn get() -> &'static Self {
        // A `OnceBox` takes no lock, which a fork could leave held.
        static REGISTRY: OnceBox<Registry> = OnceBox::new();
        REGISTRY.get_or_init(|| {
            let mut registry = Box::<Self>::default();
            let families = [
                creation::declare,
                random::declare,
                shape::declare,
                like::declare,
                repeat::declare,
                pad::declare,
                join::declare,
                split::declare,
                indexing::declare,
                pick::declare,
                mask::declare,
                elementwise::declare,
                select::declare,
                sum::declare,
                reduction::declare,
                scan::declare,
                order::declare,
                product::declare,
                optimizer::declare,
            ];
            families.iter().chain(crate::LATER_OPERATORS).for_each(|declare| declare(&mut registry));
            registry
        })
    }

    fn add(&mut self, operator: Operator) {
        for name in operator.names() {
            let earlier = self.index_by_name.insert(name.into(), self.operators.len());
            assert!(earlier.is_none(), "two operators are called {name}");
        }
        self.operators.push(operator);
    }

    /// The index in `operators` of the operator that has this name or alias.
    pub fn find(&self, name: &str) -> Result<usize> {
        let missing =
            || error!(Key, "there is no operator {name:?}; docs/reference/operators.md and MXListAllOpNames list them");
        self.index_by_name.get(name).copied().ok_or_else(missing)
    }
}
