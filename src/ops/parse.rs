//! Reads parameter values from the text that Python's `str` makes of them, or from the values themselves.

use smallvec::{Array, SmallVec};

use super::value::Value;
use crate::context::{Context, DeviceType};
use crate::dtype::Scalar;
use crate::kernels::{Element, OutOfBounds};
use crate::ndarray::StorageType;

pub trait Parse: Sized {
    /// Whether space around the text is part of the value, as it is of a file's name.
    const KEEPS_SPACE: bool = false;

    /// The type's name in MXNet's descriptions of operators.
    fn mxnet_type() -> String;

    /// What the text must be, to end the sentence "it must be ...".
    fn expected() -> String;

    /// `text` has no space around it, unless the type keeps that.
    fn parse(text: &str) -> Option<Self>;

    /// What `parse` makes of the value's text, without making that text. `None` leaves it to `parse`.
    fn convert(_: Value) -> Option<Self> {
        None
    }
}

/// Inside a tuple, NumPy 2 prints its scalars as `np.int64(3)`.
fn without_numpy_type(text: &str) -> &str {
    let inner = || Some(text.strip_prefix("np.")?.strip_suffix(')')?.split_once('(')?.1);
    inner().unwrap_or(text)
}

pub fn spells_integer(number: &str) -> bool {
    number.trim_start_matches('-').bytes().all(|digit| digit.is_ascii_digit())
}

/// Takes NumPy 2's types out of a text such as `(np.int64(3), np.float32(0.5))`.
pub fn without_numpy_types(text: &str) -> String {
    let mut parts = text.split("np.");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |plain, part| {
        let is_number = |kind: &&str| ["int", "uint", "float"].contains(&kind.trim_end_matches(char::is_numeric));
        let number = part.split_once('(').filter(|(kind, _)| is_number(kind)).and_then(|(_, all)| all.split_once(')'));
        number.map_or_else(|| format!("{plain}np.{part}"), |(number, rest)| format!("{plain}{number}{rest}"))
    })
}

