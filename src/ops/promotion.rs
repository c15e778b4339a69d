//! Which dtype operands of different dtypes have in common, and what part a number takes in that.

use super::operator::Dialect;
use super::parse::{Parse, parse, spells_integer};
use super::value::Value;
use crate::dtype::Scalar;
use crate::error::{ErrorDetail, Result, error};
use crate::kernels::Element;

/// MXNet's dtypes, such that the first which holds two others is the one that NumPy promotes them to.
const BY_SIZE: [Scalar; Scalar::MXNET.len()] = {
    use Scalar::*;
    [Bool, Uint8, Int8, Uint16, Int16, Uint32, Int32, Uint64, Int64, Float16, Bfloat16, Float32, Float64]
};

/// Whether `wide` holds every value of `narrow`.
fn holds(wide: Scalar, narrow: Scalar) -> bool {
    let has_range = !narrow.is_float() || wide.is_float() && wide.size() > narrow.size();
    wide == narrow || has_range && wide.digits() >= narrow.digits() && wide.is_signed() >= narrow.is_signed()
}

/// The least dtype that holds two of MXNet's dtypes, or else float64. In `mx.np`, an integer never widens a float.
pub fn promote(dialect: Dialect, a: Scalar, b: Scalar) -> Scalar {
    match (a.is_float(), b.is_float()) {
        _ if a == b => a,
        (true, false) if dialect == Dialect::Np => a,
        (false, true) if dialect == Dialect::Np => b,
        _ => BY_SIZE.into_iter().find(|wide| holds(*wide, a) && holds(*wide, b)).unwrap_or(Scalar::Float64),
    }
}

/// The dtype that a function such as `exp` gives for an argument of this dtype.
pub fn least_float(dialect: Dialect, scalar: Scalar) -> Scalar {
    match (dialect, scalar) {
        _ if scalar.is_float() => scalar,
        (Dialect::Np, Scalar::Int32 | Scalar::Int64) => Scalar::Float32,
        _ => promote(dialect, scalar, Scalar::Float16),
    }
}

/// The dtype of a quotient or a mean of elements of this dtype.
pub fn default_float(dialect: Dialect, scalar: Scalar) -> Scalar {
    match dialect {
        _ if scalar.is_float() => scalar,
        Dialect::Np => Scalar::Float32,
        _ => Scalar::Float64,
    }
}

/// The dtype of a sum or a product of elements of this dtype.
pub fn of_total(dialect: Dialect, scalar: Scalar) -> Scalar {
    match (dialect, scalar) {
        (Dialect::Np | Dialect::NumPy, Scalar::Bool) => Scalar::Int64,
        (Dialect::NumPy, _) if scalar.is_integer() && scalar.is_signed() => Scalar::Int64,
        (Dialect::NumPy, _) if scalar.is_integer() => Scalar::Uint64,
        _ => scalar,
    }
}

/// NumPy's `same_kind` casting, which goes from bool to unsigned to signed to floating-point, and never back.
pub fn casts_within_kind(from: Scalar, to: Scalar) -> bool {
    let kind = |scalar: Scalar| (scalar != Scalar::Bool, scalar.is_signed(), scalar.is_float());
    from.is_mxnet() && to.is_mxnet() && kind(from) <= kind(to)
}

/// A number among the arguments of a function.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub value: Element,
    pub kind: Kind,
}

/// As in NumPy 2, a Python number takes the dtype of the other arguments, if that is of its own kind or above.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A Python integer. One of more than 64 bits has a float64 value.
    Integer,
    Float,
    /// A bool or a NumPy scalar, which counts as an array of its value's dtype.
    Typed,
}

parse!(
    Number, "double", "a number", parse_number,
    Value::Integer(number) => Number { value: Element::new(number), kind: Kind::Integer },
    Value::Real(number) => Number { value: Element::new(number), kind: Kind::Float },
);

fn parse_number(text: &str) -> Option<Number> {
    let typed = |value: Element, scalar: Scalar| Number { value: value.cast(scalar), kind: Kind::Typed };
    if let Some((name, value)) = text.strip_prefix("np.").and_then(|call| call.strip_suffix(')')?.split_once('(')) {
        return Some(typed(Element::parse(value)?, Scalar::parse(name).filter(|scalar| scalar.is_mxnet())?));
    }
    let value = Element::parse(text)?;
    Some(match text.trim_start_matches('-') {
        "True" | "False" => typed(value, Scalar::Bool),
        digits if spells_integer(digits) => Number { value, kind: Kind::Integer },
        _ => Number { value, kind: Kind::Float },
    })
}

