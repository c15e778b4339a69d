//! Python's operators on arrays, as calls of the library's operators.

#![allow(unsafe_op_in_unsafe_fn, reason = "PyO3's own code for operator slots trips this lint inside a macro")]

use pyo3::basic::CompareOp;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyNone, PyTuple};

use crate::Object;
use crate::array::{Array, storage_type};
use crate::cached::name;
use crate::gil::call;
use crate::invoke::run;
use crate::package::{package, sparse};
use crate::sys::{MXStorageType_Csr, MXStorageType_RowSparse};

/// Defines the plain, reflected and in-place methods of each binary operator. A row ends with the three names that
/// [`invoke_binary`] takes.
macro_rules! binary_operators {
    ($($plain:ident $reflected:ident $in_place:ident $(($modulus:ident))?: $($name:literal)+;)*) => {$(
        // A modulus other than None fails to convert, and PyO3 then returns `NotImplemented`.
        #[pymethods]
        impl Array {
            fn $plain<'py>(
                this: &Bound<'py, Self>, other: Operand<'py> $(, $modulus: Bound<'py, PyNone>)?
            ) -> PyResult<Object<'py>> {
                invoke_binary($($name,)+ this, &other.resolve(this)?, None)
            }

            fn $reflected<'py>(
                this: &Bound<'py, Self>, other: Operand<'py> $(, $modulus: Bound<'py, PyNone>)?
            ) -> PyResult<Object<'py>> {
                invoke_binary($($name,)+ &other.resolve(this)?, this, None)
            }

            fn $in_place<'py>(
                this: &Bound<'py, Self>, other: Operand<'py> $(, $modulus: Bound<'py, PyNone>)?
            ) -> PyResult<()> {
                invoke_binary($($name,)+ this, &other.resolve(this)?, Some(this)).map(drop)
            }
        }
    )*};
}

binary_operators! {
    __add__ __radd__ __iadd__: "broadcast_add" "_plus_scalar" "_plus_scalar";
    __sub__ __rsub__ __isub__: "broadcast_sub" "_minus_scalar" "_rminus_scalar";
    __mul__ __rmul__ __imul__: "broadcast_mul" "_mul_scalar" "_mul_scalar";
    __truediv__ __rtruediv__ __itruediv__: "broadcast_div" "_div_scalar" "_rdiv_scalar";
    __mod__ __rmod__ __imod__: "broadcast_mod" "_mod_scalar" "_rmod_scalar";
    __pow__ __rpow__ __ipow__ (_modulus): "broadcast_power" "_power_scalar" "_rpower_scalar";
}

#[pymethods]
impl Array {
    fn __richcmp__<'py>(this: &Bound<'py, Self>, other: Operand<'py>, relation: CompareOp) -> PyResult<Object<'py>> {
        let (on_arrays, on_scalar) = match relation {
            CompareOp::Eq => ("broadcast_equal", "_equal_scalar"),
            CompareOp::Ne => ("broadcast_not_equal", "_not_equal_scalar"),
            CompareOp::Gt => ("broadcast_greater", "_greater_scalar"),
            CompareOp::Ge => ("broadcast_greater_equal", "_greater_equal_scalar"),
            CompareOp::Lt => ("broadcast_lesser", "_lesser_scalar"),
            CompareOp::Le => ("broadcast_lesser_equal", "_lesser_equal_scalar"),
        };
        // Python reflects a comparison itself, so a number is never on the left.
        invoke_binary(on_arrays, on_scalar, "", this, &other.resolve(this)?, None)
    }

    fn __neg__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        run(this.py(), "negative", &[this.as_any().clone()], &[], None)
    }

    fn __abs__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        run(this.py(), "abs", &[this.as_any().clone()], &[], None)
    }
}

