//! Damages a valid file, and checks that reading and translating it never panics.
//!
//! `PROPTEST_CASES=1000000 PROPTEST_RNG_SEED=7 cargo test graph::fuzz` runs longer, on other cases. The parameters and
//! shapes of each operator are fuzzed by `tests/models/mutations.py`.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{Binding, Graph, Shape, Symbol};
use crate::error::Result;

const SAMPLE: &str = r#"{"nodes": [
    {"op": "null", "name": "data", "inputs": []},
    {"op": "null", "name": "w_weight", "attrs": {"__shape__": "(4, 0, 3, 3)", "__dtype__": "0"}, "inputs": []},
    {"op": "Convolution", "name": "c", "attrs": {"kernel": "(3, 3)", "num_filter": "4", "no_bias": "1"},
     "inputs": [[0, 0, 0], [1, 0, 0]]},
    {"op": "SliceChannel", "name": "s", "param": {"num_outputs": "2"}, "inputs": [[2, 0]]},
    {"op": "Reshape", "name": "r", "attr": {"shape": "(0, -3, -1)"}, "inputs": [[3, 1, 0]]},
    {"op": "SoftmaxOutput", "name": "o", "inputs": [[4, 0, 0], [0, 0, 0]]}],
  "heads": [[5, 0, 0], [3, 0, 0]], "attrs": {"mxnet_version": ["int", 10901]}}"#;

const PIECES: &[&str] =
    &["", "0", "3", "7", "-1", "99999999999", "[", "]", "{", "}", "\"", ",", "null", "\\u0000", "é"];

/// The shape of the first output.
fn translate(text: &[u8]) -> Result<String> {
    let graph = Graph::parse(text)?;
    let saved = Symbol::from(&graph).to_graph(false).to_json();
    assert_eq!(Symbol::from(&Graph::parse(saved.as_bytes()).unwrap()).to_graph(false).to_json(), saved);
    let _ = graph.infer_shapes(graph.variables().map(|_| Some([-1, 3, -1, 8][..].into())).take(1).collect());
    let _ = graph.infer_dtypes(Vec::new());
    let graph = graph.with_merged_variables()?;
    graph.describe(&[], &[])?;
    let given = |name: &str| Binding::Input(Shape::parse("N,3,8,8").ok().filter(|_| name == "data"), None);
    let translation = graph.cut(&[])?.translate(&given)?;
    let shape = translation.outputs[0].shape.to_string();
    translation.into_onnx().encode();
    Ok(shape)
}

#[test]
fn the_sample_is_valid() {
    assert_eq!(translate(SAMPLE.as_bytes()).unwrap(), "(N, 12, 6)");
}

proptest! {
    #![proptest_config(crate::fuzzing(5000))]

    #[test]
    fn a_damaged_file_never_causes_a_panic(edits in prop::collection::vec((any::<Index>(), 0..3_usize, select(PIECES)), 1..4)) {
        let mut text = SAMPLE.as_bytes().to_vec();
        for (place, removed, piece) in edits {
            let start = place.index(text.len() - removed);
            text.splice(start..start + removed, piece.bytes());
        }
        let _ = translate(&text);
    }
}
