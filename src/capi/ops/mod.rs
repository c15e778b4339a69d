//! Finding operators and describing them.

mod destination;
mod invoke;
mod values;

use std::ffi::{CString, c_char, c_int, c_void};

use once_cell::race::OnceBox;

use super::args::{OutPtr, StrPtr};
use super::errors::guard;
use super::types::AtomicSymbolCreator;
use crate::error::Result;
#[cfg(feature = "models")]
use crate::graph::Signature;
use crate::handle::{Handle, Kind};
use crate::ops::parameters::Parameter;
use crate::ops::{Operator, Registry};

pub use destination::Destination;

/// An operator. It is the same as its `AtomicSymbolCreator`.
pub type OpHandle = *mut c_void;

/// What an operator's handle stands for.
#[derive(Clone, Copy)]
pub enum Creator {
    /// An operator on arrays.
    Array(&'static Operator),
    /// An operator that only graphs have.
    #[cfg(feature = "models")]
    Graph(&'static Signature),
}

impl Creator {
    /// Operators are never freed, so a handle is just an index: into the registry, and past that into the signatures.
    fn at(index: usize) -> Option<Self> {
        let operators = &Registry::get().operators;
        #[cfg(feature = "models")]
        if let Some(signature) = index.checked_sub(operators.len()).and_then(|index| Signature::all().get(index)) {
            return Some(Self::Graph(signature));
        }
        operators.get(index).map(Self::Array)
    }

    fn all() -> impl Iterator<Item = Self> {
        (0..).map_while(Self::at)
    }

    fn on_arrays(self) -> Option<&'static Operator> {
        match self {
            Self::Array(operator) => Some(operator),
            #[cfg(feature = "models")]
            Self::Graph(_) => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Array(operator) => &operator.name,
            #[cfg(feature = "models")]
            Self::Graph(signature) => signature.names[0],
        }
    }

    /// The name and the aliases that lead to this creator.
    fn names(self) -> Vec<&'static str> {
        match self {
            Self::Array(operator) => operator.names().collect(),
            #[cfg(feature = "models")]
            Self::Graph(Signature { names, .. }) => {
                names.iter().copied().filter(|name| Registry::get().find(name).is_err()).collect()
            }
        }
    }

    fn find(name: &str) -> Result<usize> {
        let found = Registry::get().find(name);
        #[cfg(feature = "models")]
        let found =
            found.or_else(|error| Ok(Registry::get().operators.len() + Signature::position(name).ok_or(error)?));
        found
    }

    pub fn of(creator: AtomicSymbolCreator) -> Result<Self> {
        let handle = Handle::from(creator);
        let is_ours = handle == Handle::permanent(Kind::Operator, handle.index());
        Self::at(handle.index() as usize).filter(|_| is_ours).ok_or_else(|| handle.refuse(Kind::Operator))
    }

    /// The operator's own name, description, count key and return type; then its arguments' names, types and
    /// descriptions.
    fn describe(self) -> [Strings; 4] {
        match self {
            Self::Array(operator) => describe(operator),
            #[cfg(feature = "models")]
            Self::Graph(Signature { names, count_key, arguments, .. }) => {
                let (keys, types): (Vec<_>, Vec<_>) = arguments.iter().copied().unzip();
                let own = [
                    self.names().first().unwrap_or(&names[0]),
                    "MXNet's operator of this name, for inference.",
                    count_key,
                    "",
                ];
                [Strings::new(own), Strings::new(keys), Strings::new(types), Strings::new(vec![""; arguments.len()])]
            }
        }
    }
}

/// C strings, and the list of their addresses.
pub struct Strings {
    addresses: Vec<usize>,
    _owners: Vec<CString>,
}

impl Strings {
    pub fn new<T: Into<Vec<u8>>>(texts: impl IntoIterator<Item = T>) -> Self {
        let owners: Vec<_> =
            texts.into_iter().map(|text| CString::new(text).expect("no NUL in a declaration")).collect();
        Self { addresses: owners.iter().map(|text| text.as_ptr().expose_provenance()).collect(), _owners: owners }
    }

    pub fn len(&self) -> usize {
        self.addresses.len()
    }

    pub fn get(&self, index: usize) -> *const c_char {
        std::ptr::with_exposed_provenance(self.addresses[index])
    }

    pub fn list(&self) -> *mut *const c_char {
        self.addresses.as_ptr().cast_mut().cast()
    }
}

