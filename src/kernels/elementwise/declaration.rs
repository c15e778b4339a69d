//! What the declaration of an elementwise function holds, and the macro that turns declarations into loops.

use super::Function;
use crate::dtype::Scalar;

/// The dtypes that a function is computed in. MXNet's own operators take only these, and give the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DTypes {
    All,
    /// All but bool.
    Numbers,
    /// For a function whose result is seldom an integer. MXNet's operator refuses integers, where MXNet truncates.
    Floats,
    Integers,
}

impl DTypes {
    /// Whether the function has a loop for this working type.
    pub const fn has_loop(self, working: Scalar) -> bool {
        match self {
            Self::All | Self::Numbers => true,
            Self::Floats => working.is_float(),
            Self::Integers => !working.is_float(),
        }
    }
}

/// How the dtype of the result follows from the arguments' common dtype, in NumPy and in `mx.np`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gives {
    /// The common dtype. A function that is declared `for Floats` gives [`Self::Float`] instead.
    Common,
    /// The same, but bool is refused.
    CommonButNotBool,
    /// The same, but bool becomes int8.
    CommonFromInt8,
    /// Each integer argument counts as the least float that holds it.
    Float,
    /// Integers give the default float.
    Quotient,
    Bool,
}

/// The operators of a function. Each text is an operator's name in MXNet and then its aliases, with spaces between.
pub struct Operators {
    /// The operator on arrays. Two arrays are broadcast together.
    pub operator: &'static str,
    /// The operator on two arrays of one shape.
    pub same_shape: &'static str,
    /// The operator on an array and then a number.
    pub scalar: &'static str,
    /// The operator on a number and then an array.
    pub scalar_first: &'static str,
    /// The operator of `mx.np`. The names of its forms with a number, and of its packed functions, follow from it.
    pub np: &'static str,
    /// The function that gives the same result with the arguments swapped, if there is one.
    pub swapped: Option<Function>,
    /// The function of the Python package. Its operator is `_numpy_` and this name.
    pub python: &'static str,
    pub gives: Gives,
}

impl Operators {
    pub(super) const NONE: Self = Self {
        operator: "",
        same_shape: "",
        scalar: "",
        scalar_first: "",
        np: "",
        swapped: None,
        python: "",
        gives: Gives::Common,
    };
}

pub struct Declaration {
    pub about: &'static str,
    pub arguments: &'static [&'static str],
    #[cfg_attr(not(test), expect(dead_code, reason = "only `make generate` reads it"))]
    pub expression: &'static str,
    pub dtypes: DTypes,
    pub operators: Operators,
}

/// FNV-1a, without the white space, which depends on the compiler's version.
pub const fn checksum(text: &str) -> u64 {
    let (mut sum, mut bytes) = (0xcbf2_9ce4_8422_2325_u64, text.as_bytes());
    while let [byte, rest @ ..] = bytes {
        if !byte.is_ascii_whitespace() {
            sum = (sum ^ *byte as u64).wrapping_mul(0x100_0000_01b3);
        }
        bytes = rest;
    }
    sum
}

/// Defines the enum `Function`, and the loop `apply_to_slices`. functions.rs shows the syntax.
macro_rules! functions {
    ($(
        $(#[doc = $about:literal])+
        $name:ident($first:ident $(, $other:ident)*) = $expression:expr, for $dtypes:ident {
            $($field:ident: $value:expr),* $(,)?
        }
    )+) => {
        /// An elementwise function of one, two or three numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Function {
            $($name,)+
        }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$name),+];

            /// A checksum of all that the CUDA side is generated from.
            pub const CHECKSUM: u64 = checksum(stringify!($($name $expression, $dtypes;)+));

            pub fn declaration(self) -> &'static Declaration {
                static DECLARATIONS: &[Declaration] = &[$(Declaration {
                    about: concat!($($about),+).trim_ascii(),
                    arguments: &[stringify!($first) $(, stringify!($other))*],
                    expression: stringify!($expression),
                    dtypes: DTypes::$dtypes,
                    operators: Operators { $($field: $value,)* ..Operators::NONE },
                }),+];
                &DECLARATIONS[self as usize]
            }
        }

        /// Sets each element of `out` to `function` of the arguments. `IN_PLACE` takes the first of them from `out`.
        #[multiversion(targets("x86_64+avx2"))]
        pub fn apply_to_slices<T: Number, const IN_PLACE: bool>(function: Function, out: &mut [T], slices: [&[T]; 3]) {
            match function {$(
                Function::$name if const { DTypes::$dtypes.has_loop(T::SCALAR) } => {
                    // With slices of one known length, the loop needs no bounds checks and is vectorised.
                    let [$first, $($other,)* ..] = slices;
                    let $first = if IN_PLACE { $first } else { &$first[..out.len()] };
                    $(let $other = &$other[..out.len()];)*
                    for i in 0..out.len() {
                        let ($first, $($other,)*) = (if IN_PLACE { out[i] } else { $first[i] }, $($other[i],)*);
                        out[i] = $expression;
                    }
                })+
                _ => unreachable!("{function:?} has no loop for {}", T::SCALAR),
            }
        }
    };
}
pub(super) use functions;
