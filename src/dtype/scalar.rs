//! Looks up a dtype's facts in the table.

use std::fmt::{self, Display};

use super::table::{BFLOAT, BOOL, FLOAT, INT, ROWS, Row, Scalar, UINT};
use crate::error::{Result, error};

const FIRST_OWN_FLAG: usize = 64;

/// The number of MXNet's dtypes, whose rows come first.
const MXNET_ROWS: usize = ROWS.len() - (ROWS[ROWS.len() - 1].scalar as usize + 1 - FIRST_OWN_FLAG);

impl Scalar {
    /// MXNet's dtypes, in the order of their flags.
    pub const MXNET: [Self; MXNET_ROWS] = {
        let (mut all, mut flag) = ([Self::Float32; MXNET_ROWS], 0);
        while flag < MXNET_ROWS {
            all[flag] = ROWS[flag].scalar;
            flag += 1;
        }
        all
    };

    pub fn all() -> impl Iterator<Item = Self> {
        ROWS.iter().map(|row| row.scalar)
    }

    pub fn from_flag(flag: i32) -> Result<Self> {
        Self::all().find(|scalar| *scalar as i32 == flag).ok_or_else(|| {
            let (mxnets, ours) = (MXNET_ROWS - 1, ROWS[ROWS.len() - 1].scalar as i32);
            error!(
                Type,
                "dtype is {flag}; use one of MXNet's flags, 0 to {mxnets}, or of ours, 64 to {ours} (see MXDType)"
            )
        })
    }

    const fn row(self) -> &'static Row {
        &ROWS[self.row_index()]
    }

    pub(super) const fn row_index(self) -> usize {
        if self.is_mxnet() { self as usize } else { self as usize - FIRST_OWN_FLAG + MXNET_ROWS }
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The bytes of one element.
    pub fn size(self) -> usize {
        usize::from(self.row().bits / 8)
    }

    /// The binary digits of precision. The dtype holds every integer from 0 up to, and not including, `2^digits`.
    pub const fn digits(self) -> u32 {
        self.row().digits as u32
    }

    /// Whether MXNet has this type. The others are only moved, never computed with.
    pub const fn is_mxnet(self) -> bool {
        (self as usize) < MXNET_ROWS
    }

    /// Whether this is one of MXNet's four floating-point types.
    pub const fn is_float(self) -> bool {
        matches!(self.row().code, FLOAT | BFLOAT)
    }

    pub fn is_integer(self) -> bool {
        matches!(self.row().code, INT | UINT)
    }

    pub const fn is_signed(self) -> bool {
        !matches!(self.row().code, UINT | BOOL)
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