impl Number {
    /// A number as MXNet's frontends pass it, which may spell an integer as `2.0`.
    pub fn from_mxnet(value: Element, is_int: bool) -> Self {
        let is_integer = is_int && value.get::<f64>().fract() == 0.0;
        Self { value, kind: if is_integer { Kind::Integer } else { Kind::Float } }
    }

    /// The common dtype of this Python number and of arguments whose own common dtype is `others`.
    pub fn promote_with(self, others: Option<Scalar>) -> Scalar {
        match self.kind {
            Kind::Float => others.filter(|others| others.is_float()).unwrap_or(Scalar::Float64),
            _ => others.filter(|others| *others != Scalar::Bool).unwrap_or(Scalar::Int64),
        }
    }

    pub fn is_integer(self) -> bool {
        self.kind == Kind::Integer || self.kind == Kind::Typed && !self.value.scalar().is_float()
    }
}

/// Whether `value` is an integer that not even float64 can hold.
fn is_beyond_floats(value: Element) -> bool {
    value.is_wide_integer() && value.get::<f64>().is_infinite()
}

/// Whether `value` lies below, within or above the range of a dtype. Every float lies within that of every float dtype.
pub fn compare_with_range(value: Element, scalar: Scalar) -> std::cmp::Ordering {
    if scalar.is_float() {
        return if is_beyond_floats(value) { value.get::<f64>().total_cmp(&0.0) } else { std::cmp::Ordering::Equal };
    }
    let (whole, (low, high)) = (whole_part(value), range(scalar));
    whole.cmp(&whole.clamp(low, high))
}

/// `value` without its fraction. NaN gives 0.
pub fn whole_part(value: Element) -> i128 {
    match value.scalar() {
        // Those just below int64's range are rounded to its bound.
        _ if value.is_wide_integer() && value.get::<f64>() == i64::MIN as f64 => i128::from(i64::MIN) - 1,
        scalar if scalar.is_float() => value.get::<f64>() as i128,
        Scalar::Uint64 => value.get::<u64>().into(),
        _ => value.get::<i64>().into(),
    }
}

/// The least and the greatest value of an integer dtype.
pub fn range(scalar: Scalar) -> (i128, i128) {
    let high = (1 << scalar.digits()) - 1;
    (if scalar.is_signed() { !high } else { 0 }, high)
}

/// Converts `value`, but not past the range of an integer dtype, where it would wrap.
pub fn saturate(value: Element, scalar: Scalar) -> Element {
    if scalar.is_float() {
        return value.cast(scalar);
    }
    let (low, high) = range(scalar);
    Element::new(whole_part(value).clamp(low, high) as u64).cast(scalar)
}

/// Converts a caller's number. Only `mx.nd` lets an integer dtype wrap it.
pub fn convert_number(dialect: Dialect, value: Element, scalar: Scalar) -> Result<Element> {
    if dialect == Dialect::Nd { Ok(value.cast(scalar)) } else { convert_in_range(value, scalar) }
}

/// Converts `value`, and refuses one that an integer dtype would wrap. As in NumPy, a fraction is dropped.
pub fn convert_in_range(value: Element, scalar: Scalar) -> Result<Element> {
    if is_beyond_floats(value) && scalar != Scalar::Bool {
        return Err(error!(Value, "the integer is too large for any dtype").with_detail(ErrorDetail::Overflow));
    }
    if scalar == Scalar::Bool || scalar.is_float() {
        return Ok(value.cast(scalar));
    }
    let (number, (low, high)) = (value.get::<f64>(), range(scalar));
    if number.is_nan() || compare_with_range(value, scalar).is_ne() {
        let shown = if value.scalar().is_float() { format!("{number:?}") } else { whole_part(value).to_string() };
        let kind = if number.is_finite() { "wider" } else { "float" };
        let error = error!(Value, "{shown} is outside {scalar}, which holds {low} to {high}; use a {kind} dtype");
        return Err(error.with_detail(ErrorDetail::Overflow));
    }
    Ok(saturate(value, scalar))
}
