//! Every dtype that has a name, declared once. The C enum, the CUDA enum and Python's dtypes follow from this table.

// DLPack's type codes. Those of the float8 types, 7 to 14, are written out below.
pub const INT: u8 = 0;
pub const UINT: u8 = 1;
pub const FLOAT: u8 = 2;
pub const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;
pub const BOOL: u8 = 6;

pub struct Row {
    pub scalar: Scalar,
    /// As NumPy or ml_dtypes spell it.
    pub name: &'static str,
    /// DLPack's type code.
    pub code: u8,
    pub bits: u8,
    /// The binary digits of precision, without the sign. It is 0 for a dtype that mxbridge does not compute with.
    pub digits: u8,
}

macro_rules! dtypes {
    ($($scalar:ident = $flag:literal: $name:literal, $code:expr, $bits:literal, $digits:literal;)+) => {
        /// A dtype, whose value is its flag in the C ABI.
        #[repr(i32)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Scalar {
            $($scalar = $flag,)+
        }

        pub const ROWS: &[Row] =
            &[$(Row { scalar: Scalar::$scalar, name: $name, code: $code, bits: $bits, digits: $digits }),+];
    };
}

// MXNet's flags count from 0, and ours from 64. Neither may have a gap.
dtypes! {
    // Variant = flag: name, code, bits, digits
    Float32 = 0: "float32", FLOAT, 32, 24;
    Float64 = 1: "float64", FLOAT, 64, 53;
    Float16 = 2: "float16", FLOAT, 16, 11;
    Uint8 = 3: "uint8", UINT, 8, 8;
    Int32 = 4: "int32", INT, 32, 31;
    Int8 = 5: "int8", INT, 8, 7;
    Int64 = 6: "int64", INT, 64, 63;
    Bool = 7: "bool", BOOL, 8, 1;
    Int16 = 8: "int16", INT, 16, 15;
    Uint16 = 9: "uint16", UINT, 16, 16;
    Uint32 = 10: "uint32", UINT, 32, 32;
    Uint64 = 11: "uint64", UINT, 64, 64;
    Bfloat16 = 12: "bfloat16", BFLOAT, 16, 8;
    Complex64 = 64: "complex64", COMPLEX, 64, 0;
    Complex128 = 65: "complex128", COMPLEX, 128, 0;
    Complex32 = 66: "complex32", COMPLEX, 32, 0;
    Float8E3M4 = 67: "float8_e3m4", 7, 8, 0;
    Float8E4M3 = 68: "float8_e4m3", 8, 8, 0;
    Float8E4M3B11Fnuz = 69: "float8_e4m3b11fnuz", 9, 8, 0;
    Float8E4M3Fn = 70: "float8_e4m3fn", 10, 8, 0;
    Float8E4M3Fnuz = 71: "float8_e4m3fnuz", 11, 8, 0;
    Float8E5M2 = 72: "float8_e5m2", 12, 8, 0;
    Float8E5M2Fnuz = 73: "float8_e5m2fnuz", 13, 8, 0;
    Float8E8M0Fnu = 74: "float8_e8m0fnu", 14, 8, 0;
}
