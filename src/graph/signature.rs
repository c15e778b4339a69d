//! MXNet's signatures of the operators in graphs: the names, order and types of their arguments.
//!
//! Frontends build their wrappers from these, and a symbol's inputs and new variables go by these names.

use std::collections::HashMap;

use once_cell::race::OnceBox;

use super::operator::Parameters;
use crate::ops::parse::Parse;

/// `make generate` lists them from MXNet's libraries. A line's fields are those of a [`Signature`].
const LISTED: &str = include_str!("signatures.tsv");

pub struct Signature {
    /// Whether MXNet 1.9.1 has the operator. The signature is otherwise 2.0's.
    pub is_in_mxnet1: bool,
    /// The name that a file holds, and then its aliases.
    pub names: Vec<&'static str>,
    /// The parameter that states the number of inputs, or empty.
    pub count_key: &'static str,
    /// Each input's and parameter's name and type.
    pub arguments: Vec<(&'static str, &'static str)>,
}

struct Signatures {
    all: Vec<Signature>,
    index_by_name: HashMap<&'static str, usize>,
}

fn signatures() -> &'static Signatures {
    static SIGNATURES: OnceBox<Signatures> = OnceBox::new();
    SIGNATURES.get_or_init(|| {
        let all: Vec<_> = LISTED.lines().skip(1).map(|line| Signature::parse(line).expect("a whole line")).collect();
        let names = all.iter().enumerate().flat_map(|(index, each)| each.names.iter().map(move |&name| (name, index)));
        Box::new(Signatures { index_by_name: names.collect(), all })
    })
}

/// Whether an input of this name is one that only training writes.
pub(super) fn is_auxiliary(input: &str) -> bool {
    input.starts_with("moving_")
}

/// Whether a node with these parameters has an input that its operator's signature lists.
fn is_present(input: &str, node: &Parameters) -> bool {
    let flag = |name| node.optional_text(name).map(|text| bool::parse(text) == Some(true));
    let is = |name, wanted| node.optional_text(name).is_none_or(|text| text == wanted);
    match input {
        "bias" => flag("no_bias") != Some(true),
        "trans" => flag("no_trans") != Some(true),
        "sequence_length" => flag("use_sequence_length") != Some(false),
        "length" => flag("use_length") != Some(false),
        "gamma" => is("act_type", "prelu"),
        "state_cell" => is("mode", "lstm"),
        "like" => is("mode", "like"),
        _ => true,
    }
}

impl Signature {
    fn parse(line: &'static str) -> Option<Self> {
        let mut fields = line.split('\t');
        Some(Self {
            is_in_mxnet1: fields.next()? == "1",
            names: fields.next()?.split(' ').collect(),
            count_key: fields.next()?.trim_matches('-'),
            arguments: fields.map(|field| field.split_once(": ")).collect::<Option<_>>()?,
        })
    }

    pub fn all() -> &'static [Self] {
        &signatures().all
    }

    /// The position in [`Self::all`] of the operator that has this name or alias.
    pub fn position(name: &str) -> Option<usize> {
        signatures().index_by_name.get(name).copied()
    }

    pub fn find(name: &str) -> Option<&'static Self> {
        Self::position(name).map(|index| &Self::all()[index])
    }

    /// The names of the inputs of a node that is given `count`. Only an operator of a list depends on that number.
    pub(super) fn input_names(&self, node: &Parameters, count: usize) -> Vec<String> {
        let is_array = |kind: &str| kind.starts_with("NDArray") || kind.starts_with("Symbol");
        let inputs = || self.arguments.iter().filter(|(_, kind)| is_array(kind));
        let listed = inputs().map(|&(name, _)| name).filter(|name| is_present(name, node));
        let names: Vec<_> = match self.names[0] {
            "UpSampling" if node.text("sample_type") == "bilinear" => vec!["data", "weight"],
            "Crop" => ["data", "crop_like"][..count.clamp(1, 2)].into(),
            _ if inputs().any(|(_, kind)| kind.ends_with("[]")) => {
                return (0..count).map(|index| format!("arg{index}")).collect();
            }
            // These list no auxiliary states.
            "BatchNorm_v1" => listed.chain(["moving_mean", "moving_var"]).collect(),
            "IdentityAttachKLSparseReg" => listed.chain(["moving_avg"]).collect(),
            // A distribution of `mx.np` takes each of its arguments as an input or as a number.
            "_npi_normal" | "_npi_uniform" => listed.take(count).collect(),
            _ => listed.collect(),
        };
        names.into_iter().map(String::from).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Registry;

    #[test]
    fn each_operator_declares_every_parameter_of_its_signature() {
        let mut lacking = Vec::new();
        for Signature { names, arguments, .. } in Signature::all() {
            let declared: Vec<_> = Registry::get().find(names[0]).unwrap().parameters().map(|(name, _)| name).collect();
            let parameters = arguments.iter().filter(|(_, kind)| !kind.contains("NDArray") && !kind.contains("Symbol"));
            let unknown = parameters.filter(|(name, _)| !declared.is_empty() && !declared.contains(name));
            lacking.extend(unknown.map(|(name, _)| format!("{} {name}", names[0])));
        }
        // MXNet describes this operator with the parameters of `_arange`, and refuses them in a call.
        assert_eq!(lacking, ["_linspace step", "_linspace repeat", "_linspace infer_range"]);
    }
}
