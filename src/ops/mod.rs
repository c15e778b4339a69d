//! Operators by name, as `MXImperativeInvoke` runs them.
//!
//! Each operator is declared once, in the `declare` function of its family's file: its names, its inputs, a struct of
//! typed parameters, a rule that infers the result's shape and dtype without data, and a rule that computes it.
//! Elementwise functions are shorter still, and are declared in `kernels/elementwise/functions.rs`.

// What declarations are made of.
mod call;
mod declaration;
mod in_place;
mod infer;
pub mod launch;
mod operator;
mod parameters;
pub mod parse;
mod sparse;
mod update;

// The families of operators.
mod creation;
mod elementwise;
mod indexing;
mod optimizer;
mod random;
mod reduction;
mod shape;
pub mod sum;

use std::collections::BTreeMap;

use once_cell::race::OnceBox;

use crate::error::{Result, error};

pub use operator::{Bound, Operator};
pub use parameters::Given;
#[cfg(test)]
pub use parameters::Parameter;
pub use random::{seed_all, seed_context};

/// Every operator, in the order of docs/operators.md.
#[derive(Default)]
pub struct Registry {
    pub operators: Vec<Operator>,
    index_by_name: BTreeMap<&'static str, usize>,
}

impl Registry {
    pub fn get() -> &'static Self {
        // A `OnceBox` takes no lock, which a fork could leave held.
        static REGISTRY: OnceBox<Registry> = OnceBox::new();
        REGISTRY.get_or_init(|| {
            let mut registry = Box::<Self>::default();
            creation::declare(&mut registry);
            random::declare(&mut registry);
            shape::declare(&mut registry);
            indexing::declare(&mut registry);
            elementwise::declare(&mut registry);
            sum::declare(&mut registry);
            reduction::declare(&mut registry);
            optimizer::declare(&mut registry);
            registry
        })
    }

    fn add(&mut self, operator: Operator) {
        for name in operator.names() {
            let earlier = self.index_by_name.insert(name, self.operators.len());
            assert!(earlier.is_none(), "two operators are called {name}");
        }
        self.operators.push(operator);
    }

    /// The index in `operators` of the operator that has this name or alias.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.index_by_name.get(name).copied().ok_or_else(|| {
            let names: Vec<_> = self.operators.iter().map(|operator| operator.name).collect();
            error!(Key, "there is no operator {name:?}; mxbridge has {}", names.join(", "))
        })
    }
}
