//! Defines element types as DLPack describes them: by a code, a number of bits and a number of lanes.

mod scalar;
mod table;

use std::fmt::{self, Display};

pub use table::Scalar;
use table::{ROWS, UINT};

use crate::error::{Result, bail, ensure};

const LAST_CODE: u8 = 18;
const NO_ROW: u8 = u8::MAX;

/// A perfect hash table of the scalars. An unused entry holds a scalar with another hash, so no lookup matches it.
///
/// With a linear search of [`ROWS`], a DLPack round trip takes 12% more instructions, even for the first row.
static BY_HASH: [DType; 256] = {
    let mut table = [DType::of_row(0); 256];
    let mut row = 0;
    while row < ROWS.len() {
        table[hash(ROWS[row].code, ROWS[row].bits)] = DType::of_row(row);
        row += 1;
    }
    table
};

/// No two scalars have the same hash, since their codes are below 16 and their bits are powers of two from 8 up.
const fn hash(code: u8, bits: u8) -> usize {
    code.wrapping_add(bits.wrapping_mul(2)) as usize
}

/// Any type that DLPack can describe. An array whose type is not a [`Scalar`] can only be imported and exported whole.
///
/// From the low end, the word holds the code, bits and lanes, the padded flag and, in the top byte, the row of
/// [`ROWS`]. With a struct of those fields, a DLPack round trip takes 6% more instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DType(u64);

impl DType {
    const fn new(code: u8, bits: u8, lanes: u16, padded: bool, row: u8) -> Self {
        Self(code as u64 | (bits as u64) << 8 | (lanes as u64) << 16 | (padded as u64) << 32 | (row as u64) << 56)
    }

    const fn of_row(row: usize) -> Self {
        Self::new(ROWS[row].code, ROWS[row].bits, 1, false, row as u8)
    }

    pub fn code(self) -> u8 {
        self.0 as u8
    }

    pub fn bits(self) -> u8 {
        (self.0 >> 8) as u8
    }

    pub fn lanes(self) -> u16 {
        (self.0 >> 16) as u16
    }

    /// Whether elements that do not fill whole bytes are padded to them, and not packed.
    pub fn is_padded(self) -> bool {
        (self.0 >> 32) & 1 != 0
    }

    /// Checks a DLPack triple.
    pub fn from_dlpack(code: u8, bits: u8, lanes: u16, padded: bool) -> Result<Self> {
        Self::of_scalar(code, bits, lanes).map_or_else(|| Self::from_non_scalar(code, bits, lanes, padded), Ok)
    }

    /// The [`Scalar`] that DLPack's own triple stands for, if there is one.
    pub fn of_scalar(code: u8, bits: u8, lanes: u16) -> Option<Self> {
        let found = BY_HASH[hash(code, bits)];
        (found.0 as u32 == Self::new(code, bits, lanes, false, 0).0 as u32).then_some(found)
    }

    #[cold]
    fn from_non_scalar(code: u8, bits: u8, lanes: u16, padded: bool) -> Result<Self> {
        ensure!(code <= LAST_CODE, Type, "the dtype has code {code}, but DLPack's codes end at {LAST_CODE}");
        ensure!(bits > 0 && lanes > 0, Type, "the dtype has {bits} bits and {lanes} lanes; neither may be 0");
        if (code, bits, lanes) == (UINT, 1, 1) {
            // MXNet describes its one-byte bool like this.
            return Ok(Scalar::Bool.into());
        }
        Ok(Self::new(code, bits, lanes, padded && bits < 8, NO_ROW))
    }

    pub fn as_scalar(self) -> Option<Scalar> {
        ROWS.get((self.0 >> 56) as usize).map(|row| row.scalar)
    }

    /// The scalar type, for a caller that needs to reach single elements.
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

    /// The size in bytes of `count` consecutive elements. `None` if that exceeds `isize::MAX`.
    pub fn bytes(self, count: usize) -> Option<usize> {
        let bits = if self.is_padded() { 8 } else { u128::from(self.bits()) } * u128::from(self.lanes());
        isize::try_from((count as u128 * bits).div_ceil(8)).ok().map(isize::cast_unsigned)
    }
}

impl From<Scalar> for DType {
    fn from(scalar: Scalar) -> Self {
        Self::of_row(scalar.row_index())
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
        assert_eq!([0, 1, 2, 257].map(count), [0, ROWS.len(), 0, 0]);
    }

    #[test]
    fn sub_byte_elements_are_packed_unless_padded() {
        assert_eq!(DType::from_dlpack(17, 4, 1, false).unwrap().bytes(5), Some(3));
        assert_eq!(DType::from_dlpack(17, 4, 1, true).unwrap().bytes(5), Some(5));
        assert_eq!(DType::from(Scalar::Float64).bytes(usize::MAX / 8), None);
    }
}