/// Implements [`Parse`] from MXNet's name for a type, what its text must be, and a function that parses the text.
/// Match arms may follow, for the kinds of [`Value`] that need no parsing.
macro_rules! parse {
    ($type:ty, $mxnet_type:literal, $expected:literal, $parse:expr $(, $pattern:pat => $converted:expr)* $(,)?) => {
        impl $crate::ops::parse::Parse for $type {
            fn mxnet_type() -> String {
                $mxnet_type.into()
            }

            fn expected() -> String {
                $expected.into()
            }

            fn parse(text: &str) -> Option<Self> {
                $parse(text)
            }

            fn convert(value: $crate::ops::value::Value) -> Option<Self> {
                match value {
                    $($pattern => Some($converted),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use parse;

parse!(
    i64, "int", "an integer of at most 64 bits",
    // Python 2 ends a long with L.
    |text: &str| without_numpy_type(text.strip_suffix('L').unwrap_or(text)).parse().ok(),
    Value::Integer(number) => number,
);

parse!(
    bool, "boolean", "True, False, 1 or 0",
    |text| match text {
        "True" | "true" | "1" => Some(true),
        "False" | "false" | "0" => Some(false),
        _ => None,
    },
    Value::Bool(truth) => truth,
    Value::Integer(number @ (0 | 1)) => number == 1,
);

parse!(
    f64, "double", "a number",
    |text| without_numpy_type(text).parse().ok().or_else(|| bool::parse(text).map(f64::from)),
    Value::Integer(number) => number as f64,
    Value::Real(number) => number,
);

parse!(
    f32, "float", "a number",
    |text| f64::parse(text).map(|value| value as f32),
    Value::Integer(number) => number as f64 as f32,
    Value::Real(number) => number as f32,
);

// An integer keeps all its 64 bits.
parse!(
    Element, "double", "a number",
    |text: &str| {
        let unsigned = || text.parse::<u64>().ok().map(Element::new);
        let nearest = || f64::parse(text).map(if spells_integer(text) { Element::wide_integer } else { Element::new });
        i64::parse(text).map(Element::new).or_else(unsigned).or_else(nearest)
    },
    Value::Integer(number) => Element::new(number),
    Value::Real(number) => Element::new(number),
);

parse!(
    Context, "string", "cpu(i), gpu(i), cpu_pinned(i) or cpu_shared(i)",
    |text: &str| {
        let (name, id) = text.strip_suffix(')')?.split_once('(')?;
        let device_type = DeviceType::ALL.into_iter().find(|known| known.name() == name)?;
        Context::new(device_type as i32, id.trim().parse().ok()?).ok()
    },
    Value::Context(context) => context,
);

impl Parse for Scalar {
    fn mxnet_type() -> String {
        choice_type(Self::MXNET.map(Self::name))
    }

    fn expected() -> String {
        let names: Vec<_> = Self::all().map(Self::name).collect();
        format!("one of {}", names.join(", "))
    }

    fn parse(text: &str) -> Option<Self> {
        Self::all().find(|scalar| scalar.name() == text)
    }

    fn convert(value: Value) -> Option<Self> {
        if let Value::DType(scalar) = value { Some(scalar) } else { None }
    }
}

/// Implements [`Parse`] for an enum whose variants a caller names.
macro_rules! choice {
    ($type:ident { $($text:literal => $variant:ident),+ }) => {
        impl $crate::ops::parse::Parse for $type {
            fn mxnet_type() -> String {
                $crate::ops::parse::choice_type([$($text),+])
            }

            fn expected() -> String {
                format!("one of {}", [$($text),+].join(", "))
            }

            fn parse(text: &str) -> Option<Self> {
                match text {
                    $($text => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use choice;

choice!(OutOfBounds { "clip" => Clip, "raise" => Raise, "wrap" => Wrap });
choice!(StorageType { "csr" => Csr, "default" => Dense, "row_sparse" => RowSparse });

pub fn choice_type<const N: usize>(mut names: [&str; N]) -> String {
    names.sort_unstable();
    format!("{{'{}'}}", names.join("', '"))
}

impl<T: Parse> Parse for Option<T> {
    fn mxnet_type() -> String {
        match T::mxnet_type() {
            choice if choice.starts_with('{') => choice.replace('{', "{'None', "),
            name => format!("{} or None", name.replace("(tuple)", "")),
        }
    }

    fn expected() -> String {
        format!("None or {}", T::expected())
    }

    fn parse(text: &str) -> Option<Self> {
        if matches!(text, "None" | "") { Some(None) } else { T::parse(text).map(Some) }
    }

    #[inline]
    fn convert(value: Value) -> Option<Self> {
        if let Value::None = value { Some(None) } else { T::convert(value).map(Some) }
    }
}

/// A tuple or a list, or one bare item.
impl<A: Array<Item: Parse>> Parse for SmallVec<A> {
    fn mxnet_type() -> String {
        match A::Item::mxnet_type().as_str() {
            "int" => "Shape(tuple)".into(),
            item => format!("tuple of <{item}>"),
        }
    }

    fn expected() -> String {
        format!("a tuple of which each item is {}", A::Item::expected())
    }

    fn parse(text: &str) -> Option<Self> {
        let between = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        let items = between('(', ')').or_else(|| between('[', ']')).unwrap_or(text).trim_ascii();
        let item = |text: &str| Some(text.trim_ascii()).filter(|text| !text.is_empty()).and_then(A::Item::parse);
        items.split_terminator(',').map(item).collect()
    }

    fn convert(value: Value) -> Option<Self> {
        let numbers = match &value {
            Value::Integer(number) => std::slice::from_ref(number),
            Value::Integers(numbers) => numbers,
            _ => return None,
        };
        let mut items = Self::new();
        numbers.iter().try_for_each(|&number| A::Item::convert(Value::Integer(number)).map(|item| items.push(item)))?;
        Some(items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Dims;

    #[test]
    fn tuples_are_read_as_python_prints_them() {
        for text in ["(2, 3)", "[2,3]", "( 2L , 3L, )", "(np.int64(2), np.int32(3))"] {
            assert_eq!(Dims::parse(text).unwrap()[..], [2, 3], "{text}");
        }
        for text in ["2", "(2,)", "[2]"] {
            assert_eq!(Dims::parse(text).unwrap()[..], [2], "{text}");
        }
        assert!(Dims::parse("()").unwrap().is_empty());
        assert_eq!(SmallVec::<[Option<i64>; 2]>::parse("(None, -2)").unwrap()[..], [None, Some(-2)]);
    }

    #[test]
    fn a_malformed_tuple_is_refused() {
        for text in ["(2, 3", "(2 3)", "(2,,3)", "(,)", "(2.5,)", "(None,)", "[2)", "(9223372036854775808,)"] {
            assert_eq!(Dims::parse(text), None, "{text}");
        }
        assert_eq!(SmallVec::<[Option<i64>; 2]>::parse("(1,,2)"), None);
    }

    #[test]
    fn a_value_means_what_its_text_does() {
        fn check<T: Parse + std::fmt::Debug>() {
            let integers = [0, 1, 2, -1, (1 << 24) + 1, (1 << 53) + 1, (1 << 60) + (1 << 36) + 1, i64::MIN, i64::MAX];
            let reals = [0.0, -0.0, 1.0, 0.1, 1e15, 1e16, 1e300, 5e-324, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
            let lists = [&[][..], &[3], &integers].map(Value::Integers);
            let others = [Value::None, Value::Bool(true), Value::Bool(false), Value::Context(Context::CPU)];
            let values = integers.map(Value::Integer).into_iter().chain(reals.map(Value::Real)).chain(lists);
            let values = values.chain(others).chain(Scalar::all().map(Value::DType));
            let converted = Vec::from_iter(values.filter_map(|value| Some((value, T::convert(value)?))));
            assert!(!converted.is_empty());
            for (value, converted) in converted {
                assert_eq!(format!("{:?}", Some(converted)), format!("{:?}", T::parse(&value.to_text())));
            }
        }
        check::<i64>();
        check::<bool>();
        check::<f32>();
        check::<f64>();
        check::<Element>();
        check::<Option<crate::ops::promotion::Number>>();
        check::<Context>();
        check::<Option<Scalar>>();
        check::<Option<Dims>>();
        check::<SmallVec<[Option<i64>; 2]>>();
        check::<SmallVec<[f32; 2]>>();
    }

    #[test]
    fn an_integer_keeps_every_bit() {
        assert_eq!(Element::parse("-9007199254740993").unwrap().get::<i64>(), -9_007_199_254_740_993);
        assert_eq!(Element::parse("18446744073709551615").unwrap().get::<u64>(), u64::MAX);
    }
}