/// The other operand of a Python operator. For an object that is neither of these, PyO3 returns `NotImplemented`.
enum Operand<'py> {
    /// An mxbridge array or a number.
    Direct(Object<'py>),
    /// An array with NumPy's `__array_interface__`.
    Foreign(Object<'py>),
}

impl<'py> FromPyObject<'_, 'py> for Operand<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if value.is_instance_of::<Array>() {
            Ok(Self::Direct(value.to_owned()))
        } else if let Some(number) = as_number(&value)? {
            Ok(Self::Direct(number))
        } else if value.hasattr(name!(value.py(), "__array_interface__"))? {
            Ok(Self::Foreign(value.to_owned()))
        } else {
            Err(PyTypeError::new_err("an operand must be an array or a number"))
        }
    }
}

impl<'py> Operand<'py> {
    /// The operand itself, or a foreign one's copy on the context of `array`. The caller may change a NumPy array while
    /// the operator is still queued, so that array is never shared.
    fn resolve(self, array: &Object<'py>) -> PyResult<Object<'py>> {
        match self {
            Self::Direct(operand) => Ok(operand),
            Self::Foreign(operand) => call(package().copy_operand.bind(array.py()), (operand, array)),
        }
    }
}

/// A Python or NumPy scalar as an exact `int` or `float`, whose `str` the library can read. None for any other value.
#[pyfunction]
pub fn as_number<'py>(value: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    let (py, mut value) = (value.py(), value.clone());
    if value.is_exact_instance_of::<PyInt>() || value.is_exact_instance_of::<PyFloat>() {
        return Ok(Some(value));
    }
    if value.is_instance_of::<Array>() {
        return Ok(None);
    }
    if value.hasattr(name!(py, "__array_interface__"))?
        && let Some(shape) = value.getattr_opt(name!(py, "shape"))?
        && shape.eq(PyTuple::empty(py))?
    {
        value = value.call_method0(name!(py, "item"))?;
    }
    if value.is_instance_of::<PyInt>() {
        return py.get_type::<PyInt>().call1((value,)).map(Some);
    }
    value.is_instance_of::<PyFloat>().then(|| py.get_type::<PyFloat>().call1((value,))).transpose()
}

/// Runs a binary operator on two arrays, or on an array and a number in either order. The three names are the
/// library's operators for those three cases.
#[pyfunction]
#[pyo3(signature = (on_arrays, on_scalar, on_scalar_reflected, lhs, rhs, out = None))]
pub fn invoke_binary<'py>(
    on_arrays: &str,
    on_scalar: &str,
    on_scalar_reflected: &str,
    lhs: &Object<'py>,
    rhs: &Object<'py>,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let py = lhs.py();
    let (name, array, number) = if let Some(number) = as_number(rhs)? {
        (on_scalar, lhs, number)
    } else if let Some(number) = as_number(lhs)? {
        (on_scalar_reflected, rhs, number)
    } else {
        return run(py, on_arrays, &[lhs.clone(), rhs.clone()], &[], output(on_arrays, lhs, rhs, out)?);
    };
    let is_int = PyBool::new(py, number.is_instance_of::<PyInt>());
    let parameters = [("scalar", &number), ("is_int", is_int.as_any())];
    run(py, name, std::slice::from_ref(array), &parameters, output(name, array, &number, out)?)
}

/// The caller's output, or else a new sparse output if the result can stay sparse. Without one, most operators give
/// a dense result, as in MXNet.
fn output<'py>(
    name: &str,
    lhs: &Object<'py>,
    rhs: &Object<'py>,
    out: Option<&Object<'py>>,
) -> PyResult<Option<Object<'py>>> {
    if out.is_some() || !(is_sparse(lhs)? || is_sparse(rhs)?) {
        return Ok(out.cloned());
    }
    let output = call(sparse(lhs.py())?.output_for.bind(lhs.py()), (name, lhs, rhs))?;
    Ok((!output.is_none()).then_some(output))
}

fn is_sparse(operand: &Object) -> PyResult<bool> {
    match operand.cast::<Array>() {
        Ok(array) if operand.get_type_ptr().cast() != package().array_class.as_ptr() => {
            Ok([MXStorageType_RowSparse, MXStorageType_Csr].contains(&storage_type(array.get().handle())?))
        }
        _ => Ok(false),
    }
}
