//! Cuts a graph down to what inference of the chosen outputs needs, and checks that all of that can be translated.

use std::collections::{BTreeMap, HashMap};

use super::{Entry, Graph, Node, listed};
use crate::error::{Error, Result, ensure, error};
use crate::io::quoted;

/// The most outputs of all nodes together. A few bytes of a file can ask for any number.
pub(super) const MAX_OUTPUTS: usize = 1 << 20;

impl Graph {
    /// The graph of the outputs that have these names, or of its own if there are none. Labels are left out.
    pub fn cut(&self, outputs: &[&str]) -> Result<Self> {
        let graph = self.needed_for(outputs)?;
        graph.check_nodes().map(|()| graph)
    }

    /// As [`Self::cut`], without the check.
    pub(super) fn needed_for(&self, outputs: &[&str]) -> Result<Self> {
        let heads = if outputs.is_empty() { self.heads.clone() } else { self.find_all(outputs)? };
        self.reachable(&heads, |node| node.parameters().map_or(usize::MAX, |node| node.operator.used_inputs))
    }

    /// A copy that also gives the outputs of every operator, and with `variables` those too, after its own.
    pub fn with_internals(&self, variables: bool) -> Result<Self> {
        let internals = self.internals()?.into_iter();
        let internals = internals.filter(|entry| variables || self.nodes[entry.node].operator.is_some());
        Ok(Self { nodes: self.nodes.clone(), heads: self.heads.iter().copied().chain(internals).collect(), ..*self })
    }

    /// Every output of every node, as MXNet's `get_internals` lists them.
    pub(super) fn internals(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (position, node) in self.nodes.iter().enumerate() {
            let count = node.outputs().map_or(1, |outputs| outputs.count());
            let is_within_limit = count <= MAX_OUTPUTS - entries.len();
            ensure!(
                is_within_limit,
                Unsupported,
                "with {node}, the graph's nodes have more than {MAX_OUTPUTS} outputs"
            );
            entries.extend((0..count).map(|index| Entry { node: position, index }));
        }
        Ok(entries)
    }

    /// Finds outputs by MXNet's names for them. `fc1` is short for `fc1_output`.
    fn find_all(&self, names: &[&str]) -> Result<Vec<Entry>> {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        self.internals()?.into_iter().for_each(|entry| by_name.entry(self.name_of(entry)).or_default().push(entry));
        let find = |&name: &&str| match by_name.get(name).or_else(|| by_name.get(&format!("{name}_output"))) {
            Some(entries) if entries.len() == 1 => Ok(entries[0]),
            Some(entries) => {
                let (count, name) = (entries.len(), quoted(name.as_bytes()));
                Err(error!(Key, "{count} outputs are called {name}; give their nodes different names in the file"))
            }
            None => Err(self.refuse_output(name)),
        };
        names.iter().map(find).collect()
    }

    fn refuse_output(&self, name: &str) -> Error {
        let stem = name.strip_suffix("_output").unwrap_or(name).to_lowercase();
        let computed = self.internals().into_iter().flatten().filter(|entry| self.nodes[entry.node].operator.is_some());
        let names: Vec<_> = computed.map(|entry| self.name_of(entry)).collect();
        let similar: Vec<_> = names.iter().filter(|known| known.to_lowercase().contains(&stem)).collect();
        let (which, shown) =
            if similar.is_empty() { ("the last", names.iter().collect()) } else { ("similar", similar) };
        let shown = listed(shown[shown.len().saturating_sub(8)..].iter().map(|name| quoted(name.as_bytes())));
        let advice = "`mxbridge inspect --internals` lists all";
        error!(Key, "the graph has no output {}; {which} ones are {shown}, and {advice}", quoted(name.as_bytes()))
    }

    /// Refuses operators that mxbridge lacks, wrong parameters, and uses of outputs that only training has.
    pub(super) fn check_nodes(&self) -> Result<()> {
        let mut lacking = BTreeMap::<_, Vec<_>>::new();
        for node in self.nodes.iter().filter(|node| node.operator.is_some() && node.parameters().is_none()) {
            lacking.entry(node.operator_label()).or_default().push(quoted(node.name.as_bytes()));
        }
        let lacking: Vec<_> = lacking.into_iter().map(|(name, nodes)| format!("{name} in {}", listed(nodes))).collect();
        let advice = "choose outputs that come before them";
        ensure!(lacking.is_empty(), Unsupported, "mxbridge lacks these operators: {}; {advice}", lacking.join("; "));

        let count = |node: &Node| node.outputs().map(|outputs| outputs.count()).map_err(|error| error.about(node));
        let counts = self.nodes.iter().map(count).collect::<Result<Vec<_>>>()?;
        for &Entry { node, index } in self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.heads) {
            let (count, node) = (counts[node], &self.nodes[node]);
            ensure!(index < count, Format, "output {index} of {node} is used, but in inference it has only {count}");
        }
        self.internals().map(drop)
    }
}
