//! Converts between dtypes and the `descr` field of a `.npy` header.

use super::literal::Literal;
use crate::dtype::Scalar;

/// Each dtype, the code that NumPy writes for it, and the other codes and names that NumPy reads on 64-bit Linux.
/// [`Scalar::name`] is accepted too.
const TYPES: [(Scalar, &str, &[&str]); 14] = [
    (Scalar::Bool, "b1", &["?", "bool_", "bool8"]),
    (Scalar::Int8, "i1", &["b", "byte"]),
    (Scalar::Int16, "i2", &["h", "short"]),
    (Scalar::Int32, "i4", &["i", "intc"]),
    (Scalar::Int64, "i8", &["l", "q", "n", "p", "int", "int_", "int0", "intp", "long", "longlong"]),
    (Scalar::Uint8, "u1", &["B", "ubyte"]),
    (Scalar::Uint16, "u2", &["H", "ushort"]),
    (Scalar::Uint32, "u4", &["I", "uintc"]),
    (Scalar::Uint64, "u8", &["L", "Q", "N", "P", "uint", "uint0", "uintp", "ulong", "ulonglong"]),
    (Scalar::Float16, "f2", &["e", "half"]),
    (Scalar::Float32, "f4", &["f", "single"]),
    (Scalar::Float64, "f8", &["d", "double", "float", "float_"]),
    (Scalar::Complex64, "c8", &["F", "csingle", "singlecomplex"]),
    (Scalar::Complex128, "c16", &["D", "cdouble", "cfloat", "complex", "complex_"]),
];

const LONG_DOUBLES: [&str; 8] = ["f16", "g", "float128", "longdouble", "c32", "G", "complex256", "clongdouble"];

/// Returns the numeric dtype and whether it is big-endian, or else a description of the elements for an error message.
pub fn parse(descr: &Literal) -> Result<(Scalar, bool), &'static str> {
    use Literal::{List, String, Tuple};
    match descr {
        String(text) => parse_text(str::from_utf8(text).unwrap_or_default()),
        Tuple(pair) => match &pair[..] {
            [base, shape] if is_one_element(shape) => parse(base),
            _ => Err("subarrays"),
        },
        List(fields) => match fields.first().and_then(Literal::items) {
            Some([String(b"bfloat16"), bits]) if fields.len() == 1 => match parse(bits) {
                Ok((Scalar::Uint16, is_big_endian)) => Ok((Scalar::Bfloat16, is_big_endian)),
                _ => Err("structured records"),
            },
            _ => Err("structured records"),
        },
        _ => Err("a type that mxbridge lacks"),
    }
}

/// Whether a subarray shape has one element. NumPy loads such subarrays as plain numbers.
fn is_one_element(shape: &Literal) -> bool {
    shape.items().unwrap_or(std::slice::from_ref(shape)).iter().all(|extent| extent.integer() == Some(1))
}

/// Parses a byte order, a subarray shape and a code or name, as in `<(1,)f4`. The first two are optional.
fn parse_text(text: &str) -> Result<(Scalar, bool), &'static str> {
    let (prefix, code) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic() || c == '?').unwrap_or(0));
    let shape = prefix.trim_matches(['<', '>', '=', '|', ' ']);
    let code = normalized(code.trim_end());
    let row = TYPES.iter().find(|row| row.1 == code || row.0.name() == code || row.2.contains(&&*code));
    match row {
        Some(row) if shape.is_empty() || Literal::parse(shape.as_bytes()).is_some_and(|s| is_one_element(&s)) => {
            Ok((row.0, prefix.contains('>')))
        }
        Some(_) => Err("subarrays"),
        None if LONG_DOUBLES.contains(&&*code) => Err("long doubles, which would have to be rounded to 64 bits"),
        None if code.starts_with('O') || code.starts_with("object") => {
            Err("pickled Python objects, which mxbridge never loads because they can run code")
        }
        None if code.starts_with(['S', 'U']) => Err("strings"),
        None if code.starts_with(['M', 'm']) => Err("dates or durations"),
        None => Err("a type that mxbridge lacks"),
    }
}

/// Normalizes the size in a code such as `f04`, which NumPy parses as an integer and so reads as `f4`.
fn normalized(code: &str) -> String {
    let with_size = |(kind, size): (&str, &str)| Some(format!("{kind}{}", size.trim_start().parse::<u8>().ok()?));
    code.split_at_checked(1).and_then(with_size).unwrap_or_else(|| code.into())
}

/// The dtype as a Python literal. NumPy has no bfloat16, so MXNet writes a record with one field of that name.
pub fn of(scalar: Scalar) -> Option<String> {
    let order = if scalar.size() == 1 { '|' } else { '<' };
    match scalar {
        Scalar::Bfloat16 => Some("[('bfloat16', '<u2')]".into()),
        _ => TYPES.iter().find(|row| row.0 == scalar).map(|row| format!("'{order}{}'", row.1)),
    }
}
