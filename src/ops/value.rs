//! The value of a parameter, as a caller gives it: as text, or already as a number, a list or the like.

use std::borrow::Cow;

use crate::context::Context;
use crate::dtype::Scalar;
use crate::layout::Tuple;

/// Each kind means exactly what its [text](Self::to_text) does.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Text(&'a str),
    None,
    Bool(bool),
    Integer(i64),
    Real(f64),
    Integers(&'a [i64]),
    DType(Scalar),
    Context(Context),
}

impl<'a> Value<'a> {
    /// The value that a declaration's default stands for.
    pub fn spelled_by(text: &'a str) -> Self {
        match text {
            "None" | "" => Self::None,
            "True" | "False" => Self::Bool(text == "True"),
            "()" | "[]" => Self::Integers(&[]),
            _ => text.parse().map(Self::Integer).or_else(|_| text.parse().map(Self::Real)).unwrap_or(Self::Text(text)),
        }
    }

    /// The value as Python would print it.
    pub fn to_text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::None => "None".into(),
            Self::Bool(truth) => if truth { "True" } else { "False" }.into(),
            Self::Integer(number) => number.to_string().into(),
            Self::Real(number) if number.is_nan() => "nan".into(),
            Self::Real(number) => format!("{number:?}").into(),
            Self::Integers(numbers) => Tuple(numbers).to_string().into(),
            Self::DType(scalar) => scalar.name().into(),
            Self::Context(context) => context.to_string().into(),
        }
    }
}
