//! Makes symbols from others: gives an operator its inputs, replaces variables, and copies.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Link, Origin, Symbol, Vertex, attributes_of};
use crate::error::{Result, bail, error};
use crate::graph::{Node, listed};
use crate::io::quoted;
use crate::ops;

/// A symbol that is to be an input, with that input's name unless it goes by its position.
type Argument<'a> = (Option<&'a str>, Symbol);

/// The initializer that MXNet's frontends are told to use for an operator's input.
fn initializer(operator: &str, input: &str) -> Option<&'static str> {
    match (operator, input) {
        (_, "moving_mean" | "moving_avg") => Some(r#"["zero", {}]"#),
        (_, "moving_var") => Some(r#"["one", {}]"#),
        ("LeakyReLU", "gamma") => Some(r#"["Constant", {"value": 0.25}]"#),
        ("UpSampling", "weight") => Some(r#"["bilinear", {}]"#),
        _ => None,
    }
}

/// Gives each of `names` its argument, if it has one.
fn match_arguments(names: &[String], arguments: &[Argument]) -> Result<Vec<Option<Link>>> {
    let all = || listed(names.iter().map(|name| quoted(name.as_bytes())));
    let (mut by_name, mut links) = (HashMap::<_, Vec<_>>::new(), vec![None; names.len()]);
    names.iter().enumerate().for_each(|(position, name)| by_name.entry(&name[..]).or_default().push(position));
    for (position, (key, symbol)) in arguments.iter().enumerate() {
        let shown = || key.map_or_else(|| position.to_string(), |key| quoted(key.as_bytes()));
        let [link] = &symbol.0[..] else {
            bail!(Value, "the input {} has {} outputs; choose one by its index", shown(), symbol.0.len())
        };
        let by_position = (position < names.len()).then_some(std::slice::from_ref(&position));
        let places = key.map_or(by_position, |key| by_name.get(key).map(Vec::as_slice));
        let unknown = || error!(Key, "there is no input {}; there are {}: {}", shown(), names.len(), all());
        places.ok_or_else(unknown)?.iter().for_each(|&place| links[place] = Some(link.clone()));
    }
    Ok(links)
}

impl Symbol {
    /// A new operator with these inputs, or any other symbol with these in place of its variables.
    ///
    /// An operator gets a new variable for each input that is left out. Unless `name` is empty, it names the operator
    /// of the first output.
    pub fn composed(&self, name: &str, arguments: &[Argument]) -> Result<Self> {
        let first = &self.0.first().ok_or_else(|| error!(Value, "the symbol has no outputs"))?.vertex;
        let mut node = Node::clone(&first.node.load());
        if !name.is_empty() {
            node.name = name.into();
        }
        if self.only_vertex().is_some_and(|vertex| !vertex.is_variable() && vertex.inputs.is_empty()) {
            let inputs = inputs_for(&node, arguments).map_err(|error| error.about(&node))?;
            let vertex = Vertex::new(node, inputs, first.origin);
            return Ok(Self(self.0.iter().map(|head| vertex.output(head.index)).collect()));
        }
        let variables = self.variables();
        let links = match_arguments(&variables.output_names().collect::<Vec<_>>(), arguments)?;
        let replacement = |(old, new): (&Link, Option<Link>)| (Arc::as_ptr(&old.vertex), new.unwrap_or(old.clone()));
        let replacements: HashMap<_, _> = variables.0.iter().zip(links).map(replacement).collect();
        let composed = self.rebuilt(|vertex, _| replacements.get(&Arc::as_ptr(vertex)).map(|link| vec![link.clone()]));
        if !first.is_variable() {
            composed.0[0].vertex.node.store(node.into());
        }
        Ok(composed)
    }

    /// A copy that shares no node.
    pub fn deep_copy(&self) -> Self {
        self.rebuilt(|_, _| None)
    }

    /// The symbol without the casts that automatic mixed precision adds, but for those that give outputs.
    pub fn without_amp_casts(&self) -> Self {
        let heads: HashSet<_> = self.0.iter().map(|head| Arc::as_ptr(&head.vertex)).collect();
        let is_removed = |vertex: &Arc<Vertex>| {
            let is_cast = matches!(vertex.node.load().operator.as_deref(), Some("amp_cast" | "amp_multicast"));
            is_cast && !heads.contains(&Arc::as_ptr(vertex))
        };
        // MXNet's package asks for this at each save and never frees it, so it is a copy only if it must be.
        if !self.vertices().into_iter().any(is_removed) {
            return self.clone();
        }
        self.rebuilt(|vertex, inputs| is_removed(vertex).then(|| inputs.into()))
    }

    /// The operator of the outputs with its parameters, and no inputs.
    pub fn bare_operator(&self) -> Result<Self> {
        let vertex = self.only_vertex().filter(|vertex| !vertex.is_variable());
        let vertex =
            vertex.ok_or_else(|| error!(Value, "the symbol is a variable or a group, and not one operator"))?;
        let node = vertex.node.load();
        let parameters: Vec<_> = node.all_attributes().collect();
        Self::operator(node.operator.as_deref().unwrap_or_default(), &parameters, vertex.origin.version)
    }

    /// Copies each vertex, unless `replace`, which gets its new inputs, gives links to take its outputs' places.
    fn rebuilt(&self, replace: impl Fn(&Arc<Vertex>, &[Link]) -> Option<Vec<Link>>) -> Self {
        let mut made = HashMap::<_, (Arc<Vertex>, Vec<Link>)>::new();
        let moved = |made: &HashMap<_, (Arc<Vertex>, Vec<Link>)>, links: &[Link]| -> Vec<Link> {
            let moved = |link: &Link| {
                let (copy, replacements) = &made[&Arc::as_ptr(&link.vertex)];
                replacements.get(link.index).cloned().unwrap_or_else(|| copy.output(link.index))
            };
            links.iter().map(moved).collect()
        };
        for vertex in self.vertices() {
            let inputs = moved(&made, &vertex.inputs);
            let replacements = replace(vertex, &inputs).unwrap_or_default();
            made.insert(
                Arc::as_ptr(vertex),
                (Vertex::new(vertex.node.load_full(), inputs, vertex.origin), replacements),
            );
        }
        Self(moved(&made, &self.0))
    }
}

fn inputs_for(node: &Node, arguments: &[Argument]) -> Result<Vec<Link>> {
    let names = node.input_names(arguments.len());
    let input = |(name, given): (&String, Option<Link>)| -> Result<Link> {
        // As in MXNet, a new variable has its operator's attributes, and with those its learning rate and its group.
        let variable = || Node::new(node.full_name(name), None, attributes_of(node.all_attributes()));
        let link = match given {
            Some(link) => link,
            None => Vertex::new(variable()?, Vec::new(), Origin::default()).output(0),
        };
        let lacks_initializer =
            link.vertex.is_variable() && !link.vertex.node.load().annotations.contains_key("__init__");
        if let Some(text) =
            initializer(node.operator.as_deref().unwrap_or_default(), name).filter(|_| lacks_initializer)
        {
            Symbol(vec![link.clone()]).set_attributes(&[("__init__", text)])?;
        }
        Ok(link)
    };
    names.iter().zip(match_arguments(&names, &with_mxnet_names(node, &names, arguments))?).map(input).collect()
}

/// The arguments under MXNet's names. Where an operator works on arrays too, frontends were told that one's names.
fn with_mxnet_names<'a>(node: &Node, names: &'a [String], arguments: &[Argument<'a>]) -> Vec<Argument<'a>> {
    let registry = ops::Registry::get();
    let own =
        registry.find(node.operator.as_deref().unwrap_or_default()).map(|index| &registry.operators[index].inputs);
    let rename = |key: &'a str| {
        let position = own.iter().flat_map(|inputs| inputs.iter()).position(|input| input.name == key);
        position.filter(|_| !names.iter().any(|name| name == key)).and_then(|at| names.get(at)).map_or(key, |name| name)
    };
    arguments.iter().map(|(key, symbol)| (key.map(rename), symbol.clone())).collect()
}
