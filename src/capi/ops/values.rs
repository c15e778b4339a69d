//! The typed parameters of an operator, as C gives them.

use std::ffi::{c_char, c_int, c_void};

use crate::capi::args::{self, StrPtr};
use crate::capi::types::MXContext;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, bail};
use crate::ops::Value;

/// Which fields of an `MXParameter` hold its value.
#[repr(i32)]
pub enum MXParameterKind {
    /// `data` is a C string, as for `MXImperativeInvoke`.
    Text = 0,
    /// `integer` is 0 for False, and any other value for True.
    Bool = 1,
    /// `integer` is the value.
    Integer = 2,
    /// `real` is the value.
    Real = 3,
    /// `data` points to as many `int64_t` as `integer` says.
    Integers = 4,
    /// `integer` is an `MXDType`.
    DType = 5,
    /// `data` points to an `MXContext`.
    Context = 6,
}

/// One parameter of an operator. Its value means what it would as text. Fields that its kind does not name are ignored.
#[repr(C)]
pub struct MXParameter {
    pub key: *const c_char,
    /// An `MXParameterKind`.
    pub kind: c_int,
    pub integer: i64,
    pub real: f64,
    pub data: *const c_void,
}

impl MXParameter {
    /// # Safety
    ///
    /// `key`, and `data` if the kind uses it, must each be NULL or point for `'a` to what the header says.
    pub unsafe fn read<'a>(&self) -> Result<(&'a str, Value<'a>)> {
        use MXParameterKind as Kind;
        let &Self { key, kind, integer, real, data } = self;
        let is = |wanted: Kind| kind == wanted as c_int;
        // SAFETY: this function requires that each pointer is NULL, which is checked, or valid.
        unsafe {
            let key = StrPtr::new(key).to_str("a parameter's key")?;
            let value = match kind {
                _ if is(Kind::Text) => Value::Text(StrPtr::new(data.cast()).to_str(key)?),
                _ if is(Kind::Bool) => Value::Bool(integer != 0),
                _ if is(Kind::Integer) => Value::Integer(integer),
                _ if is(Kind::Real) => Value::Real(real),
                _ if is(Kind::Integers) => Value::Integers(args::list(data.cast(), integer, key)?),
                _ if is(Kind::DType) => match c_int::try_from(integer) {
                    Ok(flag) => Value::DType(Scalar::from_flag(flag)?),
                    Err(_) => bail!(Type, "{key} is {integer}, which is no MXDType"),
                },
                _ if is(Kind::Context) => {
                    let MXContext { dev_type, dev_id } = args::pointer(data.cast(), key)?.read();
                    Value::Context(Context::new(dev_type, dev_id)?)
                }
                _ => bail!(Value, "{key} has kind {kind}; use one of MXParameterKind, 0 to 6"),
            };
            Ok((key, value))
        }
    }
}
