//! Typed parameters: structs that describe themselves to frontends, and are read from a caller's keys and values.

use super::parse::Parse;
use super::value::Value;
use crate::error::{Error, Result, ensure, error};

/// Declares structs of parameters, in MXNet's order and with its names. A field is
///
/// ```text
/// /// The description.
/// name: Type as "MXNet's name for the type, where it is not the usual one" = "the default, as text",
/// ```
///
/// A field with no default is required. A field whose type is such a struct stands for that struct's parameters.
macro_rules! parameters {
    ($(
        $(#[doc = $doc:literal])*
        struct $name:ident $(<$T:ident>)? {$(
            $(#[doc = $about:literal])*
            $field:ident: $type:ty $(as $mxnet_type:literal)? $(= $default:literal)?,
        )+}
    )+) => {$(
        $(#[doc = $doc])*
        #[allow(non_snake_case, reason = "the names are MXNet's")]
        pub struct $name $(<$T>)? {
            $(pub $field: $type,)+
        }

        const _: () = {
            use $crate::ops::parameters::{Arguments, Field, Parameter, Parameters};

            #[allow(clippy::needless_update, reason = "only some fields give every part")]
            const FIELDS: &[Field] = &[$(Field {
                name: Field::name_of(stringify!($field)),
                about: concat!($($about),*).trim_ascii(),
                $(mxnet_type: Some($mxnet_type),)?
                $(default: Some($default),)?
                ..Field::UNNAMED
            }),+];

            impl $(<$T: Parameters>)? Parameters for $name $(<$T>)? {
                fn describe(_: &Field, list: &mut Vec<Parameter>) {
                    let mut fields = FIELDS.iter();
                    $(<$type>::describe(fields.next().unwrap(), list);)+
                }

                fn read(arguments: &mut Arguments) -> $crate::error::Result<Self> {
                    Ok(Self { $($field: <$type>::read(arguments)?,)+ })
                }
            }
        };
    )+};
}
pub(crate) use parameters;

/// What [`parameters!`] was told of one field.
pub struct Field {
    pub name: &'static str,
    pub about: &'static str,
    pub mxnet_type: Option<&'static str>,
    pub default: Option<&'static str>,
}

impl Field {
    pub const UNNAMED: Self = Self { name: "", about: "", mxnet_type: None, default: None };

    /// A field that is named for one of Rust's keywords is written as `r#type`.
    pub const fn name_of(field: &'static str) -> &'static str {
        if let [b'r', b'#', ..] = field.as_bytes() { field.split_at(2).1 } else { field }
    }
}

/// A parameter, as frontends and generators see it.
#[derive(Clone)]
pub struct Parameter {
    pub name: &'static str,
    pub about: &'static str,
    pub mxnet_type: String,
    /// The text that stands for the parameter when it is left out. A required parameter has none.
    pub default: Option<&'static str>,
    /// What `default` spells, so that no call has to parse it.
    default_value: Value<'static>,
}

impl Parameter {
    pub(super) fn set_default(&mut self, text: &'static str) {
        (self.default, self.default_value) = (Some(text), Value::spelled_by(text));
    }
}

/// A single parameter, or a struct of them.
pub trait Parameters: Sized {
    fn describe(field: &Field, list: &mut Vec<Parameter>);

    /// Takes the values of the parameters that `describe` lists, in that order.
    fn read(arguments: &mut Arguments) -> Result<Self>;
}

impl<T: Parse> Parameters for T {
    fn describe(field: &Field, list: &mut Vec<Parameter>) {
        let Field { name, about, mxnet_type, default } = *field;
        assert!(default.is_none_or(|text| T::parse(text).is_some()), "the default of {name} is malformed");
        let mxnet_type = mxnet_type.map_or_else(T::mxnet_type, String::from);
        let default_value = default.map_or(Value::None, Value::spelled_by);
        list.push(Parameter { name, about, mxnet_type, default, default_value });
    }

    #[inline]
    fn read(arguments: &mut Arguments) -> Result<Self> {
        let parameter = arguments.next_parameter();
        match (find(arguments.given, parameter.name), parameter.default) {
            (Some(value), _) => convert(parameter.name, value),
            (None, Some(text)) => {
                T::convert(parameter.default_value).map_or_else(|| convert(parameter.name, Value::Text(text)), Ok)
            }
            (None, None) => Err(error!(Value, "the parameter {} is required", parameter.name)),
        }
    }
}

/// For an operator that has no parameters.
impl Parameters for () {
    fn describe(_: &Field, _: &mut Vec<Parameter>) {}

    fn read(_: &mut Arguments) -> Result<Self> {
        Ok(())
    }
}

/// Lists `num_args` among an operator's parameters, where MXNet lists it. `Operator::bind` checks its value.
pub struct NumArgs;

impl Parameters for NumArgs {
    fn describe(_: &Field, list: &mut Vec<Parameter>) {
        let about = "The number of inputs. It may be left out.";
        i64::describe(&Field { name: "num_args", about, ..Field::UNNAMED }, list);
    }

    fn read(arguments: &mut Arguments) -> Result<Self> {
        arguments.next_parameter();
        Ok(Self)
    }
}

/// The keys and values that a caller gave.
pub type Values<'a> = &'a [(&'a str, Value<'a>)];

/// The same, all as text.
#[derive(Clone, Copy)]
#[cfg(feature = "models")]
pub struct Given<'a>(pub &'a [(&'a str, &'a str)]);

#[cfg(feature = "models")]
impl Given<'_> {
    /// Reads the parameters of `P`. As MXNet's iterators do, it ignores other keys, such as a frontend's `data_name`.
    pub fn parse<P: Parameters>(self) -> Result<P> {
        let mut parameters = Vec::new();
        P::describe(&Field::UNNAMED, &mut parameters);
        let given: Vec<_> = self.0.iter().map(|&(key, text)| (key, Value::Text(text))).collect();
        P::read(&mut Arguments::new(&parameters, &given))
    }
}

/// A caller's values, and the parameters that have yet to be read from them.
pub struct Arguments<'a> {
    parameters: std::slice::Iter<'a, Parameter>,
    given: Values<'a>,
}

impl<'a> Arguments<'a> {
    pub(super) fn new(parameters: &'a [Parameter], given: Values<'a>) -> Self {
        Self { parameters: parameters.iter(), given }
    }

    fn next_parameter(&mut self) -> &'a Parameter {
        self.parameters.next().expect("`read` follows `describe`")
    }
}