/// A parameter's name, type and description. Frontends build their signatures and documentation from these texts.
pub fn describe_parameter(parameter: &Parameter) -> (&'static str, String, &'static str) {
    let usage = match parameter.default {
        None => "required".into(),
        Some("") => "optional, default=''".into(),
        Some(default) => format!("optional, default={default}"),
    };
    // MXNet's generator of C++ wrappers knows this type only under another name.
    let mxnet_type = match &*parameter.mxnet_type {
        "tuple of <int or None>" => "tuple of <>",
        other => other,
    };
    (parameter.name, format!("{mxnet_type}, {usage}"), parameter.about)
}

fn describe(operator: &Operator) -> [Strings; 4] {
    let inputs = operator.inputs.iter().map(|input| {
        (input.name, if input.is_list { "NDArray-or-Symbol[]" } else { "NDArray-or-Symbol" }.into(), input.about)
    });
    let parameters = operator.parameters.iter().map(describe_parameter);
    let (names, types, abouts): (Vec<_>, Vec<String>, Vec<_>) = inputs.chain(parameters).collect();
    let own = [&*operator.name, &operator.about, if operator.takes_num_args { "num_args" } else { "" }, ""];
    [Strings::new(own), Strings::new(names), Strings::new(types), Strings::new(abouts)]
}

/// Lists the name and the aliases of every operator, on arrays or in graphs. mxbridge owns the list, which stays
/// valid for ever.
#[unsafe(no_mangle)]
pub extern "C" fn MXListAllOpNames(out_size: OutPtr<u32>, out_array: OutPtr<*mut *const c_char>) -> c_int {
    static NAMES: OnceBox<Strings> = OnceBox::new();
    guard(|| {
        let (out_size, out_array) = (out_size.check("out_size")?, out_array.check("out_array")?);
        let names = NAMES.get_or_init(|| Box::new(Strings::new(Creator::all().flat_map(Creator::names))));
        out_size.set(names.len() as u32);
        out_array.set(names.list());
        Ok(())
    })
}

/// Finds an operator by its name or an alias. The handle stays valid for ever, and is not freed.
#[unsafe(no_mangle)]
pub extern "C" fn NNGetOpHandle(op_name: StrPtr, op_out: OutPtr<OpHandle>) -> c_int {
    guard(|| {
        let (name, op_out) = (op_name.to_str("op_name")?, op_out.check("op_out")?);
        op_out.set(Handle::permanent(Kind::Operator, Creator::find(name)? as u32).into());
        Ok(())
    })
}

/// Describes an operator and its arguments: first its inputs, whose types start with "NDArray", then its
/// parameters.
///
/// `*key_var_num_args` names the parameter that may repeat the number of inputs, or is empty. `*return_type`
/// is empty, and `return_type` may be NULL. mxbridge owns all the strings and lists, which stay valid for
/// ever.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetAtomicSymbolInfo(
    creator: AtomicSymbolCreator,
    name: OutPtr<*const c_char>,
    description: OutPtr<*const c_char>,
    num_args: OutPtr<u32>,
    arg_names: OutPtr<*mut *const c_char>,
    arg_type_infos: OutPtr<*mut *const c_char>,
    arg_descriptions: OutPtr<*mut *const c_char>,
    key_var_num_args: OutPtr<*const c_char>,
    return_type: OutPtr<*const c_char>,
) -> c_int {
    static DESCRIPTIONS: OnceBox<Vec<[Strings; 4]>> = OnceBox::new();
    guard(|| {
        let texts = [
            Some(name.check("name")?),
            Some(description.check("description")?),
            Some(key_var_num_args.check("key_var_num_args")?),
            return_type.optional(),
        ];
        let lists = [
            arg_names.check("arg_names")?,
            arg_type_infos.check("arg_type_infos")?,
            arg_descriptions.check("arg_descriptions")?,
        ];
        let num_args = num_args.check("num_args")?;
        Creator::of(creator)?;
        let descriptions = DESCRIPTIONS.get_or_init(|| Box::new(Creator::all().map(Creator::describe).collect()));
        let [own, columns @ ..] = &descriptions[Handle::from(creator).index() as usize];
        num_args.set(columns[0].len() as u32);
        texts.into_iter().flatten().enumerate().for_each(|(index, out)| out.set(own.get(index)));
        lists.into_iter().zip(columns).for_each(|(out, column)| out.set(column.list()));
        Ok(())
    })
}
