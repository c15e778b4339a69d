//! The list from which the 2.0 stand-in serves packed functions.

use super::NOTICE;
use crate::ops::{Operator, Parameter, Registry};

/// An argument that is None is left out, and gets the default. Where None means something else, it must be passed on.
fn keeping_none(operator: &Operator, slot: &str) -> String {
    let differs = |Parameter { name, mxnet_type, default, .. }: &Parameter| {
        *name == slot && mxnet_type.ends_with(" or None") && *default != Some("None")
    };
    format!("{slot}{}", if operator.parameters.iter().any(differs) { "|None" } else { "" })
}

/// A line for each signature whose function is among the `listed` ones, which are MXNet's.
pub fn calls(listed: &str) -> String {
    let mut lines = Vec::new();
    for operator in &Registry::get().operators {
        for signature in &operator.packed {
            let (function, rest) = signature.split_once('(').expect("a signature has brackets");
            let (slots, result) = rest.split_once(')').expect("a signature has brackets");
            let slots: Vec<_> = slots.split(", ").map(|slot| format!("{:?}", keeping_none(operator, slot))).collect();
            if listed.contains(&format!("({function})")) {
                lines.push(format!(
                    "CALL({function:?}, {:?}, {}, {})\n",
                    operator.name,
                    result == "[]",
                    slots.join(", ")
                ));
            }
        }
    }
    lines.sort();
    format!("/* {NOTICE} */\n{}", lines.concat())
}