/// Refuses a key that is unknown or repeated.
pub(super) fn check_names(given: Values, parameters: &[Parameter], takes_num_args: bool) -> Result<()> {
    let names = || parameters.iter().map(|parameter| parameter.name);
    let listed = || if parameters.is_empty() { "none".into() } else { names().collect::<Vec<_>>().join(", ") };
    for (index, &(key, _)) in given.iter().enumerate() {
        // Frontends attach notes such as `__profiler_scope__`, which MXNet's operators ignore too.
        let is_known = names().any(|name| name == key)
            || takes_num_args && key == "num_args"
            || key.starts_with("__") && key.ends_with("__");
        ensure!(is_known, Value, "there is no parameter {key:?}; it takes {}", listed());
        ensure!(find(&given[..index], key).is_none(), Value, "{key} is given twice");
    }
    Ok(())
}

#[inline]
pub(super) fn find<'a>(given: Values<'a>, name: &str) -> Option<Value<'a>> {
    given.iter().find(|(key, _)| *key == name).map(|(_, value)| *value)
}

/// Takes a value as it is if `T` has a use for its kind, and otherwise by its text.
pub(super) fn convert<T: Parse>(name: &str, value: Value) -> Result<T> {
    T::convert(value).map(Ok).unwrap_or_else(|| {
        let text = value.to_text();
        let text = if T::KEEPS_SPACE { &text } else { text.trim_ascii() };
        T::parse(text).ok_or_else(|| malformed(name, text, T::expected()))
    })
}

#[cold]
fn malformed(name: &str, text: &str, expected: String) -> Error {
    error!(Value, "the parameter {name} is {text:?}, but it must be {expected}")
}
