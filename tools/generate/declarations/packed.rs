//! The list from which the 2.0 stand-in serves packed functions.

use super::NOTICE;
use crate::ops::Registry;

/// A line for each signature whose function is among the `listed` ones, which are MXNet's.
pub fn calls(listed: &str) -> String {
    let mut lines = Vec::new();
    for operator in &Registry::get().operators {
        for signature in &operator.packed {
            let (function, rest) = signature.split_once('(').expect("a signature has brackets");
            let (slots, result) = rest.split_once(')').expect("a signature has brackets");
            let slots: Vec<_> = slots.split(", ").map(|slot| format!("{slot:?}")).collect();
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
