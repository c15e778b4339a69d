//! Element types: MXNet's flags, DLPack's triples, and the names that NumPy gives them.

use std::fmt::{self, Display};

use crate::error::{Result, bail, ensure, error};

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
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;
const BOOL: u8 = 6;
const LAST_CODE: u8 = 18;

/// Each scalar with its name, DLPack code and bits, in the order of the flags.
const SCALARS: [(Scalar, &str, u8, u8); 24] = [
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

const NO_ROW: u8 = u8::MAX;

/// Each scalar, in the [`place`] of its code and bits. Any other place has one that belongs elsewhere.
static BY_PLACE: [DType; 256] = {
    let mut table = [DType::of_row(0); 256];
    let mut row = 0;
    while row < SCALARS.len() {
        table[place(SCALARS[row].2, SCALARS[row].3)] = DType::of_row(row);
        row += 1;
    }
    table
};

/// No two scalars share one, since their codes are below 16 and their bits are powers of two from 8 up.
#[inline(always)]
const fn place(code: u8, bits: u8) -> usize {
    code.wrapping_add(bits.wrapping_mul(2)) as usize
}

impl Scalar {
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
    fn row(self) -> &'static (Self, &'static str, u8, u8) {
        &SCALARS[self.row_number()]
    }

    #[inline]
    fn row_number(self) -> usize {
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
    pub fn is_mxnet(self) -> bool {
        (self as usize) < MXNET_SCALARS
    }

    /// Whether this is one of MXNet's four floating-point types.
    pub fn is_float(self) -> bool {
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

/// Any type that DLPack can describe. One that is no [`Scalar`] passes through whole, and is never looked into.
///
/// It is one word, so that it moves in one instruction: the triple, whether it is padded, and its row of [`SCALARS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DType(u64);

impl DType {
    #[inline(always)]
    const fn new(code: u8, bits: u8, lanes: u16, padded: bool, row: u8) -> Self {
        Self(code as u64 | (bits as u64) << 8 | (lanes as u64) << 16 | (padded as u64) << 32 | (row as u64) << 56)
    }

    #[inline]
    const fn of_row(row: usize) -> Self {
        Self::new(SCALARS[row].2, SCALARS[row].3, 1, false, row as u8)
    }

    #[inline(always)]
    pub fn code(self) -> u8 {
        self.0 as u8
    }

    #[inline(always)]
    pub fn bits(self) -> u8 {
        (self.0 >> 8) as u8
    }

    #[inline(always)]
    pub fn lanes(self) -> u16 {
        (self.0 >> 16) as u16
    }

    /// Whether elements that do not fill whole bytes are padded to them, and not packed.
    #[inline(always)]
    pub fn is_padded(self) -> bool {
        (self.0 >> 32) & 1 != 0
    }

    /// Checks a DLPack triple.
    #[inline(always)]
    pub fn from_dlpack(code: u8, bits: u8, lanes: u16, padded: bool) -> Result<Self> {
        Self::of_scalar(code, bits, lanes).map_or_else(|| Self::from_unusual(code, bits, lanes, padded), Ok)
    }

    /// The [`Scalar`] that DLPack's own triple stands for, if there is one.
    #[inline(always)]
    pub fn of_scalar(code: u8, bits: u8, lanes: u16) -> Option<Self> {
        let found = BY_PLACE[place(code, bits)];
        (found.0 as u32 == Self::new(code, bits, lanes, false, 0).0 as u32).then_some(found)
    }

    #[cold]
    #[inline(never)]
    fn from_unusual(code: u8, bits: u8, lanes: u16, padded: bool) -> Result<Self> {
        ensure!(code <= LAST_CODE, Type, "the dtype has code {code}, but DLPack's codes end at {LAST_CODE}");
        ensure!(bits > 0 && lanes > 0, Type, "the dtype has {bits} bits and {lanes} lanes; neither may be 0");
        if (code, bits, lanes) == (UINT, 1, 1) {
            // MXNet describes its one-byte bool like this.
            return Ok(Scalar::Bool.into());
        }
        Ok(Self::new(code, bits, lanes, padded && bits < 8, NO_ROW))
    }

    #[inline]
    pub fn as_scalar(self) -> Option<Scalar> {
        SCALARS.get((self.0 >> 56) as usize).map(|row| row.0)
    }

    /// The scalar type, for a caller that needs to reach single elements.
    #[inline]
    pub fn scalar(self) -> Result<Scalar> {
        match self.as_scalar() {
            Some(scalar) => Ok(scalar),
            None => bail!(
                Type,
                "the array has dtype {self}, whose elements mxbridge cannot address; \
                 it can only be exported whole, and MXNDArrayGetDLPackDType describes it"
            ),
        }
    }

    /// The bytes that `count` consecutive elements take, unless that is more than any buffer can hold.
    #[inline]
    pub fn bytes(self, count: usize) -> Option<usize> {
        let bits = if self.is_padded() { 8 } else { u128::from(self.bits()) } * u128::from(self.lanes());
        isize::try_from((count as u128 * bits).div_ceil(8)).ok().map(isize::cast_unsigned)
    }
}

impl From<Scalar> for DType {
    #[inline]
    fn from(scalar: Scalar) -> Self {
        Self::of_row(scalar.row_number())
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_scalar() {
            Some(scalar) => scalar.fmt(f),
            None => write!(f, "(code {}, {} bits, {} lanes)", self.code(), self.bits(), self.lanes()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scalar_survives_its_flag_and_triple() {
        for scalar in Scalar::all() {
            assert_eq!(scalar.row().0, scalar);
            assert_eq!(Scalar::from_flag(scalar as i32).unwrap(), scalar);
            let dtype = DType::from(scalar);
            assert_eq!(dtype.as_scalar(), Some(scalar));
            assert_eq!(DType::from_dlpack(dtype.code(), dtype.bits(), dtype.lanes(), false).unwrap(), dtype);
        }
    }

    #[test]
    fn no_other_triple_is_taken_for_a_scalar() {
        let pairs = || (0..=u8::MAX).flat_map(|code| (0..=u8::MAX).map(move |bits| (code, bits)));
        let count = |lanes| pairs().filter_map(|(code, bits)| DType::of_scalar(code, bits, lanes)).count();
        assert_eq!([0, 1, 2, 257].map(count), [0, SCALARS.len(), 0, 0]);
    }

    #[test]
    fn sub_byte_elements_are_packed_unless_padded() {
        assert_eq!(DType::from_dlpack(17, 4, 1, false).unwrap().bytes(5), Some(3));
        assert_eq!(DType::from_dlpack(17, 4, 1, true).unwrap().bytes(5), Some(5));
        assert_eq!(DType::from(Scalar::Float64).bytes(usize::MAX / 8), None);
    }
}
