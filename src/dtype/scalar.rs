//! The element types that have a name: MXNet's flags, DLPack's codes, and NumPy's names.

use std::fmt::{self, Display};

use crate::error::{Result, error};

/// The values of a `dtype` argument. Those below 64 are MXNet's own.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Float32 = 0,
    Float64 = 1,
    Float16 = 2,
    Uint8 = 3,
    Int32 = 4,
    Int8 = 5,
    Int64 = 6,
    Bool = 7,
    Int16 = 8,
    Uint16 = 9,
    Uint32 = 10,
    Uint64 = 11,
    Bfloat16 = 12,
    Complex64 = 64,
    Complex128 = 65,
    Complex32 = 66,
    Float8E3M4 = 67,
    Float8E4M3 = 68,
    Float8E4M3B11Fnuz = 69,
    Float8E4M3Fn = 70,
    Float8E4M3Fnuz = 71,
    Float8E5M2 = 72,
    Float8E5M2Fnuz = 73,
    Float8E8M0Fnu = 74,
}

// DLPack's type codes.
const INT: u8 = 0;
pub(super) const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;
const BOOL: u8 = 6;

/// Each scalar with its name, DLPack code and bits, in the order of the flags.
pub(super) const SCALARS: [(Scalar, &str, u8, u8); 24] = [
    (Scalar::Float32, "float32", FLOAT, 32),
    (Scalar::Float64, "float64", FLOAT, 64),
    (Scalar::Float16, "float16", FLOAT, 16),
    (Scalar::Uint8, "uint8", UINT, 8),
    (Scalar::Int32, "int32", INT, 32),
    (Scalar::Int8, "int8", INT, 8),
    (Scalar::Int64, "int64", INT, 64),
    (Scalar::Bool, "bool", BOOL, 8),
    (Scalar::Int16, "int16", INT, 16),
    (Scalar::Uint16, "uint16", UINT, 16),
    (Scalar::Uint32, "uint32", UINT, 32),
    (Scalar::Uint64, "uint64", UINT, 64),
    (Scalar::Bfloat16, "bfloat16", BFLOAT, 16),
    (Scalar::Complex64, "complex64", COMPLEX, 64),
    (Scalar::Complex128, "complex128", COMPLEX, 128),
    (Scalar::Complex32, "complex32", COMPLEX, 32),
    (Scalar::Float8E3M4, "float8_e3m4", 7, 8),
    (Scalar::Float8E4M3, "float8_e4m3", 8, 8),
    (Scalar::Float8E4M3B11Fnuz, "float8_e4m3b11fnuz", 9, 8),
    (Scalar::Float8E4M3Fn, "float8_e4m3fn", 10, 8),
    (Scalar::Float8E4M3Fnuz, "float8_e4m3fnuz", 11, 8),
    (Scalar::Float8E5M2, "float8_e5m2", 12, 8),
    (Scalar::Float8E5M2Fnuz, "float8_e5m2fnuz", 13, 8),
    (Scalar::Float8E8M0Fnu, "float8_e8m0fnu", 14, 8),
];
const MXNET_SCALARS: usize = 13;

impl Scalar {
    pub const MXNET: [Self; MXNET_SCALARS] = {
        let (mut all, mut i) = ([Self::Float32; MXNET_SCALARS], 0);
        while i < MXNET_SCALARS {
            all[i] = SCALARS[i].0;
            i += 1;
        }
        all
    };

    pub const fn is_signed(self) -> bool {
        !matches!(self.row().2, UINT | BOOL)
    }

    pub const fn digits(self) -> u32 {
        match self {
            Self::Float16 => 11,
            Self::Bfloat16 => 8,
            Self::Float32 => 24,
            Self::Float64 => 53,
            Self::Bool => 1,
            _ => self.row().3 as u32 - self.is_signed() as u32,
        }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        SCALARS.iter().map(|row| row.0)
    }

    #[inline]
    pub fn from_flag(flag: i32) -> Result<Self> {
        Self::all().find(|scalar| *scalar as i32 == flag).ok_or_else(|| {
            error!(Type, "dtype is {flag}; use one of MXNet's flags, 0 to 12, or of ours, 64 to 74 (see MXDType)")
        })
    }

    #[inline]
    const fn row(self) -> &'static (Self, &'static str, u8, u8) {
        &SCALARS[self.row_number()]
    }

    #[inline]
    pub(super) const fn row_number(self) -> usize {
        if self.is_mxnet() { self as usize } else { self as usize - 64 + MXNET_SCALARS }
    }

    pub fn name(self) -> &'static str {
        self.row().1
    }

    /// The bytes of one element.
    #[inline]
    pub fn size(self) -> usize {
        usize::from(self.row().3 / 8)
    }

    /// Whether MXNet has this type. The others are only moved, never computed with.
    #[inline]
    pub const fn is_mxnet(self) -> bool {
        (self as usize) < MXNET_SCALARS
    }

    /// Whether this is one of MXNet's four floating-point types.
    pub const fn is_float(self) -> bool {
        matches!(self.row().2, FLOAT | BFLOAT)
    }

    pub fn is_integer(self) -> bool {
        matches!(self.row().2, INT | UINT)
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
