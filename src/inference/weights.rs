//! Finds a graph's weights among named arrays, and copies out those that it needs.

use std::collections::HashMap;

use crate::context::Context;
use crate::error::{Result, ensure};
use crate::graph::onnx::{Bytes, Constant};
use crate::graph::{Graph, listed};
use crate::io::arrays::Reader;
use crate::io::{Source, quoted, reserve};
use crate::ndarray::{Dense, NDArray, with_bytes};

/// Named arrays, of which each is read only if a graph needs it.
pub struct Weights<'a> {
    /// The names have no `arg:` or `aux:` in front.
    positions: HashMap<Vec<u8>, usize>,
    read: Box<dyn Fn(usize) -> Result<NDArray> + 'a>,
    /// What a message calls them.
    origin: String,
}

fn without_prefix(name: &[u8]) -> Vec<u8> {
    name.strip_prefix(b"arg:").or_else(|| name.strip_prefix(b"aux:")).unwrap_or(name).into()
}

impl<'a> Weights<'a> {
    pub fn from_arrays(arrays: Vec<(&[u8], NDArray)>) -> Self {
        let positions =
            arrays.iter().enumerate().map(|(position, (name, _))| (without_prefix(name), position)).collect();
        let arrays: Vec<_> = arrays.into_iter().map(|(_, array)| array).collect();
        Self {
            positions,
            read: Box::new(move |position| Ok(arrays[position].clone())),
            origin: "the parameters".into(),
        }
    }

    /// Lists an array file of any format.
    pub fn from_file(source: Source<'a>) -> Result<Self> {
        let (origin, reader) = (source.name().to_owned(), Reader::new(source)?);
        let mut positions = HashMap::new();
        for (position, (entry, _)) in reader.entries().enumerate() {
            ensure!(entry.name.is_some(), Format, "{origin}: its arrays have no names, so they cannot be weights");
            positions.extend(entry.name.iter().map(|name| (without_prefix(name.as_bytes()), position)));
        }
        Ok(Self { positions, read: Box::new(move |position| reader.read(position)), origin })
    }

    /// The values of the graph's variables, but for `inputs` and for absent ones that do not look like weights.
    pub(super) fn take_for(&self, graph: &Graph, inputs: &[&str]) -> Result<HashMap<String, Constant>> {
        // Some converters save the input among the weights.
        let wanted = graph.variables().filter(|node| node.name != "data" && !inputs.contains(&&node.name[..]));
        let (found, absent): (Vec<_>, Vec<_>) =
            wanted.partition(|node| self.positions.contains_key(node.name.as_bytes()));
        let missing = absent.iter().filter(|node| node.is_weight);
        let missing = listed(missing.map(|node| quoted(node.name.as_bytes())));
        let advice = match self.positions.keys().min() {
            None => "; there are none, so give a .params file".into(),
            Some(other) if found.is_empty() => format!(
                "; none of their names, such as {}, is in the graph. They belong to another model, or were written \
                 by Gluon's save_parameters and not by export",
                quoted(other)
            ),
            Some(_) => String::new(),
        };
        ensure!(missing.is_empty(), Key, "these weights are missing from {}: {missing}{advice}", self.origin);
        let take = |name: &String| {
            let weight =
                (self.read)(self.positions[name.as_bytes()]).and_then(|array| copy_out(&array.array()?.to_dense()?));
            Ok((name.clone(), weight.map_err(|error| error.about(format!("weight {}", quoted(name.as_bytes()))))?))
        };
        found.iter().map(|node| take(&node.name)).collect()
    }
}

pub(super) fn copy_out(array: &Dense) -> Result<Constant> {
    let dtype = array.scalar()?;
    ensure!(dtype.is_mxnet(), Type, "it has dtype {dtype}, which MXNet lacks");
    with_bytes(&[&*array.contiguous_on(Context::CPU)?], &[], |inputs, _| {
        let mut bytes = Vec::new();
        reserve(&mut bytes, inputs[0].len())?;
        bytes.extend_from_slice(inputs[0]);
        Ok(Constant { shape: array.shape().into(), dtype, bytes: Bytes::from(bytes) })
    })
}
